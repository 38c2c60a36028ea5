"""Nothing that a file holds is lost by reading and writing it. VTK alone is the judge."""

import pickle

import numpy as np
import pytest
import vtk
from support.dataset.files import (
    RAW,
    added,
    ball,
    bricks,
    facts_of,
    facts_of_file,
    output_of,
    vtk_leaves,
    vtk_read,
    vtk_write,
)
from support.dataset.meshes import (
    FILES,
    data_path,
    flat_mesh,
    mixed_mesh,
    not_on_opencl,
    vtk_values,
)
from vtk.util.numpy_support import numpy_to_vtk

import tack
import tack.dataset as td
from tack.dataset.files import xml_reading

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("device"), not_on_opencl]


def rewritten(data, path, **options):
    td.write(data, path, **options)
    return path


@pytest.mark.parametrize(
    "name", [*FILES, "formats/42400-IDGH.stl", "formats/ex-blow_5.vtm", "formats/HeadMRVolume.mhd"]
)
def test_a_real_file(name, tmp_path):
    path, data = data_path(name), td.read(data_path(name))
    leaves = data.datasets() if isinstance(data, td.Collection) else [data]
    for leaf, (_, grid) in zip(leaves, vtk_leaves(vtk_read(path)), strict=True):
        extra = 3 * (name == "VTKCellTypes.vtk")  # Its strip is four triangles.
        assert leaf.num_points == grid.GetNumberOfPoints()
        assert leaf.num_cells == grid.GetNumberOfCells() + extra
        np.testing.assert_allclose(leaf.bounds, grid.GetBounds(), atol=1e-12)
    expected = facts_of_file(path)
    if path.suffix != ".mhd":
        assert facts_of_file(rewritten(data, tmp_path / path.name)) == expected
    if path.suffix != ".vtm":
        found = facts_of_file(rewritten(td.Collection({"all": data}), tmp_path / "blocks.vtm"))
        assert found == [(("all",), expected[0][1])]


@pytest.mark.parametrize(
    "name", ["disk_out_ref.ex2", "openfoam/case.foam", "series/singleSphereAnimation.pvd"]
)
def test_a_real_case_in_a_vtm(name, tmp_path):
    """It has more than VTK reads by default: the time, and the ids and node sets of Exodus."""
    reader = pytest.importorskip("pyvista").get_reader(path := data_path(f"formats/{name}"))
    if path.suffix == ".ex2":
        reader.side_sets.enable_all()
    reader.set_active_time_point(reader.number_time_points - 1)
    reader.reader.Update()
    expected = [facts_of(x) for _, x in vtk_leaves(reader.reader.GetOutputDataObject(0))]
    found = facts_of_file(rewritten(td.read(path), tmp_path / "case.vtm"))
    assert [
        {key: x[key] for key in y} for (_, x), y in zip(found, expected, strict=True)
    ] == expected


def furnished(grid, *, is_legacy=False):
    """With an array of each type and of each role, and names that a file must escape."""
    points, cells, whole = grid.GetPointData(), grid.GetCellData(), grid.GetFieldData()
    count, random = grid.GetNumberOfPoints(), np.random.default_rng(0)
    points.Initialize()
    widths = [2, 3, 3, 2, 9, 1, 1, 1, 3, 1, 3, 1]
    for role, width in enumerate(widths[: 8 if is_legacy else 12]):
        values = random.random((count, width)) * 99
        values = values.astype("i4") if role in (5, 6, 7, 11) else values
        added(points, f"role {role}", values).SetComponentName(width - 1, f"c{role}")
        points.SetActiveAttribute(f"role {role}", role)
    for type in vtk.VTK_ID_TYPE, vtk.VTK_CHAR, vtk.VTK_UNSIGNED_SHORT, vtk.VTK_FLOAT:
        added(points, f"type {type}", np.arange(count), type)
        added(whole, f"type {type}", np.ones((2, 2)), type).SetComponentName(0, "first")
    added(points, "normals", random.random((count, 3)))
    added(cells, "both", np.ones((grid.GetNumberOfCells(), 3)))
    cells.SetActiveScalars("both")
    cells.SetActiveVectors("both")
    added(cells, "rock", [("é b", "", "<a>")[k % 3] for k in range(grid.GetNumberOfCells())])
    added(whole, "title", ["one", "two"])
    added(whole, "TimeValue", [0.25], vtk.VTK_FLOAT)
    return grid


