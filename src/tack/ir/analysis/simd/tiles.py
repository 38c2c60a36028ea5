"""Inner loops in which each lane walks along a row of its own, as in `total += a[i, j]`.

A gather would fetch one element of each row in every round. Instead, SIMD code loads the next
stretch of every row and transposes them into a *tile*, which holds a vector for each of the coming
rounds. Stores collect in a tile likewise. The rounds still run in order, so a sum keeps its bits.

A tile is loaded before its rounds run, so those must be sure to run, and to reach valid elements.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tack.ir import nodes as ir
from tack.ir.analysis.affine import ZERO, Sum
from tack.ir.analysis.dependencies import arithmetic_behind
from tack.ir.analysis.loops import even_steps, has_looked_up_count, runs_through
from tack.ir.analysis.ranges import Ranges
from tack.ir.analysis.simd.lanes import MAX_INTERLEAVE, Access, Lanes

CACHE_LINE = 64
TILE_BYTES = 512  # For each lane, in all of a loop's tiles. They are on the stack.
_FEWEST_ROUNDS = 4

_Field: TypeAlias = ir.Load | ir.Store


class Tile(NamedTuple):
    buffer: ir.Buffer
    start: ir.Value  # The index at which each round's elements start.
    arithmetic: ir.Body  # Computes `start` from the loop's index and what is known before it.
    stride: int  # From round to round. If it is negative, the elements count downwards too.
    fields: Mapping[ir.Statement, int]  # Which of a round's elements each access reaches.

    @property
    def slot_bytes(self) -> int:
        """The part of a register that an element takes, as there is a lane for each 32 bits."""
        return max(self.buffer.element.itemsize, 4)

    @property
    def round_bytes(self) -> int:
        return self.slot_bytes * abs(self.stride)

    @property
    def is_loaded(self) -> bool:
        return any(isinstance(node, ir.Load) for node in self.fields)

    @property
    def is_stored(self) -> bool:
        return any(isinstance(node, ir.Store) for node in self.fields)


def rounds_in(tiles: Sequence[Tile]) -> int:
    """How many rounds a loop's tiles hold. Rows evict each other, so each takes whole lines."""
    return CACHE_LINE // min(tile.slot_bytes for tile in tiles)


class Tiles:
    def __init__(self, body: ir.Body, shape: Lanes, ranges: Ranges, *, is_disjoint: bool) -> None:
        self._shape, self._ranges, self._is_disjoint = shape, ranges, is_disjoint
        self.in_loop: dict[ir.Statement, list[Tile]] = {}  # No such loop lies within another.
        self.of: dict[ir.Statement, Tile] = {}
        self._search(body)

    def _search(self, body: ir.Body) -> None:
        for node in body:
            before = len(self.in_loop)
            for nested in ir.bodies_of(node):
                self._search(nested)
            if isinstance(node, ir.For) and len(self.in_loop) == before:
                tiles, room = list(self._tiles(node)), TILE_BYTES
                for tile in tiles:
                    if (room := room - tile.round_bytes * rounds_in(tiles)) >= 0:
                        self.in_loop.setdefault(node, []).append(tile)
                        self.of.update(dict.fromkeys(tile.fields, tile))

    def _is_scattered(self, node: ir.Statement) -> bool:
        if not isinstance(node, _Field) or node.buffer.space is ir.Space.PRIVATE:
            return False
        return self._shape.varies(node.index) and self._shape.access(node) is Access.SCATTERED

    def _tiles(self, loop: ir.For) -> Iterator[Tile]:
        if not any(map(self._is_scattered, loop.body)) or not self._suits(loop):
            return
        accesses = [node for node in ir.walk(loop.body) if isinstance(node, ir.Access)]
        written = {node.buffer for node in accesses if not isinstance(node, ir.Load)}
        if not self._is_disjoint and any(each.space is ir.Space.ARGUMENT for each in written):
            return
        for tile in self._neighbours(loop):
            if tile.buffer not in written:
                yield tile
                continue
            # The tile stands in for the array, and all of it is written back.
            stores = [node for node in tile.fields if isinstance(node, ir.Store)]
            is_alone = all(node in tile.fields for node in accesses if node.buffer is tile.buffer)
            is_filled = len({tile.fields[node] for node in stores}) == abs(tile.stride)
            is_sure = all(node in loop.body for node in stores)
            if is_alone and is_filled and is_sure:
                yield tile

    def _suits(self, loop: ir.For) -> bool:
        lowest, highest = self._ranges.of(loop.count)
        is_short = (lowest >= 0 and highest < _FEWEST_ROUNDS) or has_looked_up_count(loop)
        return not is_short and runs_through(loop)

    def _neighbours(self, loop: ir.For) -> Iterator[Tile]:
        """An access in a branch only joins a tile that has its element anyway."""
        rows: defaultdict[tuple[ir.Buffer, int, Sum], dict[_Field, int]] = defaultdict(dict)
        for node in filter(self._is_scattered, ir.walk(loop.body)):
            assert isinstance(node, _Field)
            step, start = even_steps(node.index, loop, self._ranges) or (ZERO, ZERO)
            if not step.terms and 0 < abs(stride := step.offset) <= MAX_INTERLEAVE:
                offset = start.offset if stride > 0 else -start.offset
                rows[node.buffer, stride, start - start.offset][node] = offset
        for (buffer, stride, _), offsets in rows.items():
            sure = sorted((node for node in loop.body if node in offsets), key=offsets.__getitem__)
            while sure:
                first, low = sure[0].index, offsets[sure[0]]
                high = max(offsets[node] for node in sure if offsets[node] < low + abs(stride))
                fields: dict[ir.Statement, int]
                fields = {node: at - low for node, at in offsets.items() if low <= at <= high}
                yield Tile(buffer, first, arithmetic_behind([first], loop.body), stride, fields)
                sure = [node for node in sure if node not in fields]
