"""The IR: typed at birth, structured, immutable.

A body is a tuple of statements. A statement that yields a value *is* that value, and can be
used by the later statements of its body and of the bodies nested in them, as in C. Nothing
else crosses a body's end: results leave through mutable `Local`s. Nodes compare by identity.
"""

import enum
import functools
import math
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias, get_args

from tack.ir.diagnostics import Span
from tack.ir.faults import Fault
from tack.ir.types import ScalarType, i64

WORKGROUP_SIZE = 256
SUBGROUP_SIZE = 32
SUBGROUP_OPS = ("ballot", "shuffle")
SWAPS = ("exchange", "cas")  # The atomics that do not combine, so that two never make one.
SUM_RUN, SUM_BLOCK = 32, 512  # In rounds: see `For`.

# --- Things that statements refer to -------------------------------------------------------


@dataclass(frozen=True, slots=True, eq=False, repr=False, weakref_slot=True)
class Const:
    """Made by `const`, so that equal constants are one object."""

    type: ScalarType
    value: int | float


_CONSTANTS: weakref.WeakValueDictionary[object, Const] = weakref.WeakValueDictionary()


def const(type: ScalarType, value: int | float) -> Const:
    """The constant `value`, which `type` must represent exactly."""
    if type.is_float:
        value = float(value) if value == value else math.nan
        return _interned(type, value.hex(), value)
    return _interned(type, None, int(value))


@functools.lru_cache(maxsize=1024)  # It keeps the common ones alive, and is the quicker to search.
def _interned(type: ScalarType, digits: str | None, value: int | float) -> Const:
    key = type, digits or value
    node = _CONSTANTS.get(key)
    if node is None:
        node = _CONSTANTS[key] = Const(type, value)
    return node


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Param:
    """Scalar number `slot` of a call."""

    type: ScalarType
    slot: int
    name: str
    is_extent: bool = False  # An array's length along one axis, so never negative.


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Index:
    """The counter of a `For` or of one axis of a `Parallel`. It starts from zero."""

    type: ScalarType
    name: str
    is_cold: bool = False  # Its loop runs rarely or briefly, so is never worth unrolling.
    shares_loads: bool = False  # Neighbouring iterations along it load some of the same elements.
    held_bits: int = 0  # In a blocked loop on the CPU: what each iteration keeps in registers.


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Local:
    type: ScalarType
    name: str


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Label:
    name: str


class Space(enum.Enum):
    ARGUMENT = "argument"  # The caller's memory. Arguments may overlap.
    SCRATCH = "scratch"  # Lives for one call, and carries values between its launches.
    SHARED = "shared"  # One per workgroup.
    PRIVATE = "private"  # One per iteration.
    TABLE = "table"  # Constant data.


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Buffer:
    """A flat run of scalars."""

    element: ScalarType
    name: str
    space: Space
    slot: int = -1  # For an argument: its number among the buffers of a call.
    size: int = 0  # For the other spaces.
    values: tuple[int | float, ...] = ()  # For a table.
    is_small: bool = True  # Every valid index is below 2**31.
    length: tuple[Param | Const, ...] = ()  # For an argument: their product is its size.
    is_strided: bool = False  # The first axis of each subscript only adds a view's offset.
    # For a field of records: the slot of their first. Its fields have one address, and never meet.
    first_field: int | None = None
    declared: ScalarType | None = None  # The array's own type, which is stored as `element`.

    @property
    def holds_pairs(self) -> bool:
        """Whether the last axis of subscripts and of `length` picks a complex number's part."""
        return self.declared is not None and self.declared.is_complex

    @property
    def nbytes(self) -> int:
        return self.size * self.element.itemsize


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Reduction:
    """One value that the iterations of a parallel loop combine by `add`, `min` or `max`."""

    op: str
    type: ScalarType
    name: str

    @property
    def identity(self) -> Const:
        return identity(self.op, self.type)


def identity(op: str, type: ScalarType) -> Const:
    """The operand with which a reduction, or an atomic that is no swap, changes no value."""
    if type.is_float:
        # Adding -0.0 keeps every bit, and min and max ignore a NaN.
        return const(type, -0.0 if op == "add" else math.nan)
    others = {"min": type.highest, "max": type.lowest, "and": type.highest | type.lowest}
    return const(type, 0 if op in ("add", "or", "xor") else others[op])


# --- Statements that yield a value ---------------------------------------------------------


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Op:
    """Pure arithmetic. Each `op` names a record in `tack.ir.operations`."""

    op: str
    type: ScalarType
    operands: "tuple[Value, ...]"
    span: Span

    def __init__(self, op: str, type: ScalarType, operands: "tuple[Value, ...]", span: Span):
        """Every pass makes each anew, and a frozen dataclass's own way takes twice as long."""
        _set_op(self, op)
        _set_type(self, type)
        _set_operands(self, operands)
        _set_span(self, span)


