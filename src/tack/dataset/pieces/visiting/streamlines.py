"""The paths of particles through a vector field in pieces."""

from typing import Any

from tack.arrays.generated import CountingArray
from tack.communication.delivery import Message
from tack.dataset.dataset import DataSet
from tack.dataset.locator.cell_locator import relative_positions
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.visiting.relay import Relay
from tack.dataset.pieces.visiting.visitors import Visitors
from tack.dataset.tracing.particles import Particles, Paths
from tack.dataset.tracing.streamlines import RESERVED, as_lines, room_for, streamlines as in_dataset
from tack.lang.kernel import kernel
from tack.lang.roles import In, Obj


def streamlines(
    data: PartitionedDataSet,
    field: Any,
    seeds: Any,
    step_size: float,
    steps: int,
    integrator: str = "rk4",
    locator: Any = None,
    **options: Any,
) -> Any:
    """Given pieces, each rank gets the whole lines of its own `seeds`, which may be pieces."""
    visitors = Visitors(data, seeds, locator)
    rules = (in_dataset.__kwdefaults__ or {}) | options
    relay = Relay(
        visitors, field, RESERVED, step_size=step_size, steps=steps, integrator=integrator, **rules
    )
    starts = relay.for_guests(lambda g: relative_positions(relay.meshes[g], visitors.points[g]))
    particles = relay.for_guests(lambda gid: Particles(relay.tracers[gid], starts[gid]))
    legs = relay.run(particles, records=True)

    def join(gid: int) -> DataSet:
        paths = _joined(particles[gid], legs[gid])
        return as_lines(relay.meshes[gid], starts[gid], particles[gid], paths)

    return relay.result(relay.for_guests(join))


def _joined(particles: Particles, legs: list[Message]) -> Paths:
    paths = room_for(particles)
    # No piece has recorded a seed that is outside them all, so every particle's end is added.
    every = CountingArray(particles.steps.size)
    _record(every, particles.steps, particles.positions, particles.times, paths)
    for leg in legs:
        _record(leg["particles"], leg["steps"], leg["positions"], leg["times"], paths)
    return paths


@kernel
def _record(particles: In, steps: In, positions: In, times: In, paths: Obj) -> None:
    for k in range(steps.size):
        paths.record(particles[k], steps[k], positions[k], times[k])
