"""Writing the format that a path's extension names, with all of the data or an error."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from tack.communication.world import World
from tack.dataset.authoring.common_arguments import selected_fields
from tack.dataset.dataset import DataSet
from tack.dataset.exchange.composites import blocks_in, composite_of, datasets_in
from tack.dataset.exchange.exporting import Exporter, natural_kind
from tack.dataset.exchange.library import core
from tack.dataset.field import Field
from tack.dataset.fields import keys_of
from tack.dataset.files import surfaces
from tack.dataset.files.hdf_writing import write_hdf
from tack.dataset.files.legacy_format import legacy_bytes
from tack.dataset.files.replacing import new_folder, parts_of, remove, replace
from tack.dataset.files.xml_writing import (
    SUFFIXES,
    declarations_in,
    index_bytes,
    multiblock_bytes,
    xml_bytes,
)
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.topology import UnstructuredTopology

_XML_KINDS = {suffix: kind for kind, suffix in SUFFIXES.items()}
_SINGLE = ".vtk", *_XML_KINDS, *surfaces.SUFFIXES
_SEVERAL = ".vtm", ".pvtu", ".vtkhdf"


def world_of(data: Any) -> World:
    worlds = (x.world for x in blocks_in(data) if isinstance(x, PartitionedDataSet))
    return max(worlds, key=lambda world: world.size, default=World())


def natural_suffix(data: Any) -> str:
    if isinstance(data, DataSet):
        return SUFFIXES[natural_kind(data)]
    return ".vtm"


def write_file(data: Any, path: Path, fields: Any, time: float | None = None) -> None:
    """`time` takes the place of any that the data has."""
    suffix, world = path.suffix.lower(), world_of(data)
    if suffix not in (*_SINGLE, *_SEVERAL):
        hint = ": a .pvd is written by SeriesWriter" * (suffix == ".pvd")
        raise ValueError(f"{path} must end in one of {', '.join(_SINGLE + _SEVERAL)}{hint}")
    if isinstance(data, Mapping) and suffix in (*_SINGLE, ".pvtu"):
        raise ValueError(f"a {suffix} file cannot hold blocks: write .vtm, or data.merged()")
    if isinstance(data, PartitionedDataSet) and suffix in _SINGLE:
        raise ValueError(f"a {suffix} file cannot hold pieces: write .pvtu, or merge_pieces(data)")
    if suffix == ".vtkhdf" and world.size > 1:
        raise ValueError("a .vtkhdf file cannot be written by several ranks: write .pvtu or .vtm")
    choice = _Choice(data, fields, world, time)
    if suffix == ".vtm":
        _write_blocks(data if isinstance(data, Mapping) else {"block_0": data}, path, choice, world)
    elif suffix == ".pvtu":
        _write_pieces(datasets_in(data), path, choice, world)
    elif suffix == ".vtkhdf":
        # VTKHDF holds pieces only if they are all polygonal, or all unstructured.
        split = [x for x in blocks_in(data) if isinstance(x, PartitionedDataSet)]
        general = {id(x) for own in split if {*map(natural_kind, own)} != {"PolyData"} for x in own}
        write_hdf(composite_of(data, lambda x: choice.hdf_grid(x, id(x) in general)), path)
    elif suffix == ".vtk":
        replace(path, legacy_bytes(choice.exporter(data), natural_kind(data)))
    elif suffix in _XML_KINDS:
        replace(path, xml_bytes(choice.exporter(data).grid(_XML_KINDS[suffix])))
    else:
        replace(path, surfaces.surface_bytes(data, choice.fields_of(data), suffix))


class _Choice:
    """The fields that go into the file. A block or a piece need not have each of them."""

    def __init__(self, data: Any, fields: Any, world: World, time: float | None) -> None:
        self.time = time
        self._keys = keys = None if fields is None else keys_of(fields)
        datasets = datasets_in(data)
        if isinstance(data, DataSet):
            selected_fields(data, keys)
        elif keys:
            found = world._gather(lambda: [any(k in x.fields for x in datasets) for k in keys])
            for key, *places in zip(keys, *found, strict=True):
                if not any(places):
                    raise KeyError(f"no block or piece has the field {key!r}")

    def fields_of(self, data: DataSet) -> list[tuple[str, Field]]:
        keys = self._keys and [key for key in self._keys if key in data.fields]
        chosen = selected_fields(data, keys)
        for name, field in chosen:
            if field.space.on not in ("points", "cells"):
                raise ValueError(
                    f"a file cannot hold the field {name!r}, which is on the {field.space.on}: "
                    "project it to points or cells, or list the others in fields="
                )
        return chosen

    def exporter(self, data: DataSet) -> Exporter:
        for name, members in data.sets.items() if self._keys is None else ():
            if members.on not in ("points", "cells"):
                raise ValueError(
                    f"a file cannot hold the set {name!r}, which is of {members.on}: "
                    "delete it, or list what to write in fields="
                )
        fields = self.fields_of(data)
        return Exporter(data, copy=False, fields=fields, is_file=True, time=self.time)

    def hdf_grid(self, data: DataSet, is_unstructured: bool) -> Any:
        """VTKHDF has no arrays of bits, so those go as bytes."""
        grid = self.exporter(data).grid(
            "UnstructuredGrid" if is_unstructured else natural_kind(data)
        )
        for table in grid.GetPointData(), grid.GetCellData(), grid.GetFieldData():
            for bits in [table.GetAbstractArray(k) for k in range(table.GetNumberOfArrays())]:
                if bits.GetDataType() == core.VTK_BIT:
                    (widened := core.vtkUnsignedCharArray()).DeepCopy(bits)
                    widened.SetName(bits.GetName())
                    table.AddArray(widened)
        return grid


def on_root(world: World, step: Callable[[], Any]) -> Any:
    """Every rank gets its result, or its error."""
    return world._gather(lambda: None if world.rank else step())[0]


@contextmanager
def _folder_of_parts(index: Path, world: World) -> Iterator[Path]:
    """The block writes the parts and then the index. Afterwards the old parts go, or the new."""
    old, name = on_root(world, lambda: (parts_of(index), new_folder(index).name))
    try:
        yield index.with_name(name)
    except BaseException:
        if not world.rank and not any(part.parent.name == name for part in parts_of(index)):
            shutil.rmtree(index.with_name(name), ignore_errors=True)
        raise
    on_root(world, lambda: remove([part for part in old if part.parent.name != name]))


def _write_part(folder: Path, name: str, contents: bytes) -> str:
    replace(folder / name, contents)
    return f"{folder.name}/{name}"


def _write_blocks(blocks: Mapping[str, Any], path: Path, choice: _Choice, world: World) -> None:
    """Files are named by numbers, so that the name of a block never picks a path."""

    def write_leaf(number: int, leaf: Any) -> list[str]:
        is_shared = isinstance(leaf, PartitionedDataSet) and leaf.world.size > 1
        files = []
        for k, data in enumerate(datasets_in(leaf) if is_shared or not world.rank else ()):
            name = f"{number}" if leaf is data else f"{number}_{world.rank}_{k}"
            contents = xml_bytes(choice.exporter(data).grid(natural_kind(data)))
            files.append(_write_part(folder, name + natural_suffix(data), contents))
        return files

    with _folder_of_parts(path, world) as folder:
        by_rank = world._gather(lambda: [write_leaf(*x) for x in enumerate(blocks_in(blocks))])
        files = ([x for own in leaf for x in own] for leaf in zip(*by_rank, strict=True))
        on_root(world, lambda: replace(path, multiblock_bytes(blocks, files, choice.time)))


def _write_pieces(pieces: list[DataSet], path: Path, choice: _Choice, world: World) -> None:
    """Empty pieces are left out, since they need not have the arrays of the others."""
    filled = [piece for piece in pieces if piece.num_points]
    count = sum(world._gather(lambda: len(filled)))
    if not count and not world.rank:
        filled = pieces[:1] or [DataSet(UnstructuredTopology([], [0], []), [])]

    def write_piece(k: int, piece: DataSet) -> tuple[str, list[Element]]:
        exporter = choice.exporter(piece)
        if count > 1 and any(piece.origin):  # Or some pieces might fit f32 and others not.
            exporter.notes.pop("coordinates", None)
        contents = xml_bytes(exporter.grid("UnstructuredGrid"))
        return _write_part(folder, f"{world.rank}_{k}.vtu", contents), declarations_in(contents)

    def write_index() -> None:
        first, *others = (
            {
                (x.tag, y.get("Name"), y.get("type"), y.get("NumberOfComponents"))
                for x in own
                for y in x
            }
            for _, own in written
        )
        for differing in filter(None, (first ^ other for other in others)):
            names = sorted({str(name or "the points") for _, name, *_ in differing})
            raise ValueError(
                f"the pieces of a .pvtu need the same arrays, but they differ in {names}: "
                "write .vtm, or list the others in fields="
            )
        sources = [Element("Piece", Source=file) for file, _ in written]
        replace(path, index_bytes("PUnstructuredGrid", written[0][1] + sources))

    with _folder_of_parts(path, world) as folder:
        by_rank = world._gather(lambda: [write_piece(*pair) for pair in enumerate(filled)])
        written = [each for own in by_rank for each in own]
        on_root(world, write_index)
