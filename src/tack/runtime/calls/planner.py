"""Running the compiler proper. A process that finds its kernels cached never imports this."""

import math
from collections.abc import Container, Mapping
from dataclasses import replace

from tack.codegen.interface import Interface, entry_name
from tack.frontend.lowering import Lowered, lower_kernel
from tack.frontend.options import Options
from tack.frontend.signature import StructArraySpec, leaves
from tack.frontend.source.definition import Definition
from tack.ir import nodes as ir
from tack.ir.analysis.claims import Claims
from tack.ir.analysis.dependencies import dependencies
from tack.ir.analysis.tables import find_tables
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.assumptions import Assumptions
from tack.ir.diagnostics import Diagnostic, Span, UnsupportedSyntaxError
from tack.ir.passes import Decided, analyze, build_program, decide
from tack.ir.passes.assume import assumptions_for
from tack.ir.passes.extents import assume_extents
from tack.ir.passes.fields import join_fields
from tack.ir.passes.updates import resolve_updates
from tack.ir.types import ScalarType, boolean
from tack.runtime.backend import Backend, Lack
from tack.runtime.calls.unpacking import Arguments
from tack.runtime.plan import OVERFLOWING, Outline, Plan, Step

# A branch may hide this much work from the scheduler, which then still keeps the GIL.
_PREDICTABLE_COST = 1_000


def make_plan(
    kernel: Definition,
    result_type: ScalarType | None,
    arguments: Arguments,
    backend: Backend,
    *,
    options: Options,
    extents: Mapping[int, int],
    false_claims: Container[int] = (),
    general: Plan | None = None,
) -> Plan:
    """`extents` are those that the code may be specialized to, by scalar slot.

    `general` is the plan for the same call that relies on all its claims.
    """
    signature, scalars = arguments.signature, arguments.scalars
    if general is not None and general.lowered is not None and general.claims is not None:
        original, bets, claims = general.lowered, general.outline.bets, general.claims
    else:
        original = lower_kernel(kernel, result_type, signature, scalars, options)
        body, bets = assume_extents(original.body, extents)
        claims = analyze(body)
    decided = decide(claims, false_claims)
    slots = len(arguments.buffers), len(scalars)
    has_records = any(isinstance(spec, StructArraySpec) for spec in leaves(signature))
    program = build_program(
        kernel.name,
        join_fields(decided.body) if has_records else decided.body,
        backend.target,
        fast_math=options.fast_math,
        slots=slots,
        is_separate=decided.is_separate,
    )
    lowered = replace(original, body=resolve_updates(original.body, decided.contended))
    check_capabilities(lowered, program, backend)
    outline = _outline(lowered, program, bets, assumptions_for(claims), _notes(claims, decided))
    if not (kernel.is_library or lowered.result or program.transcript):
        outline.tables = find_tables(lowered.body, claims.body)
    return Plan(outline, lambda: program, unoptimized=lowered.body, claims=claims, lowered=original)


def _notes(claims: Claims, decided: Decided) -> list[str]:
    notes = []
    for node, route in claims.routes.to.items():
        if isinstance(node, ir.Update) and route.loop is not None:
            how = "a plain store: no other iteration reaches its element"
            if (route.loop.indices[0], node.buffer) in decided.contended:
                how = "atomic: other iterations may reach its element"
            notes.append(f"line {node.span.line}: the update of {node.span.excerpt} is {how}")
    checks = [node for node in ir.walk(decided.body) if isinstance(node, ir.Check)]
    for check in checks:
        how = "watched for a race" if check.fault.kind == "race" else "checked"
        notes.append(f"line {check.span.line}: {check.span.excerpt} is {how} on the device")
    return list(dict.fromkeys(notes))


class _Lacking(Diagnostic):
    def __init__(self, lack: Lack, span: Span, hint: str) -> None:
        what = f"atomics on {lack.dtype.name}" if lack.is_atomic else lack.dtype.name
        super().__init__(TypeError, span, f"{lack.label} has no {what}", hint)
        self._lack = lack

    def to_exception(self) -> Exception:
        return self._lack.noted_on(super().to_exception())


