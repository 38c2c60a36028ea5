"""The choice between SIMD and scalar code, by a rough count of instructions per iteration."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tack.codegen.inlining import size_of
from tack.codegen.llvm import division
from tack.codegen.llvm.forms import DUPLICATION_LIMIT, Form, LoopForms
from tack.codegen.llvm.independence import Guard, as_parallel, guard_for, keeps_to_itself
from tack.codegen.llvm.lanes import Access, Lanes
from tack.codegen.llvm.machine import MOST_LANES, Choice, Machine
from tack.codegen.llvm.speculation import RETRY
from tack.ir import nodes as ir
from tack.ir.analysis.accumulators import observed_atomics
from tack.ir.analysis.ranges import Ranges
from tack.ir.arithmetic import COMPARISONS
from tack.ir.builder import as_offset
from tack.ir.diagnostics import Span
from tack.ir.types import ScalarType

_ASSUMED_ROUNDS = 8  # Of a loop whose count is not a constant.
_UNEVENNESS = 1.5  # The longest lane's rounds over the average lane's.
_SLOW_OPS = {"div": 4, "sqrt": 4, "quot": 8}
# Before AVX-512, these take several instructions on 64-bit integers.
_EMULATED_OPS = {"mul": 6, "shr": 4, "cast": 3, "select": 4} | dict.fromkeys(COMPARISONS, 3)
_ATOMIC = 20
# Lanes this many elements apart each work through a chunk of their own. They compete for the same
# cache sets and defeat the prefetcher, where scalar code would read one stream.
_CHUNK = 1024
_CHUNK_ACCESS = 16
_BRANCH = 3  # With its share of mispredictions.
_MASK_UPKEEP = 5
_EDGE_SHARE = 0.125  # Of the vectors.
_REQUIRED_GAIN = 1.15
_INNER_YIELD = 0.75  # Of an inner loop's gain, as its last rounds are scalar and it may be short.
_STACK_BYTES = 512 * 1024  # For the local arrays of all lanes.
_SMALL_BODY = 400  # Statements. More vectors in flight would spill a larger one's registers.


@dataclass(frozen=True, slots=True)
class _Cost:
    scalar: float = 0  # Of one iteration.
    vector: float = 0  # Of one vector of iterations.

    def __add__(self, other: "_Cost") -> "_Cost":
        return _Cost(self.scalar + other.scalar, self.vector + other.vector)

    def scaled(self, scalar: float, vector: float) -> "_Cost":
        return _Cost(self.scalar * scalar, self.vector * vector)


class InnerLoop(NamedTuple):
    """A sequential loop whose rounds are to run in lanes."""

    forms: LoopForms
    guard: Guard
    lanes: int
    gain: float


class _Outlook(NamedTuple):
    gain: float  # The speed of SIMD code over that of scalar code.
    lanes: int
    reason: str


def choose(forms: LoopForms, machine: Machine, inner_loops: Mapping[ir.For, InnerLoop]) -> Choice:
    """The alternative to lanes along the parallel loop is scalar code with `inner_loops`."""
    loop, lanes = forms.loop, machine.register_bits // 32
    if (obstacle := _obstacle(loop, lanes)) is not None:
        return Choice(1, obstacle)
    if machine.policy != "auto":
        return Choice(lanes if machine.policy == "simd" else 1, "as requested")
    row = loop.counts[-1]
    if isinstance(row, ir.Const) and row.value < lanes / 2:
        return Choice(1, f"the last axis has {row.value} iterations, too few for {lanes} lanes")
    outlook = _outlook(forms, machine, inner_loops)
    return Choice(outlook.lanes if outlook.gain >= _REQUIRED_GAIN else 1, outlook.reason)


def choose_inner_loops(body: ir.Body, ranges: Ranges, machine: Machine) -> dict[ir.For, InnerLoop]:
    """The loops that gain from lanes when `body` is scalar code. None lies within another."""
    chosen: dict[ir.For, InnerLoop] = {}
    for node in body:
        within: dict[ir.For, InnerLoop] = {}
        for nested in ir.bodies_of(node):
            within |= choose_inner_loops(nested, ranges, machine)
        if isinstance(node, ir.For) and (inner := _inner_loop(node, ranges, machine, within)):
            within = {node: inner}
        chosen |= within
    return chosen


def _inner_loop(
    loop: ir.For, ranges: Ranges, machine: Machine, within: Mapping[ir.For, InnerLoop]
) -> InnerLoop | None:
    lanes, longest = machine.register_bits // 32, ranges.of(loop.count)[1]
    if machine.policy not in ("auto", "inner") or longest < lanes or not keeps_to_itself(loop):
        return None
    if sum(1 for _ in ir.walk(loop.body)) > DUPLICATION_LIMIT:
        return None
    forms = LoopForms(as_parallel(loop), ranges, (), is_disjoint=True)
    if (guard := guard_for(forms.loop, forms.general.shape)) is None:
        return None
    if machine.policy == "inner":
        return InnerLoop(forms, guard, lanes, 1)
    outlook = _outlook(forms, machine, {})
    gain_over_within = _outlook(forms, machine, within).gain if within else outlook.gain
    if gain_over_within * _INNER_YIELD < _REQUIRED_GAIN:
        return None
    return InnerLoop(forms, guard, min(outlook.lanes, 1 << longest.bit_length() - 1), outlook.gain)


def _outlook(
    forms: LoopForms, machine: Machine, inner_loops: Mapping[ir.For, InnerLoop]
) -> _Outlook:
    loop, lanes = forms.loop, machine.register_bits // 32
    estimate = _Estimate(forms.general, forms.accumulators, machine, inner_loops)
    cost = estimate.body(loop.body)
    if (interior := forms.interior(lanes)) is not None:
        estimate = _Estimate(interior, forms.accumulators, machine, {})
        cost = cost.scaled(1, _EDGE_SHARE) + estimate.body(interior.body).scaled(0, 1 - _EDGE_SHARE)
    gain = (cost.scalar + 2) * lanes / (cost.vector + 2)
    reason = f"SIMD is estimated at {gain:.1f} times the speed of "
    reason += "SIMD in its inner loops" if inner_loops else "scalar code"
    if estimate.remark is not None:
        what, span = estimate.remark
        reason += f"; line {span.line} has {what}"
    elif size_of(loop.body) < _SMALL_BODY:
        # Narrow elements fill a register only with more lanes. And an inner loop usually carries
        # a chain of dependent operations, whose waits a second vector of iterations fills.
        widest = max((buffer.element.bits for buffer in ir.buffers_of(loop.body)), default=32)
        more = 2 if estimate.has_loop else max(32 // max(widest, estimate.widest // 2), 1)
        if not _obstacle(loop, wider := min(lanes * more, MOST_LANES)):
            lanes = wider
    return _Outlook(gain, lanes, reason)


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
    return any(each.buffer.space is ir.Space.ARGUMENT for each in observed_atomics(loop.body))


def _vectorizes_alone(loop: ir.For) -> bool:
    """Whether, in scalar code, LLVM spreads this loop's own rounds over the lanes."""
    shape = Lanes(loop.body, (), loop.index)
    stored = {node.buffer: node.index for node in loop.body if isinstance(node, ir.Store)}
    for node in loop.body:
        match node:
            case ir.Load() | ir.Store():
                is_independent = stored.get(node.buffer, node.index) is node.index
                is_regular = shape.access(node) in (Access.UNIFORM, Access.CONTIGUOUS)
                if not (is_independent and is_regular):
                    return False
            case ir.Assign() if _is_integer_reduction(node, loop.body):
                pass
            case ir.Op() | ir.Call() | ir.Read():
                pass
            case _:
                return False
    return True


