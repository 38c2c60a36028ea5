import numpy as np
import pytest
from support.dataset.cutting import (
    bytes_of,
    normals,
    simplices,
    unit_grid,
    values_of,
    with_noise,
    with_values,
)
from support.dataset.meshes import (
    cell_lists,
    mesh_of,
    not_on_opencl,
    run_vtk,
    vtk_measures,
    with_fields,
)
from vtkmodules.vtkCommonDataModel import vtkPlane
from vtkmodules.vtkFiltersCore import vtkCutter

import tack.dataset as td
from tack.dataset import shapes

TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
GRIDS = {
    "image": lambda: td.uniform_grid((9, 70, 8), (0.1, -3, 0.7), (0.1, 0.3, 0.7)),
    "turned": lambda: td.uniform_grid((9, 70, 8), (20, 0, 0), (0.1, 0.01, -0.1), TURN),
    "rectilinear": lambda: td.rectilinear_grid(
        [3, 1, 0], (np.arange(40) ** 2 / 99).tolist(), [0, 1, 1.5, 2]
    ),
    "folded": lambda: td.rectilinear_grid([0, 1, 3], np.sin(np.arange(40) / 5).tolist(), [0, 1]),
}


@pytest.mark.parametrize(
    "name", ["image", *(pytest.param(name, marks=not_on_opencl) for name in list(GRIDS)[1:])]
)
def test_a_grid_is_sliced_as_its_stored_points_are(mesh_device, name):
    data, random = with_fields(GRIDS[name]()), np.random.default_rng(0)
    points = data.positions()
    general = with_fields(td.DataSet(data.topology, points, origin=data.origin))
    cut = 0

    for normal in [*np.identity(3), *TURN.T, (0, -1, 0), (1, 1e-4, 0), *random.normal(size=(4, 3))]:
        for origin in (*random.choice(points, 2), points.mean(0), points[0], points[-1]):
            ours, theirs = (
                td.slice_plane(each, origin, normal, True, ["wave", "index"], [0, 0.05, 99])
                for each in (data, general)
            )
            assert bytes_of(ours) == bytes_of(theirs)
            cut += ours.num_cells > 0
    assert cut > 36


@not_on_opencl
@pytest.mark.parametrize("mirror", [1, -1])
def test_triangles_face_along_a_planes_normal_and_out_of_a_sphere(device, mirror):
    grid = unit_grid(6, 5, 4, direction=np.diag([1, 1, mirror]))

    for data in (grid, td.tetrahedralize(grid)):
        for normal in ((1, 0, 0), (-1, 2, 0.5)):
            assert (normals(td.slice_plane(data, (0.5, 0.5, 0), normal)) @ normal > 0).all()
        ball = td.slice(data, td.Sphere((0, 0, 0), 0.8))
        assert ((normals(ball) * ball.positions()[simplices(ball)[:, 0]]).sum(1) > 0).all()


def test_cells_of_every_dimension_are_cut_and_share_their_points(mesh_device):
    cells = [
        (shapes.TETRA, range(4)),
        (shapes.TRIANGLE, (0, 1, 2)),
        (shapes.LINE, (0, 1)),
        (shapes.VERTEX, (0,)),
        (shapes.TRIANGLE, (1, 4, 5)),
    ]
    data = mesh_of(cells, [*shapes.Tetra._corners, (0, -1, 0), (0, -2, 0)])

    ours = td.slice_plane(data, (0.5, 0, 0), (1, 0, 0), fields="index")

    theirs = run_vtk(vtkCutter, data, CutFunction=vtkPlane(origin=(0.5, 0, 0), normal=(1, 0, 0)))
    ours.topology.validate()
    assert [type for type, _ in cell_lists(ours)] == [type for type, _ in cell_lists(theirs)]
    assert ours.num_points == theirs.GetNumberOfPoints() == 5
    np.testing.assert_allclose(vtk_measures(ours), vtk_measures(theirs), rtol=1e-6)
    assert values_of(ours, "index").tolist() == [2, 1, 4, 0]
    twice = td.slice_plane(data, (0, 0, 0), (1, 0, 0), fields="index", value=[0.25, 0.5])
    assert values_of(twice, "contour_value").tolist() == [0.25] * 4 + [0.5] * 4


@pytest.mark.parametrize("dims", [(2, 2), (5, 31), (3, 32), (19, 1, 65), (1, 40, 63)])
def test_a_flat_grid_gives_the_lines_of_its_quads(mesh_device, dims):
    def lines(data, level):
        found = td.contour(data, "f", level, fields="index")
        ends = found.positions()[simplices(found)].reshape(-1, 6)
        return found.num_points, sorted(np.column_stack([ends, values_of(found, "index")]).tolist())

    grid = with_noise(unit_grid(*dims))
    with_values(grid, np.rint(2 * values_of(grid, "f")))
    quads = td.extract_cells(grid, np.arange(grid.num_cells))

    for level in (0, 0.3):
        assert lines(grid, level) == lines(quads, level)
        assert lines(grid, level)[0]
