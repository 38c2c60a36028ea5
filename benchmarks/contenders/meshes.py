"""Six mesh filters in Tack and in VTK, on the same values, f32 or f64, and 32-bit ids.

Each call starts from a new dataset over the same arrays, so nothing found by an earlier call helps.
Outputs carry the field, and no normals.
"""

import ctypes
import importlib
import re
import time
import timeit
from pathlib import Path

import numpy as np

import tack
from benchmarks.contenders.base import Contender
from tack.backends.cpu.cores import usable_cores

LEVEL, LOWER, UPPER = 150.0, 100.0, 200.0
_COMPARED = 100_003  # At most so many gradients, evenly spaced.


def wavelet(n):
    """The function of vtkRTAnalyticSource at n points to a side, x fastest."""
    x = np.linspace(0.5, -0.5, n, dtype=np.float32)
    y, z = x[:, None], x[:, None, None]
    values = 255 * np.exp(-2 * x * x) * np.exp(-2 * y * y) * np.exp(-2 * z * z)
    values += 10 * np.sin(60 * x) + 18 * np.sin(30 * y)
    values += 5 * np.cos(40 * z)
    return values.reshape(-1)


def hexahedra(n):
    """The positions and the connectivity of the same points, as an unstructured mesh."""
    positions = np.ascontiguousarray(np.indices((n, n, n), np.float32).reshape(3, -1)[::-1].T)
    first = np.arange(n**3, dtype=np.int32).reshape(n, n, n)[:-1, :-1, :-1].reshape(-1, 1)
    square = np.array([0, 1, n + 1, n], np.int32)
    return positions, (first + np.concatenate([square, square + n * n])).reshape(-1)