def _is_integer_reduction(update: ir.Assign, body: ir.Body) -> bool:
    if not (update.local.type.is_integer and isinstance(update.value, ir.Op)):
        return False
    reads = {node for node in body if isinstance(node, ir.Read) and node.local is update.local}
    users = [node for node in body if not {*reads, update.value}.isdisjoint(ir.operands_of(node))]
    return update.value.op in ("add", "and", "or", "xor") and users == [update.value, update]


class _Estimate:
    def __init__(
        self,
        form: Form,
        accumulators: Container[ir.Buffer],
        machine: Machine,
        inner_loops: Mapping[ir.For, InnerLoop],
    ) -> None:
        self._shape, self._records, self._accumulators = form.shape, form.records, accumulators
        self._machine, self._lanes = machine, machine.register_bits // 32
        # By index, which a rewritten loop keeps.
        self._inner_gains = {loop.index: inner.gain for loop, inner in inner_loops.items()}
        self.remark: tuple[str, Span] | None = None  # What most holds SIMD back.
        self.has_loop = False
        self.widest = 8  # The bits of the widest vector element.

    def body(self, body: ir.Body) -> _Cost:
        return sum(map(self._statement, body), _Cost())

    def _registers(self, type: ScalarType) -> float:
        return max(1, self._lanes * type.bits / self._machine.register_bits)

    def _per_lane(self, what: str, node: ir.Statement, cost: float) -> float:
        self.remark = self.remark or (what, node.span)
        return self._lanes * cost

    def _statement(self, node: ir.Statement) -> _Cost:
        match node:
            case ir.Op() | ir.Call():
                return self._arithmetic(node)
            case ir.Load() if node in self._records.repeats:
                return _Cost()
            case ir.Load() | ir.Store():
                return _Cost(1, self._access(node))
            case ir.Atomic():
                return self._atomic(node)
            case ir.If(then=(ir.Exit(label=label),)) if label is RETRY:
                return _Cost()
            case ir.If():
                return self._branch(node)
            case ir.Block():
                return self.body(node.body)
            case ir.For() | ir.Loop():
                return self._loop(node)
            case ir.Accumulate():
                return _Cost(3, 3)
            case _:
                return _Cost()

    def _branch(self, node: ir.If) -> _Cost:
        both = self.body(node.then + node.otherwise)
        if not self._shape.diverges(node):
            return both.scaled(0.5, 0.5) + _Cost(1, 1)
        # A test that ends a loop is mispredicted once, and any other now and then.
        leaves = any(isinstance(each, ir.Exit) for each in node.then)
        return both.scaled(0.5, 1) + _Cost(1 if leaves else _BRANCH, _MASK_UPKEEP)

    def _arithmetic(self, node: ir.Op | ir.Call) -> _Cost:
        cost: float = _SLOW_OPS.get(node.op, 1) if isinstance(node, ir.Op) else 1
        if isinstance(node, ir.Call) and not node.routine.is_cold:
            cost = size_of(node.routine.body)
        if isinstance(node, ir.Op) and node.type.is_integer and as_offset(node)[0] is not node:
            return _Cost(0, 0.5)  # An address takes a constant offset for nothing.
        if not self._shape.varies(node) or node in self._shape.strides:
            # In scalar code too, most of this leaves the loop or folds into an address.
            return _Cost(cost / 2, cost / 2)
        type = max(node.type, node.operands[-1].type, key=lambda each: each.bits)
        self.widest, vector = max(self.widest, type.bits), cost
        if isinstance(node, ir.Op) and node.op == "quot" and division.uses_doubles(node):
            vector = cost * (2 if type.bits == 64 else 1)
        elif isinstance(node, ir.Op) and type.is_integer and type.bits == 64:
            vector = 1 if self._machine.has_masked_memory else _EMULATED_OPS.get(node.op, 1)
        return _Cost(cost, vector * self._registers(type))

    def _atomic(self, node: ir.Atomic) -> _Cost:
        cost = 3 if node.buffer in self._accumulators else _ATOMIC
        if self._shape.is_aggregated(node):
            return _Cost(cost, cost + 8)
        width = len(record.fields) if (record := self._records.of.get(node)) else 1
        return _Cost(cost, self._per_lane("an atomic", node, (cost + 2) / width))

    def _loop(self, node: ir.For | ir.Loop) -> _Cost:
        self.has_loop = True
        count = node.count if isinstance(node, ir.For) else None
        rounds = abs(count.value) if isinstance(count, ir.Const) else self._rounds(node)
        is_uneven = self._shape.diverges(node) or self._shape.escapes[node]
        cost = self.body(node.body) + _Cost(1, 1)
        cost = cost.scaled(rounds, rounds * (_UNEVENNESS if is_uneven else 1))
        if isinstance(node, ir.For) and node.index in self._inner_gains:
            return cost.scaled(1 / (self._inner_gains[node.index] * _INNER_YIELD), 1)
        if isinstance(node, ir.For) and rounds >= self._lanes and _vectorizes_alone(node):
            return cost.scaled(2 / self._lanes, 1)
        return cost

    def _rounds(self, loop: ir.For | ir.Loop) -> int:
        """A loop through a chunk is as long as the chunk."""
        accesses = [node for node in loop.body if isinstance(node, (ir.Load, ir.Store))]
        longest = max(map(self._shape.distance, accesses), default=0)
        return longest if longest >= _CHUNK else max(_ASSUMED_ROUNDS, self._lanes)

    def _access(self, node: ir.Load | ir.Store) -> float:
        registers, is_load = self._registers(node.buffer.element), isinstance(node, ir.Load)
        record = self._records.of.get(node)
        match self._shape.access(node):
            case Access.UNIFORM | Access.CONTIGUOUS:
                return registers
            case _ if record is not None and record.is_dense:
                return registers * len(record.fields)
            case Access.MOSTLY_CONTIGUOUS:
                return registers + 6
            case Access.INTERLEAVED if is_load or self._machine.has_masked_memory:
                return registers * self._shape.strides[node.index] * 2
            case _ if self._shape.distance(node) >= _CHUNK:
                return self._per_lane("a chunk for each lane", node, _CHUNK_ACCESS)
            case _:
                cost = 2.5 if self._machine.gathers(node.buffer.element) else 4
                if record is not None:
                    cost = 3 / len(record.fields) + 1
                return self._per_lane("a gather" if is_load else "a scatter", node, cost)