_set_op, _set_type, _set_operands, _set_span = (vars(Op)[x].__set__ for x in Op.__match_args__)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Call:
    """A call of a pure routine, such as `exp`."""

    routine: "Routine"
    operands: "tuple[Value, ...]"
    span: Span

    @property
    def type(self) -> ScalarType:
        return self.routine.result.type


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Intrinsic:
    """A value that only the device knows.

    `thread_id()` is the position in the workgroup. `sample(handle, x, y, z)` filters a texture
    at texel coordinates. `uniform(x)` is x, which is the same across the workgroup.
    Only the code of a GPU's threads has `group_id()`, the workgroup's number, and `opaque(x)`,
    which is x with its origin hidden from the compiler.
    There too, `anywhere(x)` holds if x does, in this thread or in any that runs in step with it.

    Each 32 neighbours in a workgroup form a subgroup. Bit k of `ballot(x)` is the condition x in
    its member k, and `shuffle(x, k)` is that member's x. As with a barrier, all must take part.
    """

    op: str
    type: ScalarType
    operands: "tuple[Value, ...]"
    span: Span


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Read:
    local: Local
    span: Span

    @property
    def type(self) -> ScalarType:
        return self.local.type


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Subscript:
    """Where an element lies in its buffer: the sum of each axis's index times its stride.

    Every access of the front end has one as its index, so that checks, races and stencils can be
    reasoned about axis by axis. The pass `flatten` turns it into arithmetic. All operands are i64.

    An access through a slice was checked against the slice's own extents. `within` has each such
    index, followed by its extent.
    """

    indices: "tuple[Value, ...]"
    extents: "tuple[Value, ...]"
    strides: "tuple[Value, ...]"
    span: Span
    within: "tuple[Value, ...]" = ()

    @property
    def limits(self) -> "list[tuple[Value, Value]]":
        """Each index that has to be inside an extent for the access to be valid."""
        indices, extents = self.indices + self.within[::2], self.extents + self.within[1::2]
        return list(zip(indices, extents, strict=True))

    @property
    def type(self) -> ScalarType:
        return i64


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Load:
    """Read `buffer[index]` here: it is ordered against every store, as arrays may overlap."""

    buffer: Buffer
    index: "Value"
    span: Span

    @property
    def type(self) -> ScalarType:
        return self.buffer.element


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Atomic:
    """Update an element indivisibly, and yield the old one.

    `add`, `min`, `max`, `and`, `or` and `xor` combine `value` into it. `exchange` replaces it with
    `value`, and `cas` does so if it has the bits of `expected`.
    """

    op: str
    buffer: Buffer
    index: "Value"
    value: "Value"
    span: Span
    expected: "Value | None" = None
    is_ordered: bool = False  # No access of its iteration passes it, as other iterations see them.

    @property
    def type(self) -> ScalarType:
        return self.buffer.element


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Reduced:
    """What a finished parallel loop accumulated."""

    reduction: Reduction
    span: Span

    @property
    def type(self) -> ScalarType:
        return self.reduction.type


# --- Effects -------------------------------------------------------------------------------


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Declare:
    """Start `local`, which lives to the end of this body."""

    local: Local
    value: "Value"
    span: Span


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Assign:
    local: Local
    value: "Value"
    span: Span


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Store:
    buffer: Buffer
    index: "Value"
    value: "Value"
    span: Span


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Update:
    """`buffer[index] += change`, before it is known whether other iterations reach the element.

    If none does, it is a store of `value`, which was computed from `old`. If one may, it is an
    atomic addition. A float `change` to an integer element can only be the first.
    """

    buffer: Buffer
    index: "Value"
    old: "Value"
    value: "Value"
    change: "Value"
    span: Span


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Check:
    """The call fails with `fault` unless 0 <= index < extent. The extent is never negative.

    The access that a failed check protects is not made, and how much else of the call runs is open.
    That access need not depend on the check's operands: a slice's extent can change from round to
    round, and after `flatten` it is no part of the access's index.
    """

    index: "Value"
    extent: "Value"
    fault: Fault
    span: Span


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Accumulate:
    reduction: Reduction
    value: "Value"
    span: Span


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Print:
    """Write `template`, which is for `str.format` and has a field for each operand."""

    template: str
    operands: "tuple[Value, ...]"
    span: Span


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Barrier:
    span: Span


