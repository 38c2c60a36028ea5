"""The outside of a mesh, or any set of its faces, as cells."""

from typing import Any, NamedTuple

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import offsets_from
from tack.algorithms.expansion import Expansion
from tack.algorithms.moves import take
from tack.arrays.views import ExtractComponent
from tack.dataset.analysis.ids import cell_ids
from tack.dataset.analysis.measures import is_inverted
from tack.dataset.authoring.carry import Pieces, Take, derive
from tack.dataset.authoring.common_arguments import check_dataset, selected_fields
from tack.dataset.authoring.corners import Corners, Originals
from tack.dataset.authoring.launch import cell_views
from tack.dataset.dataset import DataSet
from tack.dataset.filters.selection.extract_cells import set_of
from tack.dataset.filters.selection.subset import keep_cells, renumber_points, visible
from tack.dataset.filters.surfaces.outer_sides import outer_side_masks
from tack.dataset.filters.surfaces.shell import Shell
from tack.dataset.links import grid_indices
from tack.dataset.sets import Set
from tack.dataset.shapes import LINE, QUAD, TRIANGLE, Line, Quad, Shape, Triangle
from tack.dataset.spaces import Values
from tack.dataset.topology import StructuredTopology, mixed_topology, uniform_topology
from tack.lang.constant import constant
from tack.lang.func import device_class, func
from tack.lang.internal import i32, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Domain, Id, In, InOut, Int, Obj, Out, compiled_in

_MOST_SIDES = constant(6)
_BY_CORNERS = {2: Line, 3: Triangle, 4: Quad}


def boundary_faces(data: DataSet) -> Set:
    """The faces that belong to one cell only. In a 2D mesh they are edges."""
    check_dataset(data)
    return Set._of_sorted(data.topology, "faces", data.topology.faces().boundary())


def extract_surface(data: DataSet, faces: Any = None, fields: Any = None) -> DataSet:
    """The external faces of the solid cells, wound to face outward, and all other cells whole.

    `faces` selects those faces instead: a `Set`, a set's name or ids. Each then faces away from
    its first cell. The points that are used keep their order. Fields on the faces become cell
    fields, unless other cells pass through.
    """
    check_dataset(data)
    data = visible(data) if faces is None else data
    on_faces = [pair for pair in selected_fields(data, fields) if pair[1].space.on == "faces"]
    topology = data.topology
    if faces is None and topology.dimension < 3:
        return keep_cells(data, cell_ids(data).values, fields)
    if faces is None and not (on_faces and all(s.DIMENSION == 3 for s in topology.shapes)):
        return _from_sides(data, *_outer_sides(data), fields, is_outside=True)

    ids = (boundary_faces(data) if faces is None else set_of(data, "faces", faces)).ids
    cells, sides = (take(ExtractComponent(topology.faces().sides, k), ids) for k in (0, 1))
    surface = _from_sides(data, cells, sides, fields, is_outside=False)
    for name, field in on_faces:
        space = Values(surface, "cells")
        surface.fields[name, space] = field.like(space, take(field.values, ids))
    return surface


@device_class
class _Sides(NamedTuple):
    cells: Array
    sides: Array  # Which of its cell's each one is.


def _outer_sides(data: DataSet) -> _Sides:
    """The external faces, by ascending cell."""
    topology, device = data.topology, data.device
    if isinstance(topology, StructuredTopology):
        shell = Shell(topology.cell_dims)
        owners, masks = shell.ids(data.id_dtype, device), new_array(shell.size, u8, device)
        _mask_grid_sides(shell, owners, masks)
    else:
        owners, masks = None, outer_side_masks(topology)
    expansion = Expansion(masks, _SideLister(masks, owners))
    found = _Sides(*(new_array(expansion.total, type, device) for type in (data.id_dtype, u8)))
    expansion.write(found)
    return found


