"""tack.interop.vtk: datasets, both ways."""

import gc

import numpy as np
import pytest
from support.dataset.meshes import (
    SOLIDS,
    cell_lists,
    flat_mesh,
    from_vtk,
    mesh_of,
    mixed_mesh,
    not_on_opencl,
    run_vtk,
    solid_mesh,
    to_vtk,
    unshareable,
    vtk_measures,
    vtk_points,
    vtk_values,
    with_fields,
)
from vtkmodules import vtkCommonCore as core, vtkCommonDataModel as model
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkFiltersCore import vtkTriangleFilter

import tack
import tack.dataset as td
from tack.dataset import shapes

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("on_host")]

CUBE = np.array(shapes.Hexahedron._corners, float)


def named(values, name):
    result = numpy_to_vtk(np.asarray(values), deep=True)
    result.SetName(name)
    return result


def vtk_mesh(cells, points, kind=model.vtkUnstructuredGrid):
    grid, coordinates = kind(), core.vtkPoints()
    coordinates.SetData(named(np.asarray(points, float), "Points"))
    grid.SetPoints(coordinates)
    grid.Allocate(len(cells))
    for type, ids in cells:
        grid.InsertNextCell(type, len(ids), list(ids))
    grid.GetCellData().AddArray(named(np.arange(len(cells)), "index"))
    return grid


def host(data, name):
    return data.fields[name].values.numpy()


def vtk_image():
    image = model.vtkImageData()
    image.SetExtent(2, 4, -1, -1, 5, 8)
    image.SetOrigin(1, 2, 3)
    image.SetSpacing(0.1, 2, 0.5)
    image.SetDirectionMatrix(0, -1, 0, 1, 0, 0, 0, 0, 1)
    return image


def vtk_rectilinear():
    grid = model.vtkRectilinearGrid()
    grid.SetExtent(1, 3, 0, 1, 0, 1)
    for axis, values in zip("XYZ", ([0, 1, 4], [0.5, 2], [-1.0, 0]), strict=True):
        getattr(grid, f"Set{axis}Coordinates")(named(values, axis))
    return grid


def vtk_curvilinear():
    grid = model.vtkStructuredGrid()
    grid.SetExtent(0, 1, 3, 3, 0, 3)
    grid.SetPoints(vtk_mesh([], CUBE).GetPoints())
    return grid


def every_point(grid):
    return np.array([grid.GetPoint(p) for p in range(grid.GetNumberOfPoints())])


@pytest.mark.parametrize("make", [vtk_image, vtk_rectilinear, vtk_curvilinear])
@pytest.mark.parametrize("origin", [None, (1, -2, 0.5)])
def test_a_grid_returns_as_it_came(device, make, origin):
    grid = make()
    grid.GetPointData().AddArray(named(every_point(grid), "where"))
    grid.GetCellData().AddArray(named(np.arange(grid.GetNumberOfCells(), dtype="u2"), "where"))
    with device:
        data = from_vtk(grid, tack.f32, origin=origin)
    assert isinstance(data.topology, td.StructuredTopology) and data.device is device
    assert [f.values.dtype for f in data.fields.values()] == [tack.vec3(), tack.u16]
    np.testing.assert_allclose(data.world_positions(), every_point(grid), atol=1e-6)
    back = to_vtk(data)
    assert (back.GetClassName(), back.GetExtent()) == (grid.GetClassName(), grid.GetExtent())
    np.testing.assert_allclose(every_point(back), every_point(grid), atol=1e-6)
    assert (vtk_values(back, "where", "cells") == vtk_values(grid, "where", "cells")).all()


@not_on_opencl
def test_unstructured_meshes_return_as_they_came():
    chain = td.DataSet(td.PolylineTopology([0, 3], [0, 1, 2]), CUBE[:3])
    for data in mixed_mesh(2), solid_mesh(shapes.Voxel, 2), flat_mesh(polygons=True), chain:
        grid = to_vtk(data)
        back = from_vtk(grid, id_dtype=tack.i64)
        assert grid.IsA("vtkUnstructuredGrid") and type(back.topology) is type(data.topology)
        assert cell_lists(back) == cell_lists(grid) == cell_lists(data)
        assert back.id_dtype is tack.i64


