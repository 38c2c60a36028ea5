"""Reading other programs' formats, with the VTK reader that PyVista maps to each extension."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tack.dataset.exchange.library import hdf, is_a, parallel, pyvista, xdmf
from tack.dataset.exchange.notices import UnsupportedError, warn
from tack.dataset.exchange.snapshots import (
    Blocks,
    Mesh,
    Snapshot,
    as_pieces,
    meshes_in,
    parts_in,
    snapshot_of,
)
from tack.dataset.files.complaints import complaints_from, damage
from tack.dataset.files.decoding.exodus import restore_exodus, switch_exodus_on
from tack.dataset.files.decoding.foam import restore_foam, roots_of
from tack.dataset.files.decoding.ply import ply_elements, restore_ply
from tack.dataset.files.decoding.stl import restore_stl
from tack.dataset.files.ensight import check_case
from tack.dataset.files.guard import apart
from tack.dataset.files.lengths import check_length
from tack.dataset.files.requests import Request, stamped, steps_of, update

Result = TypeVar("Result")

# Other names that these formats go by, and the one that PyVista knows.
_ALIASES = {".gen": ".exo", ".exoii": ".exo", ".encas": ".case", ".ens": ".case"}
# Many programs use these extensions, so a file that fails is more likely another's than damaged.
_SHARED = {
    ".inp": "AVS UCD", ".dat": "Tecplot text", ".h5": "Fluent CFF", ".hdf": "VTKHDF",
    ".res": "MFIX", ".tri": "marching cubes", ".img": "DICOM or NIfTI", ".g": "BYU or Exodus",
}  # fmt: skip
_MAY_BE_EMPTY = ".stl", ".ply", ".obj", ".vtkhdf", ".hdf"
# Many readers only warn when they fail, and warn of harmless things too.
_FAILURE = re.compile(
    r"fail|error|premature|\beof\b|end of|could ?n.t|can.?n.t|can't|unable|invalid|corrupt|trunc",
    re.IGNORECASE,
)


def read_foreign(path: Path, request: Request) -> Snapshot:
    opener = _opener_for(path)
    try:
        return apart(lambda: _read(path, opener, request))
    except ValueError as error:
        if isinstance(error, UnsupportedError) or path.suffix.lower() not in _SHARED:
            raise
        raise UnsupportedError(
            f"a {path.suffix} file is supported only as {_SHARED[path.suffix.lower()]}, "
            f"and this one cannot be read as that: {str(error).partition(': ')[2]}"
        ) from None


def foreign_times(path: Path) -> list[float]:
    opener = _opener_for(path)

    def steps() -> list[float]:
        check_length(path)
        reader = checked(opener)
        return steps_of(reader) if is_a(reader, "vtkAlgorithm") else []

    return apart(steps)


def checked(action: Callable[[], Result]) -> Result:
    """Its result, unless VTK reports a failure. VTK's other warnings become Python's."""
    results, errors = [], []

    def attempt() -> None:
        try:
            results.append(action())
        except (ImportError, UnsupportedError):
            raise
        except Exception as error:  # PyVista's own parsers fail in all kinds of ways.
            errors.append(f"{type(error).__name__}: {error}")

    complaints = complaints_from(attempt)
    failures = [
        f"VTK says: {text}" for is_error, text in complaints if is_error or _FAILURE.search(text)
    ]
    for cause in failures + errors:
        raise damage(cause)
    for _, text in dict.fromkeys(complaints):
        warn(f"VTK says: {text}")
    return results[0]


def _opener_for(path: Path) -> Callable[[], Any]:
    """It gives a VTK reader that has looked at the file, or else a reader of PyVista's own."""
    suffix = path.suffix.lower()
    if suffix in (".vtkhdf", ".hdf"):  # Our own files should not have to wait for PyVista.
        kind = hdf.vtkHDFReader
    elif suffix == ".foam":  # PyVista looks for a whole mesh before it can be told of parts.
        kind = partial(parallel.vtkPOpenFOAMReader, case_type=int(roots_of(path) == [path.parent]))
    elif suffix in (".xdmf", ".xmf"):  # PyVista 0.49 fails on a file without times.
        kind = xdmf.vtkXdmfReader
    else:
        library = pyvista(f"reading a {suffix or path.name} file")
        get_reader = library.get_reader
        return lambda: _reader_from(get_reader, path)

    def direct() -> Any:
        reader = kind()
        reader.SetFileName(str(path))
        reader.UpdateInformation()
        if suffix == ".foam":
            reader.EnableAllPatchArrays()
        return reader

    return direct


