"""Finding the sides of solid cells that no other cell has, without a sort or an atomic.

Each side writes its own number to a slot that depends only on its points, so equal sides meet
there, and one write survives. Each then looks at the survivor. If that is another side with the
same points, both are shared. A survivor that no side recognizes is outer. Those that lost to a
*stranger*, a side with other points, try again under another hash. Timing decides who survives,
but not what is found.
"""

from typing import Any

import numpy as np

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import flagged, lowest_bit
from tack.algorithms.moves import take
from tack.algorithms.stats import count_nonzero
from tack.dataset.shapes import TETRA, Shape
from tack.dataset.topology import Topology
from tack.lang.constant import constant
from tack.lang.creation import array, zeros
from tack.lang.elements import vec4
from tack.lang.func import device_class, func
from tack.lang.internal import i32, i64, intrinsics, like, local_array, select, u8, u32, u64
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Domain, Id, In, InOut, Int, Obj, Out, Vec, compiled_in

_SIDE_BITS = constant(3)  # A side's number is its cell's id, and then its place in that cell.
_ALL_SIDES = constant(0xFF)
_WINDOW_BITS = constant(10)
_MOST_SWEEPS = 3
_RETRY_COST = 6  # A cell costs so many times more on its own than in a sweep through all.
_RETRY_SLOTS = 8  # For each cell with a side that lost.
_GOLDEN = constant(0x9E3779B1, u32)


def outer_side_masks(topology: Topology) -> Array:
    """A byte for each cell. Bit k is set if side k is outer; a cell that is no solid has bit 0."""
    count, device = topology.num_cells, topology.device
    sides, solids = _Sides(topology), topology.groups(dimension=3)
    most = max(shape.NUM_FACES for shape in topology.shapes)
    spacing = max(round(count * most / topology.num_points), 1)
    size = topology.num_points * spacing + (1 << _WINDOW_BITS)
    slots = new_array(size, id_type_for(count << _SIDE_BITS), device)
    lost, survived = zeros(count, u8, device=device), zeros(count, u8, device=device)
    is_shared = zeros(count << _SIDE_BITS, u8, device=device)

    for salt in range(_MOST_SWEEPS):
        for cells in solids:
            _claim(cells, sides, spacing, salt, lost, slots)
        for cells in solids:
            _compare(cells, sides, spacing, salt, slots, is_shared, survived, lost)
        if count_nonzero(lost) * _RETRY_COST <= count:
            break
    ids = flagged(lost, topology.id_dtype)
    while ids.size:
        used = min(_RETRY_SLOTS * ids.size, size, i32.highest)
        _retry(ids, sides, used, salt, slots, is_shared, survived, lost)
        ids, salt = take(ids, flagged(take(lost, ids), ids.scalar_dtype)), salt + 1
    for cells in topology.groups():
        _settle(cells, is_shared, survived)
    return survived


@device_class
class _Sides:
    """A side is four point ids. A triangle repeats its greatest, as it does in `faces()`."""

    IS_MIXED = HAS_TRIANGLES = compiled_in(False)
    types: Any
    words: Any

    def __init__(self, topology: Topology) -> None:
        solids = [shape for shape in topology.shapes if shape.DIMENSION == 3]
        self.links, self.IS_MIXED = topology.links(), len(solids) > 1
        self.id_type, self.types = topology.id_dtype, topology.types if self.IS_MIXED else None
        self.HAS_TRIANGLES = any(len(side) == 3 for shape in solids for side in shape._sides)
        table = np.zeros((max(shape.ID for shape in solids) + 1, 4), np.int32)
        for shape in solids:
            table[shape.ID] = _packed(shape)
        self.words = array(
            table if self.IS_MIXED else table[-1:], vec4(i32), device=topology.device
        )

    @func
    def closed(self, corners: Vec, a: Id, b: Id, c: Id, d: Id) -> Any:
        if self.HAS_TRIANGLES:
            return [a, b, c, select(corners.w == corners.x, max(a, b, c), d)]
        return [a, b, c, d]

    @func
    def own(self, shape: Obj, ids: In, k: Id) -> Any:
        first, last = shape._side_corner(k, 0), shape._side_corner(k, 3 if shape.ID != TETRA else 0)
        corners = vec4(first, shape._side_corner(k, 1), shape._side_corner(k, 2), last)
        return self.closed(corners, ids[corners.x], ids[corners.y], ids[corners.z], ids[corners.w])

    @func
    def numbered(self, number: Id) -> Any:
        cell, k, links = number >> _SIDE_BITS, i32(number) & (1 << _SIDE_BITS) - 1, self.links
        corners = self.words[self.types[cell] if self.IS_MIXED else 0] >> 4 * k & 7
        a, b = links.known_point_id(cell, corners.x), links.known_point_id(cell, corners.y)
        c, d = links.known_point_id(cell, corners.z), links.known_point_id(cell, corners.w)
        return self.closed(corners, a, b, c, d)


