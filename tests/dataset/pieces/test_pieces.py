"""Splitting, ghosts, global ids and merging, against the unsplit mesh and VTK."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.dataset.meshes import (
    cell_lists,
    flat_mesh,
    mixed_mesh,
    not_on_opencl,
    run_vtk,
    vtk_values,
)
from support.dataset.pieces import (
    assert_same,
    curvilinear,
    divided,
    image,
    is_owned,
    numbered,
    owned_count,
    rectilinear,
    unmarked,
)
from vtkmodules import vtkCommonDataModel as model
from vtkmodules.vtkFiltersParallel import vtkRemoveGhosts
from vtkmodules.vtkFiltersParallelDIY2 import vtkGenerateGlobalIds, vtkGhostCellsGenerator

import tack
import tack.dataset as td
from tack.interop.vtk import dataset_to_vtk as to_vtk, vtk_to_dataset as from_vtk

pytestmark = [pytest.mark.usefixtures("device"), not_on_opencl]

GRIDS = [image, rectilinear, curvilinear]


def vtk_pieces(algorithm, pieces, **settings):
    output = run_vtk(algorithm, to_vtk(pieces), **settings)
    return [output.GetPartition(k) for k in range(output.GetNumberOfPartitions())]


def values_of(data, name):
    return data.fields[name].values.numpy()


# --- split and merge_pieces ---


def test_blocks_are_even_and_run_x_fastest():
    pieces = td.split(image(), (3, 2, 1))
    assert [x.topology.cell_dims for x in pieces] == [(2, 3, 5), (2, 3, 5), (3, 3, 5)] * 2
    assert [x.topology.offset for x in pieces] == [(i, j, 0) for j in (0, 3) for i in (0, 2, 4)]
    assert (len(pieces), pieces.world.size, pieces[1]) == (6, 1, pieces.partitions[1])
    assert repr(pieces) == "<PartitionedDataSet: 6 pieces with 210 cells>"


def test_a_count_of_pieces_gets_the_least_area():
    assert {x.topology.cell_dims for x in td.split(td.uniform_grid((9, 9, 9)), 8)} == {(4, 4, 4)}
    assert {x.topology.cell_dims for x in td.split(td.uniform_grid((3, 17)), 4)} == {(2, 4)}


@pytest.mark.parametrize("layers", [0, 1, 3])
def test_each_entity_is_owned_once_and_a_point_by_the_lowest_piece(layers):
    whole = image()
    lowest = np.full(whole.num_points, -1)
    for k, piece in reversed(list(enumerate(td.split(whole, (3, 2, 2))))):
        lowest[piece.global_ids.points.numpy()] = k
    pieces = td.split(whole, (3, 2, 2), layers)
    for k, piece in enumerate(pieces):
        ids = piece.global_ids.points.numpy()
        assert_array_equal(piece.positions(), whole.positions()[ids])
        assert_array_equal(is_owned(piece, "points"), lowest[ids] == k)
    cells = np.concatenate([values_of(x, "index")[is_owned(x, "cells")] for x in pieces])
    assert sorted(cells) == list(range(whole.num_cells))


@pytest.mark.parametrize("make", [*GRIDS, lambda: image((7, 1, 5)), lambda: image((9,))])
def test_merging_undoes_a_split(make):
    whole = make()
    whole.time, whole.unit, whole.fields["wave"].unit = 2.5, "m", "K"
    whole.sets["some"] = td.Set(whole, "cells", [1, 5, 6])
    whole.fields["corners"] = td.project(whole, "wave", td.L2)
    for pieces in (td.split(whole, 4), td.split(whole, 3, 2), unmarked(td.split(whole, 4))):
        merged = td.merge_pieces(pieces)
        assert_same(merged, whole)
        assert (merged.time, merged.unit, merged.fields["wave"].unit) == (2.5, "m", "K")
        assert (merged.ghosts, merged.sets["some"].ids.numpy().tolist()) == (None, [1, 5, 6])
    assert merged.global_ids is None


@pytest.mark.parametrize("make", [mixed_mesh, lambda: flat_mesh(polygons=True)])
def test_merging_restores_any_mesh_from_its_global_ids(make):
    whole = numbered(make())
    whole.fields["corners"] = td.project(whole, "wave", td.L2)
    for layers in (0, 1):
        assert_same(td.merge_pieces(divided(whole, 3, layers)), whole)


def test_merging_takes_the_owners_values_and_the_chosen_fields():
    pieces = td.split(image(), 4)
    for piece in pieces:
        wave = np.where(is_owned(piece, "points"), values_of(piece, "wave"), np.nan)
        tack.copyto(piece.fields["wave"].values, wave)
    merged = td.merge_pieces(pieces.partitions[::-1], fields="wave")
    assert list(merged.fields) == ["wave"]
    assert_array_equal(values_of(merged, "wave"), values_of(image(), "wave"))


def test_blocks_that_fill_no_box_merge_into_an_unstructured_mesh():
    corner = td.split(image((5, 5, 3)), (2, 2, 1)).partitions[:3]
    merged = td.merge_pieces(corner)
    assert isinstance(merged.topology, td.UnstructuredTopology)
    assert_same(merged, td.extract_cells(image((5, 5, 3)), values_of(merged, "index")))
    assert merged.num_cells == 24


def test_images_with_origins_of_their_own_are_matched_in_spite_of_rounding():
    blocks = [td.uniform_grid((4, 3, 3), (0.7 + 0.3 * k, 0, 0), (0.1, 1, 1)) for k in range(4)]
    merged = td.merge_pieces(blocks)
    assert merged.topology.point_dims == (13, 3, 3)
    assert [x.topology.point_dims[0] for x in td.ghost_cells(blocks)] == [5, 6, 6, 5]


def test_a_tolerance_joins_points_that_have_drifted():
    whole, random = mixed_mesh(), np.random.default_rng(1)
    pieces = divided(whole, 3)
    for piece in pieces:
        piece.geometry = piece.positions() + random.uniform(-1e-4, 1e-4, (piece.num_points, 3))
    assert td.merge_pieces(pieces).num_points == sum(x.num_points for x in pieces)
    assert td.merge_pieces(pieces, tolerance=1e-3).num_points == whole.num_points


def test_empty_pieces_need_no_fields_and_no_pieces_make_an_empty_mesh():
    whole = image()
    pieces = td.PartitionedDataSet([td.point_cloud([]), *td.split(whole, 2)])
    assert_same(td.merge_pieces(pieces), whole)
    ghosted = td.ghost_cells(pieces)
    assert (ghosted[0].num_points, list(ghosted[0].fields)) == (0, list(whole.fields))
    td.update_ghosts(ghosted)
    assert td.statistics(pieces, "wave").n == whole.num_points
    assert td.integrate(pieces).measure == pytest.approx(td.integrate(whole).measure)
    assert td.merge_pieces([]).num_points == 0
    assert len(td.ghost_cells([])) == 0


# --- ghost_cells ---


@pytest.mark.parametrize("make", GRIDS)
@pytest.mark.parametrize("layers", [1, 3])
def test_a_grids_ghosts_are_those_that_a_split_gives(make, layers):
    expected = td.split(make(), (3, 2, 2), layers)
    given = td.split(make(), (3, 2, 2), 2) if layers == 1 else unmarked(td.split(make(), (3, 2, 2)))
    for found, piece in zip(td.ghost_cells(given, layers), expected, strict=True):
        assert_same(found, piece)
        assert found.topology.offset == piece.topology.offset
        assert_array_equal(found.ghosts.cells.numpy(), piece.ghosts.cells.numpy())
        assert_array_equal(found.ghosts.points.numpy(), piece.ghosts.points.numpy())


@pytest.mark.parametrize(
    "make", [lambda: divided(mixed_mesh(4), 4), lambda: unmarked(td.split(image(), 4))]
)
def test_ghost_cells_are_vtks(make):
    pieces = make()
    settings = {"NumberOfGhostLayers": 1, "BuildIfRequired": False}
    expected = vtk_pieces(vtkGhostCellsGenerator, pieces, **settings)
    for given, found, grid in zip(pieces, td.ghost_cells(pieces), expected, strict=True):
        ours = zip(values_of(found, "index"), found.ghosts.cells.numpy(), strict=True)
        theirs = (vtk_values(grid, name, "cells") for name in ("index", "vtkGhostType"))
        assert sorted(ours) == sorted(zip(*theirs, strict=True))
        # VTK repeats a point that two neighbours both send.
        points = {grid.GetPoint(k) for k in range(grid.GetNumberOfPoints())}
        assert found.num_points == len(points)
        assert is_owned(found, "points").sum() == (vtk_values(grid, "vtkGhostType") == 0).sum()
        if isinstance(given.topology, td.UnstructuredTopology):
            assert cell_lists(found)[: given.num_cells] == cell_lists(given)


def test_a_layer_reaches_through_any_number_of_pieces():
    """VTK is no oracle here: it misses a cell that is reached only by way of a third piece."""
    whole = mixed_mesh(4)
    corners = [set(ids) for _, ids in cell_lists(whole)]
    for piece in td.ghost_cells(divided(whole, 6), 2):
        cells = values_of(piece, "index")[is_owned(piece, "cells")]
        for _ in range(2):
            points = set().union(*(corners[cell] for cell in cells))
            cells = [cell for cell, ids in enumerate(corners) if ids & points]
        assert sorted(values_of(piece, "index")) == cells


def test_global_ids_decide_whatever_the_positions_are():
    whole = numbered(mixed_mesh())
    pieces = divided(whole, 3)
    expected = [piece.num_cells for piece in td.ghost_cells(pieces)]
    for k, piece in enumerate(pieces):
        piece.geometry = piece.positions() + 10 * k
        piece.global_ids = td.GlobalIds(points=piece.global_ids.points.numpy() * 2**40 - 2**45)
    assert [piece.num_cells for piece in td.ghost_cells(pieces)] == expected


# --- update_ghosts ---


@pytest.mark.parametrize(
    "make", [lambda: td.split(image(), 6, 2), lambda: divided(mixed_mesh(), 3, 1)]
)
def test_owners_overwrite_their_copies_in_place(make):
    pieces = make()
    places = {"wave": "points", "flow": "points", "index": "cells"}
    expected = [{name: values_of(piece, name) for name in places} for piece in pieces]
    for names in (["flow"], ["index", "wave"], []):
        for piece, (name, on) in itertools.product(pieces, places.items()):
            stale = values_of(piece, name)
            stale[~is_owned(piece, on)] = -7
            tack.copyto(piece.fields[name].values, stale)
        td.update_ghosts(pieces, *names)
        for piece, before in zip(pieces, expected, strict=True):
            for name in places:
                is_fresh = (values_of(piece, name) == before[name]).all()
                assert is_fresh == (name in names or not names)


def test_shared_points_are_updated_with_no_layer_of_cells():
    pieces = td.ghost_cells(td.split(image(), (2, 1, 1)), 0)
    for k, piece in enumerate(pieces):
        tack.copyto(piece.fields["wave"].values, k)
    td.update_ghosts(pieces, "wave")
    assert_array_equal(values_of(pieces[1], "wave"), np.arange(pieces[1].num_points) % 5 > 0)


# --- generate_global_ids and remove_ghosts ---


def test_global_ids_and_owners_are_vtks():
    whole = mixed_mesh()
    pieces = divided(whole, 4)
    found = td.generate_global_ids(pieces)
    expected = vtk_pieces(vtkGenerateGlobalIds, pieces)
    pairs = set()
    for piece, grid in zip(found, expected, strict=True):
        assert_array_equal(piece.ghosts.points.numpy(), vtk_values(grid, "vtkGhostType"))
        theirs = vtk_values(grid, "GlobalPointIds")
        pairs |= set(zip(piece.global_ids.points.numpy(), theirs, strict=True))
    assert sorted(ours for ours, _ in pairs) == list(range(whole.num_points))
    cells = np.concatenate([piece.global_ids.cells.numpy() for piece in found])
    assert cells.tolist() == list(range(whole.num_cells))


def test_ghost_cells_get_the_ids_of_their_owners():
    whole = image()
    pieces = td.split(whole, 4, 1)
    found = td.generate_global_ids(pieces)
    for on, count in (("cells", whole.num_cells), ("points", whole.num_points)):
        old, new = (
            np.concatenate([getattr(x.global_ids, on).numpy() for x in each])
            for each in (pieces, found)
        )
        assert len(set(zip(old, new, strict=True))) == len(set(new)) == new.max() + 1 == count
    for piece, given in zip(found, pieces, strict=True):
        assert_array_equal(piece.ghosts.points.numpy(), given.ghosts.points.numpy())


def test_removing_ghosts_leaves_vtks_cells():
    for piece in divided(mixed_mesh(), 3, 1):
        found, expected = td.remove_ghosts(piece), run_vtk(vtkRemoveGhosts, piece)
        assert_array_equal(values_of(found, "index"), vtk_values(expected, "index", "cells"))
        assert found.num_points == expected.GetNumberOfPoints()


def test_removing_ghosts_keeps_grids_and_owned_points():
    whole = image()
    for found, piece in zip(
        td.remove_ghosts(td.split(whole, 4, 2)), td.split(whole, 4), strict=True
    ):
        assert_same(found, piece)
    pieces = [td.remove_ghosts(td.threshold(x, "wave", 0, 1)) for x in td.split(whole, 8, 1)]
    assert owned_count(pieces, "points") == td.threshold(whole, "wave", 0, 1).num_points
    assert any(len(set(x.topology.connectivity.numpy())) < x.num_points for x in pieces)


# --- VTK's containers ---


def test_pieces_and_collections_go_to_vtk_and_back():
    pieces = td.split(rectilinear(), 3, 1)
    collection = to_vtk({"fluid": pieces, "wall": flat_mesh()})
    assert collection.IsA("vtkPartitionedDataSetCollection")
    assert collection.GetMetaData(1).Get(model.vtkCompositeDataSet.NAME()) == "wall"
    collection.SetPartition(2, 1, to_vtk(image()))
    back = from_vtk(collection)
    assert isinstance(back, td.Collection) and to_vtk(back).IsA("vtkPartitionedDataSetCollection")
    assert {name: len(x) for name, x in back.items()} == {"fluid": 3, "wall": 1, "block_2": 1}
    for found, piece in zip(back["fluid"], pieces, strict=True):
        assert_same(found, piece)
    assert_same(td.merge_pieces(back["fluid"]), rectilinear())
    cut = td.PartitionedDataSet(td.contour(x, "wave", 0.1) for x in back["fluid"])
    assert td.statistics(cut, "linear").n == td.contour(rectilinear(), "wave", 0.1).num_points


def test_pieces_far_from_zero_get_one_origin():
    far = td.uniform_grid((9, 3, 3), (1e7, 0, 0), dtype=tack.f64)
    pieces = from_vtk(to_vtk(td.split(far, 2)), tack.f32)
    assert {piece.origin for piece in pieces} == {(1e7 + 4, 1, 1)}
    assert_array_equal(td.merge_pieces(pieces).world_positions(), far.positions())


# --- Errors ---


def changed(change):
    pieces = td.split(image(), 2)
    change(pieces[1])
    return pieces


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "must be a DataSet, not int", lambda: td.PartitionedDataSet([1])),
        (TypeError, "must list datasets", lambda: td.PartitionedDataSet(image())),
        (TypeError, "World", lambda: td.PartitionedDataSet([], "world")),
        (TypeError, "structured grid", lambda: td.split(mixed_mesh(), 2)),
        (ValueError, "7 x 6 x 5 cells cannot be cut into 11", lambda: td.split(image(), 11)),
        (ValueError, "cannot be cut into 0", lambda: td.split(image(), 0)),
        (ValueError, "cannot be cut", lambda: td.split(image(), (1, 1, 6))),
        (ValueError, "one number for each axis", lambda: td.split(image(), (2, 2))),
        (ValueError, "ghost_layers", lambda: td.split(image(), 2, -1)),
        (ValueError, "layers", lambda: td.ghost_cells(td.split(image(), 2), -1)),
        (TypeError, "expected a PartitionedDataSet", lambda: td.ghost_cells(image())),
        (ValueError, "tolerance", lambda: td.merge_pieces(td.split(image(), 2), tolerance=-1)),
        (ValueError, "one of the 1 ranks", lambda: td.merge_pieces(td.split(image(), 2), root=1)),
        (KeyError, "nothing", lambda: td.ghost_cells(td.split(image(), 2), fields="nothing")),
        (ValueError, "result of ghost_cells", lambda: td.update_ghosts(td.split(image(), 2))),
        (KeyError, "nothing", lambda: td.update_ghosts(td.split(image(), 2, 1), "nothing")),
        (TypeError, "each of its pieces", lambda: td.CellLocator(td.split(image(), 2))),
        (
            ValueError,
            "'wave' on the points: it is absent in piece 1, but tack.f32 in piece 0",
            lambda: td.merge_pieces(changed(lambda x: x.fields.pop("wave"))),
        ),
        (
            ValueError,
            "differ in the field 'wave'",
            lambda: td.integrate(changed(lambda x: x.fields.pop("wave"))),
        ),
        (
            ValueError,
            "locator",
            lambda: td.probe(td.split(image(), 2), [], locator=td.CellLocator(image())),
        ),
        (NotImplementedError, "one piece", lambda: td.extract_surface(td.split(image(), 2), [0])),
        (
            TypeError,
            "belongs to one piece",
            lambda: td.integrate(td.split(image(), 2), image().geometry),
        ),
        (ValueError, "at least one value", lambda: td.statistics(td.PartitionedDataSet([]), "x")),
    ],
)
def test_bad_input_is_named(error, message, call):
    with pytest.raises(error, match=message):
        call()
