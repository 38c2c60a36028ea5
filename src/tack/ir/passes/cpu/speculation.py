"""A form of a loop's body for the vectors that lie clear of every edge.

`x < width`, `i // width` and a clamp of `x` give all lanes the same answer, except in the few
vectors that straddle an edge. This form computes them once, for lane 0, after a check that the
lanes agree. Boundary branches then need no masks, and wrapped indices are plainly contiguous.

A failed check exits to a label, where the general form runs the vector again from its start. So
checks end at the first effect that cannot be repeated, and at the first loop that may be long.
"""

from collections.abc import Container, Iterator
from itertools import takewhile

from tack.ir import nodes as ir
from tack.ir.analysis.affine import is_widening
from tack.ir.analysis.simd.forms import Form, repeatable_in
from tack.ir.analysis.simd.lanes import FEWEST_IN_PERIOD, exact_stride
from tack.ir.builder import Scope
from tack.ir.operations import COMPARISONS
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import UNSIGNED

_SHORT_LOOP = 32  # Rounds.


def speculate(
    general: Form, index: ir.Index, lanes: int, retry: ir.Label, *, is_disjoint: bool
) -> ir.Body | None:
    """The lanes run along `index`. Gives None if there is nothing to gain."""
    statements, shape = list(ir.walk(general.body)), general.shape
    is_repeatable = repeatable_in(general.body, is_disjoint=is_disjoint)

    def can_restart(node: ir.Statement) -> bool:
        if isinstance(node, ir.For):
            return isinstance(node.count, ir.Const) and 0 <= node.count.value <= _SHORT_LOOP
        return is_repeatable(node) and not isinstance(node, ir.Loop)

    def can_restart_in(node: ir.Statement) -> bool:
        """A loop's later rounds come after all of its body."""
        return all(map(can_restart, ir.walk((node,)) if isinstance(node, ir.For) else (node,)))

    early = set(takewhile(can_restart_in, statements))
    if not any(isinstance(n, ir.Op) and _is_edge(n, lanes) and shape.varies(n) for n in early):
        return None
    speculator = _Speculator(general, index, lanes, retry, early)
    # LLVM moves a load out of the loop only from before the first check.
    written = {node.buffer for node in statements if isinstance(node, (ir.Store, ir.Atomic))}
    unchecked = takewhile(lambda n: not _checks_a_constant(n), general.body)
    fixed = {
        node
        for node in unchecked
        if isinstance(node, ir.Load) and isinstance(node.index, ir.Const)
        if is_disjoint and node.buffer not in written
    }
    body = speculator.rewrite(tuple(sorted(general.body, key=lambda node: node not in fixed)))
    return remove_dead_code(body, keeps_totals=True) if speculator.has_gained else None


def _checks_a_constant(node: ir.Statement) -> bool:
    return isinstance(node, ir.Check) and isinstance(node.index, ir.Const)


def _is_edge(node: ir.Op, lanes: int) -> bool:
    """Whether, as its operand counts up, the result jumps only now and then."""
    # A check could miss a period shorter than the vector, as `&` may wrap all the way round.
    last, fewest = node.operands[-1], max(FEWEST_IN_PERIOD, lanes)
    period = int(last.value) if isinstance(last, ir.Const) and last.type.is_integer else None
    match node.op:
        case "quot":
            return period is None or period >= fewest
        case "shr":
            return period is not None and 1 << period >= fewest
        case "and":
            return period is not None and period + 1 >= fewest and _is_low_bits(period)
        case op:
            return op in COMPARISONS and last.type.is_integer


def _is_low_bits(mask: int) -> bool:
    return (mask + 1).bit_count() == 1


def _late_assignments(body: ir.Body, early: Container[ir.Statement]) -> Iterator[ir.Local]:
    """The locals that are assigned after a read, as in a loop, or after the checks have ended."""
    read = set()
    for node in ir.walk(body):
        if isinstance(node, ir.Read):
            read.add(node.local)
        elif isinstance(node, ir.Assign) and (node.local in read or node not in early):
            yield node.local


