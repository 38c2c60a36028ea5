"""Filters over 500 small blocks. Tack's time includes making every block of the result."""

from functools import partial

import numpy as np
import vtk

import tack.dataset as td
from benchmarks.mesh_jobs import Calls, Job
from benchmarks.problems import compare
from tack.interop.vtk import dataset_to_vtk

_PLANE = (0.3, 0.2, 0.1), (1, 2, 3)
_TURN = np.array([[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1.0]])


def _contour():
    algorithm = vtk.vtkContourFilter(compute_normals=False)
    algorithm.SetValue(0, 150)
    return algorithm


def _transform():
    motion = vtk.vtkTransform()
    motion.SetMatrix(_TURN.ravel())
    return vtk.vtkTransformFilter(transform=motion)


FILTERS = {
    "contour": (lambda data: td.contour(data, "RTData", 150), _contour),
    "slice": (
        lambda data: td.slice_plane(data, *_PLANE),
        lambda: vtk.vtkCutter(cut_function=vtk.vtkPlane(origin=_PLANE[0], normal=_PLANE[1])),
    ),
    "clip": (
        lambda data: td.clip(data, "RTData", 150),
        lambda: vtk.vtkTableBasedClipDataSet(value=150),
    ),
    "threshold": (
        lambda data: td.threshold(data, "RTData", 100, 200),
        lambda: vtk.vtkThreshold(lower_threshold=100, upper_threshold=200),
    ),
    "surface": (td.extract_surface, vtk.vtkGeometryFilter),
    "transform": (lambda data: td.transform(data, _TURN), _transform),
}


def _blocks(kind, share):
    """Of 5 x 5 x 10 cells each."""
    counts = (10, 10, 5) if share == 1 else (4, 4, 2)
    last = np.multiply(counts, (5, 5, 10))
    blocks = td.Collection()
    for k, piece in enumerate(td.split(td.wavelet(np.outer(last, [-1, 1]) // 2), counts)):
        piece.ghosts = piece.global_ids = None
        is_image = kind == "images"
        blocks[str(k)] = piece if is_image else td.extract_cells(piece, range(piece.num_cells))
    return blocks


def _prepare(name, kind, share):
    blocks, theirs = _blocks(kind, share), vtk.vtkMultiBlockDataSet()
    for k, data in enumerate(blocks.values()):
        theirs.SetBlock(k, dataset_to_vtk(data))
        theirs.GetBlock(k).GetPointData().SetActiveScalars("RTData")
    ours, make = FILTERS[name]

    def with_vtk():
        algorithm = make()
        algorithm.SetInputDataObject(theirs)
        algorithm.Update()
        return algorithm.GetOutputDataObject(0)

    def check(results, expected):
        sums = vtk.vtkIntegrateAttributes()
        sums.SetInputDataObject(expected)
        sums.Update()
        table = sums.GetOutput().GetCellData()
        measure = (table.GetArray("Volume") or table.GetArray("Area")).GetValue(0)
        found = sum(td.integrate(data, []).measure for data in results)
        compare(np.array([found / measure]), np.ones(1), f"{name} of {kind}", 1e-3)

    return Calls(lambda: list(ours(blocks).values()), with_vtk, check)


JOBS = [
    Job(f"{name} of 500 {kind}", partial(_prepare, name, kind))
    for kind in ("images", "unstructured blocks")
    for name in FILTERS
]