def strips():
    """With a list of vertices too, and f32 points that are far from zero along two axes."""
    surface = output_of(vtk.vtkStripper(input_data=ball()))
    points = np.array(surface.GetPoints().GetData()) * [1, 1, 1e-3] + [6e5, -4e3, 0]
    points[0, 2] = -0.0
    surface.GetPoints().SetData(numpy_to_vtk(points.astype("f4"), deep=True))
    surface.GetCellData().Initialize()
    surface.SetVerts(vertices := vtk.vtkCellArray())
    vertices.InsertNextCell(3, [4, 5, 6])
    return surface


def turned_image():
    image = vtk.vtkImageData(extent=(3, 5, -7, -6, 1, 2), origin=(0.1, 0.2, 1e-9))
    image.SetSpacing(0.3, 0.7, 1.1)
    image.SetDirectionMatrix(0.6, -0.8, 0, 0.8, 0.6, 0, 0, 0, 1)
    return image


def uneven_grid():
    grid = vtk.vtkRectilinearGrid(extent=(0, 2, 0, 1, 0, 1))
    for axis, type in zip("XYZ", ("f4", "f8", "i4"), strict=True):
        values = np.array([1, 2, 4][: 2 + (axis == "X")], type)
        getattr(grid, f"Set{axis}Coordinates")(numpy_to_vtk(values, deep=True))
    return grid


@pytest.mark.parametrize(
    ("make", "suffix"),
    [
        (bricks, ".vtu"),
        (bricks, ".vtk"),
        (strips, ".vtp"),
        (strips, ".vtk"),
        (turned_image, ".vti"),
        (uneven_grid, ".vtr"),
    ],
)
def test_every_type_role_and_name(tmp_path, make, suffix):
    grid = furnished(make(), is_legacy=suffix == ".vtk")
    added(grid.GetPointData(), "bits", np.arange(grid.GetNumberOfPoints()) % 2, vtk.VTK_BIT)
    writer = vtk.vtkDataSetWriter() if suffix == ".vtk" else vtk.vtkXMLDataSetWriter()
    modes = ["SetFileTypeToBinary"] * (suffix == ".vtk")
    path = vtk_write(writer, grid, tmp_path / f"given{suffix}", *modes)
    data = pickle.loads(pickle.dumps(td.read(path)))
    assert any(data.origin) == (make is strips) and td.times(path) == [data.time] == [0.25]
    [(_, expected)] = facts_of_file(path)
    for name in f"again{suffix}", "again.vtm", *["again.pvtu"] * (suffix == ".vtu"):
        assert facts_of_file(rewritten(data, tmp_path / name))[0][1] == expected


@pytest.mark.parametrize(
    "modes",
    [
        RAW,
        ["EncodeAppendedDataOff", "SetHeaderTypeToUInt64"],
        [],
        ["SetCompressorTypeToNone"],
        ["SetDataModeToBinary"],
        ["SetDataModeToBinary", "SetCompressorTypeToNone", "SetHeaderTypeToUInt64"],
    ],
)
def test_the_short_cut_for_binary_grids_agrees_with_vtk(tmp_path, monkeypatch, modes):
    grid, writer = furnished(bricks()), vtk.vtkXMLUnstructuredGridWriter(block_size=64)
    grid.GetPointData().GetScalars().GetInformation().Set(vtk.vtkDataArray.UNITS_LABEL(), "m<³")
    path = vtk_write(writer, grid, tmp_path / "given.vtu", *modes)
    monkeypatch.delattr(xml_reading, "apart")
    data = td.read(path)
    assert facts_of_file(rewritten(data, tmp_path / "again.vtu")) == facts_of_file(path)
    assert data.fields["role 0"].unit == "m<³"
    data.fields["role 0"].values.fill(1)  # It is the dataset's own.


def test_labels_follow_a_filter_and_notes_that_no_longer_fit_are_dropped(tmp_path):
    data = td.read(vtk_write(vtk.vtkXMLDataSetWriter(), furnished(strips()), tmp_path / "a.vtp"))
    given = facts_of_file(tmp_path / "a.vtp")[0][1]
    part = td.extract_cells(data, range(1, data.num_cells))
    found = facts_of_file(rewritten(part, tmp_path / "b.vtp"))[0][1]
    assert found.keys() == given.keys() and len(found["cells"]) == data.num_cells - 1
    for key in (key for key in found if isinstance(key, tuple)):
        assert (*found[key][:2], found[key][3]) == (*given[key][:2], given[key][3])
    assert found["Cell", "rock"][2][:3] == ["é b", "é b", ""]

    data.fields["own"] = td.Field(td.Constant(data), tack.arange(data.num_cells))
    data.field_data["type 12"] = np.array([0.5])
    data.geometry = data.positions() + 1e-4
    grid = vtk_read(rewritten(data, tmp_path / "c.vtp"))
    assert vtk_values(grid, "own", "cells").tolist() == list(range(data.num_cells))
    assert grid.GetFieldData().GetArray("type 12").GetValue(0) == 0.5
    assert (np.array(grid.GetPoints().GetData()) == data.world_positions()).all()


