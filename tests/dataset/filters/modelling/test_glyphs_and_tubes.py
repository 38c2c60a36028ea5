import numpy as np
import pytest
import pyvista as pv
from support.dataset.meshes import (
    cell_lists,
    flat_mesh,
    from_vtk,
    mesh_of,
    not_on_opencl,
    run_vtk,
    vtk_points,
    vtk_values,
)
from vtkmodules.vtkFiltersCore import vtkGlyph3D, vtkTubeFilter

import tack
import tack.dataset as td
from tack.dataset import shapes

pytestmark = pytest.mark.usefixtures("mesh_device")

# --- Glyphs ---

DIRECTIONS = np.array(
    [[1, 2, 3], [-2, 0, 0], [2, 0, 0], [0, 0, 0], [-1, 1e-4, 0], [-1, 2, -1], [0, 0, 0.5]], "f4"
)
SIZES = np.array([1, 2, 0.5, 3, 1, -1, 0.25], "f4")


def cloud():
    points = np.random.default_rng(0).uniform(-3, 3, (7, 3)).astype("f4")
    return td.point_cloud(points, {"flow": DIRECTIONS, "size": SIZES})


def vtk_glyphs(source, mode):
    places = pv.PolyData(cloud().positions())
    places.point_data.set_vectors(DIRECTIONS, "flow")
    places.point_data.set_scalars(SIZES, "size")
    algorithm = vtkGlyph3D(scale_factor=0.5)
    algorithm.SetSourceData(source)
    getattr(algorithm, f"SetScaleModeTo{mode}")()
    return run_vtk(algorithm, places)


@pytest.mark.parametrize(
    ("scale", "mode"),
    [
        ("size", "ScaleByScalar"),
        pytest.param("flow", "ScaleByVector", marks=not_on_opencl),
        pytest.param(None, "DataScalingOff", marks=not_on_opencl),
    ],
)
def test_glyphs_have_the_points_and_normals_of_vtk(scale, mode):
    ball = pv.Sphere(center=(1, 0.5, 0), theta_resolution=5, phi_resolution=4)
    source = from_vtk(ball)
    source.fields["Normals"].roles = frozenset(["normals"])
    result, expected = td.glyphs(cloud(), source, "flow", scale, 0.5), vtk_glyphs(ball, mode)
    np.testing.assert_allclose(result.positions(), vtk_points(expected), atol=1e-5)
    assert cell_lists(result) == cell_lists(expected)
    normals = result.fields["Normals"]
    np.testing.assert_allclose(normals.values.numpy(), vtk_values(expected, "Normals"), atol=1e-5)
    assert normals.roles == {"normals"}
    assert (result.fields["size"].values.numpy() == SIZES.repeat(ball.n_points)).all()


@not_on_opencl
def test_a_source_from_pyvista_with_cells_of_several_kinds():
    result = td.glyphs(cloud(), pv.Arrow(), "flow", "size", 0.5)
    expected = vtk_glyphs(pv.Arrow(), "ScaleByScalar")
    np.testing.assert_allclose(result.positions(), vtk_points(expected), atol=1e-5)
    assert [ids for _, ids in cell_lists(result)] == [ids for _, ids in cell_lists(expected)]


@not_on_opencl
def test_cell_fields_put_glyphs_at_the_centres_of_cells():
    data = flat_mesh(2)
    data.origin = 1e6, 0, 0
    sizes = np.arange(1, data.num_cells + 1, dtype="f4")
    data.fields["size"] = td.Field(td.Constant(data), tack.array(sizes), "m", roles="scalars")
    stick = mesh_of([(shapes.LINE, (0, 1))], [[0, 0, 0], [0, 0, 1]])
    stick.origin = 0, 0, 1
    stick.fields["wave"].roles = frozenset(["scalars"])
    result = td.glyphs(data, stick, scale="size", fields="size")
    centres = [data.world_positions()[list(ids)].mean(axis=0) for _, ids in cell_lists(data)]
    heights = np.outer(sizes, [1, 2]).reshape(-1, 1) * [0, 0, 1]
    np.testing.assert_allclose(
        result.world_positions(), np.repeat(centres, 2, axis=0) + heights, rtol=0, atol=1e-5
    )
    assert (result.fields["size"].unit, result.fields["size"].roles) == ("m", {"scalars"})
    assert result.fields["wave"].roles == set()
    assert result.fields["index"].space.on == "cells"


@not_on_opencl
def test_glyphs_skip_ghost_points_and_drop_the_normals_of_their_places():
    data = cloud()
    data.fields["normals"] = data.fields["flow"]
    data.ghosts = td.Ghosts(points=[0, 1, 2, 0, 0, 0, 0])
    dot = td.point_cloud(np.zeros((1, 3), "f4"))
    result = td.glyphs(data, dot, "normals")
    assert (result.positions() == data.positions()[[0, 3, 4, 5, 6]]).all()
    assert list(result.fields) == ["flow", "size"]
    nothing = td.point_cloud(np.zeros((0, 3), "f4"))
    assert td.glyphs(nothing, dot).num_points == td.glyphs(data, nothing).num_points == 0


