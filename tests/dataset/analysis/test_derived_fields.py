"""Gradients, projections, measures and pointwise fields, against VTK and NumPy."""

import numpy as np
import pytest
from support.dataset.analysis import assert_close, field, sample, unstructured, values
from support.dataset.meshes import (
    FILES,
    SOLIDS,
    cell_lists,
    flat_mesh,
    mesh_of,
    mixed_mesh,
    not_on_opencl,
    run_vtk,
    solid_mesh,
    vtk_measures,
    vtk_points,
    vtk_values,
    with_fields,
)
from vtkmodules.vtkFiltersCore import (
    vtkCellCenters,
    vtkCellDataToPointData,
    vtkPointDataToCellData,
)
from vtkmodules.vtkFiltersGeneral import vtkGradientFilter

import tack
import tack.dataset as td
from tack.dataset import shapes

pytestmark = pytest.mark.usefixtures("mesh_device")

SLOPE = [1, 2, 3]  # Of the field "linear".
CUBE = np.array(shapes.Hexahedron._corners, float)


def vtk_gradients(data, name):
    """VTK's output at the points, with the quantities of a flow if the field has vectors."""
    is_flow = values(data, name).ndim == 2
    return run_vtk(
        vtkGradientFilter,
        unstructured(data),
        InputArrayToProcess=(0, 0, 0, 0, name),
        ComputeDivergence=is_flow,
        ComputeVorticity=is_flow,
        ComputeQCriterion=is_flow,
    )


def vtk_cell_gradients(data, name):
    grid, u = unstructured(data), values(data, name).reshape(data.num_points, -1)
    ids = range(0, data.num_cells, data.num_cells // 300 + 1)
    result = np.zeros((len(ids), 3 * u.shape[1]))
    for row, id in zip(result, ids, strict=True):
        cell, centre = grid.GetCell(id), [0.0] * 3
        cell.GetParametricCenter(centre)
        corners = [cell.GetPointId(j) for j in range(cell.GetNumberOfPoints())]
        cell.Derivatives(0, centre, u[corners].ravel().tolist(), u.shape[1], row)
    return ids, result


def only(data, name):
    return td.DataSet(data.topology, data.geometry, {name: data.fields[name]})


@not_on_opencl
@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("combustor.vts", "Velocity"),
        ("office.binary.vtk", "vectors"),
        ("head_mri.vti", "intensity"),
        ("post.vtk", "Pressure"),
        ("can.vtu", "VEL"),
        ("AngularSector.vtk", "PointId"),
    ],
)
def test_the_gradients_of_a_file_are_vtks(file, name):
    data = only(sample(file), name)
    ids, expected = vtk_cell_gradients(data, name)
    assert_close(td.gradients(data, name).values.numpy()[ids], expected)
    if data.num_cells < 10_000:
        data.fields["float"] = field(td.H1(data), values(data, name))
        expected = vtk_values(vtk_gradients(data, "float"), "Gradients")
        assert_close(td.gradients(data, name, at="points").values.numpy(), expected, 1e-4)


@not_on_opencl
def test_the_gradients_and_flow_quantities_of_a_mixed_mesh_are_vtks():
    data = mixed_mesh()
    ids, expected = vtk_cell_gradients(data, "flow")
    assert_close(td.gradients(data, "flow").values.numpy()[ids], expected)
    gradient, theirs = td.gradients(data, "flow", at="points"), vtk_gradients(data, "flow")
    assert gradient.space is td.Values(data, "points")
    assert_close(gradient.values.numpy(), vtk_values(theirs, "Gradients"))
    names = "Divergence", "Vorticity", "Q-criterion"
    for ours, name in zip(td.flow_quantities(data, gradient), names, strict=True):
        assert ours.space is gradient.space
        assert_close(ours.values.numpy(), vtk_values(theirs, name))


