"""A nest on a GPU. A workgroup takes a tile of iterations, and each thread a small block of it.

The threads form a square. For a stretch of rounds at a time, they copy the operands of the tile's
rows and columns into shared memory. While they work through those, the next are on their way.
"""

import itertools
import math
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.size import size_of
from tack.ir.builder import Builder
from tack.ir.passes.blocking.operands import Nest, Side
from tack.ir.passes.blocking.writer import (
    Operands,
    Point,
    Sizes,
    Writer,
    all_of,
    arrays_for,
    long,
    stored_type,
)
from tack.ir.types import i32, i64

_SQUARE = math.isqrt(ir.WORKGROUP_SIZE)  # Threads along each side.
_WIDE_LOAD = 16  # Bytes.
_SHARED_BYTES = 32 * 1024  # Every device has this much.
_MOST_SUM_BYTES, _MOST_FETCHED_BYTES = 256, 64  # Of a thread's registers.
_MOST_IN_A_ROUND = 512  # Statements.
_FEWEST_ROUNDS = 8
_MANY_TILES = 256  # So many fill a large GPU.


class _Shape(NamedTuple):
    rows: int  # Of a thread's block.
    columns: int
    depth: int  # Rounds in a stretch.


# A deeper stretch takes the largest block over 128 registers, and so halves the resident threads.
_LARGE = [_Shape(8, 8, 8), _Shape(8, 4, 16), _Shape(8, 4, 8)]
_SMALL = [_Shape(4, 4, 16), _Shape(4, 4, 8), _Shape(2, 2, 16), _Shape(2, 2, 8)]
_GROUPED = [_Shape(2, 2, ir.SUM_RUN), _Shape(1, 2, ir.SUM_RUN), _Shape(1, 1, ir.SUM_RUN)]


def in_tiles(host: Builder, nest: Nest, sizes: Sizes) -> list[tuple[ir.Value, ir.Parallel]]:
    """The blocked loops, the better one first, each with the condition under which it pays.

    Large tiles have to be many and well filled. Small ones gain even if most of each is idle.
    """
    found, kinds = [], [(_LARGE, _MANY_TILES, 0.65), (_SMALL, 1, 0.21)]
    for shapes, fewest, least_fill in [(_GROUPED, 1, 0.43)] if nest.inner.is_grouped else kinds:
        if shape := next((each for each in shapes if _fits(nest, each)), None):
            down = host.parts(sizes.rows, shape.rows * _SQUARE)
            across = host.parts(sizes.columns, shape.columns * _SQUARE)
            tiles = host.op("mul", down, across)
            enough = host.op("mul", host.with_number("min", tiles, fewest), sizes.batches)
            least_area = int(least_fill * shape.rows * shape.columns * ir.WORKGROUP_SIZE)
            area = host.op("mul", sizes.rows, sizes.columns)
            pays = all_of(
                host,
                host.op("le", long(_FEWEST_ROUNDS), sizes.rounds),
                host.op("le", long(fewest), enough),
                host.op("le", host.with_number("mul", tiles, least_area), area),
            )
            found.append((pays, _Tiles(nest, sizes, shape).written(down, across)))
    return found


