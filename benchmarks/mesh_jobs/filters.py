"""Glyphs, tubes, smoothing, decimation and the other modelling filters."""

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import (
    vtkConnectivityFilter,
    vtkGlyph3D,
    vtkMaskPoints,
    vtkPolyDataConnectivityFilter,
    vtkQuadricDecimation,
    vtkResampleToImage,
    vtkTubeFilter,
    vtkWindowedSincPolyDataFilter,
)
from vtkmodules.vtkFiltersGeneral import vtkShrinkFilter
from vtkmodules.vtkFiltersSources import vtkSphereSource
from vtkmodules.vtkFiltersVerdict import vtkCellQuality

import tack
import tack.dataset as td
from benchmarks.mesh_jobs import Calls, Job
from benchmarks.problems import Mismatch
from tack.interop.vtk import dataset_to_vtk, vtk_to_dataset

# --- Inputs ---


def _wavelet(extent, share):
    return td.wavelet(max(round(extent * share ** (1 / 3)), 8))


def _surface(extent, share):
    return td.contour(_wavelet(extent, share), "RTData", 150)


def _hexahedra(extent, share):
    cells = td.threshold(_wavelet(extent, share), "RTData", -np.inf, np.inf)
    return td.warp(cells, (0.002, 0.001, 0.003), scale_by="RTData")


def _tetrahedra(extent, share):
    return td.tetrahedralize(_hexahedra(extent * 0.55, share))


def _cloud(count, share):
    random = np.random.default_rng(0)
    points, flow = random.standard_normal((2, max(int(count * share), 10), 3), np.float32)
    return td.point_cloud(points, {"flow": flow, "heat": points[:, 0].copy()})


def _helices(count, share):
    count, turn = max(int(count * share), 2), np.linspace(0, 12, 200)
    radii = np.linspace(1, 2, count)[:, None]
    points = np.stack([radii * np.cos(turn), radii * np.sin(turn), radii * turn / 4], axis=-1)
    lines = td.PolylineTopology(np.arange(count + 1) * len(turn), np.arange(count * len(turn)))
    data = td.DataSet(lines, points.reshape(-1, 3), dtype=tack.f32)
    data.fields["turn"] = td.Field(td.H1(data), tack.array(np.tile(turn, count), tack.f32))
    return data


# --- Checks ---


def _agree(what, ours, theirs, tolerance):
    if np.shape(ours) != np.shape(theirs) or not np.allclose(ours, theirs, 0, tolerance):
        raise Mismatch(f"the {what} differ from VTK's")


def _same_points(ours, theirs):
    _agree("points", ours.world_positions(), vtk_to_numpy(theirs.GetPoints().GetData()), 1e-3)


def _same_size(ours, theirs):
    _agree("numbers of cells", ours.num_cells, theirs.GetNumberOfCells(), 0)


def _same_surface(ours, theirs):
    _agree("numbers of triangles", ours.num_cells, theirs.GetNumberOfCells(), 2)
    areas = [td.cell_quality(x, "area").values.sum() for x in (ours, vtk_to_dataset(theirs))]
    _agree("areas", areas[0] / areas[1], 1, 0.02)


def _same_image(ours, theirs):
    arrays = theirs.GetPointData()
    valid = vtk_to_numpy(arrays.GetArray("vtkValidPointMask")) > 0
    found = ours.fields["valid"].values.numpy() > 0
    _agree("valid points", np.mean(valid != found), 0, 0.005)
    values = ours.fields["RTData"].values.numpy(), vtk_to_numpy(arrays.GetArray("RTData"))
    _agree("values", *(each[valid & found] for each in values), 0.5)


def _same_quality(ours, theirs):
    expected = vtk_to_numpy(theirs.GetCellData().GetArray("CellQuality"))
    _agree("qualities", ours.values.numpy(), expected, 1e-3)


# --- Jobs ---


def _job(label, make, size, ours, theirs, check, *, polydata=True):
    """`theirs` makes a filter of VTK's."""

    def prepare(share):
        data = make(size, share)
        grid = dataset_to_vtk(data, polydata=polydata)
        grid.GetPointData().SetActiveVectors("flow")

        def with_tack():
            data._kept.clear()
            data.topology._kept.clear()
            return ours(data)

        def with_vtk():
            fresh = grid.NewInstance()  # It has none of the links that an earlier call built.
            fresh.ShallowCopy(grid)
            algorithm = theirs()
            algorithm.SetInputDataObject(fresh)
            algorithm.Update()
            return algorithm.GetOutputDataObject(0)

        return Calls(with_tack, with_vtk, check)

    return Job(label, prepare)


def _ball():
    return vtkSphereSource().update().output


def _vtk_glyphs():
    algorithm = vtkGlyph3D(scale_factor=0.1)
    algorithm.SetSourceData(_ball())
    algorithm.SetScaleModeToScaleByVector()
    return algorithm


def _vtk_largest(kind):
    algorithm = kind()
    algorithm.SetExtractionModeToLargestRegion()
    return algorithm


def _quality(shape, make, measure):
    def theirs():
        algorithm = vtkCellQuality()
        getattr(algorithm, "SetQualityMeasureTo" + measure.title().replace("_", ""))()
        return algorithm

    return _job(
        f"{measure} of {shape}", make, 35, lambda data: td.cell_quality(data, measure), theirs,
        _same_quality, polydata=False,
    )  # fmt: skip


def _decimation(reduction):
    return _job(
        f"decimate by {reduction}", _surface, 40, lambda data: td.decimate(data, reduction),
        lambda: vtkQuadricDecimation(target_reduction=reduction, map_point_data=True),
        _same_surface,
    )  # fmt: skip


def _voxels(shape, make, extent, count):
    return _job(
        f"voxelize {shape}", make, extent, lambda data: td.voxelize(data, count),
        lambda: vtkResampleToImage(sampling_dimensions=(count,) * 3), _same_image, polydata=False,
    )  # fmt: skip


JOBS = [
    _job("glyphs", _cloud, 20_000, lambda data: td.glyphs(data, _ball(), "flow", "flow", 0.1),
         _vtk_glyphs, _same_points),
    _job("tubes", _helices, 600, lambda data: td.tubes(data, 0.01),
         lambda: vtkTubeFilter(radius=0.01, number_of_sides=8), _same_points),
    _job("shrink", _hexahedra, 25, td.shrink, vtkShrinkFilter, _same_points, polydata=False),
    _job("smooth", _surface, 70, td.smooth, vtkWindowedSincPolyDataFilter, _same_points),
    _decimation(0.5),
    _decimation(0.9),
    _voxels("hexahedra", _hexahedra, 20, 64),
    _voxels("tetrahedra", _tetrahedra, 30, 64),
    _voxels("few tetrahedra", _tetrahedra, 10, 80),
    _voxels("an image", _wavelet, 30, 64),
    _job("largest region of a surface", _surface, 70, td.largest_region,
         lambda: _vtk_largest(vtkPolyDataConnectivityFilter), _same_size),
    _job("largest region of hexahedra", _hexahedra, 25, td.largest_region,
         lambda: _vtk_largest(vtkConnectivityFilter), _same_size, polydata=False),
    _quality("hexahedra", _hexahedra, "scaled_jacobian"),
    _quality("tetrahedra", _tetrahedra, "aspect_ratio"),
    _job("mask points", _cloud, 2_000_000, lambda data: td.mask_points(data, 2),
         lambda: vtkMaskPoints(on_ratio=2), _same_points),
]  # fmt: skip
