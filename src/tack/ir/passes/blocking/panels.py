"""A nest on the CPU. An iteration takes one column of many rows, and SIMD lanes take many columns.

It copies a stretch of its column's operands into a local array, the *panel*. A local array holds a
vector for each element, so the lanes' panels lie side by side in the cache, whatever the layout of
the operands. A few rows at a time then run through the panel, with their sums in registers.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager

from tack.ir import nodes as ir
from tack.ir.analysis.size import size_of
from tack.ir.builder import Builder
from tack.ir.machine import Machine
from tack.ir.passes.blocking.operands import Nest
from tack.ir.passes.blocking.writer import Point, Sizes, Writer, all_of, arrays_for, long
from tack.ir.types import i64

_MOST_LANES = 64
_MOST_ROWS, _MOST_SUMS, _MOST_IN_A_ROUND = 6, 24, 96  # Of the rows that run together.
_DEPTH = 512  # Rounds in the panels of all operands together.
# The rows that one panel serves. More make up better for copying it, and fewer suit more threads.
_SMALLEST_SHARE, _LARGEST_SHARE, _WANTED_PIECES = 48, 512, 16
_FEWEST_ROWS, _FEWEST_COLUMNS, _FEWEST_ROUNDS = 4, 8, 8
_RUNS = ir.SUM_BLOCK // ir.SUM_RUN
_MOST_ARRAYS = 24  # Operands and carried locals.


def in_panels(host: Builder, nest: Nest, sizes: Sizes) -> list[tuple[ir.Value, ir.Parallel]]:
    """The blocked loop, with the condition under which it pays."""
    if len(nest.columns.operands) + len(nest.carried) > _MOST_ARRAYS:
        return []
    room = min(_MOST_SUMS // len(nest.carried), _MOST_IN_A_ROUND // size_of(nest.core))
    panels = _Panels(nest, sizes, min(max(room, 1), _MOST_ROWS))
    strips = host.parts(sizes.columns, _MOST_LANES)
    share = _share(host, sizes, strips, panels.height)
    held_bits = panels.height * sum(local.type.bits for local in nest.carried)
    group, column = ir.Index(i64, "rows"), ir.Index(i64, "column", held_bits=held_bits)
    with panels.builder.when(panels.builder.op("lt", column, sizes.columns)):
        panels.run(panels.builder.op("mul", group, share), share, column)
    # With rows of whole vectors, no thread's stretch of iterations starts within a vector.
    width = host.with_number("mul", strips, _MOST_LANES)
    pays = all_of(
        host,
        host.op("le", long(_FEWEST_ROWS), sizes.rows),
        host.op("le", long(_FEWEST_COLUMNS), sizes.columns),
        host.op("le", long(_FEWEST_ROUNDS), sizes.rounds),
    )
    return [(pays, panels.loop((group, _parts(host, sizes.rows, share)), (column, width)))]


def _parts(builder: Builder, count: ir.Value, size: ir.Value) -> ir.Value:
    """`count / size`, rounded up, for a count that is not zero."""
    last = builder.with_number("sub", count, 1)
    return builder.with_number("add", builder.op("floordiv", last, size), 1)


def _share(host: Builder, sizes: Sizes, strips: ir.Value, height: int) -> ir.Value:
    """The rows of an iteration: about equally many for all, and a multiple of `height`."""
    wanted = _parts(host, long(_WANTED_PIECES), host.op("mul", strips, sizes.batches))
    groups = host.op("min", wanted, _parts(host, sizes.rows, long(_SMALLEST_SHARE)))
    groups = host.op("max", groups, _parts(host, sizes.rows, long(_LARGEST_SHARE)))
    blocks = _parts(host, sizes.rows, host.with_number("mul", groups, height))
    return host.with_number("mul", blocks, height)


class _Panels(Writer):
    def __init__(self, nest: Nest, sizes: Sizes, height: int) -> None:
        super().__init__(nest)
        self._sizes, self.height = sizes, height
        self._depth = _DEPTH >> (len(nest.columns.operands) - 1).bit_length()
        if nest.inner.is_grouped:
            self._depth = ir.SUM_BLOCK
        self._panels = arrays_for(nest.columns.operands, "panel", ir.Space.PRIVATE, self._depth)
        self._sums = arrays_for(nest.carried, "sums", ir.Space.PRIVATE, _LARGEST_SHARE + height)

    def run(self, first: ir.Value, share: ir.Value, column: ir.Value) -> None:
        builder, nest, sizes = self.builder, self.nest, self._sizes
        rows = self._left(sizes.rows, first, share)
        blocks = _parts(builder, rows, long(self.height))

        def row_at(offset: ir.Value) -> ir.Value:
            return self.within(builder.op("add", first, offset), sizes.rows)

        with self._count(self.at(blocks, self.height)) as offset:
            self.put(self._sums, offset, Point(self, row_at(offset), column).start())
        with self._count(builder.parts(sizes.rounds, self._depth)) as stretch:
            start = self.at(stretch, self._depth)
            depth = self._left(sizes.rounds, start, long(self._depth))
            with self._count(depth) as step:
                round = builder.op("add", start, step)
                self.put(self._panels, self._slot(step), self.fetch(nest.columns, column, round))
            with self._count(blocks) as block:
                places = [self.at(block, self.height, k) for k in range(self.height)]
                self._block(list(map(row_at, places)), places, column, start, depth)
        with self._count(rows) as offset:
            point = Point(self, builder.op("add", first, offset), column)
            point.finish(self.get(self._sums, offset, nest.carried))

    def _block(
        self,
        rows: list[ir.Value],
        places: list[ir.Value],
        column: ir.Value,
        first: ir.Value,
        depth: ir.Value,
    ) -> None:
        """Run `depth` rounds, from the `first`, for the rows whose sums are at these `places`."""
        builder, nest = self.builder, self.nest
        points = [Point(self, row, column) for row in rows]

        def run_round(step: ir.Value, slot: ir.Value) -> None:
            round, columns = builder.op("add", first, step), nest.columns
            of_column = columns.given(self.get(self._panels, slot, columns.operands))
            for row, point in zip(rows, points, strict=True):
                of_row = nest.rows.given(self.fetch(nest.rows, row, round))
                point.run_round(round, of_row, of_column)

        runs: ir.Value = long(0)
        if nest.inner.is_grouped:
            runs, depth = self.divided(depth, ir.SUM_RUN)
            with builder.when(builder.is_nonzero(runs)):
                self._add_runs(points, places, runs, run_round)
        for place, point in zip(places, points, strict=True):
            point.resume(self.get(self._sums, place, nest.carried))
        with self._count(depth) as number:
            step = self.at(runs, ir.SUM_RUN, number)
            run_round(step, self._slot(step))
        for place, point in zip(places, points, strict=True):
            self.put(self._sums, place, point.values())

    def _add_runs(
        self,
        points: list[Point],
        places: list[ir.Value],
        runs: ir.Value,
        run_round: Callable[[ir.Value, ir.Value], None],
    ) -> None:
        """Compute a block's partial sums one after the other, and add them up as `For` defines.

        Taken with their numbers' bits reversed, the two halves of each addition follow each other.
        So only one sum waits on each level of the tree, like the carries of a binary counter.
        """
        builder, carried, levels = self.builder, self.nest.carried, ir.SUM_RUN.bit_length() - 1
        waiting = [arrays_for(carried, "waiting", ir.Space.PRIVATE, levels + 1) for _ in points]
        with self._count(long(ir.SUM_RUN)) as turn:
            position: ir.Value = long(0)
            carries: ir.Value = long(0)  # The ones at the low end of `turn`.
            carry: ir.Value = long(1)
            for level in range(levels):
                bit = self.divided(self.divided(turn, 1 << level)[0], 2)[1]
                position, carry = self.at(position, 2, bit), builder.op("and", carry, bit)
                carries = builder.op("add", carries, carry)
            for point in points:
                point.resume(self.zeros)
            with self._count(runs) as run:
                run_round(self.at(run, ir.SUM_RUN, position), self.at(position, _RUNS, run))
            with self._count(carries) as lower:
                for point, arrays in zip(points, waiting, strict=True):
                    point.add(self.get(arrays, lower, carried))
            for point, arrays in zip(points, waiting, strict=True):
                self.put(arrays, carries, point.values())
        for place, arrays in zip(places, waiting, strict=True):
            pairs = zip(
                self.get(self._sums, place, carried),
                self.get(arrays, long(levels), carried),
                strict=True,
            )
            self.put(self._sums, place, [builder.op("add", *pair) for pair in pairs])

    def _count(self, count: ir.Value) -> AbstractContextManager[ir.Index]:
        """A round of several vectors is long enough, so unrolling would only slow the compiler."""
        return self.builder.count(count, is_cold=True)

    def _slot(self, step: ir.Value) -> ir.Value:
        """A panel has the rounds of each partial sum side by side."""
        if not self.nest.inner.is_grouped:
            return step
        run, position = self.divided(step, ir.SUM_RUN)
        return self.at(position, _RUNS, run)

    def _left(self, count: ir.Value, start: ir.Value, most: ir.Value) -> ir.Value:
        """`min(count - start, most)`. It is never 0, and saying so gives its indices 32 bits."""
        builder = self.builder
        return builder.with_number(
            "max", builder.op("min", builder.op("sub", count, start), most), 1
        )


def lanes_for_panels(loop: ir.Parallel, machine: Machine) -> int | None:
    """For a loop from `in_panels`: as many as fill three quarters of the registers with sums."""
    if not (bits := loop.indices and loop.indices[-1].held_bits):
        return None
    registers = 16 if machine.register_bits == 256 else 32  # AVX2, or else AVX-512 or NEON.
    lanes = registers * 3 // 4 * machine.register_bits // bits
    return min(1 << max(lanes, machine.register_bits // 32).bit_length() - 1, _MOST_LANES)
