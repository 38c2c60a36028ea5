"""The arrays that a parallel loop only accumulates into.

Nothing in the loop sees their contents, so the updates can be gathered in any order and anywhere,
as long as they have all arrived when the loop ends.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tack.ir import nodes as ir

_BRANCH_SHARE = 0.25  # Of the iterations, at a guess.


class Accumulator(NamedTuple):
    op: str
    updates: float  # Per iteration, at a low estimate.


def find_accumulators(loop: ir.Parallel) -> dict[ir.Buffer, Accumulator]:
    statements = list(ir.walk(loop.body))
    if not loop.indices or not any(isinstance(node, ir.Atomic) for node in statements):
        return {}
    ruled_out = {node.buffer for node in statements if isinstance(node, (ir.Load, ir.Store))}
    ruled_out |= {atomic.buffer for atomic in observed_atomics(loop.body)}
    found: dict[ir.Buffer, Accumulator] = {}
    for atomic, times in _atomics(loop.body, 1):
        op, updates = found.get(atomic.buffer, (atomic.op, 0))
        found[atomic.buffer] = Accumulator(op, updates + times)
        if op != atomic.op or atomic.buffer.space is not ir.Space.ARGUMENT:
            ruled_out.add(atomic.buffer)
    return {buffer: each for buffer, each in found.items() if buffer not in ruled_out}


def observed_atomics(body: ir.Body) -> set[ir.Atomic]:
    """Those whose result is used."""
    used = (value for node in ir.walk(body) for value in ir.operands_of(node))
    return {value for value in used if isinstance(value, ir.Atomic)}


def _atomics(body: ir.Body, times: float) -> Iterator[tuple[ir.Atomic, float]]:
    for node in body:
        match node:
            case ir.Atomic():
                yield node, times
            case ir.If():
                yield from _atomics(node.then + node.otherwise, times * _BRANCH_SHARE)
            case ir.For(count=ir.Const(value=rounds)):
                yield from _atomics(node.body, times * abs(rounds))
            case ir.For() | ir.Loop() | ir.Block():
                yield from _atomics(node.body, times)
