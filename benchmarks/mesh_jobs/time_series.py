"""Statistics over time, and streamlines with the mesh's fields."""

import functools

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.util.vtkAlgorithm import VTKPythonAlgorithmBase
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline as Pipeline
from vtkmodules.vtkFiltersFlowPaths import vtkStreamTracer
from vtkmodules.vtkFiltersGeneral import vtkTemporalStatistics

import tack
import tack.dataset as td
from benchmarks.mesh_jobs import Calls, Job
from benchmarks.problems import Mismatch
from tack.interop.vtk import dataset_to_vtk

TIMES = 8
STEPS, STEP = 200, 0.01


def _flow(side, dtype, time=0.0):
    """A helix about the z axis in the cube from -1 to 1, with two scalar fields."""
    data = td.uniform_grid([side] * 3, [-1] * 3, [2 / (side - 1)] * 3, dtype=dtype)
    x, y, z = data.positions().T
    velocity = tack.array(np.stack([-y, x, 0.1 + time + 0 * z], axis=1), tack.vec3(dtype))
    data.fields["velocity"] = td.Field(td.H1(data), velocity)
    for name, values in (("heat", x * y + np.sin(z + time)), ("pressure", x + y * time)):
        data.fields[name] = td.Field(td.H1(data), tack.array(values, dtype))
    data.time = time
    return data


def _compare(name, ours, theirs):
    if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=0, atol=2e-4):
        raise Mismatch(f"the values of {name} differ from VTK's")


class _Series(VTKPythonAlgorithmBase):
    """It hands out images that are already made, and copies no values."""

    def __init__(self, images):
        super().__init__(0, "", 1, "vtkImageData")
        self.images = images

    def RequestInformation(self, request, inputs, outputs):
        info = outputs.GetInformationObject(0)
        info.Set(Pipeline.TIME_STEPS(), list(range(TIMES)), TIMES)
        info.Set(Pipeline.TIME_RANGE(), (0, TIMES - 1), 2)
        info.Set(Pipeline.WHOLE_EXTENT(), self.images[0].GetExtent(), 6)
        return 1

    def RequestData(self, request, inputs, outputs):
        time = outputs.GetInformationObject(0).Get(Pipeline.UPDATE_TIME_STEP())
        self.GetOutputData(outputs, 0).ShallowCopy(self.images[int(time)])
        return 1


def _statistics(dtype, share):
    steps = [_flow(round(80 * share ** (1 / 3)), dtype, float(time)) for time in range(TIMES)]
    images, names = [dataset_to_vtk(step) for step in steps], list(steps[0].fields)

    def ours():
        running = td.RunningStatistics(names)
        for step in steps:
            result = running.update(step)
        return result

    def theirs():
        source, statistics = _Series(images), vtkTemporalStatistics()
        statistics.SetInputConnection(source.GetOutputPort())
        statistics.Update()
        return statistics.GetOutput()

    def check(result, image):
        suffixes = {"mean": "average", "variance": "stddev", "min": "minimum", "max": "maximum"}
        for name in names:
            for suffix, other in suffixes.items():
                values = vtk_to_numpy(image.GetPointData().GetArray(f"{name}_{other}"))
                found = result.fields[f"{name}_{suffix}"].values.numpy()
                _compare(f"{name}_{suffix}", found, values**2 if other == "stddev" else values)

    return Calls(ours, theirs, check)


def _streamlines(dtype, is_image, share):
    data = _flow(round((100 if is_image else 50) * share ** (1 / 3)), dtype)
    if not is_image:
        data = td.extract_cells(data, np.arange(data.num_cells))
    rng, count = np.random.default_rng(0), round(1000 * share)
    radii, angles = rng.uniform(0.3, 0.9, count), rng.uniform(0, 2 * np.pi, count)
    seeds = np.c_[radii * np.cos(angles), radii * np.sin(angles), rng.uniform(-0.9, 0.2, count)]
    grid, source = dataset_to_vtk(data), vtkPolyData()
    source.SetPoints(dataset_to_vtk(td.point_cloud(seeds, dtype=dtype)).GetPoints())

    def ours():
        fresh = td.DataSet(data.topology, data.geometry, data.fields)  # It has no locator yet.
        return td.streamlines(fresh, "velocity", seeds, STEP, STEPS, step_unit="length")

    def theirs():
        fresh, tracer = grid.NewInstance(), vtkStreamTracer()
        fresh.ShallowCopy(grid)
        tracer.SetInputData(fresh)
        tracer.SetSourceData(source)
        tracer.SetInputArrayToProcess(0, 0, 0, 0, "velocity")
        if not is_image:
            tracer.SetCellLocatorToStaticCellLocator()
        tracer.SetComputeVorticity(False)
        tracer.SetIntegratorTypeToRungeKutta4()
        tracer.SetIntegrationStepUnit(vtkStreamTracer.LENGTH_UNIT)
        tracer.SetInitialIntegrationStep(STEP)
        tracer.SetMaximumPropagation(STEP * STEPS)
        tracer.Update()
        return tracer.GetOutput()

    def check(lines, polydata):
        # Rounding decides whether VTK adds a last, tiny step.
        starts = vtk_to_numpy(polydata.GetLines().GetOffsetsArray())[:-1]
        places = (starts[:, None] + np.arange(STEPS + 1)).ravel()
        ids = vtk_to_numpy(polydata.GetLines().GetConnectivityArray())[places]
        _compare("the points", lines.positions(), vtk_to_numpy(polydata.GetPoints().GetData())[ids])
        for name in data.fields:
            values = vtk_to_numpy(polydata.GetPointData().GetArray(name))
            _compare(name, lines.fields[name].values.numpy(), values[ids])

    return Calls(ours, theirs, check)


JOBS = [
    Job("running statistics, f32", functools.partial(_statistics, tack.f32)),
    Job("running statistics, f64", functools.partial(_statistics, tack.f64)),
    Job("streamlines, f32 image", functools.partial(_streamlines, tack.f32, True)),
    Job("streamlines, f64 hexahedra", functools.partial(_streamlines, tack.f64, False)),
]
