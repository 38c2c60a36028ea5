"""threshold, the extract filters and the filters that move points, against VTK's."""

import math

import numpy as np
import pytest
from support.dataset.analysis import assert_close, field, sample, values, with_ids
from support.dataset.meshes import (
    FILES,
    cell_lists,
    flat_mesh,
    mixed_mesh,
    not_on_opencl,
    run_vtk,
    to_vtk,
    vtk_points,
    vtk_values,
    with_fields,
)
from vtkmodules.vtkCommonDataModel import vtkSphere
from vtkmodules.vtkCommonTransforms import vtkTransform
from vtkmodules.vtkFiltersCore import vtkThreshold, vtkThresholdPoints
from vtkmodules.vtkFiltersExtraction import vtkExtractGeometry, vtkExtractGrid
from vtkmodules.vtkFiltersGeneral import vtkTransformFilter, vtkWarpVector
from vtkmodules.vtkImagingCore import vtkExtractVOI

import tack
import tack.dataset as td

pytestmark = pytest.mark.usefixtures("mesh_device")


def vtk_threshold(data, name, on, lower, upper, all_points=True):
    return run_vtk(
        vtkThreshold,
        data,
        InputArrayToProcess=(0, 0, 0, int(on == "cells"), name),
        LowerThreshold=lower,
        UpperThreshold=upper,
        AllScalars=all_points,
    )


def assert_is_subset(part, whole, cells):
    """The cells are those of the whole, on just the points that they use, both in order."""
    np.testing.assert_array_equal(values(part, "cell"), cells)
    points, offsets = values(part, "point"), whole.topology.offsets.numpy()
    is_kept = np.isin(np.arange(whole.num_cells), cells)
    expected = whole.topology.connectivity.numpy()[np.repeat(is_kept, np.diff(offsets))]
    np.testing.assert_array_equal(points[part.topology.connectivity.numpy()], expected)
    np.testing.assert_array_equal(points, np.unique(expected))
    np.testing.assert_array_equal(part.topology.types.numpy(), whole.topology.types.numpy()[cells])
    np.testing.assert_array_equal(np.diff(part.topology.offsets.numpy()), np.diff(offsets)[cells])
    np.testing.assert_array_equal(part.positions(), whole.positions()[points])


def test_the_wavelet_keeps_vtks_cells():
    wavelet = td.wavelet()
    assert td.threshold(wavelet, "RTData", 100, 200).num_cells == 4214
    assert td.threshold(wavelet, "RTData", 100, 200, all_points=False).num_cells == 7088


@not_on_opencl
@pytest.mark.parametrize("name", FILES)
def test_threshold_keeps_vtks_cells_of_a_file(name):
    data = with_ids(sample(name))
    scalars = (each for each in sample(name).fields.values() if each.values.numpy().ndim == 1)
    data.fields["u"] = u = next(scalars)
    lower, upper = np.quantile(u.values.numpy(), [0.3, 0.95]).tolist()
    expected = vtk_values(vtk_threshold(data, "u", u.space.on, lower, upper), "cell", "cells")
    assert 0 < len(expected) < data.num_cells
    assert_is_subset(td.threshold(data, "u", lower, upper), data, expected)


@not_on_opencl
@pytest.mark.parametrize("all_points", [True, False])
@pytest.mark.parametrize("make", [mixed_mesh, lambda: flat_mesh(polygons=True)])
def test_threshold_keeps_vtks_cells_of_a_generated_mesh(make, all_points):
    whole = make()
    data = with_ids(whole)
    data.fields["wave"] = whole.fields["wave"]
    expected = vtk_threshold(data, "wave", "points", -0.2, 1.0, all_points)
    part = td.threshold(data, "wave", -0.2, 1.0, all_points)
    assert_is_subset(part, data, vtk_values(expected, "cell", "cells"))
    assert type(part.topology) is type(data.topology)


