"""The choice between SIMD and scalar code, by a rough count of instructions per iteration."""

from tack.codegen.inlining import size_of
from tack.codegen.llvm.lanes import Access, Lanes
from tack.codegen.llvm.machine import Choice, Machine
from tack.ir import nodes as ir
from tack.ir.diagnostics import Span
from tack.ir.types import ScalarType

_ASSUMED_ROUNDS = 8  # Of a loop whose count is not a constant.
_UNEVENNESS = 1.5  # The longest lane's rounds over the average lane's.
_SLOW_OPS = {"div": 4, "sqrt": 4, "quot": 8}
_ATOMIC = 20
# Lanes this many elements apart each work through a chunk of their own. They compete for the same
# cache sets and defeat the prefetcher, where scalar code would read one stream.
_CHUNK = 1024
_CHUNK_ACCESS = 16
_BRANCH = 3  # With its share of mispredictions.
_REQUIRED_GAIN = 1.15
_STACK_BYTES = 512 * 1024  # For the local arrays of all lanes.


def choose(launch: ir.Launch, shape: Lanes, machine: Machine) -> Choice:
    loop, lanes = launch.loop, machine.register_bits // 32
    if (obstacle := _obstacle(loop, lanes)) is not None:
        return Choice(1, obstacle)
    if machine.policy != "auto":
        return Choice(lanes if machine.policy == "simd" else 1, "as requested")
    row = loop.counts[-1]
    if isinstance(row, ir.Const) and row.value < lanes / 2:
        return Choice(1, f"the last axis has {row.value} iterations, too few for {lanes} lanes")

    estimate = _Estimate(shape, machine, lanes)
    scalar, vector = estimate.body(loop.body)
    gain = (scalar + 2) * lanes / (vector + 2)
    reason = f"SIMD is estimated at {gain:.1f} times the speed of scalar code"
    if estimate.costly is not None:
        what, span = estimate.costly
        reason += f"; line {span.line} has {what}"
    if gain < _REQUIRED_GAIN:
        return Choice(1, reason)
    # An inner loop usually carries a chain of dependent operations. A second vector of
    # iterations fills the time that each one waits for the last.
    is_latency_bound = estimate.has_loop and estimate.costly is None and size_of(loop.body) < 400
    return Choice(
        lanes * 2 if is_latency_bound and not _obstacle(loop, lanes * 2) else lanes, reason
    )


def _obstacle(loop: ir.Parallel, lanes: int) -> str | None:
    if not loop.indices:
        return "it runs once, between parallel loops"
    for node in ir.walk(loop.body):
        if isinstance(node, ir.Print):
            return f"line {node.span.line} prints"
        if isinstance(node, ir.Loop) and _polls(node):
            return f"the loop on line {node.span.line} may wait for another iteration's atomic"
    private = [buffer for buffer in ir.buffers_of(loop.body) if buffer.space is ir.Space.PRIVATE]
    if sum(buffer.nbytes for buffer in private) * lanes > _STACK_BYTES:
        return "the local arrays are too large to hold one set per lane"
    return None


def _polls(loop: ir.Loop) -> bool:
    """Whether the loop uses the result of an atomic. Lanes in step could then wait forever."""
    used = (value for node in ir.walk(loop.body) for value in ir.operands_of(node))
    return any(isinstance(v, ir.Atomic) and v.buffer.space is ir.Space.ARGUMENT for v in used)


class _Estimate:
    """Gives pairs: the cost of one scalar iteration, and that of one vector of iterations."""

    def __init__(self, shape: Lanes, machine: Machine, lanes: int) -> None:
        self._shape, self._machine, self._lanes = shape, machine, lanes
        self.costly: tuple[str, Span] | None = None
        self.has_loop = False

    def body(self, body: ir.Body) -> tuple[float, float]:
        costs = [self._statement(node) for node in body]
        return sum(scalar for scalar, _ in costs), sum(vector for _, vector in costs)

    def _registers(self, type: ScalarType) -> float:
        return max(1, self._lanes * type.bits / self._machine.register_bits)

    def _per_lane(self, what: str, node: ir.Statement, cost: float) -> float:
        self.costly = self.costly or (what, node.span)
        return self._lanes * cost

    def _statement(self, node: ir.Statement) -> tuple[float, float]:
        shape = self._shape
        match node:
            case ir.Op() | ir.Call():
                is_call = isinstance(node, ir.Call)
                cost = (
                    size_of(node.routine.body)
                    if isinstance(node, ir.Call)
                    else _SLOW_OPS.get(node.op, 1)
                )
                if not shape.varies(node) or node in shape.strides:
                    return cost, cost
                if not is_call and cost == _SLOW_OPS["quot"] and node.type.bits == 64:
                    return cost, self._per_lane("a 64-bit division", node, cost + 2)
                return cost, cost * self._registers(node.operands[-1].type)
            case ir.Load() | ir.Store():
                return 1, self._access(node)
            case ir.Atomic():
                return _ATOMIC, self._per_lane("an atomic", node, _ATOMIC + 4)
            case ir.If():
                scalar, vector = self.body(node.then + node.otherwise)
                return scalar / 2 + _BRANCH, (
                    vector if shape.diverges(node) else vector / 2
                ) + _BRANCH
            case ir.Block():
                return self.body(node.body)
            case ir.For() | ir.Loop():
                self.has_loop = True
                count = node.count if isinstance(node, ir.For) else None
                rounds = abs(count.value) if isinstance(count, ir.Const) else self._rounds(node)
                scalar, vector = self.body(node.body)
                is_uneven = shape.diverges(node) or shape.escapes[node]
                return (scalar + 1) * rounds, (vector + 1) * rounds * (
                    _UNEVENNESS if is_uneven else 1
                )
            case ir.Accumulate():
                return 3, 3
            case _:
                return 0, 0

    def _rounds(self, loop: ir.For | ir.Loop) -> int:
        """A loop through a chunk is as long as the chunk."""
        accesses = [node for node in loop.body if isinstance(node, (ir.Load, ir.Store))]
        longest = max(map(self._shape.distance, accesses), default=0)
        return longest if longest >= _CHUNK else _ASSUMED_ROUNDS

    def _access(self, node: ir.Load | ir.Store) -> float:
        registers, is_load = self._registers(node.buffer.element), isinstance(node, ir.Load)
        match self._shape.access(node):
            case Access.UNIFORM | Access.CONTIGUOUS:
                return registers
            case _ if node in self._shape.records:
                return registers * self._shape.strides[node.index]
            case Access.MOSTLY_CONTIGUOUS:
                return registers + 6
            case Access.INTERLEAVED if is_load or self._machine.has_masked_memory:
                return registers * self._shape.strides[node.index] * 2
            case _ if self._shape.distance(node) >= _CHUNK:
                return self._per_lane("a chunk for each lane", node, _CHUNK_ACCESS)
            case _ if is_load:
                return self._per_lane("a gather", node, 2)
            case _:
                return self._per_lane("a scatter", node, 3)
