"""The cases as arrays on a device. One table serves all the shapes of a mesh."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tack.dataset.filters.cutting.cases.boundary import Vertex, is_crossing
from tack.dataset.filters.cutting.cases.clips import Center, Piece, clip_cases
from tack.dataset.filters.cutting.cases.contours import contour_cases
from tack.dataset.shapes import SHAPES
from tack.dataset.topology import Topology
from tack.ir.types import i32
from tack.lang.constant import constant
from tack.lang.creation import array
from tack.lang.func import device_class, func
from tack.runtime.dispatch import Device

CASES = constant(256)  # The rows of each shape.

# A clip's vertices are numbered within their cell: its corners, its crossings, its centres.
FIRST_CROSSING, FIRST_CENTER, VERTICES = constant(8), constant(20), constant(21)


@device_class
class Table:
    """Rows of integers, of any length. Row `r` is `items[starts[r] : starts[r + 1]]`."""

    def __init__(self, rows: Mapping[int, Sequence[int]], device: Device) -> None:
        listed = [rows.get(row, ()) for row in range(max(rows, default=0) + 1)]
        self.starts = array(np.cumsum([0, *map(len, listed)]), i32, device=device)
        self.items = array([item for row in listed for item in row] or [0], i32, device=device)

    @func
    def length(self, row: Any) -> Any:
        return self.starts[row + 1] - self.starts[row]


@func
def row_of(shape_id: Any, case: Any) -> Any:
    return i32(shape_id) * CASES + case


def _packed(crossing: Vertex) -> int:
    above, below = crossing
    return above | below << 4


@func
def unpacked(item: Any) -> Any:
    """A crossing's corners: the one above the level, then the one below."""
    return item & 15, item >> 4


def contour_table(topology: Topology, mirrored: bool) -> Table:
    """A row has the crossings of each simplex in turn."""
    return _table(_contour_rows, _reference_ids(topology), topology.device, mirrored)


def clip_table(topology: Topology, above: bool, mirrored: bool) -> Table:
    """A row has five counts, and then three lists.

    The counts are of pieces, their corners, crossings, centres and their members. The lists have
    the crossings; each centre's size and members; and each piece's shape, size and corners.
    """
    return _table(_clip_rows, _reference_ids(topology), topology.device, above, mirrored)


def _reference_ids(topology: Topology) -> tuple[int, ...]:
    return tuple(shape.ID for shape in topology.shapes if shape.IS_REFERENCE)


@functools.cache
def _table(
    rows_of: Callable[..., list[list[int]]], ids: tuple[int, ...], device: Device, *options: bool
) -> Table:
    rows = {id * CASES + case: row for id in ids for case, row in enumerate(rows_of(id, *options))}
    return Table(rows, device)


@functools.cache
def _contour_rows(id: int, mirrored: bool) -> list[list[int]]:
    return [
        [_packed(vertex) for simplex in simplices for vertex in simplex[:: -1 if mirrored else 1]]
        for simplices in contour_cases(SHAPES[id])
    ]


@functools.cache
def _clip_rows(id: int, above: bool, mirrored: bool) -> list[list[int]]:
    return list(map(_clip_row, clip_cases(SHAPES[id], above, mirrored)))


def _clip_row(pieces: list[Piece]) -> list[int]:
    vertices = dict.fromkeys(vertex for piece in pieces for vertex in piece.corners)
    centers = [vertex for vertex in vertices if isinstance(vertex, Center)]
    crossings = [each for each in vertices if not isinstance(each, Center) and is_crossing(each)]
    numbers: dict[Vertex | Center, int] = {(j,): j for j in range(FIRST_CROSSING)}
    numbers.update((vertex, FIRST_CROSSING + k) for k, vertex in enumerate(crossings))
    numbers.update((vertex, FIRST_CENTER + k) for k, vertex in enumerate(centers))
    assert max(numbers.values()) < VERTICES
    row = [len(pieces), sum(len(piece.corners) for piece in pieces), len(crossings)]
    row += [len(centers), sum(len(center.members) for center in centers)]
    row += map(_packed, crossings)
    for center in centers:
        row += [len(center.members), *(numbers[member] for member in center.members)]
    for shape, corners in pieces:
        row += [shape.ID, len(corners), *(numbers[corner] for corner in corners)]
    return row
