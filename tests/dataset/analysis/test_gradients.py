"""Gradients of cell data, on lines and on grids, against closed forms, NumPy and VTK."""

import numpy as np
import pytest
from support.dataset.analysis import assert_close, field
from support.dataset.meshes import (
    data_path,
    flat_mesh,
    from_vtk,
    mesh_of,
    mixed_mesh,
    not_on_opencl,
    run_vtk,
    solid_mesh,
    vtk_values,
)
from vtkmodules.vtkFiltersGeneral import vtkGradientFilter
from vtkmodules.vtkFiltersSources import vtkSphereSource
from vtkmodules.vtkIOGeometry import vtkOpenFOAMReader

import tack
import tack.dataset as td
from tack.dataset import shapes

pytestmark = pytest.mark.usefixtures("mesh_device")

SLOPE = np.array([1.0, 2, 3])
TILT = np.array([[0.6, -0.8, 0], [0.48, 0.36, -0.8], [0.64, 0.48, 0.6]])
PLACES = "cells", "points"


def centres(data):
    return td.cell_centers(data).values.numpy().astype(float)


def of_cells(data, function=lambda x: x @ SLOPE):
    return field(td.Constant(data), function(centres(data)), data.dtype)


def wave(x):
    return np.sin(3 * x[:, 0] + x[:, 1]) + x[:, 1] * x[:, 2] ** 2


def gradient(data, u, at="cells"):
    return td.gradients(data, u, at).values.numpy()


def assert_slope(data, expected, tolerance=1e-4, places=PLACES):
    for at in places:
        found = gradient(data, of_cells(data), at)
        assert_close(found, np.broadcast_to(expected, found.shape), tolerance)


def unstructured(grid):
    return td.extract_cells(grid, range(grid.num_cells))


def moved(data, move):
    return td.DataSet(data.topology, move(data.positions()), dtype=data.dtype)


def block(*dims):
    return unstructured(td.uniform_grid(dims, spacing=(0.2, 0.2, 0.2)))


def test_linear_cell_data_has_its_slope_up_to_the_walls():
    assert_slope(solid_mesh(shapes.Hexahedron, 4), SLOPE)


@not_on_opencl
@pytest.mark.parametrize(
    ("move", "tolerance"),
    [
        (lambda x: x**4, 1e-3),
        (lambda x: x + 30 * x[:, [1, 2, 2]] * [1, 0, 0], 1e-3),
        (lambda x: x * [1, 1e-2, 1e-3] @ TILT, 1e-3),
        (lambda x: x * 1e-11, 1e-4),
        (lambda x: x * 1e11, 1e-4),
    ],
    ids=["graded", "sheared", "thin", "tiny", "huge"],
)
def test_the_form_of_the_cells_does_not_matter(move, tolerance):
    assert_slope(moved(solid_mesh(shapes.Hexahedron, 4), move), SLOPE, tolerance)


@not_on_opencl
def test_shapes_may_mix_and_vectors_get_a_row_for_each_component():
    data = mixed_mesh(dtype=tack.f64, id_dtype=tack.i64)
    u = of_cells(data, lambda x: x @ TILT.T)
    assert_close(gradient(data, u), [TILT.ravel()] * data.num_cells, 1e-12)
    is_inner = (np.abs(data.positions() - 0.5) < 0.49).all(axis=1)
    assert_close(gradient(data, u, "points")[is_inner], [TILT.ravel()] * is_inner.sum(), 1e-12)


@not_on_opencl
def test_a_mesh_one_cell_thick_has_no_change_across_it():
    for skew in 0, 5:
        lean = np.array([[1, 0, 0], [0, 1, 0], [skew, 0, 20]]) @ TILT
        assert_slope(moved(block(5, 4, 2), lean.__rmatmul__), SLOPE - TILT[2] * (TILT[2] @ SLOPE))
    assert_slope(moved(block(5, 2, 2), TILT.__rmatmul__), TILT[0] * (TILT[0] @ SLOPE))
    assert_slope(block(2, 2, 2), [0, 0, 0])


