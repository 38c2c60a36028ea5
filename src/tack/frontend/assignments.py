"""Assignments, and the reductions that some of them turn out to be."""

import ast
from abc import ABC
from functools import partial

from tack.frontend.calls import Calls
from tack.frontend.components import swizzle_positions
from tack.frontend.errors import mistyped, unsupported
from tack.frontend.expressions import OPERATORS, object_index
from tack.frontend.memory import Change, Element
from tack.frontend.places import ComponentPlace, ElementPlace, ItemPlace, LocalPlace, Place
from tack.frontend.scalars import unfused
from tack.frontend.tensors import broadcast, componentwise
from tack.frontend.updates import Update
from tack.frontend.values import (
    ArrayRef,
    Builtin,
    Numeric,
    ObjectRef,
    Tensor,
    Tuple,
    Value,
    as_numeric,
    describe,
    flatten,
    is_row,
    row_as_vector,
    shape_of,
)
from tack.frontend.variables import Absence, Variable
from tack.ir import nodes as ir
from tack.ir.types import ScalarType, i32

_Whole = LocalPlace | ElementPlace | ItemPlace


class Assignments(Calls, ABC):
    def assign(self, target: ast.expr, source: ast.expr) -> None:
        if isinstance(target, ast.Name) and isinstance(source, ast.Call):
            absences: list[Absence] = []
            with self.at(source):
                value = self.call(source, assigned_to=target.id, absences=absences)
            with self.at(target):
                self.variable(self.frame.definition.scopes.bindings[target]).write(value, *absences)
            return
        value = self.expression(source)
        if isinstance(value, ArrayRef) and not value.is_argument:
            problem = f"the local or shared array '{value.name}' cannot have a second name"
            raise unsupported(problem, "use its own name, or pass it to a device function")
        self.store(target, value)

    def store(self, target: ast.expr, value: Value) -> None:
        with self.at(target):
            if not isinstance(target, ast.Tuple):
                self._place(target).store(value)
                return
            if not isinstance(value := row_as_vector(value), (Tuple, Tensor)):
                raise mistyped(f"cannot unpack {describe(value)}", "unpack a tuple or a vector")
            if isinstance(value, Tensor) and len(value.shape) > 1:
                raise unsupported(f"cannot unpack {describe(value)}", "index it as m[row, column]")
            if len(value.items) != len(target.elts):
                problem = f"cannot unpack {describe(value)} into {len(target.elts)} targets"
                raise mistyped(problem, "give each value one target")
            for part, item in zip(target.elts, value.items, strict=True):
                self.store(part, item)

    def augment(self, node: ast.AugAssign) -> None:
        with self.at(node.target):
            place = self._place(node.target)
            if isinstance(place, LocalPlace) and is_row(row := place.variable.reference):
                place = ElementPlace(self.memory, self.memory.whole(row))  # In place, as in NumPy.
            old = as_numeric(place.load(), "the target")
        op, operand = OPERATORS[type(node.op)], self.operand(node.value)
        new = self._updated(op, old, operand)
        changes: dict[ir.Value, Change] = {}
        if op in ("add", "sub") and shape_of(new) == shape_of(old):
            parts = zip(flatten(new), flatten(old), flatten(broadcast(operand, old)), strict=True)
            # An object's `__getitem__` may compute what it gives, and then adding is not all.
            is_computed = isinstance(getattr(place, "whole", place), ItemPlace)
            for after, before, amount in parts:
                if isinstance(before.value, ir.Load) or not is_computed:
                    changes[after.value] = Change(before.value, op, amount)
        with self.at(node.target), self.memory.updating(changes):
            place.store(new)

    def _updated(self, op: str, old: Numeric, operand: Numeric) -> Numeric:
        shapes = shape_of(old), shape_of(operand)
        if op != "matmul" and len(shapes[0]) == len(shapes[1]) == 1 and shapes[0] != shapes[1]:
            problem = f"cannot update {describe(old)} with {describe(operand)}"
            raise mistyped(problem, "both vectors need one length")
        return componentwise(unfused, self.binary(op, old, operand))

    def reduce(self, update: Update) -> None:
        """Type the local as if the statement ran as written, but accumulate instead."""
        if update.callee is not None and self.anything(update.callee) != Builtin(update.op):
            problem = f"a parallel loop can only reduce with the builtin {update.op}"
            raise unsupported(problem, f"write tack.{update.op}, or use a local of the loop's own")
        variable = self.variable(self.frame.definition.scopes.bindings[update.target])
        old = as_numeric(self.name(update.target), "the target")
        for term in update.terms:
            self._accumulate(variable, old, term.op, self.numeric(term.operand))

    def _accumulate(self, variable: Variable, old: Numeric, op: str, operand: Numeric) -> None:
        new, kind = self._updated(op, old, operand), "add" if op == "sub" else op
        variable.widen(shape_of(new), flatten(new))
        terms = flatten(broadcast(operand, old))
        for local, term, total in zip(variable.locals, terms, flatten(new), strict=True):
            if variable.is_annotated and not _converts_first(op, total.type, local.type):
                raise mistyped(
                    f"'{local.name}' is {local.type.name}, so a parallel loop cannot reduce "
                    f"{term.type.name} values into it",
                    f"cast the operand with {local.type!r}(), or drop the annotation",
                )
            value = self.scalars.convert(term, local.type)
            if op == "sub":
                value = self.builder.op("neg", value)
            reduction = self.reductions.setdefault(
                local, ir.Reduction(kind, local.type, local.name)
            )
            self.builder.emit(ir.Accumulate(reduction, value, self.builder.span))

    # --- Places ---

    def _place(self, node: ast.expr) -> Place:
        if isinstance(node, ast.Name):
            variable = self.variable(self.frame.definition.scopes.bindings[node])
            return LocalPlace(variable, partial(self.name, node))
        target = self._locate(node)
        if isinstance(target, ArrayRef) and is_row(target):
            return ElementPlace(self.memory, self.memory.whole(target))
        if isinstance(target, (ElementPlace, ItemPlace, ComponentPlace)):
            return target
        raise unsupported(
            f"cannot assign to {ast.unparse(node)}",
            "locals, array elements and their components can be assigned; "
            "constants, tuples and the attributes of objects cannot",
        )

    def _locate(self, node: ast.expr) -> _Whole | ComponentPlace | Value:
        """The place that an expression names, or its value if it names none."""
        if isinstance(node, ast.Name):
            value, binding = self.expression(node), self.frame.definition.scopes.bindings.get(node)
            if binding is not None and isinstance(value, Tensor):
                return LocalPlace(self.variable(binding), partial(self.name, node))
            return value
        if not isinstance(node, (ast.Subscript, ast.Attribute)):
            return self.expression(node)
        owner = self._locate(node.value)
        with self.at(node):
            if isinstance(owner, (LocalPlace, ElementPlace, ItemPlace)):
                return self._component(node, owner)
            if isinstance(owner, ComponentPlace):
                owner = owner.load()
            if isinstance(node, ast.Attribute) and is_row(owner) and node.attr != "flat":
                return self._component(node, ElementPlace(self.memory, self.memory.whole(owner)))
            if isinstance(node, ast.Attribute):
                return None if isinstance(node.ctx, ast.Store) else self.attribute(owner, node.attr)
            if isinstance(owner, ArrayRef):
                found = self.element(owner, node.slice)
                return ElementPlace(self.memory, found) if isinstance(found, Element) else found
            if isinstance(owner, ObjectRef):
                index = object_index(self.expression(node.slice))
                return ItemPlace(partial(self.call_method, node, owner), index)
            return self.subscript(node, owner)

    def _component(self, node: ast.Subscript | ast.Attribute, whole: _Whole) -> ComponentPlace:
        if isinstance(whole, ElementPlace):
            fetched, shape = None, whole.element.shape
        else:  # An object's `__getitem__` runs once; it alone can tell the shape.
            fetched = whole.load()
            shape = shape_of(as_numeric(fetched, "the target"))
        if not shape:
            raise unsupported("a scalar has no components", "only vectors, matrices and rows have")

        position: ir.Value
        if isinstance(node, ast.Subscript):
            position = self.components.position(shape, self.expression(node.slice))
        elif len(positions := swizzle_positions(shape, node.attr)) == 1:
            position = ir.const(i32, positions[0])
        else:
            problem = f"the swizzle .{node.attr} can be read, but not assigned"
            raise unsupported(problem, "unpack into the components: v.x, v.y = w")

        def current() -> Tensor:
            value = fetched or whole.load()
            assert isinstance(value, Tensor)
            return value

        return ComponentPlace(
            whole, current, shape, position, self.scalars, self.components, self.flow
        )


def _converts_first(op: str, computed: ScalarType, stored: ScalarType) -> bool:
    """Whether converting each term of a reduction is as good as converting each result."""
    wraps = op in ("add", "sub") and computed.is_integer
    return computed is stored or stored.is_float or wraps
