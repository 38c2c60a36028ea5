"""CellLocator and probe, against vtkProbeFilter and fields whose values are known."""

import gc
import weakref

import numpy as np
import pytest
from support.dataset.analysis import assert_close, field, sample, values, with_ids
from support.dataset.meshes import (
    FILES,
    cell_lists,
    flat_mesh,
    mesh_of,
    mixed_mesh,
    not_on_opencl,
    run_vtk,
    solid_mesh,
    to_vtk,
    vtk_values,
    with_fields,
)
from vtkmodules.vtkCommonDataModel import vtkStaticCellLocator
from vtkmodules.vtkFiltersCore import vtkProbeFilter

import tack
import tack.dataset as td
from tack.dataset import shapes

pytestmark = pytest.mark.usefixtures("mesh_device")

SLOPE = [1, 2, 3]  # Of the field "linear".
TILT = np.array([[0.6, -0.8, 0], [0.48, 0.36, -0.8], [0.64, 0.48, 0.6]])


def scattered(count=500, low=0.0, high=1.0):
    return np.random.default_rng(0).uniform(low, high, (count, 3))


def cells_at(data, points, **options):
    return td.CellLocator(data, **options).find(points).cells.numpy().tolist()


def vtk_probe(data, points):
    cloud = td.point_cloud(points, dtype=tack.f64)
    return run_vtk(
        vtkProbeFilter, cloud, SourceData=to_vtk(data), CellLocator=vtkStaticCellLocator()
    )


@not_on_opencl
@pytest.mark.parametrize(
    "name", [name for name in FILES if name not in ("VTKCellTypes.vtk", "disk_out_ref_surface.vtp")]
)
def test_a_file_is_probed_as_vtk_probes_it(name):
    data = with_ids(sample(name))
    floats = (each for each in sample(name).fields.values() if each.values.numpy().ndim == 1)
    first = next(floats)
    data.fields["u"] = field(first.space, first.values.numpy())
    low, high = np.reshape(data.bounds, (3, 2)).T
    points = low + (high - low) * scattered(2000, -0.05, 1.05)
    ours, theirs = td.probe(data, points, ["u", "cell"]), vtk_probe(data, points)
    valid, expected = values(ours, "valid"), vtk_values(theirs, "vtkValidPointMask")
    # The two may disagree within their tolerances of a cell's boundary.
    for point in points[valid != expected]:
        around = point + 1e-3 * (high - low).max() * np.vstack([np.identity(3), -np.identity(3)])
        assert 0 < values(td.probe(data, around, []), "valid").sum() < 6
    same = (valid & expected) == 1
    assert same.sum() > 50
    is_alike = values(ours, "cell") == vtk_values(theirs, "cell")
    assert is_alike[same].mean() > 0.95
    assert_close(values(ours, "u")[same & is_alike], vtk_values(theirs, "u")[same & is_alike], 1e-4)
    assert not values(ours, "u")[valid == 0].any()


@not_on_opencl
def test_a_mixed_mesh_is_probed_as_vtk_probes_it():
    data, points = mixed_mesh(), scattered()
    ours, theirs = td.probe(data, points, ["wave", "linear"]), vtk_probe(data, points)
    is_alike = cells_at(data, points) == vtk_values(theirs, "index")
    # VTK settles for the first cell that is near, or a wedge that is short of the point.
    assert is_alike.mean() > 0.95
    assert_close(values(ours, "wave")[is_alike], vtk_values(theirs, "wave")[is_alike], 1e-4)
    assert_close(values(ours, "linear"), points @ SLOPE)
    assert list(ours.fields) == ["wave", "linear", "valid"]
    assert cell_lists(ours) == [(shapes.VERTEX, (k,)) for k in range(len(points))]


@not_on_opencl
@pytest.mark.parametrize("options", [{}, {"levels": 1}, {"density": 0.01}, {"density": 20}])
def test_the_lowest_cell_at_a_point_wins(options):
    data = mixed_mesh()
    lowest = {
        p: cell for cell, (_, ids) in reversed(list(enumerate(cell_lists(data)))) for p in ids
    }
    assert cells_at(data, data, **options) == [lowest[p] for p in range(data.num_points)]


