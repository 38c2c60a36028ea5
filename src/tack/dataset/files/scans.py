"""Medical images. VTK reads their voxels, but leaves their place and their scale to its caller."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tack.dataset.exchange.library import image
from tack.dataset.exchange.notices import UnsupportedError
from tack.dataset.exchange.snapshots import Mesh, snapshot_of
from tack.dataset.files.complaints import damage
from tack.dataset.files.foreign import checked
from tack.dataset.files.guard import printed
from tack.dataset.files.lengths import check_has
from tack.dataset.files.requests import Request
from tack.dataset.files.xml_reading import naming
from tack.lang.internal import HostArray

_PEEK = 65536
_PLAIN_DICOM = "1.2.840.10008.1.2", "1.2.840.10008.1.2.1"  # Little-endian, and not compressed.
_PIXEL_DATA = re.compile(rb"\xe0\x7f\x10\0(?:O[BW]\0\0)?(....)", re.DOTALL)


def scan_reader(path: Path, head: bytes) -> Callable[[Path, Request], Mesh] | None:
    name = path.name.lower()
    if path.is_dir() or name.endswith(".dcm") or head[128:132] == b"DICM":
        return _read_dicom
    if is_nifti(path):
        return _read_nifti
    if name.endswith((".mha", ".mhd")):
        return _read_metaimage
    return _read_nrrd if name.endswith((".nrrd", ".nhdr")) else None


def _voxels(reader: Any, path: Path) -> Mesh:
    reader.SetFileName(str(path))
    checked(reader.Update)
    mesh = snapshot_of(reader.GetOutput())
    if not isinstance(mesh, Mesh) or not any(x.values.size for x in mesh.tables["points"]):
        raise damage("VTK finds no image in it")
    return mesh


def _place(mesh: Mesh, origin: Any, steps: HostArray) -> None:
    """Row k of `steps` leads from a voxel to the next along axis k."""
    spacing = np.linalg.norm(steps, axis=1)
    if not np.isfinite([origin, *steps]).all() or not spacing.all():
        raise damage(f"its voxels start at {origin}, with the steps {steps.tolist()}")
    mesh.frame = np.array([origin, spacing, *(steps.T / spacing)])


def _replace_values(mesh: Mesh, values: HostArray) -> None:
    (column,) = mesh.tables["points"]
    flat = values[:, 0] if values.shape[1:] == (1,) else values
    mesh.tables["points"] = [column._replace(values=np.ascontiguousarray(flat))]


def _header_of(path: Path, separator: str, end: bytes) -> dict[str, str]:
    with path.open("rb") as file:
        text = re.split(end, file.read(_PEEK), maxsplit=1)[0].decode("latin-1")
    pairs = (line.partition(separator) for line in text.splitlines())
    return {key.strip().lower(): value.strip() for key, _, value in pairs}


def _numbers(text: str) -> HostArray:
    return np.array(re.sub(r"[(),]", " ", text).split(), np.float64)


def _steps_from(rows: HostArray) -> HostArray:
    """An image of two dimensions gets a third axis, at right angles to those."""
    steps = np.identity(3)
    steps[: len(rows)] = np.pad(rows, ((0, 0), (0, 3 - rows.shape[1])))
    if len(rows) == 2:
        normal = np.cross(steps[0], steps[1])
        steps[2] = normal / (np.linalg.norm(normal) or 1)
    return steps


# --- NIfTI ---


def is_nifti(path: Path) -> bool:
    """A .hdr without its .img is a picture in another format."""
    name = path.name.lower().removesuffix(".gz")
    is_pair = name.endswith((".hdr", ".img")) and all(
        path.with_name(path.name.replace(name[-4:], part)).exists() for part in (".hdr", ".img")
    )
    return is_pair or name.endswith(".nii")


def nifti_times(path: Path) -> list[float]:
    reader = image.vtkNIFTIImageReader()
    reader.SetFileName(str(path))
    checked(reader.UpdateInformation)
    start, count = reader.GetNIFTIHeader().GetTOffset(), reader.GetTimeDimension()
    return [start + k * (reader.GetTimeSpacing() or 1) for k in range(count if count > 1 else 0)]


def _read_nifti(path: Path, request: Request) -> Mesh:
    times, reader = nifti_times(path), image.vtkNIFTIImageReader()
    reader.TimeAsVectorOn()
    mesh = _voxels(reader, path)
    values = mesh.tables["points"][0].values
    if (step := request.step_among(times)) is not None:
        values, mesh.time = values.reshape(len(values), len(times), -1)[:, times.index(step)], step
    slope, intercept = reader.GetRescaleSlope(), reader.GetRescaleIntercept()
    if slope and np.isfinite([slope, intercept]).all() and (slope, intercept) != (1, 0):
        type = np.promote_types(values.dtype, np.float32)
        values = (values * np.float64(slope) + intercept).astype(type)
    _replace_values(mesh, values)
    if matrix := reader.GetSFormMatrix() or reader.GetQFormMatrix():
        assert mesh.frame is not None
        rows, (origin, spacing) = np.reshape(matrix.GetData(), (4, 4))[:3], mesh.frame[:2]
        _place(mesh, rows @ [*origin, 1], (rows[:, :3] * spacing).T)
    return mesh


# --- MetaImage and NRRD ---


def _read_metaimage(path: Path, _: Request) -> Mesh:
    header, reader = _header_of(path, "=", rb"(?=ElementDataFile)"), image.vtkMetaImageReader()
    printed()
    try:
        mesh = _voxels(reader, path)
    finally:  # The library beneath VTK prints its errors, and VTK goes on with unset voxels.
        if problem := printed():
            raise damage(f"VTK says: {problem[:300]}")
    count = len(header.get("dimsize", "").split())
    if count > 3:
        raise UnsupportedError(f"a MetaImage of {count} dimensions is not supported")
    keys = "transformmatrix", "orientation", "rotation"
    if (given := next((header[key] for key in keys if key in header), None)) and count > 1:
        # The format, as ITK defines it, lists one axis after another. VTK 9.7 reads and writes
        # the transpose, and its files can be told by the orientation that they leave open.
        axes = _numbers(given).reshape(count, count)
        is_vtks = header.get("anatomicalorientation") == "???"
        assert mesh.frame is not None
        mesh.frame[2:] = _steps_from(axes.T if is_vtks else axes).T
    return mesh


def _read_nrrd(path: Path, _: Request) -> Mesh:
    header, mesh = _header_of(path, ":", rb"\r?\n\r?\n"), _voxels(image.vtkNrrdReader(), path)
    if "space directions" not in header:
        return mesh
    sizes = [int(size) for size in header["sizes"].split()]
    directions = re.findall(r"none|\(.*?\)", header["space directions"])
    rows = [_numbers(each) for each in directions if each != "none"]
    if len(rows) > 3 or "none" in directions[1:]:
        raise UnsupportedError("an NRRD image has at most three axes, after one of components")
    # VTK takes any short first axis for components, but the directions say which axes are real.
    dims = [*sizes[-len(rows) :], 1, 1][:3]
    _replace_values(mesh, mesh.tables["points"][0].values.reshape(int(np.prod(dims)), -1))
    mesh.extent = tuple(bound for count in dims for bound in (0, count - 1))
    origin = [*_numbers(header.get("space origin", "")), 0, 0, 0][:3]
    _place(mesh, origin, _steps_from(np.array(rows)))
    return mesh


# --- DICOM ---


def _read_dicom(path: Path, _: Request) -> Mesh:
    """Slice by slice, since VTK's reader of folders neither places them nor notices a gap.

    The voxels are in that reader's order, in which both the rows and the slices run backwards.
    """
    if not path.is_dir():
        return _read_slice(path)
    slices: list[Mesh] = []
    for file in filter(_is_slice, sorted(path.iterdir())):
        with naming(file):
            slices.append(_read_slice(file))
    if not slices:
        raise UnsupportedError("a folder is supported only if it has DICOM slices")
    frames: Any = np.array([each.frame for each in slices])
    if len({x.extent for x in slices}) > 1 or not np.allclose(
        frames[:, 1:], frames[0, 1:], 0, 1e-3
    ):
        raise ValueError("its slices differ in size or direction, so it holds more than one series")
    order = np.argsort(frames[:, 0] @ frames[0, 2:, 2], kind="stable")
    mesh, corners = slices[int(order[0])], frames[order, 0]
    steps = (frames[0, 2:] * frames[0, 1]).T
    if len(slices) > 1:
        steps[2], gaps = (corners[-1] - corners[0]) / (len(slices) - 1), np.diff(corners, axis=0)
        if not abs(gaps - steps[2]).max() < 0.05 * np.linalg.norm(steps[2]):
            lengths = np.linalg.norm(gaps, axis=1)
            raise ValueError(
                f"its slices are from {lengths.min():g} to {lengths.max():g} apart, so some are "
                "missing, repeated or from another series"
            )
    _replace_values(mesh, np.concatenate([slices[k].tables["points"][0].values for k in order]))
    mesh.extent = (*mesh.extent[:4], 0, len(slices) - 1)
    _place(mesh, corners[0], steps)
    return mesh


def _is_slice(file: Path) -> bool:
    if not file.is_file() or file.name.startswith(".") or file.name.upper() == "DICOMDIR":
        return False
    with file.open("rb") as opened:
        return file.suffix.lower() == ".dcm" or opened.read(132)[128:] == b"DICM"


def _read_slice(path: Path) -> Mesh:
    contents, reader = path.read_bytes(), image.vtkDICOMImageReader()
    if found := re.search(rb"\x02\0\x10\0UI..([\d.]+)", contents[:_PEEK], re.DOTALL):
        if (syntax := found[1].decode()) not in _PLAIN_DICOM and found.end() + 2 < len(contents):
            raise UnsupportedError(f"compressed or big-endian DICOM ({syntax}) is not supported")
    if not (tags := list(_PIXEL_DATA.finditer(contents))):
        raise damage("it has no pixels")
    # Earlier pixels may be those of an icon.
    size, start = max((int.from_bytes(tag[1], "little"), tag.end()) for tag in tags[:2])
    check_has(start + size, len(contents))
    mesh = _voxels(reader, path)
    needed = mesh.tables["points"][0].values.size * reader.GetBitsAllocated() // 8
    check_has(needed, size)
    if size >= 2 * needed > 2:
        raise UnsupportedError("DICOM with several frames in one file is not supported")
    # VTK rounds the file's decimals to f32, whose shortest decimals are mostly those again.
    given = reader.GetImagePositionPatient(), reader.GetPixelSpacing()
    corner, spacing, across, down = (
        np.array([*given, *np.reshape(reader.GetImageOrientationPatient(), (2, 3))], np.float32)
        .astype(str)
        .astype(np.float64)
    )
    steps = (
        np.array([across, -down, -np.cross(across, down)]) * np.where(spacing, spacing, 1)[:, None]
    )
    _place(mesh, corner - steps[1] * mesh.extent[3], steps)
    return mesh
