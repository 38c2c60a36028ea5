"""Reading a large `.vtu`. Tack's time includes its checks, and its repair of inverted cells."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkAppendFilter
from vtkmodules.vtkImagingCore import vtkRTAnalyticSource
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader, vtkXMLUnstructuredGridWriter

import tack.dataset as td
from benchmarks.mesh_jobs import Calls, Job
from benchmarks.problems import Mismatch

_CELLS = 10**6


def _hexahedra(share):
    side = max(round((_CELLS * share) ** (1 / 3)), 2)
    source, append = vtkRTAnalyticSource(), vtkAppendFilter()
    source.SetWholeExtent(0, side, 0, side, 0, side)
    append.SetInputConnection(source.GetOutputPort())
    append.Update()
    grid = append.GetOutput()
    corners = vtk_to_numpy(grid.GetCells().GetConnectivityArray()).reshape(-1, 8)
    corners[:] = corners[:, [0, 1, 3, 2, 4, 5, 7, 6]]  # They were voxels.
    vtk_to_numpy(grid.GetCellTypes())[:] = td.shapes.HEXAHEDRON
    flow = np.cos(0.1 * vtk_to_numpy(grid.GetPoints().GetData()).astype(np.float64))
    (array := numpy_to_vtk(flow, deep=True)).SetName("flow")
    grid.GetPointData().AddArray(array)
    return grid


def _reading(modes, share):
    folder, writer = tempfile.TemporaryDirectory(), vtkXMLUnstructuredGridWriter()

    def path():  # The folder lasts for as long as a call can ask for this.
        return str(Path(folder.name, "mesh.vtu"))

    writer.SetInputData(_hexahedra(share))
    writer.SetFileName(path())
    for mode in modes:
        getattr(writer, mode)()
    writer.SetCompressionLevel(1)
    writer.Write()

    def with_vtk():
        reader = vtkXMLUnstructuredGridReader()
        reader.SetFileName(path())
        reader.Update()
        return reader.GetOutput()

    return Calls(lambda: td.read(path()), with_vtk, _check)


def _check(data, grid):
    pairs = {
        "points": (data.geometry.values, grid.GetPoints().GetData()),
        "cells": (data.topology.connectivity, grid.GetCells().GetConnectivityArray()),
        **{x: (data.fields[x].values, grid.GetPointData().GetArray(x)) for x in ("RTData", "flow")},
    }
    for name, (ours, theirs) in pairs.items():
        if not np.array_equal(ours.numpy(), vtk_to_numpy(theirs)):
            raise Mismatch(f"the {name} differ")


_ENCODINGS = {
    "raw": ["EncodeAppendedDataOff", "SetCompressorTypeToNone"],
    "zlib": ["EncodeAppendedDataOff"],
    "zlib in base64": [],  # As VTK writes by default.
    "zlib inline": ["SetDataModeToBinary"],  # As PyVista does.
    "LZ4": ["EncodeAppendedDataOff", "SetCompressorTypeToLZ4"],
}
JOBS = [
    Job(f"read a .vtu, {x}", partial(_reading, modes), 1 / 1.3) for x, modes in _ENCODINGS.items()
]