@pytest.mark.parametrize(
    "kind", ["ImageData", "RectilinearGrid", "StructuredGrid", "UnstructuredGrid", "PolyData"]
)
def test_empty_datasets(kind):
    back = to_vtk(from_vtk(getattr(model, f"vtk{kind}")()), polydata=kind == "PolyData")
    assert (back.GetClassName(), back.GetNumberOfPoints()) == (f"vtk{kind}", 0)


def test_strips_and_lists_of_vertices_are_split():
    cells = [(2, (0, 1)), (3, (0, 1)), (9, (0, 1, 2, 3)), (6, (0, 1, 3, 2, 7, 6)), (6, (4, 5, 7))]
    surface = vtk_mesh(cells, CUBE, model.vtkPolyData)
    triangles = run_vtk(vtkTriangleFilter, vtk_mesh(cells[3:], CUBE, model.vtkPolyData))
    for grid in surface, vtk_mesh(cells, CUBE):
        data = from_vtk(grid)
        assert cell_lists(data) == [(1, (0,)), (1, (1,)), *cells[1:3], *cell_lists(triangles)]
        assert host(data, "index").tolist() == [0, 0, 1, 2, 3, 3, 3, 3, 4]


def test_polydata_gets_the_topology_that_fits():
    loops, chains = [(5, (0, 1, 2)), (7, (0, 1, 2, 3, 4))], [(3, (0, 1)), (4, (0, 1, 2))]
    kinds = td.PolygonalTopology, td.PolylineTopology, td.UnstructuredTopology
    for cells, kind in zip((loops, chains, chains + loops), kinds, strict=True):
        data = from_vtk(vtk_mesh(cells, CUBE, model.vtkPolyData))
        assert type(data.topology) is kind
        assert cell_lists(to_vtk(data, polydata=True)) == cells


def test_polydata_lists_cells_by_dimension():
    data = mesh_of([(8, (0, 1, 3, 2)), (1, (5,)), (5, (4, 5, 6)), (3, (0, 4))], CUBE)
    surface = to_vtk(data, polydata=True)
    assert cell_lists(surface) == [(1, (5,)), (3, (0, 4)), (9, (0, 1, 2, 3)), (5, (4, 5, 6))]
    assert vtk_values(surface, "index", "cells").tolist() == [1, 3, 0, 2]
    with pytest.raises(ValueError, match="extract_surface"):
        to_vtk(mixed_mesh(2), polydata=True)


@pytest.mark.parametrize(
    ("corners", "type"),
    [
        ((0, 1, 2, 2, 4, 5, 6, 6), shapes.WEDGE),
        ((0, 1, 2, 0, 4, 5, 6, 4), shapes.WEDGE),
        ((0, 1, 2, 3, 4, 4, 7, 7), shapes.WEDGE),
        ((0, 1, 2, 3, 4, 4, 4, 4), shapes.PYRAMID),
        ((0, 1, 2, 0, 0, 5, 6, 0), shapes.PYRAMID),
        ((0, 1, 2, 2, 4, 4, 4, 4), shapes.TETRA),
        ((0, 1, 2, 4, 4, 4, 4, 4), shapes.TETRA),
        ((0, 1, 2, 3, 4, 5, 6, 6), shapes.HEXAHEDRON),
    ],
)
@not_on_opencl
def test_a_collapsed_hexahedron_becomes_what_it_describes(corners, type):
    data = from_vtk(vtk_mesh([(12, range(8)), (12, corners), (1, (0,))], CUBE))
    (_, whole), (found, ids), last = cell_lists(data)
    assert (whole, found, set(ids), last) == (tuple(range(8)), type, set(corners), (1, (0,)))
    if volume := {shapes.WEDGE: 1 / 2, shapes.PYRAMID: 1 / 3, shapes.TETRA: 1 / 6}.get(type):
        assert vtk_measures(data)[1] == pytest.approx(volume)


def test_merging_reveals_collapsed_cells():
    grid = vtk_mesh([(12, range(8))], CUBE[[0, 1, 2, 2, 4, 5, 6, 6]])
    grid.GetPointData().AddArray(named(np.arange(8), "id"))
    data = from_vtk(grid, merge_points=True)
    assert (cell_lists(data)[0][0], host(data, "id").tolist()) == (13, [0, 1, 2, 4, 5, 6])


