"""Which of a row's loops its team shares, and whether that suits their accesses."""

from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine
from tack.ir.analysis.divergence import Divergence
from tack.ir.analysis.loops import carried_locals

LEAST_WIDTH = 64  # Rounds. In a shorter loop, most of a team would be idle.
_NEAR = 32  # Bytes. Accesses that are at most so far apart share their trips to memory.


class RowLoops(NamedTuple):
    shared: list[ir.For]
    outer: list[ir.For]  # Those around a shared loop. All threads go through them together.


def find_row_loops(rows: ir.Parallel) -> RowLoops | None:
    """None unless some loop runs along the rows, and a team can take every long one."""
    if not any(map(_is_long, ir.walk(rows.body))):
        return None
    finder = _Finder(rows)
    return finder.found if finder.gains(rows.body) and finder.takes(rows.body) else None


def carried_reads(loop: ir.For) -> list[ir.Read]:
    carried = carried_locals(loop)
    return [n for n in ir.walk(loop.body) if isinstance(n, ir.Read) and n.local in carried]


def argument_accesses(body: ir.Body) -> list[ir.Load | ir.Store]:
    accesses = (node for node in ir.walk(body) if isinstance(node, (ir.Load, ir.Store)))
    return [node for node in accesses if node.buffer.space is ir.Space.ARGUMENT]


def _is_long(node: ir.Statement) -> bool:
    if isinstance(node, ir.For) and isinstance(node.count, ir.Const):
        return node.count.value >= LEAST_WIDTH
    return isinstance(node, ir.For)


def _has_sums(body: ir.Body) -> bool:
    return any(isinstance(node, ir.For) and node.is_grouped for node in ir.walk(body))


class _Finder:
    def __init__(self, rows: ir.Parallel) -> None:
        self._row, self._sums = rows.indices[-1], Affine(rows.body, 32)
        self._by_row = Divergence(rows.body, [self._row], lambda _: False)
        self._gains: dict[ir.For, bool | None] = {}
        self.found = RowLoops([], [])

    def gains(self, body: ir.Body) -> bool:
        return any(isinstance(node, ir.For) and self._gain(node) for node in ir.walk(body))

    def takes(self, body: ir.Body) -> bool:
        """A loop that may be left early is inside a block, and is not shared."""
        for node in body:
            if isinstance(node, ir.If):
                if not (self.takes(node.then) and self.takes(node.otherwise)):
                    return False
            elif isinstance(node, ir.For) and self.gains(node.body):
                self.found.outer.append(node)
                if node.is_grouped or not self.takes(node.body):
                    return False
            elif isinstance(node, ir.For) and _is_long(node):
                self.found.shared.append(node)
                if self._gain(node) is None or _has_sums(node.body):
                    return False
            elif any(map(_is_long, ir.walk((node,)))) or _has_sums((node,)):
                return False
        return True

    def _gain(self, loop: ir.For) -> bool | None:
        """Whether a team would gather accesses that lie apart, or None if it would scatter any."""
        if loop not in self._gains:
            self._gains[loop] = _is_long(loop) and self._weigh(loop)
        return self._gains[loop]

    def _weigh(self, loop: ir.For) -> bool | None:
        by_round, gains = Divergence(loop.body, [loop.index], lambda _: False), False
        for node in argument_accesses(loop.body):
            if not by_round.varies(node.index):
                continue
            place, reach = self._sums.of(node.index), _NEAR // node.buffer.element.itemsize
            along, across = place.stride(loop.index), place.stride(self._row)
            are_rows_near = bool(across and abs(across) <= reach)
            if along is None or abs(along) > reach or (are_rows_near and not along):
                return None
            loaded = [atom for atom in place.atoms if isinstance(atom, (ir.Load, ir.Read))]
            is_per_row = across != 0 or any(map(self._by_row.varies, loaded))
            gains |= along != 0 and is_per_row and not are_rows_near
        return gains