def test_parametric_coordinates_are_found():
    data = solid_mesh(shapes.Hexahedron)
    pcs, corners = scattered(data.num_cells, 0.01, 0.99), np.array(shapes.Hexahedron._corners)
    weights = np.where(corners, pcs[:, None], 1 - pcs[:, None]).prod(axis=2)
    points = np.einsum("cj,cjx->cx", weights, data.positions()[[i for _, i in cell_lists(data)]])
    found = td.CellLocator(data).find(points)
    assert (found.cells.numpy().tolist(), found.tets) == (list(range(data.num_cells)), None)
    assert_close(found.pcs.numpy(), pcs)


GRIDS = {
    "image": lambda: td.uniform_grid((4, 3, 5), (1, 2, 3), (0.1, -0.3, 0.7), TILT),
    "flat image": lambda: td.uniform_grid((4, 1, 5), (1, 2, 3), (0.1, 0, 0.7)),
    "rectilinear": lambda: td.rectilinear_grid([0, 1, 3, 7], [2, 1.5, -1], [0.1, 0.2]),
    "flat rectilinear": lambda: td.rectilinear_grid([3], [2, 1.5, -1], [0.1, 0.2, 0.7]),
    "folded": lambda: td.rectilinear_grid([0, 2, 1, 3], [0, 1], [0, 1]),
}


@not_on_opencl
@pytest.mark.parametrize("kind", GRIDS)
def test_a_grid_is_searched_as_its_stored_copy_is(kind):
    grid = with_fields(GRIDS[kind]())
    copy, corners = td.extract_cells(grid, range(grid.num_cells)), grid.positions()
    a, b = np.random.default_rng(0).choice(corners, (2, 300))
    points = np.vstack([corners, a + 1.3 * scattered(300)[:, :1] * (b - a), [[np.nan, 0, 0]]])
    cells = cells_at(grid, points)
    assert cells == cells_at(copy, points)
    is_found = np.array(cells) >= 0
    assert 200 < is_found.sum() < len(points) - 1
    linear = values(td.probe(grid, points, "linear"), "linear")
    assert_close(linear[is_found], points[is_found] @ SLOPE)


@not_on_opencl
def test_a_point_may_miss_by_a_thousandth_of_the_diagonal():
    near = [(0.5, 0.5, -0.0017), (0.5, 0.5, -0.0018), (1.001, 1.001, 0.5), (np.inf, 0, 0)]
    cube = td.uniform_grid((2, 2, 2))
    assert cells_at(cube, near) == cells_at(td.extract_cells(cube, [0]), near) == [0, -1, 0, -1]
    # Along the edges of this sliver, the way back to it is a hundred times as far.
    sliver = mesh_of([(shapes.TETRA, range(4))], [(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0.01)])
    assert cells_at(sliver, [(0.3, 0.3, -0.0013), (0.3, 0.3, -0.0015)]) == [0, -1]


@not_on_opencl
@pytest.mark.parametrize("polygons", [False, True])
def test_a_surface_is_probed_on_itself_only(polygons):
    data = td.transform(flat_mesh(polygons=polygons), np.column_stack([TILT, [0, 0, 0]]))
    flat = scattered() * [1, 1, 0]
    probed = td.probe(data, np.vstack([flat, flat + np.array([0, 0, 0.01])]) @ TILT.T, "linear")
    assert values(probed, "valid").tolist() == [1] * len(flat) + [0] * len(flat)
    assert_close(values(probed, "linear")[: len(flat)], flat @ SLOPE)


@not_on_opencl
@pytest.mark.parametrize("name", ["VTKCellTypes.vtk", "disk_out_ref_surface.vtp"])
def test_cells_of_every_dimension_are_found(name):
    data = sample(name)
    data = td.DataSet(data.topology, data.geometry, {"position": data.geometry})
    centres = td.cell_centers(data).values
    probed = td.probe(data, centres)
    assert values(probed, "valid").all()
    assert_close(values(probed, "position"), centres.numpy())


@not_on_opencl
def test_graded_and_slanted_cells_are_found():
    ticks = np.geomspace(1e-6, 1, 30)
    graded = td.extract_cells(td.rectilinear_grid(ticks, ticks, ticks[::6]), range(29 * 29 * 4))
    assert cells_at(graded, td.cell_centers(graded).values) == list(range(graded.num_cells))
    angles = np.linspace(0, 6, 3001)
    rim = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    fan = mesh_of([(shapes.TRIANGLE, (0, k, k + 1)) for k in range(1, len(rim))], [(0, 0, 0), *rim])
    assert cells_at(fan, td.cell_centers(fan).values) == list(range(fan.num_cells))


