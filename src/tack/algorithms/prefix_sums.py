"""The scan behind every algorithm: total each tile, scan the totals, then scan each tile.

A tile is 16 rows of 16 runs of 16 elements. The total of a run, a row or a tile adds its parts
from left to right, and each part's sums start from its parent's start plus the totals of the parts
before it. Workgroups and plain loops both keep that order, so floats get the same bits from both.
No workgroup waits for another, which only some devices would allow.

Integers give the same sums in any order. So where one thread would do all the work, it scans the
tiles in turn, and needs no totals.
"""

from collections.abc import Callable
from typing import Any

from tack.algorithms.allocation import backend_for, new_array
from tack.lang.constant import constant
from tack.lang.func import func
from tack.lang.internal import (
    WORKGROUP_SIZE,
    Device,
    ScalarType,
    barrier,
    i32,
    i64,
    is_float,
    like,
    select,
    shared_like,
    thread_id,
)
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Flag, Id, In, InOut, Int, Num, Out

LANES = constant(WORKGROUP_SIZE)
_RUN = constant(16)
TILE = constant(LANES * _RUN)

_IN_ORDER_FLOATS = 2048  # Up to this many floats add in order, exactly as `np.cumsum` adds them.
_IN_ORDER = 32  # Up to this many values of any type add in order, being too few for a workgroup.
_LEAST_SHARED_TILES = 32  # Fewer are done before other threads have started.


