"""Every collective on six pieces, spread over the ranks that run this. Each prints a digest."""

import hashlib
import sys

import numpy as np
import pytest

import tack
import tack.dataset as td
from support.dataset.pieces import image, unmarked, with_swirl
from tack.communication import Blocks, World

SEEDS = np.random.default_rng(0).uniform((0.1, -0.2, 0.3), (1.1, 0.9, 1.2), (12, 3))


def arrays_of(data):
    parts = [data.geometry.values, data.topology.connectivity]
    parts += [field.values for field in data.fields.values()]
    for marks in (data.ghosts, data.global_ids):
        parts += [getattr(marks, on, None) for on in ("cells", "points")]
    return [part.numpy().tobytes() for part in parts if part is not None]


def spread(datasets, world, shares):
    """Rank k has `shares[k]` of them."""
    start = sum(shares[: world.rank])
    return td.PartitionedDataSet(datasets[start : start + shares[world.rank]], world)


def six_pieces():
    """They are uneven and the last is empty. So some of them, with their ghosts, fill no box."""
    whole = with_swirl(image())
    del whole.fields["flow"]
    return [*unmarked(td.split(whole, (3, 2, 1))[:5]), td.point_cloud([])]


def digest(world, shares):
    pieces, everyone = spread(six_pieces(), world, shares), Blocks(["cpu"], world)
    # Ranks with no pieces of the mesh have seeds, and others have none.
    seeds = spread([td.point_cloud(x) for x in np.split(SEEDS, 6)], world, shares[::-1])

    def gathered(datasets):
        by_rank = everyone.all_gather(
            {world.rank: [arrays_of(x) for x in datasets if x is not None]}
        )
        return [arrays for each in by_rank for arrays in each]

    ghosted = td.ghost_cells(pieces, 2)
    for k, piece in enumerate(ghosted, sum(shares[: world.rank])):
        tack.copyto(piece.fields["linear"].values, k)
    td.update_ghosts(ghosted, "linear")
    merged = td.merge_pieces(ghosted, root=world.size - 1)
    assert (merged is None) == (world.rank != world.size - 1)
    results = [
        gathered(ghosted),
        gathered([merged]),
        gathered(td.generate_global_ids(pieces)),
        gathered(td.extract_surface(ghosted)),
        gathered(td.connected_components(pieces)),
        td.statistics(ghosted, "wave"),
        td.integrate(pieces, "wave"),
        gathered(td.probe(pieces, seeds, "wave")),
        gathered(td.advect(pieces, "swirl", seeds, 0.1, 15)),
        arrays_of(td.streamlines(pieces, "swirl", SEEDS, 0.1, 15)),
    ]
    return hashlib.sha256(repr(results).encode()).hexdigest()


def check_that_all_raise(world, shares, culprit):
    pieces = spread(six_pieces(), world, shares)

    def but(usual, wrong):
        return wrong if world.rank == culprit else usual

    # A rank that has no points can see only that its name is not the others'.
    has_points = shares[culprit] and sum(shares[:culprit]) < 5
    unknown, name = KeyError if has_points else ValueError, but("swirl", "nothing")
    for kind, text, call in [
        (unknown, "nothing", lambda: td.ghost_cells(pieces, fields=name)),
        (unknown, "nothing", lambda: td.merge_pieces(pieces, fields=name)),
        (unknown, "nothing", lambda: td.statistics(pieces, name)),
        (unknown, "nothing", lambda: td.integrate(pieces, name)),
        (unknown, "nothing", lambda: td.extract_surface(pieces, fields=name)),
        (unknown, "nothing", lambda: td.connected_components(pieces, name)),
        (unknown, "nothing", lambda: td.probe(pieces, [], name)),
        (unknown, "nothing", lambda: td.advect(pieces, name, [], 0.1, 1)),
        (unknown, "nothing", lambda: td.advect(pieces, "swirl", [], 0.1, 1, fields=name)),
        (unknown, "nothing", lambda: td.update_ghosts(pieces, name)),
        (ValueError, "layers", lambda: td.ghost_cells(pieces, but(1, -1))),
        (ValueError, "tolerance", lambda: td.generate_global_ids(pieces, tolerance=but(0, -1))),
        (ValueError, "root", lambda: td.merge_pieces(pieces, root=but(0, 7))),
        (TypeError, "not int", lambda: td.ghost_cells(but(pieces, [1]), world=world)),
        (TypeError, "shape", lambda: td.probe(pieces, but(SEEDS, [1, 2]))),
        (NotImplementedError, "faces", lambda: td.extract_surface(pieces, but(None, [0]))),
        (ValueError, "step_size", lambda: td.streamlines(pieces, "swirl", [], but(1, -1), 1)),
    ]:
        with pytest.raises(kind, match=f"rank {culprit}: .*{text}"):
            call()

    # Valid by themselves. Of two ranks either may be at fault, so both are named.
    for call in (
        lambda: td.statistics(pieces, but("wave", "linear")),
        lambda: td.ghost_cells(pieces, but(1, 2)),
        lambda: td.advect(pieces, "swirl", [], 0.1, but(1, 2)),
    ):
        with pytest.raises(ValueError, match=f"{'^' * (world.size > 2)}rank {culprit}"):
            call()
    if has_points:
        if world.rank == culprit:
            del pieces[0].fields["wave"]
        with pytest.raises(ValueError, match=f"^rank {culprit}: .*'wave' .*: it is absent"):
            td.merge_pieces(pieces)


if __name__ == "__main__":
    from mpi4py import MPI

    ranks, counts = World(MPI.COMM_WORLD), [int(share) for share in sys.argv[1:]]
    if ranks.size > 1:
        check_that_all_raise(ranks, counts, culprit=0 if ranks.size < 4 else 2)
    sys.stdout.write(f"Digest: {digest(ranks, counts)}\n")
