"""Drop the checks that were proved, and take those that are left out of inner loops."""

from collections import ChainMap
from collections.abc import Container
from contextlib import nullcontext
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine
from tack.ir.analysis.dependencies import arithmetic_behind
from tack.ir.analysis.loops import changing_in_rounds, exits_from, has_assertion
from tack.ir.analysis.ranges import Ranges
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.passes.rewriter import Rewriter, edited
from tack.ir.target import Target
from tack.ir.types import boolean, i32, u32

# Up to this constant stride, an index is checked at a loop's two ends with no proof that it does
# not wrap: the loop has no more rounds than the array has elements.
_SHORT_STRIDE = 2**10
_TRUE: ir.Value = ir.const(boolean, True)


def without_checks(body: ir.Body, proved: Container[ir.Statement]) -> ir.Body:
    return edited(body, lambda node: node not in proved)


def with_fault_channel(
    launches: tuple[ir.Launch, ...], target: Target, buffer_slot: int, scalar_slot: int
) -> tuple[ir.Launch, ...]:
    """A GPU's launches need it only to report. On the CPU, each first looks for a failure there."""
    faults = [[n.fault for n in ir.walk(each.body) if isinstance(n, ir.Check)] for each in launches]
    if not any(faults):
        return launches
    channel = ir.FaultChannel(
        ir.Buffer(u32, "fault", ir.Space.ARGUMENT, slot=buffer_slot),
        ir.Param(i32, scalar_slot, "kernel"),
        tuple(dict.fromkeys(fault for each in faults for fault in each)),
    )
    return tuple(
        replace(launch, faults=channel) if own or not target.is_gpu else launch
        for launch, own in zip(launches, faults, strict=True)
    )


def hoist_checks(body: ir.Body, target: Target) -> ir.Body:
    """An index that moves evenly through a loop is checked before it, at its two ends."""
    loops = [node for node in ir.walk(body) if isinstance(node, ir.For)]
    loops = [loop for loop in loops if any(isinstance(node, ir.Check) for node in loop.body)]
    if not loops:
        return body
    affine = Affine(body, 64, Ranges(body))
    hoisted = {loop: checks for loop in loops if (checks := _hoistable(loop, affine))}
    return _Hoister(hoisted, affine, target).rewrite(body) if hoisted else body


def _hoistable(loop: ir.For, affine: Affine) -> list[ir.Check]:
    """Every round has to run them, or a round that fails might never come."""
    if exits_from(loop) or has_assertion(loop.body) or has_barrier(loop.body):
        return []
    changing = changing_in_rounds(loop)

    def moves_evenly(check: ir.Check) -> bool:
        stride, rest = affine.of(check.index).split(loop.index)
        behind = arithmetic_behind([check.index], loop.body)
        inputs = {check.index, *(each for node in behind for each in ir.operands_of(node))}
        others = inputs.difference(behind, [loop.index])
        is_short = not stride.terms and abs(stride.offset) <= _SHORT_STRIDE
        is_even = changing.isdisjoint([check.extent, *stride.atoms, *rest.atoms, *others])
        return is_even and (is_short or affine.is_exact(check.index))

    return [node for node in loop.body if isinstance(node, ir.Check) and moves_evenly(node)]


class _Hoister(Rewriter):
    def __init__(
        self, hoisted: dict[ir.For, list[ir.Check]], affine: Affine, target: Target
    ) -> None:
        super().__init__()
        self._hoisted, self._affine, self._target = hoisted, affine, target
        self._moved = {check for checks in hoisted.values() for check in checks}

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.For) and node in self._hoisted:
            count = self._check_ends(node)
            self.builder.emit(replace(node, count=count, body=self.rewrite(node.body)))
        elif node not in self._moved:
            super().statement(node)

    def _check_ends(self, loop: ir.For) -> ir.Value:
        """Gives the loop's count. A GPU's thread goes on after a failure, so must skip it."""
        builder, count, checks = self.builder, self.new(loop.count), self._hoisted[loop]
        last = builder.with_number("sub", count, 1)
        needed = arithmetic_behind([v for c in checks for v in (c.index, c.extent)], loop.body)
        tests = []
        for round in (ir.const(count.type, 0), last):
            at = Rewriter()
            at.builder, at.values = builder, ChainMap({loop.index: round}, self.values)
            at.statements(needed)
            tests += [(at.new(check.index), at.new(check.extent), check) for check in checks]
        for check in checks:
            if not self._affine.is_exact(check.index) and self._affine.of(check.index).stride(
                loop.index
            ):
                tests.append((last, at.new(check.extent), check))
        is_due, passes = builder.is_nonzero(count), _TRUE
        if self._target.is_gpu:
            for index, extent, _ in tests:
                passes = builder.op("and", builder.is_within(index, extent), passes)
            is_due = builder.op("and", is_due, builder.op("not", passes))
        with nullcontext() if is_due is _TRUE else builder.when(is_due):
            for index, extent, check in tests:
                builder.span = check.span
                builder.check(index, extent, check.fault)
        return builder.op("select", passes, count, ir.const(count.type, 0))
