"""Finding the sides of solid cells that no other cell has, without a sort or an atomic.

Each side writes its own number to a slot that depends only on its points, so equal sides meet
there, and one write survives. Each then looks at the survivor. If that is another side with the
same points, both are shared. A survivor that no side recognizes is outer. The few that lost to a
stranger try again, under another hash. Timing decides who survives, but not what is found.
"""

import itertools
from typing import Any

import numpy as np

from tack.algorithms.operands import new_array
from tack.algorithms.sort import gather
from tack.dataset.compaction import flagged, id_type_for
from tack.dataset.shapes import TETRA
from tack.dataset.topology import Topology
from tack.frontend import intrinsics
from tack.frontend.intrinsics import local_array, select
from tack.frontend.library.primitives import like
from tack.ir.types import i8, i32, i64, u8, u32, u64
from tack.lang.constant import constant
from tack.lang.creation import array, zeros
from tack.lang.elements import vec4
from tack.lang.func import device_class, func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array

_SIDE_BITS = constant(3)  # A side's number is its cell's id, and then its place in that cell.
_WINDOW_BITS = constant(10)
_GOLDEN = constant(0x9E3779B1, u32)


def outer_side_masks(topology: Topology) -> Array:
    """A byte for each cell. Bit k is set if side k is outer; a cell that is no solid has bit 0."""
    count, device = topology.num_cells, topology.device
    sides = _Sides(topology)
    most = max(shape.NUM_FACES for shape in topology.shapes)
    spacing = max(round(count * most / topology.num_points), 1)
    size = topology.num_points * spacing + (1 << _WINDOW_BITS)
    slots = new_array(size, id_type_for(count << _SIDE_BITS), device)
    lost, survived = zeros(count, u8, device=device), zeros(count, u8, device=device)
    is_shared = zeros(count << _SIDE_BITS, u8, device=device)

    ids = None
    hashing: _Near | _Scattered = _Near(spacing)
    for salt in itertools.count():
        groups = topology._groups(ids, dimension=3)
        for cells in groups:
            _claim(cells, sides, hashing, lost, slots)
        for cells in groups:
            _compare(cells, sides, hashing, lost, slots, survived, is_shared)
        ids = flagged(lost, topology.id_dtype) if ids is None else _still_lost(ids, lost)
        if not ids.size:
            break
        hashing = _Scattered(min(16 * ids.size, size, i32.highest), salt)
    for cells in topology._groups():
        _settle(cells, is_shared, survived)
    return survived


def _still_lost(ids: Array, lost: Array) -> Array:
    return gather(ids, flagged(gather(lost, ids), ids.scalar_dtype))


@device_class
class _Near:
    """Slots near the side's lowest point, so a mesh numbered with any care stays in the cache."""

    IS_RETRY = False

    def __init__(self, spacing: int) -> None:
        self.spacing = spacing

    @func
    def slot(self, points: Any) -> Any:
        jitter = u32(points.sum()) * _GOLDEN >> 32 - _WINDOW_BITS
        return i64(points.min()) * self.spacing + jitter


@device_class
class _Scattered:
    IS_RETRY = True

    def __init__(self, size: int, salt: int) -> None:
        self.size, self.salt = size, salt

    @func
    def slot(self, points: Any) -> Any:
        name, mixed = _ascending(points), u32(self.salt)
        for j in range(4):
            mixed = (mixed ^ mixed >> 15 ^ u32(name[j])) * _GOLDEN
        return i64(u64(mixed) * u64(self.size) >> 32)


