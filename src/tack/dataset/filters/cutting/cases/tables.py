"""The cases as arrays on a device. One table serves all the shapes of a mesh."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tack.algorithms.allocation import new_array
from tack.algorithms.moves import put
from tack.dataset.filters.cutting.cases.clips import Center, Piece, clip_cases
from tack.dataset.filters.cutting.cases.contours import contour_cases
from tack.dataset.filters.cutting.cases.cut_faces import Vertex, is_crossing
from tack.dataset.filters.cutting.cases.touching import touching_pieces
from tack.dataset.shapes import SHAPES
from tack.dataset.topology import Topology
from tack.lang.constant import constant
from tack.lang.creation import array
from tack.lang.func import device_class, func
from tack.lang.internal import Device, HostArray, cached_rows, i32
from tack.lang.ndarray import Array
from tack.lang.roles import Id, Int

CASES = constant(256)  # The rows of each shape.
ROWS = constant(
    16 * CASES
)  # Those of all shapes, after which come those with corners on the level.

# A clip's vertices are numbered within their cell: its corners, its crossings, its centres.
FIRST_CROSSING, FIRST_CENTER, VERTICES = constant(8), constant(20), constant(24)


class Clipping(NamedTuple):
    """What a table of clips is for. `clip_cases` explains the last two."""

    sides: tuple[bool, ...]  # Those to keep, each by whether it is above the level.
    mirrored: bool
    planar: bool


@device_class
class Table:
    """Rows of integers, of any length. Row `r` is `items[starts[r] : starts[r + 1]]`."""

    def __init__(self, rows: Mapping[int, Sequence[int]], device: Device) -> None:
        listed = [rows.get(row, ()) for row in range(max(rows, default=0) + 1)]
        self.starts = array(np.cumsum([0, *map(len, listed)]), i32, device=device)
        self.items = array([item for row in listed for item in row] or [0], i32, device=device)

    @func
    def length(self, row: Id) -> Any:
        return self.starts[row + 1] - self.starts[row]


@func
def row_of(shape_id: Id, case: Int) -> Any:
    return i32(shape_id) * CASES + case


def _packed(crossing: Vertex) -> int:
    above, below = crossing
    return above | below << 4


@func
def unpacked(item: Int) -> Any:
    """A crossing's corners: the one above the level, then the one below."""
    return item & 15, item >> 4


def contour_table(topology: Topology, mirrored: bool) -> Table:
    """A row has the crossings of each simplex in turn."""
    return _table(_contour_rows, _reference_ids(topology), topology.device, mirrored)


def clip_table(topology: Topology, how: Clipping) -> Table:
    """A row has five counts, a bit for each corner that it uses, and then three lists.

    The counts are of pieces, their corners, crossings, centres and their members. The lists have
    the crossings; each centre's size and members; and each piece's shape, side, size and corners.
    """
    return _table(_clip_rows, _reference_ids(topology), topology.device, how)


def sparse_clip_table(rows: Array, how: Clipping) -> tuple[Array, Array]:
    """The `starts` and `items` of only these rows, as there are too many to work them all out.

    A row's number is `row_of(shape, case) + ROWS * on`, with a bit for each corner on the level.
    """
    listed = [_any_clip_row(row, how) for row in rows.numpy().tolist()]
    starts, device = new_array(ROWS * CASES, i32, rows.device), rows.device
    put(array(np.cumsum([0, *map(len, listed)]), i32, device=device), rows, starts)
    return starts, array(np.concatenate([*listed, [0]]), i32, device=device)


def _reference_ids(topology: Topology) -> tuple[int, ...]:
    return tuple(shape.ID for shape in topology.shapes if shape.IS_REFERENCE)


@functools.cache
def _table(
    rows_of: Callable[..., list[list[int]]], ids: tuple[int, ...], device: Device, *options: Any
) -> Table:
    rows: dict[int, list[int]] = {}
    for id in ids:
        rows.update(enumerate(cached_rows(rows_of, id, *options), start=id * CASES))
    return Table(rows, device)


@functools.cache
def _contour_rows(id: int, mirrored: bool) -> list[list[int]]:
    return [
        [_packed(vertex) for simplex in simplices for vertex in simplex[:: -1 if mirrored else 1]]
        for simplices in contour_cases(SHAPES[id])
    ]


@functools.cache
def _clip_rows(id: int, how: Clipping) -> list[list[int]]:
    sides = [clip_cases(SHAPES[id], above, how.mirrored, how.planar) for above in how.sides]
    return [_clip_row(dict(zip(how.sides, case, strict=True))) for case in zip(*sides, strict=True)]


@functools.cache
def _any_clip_row(row: int, how: Clipping) -> HostArray:
    on, (id, case) = row // ROWS, divmod(row % ROWS, CASES)
    if not on:
        return np.array(_clip_rows(id, how)[case], np.int32)
    pieces = touching_pieces(SHAPES[id], case, on, how.mirrored)
    return np.array(_clip_row({above: pieces[above] for above in how.sides}), np.int32)


def _clip_row(sides: Mapping[bool, list[Piece]]) -> list[int]:
    pieces = [piece for side in sides.values() for piece in side]
    vertices = dict.fromkeys(vertex for piece in pieces for vertex in piece.corners)
    centers = [vertex for vertex in vertices if isinstance(vertex, Center)]
    crossings = [each for each in vertices if not isinstance(each, Center) and is_crossing(each)]
    numbers: dict[Vertex | Center, int] = {(j,): j for j in range(FIRST_CROSSING)}
    numbers.update((vertex, FIRST_CROSSING + k) for k, vertex in enumerate(crossings))
    numbers.update((vertex, FIRST_CENTER + k) for k, vertex in enumerate(centers))
    assert max(numbers.values()) < VERTICES
    row = [len(pieces), sum(len(piece.corners) for piece in pieces), len(crossings)]
    row += [len(centers), sum(len(center.members) for center in centers)]
    row += [sum(1 << j for j in range(FIRST_CROSSING) if (j,) in vertices)]
    row += map(_packed, crossings)
    for center in centers:
        row += [len(center.members), *(numbers[member] for member in center.members)]
    for above, side in sides.items():
        for shape, corners in side:
            row += [shape.ID, above, len(corners), *(numbers[corner] for corner in corners)]
    return row
