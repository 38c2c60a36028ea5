"""Moving particles until they stop. `advect` and `streamlines` are both built on this."""

import enum
import math
from typing import Any

from tack.algorithms.operands import new_array
from tack.arrays.parameters import as_count, as_real
from tack.dataset.authoring.field_types import check_width, field_within_cells, without_rows
from tack.dataset.dataset import DataSet
from tack.dataset.fields import Field
from tack.dataset.locator.cell_locator import CellLocator, locator_for
from tack.dataset.locator.sampler import sampler_of
from tack.dataset.tracing.runge_kutta import Flow, position_of
from tack.frontend.intrinsics import sqrt
from tack.frontend.library.primitives import like
from tack.ir.types import i32, i64
from tack.lang.constant import constant
from tack.lang.creation import array, concat, full, zeros
from tack.lang.elements import vec3
from tack.lang.func import device_class, func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array


class ParticleStatus(enum.IntFlag):
    """The bits of a particle's `status`."""

    SUCCESS = 1  # Its seed was in the mesh.
    TERMINATE = 2  # It used up its steps or its length, or came to rest.
    SPATIAL_BOUNDS = 4  # It is outside the mesh.
    TOOK_ANY_STEPS = 16
    ZERO_VELOCITY = 64
    SLOW_SPEED = 256  # It fell to the terminal speed.


_SUCCESS, _TERMINATE, _OUTSIDE, _MOVED, _AT_REST, _SLOW = (constant(int(s)) for s in ParticleStatus)

_HALVINGS = constant(16)  # Of a step that would leave the mesh.
_PUSHES = constant(11)  # Each doubles the last, from the least halving up to 1/64 of the step.
_TRIES = constant(32)  # To fit a step to the tolerance and to the length that is left.
_SLACK = constant(1e-5)  # So near its greatest length, a particle has reached it.
_SIGNS = {"forward": (1,), "backward": (-1,), "both": (1, -1)}