def prefix_sums(
    source: Any,
    target: Any,
    n: int,
    type: ScalarType,
    device: Device,
    *,
    inclusive: bool = False,
    close: bool = False,
    are_totals: bool = False,
) -> Array:
    """Scan in `type`. Gives the sum before each tile but the first, and at its end the total."""
    tiles = max(-(-n // TILE), 1)
    carries, backend = new_array(tiles + 1, type, device), backend_for(device)
    shared_bytes = (_PADDED_TILE + _PADDED_LANES + _RUN) * type.itemsize
    part = 1  # The tiles that one iteration scans.
    scan_tiles: Callable[..., None]
    if n <= (_IN_ORDER_FLOATS if type.is_float and not are_totals else _IN_ORDER):
        total_tiles, scan_tiles = _total_in_loops, _scan_in_order
    elif backend.prefers_workgroups and shared_bytes <= backend.max_shared_array_bytes:
        total_tiles, scan_tiles = _total_in_workgroups, _scan_in_workgroups
    else:
        total_tiles = _total_in_loops
        scan_tiles = _scan_in_loops if type.is_float else _scan_in_order
        is_short = not backend.prefers_workgroups and tiles < _LEAST_SHARED_TILES
        part = tiles if type.is_integer and (is_short or backend.num_threads == 1) else 1
    # The last part, whose last tile may be partial, comes before no other and needs no totals.
    if leading := (tiles - 1) // part * part:
        total_tiles(source, carries, leading)
        prefix_sums(carries, carries, leading, type, device, close=True, are_totals=True)
    from_zero = not (inclusive or are_totals)
    parts = (part,) if scan_tiles is _scan_in_order else ()
    scan_tiles(source, target, carries, n, tiles, inclusive, from_zero, close, *parts)
    return carries


@func
def _nothing(carries: In) -> Any:
    """What adds to any value without changing a bit: 0, or -0.0."""
    return -like(carries[0], 0)


@func
def _carry_into(tile: Id, carries: In, from_zero: Flag) -> Any:
    """An exclusive scan shows its start, which must not be -0.0."""
    start = select(from_zero, like(carries[0], 0), _nothing(carries))
    return start + carries[tile] if tile else start


@func
def _finish(total: Num, target: Out, carries: Out, n: Int, close: Flag) -> None:
    carries[carries.size - 1] = total
    if close:
        target[n] = total


# --- One iteration to a tile ---


@kernel
def _total_in_loops(source: In, carries: Out, tiles: Int) -> None:
    for tile in range(tiles):
        total = _nothing(carries)
        if is_float(total):
            for row in range(tile * _RUN, (tile + 1) * _RUN):
                row_total = _nothing(carries)
                for run in range(row * _RUN, (row + 1) * _RUN):
                    run_total = _nothing(carries)
                    for k in range(_RUN):
                        run_total += like(total, source[run * _RUN + k])
                    row_total += run_total
                total += row_total
        else:
            for k in range(TILE):
                total += like(total, source[tile * TILE + k])
        carries[tile] = total


@func
def _scan_stretch(
    source: In, target: Out, start: Id, size: Int, running: Num, inclusive: Flag
) -> Any:
    for k in range(size):
        before = running
        running += like(running, source[start + k])
        target[start + k] = select(inclusive, running, before)
    return running


@kernel
def _scan_in_order(
    source: In,
    target: Out,
    carries: InOut,
    n: Int,
    tiles: Int,
    inclusive: Flag,
    from_zero: Flag,
    close: Flag,
    part: Int,
) -> None:
    for number in range((tiles - 1) // part + 1):
        first, last = number * part, tiles - 1
        running, is_last = _carry_into(first, carries, from_zero), first + part > last
        for tile in range(first, min(first + part, last)):
            # A constant count spares each element an index conversion.
            running = _scan_stretch(source, target, tile * TILE, TILE, running, inclusive)
            if is_last:
                carries[tile + 1] = running
        if is_last:
            running = _scan_stretch(
                source, target, last * TILE, n - last * TILE, running, inclusive
            )
            _finish(running, target, carries, n, close)


@kernel
def _scan_in_loops(
    source: In,
    target: Out,
    carries: InOut,
    n: Int,
    tiles: Int,
    inclusive: Flag,
    from_zero: Flag,
    close: Flag,
) -> None:
    for tile in range(tiles):
        row_start = _carry_into(tile, carries, from_zero)
        running = row_start
        stop = min((tile + 1) * TILE, n)
        for row in range(tile * TILE, stop, LANES):
            run_start, row_total = row_start, _nothing(carries)
            for run in range(row, min(row + LANES, stop), _RUN):
                running, run_total = run_start, _nothing(carries)
                for k in range(run, min(run + _RUN, stop)):
                    value, before = like(running, source[k]), running
                    running += value
                    run_total += value
                    target[k] = select(inclusive, running, before)
                run_start += run_total
                row_total += run_total
            row_start += row_total
        if tile == tiles - 1:
            _finish(running, target, carries, n, close)


# --- One workgroup to a tile, and one iteration to a run ---


@func
def _padded(k: Id) -> Any:
    """Leaves a gap after every 32 cells, so that neighbouring runs start in different banks."""
    return k + (k >> 5)


_PADDED_TILE = constant(TILE + TILE // 32)
_PADDED_LANES = constant(LANES + LANES // 32)


@func
def _total_of(cells: In, first: Id) -> Any:
    total = cells[_padded(first)]
    for k in range(1, _RUN):
        total += cells[_padded(first) + k]
    return total


@func
def _total_rows(run_total: Num, runs: InOut, rows: Out) -> None:
    lane = thread_id()
    runs[_padded(lane)] = run_total
    barrier()
    if lane < _RUN:
        rows[lane] = _total_of(runs, lane * _RUN)
    barrier()


@func
def workgroup_prefix(start: Num, value: Num, model: In) -> Any:
    """`start` plus the values of the lanes before this one, in the type of the array `model`."""
    runs = shared_like(model, _PADDED_LANES)
    rows = shared_like(model, _RUN)
    lane = thread_id()
    _total_rows(value, runs, rows)
    if lane < _RUN:
        running = start
        for row in range(_RUN - 1):
            running = select(row < lane, running + rows[row], running)
        for k in range(_RUN):
            run_total = runs[_padded(lane * _RUN) + i32(k)]
            runs[_padded(lane * _RUN) + i32(k)] = running
            running += run_total
    barrier()
    return runs[_padded(lane)]


@func
def workgroup_sums(value: Num, model: In) -> Any:
    """The sum of the integers of the lanes before this one, and of all, in the type of `model`."""
    runs = shared_like(model, _PADDED_LANES)
    rows = shared_like(model, _RUN)
    lane = thread_id()
    runs[_padded(lane)] = value
    barrier()  # In a loop, this also keeps `rows` whole until all have read it.
    if lane < _RUN:
        running = _nothing(model)
        for k in range(_RUN):
            run_total = runs[_padded(lane * _RUN) + i32(k)]
            runs[_padded(lane * _RUN) + i32(k)] = running
            running += run_total
        rows[lane] = running
    barrier()
    before, total = runs[_padded(lane)], _nothing(model)
    for row in range(_RUN):
        before += select(row < lane // _RUN, rows[row], 0)
        total += rows[row]
    return before, total


@func
def _load_tile(source: In, start: Id, size: Int, cells: Out) -> None:
    """Neighbouring lanes read neighbouring elements, and no load is under a branch."""
    for step in range(_RUN):
        k = i32(step) * LANES + thread_id()
        value = like(cells[0], source[start + min(k, size - 1)])
        cells[_padded(k)] = select(k < size, value, _nothing(cells))
    barrier()


@kernel
def _total_in_workgroups(source: In, carries: Out, tiles: Int) -> None:
    for i in range(LANES * i64(tiles)):
        cells = shared_like(carries, _PADDED_TILE)
        runs = shared_like(carries, _PADDED_LANES)
        rows = shared_like(carries, _RUN)
        tile, lane = i // LANES, thread_id()
        _load_tile(source, tile * TILE, TILE, cells)
        _total_rows(_total_of(cells, lane * _RUN), runs, rows)
        if lane == 0:
            carries[tile] = _total_of(rows, 0)


@kernel
def _scan_in_workgroups(
    source: In,
    target: Out,
    carries: InOut,
    n: Int,
    tiles: Int,
    inclusive: Flag,
    from_zero: Flag,
    close: Flag,
) -> None:
    for i in range(LANES * i64(tiles)):
        cells = shared_like(carries, _PADDED_TILE)
        # Backwards, because the tiles that were totalled last are still in the cache.
        tile, lane = tiles - 1 - i // LANES, thread_id()
        start, size = tile * TILE, i32(min(n - tile * TILE, TILE))
        carry = _carry_into(tile, carries, from_zero)
        _load_tile(source, start, size, cells)
        running = workgroup_prefix(carry, _total_of(cells, lane * _RUN), carries)
        for k in range(_RUN):
            before = running
            running += cells[_padded(lane * _RUN) + i32(k)]
            cells[_padded(lane * _RUN) + i32(k)] = select(inclusive, running, before)
        barrier()
        for step in range(_RUN):
            position = i32(step) * LANES + lane
            if position < size:
                target[start + position] = cells[_padded(position)]
        if tile == tiles - 1 and lane == (size - 1) // _RUN:
            _finish(running, target, carries, n, close)
