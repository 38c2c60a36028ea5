"""Advection and the lines that are built on it, in flows whose paths are known."""

import types

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.dataset.analysis import assert_close, field, values
from support.dataset.meshes import cell_lists, not_on_opencl

import tack
import tack.dataset as td
from tack.dataset import ParticleStatus as Status

pytestmark = pytest.mark.usefixtures("mesh_device")

MOVED = Status.SUCCESS | Status.TOOK_ANY_STEPS


def step(time, velocity, count=5, origin=(0, 0, 0)):
    """The cube from -5 to 5. `velocity` is a vector, or a function of x and y."""
    data = td.uniform_grid([count] * 3, np.subtract(-5, origin), [10 / (count - 1)] * 3)
    data.time, data.origin = time, origin
    x, y, _ = data.world_positions().T
    parts = velocity(x, y) if callable(velocity) else velocity
    data.fields["v"] = field(td.H1(data), np.stack([part + 0 * x for part in parts], axis=1))
    return data


def lines(data):
    return [data.world_positions()[list(ids)] for _, ids in cell_lists(data)]


def test_a_particle_speeds_up_with_a_flow_that_is_overwritten_in_place():
    data, advection = step(None, (0, 0, 0)), td.Advection("v", [(-4, 0, 0)])
    for time in range(6):
        data.time = time
        tack.copyto(data.fields["v"].values, [0.5 + 0.1 * time, 0, 0])
        cloud = advection.update(data)
    assert_close(cloud.positions(), [(-0.25, 0, 0)])
    assert_close(values(cloud, "v"), [(1, 0, 0)])
    assert {name: values(cloud, name)[0] for name in list(cloud.fields)[:-1]} == {
        "seed": 0, "source": 0, "release": 0, "time": 5, "status": MOVED,
    }  # fmt: skip


@not_on_opencl
@pytest.mark.parametrize(("integrator", "step_size"), [("rk4", 0.05), ("rk45", None)])
def test_a_rotation_spins_up_from_rest(integrator, step_size):
    advection = td.Advection("v", [(2, 0, 0)], integrator, step_size)
    for t in (0, 0.5, 2):
        cloud = advection.update(step(t, lambda x, y, t=t: (-t * y, t * x, 0)))
    assert_close(cloud.positions(), [(2 * np.cos(2), 2 * np.sin(2), 0)])


@not_on_opencl
@pytest.mark.parametrize(("step_size", "substeps"), [(None, 1), (5, 1), (0.25, 4), (0.3, 4)])
def test_the_step_size_caps_the_substeps(step_size, substeps):
    advection = td.Advection("v", [(1, 0, 0)], "euler", step_size)
    for time in (0, 1):
        cloud = advection.update(step(time, lambda x, y: (x, 0, 0)))
    assert_close(cloud.positions()[0, 0], (1 + 1 / substeps) ** substeps)


@not_on_opencl
def test_large_times_lose_no_digits():
    times, advection = 1e9 + 0.001 * np.arange(5), td.Advection("v", [(0, 0, 0)])
    advection.inject([(0, 1, 0)], times[1] + 0.0005)
    for time in times:
        cloud = advection.update(step(time, (1000, 0, 0)))
    releases = np.array([times[0], times[1] + 0.0005])
    assert values(cloud, "release").tolist() == releases.tolist()
    assert_close(cloud.positions()[:, 0], 1000 * (times[-1] - releases))


def test_the_mesh_and_its_origin_may_change():
    advection = td.Advection("v", [(1, 0, 0), (4.5, 0, 0)], step_size=0.05)
    for t, count, origin in ((0, 5, (0, 0, 0)), (0.5, 3, (7, -2, 1)), (1, 6, (-3, 0, 0))):
        cloud = advection.update(step(t, lambda x, y, t=t: (t * x, 0, 0), count, origin))
    assert_close(cloud.world_positions(), [(np.exp(0.5), 0, 0), (5, 0, 0)])
    assert_close(values(cloud, "time"), [1, np.sqrt(2 * np.log(5 / 4.5))], 1e-4)


