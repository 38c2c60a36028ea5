"""The rule that every iteration of a workgroup reaches each barrier together."""

from tack.ir import nodes as ir
from tack.ir.analysis.divergence import Divergence
from tack.ir.diagnostics import Diagnostic


def has_barrier(body: ir.Body) -> bool:
    return any(map(_is_barrier, ir.walk(body)))


def uses_workgroup(body: ir.Body) -> bool:
    """Whether it matters which iterations share a workgroup."""
    return any(buffer.space is ir.Space.SHARED for buffer in ir.buffers_of(body)) or any(
        _is_barrier(node)
        or (isinstance(node, ir.Intrinsic) and node.op in ("thread_id", "uniform"))
        for node in ir.walk(body)
    )


def _is_barrier(node: ir.Statement) -> bool:
    """A subgroup operation counts, as it too waits for other iterations."""
    return node.op in ir.SUBGROUP_OPS if type(node) is ir.Intrinsic else type(node) is ir.Barrier


def divergence_in_groups(loop: ir.Parallel, setup: ir.Body = ()) -> Divergence:
    """What can differ between the iterations of one workgroup."""
    return Divergence((*setup, *loop.body), loop.indices, _is_array_load)


def check_barriers(loop: ir.Parallel, setup: ir.Body) -> None:
    """Refuse a barrier that some iterations of a workgroup might skip."""
    if has_barrier(loop.body):
        _check(loop.body, divergence_in_groups(loop, setup), None)


def _is_array_load(load: ir.Load) -> bool:
    return load.buffer.space not in (ir.Space.TABLE, ir.Space.SCRATCH)


def _check(body: ir.Body, divergence: Divergence, cause: ir.Statement | None) -> None:
    for node in body:
        if _is_barrier(node) and cause is not None:
            what = {ir.If: "a condition", ir.For: "a loop bound"}.get(type(cause), "an early exit")
            raise Diagnostic(
                ValueError,
                node.span,
                f"a barrier or block reduction depends on {what} that is not uniform: "
                f"it can differ within a workgroup (line {cause.span.line})",
                "all 256 iterations of a workgroup must reach it; move it out of the branch, "
                "or branch on scalar arguments, shapes and block reductions only",
            )
        if isinstance(node, ir.Block) and divergence.diverges(node):
            _check_after_exits(node, divergence, cause)
            continue
        for inner in ir.bodies_of(node):
            _check(inner, divergence, cause or (node if divergence.diverges(node) else None))


def _check_after_exits(block: ir.Block, divergence: Divergence, cause: ir.Statement | None) -> None:
    """Until the statement that holds the block's first exit, nobody has left."""
    for node in block.body:
        if any(isinstance(n, ir.Exit) and n.label is block.label for n in ir.walk((node,))):
            cause = cause or block
        _check((node,), divergence, cause)


def barrier_phases(body: ir.Body) -> dict[ir.Statement, int]:
    """Two statements with different numbers always have a barrier between them."""
    phases: dict[ir.Statement, int] = {}
    _number_phases(body, 0, phases)
    return phases


def _number_phases(body: ir.Body, phase: int, phases: dict[ir.Statement, int]) -> int:
    """Gives the last phase. A construct may be skipped or repeated, so it ends in its first."""
    for node in body:
        phases[node] = phase
        if isinstance(node, ir.Barrier):
            phase = len(phases)
        for inner in ir.bodies_of(node):
            last = _number_phases(inner, phase, phases)
            leaves_early = any(isinstance(each, ir.Exit) for each in ir.walk(inner))
            for each in ir.walk(inner):
                if leaves_early or phases[each] == last:
                    phases[each] = phase
    return phase
