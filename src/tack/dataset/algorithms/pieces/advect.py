"""Where a vector field in pieces takes particles."""

from typing import Any

from tack.dataset.algorithms.advect import advect as in_dataset, as_vertices, resumed
from tack.dataset.algorithms.pieces.group import extends
from tack.dataset.algorithms.pieces.relay import Relay
from tack.dataset.algorithms.pieces.visitors import Visitors
from tack.dataset.partitioned import PartitionedDataSet


@extends(in_dataset)
def advect(
    data: PartitionedDataSet,
    field: Any,
    seeds: Any,
    step_size: float,
    steps: int,
    integrator: str = "rk4",
    locator: Any = None,
    **options: Any,
) -> Any:
    """Given pieces, each rank gets the ends of its own `seeds`, which may be pieces."""
    visitors = Visitors(data, seeds, locator)
    rules = (in_dataset.__kwdefaults__ or {}) | options
    relay = Relay(visitors, field, step_size=step_size, steps=steps, integrator=integrator, **rules)
    meshes, tracers = relay.meshes, relay.tracers
    particles = relay.for_guests(lambda g: resumed(meshes[g], tracers[g], visitors.points[g]))
    relay.run(particles, records=False)
    return visitors.result(
        relay.for_guests(lambda g: as_vertices(meshes[g], tracers[g], particles[g]))
    )
