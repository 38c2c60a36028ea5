"""The chains that give the same result when each thread of a team runs them on its own rounds."""

from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.loops import continues_total
from tack.ir.arithmetic import convert
from tack.ir.passes.gpu.masks import Test, tests_of
from tack.ir.passes.gpu.rows.stages import Stages

_NEUTRAL = {"add": 0, "or": 0, "xor": 0, "and": -1, "mul": 1}  # For integers, which wrap.


class Total(NamedTuple):
    """A local into which terms are combined by `op`, which may regroup them."""

    local: ir.Local
    op: str

    @property
    def locals(self) -> list[ir.Local]:
        return [self.local]

    @property
    def neutral(self) -> ir.Const:
        type = self.local.type
        return ir.const(type, -0.0 if type.is_float else convert(_NEUTRAL[self.op], type))


class Comparison(NamedTuple):
    """A round's `term` replaces `old`, the best so far, if `condition` has this `answer`."""

    old: ir.Read
    term: ir.Value
    condition: ir.Op
    answer: bool


class Contest(NamedTuple):
    """Locals that keep the terms of a winning round, as for a maximum and its position.

    A round wins if it passes the `tests`. One of those may be a `comparison` with the best so far.
    Ties go by position, which even a plain maximum shows, in the sign of a zero.
    """

    locals: list[ir.Local]
    tests: tuple[Test, ...]
    comparison: Comparison | None


Fold = Total | Contest


def find_folds(loop: ir.For, stages: Stages) -> list[Fold] | None:
    """None if any part of the chain has to run in order."""
    chain = stages.chain
    if stages.after or not all(isinstance(node, (ir.Op, ir.Read, ir.Assign)) for node in chain):
        return None
    reads = {node.local: node for node in chain if isinstance(node, ir.Read)}
    folds: list[Fold] = []
    contestants: dict[tuple[Test, ...], dict[ir.Local, ir.Value]] = {}
    for update in (node for node in chain if isinstance(node, ir.Assign)):
        local, old = update.local, reads.get(update.local)
        ops = ["add"] * (local in loop.sums) if local.type.is_float else list(_NEUTRAL)
        op = next((op for op in ops if update.value in _running_totals(old, op, chain)), None)
        if op is not None:
            folds.append(Total(local, op))
            continue
        tests, term = _replacement(update.value, old)
        if term in chain or local in loop.sums:
            return None
        contestants.setdefault(tests, {})[local] = term
    for tests, terms in contestants.items():
        chained = [test for test in tests if test[0] in chain]
        pairs = [(reads[local], term) for local, term in terms.items() if local in reads]
        found = (_comparison(test, *pair) for test in chained for pair in pairs)
        comparison = next(filter(None, found), None)
        if len(chained) > (comparison is not None):
            return None
        folds.append(Contest(list(terms), tests, comparison))
    return folds


def _running_totals(old: ir.Read | None, op: str, chain: ir.Body) -> set[object]:
    """The values that are `old`, with some terms combined into it."""
    running: set[object] = {old}
    for node in chain:
        if isinstance(node, ir.Op) and all(v in running or v not in chain for v in node.operands):
            if continues_total(node, op, running):
                running.add(node)
    return running


def _replacement(value: ir.Value, old: ir.Read | None) -> tuple[tuple[Test, ...], ir.Value]:
    """The tests under which `value` is something else than `old`, and what it is then."""
    tests: list[Test] = []
    while isinstance(value, ir.Op) and value.op == "select" and old in value.operands[1:]:
        condition, first, second = value.operands
        tests += tests_of(condition, second is old)
        value = first if second is old else second
    return tuple(tests), value


def _comparison(test: Test, old: ir.Read, term: ir.Value) -> Comparison | None:
    """The test as a comparison of `term` with `old`, if it puts all terms in one order.

    `not term <= old` does not: a NaN would replace any number, and any number a NaN.
    """
    condition, answer = test
    match condition:
        case ir.Op("lt" | "le", _, pair) if answer or not old.type.is_float:
            pass
        case ir.Op("or", _, (ir.Op("lt", _, pair), ir.Op("ne", _, (loser, same)))):
            # As in `min` and `max`, in which a NaN ranks below all else.
            if not (loser is same is (old if answer else term)):
                return None
        case _:
            return None
    return Comparison(old, term, condition, answer) if set(pair) == {old, term} else None
