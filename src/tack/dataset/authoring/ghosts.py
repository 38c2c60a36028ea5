"""What ghost marks mean: which cells a filter sees, and which entities a summary counts."""

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import flagged
from tack.algorithms.moves import fill_flagged
from tack.algorithms.segments import segment_broadcast
from tack.arrays.operands import Operand, materialize
from tack.dataset.authoring.common_arguments import positions_of
from tack.dataset.dataset import DataSet
from tack.dataset.marks import Ghosts
from tack.dataset.placement import stored
from tack.lang.creation import ones, zeros
from tack.lang.internal import i32, i64, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, InOut, Int, Obj, Out

DUPLICATE = Ghosts.DUPLICATECELL  # Points have the same bit.
OF_ITS_CELL = 255  # Stands for the marks of a new point that belongs to one cell of the input.
_HIDDEN_CELL = Ghosts.HIDDENCELL | Ghosts.REFINEDCELL


def marks_of(data: DataSet, on: str) -> Array:
    """Those of the "points" or "cells", which are zeros if there are none."""
    marks = getattr(data.ghosts, on, None)
    if marks is None:
        return zeros(data.topology.count(on), u8, device=data.device)
    return stored(marks, data.device)


def bits_of(data: DataSet, on: str, bits: int) -> Array | None:
    """1 for the "points" or "cells" whose marks have any of these bits. None if none has."""
    if getattr(data.ghosts, on, None) is None:
        return None
    flags = new_array(data.topology.count(on), u8, data.device)
    return flags if _test_bits(marks_of(data, on), bits, flags) else None


def without_bits(data: DataSet, on: str, bits: int) -> Array:
    """1 for the "points" or "cells" whose marks have none of these bits."""
    flags = bits_of(data, on, bits)
    if flags is None:
        return ones(data.topology.count(on), u8, device=data.device)
    return negated(flags)


def hidden_cells(data: DataSet) -> Array | None:
    """1 for a cell that is hidden or refined, or has a hidden point. None if there is none."""
    hidden = bits_of(data, "cells", _HIDDEN_CELL)
    if (points := bits_of(data, "points", Ghosts.HIDDENPOINT)) is None:
        return hidden
    touching = cells_at(data, points)
    return touching if hidden is None else with_bit(touching, hidden)


def clear_hidden(data: DataSet, flags: Array, on: str = "cells") -> None:
    hidden = hidden_cells(data) if on == "cells" else bits_of(data, on, Ghosts.HIDDENPOINT)
    if hidden is not None:
        fill_flagged(hidden, 0, flags)


def unowned_cells(data: DataSet) -> Array | None:
    """1 for a duplicate or hidden cell. None if there is none."""
    copies, hidden = bits_of(data, "cells", DUPLICATE), hidden_cells(data)
    if copies is None or hidden is None:
        return hidden if copies is None else copies
    return with_bit(copies, hidden)


def owned_ids(data: DataSet, on: str) -> Array | None:
    """The entities that a summary counts: neither duplicate nor hidden. None stands for all."""
    if data.ghosts is None:
        return None
    check_not_lost(data, "points" if on == "points" else "cells", "cut")
    if on == "points":
        skipped = bits_of(data, on, DUPLICATE | Ghosts.HIDDENPOINT)
    else:
        skipped = unowned_cells(data)
    if on in ("faces", "edges") and (
        skipped is not None or bits_of(data, "points", DUPLICATE) is not None
    ):
        raise NotImplementedError(f"ghost marks do not say which piece owns the {on}")
    if skipped is not None and on == "corners":
        corners = segment_broadcast(skipped, data.topology.offsets, data.topology.connectivity.size)
        skipped = materialize(corners)
    return None if skipped is None else flagged(negated(skipped), data.id_dtype)


def check_not_lost(data: DataSet, *places: str) -> None:
    if data.ghosts is not None and data.ghosts._lost.intersection(places):
        raise NotImplementedError(
            f"a filter made these {places[0]} from a piece with no ghost cells, and so lost track "
            "of what the piece owns: call ghost_cells first, or split with ghost_layers=1"
        )


def has_layer(data: DataSet) -> bool:
    """Whether the dataset has every cell of the whole around each point that it owns."""
    if data.ghosts is not None and data.ghosts._has_layer is not None:
        return data.ghosts._has_layer
    shares_points = bits_of(data, "points", DUPLICATE) is not None
    return not shares_points or bits_of(data, "cells", DUPLICATE) is not None


