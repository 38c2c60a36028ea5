"""From terms whose names are resolved to the scalars of their components."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tack.dataset.expressions.algebra import Value, value_of
from tack.dataset.expressions.functions import FUNCTIONS, STAGES
from tack.dataset.expressions.inputs import Input, Leaf, Setting
from tack.dataset.expressions.scalar_graph import Graph, Real, Scalar, derivative
from tack.dataset.expressions.terms import ExprError, Term, in_order
from tack.dataset.field import check_belongs

_SUFFIXES = {6: "XX YY ZZ XY YZ XZ", 9: "XX XY XZ YX YY YZ ZX ZY ZZ"}
# A second copy of one of these costs next to nothing. Sharing it would make the kernel depend on
# which of the numbers in `2*T + 2*T` are equal.
_CHEAP = "number", "negative", "vector", "if", "min", "max", "clamp"


class Lowering:
    """Of fields with one name, it takes that on the entities `preferred`.

    `stage` gives the input for a term such as `points(T)`. `is_averaged` says that the results are
    for the points, though their inputs need not be.
    """

    def __init__(
        self, setting: Setting, preferred: str, stage: Callable[[Term], Input], is_averaged: bool
    ) -> None:
        self._setting, self._preferred, self._stage = setting, preferred, stage
        self._graph, self._is_averaged = Graph(), is_averaged
        self._inputs: dict[Any, Input] = {}
        self._derivatives: list[dict[Scalar, Real]] = [{}, {}, {}]
        self.differentiated: dict[Input, Term] = {}  # With the first term to do so in its cells.

    def values(self, roots: list[Term]) -> list[Value]:
        meanings = _meanings(roots)
        values: dict[Term, Value] = {}
        shared: dict[Any, Value] = {}
        orders: dict[Term, int] = {}
        for term in in_order(roots, opaque=STAGES):
            own = FUNCTIONS[term.op].order if term.op in FUNCTIONS else 0
            args = () if term.op in STAGES else term.args
            orders[term] = own + max((orders[arg] for arg in args), default=0)
            if orders[term] > 2:
                raise term.error("derivatives nest only twice: put points(...) around an inner one")
            key = term if term.op in _CHEAP or not term.op.isidentifier() else meanings[term]
            try:
                if key not in shared:
                    shared[key] = self._value(term, [values[arg] for arg in args])
            except ExprError as error:
                raise error if error.pos is not None else term.error(str(error)) from None
            values[term] = shared[key]
        return [values[root] for root in roots]

    def _value(self, term: Term, args: list[Value]) -> Value:
        match term.op:
            case "number":
                return value_of([self._graph.number(term.value)])
            case "axis":
                return value_of(float(axis == term.value) for axis in range(3))
            case "suffix":
                return _suffixed(args[0], term.value)
            case "coords":
                return self._coordinates(term)
            case "name" | "given":
                return self._read(self._field(term))
        rule, _, _, order = FUNCTIONS[term.op]
        if rule is None:
            return self._read(self._stage(term))
        if not order:
            return rule(*args)
        self._need_geometry(term.op)
        return rule(partial(self._along, term), *args)

    # --- Fields ---

    def _read(self, input: Input) -> Value:
        parts = tuple(self._graph.leaf(Leaf(input, k)) for k in range(input.width))
        return Value(parts, input.shape if input.width > 1 else ())

    def _field(self, term: Term) -> Input:
        data = self._setting.data
        if term.op == "given":
            field, label = term.value, "a field"

            def fetch(get: Any) -> Any:
                check_belongs(field, get.data.topology, "a field in the expression")
                return field
        else:
            found = data._fields.matching(term.value)
            wanted = (self._preferred, "points", "cells", "corners", "faces", "edges")
            name, field = min(found, key=lambda pair: wanted.index(pair[1].space.on))
            label, position = repr(name), data._fields._named[name].index(field)

            def fetch(get: Any) -> Any:
                return get.data._fields._named[name][position]

        if field.strings is not None:
            raise ExprError(f"{label} holds text, which has no arithmetic")
        # One field under two names may be two fields in the next dataset.
        key = field if term.op == "given" else (name, position)
        return self._inputs.setdefault(key, Input.like(field, term, label, fetch))

    def _need_geometry(self, what: str) -> None:
        if not self._setting.has_geometry:
            raise ExprError(f"{what} needs the positions of a dataset: use .eval(data)")

    def _coordinates(self, term: Term) -> Value:
        self._need_geometry("coords")
        data = self._setting.data
        input = Input.like(data.geometry, term, "coords", lambda get: get.data.geometry)
        relative = self._read(self._inputs.setdefault("coords", input))
        if not any(data.origin):
            return relative
        input.dtype = self._setting.widest
        pairs = zip(relative.parts, data.origin, strict=True)
        return value_of(x + self._graph.number(start) for x, start in pairs)

    # --- Derivatives ---

    def _along(self, term: Term, x: Real, axis: int) -> Real:
        return derivative(x, self._derivatives[axis], partial(self._leaf_along, term, axis))

    def _leaf_along(self, term: Term, axis: int, leaf: Leaf) -> Real:
        input, component, axes = leaf
        is_solid = self._setting.is_solid
        if is_solid and input is self._inputs.get("coords"):
            return float(component == axis)
        if input.gradient is None and input.place.on == "cells":
            at = "points" if self._is_averaged else "cells"
            input.gradient = input.reconstructed(self._setting.data.dtype, at)
        if input.gradient is not None:
            return self._graph.leaf(Leaf(input.gradient, 3 * component + axis))
        if input.place.on in ("faces", "edges"):
            raise ExprError(f"{input.label} is on the {input.place.on}, and so has no derivative")
        if axes and not is_solid:
            raise ExprError(
                "second derivatives need solid cells: put points(...) around the inner derivative"
            )
        self.differentiated.setdefault(input, term)
        return self._graph.leaf(Leaf(input, component, tuple(sorted([*axes, axis]))))


def _meanings(roots: list[Term]) -> dict[Term, int]:
    """Terms that are written alike get one number."""
    numbers: dict[Any, int] = {}
    meanings: dict[Term, int] = {}
    for term in in_order(roots):
        value = term.value.hex() if term.op == "number" else term.value  # -0.0 equals 0.0.
        key = term.op, value, *(meanings[arg] for arg in term.args)
        meanings[term] = numbers.setdefault(key, len(numbers))
    return meanings


def _suffixed(value: Value, suffix: str) -> Value:
    width = len(value.parts)
    names = _SUFFIXES.get(width, "X Y Z").split()[:width]
    for known in (names, [str(k) for k in range(width)]):
        if suffix in known and (value.shape or suffix == "0"):
            return value_of([value.parts[known.index(suffix)]])
    raise ExprError(f"there is no component {suffix} in {value}")
