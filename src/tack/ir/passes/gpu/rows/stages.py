"""Split the round of a straightened loop into its chain, and what can run before and after it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import arithmetic_behind
from tack.ir.analysis.loops import carried_locals
from tack.ir.operations import OPERATIONS
from tack.ir.passes.gpu.rows.loops import argument_accesses


class Stages(NamedTuple):
    before: ir.Body  # These need nothing from an earlier round.
    chain: ir.Body
    after: ir.Body  # No later round needs these.
    terms: list[ir.Value]  # What the chain takes from `before`.
    again: ir.Body  # The arithmetic of `before` that the chain would rather repeat than be handed.
    results: list[ir.Value]  # What `after` takes from the chain.
    kept: list[ir.Value]  # What it takes from `before`.


def split_round(loop: ir.For) -> Stages:
    """For a loop in which no two rounds reach an element that one of them stores to."""
    needs, on_the_chain = _dependencies(loop)
    needed_by = defaultdict(list)
    for node, others in needs.items():
        for other in others:
            needed_by[other].append(node)
    late, feeding = _reached(on_the_chain, needed_by), _reached(on_the_chain, needs)
    before = tuple(node for node in loop.body if node not in late)
    chain = tuple(node for node in loop.body if node in late and node in feeding)
    after = tuple(node for node in loop.body if node in late and node not in feeding)
    cheap = _cheap_to_repeat(loop)

    def taken_by(stage: ir.Body) -> tuple[list[ir.Value], ir.Body]:
        taken = [value for value in inputs_of(stage) if value in before]
        again = arithmetic_behind([value for value in taken if value in cheap], before)
        return [value for value in taken if value not in cheap], again

    kept, again = taken_by(after)
    results: list[ir.Value] = [value for value in inputs_of(after) if value in chain]
    return Stages(before, chain, again + after, *taken_by(chain), results, kept)


def inputs_of(body: ir.Body) -> list[ir.Value]:
    """The values that it uses and does not define, other than constants and a call's scalars."""
    nodes = list(ir.walk(body))
    own = {*nodes, *(node.index for node in nodes if isinstance(node, ir.For))}
    used = dict.fromkeys(operand for node in nodes for operand in ir.operands_of(node))
    return [each for each in used if each not in own and not isinstance(each, (ir.Const, ir.Param))]


def _dependencies(
    loop: ir.For,
) -> tuple[dict[ir.Statement, list[ir.Statement]], list[ir.Statement]]:
    """What each statement of a round needs, and those that reach what the rounds have in common."""
    carried = set(carried_locals(loop))
    needs: dict[ir.Statement, list[ir.Statement]] = {}
    on_the_chain: list[ir.Statement] = []
    declarations: dict[ir.Local, ir.Statement] = {}
    accesses: list[tuple[ir.Statement, ir.Load | ir.Store]] = []
    for node in loop.body:
        needs[node] = [v for v in inputs_of((node,)) if isinstance(v, ir.Computed) and v in needs]
        if isinstance(node, ir.Declare):
            declarations[node.local] = node
        for each in ir.walk((node,)):
            if isinstance(each, (ir.Read, ir.Assign)) and each.local in declarations:
                # Each needs the other, so that all the uses of a local are in one stage.
                needs[node].append(declarations[each.local])
                needs[declarations[each.local]].append(node)
            elif isinstance(each, (ir.Read, ir.Assign)) and each.local in carried:
                on_the_chain.append(node)
            elif isinstance(each, ir.Access) and each.buffer.space is ir.Space.PRIVATE:
                on_the_chain.append(node)
        for access in argument_accesses((node,)):
            needs[node] += [other for other, earlier in accesses if _conflict(earlier, access)]
            accesses.append((node, access))
    return needs, on_the_chain


def _conflict(first: ir.Load | ir.Store, second: ir.Load | ir.Store) -> bool:
    return first.buffer is second.buffer and ir.Store in (type(first), type(second))


def _reached(
    start: Iterable[ir.Statement], edges: Mapping[ir.Statement, list[ir.Statement]]
) -> set[ir.Statement]:
    pending = list(start)
    reached = set(pending)
    while pending:
        others = [node for node in edges[pending.pop()] if node not in reached]
        reached.update(others)
        pending += others
    return reached


def _cheap_to_repeat(loop: ir.For) -> set[object]:
    """Arithmetic that is the same in every round, or that is quickly done on the round's number."""
    others: set[object] = set()
    moving: set[object] = {loop.index}
    for node in loop.body:
        if not (isinstance(node, ir.Op) and others.isdisjoint(node.operands)):
            others.add(node)
        elif not moving.isdisjoint(node.operands):
            operation = OPERATIONS[node.op]
            (others if operation.is_slow or operation.uses_divider else moving).add(node)
    return {node for node in loop.body if node not in others}