def check_capabilities(lowered: Lowered, program: ir.Program, backend: Backend) -> None:
    for node in ir.walk(lowered.body):
        if (feature := _missing_feature(node, backend)) is not None:
            problem = f"the {backend.label} back end does not support {feature}"
            raise Diagnostic(NotImplementedError, node.span, problem, "take the portable path")
        if isinstance(node, ir.Atomic) and node.is_ordered and not backend.supports_locks:
            raise Diagnostic(
                NotImplementedError,
                node.span,
                f"'{node.buffer.name}' is a lock, as a `while` loop repeats one swap on it, and on "
                f"this {backend.label} device a thread that waits could stop the one that holds it",
                "retry atomic_cas with the value that it gave, or give up after a `for` loop",
            )
        if isinstance(node, ir.Atomic) and node.type not in backend.supported_atomic_dtypes:
            names = ", ".join(sorted(type.name for type in backend.supported_atomic_dtypes))
            lack = Lack(backend.label, node.type, is_atomic=True)
            raise _Lacking(lack, node.span, f"use an array of {names}")
    supported = backend.supported_dtypes | {boolean}
    for launch in program.launches:
        _check_arrays(launch, backend)
        _check_arguments(launch, backend)
        for node in ir.walk(launch.body):
            for value in ir.operands_of(node):
                if value.type not in supported:
                    raise _Lacking(
                        Lack(backend.label, value.type),
                        node.span,
                        "compute in f32: @tack.kernel(precision=tack.f32) makes untyped floats so",
                    )
    _check_tables(program, backend)


def _check_arrays(launch: ir.Launch, backend: Backend) -> None:
    # The threads of a workgroup fold a reduction through one shared word each.
    reserved = 8 * ir.WORKGROUP_SIZE if launch.partials else 0
    for space, kind, limit in (
        (ir.Space.PRIVATE, "local", backend.max_local_array_bytes),
        (ir.Space.SHARED, "shared", backend.max_shared_array_bytes - reserved),
    ):
        nbytes = sum(b.nbytes for b in ir.buffers_of(launch.body) if b.space is space)
        if nbytes > limit:
            raise Diagnostic(
                UnsupportedSyntaxError,
                launch.loop.span,
                f"the loop's {kind} arrays take {nbytes:,} bytes, "
                f"over the {backend.label} limit of {limit:,}",
                "pass a scratch array as an argument, with a row for each iteration",
            )


def _check_arguments(launch: ir.Launch, backend: Backend) -> None:
    if backend.max_arguments is None:
        return
    interface = Interface(launch)
    count = len(interface.params) + len(interface.textures)
    for buffer in interface.buffers:
        count += backend.arguments_per_scratch if buffer.space is ir.Space.SCRATCH else 1
    if count > backend.max_arguments:
        raise Diagnostic(
            UnsupportedSyntaxError,
            launch.loop.span,
            f"the loop uses {count} arrays, extents and scalars, "
            f"over the {backend.label} limit of {backend.max_arguments}",
            "gather scalars into an array, or split the loop",
        )


def _check_tables(program: ir.Program, backend: Backend) -> None:
    if backend.max_table_bytes is None:
        return
    body = tuple(node for launch in program.launches for node in launch.body)
    bodies = [body, *(routine.body for routine in ir.routines_of(body))]
    tables = {b for each in bodies for b in ir.buffers_of(each) if b.space is ir.Space.TABLE}
    if (nbytes := sum(table.nbytes for table in tables)) > backend.max_table_bytes:
        raise Diagnostic(
            UnsupportedSyntaxError,
            program.launches[0].loop.span,
            f"the kernel's constant tables take {nbytes:,} bytes, "
            f"over the {backend.label} limit of {backend.max_table_bytes:,}",
            "pass the large ones as arrays",
        )


