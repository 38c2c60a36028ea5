"""Field expressions, against vtkArrayCalculator and vtkGradientFilter."""

from functools import partial

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkArrayCalculator
from vtkmodules.vtkFiltersGeneral import vtkCellDerivatives, vtkGradientFilter

import tack
import tack.dataset as td
import tack.expr as fx
from benchmarks.mesh_jobs import Calls, Job
from benchmarks.problems import compare
from tack.interop.vtk import dataset_to_vtk


def _flow(points, share, dtype, is_unstructured=False):
    side = max(3, round((points * share) ** (1 / 3)))
    data = td.uniform_grid((side,) * 3, spacing=(1 / side,) * 3, dtype=dtype)
    if is_unstructured:
        data = td.extract_cells(data, np.arange(data.num_cells))
    x, y, z = data.positions().T
    velocity = np.stack([np.sin(3 * y) + z, np.cos(2 * z) * x, x * y + 0.5], axis=1)
    data.fields["v"] = td.Field(td.H1(data), tack.array(velocity, tack.vec3(dtype)))
    data.fields["p"] = td.Field(td.H1(data), tack.array(1 + x + y * z, dtype))
    grid = dataset_to_vtk(data)
    grid.GetPointData().SetActiveVectors("v")
    return data, grid


def _output(algorithm, grid):
    algorithm.SetInputData(grid)
    algorithm.Update()
    return algorithm.GetOutput()


def _check(ours, theirs):
    compare(ours.values.numpy(), vtk_to_numpy(theirs), "an expression", 1e-4)


def _calculator(text, dtype, share):
    data, grid = _flow(3e6, share, dtype)

    def calculate():
        calculator = vtkArrayCalculator()
        calculator.AddScalarArrayName("p")
        calculator.AddVectorArrayName("v")
        if "coords" in text:
            calculator.AddCoordinateVectorVariable("coords")
        calculator.SetFunction(text)
        calculator.SetResultArrayType(grid.GetPointData().GetArray("p").GetDataType())
        return _output(calculator, grid).GetPointData().GetArray("resultArray")

    return Calls(lambda: fx.evaluate(text, data, "points"), calculate, _check)


def _vorticity(share):
    data, grid = _flow(5e5, share, tack.f32, is_unstructured=True)

    def differentiate():
        derivatives = vtkCellDerivatives()
        derivatives.SetVectorModeToComputeVorticity()
        derivatives.SetTensorModeToPassTensors()
        return _output(derivatives, grid).GetCellData().GetArray("Vorticity")

    return Calls(lambda: fx.evaluate("curl(v)", data), differentiate, _check)


def _vorticity_at_points(share):
    data, grid = _flow(1e5, share, tack.f32, is_unstructured=True)

    def differentiate():
        gradients = vtkGradientFilter()
        gradients.SetInputScalars(0, "v")
        gradients.ComputeGradientOff()
        gradients.ComputeVorticityOn()
        return _output(gradients, grid).GetPointData().GetArray("Vorticity")

    return Calls(
        lambda: fx.evaluate("curl(v)", data, "points", project=True), differentiate, _check
    )


JOBS = [
    Job("total pressure", partial(_calculator, "p + 0.5*1.2*mag(v)^2", tack.f32)),
    Job("total pressure, f64", partial(_calculator, "p + 0.5*1.2*mag(v)^2", tack.f64)),
    Job("sines and powers", partial(_calculator, "sin(p)*exp(-p) + p^1.4", tack.f32)),
    Job("angular momentum", partial(_calculator, "p*cross(coords, v)", tack.f32)),
    Job("vorticity in hexahedra", _vorticity),
    Job("vorticity at their points", _vorticity_at_points),
]
