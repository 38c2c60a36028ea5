"""Writing a file with VTK's writers, all of it or none."""

import html
import os
import re
import secrets
import shutil
from pathlib import Path
from typing import Any

from tack.dataset.dataset import DataSet
from tack.dataset.exchange.exporting import Exporter
from tack.dataset.exchange.library import legacy, xml
from tack.dataset.files.guard import complaint_from

_XML_KINDS = {
    ".vti": "ImageData",
    ".vtr": "RectilinearGrid",
    ".vts": "StructuredGrid",
    ".vtu": "UnstructuredGrid",
    ".vtp": "PolyData",
}


def write_file(data: DataSet, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix != ".vtk" and suffix not in _XML_KINDS:
        raise ValueError(f"{path} must end in one of .vtk, {', '.join(_XML_KINDS)}")
    exporter = Exporter(data, copy=False)
    grid = exporter.grid(_XML_KINDS.get(suffix))
    if suffix == ".vtk" and grid.IsA("vtkImageData") and not grid.GetDirectionMatrix().IsIdentity():
        grid = exporter.grid("StructuredGrid")  # A legacy image has no direction.
    _replace(path, _legacy_bytes(grid) if suffix == ".vtk" else _xml_bytes(grid, suffix))


def _xml_bytes(grid: Any, suffix: str) -> bytes:
    writer = getattr(xml, f"vtkXML{_XML_KINDS[suffix]}Writer")()
    for table in grid.GetPointData(), grid.GetCellData(), grid.GetFieldData():
        arrays = [table.GetAbstractArray(k) for k in range(table.GetNumberOfArrays())]
        for each in arrays:  # VTK 9.7 writes a name as it is, even if it has a < or a quote.
            each.SetName(html.escape(each.GetName()))
    # Or the writer would replace our array of the time with one that has no unit.
    grid.GetInformation().Remove(grid.DATA_TIME_STEP())
    writer.EncodeAppendedDataOff()
    writer.SetHeaderTypeToUInt64()
    _run(writer, grid)
    return _as_bytes(writer.GetOutputString())


def _legacy_bytes(grid: Any) -> bytes:
    kind = grid.GetClassName().replace("ImageData", "StructuredPoints")
    writer = getattr(legacy, f"{kind}Writer")()
    writer.SetFileTypeToBinary()
    if hasattr(grid, "GetExtent") and any(grid.GetExtent()[::2]):
        writer.WriteExtentOn()
    _run(writer, grid)
    contents = _as_bytes(writer.GetOutputStdString())
    if kind == "vtkStructuredPoints":  # VTK 9.7 rounds these to six digits.
        exact = "\nSPACING {} {} {}\nORIGIN {} {} {}\n".format(
            *grid.GetSpacing(), *grid.GetOrigin()
        )
        contents = re.sub(rb"\nSPACING .*\nORIGIN .*\n", exact.encode(), contents, count=1)
    is_bare = not grid.GetNumberOfCells() and contents.rfind(b"\nPOINT_DATA ") < 0
    if kind == "vtkUnstructuredGrid" and is_bare:  # It would look cut short after its points.
        contents += b"CELLS 0 0\nCELL_TYPES 0\n"
    return contents


def _run(writer: Any, grid: Any) -> None:
    """Into memory: Python, unlike VTK, reports every failure to write a file, and its cause."""
    writer.SetInputData(grid)
    writer.SetWriteToOutputString(True)
    if (complaint := complaint_from(writer.Write)) or writer.GetErrorCode():
        raise ValueError(f"VTK cannot write this dataset: {complaint or writer.GetErrorCode()}")


def _as_bytes(output: str | bytes) -> bytes:
    """VTK gives text for whatever is valid UTF-8."""
    return output.encode() if isinstance(output, str) else output


def _replace(path: Path, contents: bytes) -> None:
    target = Path(os.path.realpath(path))  # A link stays, and its file changes.
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        if target.exists():
            target.open("r+b").close()  # A rename would not respect a read-only file.
        with draft.open("xb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
