"""How each value is spread over SIMD lanes, and so how each access reaches memory."""

import enum
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.divergence import Divergence
from tack.ir.arithmetic import convert
from tack.ir.builder import as_offset
from tack.ir.types import SIGNED

MAX_INTERLEAVE = 4


class Access(enum.Enum):
    UNIFORM = "uniform"  # One element for all lanes, or one row of a local array.
    CONTIGUOUS = "contiguous"
    INTERLEAVED = "interleaved"  # Every second to fourth element, as in an array of vectors.
    MOSTLY_CONTIGUOUS = "mostly contiguous"  # Wrapped or clamped; checked at run time.
    SCATTERED = "scattered"


class Record(NamedTuple):
    """Neighbouring accesses that between them cover a whole run of memory, such as x, y and z."""

    fields: list[ir.Load | ir.Store]  # In the order of their addresses.
    base: ir.Value  # The first field's index is `base + offset`.
    offset: int
    anchor: ir.Load | ir.Store  # Where they can all happen.


class Lanes:
    """Values are uniform, varying, or linear: lane k holds lane 0's value plus k * stride."""

    def __init__(self, body: ir.Body, varying: Sequence[ir.Value], linear: ir.Index | None) -> None:
        sources = [*varying, *filter(None, [linear])]
        self._divergence = Divergence(body, sources, _is_private)
        self.varies, self.diverges = self._divergence.varies, self._divergence.diverges
        self.strides: dict[ir.Value, int] = {linear: 1} if linear else {}
        # Values that usually step by one from lane to lane, or not at all.
        self._usual_strides: dict[ir.Value, int] = {}
        # For each construct, the divergent blocks around it that lanes can exit from within it.
        self.escapes: dict[ir.Statement, list[ir.Label]] = {}
        self.records: dict[ir.Statement, Record] = {}
        self._scan(body)

    def access(self, node: ir.Load | ir.Store) -> Access:
        if not self.varies(node.index):
            is_race = (
                isinstance(node, ir.Store) and self.varies(node.value) and not _is_private(node)
            )
            return Access.SCATTERED if is_race else Access.UNIFORM
        stride = self.strides.get(node.index)
        if _is_private(node):
            return Access.SCATTERED
        if stride == 1:
            return Access.CONTIGUOUS
        if stride is not None and 2 <= stride <= MAX_INTERLEAVE:
            return Access.INTERLEAVED
        is_usual = (
            self._usual_strides.get(node.index) == 1 and node.buffer.space is ir.Space.ARGUMENT
        )
        return Access.MOSTLY_CONTIGUOUS if is_usual else Access.SCATTERED

    def distance(self, node: ir.Load | ir.Store) -> int:
        """How many elements lie between neighbouring lanes' accesses, or 0 if that is unknown."""
        return abs(self.strides.get(node.index) or self._usual_strides.get(node.index, 0))

    def _scan(self, body: ir.Body) -> list[ir.Label]:
        exits: dict[ir.Label, None] = {}
        for node in body:
            if isinstance(node, ir.Op):
                if node.type.is_integer and self.varies(node):
                    self._classify(node)
            elif isinstance(node, ir.Exit) and self.diverges(node.label):
                exits[node.label] = None
            elif inner := ir.bodies_of(node):
                labels = dict.fromkeys(label for each in inner for label in self._scan(each))
                own = node.label if isinstance(node, ir.Block) else None
                self.escapes[node] = [label for label in labels if label is not own]
                exits.update(dict.fromkeys(self.escapes[node]))
        ordered = (node for node in body if not isinstance(node, ir.Op))
        for key, run in groupby(ordered, self._record_key):
            if key is not None:
                self._find_records([node for node in run if isinstance(node, (ir.Load, ir.Store))])
        return list(exits)

    def _record_key(self, node: ir.Statement) -> object:
        if isinstance(node, (ir.Load, ir.Store)) and self.access(node) is Access.INTERLEAVED:
            return type(node), node.buffer, as_offset(node.index)[0]
        return None

    def _find_records(self, run: list[ir.Load | ir.Store]) -> None:
        """Only arithmetic stands between these accesses, so distinct ones can change places."""
        base, width = as_offset(run[0].index)[0], self.strides[run[0].index]
        for start in range(0, len(run), width):
            members = run[start : start + width]
            fields = {as_offset(member.index)[1]: member for member in members}
            if len(fields) == width == max(fields) - min(fields) + 1:
                anchor = members[0] if isinstance(members[0], ir.Load) else members[-1]
                record = Record([fields[k] for k in sorted(fields)], base, min(fields), anchor)
                self.records.update(dict.fromkeys(members, record))

    def _classify(self, node: ir.Op) -> None:
        exact = [self.strides.get(v) if self.varies(v) else 0 for v in node.operands]
        is_widening = node.op == "cast" and node.type.bits > node.operands[0].type.bits
        if not is_widening and (stride := _stride(node, exact)) is not None:
            self.strides[node] = convert(stride, SIGNED[node.type.bits])
            return
        pairs = zip(node.operands, exact, strict=True)
        usual = [
            self._usual_strides.get(value) if known is None else known for value, known in pairs
        ]
        if (guess := _usual_stride(node, usual)) is not None:
            self._usual_strides[node] = guess


def _is_private(node: ir.Load | ir.Store) -> bool:
    return node.buffer.space is ir.Space.PRIVATE


def _stride(node: ir.Op, strides: list[int | None]) -> int | None:
    """The result's stride, modulo its width, from those of the operands."""
    last = node.operands[-1]
    match node.op, strides:
        case "add", [int(a), int(b)]:
            return a + b
        case "sub", [int(a), int(b)]:
            return a - b
        case "neg", [int(a)]:
            return -a
        case "mul", [int(a), _] if isinstance(last, ir.Const):
            return a * int(last.value)
        case "shl", [int(a), _] if isinstance(last, ir.Const):
            return a << int(last.value)
        case "cast", [int(a)] if last.type.is_integer:
            return a
        case "select", [0, int(a), int(b)] if a == b:
            return a
    return None


def _usual_stride(node: ir.Op, strides: list[int | None]) -> int | None:
    """The stride between the rare places where a remainder, a clamp or a quotient jumps."""
    last = node.operands[-1]
    is_small = isinstance(last, ir.Const) and last.value < 31
    match node.op, strides:
        case "quot", [0 | 1, 0] if not is_small:
            return 0
        case "shr", [0 | 1, 0] if isinstance(last, ir.Const) and last.value >= 5:
            return 0
        case "and", [int(a), 0] if not is_small:
            return a
        case "mul", [0, 0]:
            return 0
        case "select", [_, int(a), int(b)]:
            return max(a, b)
    return _stride(node, strides)
