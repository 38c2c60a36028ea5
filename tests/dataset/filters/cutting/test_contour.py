import numpy as np
import pytest
from support.dataset.cutting import (
    LEVELS,
    assert_same_points,
    bytes_of,
    free_sides,
    is_on_wall,
    measure,
    normals,
    sample,
    simplices,
    unit_grid,
    values_of,
    vtk_contour,
    wavelet,
    with_noise,
    with_values,
)
from support.dataset.meshes import (
    FILES,
    SOLIDS,
    flat_mesh,
    mesh_of,
    mixed_mesh,
    run_vtk,
    solid_mesh,
    to_vtk,
    vtk_points,
    vtk_values,
    with_fields,
)
from vtkmodules.vtkCommonDataModel import vtkSphere
from vtkmodules.vtkFiltersCore import vtkAppendFilter, vtkCutter

import tack
import tack.dataset as td
from tack.dataset import shapes
from tack.dataset.filters.cutting.welding import first_occurrences, weld


def assert_like_vtk(data, name, level, area_tolerance, oracle_input=None):
    ours, theirs = td.contour(data, name, level), vtk_contour(oracle_input or data, name, level)
    assert ours.num_cells == theirs.GetNumberOfCells() > 0
    assert_same_points(ours.world_positions(), vtk_points(theirs), 1e-5)
    assert measure(ours) == pytest.approx(measure(theirs), rel=area_tolerance)
    return ours


def assert_tidy(surface):
    """No point is unused or repeated, and no cell has collapsed."""
    corners = simplices(surface)
    assert np.unique(corners).tolist() == list(range(surface.num_points))
    assert len(np.unique(surface.positions(), axis=0)) == surface.num_points
    assert all(len(set(each)) == len(each) for each in corners.tolist())


def triangle_set(surface):
    corners = surface.positions()[simplices(surface)].tolist()
    return sorted(min(each[k:] + each[:k] for k in range(3)) for each in corners)


def test_the_wavelet_has_vtks_reference_values(mesh_device):
    surface = assert_like_vtk(wavelet(), "RTData", 150, 1e-5)

    assert (surface.num_points, surface.num_cells) == (3034, 5768)
    assert measure(surface) == pytest.approx(1923.74, abs=0.01)
    assert surface.device == mesh_device
    np.testing.assert_allclose(values_of(surface, "RTData"), 150, rtol=1e-6)


@pytest.mark.parametrize(
    "dims", [(9, 10, 11), (2, 2, 2), (3, 31, 2), (2, 32, 3), (17, 63, 2), (2, 65, 19)]
)
def test_noise_on_an_image_gives_vtks_points_and_a_closed_surface(mesh_device, dims):
    surface = assert_like_vtk(with_noise(unit_grid(*dims)), "f", 0.1, 0.05)

    assert all(is_on_wall(surface, edge) for edge in free_sides(surface))


def test_noise_on_a_mixed_mesh_gives_vtks_points_and_a_closed_surface(mesh_device):
    surface = assert_like_vtk(with_noise(mixed_mesh(5)), "f", 0.1, 0.02)

    assert all(is_on_wall(surface, edge) for edge in free_sides(surface))


@pytest.mark.parametrize("shape", SOLIDS)
def test_each_shape_agrees_with_vtk(device, shape):
    assert_like_vtk(solid_mesh(shape, 6), "wave", 0.2, 1e-5 if shape is shapes.Tetra else 5e-3)


@pytest.mark.parametrize("name", FILES)
def test_each_sample_agrees_with_vtk(device, name):
    data, grid = sample(name)
    level = LEVELS[name][1]

    ours, theirs = td.contour(data, "f", level), vtk_contour(grid, "f", level)

    assert ours.num_cells == theirs.GetNumberOfCells() > 0
    extent = np.ptp(data.positions(), axis=0).max()
    assert_same_points(ours.world_positions(), vtk_points(theirs), 1e-5 * extent)
    assert measure(ours) == pytest.approx(measure(theirs), rel=2e-4)


