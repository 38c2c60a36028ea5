"""The reference interpreter: the IR's meaning, one statement at a time.

It runs the front end's output, before any pass, so it checks the passes and the back ends.
"""

import itertools
import sys
from collections.abc import Generator, Mapping, MutableMapping, Sequence
from typing import Any, assert_never

import numpy as np

from tack.ir import nodes as ir
from tack.ir.arithmetic import convert, reinterpret
from tack.ir.diagnostics import InternalError, render
from tack.ir.faults import Fault
from tack.ir.operations import evaluate
from tack.ir.texts import format_values
from tack.ir.types import SIGNED

# Running a body pauses at each barrier, and ends with the label that it left by, if any.
_Steps = Generator[None, None, ir.Label | None]
_ENDED = object()


class CheckFailed(Exception):
    def __init__(self, fault: Fault, index: int, extent: int) -> None:
        self.fault, self.index, self.extent = fault, index, extent


def interpret(body: ir.Body, scalars: Sequence[Any], memory: Mapping[ir.Buffer, Any]) -> None:
    """Run a kernel's body. `memory` has a flat sequence for each argument and scratch buffer."""
    _finish(_Thread(scalars, dict(memory)).run(body))


def call_routine(routine: ir.Routine, arguments: Sequence[Any]) -> Any:
    thread = _Thread(arguments, {})
    _finish(thread.run(routine.body))
    return thread.values[routine.result]


def evaluate_pure(
    operations: Sequence[ir.Op | ir.Call], results: Sequence[ir.Value], scalars: Sequence[Any]
) -> list[Any]:
    """Compute values that depend on a call's scalars alone, such as the size of a launch."""
    thread = _Thread(scalars, {})
    for node in operations:
        thread.values[node] = thread.compute(node)
    return [thread.value(result) for result in results]


def _finish(steps: _Steps) -> None:
    for _ in steps:
        pass


