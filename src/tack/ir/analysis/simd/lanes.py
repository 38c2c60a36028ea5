"""How each value is spread over SIMD lanes, and so how each access reaches memory."""

import enum
from collections import Counter
from collections.abc import Sequence

from tack.ir import nodes as ir
from tack.ir.analysis.accumulators import observed_atomics
from tack.ir.analysis.affine import is_widening, stride_of
from tack.ir.analysis.dependencies import without_casts
from tack.ir.analysis.divergence import Divergence
from tack.ir.arithmetic import convert
from tack.ir.types import SIGNED

MAX_INTERLEAVE = 4
FEWEST_IN_PERIOD = 32  # With a shorter period, a quotient changes within most vectors.
_UNTESTED_LIMIT = 12  # Statements.
_HARMLESS = (ir.Op, ir.Read, ir.Declare, ir.Assign, ir.Accumulate, ir.Exit)


class Access(enum.Enum):
    UNIFORM = "uniform"  # One element for all lanes, or one row of a local array.
    CONTIGUOUS = "contiguous"
    INTERLEAVED = "interleaved"  # Every second to fourth element, as in an array of vectors.
    MOSTLY_CONTIGUOUS = "mostly contiguous"  # Wrapped or clamped; checked at run time.
    SCATTERED = "scattered"


class Lanes:
    """Values are uniform, varying, or linear: lane k holds lane 0's value plus k * stride."""

    def __init__(
        self, body: ir.Body, varying: Sequence[ir.Value | ir.Local], linear: ir.Index | None
    ) -> None:
        sources = [*varying, *filter(None, [linear])]
        self._divergence = Divergence(body, sources, _is_private)
        self.varies, self.diverges = self._divergence.varies, self._divergence.diverges
        self.strides: dict[ir.Value | ir.Local, int] = {linear: 1} if linear else {}
        # Values that usually step by one from lane to lane, or not at all.
        self._usual_strides: dict[ir.Value | ir.Local, int] = {}
        self._unseen = Counter(node.local for node in ir.walk(body) if isinstance(node, ir.Assign))
        # For each construct, the divergent blocks around it that lanes can exit from within it.
        self.escapes: dict[ir.Statement, list[ir.Label]] = {}
        self.observed = observed_atomics(body)
        self._scan(body)

    def access(self, node: ir.Load | ir.Store | ir.Atomic) -> Access:
        if not self.varies(node.index):
            is_race = isinstance(node, ir.Store) and self.varies(node.value)
            return Access.SCATTERED if is_race and not _is_private(node) else Access.UNIFORM
        stride = self.strides.get(node.index)
        if _is_private(node):
            return Access.SCATTERED
        if stride == 1:
            return Access.CONTIGUOUS
        if stride is not None and 2 <= stride <= MAX_INTERLEAVE:
            return Access.INTERLEAVED
        if self._usual_strides.get(node.index) == 1 and node.buffer.space is ir.Space.ARGUMENT:
            return Access.MOSTLY_CONTIGUOUS
        return Access.SCATTERED

    def is_aggregated(self, node: ir.Atomic) -> bool:
        """Whether one update can stand for those of all lanes."""
        if node.op in ir.SWAPS or self.varies(node.index):
            return False
        has_exact_parts = node.op == "add" and node.type.is_integer
        return has_exact_parts or node not in self.observed

    def varying_term(self, index: ir.Value) -> ir.Value:
        """An index without the uniform values that are added to it."""
        while isinstance(index, ir.Op) and index.op == "add":
            terms = list(filter(self.varies, index.operands))
            if len(terms) != 1:
                break
            index = terms[0]
        return index

    def distance(self, node: ir.Load | ir.Store) -> int:
        """How many elements lie between neighbouring lanes' accesses, or 0 if that is unknown."""
        return abs(self.strides.get(node.index) or self._usual_strides.get(node.index, 0))

    def _scan(self, body: ir.Body) -> list[ir.Label]:
        exits: dict[ir.Label, None] = {}
        for node in body:
            if isinstance(node, ir.Op):
                if node.type.is_integer and self.varies(node):
                    self._classify(node)
            elif isinstance(node, (ir.Declare, ir.Assign, ir.Read)):
                self._follow_local(node)
            elif isinstance(node, ir.Exit) and self.diverges(node.label):
                exits[node.label] = None
            elif inner := ir.bodies_of(node):
                labels = dict.fromkeys(label for each in inner for label in self._scan(each))
                own = node.label if isinstance(node, ir.Block) else None
                self.escapes[node] = [label for label in labels if label is not own]
                exits.update(dict.fromkeys(self.escapes[node]))
        return list(exits)

    def usual_stride(self, value: ir.Value | ir.Local) -> int | None:
        return self.strides.get(value, self._usual_strides.get(value)) if self.varies(value) else 0

    def _follow_local(self, node: ir.Declare | ir.Assign | ir.Read) -> None:
        """Branches that merge are like a select. A local that a loop carries has no stride."""
        usual, local = self._usual_strides, node.local
        if isinstance(node, ir.Read):
            if local in usual and not self._unseen[local]:
                usual[node] = usual[local]
            return
        earlier, stride = usual.pop(local, None), self.usual_stride(node.value)
        if isinstance(node, ir.Assign):
            self._unseen[local] -= 1
            if _is_rare(node.value) or earlier is None:
                stride = earlier
        if stride is not None:
            usual[local] = max(stride, earlier or 0)

    def _classify(self, node: ir.Op) -> None:
        exact = [self.strides.get(v) if self.varies(v) else 0 for v in node.operands]
        if (stride := exact_stride(node, exact)) is not None:
            self.strides[node] = stride
        elif (guess := _usual_stride(node, [*map(self.usual_stride, node.operands)])) is not None:
            self._usual_strides[node] = guess


def _is_private(node: ir.Load | ir.Store | ir.Atomic) -> bool:
    return node.buffer.space is ir.Space.PRIVATE


def _is_rare(value: ir.Value) -> bool:
    return isinstance(call := without_casts(value), ir.Call) and call.routine.is_cold


def divides_in_doubles(node: ir.Op) -> bool:
    """Vectors have no integer division, and multiply in its place only by constants to 32 bits."""
    return node.type.bits == 64 or not isinstance(node.operands[1], ir.Const)


def is_worth_skipping(arm: ir.Body) -> bool:
    """Whether to test that some lane takes a branch. A short, harmless one just runs."""
    return len(arm) > _UNTESTED_LIMIT or not all(isinstance(node, _HARMLESS) for node in arm)


def exact_stride(node: ir.Op, strides: list[int | None]) -> int | None:
    """The result's stride, modulo its width, from those of the operands."""
    # A narrow value may wrap between two lanes. Widened, it then has no fixed stride.
    if not node.type.is_integer or is_widening(node):
        return None
    stride = stride_of(node, strides)
    return stride and convert(stride, SIGNED[node.type.bits])


def _usual_stride(node: ir.Op, strides: list[int | None]) -> int | None:
    """The stride between the rare places where a remainder, a clamp or a quotient jumps."""
    last = node.operands[-1]
    is_small = isinstance(last, ir.Const) and last.value + 1 < FEWEST_IN_PERIOD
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
    return stride_of(node, strides)
