"""A collection's blocks, its merged mesh, and algorithms over it."""

import pickle

import numpy as np
import pytest
from support.dataset.meshes import (
    as_vtk,
    cell_lists,
    flat_mesh,
    mixed_mesh,
    not_on_opencl,
    vtk_points,
)
from vtkmodules.vtkFiltersCore import vtkAppendFilter

import tack
import tack.dataset as td

pytestmark = pytest.mark.usefixtures("mesh_device")


def values(data, key):
    return data.fields[key].values.numpy()


def box(x, *, heat=True):
    """The unit cube from x on, whose field "heat" is the x coordinate."""
    data = td.uniform_grid((3, 3, 3), origin=(x, 0, 0), spacing=(0.5,) * 3)
    if heat:
        data.fields["heat"] = td.Field(td.H1(data), tack.array(data.positions()[:, 0]), "K")
    return data


@pytest.fixture
def case():
    """Two solids, one of them in pieces, then a patch on their wall and a solid with no field."""
    wall = td.extract_extent(box(0), (0, 0, 0, 2, 0, 2))
    inner = td.Collection({"wall": wall, "nothing": None, "bare": box(5, heat=False)})
    blocks = td.Collection({"left": box(0), "right": td.split(box(1), 2), "others": inner})
    blocks.time = 2.5
    return blocks


def test_it_is_an_ordered_mapping(case):
    assert list(case) == ["left", "right", "others"]
    assert case[-1] is case["others"]
    assert [data.num_cells for data in case.datasets()] == [8, 4, 4, 4, 8]
    assert (case.num_cells, case.bounds) == (28, (0, 6, 0, 1, 0, 1))
    assert list(case.fields) == ["heat"]
    assert "    'wall': StructuredTopology: 9 points" in repr(case)
    assert pickle.loads(pickle.dumps(case)).time == 2.5
    with pytest.raises(KeyError, match=r"no block 'middle'.*'left'"):
        case["middle"]
    with pytest.raises(TypeError, match="must be a DataSet"):
        case["x"] = 3
    with pytest.raises(ValueError, match="cannot hold itself"):
        case["others"]["loop"] = case


def test_merging_appends_as_vtk_does():
    lines = td.DataSet(td.PolylineTopology([0, 3], [2, 0, 1]), np.eye(3, dtype=np.float32))
    parts = [mixed_mesh(2), td.DataSet(td.StructuredTopology((3, 3, 3)), box(0).positions()), lines]
    parts += [flat_mesh(2, polygons=True), td.point_cloud([[1, 2, 3]])]
    oracle = vtkAppendFilter()
    for part in parts:
        oracle.AddInputData(as_vtk(part))
    oracle.Update()
    merged = td.Collection(zip("abcde", parts, strict=True)).merged()
    assert cell_lists(merged) == cell_lists(oracle.GetOutput())
    np.testing.assert_array_equal(merged.positions(), vtk_points(oracle.GetOutput()))
    counts = [part.num_cells for part in parts]
    np.testing.assert_array_equal(values(merged, "block"), np.repeat(range(5), counts))
    index = [*range(counts[0]), *[np.nan] * 9, *range(counts[3]), np.nan]
    np.testing.assert_array_equal(values(merged, "index"), index)


@not_on_opencl
def test_merging_keeps_text_sets_places_and_orientation():
    near, far = box(0), td.uniform_grid((2, 2, 2), origin=(7e6, 0, 0), spacing=(-0.2, 1, 1))
    near.fields["name"] = td.Field(td.Constant(near), tack.zeros(8, tack.u8), strings=["clay"])
    far.fields["name"] = td.Field(td.Constant(far), tack.array([1]), strings=["clay", "sand"])
    far.sets["top"] = td.Set(far, "cells", [0])
    merged = td.Collection({"near": near, "far": far, "bare": box(2)}).merged()
    names = np.array(merged.fields["name"].strings)[values(merged, "name")]
    assert names.tolist() == ["clay"] * 8 + ["sand"] + [""] * 8
    assert merged.sets["top"].ids.numpy().tolist() == [8]
    np.testing.assert_allclose(merged.world_positions()[27:35], far.world_positions(), atol=1e-7)
    a, b, _, d, e, *_ = merged.positions()[list(cell_lists(merged)[8][1])]
    assert np.linalg.det([b - a, d - a, e - a]) == pytest.approx(0.2)


@not_on_opencl
def test_merging_refuses_fields_that_do_not_match(case):
    case["left"].fields["heat"].unit = "degC"
    with pytest.raises(ValueError, match="'heat' differ in their unit"):
        case.merged()
    assert list(case.merged(fields=[]).fields) == ["block"]
    assert td.Collection().merged().num_cells == 0


def test_a_filter_gives_a_collection_without_the_blocks_that_lack_the_field(case):
    hot = td.threshold(case, "heat", 0.5, 1.5)
    assert (list(hot), list(hot["others"]), hot.time) == (list(case), ["wall", "nothing"], 2.5)
    assert [hot["left"].num_cells, sum(piece.num_cells for piece in hot["right"])] == [4, 4]
    with pytest.raises(KeyError, match=r"no block has.*'cold'"):
        td.threshold(case, "cold", 0, 1)


