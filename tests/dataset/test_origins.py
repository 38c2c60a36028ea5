"""Positions keep their digits: by their type, and by an origin where f32 is far from zero."""

import numpy as np
import pytest
from support.dataset.meshes import not_on_opencl

import tack
import tack.dataset as td
from tack.runtime.dispatch import backend_of

pytestmark = pytest.mark.usefixtures("mesh_device")

CORNER = np.array([431_207.3, 6_712_344.7, 310.0])
AXES = [CORNER[k] + 0.2 * np.arange(n) for k, n in enumerate((3, 5, 2))]
POINTS = np.stack(np.meshgrid(*AXES[::-1], indexing="ij")[::-1], axis=-1).reshape(-1, 3)
MESHES = {
    "image": lambda **x: td.uniform_grid((3, 5, 2), CORNER, (0.2, 0.2, 0.2), **x),
    "rectilinear": lambda **x: td.rectilinear_grid(*AXES, **x),
    "curvilinear": lambda **x: td.DataSet(td.StructuredTopology((3, 5, 2)), POINTS, **x),
    "cloud": lambda **x: td.point_cloud(POINTS, **x),
}


@pytest.mark.parametrize("kind", MESHES)
def test_f32_far_from_zero_gets_an_origin(kind):
    data = MESHES[kind](dtype=tack.f32)
    assert data.dtype is tack.f32
    np.testing.assert_allclose(data.world_positions(), POINTS, rtol=0, atol=1e-6)


@pytest.mark.parametrize("kind", ["rectilinear", "curvilinear", "cloud"])
def test_host_doubles_stay_doubles(kind):
    np.testing.assert_array_equal(MESHES[kind]().world_positions(), POINTS, strict=True)


def test_lists_and_singles_are_f32_and_near_zero_have_no_origin():
    topology = td.StructuredTopology((2,))
    for points in (
        [[0, 0, 0], [1.5, 0, 0]],
        np.eye(2, 3, dtype=np.float32),
        np.eye(2, 3, dtype=int),
    ):
        data = td.DataSet(topology, points)
        assert (data.dtype, data.origin) == (tack.f32, (0, 0, 0))


def test_an_origin_that_is_given_stays():
    assert MESHES["curvilinear"](dtype=tack.f32, origin=(0, 0, 0)).origin == (0, 0, 0)


def test_without_f64_narrowing_must_be_asked_for(mesh_device, monkeypatch):
    monkeypatch.setattr(type(backend_of(mesh_device)), "supports_f64", False)
    with pytest.raises(TypeError, match=r"has no f64.*dtype=tack.f32"):
        td.point_cloud(POINTS)
    assert td.point_cloud(POINTS, {"m": np.ones(30)}, dtype=tack.f32).num_points == 30


def test_a_far_cloud_counts_from_the_floor_of_its_corner_and_takes_units():
    cloud = td.point_cloud(POINTS, {"m": np.ones(30)}, unit="m", units={"m": "kg"})
    assert cloud.origin == (431_207, 6_712_344, 310)
    assert (cloud.unit, cloud.fields["m"].unit) == ("m", "kg")
    with pytest.raises(KeyError, match="'mass'"):
        td.point_cloud(POINTS, units={"mass": "kg"})


@pytest.mark.parametrize("kind", MESHES)
def test_rebasing_keeps_the_place_the_kind_and_the_parts(kind):
    data = MESHES[kind](dtype=tack.f32)
    data.fields["ids"], data.sets["first"] = td.point_ids(data), td.Set(data, "points", [0])
    data.time = 3.0
    moved = data.rebased(CORNER)
    assert moved.origin == tuple(CORNER)
    np.testing.assert_allclose(moved.positions(), POINTS - CORNER, rtol=0, atol=1e-6)
    assert type(moved.geometry.values) is type(data.geometry.values)
    assert (list(moved.fields), list(moved.sets), moved.time) == (["ids"], ["first"], 3.0)


@not_on_opencl
def test_rebasing_a_piece_of_an_image():
    piece = td.split(td.wavelet(2), 2)[1]
    np.testing.assert_array_equal(piece.rebased((1, 2, 3)).world_positions(), piece.positions())


@not_on_opencl
def test_pyvistas_points_are_an_array():
    points = pytest.importorskip("pyvista").Sphere(radius=2).points
    assert td.point_cloud(points).num_points == len(points)
    assert td.probe(td.wavelet(3), points).fields["valid"].values.numpy().all()


@not_on_opencl
def test_pieces_with_origins_of_their_own_still_make_one_mesh():
    grids = [
        td.uniform_grid((3, 3, 3), CORNER + np.array([0.4 * k, 0, 0]), (0.2,) * 3) for k in range(2)
    ]
    assert grids[0].origin != grids[1].origin
    for grid in grids:
        east = tack.array(grid.world_positions()[:, 0] - CORNER[0], tack.f32)
        grid.fields["east"] = td.Field(td.H1(grid), east)
        grid.fields["wind"] = td.gradients(grid, "east", at="points")
    pieces, point = td.PartitionedDataSet(grids), CORNER + np.array([0.7, 0.1, 0.1])
    whole = td.merge_pieces(pieces)
    assert whole.topology.point_dims == (5, 3, 3)
    np.testing.assert_allclose(whole.world_positions()[-1] - CORNER, [0.8, 0.4, 0.4], atol=1e-6)
    assert td.probe(pieces, [point]).fields["east"].values.numpy() == pytest.approx([0.7])
    end = td.advect(pieces, "wind", [CORNER + 0.1], 0.1, 6).world_positions()
    np.testing.assert_allclose(end, [point], rtol=0, atol=1e-5)