@pytest.mark.parametrize("make", [lambda: unit_grid(6, 5, 4), mixed_mesh], ids=["image", "mixed"])
def test_fields_follow_and_triangles_face_lower_values(mesh_device, make):
    data = make()
    data.fields["id"] = td.Field(td.H1(data), tack.arange(data.num_points))
    data.sets["odd"] = td.Set(data, "cells", range(1, data.num_cells, 2))

    surface = td.contour(data, "linear", 2.9)

    x, y, z = surface.positions().T
    np.testing.assert_allclose(x + 2 * y + 3 * z, 2.9, atol=1e-5)
    np.testing.assert_allclose(values_of(surface, "flow")[:, 0], 0.5 - y, atol=1e-6)
    assert (normals(surface) @ [1, 2, 3] < 0).all()
    assert list(surface.fields) == ["linear", "wave", "flow", "index", "id"]
    grid, index = to_vtk(data), values_of(surface, "index")
    for cell, center in zip(index, surface.positions()[simplices(surface)].mean(1), strict=True):
        low, high = np.reshape(grid.GetCell(cell).GetBounds(), (3, 2)).T
        assert (low - 1e-6 <= center).all() and (center <= high + 1e-6).all()
    assert surface.sets["odd"].ids.numpy().tolist() == np.flatnonzero(index % 2).tolist()


