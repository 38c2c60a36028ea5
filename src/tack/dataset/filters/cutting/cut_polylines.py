"""The stretches of a polyline that a clip keeps."""

from typing import Any

from tack.dataset.shapes import POLY_LINE
from tack.lang.func import device_class, func
from tack.lang.ndarray import Array
from tack.lang.roles import Flag, Id, Int, Obj, Vec


@func
def walk_polyline(cut: Obj, cell: Id, piece: Id, corner: Id, crossing: Id, out: Obj) -> Any:
    """Gives `out` the stretches, numbered from these three on. The result is the next three."""
    side = -1  # That of the stretch so far, which is 1 above the level.
    for j in range(cut.arrays.size(cell) - 1):
        a, b = cut.arrays.link(cell, j)
        at_a, at_b = cut.sign(a), cut.sign(b)
        is_crossed, point = at_a * at_b < 0, 0
        if is_crossed:
            point = out.add_crossing(crossing, cut.level.ends(a, b))
            crossing += 1
        for half in range(1 + is_crossed):
            is_above = (at_b if half else at_a) > 0 if is_crossed else at_a + at_b >= 0
            if cut.keeps(is_above):
                if is_above != side:
                    out.begin_piece(piece, POLY_LINE, is_above, corner, cell)
                    out.set_corner(corner, point if half else out.new_id(a))
                    piece, corner = piece + 1, corner + 1
                out.set_corner(corner, point if half < is_crossed else out.new_id(b))
                corner += 1
            side = is_above
    return piece, corner, crossing


@device_class
class Rehearsal:
    """An `out` for the walk that counts. It only notes which of the input's points are used."""

    def __init__(self, is_kept: Array) -> None:
        self.is_kept = is_kept

    @func
    def new_id(self, p: Id) -> Any:
        self.is_kept[p] = 1
        return 0

    @func
    def add_crossing(self, crossing: Id, ends: Vec) -> Any:
        return 0

    @func
    def begin_piece(self, piece: Id, type: Int, is_above: Flag, corner: Id, cell: Id) -> None:
        pass

    @func
    def set_corner(self, corner: Id, point: Id) -> None:
        pass
