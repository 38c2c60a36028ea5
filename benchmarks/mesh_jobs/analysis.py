"""Derivatives on grids, and of cell data, each against the quickest of VTK's filters for it."""

from functools import partial

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersGeneral import vtkCellDerivatives, vtkGradientFilter
from vtkmodules.vtkImagingGeneral import vtkImageGradient

import tack
import tack.dataset as td
from benchmarks.mesh_jobs import Calls, Job
from benchmarks.problems import Mismatch
from tack.interop.vtk import dataset_to_vtk

TURN = np.array([[0.6, -0.8, 0], [0.48, 0.36, -0.8], [0.64, 0.48, 0.6]])


def image(n, dtype=tack.f32, direction=None):
    return td.uniform_grid((n, n, n), spacing=(1 / n,) * 3, direction=direction, dtype=dtype)


def rectilinear(n):
    ticks = np.linspace(1, 1.2, n) ** 4 - 1
    return td.rectilinear_grid(ticks, ticks, ticks, dtype=tack.f32)


def curvilinear(n):
    grid = image(n)
    positions = grid.positions()
    return td.DataSet(grid.topology, positions + 0.05 * np.sin(3 * np.roll(positions, 1, axis=1)))


def hexahedra(n):
    return td.extract_cells(curvilinear(n), np.arange((n - 1) ** 3))


def image_gradient(grid):
    """This filter is the quickest, but takes only scalars on an image's points."""
    return _run(vtkImageGradient(dimensionality=3), grid).GetPointData().GetScalars()


def gradient_filter(grid):
    algorithm, on_cells = vtkGradientFilter(), grid.GetCellData().HasArray("f")
    algorithm.SetInputArrayToProcess(0, 0, 0, on_cells, "f")
    return _run(algorithm, grid).GetAttributes(on_cells).GetArray("Gradients")


def cell_derivatives(grid):
    cells = _run(vtkCellDerivatives(), grid).GetCellData()
    return cells.GetTensors() if grid.GetPointData().GetVectors() else cells.GetVectors()


def _run(algorithm, grid):
    algorithm.SetInputData(grid)
    algorithm.Update()
    return algorithm.GetOutput()


def _prepare(make, side, ours, theirs, share, *, on="points", element=tack.f32):
    n = max(round(side * share ** (1 / 3)), 12)
    data = make(n)
    places = data.positions() if on == "points" else td.cell_centers(data).values.numpy()
    is_vector = element is tack.vec3(tack.f32)
    waves = 40 * np.sin(np.roll(places, 1, axis=1) + 2 * places)
    values = (
        tack.array(waves, element)
        if is_vector
        else tack.array(125 + waves.sum(axis=1)).astype(element)
    )
    data.fields["f"] = td.Field(td.H1(data) if on == "points" else td.Constant(data), values)
    grid = dataset_to_vtk(data)
    arrays = grid.GetAttributes(on == "cells")
    (arrays.SetActiveVectors if is_vector else arrays.SetActiveScalars)("f")

    def check(field, array):
        """VTK's filters differ among themselves on the boundary, so only the inside counts."""
        side = n if field.space.on == "points" else n - 1
        found, expected = (
            x.reshape(side, side, side, -1)[1:-1, 1:-1, 1:-1]
            for x in (field.values.numpy(), vtk_to_numpy(array))
        )
        if not np.abs(found - expected).max() <= 5e-3 * np.abs(expected).max():
            raise Mismatch("the gradients differ from VTK's")

    return Calls(lambda: ours(data, "f"), lambda: theirs(grid), check)


def _job(label, make, side, ours, theirs, **options):
    return Job(label, partial(_prepare, make, side, ours, theirs, **options))


_POINTS, _CELLS = partial(td.gradients, at="points"), td.gradients
_DIFFERENCES, _VECTORS = td.finite_differences, tack.vec3(tack.f32)
_DOUBLES, _TURNED = partial(image, dtype=tack.f64), partial(image, direction=TURN)

JOBS = [
    _job("Image gradient", image, 160, _POINTS, image_gradient),
    _job("Image gradient, f64", _DOUBLES, 128, _POINTS, image_gradient, element=tack.f64),
    _job("Image gradient, u8", image, 160, _POINTS, image_gradient, element=tack.u8),
    _job("Image gradient, i16 in f64", _DOUBLES, 128, _POINTS, image_gradient, element=tack.i16),
    _job("Image gradient, vectors", image, 112, _POINTS, gradient_filter, element=_VECTORS),
    _job("Image gradient at cells", image, 160, _CELLS, cell_derivatives),
    _job("Image gradient of cell data", image, 128, _CELLS, gradient_filter, on="cells"),
    _job("Turned image gradient", _TURNED, 160, _POINTS, gradient_filter),
    _job("Rectilinear gradient", rectilinear, 160, _POINTS, gradient_filter),
    _job("Gradient of cell data, hexahedra", hexahedra, 48, _CELLS, gradient_filter, on="cells"),
    _job("Finite differences, image", image, 160, _DIFFERENCES, gradient_filter),
    _job("Finite differences, curvilinear", curvilinear, 128, _DIFFERENCES, gradient_filter),
]
