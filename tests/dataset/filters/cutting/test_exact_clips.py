"""Clips through points of the mesh, by several planes, and between two levels."""

import itertools

import numpy as np
import pytest
from support.dataset.cutting import (
    activated,
    free_sides,
    is_on_wall,
    measure,
    unit_grid,
    values_of,
    volumes,
    wavelet,
    with_values,
)
from support.dataset.meshes import (
    cell_lists,
    flat_mesh,
    mesh_of,
    mixed_mesh,
    not_on_opencl,
    run_vtk,
    vtk_measures,
)
from vtkmodules.vtkFiltersGeneral import vtkTableBasedClipDataSet

import tack
import tack.dataset as td
from tack.dataset import shapes


def both_sides(data, by, value=0.0):
    return [td.clip(data, by, value, inside, ["linear", "index"]) for inside in (False, True)]


def vtk_clip(data, name, level, inside=False):
    return run_vtk(vtkTableBasedClipDataSet, activated(data, name), Value=level, InsideOut=inside)


def assert_tidy(part, least):
    """No cell is flat, and no point is unused or doubled."""
    assert vtk_measures(part).min() > least
    assert np.unique(part.topology.connectivity.numpy()).size == part.num_points
    assert len(np.unique(part.positions().round(5), axis=0)) == part.num_points


def assert_open_only_at(part, is_on_surface):
    positions = part.positions()
    assert all(is_on_wall(part, s) or is_on_surface(positions[s]) for s in free_sides(part))


@pytest.mark.parametrize(
    "make",
    [
        lambda: unit_grid(7, 7, 7),
        pytest.param(lambda: mixed_mesh(6, jitter=0), marks=not_on_opencl),
    ],
)
@pytest.mark.parametrize(
    ("normal", "level", "below"),
    [((1, 0, 0), 1 / 3, 1 / 3), ((1, 1, 0), 5 / 6, 25 / 72), ((1, 2, 3), 1, 1 / 36)],
)
def test_a_plane_through_points_but_for_rounding_cuts_cleanly(
    mesh_device, make, normal, level, below
):
    data = make()
    noise = np.random.default_rng(0).choice([-3e-8, 0, 3e-8], data.num_points)
    with_values(data, np.rint(data.positions() * 12) @ normal / 12 - level + noise)

    for part, volume in zip(both_sides(data, "f"), (1 - below, below), strict=True):
        assert_tidy(part, 1e-6)
        assert volumes(part).sum() == pytest.approx(volume, rel=1e-5)
        assert_open_only_at(part, lambda points: abs(points @ normal - level).max() < 1e-6)


@not_on_opencl
def test_cells_that_only_touch_the_level_stay_whole_or_go(device):
    data = unit_grid(3, 3, 3, direction=np.diag([1, -1, 1]))
    everything = sorted(cell_lists(td.clip(data, "linear", -9)))

    for normal in ((1, 0, 0), (1, 0, 1), (1, -1, 1)):
        nothing, whole = both_sides(data, td.Plane((1, -1, 1), normal))
        assert (nothing.num_points, nothing.num_cells) == (0, 0)
        assert sorted(cell_lists(whole)) == everything


@not_on_opencl
@pytest.mark.parametrize("make", [lambda: unit_grid(6, 6, 6), lambda: mixed_mesh(jitter=0)])
def test_neighbours_conform_where_only_one_finds_a_corner_near(device, make):
    data = make()
    values = np.random.default_rng(0).choice([0, 1e-7, -1e-7, 3e-7, 1, -1], data.num_points)
    with_values(data, values)

    parts = [td.clip(data, "f", inside=inside, fields=["f", "index"]) for inside in (False, True)]

    filled = 0
    for part in parts:
        assert_tidy(part, 1e-7)
        is_near = abs(values_of(part, "f")) < 1e-6
        assert all(is_near[side].all() or is_on_wall(part, side) for side in free_sides(part))
        filled += np.bincount(values_of(part, "index"), volumes(part), data.num_cells)
    np.testing.assert_allclose(filled, vtk_measures(data), rtol=1e-4)


@not_on_opencl
def test_a_level_that_many_points_have_gives_vtks_volume(device):
    data = wavelet()
    with_values(data, np.rint(values_of(data, "RTData") / 10))

    part = td.clip(data, "f", 15, fields=[])

    assert_tidy(part, 1e-4)
    assert measure(part) == pytest.approx(measure(vtk_clip(data, "f", 15 - 1e-4)), rel=2e-3)


@not_on_opencl
def test_a_polyline_is_divided_at_its_own_points(device):
    heights = [1, 1e-9, -1, 0, -1, 0, 0, 1]
    data = mesh_of([(shapes.POLY_LINE, range(8))], [(x, y, 0) for x, y in enumerate(heights)])

    parts = both_sides(data, td.Plane((0, 0, 0), (0, 1, 0)))

    found = [[x.positions()[list(ids), 0].tolist() for _, ids in cell_lists(x)] for x in parts]
    assert found == [[[0, 1], [5, 6, 7]], [[1, 2, 3, 4, 5]]]
    assert [part.num_points for part in parts] == [5, 5]


