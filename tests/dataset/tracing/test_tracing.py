"""advect and streamlines, against vtkStreamTracer and flows whose paths are known."""

import numpy as np
import pytest
from support.dataset.analysis import assert_close, field, sample, values
from support.dataset.meshes import (
    cell_lists,
    flat_mesh,
    mesh_of,
    not_on_opencl,
    run_vtk,
    solid_mesh,
    to_vtk,
    vtk_points,
    vtk_values,
)
from vtkmodules.vtkFiltersFlowPaths import vtkStreamTracer

import tack
import tack.dataset as td
from tack.dataset import ParticleStatus as Status, shapes

pytestmark = pytest.mark.usefixtures("mesh_device")

MOVED = Status.SUCCESS | Status.TOOK_ANY_STEPS


def flow(velocity, dtype=tack.f32):
    """The cube from -1 to 1, with the field "v". A linear one is interpolated exactly."""
    data = td.uniform_grid((5, 5, 5), (-1, -1, -1), (0.5, 0.5, 0.5), dtype=dtype)
    x, y, z = data.positions().T
    data.fields["v"] = field(td.H1(data), np.stack(velocity(x, y, z + 0 * x), axis=1), dtype)
    return data


def rotation(dtype=tack.f32):
    return flow(lambda x, y, z: (-y, x, 0 * z), dtype)


def wind():
    return flow(lambda x, y, z: (2 + 0 * x, 0 * y, 0 * z))


def on_circle(radius, angles):
    return radius * np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], axis=-1)


def lines(data):
    return [data.positions()[list(ids)] for _, ids in cell_lists(data)]


@not_on_opencl
@pytest.mark.parametrize("integrator", ["rk4", "rk45"])
def test_a_rotation_keeps_its_radius(integrator):
    traced = td.streamlines(rotation(), "v", [(0.5, 0, 0)], 0.05, 200, integrator)
    assert isinstance(traced.topology, td.PolylineTopology)
    assert cell_lists(traced) == [(4, tuple(range(201)))]
    assert_close(traced.positions(), on_circle(0.5, values(traced, "time")), 1e-4)
    assert values(traced, "time")[-1] > 9.999


@not_on_opencl
@pytest.mark.parametrize(("integrator", "order"), [("euler", 1), ("rk4", 4), ("rk45", 5)])
def test_each_integrator_has_its_order(integrator, order):
    def error(steps):
        step = 1 / steps
        limits = {"min_step": step, "max_step": step}
        end = td.advect(rotation(tack.f64), "v", [(0.5, 0, 0)], step, steps, integrator, **limits)
        return np.linalg.norm(end.positions() - on_circle(0.5, 1.0))

    assert np.log2(error(16) / error(32)) == pytest.approx(order, abs=0.1)


@not_on_opencl
def test_the_adaptive_step_follows_the_tolerance():
    counts = []
    for tolerance in (1e-5, 1e-9):
        limits = {"tolerance": tolerance, "min_step": 1e-4, "max_step": 2, "max_length": 3}
        end = td.advect(rotation(tack.f64), "v", [(0.5, 0, 0)], 1, 9999, "rk45", **limits)
        assert values(end, "length") == pytest.approx(3, rel=1e-5)
        error = np.linalg.norm(end.positions() - on_circle(0.5, values(end, "time")))
        assert error < 3 * tolerance
        counts.append(values(end, "steps")[0])
    assert 7 < counts[1] / counts[0] < 13


