"""read and write, on files as people have them."""

import codecs
import errno
import os

import numpy as np
import pytest
from support.dataset.meshes import (
    cell_lists,
    flat_mesh,
    mixed_mesh,
    not_on_opencl,
    read_vtk,
    to_vtk,
    vtk_measures,
    vtk_values,
    with_fields,
)
from vtkmodules.vtkCommonCore import vtkSMPTools
from vtkmodules.vtkImagingCore import vtkRTAnalyticSource
from vtkmodules.vtkIOLegacy import vtkDataSetWriter
from vtkmodules.vtkIOXML import vtkXMLDataSetWriter, vtkXMLImageDataWriter

import tack
import tack.dataset as td

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("device"), not_on_opencl]

TYPED = """\
# vtk DataFile Version 3.0
A wedge and a strip
ASCII
DATASET UNSTRUCTURED_GRID
POINTS 6 float
0 0 0  1 0 0  0 1 0
0 0 2  1 0 2  0 1 2
CELLS 2 12
6 0 1 2 3 4 5
4 0 1 3 4
CELL_TYPES 2
13 6
POINT_DATA 6
SCALARS température%20max double
LOOKUP_TABLE default
1 2 3 4 5 6
SCALARS p unsigned_char 1
LOOKUP_TABLE default
6 5 4 3 2 255
CELL_DATA 2
SCALARS p int
LOOKUP_TABLE default
7 8
"""


def values_of(data):
    pairs = data.fields.pairs()
    return {(name, field.space.on): field.values.numpy() for name, field in pairs}


def check_same(first, second):
    np.testing.assert_equal(values_of(first), values_of(second))
    np.testing.assert_allclose(first.world_positions(), second.world_positions(), 1e-6, 1e-6)
    np.testing.assert_equal(first.field_data, second.field_data)
    assert np.array_equal(*(each.topology.connectivity.numpy() for each in (first, second)))


def read_bytes(tmp_path, contents, name="mesh.vtk", **options):
    (tmp_path / name).write_bytes(contents)
    return td.read(tmp_path / name, **options)


VARIANTS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "latin-1": lambda text: text.encode("latin-1"),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: ("\n" + text.replace("\nCELL", "\n\n \nCELL") + "\n\n").encode(),
    "tabs": lambda text: text.replace("  ", "\t").encode(),
    "lower case": lambda text: (
        text.lower().replace("datafile version", "DataFile Version").encode()
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_typed_file(tmp_path, variant):
    data = read_bytes(tmp_path, VARIANTS[variant](TYPED), "Données 1.VTK")
    assert cell_lists(data) == [(13, (0, 1, 2, 3, 4, 5)), (5, (0, 1, 3)), (5, (3, 1, 4))]
    assert {key: values.tolist() for key, values in values_of(data).items()} == {
        ("température max", "points"): [1, 2, 3, 4, 5, 6],
        ("p", "points"): [6, 5, 4, 3, 2, 255],
        ("p", "cells"): [7, 8, 8],
    }
    assert data.fields["p", td.H1].values.dtype is tack.u8


def test_an_inside_out_wedge(tmp_path):
    contents = TYPED.replace("6 0 1 2 3 4 5", "6 0 2 1 3 5 4").encode()
    with pytest.warns(UserWarning, match="1 of the 3 cells are inside out") as caught:
        assert vtk_measures(read_bytes(tmp_path, contents, orient=False))[0] == pytest.approx(-1)
    assert caught[0].filename == __file__
    assert vtk_measures(read_bytes(tmp_path, contents))[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("13 6", "26 6", r"cell 0 .* 26 \(vtkQuadraticWedge\)"),
        ("3 4 5\n4", "3 4 6\n4", "cell 0 has the point id 6"),
        ("13 6", "12 6", "cell 0 is a Hexahedron"),
        ("CELLS 2 12", "CELLS 2 0", "damaged"),
        ("POINTS 6", "POINTS 7", "damaged"),
        ("0 0 2 ", "0 0 2,5 ", "damaged"),
        ("CELL_DATA 2", "CELL_DATA 3", "damaged"),
        ("int\nLOOKUP_TABLE default", "int", "Lookup table must be specified"),
        (
            "SCALARS p int",
            "POINT_DATA 6\nVECTORS p int\n" + "0 " * 18 + "\nCELL_DATA 2\nSCALARS q int",
            "'p' .* twice",
        ),
        ("UNSTRUCTURED_GRID", "TABLE", "DATASET is TABLE"),
        ("ASCII\n", "", "header"),
        ("# vtk", "solid", "not a VTK file"),
        (TYPED, "", "empty"),
    ],
)
def test_damage_is_named_and_nothing_is_printed(tmp_path, capfd, old, new, message):
    with pytest.raises(ValueError, match=rf"mesh\.vtk: .*{message}"):
        read_bytes(tmp_path, TYPED.replace(old, new).encode())
    assert capfd.readouterr() == ("", "")


