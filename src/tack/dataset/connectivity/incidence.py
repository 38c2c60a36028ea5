"""The cells around each point."""

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.moves import take
from tack.algorithms.segments import segment_ids
from tack.algorithms.sort import sort_by_key
from tack.arrays.generated import CountingArray
from tack.dataset.connectivity.cell_lists import Connectivity
from tack.dataset.placement import stored
from tack.lang.internal import like
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, InOut, Obj, Out


def point_corners(topology: Connectivity) -> tuple[Array, Array, Array]:
    """Offsets by point into two lists: the cells there, ascending, and which corner of each."""
    return topology.kept(point_corners, lambda: _list_corners(topology))


def _list_corners(topology: Connectivity) -> tuple[Array, Array, Array]:
    count, links = topology.connectivity.size, topology.links()
    type = id_type_for(count, at_least=topology.id_dtype)
    ids = stored(topology.connectivity, topology.device)
    points, corners = sort_by_key(ids, CountingArray(count, dtype=type))
    assert corners is not None
    offsets = new_array(topology.num_points + 1, type, topology.device)
    find_starts(points, offsets)
    if links.SIZE:
        cells = new_array(count, topology.id_dtype, topology.device)
    else:
        cells = take(segment_ids(topology.offsets, count, topology.id_dtype), corners)
    _localize(links, cells, corners)
    return offsets, cells, corners


@kernel
def find_starts(points: In, offsets: Out) -> None:
    """Where each number's run starts in the ascending `points`, and then where the last ends."""
    for k in range(points.size + 1):
        before = points[k - 1] if k > 0 else -1
        here = points[k] if k < points.size else offsets.size - 1
        for p in range(before + 1, here + 1):
            offsets[p] = k


@kernel
def _localize(links: Obj, cells: InOut, corners: InOut) -> None:
    for k in range(corners.size):
        place = corners[k]
        if links.SIZE:
            cells[k], corners[k] = place // links.SIZE, place % links.SIZE
        else:
            corners[k] = place - like(place, links.start(cells[k]))


@kernel
def list_corners(starts: In, offsets: In, corners: Out) -> None:
    for c in range(starts.size):
        for j in range(offsets[c + 1] - offsets[c]):
            corners[offsets[c] + j] = starts[c] + j
