"""Locals that a loop carries, but whose rounds may be shared among lanes and joined afterwards.

That gives the same bits for integer sums and bitwise operations, and for a `For`'s own `sums`.
It also does for a *best so far*, as in `min`, `max` or `if x > best: best, place = x, j`. There
each lane notes the round of its best, so that ties go as they would in order.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.operations import COMPARISONS, OPERATIONS
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import ScalarType, boolean


class Fold(NamedTuple):
    local: ir.Local
    start: ir.Const | None  # Of each lane. None is the local's own value.
    join: ir.Routine  # From one lane's locals and another's, each in the order of the folds.


class Folded(NamedTuple):
    rounds: ir.Parallel
    folds: list[Fold]
    declarations: ir.Body  # Of the locals that it adds.


class _Rule(NamedTuple):
    """Whether a term replaces the best so far, in each way that the two can compare."""

    if_less: bool
    if_equal: bool
    if_greater: bool
    if_term_is_nan: bool = False
    if_best_is_nan: bool = False
    if_both_are_nan: bool = False


_CASES = ((1, 0), (0, 0), (0, 1), (0, math.nan), (math.nan, 0), (math.nan, math.nan))
_LOGIC = ("and", "or", "not")


@dataclass
class _Trace:
    """How a carried local's value passes through one round."""

    holders: set[object]  # The values and locals that hold it.
    kinds: set[str | _Rule] = field(default_factory=set)  # Of the steps that change it.
    choices: list[ir.Op] = field(default_factory=list)  # The steps that follow a rule.
    riders: list[ir.Op] = field(default_factory=list)  # Other selects on a choice's condition.


class _Group(NamedTuple):
    """Locals that are joined together: the first by `kind`, and the others along with it."""

    kind: str | _Rule
    locals: list[ir.Local]
    when: ir.Local | None = None  # The round that last changed them.


def as_folds(
    rounds: ir.Parallel, carried: Sequence[ir.Local], sums: Sequence[ir.Local], clock: ScalarType
) -> Folded | None:
    """None unless all the `carried` locals can be folded. `clock` holds any round's number."""
    groups, stamper = [_Group("add", [local]) for local in sums], _Stamper(rounds, clock)
    for local in (each for each in carried if each not in sums):
        trace = _trace(local, rounds.body)
        if trace is None or len(trace.kinds) != 1:
            continue
        (kind,), riders = trace.kinds, _riders(local, trace, rounds.body)
        if isinstance(kind, _Rule) and riders is not None:
            when = stamper.follow(local, trace) if riders or local.type.is_float else None
            groups.append(_Group(kind, [local, *riders, *filter(None, [when])], when))
        elif isinstance(kind, str) and not local.type.is_float:
            groups.append(_Group(kind, [local]))
    locals = [local for group in groups for local in group.locals]
    if not set(carried).issubset(locals):
        return None
    folds = [fold for group in groups for fold in _folds(group, locals)]
    whens = [group.when for group in groups if group.when]
    declarations = tuple(ir.Declare(when, ir.const(clock, -1), rounds.span) for when in whens)
    body = stamper.rewrite(rounds.body) if whens else rounds.body
    return Folded(replace(rounds, body=body), folds, declarations)


# --- Recognizing ---


def _trace(local: ir.Local, body: ir.Body) -> _Trace | None:
    """None if anything but the local's next value depends on it, apart from the riders."""
    trace, tests, merged = _Trace({local}), set[ir.Value](), set(_set_in_both_arms(body))
    holders, nodes = trace.holders, list(ir.walk(body))
    for node in nodes:
        operands = ir.operands_of(node)
        holds = tuple(operand in holders for operand in operands)
        match node:
            case ir.Read() if node.local in holders:
                holders.add(node)
            case _ if not any(holds) and tests.isdisjoint(operands):
                pass
            case ir.Declare() if holds[0]:
                holders.add(node.local)
            case ir.Assign() if holds[0] and (node.local in holders or node.local in merged):
                holders.add(node.local)
            case ir.Op("select") if operands[0] in tests and not any(holds):
                trace.riders.append(node)
            case ir.Op("select") if operands[0] in tests and (rule := _rule(node, holds)):
                trace.kinds.add(rule)
                trace.choices.append(node)
                holders.add(node)
            case ir.Op("select") if holds == (False, True, True) and operands[0] not in tests:
                holders.add(node)
            case ir.Op() if node.op in COMPARISONS or (node.op in _LOGIC and not any(holds)):
                tests.add(node)
            case ir.Op("add" | "sub" | "and" | "or" | "xor") if tests.isdisjoint(operands):
                if holds != (True, False) and (holds != (False, True) or node.op == "sub"):
                    return None
                trace.kinds.add("add" if node.op == "sub" else node.op)
                holders.add(node)
            case _:
                return None
    for node in nodes:
        if isinstance(node, (ir.Read, ir.Assign)) and node.local in holders:
            if (node if isinstance(node, ir.Read) else node.value) not in holders:
                return None
    return trace if trace.choices or not tests else None


def _set_in_both_arms(body: ir.Body) -> Iterator[ir.Local]:
    """The locals that a branch assigns either way, straight after they are declared."""
    declared: set[ir.Local] = set()
    for node in body:
        if isinstance(node, ir.Declare):
            declared.add(node.local)
            continue
        if isinstance(node, ir.If):
            arms = [
                {n.local for n in arm if isinstance(n, ir.Assign)} for arm in ir.bodies_of(node)
            ]
            read = {n.local for n in ir.walk((node,)) if isinstance(n, ir.Read)}
            yield from declared.intersection(*arms) - read
        declared = set()
        for nested in ir.bodies_of(node):
            yield from _set_in_both_arms(nested)


