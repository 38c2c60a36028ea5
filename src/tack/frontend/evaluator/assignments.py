"""Assignments, and the reductions that some of them turn out to be."""

import ast

from tack.frontend.errors import mistyped, unsupported
from tack.frontend.evaluator import expressions
from tack.frontend.evaluator.context import Context
from tack.frontend.evaluator.expressions import OPERATORS, assigned_value, binary, call, numeric
from tack.frontend.evaluator.lookup import read_name, variable_of
from tack.frontend.evaluator.places import ElementPlace, ItemPlace, LocalPlace, place_of
from tack.frontend.evaluator.variables import Absence, Variable
from tack.frontend.source.accumulations import Update
from tack.frontend.values.indexing import Change
from tack.frontend.values.kinds import (
    Builtin,
    Numeric,
    Tuple,
    Value,
    is_row,
    row_as_vector,
)
from tack.frontend.values.layouts import flatten, shape_of
from tack.frontend.values.requiring import as_numeric, describe
from tack.frontend.values.scalars import unfused
from tack.frontend.values.tensors import broadcast, componentwise, vector
from tack.frontend.values.unpacking import unpacked
from tack.ir import nodes as ir
from tack.ir.types import ScalarType


def assign(cx: Context, targets: list[ast.expr], source: ast.expr) -> None:
    if (
        isinstance(target := targets[0], ast.Name)
        and isinstance(source, ast.Call)
        and not targets[1:]
    ):
        absences: list[Absence] = []
        with cx.at(source):
            value = call(cx, source, assigned_to=target.id, absences=absences)
        with cx.at(target):
            variable_of(cx, cx.frame.definition.scopes.bindings[target]).write(value, *absences)
        return
    value = assigned_value(cx, source)
    for target in targets:
        store(cx, target, value)


def store(cx: Context, target: ast.expr, value: Value) -> None:
    with cx.at(target):
        if not isinstance(target, (ast.Tuple, ast.List)):
            place = place_of(cx, target)
            if isinstance(value, Tuple) and isinstance(place, ElementPlace):
                value = vector(value.items)  # As in NumPy, a tuple can fill a row or an element.
            place.store(cx, value)
            return
        items = unpacked(value := row_as_vector(value))
        if len(items) != len(target.elts):
            problem = f"cannot unpack {describe(value)} into {len(target.elts)} targets"
            raise mistyped(problem, "give each value one target")
        for part, item in zip(target.elts, items, strict=True):
            store(cx, part, item)


def augment(cx: Context, node: ast.AugAssign) -> None:
    with cx.at(node.target):
        place = place_of(cx, node.target)
        if isinstance(place, LocalPlace) and is_row(row := place.variable.reference):
            place = ElementPlace(cx.memory.whole(row))  # In place, as in NumPy.
        old = as_numeric(place.load(cx), "the target")
    op, operand = OPERATORS[type(node.op)], expressions.operand(cx, node.value)
    new = _updated(cx, op, old, operand)
    changes: dict[ir.Value, Change] = {}
    if op in ("add", "sub") and shape_of(new) == shape_of(old):
        parts = zip(flatten(new), flatten(old), flatten(broadcast(operand, old)), strict=True)
        # An object's `__getitem__` may compute what it gives, and then adding is not all.
        is_computed = isinstance(getattr(place, "whole", place), ItemPlace)
        for after, before, amount in parts:
            if isinstance(before.value, ir.Load) or not is_computed:
                changes[after.value] = Change(before.value, op, amount)
    with cx.at(node.target):
        place.store(cx._replace(changes=changes), new)
        if isinstance(place, LocalPlace):
            place.variable.note_update()


def _updated(cx: Context, op: str, old: Numeric, operand: Numeric) -> Numeric:
    shapes = shape_of(old), shape_of(operand)
    if op != "matmul" and len(shapes[0]) == len(shapes[1]) == 1 and shapes[0] != shapes[1]:
        problem = f"cannot update {describe(old)} with {describe(operand)}"
        raise mistyped(problem, "both vectors need one length")
    return componentwise(unfused, binary(cx, op, old, operand))


def fold_into_local(cx: Context, update: Update) -> None:
    """Type the local as if the statement ran as written, but accumulate instead."""
    if update.callee is not None and expressions.anything(cx, update.callee) != Builtin(update.op):
        problem = f"a parallel loop can only reduce with the builtin {update.op}"
        raise unsupported(problem, f"write tack.{update.op}, or use a local of the loop's own")
    variable = variable_of(cx, cx.frame.definition.scopes.bindings[update.target])
    old = as_numeric(read_name(cx, update.target), "the target")
    for term in update.terms:
        _accumulate(cx, variable, old, term.op, numeric(cx, term.operand))


def _accumulate(cx: Context, variable: Variable, old: Numeric, op: str, operand: Numeric) -> None:
    assert cx.flow.iteration is not None  # `Scopes` finds these updates only in parallel loops.
    new, kind = _updated(cx, op, old, operand), "add" if op == "sub" else op
    variable.widen(shape_of(new), flatten(new))
    terms = flatten(broadcast(operand, old))
    for local, term, total in zip(variable.locals, terms, flatten(new), strict=True):
        if variable.is_annotated and not _converts_first(op, total.type, local.type):
            raise mistyped(
                f"'{local.name}' is {local.type.name}, so a parallel loop cannot reduce "
                f"{term.type.name} values into it",
                f"cast the operand with {local.type!r}(), or drop the annotation",
            )
        value = cx.scalars.convert(term, local.type)
        if op == "sub":
            value = cx.builder.op("neg", value)
        reduction = cx.flow.iteration.reductions.setdefault(
            local, ir.Reduction(kind, local.type, local.name)
        )
        cx.builder.emit(ir.Accumulate(reduction, value, cx.builder.span))


def _converts_first(op: str, computed: ScalarType, stored: ScalarType) -> bool:
    """Whether converting each term of a reduction is as good as converting each result."""
    wraps = op in ("add", "sub") and computed.is_integer
    return computed is stored or not stored.is_integer or wraps
