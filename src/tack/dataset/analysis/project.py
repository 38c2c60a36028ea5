"""Moving a field between the points, the cells and the corners."""

from collections.abc import Callable
from typing import Any

from tack.algorithms.allocation import new_array
from tack.algorithms.stats import count_nonzero
from tack.arrays.operands import element_of
from tack.dataset.analysis.measures import cell_means, corner_mean
from tack.dataset.authoring.around import cells_around_points
from tack.dataset.authoring.field_types import (
    WITHIN_CELLS,
    described_field,
    field_within_cells,
    real_of,
    with_scalar,
)
from tack.dataset.authoring.launch import cell_views_by_id, launch, view_of
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.spaces import H1, L2, Constant, Space, check_space
from tack.lang.creation import zeros
from tack.lang.internal import i32, like, select
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Domain, FieldView, Flag, In, InOut, Obj, Out


def project(data: DataSet, field: Any, space: Any, *, average: str = "integral") -> Field:
    """The field in another space of this dataset, which may be given by its class.

    A point gets the plain mean of the cells around it, or 0 if there are none. A cell gets the
    field's mean over it, or with `average="nodes"` that of its corners. A corner gets the value
    there. Means of integers are floats, and text and ids have none.
    """
    found, target = field_within_cells(data, field, "project"), _space_of(data, space)
    if average not in ("integral", "nodes"):
        raise ValueError(f"average must be 'integral' or 'nodes', not {average!r}")
    if found.space.on == target.on:
        return found.like(target, found.values)
    if found.is_discrete and target.on != "corners":
        kind = "ids" if found.strings is None else "text"
        raise TypeError(
            f"project cannot average {described_field(data, found)}, which holds {kind}: "
            "sample it with probe or values_at_centers"
        )
    element = with_scalar(found.values, real_of(data, found.values))
    if target.on == "points":
        values = _at_points(data, found, zeros(target.size, element, device=data.device))
    elif target.on == "corners":
        values = new_array(target.size, element_of(found.values), data.device)
        launch(_copy_corners, data, found, values)
    elif average == "nodes":
        values = new_array(target.size, element, data.device)
        launch(average_corners, data, found, values)
    else:
        _, values = cell_means(data, found)
        values = values if values.dtype is element else values.astype(element)
    return found.like(target, values)


def _space_of(data: DataSet, space: Any) -> Space:
    target: Space = space(data) if space is H1 or space is Constant or space is L2 else space
    check_space(target, data.topology)
    if target.on not in WITHIN_CELLS:
        raise ValueError(f"project cannot make a field on the {target.on}")
    return target


def _at_points(data: DataSet, field: Field, sums: Array) -> Array:
    around, counts = cells_around_points(data.topology), zeros(sums.size, i32, device=data.device)
    for cells in cell_views_by_id(data):
        _add_corners(around, cells, view_of(field, cells), sums, counts)
    divide_by_counts(sums, counts)
    return sums


@kernel
def _add_corners(around: Domain, cells: Domain, u: FieldView, sums: InOut, counts: InOut) -> None:
    for p in around:
        id = around.point_id(p)
        total, count = sums[id], counts[id]
        for n in range(around.count(p)):
            is_there, c, j = around.entry(cells, p, n)
            if is_there:
                total += u.real(u.corner_value(c, j))
                count += 1
        sums[id], counts[id] = total, count


def mean_around_points(
    data: DataSet, program_for: Callable[[Any], Any], sums: list[Array], has_derivative: bool
) -> None:
    """Each point gets the mean over its cells of what a program's `step` adds to `sums`.

    A derivative counts only the cells of the highest dimension that a point has. If all of those
    are singular there, as on the axis of a polar grid, their centres serve.
    """
    around, views = cells_around_points(data.topology), cell_views_by_id(data)
    counts = zeros(data.num_points, i32, device=data.device)
    rounds = [(views, False)]
    if has_derivative:
        rounds = [
            ([cells for cells in views if cells.DIMENSION == dimension], uses_centres)
            for dimension in sorted({cells.DIMENSION for cells in views}, reverse=True)
            for uses_centres in (False, True)
        ]
    for number, (group, uses_centres) in enumerate(rounds):
        if number and count_nonzero(counts) == counts.size:
            break
        settled = counts.copy()
        for cells in group:
            _each_point(around, cells, program_for(cells), uses_centres, settled, counts)
    for each in sums:
        divide_by_counts(each, counts)


@kernel
def _each_point(
    around: Domain, cells: Domain, program: Obj, uses_centres: Flag, settled: In, counts: InOut
) -> None:
    for p in around:
        id = around.point_id(p)
        if settled[id]:
            continue
        for n in range(around.count(p)):
            is_there, c, j = around.entry(cells, p, n)
            if is_there and program.step(program, cells, c, j, -1 if uses_centres else j, id):
                counts[id] += 1


@kernel
def divide_by_counts(sums: InOut, counts: In) -> None:
    for p in range(sums.size):
        total = sums[p]
        sums[p] = select(counts[p] > 0, total / like(total, counts[p]), 0.0)


@kernel
def _copy_corners(cells: Domain, u: FieldView, out: Out) -> None:
    for c in cells:
        for j in range(cells.num_points(c)):
            out[cells.corner_index(c, j)] = u.corner_value(c, j)


@kernel
def average_corners(cells: Domain, u: FieldView, out: Out) -> None:
    for c in cells:
        out[cells.entity_id(c)] = corner_mean(cells, u, c)
