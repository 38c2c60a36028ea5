"""The paths of particles through a vector field."""

from typing import Any

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import flagged, offsets_from
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.locator.cell_locator import CellLocator, relative_positions
from tack.dataset.spaces import H1, Constant
from tack.dataset.topology import PolylineTopology
from tack.dataset.tracing.particles import Particles, Paths, Tracer, move
from tack.dataset.tracing.samples import carried_fields, with_samples
from tack.lang.creation import arange
from tack.lang.internal import i32, i64
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, Int, Obj, Out

RESERVED = ("seed", "time")
_SPARE_POINTS = 2**22  # Up to here, room for every step costs less than tracing twice.


def streamlines(
    data: DataSet,
    field: Any,
    seeds: Any,
    step_size: float,
    steps: int,
    integrator: str = "rk4",
    locator: CellLocator | None = None,
    *,
    step_unit: str = "time",
    max_length: float | None = None,
    terminal_speed: float | None = None,
    tolerance: float = 1e-6,
    min_step: float | None = None,
    max_step: float | None = None,
    neighbors: bool = True,
    direction: str = "forward",
    fields: Any = None,
) -> DataSet:
    """A polyline from each seed that moves, with cell field `seed` and point field `time`.

    `seeds` are points as `CellLocator.find` takes them. One that does not move leaves a lone point.
    A particle takes up to `steps` steps of `step_size`, in units of "time" or "length", by
    "euler", "rk4" or the adaptive "rk45". That keeps a step from `min_step` to `max_step`, and
    its error within `tolerance` of its length. A particle also stops at `max_length`, at
    `terminal_speed` or on the mesh's boundary. `neighbors` tries its last cell before searching.
    Time runs negative in the `direction` "backward", and "both" gives a seed two lines.
    The points get the mesh's `fields`, by default all, as `probe` gives them. One that has a name
    of the tracer's own is renamed, as "time" is to "mesh_time".
    """
    tracer = Tracer(
        data, field, step_size, steps, integrator, locator,
        step_unit=step_unit, max_length=max_length, terminal_speed=terminal_speed,
        tolerance=tolerance, min_step=min_step, max_step=max_step, neighbors=neighbors,
        direction=direction,
    )  # fmt: skip
    starts = relative_positions(data, seeds)
    carried = carried_fields(data, fields, RESERVED)
    lines = as_lines(data, starts, *_trace(tracer, starts))
    return with_samples(lines, data, carried, tracer.locator)


def as_lines(data: DataSet, starts: Array, particles: Particles, paths: Paths) -> DataSet:
    count, device = particles.steps.size, data.device

    # The points that each particle leaves, and those of them that are on a line.
    left, listed = new_array(count, i32, device), new_array(count, i32, device)
    _count_points(particles.steps, starts.size, left, listed)
    point_starts, num_points = offsets_from(left, data.id_dtype)
    id_type = id_type_for(num_points, at_least=data.id_dtype)
    line_starts, num_listed = offsets_from(listed, id_type)
    kept = Paths(point_starts, num_points, starts)
    line_points = new_array(num_listed, id_type, device)
    _pack(paths, kept, line_starts, line_points)
    moved = flagged(particles.steps, id_type)
    offsets = new_array(moved.size + 1, id_type, device)
    origins = new_array(moved.size, id_type, device)
    _list_lines(moved, line_starts, starts.size, offsets, origins)

    result = data.successor(PolylineTopology(offsets, line_points, num_points), kept.positions)
    result.fields["seed"] = Field(Constant(result), origins)
    result.fields["time"] = Field(H1(result), kept.times, data.time_unit)
    return result


def _trace(tracer: Tracer, seeds: Array) -> tuple[Particles, Paths]:
    particles = Particles(tracer, seeds)
    count, room, device = particles.steps.size, tracer.steps + 1, seeds.device
    if count * room <= _SPARE_POINTS:
        paths = Paths(arange(0, (count + 1) * room, room, i64, device=device), count * room, seeds)
    else:
        move(tracer, particles, Paths.none(particles))
        particles, paths = Particles(tracer, seeds), room_for(particles)
    move(tracer, particles, paths)
    return particles, paths


def room_for(particles: Particles) -> Paths:
    """For the steps that they have taken."""
    count, device = particles.steps.size, particles.steps.device
    lengths = new_array(count, i32, device)
    _count_points(particles.steps, count, lengths, new_array(count, i32, device))
    return Paths(*offsets_from(lengths, i64), particles.positions)


@kernel
def _count_points(steps: In, seeds: Int, left: Out, listed: Out) -> None:
    """A seed that moves in neither of two directions leaves one point, and otherwise none spare."""
    for k in range(steps.size):
        listed[k] = steps[k] + 1 if steps[k] else 0
        is_lone = k < seeds and not (k + seeds < steps.size and steps[k + seeds])
        left[k] = steps[k] + 1 if steps[k] or is_lone else 0


@kernel
def _pack(paths: Obj, kept: Obj, line_starts: In, line_points: Out) -> None:
    for k in range(kept.starts.size - 1):
        source, target = paths.starts[k], kept.starts[k]
        for step in range(kept.starts[k + 1] - target):
            kept.record(k, step, paths.positions[source + step], paths.times[source + step])
        for step in range(line_starts[k + 1] - line_starts[k]):
            line_points[line_starts[k] + step] = target + step


@kernel
def _list_lines(moved: In, line_starts: In, seeds: Int, offsets: Out, origins: Out) -> None:
    for line in range(moved.size + 1):
        offsets[line] = line_starts[moved[line] if line < moved.size else line_starts.size - 1]
        if line < moved.size:
            origins[line] = moved[line] % seeds
