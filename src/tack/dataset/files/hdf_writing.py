"""Writing VTKHDF, whose writer drops or renames what it cannot hold."""

from pathlib import Path
from typing import Any

from tack.dataset.exchange import names
from tack.dataset.exchange.columns import Column
from tack.dataset.exchange.library import hdf
from tack.dataset.exchange.snapshots import Blocks, Snapshot, meshes_in, parts_in, snapshot_of
from tack.dataset.files.complaints import check_writes, complaints_from
from tack.dataset.files.guard import apart
from tack.dataset.files.replacing import replacing


def write_hdf(source: Any, path: Path) -> None:
    """The file is read back before it counts, since the writer does not report every failure."""
    if source.IsA("vtkPartitionedDataSet"):  # VTK would string together the pieces' field data.
        for k in range(1, source.GetNumberOfPartitions()):
            source.GetPartition(k).GetFieldData().Initialize()
    writer, reader, given = hdf.vtkHDFWriter(), hdf.vtkHDFReader(), snapshot_of(source)
    _check_fits(given)

    def attempt(draft: Path) -> None:
        writer.SetInputData(source)
        writer.SetFileName(str(draft))
        check_writes(writer)
        reader.SetFileName(str(draft))
        problems = [text for is_error, text in complaints_from(reader.Update) if is_error]
        found = snapshot_of(reader.GetOutputDataObject(0))
        problems += [f"it loses {each}" for each in sorted(_contents(given) - _contents(found))]
        if problems:
            raise ValueError(f"VTK cannot write this data as VTKHDF: {problems[0]}")
        if lost := sorted(_field_data(given) - _field_data(found)):
            listed = (
                "the time" if name == names.TIME else f"the field data {name!r}" for name in lost
            )
            raise _refusal(f"{' and '.join(listed)} of this data")

    with replacing(path) as draft:
        apart(lambda: attempt(draft), may_hang=False)


def _check_fits(snapshot: Snapshot) -> None:
    for part in parts_in(snapshot):
        if isinstance(part, Blocks):
            given = [name for name, _ in part.blocks]
            for name in filter(None, given):
                if "/" in name or name == "." or given.count(name) > 1:
                    raise _refusal(f"a block named {name!r}")
            continue
        for on, columns in [*part.tables.items(), ("coordinates", part.coordinates)]:
            for column in columns:
                if lacking := _lacking(column, on):
                    raise _refusal(f"{lacking} of {column.name or on!r}")


def _lacking(column: Column, on: str) -> str | None:
    if {"/", "."} & set(column.name) and on != "coordinates":
        return "the slash or the dot in the name"
    if column.is_text and on != "whole":
        return "the text"
    if len(column.roles) > 1:
        return "more than one role"
    labels = [key for key in ("unit", "component_names") if key in column.labels]
    return f"the {labels[0].replace('_', ' ')}" if labels else None


def _refusal(what: str) -> ValueError:
    return ValueError(f"a .vtkhdf file cannot hold {what}: change that, or write .vtu or .vtm")


def _contents(snapshot: Snapshot) -> set[str]:
    """A line for each grid, and for each array on points or cells that is not empty."""
    return {f"a grid with the extent {x.extent}" for x in meshes_in(snapshot) if x.extent} | {
        f"the array {column.name!r} on the {on}, of shape {column.values.shape}"
        + "".join(f", as {role}" for role in column.roles)
        for mesh in meshes_in(snapshot)
        for on in ("points", "cells")
        for column in mesh.tables[on]
        if column.values.size
    }


def _field_data(snapshot: Snapshot) -> set[str]:
    return {column.name for part in parts_in(snapshot) for column in part.whole}
