"""The normals of a surface, after winding its cells alike."""

from typing import Any

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.forest import join, roots_of, singletons
from tack.algorithms.moves import take
from tack.arrays.operands import element_of, width_of
from tack.dataset.analysis.project import project
from tack.dataset.authoring.carry import Same, Take, derive
from tack.dataset.authoring.field_types import WITHIN_CELLS, give_role, holds_normals
from tack.dataset.authoring.vectors import direction_of
from tack.dataset.connectivity.incidence import point_corners
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.filters.surfaces.sheets import area_vectors, check_not_solid, edge_uses
from tack.dataset.shapes import PIXEL
from tack.dataset.spaces import H1, Constant
from tack.dataset.topology import StructuredTopology, Topology, relinked
from tack.lang.creation import zeros
from tack.lang.elements import vec3
from tack.lang.internal import i32, i64, like, select
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Flag, In, InOut, Out


def surface_normals(
    data: DataSet, consistent: bool = True, weights: str | None = None, fields: Any = None
) -> DataSet:
    """The surface with unit vectors in the fields "cell_normals" and, on its points, "normals".

    With `consistent`, each region is first wound like its lowest cell. A point's normal is along
    the sum of its cells', which `weights="area"` weights. Where there is no direction, as on a
    line or at an unused point, a normal is zero. The two fields take the role "normals" from any
    others in their places. If cells were wound anew, older normals are reversed to match.
    """
    check_not_solid(data, "surface_normals")
    if data.num_cells and data.topology.dimension < 2:
        raise ValueError("surface_normals needs a surface, not lines or vertices")
    if weights not in (None, "area"):
        raise ValueError(f"weights must be None or 'area', not {weights!r}")
    topology, corners = data.topology, None
    if consistent and (places := _rewound_corners(topology)) is not None:
        topology = relinked(topology, take(topology.connectivity, places), data.num_points)
        corners = Take(places)
    result = derive(data, topology, points=Same(), cells=Same(), corners=corners, fields=fields)
    of_cells = area_vectors(result)
    of_points = new_array(data.num_points, vec3(data.dtype), data.device)
    offsets, cells, _ = point_corners(topology)
    _find_normals(offsets, cells, weights == "area", of_cells, of_points)
    by_cell, by_point = Field(Constant(result), of_cells), Field(H1(result), of_points)
    if corners is not None:
        _match_older(result, by_cell, by_point)
    for name, field in ("cell_normals", by_cell), ("normals", by_point):
        result.fields[name] = field
        give_role(result, name, field.space, "normals")
    return result


def _match_older(data: DataSet, by_cell: Field, by_point: Field) -> None:
    """They may have followed the old winding or not, so only their direction can tell."""
    for name, old in data.fields.pairs():
        if holds_normals(name, old) and old.space.on in WITHIN_CELLS and width_of(old.values) == 3:
            new = by_point if old.space.on == "points" else project(data, by_cell, old.space)
            values = new_array(old.space.size, element_of(old.values), data.device)
            _reverse_opposed(old.values, new.values, values)
            data.fields[name, old.space] = old.like(old.space, values)


def _rewound_corners(topology: Topology) -> Array | None:
    """The old place of each corner once the cells agree, or None if they already do."""
    if isinstance(topology, StructuredTopology) or not topology.num_cells:
        return None
    uses, sides, count = edge_uses(topology), topology.faces().sides, topology.num_cells
    found = zeros(2, i32, device=topology.device)
    _survey(uses, found)
    disagrees, is_non_manifold = found.numpy()
    if not disagrees:
        return None
    remedy = "so its cells cannot be wound alike: pass consistent=False"
    if is_non_manifold:
        raise ValueError(f"the surface has non-manifold edges, {remedy}")
    # Cell c as it is stands at 2c, and turned over at 2c + 1. Those that agree are joined.
    parents = singletons(2 * count, topology.device)
    _join_agreeing(sides, uses, parents)
    size = topology.connectivity.size
    places = new_array(size, id_type_for(size), topology.device)
    if _turn_cells(topology.types, topology.offsets, roots_of(parents), places):
        raise ValueError(f"the surface is one-sided (not orientable), {remedy}")
    return places


@kernel
def _reverse_opposed(old: In, new: In, out: Out) -> None:
    for k in range(out.size):
        out[k] = select(new[k].dot(old[k]) < 0, -old[k], old[k])


@kernel
def _survey(uses: In, found: Out) -> None:
    """Whether the cells disagree about any edge, and whether any edge has more than two."""
    for edge in range(uses.size // 2):
        up, down = uses[2 * edge], uses[2 * edge + 1]
        if up != down and up + down > 1:
            found[0] = 1
        if up + down > 2:
            found[1] = 1


@kernel
def _join_agreeing(sides: In, uses: In, parents: InOut) -> None:
    for edge in range(sides.size):
        if uses[2 * edge] + uses[2 * edge + 1] == 2:
            a, b, differ = 2 * i64(sides[edge].x), 2 * i64(sides[edge].z), uses[2 * edge] != 1
            for turn in range(2):
                join(parents, a + turn, b + (turn ^ differ))


@kernel
def _turn_cells(types: In, offsets: In, roots: In, places: Out) -> int:
    """The result says whether any cell agrees with itself turned over."""
    one_sided = 0
    for cell in range(types.size):
        one_sided = max(one_sided, roots[2 * cell] == roots[2 * cell + 1])
        start, count = offsets[cell], offsets[cell + 1] - offsets[cell]
        for j in range(count):
            turned = j ^ 2 if types[cell] == PIXEL else count - 1 - j
            places[start + j] = start + (turned if roots[2 * cell] & 1 else j)
    return one_sided


@kernel
def _find_normals(offsets: In, cells: In, by_area: Flag, of_cells: InOut, of_points: Out) -> None:
    """`of_cells` starts as the area vectors."""
    for p in range(of_points.size):
        total = vec3(like(of_points[p].x, 0))
        for k in range(offsets[p], offsets[p + 1]):
            area = of_cells[cells[k]]
            total += area if by_area else direction_of(area)
        of_points[p] = direction_of(total)
    for cell in range(of_cells.size):
        of_cells[cell] = direction_of(of_cells[cell])
