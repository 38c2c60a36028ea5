"""What VTK's readers round, drop or get wrong arrives as the file has it."""

import bz2
import gzip
import shutil
import struct

import numpy as np
import pytest
import vtk
from support.dataset.files import (
    CORNER,
    STEPS,
    VOXELS,
    added,
    ball,
    bricks,
    cgns,
    dicom,
    exodus,
    foam,
    vtk_write,
)
from support.dataset.meshes import data_path, not_on_opencl, to_vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

import tack
import tack.dataset as td

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("device"), not_on_opencl]

FAR = np.array([500000.123, 6712344.71, 0])
ROW = np.array([(i, j, k) for k in (0, 1) for j in (0, 1) for i in (0, 1, 2)], float)
PRESSURES = [101325.001234, 101325.002234]


def values_of(data, name=None):
    return data.fields[name or next(iter(data.fields))].values.numpy()


def read_nrrd(path, lines, body):
    path.write_bytes(f"NRRD0004\n{lines}\n\n".encode() + body)
    return td.read(path)


@pytest.mark.parametrize(
    ("encoding", "encode"),
    [
        ("ascii", lambda x: " ".join(map(str, x.ravel())).encode()),
        ("hex", lambda x: x.tobytes().hex("\n", 9).encode()),
        ("gzip", lambda x: gzip.compress(x.tobytes())),
        ("bz2", lambda x: bz2.compress(x.tobytes())),
        ("raw\nline skip: 1\nbyte skip: 2", lambda x: b"title\n.." + x.tobytes()),
    ],
)
def test_each_encoding_of_nrrd(tmp_path, encoding, encode):
    lines = f"type: signed short int\ndimension: 3\nsizes: 6 5 4\nendian: big\nencoding: {encoding}"
    body, path = encode(VOXELS.astype(">i2")), tmp_path / "a.nrrd"
    values = values_of(read_nrrd(path, lines, body))
    assert values.dtype == np.int16 and values.tolist() == VOXELS.ravel().tolist()
    with pytest.raises(ValueError, match="cut short"):
        read_nrrd(path, lines, body[:-20])


def test_the_axes_and_the_files_of_nrrd(tmp_path):
    path, lines = tmp_path / "a.nhdr", "type: uchar\nencoding: raw\nsizes: 4 3 2\n"
    values = np.arange(24, dtype="u1")
    for more, bounds, expected in [
        ("spacings: 1 2 3", (0, 3, 0, 4, 0, 3), values),
        ("axis mins: 0 0 1\naxis maxs: 4 6 3", (0.5, 3.5, 1, 5, 1.5, 2.5), values),
        ("spacings: nan 2 3", (0, 4, 0, 3, 0, 0), values.reshape(6, 4)),
        ("kinds: space space 2-vector", (0, 3, 0, 2, 0, 0), values.reshape(2, 12).T),
    ]:
        data = read_nrrd(path, lines + more, values.tobytes())
        assert (data.bounds, values_of(data).tolist()) == (bounds, expected.tolist())
    for k in 0, 1:
        (tmp_path / f"{k}.raw").write_bytes(values[12 * k :][:12].tobytes())
    for files in "%d.raw 0 1 1", "LIST\n0.raw\n1.raw":
        assert (values_of(read_nrrd(path, f"{lines}data file: {files}", b"")) == values).all()


@pytest.mark.parametrize(
    ("voxels", "slopes", "bits"),
    [
        (VOXELS, [0.5] * 4, 16),
        (VOXELS, [1] * 4, 12),
        ((VOXELS + 99).astype("u2") * 70, [1] * 4, 16),
        ((VOXELS + 99).astype("u2") * 70, [1, 20, 0.25, 3], 16),
    ],
)
def test_dicom_is_rescaled_into_a_type_that_fits(tmp_path, voxels, slopes, bits):
    data = td.read(dicom(tmp_path / "slices", voxels=voxels, slopes=slopes, bits=bits))
    i, j, k = np.linalg.solve(STEPS.T, (data.world_positions() - CORNER).T).round().astype(int)
    assert (values_of(data) == voxels[k, j, i] * np.array(slopes, float)[k] - 1024).all()


