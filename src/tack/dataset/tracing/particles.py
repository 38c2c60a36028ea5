"""Moving particles until they stop. `advect` and `streamlines` are both built on this."""

import enum
import math
from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.parameters import as_count, as_positive, as_real
from tack.dataset.authoring.field_types import check_width, field_within_cells, without_rows
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.locator.cell_locator import CellLocator, locator_for
from tack.dataset.locator.sampler import sampler_of
from tack.dataset.tracing.exits import Boundary
from tack.dataset.tracing.runge_kutta import Flow, Steady, position_of
from tack.lang.constant import constant
from tack.lang.creation import array, concat, full, zeros
from tack.lang.elements import vec3
from tack.lang.func import device_class, func
from tack.lang.internal import i32, i64, like, sqrt
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, Int, Num, Obj, Vec


class ParticleStatus(enum.IntFlag):
    """The bits of a particle's `status`."""

    SUCCESS = 1  # Its seed was in the mesh.
    TERMINATE = 2  # It used up its steps or its length, or came to rest.
    SPATIAL_BOUNDS = 4  # It has reached the boundary, or its seed is outside.
    TOOK_ANY_STEPS = 16
    ZERO_VELOCITY = 64
    SLOW_SPEED = 256  # It fell to the terminal speed.


_SUCCESS, _TERMINATE, _OUTSIDE, _MOVED, _AT_REST, _SLOW = (constant(int(s)) for s in ParticleStatus)

_HALVINGS = constant(16)  # Of a step that would leave the mesh.
_PUSHES = constant(10)  # Each doubles the last, from the least halving to 1/64 of the step in all.
_TRIES = constant(32)  # To fit a step to the tolerance and to the length that is left.
_SLACK = constant(1e-5)  # A particle within this share of `max_length` has reached it.
_SIGNS = {"forward": (1,), "backward": (-1,), "both": (1, -1)}