@not_on_opencl
def test_a_mesh_may_be_moved_in_place():
    data, advection = step(0, lambda x, y: (0, x, 0)), td.Advection("v", [(2, 0, 0), (-4.5, 0, 0)])
    advection.update(data)
    frame = data.geometry.values.frame
    tack.copyto(frame, [(-4, -5, -5), *frame.numpy()[1:]])
    data.time = 1
    cloud = advection.update(data)
    assert_close(cloud.positions(), [(2, 1.5, 0), (-4.5, 0, 0)])
    assert values(cloud, "status").tolist() == [MOVED, Status.SUCCESS | Status.SPATIAL_BOUNDS]


@not_on_opencl
def test_particles_are_injected_and_leavers_stay():
    advection = td.Advection("v", [(4.5, 0, 0), (9, 0, 0)], fields=())
    advection.update(step(0, (1, 0, 0)))
    advection.inject([(0, 3, 0)], 2.5)
    advection.inject(td.point_cloud([(0, 1, 0), (0, 2, 0)]))
    with pytest.raises(ValueError, match="before the last step"):
        advection.inject([(0, 0, 0)], -1)
    assert advection.update(step(2, (1, 0, 0))).num_points == 4
    advection.update(step(3, (1, 0, 0)))
    cloud = advection.update(step(4, (-3, 0, 0)))
    assert_close(cloud.positions()[:, 0], [5, 9, 2, 2, -0.5])
    assert values(cloud, "seed").tolist() == [0, 1, 3, 4, 2]
    assert values(cloud, "source").tolist() == [0, 1, 0, 1, 0]
    assert values(cloud, "release").tolist() == [0, 0, 0, 0, 2.5]
    assert_close(values(cloud, "time"), [0.5, 0, 4, 4, 4])
    assert values(cloud, "status").tolist() == [MOVED | 4, 4, MOVED, MOVED, MOVED]


@not_on_opencl
@pytest.mark.parametrize("kind", [td.Advection, td.Pathlines, td.Streaklines])
def test_a_step_that_is_refused_changes_nothing(kind):
    tracer, flat = kind("v", [(0, 0, 0)], step_size=0.5), step(2, (1, 0, 0))
    flat.fields["v"] = td.point_ids(flat)
    tracer.update(step(1, (1, 0, 0)))
    ranks = td.PartitionedDataSet([step(2, (1, 0, 0))])
    ranks.world = types.SimpleNamespace(size=2)
    for bad, error, message in (
        (step(None, (9, 0, 0)), ValueError, "no time"),
        (step(0.5, (9, 0, 0)), ValueError, "must increase"),
        (step(1e9, (9, 0, 0)), ValueError, "substeps"),
        (flat, TypeError, "3-vectors"),
        (ranks, NotImplementedError, f"{kind.__name__} does not follow"),
    ):
        with pytest.raises(error, match=message):
            tracer.update(bad)
    result = tracer.update(step(3, (1, 0, 0)))
    assert_close(np.sort(result.positions()[:, 0]), [2] if kind is td.Advection else [0, 2])
    assert kind("v", []).update(step(0, (1, 0, 0))).num_points == 0


@not_on_opencl
def test_bad_arguments_are_refused_at_once():
    for error, message, call in (
        (ValueError, "integrator", lambda: td.Advection("v", integrator="rk2")),
        (ValueError, "step_size", lambda: td.Advection("v", step_size=0)),
        (TypeError, "one step", lambda: td.Advection(step(0, (1, 0, 0)).fields["v"])),
        (TypeError, r"\(n, 3\)", lambda: td.Pathlines("v", [1, 2])),
        (TypeError, "3-vectors", lambda: td.Pathlines("v", tack.zeros(3))),
        (ValueError, "releases", lambda: td.Streaklines("v", [], 0)),
        (ValueError, "finite", lambda: td.Advection("v").inject([], np.inf)),
    ):
        with pytest.raises(error, match=message):
            call()


