"""extract_surface and boundary_faces, against vtkGeometryFilter."""

import itertools

import numpy as np
import pytest
from support.dataset.analysis import assert_close, field, sample, values, with_ids
from support.dataset.meshes import (
    FILES,
    SOLIDS,
    cell_lists,
    flat_mesh,
    mesh_of,
    mixed_mesh,
    not_on_opencl,
    run_vtk,
    solid_mesh,
    vtk_values,
)
from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter

import tack
import tack.dataset as td
from tack.dataset import shapes

pytestmark = pytest.mark.usefixtures("mesh_device")


def faces_of(surface, points, cells):
    """Each face's cell and its points in the input, in no particular order."""
    pairs = zip(cells.tolist(), cell_lists(surface), strict=True)
    return sorted((cell, sorted(points[list(ids)].tolist())) for cell, (_, ids) in pairs)


def assert_is_vtks_surface(data):
    data = with_ids(data)
    ours, theirs = td.extract_surface(data), run_vtk(vtkGeometryFilter, data)
    points, cells = values(ours, "point"), values(ours, "cell")
    expected = faces_of(theirs, vtk_values(theirs, "point"), vtk_values(theirs, "cell", "cells"))
    assert faces_of(ours, points, cells) == expected
    assert points.tolist() == sorted({p for _, ids in expected for p in ids})
    assert (np.diff(cells) >= 0).all()
    np.testing.assert_array_equal(ours.positions(), data.positions()[points])
    return ours


def enclosed_volume(surface):
    p = surface.positions().astype(np.float64)
    fans = ((ids[0], *pair) for _, ids in cell_lists(surface) for pair in itertools.pairwise(ids))
    return np.linalg.det(p[np.array(list(fans))]).sum() / 6


def test_the_wavelet_has_vtks_counts():
    surface = td.extract_surface(td.wavelet())
    assert (surface.num_cells, surface.num_points) == (2400, 2402)
    assert surface.topology.shapes == (shapes.Quad,)
    assert enclosed_volume(surface) == pytest.approx(8000)


@not_on_opencl
@pytest.mark.parametrize("name", FILES)
def test_the_surface_of_a_file_is_vtks(name):
    assert_is_vtks_surface(sample(name))


@not_on_opencl
def test_the_surface_of_a_mixed_mesh_is_vtks():
    assert enclosed_volume(assert_is_vtks_surface(mixed_mesh(4))) == pytest.approx(1)


@pytest.mark.parametrize("shape", [SOLIDS[0], SOLIDS[2]])
def test_sides_are_matched_however_the_points_are_numbered(shape):
    data, random = solid_mesh(shape, 7), np.random.default_rng(1)
    order = random.permutation(data.num_points)
    cells = [(type, order[list(ids)]) for type, ids in cell_lists(data) if random.random() < 0.8]
    assert_is_vtks_surface(mesh_of(cells, data.positions()[np.argsort(order)]))


@not_on_opencl
def test_a_point_may_be_in_any_number_of_cells():
    angles = np.linspace(0, 2 * np.pi, 20_000, endpoint=False)
    rim = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    cells = [(shapes.TETRA, (0, 2 + k, 2 + (k + 1) % len(rim), 1)) for k in range(len(rim))]
    cone = td.extract_surface(mesh_of(cells, [(0, 0, 0), (0, 0, 1), *rim]))
    assert cone.num_cells == 2 * len(rim)
    assert enclosed_volume(cone) == pytest.approx(np.pi / 3, rel=1e-5)


@not_on_opencl
@pytest.mark.parametrize("dims", [(2, 2, 2), (5, 2, 3), (2, 4, 5), (3, 3, 3), (4, 5, 2)])
def test_a_thin_grid_has_vtks_surface(dims):
    assert_is_vtks_surface(td.uniform_grid(dims))


@not_on_opencl
def test_mirrored_cells_still_face_outward():
    image = td.uniform_grid((3, 4, 2), spacing=(1, -1, 1))
    assert enclosed_volume(td.extract_surface(image)) == pytest.approx(6)
    mirrored = td.transform(mixed_mesh(), np.diag([-1, 1, 1, 1]))
    assert enclosed_volume(td.extract_surface(mirrored)) == pytest.approx(1)


@not_on_opencl
@pytest.mark.parametrize("polygons", [False, True])
def test_a_flat_mesh_passes_through_and_is_bounded_by_lines(polygons):
    data = flat_mesh(polygons=polygons)
    assert cell_lists(td.extract_surface(data)) == cell_lists(data)
    outline = td.extract_surface(data, td.boundary_faces(data))
    assert outline.topology.shapes == (shapes.Line,)
    start, end = outline.positions()[outline.topology.connectivity.numpy().reshape(-1, 2).T]
    assert np.cross(start, end)[:, 2].sum() / 2 == pytest.approx(1)


@not_on_opencl
def test_the_boundary_faces_are_the_surface():
    data = mixed_mesh(id_dtype=tack.i64)
    data.sets["wall"] = td.boundary_faces(data)
    surface = td.extract_surface(data)
    assert (data.sets["wall"].on, len(data.sets["wall"])) == ("faces", surface.num_cells)
    assert cell_lists(td.extract_surface(data, "wall")) == cell_lists(surface)
    assert surface.id_dtype is tack.i64


@not_on_opencl
def test_any_faces_can_be_extracted_with_their_fields():
    data = mixed_mesh()
    count = data.topology.faces().num_faces
    data.fields["face"] = field(td.Values(data, "faces"), np.arange(count))
    ids = np.arange(0, count, 3)
    some = td.extract_surface(data, ids, fields=["face", "index"])
    np.testing.assert_array_equal(values(some, "face"), ids)
    np.testing.assert_array_equal(
        values(some, "index"), data.topology.faces().sides.numpy()[ids, 0]
    )
    p = some.positions()
    areas = [np.cross(p[i[2]] - p[i[0]], p[i[3 % len(i)]] - p[i[1]]) for _, i in cell_lists(some)]
    normal, area = (each.values.numpy()[ids] for each in td.face_geometry(data))
    assert_close(normal * area[:, None], np.array(areas) / 2)
    whole = td.extract_surface(data)
    np.testing.assert_array_equal(values(whole, "face"), td.boundary_faces(data).ids.numpy())
    with pytest.raises(ValueError, match="set of faces"):
        td.extract_surface(data, td.Set(data, "cells", [0]))