# --- Control -------------------------------------------------------------------------------


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class If:
    condition: "Value"
    then: "Body"
    otherwise: "Body"
    span: Span


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Loop:
    """Repeat until an `Exit` leaves a block around the loop."""

    body: "Body"
    span: Span


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class For:
    """Run `body` for each `index` from 0 up to `count`, whose bits are read as unsigned.

    `sums` are float locals that the body only adds to, in a loop that it never leaves early. Their
    terms are grouped so that many lanes or threads can share them, and yet all give the same bits.
    A *run* is `SUM_RUN` rounds, and a *block* is the whole runs among each `SUM_BLOCK` rounds. In a
    block, each position within a run adds to a partial sum of its own, which starts from -0.0. The
    upper half of those is added to the lower until one is left, and that is added to the local.
    The rounds after the last whole run add to the local itself. If `is_order_free`, any order will
    do, the plain one included.
    """

    index: Index
    count: "Value"
    body: "Body"
    span: Span
    unroll: int = field(default=0, kw_only=True)  # How many rounds a GPU should overlap, if not 0.
    sums: tuple[Local, ...] = field(default=(), kw_only=True)
    is_order_free: bool = field(default=False, kw_only=True)

    @property
    def is_grouped(self) -> bool:
        """Whether it has sums that must add in runs and blocks."""
        return bool(self.sums) and not self.is_order_free


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Block:
    """A body that an `Exit` can leave early: `break`, `continue` and `return` all use it."""

    label: Label
    body: "Body"
    span: Span


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Exit:
    """Go to the end of the enclosing block with this label. Always last in its body."""

    label: Label
    span: Span


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Parallel:
    """Independent iterations over a grid whose last axis varies fastest.

    Each iteration has its own copy of the locals declared outside.
    """

    indices: tuple[Index, ...]
    counts: "tuple[Value, ...]"
    body: "Body"
    span: Span


# --- Wide accesses, which only the code of a GPU's threads has -----------------------------


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Address:
    """Where an argument starts in memory."""

    buffer: Buffer
    span: Span
    type = i64


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class WideLoad:
    """Read `buffer[index]`, as number `position` of `count` elements that arrive together.

    The first one's address must be a multiple of their total size, here and in a `WideWrite`.
    """

    buffer: Buffer
    index: "Value"
    position: int
    count: int
    is_reload: bool  # The compiler may not reuse an earlier load in its place.
    span: Span

    @property
    def type(self) -> ScalarType:
        return self.buffer.element


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Neighbour:
    """Another of the elements that a wide load brought."""

    load: WideLoad
    position: int
    span: Span

    @property
    def type(self) -> ScalarType:
        return self.load.type


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class WideWrite:
    """Store `values` in a row, or add each atomically. Number `position` goes to `index`."""

    buffer: Buffer
    index: "Value"
    position: int
    values: "tuple[Value, ...]"
    adds: bool
    span: Span


Computed: TypeAlias = (
    Op | Call | Intrinsic | Read | Subscript | Load | Atomic | Reduced
    | Address | WideLoad | Neighbour
)  # fmt: skip
Value: TypeAlias = Const | Param | Index | Computed
Effect: TypeAlias = (
    Declare | Assign | Store | Update | Check | Accumulate | Print | Barrier | WideWrite
)
Access: TypeAlias = Load | Store | Update | Atomic
Compound: TypeAlias = If | Loop | For | Block | Parallel
Statement: TypeAlias = Computed | Effect | Compound | Exit
Body: TypeAlias = tuple[Statement, ...]

# --- Whole programs ------------------------------------------------------------------------


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Routine:
    """A pure function of scalars, defined for every argument. It ends by reading `result`."""

    name: str
    params: tuple[Param, ...]
    body: Body
    result: Local
    is_cold: bool  # Rarely reached, so never worth inlining.
    shortcut: "Shortcut | None" = None


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Shortcut:
    """`quick` gives a routine's bits with less work, wherever `applies` gives other than 0."""

    quick: Routine
    applies: Routine


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Partials:
    """Where the groups of a launch leave their parts of a reduction, and how two parts join."""

    buffer: Buffer
    combine: Routine


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Interleaved:
    """Each thread runs `depth` iterations side by side, a workgroup apart."""

    depth: int


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Bricks:
    """Each thread runs a brick of neighbouring iterations side by side.

    The threads form `grid`. The first `lead` of each of its rows stay idle, as do any past the end.
    """

    sides: tuple[int, ...]
    grid: tuple[Value, ...]
    lead: Value


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Patches:
    """Each thread runs one iteration, and a subgroup's come from `rows` neighbouring rows."""

    rows: int


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Rounds:
    """Each thread runs many iterations in turn, and gathers their atomics on the way.

    It keeps a total for each of the `fixed` atomics, whose indices never change. If `are_small`,
    its workgroup also keeps a copy of each of the `copied` arrays, with room for `capacity`.
    """

    fixed: tuple[Atomic, ...]
    copied: tuple[Buffer, ...]
    capacity: int
    are_small: Value


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Teams:
    """Each iteration has a team of 2 to the `bits` threads, which share its loops along a row.

    They run `body` in place of the loop's own. It means the same, unless a loop stores to an
    argument that overlaps another. `shared` has the indices of the loops that they share.
    """

    body: Body
    shared: tuple[Index, ...]
    bits: Value
    groups_at_once: int  # If not 0, a multiprocessor should have the registers for so many.


