"""The arrays that a parallel loop only accumulates into.

Nothing in the loop sees their contents, so the updates can be gathered in any order and anywhere,
as long as they have all arrived when the loop ends.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import changing_values

_BRANCH_SHARE = 0.25  # A guess at the share of iterations that take a branch.
_ROUNDS = 8  # A guess at the length of a loop, where that depends on the iteration.


class Updates(NamedTuple):
    """How often an iteration reaches one atomic: `factor` times the product of `counts`."""

    factor: float
    counts: tuple[ir.Value, ...]  # Of the loops around it. Each is the same in every iteration.


class Accumulator(NamedTuple):
    op: str
    updates: list[Updates]


def find_accumulators(loop: ir.Parallel) -> dict[ir.Buffer, Accumulator]:
    statements = list(ir.walk(loop.body))
    if not loop.indices or not any(isinstance(node, ir.Atomic) for node in statements):
        return {}
    ruled_out = {node.buffer for node in statements if isinstance(node, (ir.Load, ir.Store))}
    ruled_out |= {atomic.buffer for atomic in observed_atomics(loop.body)}
    found: dict[ir.Buffer, Accumulator] = {}
    for atomic, updates in _atomics(loop.body, 1, (), changing_values(loop)):
        accumulator = found.setdefault(atomic.buffer, Accumulator(atomic.op, []))
        accumulator.updates.append(updates)
        combines = accumulator.op == atomic.op and atomic.op not in ir.SWAPS
        if not combines or atomic.buffer.space is not ir.Space.ARGUMENT:
            ruled_out.add(atomic.buffer)
    return {buffer: each for buffer, each in found.items() if buffer not in ruled_out}


def observed_atomics(body: ir.Body) -> set[ir.Atomic]:
    """Those whose result is used."""
    used = (value for node in ir.walk(body) for value in ir.operands_of(node))
    return {value for value in used if isinstance(value, ir.Atomic)}


def polls(node: ir.Statement) -> bool:
    """Whether it is a loop that uses an atomic's result, and so may wait for another iteration."""
    atomics = observed_atomics(node.body) if isinstance(node, ir.Loop) else ()
    return any(each.buffer.space is ir.Space.ARGUMENT for each in atomics)


def _atomics(
    body: ir.Body, factor: float, counts: tuple[ir.Value, ...], changing: Container[object]
) -> Iterator[tuple[ir.Atomic, Updates]]:
    for node in body:
        match node:
            case ir.Atomic():
                yield node, Updates(factor, counts)
            case ir.If():
                arms = node.then + node.otherwise
                yield from _atomics(arms, factor * _BRANCH_SHARE, counts, changing)
            case ir.For() if node.count not in changing:
                yield from _atomics(node.body, factor, (*counts, node.count), changing)
            case ir.For() | ir.Loop():
                yield from _atomics(node.body, factor * _ROUNDS, counts, changing)
            case ir.Block():
                yield from _atomics(node.body, factor, counts, changing)