def test_integers_are_rounded():
    line = td.uniform_grid((2,))
    line.fields["byte"] = field(td.H1(line), [255, 0], tack.u8)
    line.fields["large"] = field(td.H1(line), [2**40 + 1, 2**40 + 11], tack.i64)
    probed = td.probe(line, [(-0.0009, 0, 0), (0.26, 0, 0), (1.0009, 0, 0), (2, 0, 0)])
    assert values(probed, "byte").tolist() == [255, 189, 0, 0]
    assert values(probed, "large").tolist() == [2**40 + 1, 2**40 + 4, 2**40 + 11, 0]
    assert values(probed, "valid").dtype == np.int32


@not_on_opencl
def test_a_dataset_is_probed_in_world_coordinates_and_left_alone():
    data = with_fields(td.uniform_grid((3, 3, 3)))
    data.origin = (1e8, 0, 0)
    data.fields["linear", td.Constant] = field(td.Constant(data), np.arange(8))
    where = with_ids(td.uniform_grid((2, 2), spacing=(0.25, 0.25)))
    where.origin = (1e8 + 0.125, 1, 1)
    expected = (where.world_positions() - data.origin) @ SLOPE
    for points in (where, where.world_positions()):
        probed = td.probe(data, points, "linear")
        assert_close(values(probed, "linear"), expected)
        np.testing.assert_array_equal(probed.world_positions(), where.world_positions())
    probed = td.probe(data, where, ("linear", td.Constant))
    assert values(probed, "linear").tolist() == [0, 0, 2, 2]
    assert probed.topology is where.topology
    assert list(probed.fields) == ["point", "cell", "linear", "valid"]
    assert list(where.fields) == ["point", "cell"]


@not_on_opencl
def test_nothing_is_found_in_nothing():
    data = solid_mesh(shapes.Hexahedron)
    assert td.probe(data, [], "wave").num_points == 0
    assert values(td.probe(td.extract_cells(data, []), [(0, 0, 0)], "wave"), "valid").tolist() == [
        0
    ]
    broken = data.positions()
    broken[0] = np.nan
    data.geometry = broken
    assert cells_at(data, [(0.1, 0.1, 0.1), (0.9, 0.9, 0.9)]) == [-1, 26]


@tack.kernel
def shift(positions):
    for p in range(len(positions)):
        positions[p].x += 10.0


def test_a_locator_goes_stale_when_the_positions_are_written():
    data, points = solid_mesh(shapes.Hexahedron), [(0.5, 0.5, 0.5), (10.5, 0.5, 0.5)]
    locator = td.CellLocator(data)
    assert locator.serves(data)
    assert values(td.probe(data, points, [], locator), "valid").tolist() == [1, 0]
    assert values(td.probe(data, points, []), "valid").tolist() == [1, 0]
    kept = data._kept[td.CellLocator]
    td.probe(data, points, [])
    assert data._kept[td.CellLocator] is kept

    shift(data.geometry.values)
    assert not locator.serves(data)
    assert values(td.probe(data, points, []), "valid").tolist() == [0, 1]
    for call in (lambda: td.probe(data, points, locator=locator), lambda: locator.find(points)):
        with pytest.raises(ValueError, match="stale"):
            call()
    with pytest.raises(ValueError, match="another mesh"):
        td.probe(solid_mesh(shapes.Hexahedron), points, locator=locator)


@not_on_opencl
def test_a_mesh_is_freed_with_its_locator():
    data = solid_mesh(shapes.Hexahedron)
    td.probe(data, [(0.5, 0.5, 0.5)], "wave")
    gc.disable()
    try:
        reference = weakref.ref(data)
        del data
        assert reference() is None
    finally:
        gc.enable()


@not_on_opencl
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda d: td.CellLocator(d, density=0), ValueError, "density"),
        (lambda d: td.CellLocator(d, levels=3), ValueError, "levels"),
        (lambda d: td.probe(d, [(0, 0)]), TypeError, r"\(n, 3\)"),
        (lambda d: td.probe(d, tack.zeros(3)), TypeError, "3-vectors"),
        (lambda d: td.probe(d, d, "absent"), KeyError, "absent"),
        (lambda d: td.probe(d, d, locator=d), TypeError, "CellLocator"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(td.uniform_grid((2, 2, 2)))
