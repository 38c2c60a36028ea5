import numpy as np
import pytest
import pyvista as pv
from support.dataset.meshes import flat_mesh, not_on_opencl, read_data, run_vtk, with_fields
from vtkmodules.vtkFiltersCore import vtkQuadricDecimation

import tack
import tack.dataset as td

pytestmark = pytest.mark.usefixtures("mesh_device")


def surface(points, triangles):
    count = len(triangles)
    topology = td.UnstructuredTopology(
        np.full(count, 5), np.arange(count + 1) * 3, np.ravel(triangles), len(points)
    )
    return with_fields(td.DataSet(topology, np.array(points, "f4").reshape(-1, 3)))


def of_pyvista(mesh):
    mesh = mesh.triangulate()
    return surface(mesh.points, mesh.regular_faces)


def triangles_of(data):
    return data.topology.connectivity.numpy().reshape(-1, 3).astype(np.int64)


def as_pyvista(data):
    return pv.PolyData.from_regular_faces(data.positions(), triangles_of(data))


def normals_of(data):
    a, b, c = data.positions().astype("f8")[triangles_of(data)].swapaxes(0, 1)
    return np.cross(b - a, c - a)


def assert_manifold(data):
    """Gives the boundary edges, and the Euler characteristic."""
    triangles = triangles_of(data)
    edges = list(zip(triangles.ravel(), np.roll(triangles, 1, axis=1).ravel(), strict=True))
    assert len(set(edges)) == len(edges), "an edge has two triangles on one side"
    assert len(np.unique(np.sort(triangles), axis=0)) == len(triangles)
    assert len(np.unique(triangles)) == data.num_points
    boundary = set(edges) - {(b, a) for a, b in edges}
    return list(boundary), data.num_points - (len(edges) + len(boundary)) // 2 + len(triangles)


def distance(points, mesh):
    _, closest = mesh.find_closest_cell(points, return_closest_point=True)
    return np.sqrt(((closest - points) ** 2).sum(axis=1).mean())


