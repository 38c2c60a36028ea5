"""Cut a kernel into launches: its parallel loops, and the serial stretches between them.

A value that depends on the call's scalars alone is recomputed by each launch that needs it.
Any other value that crosses a launch boundary goes through scratch memory.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.diagnostics import Diagnostic, UnsupportedSyntaxError
from tack.ir.passes.expand import extremum
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import i32, i64

MAX_GROUPS = 1024
_FEW_GROUPS = 64  # One GPU thread folds so many in about the time of a launch.


def split_launches(body: ir.Body, group_size: int) -> tuple[ir.Launch, ...]:
    """A reducing loop gets one group per `group_size` iterations, and at most `MAX_GROUPS`."""
    folder = _PartialsFolder(group_size)
    body = folder.rewrite(body)

    from_scalars: dict[ir.Value, ir.Op | ir.Call] = {}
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
    loops += _run_once(serial)
    _check_private_arrays(loops)

    groups = [folder.groups.get(_first_reduction(loop)) for loop in loops]
    inputs = [_inputs(loop, count) for loop, count in zip(loops, groups, strict=True)]
    carried = {
        value: ir.Buffer(value.type if value.type.bits > 1 else i32, "carried", _SCRATCH, size=1)
        for values in inputs
        for value in values
        if value not in from_scalars
    }
    return tuple(
        _LaunchMaker(carried).launch(
            loop, count, dependencies(values, from_scalars), values, folder.partials
        )
        for loop, count, values in zip(loops, groups, inputs, strict=True)
    )


def dependencies(
    results: Iterable[ir.Value], pure: dict[ir.Value, ir.Op | ir.Call]
) -> list[ir.Op | ir.Call]:
    """Those of the `pure` statements that `results` need, in order."""
    needed = set(results)
    found = []
    for node in reversed(pure.values()):
        if node in needed:
            needed.update(node.operands)
            found.append(node)
    return found[::-1]


_SCRATCH = ir.Space.SCRATCH
_FIRST = ir.const(i32, 0)


def _all_known(values: Iterable[ir.Value], known: dict[ir.Value, ir.Op | ir.Call]) -> bool:
    return all(isinstance(value, (ir.Const, ir.Param)) or value in known for value in values)


def _run_once(statements: Sequence[ir.Statement]) -> list[ir.Parallel]:
    return [ir.Parallel((), (), tuple(statements), statements[0].span)] if statements else []


def _reductions(loop: ir.Parallel) -> list[ir.Reduction]:
    updates = (node for node in ir.walk(loop.body) if isinstance(node, ir.Accumulate))
    return list(dict.fromkeys(update.reduction for update in updates))


def _first_reduction(loop: ir.Parallel) -> ir.Reduction | None:
    return next(iter(_reductions(loop)), None)


def _inputs(loop: ir.Parallel, groups: ir.Value | None) -> list[ir.Value]:
    """The values that a loop uses and an earlier statement computed."""
    statements = list(ir.walk((loop,)))
    used = [operand for node in statements for operand in ir.operands_of(node)]
    own = set(statements)
    return [
        value
        for value in dict.fromkeys([*used, groups])
        if isinstance(value, ir.Computed) and value not in own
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


class _PartialsFolder(Rewriter):
    """Replaces each `Reduced` by a loop over what the groups accumulated, in order."""

    def __init__(self, group_size: int) -> None:
        super().__init__()
        self._group_size = group_size
        self.partials: dict[ir.Reduction, ir.Buffer] = {}
        self.groups: dict[ir.Reduction | None, ir.Value] = {}
        self._unfolded: dict[ir.Reduction, ir.Value] = {}

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Reduced):
            self.values[node] = self._fold(node.reduction)
            return
        if isinstance(node, ir.Parallel):
            for reduction in _reductions(node):
                self.groups[reduction] = self._unfolded[reduction] = self._count_groups(node)
                buffer = ir.Buffer(reduction.type, reduction.name, _SCRATCH, size=MAX_GROUPS)
                self.partials[reduction] = buffer
        super().statement(node)
        is_in_workgroups = self._group_size == ir.WORKGROUP_SIZE
        if is_in_workgroups and isinstance(node, ir.Parallel) and (reductions := _reductions(node)):
            self._fold_in_one_group(reductions)

    def _fold_in_one_group(self, reductions: list[ir.Reduction]) -> None:
        """A launch that reduces many groups' parts to the first, and is empty if they are few."""
        builder, groups = self.builder, self.groups[reductions[0]]
        are_few = builder.with_number("le", groups, _FEW_GROUPS)
        zero, one, group = ir.const(i64, 0), ir.const(i64, 1), ir.Index(i64, "group")
        own_groups = builder.op("select", are_few, zero, one)
        unfolded = builder.op("select", are_few, groups, one)
        with builder.inside() as scope:
            for reduction in reductions:
                again, buffer = replace(reduction), self.partials[reduction]
                self.partials[again], self.groups[again] = buffer, own_groups
                self._unfolded[reduction] = unfolded
                builder.emit(ir.Accumulate(again, builder.load(buffer, group), builder.span))
        count = builder.op("select", are_few, zero, groups)
        builder.emit(ir.Parallel((group,), (count,), scope.body, builder.span))

    def _count_groups(self, loop: ir.Parallel) -> ir.Value:
        builder = self.builder
        total: ir.Value = ir.const(i64, 1)
        for count in loop.counts:
            total = builder.op("mul", total, self.new(count))
        total = extremum(builder, "min", total, ir.const(i64, MAX_GROUPS * self._group_size))
        rounded_up = builder.with_number("add", total, self._group_size - 1)
        return builder.with_number("quot", rounded_up, self._group_size)

    def _fold(self, reduction: ir.Reduction) -> ir.Value:
        if reduction not in self.partials:
            return reduction.identity
        builder, group = self.builder, ir.Index(i64, "group")
        total = builder.declare(reduction.name, reduction.identity)
        with builder.inside() as scope:
            pair = builder.read(total), builder.load(self.partials[reduction], group)
            builder.assign(total, _combine(builder, reduction, *pair))
        builder.emit(ir.For(group, self._unfolded[reduction], scope.body, builder.span))
        return builder.read(total)


