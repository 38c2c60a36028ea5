"""The outside of the whole mesh, without the faces between pieces."""

from typing import Any

from tack.dataset.authoring.ghosts import DUPLICATE, bits_of, has_layer
from tack.dataset.dataset import DataSet
from tack.dataset.filters.surfaces.surface import extract_surface as of_dataset
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.ghost_cells import ghost_cells
from tack.dataset.pieces.group import Group, keys_for
from tack.dataset.pieces.remove_ghosts import remove_ghosts


def extract_surface(
    data: PartitionedDataSet, faces: Any = None, fields: Any = None
) -> PartitionedDataSet:
    """Given pieces, it gives each one's part of the surface of the whole."""
    group = Group(data)

    def refuse_faces() -> None:
        if faces is not None:
            raise NotImplementedError("faces belong to one piece: extract them from each in turn")

    def sees_neighbours(_: int, piece: DataSet) -> bool:
        has_copies = bits_of(piece, "cells", DUPLICATE) is not None
        return not piece.num_points or (has_copies and has_layer(piece))

    group.world._agree(refuse_faces)
    keys = group.agreed_fields(fields)
    if not all(group.gather(sees_neighbours).values()):
        group = Group(ghost_cells(data, fields=keys))
    group.replace(lambda _, piece: remove_ghosts(of_dataset(piece, None, keys_for(piece, keys))))
    return group.result()