def ghosts_with(cells: Operand | None, points: Operand | None, *, layer: bool) -> Ghosts:
    ghosts = Ghosts(cells, points)
    ghosts._has_layer = layer
    return ghosts


def settle_inner_points(data: DataSet) -> None:
    """A point that is marked `OF_ITS_CELL` becomes a duplicate unless an owned cell uses it."""
    is_used = points_of(data, without_bits(data, "cells", DUPLICATE))
    _settle(is_used, OF_ITS_CELL, DUPLICATE, marks_of(data, "points"))


def mark_vertices(data: DataSet) -> DataSet:
    """Gives each cell of a cloud the owner of its point."""
    if (ghosts := data.ghosts) is not None:
        ghosts.cells, ghosts._has_layer = bits_of(data, "points", DUPLICATE), True
        ghosts._lost = frozenset(["points", "cells"] if "points" in ghosts._lost else [])
    return data


def mark_lines(data: DataSet) -> DataSet:
    """Gives each edge the owner of one end, which with a ghost layer has all the edge's cells."""
    if (ghosts := data.ghosts) is None:
        return data
    if not ghosts._has_layer:
        ghosts._lost |= {"cells"}
    elif ghosts.points is not None:
        ghosts.cells = new_array(data.num_cells, u8, data.device)
        ends, marks = data.topology.connectivity, marks_of(data, "points")
        _mark_by_first_end(ends, positions_of(data), marks, DUPLICATE, ghosts.cells)
    return data


def cells_at(data: DataSet, points: Array) -> Array:
    """1 for each cell with a flagged point."""
    flags = new_array(data.num_cells, u8, data.device)
    _flag_cells_at(data.topology.links(), points, flags)
    return flags


def points_of(data: DataSet, cells: Array) -> Array:
    """1 for each point of a flagged cell."""
    flags = zeros(data.num_points, u8, device=data.device)
    _flag_points_of(data.topology.links(), cells, flags)
    return flags


def negated(flags: Operand) -> Array:
    result = new_array(flags.size, u8, flags.device)
    _negate(flags, result)
    return result


def with_bit(marks: Array, flags: Array) -> Array:
    """New marks, whose lowest bit, which is that of a duplicate, is also set where flagged."""
    return _changed(marks, flags, 0xFF)


def with_duplicates(marks: Array, flags: Array) -> Array:
    """New marks, in which the flagged entities and no others are duplicates."""
    return _changed(marks, flags, 0xFF ^ DUPLICATE)


def _changed(marks: Array, flags: Array, kept_bits: int) -> Array:
    result = new_array(marks.size, u8, marks.device)
    _change(marks, flags, kept_bits, result)
    return result


@kernel
def _test_bits(marks: In, bits: Int, flags: Out) -> int:
    found = i32(0)
    for k in range(flags.size):
        flag = i32(marks[k] & bits != 0)
        flags[k] = flag
        found = max(found, flag)
    return int(found)


@kernel
def _negate(flags: In, out: Out) -> None:
    for k in range(out.size):
        out[k] = flags[k] == 0


@kernel
def _change(marks: In, flags: In, kept_bits: Int, out: Out) -> None:
    for k in range(out.size):
        out[k] = marks[k] & kept_bits | (flags[k] != 0)


@kernel
def _flag_cells_at(links: Obj, points: In, flags: Out) -> None:
    for cell in range(flags.size):
        key, found = links.key_of(cell), 0
        for j in range(links.num_points(key)):
            found |= points[links.point_id(key, j)] != 0
        flags[cell] = found


@kernel
def _flag_points_of(links: Obj, cells: In, flags: Out) -> None:
    for cell in range(cells.size):
        if cells[cell]:
            key = links.key_of(cell)
            for j in range(links.num_points(key)):
                flags[links.point_id(key, j)] = 1


@kernel
def _settle(is_used: In, open: Int, duplicate: Int, marks: InOut) -> None:
    for p in range(marks.size):
        if marks[p] == open:
            marks[p] = 0 if is_used[p] else duplicate


@kernel
def _mark_by_first_end(ends: In, positions: In, marks: In, bits: Int, out: Out) -> None:
    """Pieces number the ends differently, but agree on the order of their positions."""
    for line in range(out.size):
        a, b = ends[2 * i64(line)], ends[2 * i64(line) + 1]
        x, y, z = positions[b] - positions[a]
        rise = x if x != 0 else y if y != 0 else z
        out[line] = marks[a if rise >= 0 else b] & bits
