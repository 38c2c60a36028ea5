"""Reading VTK's XML files: single ones, and those that list blocks or pieces in other files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tack.dataset.exchange.library import xml
from tack.dataset.exchange.notices import UnsupportedError
from tack.dataset.exchange.snapshots import Pieces, Snapshot, as_pieces, meshes_in, snapshot_of
from tack.dataset.files.binary_grids import read_binary_grid
from tack.dataset.files.complaints import check_reads
from tack.dataset.files.guard import apart
from tack.dataset.files.requests import Request, stamped, steps_of, update
from tack.dataset.files.xml_headers import Header, check_covered, checked_header, listed_files
from tack.lang.internal import HostArray

_SINGLE = "ImageData", "RectilinearGrid", "StructuredGrid", "UnstructuredGrid", "PolyData"
_PARALLEL = tuple(f"P{kind}" for kind in _SINGLE)
_COMPOSITE = {
    "vtkMultiBlockDataSet": "MultiBlockData",
    "vtkPartitionedDataSet": "PartitionedDataSet",
    "vtkPartitionedDataSetCollection": "PartitionedDataSetCollection",
}


def read_xml(path: Path, header: Header, request: Request) -> Snapshot:
    check_covered(header.tags)
    if header.kind in _SINGLE:
        return Pieces([]) if request.rank else request.dealt(_read_single(path, header, request))
    reader = _reader_for(path, header)
    if header.kind in _PARALLEL and request.size:
        share = request.share_of(listed_files(path))
        return apart(lambda: Pieces([x for each in share for x in _read_piece(*each, request)]))
    # Each file is checked on one rank, and a fault there is an error on all.
    for file, _ in request.share_of(listed_files(path)):
        with naming(file):
            tags = checked_header(file).tags
            if header.kind in _COMPOSITE:
                check_covered(tags)
    snapshot = apart(lambda: _output_of(reader, request, request.rank, request.size or 1, 0))
    return as_pieces(snapshot, lambda: True) if request.size else snapshot


def xml_times(path: Path, header: Header) -> list[float]:
    reader = _reader_for(path, header)

    def steps() -> list[float]:
        check_reads(reader.UpdateInformation)
        return steps_of(reader)

    return apart(steps)


@contextmanager
def naming(part: Path) -> Iterator[None]:
    """A fault in one of the files that another one lists is damage to that other."""
    try:
        yield
    except OSError as error:
        state = "is missing" if isinstance(error, FileNotFoundError) else "cannot be opened"
        raise ValueError(f"its part {part} {state}: {error.strerror}") from None
    except ValueError as error:
        kind = UnsupportedError if isinstance(error, UnsupportedError) else ValueError
        raise kind(f"in its part {part}, {error}") from None


def _reader_for(path: Path, header: Header) -> Any:
    if header.kind not in (*_SINGLE, *_PARALLEL, *_COMPOSITE):
        raise UnsupportedError(f"a VTKFile of the type {header.kind} is not supported")
    reader = getattr(xml, f"vtkXML{_COMPOSITE.get(header.kind, header.kind)}Reader")()
    reader.SetFileName(os.fsencode(path))
    return reader


def _read_single(path: Path, header: Header, request: Request, *piece: Any) -> Snapshot:
    if (mesh := read_binary_grid(path, header)) is not None:
        return mesh
    reader = _reader_for(path, header)
    return apart(lambda: _output_of(reader, request, *piece))


def _read_piece(file: Path, attributes: dict[str, str], request: Request) -> list[Any]:
    """The file of a grid's piece may state the extent of the whole grid, so ask for its own."""
    with naming(file):
        extent = [int(bound) for bound in attributes.get("Extent", "").split()]
        piece = (0, 1, 0, extent) if len(extent) == 6 else ()
        return meshes_in(_read_single(file, checked_header(file), request, *piece))


def _output_of(reader: Any, request: Request, *piece: Any) -> Snapshot:
    check_reads(reader.UpdateInformation)
    steps = steps_of(reader)
    # A single step comes from the file's TimeValue, which the snapshot has anyway.
    step = request.step_among(steps) if len(steps) > 1 else None
    check_reads(lambda: update(reader, step, piece or (0, 1, 0)))
    snapshot = snapshot_of(reader.GetOutputDataObject(0))
    for mesh in meshes_in(snapshot):
        mesh.cell_lists = [(_compact(offsets), _compact(ids)) for offsets, ids in mesh.cell_lists]
    return stamped(snapshot, step)


def _compact(ids: HostArray) -> HostArray:
    """Ids are most of a file. In 32 bits, if they fit, there is half as much to hand over."""
    fits = ids.dtype == np.int64 and ids.view(np.uint64).max(initial=0) < 2**31
    return ids.astype(np.int32) if fits else ids