class _Thread:
    """The state of one iteration, or of the code between parallel loops."""

    def __init__(self, scalars: Sequence[Any], memory: dict[ir.Buffer, Any]) -> None:
        self.scalars = scalars
        self.memory = memory
        self.values: dict[ir.Value | ir.Local, Any] = {}
        self.totals: dict[ir.Reduction, Any] = {}
        self.shared: dict[ir.Buffer, Any] = {}
        self.records: dict[ir.WideLoad, list[Any]] = {}
        self.thread_id = self.group_id = 0
        self.offers: dict[tuple[int, int], Any] = {}  # The workgroup's, by turn and thread.
        self.turn = 0

    def value(self, value: ir.Value) -> Any:
        if isinstance(value, ir.Const):
            return value.value
        if isinstance(value, ir.Param):
            return convert(self.scalars[value.slot], value.type)
        return self.values[value]

    def compute(self, node: ir.Op | ir.Call) -> Any:
        operands = [self.value(operand) for operand in node.operands]
        if isinstance(node, ir.Call):
            return call_routine(node.routine, operands)
        return evaluate(node.op, node.type, node.operands[0].type, operands)

    def run(self, body: ir.Body) -> _Steps:
        values, value = self.values, self.value
        for node in body:
            left: ir.Label | None = None
            match node:
                case ir.Op() | ir.Call():
                    values[node] = self.compute(node)
                case ir.Read():
                    values[node] = values[node.local]
                case ir.Declare() | ir.Assign():
                    values[node.local] = value(node.value)
                case ir.Load():
                    cells, index = self._locate(node)
                    values[node] = cells[index]
                case ir.Subscript():
                    axes = zip(node.indices, node.strides, strict=True)
                    values[node] = sum(value(index) * value(stride) for index, stride in axes)
                case ir.Check():
                    if not 0 <= value(node.index) < value(node.extent):
                        raise CheckFailed(node.fault, value(node.index), value(node.extent))
                case ir.Store() | ir.Update():
                    cells, index = self._locate(node)
                    cells[index] = value(node.value)
                case ir.Atomic():
                    values[node] = self._atomic(node)
                case ir.Accumulate(reduction):
                    pair = (self._total(reduction), value(node.value))
                    type = reduction.type
                    self.totals[reduction] = evaluate(reduction.op, type, type, pair)
                case ir.Reduced():
                    values[node] = self._total(node.reduction)
                case ir.Intrinsic() if node.op in ir.SUBGROUP_OPS:
                    values[node] = yield from self._exchange(node)
                case ir.Intrinsic():
                    values[node] = self._intrinsic(node)
                case ir.Print():
                    numbers = [(value(operand), operand.type) for operand in node.operands]
                    sys.stdout.write(format_values(node.template, numbers))
                case ir.Barrier():
                    yield
                case ir.If():
                    taken = node.then if value(node.condition) else node.otherwise
                    left = yield from self.run(taken)
                case ir.Loop():
                    while left is None:
                        left = yield from self.run(node.body)
                case ir.For():
                    count = value(node.count) % (1 << node.count.type.bits)
                    grouped = count - count % ir.SUM_RUN if node.sums else 0
                    for first in range(0, grouped, ir.SUM_BLOCK):
                        yield from self._run_block(node, range(first, grouped)[: ir.SUM_BLOCK])
                    for round in range(grouped, count):
                        values[node.index] = round
                        if (left := (yield from self.run(node.body))) is not None:
                            break
                case ir.Block():
                    left = yield from self.run(node.body)
                    left = None if left is node.label else left
                case ir.Exit():
                    left = node.label
                case ir.Parallel():
                    self._run_parallel(node)
                case ir.Address():
                    values[node] = np.asarray(self.memory[node.buffer]).ctypes.data
                case ir.WideLoad():
                    cells, places = self._locate_record(node, node.count)
                    self.records[node] = [cells[k] for k in places]
                    values[node] = self.records[node][node.position]
                case ir.Neighbour():
                    values[node] = self.records[node.load][node.position]
                case ir.WideWrite():
                    cells, places = self._locate_record(node, len(node.values))
                    for k, each in zip(places, node.values, strict=True):
                        pair, type = (cells[k], value(each)), each.type
                        cells[k] = evaluate("add", type, type, pair) if node.adds else pair[1]
                case _:
                    assert_never(node)
            if left is not None:
                return left
        return None

    def _run_block(self, loop: ir.For, rounds: range) -> _Steps:
        values = self.values
        before = {local: values[local] for local in loop.sums}
        partials = [dict.fromkeys(loop.sums, -0.0) for _ in range(ir.SUM_RUN)]
        for round in rounds:
            values[loop.index] = round
            values.update(partials[round % ir.SUM_RUN].items())
            yield from self.run(loop.body)
            partials[round % ir.SUM_RUN] = {local: values[local] for local in loop.sums}
        for local in loop.sums:
            type, row = local.type, [each[local] for each in partials]
            while half := len(row) // 2:
                row = [evaluate("add", type, type, row[k::half]) for k in range(half)]
            values[local] = evaluate("add", type, type, (before[local], row[0]))
        return None

    def _run_parallel(self, loop: ir.Parallel) -> None:
        counts = [self.value(count) for count in loop.counts]
        if not all(counts):  # `product` would still list the other axes, however long.
            return
        points = itertools.product(*map(range, counts))
        common = {b: cells for b, cells in self.memory.items() if b.space is not ir.Space.PRIVATE}
        groups = iter(lambda: list(itertools.islice(points, ir.WORKGROUP_SIZE)), [])
        for number, group in enumerate(groups):
            shared: dict[ir.Buffer, Any] = {}
            offers: dict[tuple[int, int], Any] = {}
            running = []
            for position, point in enumerate(group):
                thread = _Thread(self.scalars, dict(common))
                thread.values = {**self.values, **dict(zip(loop.indices, point, strict=True))}
                thread.totals, thread.shared, thread.thread_id = self.totals, shared, position
                thread.offers, thread.group_id = offers, number
                running.append(thread.run(loop.body))
            while running:  # Each round takes every iteration to its next barrier.
                running = [steps for steps in running if next(steps, _ENDED) is not _ENDED]

    def _total(self, reduction: ir.Reduction) -> Any:
        return self.totals.get(reduction, reduction.identity.value)

    def _atomic(self, node: ir.Atomic) -> Any:
        (cells, index), type = self._locate(node), node.type
        old, new = cells[index], self.value(node.value)
        if node.expected is not None:
            pair = old, self.value(node.expected)
            if len({reinterpret(SIGNED[type.bits], type, each) for each in pair}) > 1:
                return old
        cells[index] = new if node.op in ir.SWAPS else evaluate(node.op, type, type, (old, new))
        return old

    def _intrinsic(self, node: ir.Intrinsic) -> Any:
        if node.op == "thread_id":
            return self.thread_id
        if node.op == "group_id":
            return self.group_id
        if node.op in ("uniform", "opaque", "anywhere"):
            return self.value(node.operands[0])
        raise InternalError(f"the interpreter has no `{node.op}`")

    def _exchange(self, node: ir.Intrinsic) -> Generator[None, None, Any]:
        """Turns alternate, so that a new offer spares the one that others have yet to read."""
        turn = self.turn = 1 - self.turn
        self.offers[turn, self.thread_id] = self.value(node.operands[0])
        yield
        first = self.thread_id - self.thread_id % ir.SUBGROUP_SIZE
        if node.op == "shuffle":
            return self.offers[turn, first + self.value(node.operands[1]) % ir.SUBGROUP_SIZE]
        return sum(1 << k for k in range(ir.SUBGROUP_SIZE) if self.offers[turn, first + k])

    def _locate_record(self, node: ir.WideLoad | ir.WideWrite, count: int) -> tuple[Any, range]:
        cells, first = self.memory[node.buffer], self.value(node.index) - node.position
        is_misaligned = np.asarray(cells[first:]).ctypes.data % (count * cells.itemsize)
        if is_misaligned or not 0 <= first <= len(cells) - count:
            raise InternalError(f"a wide access to {node.buffer.name}[{first}] is out of place")
        return cells, range(first, first + count)

    def _locate(self, node: ir.Access) -> tuple[Any, int]:
        buffer, index = node.buffer, self.value(node.index)
        owner: MutableMapping[ir.Buffer, Any]
        owner = self.shared if buffer.space is ir.Space.SHARED else self.memory
        if buffer not in owner:
            owner[buffer] = buffer.values or [ir.const(buffer.element, 0).value] * buffer.size
        cells = owner[buffer]
        if not 0 <= index < len(cells):
            problem = f"index {index} is outside [0, {len(cells)})"
            raise IndexError(render(node.span, problem, "remove check_bounds=False"))
        return cells, index
