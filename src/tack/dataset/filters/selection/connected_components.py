"""The regions of cells that shared points hold together."""

from typing import Any

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import flagged, offsets_from
from tack.algorithms.forest import join, roots_of, singletons
from tack.algorithms.moves import put
from tack.dataset.authoring.carry import shallow_copy
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.ghosts import hidden_cells, negated
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.filters.selection.subset import keep_cells, visible
from tack.dataset.spaces import H1, Constant
from tack.lang.constant import constant
from tack.lang.creation import arange, full, zeros
from tack.lang.func import func
from tack.lang.internal import atomic_add, atomic_min, i32, i64, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, InOut, Int, Obj, Out

_RUN = constant(64)


def connected_components(data: DataSet, fields: Any = None) -> DataSet:
    """The dataset with the fields "region", on its cells, and "point_region".

    Cells that share a point are in one region. Regions are numbered from 0 in the order of their
    lowest cells, and a hidden cell, or a point in no visible one, gets -1.
    """
    check_dataset(data)
    result = shallow_copy(data, fields)
    if (hidden := hidden_cells(data)) is None:
        of_cells, of_points = _regions(data)
    else:
        shown = flagged(negated(hidden), data.id_dtype)
        every_point = arange(data.num_points, dtype=data.id_dtype, device=data.device)
        of_shown, of_points = _regions(keep_cells(data, shown, [], every_point))
        of_cells = full(data.num_cells, -1, of_shown.dtype, device=data.device)
        put(of_shown, shown, of_cells)
    result.fields["region"] = Field(Constant(result), of_cells)
    result.fields["point_region"] = Field(H1(result), of_points)
    return result


def largest_region(data: DataSet, fields: Any = None) -> DataSet:
    """The region with the most cells, or of equals the first, with only the points that it uses.

    Cells that share a point are in one region.
    """
    check_dataset(data)
    data = visible(data)
    flags = new_array(data.num_cells, u8, data.device)
    if data.num_cells:
        regions, _ = _regions(data)
        sizes = zeros(int(regions.max()) + 1, id_type_for(data.num_cells), device=data.device)
        _count_cells(regions, sizes)
        _flag_largest(regions, sizes, flags)
    return keep_cells(data, flagged(flags, data.id_dtype), fields)


def _regions(data: DataSet) -> tuple[Array, Array]:
    links, count, device = data.topology.links(), data.num_cells, data.device
    parents = singletons(data.num_points, device)
    _join_corners(links, count, parents)
    roots = roots_of(parents)
    lowest = full(data.num_points, count, id_type_for(count), device=device)  # By root.
    are_lowest = new_array(count, i32, device)
    _find_lowest_cells(links, roots, lowest, are_lowest)
    ranks, _ = offsets_from(are_lowest, data.id_dtype)
    of_cells, of_points = (new_array(n, data.id_dtype, device) for n in (count, data.num_points))
    _number_regions(links, roots, lowest, ranks, of_cells, of_points)
    return of_cells, of_points


@func
def _first_point(links: Obj, cell: Id) -> Any:
    return links.point_id(links.key_of(cell), 0)


@kernel
def _join_corners(links: Obj, count: Int, parents: InOut) -> None:
    for cell in range(count):
        key = links.key_of(cell)
        for j in range(1, links.num_points(key)):
            join(parents, links.point_id(key, 0), links.point_id(key, j))


@kernel
def _find_lowest_cells(links: Obj, roots: In, lowest: InOut, are_lowest: Out) -> None:
    for cell in range(are_lowest.size):
        root = roots[_first_point(links, cell)]
        if cell < lowest[root]:  # Or all the cells of a region would queue for one atomic.
            atomic_min(lowest, root, cell)
    for cell in range(are_lowest.size):
        are_lowest[cell] = lowest[roots[_first_point(links, cell)]] == cell


@kernel
def _number_regions(
    links: Obj, roots: In, lowest: In, ranks: In, of_cells: Out, of_points: InOut
) -> None:
    for p in range(of_points.size):
        cell = lowest[roots[p]]
        of_points[p] = ranks[cell] if cell < of_cells.size else -1
    for cell in range(of_cells.size):
        of_cells[cell] = of_points[_first_point(links, cell)]


@kernel
def _count_cells(regions: In, sizes: InOut) -> None:
    """Each stretch of cells in one region adds once, so that they do not queue for one atomic."""
    for run in range((regions.size + _RUN - 1) // _RUN):
        start, stop = run * _RUN, min((run + 1) * _RUN, regions.size)
        for cell in range(run * _RUN + 1, stop + 1):
            if cell == stop or regions[cell] != regions[start]:
                atomic_add(sizes, regions[start], cell - start)
                start = cell


@kernel
def _flag_largest(regions: In, sizes: In, flags: Out) -> None:
    most, first = i64(0), i64(sizes.size)
    for region in range(sizes.size):
        most = max(most, sizes[region])
    for region in range(sizes.size):
        first = min(first, region if sizes[region] == most else sizes.size)
    for cell in range(flags.size):
        flags[cell] = regions[cell] == first
