"""Finding which faces, or which edges, of different cells are the same.

A part is one face or edge of one cell. Parts are dealt into buckets by their lowest point, which
keeps neighbours near each other in memory, and each bucket is searched by one iteration. The
order within a bucket depends on timing, but what the search finds does not.
"""

from typing import Any

import numpy as np

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import offsets_from
from tack.dataset.connectivity.cell_lists import Connectivity
from tack.dataset.links import next_in_loop
from tack.dataset.shapes import POLY_LINE, POLYGON, SHAPES, Polygon, Polyline, Shape
from tack.lang.constant import constant
from tack.lang.creation import array, zeros
from tack.lang.elements import vec4
from tack.lang.func import device_class, func
from tack.lang.internal import atomic_add, i8, i32, i64, intrinsics, like, select, u32
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Flag, Id, In, InOut, Int, Obj, Out, Vec, compiled_in

_MOST_PARTS = 12
# A negative count in the table is added to one more than the cell's number of points.
_CHAIN_COUNTS: dict[type[Shape], int] = {Polygon: -1, Polyline: -2}
_CROWDED = 256  # A bucket's search is quadratic, so past this the parts are dealt out again.
_MIXERS = constant([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F], u32)


@device_class
class Parts:
    """The sides of the top-dimensional cells, or the edges of all, by cell id.

    Shapes are looked up as the kernel runs, so one kernel serves them all.
    """

    IS_UNIFORM = HAS_CHAINS = compiled_in(False)
    WIDTH = compiled_in(2)  # The most points in one part.

    def __init__(self, topology: Connectivity, *, are_sides: bool) -> None:
        self.num_cells, self.links = topology.num_cells, topology.links()
        self.WIDTH = 4 if are_sides and topology.dimension == 3 else 2
        shapes = [s for s in topology.shapes if not are_sides or s.DIMENSION == topology.dimension]
        self.HAS_CHAINS = not all(shape.IS_REFERENCE for shape in shapes)
        self.IS_UNIFORM = len(topology.shapes) <= 1 and not self.HAS_CHAINS
        corners = np.full((max(SHAPES) + 1, _MOST_PARTS, 4), -1)
        counts = np.zeros(max(SHAPES) + 1)
        for shape in shapes:
            row = 0 if self.IS_UNIFORM else shape.ID
            loops = shape._sides if are_sides else shape._segments
            counts[row] = len(loops) if shape.IS_REFERENCE else _CHAIN_COUNTS[shape]
            for k, loop in enumerate(loops):
                corners[row, k, : len(loop)] = loop
        self.table = array(corners, vec4(i8), device=topology.device)
        if self.IS_UNIFORM:
            self.each = int(counts[0])
        else:
            self.types, self.counts = topology.types, array(counts, i8, device=topology.device)

    @func
    def count_in(self, cell: Id) -> Any:
        if self.IS_UNIFORM:
            return self.each
        count = i32(self.counts[self.types[cell]])
        if self.HAS_CHAINS:
            return select(count < 0, self.links.num_points(cell) + count + 1, count)
        return count

    @func
    def corners(self, cell: Id, k: Id) -> Any:
        """Four local corners, of which those past the part's last are -1."""
        number = 0 if self.IS_UNIFORM else self.types[cell]
        if self.HAS_CHAINS:
            if number == POLYGON or number == POLY_LINE:
                return i32([k, next_in_loop(k + 1, self.links.num_points(cell)), -1, -1])
        return i32(self.table[number, k])

    @func
    def points(self, cell: Id, k: Id) -> Any:
        """As `corners`, but point ids."""
        links, corners = self.links, self.corners(cell, k)
        key = links.key_of(cell)
        a, b = links.point_id(key, corners.x), links.point_id(key, corners.y)
        if self.WIDTH == 2:
            return [a, b, -1, -1]
        d = links.point_id(key, max(corners.w, 0))
        return [a, b, links.point_id(key, corners.z), select(corners.w < 0, -1, d)]

    @func
    def name(self, cell: Id, k: Id) -> Any:
        """The point ids in ascending order, with the greatest repeated to make four."""
        points = self.points(cell, k)
        a, b = min(points.x, points.y), max(points.x, points.y)
        if self.WIDTH == 2:
            return [a, b, b, b]
        last = select(points.w < 0, max(b, points.z), points.w)
        c, d = min(points.z, last), max(points.z, last)
        a, c = min(a, c), max(a, c)
        b, d = min(b, d), max(b, d)
        return [a, min(b, c), max(b, c), d]