@pytest.mark.parametrize("at", ["cells", "points"])
def test_a_linear_field_has_its_slope(at):
    data = solid_mesh(shapes.Hexahedron)
    slopes = td.gradients(data, "linear", at).values.numpy()
    assert_close(slopes, np.broadcast_to(SLOPE, slopes.shape))


@not_on_opencl
@pytest.mark.parametrize("at", ["cells", "points"])
@pytest.mark.parametrize("polygons", [False, True])
def test_a_gradient_lies_in_the_plane_of_a_flat_cell(polygons, at):
    tilted = with_fields(td.transform(flat_mesh(polygons=polygons), np.identity(4)[[0, 1, 0]]))
    slopes = td.gradients(tilted, "linear", at).values.numpy()
    assert_close(slopes, np.broadcast_to([2, 2, 2], slopes.shape))


@not_on_opencl
def test_gradients_of_special_cells():
    hexahedra = [(shapes.HEXAHEDRON, ids) for ids in ([0, 1, 2, 3] * 2, [0, 1, 2, 0, 4, 5, 6, 4])]
    data = mesh_of([*hexahedra, (shapes.LINE, (7, 8))], [*CUBE, (5, 5, 5), (6, 6, 6)])
    flat, collapsed, line = td.gradients(data, "linear").values.numpy()
    assert np.isnan(flat).all()
    assert_close(collapsed, SLOPE)
    along = np.array([5, 4, 4]) * np.dot(SLOPE, [5, 4, 4]) / 57
    assert_close(line, along)
    at_points = td.gradients(data, "linear", "points").values.numpy()
    assert_close(at_points[[0, 1, 2, 4, 5, 6]], [SLOPE] * 6)
    assert_close(at_points[[7, 8]], [along] * 2)
    assert not at_points[[3, 9]].any()


@not_on_opencl
def test_any_number_of_components_gives_three_times_as_many():
    data = solid_mesh(shapes.Tetra, dtype=tack.f64)
    slopes = np.random.default_rng(0).normal(size=(6, 3))
    u = field(td.H1(data), (data.positions() @ slopes.T).reshape(-1, 2, 3), tack.f64)
    assert_close(td.gradients(data, u).values.numpy(), [slopes.ravel()] * data.num_cells, 1e-12)


@not_on_opencl
@pytest.mark.parametrize("make", [mixed_mesh, lambda: with_fields(td.uniform_grid((4, 1, 3)))])
def test_plain_means_are_vtks(make):
    data = make()
    data.fields["index"] = field(td.Constant(data), np.arange(data.num_cells) ** 2)
    expected = vtk_values(run_vtk(vtkCellDataToPointData, data), "index")
    assert_close(td.project(data, "index", td.H1(data)).values.numpy(), expected)
    expected = vtk_values(run_vtk(vtkPointDataToCellData, data), "flow", "cells")
    assert_close(td.project(data, "flow", td.Constant, average="nodes").values.numpy(), expected)


@not_on_opencl
def test_the_cell_data_of_a_file_goes_to_its_points_as_in_vtk():
    data = only(sample("cth.vtr"), "Pressure")
    expected = vtk_values(run_vtk(vtkCellDataToPointData, data), "Pressure")
    assert_close(td.project(data, "Pressure", td.H1).values.numpy(), expected)


def test_corners_copy_values_and_give_them_back():
    data = mesh_of([(shapes.TETRA, (0, 1, 3, 4)), (shapes.TETRA, (1, 2, 3, 6))], CUBE)
    corners = td.project(data, "index", td.L2(data))
    assert corners.values.numpy().tolist() == [0, 0, 0, 0, 1, 1, 1, 1]
    means = td.project(data, corners, td.H1(data)).values.numpy()
    assert means.tolist() == [0, 0.5, 1, 0.5, 0, 0, 1, 0]