@not_on_opencl
@pytest.mark.parametrize(
    ("dtype", "numbers", "lower", "upper"),
    [
        (tack.f32, [0.1, 0.7, math.nan, 0.5], 0.1, 0.7),
        (tack.f32, [0.1, 0.7, 3e38, 0.5], 0.7, 1e300),
        (tack.f32, [0.1, -math.inf, 0.0, 0.5], -math.inf, 0.1),
        (tack.f32, [0.1, 0.3, 0.3000001, 0.0999999], 0.1, 0.3),
        (tack.f64, [0.1, 0.3, 0.3 + 1e-12, 0.1 - 1e-12], 0.1, 0.3),
        (tack.u8, [0, 1, 2, 255], -3, 1.5),
        (tack.u8, [0, 1, 2, 255], 1.5, math.inf),
        (tack.u8, [0, 1, 2, 255], 256, 300),
        (tack.u8, [0, 1, 2, 255], 2, 1),
        (tack.i64, [2**60, 2**60 + 1, 2**60 + 2, 0], 2**60 + 1, 2**60 + 1),
    ],
)
def test_limits_are_rounded_to_floats_and_exact_for_integers(dtype, numbers, lower, upper):
    cloud = with_ids(td.point_cloud(np.zeros((4, 3))))
    u = field(td.H1(cloud), numbers, dtype)
    expected = [k for k, number in enumerate(numbers) if lower <= number <= upper]
    assert values(td.threshold_points(cloud, u, lower, upper), "point").tolist() == expected


@not_on_opencl
def test_an_empty_result_has_its_fields_and_can_be_filtered():
    empty = td.threshold(mixed_mesh(), "wave", 10, 11)
    assert (empty.num_points, empty.num_cells) == (0, 0)
    assert list(empty.fields) == ["linear", "wave", "flow", "index"]
    assert td.threshold(empty, "wave", 0, 1).num_cells == 0
    assert td.extract_surface(empty).num_cells == 0
    assert td.gradients(empty, "flow", at="points").values.numpy().shape == (0, 9)
    assert td.integrate(empty).values["flow"] == (0, 0, 0)


@not_on_opencl
def test_fields_sets_and_descriptions_follow():
    data = mixed_mesh()
    data.origin, data.unit, data.time = (1, 2, 3), "m", 0.5
    data.sets["odd"] = td.Set(data, "cells", range(1, data.num_cells, 2))
    data.fields["corner"] = td.project(data, "wave", td.L2(data))
    part = td.threshold(data, "index", 4, 9, fields=["corner", "wave"])
    assert (list(part.fields), part.origin, part.unit, part.time) == (
        ["corner", "wave"], (1, 2, 3), "m", 0.5,
    )  # fmt: skip
    assert part.sets["odd"].ids.numpy().tolist() == [1, 3, 5]
    corners = values(part, "wave")[part.topology.connectivity.numpy()]
    np.testing.assert_array_equal(values(part, "corner"), corners)


@not_on_opencl
def test_cells_are_extracted_by_ids_by_set_or_by_name():
    data = with_ids(mixed_mesh())
    data.sets["some"] = td.Set(data, "cells", [40, 3, 17])
    for cells in ([40, 3, 17, 3], tack.array([17, 3, 40]), data.sets["some"], "some"):
        assert_is_subset(td.extract_cells(data, cells), data, [3, 17, 40])
    assert td.extract_cells(data, []).num_cells == 0


@not_on_opencl
@pytest.mark.parametrize("inside", [True, False])
@pytest.mark.parametrize("boundary", [True, False])
def test_extract_geometry_keeps_vtks_cells(inside, boundary):
    data, sphere = with_ids(td.wavelet()), vtkSphere()
    sphere.SetCenter(1, 2, 0)
    sphere.SetRadius(6.5)
    expected = run_vtk(
        vtkExtractGeometry,
        data,
        ImplicitFunction=sphere,
        ExtractInside=inside,
        ExtractBoundaryCells=boundary,
    )
    part = td.extract_geometry(data, td.Sphere((1, 2, 0), 6.5), inside, boundary)
    assert_is_subset(part, data, np.sort(vtk_values(expected, "cell", "cells")))