class _Speculator(Rewriter):
    """Tracks each old value's stride: 0 if it is uniform, 1 if it *counts*, None if it varies."""

    def __init__(
        self, general: Form, index: ir.Index, lanes: int, retry: ir.Label, early: set[ir.Statement]
    ) -> None:
        """Checks may stand before the `early` statements only."""
        super().__init__()
        self._index, self._lanes, self._retry, self._early = index, lanes, retry, early
        self._shape, self._ranges = general.shape, general.ranges
        self._unsettled = set(_late_assignments(general.body, early))
        self._strides: dict[ir.Value | ir.Local, int | None] = {self._index: 1}
        self._forks = 0  # The constructs so far at which lanes may part.
        self._forks_at: dict[ir.Local, int] = {}
        self._checked: dict[ir.Value, Scope] = {}
        self._firsts: dict[ir.Value, tuple[ir.Value, Scope]] = {}
        self.has_gained = False

    def _stride(self, value: ir.Value) -> int | None:
        return self._strides.get(value) if self._shape.varies(value) else 0

    def _first(self, value: ir.Value) -> ir.Value:
        """Lane 0 of an old value."""
        if self._stride(value) == 0:
            return self.new(value)
        if value not in self._firsts or not self._firsts[value][1].is_open:
            self._firsts[value] = self._lane_zero(self.new(value)), self.builder.scope
        return self._firsts[value][0]

    def _lane_zero(self, linear: ir.Value) -> ir.Value:
        if isinstance(linear, ir.Const):
            return linear
        return self.builder.emit(ir.Intrinsic("uniform", linear.type, (linear,), self.builder.span))

    def _counting_from(self, first: ir.Value) -> ir.Value:
        builder = self.builder
        lane = builder.op("sub", self._index, self._first(self._index))
        return builder.op("add", first, builder.cast(lane, first.type))

    # --- Checks ---

    def _retry_if(self, condition: ir.Value) -> None:
        builder = self.builder
        if condition not in self._checked or not self._checked[condition].is_open:
            self._checked[condition] = builder.scope
            with builder.when(condition):
                builder.exit(self._retry)

    def _keep_clear(self, value: ir.Value, last: ir.Value, lanes: int) -> None:
        """Retry if one of the first `lanes` lanes of a counting value holds `last`."""
        builder = self.builder
        room = builder.cast(builder.op("sub", last, self._first(value)), UNSIGNED[last.type.bits])
        self._retry_if(builder.with_number("lt", room, lanes))

    def _forbid_wrapping(self, value: ir.Value) -> None:
        type = value.type
        if self._stride(value) and self._ranges.of(value) == (type.lowest, type.highest):
            self._keep_clear(value, ir.const(type, type.highest), self._lanes - 1)

    def _check_comparison(self, node: ir.Op) -> None:
        (a, b), lanes = node.operands, self._lanes
        counting, bound = (a, b) if self._stride(a) else (b, a)
        if node.op in ("eq", "ne"):
            if not self._stride(bound):
                self._keep_clear(counting, self.new(bound), lanes)
            return
        self._forbid_wrapping(a)
        self._forbid_wrapping(b)
        if not self._stride(bound):
            # The last value before the answer changes.
            changes_at_bound = (node.op == "lt") == (counting is a)
            last = self.builder.with_number("sub", self.new(bound), int(changes_at_bound))
            self._keep_clear(counting, last, lanes - 1)

    def _check_period(self, node: ir.Op) -> None:
        builder, (value, divisor) = self.builder, node.operands
        first, period = self._first(value), self.new(divisor)
        self._forbid_wrapping(value)
        last = builder.with_number("add", first, self._lanes - 1)
        if node.op == "and":
            self._retry_if(builder.op("lt", *(builder.op("and", x, period) for x in (last, first))))
        elif node.op == "shr":
            self._retry_if(builder.op("ne", *(builder.op("shr", x, period) for x in (last, first))))
        else:  # One division, not two: the last lane's remainder shows whether its quotient is new.
            rest = builder.op(
                "sub", last, builder.op("mul", builder.op("quot", first, period), period)
            )
            self._retry_if(builder.with_number("lt", first, 0))
            self._retry_if(builder.op("le", period, rest))

    # --- Statements ---

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        strides = list(map(self._stride, node.operands))
        if node in self._early and None not in strides and any(strides):
            if (assumed := self._assumed(node, strides)) is not None:
                return assumed
        result = super().operation(node, *operands)
        if strides == [0] * len(strides):
            self._strides[node] = 0
        elif (stride := exact_stride(node, strides)) is not None:
            self._strides[node] = stride
            if not stride:  # The steps cancel, as in `i - i % width`, and `Lanes` has to be told.
                return self._lane_zero(result)
        return result

    def _assumed(self, node: ir.Op, strides: list[int | None]) -> ir.Value | None:
        """The result, after checks that make it uniform or counting."""
        if node.op == "select" and strides[0] == 0 and strides[1] != strides[2]:
            return self._usual_arm(node, strides)
        if not {0, 1}.issuperset(strides) or node.operands[0].type.bits < 32:
            return None
        if node.type.is_integer and is_widening(node):
            self._forbid_wrapping(node.operands[0])
        elif node.op in COMPARISONS:
            self._check_comparison(node)
        elif _is_edge(node, self._lanes) and strides == [1, 0]:
            self._check_period(node)
        else:
            return None
        self.has_gained |= node.op != "cast"
        first = super().operation(node, *map(self._first, node.operands))
        self._strides[node] = int(node.op in ("cast", "and"))
        return self._counting_from(first) if self._strides[node] else first

    def _usual_arm(self, node: ir.Op, strides: list[int | None]) -> ir.Value | None:
        """Assume the arm that counts, or else the uniform one: an index is seldom clamped."""
        usual = next((stride for stride in (1, 0) if stride in strides[1:]), None)
        if usual is None:
            return None
        condition, arm = self.new(node.operands[0]), strides.index(usual, 1)
        self._retry_if(self.builder.op("not", condition) if arm == 1 else condition)
        self._strides[node] = usual
        return self.new(node.operands[arm])

    def statement(self, node: ir.Statement) -> None:
        strides = list(map(self._stride, ir.operands_of(node)))
        match node:
            case ir.Read() if not self._shape.varies(node):  # It may be declared outside the body.
                pass
            case ir.Declare() | ir.Assign() | ir.Read() if node.local not in self._unsettled:
                self._local(node)
                return
            case ir.If() | ir.For() if strides != [0]:
                self._forks += 1
            case ir.Load() | ir.Call() if strides == [0] * len(strides):
                if not (isinstance(node, ir.Load) and node.buffer.space is ir.Space.PRIVATE):
                    self._strides[node] = 0
        super().statement(node)

    def _local(self, node: ir.Declare | ir.Assign | ir.Read) -> None:
        """A local that usually counts holds lane 0's value, and retries if it is given another."""
        builder, local, strides = self.builder, node.local, self._strides
        if isinstance(node, ir.Read):
            value = builder.read(local)
            self.values[node] = self._counting_from(value) if strides[local] else value
            strides[node] = strides[local] if self._forks_at[local] == self._forks else None
            return
        stride = self._stride(node.value)
        if isinstance(node, ir.Declare):
            counts = stride == 1 and self._shape.usual_stride(local) == 1
            strides[local] = stride if counts or stride == 0 else None
            self._forks_at[local] = self._forks
        if not strides[local]:
            if stride != 0:
                strides[local] = None
            super().statement(node)
        elif stride == 1:
            builder.emit(type(node)(local, self._first(node.value), node.span))
        else:
            builder.exit(self._retry)
