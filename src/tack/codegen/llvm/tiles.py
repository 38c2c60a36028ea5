"""Moving stretches of rows into and out of their tiles: see `ir.analysis.simd.tiles`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tack.codegen.llvm.access import CACHE_LINE, VectorMemory, joined
from tack.codegen.llvm.masked import MaskedEmitter
from tack.codegen.llvm.text import Code, Operand, constant, integers, long, type_name
from tack.ir import nodes as ir
from tack.ir.analysis.simd.tiles import Tile
from tack.ir.types import i32

_BYTES_AHEAD = 384  # A processor does not fetch ahead in so many rows by itself.


class _Open(NamedTuple):
    """A tile, while its loop is being written."""

    tile: Tile
    loop: ir.For
    rounds: int  # That it holds.
    side: int  # Of the squares in which it is transposed.
    vectors: Operand
    rows: list[Operand]  # Each lane's address in round 0.


class _Stretch(NamedTuple):
    """One lane's part of a square."""

    address: Operand
    length: Operand  # How many of its elements the loop reaches. It may exceed the side.


class TileMover:
    def __init__(self, emitter: MaskedEmitter, memory: VectorMemory) -> None:
        self._emitter, self._memory, self._code = emitter, memory, emitter.code
        self._open: list[_Open] = []
        self._stack: dict[tuple[int, str], Operand] = {}  # Loops take turns to use it.

    def start(self, loop: ir.For, tiles: Sequence[Tile]) -> None:
        """Before the loop."""
        emitter, code, self._open = self._emitter, self._code, []
        emitter.values[loop.index] = constant(ir.const(loop.index.type, 0))
        for number, tile in enumerate(tiles):
            emitter.body(tile.arithmetic)
            starts = emitter.vector(tile.start)
            if not emitter.is_whole:  # A lane that is off follows one that is on.
                stand_in = code.lane(starts, emitter.first_of(emitter.active()))
                starts = emitter.blend(starts, code.splat(stand_in, emitter.lanes))
            rows = [emitter.address(tile.buffer, start) for start in code.lanes(starts)]
            bits = max(tile.buffer.element.bits, 32)
            rounds = 8 * CACHE_LINE // bits
            side = min(emitter.module.machine.register_bits // bits, rounds)
            vector = type_name(tile.buffer.element, emitter.lanes)
            type = f"[{rounds * abs(tile.stride)} x {vector}]"
            if (number, type) not in self._stack:
                self._stack[number, type] = code.allocate(type)
            self._open.append(_Open(tile, loop, rounds, side, self._stack[number, type], rows))

    def slot(self, node: ir.Statement) -> Operand:
        """The vector that an access reaches in this round."""
        each, code = next(x for x in self._open if node in x.tile.fields), self._code
        first = code.binary("mul", self._position(each), long(abs(each.tile.stride)))
        return self._vector(each, first, each.tile.fields[node])

    @contextmanager
    def round(self) -> Iterator[None]:
        """Around the loop's body: load each tile before its first round, and store it after."""
        code, emitter = self._code, self._emitter
        for each in self._open:
            if each.tile.is_loaded:
                with code.when(code.compare("icmp eq", self._position(each), long(0))):
                    self._load(each)
        yield
        for each in self._open:
            if each.tile.is_stored:
                is_full = code.compare("icmp eq", self._position(each), long(each.rounds - 1))
                count = code.resize(emitter.scalar(each.loop.count), "i64")
                following = code.binary("add", self._round(each), long(1))
                is_last = code.compare("icmp eq", following, count)
                with code.when(code.binary("or", is_full, is_last)):
                    self._store(each)

    def _round(self, each: _Open) -> Operand:
        return self._code.resize(self._emitter.scalar(each.loop.index), "i64")

    def _position(self, each: _Open) -> Operand:
        return self._code.binary("and", self._round(each), long(each.rounds - 1))

    def _vector(self, each: _Open, first: Operand, offset: int) -> Operand:
        code, type = self._code, type_name(each.tile.buffer.element, self._emitter.lanes)
        position = code.binary("add", first, long(offset))
        return Operand(type, code.offset(type, each.vectors.name, position).name)

    def _load(self, each: _Open) -> None:
        code, memory, side, element = self._code, self._memory, each.side, each.tile.buffer.element
        with self._each_square(each, may_stand_in=True) as (slots, stretches):
            rows, ahead = [], self._ahead(each)
            for address, length in stretches:
                memory.fetch_line(address, ahead)
                rows.append(memory.load_part(element, address, self._wanted(each, length)))
            squares = [_transposed(code, rows[k : k + side]) for k in range(0, len(rows), side)]
            for slot, parts in zip(slots, zip(*squares, strict=True), strict=True):
                code.set(slot, joined(code, parts))

    def _ahead(self, each: _Open) -> Operand:
        """In bytes. Towards a row's end, it reaches into the same lane's row of the next vector."""
        code, emitter, tile = self._code, self._emitter, each.tile
        ahead = long(_BYTES_AHEAD if tile.stride > 0 else -_BYTES_AHEAD)
        if emitter.shape.varies(each.loop.count) or tile.stride < 0:
            return ahead
        count = code.resize(emitter.scalar(each.loop.count), "i64")
        length = code.binary("mul", count, long(tile.stride * tile.buffer.element.itemsize))
        first, second = (code.convert("ptrtoint", row, "i64") for row in each.rows[:2])
        onward = code.binary("mul", code.binary("sub", second, first), long(emitter.lanes))
        onward = code.binary("sub", onward, code.call("i64", "@llvm.usub.sat", length, ahead))
        rounds_ahead = long(_BYTES_AHEAD // (tile.stride * tile.buffer.element.itemsize))
        is_within = code.compare(
            "icmp ugt", code.binary("sub", count, self._round(each)), rounds_ahead
        )
        return code.select(is_within, ahead, onward)

    def _store(self, each: _Open) -> None:
        code, side = self._code, each.side
        with self._each_square(each, may_stand_in=False) as (slots, stretches):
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
        self, each: _Open, *, may_stand_in: bool
    ) -> Iterator[tuple[list[Operand], list[_Stretch]]]:
        """Yields the vectors of `side` elements in the order of their addresses, and the rows."""
        code, tile, side, step = self._code, each.tile, each.side, abs(each.tile.stride)
        first = code.binary("sub", self._round(each), self._position(each))
        lengths = self._lengths(each, first, may_stand_in)
        with code.count(long(0), long(each.rounds * step // side)) as square:
            done = code.binary("mul", square, long(side))
            offset = code.binary("add", code.binary("mul", first, long(step)), done)
            slots = [self._vector(each, done, k) for k in range(side)]
            if tile.stride < 0:
                offset, slots = code.binary("sub", long(1 - side), offset), slots[::-1]
            element, skipped = type_name(tile.buffer.element), code.resize(done, "i32")
            addresses = [code.offset(element, row.name, offset) for row in each.rows]
            left = [code.binary("sub", length, skipped) for length in lengths]
            yield slots, list(map(_Stretch, addresses, left))

    def _lengths(self, each: _Open, first: Operand, may_stand_in: bool) -> list[Operand]:
        """For each lane, how many elements the tile's rounds span, from round `first` on."""
        emitter, code, loop, step = self._emitter, self._code, each.loop, abs(each.tile.stride)
        are_equal = not emitter.shape.varies(loop.count) and (may_stand_in or emitter.is_whole)
        lanes = 1 if are_equal else emitter.lanes

        def number(value: int, type: ir.ScalarType = i32) -> Operand:
            return constant(ir.const(type, value), lanes)

        counts = emitter.scalar(loop.count) if are_equal else emitter.vector(loop.count)
        first = code.resize(first, type_name(loop.count.type))
        left = code.binary("sub", counts, first if are_equal else code.splat(first, lanes))
        rounds = code.call(left.type, "@llvm.umin", left, number(each.rounds, loop.count.type))
        if loop.count.type.bits > 32:
            rounds = code.convert("trunc", rounds, type_name(i32, lanes))
        unused = step - 1 - max(each.tile.fields.values())  # Of the last round's elements.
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