@device_class
class Tracer:
    """The field, and the rules by which particles step and stop."""

    flow: Any
    sizes: Any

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
        step = _positive(step_size, "step_size")
        least = step / 50 if min_step is None else _positive(min_step, "min_step")
        most = 2 * step if max_step is None else _positive(max_step, "max_step")
        least = min(least, most) if min_step is None else least
        most = max(least, most) if max_step is None else most
        if least > most:
            raise ValueError(f"min_step, {least}, is above max_step, {most}")
        length = math.inf if max_length is None else _not_negative(max_length, "max_length")
        speed = 0.0 if terminal_speed is None else _not_negative(terminal_speed, "terminal_speed")
        sizes = [least, most, _positive(tolerance, "tolerance"), length, speed]
        self.sizes = array(sizes, data.dtype, device=data.device)

        sampler = sampler_of(data, Field(found.space, without_rows(found.values, data.device)))
        self.flow = Flow(
            locator_for(data, locator)._search,
            sampler,
            integrator,
            data.dtype,
            is_by_length=step_unit == "length",
            uses_hints=bool(neighbors),
        )
        self._signs, self._has_length = _SIGNS[direction], length < math.inf
        self._first_step = min(max(step, least), most) if self.flow.is_adaptive else step

    def reach(self, top_speed: float) -> float:
        """How far from its start a step can look, if nothing moves faster than this."""
        longest = float(self.sizes[1]) if self.flow.is_adaptive else self._first_step
        return float(longest * self.flow._stretch * (1.0 if self.flow.is_by_length else top_speed))

    @func
    def covers(self, p: Any) -> Any:
        """Whether a step from p finds here all the cells that it needs. If not, it waits."""
        return True

    @func
    def halt(self, velocity: Any, steps: Any, length: Any) -> Any:
        """The bits that stop a particle within the mesh, or 0."""
        max_length, terminal_speed, speed = self.sizes[3], self.sizes[4], velocity.norm()
        if speed <= terminal_speed:
            return _TERMINATE | (_AT_REST if speed == 0 else 0) | (_SLOW if terminal_speed else 0)
        return _TERMINATE if steps >= self.steps or length >= max_length * (1.0 - _SLACK) else 0

    @func
    def advance(self, p: Any, velocity: Any, cell: Any, sign: Any, size: Any, length: Any) -> Any:
        """One step: the change of state, the cell and velocity at its end, and the next size.

        A step that would leave is halved down to the boundary, and then pushed just across. A
        stage can stray outside while the path does not: then the step merely comes out short.
        """
        flow, least, most, tolerance = self.flow, self.sizes[0], self.sizes[1], self.sizes[2]
        left = self.sizes[3] - length
        trial = min(size, left / flow.rates(velocity, sign)[4])
        taken, last_cell, last_velocity = like(p.x, [0, 0, 0, 0, 0]), cell, velocity
        inside, outside, tries, halvings = like(size, 0), like(size, 0), 0, 0
        while halvings <= _HALVINGS + _PUSHES:
            is_push = halvings > _HALVINGS
            start = p + position_of(taken) if is_push else p
            change, end_cell, end_velocity, error = flow.step(
                start, last_velocity if is_push else velocity, last_cell, sign, trial, is_push
            )
            if is_push:
                if end_cell < 0 or (halvings == _HALVINGS + _PUSHES and inside == 0):
                    return taken + change, end_cell, end_velocity, size
                trial *= 2.0
            elif end_cell >= 0 and not halvings:
                # The error for each unit of length goes as the fourth power of the step.
                fitting = min(max(0.9 * trial * sqrt(sqrt(tolerance / error)), least), most)
                tries += 1
                if flow.is_adaptive and error > tolerance and trial > least and tries < _TRIES:
                    trial = fitting
                elif change[4] > left + _SLACK * self.sizes[3] and tries < _TRIES:
                    trial *= left / change[4]
                else:
                    grown = min(fitting if error > 0 else most, 5.0 * size)
                    return change, end_cell, end_velocity, grown if flow.is_adaptive else size
                continue
            else:
                if end_cell >= 0:
                    inside, taken, last_cell, last_velocity = trial, change, end_cell, end_velocity
                else:
                    outside = trial
                trial = 0.5 * (inside + outside) if halvings < _HALVINGS else outside - inside
            halvings += 1
        return taken, last_cell, last_velocity, size


def _positive(number: Any, role: str) -> float:
    if not 0 < (real := as_real(number, role)) < math.inf:
        problem = f"{role} must be positive and finite, not {number}"
        if role == "step_size" and real < 0:
            problem += ": to trace against the field, give direction='backward'"
        raise ValueError(problem)
    return real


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
    def record(self, particle: Any, step: Any, position: Any, time: Any) -> None:
        place = self.starts[particle] + step
        if place < self.starts[particle + 1]:
            self.positions[place], self.times[place] = position, time


@kernel
def move(tracer: Any, particles: Any, paths: Any) -> None:
    for k in range(len(particles.positions)):
        p, time, length = particles.positions[k], particles.times[k], particles.lengths[k]
        size, steps = particles.step_sizes[k], particles.steps[k]
        sign = like(time, 1.0 if k < particles.forward else -1.0)
        cell, velocity = tracer.flow.velocity(p, -1)
        status = particles.status[k] & (_SUCCESS | _MOVED) | (_SUCCESS if cell >= 0 else 0)
        while True:
            paths.record(k, steps, p, time)
            halt = _OUTSIDE if cell < 0 else tracer.halt(velocity, steps, length)
            if halt or not tracer.covers(p):
                status |= halt
                break
            change, cell, velocity, size = tracer.advance(p, velocity, cell, sign, size, length)
            p += position_of(change)
            time += change[3]
            length += change[4]
            steps += 1
            status |= _MOVED
        particles.positions[k], particles.times[k], particles.lengths[k] = p, time, length
        particles.step_sizes[k], particles.steps[k], particles.status[k] = size, steps, status