def _missing_feature(node: ir.Statement, backend: Backend) -> str | None:
    if isinstance(node, ir.Intrinsic) and node.op in ir.SUBGROUP_OPS:
        return None if backend.supports_subgroups else "subgroups"
    if isinstance(node, ir.Atomic) and node.buffer.space is ir.Space.SHARED:
        return None if backend.supports_shared_atomics else "atomics on shared arrays"
    return None


def _outline(
    lowered: Lowered,
    program: ir.Program,
    bets: dict[int, int],
    assumptions: Assumptions,
    notes: list[str],
) -> Outline:
    # The unoptimized body counts, so that what is refused does not depend on the passes.
    accesses = [n for n in ir.walk(lowered.body) if isinstance(n, (ir.Load, ir.Store, ir.Atomic))]
    accesses = [node for node in accesses if node.buffer.space is ir.Space.ARGUMENT]
    steps = steps_of(program)

    channels = [launch.faults for launch in program.launches if launch.faults]
    offsets: dict[ir.Buffer, int] = {}
    scratch_bytes = 0
    for buffer in dict.fromkeys([lowered.result, *(b for step in steps for b in step.buffers)]):
        if buffer is not None and buffer.space is ir.Space.SCRATCH:
            offsets[buffer] = scratch_bytes
            scratch_bytes += -(-buffer.nbytes // 8) * 8
    return Outline(
        name=program.name,
        steps=steps,
        used={node.buffer.slot: node.buffer for node in accesses},
        written={n.buffer.slot: n.buffer for n in accesses if not isinstance(n, ir.Load)},
        atomic={n.buffer.slot: n.buffer for n in accesses if isinstance(n, ir.Atomic)},
        pinned={**lowered.pinned, **bets},
        offsets=offsets,
        scratch_bytes=scratch_bytes,
        result=lowered.result.declared if lowered.result else None,
        bets=bets,
        assumptions=assumptions,
        sites=channels[0].sites if channels else (),
        notes=notes,
        transcript=program.transcript,
    )


def steps_of(program: ir.Program) -> list[Step]:
    return [_step(entry_name(program, k), launch) for k, launch in enumerate(program.launches)]


def _step(entry: str, launch: ir.Launch) -> Step:
    loop, interface = launch.loop, Interface(launch)
    groups = (launch.gate and launch.gate.groups) or launch.groups
    pure: dict[ir.Value, ir.Op | ir.Call]
    pure = {node: node for node in launch.setup if isinstance(node, (ir.Op, ir.Call))}
    counts = (*loop.counts, *filter(None, [launch.condition]))  # A condition is 0 or 1.
    return Step(
        entry=entry,
        buffers=interface.buffers,
        params=interface.params,
        textures=[handle.slot for handle in interface.textures],
        operations=dependencies([*counts, *filter(None, [groups])], pure),
        counts=counts,
        groups=groups,
        exact=[
            node
            for node in dependencies(loop.counts, pure)
            if isinstance(node, ir.Op) and node.op in OVERFLOWING and node.type.is_signed
        ],
        needs_whole_workgroups=has_barrier(loop.body),
        has_teams=isinstance(launch.tiling, ir.Teams),
        # A unit of a reduction is a group, whose length grows with the launch. A gate may open.
        is_predictable=not (groups or launch.gate) and _worst_cost(loop.body) <= _PREDICTABLE_COST,
        span=loop.span,
    )


def _worst_cost(body: ir.Body) -> float:
    """In statements, for one iteration."""
    cost = 0.0
    for node in body:
        rounds: float = 1
        if isinstance(node, ir.For) and isinstance(node.count, ir.Const):
            rounds = node.count.value % 2**64
        elif isinstance(node, (ir.For, ir.Loop, ir.Print)):
            return math.inf
        cost += 1 + max(rounds, 1) * sum([_worst_cost(inner) for inner in ir.bodies_of(node)])
    return cost