@not_on_opencl
def test_points_become_vertex_cells_with_point_fields_only():
    data = mixed_mesh()
    cloud = td.threshold_points(data, "wave", 0.0, 0.6)
    expected = run_vtk(
        vtkThresholdPoints,
        data,
        InputArrayToProcess=(0, 0, 0, 0, "wave"),
        LowerThreshold=0.0,
        UpperThreshold=0.6,
        ThresholdFunction=vtkThresholdPoints.THRESHOLD_BETWEEN,
    )
    np.testing.assert_array_equal(cloud.positions(), vtk_points(expected))
    assert cell_lists(cloud) == cell_lists(expected)
    assert list(cloud.fields) == ["linear", "wave", "flow"]

    x, plane = data.positions()[:, 0], td.Plane((1, 0, 0), (1, 0, 0))
    assert td.extract_points(data, plane).num_points == data.num_points
    outside = td.extract_points(data, plane, inside=False)
    np.testing.assert_array_equal(outside.positions(), data.positions()[x >= 1])


@not_on_opencl
@pytest.mark.parametrize(
    ("extent", "rate"),
    [
        ((-3, 4, 0, 10, -10, -8), 1),
        ((-9, 4, 1, 30, -10, 8), (2, 3, 1)),
        ((-3, 4, 2, 2, -10, 10), 1),
        ((-3, 4, 0, 0, 10, 10), 1),
    ],
)
def test_an_extent_of_an_image_is_vtks(extent, rate):
    data = with_ids(td.wavelet())
    expected = run_vtk(
        vtkExtractVOI, data, VOI=extent, SampleRate=tuple(np.broadcast_to(rate, 3).tolist())
    )
    block = td.extract_extent(data, extent, rate)
    assert isinstance(block.geometry.values, tack.arrays.UniformCoordinates)
    assert to_vtk(block).GetExtent() == expected.GetExtent()
    np.testing.assert_array_equal(values(block, "point"), vtk_values(expected, "point"))
    np.testing.assert_array_equal(values(block, "cell"), vtk_values(expected, "cell", "cells"))
    assert_close(block.positions(), data.positions()[values(block, "point")])


@not_on_opencl
def test_an_extent_of_another_grid_is_of_its_kind():
    curved = with_ids(sample("office.binary.vtk"))
    expected = run_vtk(vtkExtractGrid, curved, VOI=(1, 9, 2, 8, 0, 19), SampleRate=(2, 2, 2))
    block = td.extract_extent(curved, [(1, 9), (2, 8), (0, 19)], 2)
    assert block.topology.point_dims == (5, 4, 10)
    np.testing.assert_array_equal(block.positions(), vtk_points(expected))

    flat = with_ids(td.rectilinear_grid([0, 1, 3, 7], z=[2, 4, 5]))
    block = td.extract_extent(flat, [(1, 3), (1, 2)])
    assert isinstance(block.geometry.values, tack.arrays.CartesianProduct)
    assert block.positions().tolist() == [[x, 0, z] for z in (4, 5) for x in (1, 3, 7)]
    assert values(block, "cell").tolist() == [4, 5]
    assert td.extract_extent(flat, [(7, 9), (0, 1)]).num_points == 0


def test_warp_moves_points_as_vtk_does():
    data = mixed_mesh()
    expected = run_vtk(
        vtkWarpVector, data, InputArrayToProcess=(0, 0, 0, 0, "flow"), ScaleFactor=0.3
    )
    assert_close(td.warp(data, "flow", 0.3).positions(), vtk_points(expected))
    raised = td.warp(data, (0, 0, 2), 0.5, scale_by="wave")
    assert_close(raised.positions(), data.positions() + np.outer(values(data, "wave"), [0, 0, 1]))
    assert raised.topology is data.topology
    assert dict(raised.fields).keys() == dict(data.fields).keys()


@not_on_opencl
def test_transform_moves_points_as_vtk_does():
    data, move = with_fields(td.uniform_grid((3, 4, 2))), vtkTransform()
    data.origin = (5, 6, 7)
    move.RotateWXYZ(40, 1, 2, 3)
    move.Translate(1, -2, 0.5)
    move.Scale(2, 1, 3)
    matrix = np.array([[move.GetMatrix().GetElement(i, j) for j in range(4)] for i in range(4)])
    expected = vtk_points(run_vtk(vtkTransformFilter, data, Transform=move))
    for given in (matrix, matrix[:3], 2 * matrix):
        moved = td.transform(data, given)
        assert_close(moved.world_positions(), expected)
        assert moved.origin == data.origin