def _rule(select: ir.Op, holds: tuple[bool, ...]) -> _Rule | None:
    """If it chooses between the best so far and a term by comparing them, and no NaN can win."""
    condition, *arms = select.operands
    if holds[1] == holds[2]:
        return None
    best, term = arms if holds[1] else arms[::-1]
    cases = _CASES if best.type.is_float else _CASES[:3]
    outcomes = [_outcome(condition, {best: a, term: b}) for a, b in cases]
    if None in outcomes:
        return None
    rule = _Rule(*[outcome != holds[1] for outcome in outcomes])
    return rule if rule.if_less != rule.if_greater and not rule.if_term_is_nan else None


def _outcome(test: ir.Value, numbers: Mapping[ir.Value, float], depth: int = 3) -> bool | None:
    """None if the test depends on more than how these values compare."""
    if not (isinstance(test, ir.Op) and depth):
        return None
    if test.op in COMPARISONS and all(operand in numbers for operand in test.operands):
        return bool(OPERATIONS[test.op].meaning(*[numbers[each] for each in test.operands]))
    parts = [_outcome(operand, numbers, depth - 1) for operand in test.operands]
    if test.op not in _LOGIC or None in parts:
        return None
    return {"and": all(parts), "or": any(parts), "not": not parts[0]}[test.op]


def _riders(best: ir.Local, trace: _Trace, body: ir.Body) -> list[ir.Local] | None:
    """The locals that change just when `best` does. None if its riders are anything else."""
    if not trace.riders:
        return []
    choice, *others = trace.choices
    kept = 1 if choice.operands[1] in trace.holders else 2
    nodes = list(ir.walk(body))

    def owner(select: ir.Op) -> ir.Local | None:
        """The local of which it is the one update."""
        old = select.operands[kept]
        if not isinstance(old, ir.Read) or select.operands[0] is not choice.operands[0]:
            return None
        mentions = [n for n in nodes if getattr(n, "local", None) is old.local]
        last = mentions[-1]
        is_update = isinstance(last, ir.Assign) and last.value is select and last in body
        users = [n for n in nodes if old in ir.operands_of(n) or select in ir.operands_of(n)]
        is_private = select is choice or users == [select, last]
        return old.local if mentions == [old, last] and is_update and is_private else None

    riders = [local for local in map(owner, trace.riders) if local is not None]
    is_plain = not others and owner(choice) is best and len(riders) == len(trace.riders)
    return riders if is_plain else None


# --- Rewriting ---


class _Stamper(Rewriter):
    """Gives each holder of a best so far a twin, which holds the round that found it."""

    def __init__(self, rounds: ir.Parallel, clock: ScalarType) -> None:
        super().__init__()
        self._counter, self._clock, self._holders = rounds.indices[0], clock, set[object]()
        self._locals: dict[ir.Local, ir.Local] = {}
        self._twins: dict[ir.Value, ir.Value] = {}

    def follow(self, local: ir.Local, trace: _Trace) -> ir.Local:
        self._holders |= trace.holders
        return self._locals.setdefault(local, ir.Local(self._clock, "when"))

    def _twin(self, value: ir.Value) -> ir.Value:
        return self._twins.get(value) or self.builder.cast(self._counter, self._clock)

    def statement(self, node: ir.Statement) -> None:
        super().statement(node)
        builder = self.builder
        match node:
            case ir.Declare() if node.local in self._holders:
                self._locals[node.local] = builder.declare("when", self._twin(node.value))
            case ir.Assign() if node.local in self._holders:
                builder.assign(self._locals[node.local], self._twin(node.value))
            case ir.Read() if node in self._holders:
                self._twins[node] = builder.read(self._locals[node.local])
            case ir.Op("select", _, (test, *arms)) if node in self._holders:
                self._twins[node] = builder.op("select", self.new(test), *map(self._twin, arms))


def _folds(group: _Group, locals: Sequence[ir.Local]) -> Iterator[Fold]:
    params = [ir.Param(each.type, slot, each.name) for slot, each in enumerate([*locals, *locals])]
    ours, theirs = (dict(zip(locals, params[k:], strict=False)) for k in (0, len(locals)))
    kind, first = group.kind, group.locals[0]
    for local in group.locals:
        builder, start = Builder(), None
        if isinstance(kind, str):
            joined = builder.op(kind, ours[local], theirs[local])
            start = ir.identity("add", local.type) if kind in ("add", "xor") else None
        else:
            loses = _replaces(builder, kind, ours[first], theirs[first])
            if group.when is not None:
                is_earlier = builder.op("lt", ours[group.when], theirs[group.when])
                wins = _replaces(builder, kind, theirs[first], ours[first])
                loses = builder.op("select", is_earlier, loses, builder.op("not", wins))
            joined = builder.op("select", loses, theirs[local], ours[local])
        result = builder.declare("result", joined)
        yield Fold(local, start, ir.Routine("join", (*params,), builder.scope.body, result, False))


def _replaces(builder: Builder, rule: _Rule, best: ir.Value, term: ir.Value) -> ir.Value:
    make = builder.op
    tests = [make("lt", term, best) if rule.if_less else make("lt", best, term)]
    if rule.if_equal:
        tests.append(make("eq", best, term))
    for applies, op in ((rule.if_best_is_nan, "eq"), (rule.if_both_are_nan, "ne")):
        if applies:
            tests.append(make("and", make("ne", best, best), make(op, term, term)))
    return reduce(lambda a, b: make("or", a, b, type=boolean), tests)
