"""Several iterations in one thread, statement by statement, so that their loads overlap.

Iterations are independent, so any order that keeps each one's own is right. The vendor's compiler
cannot know that, and would finish one iteration's stores before it starts the next one's loads.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.passes.gpu.masks import ALWAYS, copy_masked
from tack.ir.passes.gpu.threads.thread import Iteration, Thread

_WRITES = (ir.Store, ir.Atomic)

_Lane = tuple[Iteration, ir.Value]  # An iteration and its mask: whether it takes this branch.
_Answers = Mapping[ir.Value, ir.Value]  # The values of the conditions that all iterations share.


def run_side_by_side(
    thread: Thread, points: Sequence[Sequence[ir.Value]], answers: _Answers
) -> None:
    lanes: list[_Lane] = [(Iteration(thread, indices), ALWAYS) for indices in points]
    _body(thread.builder, thread.loop.body, lanes, answers)


def _body(builder: Builder, body: ir.Body, lanes: list[_Lane], answers: _Answers) -> None:
    for step in _steps(body):
        if not (isinstance(branch := step[0], ir.If) and ir.buffers_of(step)):
            for iteration, mask in lanes:
                for node in step:
                    copy_masked(iteration, node, mask)
        elif branch.condition in answers:
            with builder.when(answers[branch.condition]):
                _body(builder, branch.then, lanes, answers)
            with builder.otherwise():
                _body(builder, branch.otherwise, lanes, answers)
        else:
            taken = [each.new(branch.condition) for each, _ in lanes]
            _arm(builder, branch.then, lanes, taken, answers)
            _arm(builder, branch.otherwise, lanes, [builder.op("not", c) for c in taken], answers)


def _steps(body: ir.Body) -> Iterator[ir.Body]:
    """Single statements. Only writes in a row stay together, as they may become one wide write."""
    start = 0
    while start < len(body):
        end = start + 1
        if isinstance(body[start], _WRITES):
            while end < len(body) and isinstance(body[end], (ir.Op, *_WRITES)):
                end += 1
        yield body[start:end]
        start = end


def _arm(
    builder: Builder,
    body: ir.Body,
    lanes: list[_Lane],
    conditions: list[ir.Value],
    answers: _Answers,
) -> None:
    if body:
        masks = [builder.op("and", c, mask) for c, (_, mask) in zip(conditions, lanes, strict=True)]
        masked = [(lane[0], mask) for lane, mask in zip(lanes, masks, strict=True)]
        with builder.when(functools.reduce(functools.partial(builder.op, "or"), masks)):
            _body(builder, body, masked, answers)
