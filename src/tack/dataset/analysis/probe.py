"""Sampling a mesh's fields at other points."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.algorithms.moves import fill_flagged
from tack.arrays.operands import Operand, element_of
from tack.dataset.authoring.carry import shallow_copy
from tack.dataset.authoring.common_arguments import selected_fields
from tack.dataset.authoring.field_types import (
    WITHIN_CELLS,
    field_within_cells,
    give_role,
    with_scalar,
)
from tack.dataset.authoring.ghosts import negated
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.locator.cell_locator import CellLocator, locate, locator_for, relative_positions
from tack.dataset.locator.sampler import sampler_of
from tack.dataset.sources.grids_and_clouds import vertices
from tack.dataset.spaces import H1
from tack.lang.internal import i32
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, Obj, Out


def probe(
    data: DataSet, where: Any, fields: Any = None, locator: CellLocator | None = None
) -> DataSet:
    """`where` with the fields of `data` on its points, and `valid`: 1 at the points in a cell.

    `where` is a dataset, or points as `CellLocator.find` takes them, which become vertex cells.
    The other points read 0, or "" for text. Integers are rounded, but text and ids come from the
    nearest corner. Of the fields that share a name, the one on the points is sampled, unless
    `fields` picks another.
    """
    chosen = one_for_each_name(data, fields)
    positions = relative_positions(data, where)
    samples = samples_of(data, positions, chosen, locator)
    return with_samples(unsampled(data, where, positions), chosen, samples)


def samples_of(
    data: DataSet, positions: Operand, chosen: dict[str, Field], locator: CellLocator | None = None
) -> dict[str, Array]:
    """The values of each field, and "valid"."""
    cells, pcs, _ = locate(locator_for(data, locator), positions)
    samples = {}
    for name, field in chosen.items():
        samples[name] = new_array(cells.size, element_of(field.values), data.device)
        _sample(sampler_of(data, field), cells, pcs, samples[name])
    samples["valid"] = new_array(cells.size, i32, data.device)
    _flag_found(cells, samples["valid"])
    return samples


def unsampled(data: DataSet, where: Any, positions: Operand) -> DataSet:
    if isinstance(where, DataSet):
        return shallow_copy(where)
    return data.successor(vertices(positions.size, data.device, data.id_dtype), positions)


def one_for_each_name(data: DataSet, fields: Any, but: str | None = "valid") -> dict[str, Field]:
    chosen: dict[str, Field] = {}
    for name, field in selected_fields(data, fields):
        if fields is not None or field.space.on in WITHIN_CELLS:
            field_within_cells(data, field, "probe")
            if name != but and (name not in chosen or field.space.on == "points"):
                chosen[name] = field
    return chosen


def with_samples(result: DataSet, chosen: dict[str, Field], samples: dict[str, Array]) -> DataSet:
    """Each takes the place of whatever has its name, so that the bare name finds it."""
    space, valid = H1(result), samples["valid"]
    for name in (*chosen, "valid"):
        for _, old in result.fields.matching(name):
            del result.fields[name, old.space]
    for name, field in chosen.items():
        values, labels = samples[name], field.labels()
        if field.strings is not None:
            strings = field.strings if "" in field.strings else (*field.strings, "")
            values = values.astype(with_scalar(values, i32))  # There may be one string more.
            fill_flagged(negated(valid), strings.index(""), values)
            labels["strings"] = strings
        result.fields[name] = Field.labelled(space, values, labels)
    result.fields["valid"] = Field(space, valid)
    # Only one field can be the active scalars. It is a sampled one, and if possible a point field.
    if active := [name for name, field in chosen.items() if "scalars" in field.roles]:
        name = max(active, key=lambda name: chosen[name].space.on == "points")
        give_role(result, name, space, "scalars")
    return result


@kernel
def _sample(sampler: Obj, cells: In, pcs: In, out: Out) -> None:
    for k in range(out.size):
        if cells[k] >= 0:
            out[k] = sampler.value(cells[k], pcs[k])
        else:
            out[k] = 0


@kernel
def _flag_found(cells: In, valid: Out) -> None:
    for k in range(valid.size):
        valid[k] = cells[k] >= 0
