"""The left side of an assignment. A place's indices are evaluated once, when it is made."""

import ast
import itertools
import math
from dataclasses import dataclass, replace

from tack.frontend.errors import unsupported
from tack.frontend.evaluator.context import Context
from tack.frontend.evaluator.expressions import element, expression, object_index, subscript
from tack.frontend.evaluator.inlining import call_method
from tack.frontend.evaluator.lookup import attribute, read_name, variable_of
from tack.frontend.evaluator.structs import FieldPlace, Home, field_at, struct_at
from tack.frontend.evaluator.variables import Variable
from tack.frontend.source.syntax import has_slice
from tack.frontend.values.components import Part, swizzle_positions
from tack.frontend.values.indexing import Element
from tack.frontend.values.kinds import ArrayRef, Number, ObjectRef, Struct, Tensor, Value, is_row
from tack.frontend.values.layouts import flatten, shape_of
from tack.frontend.values.literals import literal
from tack.frontend.values.requiring import as_numeric, as_scalar, describe, describe_shape
from tack.ir import nodes as ir


@dataclass(frozen=True, slots=True)
class LocalPlace:
    node: ast.Name
    variable: Variable

    def load(self, cx: Context) -> Value:
        return read_name(cx, self.node)  # With the checks that any read of the name gets.

    def store(self, cx: Context, value: Value) -> None:
        self.variable.write(value)

    def store_component(self, cx: Context, position: int, number: Number) -> None:
        self.variable.write_component(position, number)
        self.variable.note_update()


@dataclass(frozen=True, slots=True)
class ElementPlace:
    element: Element

    def load(self, cx: Context) -> Value:
        return cx.memory.load(self.element)

    def store(self, cx: Context, value: Value) -> None:
        cx.memory.store(self.element, value, cx.changes)

    def store_component(self, cx: Context, position: int | ir.Value, number: Number) -> None:
        # Only this component is written: other iterations may own the rest.
        cx.memory.store_component(self.element, position, number, cx.changes)


@dataclass(frozen=True, slots=True)
class ItemPlace:
    """`obj[index]`, through the object's `__getitem__` and `__setitem__`."""

    node: ast.Subscript
    owner: ObjectRef
    index: Value

    def load(self, cx: Context) -> Value:
        return call_method(cx, self.node, self.owner, "__getitem__", [self.index])

    def store(self, cx: Context, value: Value) -> None:
        call_method(cx, self.node, self.owner, "__setitem__", [self.index, value])


_Whole = LocalPlace | ElementPlace | ItemPlace | FieldPlace


@dataclass(frozen=True, slots=True)
class ComponentPlace:
    """One component of the vector or matrix in `whole`, or one row of the matrix."""

    whole: _Whole
    items: tuple[Number, ...]  # What `whole` held. An array's element is not read, and gives none.
    shape: tuple[int, ...]
    part: Part

    def load(self, cx: Context) -> Value:
        if isinstance(self.whole, ElementPlace):
            return cx.components.load(cx.memory, self.whole.element, self.part)
        return cx.components.read(self.items, self.part)

    def store(self, cx: Context, value: Value) -> None:
        builder, whole, part, numbers = cx.builder, self.whole, self.part, self._numbers(value)
        if isinstance(whole, ElementPlace) and len(whole.element.array.buffers) == 1:
            # Each component has an address, so no test is needed.
            for position, number in zip(cx.components.positions(part), numbers, strict=True):
                whole.store_component(cx, position, number)
            return
        count = math.prod(self.shape) // part.size
        hits = [builder.with_number("eq", part.position, each) for each in range(count)]
        if isinstance(whole, ItemPlace):
            pairs = zip(itertools.product(hits, numbers), self.items, strict=True)
            items = [
                cx.scalars.select(hit, cx.scalars.cast(number, item.type), item)
                for (hit, number), item in pairs
            ]
            return whole.store(cx, Tensor(self.shape, tuple(items)))

        def store_at(candidate: int) -> None:
            for position, number in enumerate(numbers, candidate * part.size):
                whole.store_component(cx, position, number)

        for candidate, hit in enumerate(hits):
            if not isinstance(hit, ir.Const):
                fork = cx.flow.fork()
                with builder.when(hit):
                    store_at(candidate)
                cx.flow.restart(fork)
            elif hit.value:
                store_at(candidate)

    def _numbers(self, value: Value) -> tuple[Number, ...]:
        if not self.part.shape:
            return (as_scalar(value, "a component"),)
        row = as_numeric(value, "a row")
        if isinstance(row, Number):
            return (row,) * self.part.size
        if row.shape != self.part.shape:
            problem = f"cannot store {describe(row)} in a row of {describe_shape(self.shape)}"
            raise unsupported(problem, f"store {describe_shape(self.part.shape)} or a scalar")
        return row.items