def written_by_vtk(tmp_path, data, writer, *modes):
    writer.SetInputData(to_vtk(data))
    writer.SetFileName(str(tmp_path / "whole"))
    for mode in modes:
        getattr(writer, mode)()
    writer.Write()
    return (tmp_path / "whole").read_bytes()


@pytest.mark.parametrize(
    ("writer", "modes"),
    [
        (vtkDataSetWriter, []),
        (vtkDataSetWriter, ["SetFileTypeToBinary"]),
        (vtkXMLDataSetWriter, ["SetDataModeToAscii"]),
        (vtkXMLDataSetWriter, ["SetDataModeToBinary", "SetByteOrderToBigEndian"]),
        (vtkXMLDataSetWriter, ["EncodeAppendedDataOff", "SetCompressorTypeToLZ4"]),
    ],
)
def test_a_cut_file_is_refused(tmp_path, writer, modes):
    data = mixed_mesh(2)
    contents = written_by_vtk(tmp_path, data, writer(), *modes)
    whole = read_bytes(tmp_path, contents)
    assert cell_lists(whole) == cell_lists(data) and list(whole.fields) == list(data.fields)
    cuts = [*range(9, len(contents) - 20, len(contents) // 6), len(contents) - 12]
    if writer is vtkDataSetWriter:
        cuts += [contents.index(word) for word in (b"CELLS", b"CELL_TYPES", b"FIELD", b"wave")]
    for cut in cuts:
        with pytest.raises(ValueError, match="cut short"):
            read_bytes(tmp_path, contents[:cut])


def test_a_file_that_crashes_vtks_reader(tmp_path):
    grid = with_fields(td.DataSet(td.StructuredTopology((2, 2)), np.eye(4, 3)))
    contents = written_by_vtk(tmp_path, grid, vtkDataSetWriter())
    with pytest.raises(ValueError, match="cut short"):
        read_bytes(tmp_path, contents[: contents.index(b"index 1 1 int") + 12])


def test_an_early_version_may_end_in_an_empty_section(tmp_path):
    with pytest.warns(UserWarning, match="may be cut short"):
        assert len(read_bytes(tmp_path, TYPED[: TYPED.rindex("SCALARS")].encode()).fields) == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'WholeExtent="0 2', b'WholeExtent="0 7', "do not cover"),
        (b'WholeExtent="0 2', b'WholeExtent="0 -1', "has pieces"),
        (b'NumberOfComponents="3"', b'NumberOfComponents="-1"', "cannot be -1"),
        (b'NumberOfComponents="3"', b'NumberOfComponents="4"', "damaged"),
        (b'type="ImageData"', b'type="HyperTreeGrid"', "HyperTreeGrid is not supported"),
        (b"<PointData", b"<<PointData", "damaged"),
    ],
)
def test_damaged_xml(tmp_path, old, new, message):
    image = with_fields(td.uniform_grid((3, 2)))
    contents = written_by_vtk(tmp_path, image, vtkXMLDataSetWriter(), "SetDataModeToAscii")
    with pytest.raises(ValueError, match=message):
        read_bytes(tmp_path, contents.replace(old, new), "image.vti")


