"""Reductions across a launch: each group of iterations leaves a part, and the parts are folded."""

from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.passes.expand import combined, extremum
from tack.ir.passes.rewriter import Rewriter
from tack.ir.target import Target
from tack.ir.types import i64

_FEW_GROUPS = 64  # One GPU thread folds so many in about the time of a launch.


class PartialsFolder(Rewriter):
    """Replaces each `Reduced` by a loop over what the groups accumulated, in order."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target
        self._buffers: dict[ir.Reduction, ir.Buffer] = {}
        self._groups: dict[ir.Reduction, ir.Value] = {}
        self._unfolded: dict[ir.Reduction, ir.Value] = {}  # How many parts are left to fold.

    def groups_of(self, loop: ir.Parallel) -> ir.Value | None:
        """The number of groups of a rewritten loop, if it reduces anything."""
        reductions = _reductions(loop)
        return self._groups[reductions[0]] if reductions else None

    def partials_of(self, loop: ir.Parallel) -> dict[ir.Reduction, ir.Partials]:
        return {r: ir.Partials(self._buffers[r], _combiner(r)) for r in _reductions(loop)}

    def statement(self, node: ir.Statement) -> None:
        match node:
            case ir.Reduced():
                self.values[node] = self._fold(node.reduction)
            case ir.Parallel():
                self._parallel(node)
            case _:
                super().statement(node)

    def _parallel(self, loop: ir.Parallel) -> None:
        reductions = _reductions(loop)
        for reduction in reductions:
            self._groups[reduction] = self._unfolded[reduction] = self._count_groups(loop)
            self._buffers[reduction] = ir.Buffer(
                reduction.type,
                reduction.name,
                ir.Space.SCRATCH,
                size=self._target.most_reduction_groups,
            )
        super().statement(loop)
        if reductions and self._target.is_gpu:
            self._fold_in_one_group(reductions)

    def _count_groups(self, loop: ir.Parallel) -> ir.Value:
        builder, size = self.builder, self._target.reduction_group_size
        total = builder.product([self.new(count) for count in loop.counts])
        total = extremum(
            builder, "min", total, ir.const(i64, self._target.most_reduction_groups * size)
        )
        rounded_up = builder.with_number("add", total, size - 1)
        return builder.with_number("quot", rounded_up, size)

    def _fold_in_one_group(self, reductions: list[ir.Reduction]) -> None:
        """A launch that reduces many groups' parts to the first, and is empty if they are few."""
        builder, groups = self.builder, self._groups[reductions[0]]
        are_few = builder.with_number("le", groups, _FEW_GROUPS)
        zero, one, group = ir.const(i64, 0), ir.const(i64, 1), ir.Index(i64, "group")
        own_groups = builder.op("select", are_few, zero, one)
        unfolded = builder.op("select", are_few, groups, one)
        with builder.inside() as scope:
            for reduction in reductions:
                again, buffer = replace(reduction), self._buffers[reduction]
                self._buffers[again], self._groups[again] = buffer, own_groups
                self._unfolded[reduction] = unfolded
                builder.emit(ir.Accumulate(again, builder.load(buffer, group), builder.span))
        count = builder.op("select", are_few, zero, groups)
        builder.emit(ir.Parallel((group,), (count,), scope.body, builder.span))

    def _fold(self, reduction: ir.Reduction) -> ir.Value:
        if reduction not in self._buffers:  # Every update of it was dead code.
            return reduction.identity
        builder = self.builder
        total = builder.declare(reduction.name, reduction.identity)
        with builder.count(self._unfolded[reduction]) as group:
            pair = builder.read(total), builder.load(self._buffers[reduction], group)
            builder.assign(total, combined(builder, reduction.op, *pair))
        return builder.read(total)


def _reductions(loop: ir.Parallel) -> list[ir.Reduction]:
    updates = (node for node in ir.walk(loop.body) if isinstance(node, ir.Accumulate))
    return list(dict.fromkeys(update.reduction for update in updates))


def _combiner(reduction: ir.Reduction) -> ir.Routine:
    builder = Builder()
    a, b = ir.Param(reduction.type, 0, "a"), ir.Param(reduction.type, 1, "b")
    result = builder.declare("result", combined(builder, reduction.op, a, b))
    return ir.Routine(f"combine_{reduction.op}", (a, b), builder.scope.body, result, is_cold=False)
