"""A chain that is made of folds. Each thread runs it on its own rounds, and their parts merge."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.passes.gpu.masks import ALWAYS
from tack.ir.passes.gpu.rows.folds import Comparison, Contest, Fold, Total
from tack.ir.passes.gpu.rows.plans import MOST_TEAMS
from tack.ir.passes.gpu.threads.teams.roles import Roles
from tack.ir.passes.gpu.threads.teams.tiles import Tiles
from tack.ir.passes.rewriter import Copier
from tack.ir.types import i32

_HALVINGS = ir.SUBGROUP_SIZE.bit_length() - 1


class _Part(NamedTuple):
    """What some of the rounds have made of a fold."""

    fold: Fold
    locals: list[ir.Local]  # A contest has one more than its own: the round that won, or -1.


def run_folds(tiles: Tiles) -> None:
    """With no folds, the loop has no chain."""
    builder, plan, owner = tiles.builder, tiles.plan, tiles.roles.owner
    wholes = [_part(tiles, fold, [*map(owner.local, fold.locals)]) for fold in plan.folds or ()]
    if (
        plan.loop.is_grouped
    ):  # A subgroup's stretch is one block, and its threads are the positions.
        with tiles.each(has_barriers=True) as start:
            parts = [_start(tiles, whole.fold) for whole in wholes]
            with builder.count(ir.const(tiles.type, plan.span // plan.depth), is_cold=True) as turn:
                step = builder.with_number("mul", turn, plan.depth * ir.SUBGROUP_SIZE)
                _fold_rounds(tiles, builder.op("add", start, step), parts)
            _collect(tiles.roles, parts, wholes)
            tiles.roles.exchange.barrier()
    else:
        parts = [_start(tiles, whole.fold) for whole in wholes]
        with tiles.each(has_barriers=False) as start:
            _fold_rounds(tiles, start, parts)
        if parts:
            _collect(tiles.roles, parts, wholes)


def _part(tiles: Tiles, fold: Fold, locals: list[ir.Local]) -> _Part:
    if isinstance(fold, Contest):
        locals = [*locals, tiles.builder.declare("winner", ir.const(tiles.type, -1))]
    return _Part(fold, locals)


def _start(tiles: Tiles, fold: Fold) -> _Part:
    """The thread's own part, before any round."""
    for local in fold.locals:
        start = fold.neutral if isinstance(fold, Total) else ir.const(local.type, 0)
        tiles.team.locals[local] = tiles.builder.declare(local.name, tiles.bests.get(local, start))
    return _part(tiles, fold, [*map(tiles.team.local, fold.locals)])


def _fold_rounds(tiles: Tiles, start: ir.Value, parts: list[_Part]) -> None:
    builder, (loop, stages, *_) = tiles.builder, tiles.plan

    def run_chain(_: int, copier: Copier) -> None:
        copier.statements(stages.chain)
        for fold, locals in parts:
            if isinstance(fold, Contest):
                winner = locals[-1]
                tests = [_is(builder, copier.new(test), answer) for test, answer in fold.tests]
                wins = functools.reduce(functools.partial(builder.op, "and"), tests, ALWAYS)
                rounds = copier.new(loop.index), builder.read(winner)
                builder.assign(winner, builder.op("select", wins, *rounds))

    tiles.run(stages.before, start, run_chain)


def _collect(roles: Roles, parts: list[_Part], wholes: list[_Part]) -> None:
    """Each subgroup merges its parts, and then the owner merges those of its team, in order."""
    builder, locals = roles.builder, [local for part in parts for local in part.locals]
    with builder.count(ir.const(i32, _HALVINGS)) as halving:
        half = builder.op("shr", ir.const(i32, ir.SUBGROUP_SIZE // 2), halving)
        with roles.exchange.from_upper_half(roles.member, half, locals) as theirs:
            _merge(builder, parts, theirs)
    slots = [roles.exchange.array(local.type, MOST_TEAMS) for local in locals]
    with builder.when(builder.with_number("eq", roles.position, 0)):
        for local, slot in zip(locals, slots, strict=True):
            slot.store(builder.with_number("shr", roles.member, _HALVINGS), builder.read(local))
    roles.exchange.barrier()
    bits = builder.with_number("sub", roles.bits, _HALVINGS)
    subgroups = builder.op("shl", ir.const(i32, 1), bits)
    with builder.when(roles.is_owner), builder.count(subgroups, is_cold=True) as turn:
        subgroup = builder.op("add", builder.op("shl", roles.seat, bits), turn)
        _merge(builder, wholes, [slot.load(subgroup) for slot in slots])


def _merge(builder: Builder, parts: list[_Part], others: Sequence[ir.Value]) -> None:
    """`others` has a value for each local of the parts, from other rounds."""
    for fold, locals in parts:
        ours = [builder.read(local) for local in locals]
        theirs, others = others[: len(ours)], others[len(ours) :]
        if isinstance(fold, Total):
            builder.assign(locals[0], builder.op(fold.op, ours[0], theirs[0]))
            continue
        wins = builder.op("lt", ours[-1], theirs[-1])
        if comparison := fold.comparison:  # The later winner meets the earlier, as it would have.
            key = fold.locals.index(comparison.old.local)
            ousts = builder.op("and", wins, _replaces(builder, comparison, ours[key], theirs[key]))
            loses = builder.op("or", wins, _replaces(builder, comparison, theirs[key], ours[key]))
            has_won = builder.op("le", ir.const(theirs[-1].type, 0), theirs[-1])
            wins = builder.op("or", ousts, builder.op("and", builder.op("not", loses), has_won))
        for local, our, their in zip(locals, ours, theirs, strict=True):
            builder.assign(local, builder.op("select", wins, their, our))


def _is(builder: Builder, condition: ir.Value, answer: bool) -> ir.Value:
    return condition if answer else builder.op("not", condition)


def _replaces(builder: Builder, comparison: Comparison, old: ir.Value, term: ir.Value) -> ir.Value:
    given = {comparison.old: old, comparison.term: term}

    def again(value: ir.Value) -> ir.Value:
        if value in given:
            return given[value]
        assert isinstance(value, ir.Op)
        return builder.op(value.op, *map(again, value.operands))

    return _is(builder, again(comparison.condition), comparison.answer)
