"""Medical images. VTK leaves their place and their scale to its caller."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tack.dataset.exchange.columns import Column
from tack.dataset.exchange.library import image
from tack.dataset.exchange.notices import UnsupportedError
from tack.dataset.exchange.snapshots import Mesh, snapshot_of
from tack.dataset.files.complaints import check_has, damage
from tack.dataset.files.decoding.nrrd import nrrd_contents
from tack.dataset.files.foreign import checked
from tack.dataset.files.guard import printed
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


def _numbers(text: str) -> HostArray:
    return np.array(re.sub(r"[(),]", " ", text).split(), np.float64)


def _steps_from(rows: HostArray) -> HostArray:
    """An image of fewer dimensions gets the other axes, at right angles to its own."""
    steps = np.identity(3)
    steps[: len(rows)] = np.pad(rows, ((0, 0), (0, 3 - rows.shape[1])))
    if len(rows) == 1 and steps[0, 1:].any():
        steps[1:] = np.linalg.svd(steps[:1])[2][1:]
    if len(rows) < 3:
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
    with path.open("rb") as file:
        text = file.read(_PEEK).partition(b"ElementDataFile")[0].decode("latin-1")
    pairs = (line.partition("=") for line in text.splitlines())
    header = {key.strip().lower(): value.strip() for key, _, value in pairs}
    reader = image.vtkMetaImageReader()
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
    header, values = nrrd_contents(path)

    def each_axis(key: str, default: str) -> list[str]:
        words = re.findall(r"\(.*?\)|\S+", header.get(key, "").lower()) or [default] * values.ndim
        if len(words) != values.ndim:
            raise damage(f"it has {len(words)} {key}, for {values.ndim} axes")
        return words

    directions, kinds = each_axis("spacedirections", ""), each_axis("kinds", "domain")
    spacings, lows, highs = (
        np.array(each_axis(key, "nan"), float) for key in ("spacings", "axismins", "axismaxs")
    )
    if any(directions):
        axes = [k for k, direction in enumerate(directions) if direction != "none"]
    elif "kinds" in header or np.isnan(spacings).all():
        axes = [k for k, x in enumerate(kinds) if x in ("domain", "space", "time", "???", "none")]
        axes = axes if "kinds" in header else axes[-3:]
    else:
        axes = np.flatnonzero(~np.isnan(spacings)).tolist()
    if not 0 < len(axes) <= 3 or values.ndim > len(axes) + 1:
        raise UnsupportedError("NRRD is supported with one to three axes, and one of components")
    dims = [values.shape[-1 - k] for k in axes]
    values = np.moveaxis(values, [-1 - k for k in axes[::-1]], range(len(axes)))
    origin = _numbers(header.get("spaceorigin", ""))
    if any(directions):
        rows = np.array([_numbers(directions[k]) for k in axes])
    else:  # The bounds of an axis are those of its cells, unless its samples are nodes.
        centres = each_axis("centers" if "centers" in header else "centerings", "cell")
        is_node = np.array(centres)[axes] == "node"
        spans = (highs - lows)[axes] / (np.array(dims) - is_node).clip(1)
        steps = np.nan_to_num(np.where(np.isnan(spacings[axes]), spans, spacings[axes]), nan=1)
        rows = np.diag(steps)
        origin = origin if origin.size else np.nan_to_num(lows[axes] + steps * ~is_node / 2)
    column = Column("ImageFile", values, {"roles": frozenset({"scalars"})})
    mesh = Mesh("ImageData", {"points": [column], "cells": [], "whole": []})
    mesh.extent = tuple(bound for count in [*dims, 1, 1][:3] for bound in (0, count - 1))
    _replace_values(mesh, values.reshape(int(np.prod(dims)), -1))
    _place(mesh, [*origin, 0, 0, 0][:3], _steps_from(rows))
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
        if found := sorted(x.name for x in path.glob("*") if x.suffix in (".foam", ".case")):
            raise UnsupportedError(f"the folder of a case is not supported: read its {found[0]}")
        raise UnsupportedError(
            "a folder is supported only if it has DICOM slices. For an OpenFOAM case, read an "
            "empty file in it whose name ends in .foam"
        )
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
    if reader.GetNumberOfComponents() == 1:
        _replace_values(mesh, _rescaled(reader, contents, start))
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


def _rescaled(reader: Any, contents: bytes, start: int) -> HostArray:
    """The pixels from `start` on. VTK would take them for unsigned, or let them overflow."""
    bits, shape = reader.GetBitsAllocated(), (reader.GetHeight(), reader.GetWidth())
    if bits not in (8, 16, 32):
        raise UnsupportedError(f"DICOM with {bits} bits for a pixel is not supported")
    type = np.dtype(f"<{'i' if reader.GetPixelRepresentation() else 'u'}{bits // 8}")
    stored = np.ndarray(shape, type, contents, start)[::-1].ravel()
    used = re.search(rb"(?s)\x28\0\x01\x01(?:US\x02\0|\x02\0\0\0)([^\0])\0", contents[:start])
    spare = max(bits - ord(used[1]), 0) if used else 0  # They need not repeat the sign.
    slope, intercept = (
        float(str(np.float32(x))) for x in (reader.GetRescaleSlope(), reader.GetRescaleOffset())
    )
    values: HostArray = (stored << spare >> spare).astype(np.float64) * (slope or 1) + intercept
    for whole in (type.name, "int16", "int32") if slope % 1 == intercept % 1 == 0 else ():
        is_signed_enough, limits = whole.startswith("int") or intercept >= 0, np.iinfo(whole)
        if is_signed_enough and limits.min <= values.min() and values.max() <= limits.max:
            return values.astype(whole)
    return values.astype(np.promote_types(type, np.float32))
