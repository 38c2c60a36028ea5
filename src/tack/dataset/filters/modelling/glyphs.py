"""A copy of a small mesh at each point."""

from typing import Any

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.moves import repeated, take
from tack.arrays.generated import ConstantArray
from tack.arrays.operands import Operand, element_of, width_of
from tack.arrays.parameters import as_finite
from tack.dataset.analysis.centers import cell_centers
from tack.dataset.authoring.carry import Mapping, derive
from tack.dataset.authoring.common_arguments import (
    check_dataset,
    field_of,
    positions_of,
    selected_fields,
)
from tack.dataset.authoring.field_types import check_width
from tack.dataset.authoring.ghosts import owned_ids
from tack.dataset.authoring.vectors import direction_of
from tack.dataset.dataset import DataSet
from tack.dataset.exchange.importing import vtk_to_dataset
from tack.dataset.field import Field
from tack.dataset.filters.modelling.normals import all_but_normals, are_normals
from tack.dataset.filters.selection.subset import visible
from tack.dataset.placement import stored
from tack.dataset.sets import Set
from tack.dataset.sources.grids_and_clouds import vertices
from tack.dataset.spaces import H1
from tack.dataset.topology import Topology, mixed_topology, uniform_topology
from tack.lang.creation import array
from tack.lang.elements import vec3, vec4
from tack.lang.func import func
from tack.lang.internal import Device, is_scalar, like, ndindex, select
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, InOut, Int, Out, Vec


def glyphs(
    data: DataSet,
    source: Any,
    orient: Any = None,
    scale: Any = None,
    factor: float = 1.0,
    fields: Any = None,
) -> DataSet:
    """A copy of `source`, a dataset of Tack, VTK or PyVista, with its zero at each point.

    Its x axis turns to the vector field `orient`. Its size is multiplied by `factor`, and by the
    field `scale`: a scalar, or the length of a vector. If those two are cell fields, the copies
    stand at the centres of the cells. Each copy has the values of its place, and the fields of
    `source`, whose normals and vectors turn with it.
    """
    check_dataset(data)
    source = _as_source(source, data)
    as_finite(factor, "factor")
    on, directions, sizes = _controls(data, orient, scale)
    ids, real, device = owned_ids(data, on), data.dtype, data.device
    places = _places(data, on, ids, fields)
    count = places.num_points
    poses = new_array(count, vec4(real), device)
    numbers = array([[*source.origin, factor]], vec4(real), device=device)
    _find_poses(_chosen(directions, ids), _chosen(sizes, ids), numbers, poses)
    positions = new_array(count * source.num_points, vec3(real), device)
    _place(places.geometry.values, poses, stored(positions_of(source), device), numbers, positions)
    topology = _copied_cells(source.topology, count)
    spread = _Repeat(source.num_points, device)
    result = derive(places, topology, points=spread, cells=None, positions=positions)
    _add_fields_of_source(source, poses, result)
    return result


def _as_source(source: Any, data: DataSet) -> DataSet:
    if hasattr(source, "GetClassName"):
        with data.device:
            source = vtk_to_dataset(source, dtype=data.dtype)
    if not isinstance(source, DataSet):
        raise TypeError(
            f"source must be one dataset, of Tack or of PyVista, not {type(source).__name__}"
        )
    return visible(source.to_device(data.device))


def _controls(data: DataSet, orient: Any, scale: Any) -> tuple[str, Operand, Operand]:
    """Whether glyphs stand on the "points" or the "cells", and the direction and size of each."""
    turning, sizing = (None if each is None else field_of(data, each) for each in (orient, scale))
    on, *others = sorted({field.space.on for field in (turning, sizing) if field} or ["points"])
    if others or on not in ("points", "cells"):
        raise ValueError(
            "orient and scale must both be on the points or both on the cells, "
            f"not on the {' and the '.join([on, *others])}: move one with project"
        )
    if turning:
        check_width(turning.values, 3, "orient")
    if sizing and width_of(sizing.values) not in (None, 2, 3):
        raise TypeError(f"scale needs scalars or vectors, not {element_of(sizing.values)!r}")
    count, real, device = data.topology.count(on), data.dtype, data.device
    directions = turning.values if turning else ConstantArray(0, count, vec3(real), device)
    return on, directions, sizing.values if sizing else ConstantArray(1, count, real, device)


def _chosen(values: Operand, ids: Array | None) -> Operand:
    return values if ids is None else take(values, ids)


