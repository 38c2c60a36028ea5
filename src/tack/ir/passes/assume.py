"""Turn the conditions of claims into the assumptions that the host tests before each call."""

import functools
from collections import defaultdict
from collections.abc import Sequence

from tack.ir import nodes as ir
from tack.ir.analysis.affine import ZERO, Atom, Sum
from tack.ir.analysis.bounds import Derived
from tack.ir.analysis.claims import Claims
from tack.ir.analysis.dependencies import dependencies
from tack.ir.analysis.routes import Step, Turn
from tack.ir.assumptions import UNBOUNDED, Assumption, Assumptions
from tack.ir.diagnostics import NOWHERE
from tack.ir.passes.expand import expand_arithmetic
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import boolean

_NEVER = frozenset([ZERO - 1])


def assumptions_for(analyzed: Claims) -> Assumptions:
    """Conditions that differ only by a constant become one, with the hardest of the constants."""
    claims = analyzed.all
    needs: defaultdict[tuple[tuple[Step, ...], Sum], dict[int, int]] = defaultdict(dict)
    for number, claim in enumerate(claims):
        unproved = _NEVER if claim.kind == "apart" else ()
        for condition in unproved if claim.conditions is None else claim.conditions:
            leasts = needs[claim.steps, Sum(condition.terms, 0)]
            leasts[number] = max(leasts.get(number, -condition.offset), -condition.offset)

    writer = _HostArithmetic()
    results = [each for steps, total in needs for each in (writer.sum(total), writer.taken(steps))]
    operations, results = _for_the_machine(writer.builder.scope.body, results)
    triples = zip(results[::2], needs.values(), results[1::2], strict=True)
    used = sorted({number for leasts in needs.values() for number in leasts})
    return Assumptions(
        operations,
        [
            Assumption(value, max(leasts.values()), way, tuple(leasts))
            for value, leasts, way in triples
        ],
        checks=[number for number in used if claims[number].kind == "inside"],
        races=[number for number in used if claims[number].kind == "apart"],
        sure=[number for number in used if claims[number].is_sure],
        rivals=sorted(_rivals(analyzed)),
        separate=[number for number, claim in enumerate(claims) if claim.kind == "separate"],
    )


def _rivals(claims: Claims) -> set[tuple[int, int, int]]:
    routes = claims.routes.to
    updated = {
        (r.loop, n.buffer) for n, r in routes.items() if isinstance(n, (ir.Update, ir.Atomic))
    }
    return {
        (number, own.buffer.slot, buffer.slot)
        for number, claim in enumerate(claims.all)
        if claim.kind == "owned" and isinstance(own := claim.nodes[0], ir.Access)
        for loop, buffer in updated
        if loop is routes[own].loop and buffer is not own.buffer
        if buffer.space is own.buffer.space is ir.Space.ARGUMENT
    }


def _for_the_machine(body: ir.Body, results: list[ir.Value]) -> tuple[list[ir.Op], list[ir.Value]]:
    """In the few operations that the native call path has. A print carries the results through."""
    *body_after, carrier = expand_arithmetic((*body, ir.Print("", tuple(results), NOWHERE)))
    results = list(ir.operands_of(carrier))
    needed = dependencies(results, {n: n for n in body_after if isinstance(n, ir.Op)})
    return [node for node in needed if isinstance(node, ir.Op)], results


class _HostArithmetic(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._derived: dict[Derived, ir.Value] = {}

    def sum(self, total: Sum) -> ir.Value:
        builder = self.builder
        result: ir.Value = ir.const(UNBOUNDED, total.offset)
        for product, coefficient in sorted(total.terms, key=lambda term: term[1] < 0):
            term = functools.reduce(functools.partial(builder.op, "mul"), map(self._atom, product))
            term = builder.with_number("mul", term, abs(coefficient))
            result = builder.op("add" if coefficient > 0 else "sub", result, term)
        return result

    def taken(self, steps: Sequence[Step]) -> ir.Value:
        builder = self.builder
        result: ir.Value = ir.const(boolean, True)
        for step in steps:
            if isinstance(step, Turn):
                test = builder.is_nonzero(self._copy(step.rounds))
            else:
                test = self._copy(step.condition)
                test = test if step.holds else builder.op("not", test)
            result = builder.op("and", result, test)
        return result

    def _atom(self, atom: Atom) -> ir.Value:
        if isinstance(atom, Derived):
            if atom not in self._derived:
                self._derived[atom] = self.builder.op(atom.op, *map(self.sum, atom.operands))
            return self._derived[atom]
        return self.builder.cast(self._copy(atom), UNBOUNDED)

    def _copy(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Op) and value not in self.values:
            self.values[value] = self.operation(value, *map(self._copy, value.operands))
        return self.new(value)