Place = _Whole | ComponentPlace


def place_of(cx: Context, node: ast.expr) -> Place:
    if isinstance(node, ast.Name):
        return LocalPlace(node, variable_of(cx, cx.frame.definition.scopes.bindings[node]))
    target = _locate(cx, node)
    if isinstance(target, ArrayRef) and is_row(target):
        return ElementPlace(cx.memory.whole(target))
    if isinstance(target, (ElementPlace, ItemPlace, ComponentPlace, FieldPlace)):
        return target
    raise unsupported(
        f"cannot assign to {ast.unparse(node)}",
        "locals, array elements and their components can be assigned; "
        "constants, tuples and the attributes of objects cannot",
    )


def _locate(cx: Context, node: ast.expr) -> Place | Value:
    """The place that an expression names, or its value if it names none."""
    if isinstance(node, ast.Name):
        value, binding = expression(cx, node), cx.frame.definition.scopes.bindings.get(node)
        if binding is not None and isinstance(value, Tensor):
            return LocalPlace(node, variable_of(cx, binding))
        if isinstance(value, Struct) and isinstance(value.home, Home):
            return _at(value.home)
        return value
    if not isinstance(node, (ast.Subscript, ast.Attribute)):
        return expression(cx, node)
    owner = _locate(cx, node.value)
    with cx.at(node):
        home = owner.element if isinstance(owner, ElementPlace) else owner
        if isinstance(home, Home) and (struct := struct_at(home)) is not None:
            if isinstance(node, ast.Subscript):
                raise unsupported(f"a {struct.name} cannot be indexed", "name one of its fields")
            return _at(field_at(home, node.attr))
        if isinstance(owner, (LocalPlace, ElementPlace, ItemPlace, FieldPlace)):
            return _component(cx, node, owner)
        if isinstance(owner, ComponentPlace) and owner.part.shape:
            return replace(owner, part=_part(cx, node, owner.part))
        if isinstance(owner, ComponentPlace):
            owner = owner.load(cx)
        if isinstance(node, ast.Attribute) and is_row(owner) and node.attr != "flat":
            if owner.struct is None:
                return _component(cx, node, ElementPlace(cx.memory.whole(owner)))
        if isinstance(node, ast.Attribute):
            return None if isinstance(node.ctx, ast.Store) else attribute(cx, owner, node.attr)
        if isinstance(owner, ArrayRef):
            found = element(cx, owner, node.slice)
            return ElementPlace(found) if isinstance(found, Element) else found
        if isinstance(owner, ObjectRef):
            index = object_index(expression(cx, node.slice))
            return ItemPlace(node, owner, index)
        return subscript(cx, node, owner)


def _at(home: Home) -> Place:
    return ElementPlace(home) if isinstance(home, Element) else home


def _component(cx: Context, node: ast.Subscript | ast.Attribute, whole: _Whole) -> ComponentPlace:
    items: tuple[Number, ...] = ()
    if isinstance(whole, ElementPlace):
        shape = whole.element.shape
    else:  # An object's `__getitem__` runs once; it alone can tell the shape.
        fetched = as_numeric(whole.load(cx), "the target")
        items, shape = tuple(flatten(fetched)), shape_of(fetched)
    if not shape:
        raise unsupported("a scalar has no components", "only vectors, matrices and rows have")
    return ComponentPlace(whole, items, shape, _part(cx, node, Part(shape)))


def _part(cx: Context, node: ast.Subscript | ast.Attribute, outer: Part) -> Part:
    if isinstance(node, ast.Subscript):
        if has_slice(node.slice):
            problem = f"a slice of {describe_shape(outer.shape)} can be read, but not assigned"
            raise unsupported(problem, "unpack into the components: v[0], v[1] = w")
        return cx.components.part(outer, expression(cx, node.slice))
    if len(positions := swizzle_positions(outer.shape, node.attr)) > 1:
        problem = f"the swizzle .{node.attr} can be read, but not assigned"
        raise unsupported(problem, "unpack into the components: v.x, v.y = w")
    return cx.components.part(outer, literal(positions[0]))