# --- Several planes ---

BOX = td.Box((0.15, -1, 0.4), (0.5, 0.7, 0.45))


@pytest.mark.parametrize(
    ("make", "value", "size"),
    [
        (lambda: unit_grid(5, 4, 2), 0, (0.35, 0.7, 0.05)),
        pytest.param(mixed_mesh, -0.01, (0.33, 0.69, 0.03), marks=not_on_opencl),
    ],
)
def test_a_box_thinner_than_a_cell_is_cut_exactly(mesh_device, make, value, size):
    def is_on_box(points):
        beyond = np.maximum(np.subtract(BOX.lower, points), points - BOX.upper)
        return abs(beyond.max(axis=1) - value).max() < 1e-6

    parts = both_sides(make(), BOX, value)

    for part, volume in zip(parts, (1 - np.prod(size), np.prod(size)), strict=True):
        assert volumes(part).sum() == pytest.approx(volume, rel=1e-5)
        assert_open_only_at(part, is_on_box)
        assert list(part.fields) == ["linear", "index"]
        assert abs(values_of(part, "linear") - part.positions() @ [1, 2, 3]).max() < 1e-5


@not_on_opencl
def test_planes_cut_an_octahedron_whose_value_is_a_distance(device):
    normals = np.array(list(itertools.product((-1, 1), repeat=3)))
    planes = td.Planes([0.47, 0.5, 0.52] + 0.1 * normals, normals)

    outside, inside = both_sides(unit_grid(4, 4, 4), planes, 0.1 / 3**0.5)

    assert volumes(inside).sum() == pytest.approx(4 / 3 * 0.4**3, rel=1e-5)
    assert volumes(outside).sum() == pytest.approx(1 - 4 / 3 * 0.4**3, rel=1e-5)
    assert min(volumes(inside).min(), volumes(outside).min()) > -1e-9


@not_on_opencl
def test_polygons_and_polylines_are_cut_by_several_planes(device):
    strip = td.Intersection(td.Plane((0.3, 0, 0), (-1, 0, 0)), td.Plane((0.4, 0, 0), (1, 0, 0)))
    sheet = flat_mesh(3, polygons=True)
    line = mesh_of([(shapes.POLY_LINE, range(3))], [(0, 0, 0), (0.9, 0, 0), (1, 0, 0)])

    for data in (sheet, line):
        parts = both_sides(data, strip)
        assert [measure(part) for part in parts] == pytest.approx([0.9, 0.1], rel=1e-5)
        assert all(type(part.topology) is type(data.topology) for part in parts)
    outside, inside = both_sides(sheet, td.Box((2, 2, 2), (3, 3, 3)))
    assert (outside.num_cells, inside.num_cells) == (sheet.num_cells, 0)


@not_on_opencl
def test_skew_planes_invert_none_of_each_others_pieces(device):
    normals = np.random.default_rng(0).normal(size=(6, 3))
    planes = td.Planes(0.5 + 0.25 * normals / np.linalg.norm(normals, axis=1)[:, None], normals)

    sizes = np.concatenate([vtk_measures(x) for x in both_sides(unit_grid(8, 8, 8), planes)])

    assert sizes.min() > -1e-10 and sizes.sum() == pytest.approx(1)


# --- Between two levels ---


@not_on_opencl
def test_an_isovolume_is_two_of_vtks_clips(device):
    data = wavelet()

    band = td.isovolume(data, "RTData", 120, 180)

    expected = vtk_clip(vtk_clip(data, "RTData", 120), "RTData", 180, True)
    assert measure(band) == pytest.approx(measure(expected), rel=1e-4)
    assert list(band.fields) == list(data.fields) == ["RTData"]
    assert abs(values_of(band, "RTData") - 150).max() == pytest.approx(30, abs=1e-3)
    endless = td.isovolume(data, "RTData", 120, np.inf, [])
    assert measure(endless) == pytest.approx(measure(vtk_clip(data, "RTData", 120)), rel=1e-4)
    assert not endless.fields and not td.isovolume(data, "RTData", 180, 120).num_cells


@not_on_opencl
def test_an_isovolume_of_integers_or_of_a_function_can_lie_within_one_cell(device):
    data = with_values(unit_grid(2, 2, 2), [0, 1] * 4, tack.u8)

    for by in ("f", td.Plane((0, 0, 0), (1, 0, 0))):
        assert td.isovolume(data, by, 0.25, 0.375, []).bounds[:2] == pytest.approx((0.25, 0.375))
    with pytest.raises(ValueError, match="NaN"):
        td.isovolume(data, "f", 0, np.nan)