def _fits(nest: Nest, shape: _Shape) -> bool:
    points = shape.rows * shape.columns
    if nest.inner.is_grouped:  # Its partial sums may take twice the usual room.
        points *= ir.SUM_RUN // 2
    sides = (nest.rows, shape.rows), (nest.columns, shape.columns)
    widths = [(stored_type(x).itemsize, count) for side, count in sides for x in side.operands]
    fetched = sum(max(size, 4) * count * shape.depth // _SQUARE for size, count in widths)
    shared = sum((size * count * _SQUARE + _WIDE_LOAD) * shape.depth for size, count in widths)
    return (
        points * sum(max(local.type.itemsize, 4) for local in nest.carried) <= _MOST_SUM_BYTES
        and points * size_of(nest.core) <= _MOST_IN_A_ROUND
        and fetched <= _MOST_FETCHED_BYTES
        and shared <= _SHARED_BYTES
    )


class _Stage:
    """One side's operands for a stretch of rounds, in shared memory.

    A thread's columns lie a square's side apart, so that neighbouring threads store neighbouring
    results. Here they have neighbouring *slots*, so that one wide load brings several. Rows alike.
    """

    def __init__(
        self, writer: Writer, side: Side, first: ir.Value, end: ir.Value, count: int, depth: int
    ) -> None:
        """The tile starts at `first`, and each thread has `count` of its rows or columns."""
        self._writer, self._builder, self._side = writer, writer.builder, side
        self.first, self.end, self.count, self._depth = first, end, count, depth
        self._run = min(count, _WIDE_LOAD // max(stored_type(x).itemsize for x in side.operands))
        self._pitch = count * _SQUARE + self._run  # The gap spreads a slot's rounds over the banks.
        self._arrays = arrays_for(side.operands, "stage", ir.Space.SHARED, self._pitch * depth)
        # For each element that a thread copies: its slot, its round, and the locals on its way.
        self._fetched: list[tuple[ir.Value, ir.Value, list[ir.Local]]] = []

    def position(self, place: ir.Value, number: ir.Value) -> ir.Value:
        """Row or column `number` of the threads at this `place` in the square."""
        return self._builder.op("add", self.first, self._writer.at(number, _SQUARE, place))

    def deal(self, member: ir.Value) -> None:
        """Share out the copying, so that neighbouring threads load neighbouring elements."""
        builder, slots = self._builder, self.count * _SQUARE
        period = self._depth if self._side.runs_with_rounds else slots
        slow, fast = self._writer.divided(member, period)
        for skipped in range(0, slots * self._depth, ir.WORKGROUP_SIZE):
            later = builder.with_number("add", slow, skipped // period)
            slot, step = (later, fast) if self._side.runs_with_rounds else (fast, later)
            types = [operand.type for operand in self._side.operands]
            locals = [builder.declare("fetched", ir.const(type, 0)) for type in types]
            self._fetched.append((slot, step, locals))

    def fetch(self, stretch: ir.Value, rounds: ir.Value) -> None:
        """From the arguments into registers."""
        builder, writer = self._builder, self._writer
        for slot, step, locals in self._fetched:
            rest, within_run = self._writer.divided(slot, self._run)
            run, place = self._writer.divided(rest, _SQUARE)
            position = self.position(place, writer.at(run, self._run, within_run))
            round = writer.within(writer.at(stretch, self._depth, step), rounds)
            values = writer.fetch(self._side, writer.within(position, self.end), round)
            for pair in zip(locals, values, strict=True):
                builder.assign(*pair)

    def publish(self) -> None:
        for slot, step, locals in self._fetched:
            values = [self._builder.read(local) for local in locals]
            self._writer.put(self._arrays, self._writer.at(step, self._pitch, slot), values)

    def operands(self, place: ir.Value, step: ir.Value) -> list[Operands]:
        """Those of a thread's rows or columns, in one round."""
        writer, side, found = self._writer, self._side, []
        first = writer.at(step, self._pitch, writer.at(place, self._run))
        for number in range(self.count):
            run, within_run = divmod(number, self._run)
            slot = self._builder.with_number("add", first, run * self._run * _SQUARE + within_run)
            found.append(side.given(writer.get(self._arrays, slot, side.operands)))
        return found


class _Tiles(Writer):
    def __init__(self, nest: Nest, sizes: Sizes, shape: _Shape) -> None:
        super().__init__(nest)
        builder, self._rounds, self._depth = self.builder, sizes.rounds, shape.depth
        self._tile = ir.Index(i64, "tile_row"), ir.Index(i64, "tile_column")
        member = builder.cast(builder.emit(ir.Intrinsic("thread_id", i32, (), builder.span)), i64)
        self._places = self.divided(member, _SQUARE)
        sides = (nest.rows, sizes.rows, shape.rows), (nest.columns, sizes.columns, shape.columns)
        self._stages = [
            _Stage(self, side, self.at(tile, count * _SQUARE), end, count, shape.depth)
            for tile, (side, end, count) in zip(self._tile, sides, strict=True)
        ]
        for stage in self._stages:
            stage.deal(member)
        rows, columns = (
            [self.within(stage.position(place, long(k)), stage.end) for k in range(stage.count)]
            for stage, place in zip(self._stages, self._places, strict=True)
        )
        self._block = list(itertools.product(rows, columns))
        self._points = [Point(self, *each) for each in self._block]

    def written(self, down: ir.Value, across: ir.Value) -> ir.Parallel:
        builder = self.builder
        self._fetch(long(0))
        for point in self._points:
            point.resume(point.start())
        partials = [
            self._partial_sums() for _ in range(ir.SUM_RUN if self.nest.inner.is_grouped else 0)
        ]
        whole, rest = self.divided(self._rounds, self._depth)
        with builder.count(whole) as stretch:
            self._publish(builder.with_number("add", stretch, 1))
            if partials:
                self._add_run(partials, stretch, whole)
            else:
                self._rounds_in_turn(stretch, long(self._depth), unroll=self._depth)
        self._publish()
        self._rounds_in_turn(whole, rest, unroll=1)
        self._finish()
        members = ir.Index(i64, "member"), long(ir.WORKGROUP_SIZE)
        return self.loop((self._tile[0], down), (self._tile[1], across), members)

    def _fetch(self, stretch: ir.Value) -> None:
        for stage in self._stages:
            stage.fetch(stretch, self._rounds)

    def _publish(self, following: ir.Value | None = None) -> None:
        """Copy what was fetched into shared memory, and fetch the `following` stretch.

        Unless they have a branch of their own before a barrier, ptxas moves those loads to the end
        of the stretch, where nothing hides their wait.
        """
        builder = self.builder
        builder.emit(ir.Barrier(builder.span))
        for stage in self._stages:
            stage.publish()
        if following is not None:
            with builder.when(builder.op("lt", self.at(following, self._depth), self._rounds)):
                self._fetch(following)
        builder.emit(ir.Barrier(builder.span))

    def _run_round(self, points: list[Point], stretch: ir.Value, step: ir.Value) -> None:
        round = self.at(stretch, self._depth, step)
        pairs = zip(self._stages, self._places, strict=True)
        operands = itertools.product(*(stage.operands(place, step) for stage, place in pairs))
        for point, (of_row, of_column) in zip(points, operands, strict=True):
            point.run_round(round, of_row, of_column)

    def _rounds_in_turn(self, stretch: ir.Value, depth: ir.Value, *, unroll: int) -> None:
        step = ir.Index(i64, "step")
        with self.builder.inside() as scope:
            self._run_round(self._points, stretch, step)
        self.builder.emit(ir.For(step, depth, scope.body, self.builder.span, unroll=unroll))

    def _partial_sums(self) -> list[Point]:
        points = [Point(self, *each) for each in self._block]
        for point in points:
            point.resume(self.zeros)
        return points

    def _add_run(self, partials: list[list[Point]], run: ir.Value, runs: ir.Value) -> None:
        """A stretch is a run, and each round has its own partial sums, as `For` defines."""
        builder = self.builder
        for step, points in enumerate(partials):
            self._run_round(points, run, long(step))
        done = builder.with_number("add", run, 1)
        is_full = builder.with_number("eq", self.divided(done, ir.SUM_BLOCK // ir.SUM_RUN)[1], 0)
        with builder.when(builder.op("or", is_full, builder.op("eq", done, runs))):
            for total, *own in zip(self._points, *partials, strict=True):
                row = own
                while half := len(row) // 2:
                    for lower, upper in zip(row[:half], row[half:], strict=True):
                        lower.add(upper.values())
                    row = row[:half]
                total.add(row[0].values())
                for point in own:
                    point.assign(self.zeros)

    def _finish(self) -> None:
        """In a loop, as the end of an iteration may be long."""
        builder, carried, (rows, columns) = self.builder, self.nest.carried, self._stages
        sums = arrays_for(carried, "sums", ir.Space.PRIVATE, len(self._points))
        for number, point in enumerate(self._points):
            self.put(sums, long(number), point.values())
        with builder.count(long(len(self._points))) as turn:
            down, across = self.divided(turn, columns.count)
            row = rows.position(self._places[0], down)
            column = columns.position(self._places[1], across)
            is_inside = builder.op("lt", row, rows.end), builder.op("lt", column, columns.end)
            with builder.when(all_of(builder, *is_inside)):
                Point(self, row, column).finish(self.get(sums, turn, carried))
