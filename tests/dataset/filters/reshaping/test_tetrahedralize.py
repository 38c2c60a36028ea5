import numpy as np
import pytest
from support.dataset.cutting import free_sides, is_on_wall, measure, normals, unit_grid, values_of
from support.dataset.meshes import (
    FILES,
    cell_lists,
    flat_mesh,
    from_vtk,
    mesh_of,
    mixed_mesh,
    read_vtk,
    run_vtk,
    solid_mesh,
    vtk_measures,
)
from vtkmodules.vtkFiltersGeneral import vtkDataSetTriangleFilter

import tack.dataset as td
from tack.dataset import shapes

PIECES = {
    shapes.TETRA: 1,
    shapes.PYRAMID: 2,
    shapes.WEDGE: 3,
    shapes.HEXAHEDRON: 6,
    shapes.VOXEL: 6,
}


def shuffled(data):
    """The same mesh with its points renumbered, which moves every diagonal."""
    order = np.random.default_rng(0).permutation(data.num_points)
    cells = [(type, order[list(ids)]) for type, ids in cell_lists(data)]
    return mesh_of(cells, data.positions()[np.argsort(order)])


def assert_fills_the_unit_box(result):
    assert vtk_measures(result).min() > 0
    assert measure(result) == pytest.approx(1, rel=1e-5)
    assert all(is_on_wall(result, side) for side in free_sides(result))


def test_a_grids_cell_gives_five(mesh_device):
    data = unit_grid(5, 4, 3)

    result = td.tetrahedralize(data)

    assert_fills_the_unit_box(result)
    assert values_of(result, "index").tolist() == np.repeat(range(24), 5).tolist()
    assert (result.positions() == data.positions()).all()
    assert (values_of(result, "wave") == values_of(data, "wave")).all()


def test_a_left_handed_grid_gives_no_inverted_cell(device):
    result = td.tetrahedralize(unit_grid(3, 3, 3, direction=[[0, 1, 0], [1, 0, 0], [0, 0, 1]]))

    assert_fills_the_unit_box(result)


def test_the_pieces_of_a_grid_divide_as_the_whole_does(device):
    whole = td.uniform_grid((3, 2, 2))
    is_right = whole.positions()[:, 0] > 0
    piece = td.DataSet(td.StructuredTopology((2, 2, 2), (1, 0, 0)), whole.positions()[is_right])

    ours, expected = (
        [data.positions()[list(ids)].tolist() for _, ids in cell_lists(td.tetrahedralize(data))]
        for data in (piece, whole)
    )

    assert ours == expected[5:]


def check_solids(data):
    result = td.tetrahedralize(data)

    assert_fills_the_unit_box(result)
    counts = [PIECES[type] for type, _ in cell_lists(data)]
    assert values_of(result, "index").tolist() == np.repeat(range(data.num_cells), counts).tolist()


def test_mixed_solids_conform(mesh_device):
    check_solids(shuffled(mixed_mesh(4)))


def test_voxels_conform(device):
    check_solids(shuffled(solid_mesh(shapes.Voxel)))


@pytest.mark.parametrize(
    "make",
    [flat_mesh, lambda: flat_mesh(polygons=True), lambda: unit_grid(4, 5)],
    ids=["mesh", "polygons", "image"],
)
def test_faces_give_triangles_wound_as_they_were(device, make):
    result = td.triangulate(make())

    assert_fills_the_unit_box(result)
    assert (normals(result)[:, 2] > 0).all()


OUTLINES = [
    [(0, 0), (2, 1), (0, 2), (1, 1)],
    [(0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (1, 2), (0, 2), (0, 1)],
    [
        (0, 0),
        (5, 0),
        (5, 3),
        (4, 3),
        (4, 1),
        (3, 1),
        (3, 3),
        (2, 3),
        (2, 1),
        (1, 1),
        (1, 3),
        (0, 3),
    ],
    [
        (0, 0),
        (5, 0),
        (5, 5),
        (1, 5),
        (1, 2),
        (3, 2),
        (3, 3),
        (2, 3),
        (2, 4),
        (4, 4),
        (4, 1),
        (0, 1),
    ],
]


@pytest.mark.parametrize("outline", OUTLINES, ids=["dart", "hanging nodes", "comb", "spiral"])
def test_a_polygon_need_not_be_convex(mesh_device, outline):
    size, points = len(outline), np.pad(outline, ((0, 0), (0, 1)))
    types = [shapes.POLYGON, shapes.QUAD][: 1 + (size == 4)]
    cells = [(type, np.roll(range(size), k)) for k in range(size) for type in types]

    result = td.triangulate(mesh_of(cells, points))

    areas = normals(result)[:, 2].reshape(len(cells), size - 2)
    assert areas.min() > 0
    assert (areas.sum(axis=1) == np.cross(points, np.roll(points, -1, axis=0)).sum() / 2).all()


@pytest.mark.parametrize(
    "outline", [[(0, 0), (1, 1), (1, 0), (0, 1), (0, 2)], [(0, 0)] * 5, [(np.nan, 0)] * 5]
)
def test_a_broken_polygon_still_gives_its_triangles(device, outline):
    result = td.triangulate(
        mesh_of([(shapes.POLYGON, range(5))], np.pad(outline, ((0, 0), (0, 1))))
    )

    assert result.topology.validate().num_cells == 3


def test_every_dimension_becomes_its_simplex(device):
    cells = [(shapes.POLY_LINE, (0, 1, 3)), (shapes.PIXEL, range(4)), (shapes.VERTEX, (4,))]
    data = mesh_of([*cells, (shapes.TETRA, (0, 1, 2, 4))], shapes.Voxel._corners)

    assert cell_lists(td.triangulate(data)) == [
        (shapes.LINE, (0, 1)),
        (shapes.LINE, (1, 3)),
        (shapes.TRIANGLE, (0, 1, 3)),
        (shapes.TRIANGLE, (0, 3, 2)),
        (shapes.VERTEX, (4,)),
        (shapes.TETRA, (0, 1, 2, 4)),
    ]
    assert td.tetrahedralize(unit_grid(0, 0, 0)).num_cells == 0


@pytest.mark.parametrize("name", FILES)
def test_each_sample_keeps_vtks_measure(device, name):
    grid = read_vtk(name)
    if grid.GetNumberOfCells() > 40_000:  # VTK takes seconds over more.
        grid.Crop((0, 24, 0, 24, 0, 24))
    data = from_vtk(grid)

    result = td.tetrahedralize(data, fields=[])

    expected = measure(run_vtk(vtkDataSetTriangleFilter, grid))
    # The can's wall is thin and crumpled, so the diagonals of its outer faces matter.
    assert measure(result) == pytest.approx(expected, rel=1e-2 if name == "can.vtu" else 1e-6)
    assert result.num_points == data.num_points
