"""Datasets, topologies, spaces, fields and sets."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from support.dataset.meshes import (
    cell_lists,
    mixed_mesh,
    not_on_opencl,
    to_vtk,
    vtk_values,
    with_fields,
)
from vtkmodules.vtkCommonDataModel import vtkStructuredGrid
from vtkmodules.vtkImagingCore import vtkRTAnalyticSource

import tack
import tack.dataset as td
from tack.algorithms.compaction import flagged, offsets_from
from tack.arrays import CartesianProduct, ConstantArray, CountingArray, UniformCoordinates
from tack.dataset.authoring.carry import Interpolate, Pieces, Same, Take, derive, needs
from tack.dataset.connectivity.incidence import point_corners
from tack.dataset.topology import mixed_topology, uniform_topology

pytestmark = pytest.mark.usefixtures("device")

# --- Grids ---


@pytest.mark.parametrize("dims", [(4, 3, 2), (4, 1, 3), (1, 1, 5), (3, 4), (4,), (1, 1, 1)])
@not_on_opencl
def test_a_grid_has_vtks_cells(dims):
    oracle = vtkStructuredGrid()
    oracle.SetDimensions((*dims, 1, 1)[:3])
    data = td.uniform_grid(dims)
    assert cell_lists(data) == cell_lists(oracle)
    assert data.topology.dimension == oracle.GetDataDimension()
    assert data.topology.point_dims == tuple(n for n in dims if n > 1)


def test_a_huge_grid_stores_nothing_and_widens_its_ids():
    data = td.uniform_grid((2000, 2000, 2000))
    assert (data.num_points, data.num_cells, data.id_dtype) == (2000**3, 1999**3, tack.i64)
    assert isinstance(data.geometry.values, UniformCoordinates)
    with pytest.raises(ValueError, match="cannot number"):
        td.StructuredTopology((2000, 2000, 2000), id_dtype=tack.i32)


def test_positions_bounds_and_origin(device):
    turn = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]
    image = td.uniform_grid((2, 3, 2), (1, 2, 3), (1, 2, 4), turn, unit="m")
    assert image.bounds == (-3, 1, 2, 3, 3, 7)
    image.origin = (1e9, 0, 0)
    assert image.world_positions()[2].tolist() == [1e9 - 1, 2, 3]
    assert (image.bounds[0], image.unit, image.device) == (1e9 - 3, "m", device)
    grid = td.rectilinear_grid([0, 1, 4], z=[2, 3])
    assert isinstance(grid.geometry.values, CartesianProduct)
    assert (grid.num_cells, grid.positions()[5].tolist()) == (2, [4, 0, 3])


def test_empty_datasets_are_valid():
    bare = td.DataSet(td.UnstructuredTopology([], [0], []), [])
    for data in td.uniform_grid((3, 0, 2)), td.rectilinear_grid([]), td.point_cloud([]), bare:
        assert (data.num_points, data.num_cells, data.positions().shape) == (0, 0, (0, 3))
        assert data.bounds == (1, -1) * 3
        assert data.topology.validate().faces().boundary().size == 0
        assert data.topology.edges().num_edges == 0


def test_a_point_cloud_has_a_vertex_at_each_point():
    fields = {"mass": [1.0, 2.0], "id": np.array([7, 8], np.int16), "v": np.eye(2, 3)}
    cloud = td.point_cloud([[0, 0, 0], [1, 2, 3]], fields, origin=(10, 0, 0))
    assert cell_lists(cloud) == [(1, (0,)), (1, (1,))]
    assert [f.values.dtype for f in cloud.fields.values()] == [
        tack.f32,
        tack.i16,
        tack.vec3(tack.f64),
    ]
    assert cloud.world_positions()[1].tolist() == [11, 2, 3]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"extent": (-2, 5, 1, 4, 3, 3), "center": (1, 2, 0), "maximum": 9, "frequency": (3, 5, 7)},
    ],
)
def test_the_wavelet_is_vtks(options):
    source = vtkRTAnalyticSource()
    if options:
        source.SetWholeExtent(*options["extent"])
        source.SetCenter(options["center"])
        source.SetMaximum(options["maximum"])
        for axis, frequency in zip("XYZ", options["frequency"], strict=True):
            getattr(source, f"Set{axis}Freq")(frequency)
    source.Update()
    data, expected = td.wavelet(**options), source.GetOutput()
    values = data.fields["RTData"].values.numpy()
    np.testing.assert_allclose(values, vtk_values(expected, "RTData"), atol=1e-4)
    assert data.bounds == expected.GetBounds()
    assert to_vtk(data).GetExtent() == expected.GetExtent()


def test_a_spaced_wavelet_follows_its_formula():
    data = td.wavelet(3, spacing=0.5, center=(1, 0, 0))
    a = ([1, 0, 0] - data.positions()) / 6
    x, y, z = (a * [60, 30, 40]).T
    expected = 255 * np.exp(-2 * (a * a).sum(1)) + 10 * np.sin(x) + 18 * np.sin(y) + 5 * np.cos(z)
    assert data.bounds == (-1.5, 1.5) * 3
    np.testing.assert_allclose(data.fields["RTData"].values.numpy(), expected, atol=1e-3)


def test_the_tangle_follows_its_formula():
    data = td.tangle((4, 5, 6), dtype=tack.f64)
    q = 6 * data.positions() - 3
    expected = 0.5 + (11.8 + (q**4 - 5 * q**2).sum(axis=1)) / 5
    np.testing.assert_allclose(data.fields["tangle"].values.numpy(), expected, atol=1e-13)
    assert data.bounds == (0, 1) * 3


# --- Topologies ---


@pytest.mark.parametrize(
    ("types", "offsets", "ids", "message"),
    [
        ([5], [0], [0, 1, 2], "need 2 offsets"),
        ([5], [1, 3], [0, 1, 2], "run from 0"),
        ([5], [0, 3], [0, 1, 2, 3], "run from 0"),
        ([5, 5], [0, 4, 3], [0, 1, 2], "not decrease"),
        ([5, 5], [0, 3, 6], [0, 1, 2, 0, 1, 4], "cell 1 has the point id 4"),
        ([5], [0, 3], [0, -1, 2], "point id -1"),
        ([5], [0, 3], [0, 1, 2**32], "point id 4294967296"),
        ([5, 10], [0, 3, 6], [0, 1, 2, 0, 1, 3], "cell 1 is a Tetra"),
        ([7], [0, 2], [0, 1], "at least 3"),
        ([22], [0, 3], [0, 1, 2], "cell type 22"),
        ([261], [0, 3], [0, 1, 2], "cell type 261"),
    ],
)
def test_bad_cells_are_named(types, offsets, ids, message):
    with pytest.raises(ValueError, match=message):
        td.UnstructuredTopology(types, offsets, ids, 4)
    with pytest.raises(ValueError, match=message):
        td.UnstructuredTopology(*map(tack.array, (types, offsets, ids)), 4)


def test_topologies_take_any_kind_of_array():
    ids = tack.array([0, 1, 2, 2, 1, 4], tack.i64)
    shared = td.UnstructuredTopology(ConstantArray(5, 2), CountingArray(3, 0, 3), ids)
    assert shared.validate() is shared
    assert shared.connectivity is ids
    assert (shared.num_points, shared.id_dtype, shared.dimension) == (5, tack.i64, 2)
    assert td.UnstructuredTopology([3], np.array([0, 2]), np.array([0, 1])).id_dtype is tack.i32
    assert td.PolygonalTopology([0, 3], [0, 1, 2], id_dtype=tack.i64).id_dtype is tack.i64
    chain = td.PolylineTopology([0, 3], [0, 1, 2])
    assert (chain.dimension, chain.reference_cells, shared.reference_cells) == (1, False, True)
    assert chain.line_offsets.numpy().tolist() == [0, 3]


BOX = td.uniform_grid((3, 2, 2))
OTHER = td.Field(td.H1(td.uniform_grid((3, 2, 2))), CountingArray(12))


@pytest.mark.parametrize(
    ("error", "message", "make"),
    [
        (ValueError, "at least 2", lambda: td.StructuredTopology((3, 1))),
        (ValueError, "one to three", lambda: td.uniform_grid((2, 2, 2, 2))),
        (ValueError, "finite", lambda: td.uniform_grid((2,), spacing=(np.nan, 1, 1))),
        (ValueError, "at least 2 points", lambda: td.PolylineTopology([0, 1], [0])),
        (TypeError, "integers", lambda: td.PolylineTopology([0, 2], [0.5, 1])),
        (TypeError, "f32 or f64", lambda: td.uniform_grid((2,), dtype=tack.i32)),
        (TypeError, r"\(n, 3\)", lambda: td.DataSet(BOX.topology, np.zeros((12, 2)))),
        (TypeError, "3-vectors", lambda: td.DataSet(BOX.topology, tack.zeros(12, tack.vec2()))),
        (ValueError, "12 points", lambda: td.DataSet(BOX.topology, np.zeros((11, 3)))),
        (ValueError, "another", lambda: td.DataSet(BOX.topology, BOX.geometry, {"u": OTHER})),
        (ValueError, "three finite", lambda: td.point_cloud([], origin=(1, 2))),
        (TypeError, "tack.array", lambda: td.Field(td.H1(BOX), np.zeros(12))),
        (ValueError, "needs 2 values", lambda: td.Field(td.Constant(BOX), tack.zeros(12))),
        (ValueError, r"tack.vec\(3\)", lambda: td.Field(td.H1(BOX), tack.zeros((12, 3)))),
        (TypeError, "must be a Field", lambda: BOX.fields.update(u=tack.zeros(12))),
        (NotImplementedError, "order 2", lambda: td.H1(BOX, 2)),
        (NotImplementedError, "order 3", lambda: td.L2(BOX, order=3)),
        (ValueError, "on must be", lambda: td.Values(BOX, "corners")),
        (ValueError, "orientation", lambda: td.Values(BOX, "points", oriented=True)),
        (ValueError, "id 2 is outside", lambda: td.Set(BOX, "cells", [0, 2])),
        (ValueError, "id -1 is outside", lambda: td.Set(BOX, "cells", tack.array([-1]))),
        (TypeError, "integers", lambda: td.Set(BOX, "cells", [True, False])),
        (ValueError, "as many flags", lambda: td.Set.from_flags(BOX, "cells", [1])),
        (ValueError, "needs 2", lambda: setattr(BOX, "ghosts", td.Ghosts(cells=[0]))),
        (NotImplementedError, "no faces", lambda: td.uniform_grid((3,)).topology.faces()),
        (ValueError, "positive", lambda: td.wavelet(standard_deviation=0)),
        (ValueError, "extent", lambda: td.wavelet(-1)),
        (ValueError, "three counts", lambda: td.tangle((4, 4))),
    ],
)
def test_refusals(error, message, make):
    with BOX.device, pytest.raises(error, match=message):
        make()


# --- Spaces, fields and sets ---


def test_equal_spaces_are_one_object():
    assert td.H1(BOX) is td.H1(BOX.topology, order=1)
    assert td.Values(BOX, "faces") is not td.Values(BOX, "faces", oriented=True)
    spaces = td.H1(BOX), td.Constant(BOX), td.L2(BOX), td.L2(BOX, 0), td.Values(BOX, "edges")
    assert [space.size for space in spaces] == [12, 2, 16, 2, 20]
    assert [space.interpolated for space in spaces] == [True] * 4 + [False]
    assert td.L2(BOX).offsets.numpy().tolist() == [0, 8, 16]


def test_one_name_lives_in_two_spaces():
    data = td.uniform_grid((3, 2))
    on_points, on_cells = (
        td.Field(s, tack.zeros(s.size)) for s in (td.H1(data), td.Constant(data))
    )
    data.fields["p"] = on_cells
    data.fields["p"] = on_points
    assert dict(data.fields) == {"p": on_points}
    data.fields["p", td.Constant] = on_cells
    assert data.fields["p", td.H1] is on_points
    assert data.fields["p", td.Constant(data)] is on_cells
    assert list(data.fields) == [("p", td.H1(data)), ("p", td.Constant(data))]
    assert "p" in data.fields and ("p", td.L2) not in data.fields
    with pytest.raises(KeyError, match="H1 and Constant"):
        data.fields["p"]
    with pytest.raises(ValueError, match="not in"):
        data.fields["q", td.Constant] = on_points
    del data.fields["p", td.H1]
    assert data.fields["p"] is on_cells
    assert "6 points, 2 cells (Quad)" in repr(data) and "'p'" in repr(data)


def test_sets_are_sorted_and_unique():
    data = td.uniform_grid((3, 3))
    sets = [td.Set(data, "points", ids) for ids in ([7, 2, 7], tack.array([7, 2, 7]), {2, 7})]
    for each in [*sets, td.Set.from_flags(data, "points", np.isin(range(9), [2, 7]))]:
        assert (each.on, len(each), each.ids.numpy().tolist()) == ("points", 2, [2, 7])
        assert np.flatnonzero(each.flags().numpy()).tolist() == [2, 7]


def test_a_dataset_moves_with_all_its_parts(device):
    for data in mixed_mesh(2), with_fields(td.rectilinear_grid([0, 1], [0, 2, 3])):
        data.sets["first"] = td.Set(data, "cells", [0])
        data.ghosts, data.time = td.Ghosts(cells=np.ones(data.num_cells)), 2.0
        assert data.to_device(device) is data
        copy = data.to_device("cpu").to_device(device)
        assert type(copy.geometry.values) is type(data.geometry.values)
        assert cell_lists(copy) == cell_lists(data)
        assert (copy.positions() == data.positions()).all()
        assert (copy.fields["flow"].values.numpy() == data.fields["flow"].values.numpy()).all()
        assert (len(copy.sets["first"]), copy.time, copy.ghosts.cells[0]) == (1, 2.0, 1)
    if device is not tack.device("cpu"):
        with pytest.raises(ValueError, match="different devices"):
            td.Field(td.H1(data), tack.zeros(data.num_points, device="cpu"))


@not_on_opencl
def test_a_dataset_can_be_pickled():
    for data in mixed_mesh(2), td.wavelet(1):
        copy = pickle.loads(pickle.dumps(data))
        assert cell_lists(copy) == cell_lists(data)
        assert copy.geometry.space is td.H1(copy)
        assert [*copy.fields] == [*data.fields]


@not_on_opencl
def test_dropping_a_dataset_frees_it_at_once():
    data = mixed_mesh(2)
    data.topology.faces()
    td.connected_components(data)
    gc.collect()
    gc.disable()
    try:
        result = td.merge_points(data)
        alive = [weakref.ref(each.topology) for each in (data, result)]
        del data, result
        assert [each() for each in alive] == [None, None]
    finally:
        gc.enable()


# --- What filters share ---


@pytest.mark.parametrize("count", [0, 1, 1024, 70_001])
def test_compaction(count):
    flags = np.random.default_rng(count).integers(0, 3, count, np.uint8)
    assert (flagged(tack.array(flags)).numpy() == np.flatnonzero(flags)).all()


def test_offsets_widen_rather_than_wrap():
    offsets, total = offsets_from(tack.full(20_000, 2**18))
    assert (offsets.dtype, total, offsets[-2]) == (tack.i64, 20_000 * 2**18, 19_999 * 2**18)


@not_on_opencl
def test_the_corners_at_each_point():
    for data in mixed_mesh(2), td.uniform_grid((3, 2, 3)):
        offsets, cells, corners = (each.numpy().tolist() for each in point_corners(data.topology))
        found = [
            (p, c, j) for c, (_, ids) in enumerate(cell_lists(data)) for j, p in enumerate(ids)
        ]
        points = np.repeat(range(data.num_points), np.diff(offsets)).tolist()
        assert list(zip(points, cells, corners, strict=True)) == sorted(found)


@not_on_opencl
def test_what_follows_cells_and_points():
    data = with_fields(td.uniform_grid((4,), unit="m"))
    data.fields["corners"] = td.Field(td.L2(data), tack.arange(6.0), unit="K")
    data.fields["count"] = td.Field(td.H1(data), tack.arange(4))
    data.sets.update(last=td.Set(data, "cells", [2]), end=td.Set(data, "points", [3]))
    data.ghosts, data.global_ids = td.Ghosts([0, 0, 1]), td.GlobalIds([5, 6, 7])
    assert needs(data, "wave", "cells") and not needs(td.wavelet(1), None, "cells")

    line = mixed_topology(*map(tack.array, ([3], [0, 2], [0, 1])), 2)
    whole = derive(data, line, points=Take(tack.array([2, 3])), cells=Take(tack.array([2])))
    assert list(whole.fields) == list(data.fields)
    assert whole.fields["corners"].values.numpy().tolist() == [4, 5]
    assert (whole.fields["corners"].unit, whole.unit) == ("K", "m")
    assert [each.ids.numpy().tolist() for each in whole.sets.values()] == [[0], [1]]
    assert (whole.ghosts.cells[0], whole.global_ids.cells[0]) == (1, 7)

    between = Interpolate(tack.array([[2, 3]] * 2, tack.vec2(tack.i32)), tack.array([0.25, 1.0]))
    ends = uniform_topology(td.shapes.Vertex, tack.array([0, 1]), 2)
    cut = derive(data, ends, points=between, cells=Pieces(tack.array([2, 2])))
    assert list(cut.fields) == ["linear", "wave", "flow", "index", "count"]
    assert cut.fields["count"].values.numpy().tolist() == [2, 3]
    assert (
        cut.positions()[:, 0].tolist() == cut.fields["linear"].values.numpy().tolist() == [2.25, 3]
    )
    assert (list(cut.sets), len(cut.sets["last"]), cut.global_ids) == (["last"], 2, None)
    with pytest.raises(KeyError, match="no field 'heat'"):
        derive(data, data.topology, points=Same(), cells=Same(), fields=["wave", "heat"])
