import numpy as np
import pytest
import pyvista as pv
from support.dataset.meshes import (
    cell_lists,
    flat_mesh,
    from_vtk,
    mesh_of,
    not_on_opencl,
    read_data,
    run_vtk,
    to_vtk,
    vtk_points,
)
from vtkmodules.vtkFiltersCore import vtkWindowedSincPolyDataFilter

import tack
import tack.dataset as td
from tack.dataset import shapes

pytestmark = pytest.mark.usefixtures("mesh_device")


def rough(data, height=0.003):
    noise = np.random.default_rng(0).normal(0, height, (data.num_points, 3))
    data.geometry = data.positions() + noise
    return data


def rough_ball():
    return rough(from_vtk(pv.Sphere(), dtype=tack.f32))


def assert_as_vtk(data, iterations=20, pass_band=0.1, boundary=True):
    expected = run_vtk(
        vtkWindowedSincPolyDataFilter,
        to_vtk(data, polydata=True),
        NumberOfIterations=iterations,
        PassBand=pass_band,
        BoundarySmoothing=boundary,
    )
    result = td.smooth(data, iterations, pass_band, boundary=boundary)
    reach = abs(data.positions()).max()
    assert abs(result.positions() - data.positions()).max() > 1e-3 * reach
    np.testing.assert_allclose(result.positions(), vtk_points(expected), rtol=0, atol=3e-5 * reach)


@pytest.mark.parametrize(("iterations", "pass_band"), [(20, 0.1), (10, 0.1), (20, 0.01), (40, 1)])
def test_a_closed_surface_is_smoothed_as_by_vtk(iterations, pass_band):
    assert_as_vtk(rough_ball(), iterations, pass_band)


@not_on_opencl
@pytest.mark.parametrize("boundary", [True, False])
def test_boundaries_of_quads_and_polygons(boundary):
    assert_as_vtk(rough(flat_mesh(12)), boundary=boundary)
    assert_as_vtk(rough(flat_mesh(12, polygons=True)), boundary=boundary)


@not_on_opencl
def test_lines_vertices_fins_and_cells_that_are_wound_differently():
    sheet = flat_mesh(8)
    cells = [(type, ids[:: 1 if k % 3 else -1]) for k, (type, ids) in enumerate(cell_lists(sheet))]
    turn = np.linspace(0, 2 * np.pi, 41)[:-1]
    ring = np.stack([np.cos(turn), np.sin(turn), 0 * turn], axis=1)
    points = np.concatenate([sheet.positions(), [[0.5, 0.5, 1]], ring, ring + 1])
    cells += [(shapes.TRIANGLE, (40, 41, 81)), (shapes.VERTEX, (20,))]
    cells += [(4, (*range(82, 122), 82)), (4, range(122, 150)), (shapes.LINE, (149, 150))]
    assert_as_vtk(rough(mesh_of(cells, points)))


@not_on_opencl
def test_the_contour_of_a_scan():
    assert_as_vtk(td.contour(read_data("head_mri.vti"), "intensity", 50))


@not_on_opencl
def test_pixels_are_smoothed_as_quads():
    sheet = rough(td.threshold(td.wavelet((0, 5, 0, 5, 0, 0)), "RTData", 0, 1000), 0.1)
    quads = cell_lists(sheet)
    pixels = [(shapes.PIXEL, (a, b, d, c)) for _, (a, b, c, d) in quads]
    result = td.smooth(mesh_of(pixels, sheet.positions()))
    np.testing.assert_allclose(result.positions(), td.smooth(sheet).positions(), atol=1e-6)


@not_on_opencl
def test_normals_are_found_again_on_the_side_that_they_were():
    data = td.surface_normals(rough_ball())
    inward = tack.array(-data.fields["normals"].values.numpy(), tack.vec3(tack.f32))
    data.fields["in"] = td.Field(td.H1(data), inward, roles="normals")
    result = td.smooth(data)
    expected = pv.PolyData(result.positions(), pv.Sphere().faces).compute_normals()
    for name, normals in [
        ("normals", expected.point_data["Normals"]),
        ("in", -expected.point_data["Normals"]),
        ("cell_normals", expected.cell_data["Normals"]),
    ]:
        np.testing.assert_allclose(result.fields[name].values.numpy(), normals, atol=1e-4)
    assert result.fields["in"].roles == {"normals"}


@pytest.mark.parametrize("iterations", [0, 1, 2, 20])
def test_nothing_shrinks_towards_zero_and_a_nan_does_not_spread(iterations):
    data = rough_ball()
    points = data.positions() + 50
    points[100] = np.nan
    data.geometry = points
    moves = td.smooth(data, iterations).positions() - points
    assert abs(np.delete(moves, 100, axis=0)).max() < 0.04


def test_smooth_refuses_bad_arguments():
    with pytest.raises(ValueError, match="extract_surface"):
        td.smooth(td.wavelet(2))
    with pytest.raises(ValueError, match="pass_band"):
        td.smooth(flat_mesh(), pass_band=0)
    with pytest.raises(ValueError, match="iterations"):
        td.smooth(flat_mesh(), -1)
