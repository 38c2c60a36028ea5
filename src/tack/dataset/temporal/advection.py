"""Particles in a flow that changes from step to step."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tack.arrays.exact_numbers import Real
from tack.arrays.operands import Operand, element_of, flat, materialize
from tack.arrays.parameters import as_finite
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.blocks.whole import whole
from tack.dataset.collection import Collection
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.fields import keys_of
from tack.dataset.locator.cell_locator import relative_positions
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.group import portable_key
from tack.dataset.pieces.merge_pieces import merge_pieces
from tack.dataset.placement import widest_real
from tack.dataset.positions import host_positions
from tack.dataset.sources.grids_and_clouds import vertices
from tack.dataset.spaces import H1
from tack.dataset.temporal.steps import time_of
from tack.dataset.temporal.unsteady import Frame, IntervalTracer
from tack.dataset.tracing.particles import Particles, ParticleStatus, Paths, as_step_size, move
from tack.dataset.tracing.runge_kutta import check_integrator
from tack.dataset.tracing.samples import carried_fields, with_samples
from tack.lang.constant import constant
from tack.lang.creation import array, concat
from tack.lang.elements import parts_of
from tack.lang.internal import f32, i32, i64, like
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, InOut, Obj

_OWN = ("seed", "source", "release", "time", "status")
_OUTSIDE = constant(int(ParticleStatus.SPATIAL_BOUNDS))


class Release(NamedTuple):
    points: Any  # On the host in world coordinates, or a Tack array that counts from an origin.
    time: float
    first_seed: int


class Advection:
    """Particles that the vector `field`, given by name, carries from one step to the next.

    Its velocity is linear in time between them. That interval is crossed in equal substeps of at
    most `step_size`, by default in one. `seeds` are released at the first step. The particles get
    the step's `fields`, by default all. Without `copy`, a step's velocities must keep their values
    until the next `update` has returned.
    """

    def __init__(
        self,
        field: Any,
        seeds: Any = None,
        integrator: str = "rk4",
        step_size: float | None = None,
        copy: bool = True,
        *,
        fields: Any = None,
    ) -> None:
        if isinstance(field, Field):
            raise TypeError("a Field belongs to one step: give the name that it has in all")
        check_integrator(integrator)
        self._field, self._integrator, self._copies = portable_key(field), integrator, bool(copy)
        self._fields = None if fields is None else keys_of(fields)
        self._step_size = None if step_size is None else as_step_size(step_size)
        self._frame: Frame | None = None
        self._cloud: DataSet | None = None
        self._waiting: list[Release] = []
        self._count = 0
        if seeds is not None:
            self.inject(seeds)

    def inject(self, points: Any, time: float | None = None) -> None:
        """Release more particles at `time`, which is by default that of the last step.

        They appear with the first update that reaches it, and start no sooner than the first step.
        """
        last = -math.inf if self._frame is None else self._frame.time
        if time is not None and (time := as_finite(time, "time")) < last:
            raise ValueError(
                f"particles cannot be released at {time}, before the last step, {last}"
            )
        points = kept_points(points)
        self._waiting.append(Release(points, last if time is None else time, self._count))
        self._count += len(points)

    def update(self, data: Any) -> DataSet:
        """The particles at this step, which must be later than the last, as vertex cells.

        Each has its number `seed`, its place `source` among the points that were injected with it,
        its `release` time, its `time` and its `status`. One that has left stays on the boundary.
        """
        last = self._frame
        time = time_of(data, None if last is None else last.time)
        step = self._whole(data)
        if widest_real(step.device) is f32 and last and np.float32(time) == np.float32(last.time):
            raise ValueError(
                f"{step.device._backend.label} has no f64, and in f32 the times {last.time} and "
                f"{time} are one: count data.time from the start of the series"
            )
        carried = carried_fields(step, self._fields, _OWN)
        frame = Frame(step, self._field, time, last, copies=self._copies)
        repeats = self._repeats(time)
        due = [release for release in (*self._waiting, *repeats) if release.time <= time]
        cloud = self._moved(step, last or frame, frame, due)

        # The caller may change the result, so it shares no array with what is kept.
        result = cloud.successor(cloud.topology, array(cloud.geometry.values))
        for name, field in cloud.fields.pairs():
            result.fields[name] = field.like(field.space, array(field.values))
        moved = {name: frame.moved(field) for name, field in carried.items()}
        with_samples(result, frame.mesh, moved, frame.locator)
        self._frame, self._cloud = frame, cloud
        self._waiting = [release for release in self._waiting if release.time > time]
        self._count += sum(len(release.points) for release in repeats)
        return result

    def _repeats(self, time: float) -> list[Release]:
        """What a subclass releases by itself, up to this time."""
        return []

    def _whole(self, data: Any) -> DataSet:
        if isinstance(data, Collection):
            data = whole(data, self._field)
        if isinstance(data, PartitionedDataSet):
            if data.world.size > 1:
                raise NotImplementedError(
                    f"{type(self).__name__} does not follow particles from rank to rank: "
                    "give it the result of merge_pieces, on the root"
                )
            fields = None if self._fields is None else [self._field, *self._fields]
            data = merge_pieces(data, fields=fields)
        check_dataset(data)
        step: DataSet = data
        return step

    def _moved(self, step: DataSet, earlier: Frame, later: Frame, due: list[Release]) -> DataSet:
        device, old, clock = step.device, self._cloud, widest_real(step.device)
        counts = np.array([len(release.points) for release in due], np.int64)

        def each(numbers: Sequence[float]) -> Any:
            return np.repeat(numbers, counts)

        def extended(name: str, new: Any, type: Any) -> Array:
            added = array(new, type, device=device)
            return added if old is None else concat([materialize(old.fields[name].values), added])

        sources = np.arange(counts.sum()) - each(list(counts.cumsum() - counts))
        releases = each([max(release.time, earlier.time) for release in due])
        state = {
            "seed": extended("seed", sources + each([x.first_seed for x in due]), i64),
            "source": extended("source", sources, i64),
            "release": extended("release", releases, clock),
            "time": extended("time", releases, clock),
            "status": extended("status", np.zeros_like(sources), i32),
        }
        points: list[Any] = [[] if old is None else old, *(release.points for release in due)]
        tracer = IntervalTracer(earlier, later, self._integrator, self._step_size)
        particles = Particles(tracer, concat([relative_positions(step, x) for x in points]))
        waits = np.pad(releases - earlier.time, (0 if old is None else old.num_points, 0))
        starts = array(waits, step.dtype, device=device)
        particles.times, particles.status = starts.copy(), state["status"]
        move(tracer, particles, Paths.none(particles))
        _set_times(particles, starts, Real(later.time, clock), state["time"])

        cloud = step.successor(vertices(starts.size, device, step.id_dtype), particles.positions)
        cloud.time = later.time
        for name, values in state.items():
            unit = step.time_unit if name in ("release", "time") else None
            cloud.fields[name] = Field(H1(cloud), values, unit)
        return cloud


def kept_points(points: Any) -> Any:
    """A copy of points as `CellLocator.find` takes them."""
    if isinstance(points, DataSet):
        return points.world_positions()
    if isinstance(points, Operand):
        if parts_of(element_of(points))[1] != (3,):
            raise TypeError(
                f"points are 3-vectors, such as tack.vec3(), not {element_of(points)!r}"
            )
        return materialize(flat(points)).copy()
    return np.array(host_positions(points), np.float64)


@kernel
def _set_times(particles: Obj, starts: In, now: Obj, times: InOut) -> None:
    for k in range(times.size):
        if particles.status[k] & _OUTSIDE:
            times[k] += like(times[k], particles.times[k] - starts[k])
        else:
            times[k] = now.get()
