"""A mesh's fields at the points of its lines and particles."""

from collections.abc import Container, Mapping
from typing import Any

from tack.dataset.analysis.probe import one_for_each_name, probe
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.locator.cell_locator import CellLocator
from tack.dataset.spaces import H1


def carried_fields(data: DataSet, fields: Any, reserved: Container[str]) -> dict[str, Field]:
    """By their names in the result. One whose name a tracer has `reserved` gets "mesh_" first."""
    chosen, carried = one_for_each_name(data, fields, but=None), {}
    for name, field in chosen.items():
        if name in reserved:
            while name in chosen:
                name = f"mesh_{name}"
        carried[name] = field
    return carried


def holding(data: DataSet, carried: Mapping[str, Field]) -> DataSet:
    """The mesh with only these fields, for `probe`, whose own "valid" must not replace one."""
    result = data.successor(data.topology, data.geometry)
    result.ghosts, result.global_ids = data.ghosts, data.global_ids
    result.fields.update({_alias(name): field for name, field in carried.items()})
    return result


def add_samples(result: DataSet, probed: DataSet, labels: Mapping[str, Mapping[str, Any]]) -> None:
    for name, own in labels.items():
        result.fields[name] = Field.labelled(H1(result), probed.fields[_alias(name)].values, own)


def labels_of(carried: Mapping[str, Field]) -> dict[str, dict[str, Any]]:
    return {name: field.labels() for name, field in carried.items()}


def with_samples(
    result: DataSet, data: DataSet, carried: Mapping[str, Field], locator: CellLocator
) -> DataSet:
    if carried:
        probed = probe(holding(data, carried), result.geometry.values, locator=locator)
        add_samples(result, probed, labels_of(carried))
    return result


def _alias(name: str) -> str:
    return f"{name} (carried)"
