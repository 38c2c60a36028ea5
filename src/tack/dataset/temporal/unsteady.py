"""Tracing from one step of a series to the next, with a velocity that is linear in time."""

import copy
import math
from typing import Any

import numpy as np

from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.arrays.operands import Operand
from tack.dataset.authoring.field_types import check_width, field_within_cells
from tack.dataset.authoring.ghosts import hidden_cells
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.locator.cell_locator import CellLocator, fingerprint_of
from tack.dataset.locator.parametric import epsilon
from tack.dataset.placement import stored
from tack.dataset.temporal.steps import have_same_cells
from tack.dataset.tracing.particles import ParticleStatus, Tracer, velocities_of
from tack.lang.constant import constant
from tack.lang.creation import array
from tack.lang.elements import vec3
from tack.lang.func import device_class, func
from tack.lang.internal import Device, like
from tack.lang.roles import Id, Int, Num, Vec, compiled_in

_MOST_SUBSTEPS = 2**16  # With many more, an f32 would not count the time that each takes.
_MOST_PARTS = 2**12  # Of a substep, which "rk45" and a near wall both shorten.
_TERMINATE = constant(int(ParticleStatus.TERMINATE))


class Frame:
    """What tracing keeps of a step: a `mesh` of its own, its `locator`, and the `velocity` on it.

    If the mesh is as in the `last` frame, that one's serves again, so no locator is built.
    """

    mesh: DataSet
    locator: CellLocator

    def __init__(
        self, data: DataSet, field: Any, time: float, last: "Frame | None", *, copies: bool
    ) -> None:
        found = field_within_cells(data, field, "tracing")
        check_width(found.values, 3, "tracing")
        mesh = DataSet(data.topology, _copy_of(data.geometry), origin=data.origin)
        mesh.ghosts = copy.deepcopy(data.ghosts)
        if last is not None and _are_alike(last, mesh):
            self.mesh, self.locator = last.mesh, last.locator
        else:
            self.mesh, self.locator = mesh, CellLocator(mesh)
        self.time, self.velocity = time, self.moved(_copy_of(found) if copies else found)

    def moved(self, field: Field) -> Field:
        """A field of the step, on this frame's mesh."""
        return field.like(field.space.like(self.mesh.topology), field.values)


def _copy_of(field: Field) -> Field:
    return Field(field.space, _copied(field.values, field.space.topology.device))


def _copied(values: Operand, device: Device) -> Operand:
    """The points of a grid stay implicit, since only then does it need no bins."""
    is_grid = isinstance(values, (CartesianProduct, UniformCoordinates))
    return copy.deepcopy(values) if is_grid else stored(values, device).copy()


def _are_alike(last: Frame, mesh: DataSet) -> bool:
    return (
        (last.mesh.origin, last.mesh.dtype) == (mesh.origin, mesh.dtype)
        and have_same_cells(last.mesh.topology, mesh.topology)
        and last.locator.fingerprint == fingerprint_of(mesh, hidden_cells(mesh))
    )


class IntervalTracer(Tracer):
    """Positions count from the origin of the `later` mesh, and times from the `earlier` step.

    So f32 serves however large the times themselves are.
    """

    def __init__(
        self, earlier: Frame, later: Frame, integrator: str, step_size: float | None
    ) -> None:
        duration = later.time - earlier.time
        substeps = 1.0 if step_size is None else duration / step_size
        if substeps > _MOST_SUBSTEPS:
            raise ValueError(
                f"a step_size of {step_size} cuts the {duration} since the last step into more "
                f"than {_MOST_SUBSTEPS:,} substeps"
            )
        # Rounding must not add a substep. The first frame has no duration, but needs some step.
        count = max(math.ceil(substeps * (1 - 1e-9)), 1)
        step = duration / count or 1.0
        super().__init__(
            later.mesh, later.velocity, step, count * _MOST_PARTS, integrator, later.locator,
            step_unit="time", max_length=None, terminal_speed=None, tolerance=1e-6,
            min_step=None, max_step=step, neighbors=True, direction="forward", duration=duration,
        )  # fmt: skip
        self.flow.field = _Blend(earlier, later, self.flow.field)

    @func
    def covers(self, p: Vec, time: Num) -> Any:
        return time < self.sizes[5] * (1.0 - 4 * epsilon(time))

    @func
    def halt(self, velocity: Vec, steps: Int, length: Num) -> Any:
        """A particle at rest may yet be moved, so only one whose time stands still is stopped."""
        return _TERMINATE if steps >= self.steps else 0


@device_class
class _Blend:
    """Between two steps it is defined where both are. The cell is that of the later mesh."""

    IS_ONE_MESH = compiled_in(False)

    def __init__(self, earlier: Frame, later: Frame, steady: Any) -> None:
        old, new = earlier.mesh, later.mesh
        self.later, self.sampler = steady, velocities_of(old, earlier.velocity)
        self.duration = array([later.time - earlier.time], new.dtype, device=new.device)
        self.IS_ONE_MESH = old is new
        if not self.IS_ONE_MESH:
            self.search, self.last_cell = earlier.locator.search, old.num_cells - 1
            shift = np.subtract([new.origin], old.origin)
            self.shift = array(shift, vec3(old.dtype), device=old.device)

    @func
    def at(self, p: Vec, time: Num, hint: Id) -> Any:
        cell, pc, velocity = self.later.at(p, time, hint)
        if cell >= 0 and time < self.duration[0]:
            if self.IS_ONE_MESH:
                old_cell, old_pc = cell, pc
            else:  # If the mesh has only moved, the cell of the same number is a good guess.
                there = like(self.shift[0], p + self.shift[0])
                old_cell, old_pc = self.search.find(there, min(cell, self.last_cell))
            if old_cell < 0:
                return like(cell, -1), pc, velocity
            old = like(p, self.sampler.value(old_cell, old_pc))
            velocity = old + time / self.duration[0] * (velocity - old)
        return cell, pc, velocity