@not_on_opencl
def test_without_f64_times_that_f32_confuses_are_refused(monkeypatch):
    monkeypatch.setattr("tack.dataset.temporal.advection.widest_real", lambda _: tack.f32)
    advection = td.Advection("v", [(0, 0, 0)])
    advection.update(step(1e9, (1, 0, 0)))
    with pytest.raises(ValueError, match="no f64"):
        advection.update(step(1e9 + 1, (1, 0, 0)))


@not_on_opencl
def test_particles_cross_between_pieces():
    advection = td.Advection("v", [(-4, -3, 0)])
    for time in (0, 2, 4):
        cloud = advection.update(td.split(step(time, (time, 1, 0)), 4))
    assert_close(cloud.positions(), [(4, 1, 0)])


@not_on_opencl
def test_a_collection_is_a_step():
    advection = td.Advection("v", [(-4, -3, 0)])
    for time in (0, 2, 4):
        blocks = td.Collection({"fluid": step(None, (time, 1, 0)), "wall": td.uniform_grid((2, 2))})
        blocks.time = time
        cloud = advection.update(blocks)
    assert_close(cloud.positions(), [(4, 1, 0)])
    assert cloud.time == 4


def test_pathlines_join_the_places_of_each_particle_that_moves():
    tracer = td.Pathlines("v", [(0, 1, 0), (0, 0, 0), (9, 0, 0), (2, 2, 0)])
    assert tracer.update(step(0, lambda x, y: (y, 0, 0))).num_cells == 0
    for time in (1, 2, 3):
        paths = tracer.update(step(time, lambda x, y: (y, 0, 0)))
    assert isinstance(paths.topology, td.PolylineTopology)
    first, last = lines(paths)
    assert_close(first, [(k, 1, 0) for k in range(4)])
    assert_close(last, [(2, 2, 0), (4, 2, 0), (5, 2, 0)])
    assert values(paths, "seed").tolist() == [0] * 4 + [1] * 4 + [2] + [3] * 3
    assert_close(values(paths, "time")[-3:], [0, 1, 1.5])
    assert_close(values(paths, "v")[-1], (2, 0, 0))


@not_on_opencl
def test_a_streak_starts_with_its_newest_particle():
    """In the flow (1, t, 0), what was released at s is (2 - s, (4 - s * s) / 2) further at 2."""
    seeds = np.array([(0, 0, 0), (-3, 1, 2)])
    tracer = td.Streaklines("v", tack.array(seeds, tack.vec3(tack.f32)), releases=4)
    for time in (0, 1, 2):
        streaks = tracer.update(step(time, (1, time, 0), origin=(time, 0, 0)))
    s = np.linspace(2, 0, 9)
    for line, seed in zip(lines(streaks), seeds, strict=True):
        assert_allclose(line, seed + np.stack([2 - s, (4 - s * s) / 2, 0 * s], axis=1), atol=1e-5)
    assert values(streaks, "release").tolist() == [*s, *s]
    assert values(streaks, "source").tolist() == [0] * 9 + [1] * 9
    assert sorted(values(streaks, "seed")) == list(range(18))


@not_on_opencl
def test_any_particles_extend_paths_by_their_seeds():
    def cloud(seeds, x, texts):
        data = td.point_cloud([(x, seed, 0) for seed in seeds], {"seed": seeds}, origin=(x, 0, 0))
        codes = tack.arange(len(seeds))
        data.fields["kind"] = td.Field(td.H1(data), codes, strings=texts)
        return data

    paths = td.extend_paths(None, cloud([7, -2], 0, ["b", "a"]))
    paths = td.extend_paths(paths, cloud([5, 7], 1, ["c", "b"]))
    paths = td.extend_paths(paths, cloud([7, 5], 2, ["d", "c"]))
    assert [line[:, :2].tolist() for line in lines(paths)] == [
        [[2, 5], [4, 5]],
        [[0, 7], [2, 7], [4, 7]],
    ]
    assert "".join(paths.fields["kind"].strings[k] for k in values(paths, "kind")) == "accbbd"
    with pytest.raises(ValueError, match="same seed"):
        td.extend_paths(paths, cloud([5, 5], 3, ["a", "b"]))
    with pytest.raises(ValueError, match="'seed'"):
        td.extend_paths(None, td.point_cloud([(0, 0, 0)]))