def test_exodus_keeps_doubles(tmp_path):
    grid = bricks()
    points = vtk_to_numpy(grid.GetPoints().GetData()).astype(float) * 0.2 + FAR
    grid.GetPoints().SetData(numpy_to_vtk(points, deep=True))
    (solid,) = td.read(exodus(tmp_path / "a.exo", grid)).datasets()
    assert (solid.world_positions() == points[solid.global_ids.points.numpy() - 1]).all()
    assert list(solid.fields) == list(td.read(exodus(tmp_path / "b.exo")).datasets()[0].fields)
    added(grid.GetPointData(), "DISPL", np.full((27, 3), 0.01))
    writer = vtk.vtkIOSSWriter(displacement_magnitude=0)
    (blocks := vtk.vtkPartitionedDataSetCollection()).SetPartition(0, 0, grid)
    (moved,) = td.read(vtk_write(writer, blocks, tmp_path / "c.exo")).datasets()
    assert (moved.world_positions() == solid.world_positions() + 0.01).all()


@pytest.mark.parametrize("format", ["ascii", "binary_big_endian"])
def test_ply_keeps_every_property(tmp_path, format):
    points = ROW[[0, 1, 4, 3]] * 0.2 + FAR
    rows = [("dddfH", *point, k + 0.5, 999 * k) for k, point in enumerate(points.tolist())]
    rows += [("Biiif", 3, 0, 1, 2, 7.5), ("Biiiif", 4, 0, 1, 2, 3, 300)]
    header = (
        f"ply\nformat {format} 1.0\nelement vertex 4\nproperty double x\nproperty double y\n"
        "property double z\nproperty float intensity\nproperty ushort label\nelement face 2\n"
        "property list uchar int vertex_indices\nproperty float intensity\nend_header\n"
    )
    text = "".join(" ".join(map(str, row)) + "\n" for _, *row in rows).encode()
    body = text if format == "ascii" else b"".join(struct.pack(f">{x}", *row) for x, *row in rows)
    (path := tmp_path / "a.ply").write_bytes(header.encode() + body)
    td.write(td.read(path), tmp_path / "b.ply")
    for data in td.read(path), td.read(tmp_path / "b.ply"):
        assert (data.world_positions() == points).all()
        assert values_of(data, ("intensity", td.H1)).tolist() == [0.5, 1.5, 2.5, 3.5]
        assert values_of(data, ("intensity", td.Constant)).tolist() == [7.5, 300]
        assert values_of(data, "label")[3] == 2997 and values_of(data, "label").dtype == np.uint16


def test_ply_whose_faces_have_texture_coordinates(tmp_path):
    (path := tmp_path / "a.ply").write_text(
        "ply\nformat ascii 1.0\nelement vertex 3\nproperty double x\nproperty double y\n"
        "property double z\nproperty int id\nelement face 2\n"
        "property list uchar int vertex_indices\n"
        "property list uchar float texcoord\nend_header\n0 0 0 0\n1 0 0 1\n0 1 0 2\n"
        "3 0 1 2 6 0 0 1 0 0 1\n3 2 1 0 6 .5 .5 .2 .2 .7 .7\n"
    )
    data = td.read(path)
    assert values_of(data, "id")[data.topology.connectivity.numpy()].tolist() == [0, 1, 2, 2, 1, 0]


def test_text_has_doubles_only_if_its_digits_need_them(tmp_path):
    def stl(rows):
        corners = "".join(f"vertex {x} {y} {z}\n" for x, y, z in rows)
        path.write_text(
            f"solid a\nfacet normal 0 0 1\nouter loop\n{corners}endloop\nendfacet\nendsolid\n"
        )
        return td.read(path)

    path, far = tmp_path / "a.stl", ROW[[0, 1, 3]] * 0.2 + FAR
    assert (stl(far).world_positions() == far).all() and stl(far).num_cells == 1
    assert stl([(0.1, 1e-30, 0), ("0.100000001", 123456.7, 0), (0, 0, 3)]).dtype is tack.f32
    assert td.read(vtk_write(vtk.vtkSTLWriter(), ball(), path)).dtype is tack.f32
    td.write(stl(far), tmp_path / "a.obj")
    assert (td.read(tmp_path / "a.obj").world_positions() == far).all()


@pytest.mark.parametrize("is_binary", [False, True])
def test_openfoam_keeps_doubles_and_zones(tmp_path, is_binary):
    points = ROW * 0.2 + FAR
    case = td.read(foam(tmp_path, points, PRESSURES, is_binary=is_binary))
    solid, outlet = case["internalMesh"], case["boundary"]["outlet"]
    assert (solid.world_positions() == points).all()
    assert sorted(outlet.world_positions().tolist()) == sorted(points[2::3].tolist())
    assert values_of(solid, ("p", td.Constant)).tolist() == PRESSURES
    assert values_of(outlet, ("p", td.Constant)).tolist() == PRESSURES[1:]
    expected = [101325.0001, np.mean(PRESSURES), PRESSURES[1]] * 4
    np.testing.assert_allclose(values_of(solid, ("p", td.H1)), expected, 1e-15)
    found = {name: (x.on, x.ids.numpy().tolist()) for name, x in solid.sets.items()}
    assert found == {"rotor": ("cells", [1]), "tips": ("points", [2, 5])}
    assert [x.num_cells for x in case["faceZones"].datasets()] == [1]
    assert (case["faceZones"]["baffle"].world_positions() == points[1::3]).all()


