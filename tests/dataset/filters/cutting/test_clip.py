import numpy as np
import pytest
from support.dataset.cutting import (
    LEVELS,
    activated,
    assert_same_points,
    bytes_of,
    free_sides,
    is_on_wall,
    measure,
    sample,
    unit_grid,
    values_of,
    volumes,
    wavelet,
    with_noise,
    with_values,
)
from support.dataset.meshes import (
    FILES,
    SOLIDS,
    cell_lists,
    flat_mesh,
    mesh_of,
    mixed_mesh,
    run_vtk,
    solid_mesh,
    vtk_measures,
    vtk_points,
    with_fields,
)
from vtkmodules.vtkFiltersGeneral import vtkTableBasedClipDataSet

import tack
import tack.dataset as td
from tack.dataset import shapes


def vtk_clip(data, name, level, inside=False):
    return run_vtk(vtkTableBasedClipDataSet, activated(data, name), Value=level, InsideOut=inside)


def both_sides(data, by, value=0.0, **options):
    return [td.clip(data, by, value, inside=inside, **options) for inside in (False, True)]


def areas(data):
    """VTK's are wrong for a polygon that is not convex."""
    loops = [data.positions()[list(ids)] for _, ids in cell_lists(data)]
    return np.array([np.cross(loop, np.roll(loop, -1, axis=0))[:, 2].sum() / 2 for loop in loops])


def assert_conforming(part, name, level):
    """No face is open but those on the level and on the walls."""
    is_on_level = abs(values_of(part, name) - level) < 1e-5
    for side in free_sides(part):
        assert is_on_level[side].all() or is_on_wall(part, side)


def test_the_wavelet_has_vtks_reference_volume(mesh_device):
    upper, lower = both_sides(wavelet(), "RTData", 150)

    assert measure(upper) == pytest.approx(4544.86, rel=1e-5)
    assert measure(upper) + measure(lower) == pytest.approx(8000, rel=1e-6)
    assert vtk_measures(upper).min() > 0 and vtk_measures(lower).min() > 0
    assert values_of(lower, "RTData").max() - 1e-4 < 150 < values_of(upper, "RTData").min() + 1e-4
    assert upper.device == mesh_device


@pytest.mark.parametrize(
    "make", [lambda: unit_grid(9, 8, 7), lambda: mixed_mesh(4, jitter=0)], ids=["image", "mixed"]
)
def test_noise_gives_sound_cells_that_conform_and_fill_their_own(mesh_device, make):
    data = with_noise(make())

    parts = both_sides(data, "f", 0.1)

    filled = 0
    for part in parts:
        part.topology.validate()
        assert_conforming(part, "f", 0.1)
        assert vtk_measures(part).min() > -1e-9
        filled += np.bincount(values_of(part, "index"), volumes(part), data.num_cells)
    np.testing.assert_allclose(filled, vtk_measures(data), rtol=1e-4)


@pytest.mark.parametrize("shape", SOLIDS)
def test_each_shape_agrees_with_vtk(device, shape):
    data = solid_mesh(shape, 6)

    for inside, ours in enumerate(both_sides(data, "wave", 0.2)):
        expected = measure(vtk_clip(data, "wave", 0.2, inside))
        assert measure(ours) == pytest.approx(expected, rel=1e-5 if shape is shapes.Tetra else 2e-3)
        assert_conforming(ours, "wave", 0.2)


@pytest.mark.parametrize("name", FILES)
def test_each_sample_agrees_with_vtk(device, name):
    data, grid = sample(name)
    level = LEVELS[name][1]

    ours, theirs = td.clip(data, "f", level, fields=[]), vtk_clip(grid, "f", level)

    sizes = vtk_measures(ours)
    assert sizes.sum() == pytest.approx(measure(theirs), rel=5e-4)
    assert sizes.min() > -1e-6 * sizes.max()


def test_a_plane_keeps_exactly_its_side_with_the_fields(mesh_device):
    data = mixed_mesh()
    data.fields["id"] = td.Field(td.H1(data), tack.arange(data.num_points))
    data.sets["odd"] = td.Set(data, "cells", range(1, data.num_cells, 2))

    corner = td.clip(data, td.Plane((0.9, 0, 0), (1, 1, 1)), inside=True)

    assert volumes(corner).sum() == pytest.approx(0.9**3 / 6, rel=1e-5)
    x, y, z = corner.positions().T
    np.testing.assert_allclose(values_of(corner, "linear"), x + 2 * y + 3 * z, atol=1e-6)
    np.testing.assert_allclose(values_of(corner, "flow")[:, 1], x - 0.5, atol=1e-6)
    assert list(corner.fields) == ["linear", "wave", "flow", "index", "id"]
    is_odd = values_of(corner, "index") % 2
    assert corner.sets["odd"].ids.numpy().tolist() == np.flatnonzero(is_odd).tolist()


def test_tetrahedra_give_vtks_points(device):
    data = with_noise(solid_mesh(shapes.Tetra))

    assert_same_points(td.clip(data, "f").positions(), vtk_points(vtk_clip(data, "f", 0)), 1e-6)


