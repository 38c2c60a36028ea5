"""merge_points and connected_components."""

import numpy as np
import pytest
from support.dataset.meshes import (
    FILES,
    cell_lists,
    flat_mesh,
    mesh_of,
    mixed_mesh,
    not_on_opencl,
    read_data,
    run_vtk,
    vtk_points,
    vtk_values,
)
from vtkmodules.vtkFiltersCore import (
    vtkAppendFilter,
    vtkConnectivityFilter,
    vtkStaticCleanUnstructuredGrid,
)

import tack
import tack.dataset as td

pytestmark = pytest.mark.usefixtures("device")


def host(data, name):
    return data.fields[name].values.numpy()


def exploded(data, noise=0.0):
    """Each cell has points of its own."""
    ids, offsets = data.topology.connectivity.numpy(), data.topology.offsets.numpy()
    points = data.positions()[ids] + np.random.default_rng(0).uniform(-noise, noise, (len(ids), 3))
    spans = zip(cell_lists(data), offsets, offsets[1:], strict=False)
    return mesh_of([(type, range(start, end)) for (type, _), start, end in spans], points)


def check_merge(data):
    ours = td.merge_points(data)
    oracle = run_vtk(vtkStaticCleanUnstructuredGrid, data, RemoveUnusedPoints=False)
    assert np.array_equal(ours.positions(), vtk_points(oracle))
    assert cell_lists(ours) == cell_lists(oracle)
    return ours, oracle


def test_merging_is_vtks():
    whole = mixed_mesh()
    ours, oracle = check_merge(exploded(whole))
    assert ours.num_points == whole.num_points
    assert (host(ours, "flow") == vtk_values(oracle, "flow")).all()
    assert cell_lists(td.merge_points(exploded(whole, 1e-4), 1e-3)) == cell_lists(ours)


@pytest.mark.parametrize(("name", "merged"), [("post.vtk", 88), ("AngularSector.vtk", 1014)])
def test_merging_real_meshes(name, merged):
    data = read_data(name)
    assert check_merge(data)[0].num_points == data.num_points - merged


def lowest_linked(links):
    """For each node of a graph, given as a matrix, the lowest that it can reach."""
    labels, before = np.arange(len(links)), None
    while not np.array_equal(labels, before):
        labels, before = np.where(links, labels, len(links)).min(axis=1), labels
    return labels


@pytest.mark.parametrize(("tolerance", "shift"), [(0.06, -0.5), (1e-30, 0), (0.05, 4096), (9, 0)])
def test_a_tolerance_joins_chains_of_near_points(tolerance, shift):
    cloud = td.point_cloud(np.random.default_rng(2).random((600, 3)) + shift)
    points = cloud.positions().astype(np.float64)
    survivors = lowest_linked(np.linalg.norm(points - points[:, None], axis=2) <= tolerance)
    merged = td.merge_points(cloud, tolerance)
    assert merged.num_points == len(set(survivors))
    assert (merged.positions()[merged.topology.connectivity.numpy()] == points[survivors]).all()


@pytest.mark.parametrize("tolerance", [0, 0.1])
@not_on_opencl
def test_merging_odd_points(tolerance):
    x = [0.0, np.nan, -0.0, np.nan, np.inf, np.inf, 1.0]
    cloud = td.point_cloud(np.stack([x, [0] * 7, [0] * 7], axis=1), dtype=tack.f64)
    ids = td.merge_points(cloud, tolerance).topology.connectivity.numpy()
    assert ids.tolist() == [0, 1, 0, 2, 3, 3, 4]
    assert td.merge_points(td.point_cloud([]), tolerance).num_points == 0


@not_on_opencl
def test_merging_keeps_the_kind_of_cell():
    assert isinstance(td.merge_points(flat_mesh(polygons=True)).topology, td.PolygonalTopology)
    folded = td.merge_points(td.rectilinear_grid([0, 1, 0]))
    assert cell_lists(folded) == [(3, (0, 1)), (3, (1, 0))]
    with pytest.raises(ValueError, match="tolerance"):
        td.merge_points(folded, -1)


def check_regions(data):
    """VTK also numbers regions by their lowest cells, unless asked to go by size."""
    ours = td.connected_components(data)
    grid = run_vtk(vtkAppendFilter, data)
    oracle = run_vtk(vtkConnectivityFilter, grid, ExtractionMode=5, ColorRegions=True)
    regions = host(ours, "region")
    assert (regions == vtk_values(oracle, "RegionId", "cells")).all()
    expected = np.full(data.num_points, -1)
    topology = data.topology
    expected[topology.connectivity.numpy()] = np.repeat(regions, np.diff(topology.offsets.numpy()))
    assert (host(ours, "point_region") == expected).all()
    return regions.max() + 1


def test_regions_are_vtks():
    random, whole = np.random.default_rng(3), mixed_mesh(6)
    cells = cell_lists(whole)
    some = [cells[k] for k in random.permutation(len(cells))[:40]]
    assert check_regions(mesh_of(some, whole.positions())) > 3
    count = 40_000  # Enough for threads to join at once, and near the size at which all would.
    ends = random.integers(0, count, count + count // 5)
    graph = td.PolylineTopology(np.arange(0, len(ends) + 1, 2), ends, count)
    assert check_regions(td.DataSet(graph, random.random((count, 3)))) > 1000


@pytest.mark.parametrize("name", FILES)
@not_on_opencl
def test_regions_of_real_meshes(name):
    check_regions(read_data(name))


def test_no_cells_make_no_regions():
    data = td.DataSet(td.UnstructuredTopology([], [0], [], 2), np.eye(2, 3))
    assert host(td.connected_components(data), "point_region").tolist() == [-1, -1]