@device_class
class Tracer:
    """The field, and the rules by which particles step and stop."""

    def __init__(
        self,
        data: DataSet,
        field: Any,
        step_size: float,
        steps: int,
        integrator: str,
        locator: CellLocator | None,
        *,
        step_unit: str,
        max_length: float | None,
        terminal_speed: float | None,
        tolerance: float,
        min_step: float | None,
        max_step: float | None,
        neighbors: bool,
        direction: str,
        duration: float = math.inf,
    ) -> None:
        found = field_within_cells(data, field, "tracing")
        check_width(found.values, 3, "tracing")
        if step_unit not in ("time", "length"):
            raise ValueError(f"step_unit must be 'time' or 'length', not {step_unit!r}")
        if direction not in tuple(_SIGNS):
            raise ValueError(
                f"direction must be 'forward', 'backward' or 'both', not {direction!r}"
            )
        self.steps = min(as_count(steps, "steps"), i32.highest - 1)
        step = as_step_size(step_size)
        least = step / 50 if min_step is None else as_positive(min_step, "min_step")
        most = 2 * step if max_step is None else as_positive(max_step, "max_step")
        least = min(least, most) if min_step is None else least
        most = max(least, most) if max_step is None else most
        if least > most:
            raise ValueError(f"min_step, {least}, is above max_step, {most}")
        length = math.inf if max_length is None else _not_negative(max_length, "max_length")
        speed = 0.0 if terminal_speed is None else _not_negative(terminal_speed, "terminal_speed")
        sizes = [least, most, as_positive(tolerance, "tolerance"), length, speed, duration]
        self.sizes = array(sizes, data.dtype, device=data.device)

        self.locator = locator_for(data, locator)
        velocity = Steady(
            self.locator.search, velocities_of(data, found), uses_hints=bool(neighbors)
        )
        self.flow = Flow(velocity, integrator, data.dtype, is_by_length=step_unit == "length")
        self.boundary = Boundary(data)
        self._signs, self._has_length = _SIGNS[direction], length < math.inf
        self._first_step = min(max(step, least), most) if self.flow.is_adaptive else step

    def reach(self, top_speed: float) -> float:
        """How far from its start a step can look, if nothing moves faster than this."""
        longest = float(self.sizes[1]) if self.flow.is_adaptive else self._first_step
        return float(longest * self.flow._stretch * (1.0 if self.flow.is_by_length else top_speed))

    @func
    def covers(self, p: Vec, time: Num) -> Any:
        """Whether a step from p finds here all the data that it needs. If not, it waits."""
        return True

    @func
    def halt(self, velocity: Vec, steps: Int, length: Num) -> Any:
        """The bits that stop a particle within the mesh, or 0."""
        max_length, terminal_speed, speed = self.sizes[3], self.sizes[4], velocity.norm()
        if speed <= terminal_speed:
            return _TERMINATE | (_AT_REST if speed == 0 else 0) | (_SLOW if terminal_speed else 0)
        return _TERMINATE if steps >= self.steps or length >= max_length * (1.0 - _SLACK) else 0

    @func
    def advance(
        self,
        p: Vec,
        time: Num,
        length: Num,
        cell: Id,
        pc: Vec,
        velocity: Vec,
        sign: Num,
        size: Num,
    ) -> Any:
        """One step. It gives the end, the change of state, the cell, coordinates and velocity
        there, the next size, and if the particle has left, the size that it got through, else -1.

        A step that would leave is halved down to where the mesh ends, and then goes on in small
        pushes. If none of those leaves, only a stage had strayed: the step merely comes out short.
        """
        flow, least, most, tolerance = self.flow, self.sizes[0], self.sizes[1], self.sizes[2]
        left = self.sizes[3] - length
        trial = min(min(size, self.sizes[5] - time), left / flow.rates(velocity, sign)[4])
        end, taken, start_velocity = p, like(p.x, [0, 0, 0, 0, 0]), velocity
        inside, outside, whole = like(size, 0), trial, trial
        tries, rounds, has_left = 0, 0, 0
        while rounds <= _HALVINGS + _PUSHES * (1 + has_left):
            is_push = rounds > _HALVINGS
            start, before = end if is_push else p, taken if is_push else like(taken, 0)
            change, end_cell, end_pc, end_velocity, error = flow.step(
                start, time + before[3], velocity if is_push else start_velocity,
                cell, sign, trial, is_push,
            )  # fmt: skip
            if end_cell >= 0 and not rounds:
                # The error for each unit of length goes as the fourth power of the step.
                fitting = min(max(0.9 * trial * sqrt(sqrt(tolerance / error)), least), most)
                tries += 1
                if flow.is_adaptive and error > tolerance and trial > least and tries < _TRIES:
                    trial = fitting
                elif change[4] > left + _SLACK * self.sizes[3] and tries < _TRIES:
                    trial *= left / change[4]
                else:
                    end, taken = p + position_of(change), change
                    cell, pc, velocity = end_cell, end_pc, end_velocity
                    if flow.is_adaptive:
                        size = min(fitting if error > 0 else most, 5.0 * size)
                    break
                whole = trial
                continue
            if end_cell >= 0:
                end, taken = start + position_of(change), before + change
                cell, pc, velocity = end_cell, end_pc, end_velocity
                inside = inside + trial if is_push else trial
            elif is_push:
                has_left = 1
            else:
                outside = trial
            if is_push:
                trial = 0.5 * trial if has_left else min(2.0 * trial, whole - inside)
            else:
                trial = 0.5 * (inside + outside) if rounds < _HALVINGS else outside - inside
            rounds += 1
        return end, taken, cell, pc, velocity, size, inside if has_left else -1.0

    @func
    def land(
        self, p: Vec, cell: Id, pc: Vec, rates: Vec, inside: Num, size: Num, steps: Int
    ) -> Any:
        """For a step that left at p: its point on the boundary, the change back to there, and
        whether that is past the step's start. If not, the step before had already reached it.
        """
        # It must stay after the start of that step, which an adaptive one may have outgrown.
        earlier = size * (0.19 if self.flow.is_adaptive else 0.99) if steps else 0.0
        end, back = self.boundary.crossing(p, cell, pc, position_of(rates), inside + earlier)
        return end, -back * rates, back < 0.98 * inside