def assert_close_to_vtk(data, result, reduction, allowed):
    points = data.positions()[:: max(data.num_points // 400, 1)]
    theirs = pv.wrap(run_vtk(vtkQuadricDecimation, as_pyvista(data), TargetReduction=reduction))
    assert distance(points, as_pyvista(result)) < allowed * distance(points, theirs)


def assert_reduced(count, result, reduction):
    assert -4 < result.num_cells - count * (1 - reduction) < 1e-6


BALL = pv.Sphere(theta_resolution=60, phi_resolution=60)


@pytest.mark.parametrize("reduction", [0.5, 0.9, 0.99])
def test_a_ball_stays_closed_and_as_round_as_in_vtk(reduction):
    data = of_pyvista(BALL)
    result = td.decimate(data, reduction)
    assert_reduced(data.num_cells, result, reduction)
    assert assert_manifold(result) == ([], 2)
    assert (normals_of(result) * result.positions()[triangles_of(result)[:, 0]]).sum(1).min() > 0
    assert_close_to_vtk(data, result, reduction, 1.25)
    again = td.decimate(data, reduction)
    assert (again.positions() == result.positions()).all()
    assert (triangles_of(again) == triangles_of(result)).all()


@not_on_opencl
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_box_keeps_its_corners_at_any_size(scale):
    box = pv.Box(level=11).triangulate()
    result = td.decimate(surface(box.points * scale, box.regular_faces), 1 - 12 / box.n_cells)
    assert assert_manifold(result) == ([], 2)
    assert result.num_points == 8
    assert (abs(result.positions()) == np.float32(scale)).all()


@not_on_opencl
@pytest.mark.parametrize("polygons", [False, True])
def test_a_flat_sheet_keeps_its_outline_and_its_fields(polygons):
    data = flat_mesh(20, polygons)
    data.origin = 1e7, 0, 0
    data.fields["linear"].unit = "K"
    data.fields["id"] = td.Field(td.H1(data), tack.arange(data.num_points))
    result = td.decimate(data, 0.9)
    assert_reduced(800, result, 0.9)
    areas = normals_of(result)[:, 2] / 2
    assert areas.min() > 0
    assert areas.sum() == pytest.approx(1, 1e-6)
    points, linear = result.positions(), result.fields["linear"]
    np.testing.assert_allclose(linear.values.numpy(), points @ [1, 2, 3], atol=1e-5)
    assert (linear.unit, result.origin) == ("K", data.origin)
    assert abs(data.positions()[result.fields["id"].values.numpy()] - points).max() < 0.06
    began = td.cell_centers(data).values.numpy()[result.fields["index"].values.numpy()]
    assert np.linalg.norm(began - points[triangles_of(result)].mean(axis=1), axis=1).mean() < 0.1


@not_on_opencl
def test_a_contour_keeps_its_topology_and_its_boundary_points():
    data = td.contour(td.wavelet(), "RTData", 150)
    result = td.decimate(data, 0.8)
    assert_reduced(data.num_cells, result, 0.8)
    (rim, euler), (new_rim, new_euler) = assert_manifold(data), assert_manifold(result)
    assert new_euler == euler
    before = set(map(tuple, data.positions()[np.ravel(rim)]))
    assert set(map(tuple, result.positions()[np.ravel(new_rim)])) <= before
    assert_close_to_vtk(data, result, 0.8, 1.5)


def test_holes_go_only_if_the_reduction_needs_it():
    data = td.contour(td.wavelet(), "RTData", 150)
    kept, reached = td.decimate(data, 0.99, preserve_topology=True), td.decimate(data, 0.99)
    assert kept.num_cells > 0.01 * data.num_cells
    assert assert_manifold(kept)[1] == assert_manifold(data)[1]
    assert_reduced(data.num_cells, reached, 0.99)
    assert_manifold(reached)
    assert_close_to_vtk(data, reached, 0.99, 1.5)


@not_on_opencl
def test_a_closed_surface_with_many_handles_and_specks_stays_closed():
    noise = np.pad(np.random.default_rng(1).random((10, 10, 10), "f4"), 1)
    image = td.uniform_grid(noise.shape)
    image.fields["noise"] = td.Field(td.H1(image), tack.array(noise))
    data = td.contour(image, "noise", 0.5)
    assert assert_manifold(data)[0] == []
    result = td.decimate(data, 0.97)
    assert_reduced(data.num_cells, result, 0.97)
    assert assert_manifold(result)[0] == []


@not_on_opencl
def test_the_contour_of_a_scan():
    data = td.smooth(td.largest_region(td.contour(read_data("head_mri.vti"), "intensity", 50.5)))
    result = td.decimate(data, 0.9)
    assert_reduced(data.num_cells, result, 0.9)
    assert assert_manifold(result)[1] == assert_manifold(data)[1]
    assert_close_to_vtk(data, result, 0.9, 1.75)


@not_on_opencl
def test_unmerged_triangles_are_joined_and_get_normals():
    corners = BALL.points[BALL.regular_faces].reshape(-1, 3)
    data = surface(corners, np.arange(len(corners)).reshape(-1, 3))
    data.fields["normals"] = td.Field(td.H1(data), data.geometry.values)
    result = td.decimate(data, 0.9)
    assert_reduced(data.num_cells, result, 0.9)
    assert assert_manifold(result) == ([], 2)
    np.testing.assert_allclose(
        result.fields["normals"].values.numpy(), 2 * result.positions(), atol=0.15
    )
    apart = td.decimate(data, 0.9, merge_points=False, preserve_topology=True)
    assert apart.num_cells == data.num_cells


@not_on_opencl
def test_fins_nans_and_cells_that_are_hidden_degenerate_or_wound_differently():
    points, triangles = np.vstack([BALL.points, [[2, 0, 0]]]), BALL.regular_faces.copy()
    triangles[::3] = triangles[::3, ::-1]
    a, b, _ = triangles[3000]
    points[700] = np.nan
    data = surface(points, np.vstack([triangles, [[a, b, len(points) - 1], [5, 5, 6], [0, 1, 9]]]))
    data.ghosts = td.Ghosts(cells=np.arange(data.num_cells) // (data.num_cells - 1) * 32)
    result = td.decimate(data, 0.9)
    assert_reduced(data.num_cells - 1, result, 0.9)
    assert result.fields["index"].values.max() == len(triangles)
    radii = np.sort(np.linalg.norm(result.positions(), axis=1))
    np.testing.assert_allclose(radii[:-2], 0.5, atol=0.01)
    np.testing.assert_array_equal(radii[-2:], [2, np.nan])


@not_on_opencl
def test_the_least_surfaces_stay():
    assert td.decimate(of_pyvista(pv.Icosahedron()), 0.999).num_cells == 4
    assert td.decimate(of_pyvista(pv.Plane()), 0.999).num_cells == 1
    assert td.decimate(of_pyvista(pv.Icosahedron()), 0).num_cells == 20
    assert td.decimate(surface([], np.zeros((0, 3), int)), 0.5).num_cells == 0


def test_decimate_refuses_bad_arguments():
    for reduction in (-0.1, 1, 90, np.nan):
        with pytest.raises(ValueError, match="reduction must be at least 0 and below 1"):
            td.decimate(flat_mesh(), reduction)
    with pytest.raises(ValueError, match="extract_surface"):
        td.decimate(td.wavelet(2), 0.5)
    with pytest.raises(ValueError, match="not lines or vertices"):
        td.decimate(td.uniform_grid((5,)), 0.5)
    with pytest.raises(ValueError, match="finite positions"):
        td.decimate(td.DataSet(td.PolygonalTopology([0, 3], [0, 1, 2]), np.diag([1, 1, np.inf])), 0)
