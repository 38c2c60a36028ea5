"""Meshes in pieces, and comparing them with the whole."""

import numpy as np
from numpy.testing import assert_array_equal

import tack
import tack.dataset as td
from support.dataset.meshes import cell_lists, with_fields


def numbered(data):
    """The dataset, with its own ids as global ids."""
    data.global_ids = td.GlobalIds(np.arange(data.num_cells), np.arange(data.num_points))
    return data


def image(dims=(8, 7, 6)):
    """Its coordinates are not exact in binary."""
    return with_fields(td.uniform_grid(dims, (0.1, -0.2, 0.3), (0.13, 0.17, 0.19)))


def rectilinear():
    x, y, z = (np.linspace(0, 1, n) ** 1.5 for n in (8, 7, 6))
    return with_fields(td.rectilinear_grid(x, y, z))


def curvilinear():
    positions = image().positions()
    bent = positions + 0.05 * np.sin(3 * positions[:, [1, 2, 0]])
    return with_fields(td.DataSet(td.StructuredTopology((8, 7, 6)), bent))


def divided(data, count, ghost_layers=0):
    """Any mesh, in wedges about a slanted axis through its middle, so that all meet there."""
    centres = td.cell_centers(data).values.numpy().astype(np.float64)
    x, y, z = ((centres - centres.mean(axis=0)) / np.maximum(centres.std(axis=0), 1e-9)).T
    wedge = (np.arctan2(y + 0.3 * z, x + 0.1) / (2 * np.pi) % 1 * count).astype(int)
    pieces = td.PartitionedDataSet(
        td.extract_cells(data, np.flatnonzero(wedge == k)) for k in range(count)
    )
    return td.ghost_cells(pieces, ghost_layers) if ghost_layers else pieces


def unmarked(pieces):
    """The same pieces, which have forgotten their places."""
    for piece in pieces:
        piece.ghosts = piece.global_ids = None
    return pieces


def is_owned(piece, on):
    marks = getattr(piece.ghosts, on, None)
    count = piece.num_points if on == "points" else piece.num_cells
    return np.ones(count, bool) if marks is None else marks.numpy() == 0


def owned_count(pieces, on):
    return sum(int(is_owned(piece, on).sum()) for piece in pieces)


def owned_positions(pieces):
    return sorted_rows(np.concatenate([x.positions()[is_owned(x, "points")] for x in pieces]))


def sorted_rows(rows):
    return rows[np.lexsort(rows.T)]


def assert_same(found, expected):
    assert type(found.topology) is type(expected.topology)
    assert type(found.geometry.values) is type(expected.geometry.values)
    assert_array_equal(found.positions(), expected.positions(), strict=True)
    assert cell_lists(found) == cell_lists(expected)
    assert len(found.fields) == len(expected.fields)
    for name, field in expected.fields.pairs():
        values = found.fields[name, type(field.space)].values
        assert_array_equal(values.numpy(), field.values.numpy(), name, strict=True)


def with_swirl(data):
    """Adds a flow that circles the middle of the mesh, and slowly leaves it along z."""
    x, y, z = (data.positions() - data.positions().mean(axis=0)).T
    swirl = np.stack([-y, x, 0.1 + 0.2 * x * z], axis=1)
    data.fields["swirl"] = td.Field(td.H1(data), tack.array(swirl, tack.vec3(data.dtype)))
    return data
