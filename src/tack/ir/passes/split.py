"""Cut a kernel into launches: its parallel loops, and the serial stretches between them.

A value that depends on the call's scalars alone is recomputed by each launch that needs it.
Any other value that crosses a launch boundary goes through scratch memory.
"""

from collections.abc import Iterable, Sequence

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import dependencies
from tack.ir.diagnostics import Diagnostic, UnsupportedSyntaxError
from tack.ir.passes.partials import PartialsFolder
from tack.ir.passes.rewriter import Rewriter
from tack.ir.target import Target
from tack.ir.types import boolean, i32

_FIRST = ir.const(i32, 0)

_Pure = dict[ir.Value, ir.Op | ir.Call]  # An ordered set, in which any value can be looked up.


def split_launches(body: ir.Body, target: Target) -> tuple[ir.Launch, ...]:
    folder = PartialsFolder(target)
    reduces = any(isinstance(node, (ir.Accumulate, ir.Reduced)) for node in ir.walk(body))
    loops, from_scalars = _cut(folder.rewrite(body) if reduces else body)
    _check_private_arrays(loops)

    groups = [folder.groups_of(loop) for loop in loops]
    inputs = [_inputs(loop, count) for loop, count in zip(loops, groups, strict=True)]
    carried = {
        value: _carrier(value) for values in inputs for value in values if value not in from_scalars
    }
    return tuple(
        _LaunchMaker(carried).launch(
            loop, count, dependencies(values, from_scalars), values, folder.partials_of(loop)
        )
        for loop, count, values in zip(loops, groups, inputs, strict=True)
    )


def _cut(body: ir.Body) -> tuple[list[ir.Parallel], _Pure]:
    """A loop for each launch, and the statements that depend on the call's scalars alone."""
    from_scalars: _Pure = {}
    loops: list[ir.Parallel] = []
    serial: list[ir.Statement] = []
    for node in body:
        if isinstance(node, (ir.Op, ir.Call)) and _all_known(node.operands, from_scalars):
            from_scalars[node] = node
        elif isinstance(node, ir.Parallel):
            if not _all_known(node.counts, from_scalars):
                raise Diagnostic(
                    RuntimeError,
                    node.span,
                    "the bounds of a parallel loop must be known on the host before the launch",
                    "build them from scalar arguments, constants and shapes; "
                    "read an array element in Python and pass it as an argument",
                )
            loops += [*_run_once(serial), node]
            serial = []
        else:
            serial.append(node)
    return loops + _run_once(serial), from_scalars


def _all_known(values: Iterable[ir.Value], known: _Pure) -> bool:
    return all(isinstance(value, (ir.Const, ir.Param)) or value in known for value in values)


def _run_once(statements: Sequence[ir.Statement]) -> list[ir.Parallel]:
    return [ir.Parallel((), (), tuple(statements), statements[0].span)] if statements else []


def _carrier(value: ir.Value) -> ir.Buffer:
    element = i32 if value.type is boolean else value.type  # Memory holds no conditions.
    return ir.Buffer(element, "carried", ir.Space.SCRATCH, size=1)


def _inputs(loop: ir.Parallel, groups: ir.Value | None) -> list[ir.Value]:
    """The values that a loop uses and an earlier statement computed."""
    statements = list(ir.walk((loop,)))
    used = [operand for node in statements for operand in ir.operands_of(node)]
    own = set(statements)
    return [
        value
        for value in dict.fromkeys([*used, groups])
        if value not in own and isinstance(value, ir.Computed)
    ]


def _check_private_arrays(loops: list[ir.Parallel]) -> None:
    """A local array does not outlive its launch, so nothing may expect it to."""
    filled: dict[ir.Buffer, ir.Parallel] = {}
    for loop in loops:
        accesses = [
            node
            for node in ir.walk(loop.body)
            if isinstance(node, (ir.Load, ir.Store))
            and node.buffer.space in (ir.Space.PRIVATE, ir.Space.SHARED)
        ]
        stored = {node.buffer for node in accesses if isinstance(node, ir.Store)}
        for node in accesses:
            # Two parallel loops may use one array, provided that the later fills it anew.
            writer = filled.get(node.buffer)
            if writer and not (writer.indices and node.buffer in stored):
                raise Diagnostic(
                    UnsupportedSyntaxError,
                    node.span,
                    f"the contents of the local array '{node.buffer.name}' cannot pass into "
                    "or out of a parallel loop: each iteration has its own",
                    "fill it inside the loop that reads it, or use a tack.constant table",
                )
        filled.update(dict.fromkeys(stored, loop))


class _LaunchMaker(Rewriter):
    """Copies one loop, loading the carried values it needs and storing those it makes."""

    def __init__(self, carried: dict[ir.Value, ir.Buffer]) -> None:
        super().__init__()
        self._carried = carried

    def launch(
        self,
        loop: ir.Parallel,
        groups: ir.Value | None,
        recomputed: Sequence[ir.Statement],
        inputs: Sequence[ir.Value],
        partials: dict[ir.Reduction, ir.Partials],
    ) -> ir.Launch:
        builder = self.builder
        self.statements(tuple(recomputed))
        for value in inputs:
            if value in self._carried:
                loaded = builder.load(self._carried[value], _FIRST)
                self.values[value] = builder.is_nonzero(loaded) if value.type is boolean else loaded
        self.statement(loop)
        *setup, copy = builder.scope.statements
        assert isinstance(copy, ir.Parallel)
        return ir.Launch(tuple(setup), copy, partials, None if groups is None else self.new(groups))

    def statement(self, node: ir.Statement) -> None:
        super().statement(node)
        if isinstance(node, ir.Computed) and node in self._carried:
            buffer = self._carried[node]
            self.builder.store(buffer, _FIRST, self.builder.cast(self.new(node), buffer.element))