@pytest.mark.parametrize(
    "make",
    [
        lambda: td.uniform_grid((4, 5, 3), direction=[[0, 1, 0], [1, 0, 0], [0, 0, 1]]),
        lambda: td.rectilinear_grid([3, 1, 0], [0, 1, 4], [0, 1, 1.5, 2]),
        lambda: td.DataSet(
            td.StructuredTopology((4, 5, 3)), td.uniform_grid((4, 5, 3)).positions() * [1, -1, 1]
        ),
    ],
    ids=["image", "rectilinear", "curvilinear"],
)
def test_a_left_handed_grid_also_faces_lower_values(device, make):
    surface = td.contour(with_fields(make()), "linear", 4.3, fields=[])

    assert surface.num_cells and (normals(surface) @ [1, 2, 3] < 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_crossings_at_a_corner_fuse_alike_on_grids_and_meshes(mesh_device, seed):
    values = np.random.default_rng(seed).integers(0, 3, 9**3)
    grid = with_values(unit_grid(9, 9, 9), values)
    mesh = with_values(solid_mesh(shapes.Hexahedron, 8, jitter=0), values)

    ours, same = td.contour(grid, "f", 1), td.contour(mesh, "f", 1)

    assert_tidy(ours)
    assert triangle_set(ours) == triangle_set(same)
    assert sorted(values_of(ours, "index")) == sorted(values_of(same, "index"))
    nearby = td.contour(grid, "f", 1 - 1e-5)
    assert measure(ours) == pytest.approx(measure(nearby), rel=1e-3)


def test_a_level_through_a_layer_of_points_gives_that_layer_once(device):
    surface = td.slice_plane(unit_grid(5, 5, 5), (0.5, 0, 0), (1, 0, 0))

    assert (surface.num_points, surface.num_cells, measure(surface)) == (25, 32, 1)


def test_a_level_that_only_touches_a_peak_gives_nothing(device):
    peak = with_values(unit_grid(3, 3, 3), np.arange(27) == 13)
    flat_peak = with_values(unit_grid(3, 3), np.arange(9) == 4)

    for data in (peak, flat_peak):
        result = td.contour(data, "f", 1)
        assert (result.num_points, result.num_cells) == (0, 0)


@pytest.mark.parametrize("make", [lambda: unit_grid(6, 6, 6), mixed_mesh], ids=["image", "mixed"])
def test_cells_with_a_nan_give_nothing(device, make):
    data = with_noise(make())
    values, whole = values_of(data, "f"), td.contour(data, "f", 0)
    values[::11] = np.nan
    offsets, ids = data.topology.offsets.numpy(), data.topology.connectivity.numpy()
    is_clean = ~np.isnan(np.add.reduceat(values[ids], offsets[:-1]))

    surface = td.contour(with_values(data, values), "f", 0)

    assert_tidy(surface)
    expected = whole.positions()[simplices(whole)[is_clean[values_of(whole, "index")]]]
    assert_same_points(surface.positions()[simplices(surface)].sum(1), expected.sum(1), 1e-6)


def test_infinite_values_give_finite_points(device):
    values = np.random.default_rng(0).choice([-np.inf, -1, 1, np.inf], 64)

    surface = td.contour(with_values(unit_grid(4, 4, 4), values), "f", 0)

    assert surface.num_cells and np.isfinite(surface.positions()).all()


@pytest.mark.parametrize(
    ("dtype", "low", "high", "level", "x"),
    [
        (tack.u8, 0, 255, 63.75, 0.25),
        (tack.u8, 0, 255, 255, 1),
        (tack.u8, 0, 255, 255.5, None),
        (tack.u8, 0, 255, -1, None),
        (tack.u8, 0, 255, np.inf, None),
        (tack.i16, -32768, 32767, -0.5, 0.5),
        (tack.i32, 2**30, 2**30 + 1, 2**30 + 0.25, 0.25),
        (tack.i32, -(2**31), 2**31 - 1, 0, 0.5),
        (tack.u64, 2**63, 2**63 + 4, 2**63 + 1, 0.25),
        (tack.f64, 1, 1 + 4e-12, 1 + 1e-12, 0.25),
    ],
)
def test_integers_and_doubles_meet_the_level_exactly(device, dtype, low, high, level, x):
    data = with_values(
        td.uniform_grid((2, 2, 2)), np.array([low, high] * 4, dtype.numpy_dtype), dtype
    )

    surface = td.contour(data, "f", level)

    assert surface.positions()[:, 0].tolist() == pytest.approx([x] * 4 if x else [], abs=1e-4)


def test_bytes_give_the_surface_of_the_same_floats(mesh_device):
    values = np.random.default_rng(0).integers(0, 256, 7**3)
    ours, floats = (
        td.contour(with_values(unit_grid(7, 7, 7), values, dtype), "f", 100, fields=[])
        for dtype in (tack.u8, tack.f32)
    )

    assert bytes_of(ours) == bytes_of(floats)


@pytest.mark.parametrize(
    "make",
    [flat_mesh, lambda: unit_grid(7, 6), lambda: unit_grid(6, 1, 7)],
    ids=["mesh", "xy", "xz"],
)
def test_faces_give_vtks_lines(device, make):
    data = with_noise(make())
    # VTK resolves a saddle one way in an image and another in a quad. We follow the quad.
    lines = assert_like_vtk(data, "f", 0.1, 1e-5, oracle_input=run_vtk(vtkAppendFilter, data))

    assert lines.topology.shapes == (shapes.Line,)


def test_polygons_give_unbroken_lines_with_lower_values_on_the_right(mesh_device):
    data = with_noise(flat_mesh(8, polygons=True))

    noisy, straight = td.contour(data, "f", 0), td.contour(data, "linear", 1.3)

    starts, ends = simplices(noisy).T
    assert len(set(starts)) == len(set(ends)) == noisy.num_cells
    assert all(is_on_wall(noisy, [p]) for p in set(starts) ^ set(ends))
    a, b = straight.positions()[simplices(straight).T]
    assert (np.cross(b - a, [0, 0, 1]) @ [1, 2, 0] < 0).all()
    assert measure(straight) == pytest.approx(np.hypot(1, 0.5), rel=1e-5)


def test_lines_and_polylines_give_vertices(mesh_device):
    zigzag = [(0, 0, 0), (1, 2, 0), (2, 0, 0), (3, 2, 0), (9, 0, 0), (9, 4, 0)]
    chains = with_fields(td.DataSet(td.PolylineTopology([0, 4, 6], range(6)), np.array(zigzag)))

    found = td.slice_plane(chains, (0, 1, 0), (0, 1, 0))

    assert found.topology.shapes == (shapes.Vertex,)
    assert found.positions()[simplices(found)[:, 0], 0].tolist() == [0.5, 1.5, 2.5, 9]
    assert values_of(found, "index").tolist() == [0, 0, 0, 1]


def test_only_cells_of_one_dimension_count(device):
    cells = [(shapes.TETRA, range(4)), (shapes.TRIANGLE, range(3)), (shapes.LINE, (0, 1))]
    data = mesh_of([*cells, (shapes.VERTEX, [0])], shapes.Tetra._corners)

    for dimension, shape, cell in [
        (None, shapes.Triangle, 0),
        (2, shapes.Line, 1),
        (1, shapes.Vertex, 2),
    ]:
        found = td.contour(data, "linear", 0.5, dimension=dimension)
        assert (found.topology.shapes, values_of(found, "index").tolist()) == ((shape,), [cell])
    assert td.contour(unit_grid(3, 3, 3), "linear", 0.5, dimension=2).num_cells == 0


def test_several_levels_are_labelled(mesh_device):
    data, levels = unit_grid(6, 5, 4), [0.3, 9, -0.2]

    together = td.contour(data, "wave", np.array(levels))

    apart = [td.contour(data, "wave", level) for level in levels]
    assert triangle_set(together) == sorted(triangle_set(apart[0]) + triangle_set(apart[2]))
    labels = values_of(together, "contour_value")
    np.testing.assert_allclose(
        values_of(together, "wave")[simplices(together)].T - labels, 0, atol=1e-6
    )
    assert "contour_value" not in apart[0].fields
    assert values_of(td.contour(data, "wave", []), "contour_value").size == 0


def test_unmerged_cells_share_no_points(device):
    data = mixed_mesh()

    merged, apart = (td.contour(data, "wave", 0.2, merge_points=flag) for flag in (True, False))

    assert apart.num_points == 3 * apart.num_cells == len(np.unique(simplices(apart)))
    assert triangle_set(apart) == triangle_set(merged)


def test_doubles_and_wide_ids_stay(device):
    surface = td.contour(mixed_mesh(dtype=tack.f64, id_dtype=tack.i64), "linear", 2.9)

    assert (surface.dtype, surface.id_dtype) == (tack.f64, tack.i64)
    np.testing.assert_allclose(surface.positions() @ [1, 2, 3], 2.9, rtol=1e-14)


def test_a_grid_may_have_wide_ids_and_a_field_that_is_not_stored(device):
    points = td.uniform_grid((3, 3, 3), dtype=tack.f64).geometry.values
    data = td.DataSet(td.StructuredTopology((3, 3, 3), id_dtype=tack.i64), points)
    field = td.Field(td.H1(data), tack.arrays.CountingArray(27, 0.0, 1.0), unit="K")

    surface = td.contour(data, field, [13, 7.5])

    assert_tidy(surface)
    assert (surface.dtype, surface.id_dtype) == (tack.f64, tack.i64)
    heights = surface.positions()[simplices(surface)] @ [1, 3, 9]
    np.testing.assert_allclose(heights.T - values_of(surface, "contour_value"), 0, atol=1e-13)
    assert surface.fields["contour_value"].unit == "K"


@pytest.mark.parametrize("dims", [(0, 0, 0), (1, 1, 1), (3, 3, 3)])
def test_an_empty_result_has_its_fields(device, dims):
    result = td.contour(unit_grid(*dims), "linear", 99)

    assert (result.num_points, result.num_cells) == (0, 0)
    assert values_of(result, "flow").shape == (0, 3)
    assert values_of(result, "index").shape == (0,)


@pytest.mark.parametrize("make", [lambda: unit_grid(12, 40, 9), mixed_mesh], ids=["image", "mixed"])
def test_every_device_gives_the_bits_of_one_thread(mesh_device, make):
    ours = td.contour(with_noise(make()), "f", 0.1)
    with tack.device("cpu", num_threads=1):
        assert bytes_of(ours) == bytes_of(td.contour(with_noise(make()), "f", 0.1))


def test_the_result_stays_on_the_datasets_device(mesh_device):
    meshes = unit_grid(3, 3, 3), unit_grid(3, 3), mixed_mesh(2)
    with tack.device("cpu"):
        for data in meshes:
            assert td.slice_plane(data, (0.4, 0, 0), (1, 0, 0), False).device == mesh_device


def test_a_slice_agrees_with_vtks_cutter(device):
    data, sphere = wavelet(), vtkSphere(center=(1, 2, 3), radius=7.3)

    ours = td.slice(data, td.Sphere((1, 2, 3), 7.3), value=2.0)

    theirs = run_vtk(vtkCutter, data, CutFunction=sphere, Value=(0, 2.0))
    assert_same_points(ours.positions(), vtk_points(theirs), 1e-4)
    assert measure(ours) == pytest.approx(measure(theirs), rel=1e-5)
    expected = np.sort(vtk_values(theirs, "RTData"))
    np.testing.assert_allclose(np.sort(values_of(ours, "RTData")), expected, rtol=1e-5)


def test_a_planes_value_is_a_distance_in_the_world(device):
    data = unit_grid(4, 4, 4)
    far = td.DataSet(data.topology, data.geometry, origin=(1e9, 0, 0))

    cut = td.slice_plane(far, (1e9 + 0.25, 0, 0), (5, 0, 0), value=0.125)

    assert measure(cut) == pytest.approx(1)
    np.testing.assert_allclose(cut.world_positions()[:, 0] - 1e9, 0.375, atol=1e-6)


@pytest.mark.parametrize("distinct", [1, 300, 10**6])
def test_welding_finds_first_occurrences(mesh_device, distinct):
    keys = np.random.default_rng(0).integers(0, distinct, 20_000)
    ends = tack.array(np.stack([keys // 7, keys % 7], axis=1), tack.vec2(tack.i32))

    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    assert first_occurrences(ends).numpy().tolist() == firsts[inverse].tolist()


@pytest.mark.parametrize("count", [0, 1, 2, 3, 6553, 6554])  # The table doubles after 6,553.
@pytest.mark.parametrize(
    "ends_of",
    [
        lambda k: (k, k + 1),
        lambda k: (0 * k, k // 2),
        lambda k: (k % 1000 << 20, (k % 1000 << 20) + 1),
        lambda k: (k % 50 << 33, k % 7 << 32),
    ],
    ids=["all distinct", "around one point", "one first slot", "equal low words"],
)
def test_welding_crowded_edges(mesh_device, count, ends_of):
    pairs = np.stack(ends_of(np.random.default_rng(0).permutation(count)), axis=1)
    numbers = {}
    expected = [numbers.setdefault(pair, len(numbers)) for pair in map(tuple, pairs.tolist())]

    distinct, ranks = weld(tack.array(pairs, tack.vec2(tack.i64)))
    assert ranks.numpy().tolist() == expected
    assert list(map(tuple, distinct.numpy().tolist())) == list(numbers)


def test_welding_only_some_crossings(mesh_device):
    ends = tack.array([[5, 5], [1, 2], [5, 5], [1, 2], [3, 3], [5, 5]], tack.vec2(tack.i32))
    assert first_occurrences(ends, tack.array([0, 2, 4, 5])).numpy().tolist() == [0, 1, 0, 3, 4, 0]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("index", 1), ValueError, "project"),
        (("flow", 1), TypeError, "scalars"),
        (("absent", 1), KeyError, "absent"),
        (("linear", np.nan), ValueError, "NaN"),
        (("linear", "1"), TypeError, "real number"),
        (("linear", [[1, 2]]), TypeError, "real number"),
        (("linear", 1, True, "absent"), KeyError, "absent"),
        (("linear", 1, True, None, 4), ValueError, "1, 2 or 3"),
    ],
)
def test_bad_arguments_are_explained(device, arguments, error, message):
    with pytest.raises(error, match=message):
        td.contour(unit_grid(2, 2, 2), *arguments)


def test_levels_come_in_any_container(device):
    data = wavelet()

    for levels in (iter([100, 150]), tack.array([100, 150]), np.array([100.0, 150.0])):
        labels = values_of(td.contour(data, "RTData", levels), "contour_value")
        assert (set(labels), (labels == 150).sum()) == ({100, 150}, 5768)
    assert list(td.contour(data, "RTData", np.array(150.0)).fields) == ["RTData"]
