"""How long each round of a loop waits for the one before, however many units the core has."""

from collections import defaultdict

from tack.ir import nodes as ir
from tack.ir.analysis.simd.lanes import Access, Lanes
from tack.ir.operations import OPERATIONS

# Cycles until the result is there, roughly as on recent x86-64 cores.
_FLOAT_CYCLES, _LOAD_CYCLES, _GATHER_CYCLES = 4, 8, 24
_ROUNDS = 2  # To settle, and again to time. Locals may take turns, as in `a, b = b, a + b`.

_Holder = ir.Value | ir.Local | ir.Buffer | ir.Reduction


def cycles_per_round(loop: ir.For | ir.Loop, shape: Lanes) -> float:
    """The pace of the slowest chain that runs through the rounds."""
    clock = _Clock(shape)
    rounds = loop.body * _ROUNDS
    clock.run(rounds)
    before = dict(clock.ready)
    clock.run(rounds)
    return max((clock.ready[key] - time for key, time in before.items()), default=0) / _ROUNDS


class _Clock:
    """Starts each statement as soon as what it needs is ready."""

    def __init__(self, shape: Lanes) -> None:
        self._shape = shape
        self.ready: defaultdict[_Holder, int] = defaultdict(int)
        self._mask = 0  # When it is known which lanes are on, or 0 while all are.

    def run(self, body: ir.Body) -> None:
        ready = self.ready
        for node in body:
            start = max((ready[value] for value in ir.operands_of(node)), default=0)
            match node:
                case ir.Op():
                    usual = _FLOAT_CYCLES if node.operands[-1].type.is_float else 1
                    latency = OPERATIONS[node.op].latency
                    ready[node] = start + (usual if latency is None else latency)
                case ir.Call():
                    ready[node] = start + _duration(node.routine)
                case ir.Read():
                    ready[node] = ready[node.local]
                case ir.Declare():
                    ready[node.local] = start
                case ir.Assign():
                    ready[node.local] = self._blended(start, node.local)
                case ir.Accumulate():
                    ready[node.reduction] = max(start, ready[node.reduction]) + _FLOAT_CYCLES
                case ir.Load():
                    is_gather = self._shape.access(node) is Access.SCATTERED
                    start = max(start, ready[node.buffer])
                    ready[node] = start + (_GATHER_CYCLES if is_gather else _LOAD_CYCLES)
                case ir.Store() if node.buffer.space is ir.Space.PRIVATE:
                    ready[node.buffer] = self._blended(start, node.buffer)
                case ir.If() | ir.Loop() | ir.For() | ir.Block():
                    self._enter(node, start)

    def _blended(self, start: int, target: _Holder) -> int:
        return max(start, self._mask, self.ready[target]) + 2 if self._mask else start

    def _enter(self, node: ir.If | ir.Loop | ir.For | ir.Block, start: int) -> None:
        """A branch that all lanes take alike is predicted, so nothing waits for it."""
        outside = self._mask
        if self._shape.diverges(node):
            self._mask = max(outside, start) + 1
        for body in ir.bodies_of(node):
            self.run(body)
        if not self._shape.escapes[node]:
            self._mask = outside


def _duration(routine: ir.Routine) -> int:
    if routine.is_cold:
        return 0
    clock = _Clock(Lanes(routine.body, routine.params, None))
    clock.run(routine.body)
    return clock.ready[routine.result]