def _places(data: DataSet, on: str, ids: Array | None, fields: Any) -> DataSet:
    """A cloud with a point for each glyph, and what the glyph carries."""
    positions = _chosen(positions_of(data) if on == "points" else cell_centers(data).values, ids)
    cloud = data.successor(vertices(positions.size, data.device), positions)
    for name, field in selected_fields(data, all_but_normals(data, fields)):
        if field.space.on == on:
            cloud.fields[name] = field.like(H1(cloud), _chosen(field.values, ids))
    for name, members in data.sets.items():
        if members.on == on:
            cloud.sets[name] = Set.from_flags(cloud, "points", _chosen(members.flags(), ids))
    return cloud


class _Repeat(Mapping):
    """Each entity of the input gives so many in a row."""

    def __init__(self, times: int, device: Device) -> None:
        self._times, self._device = times, device

    def apply(self, values: Operand) -> Operand:
        return repeated(values, self._times, self._device)


def _tiled(values: Operand, count: int, device: Device) -> Array:
    result = new_array(values.size * count, element_of(values), device)
    _tile(stored(values, device), count, result)
    return result


def _copied_cells(source: Topology, count: int) -> Topology:
    corners, points, device = source.connectivity.size, source.num_points, source.device
    id_type = id_type_for(count * corners, count * points)
    source.check_ids()  # A bad one would lead into the next copy.
    connectivity = new_array(count * corners, id_type, device)
    _tile_rising(stored(source.connectivity, device), corners, count, points, connectivity)
    if len(source.shapes) == 1 and source.reference_cells:
        return uniform_topology(source.shapes[0], connectivity, count * points)
    offsets = new_array(count * source.num_cells + 1, id_type, device)
    _tile_rising(stored(source.offsets, device), source.num_cells, count, corners, offsets)
    types = _tiled(source.types, count, device)
    return mixed_topology(types, offsets, connectivity, count * points, source.shapes)


def _add_fields_of_source(source: DataSet, poses: Array, result: DataSet) -> None:
    """The names and roles that the data's fields have are not taken from them."""
    names = {name for name, _ in result.fields.pairs()}
    roles = {role for _, field in result.fields.pairs() for role in field.roles}
    for name, field in source.fields.pairs():
        if name in names or field.space.on in ("faces", "edges"):
            continue
        values, is_normal = (
            _tiled(field.values, poses.size, result.device),
            are_normals(name, field),
        )
        is_vector = "vectors" in field.roles and values.dtype is vec3(values.scalar_dtype)
        if is_normal or (is_vector and values.scalar_dtype.is_float):
            _turn(poses, field.space.size, values)
        copy: Field = field.like(field.space.like(result.topology), values)
        if field.space.on == "points":
            copy.roles = field.roles - roles
        result.fields[name, copy.space] = copy


@kernel
def _find_poses(directions: In, sizes: In, numbers: In, poses: Out) -> None:
    """A pose is the axis of a half turn, or zeros for no turn, and then the size."""
    for p in range(poses.size):
        factor = numbers[0].w
        x, y, z = direction_of(like(factor, directions[p]))
        aside = y * y + z * z
        # The axis is halfway to x. Opposite to x, the plain sum 1 + x would lose every digit.
        axis = direction_of(vec3(1 + x if x >= 0 else aside / (1 - x), y, z))
        if not abs(y) + abs(z) > 0:
            axis = like(factor, [0, x < 0, 0])
        size = like(factor, sizes[p])
        if is_scalar(size):
            poses[p] = [axis.x, axis.y, axis.z, factor * size]
        else:
            poses[p] = [axis.x, axis.y, axis.z, factor * size.dot(direction_of(size))]


@func
def _turned(vector: Vec, pose: Vec) -> Any:
    axis = pose.xyz
    return select(axis.norm_sqr() > 0, 2 * axis.dot(vector) * axis - vector, vector)


@kernel
def _place(places: In, poses: In, shape: In, numbers: In, out: Out) -> None:
    for p, j in ndindex(poses.size, shape.size):
        pose = poses[p]
        offset = _turned(like(pose.w, shape[j]) + numbers[0].xyz, pose)
        out[p * shape.size + j] = places[p] + pose.w * offset


@kernel
def _turn(poses: In, size: Int, vectors: InOut) -> None:
    for p, j in ndindex(poses.size, size):
        turned = _turned(vectors[p * size + j], poses[p])
        vectors[p * size + j] = select(poses[p].w < 0, -turned, turned)


@kernel
def _tile(values: In, count: Int, out: Out) -> None:
    for p, j in ndindex(count, values.size):
        out[p * values.size + j] = values[j]


@kernel
def _tile_rising(ids: In, size: Int, count: Int, rise: Int, out: Out) -> None:
    """Each copy of the first `size` ids is higher by `rise`. Offsets have one more, at the end."""
    for p, j in ndindex(count, size):
        out[p * size + j] = ids[j] + p * rise
    for k in range(count * size, out.size):
        out[k] = count * rise
