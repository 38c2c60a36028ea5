"""Sampling a mesh's fields at other points."""

from typing import Any

from tack.algorithms.operands import new_array
from tack.arrays.operands import Operand, element_of
from tack.dataset.authoring.arguments import selected_fields
from tack.dataset.authoring.carry import Same, derive
from tack.dataset.authoring.field_types import WITHIN_CELLS, field_within_cells
from tack.dataset.dataset import DataSet
from tack.dataset.fields import Field
from tack.dataset.locator.cell_locator import (
    CellLocator,
    locate,
    locator_for,
    relative_positions,
)
from tack.dataset.locator.sampler import sampler_of
from tack.dataset.sources.grids import vertices
from tack.dataset.spaces import H1
from tack.ir.types import i32
from tack.lang.kernel import kernel


def probe(
    data: DataSet, where: Any, fields: Any = None, locator: CellLocator | None = None
) -> DataSet:
    """`where` with the fields of `data` on its points, and `valid`: 1 at the points in a cell.

    `where` is a dataset, or points as `CellLocator.find` takes them, which become vertex cells.
    The other points read 0, and integers are rounded. Of the fields that share a name, the one on
    the points is sampled, unless `fields` picks another.
    """
    chosen = one_for_each_name(data, fields)
    positions = relative_positions(data, where)
    cells, pcs, _ = locate(locator_for(data, locator), positions)
    result = unsampled(data, where, positions)
    for name, field in chosen.items():
        values = new_array(cells.size, element_of(field.values), data.device)
        _sample(sampler_of(data, field), cells, pcs, values)
        put(result, name, values, field.unit)
    valid = new_array(cells.size, i32, data.device)
    _flag_found(cells, valid)
    put(result, "valid", valid, None)
    return result


def unsampled(data: DataSet, where: Any, positions: Operand) -> DataSet:
    if isinstance(where, DataSet):
        return derive(where, where.topology, points=Same(), cells=Same())
    return data._successor(vertices(positions.size, data.device, data.id_dtype), positions)


def one_for_each_name(data: DataSet, fields: Any) -> dict[str, Field]:
    chosen: dict[str, Field] = {}
    for name, field in selected_fields(data, fields):
        if fields is not None or field.space.on in WITHIN_CELLS:
            field_within_cells(data, field, "probe")
            if name not in chosen or field.space.on == "points":
                chosen[name] = field
    return chosen


def put(result: DataSet, name: str, values: Operand, unit: Any) -> None:
    """In place of whatever has that name, so that the bare name finds it."""
    for _, field in result.fields._matching(name):
        del result.fields[name, field.space]
    result.fields[name] = Field(H1(result), values, unit)


@kernel
def _sample(sampler: Any, cells: Any, pcs: Any, out: Any) -> None:
    for k in range(out.size):
        if cells[k] >= 0:
            out[k] = sampler.value(cells[k], pcs[k])
        else:
            out[k] = 0


@kernel
def _flag_found(cells: Any, valid: Any) -> None:
    for k in range(valid.size):
        valid[k] = cells[k] >= 0