def test_uncut_cells_keep_their_shape_but_for_voxels_and_pixels(device):
    cells = [(shapes.VOXEL, range(8)), (shapes.PIXEL, range(4)), (shapes.TETRA, (0, 1, 2, 4))]
    others = [(shapes.POLYGON, (0, 1, 3, 2)), (shapes.POLY_LINE, (7, 5, 6)), (shapes.VERTEX, (3,))]
    data = mesh_of(cells + others, shapes.Voxel._corners)

    everything, nothing = both_sides(data, "linear", -1)

    turned = [(shapes.HEXAHEDRON, (0, 1, 3, 2, 4, 5, 7, 6)), (shapes.QUAD, (0, 1, 3, 2))]
    assert cell_lists(everything) == [*turned, cells[2], *others]
    assert (nothing.num_points, nothing.num_cells) == (0, 0)
    assert values_of(nothing, "flow").shape == (0, 3)


def test_a_left_handed_grid_gives_no_inverted_cell(device):
    data = with_noise(unit_grid(6, 6, 6, direction=np.diag([1, -1, 1])))

    parts = both_sides(data, "f", -0.5)

    assert all(vtk_measures(part).min() > 0 for part in parts)
    assert sum(volumes(part).sum() for part in parts) == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize(
    "make", [lambda: flat_mesh(8), lambda: unit_grid(8, 9)], ids=["mesh", "image"]
)
def test_faces_agree_with_vtk(device, make):
    data = with_noise(make())

    for inside, ours in enumerate(both_sides(data, "f")):
        assert measure(ours) == pytest.approx(measure(vtk_clip(data, "f", 0, inside)), rel=1e-5)
        assert_conforming(ours, "f", 0)


def test_polygons_stay_polygons_and_fill_their_own(mesh_device):
    data = with_noise(flat_mesh(8, polygons=True, jitter=0))

    parts = both_sides(data, "f")

    filled = 0
    for part in parts:
        assert isinstance(part.topology.validate(), td.PolygonalTopology)
        assert_conforming(part, "f", 0)
        filled += np.bincount(values_of(part, "index"), abs(areas(part)), data.num_cells)
    np.testing.assert_allclose(filled, vtk_measures(data), rtol=1e-4)


def test_a_polyline_gives_one_for_each_stretch(mesh_device):
    zigzag = [(0, 0, 0), (1, 2, 0), (2, 0, 0), (3, 2, 0), (4, 3, 0), (9, 2, 0), (9, 4, 0)]
    data = with_fields(td.DataSet(td.PolylineTopology([0, 5, 7], range(7)), np.array(zigzag)))

    upper, lower = both_sides(data, td.Plane((0, 1, 0), (0, 1, 0)))

    def stretches(part):
        return sorted(part.positions()[list(ids), 0].tolist() for _, ids in cell_lists(part))

    assert isinstance(upper.topology, td.PolylineTopology)
    assert stretches(upper) == [[0.5, 1, 1.5], [2.5, 3, 4], [9, 9]]
    assert stretches(lower) == [[0, 0.5], [1.5, 2, 2.5]]


def test_lines_and_vertices_on_the_level_are_above_it(device):
    cells = [(shapes.LINE, (2, 0)), *((shapes.VERTEX, (p,)) for p in range(3))]
    data = mesh_of(cells, [(0, 0, 0), (1, 0, 0), (4, 0, 0)])

    upper, lower = (
        [part.positions()[list(ids), 0].tolist() for _, ids in cell_lists(part)]
        for part in both_sides(data, "linear", 1)
    )

    assert (sorted(upper), sorted(lower)) == ([[1], [4], [4, 1]], [[0], [1, 0]])


def test_a_level_through_points_loses_nothing(device):
    data = with_values(unit_grid(7, 7, 7), np.random.default_rng(0).integers(0, 3, 7**3), tack.u8)

    parts = both_sides(data, "f", 1)

    assert all(vtk_measures(part).min() > -1e-9 for part in parts)
    assert sum(volumes(part).sum() for part in parts) == pytest.approx(1, rel=1e-5)


def test_a_cell_with_a_nan_is_on_neither_side(device):
    data = unit_grid(5, 5, 5)
    values = values_of(data, "linear")
    values[62] = np.nan

    parts = both_sides(with_values(data, values), "f", 3.1)

    assert sum(map(measure, parts)) == pytest.approx(1 - 8 / 64, rel=1e-5)
    assert all(np.isfinite(values_of(part, "f")).all() for part in parts)


def test_doubles_and_wide_ids_stay(device):
    data = solid_mesh(shapes.Hexahedron, jitter=0, dtype=tack.f64, id_dtype=tack.i64)

    corner = td.clip(data, "linear", 0.9, inside=True)

    assert (corner.dtype, corner.id_dtype) == (tack.f64, tack.i64)
    assert measure(corner) == pytest.approx(0.9**3 / 36, rel=1e-12)


def test_an_empty_dataset_stays_empty(device):
    assert td.clip(unit_grid(0, 0, 0), "linear").num_cells == 0


def test_every_device_gives_the_bits_of_one_thread(mesh_device):
    data = with_noise(mixed_mesh())
    with tack.device("cpu", num_threads=1):
        assert bytes_of(td.clip(data, "f")) == bytes_of(td.clip(with_noise(mixed_mesh()), "f"))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("index",), ValueError, "project"),
        (("flow",), TypeError, "scalars"),
        ((len,), TypeError, "implicit function"),
        (("linear", [1, 2]), TypeError, "real number"),
    ],
)
def test_bad_arguments_are_explained(device, arguments, error, message):
    with pytest.raises(error, match=message):
        td.clip(unit_grid(2, 2, 2), *arguments)