@not_on_opencl
def test_each_block_carries_the_fields_that_it_has(case):
    moved = td.warp(case, (0, 0, 1), fields="heat")
    assert [list(data.fields) for data in moved.datasets()] == [["heat"]] * 4 + [[]]
    with pytest.raises(KeyError, match="'cold'"):
        td.warp(case, (0, 0, 1), fields=["heat", "cold"])
    with pytest.raises(ValueError, match="needs a surface") as caught:
        td.surface_normals(case)
    assert caught.value.__notes__ == ["in the block 'left'"]


@not_on_opencl
def test_a_derived_field_is_a_dict_that_can_be_stored_or_passed_on(case):
    slopes = td.gradients(case, "heat")
    np.testing.assert_allclose(slopes["right"][1].values.numpy(), [[1, 0, 0]] * 4, atol=1e-6)
    case.fields["steepness"] = td.magnitude(case, slopes)
    assert td.statistics(case, "steepness").mean == pytest.approx(16 / 20)
    assert list(td.cell_geometry(case).measure["others"]) == ["wall", "bare"]
    assert td.threshold(case, case.fields["steepness"], 0.5, 2).num_cells == 16
    del case.fields["steepness"]
    assert list(case.fields) == ["heat"]


@not_on_opencl
def test_an_expression_serves_the_blocks_that_have_its_inputs(case):
    assert td.threshold(case, tack.expr.field("2 * heat"), 1, 3).num_cells == 8
    case.fields["double"] = tack.expr.field("2 * heat")
    assert td.statistics(case, "double").max == 4
    doubles = values(case.merged(), "double")
    assert (np.nanmax(doubles), np.isnan(doubles).sum()) == (4, 27)
    with pytest.raises(tack.expr.ExprError, match="'cold'"):
        case.fields["double"] = tack.expr.field("2 * cold")


@not_on_opencl
def test_a_summary_covers_every_block(case):
    every = np.concatenate([np.tile([0, 0.5, 1], 9), np.tile([1, 1.5, 2], 9), np.zeros(9)])
    found = td.statistics(case, "heat")
    assert (found.n, found.mean) == (len(every), pytest.approx(every.mean()))
    assert found.population_variance == pytest.approx(every.var())
    assert td.integrate(case).measure == pytest.approx(3)
    assert td.integrate(case, "heat")[::2] == (pytest.approx(2), {"heat": pytest.approx(2)})


@not_on_opencl
def test_probes_and_streamlines_pass_from_block_to_block(case):
    sampled = td.probe(case, [(0.25, 0.5, 0.5), (1.75, 0.5, 0.5), (5.5, 0.5, 0.5)], "heat")
    assert values(sampled, "heat").tolist() == [0.25, 1.75, 0]
    assert values(sampled, "valid").tolist() == [1, 1, 0]
    case.fields["flow"] = td.gradients(case, "heat", at="points")
    line = td.streamlines(case, "flow", [(0.1, 0.4, 0.4)], 0.25, 100)
    assert line.bounds[:2] == pytest.approx((0.1, 2), abs=1e-2)


@not_on_opencl
def test_a_filter_that_needs_the_whole_merges_the_pieces_first(case):
    [whole] = td.largest_region(case)["right"]
    assert (whole.num_points, whole.num_cells) == (27, 8)
    assert values(td.voxelize(case, (5, 2, 2), "heat"), "heat")[:5] == pytest.approx(
        [0, 0.5, 1, 1.5, 2], abs=1e-4
    )


@not_on_opencl
def test_statistics_take_an_expression_or_fields_by_block_but_only_one_unit(case):
    assert td.statistics(case, tack.expr.field("2 * heat")).max == 4
    assert td.statistics(case, td.magnitude(case, "heat")).max == 2
    assert list(case.fields) == ["heat"]
    case["left"].fields["heat"].unit = "degC"
    with pytest.raises(ValueError, match="K and degC"):
        td.statistics(case, "heat")


@not_on_opencl
def test_a_formula_that_has_lost_its_input_does_not_leave_its_block_out(case):
    left = case["left"]
    left.fields["other"] = left.fields["heat"]
    left.fields["double"] = tack.expr.field("2 * other")
    del left.fields["other"]
    with pytest.raises(tack.expr.ExprError, match="'other'"):
        td.threshold(case, "heat", 0, 1)