def test_a_file_in_pieces_while_vtk_has_threads(tmp_path):
    source, writer = vtkRTAnalyticSource(), vtkXMLImageDataWriter()
    writer.SetInputConnection(source.GetOutputPort())
    writer.SetNumberOfPieces(3)
    writer.SetFileName(str(tmp_path / "pieces.vti"))
    writer.Write()
    backend = vtkSMPTools.GetBackend()
    vtkSMPTools.SetBackend("STDThread")
    try:
        vtk_measures(mixed_mesh())
        values = td.read(tmp_path / "pieces.vti").fields["RTData"].values.numpy()
    finally:
        vtkSMPTools.SetBackend(backend)
    source.UpdateWholeExtent()
    assert (values == vtk_values(source.GetOutput(), "RTData")).all()


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.vtu"):
        td.read(tmp_path / "absent.vtu")
    with pytest.raises(FileNotFoundError, match=r"absent.mesh\.vtu"):
        td.write(flat_mesh(), tmp_path / "absent" / "mesh.vtu")


@pytest.mark.parametrize("suffix", [".vtk", ".VTI", ".vtr", ".vts", ".vtu", ".vtp"])
def test_each_format_keeps_names_marks_and_units(tmp_path, suffix):
    data = with_fields(td.wavelet((1, 3, -2, 1, 0, 0), spacing=0.1))
    data.fields['débit <"m³"> & 50%'] = td.Field(td.H1(data), data.fields["wave"].values, "m³/s")
    data.fields["wave", td.Constant] = data.fields["index"]
    data.unit, data.time, data.time_unit, data.origin = "µm", 0.1, "s", (1e6, 0, 0)
    data.ghosts, data.global_ids = td.Ghosts([0, 0, 1, 0, 0, 0]), td.GlobalIds(points=range(12))
    data.field_data.update(title=np.array(["a b"]), steps=np.array([[1, 2]]))
    td.write(data, str(tmp_path / f"é{suffix}"))
    back = td.read(os.fsencode(tmp_path / f"é{suffix}"))
    check_same(back, data)
    assert (back.unit, back.time, back.time_unit) == ("µm", 0.1, "s")
    assert back.fields['débit <"m³"> & 50%'].unit == "m³/s"
    assert (back.ghosts.cells[2], back.global_ids.points[11]) == (1, 11)
    np.testing.assert_allclose(back.bounds, data.bounds, rtol=0, atol=1e-6)


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize("suffix", [".vtk", ".vti"])
def test_an_image_stays_exactly_where_it_is(tmp_path, suffix, turns):
    data = td.uniform_grid((2, 3, 2), (0.123456789, 0, 0), direction=np.roll(np.eye(3), turns, 0))
    td.write(data, tmp_path / f"image{suffix}")
    assert (
        td.read(tmp_path / f"image{suffix}", dtype=tack.f32).positions() == data.positions()
    ).all()


@pytest.mark.parametrize("suffix", [".vtk", ".vtu", ".vtp", ".vti"])
def test_empty_datasets_are_written(tmp_path, suffix):
    bare = td.DataSet(td.UnstructuredTopology([], [0], [], 2), np.eye(2, 3))
    empty = [with_fields(td.uniform_grid((0, 2))), with_fields(td.point_cloud([])), bare]
    for data in empty[: 1 if suffix == ".vti" else 3]:
        td.write(data, tmp_path / f"empty{suffix}")
        back = td.read(tmp_path / f"empty{suffix}")
        assert (back.num_points, back.num_cells) == (data.num_points, 0)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    names = ["a.msh", "a.vti", "a.vtp", "a.vtu"]
    monkeypatch.setattr(os, "fsync", no_space)
    for name, message in zip(names, ("must end", "cannot hold", "3D", "No space"), strict=True):
        (tmp_path / name).write_text("old")
        with pytest.raises((ValueError, OSError), match=message):
            td.write(mixed_mesh(2), tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        names, "old"
    )


def test_writing_keeps_a_link_and_a_mode(tmp_path):
    (target := tmp_path / "real.vtp").touch(0o640)
    (link := tmp_path / "link.vtp").symlink_to(target)
    td.write(flat_mesh(2), link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640
    assert read_vtk(target).GetNumberOfCells() == 6