@not_on_opencl
def test_inside_out_cells_warn_or_are_repaired():
    for data in mixed_mesh(2), solid_mesh(SOLIDS[1], 2):
        cells, count = cell_lists(data), data.num_points
        mirrored = [(type, [p + count for p in ids]) for type, ids in cells]
        grid = vtk_mesh(cells + mirrored, np.concatenate([data.positions(), -data.positions()]))
        with pytest.warns(UserWarning, match=f"{len(cells)} of the {2 * len(cells)} cells are"):
            assert cell_lists(from_vtk(grid, orient=False)) == cell_lists(grid)
        repaired = from_vtk(grid)
        assert cell_lists(repaired)[: len(cells)] == cells
        np.testing.assert_allclose(vtk_measures(repaired), np.tile(vtk_measures(data), 2), 1e-5)
        from_vtk(to_vtk(repaired), orient=False)


def test_only_a_cell_that_is_wholly_inside_out_is_turned(device):
    dented = CUBE.copy()
    dented[0] = 4  # This corner is pushed so far through the cell that its volume is negative.
    grid = vtk_mesh([(12, range(8)), (12, range(8, 16))], np.concatenate([dented, -CUBE]))
    assert (vtk_measures(grid) < 0).all()
    with device:
        kept, turned = cell_lists(from_vtk(grid, tack.f32))
    assert (kept[1], turned[1]) == (tuple(range(8)), (8, 11, 10, 9, 12, 15, 14, 13))


@pytest.mark.parametrize("kind", ["image", "rectilinear", "curvilinear"])
@not_on_opencl
def test_a_left_handed_grid_is_reversed(kind):
    data = {
        "image": td.uniform_grid((4, 2, 3), spacing=(1, -1, 2)),
        "rectilinear": td.rectilinear_grid([3, 2, 0], [0, 1], [0, 1]),
        "curvilinear": td.DataSet(
            td.StructuredTopology((3, 2, 2)), -td.uniform_grid((3, 2, 2)).positions()
        ),
    }[kind]
    grid = to_vtk(with_fields(data))
    with pytest.warns(UserWarning, match="inside out"):
        from_vtk(grid)
    repaired = from_vtk(grid, orient=True)
    assert from_vtk(to_vtk(repaired)).bounds == data.bounds
    assert type(repaired.geometry.values) is type(data.geometry.values)
    assert (host(repaired, "linear") == repaired.positions() @ [1, 2, 3]).all()
    assert host(repaired, "index")[0] == data.topology.cell_dims[0] - 1


def test_data_far_from_zero_keeps_its_digits():
    points = CUBE * 0.01 + [5e6, 4e5, 0]
    grid = vtk_mesh([(12, range(8))], points)
    data = from_vtk(grid, tack.f32)
    assert data.dtype is tack.f32 and abs(data.positions()).max() < 0.01
    np.testing.assert_allclose(vtk_points(to_vtk(data)), points, rtol=0, atol=1e-8)
    assert from_vtk(grid).origin == from_vtk(vtk_mesh([], CUBE + 90), tack.f32).origin == (0, 0, 0)
    image = vtk_image()
    image.SetOrigin(1e9 + 0.125, 0, 0)
    np.testing.assert_allclose(
        from_vtk(image, tack.f32).world_positions(), every_point(image), 0, 1e-6
    )


def test_every_kind_of_array_arrives():
    grid, labels = vtk_mesh([(5, (0, 1, 2))], CUBE[:3]), core.vtkStringArray()
    for text in "a", "b", "ç":
        labels.InsertNextValue(text)
    sources = [*unshareable(), named(np.ones((3, 9), np.float32), ""), labels]
    for name, source in zip(("bits", "constant", "soa", "tensor", "text"), sources, strict=True):
        source.SetName(name)
        grid.GetPointData().AddArray(source)
    data = from_vtk(grid)
    types = [tack.u8, tack.f32, tack.vec2(tack.f64), tack.vec(9), tack.i32, tack.i64]
    assert [field.values.dtype for field in data.fields.values()] == types
    assert (host(data, "bits").tolist(), host(data, "constant")[2]) == ([1, 0, 1], 2.5)
    assert host(data, "soa").tolist() == [[0, 1], [1, 1], [2, 1]]
    assert [data.fields["text"].strings[k] for k in host(data, "text")] == ["a", "b", "ç"]


