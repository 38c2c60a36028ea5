"""VTK's legacy `.vtk` files, and the damage that its readers pass over in them."""

import codecs
import os
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from tack.dataset.exchange.columns import columns_of, text_of
from tack.dataset.exchange.exporting import Exporter
from tack.dataset.exchange.library import legacy
from tack.dataset.exchange.notices import UnsupportedError, warn
from tack.dataset.exchange.snapshots import Mesh, Snapshot, snapshot_of
from tack.dataset.field import ROLES
from tack.dataset.files.complaints import check_reads, written_bytes

_LEGACY_KINDS = {
    b"STRUCTURED_POINTS": "StructuredPoints",
    b"RECTILINEAR_GRID": "RectilinearGrid",
    b"STRUCTURED_GRID": "StructuredGrid",
    b"UNSTRUCTURED_GRID": "UnstructuredGrid",
    b"POLYDATA": "PolyData",
}
_ATTRIBUTES = ("Scalars", "ColorScalars", "Vectors", "Normals", "Tensors", "TCoords", "Fields")

_LEGACY_HEADER = re.compile(
    rb"#\s*vtk[^\n]*\n[^\n]*\n\s*(ASCII|BINARY)\s+DATASET\s+(\w+)", re.IGNORECASE
)
_MESH_SECTION = re.compile(rb"\n[ \t]*(CELLS|POINT_DATA)\s+(\d+)", re.IGNORECASE)
# What follows the name tells it from a FIELD's array that is named "scalars", or from a string.
_ARRAY = re.compile(
    rb"\n[ \t]*(SCALARS|VECTORS|NORMALS|TENSORS6?|GLOBAL_IDS|PEDIGREE_IDS)[ \t]+(\S+)[ \t]+"
    rb"(?:vtk|unsigned|signed|bit|char|short|int|long|float|double)\w*[ \t]*(\d*)",
    re.IGNORECASE,
)
_OPEN_SECTION = re.compile(rb"(POINT|CELL)_DATA\s+\d+(\s*)\Z", re.IGNORECASE)
_WIDTHS = {b"VECTORS": 3, b"NORMALS": 3, b"TENSORS": 9, b"TENSORS6": 6}
_LACKING_ROLES = "tangents", "rational_weights", "higher_order_degrees", "process_ids"


def read_legacy(path: Path) -> Snapshot:
    original = path.read_bytes()
    text = original.removeprefix(codecs.BOM_UTF8).lstrip()
    if b"\n" not in text[:1024]:
        text = text.replace(b"\r", b"\n")
    if not (header := _LEGACY_HEADER.match(text)):
        raise ValueError(
            "its header is damaged or cut short: it needs the lines '# vtk DataFile Version', "
            "a title, ASCII or BINARY, and DATASET"
        )
    if (kind := _LEGACY_KINDS.get(header[2].upper())) is None:
        kinds = b", ".join(_LEGACY_KINDS).decode()
        raise UnsupportedError(f"its DATASET is {header[2].decode()}, not one of {kinds}")
    if empty := _OPEN_SECTION.search(text[-64:]):
        problem = "the file ends where its arrays should begin"
        # Writers of the early versions begin a section even if they have nothing for it.
        if b"\n" not in empty[2] or not re.match(rb"[^\n]* [123]\.", text):
            raise ValueError(f"{problem}, so it is cut short")
        warn(f"{path}: {problem}, so it may be cut short")
    if header[1].upper() == b"ASCII" and not text.endswith(b"\n"):
        text += b"\n"  # Without it, VTK 9.7 takes a cut list of numbers for a whole one.
    reader = getattr(legacy, f"vtk{kind}Reader")()
    for attribute in _ATTRIBUTES:  # By default it reads only the first of each.
        getattr(reader, f"ReadAll{attribute}On")()
    if text == original:
        grid = _output_of(reader, path)
    else:
        with tempfile.TemporaryDirectory() as folder:
            (mended := Path(folder, path.name)).write_bytes(text)
            grid = _output_of(reader, mended)
    mesh = snapshot_of(grid)
    assert isinstance(mesh, Mesh)
    _check_cells(grid, body := text[header.end() :])
    _check_arrays(mesh, body)
    return mesh


