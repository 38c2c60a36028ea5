"""Split a loop such as `total += exp(a[j])` into its terms and the chain that takes them in order.

The *chain* is all that depends on what the loop carries. The terms of a block of rounds are
computed first, in lanes, and wait in small arrays for the chain's scalar code.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import boolean, i32, i64

CHAIN_BLOCK = 64  # Rounds: few enough that a processor overlaps the chain with the next terms.


class Chain(NamedTuple):
    first: ir.Index  # The block's first round.
    terms: list[ir.Buffer]  # Each has an element for every round of the block.
    body: ir.Body  # It has the same counter as the terms.


def split_chain(rounds: ir.Parallel, carried: Sequence[ir.Local]) -> tuple[ir.Parallel, Chain]:
    """The terms, and the chain."""
    chained = _chained(rounds.body, carried)
    rest = [node for node in rounds.body if node not in chained]
    links = tuple(node for node in rounds.body if node in chained)
    used = {operand for node in ir.walk(links) for operand in ir.operands_of(node)}

    first, terms, chain = ir.Index(i64, "first"), Builder(), Rewriter()
    terms.span = chain.builder.span = rounds.span
    terms.splice(rest)
    places = [each.op("sub", rounds.indices[0], first) for each in (terms, chain.builder)]
    buffers: list[ir.Buffer] = []
    costly: set[object] = set()
    for node in rest:
        if isinstance(node, ir.Op) and node.type.is_integer and costly.isdisjoint(node.operands):
            chain.statement(node)  # An address is cheaper to compute again.
            continue
        costly.add(node)
        if isinstance(node, ir.Computed) and node in used:
            element = i32 if node.type is boolean else node.type  # Memory holds no conditions.
            buffers.append(ir.Buffer(element, "terms", ir.Space.SHARED, size=CHAIN_BLOCK))
            terms.store(buffers[-1], places[0], terms.cast(node, element))
            loaded = chain.builder.load(buffers[-1], places[1])
            chain.values[node] = (
                chain.builder.is_nonzero(loaded) if node.type is boolean else loaded
            )
    chain.statements(links)
    bodies = [
        remove_dead_code(each.scope.body, keeps_totals=True) for each in (terms, chain.builder)
    ]
    return replace(rounds, body=bodies[0]), Chain(first, buffers, bodies[1])


def _chained(body: ir.Body, carried: Sequence[ir.Local]) -> set[ir.Statement]:
    """Statements that share a local, or an array that the loop writes, have to stay together.

    An access also stays behind the chain's checks. Its own index may not show that it needs one,
    as with an assertion, or the end of a slice.
    """
    written = {node.buffer for node in ir.walk(body) if isinstance(node, ir.Store)}
    state: dict[ir.Statement, set[object]] = {}
    inputs: dict[ir.Statement, set[object]] = {}
    checking: list[ir.Statement] = []
    for top in body:
        nodes = list(ir.walk((top,)))
        state[top] = {n.local for n in nodes if isinstance(n, (ir.Declare, ir.Assign, ir.Read))}
        state[top] |= written.intersection(n.buffer for n in nodes if isinstance(n, ir.Access))
        inputs[top] = {*state[top], *(each for node in nodes for each in ir.operands_of(node))}
        if any(isinstance(node, ir.Access) for node in nodes):
            inputs[top].update(checking)
        if any(isinstance(node, ir.Check) for node in nodes):
            checking.append(top)
    reached, before = set[object](carried), 0
    while len(reached) > before:
        before = len(reached)
        for top in body:
            if not reached.isdisjoint(inputs[top]):
                reached.update([top], state[top])
    return {top for top in body if top in reached}