class NumberedParts(Parts):
    """With one sequence of numbers for the parts of all cells."""

    def __init__(self, topology: Connectivity, *, are_sides: bool) -> None:
        super().__init__(topology, are_sides=are_sides)
        if self.IS_UNIFORM:
            self.count = self.each * topology.num_cells
        else:
            counts = new_array(topology.num_cells, i32, topology.device)
            _count_parts(self, counts)
            self.starts, self.count = offsets_from(counts, topology.id_dtype)
            self.owners = new_array(self.count, topology.id_dtype, topology.device)
            _list_owners(self.starts, self.owners)

    @func
    def start(self, cell: Id) -> Any:
        return i64(cell) * self.each if self.IS_UNIFORM else self.starts[cell]

    @func
    def owner(self, part: Id) -> Any:
        """The part's cell, and which of that cell's parts it is."""
        cell = part // self.each if self.IS_UNIFORM else self.owners[part]
        return cell, like(cell, part - self.start(cell))

    @func
    def name_of(self, part: Id) -> Any:
        cell, k = self.owner(part)
        return self.name(cell, k)


def twins_of(parts: NumberedParts, topology: Connectivity) -> Array:
    """For each part the lowest other one with the same points, or -1."""
    type, device = id_type_for(parts.count, at_least=topology.id_dtype), topology.device
    twins = new_array(parts.count, type, device)
    if not parts.count:
        return twins
    for is_spread in (False, True):
        sizes = zeros(topology.num_points, i32, device=device)
        _size_buckets(parts, is_spread, sizes)
        if sizes.max() <= _CROWDED:
            break
    starts, _ = offsets_from(sizes, type)
    members, digests = new_array(parts.count, type, device), new_array(parts.count, u32, device)
    _fill_buckets(parts, is_spread, sizes, starts, members, digests)
    twins.fill(-1)
    _search_buckets(parts, starts, members, digests, twins)
    return twins


@func
def _digest(name: Vec) -> Any:
    """Of the steps from the lowest point, so that a regular mesh has few different ones."""
    mixed = u32(u32(u32(name - name.x) * _MIXERS).sum())
    return u32(mixed ^ mixed >> 15)


@func
def _bucket(name: Vec, is_spread: Flag, count: Int) -> Any:
    if is_spread:
        return like(name.x, (i64(name.x) + _digest(name)) % count)
    return name.x


@kernel
def _count_parts(parts: Obj, counts: Out) -> None:
    for cell in range(counts.size):
        counts[cell] = parts.count_in(cell)


@kernel
def _list_owners(starts: In, owners: Out) -> None:
    for cell in range(starts.size - 1):
        for part in range(starts[cell], starts[cell + 1]):
            owners[part] = cell


@kernel
def _size_buckets(parts: Obj, is_spread: Flag, sizes: InOut) -> None:
    for cell in range(parts.num_cells):
        for k in range(parts.count_in(cell)):
            atomic_add(sizes, _bucket(parts.name(cell, k), is_spread, sizes.size), 1)


@kernel
def _fill_buckets(
    parts: Obj, is_spread: Flag, room: InOut, starts: In, members: Out, digests: Out
) -> None:
    for cell in range(parts.num_cells):
        first = parts.start(cell)
        for k in range(parts.count_in(cell)):
            name = parts.name(cell, k)
            bucket = _bucket(name, is_spread, room.size)
            place = starts[bucket] + atomic_add(room, bucket, -1) - 1
            members[place] = first + k
            digests[place] = _digest(name)


@func
def _lower(twins: InOut, part: Id, other: Id) -> None:
    twin = twins[part]
    twins[part] = select(twin < 0, other, min(twin, other))


@kernel
def _search_buckets(parts: Obj, starts: In, members: In, digests: In, twins: InOut) -> None:
    for bucket in range(starts.size - 1):
        end = starts[bucket + 1]
        for i in range(starts[bucket], end):
            digest = digests[i]
            for j in range(i + 1, end):
                if digests[j] == digest:
                    a, b = members[i], members[j]
                    if intrinsics.all(parts.name_of(a) == parts.name_of(b)):
                        _lower(twins, a, b)
                        _lower(twins, b, a)


def number_parts(twins: Array) -> tuple[Array, int]:
    """For each part, how many before it have no lower twin; and how many do in all."""
    firsts = new_array(twins.size, i32, twins.device)
    _flag_firsts(twins, firsts)
    return offsets_from(firsts, twins.scalar_dtype)


@func
def is_first(twins: In, part: Id) -> Any:
    return (twins[part] < 0) | (twins[part] > part)


@kernel
def _flag_firsts(twins: In, firsts: Out) -> None:
    for part in range(twins.size):
        firsts[part] = is_first(twins, part)