@pytest.mark.parametrize("suffix", [".vtk", ".vtu", ".pvtu", ".vtkhdf"])
def test_sets_of_points_and_cells_return(tmp_path, suffix):
    data = flat_mesh(2)
    data.sets.update(rim=td.Set(data, "points", [1, 4]), none=td.Set(data, "cells", []))
    back = td.read(rewritten(data, tmp_path / f"a{suffix}"))
    found = {name: (x.on, x.ids.numpy().tolist()) for name, x in back.sets.items()}
    assert found == {"rim": ("points", [1, 4]), "none": ("cells", [])}
    assert set(back.fields) == set(data.fields)


@pytest.mark.parametrize("suffix", [".vtk", ".vtu"])
def test_text_as_pedigree_ids(tmp_path, suffix):
    data = flat_mesh(1)
    labels = {"roles": "pedigree_ids", "strings": ["only"]}
    data.fields["id"] = td.Field(td.Constant(data), tack.arange(1), **labels)
    path = rewritten(data, tmp_path / f"a{suffix}")
    assert vtk_read(path).GetCellData().GetPedigreeIds().GetValue(0) == "only"
    assert td.read(path).fields["id"].roles == {"pedigree_ids"}


def test_a_users_text_stays_text(tmp_path):
    data, text = flat_mesh(1), "../é \"a\" <b/> & 'c'\n"
    data.fields[text] = td.Field(td.H1(data), tack.zeros(4), text.strip(), component_names=[text])
    blocks = td.Collection(
        {text: td.Collection({"/": data, "none": None}), "p": td.PartitionedDataSet([data])}
    )
    blocks.field_data[text], blocks.time = np.array([text]), 2.5
    (folder := tmp_path / "in").mkdir()
    back = td.read(rewritten(blocks, folder / "a&<b>.vtm"))
    field = back[text]["/"].fields[text]
    assert (field.component_names, field.unit) == ((text,), text.strip())
    assert (back.field_data, back.time, back[text]["none"]) == ({text: [text]}, 2.5, None)
    assert isinstance(back["p"], td.PartitionedDataSet) and list(tmp_path.iterdir()) == [folder]
    assert sorted(x.name for x in folder.glob("*/*")) == ["0.vtu", "1_0_0.vtu"]
    assert td.read(rewritten(data, folder / "a.pvtu")).fields[text].component_names == (text,)
    with pytest.raises(ValueError, match="cannot hold the character"):
        td.write({"bell\a": data}, folder / "b.vtm")


def test_vtkhdf(tmp_path):
    solid, grid = mixed_mesh(2), td.wavelet((1, 3, 0, 1, 2, 4), spacing=0.1)
    pieces = td.PartitionedDataSet([flat_mesh(2), flat_mesh(1)])
    blocks = td.Collection({"solid": solid, "in": td.Collection({"grid": grid, "none": None})})
    blocks["pieces"] = pieces
    for data in solid, grid, pieces, blocks:
        path = rewritten(data, tmp_path / "a.vtkhdf")
        expected = facts_of_file(rewritten(data, tmp_path / "a.vtm"))
        assert [x for _, x in facts_of_file(path)] == [x for _, x in expected]
    back = td.read(path)
    assert (list(back), back["in"]["none"], len(back["pieces"])) == (list(blocks), None, 2)
    solid.time = pieces[0].time = pieces[1].time = 1.5
    assert td.times(rewritten(solid, path)) == [1.5]
    assert [piece.time for piece in td.read(rewritten(pieces, path))] == [1.5, 1.5]
    grid.field_data["steps"] = np.array([3])
    for data, lost in (blocks, "the time"), (grid, "the field data 'steps'"):
        with pytest.raises(ValueError, match=f"cannot hold {lost}"):
            td.write(data, path)
    whole = td.wavelet(4)
    for data in (parts := td.split(whole, 4, ghost_layers=1)), td.Collection({"a": parts}):
        back = td.read(rewritten(data, path))
        assert td.integrate(back).measure == pytest.approx(512)
        assert td.statistics(back, "RTData").n == 729


