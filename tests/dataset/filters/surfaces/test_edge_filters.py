"""extract_edges, feature_edges and surface_normals."""

import numpy as np
import pytest
from support.dataset.meshes import (
    FILES,
    cell_lists,
    flat_mesh,
    from_vtk,
    mesh_of,
    mixed_mesh,
    not_on_opencl,
    read_data,
    run_vtk,
    to_vtk,
    vtk_points,
    vtk_values,
)
from vtkmodules.vtkFiltersCore import vtkExtractEdges, vtkFeatureEdges, vtkPolyDataNormals

import tack
import tack.dataset as td

pytestmark = pytest.mark.usefixtures("device")

# Three triangles on the edge from point 0 to point 1.
FIN = [(5, (0, 1, 2)), (5, (1, 0, 3)), (5, (0, 1, 4))]
FIN_POINTS = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1]]


def host(data, name):
    return data.fields[name].values.numpy()


def hilly(n=6, polygons=False):
    data = flat_mesh(n, polygons)
    data.geometry = data.positions() + np.outer(host(data, "wave"), [0, 0, 0.4])
    return data


def segments(data):
    """The ends of the lines, in an order that does not depend on any numbering."""
    points = data.positions() if isinstance(data, td.DataSet) else vtk_points(data)
    return sorted(sorted(points[list(ids)].tolist()) for _, ids in cell_lists(data))


def check_edges(data):
    lines = td.extract_edges(data)
    oracle = from_vtk(run_vtk(vtkExtractEdges, data, UseAllPoints=True))
    ends = [each.topology.connectivity.numpy().reshape(-1, 2) for each in (lines, oracle)]
    keys = [np.sort(each.astype(np.int64) @ [2**32, 1]) for each in (ends[0], np.sort(ends[1]))]
    assert np.array_equal(*keys)
    assert lines.geometry.values is data.geometry.values
    return lines


def test_edges_are_vtks():
    assert list(check_edges(mixed_mesh()).fields) == ["linear", "wave", "flow"]
    check_edges(td.uniform_grid((4, 3, 2)))


@pytest.mark.parametrize("name", FILES)
@not_on_opencl
def test_edges_of_real_meshes(name):
    check_edges(read_data(name))


@not_on_opencl
def test_lines_are_edges_and_vertices_are_not():
    cells = [(1, (4,)), (3, (1, 0)), (4, (0, 1, 3)), (7, (0, 1, 2))]
    lines = td.extract_edges(mesh_of(cells, FIN_POINTS), fields="wave")
    assert [ids for _, ids in cell_lists(lines)] == [(0, 1), (1, 3), (1, 2), (0, 2)]
    assert td.extract_edges(td.point_cloud(FIN_POINTS)).num_cells == 0


def check_features(data, angle):
    ours = td.feature_edges(data, angle)
    names = "BoundaryEdges", "FeatureEdges", "NonManifoldEdges", "ManifoldEdges"
    for kind, name in zip(td.EdgeKind, names, strict=True):
        flags = {other: other == name for other in names}
        oracle = run_vtk(vtkFeatureEdges, to_vtk(data, polydata=True), FeatureAngle=angle, **flags)
        alone = td.feature_edges(data, angle, *flags.values())
        assert segments(alone) == segments(oracle)
        assert set(host(alone, "kind")) <= {kind}
        assert (host(ours, "kind") == kind).sum() == alone.num_cells * (name != "ManifoldEdges")
    return np.bincount(host(ours, "kind"), minlength=4).tolist()


def test_feature_edges_are_vtks():
    _, boundary, sharp, _ = check_features(hilly(), 20)
    assert boundary == 24 and sharp > 10
    assert (
        check_features(mesh_of([*FIN, (9, (5, 6, 7, 8))], [*FIN_POINTS, *np.eye(4, 3) + 2]), 30)[3]
        == 1
    )


@not_on_opencl
def test_feature_edges_of_other_surfaces():
    check_features(hilly(polygons=True), 15)
    assert td.feature_edges(td.uniform_grid((4, 3))).num_cells == 10
    assert list(td.feature_edges(td.point_cloud([])).fields) == ["kind"]


def test_a_real_surface():
    data = read_data("disk_out_ref_surface.vtp")
    assert check_features(data, 30)[2] > 0
    check_normals(data)


def check_normals(data):
    ours = td.surface_normals(data)
    settings = {"Splitting": False, "ComputeCellNormals": True}
    oracle = run_vtk(vtkPolyDataNormals, to_vtk(data, polydata=True), **settings)
    assert [ids for _, ids in cell_lists(ours)] == [ids for _, ids in cell_lists(oracle)]
    np.testing.assert_allclose(host(ours, "normals"), vtk_values(oracle, "Normals"), atol=1e-5)
    expected = vtk_values(oracle, "Normals", "cells")
    np.testing.assert_allclose(host(ours, "cell_normals"), expected, atol=1e-5)
    return ours


def shuffled(data, copies=2):
    """Separate copies, with about half of the cells turned over."""
    turns, count = np.random.default_rng(1), data.num_points
    cells = [
        (type, tuple(p + copy * count for p in ids[:: turns.choice([1, -1])]))
        for copy in range(copies)
        for type, ids in cell_lists(data)
    ]
    return mesh_of(cells, np.concatenate([data.positions() + 2 * k for k in range(copies)]))


def test_normals_are_vtks():
    data = hilly()
    assert check_normals(data).topology is data.topology
    check_normals(shuffled(data))


@not_on_opencl
def test_corner_values_turn_with_their_cells():
    data = shuffled(hilly(3, polygons=True))
    data.fields["ids"] = td.Field(td.L2(data), data.topology.connectivity)
    result = check_normals(data)
    assert (host(result, "ids") == result.topology.connectivity.numpy()).all()
    assert cell_lists(td.surface_normals(data, consistent=False)) == cell_lists(data)


def test_pixels_and_weights():
    points = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 3], [1, 0, 3], [9, 9, 9]])
    data = mesh_of([(8, (0, 1, 2, 3)), (8, (0, 1, 4, 5)), (3, (0, 1))], points * 1e-15)
    result = td.surface_normals(data, weights="area")
    np.testing.assert_allclose(host(result, "cell_normals"), [[0, 0, 1], [0, 1, 0], [0, 0, 0]])
    np.testing.assert_allclose(host(result, "normals")[0], np.array([0, 3, 1]) / 10**0.5, rtol=1e-6)
    assert host(result, "normals")[6].tolist() == [0, 0, 0]
    assert to_vtk(result).GetPointData().GetNormals().GetName() == "normals"
    assert host(td.surface_normals(td.point_cloud([])), "normals").shape == (0, 3)


def test_refusals():
    band = [(9, (0, 1, 3, 2)), (9, (2, 3, 5, 4)), (9, (4, 5, 0, 1))]
    with pytest.raises(ValueError, match="one-sided"):
        td.surface_normals(mesh_of(band, np.random.default_rng(0).random((6, 3))))
    with pytest.raises(ValueError, match="non-manifold"):
        td.surface_normals(mesh_of(FIN, FIN_POINTS))
    assert td.surface_normals(mesh_of(FIN, FIN_POINTS), consistent=False).dtype is tack.f32
    for filter in td.surface_normals, td.feature_edges:
        with pytest.raises(ValueError, match="extract_surface"):
            filter(td.uniform_grid((2, 2, 2)))
    with pytest.raises(ValueError, match="weights"):
        td.surface_normals(flat_mesh(), weights="angle")
    with pytest.raises(ValueError, match="angle"):
        td.feature_edges(flat_mesh(), np.nan)
