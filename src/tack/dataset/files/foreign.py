"""Reading other programs' formats, with the VTK reader that PyVista maps to each extension."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tack.dataset.exchange import names
from tack.dataset.exchange.columns import Column
from tack.dataset.exchange.library import hdf, is_a, pyvista, xdmf
from tack.dataset.exchange.notices import UnsupportedError, warn
from tack.dataset.exchange.snapshots import (
    Blocks,
    Mesh,
    Snapshot,
    as_pieces,
    meshes_in,
    snapshot_of,
)
from tack.dataset.files.complaints import complaints_from, damage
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
    if is_a(reader, "vtkOpenFOAMReader") and not (path.parent / "constant/polyMesh").exists():
        if (path.parent / "processor0").exists():
            wrapper.case_type = "decomposed"
    reader.UpdateInformation()
    _switch_all_on(reader)
    return reader


def _switch_all_on(reader: Any) -> None:
    for name in dir(reader):
        if re.fullmatch(r"Get(\w+Array|Base|Family)Selection", name):
            getattr(reader, name)().EnableAllArrays()
    if is_a(reader, "vtkExodusIIReader"):
        blocks = ["ELEM_BLOCK", "FACE_BLOCK", "EDGE_BLOCK"]
        blocks += ["ELEM_SET", "SIDE_SET", "FACE_SET", "EDGE_SET", "NODE_SET"]
        for kind in (getattr(reader, name) for name in blocks):
            for k in range(reader.GetNumberOfObjects(kind)):
                reader.SetObjectStatus(kind, k, 1)
                for attribute in range(reader.GetNumberOfObjectAttributes(kind, k)):
                    reader.SetObjectAttributeStatus(kind, k, attribute, 1)
        for kind in (getattr(reader, name) for name in [*blocks, "NODAL", "GLOBAL"]):
            for k in range(reader.GetNumberOfObjectArrays(kind)):
                reader.SetObjectArrayStatus(kind, k, 1)
        reader.GenerateGlobalNodeIdArrayOn()
        reader.GenerateGlobalElementIdArrayOn()


def _read(path: Path, opener: Callable[[], Any], request: Request) -> Snapshot:
    check_length(path)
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
        _make_node_sets(snapshot)
    if is_a(reader, "vtkOBJReader") and isinstance(snapshot, Mesh):
        if not _has_points(snapshot) and re.search(rb"(?m)^\s*[^#\s]", path.read_bytes()):
            raise damage("it has no vertices")
        _number_all_cells(snapshot)
    return request.dealt(stamped(snapshot, step))


def _has_points(mesh: Mesh) -> bool:
    if mesh.frame is not None:
        return all(np.subtract(mesh.extent[1::2], mesh.extent[::2]) >= 0)
    return all(axis.values.size for axis in mesh.coordinates)


def _make_node_sets(exodus: Blocks) -> None:
    """VTK copies each node set into a block of vertices. In Tack it is a set of points."""

    def node_ids(mesh: Mesh) -> Any:
        return next((x.values for x in mesh.tables["points"] if "global_ids" in x.roles), [])

    groups = dict(exodus.blocks)
    if not isinstance(node_sets := groups.get("Node Sets"), Blocks):
        return
    for k, (name, members) in enumerate(node_sets.blocks):
        node_sets.blocks[k] = name, None
        for mesh in meshes_in(groups["Element Blocks"]) if isinstance(members, Mesh) else ():
            flags = np.isin(node_ids(mesh), node_ids(members))  # type: ignore[arg-type]
            column = Column(f"{names.SET_PREFIX}{name}", flags.astype(np.uint8), {})
            mesh.tables["points"] += [column] if flags.any() else []


def _number_all_cells(surface: Mesh) -> None:
    """VTK gives an OBJ file's groups and materials only to its faces, which come last."""
    count = sum(len(offsets) - 1 for offsets, _ in surface.cell_lists)
    surface.tables["cells"] = [
        x._replace(values=np.pad(x.values, (max(count - len(x.values), 0), 0)))
        for x in surface.tables["cells"]
    ]