def _output_of(reader: Any, path: Path) -> Any:
    reader.SetFileName(os.fsencode(path))
    check_reads(reader.Update)
    return reader.GetOutput()


def _check_cells(grid: Any, body: bytes) -> None:
    """VTK stops without a word at a section that it cannot finish."""
    if grid.IsA("vtkUnstructuredGrid") and not grid.GetNumberOfCells():
        keywords = {keyword.upper(): count for keyword, count in _MESH_SECTION.findall(body)}
        if keywords.get(b"CELLS") not in (None, b"0", b"1"):  # Version 5 counts the offsets.
            raise ValueError("the file is cut short: it has CELLS but no CELL_TYPES")
        if grid.GetNumberOfPoints() and not keywords:
            raise ValueError("the file is cut short: it has POINTS but no CELLS")


def _check_arrays(mesh: Mesh, body: bytes) -> None:
    """An array is declared once for each of its roles. Any other of its name would replace it."""
    missing = Counter(
        (_name_in(name), _WIDTHS.get(keyword.upper()) or int(width or 1))
        for keyword, name, width in _ARRAY.findall(body)
    )
    for column in mesh.tables["points"] + mesh.tables["cells"]:
        missing[column.name, column.width] -= max(len(column.roles), 1)
    for name, _ in +missing:
        raise ValueError(
            f"the array {name!r} is cut short, is declared twice, "
            "or lacks the LOOKUP_TABLE line that SCALARS needs"
        )


def _name_in(declared: bytes) -> Any:
    """As VTK gives it to Python."""
    name = unquote_to_bytes(declared)
    try:
        return name.decode()
    except UnicodeDecodeError:
        return text_of(name)


def legacy_bytes(exporter: Exporter, kind: str) -> bytes:
    grid = exporter.grid(kind)
    if kind == "ImageData" and not grid.GetDirectionMatrix().IsIdentity():
        grid = exporter.grid("StructuredGrid")  # A legacy image has no direction.
    for table in grid.GetPointData(), grid.GetCellData():
        for role in _LACKING_ROLES:
            if (holder := table.GetAbstractAttribute(ROLES.index(role))) is not None:
                raise ValueError(
                    f"a .vtk file cannot hold {holder.GetName()!r} as its {role}: "
                    "write a .vtu file, or change the field's roles"
                )
        # VTK writes scalars of u8 as colours, for which the format has no labels.
        for column in columns_of(table) if table.GetScalars() is not None else ():
            is_colour = "scalars" in column.roles and column.values.dtype == "u1"
            if is_colour and {"unit", "component_names"} & column.labels.keys():
                raise ValueError(
                    f"a .vtk file cannot hold the unit or component names of {column.name!r}, "
                    "as active scalars of u8: write a .vtu file, or change the field's roles"
                )
    if (whole := grid.GetFieldData()).GetNumberOfArrays() and not whole.GetNumberOfTuples():
        raise ValueError(  # VTK would leave out all the field data.
            f"a .vtk file cannot begin its field data with {whole.GetArrayName(0)!r}, which is "
            "empty: delete it, or write a .vtu file"
        )
    kind = grid.GetClassName().replace("ImageData", "StructuredPoints")
    writer = getattr(legacy, f"{kind}Writer")()
    writer.SetFileTypeToBinary()
    if hasattr(grid, "GetExtent") and any(grid.GetExtent()[::2]):
        writer.WriteExtentOn()
    contents = written_bytes(writer, grid, writer.GetOutputStdString)
    if kind == "vtkStructuredPoints":  # VTK 9.7 rounds these to six digits.
        exact = "\nSPACING {} {} {}\nORIGIN {} {} {}\n".format(
            *grid.GetSpacing(), *grid.GetOrigin()
        )
        contents = re.sub(rb"\nSPACING .*\nORIGIN .*\n", exact.encode(), contents, count=1)
    is_bare = not grid.GetNumberOfCells() and contents.rfind(b"\nPOINT_DATA ") < 0
    if kind == "vtkUnstructuredGrid" and is_bare:  # It would look cut short after its points.
        contents += b"CELLS 0 0\nCELL_TYPES 0\n"
    return contents