@not_on_opencl
@pytest.mark.parametrize(
    ("file", "name", "step"),
    [("office.binary.vtk", "vectors", 0.005), ("combustor.vts", "Velocity", 0.02)],
)
def test_the_streamlines_of_a_file_are_vtks(file, name, step):
    data = sample(file)
    centres = td.cell_centers(data).values.numpy().reshape(*data.topology.cell_dims[::-1], 3)
    seeds = centres[6:14:3, 6:14:3, 6:14:3].reshape(-1, 3)
    tracer = vtkStreamTracer()
    tracer.SetCellLocatorToStaticCellLocator()
    theirs = run_vtk(
        tracer,
        data,
        SourceData=to_vtk(td.point_cloud(seeds)),
        InputArrayToProcess=(0, 0, 0, 0, name),
        IntegratorType=vtkStreamTracer.RUNGE_KUTTA4,
        IntegrationStepUnit=vtkStreamTracer.LENGTH_UNIT,
        InitialIntegrationStep=step,
        MaximumPropagation=30 * step,
    )
    ours = td.streamlines(data, name, seeds, step, 30, step_unit="length")
    assert values(ours, "seed").tolist() == vtk_values(theirs, "SeedIds", "cells").tolist()
    for line, (_, ids) in zip(lines(ours), cell_lists(theirs), strict=True):
        np.testing.assert_allclose(line, vtk_points(theirs)[list(ids[:31])], atol=step / 50)


def test_any_mesh_is_traced_with_or_without_neighbors():
    data, seeds = solid_mesh(shapes.Hexahedron), [(0.8, 0.5, 0), (0.5, 0.6, 0.2)]
    ends = [td.advect(data, "flow", seeds, 0.05, 20, neighbors=each) for each in (True, False)]
    np.testing.assert_array_equal(ends[0].positions(), ends[1].positions())
    assert_close(ends[0].positions()[0] - [0.5, 0.5, 0], on_circle(0.3, 1.0))


@not_on_opencl
def test_each_way_of_stopping_has_its_status():
    sink = flow(lambda x, y, z: (-x, -y, z))
    seeds = [(0.9, 0, 0), (0, 0, 0.5), (0, 0, 0), (3, 0, 0), (0.11, 0, 0), (np.nan, 0, 0)]
    ends = td.advect(sink, "v", seeds, 0.1, 10, terminal_speed=0.1)
    assert list(ends.fields) == ["steps", "time", "status", "v"]
    assert values(ends, "status").tolist() == [
        MOVED | Status.TERMINATE,
        MOVED | Status.SPATIAL_BOUNDS,
        Status.SUCCESS | Status.TERMINATE | Status.ZERO_VELOCITY | Status.SLOW_SPEED,
        Status.SPATIAL_BOUNDS,
        MOVED | Status.TERMINATE | Status.SLOW_SPEED,
        Status.SPATIAL_BOUNDS,
    ]
    assert values(ends, "steps").tolist() == [10, 7, 0, 0, 1, 0]
    at_rest = Status.SUCCESS | Status.TERMINATE | Status.ZERO_VELOCITY
    assert values(td.advect(sink, "v", [(0, 0, 0)], 0.1, 10), "status").tolist() == [at_rest]


@not_on_opencl
@pytest.mark.parametrize("integrator", ["euler", "rk4", "rk45"])
@pytest.mark.parametrize("step", [0.003, 0.3, 30])
def test_a_particle_that_leaves_ends_on_the_boundary(integrator, step):
    data, seeds = wind(), np.random.default_rng(0).uniform(-1, 1, (20, 3))
    ends = td.advect(data, "v", seeds, step, 1000, integrator)
    assert (values(ends, "status") == MOVED | Status.SPATIAL_BOUNDS).all()
    assert values(td.probe(data, ends), "valid").all()
    np.testing.assert_allclose(ends.positions()[:, 0], 1, atol=1e-6)
    assert_close(values(ends, "time"), (ends.positions() - seeds)[:, 0] / 2, 1e-4)


