"""Fields that are computed when they are used: trees built in Python, and kept formulas."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from tack.arrays.base import ImplicitArray
from tack.arrays.generated import ConstantArray
from tack.arrays.operands import Operand, element_of
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.field_types import WITHIN_CELLS
from tack.dataset.dataset import DataSet
from tack.dataset.expressions.compiled import Compiled
from tack.dataset.expressions.functions import FUNCTIONS, STAGES, check_arity
from tack.dataset.expressions.inputs import Place, Setting
from tack.dataset.expressions.name_resolution import Names
from tack.dataset.expressions.parser import indexed, parse
from tack.dataset.expressions.planning import Plan
from tack.dataset.expressions.terms import ExprError, Term, in_order, leaves, with_leaves
from tack.dataset.field import Field
from tack.dataset.fields import is_qualified
from tack.dataset.spaces import Space
from tack.lang.elements import vec3
from tack.lang.func import func
from tack.lang.internal import f32
from tack.lang.roles import Id
from tack.surface import public

_MOST_COMPONENTS = 16  # A longer sequence was meant as a value for each point or cell.


@public("eval", "compile", "field")
class Expr(Field):
    """A field that is not computed yet, which operators and the functions of `tack.expr` build.

    Algorithms take one as they take any field. Storing it in `fields` computes it, and so does
    each use of `values`.
    """

    def __init__(self, term: Term, data: DataSet | None = None) -> None:
        """`data` is the dataset that its names refer to, if that is settled."""
        self._term, self._data, self.unit = term, data, None

    def eval(self, data: Any = None, at: Any = None, **options: Any) -> Any:
        """Compute it as `evaluate` does, but by default where its inputs lie.

        `data` is needed only for names, `coords` and derivatives.
        """
        if data is not None or self._data is not None:
            data = self._data if data is None else data
            return compiled(self._term, data, at, is_checked=False, **options)(data)
        setting = self._setting(None)
        plan = compiled(self._term, None, at, **options)._plan(setting, None)
        return plan.run(setting.data)[0]

    def compile(self, data: Any = None, at: Any = None, **options: Any) -> Compiled:
        """A callable of a dataset, as `compile_expression` gives."""
        return compiled(self._term, data, at, **options)

    def field(self, data: DataSet | None = None) -> "Formula":
        """A field that stays unstored in `fields`, as `tack.expr.field` gives."""
        formula = Formula(self._term, self._data if data is None else data)
        if data is not None:
            check_dataset(data)
            formula._plan(formula._setting(data))
        return formula

    @property
    def space(self) -> Space:
        """Where its inputs lie."""
        setting = self._setting(None)
        return self._plan(setting).results[0].place.space(setting.data.topology)

    @property
    def values(self) -> Operand:
        """A new array, computed from what the inputs hold now."""
        return self.computed(None).values

    def computed(self, data: DataSet | None) -> Field:
        setting = self._setting(data)
        result = self._plan(setting).run(setting.data)[0]
        labels = self.labels() if self._formula is None else {}  # From an update in place.
        return Field.labelled(result.space, result.values, labels) if labels else result

    def _kept_in(self, data: DataSet | None, name: str) -> Field:
        return self.computed(data)

    @property
    def is_portable(self) -> bool:
        return self._data is None and not leaves(self._term, "given")

    def _plan(self, setting: Setting, at: Place | None = None, own: str | None = None) -> Plan:
        return Plan([Names(setting.data._fields, own=own).resolved(self._term)], setting, at)

    def _setting(self, data: DataSet | None) -> Setting:
        if (data := self._data or data) is not None:
            return Setting(data)
        given = leaves(self._term, "given")
        if not given or leaves(self._term, "name"):
            raise ExprError("this expression needs a dataset: use .eval(data) or .field(data)")
        topology = given[0].space.topology
        nowhere = ConstantArray(0, topology.num_points, vec3(f32), topology.device)
        return Setting(DataSet(topology, nowhere), has_geometry=False)

    def __bool__(self) -> bool:
        raise TypeError(
            "an expression has no single truth value: write (a < x) & (x < b), and use ~ and where"
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._term}>"


class Formula(Expr):
    """An expression that a dataset keeps as such, so that it follows its inputs.

    The entry in `fields` has a space but no dataset, which would be a cycle of references. Each
    look-up gives a twin that has the dataset, and shares the entry's labels.
    """

    __slots__ = ("_data", "_own_space", "_snapshot")

    def __init__(self, term: Term, data: DataSet | None = None, space: Space | None = None) -> None:
        super().__init__(term, data)
        self._formula, self._own_space = term, space
        self._snapshot: list[Field] | None = None  # If a list, it keeps the first values.

    @property
    def space(self) -> Space:
        """Where its inputs lay when it was put in `fields`."""
        return self._own_space or super().space

    @property
    def values(self) -> Operand:
        """What the inputs give now. Nothing can be stored in it."""
        return _ReadOnly(self.computed(None).values)

    def computed(self, data: DataSet | None) -> Field:
        kept = [] if self._snapshot is None else self._snapshot
        if not kept:
            setting = self._setting(data)
            at = None if self._own_space is None else Place.of(self._own_space)
            [field] = self._plan(setting, at).run(setting.data)
            kept.append(self.like(field.space, field.values))
        return kept[0]

    def _kept_in(self, data: DataSet | None, name: str) -> Field:
        if self._data is None and self._own_space is not None:
            return self  # An entry that is copied, perhaps before its inputs are.
        if data is None or self._data not in (None, data):
            return self.computed(None)
        entry = Formula(with_leaves(self._term, lambda leaf: _by_name(leaf, data)))
        [result] = entry._plan(Setting(data), own=name).results
        entry._own_space = result.place.space(data.topology)
        vars(entry).update(super().labels())
        return entry

    def _in(self, data: DataSet | None, space: Space, *, is_snapshot: bool = False) -> Field:
        result = Formula(self._term, data, space)
        result.__dict__ = dict(vars(self)) if data is None else vars(self)
        result._snapshot = [] if is_snapshot else None
        return result

    def _can_follow(self, result: DataSet, *, is_copy: bool) -> bool:
        assert self._data is not None
        names = Names(self._data._fields)
        terms = in_order([names.resolved(self._term)])
        is_local = not any(
            x.op in STAGES or (x.op in FUNCTIONS and FUNCTIONS[x.op].order) for x in terms
        )
        places = [
            [[field.space.on for field in each._fields._named.get(x, ())] for x in names.read]
            for each in (self._data, result)
        ]
        if is_copy or places[0] != places[1]:
            return places[0] == places[1]
        if self.roles - {"scalars"}:  # Filters act on roles, and would turn its vectors twice.
            return False
        # A gradient on a slice must stay that of the solid.
        return result.topology is self._data.topology or (
            is_local and self.space.on in WITHIN_CELLS
        )

    def labels(self) -> dict[str, Any]:
        return {**super().labels(), "_formula": Formula(self._term)}

    def like(self, space: Space, values: Operand) -> Field:
        return self.labelled(space, values, super().labels())

    def __bool__(self) -> bool:
        return True


class _ReadOnly(ImplicitArray):
    def __init__(self, values: Operand) -> None:
        super().__init__(values.size, element_of(values), values.device)
        self.values: Any = values

    @func
    def _value(self, k: Id) -> Any:
        return self.values[k]


def _by_name(leaf: Term, data: DataSet) -> Term:
    """Only a name leads to a field's counterpart in the output of a filter."""
    if leaf.op != "given":
        return leaf
    for name, field in data._fields.pairs():
        if field is leaf.value:
            is_alone = len(data._fields._named[name]) == 1
            return leaf.replaced_by("name", value=name if is_alone else (name, type(field.space)))
    raise ExprError(
        "a kept formula can follow only fields of its dataset: store each input there first, "
        "or store the expression itself, which computes it"
    )


