"""Where a vector field takes particles."""

from typing import Any

from tack.algorithms.copy import copy
from tack.arrays.operands import width_of
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.locator.cell_locator import CellLocator, relative_positions
from tack.dataset.sources.grids_and_clouds import vertices
from tack.dataset.spaces import H1
from tack.dataset.tracing.particles import Particles, ParticleStatus, Paths, Tracer, move
from tack.dataset.tracing.samples import carried_fields, with_samples
from tack.lang.kernel import kernel
from tack.lang.roles import InOut, Int

_ALWAYS = ("steps", "time", "status")
RESERVED = (*_ALWAYS, "length", "step_size")


def advect(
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
    """The end of each seed's path, as a vertex cell with `steps`, `time` and a `status`.

    Given as `seeds` again, the particles resume, and `steps` is their new total. For that they
    also hold their `length` if it is limited, and their `step_size` under "rk45". One that has left
    stays where it is, unless the mesh is another. The other arguments are those of `streamlines`.
    """
    tracer = Tracer(
        data, field, step_size, steps, integrator, locator,
        step_unit=step_unit, max_length=max_length, terminal_speed=terminal_speed,
        tolerance=tolerance, min_step=min_step, max_step=max_step, neighbors=neighbors,
        direction=direction,
    )  # fmt: skip
    carried = carried_fields(data, fields, RESERVED)
    particles = resumed(data, tracer, seeds)
    # A particle on the boundary is still in a cell, so only this tells whether it may go on.
    mesh = data.origin, data.num_cells, tracer.locator.fingerprint
    if isinstance(seeds, DataSet) and seeds._kept.get(advect, mesh) != mesh:
        _clear(particles.status, int(ParticleStatus.SPATIAL_BOUNDS))
    move(tracer, particles, Paths.none(particles))
    result = as_vertices(data, tracer, particles)
    result._kept[advect] = mesh
    return with_samples(result, data, carried, tracer.locator)


def _state(tracer: Tracer, particles: Particles) -> dict[str, Any]:
    state = {"steps": particles.steps, "time": particles.times, "status": particles.status}
    if tracer._has_length:
        state["length"] = particles.lengths
    if tracer.flow.is_adaptive:
        state["step_size"] = particles.step_sizes
    return state


def resumed(data: DataSet, tracer: Tracer, seeds: Any) -> Particles:
    particles = Particles(tracer, relative_positions(data, seeds))
    if isinstance(seeds, DataSet) and all(_has(seeds, name) for name in _ALWAYS):
        if len(tracer._signs) > 1:
            raise ValueError("particles resume in one direction, 'forward' or 'backward'")
        for name, values in _state(tracer, particles).items():
            if _has(seeds, name):
                copy(seeds.fields[name, H1].values, values, values.size)
    return particles


def as_vertices(data: DataSet, tracer: Tracer, particles: Particles) -> DataSet:
    ends = particles.positions
    result = data.successor(vertices(ends.size, data.device, data.id_dtype), ends)
    for name, values in _state(tracer, particles).items():
        result.fields[name] = Field(H1(result), values, data.time_unit if name == "time" else None)
    return result


def _has(seeds: DataSet, name: str) -> bool:
    return (name, H1) in seeds.fields and width_of(seeds.fields[name, H1].values) is None


@kernel
def _clear(status: InOut, bits: Int) -> None:
    for k in range(status.size):
        status[k] &= ~bits