def _packed(shape: type[Shape]) -> list[int]:
    """Word j has corner j of each side, in four bits apiece: a shift costs less than a gather."""
    sides = list(enumerate(shape._sides))
    return [sum(side[j % len(side)] << 4 * k for k, side in sides) for j in range(4)]


@func
def _ascending(points: Vec) -> Any:
    a, b = min(points.x, points.y), max(points.x, points.y)
    c, d = min(points.z, points.w), max(points.z, points.w)
    a, b, c, d = min(a, c), min(b, d), max(a, c), max(b, d)
    return [a, min(b, c), max(b, c), d]


@func
def _number(slots: In, cell: Id, k: Id) -> Any:
    return like(slots[0], cell) << _SIDE_BITS | like(slots[0], k)


@func
def _near_slot(points: Vec, spacing: Int, salt: Int) -> Any:
    """Near the side's lowest point, so that a mesh numbered with any care stays in the cache.

    Only differences of ids are hashed. Where those repeat, so do the branches that follow.
    """
    lowest = points.min()
    mixed = u32((points - lowest).sum() + salt) * _GOLDEN
    return i64(lowest) * spacing + ((mixed ^ mixed >> 15) * _GOLDEN >> 32 - _WINDOW_BITS)


@func
def _scattered_slot(points: Vec, size: Int, salt: Int) -> Any:
    """Anywhere, so that no point has too many sides for its share."""
    name, mixed = _ascending(points), u32(salt)
    for j in range(4):
        mixed = (mixed ^ mixed >> 15 ^ u32(name[j])) * _GOLDEN
    return i64(u64(mixed) * u64(size) >> 32)


@func
def _meet(sides: Obj, points: Vec, number: Id, survivor: Id, is_shared: Out) -> Any:
    """Whether this side is the survivor, and whether it lost to a stranger."""
    if survivor == number:
        return 1, 0
    if intrinsics.all(_ascending(sides.numbered(survivor)) == _ascending(points)):
        is_shared[survivor] = 1
        return 0, 0
    return 0, 1


@kernel
def _claim(cells: Domain, sides: Obj, spacing: Int, salt: Int, lost: In, slots: Out) -> None:
    for c in cells:
        pending = lost[cells.entity_id(c)] if salt else _ALL_SIDES
        ids = local_array(sides.id_type, cells.NUM_POINTS)
        for j in range(cells.NUM_POINTS):
            ids[j] = cells.point_id(c, j)
        for k in range(cells.NUM_FACES):
            if pending >> k & 1:
                slot = _near_slot(sides.own(cells.shape, ids, k), spacing, salt)
                slots[slot] = _number(slots, cells.entity_id(c), k)


@kernel
def _compare(
    cells: Domain,
    sides: Obj,
    spacing: Int,
    salt: Int,
    slots: In,
    is_shared: Out,
    survived: InOut,
    lost: InOut,
) -> None:
    for c in cells:
        cell, survivors, losers = cells.entity_id(c), 0, 0
        pending = lost[cell] if salt else _ALL_SIDES
        ids = local_array(sides.id_type, cells.NUM_POINTS)
        for j in range(cells.NUM_POINTS):
            ids[j] = cells.point_id(c, j)
        for k in range(cells.NUM_FACES):
            if pending >> k & 1:
                points, number = sides.own(cells.shape, ids, k), _number(slots, cell, k)
                survivor = slots[_near_slot(points, spacing, salt)]
                has_won, has_lost = _meet(sides, points, number, survivor, is_shared)
                survivors |= has_won << k
                losers |= has_lost << k
        survived[cell] |= survivors
        lost[cell] = losers


@kernel
def _retry(
    ids: In,
    sides: Obj,
    size: Int,
    salt: Int,
    slots: InOut,
    is_shared: Out,
    survived: InOut,
    lost: InOut,
) -> None:
    for n in range(ids.size):
        pending = i32(lost[ids[n]])
        while pending:
            number = _number(slots, ids[n], lowest_bit(pending))
            slots[_scattered_slot(sides.numbered(number), size, salt)] = number
            pending &= pending - 1
    for n in range(ids.size):
        cell, survivors, losers = ids[n], 0, 0
        pending = i32(lost[cell])
        while pending:
            k = lowest_bit(pending)
            points = sides.numbered(_number(slots, cell, k))
            survivor = slots[_scattered_slot(points, size, salt)]
            has_won, has_lost = _meet(sides, points, _number(slots, cell, k), survivor, is_shared)
            survivors |= has_won << k
            losers |= has_lost << k
            pending &= pending - 1
        survived[cell] |= survivors
        lost[cell] = losers


@kernel
def _settle(cells: Domain, is_shared: In, survived: InOut) -> None:
    for c in cells:
        cell, shared = cells.entity_id(c), 0
        for k in range(cells.NUM_FACES):
            shared |= i32(is_shared[(i64(cell) << _SIDE_BITS) + k]) << k
        survived[cell] = survived[cell] & ~shared if cells.DIMENSION == 3 else 1
