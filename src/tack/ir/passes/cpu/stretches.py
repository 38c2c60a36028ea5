"""Cut the body of a loop with workgroups into *stretches*, in which no iteration waits for another.

A workgroup then needs no barrier: it takes all its iterations through one stretch, and then through
the next. The branches and loops around a barrier are uniform, so the group runs those once.
"""

from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.workgroups import divergence_in_groups, has_barrier
from tack.ir.passes.rewriter import edited

_MOST_REPEATED = 32  # The operations behind an integer that each stretch computes anew.


class Stretches:
    """`body` is what a workgroup does, with a block in the place of each stretch.

    It is no valid IR yet, as a stretch may use the values and locals of an earlier one.
    """

    def __init__(self, loop: ir.Parallel) -> None:
        self._divergence = divergence_in_groups(loop)
        self.varies = self._divergence.varies
        self.blocks: list[ir.Block] = []
        # What follows from an iteration's position, with the operations that takes. It is left out
        # of `body`: computed where it is used, an index still shows how it moves from lane to lane.
        self.repeated: dict[ir.Value, int] = dict.fromkeys(loop.indices, 0)
        self._private: set[object] = set(loop.indices)  # The values that the group itself lacks.
        self._left_early: set[ir.Local] = set()  # Assigned where some iterations may have left.
        body = edited(loop.body, lambda _: True, self._narrowed)
        waiting = [node for node in ir.walk(body) if ir.bodies_of(node) and has_barrier((node,))]
        # Such as the counter of a `while` around a barrier.
        self._group_locals = {
            local
            for node in waiting
            for local in assigned_from_within(node)
            if not self.varies(local) and local not in self._left_early
        }
        self.body = self._arranged(body)

    def _narrowed(self, node: ir.Statement) -> ir.Statement:
        """A block that only some iterations leave early starts after its last barrier."""
        if not (isinstance(node, ir.Block) and self._divergence.diverges(node)):
            return node
        waits = [k for k, each in enumerate(node.body) if has_barrier((each,))]
        if not waits:
            return node
        rest = replace(node, body=node.body[waits[-1] + 1 :])
        self._left_early.update(assigned_from_within(rest))
        return ir.Block(ir.Label("together"), (*node.body[: waits[-1] + 1], rest), node.span)

    def _arranged(self, body: ir.Body) -> ir.Body:
        result: list[ir.Statement] = []
        pending: list[ir.Statement] = []

        def end_stretch() -> None:
            if pending:
                self.blocks.append(ir.Block(ir.Label("stretch"), tuple(pending), pending[0].span))
                result.append(self.blocks[-1])
                pending.clear()

        for node in body:
            if self._is_common(node):  # It has no effects, so it can go ahead of the stretch.
                result.append(node)
            elif isinstance(node, ir.Barrier):
                end_stretch()
            elif self._is_for_the_group(node):
                end_stretch()
                result.append(self._with_stretches_inside(node))
            else:
                self._private.add(node)
                if not self._repeats(node):
                    pending.append(node)
        end_stretch()
        return tuple(result)

    def _is_common(self, node: ir.Statement) -> bool:
        if isinstance(node, (ir.Op, ir.Call, ir.Subscript)):
            return self._private.isdisjoint(ir.operands_of(node))
        return isinstance(node, ir.Read) and node.local in self._group_locals

    def _is_for_the_group(self, node: ir.Statement) -> bool:
        if isinstance(node, ir.Declare):
            return node.local in self._group_locals
        if isinstance(node, ir.Intrinsic):
            return node.op == "uniform"
        nodes = list(ir.walk((node,)))
        labels = {each.label for each in nodes if isinstance(each, ir.Block)}
        leaves = any(isinstance(each, ir.Exit) and each.label not in labels for each in nodes)
        counts = not self._group_locals.isdisjoint(assigned_from_within(node))
        return leaves or counts or has_barrier((node,))

    def _with_stretches_inside(self, node: ir.Statement) -> ir.Statement:
        match node:
            case ir.If():
                arms = self._arranged(node.then), self._arranged(node.otherwise)
                return replace(node, then=arms[0], otherwise=arms[1])
            case ir.For():  # Any order will do for its sums, or they would have been spelled out.
                return replace(node, body=self._arranged(node.body), sums=())
            case ir.Loop() | ir.Block():
                return replace(node, body=self._arranged(node.body))
        return node

    def _repeats(self, node: ir.Statement) -> bool:
        if isinstance(node, ir.Intrinsic) and node.op == "thread_id":
            self.repeated[node] = 0
        elif isinstance(node, ir.Op) and not node.type.is_float:
            inputs = [operand for operand in node.operands if operand in self._private]
            work = 1 + sum(self.repeated.get(each, _MOST_REPEATED) for each in inputs)
            if work <= _MOST_REPEATED:
                self.repeated[node] = work
        return node in self.repeated


def assigned_from_within(node: ir.Statement) -> list[ir.Local]:
    """The locals that a statement assigns and does not declare."""
    nodes = list(ir.walk((node,)))
    own = {each.local for each in nodes if isinstance(each, ir.Declare)}
    assigned = dict.fromkeys(each.local for each in nodes if isinstance(each, ir.Assign))
    return [local for local in assigned if local not in own]