@not_on_opencl
@pytest.mark.parametrize("step", [0.004, 0.25])
def test_a_slanting_line_ends_where_it_crosses_and_never_turns_back(step):
    data = flow(lambda x, y, z: (1 + 0 * x, 0.5 + 0 * y, 0 * z))
    seeds = np.r_[np.random.default_rng(1).uniform(-1, 1, (40, 3)), [(0.5, 0, 0), (0, 0, 1)]]
    traced = td.streamlines(data, "v", seeds, step, 9999, direction="both")
    assert traced.num_cells == 2 * len(seeds)
    for k, (_, ids) in enumerate(cell_lists(traced)):
        seed, sign = seeds[k % len(seeds)], 1 if k < len(seeds) else -1
        time = sign * min(1 - sign * seed[0], 2 * (1 - sign * seed[1]))
        assert (sign * np.diff(values(traced, "time")[list(ids)]) > 1e-6).all()
        assert values(traced, "time")[ids[-1]] == pytest.approx(time, abs=2e-5)
        end = seed + time * np.array([1, 0.5, 0])
        np.testing.assert_allclose(traced.positions()[ids[-1]], end, atol=2e-5)


@not_on_opencl
def test_a_seed_on_the_boundary_moves_only_inward():
    traced = td.streamlines(wind(), "v", [(1, 0, 0)], 0.5, 9, direction="both")
    assert traced.positions().tolist() == [[1, 0, 0], [0, 0, 0], [-1, 0, 0]]


@not_on_opencl
def test_lines_end_on_a_curved_boundary_with_its_values():
    """A drum of skewed cells, whose wall is a polygon of 24 sides."""
    angles = np.arange(24) * np.pi / 12
    rings = [on_circle(r, angles + r - 1) + np.array([0, 0, z]) for z in (0, 1) for r in (0.8, 1)]
    quads = [(k, 24 + k, 24 + (k + 1) % 24, (k + 1) % 24) for k in range(24)]
    cells = [(shapes.HEXAHEDRON, (*quad, *np.add(quad, 48))) for quad in quads]
    data = mesh_of(cells, np.concatenate(rings))
    x, y, z = data.positions().T
    data.fields["v"] = field(td.H1(data), np.stack([0.3 * x - y, x + 0.3 * y, 0 * z], axis=1))
    seeds = on_circle(0.9, np.linspace(0, 6, 50)) + np.array([0, 0, 0.5])
    ends = td.advect(data, "v", seeds, 0.02, 999)
    assert (values(ends, "status") == MOVED | Status.SPATIAL_BOUNDS).all()
    heights = ends.positions() @ on_circle(1, angles + np.pi / 24).T
    assert_close(heights.max(axis=1), np.full(50, np.cos(np.pi / 24)), 2e-6)
    assert_close(np.hypot(*ends.positions().T[:2]), 0.9 * np.exp(0.3 * values(ends, "time")), 2e-4)
    assert_close(values(ends, "linear"), ends.positions() @ [1, 2, 3])
    again = td.advect(data, "v", ends, 0.02, 2000)
    np.testing.assert_array_equal(again.positions(), ends.positions())
    for name in ends.fields:
        np.testing.assert_array_equal(values(again, name), values(ends, name))


@not_on_opencl
def test_lines_end_on_the_edge_of_a_surface():
    data = flat_mesh(polygons=True)
    seeds = np.random.default_rng(2).uniform((0.9, 0.85, 0), (0.99, 0.95, 0), (20, 3))
    ends = td.advect(data, "flow", seeds, 0.02, 999, direction="both", fields=())
    assert_close(ends.positions()[:, :2].max(axis=1), np.ones(40), 1e-6)
    radii = np.hypot(*(seeds.T[:2] - 0.5))
    assert_close(np.hypot(*(ends.positions().T[:2] - 0.5)), np.tile(radii, 2), 1e-4)