# --- Building trees ---


def tree_of(operand: Any) -> Expr:
    """From a field, a number, a short sequence of those, or text."""
    if isinstance(operand, Expr):
        return operand
    if isinstance(operand, Field):
        return Expr(Term("given", value=operand))
    if isinstance(operand, str):
        return Expr(parse(operand))
    if isinstance(operand, (bool, np.bool_)):
        raise TypeError("an expression takes no bool: == on fields is identity, so use equal(a, b)")
    if isinstance(operand, numbers.Real):
        return Expr(Term("number", value=float(operand)))
    if isinstance(operand, np.ndarray) and operand.size <= _MOST_COMPONENTS:
        return tree_of(operand.tolist())
    if isinstance(operand, (list, tuple)) and len(operand) <= _MOST_COMPONENTS:
        return applied("vector", *operand)
    raise TypeError(
        f"an expression takes fields, numbers and sequences of up to {_MOST_COMPONENTS}, not this "
        f"{type(operand).__name__}: put a value for each point or cell in a Field"
    )


def applied(op: str, *operands: Any) -> Expr:
    trees = [tree_of(operand) for operand in operands]
    data = next((tree._data for tree in trees if tree._data is not None), None)
    # Names can refer to one dataset only, so the formulas of any other are computed now.
    trees = [x if x._data in (None, data) else tree_of(x.computed(None)) for x in trees]
    args = [tree._term for tree in trees]
    term = indexed(args[0], args[1:]) if op == "component" else Term(op, args)
    check_arity(term)
    return Expr(term, data)


def reference(key: Any) -> Expr:
    if not isinstance(key, str) and not is_qualified(key):
        raise TypeError(f"a field is named by a string or (name, space), not {key!r}")
    if not isinstance(key, str) and not isinstance(key[1], type):
        key = key[0], type(key[1])
    return Expr(Term("name", value=key))


def compiled(
    terms: Term | Mapping[str, Term],
    data: Any,
    at: Any,
    *,
    fields: Mapping[str, Any] | None = None,
    project: bool = False,
    update_ghosts: bool = False,
    is_checked: bool = True,
) -> Compiled:
    if not isinstance(fields, Mapping | None):
        raise TypeError(f"fields= maps names to further fields, unlike {type(fields).__name__}")
    if isinstance(at, Space) and isinstance(data, DataSet) and at.topology is not data.topology:
        raise ExprError("the space belongs to another topology than the dataset's")
    extras = {name: _extra(value) for name, value in (fields or {}).items()}
    result = Compiled(terms, at, extras, project=project, update_ghosts=update_ghosts)
    if data is not None and is_checked:
        result._over(data, is_dry=True)
    return result


def _extra(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(each, Field) for each in value):
        return [_extra(each) for each in value]
    tree = reference(value) if isinstance(value, str) or is_qualified(value) else tree_of(value)
    return (tree if tree._data is None else tree_of(tree.computed(None)))._term