def _from_sides(
    data: DataSet, ids: Array, sides: Array, fields: Any, *, is_outside: bool
) -> DataSet:
    """On the outside, a cell that is no solid stands for itself, whatever its side."""
    device, views = data.device, cell_views(data, ids)
    lowest = 3 if is_outside else 2
    shapes = {made for cells in views for made in _shapes_from(type(cells.shape), lowest)}
    types, sizes = new_array(ids.size, u8, device), new_array(ids.size, i32, device)
    for cells in views:
        _describe(cells, sides, lowest, types, sizes)
    offsets, total = offsets_from(sizes, data.id_dtype)
    connectivity = new_array(total, id_type_for(total, at_least=data.id_dtype), device)
    for cells in views:
        _connect(cells, sides, lowest, offsets, connectivity)

    if is_outside and isinstance(data.topology, StructuredTopology):
        shell = Shell(data.topology.point_dims)
        points = shell.ids(data.id_dtype, device)
        _rank_in_shell(shell, connectivity)
    else:
        points = renumber_points(data.num_points, connectivity)
    if len(shapes) == 1 and (shape := shapes.pop()).IS_REFERENCE:
        topology = uniform_topology(shape, connectivity, points.size)
    else:
        topology = mixed_topology(types, offsets, connectivity, points.size)
    parents = Pieces(ids)
    corners = Corners(data.topology, topology, parents, Originals(points))
    return derive(
        data, topology, points=Take(points), cells=parents, corners=corners, fields=fields
    )


def _shapes_from(shape: type[Shape], lowest: int) -> set[type[Shape]]:
    if shape.DIMENSION < lowest:
        return {shape}
    return {_BY_CORNERS[len(side)] for side in shape._sides} or {Line}


@kernel
def _mask_grid_sides(shell: Obj, owners: In, masks: Out) -> None:
    """A hexahedron's sides are the low and the high one along x, then y, then z."""
    for n in range(owners.size):
        i, j, k = grid_indices(owners[n], shell.nx, shell.ny)
        low = (i == 0) | (j == 0) << 2 | (k == 0) << 4
        masks[n] = (
            low | (i == shell.nx - 1) << 1 | (j == shell.ny - 1) << 3 | (k == shell.nz - 1) << 5
        )


@kernel
def _rank_in_shell(shell: Obj, connectivity: InOut) -> None:
    for n in range(connectivity.size):
        i, j, k = grid_indices(connectivity[n], shell.nx, shell.ny)
        connectivity[n] = shell.rank(i, j, k)


@device_class
class _SideLister:
    """Makes a side of each bit of `masks[n]`, for the cell `owners[n]`, or with no owners n."""

    HAS_OWNERS = compiled_in(False)
    owners: Any

    def __init__(self, masks: Array, owners: Array | None) -> None:
        self.masks, self.owners, self.HAS_OWNERS = masks, owners, owners is not None

    @func
    def count(self, n: Id) -> Any:
        count = 0
        for k in range(_MOST_SIDES):
            count += self.masks[n] >> k & 1
        return count

    @func
    def write(self, n: Id, start: Id, count: Int, out: Obj) -> None:
        for k in range(_MOST_SIDES):
            if self.masks[n] >> k & 1:
                out.cells[start], out.sides[start] = self.owners[n] if self.HAS_OWNERS else n, k
                start += 1


@func
def _is_whole(cells: Domain, lowest: Int) -> Any:
    return cells.DIMENSION < 2 or (cells.DIMENSION == 2 and lowest == 3)


@kernel
def _describe(cells: Domain, sides: In, lowest: Int, types: Out, sizes: Out) -> None:
    for c in cells:
        slot = cells.slot(c)
        if _is_whole(cells, lowest):
            types[slot], sizes[slot] = cells.ID, cells.num_points(c)
        else:
            size = cells.side_num_points(c, sides[slot])
            types[slot], sizes[slot] = QUAD if size == 4 else TRIANGLE if size == 3 else LINE, size


@kernel
def _connect(cells: Domain, sides: In, lowest: Int, offsets: In, connectivity: Out) -> None:
    for c in cells:
        slot = cells.slot(c)
        start, size = offsets[slot], offsets[slot + 1] - offsets[slot]
        if _is_whole(cells, lowest):
            for j in range(size):
                connectivity[start + j] = cells.point_id(c, j)
        else:
            is_reversed = is_inverted(cells, c)
            for j in range(size):
                corner = size - j if is_reversed and j else j
                connectivity[start + j] = cells.side_point_id(c, sides[slot], corner)
