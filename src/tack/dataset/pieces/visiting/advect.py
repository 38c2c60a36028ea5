"""Where a vector field in pieces takes particles."""

from typing import Any

from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.visiting.relay import Relay
from tack.dataset.pieces.visiting.visitors import Visitors
from tack.dataset.tracing.advect import RESERVED, advect as in_dataset, as_vertices, resumed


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
    relay = Relay(
        visitors, field, RESERVED, step_size=step_size, steps=steps, integrator=integrator, **rules
    )
    meshes, tracers = relay.meshes, relay.tracers
    particles = relay.for_guests(lambda g: resumed(meshes[g], tracers[g], visitors.points[g]))
    relay.run(particles, records=False)
    return relay.result(
        relay.for_guests(lambda g: as_vertices(meshes[g], tracers[g], particles[g]))
    )