@pytest.mark.parametrize(
    ("suffix", "writer"), [(".ply", vtk.vtkPLYWriter), (".obj", vtk.vtkOBJWriter)]
)
def test_a_surface_format_keeps_what_it_holds(tmp_path, suffix, writer):
    surface, writer = output_of(vtk.vtkTexturedSphereSource()), writer()
    if suffix == ".ply":
        added(surface.GetPointData(), "RGB", np.arange(81 * 3).reshape(81, 3).astype("u1"))
        added(surface.GetCellData(), "RGB", np.ones((surface.GetNumberOfCells(), 3), "u1"))
        writer.SetArrayName("RGB")
    path = vtk_write(writer, surface, tmp_path / f"a{suffix}")
    assert facts_of_file(rewritten(td.read(path), tmp_path / f"b{suffix}")) == facts_of_file(path)


def test_an_obj_file_with_lines_and_groups(tmp_path):
    text = "v 0 0 0.1\nv 1 0 0\nv 0 1 0\nl 1 2\ng a\nf 1 2 3\ng b\ng c\nf 3 2 1\n"
    (path := tmp_path / "a.obj").write_text(text)
    data = td.read(path)
    assert data.fields["GroupIds"].values.numpy().tolist() == [0, 0, 2]
    assert facts_of(vtk_read(rewritten(data, tmp_path / "b.obj"))) == facts_of(vtk_read(path))


def test_polygons_become_the_triangles_of_an_stl(tmp_path):
    data = flat_mesh(3, polygons=True)
    data.time, data.field_data["title"] = 1.0, np.array(["left out"])
    surface = vtk_read(rewritten(data, tmp_path / "a.stl", fields=[]))
    assert vtk.vtkMassProperties(input_data=surface).GetSurfaceArea() == pytest.approx(1)
    normals = np.frombuffer((tmp_path / "a.stl").read_bytes(), "(3,)<f4,V38", offset=84)["f0"]
    assert (normals == [0, 0, 1]).all()
    data.origin = 1e7, 0, 0
    with pytest.warns(UserWarning, match="far from zero"):
        td.write(data, tmp_path / "a.stl", fields=[])
    for suffix in ".stl", ".ply", ".obj", ".vtkhdf", ".pvtu":
        assert not td.read(rewritten(td.point_cloud([]), tmp_path / f"empty{suffix}")).num_points


def test_what_a_format_cannot_hold_is_refused_by_name(tmp_path):
    def having(name, space=td.H1, **labels):
        data = flat_mesh(1)
        data.fields[name] = td.Field(space(data), tack.zeros(4, tack.i32), **labels)
        return data

    with_set = flat_mesh(1)
    with_set.sets["rim"] = td.Set(with_set, "edges", [0])
    cases = [
        (having("jump", td.L2), ".vtu", "'jump'.* corners"),
        (td.Collection({"a": having("jump", td.L2)}), ".vtm", "'jump'"),
        (with_set, ".vtp", "'rim'.* edges"),
        (having("rank", roles="process_ids"), ".vtk", "'rank'"),
        (having("a.b"), ".vtkhdf", "'a.b'"),
        (having("rock", strings=["x"]), ".vtkhdf", "'rock'"),
        (having("u", component_names=["x"]), ".vtkhdf", "component names of 'u'"),
        (td.PartitionedDataSet([flat_mesh(1), having("more")]), ".pvtu", "'more'"),
        *((flat_mesh(1), suffix, "'wave'") for suffix in (".stl", ".ply", ".obj")),
    ]
    for data, suffix, message in cases:
        with pytest.raises(ValueError, match=message):
            td.write(data, tmp_path / f"a{suffix}")
    for data, message in (td.Collection(), "blocks"), (td.PartitionedDataSet([]), "pieces"):
        with pytest.raises(ValueError, match=message):
            td.write(data, tmp_path / "a.vtu")
    with pytest.raises(ValueError, match=r"Hexahedron.*extract_surface"):
        td.write(td.wavelet(1), tmp_path / "a.stl", fields=[])
    with pytest.raises(KeyError, match="absent"):
        td.write({"a": with_set}, tmp_path / "a.vtm", fields="absent")
    assert not list(tmp_path.iterdir())
    for data, suffix, _ in cases[:8]:
        td.write(data, tmp_path / f"a{suffix}", fields="wave")
        for _, grid in vtk_leaves(vtk_read(tmp_path / f"a{suffix}")):
            assert grid.GetPointData().keys() == ("wave",)