Tiling: TypeAlias = Interleaved | Bricks | Patches | Rounds | Teams


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class FaultChannel:
    """How the checks that run on the device report: see `FaultRecord`.

    The runtime passes `record` and `kernel` after the call's own buffers and scalars.
    """

    record: Buffer
    kernel: Param
    sites: tuple[Fault, ...]  # A fault is reported by its position here.


Line: TypeAlias = tuple[str, tuple[ScalarType, ...]]  # A `Print`'s template, and its types.


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Transcript:
    """Where a GPU's launches leave what they print, as u32 words.

    The first word tells where the next record goes. A record is its position in `lines`, then two
    words for each value, the low one first. One that would start at `room` or later is lost.
    """

    buffer: Buffer
    room: int
    lines: tuple[Line, ...]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Gate:
    """A launch does nothing unless `is_open`, which its setup may load from scratch memory.

    With `groups`, a GPU runs only so many workgroups, and each does the work of several in turn.
    """

    is_open: Value
    groups: Value | None


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Launch:
    """One trip to the device: `setup`, then `loop`. Serial code is a loop with no axes.

    `setup` has no effects, so any thread may repeat it. With reductions, the back end deals
    the iterations into `groups` parts, in a way that depends on their number alone, and
    stores what part g accumulated in element g of the reduction's buffer.

    A GPU runs `groups` workgroups, or without that number a thread for each iteration.
    """

    setup: Body
    loop: Parallel
    partials: dict[Reduction, Partials]
    groups: Value | None
    tiling: Tiling | None = None  # How a GPU's threads share the iterations, if not in order.
    faults: FaultChannel | None = None
    condition: Value | None = None  # The host skips the launch unless this holds.
    gate: Gate | None = None

    @property
    def body(self) -> Body:
        return (*self.setup, self.loop)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Program:
    """A kernel, specialized to one signature, as launches that run in order."""

    name: str
    launches: tuple[Launch, ...]
    fast_math: bool
    transcript: Transcript | None = None


# --- Traversal -----------------------------------------------------------------------------


_COMPOUND = frozenset(get_args(Compound))


def operands_of(node: Statement) -> tuple[Value, ...]:
    """The values that a statement itself uses, apart from those of its bodies."""
    if type(node) is Op:  # Most are, and this is quicker than a match.
        return node.operands
    match node:
        case Call() | Intrinsic() | Print():
            return node.operands
        case Load() | WideLoad():
            return (node.index,)
        case Declare() | Assign() | Accumulate():
            return (node.value,)
        case Atomic() if node.expected is not None:
            return (node.index, node.value, node.expected)
        case Store() | Atomic():
            return (node.index, node.value)
        case If():
            return (node.condition,)
        case Subscript():
            return (*node.indices, *node.extents, *node.strides, *node.within)
        case Check():
            return (node.index, node.extent)
        case Update():
            return (node.index, node.old, node.value, node.change)
        case For():
            return (node.count,)
        case Parallel():
            return node.counts
        case Neighbour():
            return (node.load,)
        case WideWrite():
            return (node.index, *node.values)
        case _:
            return ()


def bodies_of(node: Statement) -> tuple[Body, ...]:
    if type(node) not in _COMPOUND:
        return ()
    return (node.then, node.otherwise) if type(node) is If else (node.body,)  # type: ignore[union-attr]


def walk(body: Body) -> Iterator[Statement]:
    """Every statement, in program order, a compound one before its contents."""
    pending = [iter(body)]
    while pending:
        for node in pending[-1]:
            yield node
            if type(node) in _COMPOUND:
                pending += map(iter, reversed(bodies_of(node)))
                break
        else:
            pending.pop()


def buffers_of(body: Body) -> list[Buffer]:
    """The buffers that `body` touches, in order of first use."""
    accesses = (node for node in walk(body) if isinstance(node, Access))
    return list(dict.fromkeys(access.buffer for access in accesses))


def routines_of(body: Body) -> list[Routine]:
    """The routines that `body` reaches, each after those it calls."""
    found: dict[Routine, None] = {}
    for node in walk(body):
        if isinstance(node, Call) and node.routine not in found:
            found.update(dict.fromkeys([*routines_of(node.routine.body), node.routine]))
    return list(found)