def velocities_of(data: DataSet, field: Field) -> Any:
    return sampler_of(data, Field(field.space, without_rows(field.values, data.device)))


def as_step_size(number: Any) -> float:
    hint = ": to trace against the field, give direction='backward'"
    return as_positive(number, "step_size", hint)


def _not_negative(number: Any, role: str) -> float:
    if not (real := as_real(number, role)) >= 0:
        raise ValueError(f"{role} must be 0 or more, not {number}")
    return real


@device_class
class Particles:
    """One for each seed and direction, the forward ones first."""

    def __init__(self, tracer: Tracer, seeds: Array) -> None:
        self.positions: Any = concat([seeds] * len(tracer._signs))
        count, real, device = self.positions.size, seeds.scalar_dtype, seeds.device
        self.forward = seeds.size if tracer._signs[0] > 0 else 0
        self.times: Any = zeros(count, real, device=device)
        self.lengths: Any = zeros(count, real, device=device)
        self.step_sizes: Any = full(count, tracer._first_step, real, device=device)
        self.steps: Any = zeros(count, i32, device=device)
        self.status: Any = zeros(count, i32, device=device)


@device_class
class Paths:
    """Room for the points that particles pass: each has that from its start to the next."""

    def __init__(self, starts: Array, total: int, like_positions: Array) -> None:
        real, device = like_positions.scalar_dtype, like_positions.device
        self.starts: Any = starts
        self.positions: Any = new_array(total, vec3(real), device)
        self.times: Any = new_array(total, real, device)

    @classmethod
    def none(cls, particles: Particles) -> "Paths":
        """Keeps nothing, but has the types of any other, so that no second kernel compiles."""
        positions = particles.positions
        return cls(zeros(positions.size + 1, i64, device=positions.device), 0, positions)

    @func
    def record(self, particle: Id, step: Id, position: Vec, time: Num) -> None:
        place = self.starts[particle] + step
        if place < self.starts[particle + 1]:
            self.positions[place], self.times[place] = position, time


@kernel
def move(tracer: Obj, particles: Obj, paths: Obj) -> None:
    for k in range(len(particles.positions)):
        p, time, length = particles.positions[k], particles.times[k], particles.lengths[k]
        size, steps = particles.step_sizes[k], particles.steps[k]
        sign = like(time, 1.0 if k < particles.forward else -1.0)
        status = particles.status[k]
        cell, pc, velocity = tracer.flow.velocity(p, time, -1)
        if status & _OUTSIDE:
            cell = -1
        status = status & (_SUCCESS | _MOVED) | (_SUCCESS if cell >= 0 else 0)
        while True:
            paths.record(k, steps, p, time)
            halt = _OUTSIDE if cell < 0 else tracer.halt(velocity, steps, length)
            if halt or not tracer.covers(p, time):
                status |= halt
                break
            end, change, cell, pc, velocity, size, inside = tracer.advance(
                p, time, length, cell, pc, velocity, sign, size
            )
            is_new = 1
            if inside >= 0:
                rates = tracer.flow.rates(velocity, sign)
                end, back, is_new = tracer.land(end, cell, pc, rates, inside, size, steps)
                change, cell = change + back, -1
            if is_new or steps:  # An end that is not new replaces the last point, but no seed.
                p, time, length = end, time + change[3], length + change[4]
                steps += is_new
                status |= _MOVED
        particles.positions[k], particles.times[k], particles.lengths[k] = p, time, length
        particles.step_sizes[k], particles.steps[k], particles.status[k] = size, steps, status