@not_on_opencl
def test_thin_cells_on_a_curved_wall_see_the_change_across_them():
    def bend(x):
        radius, angle = 1 + 2.5e-3 * x[:, 0], x[:, 1]
        return np.stack([radius * np.cos(angle), radius * np.sin(angle), x[:, 2]], axis=1)

    data = moved(block(5, 6, 2), bend)
    found = gradient(data, of_cells(data, lambda x: np.hypot(x[:, 0], x[:, 1])))
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), 1, atol=0.02)


@not_on_opencl
def test_cell_data_on_a_surface_has_its_slope_in_each_cells_plane():
    polygons = moved(flat_mesh(polygons=True), TILT.__rmatmul__)
    assert_slope(polygons, SLOPE - TILT[2] * (TILT[2] @ SLOPE))
    source = vtkSphereSource(theta_resolution=20, phi_resolution=15)
    source.Update()
    ball = from_vtk(source.GetOutput(), dtype=tack.f32)
    a, b, c = ball.positions()[ball.topology.connectivity.numpy().reshape(-1, 3).T]
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    assert_slope(ball, SLOPE - normals * (normals @ SLOPE)[:, None], places=["cells"])


@not_on_opencl
def test_hidden_cells_do_not_count():
    data = solid_mesh(shapes.Hexahedron, 4)
    is_hidden = centres(data)[:, 0] > 0.75
    u = of_cells(data, lambda x: np.where(is_hidden, np.nan, wave(x)))
    rest = td.extract_cells(data, np.flatnonzero(~is_hidden), fields=[])
    data.ghosts = td.Ghosts(cells=is_hidden * td.Ghosts.HIDDENCELL)
    assert_close(gradient(data, u)[~is_hidden], gradient(rest, of_cells(rest, wave)))
    assert not gradient(data, u)[is_hidden].any()
    is_used = data.positions()[:, 0] < 1
    expected = gradient(rest, of_cells(rest, wave), "points")
    assert_close(gradient(data, u, "points")[is_used], expected)


@not_on_opencl
@pytest.mark.parametrize("at", PLACES)
def test_pieces_with_a_ghost_layer_have_the_wholes_gradients(at):
    whole = td.DataSet((mesh := solid_mesh(shapes.Hexahedron, 4)).topology, mesh.geometry)
    whole.fields.update(
        u=of_cells(whole, wave), cells=td.cell_ids(whole), points=td.point_ids(whole)
    )
    owners = (centres(whole) > [0.25, 0.75, 0.5]) @ [1, 2, 0]
    parts = [td.extract_cells(whole, np.flatnonzero(owners == k)) for k in range(4)]
    expected = gradient(whole, "u", at)
    for piece in td.ghost_cells(parts):
        is_owned = getattr(piece.ghosts, at).numpy() == 0
        ids = piece.fields[at].values.numpy()[is_owned]
        assert_close(gradient(piece, "u", at)[is_owned], expected[ids])


@not_on_opencl
def test_an_openfoam_cavity_has_the_vorticity_that_vtk_finds():
    reader = vtkOpenFOAMReader(file_name=str(data_path("formats/openfoam/case.foam")))
    reader.CreateCellToPointOff()
    reader.UpdateTimeStep(2.5)
    grid = reader.GetOutput().GetBlock(0)
    data = from_vtk(grid, dtype=tack.f32)
    ours = td.flow_quantities(data, td.gradients(data, "U")).vorticity.values.numpy()
    settings = {"InputArrayToProcess": (0, 0, 0, 1, "U"), "ComputeVorticity": True}
    theirs = vtk_values(run_vtk(vtkGradientFilter, grid, **settings), "Vorticity", "cells")
    is_inner = (np.abs(centres(data)[:, :2] - 0.05) < 0.045).all(axis=1)  # VTK halves it at a wall.
    assert np.abs(theirs[is_inner]).max() > 50
    assert_close(ours[is_inner], theirs[is_inner], 1e-4)


BENT = np.array([(0, 0, 0), (1, 0, 0), (3, 0, 0), (3, 1, 0), (3, 4, 0)])


