"""Slices of a solid image, and contours of a flat one.

VTK's best for a plane is vtkFlyingEdgesPlaneCutter: vtkCutter and vtkPlaneCutter are slower.
"""

import functools

import numpy as np
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

import tack
import tack.dataset as td
from benchmarks.contenders.meshes import wavelet
from benchmarks.mesh_jobs import Calls, Job
from benchmarks.problems import Mismatch

_SOLID_SIDE, _FLAT_SIDE = 385, 4097


def _images(dims, values):
    """For each library, a function that makes a new image over the same values."""
    ours, theirs = tack.array(values), numpy_to_vtk(values, deep=True)
    theirs.SetName("f")

    def for_tack():
        data = td.uniform_grid(dims)
        data.fields["f"] = td.Field(td.H1(data), ours)
        return data

    def for_vtk():
        image = vtk.vtkImageData(dimensions=dims)
        image.GetPointData().SetScalars(theirs)
        return image

    return for_tack, for_vtk


def _run(algorithm, data):
    algorithm.SetInputData(data)
    algorithm.Update()
    return algorithm.GetOutput()


def _summary(points, cells, values):
    """The length or area, and over it the means of the position and the field."""
    corners = np.column_stack([points, values]).astype(np.float64)[cells]
    arms = corners[:, 1:, :3] - corners[:, :1, :3]
    spans = arms[:, 0] if cells.shape[1] == 2 else np.cross(arms[:, 0], arms[:, 1]) / 2
    sizes = np.linalg.norm(spans, axis=1)
    return np.array([sizes.sum(), *np.average(corners.mean(axis=1), 0, sizes)])


def _check(ours, theirs):
    width = ours.topology.dimension + 1
    values, cells = ours.fields["f"].values.numpy(), ours.topology.connectivity.numpy()
    found = _summary(ours.positions(), cells.reshape(-1, width), values)
    cells = (theirs.GetLines() if width == 2 else theirs.GetPolys()).GetConnectivityArray()
    arrays = theirs.GetPoints().GetData(), cells, theirs.GetPointData().GetScalars()
    points, cells, their_values = map(vtk_to_numpy, arrays)
    expected = _summary(points, cells.reshape(-1, width), their_values)
    # These two filters of VTK's truncate integers, and it resolves an image's saddles otherwise.
    slack = [0, 0, 0, 0, values.dtype.kind != "f"]
    if not (abs(found - expected) <= 1e-3 * abs(expected) + slack).all():
        raise Mismatch(f"the measure and the means are {found}, but VTK's are {expected}")


@functools.lru_cache(1)
def _volume(n):
    return wavelet(n).clip(0, 255)


def _slice(normal, shift, dtype, share):
    n = round(_SOLID_SIDE * share ** (1 / 3))
    for_tack, for_vtk = _images((n, n, n), _volume(n).astype(dtype))
    origin = [n // 2 + shift] * 3
    plane = vtk.vtkPlane(origin=origin, normal=normal)
    return Calls(
        lambda: td.slice_plane(for_tack(), origin, normal),
        lambda: _run(vtk.vtkFlyingEdgesPlaneCutter(plane=plane), for_vtk()),
        _check,
    )


def _contour(level, dtype, share):
    n = round(_FLAT_SIDE * share**0.5)
    x = np.linspace(0, n / 60, n, dtype=np.float32)
    y = x[:, None]
    values = 128 + 70 * np.sin(x) * np.cos(1.3 * y) + 50 * np.sin(0.4 * x + 0.7 * y)
    for_tack, for_vtk = _images((n, n, 1), values.astype(dtype).reshape(-1))

    def with_vtk():
        algorithm = vtk.vtkFlyingEdges2D(compute_scalars=True)
        algorithm.SetValue(0, level)
        return _run(algorithm, for_vtk())

    return Calls(lambda: td.contour(for_tack(), "f", level), with_vtk, _check)


JOBS = [
    Job("Slice across x, f32", functools.partial(_slice, (1, 0, 0), 0.3, np.float32)),
    Job("Slice across y, i16", functools.partial(_slice, (0, 1, 0), 0.3, np.int16)),
    Job("Slice across z, u8", functools.partial(_slice, (0, 0, 1), 0.3, np.uint8)),
    Job("Slice through points, f32", functools.partial(_slice, (0, 0, 1), 0, np.float32)),
    Job("Oblique slice, f32", functools.partial(_slice, (1, 2, 3), 0.3, np.float32)),
    Job("2D contour, f32", functools.partial(_contour, 150, np.float32)),
    Job("2D contour, i16", functools.partial(_contour, 150.5, np.int16)),
    Job("2D contour through points, u8", functools.partial(_contour, 150, np.uint8)),
]