@device_class
class _Sides:
    """A side is four point ids. A triangle repeats its greatest, as it does in `faces()`."""

    IS_MIXED = HAS_TRIANGLES = False  # An object's own values are compiled in.
    links: Any
    types: Any
    corners: Any
    shape: Any
    id_type: Any

    def __init__(self, topology: Topology) -> None:
        solids = [shape for shape in topology.shapes if shape.DIMENSION == 3]
        self.links, self.IS_MIXED = topology._links(), len(solids) > 1
        self.id_type = topology.id_dtype
        self.HAS_TRIANGLES = any(len(side) == 3 for shape in solids for side in shape._sides)
        if not self.IS_MIXED:
            self.shape = solids[0]()
            return
        table = np.zeros((max(shape.ID for shape in solids) + 1, 1 << _SIDE_BITS, 4))
        for shape in solids:
            table[shape.ID, : shape.NUM_FACES] = [(*side, *side)[:4] for side in shape._sides]
        self.types, self.corners = topology.types, array(table, vec4(i8), device=topology.device)

    @func
    def closed(self, corners: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
        if self.HAS_TRIANGLES:
            return [a, b, c, select(corners.w == corners.x, max(a, b, c), d)]
        return [a, b, c, d]

    @func
    def own(self, shape: Any, ids: Any, k: Any) -> Any:
        corners = _corners_of(shape, k)
        return self.closed(corners, ids[corners.x], ids[corners.y], ids[corners.z], ids[corners.w])

    @func
    def numbered(self, number: Any) -> Any:
        cell, k, links = number >> _SIDE_BITS, number & (1 << _SIDE_BITS) - 1, self.links
        corners = self.corners[self.types[cell], k] if self.IS_MIXED else _corners_of(self.shape, k)
        a, b = links.point_id(cell, corners.x), links.point_id(cell, corners.y)
        c, d = links.point_id(cell, corners.z), links.point_id(cell, corners.w)
        return self.closed(corners, a, b, c, d)


@func
def _corners_of(shape: Any, k: Any) -> Any:
    """A triangle's fourth is its first again."""
    a, b, c = shape.side_corner(k, 0), shape.side_corner(k, 1), shape.side_corner(k, 2)
    return [a, b, c, a if shape.ID == TETRA else shape.side_corner(k, 3)]


@func
def _ascending(points: Any) -> Any:
    a, b = min(points.x, points.y), max(points.x, points.y)
    c, d = min(points.z, points.w), max(points.z, points.w)
    a, b, c, d = min(a, c), min(b, d), max(a, c), max(b, d)
    return [a, min(b, c), max(b, c), d]


@kernel
def _claim(cells: Any, sides: Any, hashing: Any, lost: Any, slots: Any) -> None:
    for c in cells:
        cell = cells.entity_id(c)
        ids = local_array(sides.id_type, cells.NUM_POINTS)
        for j in range(cells.NUM_POINTS):
            ids[j] = cells.point_id(c, j)
        for k in range(cells.NUM_FACES):
            if not hashing.IS_RETRY or lost[cell] >> k & 1:
                slots[hashing.slot(sides.own(cells.shape, ids, k))] = i64(cell) << _SIDE_BITS | k


@kernel
def _compare(
    cells: Any, sides: Any, hashing: Any, lost: Any, slots: Any, survived: Any, is_shared: Any
) -> None:
    for c in cells:
        cell = cells.entity_id(c)
        ids = local_array(sides.id_type, cells.NUM_POINTS)
        for j in range(cells.NUM_POINTS):
            ids[j] = cells.point_id(c, j)
        losers, survivors = 0, 0
        for k in range(cells.NUM_FACES):
            if not hashing.IS_RETRY or lost[cell] >> k & 1:
                points = sides.own(cells.shape, ids, k)
                survivor = slots[hashing.slot(points)]
                if survivor == like(survivor, cell) << _SIDE_BITS | like(survivor, k):
                    survivors |= 1 << k
                elif intrinsics.all(_ascending(sides.numbered(survivor)) == _ascending(points)):
                    is_shared[survivor] = 1
                else:
                    losers |= 1 << k
        lost[cell] = losers
        survived[cell] |= survivors


@kernel
def _settle(cells: Any, is_shared: Any, survived: Any) -> None:
    for c in cells:
        cell, shared = cells.entity_id(c), 0
        for k in range(cells.NUM_FACES):
            shared |= i32(is_shared[(i64(cell) << _SIDE_BITS) + k]) << k
        survived[cell] = survived[cell] & ~shared if cells.DIMENSION == 3 else 1