def _sample(gradients):
    return gradients[:: -(-len(gradients) // _COMPARED)].astype(np.float64)


def _resident_bytes(line):
    return 1024 * int(re.search(rf"{line}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


class _Library(Contender):
    """Has a method for each filter, which takes what `image` or `mesh` makes."""

    _loaded = None

    def prepare(self, name, n, dtype="float32"):
        source = self.image if name == "image_contour" else self.mesh
        if self._loaded != (source, n, dtype):
            self._loaded, self._new_dataset = (source, n, dtype), source(n, dtype)
        self._call = lambda: getattr(self, name)(self._new_dataset())
        self._timer, self._count = timeit.Timer(self._call), 1

    def solve(self, name, n, dtype="float32"):
        """Some gradients, or else the output's measure and the mean of the field over it."""
        self.prepare(name, n, dtype)
        result = self._call()
        return _sample(self.download(result)) if name == "gradients" else self.integrals(result)

    def first_seconds(self, name, n):
        self.prepare(name, n)
        started = time.perf_counter()
        self._call()
        self.synchronize()
        return time.perf_counter() - started

    def extra_bytes(self):
        """How far a call raises the resident memory, with its result. None without glibc."""
        trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        if trim is None:
            return None
        trim(0)  # Or the call would reuse pages that earlier ones left resident.
        try:
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        except OSError:
            return None
        before = _resident_bytes("VmRSS")
        result = self._call()
        peak = _resident_bytes("VmHWM")
        del result
        return peak - before


class Tack(_Library):
    def __init__(self, device):
        super().__init__(device)
        self.td = importlib.import_module("tack.dataset")
        tack.set_default_device(device)

    def synchronize(self):
        tack.sync()

    def _with_field(self, data, values):
        data.fields["f"] = self.td.Field(self.td.H1(data), values)
        return data

    def image(self, n, dtype):
        values = tack.array(wavelet(n).astype(dtype))
        return lambda: self._with_field(self.td.uniform_grid((n, n, n), dtype=values.dtype), values)

    def mesh(self, n, dtype):
        td, cells = self.td, (n - 1) ** 3
        positions, connectivity = hexahedra(n)
        types = np.full(cells, td.shapes.HEXAHEDRON, np.uint8)
        offsets = np.arange(0, 8 * cells + 1, 8, np.int32)
        arrays = [tack.array(each) for each in (types, offsets, connectivity)]
        values = tack.array(wavelet(n).astype(dtype))
        points = tack.array(positions.astype(dtype), tack.vec3(values.dtype))

        def new_dataset():
            topology = td.UnstructuredTopology(*arrays, num_points=n**3)
            return self._with_field(td.DataSet(topology, points, dtype=values.dtype), values)

        return new_dataset

    def download(self, field):
        return field.values.numpy()

    def integrals(self, data):
        found = self.td.integrate(data)
        return np.array([found.measure, found.values["f"] / found.measure])

    def image_contour(self, data):
        return self.td.contour(data, "f", LEVEL)

    contour = image_contour

    def threshold(self, data):
        return self.td.threshold(data, "f", LOWER, UPPER)

    def clip(self, data):
        return self.td.clip(data, "f", LEVEL)

    def surface(self, data):
        return self.td.extract_surface(data)

    def gradients(self, data):
        return self.td.gradients(data, "f")


class Vtk(_Library):
    """Always on the CPU, with a thread for each core."""

    def __init__(self, device):
        super().__init__(device)
        self.vtk = importlib.import_module("vtk")
        self.arrays = importlib.import_module("vtkmodules.util.numpy_support")
        if not self.vtk.vtkSMPTools.SetBackend("STDThread"):
            raise RuntimeError("this VTK has no STDThread back end")
        self.vtk.vtkSMPTools.Initialize(usable_cores())

    def upload(self, array):
        return self.arrays.numpy_to_vtk(array, deep=True)

    def _copier(self, data, n, dtype):
        values = self.upload(wavelet(n).astype(dtype))
        values.SetName("f")
        data.GetPointData().SetScalars(values)

        def new_dataset():
            copy = data.NewInstance()
            copy.ShallowCopy(data)
            return copy

        return new_dataset

    def image(self, n, dtype):
        return self._copier(self.vtk.vtkImageData(dimensions=(n, n, n)), n, dtype)

    def mesh(self, n, dtype):
        vtk = self.vtk
        positions, connectivity = hexahedra(n)
        grid, cells = vtk.vtkUnstructuredGrid(), vtk.vtkCellArray()
        grid.SetPoints(vtk.vtkPoints(data=self.upload(positions.astype(dtype))))
        ids = self.arrays.numpy_to_vtk(connectivity, True, vtk.VTK_TYPE_INT32)
        cells.SetData(8, ids)
        grid.SetCells(vtk.VTK_HEXAHEDRON, cells)
        return self._copier(grid, n, dtype)

    def download(self, data):
        return self.arrays.vtk_to_numpy(data.GetCellData().GetVectors())

    def integrals(self, data):
        found = self._run(self.vtk.vtkIntegrateAttributes(), data)
        sums = found.GetCellData()
        measure = (sums.GetArray("Volume") or sums.GetArray("Area")).GetValue(0)
        return np.array([measure, found.GetPointData().GetArray("f").GetValue(0) / measure])

    def _run(self, algorithm, data):
        algorithm.SetInputData(data)
        algorithm.Update()
        return algorithm.GetOutput()

    def image_contour(self, data):
        algorithm = self.vtk.vtkFlyingEdges3D(compute_normals=False, compute_scalars=True)
        algorithm.SetValue(0, LEVEL)
        return self._run(algorithm, data)

    def contour(self, data):
        algorithm = self.vtk.vtkContour3DLinearGrid(
            merge_points=True, interpolate_attributes=True, compute_scalars=True
        )
        algorithm.SetValue(0, LEVEL)
        return self._run(algorithm, data)

    def threshold(self, data):
        algorithm = self.vtk.vtkThreshold(lower_threshold=LOWER, upper_threshold=UPPER)
        return self._run(algorithm, data)

    def clip(self, data):
        return self._run(self.vtk.vtkTableBasedClipDataSet(value=LEVEL), data)

    def surface(self, data):
        return self._run(self.vtk.vtkGeometryFilter(), data)

    def gradients(self, data):
        algorithm = self.vtk.vtkCellDerivatives()
        algorithm.SetVectorModeToComputeGradient()
        algorithm.SetTensorModeToPassTensors()
        return self._run(algorithm, data)