def test_marks_time_and_units_are_not_fields():
    grid = vtk_mesh([(3, (0, 1)), (3, (1, 2))], CUBE[:3])
    grid.GetCellData().AddArray(named(np.array([0, 1], np.uint8), "vtkGhostType"))
    grid.GetPointData().SetGlobalIds(named(np.array([7, 8, 9], np.int32), "Node"))
    grid.GetInformation().Set(model.vtkDataObject.DATA_TIME_STEP(), 1.5)
    for source, unit in (grid.GetPoints().GetData(), "mm"), (grid.GetCellData().GetArray(0), "K"):
        source.GetInformation().Set(core.vtkDataArray.UNITS_LABEL(), unit)
    for data in from_vtk(grid), from_vtk(to_vtk(from_vtk(grid))):
        assert list(data.fields) == ["index"] and not data.field_data
        assert (data.time, data.unit, data.fields["index"].unit) == (1.5, "mm", "K")
        assert (data.ghosts.cells.numpy().tolist(), data.ghosts.points) == ([0, 1], None)
        assert data.global_ids.points.numpy().tolist() == [7, 8, 9]


def test_only_point_and_cell_fields_are_exported():
    data = td.uniform_grid((2, 2))
    for name, space in zip(
        "abc", (td.L2(data), td.Values(data, "edges"), td.L2(data, 0)), strict=True
    ):
        data.fields[name] = td.Field(space, tack.zeros(space.size, tack.mat2(), layout="soa"))
    grid = to_vtk(data, copy=False)
    assert grid.GetPointData().GetNumberOfArrays() == 0
    assert vtk_values(grid, "c", "cells").shape == (1, 4)


def test_sharing_a_dataset():
    data = mixed_mesh(2)
    shared, copied = to_vtk(data, copy=False), to_vtk(data)
    viewed, own = from_vtk(shared, copy=False), from_vtk(shared)
    data.fields["wave"].values.fill(7)
    data.geometry.values.fill(3)
    cells = cell_lists(data)
    assert vtk_values(shared, "wave")[0] == 7 != vtk_values(copied, "wave")[0]
    assert vtk_values(to_vtk(viewed, copy=False), "wave")[0] == 7
    del data, shared
    gc.collect()
    assert host(viewed, "wave")[0] == 7 != host(own, "wave")[0]
    assert (viewed.positions() == 3).all() and cell_lists(viewed) == cells
    with pytest.raises(RuntimeError, match="read-only"):
        viewed.fields["wave"].values.fill(0)


def test_what_is_refused():
    with pytest.raises(ValueError, match=r"cell 1 .* 22 \(vtkQuadraticTriangle\)"):
        from_vtk(vtk_mesh([(1, (0,)), (22, range(6))], CUBE))
    for type in 5, 6:
        with pytest.raises(ValueError, match="cell 1 has the point id 8"):
            from_vtk(vtk_mesh([(1, (0,)), (type, (0, 1, 8))], CUBE))
    with pytest.raises(ValueError, match="cell 0 is a Hexahedron"):
        from_vtk(vtk_mesh([(12, range(4))], CUBE))
    short = vtk_image()
    short.GetPointData().AddArray(named([1, 2], "u"))
    with pytest.raises(ValueError, match="'u' has 2 tuples, for 12 points"):
        from_vtk(short)
    with pytest.raises(NotImplementedError, match="vtkTable"):
        (blocks := model.vtkMultiBlockDataSet()).SetBlock(0, model.vtkTable())
        from_vtk(blocks)
    with pytest.raises(TypeError, match="not ndarray"):
        from_vtk(CUBE)
    with pytest.raises(TypeError, match="vtk_to_dataset"):
        td.extract_edges(short)


def test_global_ids_keep_their_name_through_a_filter():
    grid = to_vtk(td.wavelet(1))
    grid.GetPointData().SetGlobalIds(named(np.arange(27) + 100, "GlobalNodeId"))

    part = to_vtk(td.extract_cells(from_vtk(grid), [0]))

    assert part.GetPointData().GetGlobalIds().GetName() == "GlobalNodeId"
    assert vtk_values(part, "GlobalNodeId").tolist() == [100, 101, 103, 104, 109, 110, 112, 113]


