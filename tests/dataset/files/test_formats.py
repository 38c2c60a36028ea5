"""Other programs' formats, whole and damaged, and the process in which they are read."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import vtk
from support.dataset.files import (
    CORNER,
    MAKERS,
    STEPS,
    VOXELS,
    Clock,
    dicom,
    ensight,
    nifti,
    vtk_write,
)
from support.dataset.meshes import data_path, not_on_opencl, to_vtk
from vtk.util.numpy_support import vtk_to_numpy

import tack.dataset as td
from tack.dataset.files import guard

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("device"), not_on_opencl]


def values_of(data, name=None):
    return data.fields[name or next(iter(data.fields))].values.numpy()


@pytest.mark.parametrize(
    ("name", "blocks", "cells", "steps"),
    [
        ("disk_out_ref.ex2", 8, 10_424, 1),
        ("openfoam/case.foam", 4, 1_280, 6),
        ("ex-blow_5.vtm", 13, 804, 0),
    ],
)
def test_a_real_case_opens_whole_and_returns_from_a_vtm(tmp_path, name, blocks, cells, steps):
    data, times = td.read(path := data_path(f"formats/{name}")), td.times(path)
    leaves = data.datasets()
    assert (len(leaves), sum(x.num_cells for x in leaves), len(times)) == (blocks, cells, steps)
    assert {data.time, *(x.time for x in leaves)} == {max(times, default=None)}
    td.write(data, tmp_path / "case.vtm")
    back = td.read(tmp_path / "case.vtm")
    assert (list(back), back.time) == (list(data), data.time)
    assert list(map(repr, back.datasets())) == list(map(repr, leaves))


def test_the_steps_of_real_cases():
    path = data_path("formats/openfoam/case.foam")
    text = (path.parent / "0.5" / "p").read_text()
    expected = np.array(text[text.index("(") + 1 : text.index(")")].split(), np.float32)
    early = td.read(path, time=0.6)
    assert early.time == 0.5
    np.testing.assert_allclose(values_of(early["internalMesh"], ("p", td.Constant)), expected, 1e-6)
    path = data_path("formats/series/singleSphereAnimation.pvd")
    assert td.times(path) == list(range(11)) and td.read(path, -np.inf).num_cells == 104


@pytest.mark.parametrize(
    ("name", "writer"), [("a.exo", vtk.vtkIOSSWriter), ("a.vtkhdf", vtk.vtkHDFWriter)]
)
def test_a_file_of_several_steps(tmp_path, name, writer):
    source, writer, path = Clock(), writer(), tmp_path / name
    if path.suffix == ".exo":  # This writer takes the time only from a collection.
        source = vtk.vtkConvertToPartitionedDataSetCollection(
            input_connection=source.GetOutputPort()
        )
    writer.SetInputConnection(source.GetOutputPort())
    writer.SetFileName(str(path))
    writer.Write()
    assert td.times(path) == list(Clock.TIMES)
    for asked, step in (None, 4), (2.4, 1), (-7, 0.25):
        (data,) = td.Collection({"all": td.read(path, asked)}).datasets()
        assert data.time == values_of(data, "now")[0] == step
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(ValueError, match="cut short"):
        td.read(path)


def test_node_sets_of_exodus_are_sets():
    reader = vtk.vtkExodusIIReader(file_name=str(path := data_path("formats/disk_out_ref.ex2")))
    reader.UpdateInformation()
    reader.SetNodeSetArrayStatus(name := reader.GetNodeSetArrayName(1), 1)
    reader.Update()
    expected = vtk_to_numpy(reader.GetOutput().GetBlock(7).GetBlock(1).GetPoints().GetData())
    solid = td.read(path).datasets()[0]
    assert solid.positions()[solid.sets[name].ids.numpy()].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ensight/TEST.case", "'Volume'.* 42 .*vtkPolyhedron"),
        ("polyhedron2pieces.vtu", "vtkPolyhedron"),
        ("notch_disp.vtu", "vtkQuadraticHexahedron.*vtkQuadraticWedge"),
        ("PentaHexa.vtk", "vtkPentagonalPrism"),
        ("HeadMRVolume.raw", r"read HeadMRVolume\.mhd"),
    ],
)
def test_what_is_not_supported_is_named(name, message):
    with pytest.raises(NotImplementedError, match=message):
        td.read(data_path(f"formats/{name}"))


def test_small_results_of_solvers(tmp_path):
    (solid,) = td.read(MAKERS["mesh.exo"](tmp_path / "mesh.exo")).datasets()
    assert sorted(values_of(solid, "heat")) == list(range(1, 28)) and solid.num_cells == 8
    assert values_of(td.read(MAKERS["mesh.xdmf"](tmp_path / "a.xmf"))).tolist() == [4, 5, 6]
    case = ensight(tmp_path / "a.case")
    assert td.times(case) == [0.5, 1.5]
    for asked, step, first in (None, 1.5, 20), (0.9, 0.5, 10):
        data = td.read(case, asked)
        assert (data.time, values_of(data["solid"])[0]) == (step, first)


@pytest.mark.parametrize("name", [x for x in MAKERS if x.startswith("s") or "nrrd" in x])
def test_a_scan_is_in_its_place(tmp_path, name):
    data = td.read(MAKERS[name](tmp_path / name))
    i, j, k = indices = np.linalg.solve(STEPS.T, (data.world_positions() - CORNER).T)
    np.testing.assert_allclose(indices, indices.round(), atol=1e-6)
    assert data.topology.point_dims == (6, 5, 4) and indices.min() > -0.5
    expected = VOXELS[tuple(x.round().astype(int) for x in (k, j, i))]
    assert (values_of(data) == (2 * expected - 1024 if name == "slices" else expected)).all()


def test_a_left_handed_nifti_with_a_scale_and_steps(tmp_path):
    steps = STEPS * [[1], [1], [-1]]
    path = nifti(tmp_path / "a.nii", np.stack([VOXELS, VOXELS + 1]), steps, 0.5, -3)
    data = td.read(path)
    assert (td.times(path), data.time) == ([0, 2.5], 2.5)
    i, j, k = np.linalg.solve(steps.T, (data.world_positions() - CORNER).T).round().astype(int)
    assert (values_of(data) == (VOXELS[k, j, i] + 1) * 0.5 - 3).all()


def test_dicom_and_metaimage_agree_with_vtks_own(tmp_path):
    reader = vtk.vtkDICOMImageReader()
    reader.SetDirectoryName(str(folder := dicom(tmp_path / "slices")))
    reader.Update()
    (folder / "README").write_text("Not a slice")
    data = td.read(folder)
    assert (values_of(data) == vtk_to_numpy(reader.GetOutput().GetPointData().GetScalars())).all()
    assert (td.read(folder / "b").world_positions() == data.world_positions()[:30]).all()
    back = td.read(vtk_write(vtk.vtkMetaImageWriter(), to_vtk(data), tmp_path / "a.mha"))
    assert (back.world_positions() == data.world_positions()).all()
    (folder / "a").unlink()
    with pytest.raises(ValueError, match="from 2 to 4 apart, so some are missing"):
        td.read(folder)


def test_a_format_that_is_not_supported_is_not_called_damaged(tmp_path):
    (tmp_path / "a.msh").write_text("$MeshFormat\n")
    (tmp_path / "abaqus.inp").write_text("*HEADING\n*NODE\n1, 0, 0, 0\n")
    jpeg = dicom(tmp_path / "jpeg", "1.2.840.10008.1.2.4.70")
    for path in tmp_path / "a.msh", tmp_path / "abaqus.inp", tmp_path, jpeg:
        with pytest.raises(NotImplementedError, match="supported") as caught:
            td.read(path)
        assert isinstance(caught.value, ValueError) and "damaged" not in str(caught.value)
    for call in td.read, td.times:
        with pytest.raises(FileNotFoundError):
            call(tmp_path / "absent.exo")


@pytest.mark.parametrize("name", MAKERS)
def test_a_cut_or_missing_file_of_any_format(tmp_path, capfd, name):
    path = MAKERS[name](tmp_path / name)
    files = [x for x in sorted(tmp_path.rglob("*")) if x.is_file() and x.name != "heat.1"]
    capfd.readouterr()
    for file in {*files[:2], files[-1]}:
        contents = file.read_bytes()
        file.write_bytes(contents[: len(contents) * 3 // 4])
        with pytest.raises(ValueError, match=r"damaged|cut short"):
            td.read(path)
        if file != path and name != "slices":
            file.unlink()
            with pytest.raises(ValueError, match=name):
                td.read(path)
        file.write_bytes(contents)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["disk_out_ref.ex2", "openfoam/constant/polyMesh/boundary"])
def test_a_real_file_whose_cut_vtk_would_pass_over(tmp_path, name):
    source = data_path(f"formats/{name}")
    shutil.copytree(
        data_path("formats/openfoam"), tmp_path / "openfoam", copy_function=shutil.copyfile
    )
    (tmp_path / name).write_bytes(source.read_bytes()[:-200])
    with pytest.raises(ValueError, match="cut short"):
        td.read(tmp_path / (name if "." in name else "openfoam/case.foam"))


def test_a_wrong_byte_among_compressed_values(tmp_path):
    td.write(td.wavelet(3), path := tmp_path / "a.vtu")
    contents = bytearray(path.read_bytes())
    contents[contents.index(b"_", contents.index(b"<AppendedData")) + 200] ^= 1
    path.write_bytes(contents)
    with pytest.raises(ValueError, match="damaged"):
        td.read(path)


# --- The process that reads ---


def test_a_crash_or_an_endless_loop_is_an_error(monkeypatch):
    def spin():
        while True:
            pass

    with pytest.raises(ValueError, match="crashed"):
        guard.apart(lambda: os.kill(os.getpid(), signal.SIGKILL))
    if os.path.exists("/proc/self/io"):
        monkeypatch.setattr(guard, "PATIENCE_SECONDS", 0.1)
        with pytest.raises(ValueError, match="endless loop"):
            guard.apart(spin)


def test_ctrl_c_ends_the_reader(tmp_path):
    def wait():
        (tmp_path / "id").write_text(str(os.getpid()))
        time.sleep(0.2)
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(60)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            guard.apart(wait)
    finally:
        signal.signal(signal.SIGINT, usual)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "id").read_text()), 0)


def test_threads_read_at_once_and_so_does_a_process_that_cannot_fork(tmp_path, monkeypatch):
    path = MAKERS["binary.stl"](tmp_path / "a.stl")
    with ThreadPoolExecutor(4) as pool:
        assert {data.num_cells for data in pool.map(td.read, [path] * 4)} == {96}
    monkeypatch.delattr(os, "fork")
    assert td.read(path).num_cells == 96


def test_vtks_own_formats_do_without_pyvista(tmp_path):
    script = """
import sys
sys.modules["pyvista"] = None
import tack.dataset as td
data = td.uniform_grid((2, 2))
for suffix in ".vtu", ".vtk", ".vtm", ".vtkhdf":
    td.write(data, sys.argv[1] + suffix)
    td.read(sys.argv[1] + suffix)
td.write(td.point_cloud([]), sys.argv[1] + ".stl")
for call in data.plot, data.to_pyvista, lambda: td.read(sys.argv[1] + ".stl"):
    try:
        call()
    except ModuleNotFoundError as error:
        print("pip install pyvista" in str(error))
"""
    command = [sys.executable, "-c", script, tmp_path / "a"]
    folder = os.path.dirname(os.path.dirname(sys.modules["tack"].__file__))
    assert subprocess.check_output(command, cwd=folder, text=True).split() == ["True"] * 3
