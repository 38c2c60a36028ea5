"""Shrunken cells, the largest region, every so many points, and an image of the fields."""

import numpy as np
import pytest
from support.dataset.meshes import (
    cell_lists,
    flat_mesh,
    mesh_of,
    not_on_opencl,
    run_vtk,
    solid_mesh,
    to_vtk,
    vtk_points,
    vtk_values,
)
from vtkmodules.vtkFiltersCore import vtkConnectivityFilter, vtkMaskPoints, vtkResampleToImage
from vtkmodules.vtkFiltersGeneral import vtkShrinkFilter

import tack
import tack.dataset as td
from tack.dataset import shapes

pytestmark = pytest.mark.usefixtures("mesh_device")


@pytest.mark.parametrize("polygons", [True, pytest.param(False, marks=not_on_opencl)])
def test_shrink_agrees_with_vtk(polygons):
    data = flat_mesh(polygons=polygons)
    data.fields["wave"].roles = frozenset(["scalars"])
    result, expected = td.shrink(data, 0.8), run_vtk(vtkShrinkFilter, data, ShrinkFactor=0.8)
    np.testing.assert_allclose(result.positions(), vtk_points(expected), atol=1e-6)
    assert cell_lists(result) == cell_lists(expected)
    assert (result.fields["wave"].values.numpy() == vtk_values(expected, "wave")).all()
    assert (result.fields["index"].values.numpy() == np.arange(data.num_cells)).all()
    assert result.fields["wave"].roles == {"scalars"}


@not_on_opencl
def test_shrink_leaves_out_the_hidden_cells_of_a_grid():
    data = td.uniform_grid((4, 2, 2))
    data.ghosts = td.Ghosts(cells=[0, 32, 1])
    result = td.shrink(data)
    assert result.bounds == (0.25, 2.75, 0.25, 0.75, 0.25, 0.75)
    assert result.ghosts.points.numpy().tolist() == [0] * 8 + [1] * 8
    with pytest.raises(ValueError, match="factor must be from 0 to 1"):
        td.shrink(data, 2)


def test_the_largest_region_is_that_of_vtk():
    random = np.random.default_rng(3)
    data = mesh_of(
        [(shapes.LINE, ends) for ends in random.integers(0, 500, (300, 2))], random.random((500, 3))
    )
    algorithm = vtkConnectivityFilter()
    algorithm.SetExtractionModeToLargestRegion()
    expected, result = run_vtk(algorithm, data), td.largest_region(data)
    assert 10 < result.num_cells < 290
    assert (result.fields["index"].values.numpy() == vtk_values(expected, "index", "cells")).all()
    assert result.num_points == len({p for _, ids in cell_lists(expected) for p in ids})


@not_on_opencl
def test_hidden_cells_part_regions_and_the_first_of_equals_wins():
    data = mesh_of([(shapes.LINE, (k, k + 1)) for k in range(7)], np.eye(8, 3))
    data.ghosts = td.Ghosts(cells=[0, 32, 0, 0, 32, 0, 0])
    assert td.largest_region(data).fields["index"].values.numpy().tolist() == [2, 3]
    assert td.largest_region(mesh_of([], np.eye(3))).num_points == 0


@pytest.mark.parametrize("stride", [1, 4, 5])
def test_mask_points_agrees_with_vtk(stride):
    data = flat_mesh()
    result, expected = td.mask_points(data, stride), run_vtk(vtkMaskPoints, data, OnRatio=stride)
    assert (result.positions() == vtk_points(expected)).all()
    assert (result.fields["flow"].values.numpy() == vtk_values(expected, "flow")).all()
    assert cell_lists(result) == [(shapes.VERTEX, (p,)) for p in range(result.num_points)]


@not_on_opencl
def test_mask_points_at_the_limits():
    data = td.uniform_grid((6,))
    assert td.mask_points(data, 10**30).positions().tolist() == [[0, 0, 0]]
    assert td.mask_points(td.uniform_grid((0,)), 2).num_points == 0
    data.ghosts = td.Ghosts(points=[0, 0, 2, 0, 0, 0])
    assert td.mask_points(data, 2).positions()[:, 0].tolist() == [0, 4]
    with pytest.raises(ValueError, match="stride must be at least 1"):
        td.mask_points(data, 0)


def test_voxelize_agrees_with_vtk():
    cube = solid_mesh(shapes.Tetra)
    sheared = cube.positions() @ np.array([[1, 0, 0], [0, 1, 0], [0.5, 0, 2]], "f4")
    data = td.DataSet(cube.topology, sheared, {"wave": cube.fields["wave"]})
    algorithm = vtkResampleToImage(sampling_dimensions=(7, 5, 4))
    algorithm.SetInputDataObject(to_vtk(data))
    algorithm.Update()
    expected, result = algorithm.GetOutput(), td.voxelize(data, (7, 5, 4))
    assert result.topology.point_dims == (7, 5, 4)
    np.testing.assert_allclose(result.bounds, expected.GetBounds(), atol=1e-5)
    for ours, theirs in [
        (result.fields["valid"].values, vtk_values(expected, "vtkValidPointMask")),
        (result.fields["wave"].values, vtk_values(expected, "wave")),
        (result.ghosts.points, vtk_values(expected, "vtkGhostType")),
        (result.ghosts.cells, vtk_values(expected, "vtkGhostType", "cells")),
    ]:
        np.testing.assert_allclose(ours.numpy(), theirs, atol=1e-4)


@not_on_opencl
def test_a_flat_image_far_from_zero_is_voxelized_in_its_plane():
    data = td.uniform_grid((2, 2))
    data.origin = 1e9, 0, 5
    data.fields["x"] = td.Field(td.H1(data), tack.array([0.0, 1.0, 0.0, 1.0]))
    result = td.voxelize(data, 5)
    assert (result.topology.point_dims, result.bounds) == ((5, 5), data.bounds)
    assert result.fields["x"].values.numpy().tolist() == [0, 0.25, 0.5, 0.75, 1] * 5
    assert result.ghosts is None
    assert td.voxelize(td.uniform_grid((0,)), 5).num_points == 0
    with pytest.raises(ValueError, match="dims must be one or three counts"):
        td.voxelize(data, (4, 0, 4))