def test_point_sets_and_explicit_grids_arrive():
    source = to_vtk(solid_mesh(shapes.Hexahedron, 2))
    cloud, blocks = model.vtkPointSet(), model.vtkExplicitStructuredGrid()
    blocks.SetDimensions(3, 3, 3)
    blocks.SetCells(source.GetCells())
    for grid in (cloud, blocks):
        grid.SetPoints(source.GetPoints())
        grid.GetPointData().ShallowCopy(source.GetPointData())

        data = from_vtk(grid)

        assert cell_lists(data) == cell_lists(grid)
        assert (data.positions() == vtk_points(source)).all()
        assert (data.fields["wave"].values.numpy() == vtk_values(source, "wave")).all()


def test_a_device_without_f64_must_be_asked_to_narrow(monkeypatch):
    surface = to_vtk(flat_mesh(1))
    surface.GetPointData().AddArray(named(np.ones(4), "wide"))
    monkeypatch.setattr(type(tack.device("cpu")._backend), "supports_f64", False)
    for grid in surface, vtk_image():
        with pytest.raises(TypeError, match=r"dtype=tack\.f32"):
            from_vtk(grid)
        assert from_vtk(grid, tack.f32).dtype is tack.f32


def test_an_array_without_a_name_gets_one_until_it_returns():
    grid = vtk_mesh([(3, (0, 1))], CUBE[:2])
    grid.GetPointData().SetScalars(named([1, 2], None))
    grid.GetPointData().AddArray(named([3, 4], None))
    data = from_vtk(grid)
    assert list(data.fields) == ["scalars", "array_1", "index"]
    data.fields["copy"] = data.fields["array_1"]
    table = to_vtk(data).GetPointData()
    assert [table.GetArrayName(k) for k in range(3)] == [None, None, "copy"]
    assert table.GetScalars().GetValue(1) == 2


def test_which_field_gets_a_role():
    data = flat_mesh(1)
    flow, cells = data.fields["flow"], td.Constant(data)
    data.fields.update(normals=flow, cell_normals=td.Field(cells, tack.zeros(1, tack.vec3())))
    grid = to_vtk(data)
    assert grid.GetPointData().GetNormals().GetName() == "normals"
    assert grid.GetCellData().GetNormals().GetName() == "cell_normals"
    for name in "ab":
        data.fields[name] = td.Field(flow.space, flow.values, roles="normals")
    assert to_vtk(data).GetPointData().GetNormals().GetName() == "b"
    data.fields["wave"].roles = frozenset(["vectors"])
    with pytest.raises(ValueError, match=r"'wave'.* vectors"):
        to_vtk(data)


def test_blocks_become_a_collection_and_return():
    inner, outer = model.vtkMultiBlockDataSet(), model.vtkMultiBlockDataSet()
    pieces = model.vtkMultiPieceDataSet()
    pieces.SetPiece(1, vtk_image())
    inner.SetBlock(0, pieces)
    names = ["wall", "wall", None]
    for k, block in enumerate([vtk_rectilinear(), None, inner]):
        outer.SetBlock(k, block)
        if names[k]:
            outer.GetMetaData(k).Set(outer.NAME(), names[k])
    outer.GetFieldData().AddArray(named([0.5], "TimeValue"))
    outer.GetFieldData().AddArray(named([7], "cycle"))
    data = from_vtk(outer)
    assert isinstance(data, td.Collection) and list(data) == ["wall", "wall_1", "block_2"]
    assert data["wall_1"] is None and len(data["block_2"]["block_0"]) == 1
    assert (data.time, data["wall"].time, data.field_data) == (0.5, 0.5, {"cycle": [7]})
    back = to_vtk(data)
    assert [back.GetMetaData(k).Get(back.NAME()) for k in range(3)] == names
    assert back.GetBlock(2).GetBlock(0).GetPiece(0).GetExtent() == vtk_image().GetExtent()
    assert back.GetFieldData().GetArray("cycle").GetValue(0) == 7


def test_an_unconverted_vtk_object_is_named_as_such():
    data, grid = td.wavelet(1), model.vtkImageData()
    with pytest.raises(TypeError, match="convert it with vtk_to_dataset"):
        td.slice_plane(grid, (0, 0, 0), (0, 0, 1))
    with pytest.raises(TypeError, match="convert it with vtk_to_dataset"):
        td.probe(data, grid)
