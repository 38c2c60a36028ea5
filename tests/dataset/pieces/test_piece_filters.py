"""Filters and collectives on pieces give what they give on the whole."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.dataset.meshes import (
    FILES,
    flat_mesh,
    mixed_mesh,
    not_on_opencl,
    read_data,
    run_vtk,
    vtk_measures,
)
from support.dataset.pieces import (
    assert_same,
    curvilinear,
    divided,
    image,
    is_owned,
    numbered,
    owned_count,
    owned_positions,
    sorted_rows,
    unmarked,
    with_swirl,
)
from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter

import tack
import tack.dataset as td

pytestmark = [pytest.mark.usefixtures("device"), not_on_opencl]

BALL = td.Sphere((0.5, 0.4, 0.6), 0.45)
FILTERS = {
    "contour": lambda x: td.contour(x, "wave", [0.1, 0.6]),
    "loose contour": lambda x: td.contour(x, "wave", 0.1, merge_points=False),
    "clip": lambda x: td.clip(x, "wave", 0.1),
    "threshold": lambda x: td.threshold(x, "wave", -0.3, 0.9),
    "threshold_points": lambda x: td.threshold_points(x, "wave", 0, 1),
    "extract_surface": td.extract_surface,
    "extract_edges": td.extract_edges,
    "outline": lambda x: td.feature_edges(td.extract_surface(x)),
    "contour of a clip": lambda x: td.contour(td.clip(x, BALL), "linear", 2.1),
}


def values_of(data, name):
    return data.fields[name].values.numpy()


def assert_same_statistics(found, expected, rtol=1e-5):
    for name in ("n", "min", "max", "unit", "nans"):
        assert getattr(found, name) == getattr(expected, name)
    for name, value in list(dataclasses.asdict(expected).items())[:-2]:
        scale = expected.weight * expected.population_stddev**3 if name == "m3" else 1
        assert getattr(found, name) == pytest.approx(value, rel=rtol, abs=rtol * scale), name


def assert_adds_up(pieces, whole):
    assert owned_count(pieces, "cells") == whole.num_cells > 0
    assert_array_equal(owned_positions(pieces), sorted_rows(whole.positions()))
    found = td.integrate(td.PartitionedDataSet(pieces), []).measure
    assert found == pytest.approx(td.integrate(whole, []).measure, rel=1e-6)


# --- Marks through filters ---


@pytest.mark.parametrize("name", FILTERS)
def test_with_a_ghost_layer_the_owned_outputs_are_the_wholes(name):
    apply, grid = FILTERS[name], image()
    assert_adds_up([apply(x) for x in td.split(grid, (3, 2, 2), 1)], apply(grid))
    for mesh in (mixed_mesh(), flat_mesh(6, polygons=True)):
        if name != "contour of a clip":
            assert_adds_up([apply(x) for x in divided(mesh, 3, 1)], apply(mesh))


def test_a_plane_through_a_cut_is_sliced_once():
    whole = image()
    for x in np.unique(whole.positions()[:, 0])[1:]:
        pieces = [td.slice_plane(each, (x, 0, 0), (1, 0, 0)) for each in td.split(whole, 7, 1)]
        assert_adds_up(pieces, td.slice_plane(whole, (x, 0, 0), (1, 0, 0)))


@pytest.mark.parametrize("name", ["contour", "clip"])
def test_without_a_layer_cutting_loses_the_owners_until_there_are_new_ids(name):
    whole = FILTERS[name](image())
    pieces = td.PartitionedDataSet(FILTERS[name](x) for x in td.split(image(), 4))
    for data in (pieces, pieces[1], td.warp(pieces[1], (1, 0, 0))):
        for summary in (td.statistics, td.integrate):
            with pytest.raises(NotImplementedError, match="ghost_cells"):
                summary(data, "linear")
    assert_adds_up(td.generate_global_ids(pieces), whole)
    assert td.merge_pieces(pieces).num_points == whole.num_points


def test_global_ids_restore_the_owners_of_selected_points_but_not_of_edges():
    pieces = td.PartitionedDataSet(FILTERS["threshold"](x) for x in td.split(image(), 4))
    with pytest.raises(NotImplementedError, match="made these points"):
        td.statistics(pieces[1], "linear")
    assert td.statistics(pieces, "linear").n == FILTERS["threshold"](image()).num_points
    edges = td.PartitionedDataSet(map(td.extract_edges, td.split(image(), 2)))
    for data in (edges, td.generate_global_ids(edges)):
        for call in (td.integrate, td.merge_pieces):
            with pytest.raises(NotImplementedError, match="made these cells"):
                call(data)


def test_pieces_are_divided_into_the_wholes_tetrahedra():
    def tetrahedra(data):
        corners = data.global_ids.points.numpy()[data.topology.connectivity.numpy()]
        return corners.reshape(-1, 4)[is_owned(data, "cells")].tolist()

    whole = mixed_mesh()
    expected = td.tetrahedralize(whole).topology.connectivity.numpy().reshape(-1, 4).tolist()
    pieces = divided(numbered(whole), 3, 1)  # Ghost points come last, out of the whole's order.
    assert sorted(x for p in pieces for x in tetrahedra(td.tetrahedralize(p))) == sorted(expected)


@pytest.mark.parametrize("marks", ["hidden", "refined", "points"])
def test_hidden_cells_are_as_good_as_absent(marks):
    data, random = curvilinear(), np.random.default_rng(2)
    if marks == "points":
        points = random.random(data.num_points) < 0.05
        hidden = td.threshold(
            data, td.Field(td.H1(data), tack.array(points, tack.f32)), 1, 1, False
        )
        hidden = np.isin(np.arange(data.num_cells), values_of(hidden, "index"))
        ghosts = td.Ghosts(points=points * td.Ghosts.HIDDENPOINT)
    else:
        hidden = random.random(data.num_cells) < 0.3
        ghosts = td.Ghosts(hidden * getattr(td.Ghosts, f"{marks.upper()}CELL"))
    shown, centres = td.extract_cells(data, np.flatnonzero(~hidden)), td.cell_centers(data).values
    data.ghosts = ghosts
    for name in ("contour", "clip", "threshold", "extract_surface", "extract_edges"):
        assert FILTERS[name](data).num_cells == FILTERS[name](shown).num_cells, name
    assert td.extract_cells(data, np.arange(data.num_cells)).num_cells == shown.num_cells
    assert td.remove_ghosts(data).num_cells == shown.num_cells
    assert td.integrate(data).values["wave"] == pytest.approx(td.integrate(shown).values["wave"])
    assert td.statistics(data, "index") == td.statistics(shown, "index")
    assert_array_equal(values_of(td.probe(data, centres, "index"), "valid"), ~hidden)
    regions = values_of(td.connected_components(data), "region")
    assert_array_equal(regions[~hidden], values_of(td.connected_components(shown), "region"))
    assert (regions[hidden] == -1).all()


def test_hidden_cells_stay_hidden_through_a_split_and_a_merge():
    data = image()
    data.ghosts = td.Ghosts((np.arange(data.num_cells) % 5 == 0) * td.Ghosts.HIDDENCELL)
    pieces = td.ghost_cells(td.split(data, 4))
    assert_array_equal(td.merge_pieces(pieces).ghosts.cells.numpy(), data.ghosts.cells.numpy())
    assert owned_count(td.extract_surface(pieces), "cells") == td.extract_surface(data).num_cells


# --- Summaries ---


@pytest.mark.parametrize("layers", [0, 2])
def test_summaries_are_the_wholes(layers):
    whole = curvilinear()
    whole.fields["corners"] = td.project(whole, "wave", td.L2)
    whole.fields["left"] = td.Field(
        td.H1(whole), tack.array(whole.positions()[:, 0] < 0.3, tack.f32)
    )
    pieces = td.split(whole, (3, 2, 1), layers)
    for field, weights in (
        ("wave", None),
        ("wave", "left"),
        ("index", "volume"),
        ("corners", None),
    ):
        assert_same_statistics(
            td.statistics(pieces, field, weights), td.statistics(whole, field, weights)
        )
    found, expected = td.integrate(pieces), td.integrate(whole)
    assert found.measure == pytest.approx(expected.measure, rel=1e-12)
    for name, value in expected.values.items():
        assert found.values[name] == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize("special", [3.0, np.nan, np.inf])
def test_constant_and_unbounded_fields_have_the_wholes_statistics(special):
    whole = image()
    values = np.append(np.full(whole.num_points - 1, 3.0), special)
    whole.fields["u"] = td.Field(td.H1(whole), tack.array(values, tack.f32))
    found, expected = (
        dataclasses.astuple(dataclasses.replace(td.statistics(x, "u"), unit=0))
        for x in (td.split(whole, 4), whole)
    )
    assert_array_equal(found, expected)


def test_global_ids_alone_tell_the_owners_of_points():
    whole = numbered(mixed_mesh())
    assert_same_statistics(td.statistics(divided(whole, 3), "wave"), td.statistics(whole, "wave"))


def test_only_the_highest_dimension_of_any_piece_is_integrated():
    pieces = td.PartitionedDataSet([flat_mesh(), image()])
    assert td.integrate(pieces) == td.integrate(image())
    assert td.statistics(pieces, "index", "volume").weight == pytest.approx(
        td.integrate(image()).measure
    )


# --- Surfaces and regions ---


@pytest.mark.parametrize("layers", [0, 1])
def test_the_surface_has_no_faces_between_pieces(layers):
    for whole, pieces in (
        (image(), td.split(image(), 8, layers)),
        (mixed_mesh(), divided(mixed_mesh(), 4, layers)),
    ):
        surface = td.extract_surface(pieces)
        assert_adds_up(surface, td.extract_surface(whole))
        assert (
            sum(x.num_cells for x in surface)
            == run_vtk(vtkGeometryFilter, whole).GetNumberOfCells()
        )


@pytest.mark.parametrize("layers", [0, 1])
def test_regions_run_through_pieces_and_have_the_wholes_numbers(layers):
    grid = image((14, 13, 3))
    kept = np.flatnonzero(np.random.default_rng(3).random(grid.num_cells) < 0.15)
    whole = td.connected_components(numbered(td.extract_cells(grid, kept)))
    assert values_of(whole, "region").max() > 5
    for piece in td.connected_components(divided(whole, 5, layers), fields=[]):
        for name, ids in (
            ("region", piece.global_ids.cells),
            ("point_region", piece.global_ids.points),
        ):
            assert_array_equal(values_of(piece, name), values_of(whole, name)[ids.numpy()])


def test_regions_join_by_position_without_ids():
    pieces = td.connected_components(unmarked(td.split(image(), 4)))
    assert {int(x) for piece in pieces for x in values_of(piece, "region")} == {0}


# --- Probing and tracing ---


def points_around(data, count, seed=4):
    low, high = np.reshape(data.bounds, (3, 2)).T
    return np.random.default_rng(seed).uniform(low - 0.1 * (high - low), high, (count, 3))


@pytest.mark.parametrize("layers", [0, 1])
def test_a_probe_finds_the_wholes_cells(layers):
    whole = numbered(mixed_mesh())
    # Just beside a point, one piece has a near miss and another has the cell.
    points = np.concatenate([points_around(whole, 200), whole.positions() + 1e-4, [[np.nan] * 3]])
    assert_same(td.probe(divided(whole, 4, layers), points), td.probe(whole, points))


def test_a_probe_takes_a_dataset_or_pieces():
    whole, where = image(), td.uniform_grid((6, 5, 4), (0, 0, 0.2), (0.21, 0.2, 0.3))
    expected = td.probe(whole, where, ["linear", "index"])
    found = td.probe(td.split(whole, 4), where, ["linear", "index"])
    in_pieces = td.probe(td.split(whole, 3), td.split(where, 2), ["linear", "index"])
    for result in (found, td.merge_pieces(in_pieces)):
        assert result.topology.point_dims == (6, 5, 4)
        for name in ("valid", "linear", "index"):
            assert_allclose(values_of(result, name), values_of(expected, name), rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"step_size": 0.1, "steps": 80, "direction": "both"},
        {"step_size": 0.4, "steps": 30, "step_unit": "length", "integrator": "euler"},
        {"step_size": 0.05, "steps": 99, "integrator": "rk45", "max_length": 1.5},
    ],
)
def test_particles_take_the_very_steps_that_they_take_in_the_whole(options):
    whole = with_swirl(curvilinear())
    pieces, seeds = td.split(whole, (3, 2, 2)), points_around(whole, 25)
    lines = td.streamlines(whole, "swirl", seeds, **options)
    assert 5 < lines.num_cells < lines.num_points / 2
    assert_same(td.streamlines(pieces, "swirl", seeds, **options), lines)
    assert_same(
        td.advect(pieces, "swirl", seeds, **options), td.advect(whole, "swirl", seeds, **options)
    )


def test_particles_resume_in_the_pieces_of_an_image():
    whole = with_swirl(image())
    pieces, seeds = td.split(whole, 4, 1), points_around(whole, 20)
    found = td.advect(pieces, "swirl", td.advect(pieces, "swirl", seeds, 0.1, 10), 0.1, 30)
    expected = td.advect(whole, "swirl", seeds, 0.1, 30)
    assert_array_equal(values_of(found, "status"), values_of(expected, "status"))
    assert_allclose(found.positions(), expected.positions(), atol=1e-4)
    assert_allclose(values_of(found, "linear"), values_of(expected, "linear"), atol=1e-3)


def test_lines_through_pieces_carry_the_chosen_fields():
    whole = with_swirl(image())
    whole.fields["time"] = td.Field(
        td.H1(whole), whole.fields["linear"].values, "s", roles="scalars"
    )
    lines = td.streamlines(td.split(whole, 4), "swirl", [(0.8, 0.3, 0.9)], 0.1, 99, fields="time")
    assert list(lines.fields) == ["seed", "time", "mesh_time"]
    assert (lines.fields["mesh_time"].unit, lines.fields["mesh_time"].roles) == ("s", {"scalars"})
    assert_allclose(values_of(lines, "mesh_time"), lines.positions() @ [1, 2, 3], atol=1e-5)
    assert lines.positions()[-1, 2] == pytest.approx(whole.bounds[5], abs=1e-6)


# --- Real files ---


@pytest.mark.parametrize("name", [each for each in FILES if each != "VTKCellTypes.vtk"])
def test_filters_on_a_split_file_add_up(name):
    whole = read_data(name)
    key, field = whole.fields.pairs()[-1] if name == "can.vtu" else whole.fields.pairs()[0]
    if name.endswith(".vtp"):
        key, field = "Temp", whole.fields["Temp"]
    for each in list(whole.fields):
        del whole.fields[each]
    whole.fields[key] = td.project(whole, field, td.H1)
    is_grid = isinstance(whole.topology, td.StructuredTopology)
    pieces = td.ghost_cells(td.split(whole, 4) if is_grid else divided(numbered(whole), 4))
    summary = td.statistics(whole, key)
    assert_same_statistics(td.statistics(pieces, key), summary, rtol=1e-4)
    assert td.integrate(pieces, []).measure == pytest.approx(vtk_measures(whole).sum(), rel=1e-3)
    for apply in (
        lambda x: td.contour(x, key, summary.mean + summary.sample_stddev / 2),
        lambda x: td.clip(x, key, summary.mean + summary.sample_stddev / 2),
        lambda x: td.threshold(x, key, summary.mean, summary.max),
    ):
        assert_adds_up([apply(piece) for piece in pieces], apply(whole))
    assert_adds_up(td.extract_surface(pieces), td.extract_surface(whole))