def finely_integrated(shape, corners, u):
    """A cell's volume and the mean of a field, by VTK's shape functions and a far higher rule."""
    cell = unstructured(mesh_of([(shape.ID, range(len(corners)))], corners)).GetCell(0)
    nodes, weights = np.polynomial.legendre.leggauss(5)
    volume = integral = 0
    for i, j, k in np.ndindex(5, 5, 5):
        (r, s, t), weight = (nodes[[i, j, k]] + 1) / 2, weights[[i, j, k]].prod() / 8
        if shape in (shapes.Tetra, shapes.Wedge):
            s, weight = s * (1 - r), weight * (1 - r)
        if shape is shapes.Tetra:
            t, weight = t * (1 - r - s), weight * (1 - r - s)
        functions, slopes = np.zeros(len(corners)), np.zeros(3 * len(corners))
        cell.InterpolateFunctions((r, s, t), functions)
        cell.InterpolateDerivs((r, s, t), slopes)
        weight *= np.linalg.det(slopes.reshape(3, -1) @ corners)
        volume, integral = volume + weight, integral + weight * functions @ u
    return volume, integral / volume


@not_on_opencl
@pytest.mark.parametrize("shape", SOLIDS)
def test_measures_and_means_are_exact_in_a_warped_cell(shape):
    random, corners = np.random.default_rng(0), np.array(shape._corners, float) * [1, 2, 3]
    if shape is not shapes.Voxel:
        corners += random.uniform(-0.25, 0.25, corners.shape)
    data = mesh_of([(shape.ID, range(len(corners)))], corners)
    volume, centroid = finely_integrated(shape, corners, corners)
    measure, centre = td.cell_geometry(data)
    assert_close(measure.values.numpy(), [volume])
    assert_close(centre.values.numpy(), [centroid])
    _, mean = finely_integrated(shape, corners, values(data, "flow"))
    assert_close(td.project(data, "flow", td.Constant(data)).values.numpy(), [mean])


@not_on_opencl
@pytest.mark.parametrize("name", FILES)
def test_the_measures_and_centres_of_a_file_are_vtks(name):
    data = sample(name)
    data = td.DataSet(data.topology, data.geometry)
    measures, expected = td.cell_geometry(data).measure.values.numpy(), vtk_measures(data)
    # VTK cuts a warped cell into simplices. In the crushed can that changes a cell by a third.
    assert_close(measures, expected, {"can.vtu": 0.35, "combustor.vts": 0.02}.get(name, 1e-3))
    assert measures.sum(dtype=float) == pytest.approx(expected.sum(), rel=2e-3)
    is_compared = data.topology.types.numpy() != 7  # VTK centres a polygon in its bounding box.
    centres = vtk_points(run_vtk(vtkCellCenters, data))
    assert_close(td.cell_centers(data).values.numpy()[is_compared], centres[is_compared])


@not_on_opencl
def test_a_concave_polygon_has_its_own_area_and_centroid():
    corners = [(0, 0, 0), (4, 0, 0), (4, 1, 0), (1, 1, 0), (1, 4, 0), (0, 4, 0)]
    data = td.DataSet(td.PolygonalTopology([0, 6], range(6)), corners)
    measure, centroid = td.cell_geometry(data)
    assert_close(measure.values.numpy(), [7])
    assert_close(centroid.values.numpy(), [[9.5 / 7, 9.5 / 7, 0]])


@not_on_opencl
def test_a_linear_field_at_the_centres_is_that_of_their_positions():
    data = mixed_mesh()
    expected = vtk_points(run_vtk(vtkCellCenters, data)) @ SLOPE
    assert_close(td.values_at_centers(data, "linear").values.numpy(), expected)


@not_on_opencl
@pytest.mark.parametrize("make", [mixed_mesh, flat_mesh, lambda: flat_mesh(polygons=True)])
def test_the_faces_close_each_cell_and_enclose_the_mesh(make):
    data = make()
    normal, area = td.face_geometry(data)
    assert normal.space is td.Values(data, "faces", oriented=True)
    assert_close(np.linalg.norm(normal.values.numpy(), axis=1), np.ones(area.space.size))
    vectors = normal.values.numpy() * area.values.numpy()[:, None]
    first, _, second, _ = data.topology.faces().sides.numpy().T
    net = np.zeros((data.num_cells + 1, 3))
    np.add.at(net, first, vectors)
    np.add.at(net, second, -vectors)
    np.testing.assert_allclose(net, 0, atol=1e-6)
    outside = td.extract_surface(data, td.boundary_faces(data))
    middles = [outside.positions()[list(ids)].mean(axis=0) for _, ids in cell_lists(outside)]
    assert np.sum(vectors[second < 0] * middles) == pytest.approx(data.topology.dimension)