@not_on_opencl
def test_a_particle_that_left_goes_on_only_in_another_mesh():
    first, second = wind(), wind()
    second.origin = (2, 0, 0)
    ends = td.advect(first, "v", [(0, 0, 0)], 0.1, 99)
    stays = td.advect(wind(), "v", ends, 0.1, 99, direction="backward")
    assert values(stays, "status").tolist() == [MOVED | Status.SPATIAL_BOUNDS]
    assert stays.positions().tolist() == ends.positions().tolist()
    further = td.advect(second, "v", ends, 0.1, 99)
    assert_close(further.world_positions(), [(3, 0, 0)])
    assert_close(values(further, "time"), [1.5])


def test_lines_carry_the_fields_with_their_labels():
    data = solid_mesh(shapes.Hexahedron, jitter=0)
    linear = data.fields["linear"]
    data.fields["heat"] = td.Field(linear.space, linear.values, "K", roles="scalars")
    traced = td.streamlines(data, "flow", [(0.8, 0.55, 0.1)], 0.05, 20)
    assert list(traced.fields) == ["seed", "time", "linear", "wave", "flow", "index", "heat"]
    assert (traced.fields["heat"].unit, traced.fields["heat"].roles) == ("K", {"scalars"})
    assert_close(values(traced, "heat"), traced.positions() @ [1, 2, 3])
    assert values(traced, "index").tolist() == (traced.positions() // (1 / 3) @ [1, 3, 9]).tolist()
    chosen = td.streamlines(data, "flow", [(0.8, 0.55, 0.1)], 0.05, 20, fields="wave")
    assert list(chosen.fields) == ["seed", "time", "wave"]


@not_on_opencl
def test_a_field_with_a_name_of_the_tracers_is_renamed():
    data, names = wind(), ("time", "mesh_time", "seed", "length", "valid")
    for k, name in enumerate(names):
        data.fields[name] = field(td.H1(data), np.full(data.num_points, 7 + k))
    traced = td.streamlines(data, "v", [(0, 0, 0)], 0.125, 1, fields=names)
    assert {name: values(traced, name)[-1] for name in traced.fields} == {
        "seed": 0, "time": 0.125, "mesh_mesh_time": 7, "mesh_time": 8, "mesh_seed": 9,
        "length": 10, "valid": 11,
    }  # fmt: skip
    halfway = td.advect(data, "v", [(-1, 0, 0)], 0.125, 1)
    assert (values(halfway, "seed"), values(halfway, "mesh_length")) == (9, 10)
    assert_close(
        td.advect(data, "v", halfway, 0.125, 9, max_length=0.5).positions(), [(-0.25, 0, 0)]
    )


@not_on_opencl
def test_a_path_that_grazes_a_wall_goes_on():
    end = td.advect(rotation(), "v", [(0.995, 0, 0)], 0.3, 60)
    assert values(end, "status").tolist() == [MOVED | Status.TERMINATE]
    assert_close(end.positions(), on_circle(0.995, values(end, "time")), 2e-3)


@not_on_opencl
@pytest.mark.parametrize(("unit", "step"), [("time", 0.15), ("length", 0.3)])
def test_the_last_step_is_cut_to_the_greatest_length(unit, step):
    traced = td.streamlines(wind(), "v", [(-1, 0, 0)], step, 99, step_unit=unit, max_length=1)
    assert_close(traced.positions()[:, 0], [-1, -0.7, -0.4, -0.1, 0])
    assert_close(values(traced, "time"), [0, 0.15, 0.3, 0.45, 0.5])


@not_on_opencl
@pytest.mark.parametrize("options", [{}, {"integrator": "rk45", "max_length": 1.5}])
def test_particles_resume_where_they_stopped(options):
    data, seeds = rotation(), [(0.5, 0, 0), (0.99, 0.5, 0), (5, 0, 0), (0.01, 0, 0)]
    data.origin = (100, 0, 0)
    seeds = np.add(seeds, data.origin)
    halfway = td.advect(data, "v", seeds, 0.1, 10, **options)
    resumed, whole = (td.advect(data, "v", each, 0.1, 25, **options) for each in (halfway, seeds))
    assert values(halfway, "steps").max() == 10
    assert values(resumed, "steps").max() == 25
    np.testing.assert_array_equal(resumed.world_positions(), whole.world_positions())
    for name in whole.fields:
        np.testing.assert_array_equal(values(resumed, name), values(whole, name))


@not_on_opencl
@pytest.mark.parametrize("steps", [2, 10**9])
def test_seeds_that_do_not_move_leave_lone_points(steps):
    seeds = [(9, 0, 0), (0.7, 0, 0), (8, 0, 0), (0.9, 0.5, 0)]
    traced = td.streamlines(wind(), "v", seeds, 0.1, steps)
    assert cell_lists(traced) == [(4, (1, 2, 3)), (4, (5, 6))]
    assert values(traced, "seed").tolist() == [1, 3]
    assert_close(traced.positions()[[0, 1, 4, 5]], seeds)
    assert td.streamlines(wind(), "v", [], 0.1, steps).num_points == 0


@not_on_opencl
def test_lines_run_backward_or_both_ways():
    seeds = [(0.5, 0, 0), (0, 0, 0), (0.25, 0, 0)]
    back = td.streamlines(rotation(), "v", seeds[:1], 0.1, 5, direction="backward")
    assert_close(back.positions(), on_circle(0.5, np.arange(6) * -0.1))
    assert_close(values(back, "time"), np.arange(6) * -0.1)
    both = td.streamlines(rotation(), "v", seeds, 0.1, 5, direction="both")
    assert (values(both, "seed").tolist(), both.num_points) == ([0, 2, 0, 2], 25)
    np.testing.assert_array_equal(lines(both)[2], back.positions())
    assert_close(lines(both)[1], on_circle(0.25, np.arange(6) * 0.1))


@not_on_opencl
def test_cell_data_is_traced_and_undefined_data_is_not():
    data = td.uniform_grid((4, 2, 2))
    data.fields["v"] = field(td.Constant(data), [(1, 0, 0), (2, 0, 0), (np.nan, 0, 0)])
    end = td.advect(data, "v", [(0, 0.5, 0.5)], 0.01, 1000)
    assert_close(end.positions(), [(2, 0.5, 0.5)], 1e-4)
    assert values(end, "time") == pytest.approx(1.5, abs=0.01)
    assert values(end, "status").tolist() == [MOVED | Status.SPATIAL_BOUNDS]
    nowhere = td.advect(td.extract_cells(data, []), "v", [(0, 0, 0)], 0.1, 5)
    assert values(nowhere, "status").tolist() == [Status.SPATIAL_BOUNDS]


@not_on_opencl
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"field": "RTData"}, TypeError, "3-vectors"),
        ({"step_size": 0}, ValueError, "step_size must be positive"),
        ({"step_size": -1}, ValueError, "direction='backward'"),
        ({"steps": -1}, ValueError, "steps"),
        ({"steps": 1.5}, TypeError, "steps"),
        ({"integrator": "rk2"}, ValueError, "integrator"),
        ({"step_unit": "cell"}, ValueError, "step_unit"),
        ({"direction": "up"}, ValueError, "direction"),
        ({"min_step": 2, "max_step": 1}, ValueError, "above max_step"),
        ({"max_length": -1}, ValueError, "max_length"),
        ({"terminal_speed": np.nan}, ValueError, "terminal_speed"),
        ({"tolerance": 0}, ValueError, "tolerance"),
        ({"fields": "nothing"}, KeyError, "nothing"),
        ({"seeds": [1, 2]}, TypeError, r"\(n, 3\)"),
    ],
)
def test_bad_arguments_are_refused(options, error, message):
    data = wind()
    data.fields["RTData"] = td.point_ids(data)
    arguments = {"field": "v", "seeds": [(0, 0, 0)], "step_size": 0.1, "steps": 1, **options}
    for trace in (td.advect, td.streamlines):
        with pytest.raises(error, match=message):
            trace(data, **arguments)
