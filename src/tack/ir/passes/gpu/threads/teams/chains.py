"""A chain that has to run in order. The team puts a tile's terms in shared memory for the owner."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.passes.expand import extremum
from tack.ir.passes.gpu.rows.plans import PADDING
from tack.ir.passes.gpu.threads.teams.tiles import Tiles
from tack.ir.passes.rewriter import Copier
from tack.ir.types import i32

import os
# Rounds of a chain are written out, so that the owner reads its terms well ahead.
_MOST_ROUNDS, _MOST_STATEMENTS = 32, 256
_READ_TOGETHER = 16  # Terms. A compiler moves no read of shared memory above a store to it.


def run_in_order(tiles: Tiles) -> None:
    chain = _Chain(tiles)
    with tiles.each(has_barriers=True) as start:
        chain.run_tile(start)


class _Chain:
    def __init__(self, tiles: Tiles) -> None:
        self._tiles, self._stages = tiles, tiles.plan.stages
        builder, roles, stages = tiles.builder, tiles.roles, self._stages
        self._arrays = {
            value: roles.exchange.array(value.type, tiles.plan.tile_size)
            for value in stages.terms + stages.results
        }
        self._width = builder.op("shl", ir.const(i32, 1), tiles.bits)
        self._pitch = builder.with_number("add", self._width, PADDING)
        # A term such as `x[j]` is the same for all rows, so only the first team stores it.
        is_common = tiles.has_one_count
        self._common = [v for v in stages.terms if is_common and not roles.by_row.varies(v)]

    def run_tile(self, start: ir.Value) -> None:
        tiles, stages = self._tiles, self._stages
        builder, roles, depth = tiles.builder, tiles.roles, tiles.plan.depth
        held = [
            {v: builder.declare("held", ir.const(v.type, 0)) for v in stages.terms + stages.kept}
            for _ in range(depth)
        ]

        def hold(k: int, copier: Copier) -> None:
            for value, local in held[k].items():
                builder.assign(local, copier.new(value))

        tiles.run(stages.before, start, hold)
        if not stages.after:  # Only now do they wait for the chain of the last tile.
            roles.exchange.barrier()
        first = builder.op("add", tiles.stretch, roles.position)
        first = builder.op("add", builder.op("mul", roles.team, self._pitch), first)
        places = [builder.with_number("add", first, k * ir.SUBGROUP_SIZE) for k in range(depth)]
        is_first = builder.with_number("eq", roles.team, 0)
        for value in stages.terms:
            with builder.when(is_first) if value in self._common else nullcontext():
                for place, locals in zip(places, held, strict=True):
                    self._arrays[value].store(place, builder.read(locals[value]))
        roles.exchange.barrier()

        left = builder.op("sub", tiles.own_count, start)
        with builder.when(builder.op("lt", ir.const(tiles.type, 0), left)):
            count = extremum(builder, "min", left, builder.cast(self._width, tiles.type))
            for columns in self._batches(builder.cast(count, i32)):
                self._run_batch(start, columns)

        if stages.after:
            roles.exchange.barrier()
            given = [
                {value: self._arrays[value].load(place) for value in stages.results}
                | {value: builder.read(locals[value]) for value in stages.kept}
                for place, locals in zip(places, held, strict=True)
            ]
            tiles.run(stages.after, start, given=given)

    def _batches(self, count: ir.Value) -> Iterator[list[ir.Value]]:
        """Writes loops up to `count`. The caller fills each with the rounds for these columns."""
        builder, stages = self._tiles.builder, self._stages
        done: ir.Value = ir.const(i32, 0)
        if not self._tiles.plan.loop.index.is_cold:
            size = batch = int(os.environ.get("CH", _MOST_ROUNDS))
            while size > 1 and size * len(stages.chain) > _MOST_STATEMENTS:
                size = batch = size // 2
            while batch > 1 and (not stages.results or batch * len(self._arrays) > 2 * _READ_TOGETHER):
                batch //= 2
            turns = builder.with_number("shr", count, size.bit_length() - 1)
            with (
                builder.count(turns, is_cold=True) as turn,
                _unrolled(builder, ir.const(i32, size // batch), size // batch) as step,
            ):
                outer = builder.with_number("mul", turn, size)
                first = builder.op("add", outer, builder.with_number("mul", step, batch))
                yield [builder.with_number("add", first, k) for k in range(batch)]
            done = builder.with_number("and", count, -size)
        with _unrolled(builder, builder.op("sub", count, done), 4) as step:
            yield [builder.op("add", step, done)]

    def _run_batch(self, start: ir.Value, columns: list[ir.Value]) -> None:
        tiles, stages, builder = self._tiles, self._stages, self._tiles.builder
        row = builder.op("mul", tiles.roles.seat, self._pitch)
        own = [builder.op("add", row, column) for column in columns]
        indices = [builder.op("add", start, builder.cast(each, tiles.type)) for each in columns]
        rounds = [tiles.round(tiles.roles.owner, index) for index in indices]
        for value in stages.terms:
            for copier, place in zip(rounds, columns if value in self._common else own, strict=True):
                copier.values[value] = self._arrays[value].load(place)
        for copier in rounds:
            copier.statements(stages.again + stages.chain)
        for value in stages.results:
            for copier, place in zip(rounds, own, strict=True):
                self._arrays[value].store(place, copier.new(value))


@contextmanager
def _unrolled(builder: Builder, count: ir.Value, rounds: int) -> Iterator[ir.Index]:
    index = ir.Index(i32, "column")
    with builder.inside() as scope:
        yield index
    builder.emit(ir.For(index, count, scope.body, builder.span, unroll=rounds))
