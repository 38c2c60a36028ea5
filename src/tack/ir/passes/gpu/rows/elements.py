"""Carry an element from one round to the next in a local, and not through memory.

That is `out[i]` in `out[i] += a[i, j]`, and `out[i, j - 1]` in a scan. It shows what the chain is.
All of this holds only for arguments that do not overlap.
"""

from collections import ChainMap
from collections.abc import Container
from dataclasses import replace
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine
from tack.ir.analysis.dependencies import arithmetic_behind
from tack.ir.analysis.loops import changing_in_rounds, is_arithmetic_on
from tack.ir.passes.gpu.rows.loops import argument_accesses
from tack.ir.passes.rewriter import Promoter, Rewriter

_Access = ir.Load | ir.Store


class Track(NamedTuple):
    """The accesses of a loop to one array, which all move by `stride` in each round."""

    stride: int
    offsets: dict[_Access, int]  # From a place that they have in common.

    @property
    def rounds_are_apart(self) -> bool:
        """Whether no two rounds reach one element."""
        return max(self.offsets.values()) - min(self.offsets.values()) < abs(self.stride)


def written_tracks(loop: ir.For, row: ir.Body) -> dict[ir.Buffer, Track | None]:
    """For each argument that a loop of `row` stores to. It has None if its accesses are uneven."""
    accesses, tracks = argument_accesses(loop.body), dict[ir.Buffer, Track | None]()
    for buffer in dict.fromkeys(node.buffer for node in accesses if isinstance(node, ir.Store)):
        sums = Affine(row, 32 if buffer.is_small else 64)
        places = {node: sums.of(node.index) for node in accesses if node.buffer is buffer}
        first, *others = places.values()
        stride = first.stride(loop.index)
        is_even = all(place.terms == first.terms for place in others)
        is_even &= is_arithmetic_on([node.index for node in places], loop.body, [loop.index])
        is_even &= changing_in_rounds(loop).isdisjoint(first.split(loop.index)[1].atoms)
        offsets = {node: place.offset for node, place in places.items()}
        tracks[buffer] = Track(stride, offsets) if is_even and stride is not None else None
    return tracks


def carry_elements_in_locals(row: ir.Body, loops: Container[ir.For]) -> ir.Body:
    return _Carrier(row, loops).rewrite(row)


class _Element(NamedTuple):
    first: _Access  # Every round makes it, and in the first round it reaches the element.
    accesses: list[_Access]  # Those that read or set the local.
    moves: bool  # Each round has another element, so the stores also stay.


def _elements(loop: ir.For, track: Track) -> list[_Element]:
    by_offset: dict[int, list[_Access]] = {}
    for node, offset in track.offsets.items():
        by_offset.setdefault(offset, []).append(node)
    stored = {at for node, at in track.offsets.items() if isinstance(node, ir.Store)}
    found = []
    for offset, accesses in by_offset.items():
        if not (certain := [node for node in accesses if node in loop.body]):
            continue
        if track.stride == 0 and offset in stored:
            found.append(_Element(certain[0], accesses, moves=False))
        elif track.stride and offset + track.stride in stored and offset not in stored:
            # Only the last round's store may have reached the element, and it must be sure to.
            store, *others = (n for n in by_offset[offset + track.stride] if type(n) is ir.Store)
            if not others and store in loop.body and max(stored) - min(stored) < abs(track.stride):
                found.append(_Element(certain[0], [*accesses, store], moves=True))
    return found


class _Carrier(Promoter):
    def __init__(self, row: ir.Body, loops: Container[ir.For]) -> None:
        super().__init__()
        self._row, self._loops = row, loops

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.For) and node in self._loops:
            self._loop(node)
        else:
            super().statement(node)

    def _loop(self, loop: ir.For) -> None:
        builder, count = self.builder, self.new(loop.count)
        tracks = filter(None, written_tracks(loop, self._row).values())
        elements = [element for track in tracks for element in _elements(loop, track)]
        carriers = []
        for first, accesses, moves in elements:
            local = builder.declare(first.buffer.name, ir.const(first.buffer.element, 0))
            index = self._in_the_first_round(first.index, loop)
            with builder.when(builder.is_nonzero(count)):
                builder.assign(local, builder.load(first.buffer, index))
            self.locals.update(dict.fromkeys(accesses[:-1] if moves else accesses, local))
            carriers.append((local, index))
        with builder.inside() as scope:
            self.statements(loop.body)
            for (_, (*_, store), moves), (local, _) in zip(elements, carriers, strict=True):
                if moves and isinstance(store, ir.Store):
                    builder.assign(local, self.new(store.value))
        builder.emit(replace(loop, count=count, body=scope.body))
        for element, (local, index) in zip(elements, carriers, strict=True):
            if not element.moves:
                with builder.when(builder.is_nonzero(count)):
                    builder.store(element.first.buffer, index, builder.read(local))

    def _in_the_first_round(self, value: ir.Value, loop: ir.For) -> ir.Value:
        first = Rewriter()
        first.builder = self.builder
        first.values = ChainMap({loop.index: ir.const(loop.index.type, 0)}, self.values)
        first.statements(arithmetic_behind([value], loop.body))
        return first.new(value)
