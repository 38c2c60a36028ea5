"""Moving stretches of rows into and out of their tiles: see `ir.analysis.simd.tiles`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

from tack.codegen.llvm.access import VectorMemory, joined
from tack.codegen.llvm.masked import MaskedEmitter
from tack.codegen.llvm.text import Code, Operand, constant, integers, long, type_name
from tack.ir import nodes as ir
from tack.ir.analysis.simd.tiles import CACHE_LINE, TILE_BYTES, Tile, rounds_in
from tack.ir.types import ScalarType, i32, i64

_BYTES_AHEAD = 384  # A processor does not fetch ahead in so many rows by itself.


class _Open(NamedTuple):
    """A tile, while its loop is being written."""

    tile: Tile
    side: int  # Of the squares in which it is transposed.
    vectors: Operand
    rows: list[Operand]  # Each lane's address in round 0.


class _Block(NamedTuple):
    """The rounds that the tiles hold at one time."""

    loop: ir.For
    first: Operand
    size: int


class _Stretch(NamedTuple):
    """One lane's part of a square."""

    address: Operand
    length: Operand  # How many of its elements the loop reaches. It may exceed the side.


class TileMover:
    def __init__(self, emitter: MaskedEmitter, memory: VectorMemory) -> None:
        self._emitter, self._memory, self._code = emitter, memory, emitter.code
        self._stack: Operand | None = None  # Loops take turns to use it.
        self.slots: dict[ir.Statement, Operand] = {}  # The vector that each access reaches.

    @contextmanager
    def rounds(self, loop: ir.For, tiles: Sequence[Tile], count: Operand) -> Iterator[None]:
        """Repeat what is written inside, `count` times, with the loop's index and `slots` set."""
        emitter, code, count = self._emitter, self._code, self._code.resize(count, "i64")
        size = rounds_in(tiles)
        emitter.values[loop.index] = constant(ir.const(loop.index.type, 0))
        offsets = accumulate((tile.round_bytes * size for tile in tiles), initial=0)
        opened = list(map(self._open, tiles, offsets))
        position = code.variable(long(0))
        with code.loop() as done:
            block = _Block(loop, first := code.get(position), size)
            code.jump_unless(code.compare("icmp ult", first, count), done)
            code.set(position, code.binary("add nuw", first, long(size)))
            for each in opened:
                if each.tile.is_loaded:
                    self._load(each, block)
            rounds = code.call("i64", "@llvm.umin", code.binary("sub", count, first), long(size))
            with code.count(long(0), rounds) as round:
                index = code.binary("add nuw", first, round)
                emitter.values[loop.index] = code.resize(index, type_name(loop.index.type))
                for each in opened:
                    start = code.binary("mul", round, long(abs(each.tile.stride)))
                    for node, field in each.tile.fields.items():
                        self.slots[node] = self._vector(each, start, field)
                yield
            for each in opened:
                if each.tile.is_stored:
                    self._store(each, block)

    def _open(self, tile: Tile, offset: int) -> _Open:
        emitter, code = self._emitter, self._code
        emitter.body(tile.arithmetic)
        starts = emitter.vector(tile.start)
        if not emitter.is_whole:  # A lane that is off follows one that is on.
            stand_in = code.lane(starts, emitter.first_of(emitter.active()))
            starts = emitter.blend(starts, code.splat(stand_in, emitter.lanes))
        rows = [emitter.address(tile.buffer, start) for start in code.lanes(starts)]
        side = min(emitter.module.machine.register_bits // 8, CACHE_LINE) // tile.slot_bytes
        if self._stack is None:
            self._stack = code.allocate(f"[{TILE_BYTES // 8} x {type_name(i64, emitter.lanes)}]")
        vectors = code.offset("i8", self._stack.name, long(offset * emitter.lanes))
        return _Open(tile, side, vectors, rows)

    def _vector(self, each: _Open, start: Operand, offset: int) -> Operand:
        code, type = self._code, type_name(each.tile.buffer.element, self._emitter.lanes)
        position = code.binary("add", start, long(offset))
        return Operand(type, code.offset(type, each.vectors.name, position).name)

    def _load(self, each: _Open, block: _Block) -> None:
        code, memory, side, element = self._code, self._memory, each.side, each.tile.buffer.element
        ahead = self._ahead(each, block)
        with self._each_square(each, block, may_stand_in=True) as (slots, stretches):
            rows = []
            for address, length in stretches:
                memory.fetch_line(address, ahead)
                rows.append(memory.load_part(element, address, self._wanted(each, length)))
            squares = [_transposed(code, rows[k : k + side]) for k in range(0, len(rows), side)]
            for slot, parts in zip(slots, zip(*squares, strict=True), strict=True):
                code.set(slot, joined(code, parts))

    def _ahead(self, each: _Open, block: _Block) -> Operand:
        """In bytes. Towards a row's end, it reaches into the same lane's row of the next vector."""
        code, emitter, tile = self._code, self._emitter, each.tile
        ahead = long(_BYTES_AHEAD if tile.stride > 0 else -_BYTES_AHEAD)
        if emitter.shape.varies(block.loop.count) or tile.stride < 0:
            return ahead
        count = code.resize(emitter.scalar(block.loop.count), "i64")
        step = long(tile.stride * tile.buffer.element.itemsize)
        first, second = (code.convert("ptrtoint", row, "i64") for row in each.rows[:2])
        onward = code.binary("mul", code.binary("sub", second, first), long(emitter.lanes))
        back = code.call("i64", "@llvm.usub.sat", code.binary("mul", count, step), ahead)
        left = code.binary("mul", code.binary("sub", count, block.first), step)
        is_within = code.compare("icmp ugt", left, ahead)
        return code.select(is_within, ahead, code.binary("sub", onward, back))

    def _store(self, each: _Open, block: _Block) -> None:
        code, side = self._code, each.side
        with self._each_square(each, block, may_stand_in=False) as (slots, stretches):
            columns = list(map(code.get, slots))
            for first in range(0, len(stretches), side):
                square = [code.shuffle(column, range(first, first + side)) for column in columns]
                rows = _transposed(code, square)
                for row, (address, length) in zip(rows, stretches[first:], strict=False):
                    self._memory.store_part(address, row, self._wanted(each, length))

    def _wanted(self, each: _Open, length: Operand) -> Operand:
        positions = integers("i32", range(each.side)[:: 1 if each.tile.stride > 0 else -1])
        return self._code.compare("icmp slt", positions, self._code.splat(length, each.side))

    @contextmanager
    def _each_square(
        self, each: _Open, block: _Block, *, may_stand_in: bool
    ) -> Iterator[tuple[list[Operand], list[_Stretch]]]:
        """Yields the vectors of `side` elements in the order of their addresses, and the rows."""
        code, tile, side, step = self._code, each.tile, each.side, abs(each.tile.stride)
        lengths = self._lengths(tile, block, may_stand_in)
        with code.count(long(0), long(block.size * step // side)) as square:
            done = code.binary("mul", square, long(side))
            offset = code.binary("add", code.binary("mul", block.first, long(step)), done)
            slots = [self._vector(each, done, k) for k in range(side)]
            if tile.stride < 0:
                offset, slots = code.binary("sub", long(1 - side), offset), slots[::-1]
            element, skipped = type_name(tile.buffer.element), code.resize(done, "i32")
            addresses = [code.offset(element, row.name, offset) for row in each.rows]
            left = [code.binary("sub", length, skipped) for length in lengths]
            yield slots, list(map(_Stretch, addresses, left))

    def _lengths(self, tile: Tile, block: _Block, may_stand_in: bool) -> list[Operand]:
        """For each lane, how many elements its rounds in the block span."""
        emitter, code, count, step = self._emitter, self._code, block.loop.count, abs(tile.stride)
        are_equal = not emitter.shape.varies(count) and (may_stand_in or emitter.is_whole)
        lanes = 1 if are_equal else emitter.lanes

        def number(value: int, type: ScalarType = i32) -> Operand:
            return constant(ir.const(type, value), lanes)

        counts = emitter.scalar(count) if are_equal else emitter.vector(count)
        first = code.resize(block.first, type_name(count.type))
        first = first if are_equal else code.splat(first, lanes)
        left = code.call(counts.type, "@llvm.usub.sat", counts, first)
        rounds = code.call(left.type, "@llvm.umin", left, number(block.size, count.type))
        if count.type.bits > 32:
            rounds = code.convert("trunc", rounds, type_name(i32, lanes))
        unused = step - 1 - max(tile.fields.values())  # Of the last round's elements.
        lengths = code.binary("sub", code.binary("mul", rounds, number(step)), number(unused))
        if are_equal:
            return [lengths] * emitter.lanes
        return code.lanes(emitter.blend(lengths, number(0)))


def _transposed(code: Code, rows: Sequence[Operand]) -> list[Operand]:
    """A square. Each step swaps one bit of the row's number with that of the column's."""
    rows, side = list(rows), len(rows)
    for bit in (1 << power for power in reversed(range(side.bit_length() - 1))):
        lower = [side + k - bit if k & bit else k for k in range(side)]
        for k in (k for k in range(side) if not k & bit):
            a, b = rows[k], rows[k + bit]
            rows[k] = code.shuffle(a, lower, b)
            rows[k + bit] = code.shuffle(a, [position + bit for position in lower], b)
    return rows