def test_a_gradient_lies_along_a_line():
    data = mesh_of([(shapes.POLY_LINE, range(5))], BENT)
    assert_close(gradient(data, "linear"), [(0, 2, 0)])  # Segment 2 is the middle one of four.
    expected = [(1, 0, 0), (1, 0, 0), (0.5, 1, 0), (0, 2, 0), (0, 2, 0)]
    assert_close(gradient(data, "linear", "points"), expected)


@tack.kernel
def slopes_of(cells, u, out):
    for c in cells:
        out[cells.entity_id(c)] = td.world_gradient(cells, u, c, cells.parametric_center())


@not_on_opencl
def test_lines_have_gradients_of_point_data_and_of_cell_data():
    data = mesh_of([(shapes.LINE, (k, k + 1)) for k in range(4)], BENT)
    expected, found = [(1, 0, 0), (1, 0, 0), (0, 2, 0), (0, 2, 0)], tack.zeros(4, tack.vec3())
    td.for_each(slopes_of, data, "cells", data.fields["linear"], found)
    assert_close(found.numpy(), expected)
    assert_close(gradient(data, "linear"), expected)
    assert_slope(data, expected, places=["cells"])
    assert_close(gradient(data, of_cells(data), "points")[[0, 4]], expected[::3])


@not_on_opencl
def test_wall_faces_and_solids_keep_their_cell_data_apart():
    grid = td.uniform_grid((3, 3, 3))
    solids = [(12, ids) for ids in grid.topology.connectivity.numpy().reshape(-1, 8).tolist()]
    data = mesh_of(solids + [(9, ids[:4]) for _, ids in solids[:4]], grid.positions())
    u = of_cells(data, lambda x: np.where(x[:, 2] > 0, x @ SLOPE, 100 - x[:, 0]))
    assert_close(gradient(data, u), [SLOPE] * 8 + [(-1, 0, 0)] * 4)
    assert_close(gradient(data, u, "points"), [SLOPE] * 27)


GRIDS = {
    "image": lambda: td.uniform_grid((6, 5, 4), (1, 2, 3), (0.1, -0.3, 0.2), TILT + 0.1),
    "thin image": lambda: td.uniform_grid((5, 4, 2), (0, 0, 0), (0.1, 0.3, 0.2), TILT + 0.1),
    "rectilinear": lambda: td.rectilinear_grid(
        [0, 0.1, 0.3, 0.7, 0.8], [2, 1.5, 1.4, 1], BENT[:3, 0]
    ),
}


@not_on_opencl
@pytest.mark.parametrize("on", PLACES)
@pytest.mark.parametrize("kind", GRIDS)
def test_a_grid_has_the_gradients_of_its_unstructured_copy(kind, on):
    grid = GRIDS[kind]()
    on_points = field(td.H1(grid), wave(grid.positions()))
    grid.fields["u"] = on_points if on == "points" else of_cells(grid, wave)
    for at in PLACES:
        assert_close(gradient(grid, "u", at), gradient(unstructured(grid), "u", at), 1e-4)


def test_a_scan_has_central_differences():
    scan = np.random.default_rng(0).integers(0, 256, (4, 37))
    data = td.uniform_grid((37, 1, 4), spacing=(0.5, 1, 2))
    dz, dx = np.gradient(scan, 2, 0.5)
    found = gradient(data, field(td.H1(data), scan.ravel(), tack.u8), "points")
    assert_close(found, np.stack([dx, 0 * dx, dz], axis=-1).reshape(-1, 3), 1e-6)


@not_on_opencl
def test_grids_with_flat_or_hidden_cells_and_empty_ones():
    flat = td.rectilinear_grid([0, 1, 1], [0, 1])
    found = gradient(flat, field(td.H1(flat), flat.positions() @ SLOPE))
    np.testing.assert_array_equal(found, [(1, 2, 0), [np.nan] * 3])
    image = td.uniform_grid((5, 4))
    image.ghosts = td.Ghosts(cells=[td.Ghosts.HIDDENCELL] + [0] * 11)
    u = of_cells(image, lambda x: np.where(x.sum(axis=1) > 1, x @ SLOPE, np.nan))
    assert_close(gradient(image, u)[1:], [(1, 2, 0)] * 11)
    empty = td.uniform_grid((0, 3))
    assert gradient(empty, td.cell_ids(empty), "points").shape == (0, 3)
