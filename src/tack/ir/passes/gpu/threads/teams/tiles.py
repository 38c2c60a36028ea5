"""A team goes through a shared loop in *tiles*. In each, a subgroup has a *stretch* of the rounds.

A thread takes every 32nd round of its subgroup's stretch, so that neighbours load neighbours, and
its own addresses are a constant apart.
"""

import functools
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from tack.ir import nodes as ir
from tack.ir.passes.expand import extremum
from tack.ir.passes.gpu.guards import is_slow_on_edges
from tack.ir.passes.gpu.masks import ALWAYS, copy_masked
from tack.ir.passes.gpu.rows.folds import Contest
from tack.ir.passes.gpu.rows.plans import MOST_TEAMS, LoopPlan
from tack.ir.passes.gpu.rows.stages import inputs_of
from tack.ir.passes.gpu.threads.teams.roles import Roles
from tack.ir.passes.rewriter import Copier
from tack.ir.types import UNSIGNED, i32


class Tiles:
    def __init__(self, roles: Roles, plan: LoopPlan) -> None:
        builder = self.builder = roles.builder
        self.roles, self.plan, self.type = roles, plan, plan.loop.index.type
        self.bits = builder.with_number("add", roles.bits, plan.span.bit_length() - 1)  # Of a tile.
        lane = builder.op("sub", roles.member, builder.op("shl", roles.team, roles.bits))
        # Where the subgroup's stretch starts, within a tile.
        self.stretch = builder.with_number(
            "mul", builder.op("sub", lane, roles.position), plan.span
        )
        self.has_one_count = plan.loop.count not in roles.changing
        self._hand_out()

    def _hand_out(self) -> None:
        """Gives the team what it needs of the owner's, and shows it the owner's stores."""
        roles, builder, owner = self.roles, self.builder, self.roles.owner
        loop, stages, folds, _ = self.plan
        needed = inputs_of(stages.before + stages.after if folds is None else loop.body)
        needed = [value for value in needed if value is not loop.index and value not in loop.body]
        offers: dict[ir.Value | ir.Local, ir.Value]
        offers = {value: owner.new(value) for value in needed if value in roles.owned}
        for fold in folds or ():
            if isinstance(fold, Contest) and fold.comparison:
                best = fold.comparison.old.local
                offers[best] = builder.read(owner.local(best))
        zero = ir.const(self.type, 0)
        self.own_count = builder.op("select", roles.is_owner, owner.new(loop.count), zero)
        slots = {key: roles.exchange.array(key.type, MOST_TEAMS) for key in offers}
        counts = None if self.has_one_count else roles.exchange.array(self.type, MOST_TEAMS)
        with builder.when(roles.has_seat):
            for key, value in offers.items():
                slots[key].store(roles.seat, value)
            if counts:
                counts.store(roles.seat, self.own_count)
        roles.exchange.barrier()

        needed += [loop.count] * self.has_one_count
        self.team = roles.team_with([value for value in needed if value not in roles.owned])
        self.bests: dict[ir.Local, ir.Value] = {}  # What the terms of each contest must beat.
        for key, slot in slots.items():
            if isinstance(key, ir.Local):
                self.bests[key] = slot.load(roles.team)
            else:
                self.team.values[key] = slot.load(roles.team)
        if counts:
            self._count = counts.load(roles.team)
            every = [counts.load(ir.const(i32, seat)) for seat in range(MOST_TEAMS)]
            self._longest = functools.reduce(functools.partial(extremum, builder, "max"), every)
        else:
            self._longest = self.team.new(loop.count)
            self._count = builder.op("select", roles.team_has_row, self._longest, zero)

    @contextmanager
    def each(self, *, has_barriers: bool) -> Iterator[ir.Value]:
        """Yields a tile's first round. With barriers, every team has the longest row's tiles."""
        builder, unsigned = self.builder, UNSIGNED[self.type.bits]
        count = builder.cast(self._longest if has_barriers else self._count, unsigned)
        bits = builder.cast(self.bits, unsigned)
        excess = builder.with_number("sub", builder.op("shl", ir.const(unsigned, 1), bits), 1)
        tiles = builder.op("shr", builder.op("add", count, excess), bits)
        with builder.count(tiles, is_cold=True) as turn:
            tile: ir.Value = turn
            if self.plan.folds == []:  # With no chain, start at the end, which the cache may hold.
                tile = builder.op("sub", builder.with_number("sub", tiles, 1), turn)
            yield builder.cast(builder.op("shl", tile, bits), self.type)

    def run(
        self,
        body: ir.Body,
        start: ir.Value,
        finish: Callable[[int, Copier], None] = lambda *_: None,
        given: Sequence[Mapping[ir.Value, ir.Value]] = (),
    ) -> None:
        """Copy `body` for `depth` rounds of the thread, statement by statement, so loads overlap.

        `start` is added to the place of its stretch. `finish` ends each round that the row has.
        """
        builder, depth = self.builder, self.plan.depth
        stretch, position = (
            builder.cast(v, self.type) for v in (self.stretch, self.roles.position)
        )
        first = builder.op("add", builder.op("add", start, stretch), position)
        left = builder.op("sub", builder.op("sub", self._count, start), stretch)
        steps = [ir.const(self.type, k * ir.SUBGROUP_SIZE) for k in range(depth + 1)]

        def side_by_side(body: ir.Body, masks: list[ir.Value]) -> list[Copier]:
            rounds = [self.round(self.team, builder.op("add", first, step)) for step in steps[:-1]]
            for copier, values in zip(rounds, given, strict=False):
                copier.values.update(values)
            for node in body:
                for copier, mask in zip(rounds, masks, strict=True):
                    copy_masked(copier, node, mask)
            return rounds

        loads = [k for k, node in enumerate(body) if ir.Load in map(type, ir.walk((node,)))]
        cut = loads[-1] + 1 if loads else 0
        head, tail = body[:cut], body[cut:]

        def at_the_end_of_the_row() -> None:
            """Only the loads are worth overlapping, as other work for a missing round is waste."""
            masks = [
                builder.op("lt", step, builder.op("sub", left, position)) for step in steps[:-1]
            ]
            for k, copier in enumerate(side_by_side(head, masks)):
                with builder.when(masks[k]):
                    copier.statements(tail)
                    finish(k, copier)

        if depth == 1:
            at_the_end_of_the_row()
            return
        with builder.when(builder.op("le", steps[-1], left)):
            mask = self.roles.hidden_truth() if _draws_loads_down(tail) else ALWAYS
            rounds = side_by_side(head, [mask] * depth)
            for node in tail:
                for copier in rounds:
                    copy_masked(copier, node, ALWAYS)
            for k, copier in enumerate(rounds):
                finish(k, copier)
        with builder.otherwise(), builder.when(builder.op("lt", steps[0], left)):
            at_the_end_of_the_row()

    def round(self, around: Copier, index: ir.Value) -> Copier:
        """What copies the statements of the round with this index, for the team or the owner."""
        copier = Copier()
        copier.builder, copier.locals = self.builder, dict(around.locals)
        copier.values = ChainMap({self.plan.loop.index: index}, around.values)
        return copier


def _draws_loads_down(tail: ir.Body) -> bool:
    """Whether NVRTC would move each unmasked load down to its use, so that they wait in turn.

    It does where the uses lie among branches, as a division's are, and there is no routine to call.
    """
    has_branches = any(isinstance(node, ir.If) or is_slow_on_edges(node) for node in tail)
    return has_branches and not any(isinstance(node, ir.Call) for node in tail)
