"""Sampling a mesh in pieces."""

from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.algorithms.moves import take
from tack.arrays.operands import element_of
from tack.communication.routing import Routing
from tack.dataset.analysis.probe import one_for_each_name, samples_of, unsampled, with_samples
from tack.dataset.authoring.carry import shallow_copy
from tack.dataset.authoring.ghosts import DUPLICATE, without_bits
from tack.dataset.authoring.launch import cell_views_by_id
from tack.dataset.dataset import DataSet
from tack.dataset.locator.cell_locator import locate, locator_for, relative_positions
from tack.dataset.locator.parametric import Inverter
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.assemble import assemble
from tack.dataset.pieces.boxes import reach_of_cells
from tack.dataset.pieces.global_ids import ids_of
from tack.dataset.pieces.group import keys_for
from tack.dataset.pieces.model import Model
from tack.dataset.pieces.visiting.visitors import Visitors
from tack.lang.creation import array
from tack.lang.elements import vec3
from tack.lang.internal import HostArray, i32, resolve_device
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, InOut, Obj, Out

_INSIDE = 2.0**52  # Less twice a global id, this is still exact, and far above any near miss.


def probe(data: PartitionedDataSet, where: Any, fields: Any = None, locator: Any = None) -> Any:
    """Given pieces, each rank gets the whole's values at its own `where`, which may be pieces."""
    visitors = Visitors(data, where, locator)
    visitors.group.share_origin()
    group, pieces = visitors.group, visitors.group.pieces  # The given ones keep their locators.
    fields = group.agreed_fields(fields)
    group.replace(lambda _, piece: shallow_copy(piece, keys_for(piece, fields)))
    model = Model(group)
    notes = group.gather(lambda _, x: not x.num_cells or ids_of(x, "cells").size > 0)
    has_ids = all(notes.values())

    def start(gid: int) -> tuple[DataSet, Array]:
        nothing = assemble([], model, group.blocks.device(gid))
        return nothing, relative_positions(nothing, visitors.points[gid])

    def placed(gid: int, points: HostArray) -> Array:
        return array(points, vec3(model.dtype), device=pieces[gid].device)

    def sample(gid: int, _: DataSet) -> dict[str, Any]:
        if not len(points := arrived[gid][0]):
            return {}
        piece = group.pieces[gid]
        own = one_for_each_name(piece, fields)
        return samples_of(pieces[gid], placed(gid, points), own)

    def finish(gid: int) -> DataSet:
        nothing, positions = guests[gid]
        result = unsampled(nothing, visitors.points[gid], positions)
        return with_samples(result, chosen, answers[gid])

    guests = group.world._agree(lambda: {gid: start(gid) for gid in group.guests})
    routing = Routing(
        group.blocks,
        visitors.positions({gid: positions.numpy() for gid, (_, positions) in guests.items()}),
        visitors.everywhere(group.each(lambda _, piece: reach_of_cells(piece)), None),
        lambda gid, points: _scores(pieces[gid], placed(gid, points), has_ids=has_ids),
    )
    arrived = routing.send()
    values = visitors.everywhere(group.each(sample), {})
    chosen = group.world._agree(
        lambda: one_for_each_name(assemble([], model, resolve_device(None)), fields)
    )
    like = {name: element_of(field.values) for name, field in chosen.items()}
    answers = routing.reply(values, {**like, "valid": i32})
    return visitors.result(group.world._agree(lambda: {gid: finish(gid) for gid in guests}))


def _scores(piece: DataSet, positions: Array, *, has_ids: bool) -> HostArray:
    """As in one dataset, the lowest cell that contains a point wins, and else the nearest."""
    cells = locate(locator_for(piece, None), positions).cells
    is_found, gaps = cells.numpy() >= 0, new_array(cells.size, piece.dtype, piece.device)
    _measure_gaps(Inverter(cell_views_by_id(piece), piece.topology.types), positions, cells, gaps)
    is_own = take(without_bits(piece, "cells", DUPLICATE), cells).numpy()
    ids = take(ids_of(piece, "cells"), cells).numpy().clip(max=2**50) if has_ids else 0
    gap = np.fmin(gaps.numpy().astype(np.float64), 0.5)
    return is_found * np.where(gap > 0, 1 - gap + is_own * 2.0**-50, _INSIDE - 2.0 * ids + is_own)


@kernel
def _measure_gaps(inverter: Obj, positions: In, cells: InOut, gaps: Out) -> None:
    """It also makes every cell a valid index."""
    for k in range(cells.size):
        gaps[k] = inverter.invert(cells[k], positions[k])[1] if cells[k] >= 0 else 0.0
        cells[k] = max(cells[k], 0)