def test_a_real_openfoam_case_with_more_digits(tmp_path):
    source = data_path("formats/openfoam")
    shutil.copytree(source, root := tmp_path / "case", copy_function=shutil.copyfile)
    text = (root / "2.5/U").read_text().replace("(0.000253494 ", "(0.000253494000001 ")
    (root / "2.5/U").write_text(text)
    fine, coarse = (td.read(x / "case.foam").datasets() for x in (root, source))
    assert values_of(fine[0], ("U", td.Constant))[0, 0] == 0.000253494000001
    for a, b in zip(fine, coarse, strict=True):
        for key in ("U", td.H1), ("U", td.Constant):
            assert (values_of(a, key).dtype, values_of(b, key).dtype) == (np.float64, np.float32)
            np.testing.assert_allclose(values_of(a, key), values_of(b, key), atol=2e-7)


def test_openfoam_in_parts(tmp_path):
    for k in 0, 1:
        foam(tmp_path / f"processor{k}", ROW + FAR + 5 * k, np.add(PRESSURES, k))
    shutil.copytree(tmp_path / "processor0/system", tmp_path / "system")
    (tmp_path / "constant").mkdir()
    (tmp_path / "case.foam").touch()
    solid = td.read(tmp_path / "case.foam")["internalMesh"]
    assert (solid.world_positions() == np.vstack([ROW + FAR, ROW + FAR + 5])).all()
    assert values_of(solid, ("p", td.Constant)).tolist() == [*PRESSURES, *np.add(PRESSURES, 1)]
    assert solid.sets["rotor"].ids.numpy().tolist() == [1, 3]
    assert solid.sets["tips"].ids.numpy().tolist() == [2, 5, 14, 17]
    with pytest.raises(ValueError, match=r"read its case\.foam"):
        td.read(tmp_path)


@pytest.mark.parametrize("name", ["1/p", "constant/polyMesh/cellZones"])
def test_a_cut_file_of_openfoam(tmp_path, name):
    path = foam(tmp_path, ROW, [1, 2])
    contents = (tmp_path / name).read_bytes()
    for size in 0, 1, 6, 16, *range(40, len(contents) - 2, 30), len(contents) - 3:
        (tmp_path / name).write_bytes(contents[:size])
        with pytest.raises(ValueError, match="cut short"):
            td.read(path)


def test_a_tiff_that_is_cut_among_its_tags(tmp_path):
    image = vtk.vtkImageData(dimensions=(4, 3, 1))
    image.GetPointData().SetScalars(numpy_to_vtk(np.arange(12, dtype="u1"), deep=True))
    path = vtk_write(vtk.vtkTIFFWriter(), image, tmp_path / "a.tif")
    assert sorted(values_of(td.read(path))) == list(range(12))
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(ValueError, match="cut short"):
        td.read(path)


@pytest.mark.parametrize("family", ["Walls", None])
def test_cgns_with_a_patch(tmp_path, family):
    case = td.read(cgns(tmp_path / "a.cgns", pytest.importorskip("h5py"), family))
    (solid, floor), zone = case.datasets(), case["Base"]["Zone"]
    assert floor is (zone["Patches"]["floor"] if family else zone["Surfaces"]["rim"])
    assert values_of(solid, "Pressure").tolist() == list(range(8))
    assert (solid.num_cells, solid.bounds[4:]) == (1, (6712344.71, 6712346.71))
    assert floor.world_positions()[floor.topology.connectivity.numpy(), 2].tolist() == [FAR[1]] * 4


def test_binary_ensight_with_linear_cells(tmp_path):
    writer = vtk.vtkEnSightWriter(input_data=(grid := bricks()), path=str(tmp_path), base_name="a")
    writer.Write()
    writer.WriteCaseFile(1)
    (solid,) = td.read(next(tmp_path.glob("*.case"))).datasets()
    back, names = to_vtk(solid), sorted(solid.fields)
    assert [x[:4] for x in names] == ["heat", "load"] and back.GetBounds() == grid.GetBounds()
    assert values_of(solid, names[1]).tolist() == list(range(1, 9))


def test_an_unknown_option(tmp_path):
    with pytest.raises(TypeError, match=r"read has no option 'foo'.* merge_points"):
        td.read(tmp_path / "a.vtu", foo=1)
