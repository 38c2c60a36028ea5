"""Writing VTK's XML files: one for a dataset, and the indexes of blocks, pieces and steps."""

import html
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from tack.dataset.collection import Collection
from tack.dataset.dataset import DataSet
from tack.dataset.exchange.composites import block_names
from tack.dataset.exchange.exporting import describe_whole
from tack.dataset.exchange.library import core, is_a, model, xml
from tack.dataset.files.complaints import written_bytes

SUFFIXES = {
    "ImageData": ".vti",
    "RectilinearGrid": ".vtr",
    "StructuredGrid": ".vts",
    "UnstructuredGrid": ".vtu",
    "PolyData": ".vtp",
}
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SPACES = {ord(space): f"&#{ord(space)};" for space in "\t\n\r"}  # XML would make blanks of them.


def xml_bytes(grid: Any, *, is_inline: bool = False) -> bytes:
    """This changes the names in `grid`, because VTK 9.7 writes a < or a quote in one as it is."""
    writer = getattr(xml, f"vtkXML{grid.GetClassName().removeprefix('vtk')}Writer")()
    for table in grid.GetPointData(), grid.GetCellData(), grid.GetFieldData():
        for each in [table.GetAbstractArray(k) for k in range(table.GetNumberOfArrays())]:
            each.SetName(_escaped(each.GetName() or ""))
            for k in range(each.GetNumberOfComponents()):
                if (name := each.GetComponentName(k)) is not None:
                    each.SetComponentName(k, _escaped(name))
            _checked(each.GetInformation().Get(core.vtkDataArray.UNITS_LABEL()) or "")
    # Or the writer would replace our array of the time with one that has no unit.
    grid.GetInformation().Remove(grid.DATA_TIME_STEP())
    writer.EncodeAppendedDataOff()
    writer.SetHeaderTypeToUInt64()
    if is_inline:
        writer.SetDataModeToBinary()
    # VTK 9.7's writer crashes on text as pedigree ids, which its reader takes. So we add the role.
    roles = {}
    for tag, table in ("<PointData", grid.GetPointData()), ("<CellData", grid.GetCellData()):
        if is_a(ids := table.GetPedigreeIds(), "vtkStringArray"):
            roles[tag] = f'{tag} PedigreeIds="{ids.GetName()}"'
            table.SetActiveAttribute(-1, table.PEDIGREEIDS)
    contents = written_bytes(writer, grid, writer.GetOutputString)
    for tag, longer in roles.items():
        contents = contents.replace(tag.encode(), longer.encode(), 1)
    return contents


def _checked(text: str) -> str:
    if found := _NOT_IN_XML.search(text):
        raise ValueError(f"an XML file cannot hold the character {found[0]!r} in {text!r}")
    return text


def _escaped(text: str) -> str:
    return html.escape(_checked(text)).translate(_SPACES)


def index_bytes(kind: str, children: list[Element], after: list[Element] | None = None) -> bytes:
    """Its arrays, if it has any, are encoded as those of `xml_bytes` are."""
    root = Element("VTKFile", type=kind, version="1.0", byte_order=f"{sys.byteorder.title()}Endian")
    root.attrib.update(header_type="UInt64", compressor="vtkZLibDataCompressor")
    SubElement(root, kind, {"GhostLevel": "0"} if kind.startswith("P") else {}).extend(children)
    root.extend(after or [])
    for element in root.iter():
        for value in element.attrib.values():
            _checked(value)
    ElementTree.indent(root)
    text: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return text + b"\n"


def multiblock_bytes(
    blocks: Mapping[str, Any], files: Iterator[list[str]], time: float | None
) -> bytes:
    """`files` gives those of each leaf in turn."""
    holder = model.vtkPolyData()  # VTK writes field data only as a part of a dataset.
    if isinstance(blocks, Collection):
        describe_whole(holder, blocks, names_all=True, time=time)
    whole = ElementTree.fromstring(xml_bytes(holder, is_inline=True)).findall("*/FieldData")
    return index_bytes("vtkMultiBlockDataSet", _block_elements(blocks, files), whole)


def _block_elements(blocks: Mapping[str, Any], files: Iterator[list[str]]) -> list[Element]:
    elements = []
    for k, (name, block) in enumerate(zip(block_names(blocks), blocks.values(), strict=True)):
        if isinstance(block, Mapping):
            (element := Element("Block")).extend(_block_elements(block, files))
        elif block is None or isinstance(block, DataSet):
            element = Element("DataSet", {} if block is None else {"file": next(files)[0]})
        else:
            element = Element("Piece")
            for j, file in enumerate(next(files)):
                SubElement(element, "DataSet", index=str(j), file=file)
        element.attrib.update({"index": str(k)} | ({} if name is None else {"name": name}))
        elements.append(element)
    return elements


def declarations_in(piece: bytes) -> list[Element]:
    """How a `.pvtu` declares the arrays of this `.vtu`."""
    root = ElementTree.fromstring(piece[: piece.index(b"<AppendedData")] + b"</VTKFile>")
    sections = []
    for section in root.findall("*/Piece/*"):
        if section.tag != "Cells":
            sections.append(declared := Element(f"P{section.tag}", section.attrib))
            for array in section:
                local = "format", "offset", "RangeMin", "RangeMax"
                attributes = {key: x for key, x in array.attrib.items() if key not in local}
                units = array.findall("InformationKey[@name='UNITS_LABEL']")
                SubElement(declared, f"P{array.tag}", attributes).extend(units)
    return sections
