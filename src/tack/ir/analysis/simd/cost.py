"""A rough count of the instructions that a body takes, as scalar code and as SIMD code."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

from tack.ir import nodes as ir
from tack.ir.analysis.simd.forms import Form
from tack.ir.analysis.simd.lanes import Access, Lanes, divides_in_doubles
from tack.ir.analysis.size import size_of
from tack.ir.builder import as_offset
from tack.ir.diagnostics import Span
from tack.ir.machine import Machine
from tack.ir.operations import OPERATIONS
from tack.ir.types import ScalarType, i32

_ASSUMED_ROUNDS = 8  # Of a loop whose count is not a constant.
_UNEVENNESS = 1.5  # The longest lane's rounds over the average lane's.
_ATOMIC = 20
# Lanes this many elements apart each work through a chunk of their own. They compete for the same
# cache sets and defeat the prefetcher, where scalar code would read one stream.
_CHUNK = 1024
_CHUNK_ACCESS = 16
_TRANSPOSING = 6  # For each register that goes into or out of a tile.
_RAGGED_TILES = 2  # Rows of uneven length each need a mask of their own.
_GATHER = 2.5  # For each lane.
_STRIDED = 8  # The same in a view, through which scalar code only has to step a pointer.
_BRANCH = 3  # With its share of mispredictions.
_MASK_UPKEEP = 5


@dataclass(frozen=True, slots=True)
class Cost:
    scalar: float = 0  # Of one iteration.
    vector: float = 0  # Of one vector of iterations.

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.scalar + other.scalar, self.vector + other.vector)

    def scaled(self, scalar: float, vector: float) -> "Cost":
        return Cost(self.scalar * scalar, self.vector * vector)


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
            case ir.Op() | ir.Call() | ir.Read():
                pass
            case _:
                return False
    return True


class Estimate:
    def __init__(
        self,
        form: Form,
        accumulators: Container[ir.Buffer],
        machine: Machine,
        speedups: Mapping[ir.Index, float],
        vectors: int = 1,
    ) -> None:
        """`speedups` are those of the loops that have lanes of their own in the scalar code."""
        self._form, self.shape, self._accumulators = form, form.shape, accumulators
        self._machine, self.lanes = machine, machine.register_bits // 32 * vectors
        self._speedups = speedups  # By index, which a rewritten loop keeps.
        self.remark: tuple[str, Span] | None = None  # What most holds SIMD back.
        self.innermost: list[ir.For | ir.Loop] = []  # The loops that hold no other.
        self.has_tiles = self.gathers_in_loops = False
        self._by_lane = 0  # How many statements so far take the lanes one by one.
        self.divided_bits = 0  # Of all the vectors that go through the divider.
        self.widest = 8  # The bits of the widest vector element.

    def afresh(self, vectors: int) -> "Estimate":
        return Estimate(self._form, self._accumulators, self._machine, {}, vectors)

    def body(self, body: ir.Body) -> Cost:
        return sum(map(self._statement, body), Cost())

    def round(self, loop: ir.For | ir.Loop) -> Cost:
        is_uneven = self.shape.diverges(loop) or self.shape.escapes[loop]
        before = self._by_lane
        cost = self.body(loop.body) + Cost(1, 1)
        self.gathers_in_loops |= (has_gathers := self._by_lane > before)
        cost += Cost(0, self._tiles(loop, has_gathers))
        return cost.scaled(1, _UNEVENNESS if is_uneven else 1)

    def _tiles(self, loop: ir.For | ir.Loop, has_gathers: bool) -> float:
        """Gathers that are left in a loop set its pace, so its tiles then count as gathers too."""
        cost = 0.0
        for tile in self._form.tiles.in_loop.get(loop, ()):
            self.has_tiles = True
            each = self._registers(tile.buffer.element) * _TRANSPOSING
            each *= _RAGGED_TILES if self.shape.diverges(loop) else 1
            each = self.lanes * _GATHER if has_gathers else each
            cost += each * abs(tile.stride) * (tile.is_loaded + tile.is_stored)
        return cost

    def _registers(self, type: ScalarType) -> float:
        return max(1, self.lanes * type.bits / self._machine.register_bits)

    def _per_lane(self, what: str, node: ir.Statement, cost: float) -> float:
        self.remark = self.remark or (what, node.span)
        self._by_lane += 1
        return self.lanes * cost

    def _statement(self, node: ir.Statement) -> Cost:
        match node:
            case ir.Op() | ir.Call():
                return self._arithmetic(node)
            case ir.Load() if node in self._form.records.repeats:
                return Cost()
            case ir.Load() | ir.Store():
                return Cost(1, self._access(node))
            case ir.Atomic():
                return self._atomic(node)
            case ir.If(then=(ir.Exit(label=label),)) if label is self._form.retry:
                return Cost()
            case ir.If():
                return self._branch(node)
            case ir.Block():
                return self.body(node.body)
            case ir.For() | ir.Loop():
                return self._loop(node)
            case ir.Check():
                return Cost(1, 2 * self._registers(node.index.type))
            case ir.Accumulate():
                return Cost(3, 3)
            case _:
                return Cost()

    def _branch(self, node: ir.If) -> Cost:
        both = self.body(node.then + node.otherwise)
        if not self.shape.diverges(node):
            return both.scaled(0.5, 0.5) + Cost(1, 1)
        # A test that ends a loop is mispredicted once, and any other now and then.
        leaves = any(isinstance(each, ir.Exit) for each in node.then)
        upkeep = Cost(1 if leaves else _BRANCH, _MASK_UPKEEP * self._registers(i32))
        return both.scaled(0.5, 1) + upkeep

    def _arithmetic(self, node: ir.Op | ir.Call) -> Cost:
        cost: float = OPERATIONS[node.op].cost if isinstance(node, ir.Op) else 1
        if isinstance(node, ir.Call) and not node.routine.is_cold:
            cost = size_of(node.routine.body)
        if isinstance(node, ir.Op) and node.type.is_integer and as_offset(node)[0] is not node:
            return Cost(0, 0.5)  # An address takes a constant offset for nothing.
        if not self.shape.varies(node) or node in self.shape.strides:
            # In scalar code too, most of this leaves the loop or folds into an address.
            return Cost(cost / 2, cost / 2)
        type = max(node.type, node.operands[-1].type, key=lambda each: each.bits)
        self.widest, vector = max(self.widest, type.bits), cost
        if isinstance(node, ir.Op) and node.op == "quot" and divides_in_doubles(node):
            vector = cost * (2 if type.bits == 64 else 1)
        elif isinstance(node, ir.Op) and type.is_integer and type.bits == 64:
            vector = 1 if self._machine.has_masked_memory else OPERATIONS[node.op].wide_cost
        elif isinstance(node, ir.Op) and OPERATIONS[node.op].uses_divider:
            self.divided_bits += self.lanes * type.bits
        return Cost(cost, vector * self._registers(type))

    def _atomic(self, node: ir.Atomic) -> Cost:
        cost = 3 if node.buffer in self._accumulators else _ATOMIC
        if self.shape.is_aggregated(node):
            return Cost(cost, cost + 8)
        width = len(record.fields) if (record := self._form.records.of.get(node)) else 1
        return Cost(cost, self._per_lane("an atomic", node, (cost + 2) / width))

    def _loop(self, node: ir.For | ir.Loop) -> Cost:
        count = node.count if isinstance(node, ir.For) else None
        rounds = abs(count.value) if isinstance(count, ir.Const) else self._rounds(node)
        loops_before = len(self.innermost)
        cost = self.round(node).scaled(rounds, rounds)
        if len(self.innermost) == loops_before:
            self.innermost.append(node)
        if isinstance(node, ir.For) and node.index in self._speedups:
            return cost.scaled(1 / self._speedups[node.index], 1)
        if isinstance(node, ir.For) and rounds >= self.lanes and _vectorizes_alone(node):
            return cost.scaled(2 / self.lanes, 1)
        return cost

    def _rounds(self, loop: ir.For | ir.Loop) -> int:
        """A guess. If the lanes lie far apart, each is taken to run up to where the next began."""
        accesses = [node for node in loop.body if isinstance(node, (ir.Load, ir.Store))]
        longest = max(map(self.shape.distance, accesses), default=0)
        return longest if longest >= _CHUNK else max(_ASSUMED_ROUNDS, self.lanes)

    def _is_integer_scan(self, node: ir.Load | ir.Store) -> bool:
        """Through long chunks. Scalar code waits for no sum there, and tiles do no better."""
        is_chunk = self.shape.distance(node) >= _CHUNK
        return is_chunk and isinstance(node, ir.Store) and node.buffer.element.is_integer

    def _access(self, node: ir.Load | ir.Store) -> float:
        registers, is_load = self._registers(node.buffer.element), isinstance(node, ir.Load)
        record = self._form.records.of.get(node)
        match self.shape.access(node):
            case _ if node in self._form.tiles.of and not self._is_integer_scan(node):
                return registers  # The loop pays for moving its tiles.
            case Access.UNIFORM | Access.CONTIGUOUS:
                return registers
            case _ if record is not None and record.is_dense:
                return registers * len(record.fields)
            case Access.MOSTLY_CONTIGUOUS:
                return registers + 6
            case Access.INTERLEAVED if is_load or self._machine.has_masked_memory:
                return registers * self.shape.strides[node.index] * 2
            case _ if self.shape.distance(node) >= _CHUNK:
                return self._per_lane("a chunk for each lane", node, _CHUNK_ACCESS)
            case _ if node.buffer.is_strided and record is None:
                return self._per_lane("a strided view", node, _STRIDED)
            case _:
                cost = _GATHER if self._machine.gathers(node.buffer.element) else 4
                if record is not None:
                    cost = 3 / len(record.fields) + 1
                return self._per_lane("a gather" if is_load else "a scatter", node, cost)