def _combiner(reduction: ir.Reduction) -> ir.Routine:
    builder = Builder()
    a, b = ir.Param(reduction.type, 0, "a"), ir.Param(reduction.type, 1, "b")
    result = builder.declare("result", _combine(builder, reduction, a, b))
    return ir.Routine(f"combine_{reduction.op}", (a, b), builder.scope.body, result, False)


def _combine(builder: Builder, reduction: ir.Reduction, a: ir.Value, b: ir.Value) -> ir.Value:
    """One step of a reduction, in machine operations."""
    if reduction.op == "add":
        return builder.op("add", a, b)
    return extremum(builder, reduction.op, a, b)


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
        partials: dict[ir.Reduction, ir.Buffer],
    ) -> ir.Launch:
        builder = self.builder
        self.statements(tuple(recomputed))
        for value in inputs:
            if value in self._carried:
                loaded = builder.load(self._carried[value], _FIRST)
                is_condition = loaded.type is not value.type
                self.values[value] = builder.is_nonzero(loaded) if is_condition else loaded
        self.statement(loop)
        *setup, copy = builder.scope.statements
        assert isinstance(copy, ir.Parallel)
        own_partials = {r: ir.Partials(partials[r], _combiner(r)) for r in _reductions(loop)}
        return ir.Launch(tuple(setup), copy, own_partials, groups and self.new(groups))

    def statement(self, node: ir.Statement) -> None:
        super().statement(node)
        if isinstance(node, ir.Computed) and node in self._carried:
            buffer = self._carried[node]
            self.builder.store(buffer, _FIRST, self.builder.cast(self.new(node), buffer.element))
