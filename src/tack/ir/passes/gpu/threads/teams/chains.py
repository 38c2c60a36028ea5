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

_RECORD = 4  # So many neighbours in shared memory can be read at once.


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
            self._run_chain(start, builder.cast(count, i32))

        if stages.after:
            roles.exchange.barrier()
            given = [
                {value: self._arrays[value].load(place) for value in stages.results}
                | {value: builder.read(locals[value]) for value in stages.kept}
                for place, locals in zip(places, held, strict=True)
            ]
            tiles.run(stages.after, start, given=given)

    def _run_chain(self, start: ir.Value, count: ir.Value) -> None:
        builder, batch = self._tiles.builder, self._tiles.plan.batch
        done: ir.Value = ir.const(i32, 0)
        if batch > 1:
            self._run_batches(start, builder.with_number("shr", count, batch.bit_length() - 1))
            done = builder.with_number("and", count, -batch)
        with _unrolled(builder, builder.op("sub", count, done), 4 if batch == 1 else 1) as step:
            column = builder.op("add", step, done)
            self._run_round(start, column, self._terms(column))

    def _run_batches(self, start: ir.Value, batches: ir.Value) -> None:
        """The owner reads each term a batch ahead, so that its chain never waits for one."""
        builder, batch = self._tiles.builder, self._tiles.plan.batch
        earliest = [self._terms(ir.const(i32, k)) for k in range(batch)]
        # Given plain reads before the loop and in it, NVRTC would merge them at its top.
        yes = self._tiles.roles.hidden_truth()

        def hold(term: ir.Value) -> ir.Local:
            return builder.declare("ahead", builder.op("select", yes, term, ir.const(term.type, 0)))

        held = [{value: hold(term) for value, term in terms.items()} for terms in earliest]
        with _unrolled(builder, batches, 2 if batch > 8 else 4) as turn:
            first = builder.with_number("mul", turn, batch)
            for part in range(0, batch, _RECORD):
                steps = range(batch)[part : part + _RECORD]
                due = [{v: builder.read(local) for v, local in held[k].items()} for k in steps]
                for k in steps:
                    later = self._terms(builder.with_number("add", first, k + batch))
                    for value, local in held[k].items():
                        builder.assign(local, later[value])
                for k, terms in zip(steps, due, strict=True):
                    self._run_round(start, builder.with_number("add", first, k), terms)

    def _terms(self, column: ir.Value) -> dict[ir.Value, ir.Value]:
        place = self._own_place(column)
        return {
            value: self._arrays[value].load(column if value in self._common else place)
            for value in self._stages.terms
        }

    def _run_round(
        self, start: ir.Value, column: ir.Value, terms: dict[ir.Value, ir.Value]
    ) -> None:
        tiles, builder = self._tiles, self._tiles.builder
        index = builder.op("add", start, builder.cast(column, tiles.type))
        copier = tiles.round(tiles.roles.owner, index)
        copier.values.update(terms)
        copier.statements(self._stages.again + self._stages.chain)
        for value in self._stages.results:
            self._arrays[value].store(self._own_place(column), copier.new(value))

    def _own_place(self, column: ir.Value) -> ir.Value:
        builder = self._tiles.builder
        return builder.op("add", builder.op("mul", self._tiles.roles.seat, self._pitch), column)


@contextmanager
def _unrolled(builder: Builder, count: ir.Value, rounds: int) -> Iterator[ir.Index]:
    index = ir.Index(i32, "column")
    with builder.inside() as scope:
        yield index
    builder.emit(ir.For(index, count, scope.body, builder.span, unroll=rounds))