def test_glyphs_refuse_bad_arguments():
    data = flat_mesh(2)
    with pytest.raises(TypeError, match="source must be one dataset"):
        td.glyphs(data, "arrow")
    with pytest.raises(TypeError, match="orient needs a field of 3-vectors"):
        td.glyphs(data, data, "wave")
    with pytest.raises(ValueError, match="both be on the points or both on the cells"):
        td.glyphs(data, data, "flow", "index")
    with pytest.raises(ValueError, match="factor must be finite"):
        td.glyphs(data, data, factor=np.nan)


# --- Tubes ---

TURN = np.linspace(0, 9, 30)
HELIX = np.stack([np.cos(TURN), np.sin(1.3 * TURN), TURN / 5], axis=1)


def lines_through(*chains):
    ends = np.cumsum([0, *map(len, chains)])
    cells = [(4, range(ends[k], ends[k + 1])) for k in range(len(chains))]
    return mesh_of(cells, np.concatenate(chains))


def test_tubes_have_the_points_triangles_and_normals_of_vtk():
    straight = [np.outer([0, 1, 2], axis) for axis in ([1, 2, 0], [0, -1, 1], [0, 0, 1])]
    repeating = HELIX[[0, 0, 1, 2, 2, 2, 3, 4, 4]]
    chains = HELIX, HELIX * [1, 1, 0], *straight, np.ones((3, 3)), repeating
    data = lines_through(*chains)
    grid = pv.PolyData(
        data.positions(), lines=[k for _, ids in cell_lists(data) for k in (len(ids), *ids)]
    )
    grid["wave"] = data.fields["wave"].values.numpy()
    expected = pv.wrap(run_vtk(vtkTubeFilter, grid, Radius=0.1, NumberOfSides=5))
    result = td.tubes(data, 0.1, 5)
    np.testing.assert_allclose(result.positions(), expected.points, atol=1e-5)
    normals = result.fields["normals"]
    np.testing.assert_allclose(normals.values.numpy(), expected["TubeNormals"], atol=1e-4)
    assert normals.roles == {"normals"}
    assert (result.fields["wave"].values.numpy() == expected["wave"]).all()

    def loops(mesh):
        return sorted(tuple(np.roll(ids, -np.argmin(ids))) for _, ids in cell_lists(mesh))

    assert loops(result) == loops(expected.triangulate())
    counts = np.bincount(result.fields["index"].values.numpy())
    assert counts.tolist() == [290, 290, 20, 20, 20, 0, 40]


@not_on_opencl
def test_the_tube_of_a_closed_line_closes():
    turn = np.linspace(0, 2 * np.pi, 60)
    radius = 2 + np.cos(3 * turn)
    knot = np.stack([radius * np.cos(2 * turn), radius * np.sin(2 * turn), np.sin(3 * turn)], 1)
    knot[-1] = knot[0]
    rings = td.tubes(lines_through(knot), 0.2).positions().reshape(60, 8, 3)
    np.testing.assert_allclose(np.linalg.norm(rings - knot[:, None], axis=2), 0.2, atol=1e-5)
    assert np.linalg.norm(rings[0][:, None] - rings[-1], axis=2).min(axis=1).max() < 1e-5


@not_on_opencl
def test_tubes_pass_over_nans_and_reversals_and_other_cells():
    points = [[0, 0, 0], [1, 0, 0], [np.nan, 0, 0], [0, 0, 0], [0, 1, 0]]
    data = mesh_of([(shapes.TRIANGLE, (0, 1, 4)), (4, (0, 1, 2, 3)), (shapes.LINE, (1, 4))], points)
    data.ghosts = td.Ghosts(cells=[0, 0, 1])
    result = td.tubes(data, 0.5, 3)
    centres = np.repeat(np.array(points)[[0, 1, 3, 1, 4]], 3, axis=0)
    np.testing.assert_allclose(np.linalg.norm(result.positions() - centres, axis=1), 0.5, 1e-6)
    assert result.ghosts.cells.numpy().tolist() == [0] * 12 + [1] * 6
    assert result.ghosts.points.numpy().tolist() == [0] * 9 + [1] * 6


def test_tubes_refuse_bad_arguments():
    with pytest.raises(ValueError, match="radius must be positive"):
        td.tubes(lines_through(HELIX), 0)
    with pytest.raises(ValueError, match="sides must be at least 3"):
        td.tubes(lines_through(HELIX), 1, 2)
    with pytest.raises(ValueError, match="tubes needs lines"):
        td.tubes(flat_mesh(), 1)