def test_pointwise_fields_are_numpys():
    data = mixed_mesh(2)
    flow, wave, p = values(data, "flow"), values(data, "wave"), data.positions()
    assert_close(td.magnitude(data, "flow").values.numpy(), np.linalg.norm(flow, axis=1))
    assert_close(td.dot(data, "flow", data.geometry).values.numpy(), (flow * p).sum(axis=1))
    assert_close(td.cross(data, "flow", data.geometry).values.numpy(), np.cross(flow, p))
    joined = td.composite(data, "wave", "flow", "wave")
    assert joined.space is td.H1(data)
    np.testing.assert_array_equal(joined.values.numpy(), np.column_stack([wave, flow, wave]))


@not_on_opencl
def test_a_magnitude_survives_extremes():
    cloud = td.point_cloud(np.zeros((4, 3)))
    u = field(td.H1(cloud), [[3e30, 4e30], [3e-30, -4e-30], [0, 0], [np.inf, 1]])
    np.testing.assert_allclose(
        td.magnitude(cloud, u).values.numpy(), [5e30, 5e-30, 0, np.inf], 1e-6
    )
    small = field(td.H1(cloud), [-128, 127, 0, -1], tack.i8)
    assert td.magnitude(cloud, small).values.numpy().tolist() == [128, 127, 0, 1]


@not_on_opencl
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda d: td.gradients(d, "wave", at="faces"), ValueError, "'cells' or 'points'"),
        (lambda d: td.gradients(d, td.face_geometry(d).area), ValueError, "not on the faces"),
        (lambda d: td.gradients(d, flat_mesh().fields["wave"]), ValueError, "another"),
        (lambda d: td.project(d, "wave", td.H1(flat_mesh())), ValueError, "another"),
        (lambda d: td.project(d, "wave", "cells"), TypeError, "space"),
        (lambda d: td.project(d, "wave", td.Values(d, "faces")), ValueError, "faces"),
        (lambda d: td.project(d, "wave", td.Constant, average="mean"), ValueError, "average"),
        (lambda d: td.flow_quantities(d, "flow"), TypeError, "9-vectors"),
        (lambda d: td.dot(d, "wave", "index"), ValueError, "one space"),
        (lambda d: td.dot(d, "wave", "flow"), TypeError, "one shape"),
        (lambda d: td.cross(d, "wave", "wave"), TypeError, "3-vectors"),
        (lambda d: td.composite(d, "wave", td.point_ids(d)), TypeError, "one dtype"),
        (lambda d: td.composite(d), ValueError, "at least one"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(mixed_mesh(2))


@not_on_opencl
def test_a_geometry_in_l2_and_a_wider_field_of_many_components_serve():
    data = solid_mesh(shapes.Tetra, 2, id_dtype=tack.i64)
    slopes, points = np.random.default_rng(0).normal(size=(5, 3)), [(0.3, 0.6, 0.2)]
    u = tack.array(data.positions() @ slopes.T, tack.vec(5, tack.f64), layout="soa")
    data.fields["u"] = td.Field(td.H1(data), u)
    data.geometry = td.project(data, data.geometry, td.L2)
    part = td.threshold(data, "index", 0, 46, fields="u")
    assert part.geometry.space is td.L2(part)
    assert_close(td.gradients(part, "u").values.numpy(), [slopes.ravel()] * 47)
    assert_close(td.integrate(data, "u").values["u"], slopes.sum(axis=1) / 2)
    assert_close(values(td.probe(part, points), "u"), points @ slopes.T)