def _reader_from(get_reader: Any, path: Path) -> Any:
    alias = _ALIASES.get(path.suffix.lower())
    if path.suffix.lower() == ".g":  # An Exodus file with only a mesh is often named so.
        with path.open("rb") as file:
            alias = ".exo" if file.read(4).startswith((b"CDF", b"\x89HDF")) else None
    try:
        wrapper = get_reader(path, force_ext=alias)
    except (ValueError, ImportError) as error:
        if isinstance(error, ValueError) and "does not support" not in str(error):
            raise
        raise UnsupportedError(
            f"the format {path.suffix or path.name!r} is not supported: VTK has no reader for it"
        ) from None
    reader = wrapper.reader
    # The grid of a Gaussian cube is its reader's second output, which PyVista knows.
    if not is_a(reader, "vtkAlgorithm") or is_a(reader, "vtkGaussianCubeReader"):
        return wrapper
    reader.UpdateInformation()
    _switch_all_on(reader)
    return reader


def _switch_all_on(reader: Any) -> None:
    for name in dir(reader):
        if re.fullmatch(r"Get(\w+Array|Base|Family)Selection", name):
            getattr(reader, name)().EnableAllArrays()
    if is_a(reader, "vtkExodusIIReader"):
        switch_exodus_on(reader)
    if is_a(reader, "vtkCGNSReader"):  # VTK makes a patch only of a condition that has a family.
        reader.SetLoadSurfacePatch(True)


def _read(path: Path, opener: Callable[[], Any], request: Request) -> Snapshot:
    check_length(path)
    elements = ply_elements(path) if path.suffix.lower() == ".ply" else {}
    reader = checked(opener)
    if not is_a(reader, "vtkAlgorithm"):
        return request.dealt(snapshot_of(checked(reader.read)))
    step = request.step_among(steps_of(reader))
    if is_a(reader, "vtkGenericEnSightReader"):
        check_case(path, step)
    if request.size and is_a(reader, "vtkHDFReader"):
        if is_a(reader.GetOutputDataObject(0), "vtkPartitionedDataSet"):
            reader.SetPieceDistribution(reader.Block)
            checked(lambda: update(reader, step, (request.rank, request.size, 0)))
            share = snapshot_of(reader.GetOutputDataObject(0))
            return as_pieces(stamped(share, step), lambda: True)
    checked(lambda: update(reader, step))
    snapshot = snapshot_of(reader.GetOutputDataObject(0))
    if path.suffix.lower() not in _MAY_BE_EMPTY and not any(map(_has_points, meshes_in(snapshot))):
        raise damage("VTK finds no mesh in it, or in the files that belong to it")
    if is_a(reader, "vtkExodusIIReader") and isinstance(snapshot, Blocks):
        checked(lambda: restore_exodus(reader, step, snapshot))
    if is_a(reader, "vtkOpenFOAMReader") and isinstance(snapshot, Blocks):
        restore_foam(path, step, snapshot)
    for part in list(parts_in(snapshot)) if is_a(reader, "vtkCGNSReader") else ():
        _drop_repeated_surfaces(part)
    if is_a(reader, "vtkSTLReader") and isinstance(snapshot, Mesh):
        restore_stl(path, snapshot)
    if elements and isinstance(snapshot, Mesh):
        restore_ply(elements, snapshot)
    if is_a(reader, "vtkOBJReader") and isinstance(snapshot, Mesh):
        if not _has_points(snapshot) and re.search(rb"(?m)^\s*[^#\s]", path.read_bytes()):
            raise damage("it has no vertices")
        _number_all_cells(snapshot)
    return request.dealt(stamped(snapshot, step))


def _has_points(mesh: Mesh) -> bool:
    if mesh.frame is not None:
        return all(np.subtract(mesh.extent[1::2], mesh.extent[::2]) >= 0)
    return all(axis.values.size for axis in mesh.coordinates)


def _drop_repeated_surfaces(zone: Snapshot) -> None:
    """Those of a CGNS zone whose faces are all in its patches, and would count twice."""

    def faces_of(block: Snapshot) -> set[bytes]:
        return {
            corners.tobytes()
            for mesh in meshes_in(block)
            for offsets, ids in mesh.cell_lists
            for corners in np.split(mesh.coordinates[0].values[ids], offsets[1:-1])
        }

    groups = dict(zone.blocks) if isinstance(zone, Blocks) else {}
    if isinstance(surfaces := groups.get("Surfaces"), Blocks):
        known = faces_of(groups.get("Patches"))
        surfaces.blocks = [each for each in surfaces.blocks if not faces_of(each[1]) <= known]


def _number_all_cells(surface: Mesh) -> None:
    """VTK gives an OBJ file's groups and materials only to its faces, which come last."""
    count = sum(len(offsets) - 1 for offsets, _ in surface.cell_lists)
    surface.tables["cells"] = [
        x._replace(values=np.pad(x.values, (max(count - len(x.values), 0), 0)))
        for x in surface.tables["cells"]
    ]
