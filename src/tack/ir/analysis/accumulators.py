"""The arrays that a parallel loop only accumulates into.

Nothing in the loop sees their contents, so the updates can be gathered in any order and anywhere,
as long as they have all arrived when the loop ends.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import changing_values

_BRANCH_SHARE = 0.25  # Of the iterations, at a guess.
_ROUNDS = 8  # Of a loop whose length depends on the iteration, likewise.


class Updates(NamedTuple):
    """How often an iteration reaches one atomic: `factor` times the product of `counts`."""

    factor: float
    counts: tuple[ir.Value, ...]  # Of loops. Each is the same in every iteration.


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
    for atomic, updates in _atomics(loop.body, Updates(1, ()), changing_values(loop)):
        accumulator = found.setdefault(atomic.buffer, Accumulator(atomic.op, []))
        accumulator.updates.append(updates)
        if accumulator.op != atomic.op or atomic.buffer.space is not ir.Space.ARGUMENT:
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
    body: ir.Body, around: Updates, changing: Container[object]
) -> Iterator[tuple[ir.Atomic, Updates]]:
    factor, counts = around
    for node in body:
        match node:
            case ir.Atomic():
                yield node, around
                continue
            case ir.If():
                inside = Updates(factor * _BRANCH_SHARE, counts)
            case ir.For() if node.count not in changing:
                inside = Updates(factor, (*counts, node.count))
            case ir.For() | ir.Loop():
                inside = Updates(factor * _ROUNDS, counts)
            case _:
                inside = around
        for inner in ir.bodies_of(node):
            yield from _atomics(inner, inside, changing)