@pytest.mark.parametrize("stretch", [3, -3])
def test_transform_turns_normals_as_vtk_does(stretch):
    data, move = td.surface_normals(td.contour(td.wavelet(3), "RTData", 150)), vtkTransform()
    move.RotateWXYZ(40, 1, 2, 3)
    move.Translate(1, -2, 0.5)
    move.Scale(2, 1, stretch)
    expected = vtk_values(run_vtk(vtkTransformFilter, data, Transform=move), "normals")
    matrix = np.reshape(move.GetMatrix().GetData(), (4, 4))
    for given in (matrix, -2 * matrix):
        assert_close(values(td.transform(data, given), "normals"), expected)


@not_on_opencl
@pytest.mark.parametrize(
    "matrix",
    [[[2, 0, 1, 3], [0, 1, 0, 0], [0, 1, 3, 1], [0.1, 0.2, 0, 2]], np.diag([1, 1, 0, 1])],
    ids=["perspective", "flattening"],
)
def test_a_turned_normal_is_that_of_the_moved_triangle(matrix):
    triangle = td.UnstructuredTopology([td.shapes.TRIANGLE], [0, 3], [0, 1, 2])
    data = td.surface_normals(td.DataSet(triangle, [[1, 0, 0], [0, 1, 0], [0, 0, 1]]))
    moved = td.transform(data, matrix)
    a, b, c = moved.positions()
    normal = np.cross(b - a, c - a) / np.linalg.norm(np.cross(b - a, c - a))
    assert_close(values(moved, "cell_normals"), [normal])
    assert_close(values(moved, "normals"), [normal] * 3)
    assert_close(values(data, "cell_normals"), np.full((1, 3), 3**-0.5))


@not_on_opencl
def test_a_remote_mesh_keeps_its_digits_when_it_turns():
    data = td.point_cloud([[0, 0, 0], [0.001, 0, 0]], origin=(1e7, 0, 0))
    turned = td.transform(data, [[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0]])
    expected = [[0, 1e7, 0], [0, 1e7 + 0.001, 0]]
    np.testing.assert_allclose(turned.world_positions(), expected, rtol=0, atol=1e-8)


@not_on_opencl
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda d: td.threshold(d, "flow", 0, 1), TypeError, "scalars"),
        (lambda d: td.threshold(d, "absent", 0, 1), KeyError, "absent"),
        (lambda d: td.threshold(d, "index", 0, 1, fields="absent"), KeyError, "absent"),
        (lambda d: td.threshold(d, "wave", math.nan, 1), ValueError, "lower cannot be NaN"),
        (lambda d: td.threshold(d, "wave", 0, "1"), TypeError, "upper"),
        (lambda d: td.threshold_points(d, "index", 0, 1), ValueError, "project"),
        (lambda d: td.extract_cells(d, [d.num_cells]), ValueError, "outside"),
        (lambda d: td.extract_cells(d, "absent"), KeyError, "absent"),
        (lambda d: td.extract_cells(d, td.Set(d, "points", [0])), ValueError, "set of cells"),
        (lambda d: td.extract_cells(d, td.Set(flat_mesh(), "cells", [0])), ValueError, "another"),
        (lambda d: td.extract_extent(d, [0, 1] * 3), TypeError, "structured"),
        (lambda d: td.extract_extent(td.wavelet(), [0, 1] * 2), ValueError, "pair"),
        (lambda d: td.extract_extent(td.wavelet(), [1, 0] * 3), ValueError, "reversed"),
        (lambda d: td.extract_extent(td.wavelet(), [0, 1] * 3, 0), ValueError, "rate"),
        (lambda d: td.extract_extent(td.wavelet(), [0, 1.5] * 3), TypeError, "integers"),
        (lambda d: td.warp(d, "wave"), TypeError, "3-vectors"),
        (lambda d: td.warp(d, (0, 1)), ValueError, "direction"),
        (lambda d: td.warp(d, "flow", scale_by="index"), ValueError, "project"),
        (lambda d: td.warp(d, "flow", math.inf), ValueError, "finite"),
        (lambda d: td.transform(d, np.identity(3)), ValueError, "4x4"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(mixed_mesh(2))


@not_on_opencl
def test_vertex_cells_keep_the_width_of_the_ids():
    data = mixed_mesh(2, id_dtype=tack.i64)
    assert td.threshold_points(data, "linear", 0, 3).id_dtype is tack.i64