@not_on_opencl
def test_merging_loses_no_field_and_no_digit():
    mirrored = td.uniform_grid((3, 2, 2), direction=np.diag([1, 1, -1]))
    height = td.Field(td.H1(mirrored), tack.array(mirrored.positions()[:, 2]))
    mirrored.fields.update(z=td.project(mirrored, height, td.L2), block=td.cell_ids(mirrored))
    merged = td.Collection({"a": mirrored}).merged()
    corners = merged.positions()[merged.topology.connectivity.numpy(), 2]
    assert (
        corners.tolist() == values(merged, "z").tolist() == [-1] * 4 + [0] * 4 + [-1] * 4 + [0] * 4
    )
    assert [values(merged, x).tolist() for x in ("block", "mesh_block")] == [[0, 0], [0, 1]]
    mirrored.fields["id"] = td.Field(td.Constant(mirrored), tack.array([1, 2**60], tack.i64))
    with pytest.raises(ValueError, match=r"'id'.*too large"):
        td.Collection({"a": mirrored, "b": box(0)}).merged()


@not_on_opencl
def test_merged_points_are_owned_if_any_of_their_copies_was():
    pieces = td.split(td.wavelet(2), 4, ghost_layers=1)
    whole = td.merge_points(td.Collection({"pieces": pieces}).merged())
    found, expected = td.statistics(whole, "RTData"), values(td.wavelet(2), "RTData")
    assert (found.n, found.mean) == (125, pytest.approx(expected.mean()))


@not_on_opencl
def test_pieces_that_label_a_field_differently_keep_its_meaning():
    pieces = td.PartitionedDataSet([box(0), box(1)])
    for factor, (piece, rock) in enumerate(zip(pieces, ("clay", "sand"), strict=True), 1):
        piece.fields["rock"] = td.Field(td.Constant(piece), tack.zeros(8, tack.u8), strings=[rock])
        piece.fields["scaled"] = tack.expr.field(f"{factor} * heat")
    whole = td.merge_pieces(pieces)
    names = np.array(whole.fields["rock"].strings)[values(whole, "rock")]
    assert names.tolist() == ["clay", "clay", "sand", "sand"] * 4
    assert values(whole, "scaled")[:5].tolist() == [0, 0.5, 1, 3, 4]
    pieces[1].fields["heat"].unit = "degC"
    with pytest.raises(ValueError, match="'heat' differ in their unit"):
        td.ghost_cells(pieces)


# --- Many small blocks, which run as one mesh ---

FILTERS = {
    "contour": lambda data: td.contour(data, "RTData", [150, 200]),
    "clip": lambda data: td.clip(data, "RTData", 150, False, ["RTData", "index"]),
    "threshold": lambda data: td.threshold(data, "RTData", 100, 200, fields=[]),
    "shrink": td.shrink,
    "tubes": lambda data: td.tubes(td.extract_edges(data), 0.1, 3),
    "pipeline": lambda data: td.extract_surface(td.threshold(data, "RTData", 100, 200)),
}


def small_blocks(kind):
    blocks = td.Collection()
    for k, piece in enumerate(td.split(td.wavelet(4), (4, 3, 3), ghost_layers=kind == "ghosts")):
        piece.fields["index"] = td.cell_ids(piece)
        if kind != "ghosts":
            piece.ghosts = piece.global_ids = None
        blocks[f"b{k}"] = td.clip(piece, td.Sphere((0, 0, 0), 3)) if kind == "mixed" else piece
        blocks[f"b{k}"].time = k
    return blocks


def contents(data):
    marks = [
        getattr(x, on, None) for x in (data.ghosts, data.global_ids) for on in ("cells", "points")
    ]
    arrays = [None if x is None else x.numpy() for x in marks]
    fields = {key: values(data, key) for key in data.fields}
    return [cell_lists(data), data.positions(), fields, arrays, data.time]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("threshold", "images"),
        *(pytest.param(name, "mixed", marks=not_on_opencl) for name in FILTERS),
        pytest.param("clip", "ghosts", marks=not_on_opencl),
    ],
)
def test_a_batch_gives_what_each_block_gives_alone(monkeypatch, name, kind):
    blocks, calls = small_blocks(kind), []
    make = td.DataSet.successor
    monkeypatch.setattr(td.DataSet, "successor", lambda *a: calls.append(a) or make(*a))
    together = FILTERS[name](blocks)
    assert len(calls) < len(blocks) / 2
    assert together.num_cells > 100
    for key, data in blocks.items():
        np.testing.assert_equal(contents(together[key]), contents(FILTERS[name](data)))


@not_on_opencl
def test_a_batch_of_images_has_the_contour_and_the_summaries_of_their_whole():
    blocks = small_blocks("images")
    surface = td.contour(blocks, "RTData", 150)
    blocks["b0"].fields["RTData"].values.fill(0)  # The result must not be computed from this later.
    expected = td.contour(td.wavelet(4), "RTData", 150)
    assert td.integrate(surface).measure == pytest.approx(td.integrate(expected).measure)
    assert td.statistics(surface, "RTData").max == pytest.approx(150)
    assert surface.merged().num_cells == expected.num_cells
    assert list(td.integrate(surface).values) == ["RTData", "index"]


@not_on_opencl
def test_a_bad_id_does_not_reach_into_the_next_block():
    blocks = small_blocks("mixed")
    blocks["b0"].topology.connectivity.fill(blocks["b0"].num_points)
    with pytest.raises(IndexError):
        td.threshold(blocks, "RTData", 100, 200)
        tack.sync()
