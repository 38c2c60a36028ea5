"""Evaluating expressions, left to right and once each."""

import ast
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from tack.frontend import tensors
from tack.frontend.components import swizzle_positions
from tack.frontend.definition import MISSING, DeviceFunction
from tack.frontend.errors import (
    IN_ORDER,
    Misuse,
    NoSuchMember,
    Untyped,
    mistyped,
    reduction_hint,
    unsupported,
)
from tack.frontend.frames import Walk
from tack.frontend.linear_algebra import METHODS
from tack.frontend.memory import Element
from tack.frontend.names import not_a_constant
from tack.frontend.scalars import negative_power, unfused
from tack.frontend.scopes import Binding, Staleness
from tack.frontend.signature import ANY_FLOAT
from tack.frontend.syntax import is_truth
from tack.frontend.tensors import broadcast, componentwise
from tack.frontend.values import (
    ArrayRef,
    Builtin,
    Function,
    Host,
    Number,
    Numeric,
    ObjectRef,
    Tensor,
    Tuple,
    Value,
    as_numeric,
    as_scalar,
    describe,
    flatten,
    is_row,
    layout_of,
    literal,
    row_as_vector,
    unflatten,
)
from tack.frontend.variables import Facts, Variable
from tack.ir import nodes as ir
from tack.ir.builder import Scope
from tack.ir.diagnostics import InternalError
from tack.ir.types import ScalarType, i64

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "shift_left",
    ast.RShift: "shift_right", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
    ast.And: "and", ast.Or: "or", ast.USub: "neg", ast.Invert: "not",
}  # fmt: skip


def structural(number: int) -> Number:
    return replace(literal(number), is_structural=True)


def as_type(value: Value, role: str) -> ScalarType:
    type = {"int": i64, "float": ANY_FLOAT}.get(value.name) if isinstance(value, Builtin) else value
    if not isinstance(type, ScalarType):
        problem = f"{role} must be a scalar type, not {describe(value)}"
        raise unsupported(problem, "use int, float or a Tack type such as tack.u32")
    return type


class Expressions(Walk, ABC):
    @abstractmethod
    def call(self, node: ast.Call) -> Value: ...

    @abstractmethod
    def call_method(
        self, node: ast.expr, owner: ObjectRef, name: str, values: list[Value]
    ) -> Value:
        """Call one of the methods behind `obj[i]` and `len(obj)`."""

    def expression(self, node: ast.expr) -> Value:
        value = self.anything(node)
        if isinstance(value, Host):
            with self.at(node):
                raise not_a_constant(value)
        return value

    def anything(self, node: ast.expr) -> Value:
        """Also gives the outside objects that only serve for their attributes."""
        with self.at(node):
            match node:
                case ast.Name():
                    return self.name(node)
                case ast.Constant(value=int() | float() as number):
                    return literal(number)
                case ast.Constant(value=str() as text):
                    return text
                case ast.BinOp():
                    return componentwise(unfused, self.operand(node))
                case ast.Subscript(value=ast.Subscript() as inner):
                    return self._subscript_of_an_item(node, inner)
                case ast.Subscript():
                    return self.subscript(node, self.expression(node.value))
                case ast.Attribute():
                    return self.attribute(self.anything(node.value), node.attr)
                case ast.Call():
                    return self.call(node)
                case ast.UnaryOp():
                    return self._unary(node)
                case ast.Compare():
                    return self._comparison(node)
                case ast.BoolOp():
                    return self._logic(node)
                case ast.IfExp():
                    return self._conditional(node)
                case ast.List():
                    return tensors.vector([self.expression(item) for item in node.elts])
                case ast.Tuple():
                    return Tuple(tuple([self.expression(item) for item in node.elts]))
        raise InternalError(f"the syntax check let through `{ast.unparse(node)}`")

    def numeric(self, node: ast.expr) -> Numeric:
        value = self.expression(node)
        if isinstance(value, (Number, Tensor)):
            return value
        with self.at(node):
            return as_numeric(value, "an operand")

    def scalar(self, node: ast.expr, role: str) -> Number:
        with self.at(node):
            return as_scalar(self.expression(node), role)

    def condition(self, node: ast.expr) -> Number:
        self.conditions.add(node)
        return self.scalar(node, "a condition")

    # --- Names ---

    def variable(self, binding: Binding) -> Variable:
        frame = self.frame
        if binding not in frame.variables:
            facts = frame.site.facts.setdefault(binding, Facts())
            fixed_type = self._annotated_type(binding)
            frame.variables[binding] = Variable(
                binding,
                facts,
                fixed_type,
                frame.declarations,
                self.inference,
                self.scalars,
                self.flow,
            )
        return frame.variables[binding]

    def _annotated_type(self, binding: Binding) -> ScalarType | None:
        fixed_type = None
        for annotation in binding.annotations:
            with self.at(annotation):
                type = as_type(self._outside_name(annotation), "a local's annotation")
                type = self.scalars.resolved(type)
                if fixed_type not in (None, type):
                    problem = f"'{binding.name}' is annotated both {fixed_type!r} and {type!r}"
                    raise mistyped(problem, "a local has one type in its function; use two names")
                fixed_type = type
        return fixed_type

    def _outside_name(self, node: ast.expr) -> Value:
        """An annotation runs no code, and never sees the function's own locals."""
        match node:
            case ast.Name():
                return self.names.lookup(self.frame.definition, node.id)
            case ast.Attribute():
                return self.attribute(self._outside_name(node.value), node.attr)
        return Host(MISSING, ast.unparse(node))

    def name(self, node: ast.Name) -> Value:
        definition = self.frame.definition
        binding = definition.scopes.bindings.get(node)
        if binding is None:
            return self.names.lookup(definition, node.id)
        variable = self.variable(binding)
        if node in definition.scopes.stale_reads and variable.reference is None:
            raise _stale_read(binding, definition.scopes.stale_reads[node])
        value = variable.read(is_per_iteration=definition.is_kernel and self.is_parallel)
        if value is None:
            problem = f"'{node.id}' is read before anything gives it a value"
            raise Untyped(NameError, self.span(node), problem, "assign it first")
        return value

    # --- Attributes and items ---

    def attribute(self, owner: Value, name: str) -> Value:
        match owner, name:
            case Host() as host, _:
                return self.names.attribute(self.frame.definition, host, name)
            case ObjectRef() as instance, _:
                return self._member(instance, name)
            case Tensor() as tensor, _ if name in METHODS:
                return Builtin(name, tensor)
            case Tensor() as tensor, _:
                items = [tensor.items[k] for k in swizzle_positions(tensor.shape, name)]
                return tensors.vector(items) if len(items) > 1 else items[0]
            case ArrayRef() as array, "shape":
                return Tuple(array.extents, is_shape=True)
            case ArrayRef() as array, "size":
                return self.memory.size(array)
            case ArrayRef() as array, "ndim":
                return structural(len(array.extents))
            case ArrayRef() as array, "flat":
                return self.memory.flat(array)
            case ArrayRef(), _ if is_row(owner):
                return self.attribute(row_as_vector(owner), name)
        hint = "in kernel code, arrays have .shape, .size, .ndim and .flat, and scalars have none"
        raise unsupported(f"{describe(owner)} has no attribute '{name}'", hint)

    def _member(self, owner: ObjectRef, name: str) -> Value:
        if name in owner.members:
            member = owner.members[name]
            if isinstance(member, Tensor):
                tensors.check_matrix_size(member.shape)
            return member
        if (method := method_of(owner, name)) is not None:
            return method
        if callable(inspect.getattr_static(owner.cls, name, MISSING)):
            problem = f"{owner.cls.__name__}.{name} is not a device function"
            raise Misuse(ValueError, problem, "decorate the method with @tack.func")
        raise NoSuchMember(
            name,
            f"{describe(owner)} has no attribute '{name}' that kernel code can see",
            "kernels see numbers, arrays, textures, device objects, device functions and tuples "
            "of those, under names that do not start with an underscore; not properties",
        )

    def subscript(self, node: ast.Subscript, owner: Value) -> Value:
        if isinstance(owner, ArrayRef):
            found = self.element(owner, node.slice)
            return self.memory.load(found) if isinstance(found, Element) else found
        index = self.expression(node.slice)
        match owner:
            case ObjectRef():
                return self.call_method(node, owner, "__getitem__", [object_index(index)])
            case Tensor():
                position = self.components.position(owner.shape, index)
                return self.components.read(owner.items, position)
            case Tuple():
                return _item(owner, as_scalar(index, "an index").known)
        hint = "only arrays, their rows, vectors and matrices can"
        raise unsupported(f"{describe(owner)} cannot be indexed", hint)

    def _subscript_of_an_item(self, node: ast.Subscript, inner: ast.Subscript) -> Value:
        """`a[i][c]` reads only that component of the element."""
        with self.at(inner):
            owner = self.expression(inner.value)
            if not (isinstance(owner, ArrayRef) and owner.element_shape):
                item: Value | Element = self.subscript(inner, owner)
            else:
                item = self.element(owner, inner.slice)
        if not isinstance(item, Element):
            return self.subscript(node, item)
        position = self.components.position(item.shape, self.expression(node.slice))
        return self.memory.load_component(item, position)

    def element(self, array: ArrayRef, index: ast.expr) -> Element | ArrayRef:
        for part in index.elts if isinstance(index, ast.Tuple) else [index]:
            match part:
                case ast.UnaryOp(ast.USub(), ast.Constant(int(n))) if n:
                    problem = f"index -{n} is outside '{array.name}': array indices do not wrap"
                    raise Misuse(IndexError, problem, f"count from the end, as in len(a) - {n}")
        return self.memory.index(array, self.expression(index))

    # --- Operators ---

    def operand(self, node: ast.expr) -> Numeric:
        """An operand of `+` or `-`: if it is a product, it can still be fused."""
        chain = []
        while isinstance(node, ast.BinOp):  # A long sum leans left, so loop down that side.
            chain.append(node)
            node = node.left
        result = self.numeric(node)
        for link in reversed(chain):
            right = self.operand(link.right)
            with self.at(link):
                if isinstance(link.op, ast.Mult):
                    _refuse_repetition(link, result, right)
                result = self.binary(OPERATORS[type(link.op)], result, right)
                if isinstance(link.op, ast.Pow):
                    _refuse_truncated_power(link.right, result)
        return result

    def binary(self, op: str, left: Numeric, right: Numeric) -> Numeric:
        if op == "matmul":
            return self.algebra.matmul(left, right)
        return componentwise(partial(self.scalars.binary, op), left, right)

    def _unary(self, node: ast.UnaryOp) -> Numeric:
        match node:
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as number)):
                return literal(-number)  # The sign takes part in choosing the type.
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.numeric(operand)
            case ast.UnaryOp(ast.Not(), operand):
                self.conditions.add(operand)
                return componentwise(partial(self.scalars.logical, "not"), self.numeric(operand))
        function = partial(self.scalars.unary, OPERATORS[type(node.op)])
        return componentwise(function, self.numeric(node.operand))

    def _comparison(self, node: ast.Compare) -> Numeric:
        operands = [self.numeric(node.left)]

        def link(op: ast.cmpop, right: ast.expr) -> Numeric:
            operands.append(self.numeric(right))
            return componentwise(partial(self.scalars.compare, OPERATORS[type(op)]), *operands[-2:])

        pairs = zip(node.ops, node.comparators, strict=True)
        return self._short_circuit("and", [partial(link, op, right) for op, right in pairs])

    def _logic(self, node: ast.BoolOp) -> Numeric:
        op, is_condition = OPERATORS[type(node.op)], node in self.conditions
        *others, last = node.values
        self.conditions.update(node.values if is_condition else ())
        if isinstance(last, ast.Constant) and not is_condition:
            is_fallback = op == "or" and last.value == 1 and not all(map(is_truth, others))
            if is_fallback or last.value not in (0, 1):  # Even if a class constant skips it.
                raise _operand_expected(op, last)

        def checked_last() -> Numeric:
            value = self.numeric(last)
            if is_condition and isinstance(last, (ast.Name, ast.Attribute)):
                return value  # A named constant that serves as a switch.
            if any(number.exact not in (None, 0, 1) for number in flatten(value)):
                raise _operand_expected(op, last)
            return value

        return self._short_circuit(op, [*(partial(self.numeric, x) for x in others), checked_last])

    def _short_circuit(self, op: str, operands: Sequence[Callable[[], Numeric]]) -> Numeric:
        """Each scalar operand guards all that follow. A vector among them guards nothing."""
        first = operands[0]()
        if len(operands) == 1:
            return first
        if isinstance(first, Number) and first.is_structural and bool(first.known) == (op == "or"):
            return self.scalars.logical(op, first, first)  # The rest is switched off, and unread.
        with self._optional() as guarded:
            rest = self._short_circuit(op, operands[1:])
        if isinstance(first, Tensor) or isinstance(rest, Tensor) or not guarded.statements:
            self.builder.splice(guarded.statements)
            return componentwise(partial(self.scalars.logical, op), first, rest)
        goes_on = self.scalars.truth(first)
        decided = ir.const(goes_on.type, op == "or")
        if op == "or":
            goes_on = self.builder.op("not", goes_on)
        with self.builder.inside(guarded):
            last = self.scalars.truth(rest)
        [result] = self.builder.choose(goes_on, guarded, Scope(), [(last, decided)])
        return self.scalars.flag(result, first, rest)

    def _conditional(self, node: ast.IfExp) -> Value:
        test = self.condition(node.test)
        if test.is_structural:
            return self.expression(node.body if test.known else node.orelse)
        with self._optional() as then:
            first = self.expression(node.body)
        with self._optional() as otherwise:
            second = self.expression(node.orelse)
        if isinstance(first, Number) != isinstance(second, Number):
            first, second = as_numeric(first, "an arm"), as_numeric(second, "an arm")
            first, second = broadcast(first, second), broadcast(second, first)
        layout = layout_of(first)
        if layout is None or layout != layout_of(second):
            problem = f"cannot choose between {describe(first)} and {describe(second)}"
            hint = "both arms must be numbers of one shape; a row's .copy() is a vector"
            raise unsupported(problem, hint)
        pairs = list(zip(flatten(first), flatten(second), strict=True))
        merged = self.scalars.merge(self.scalars.truth(test), (then, otherwise), pairs)
        return unflatten(layout, iter(merged))

    @contextmanager
    def _optional(self) -> Iterator[Scope]:
        with self.skippable(), self.builder.inside() as scope:
            yield scope

    @contextmanager
    def skippable(self) -> Iterator[None]:
        was_optional, self.is_optional = self.is_optional, True
        try:
            yield
        finally:
            self.is_optional = was_optional


def method_of(owner: ObjectRef, name: str) -> Function | None:
    found = inspect.getattr_static(owner.cls, name, None)
    if isinstance(found, staticmethod) and isinstance(found.__func__, DeviceFunction):
        return Function(found.__func__)
    return Function(found, owner) if isinstance(found, DeviceFunction) else None


def object_index(index: Value) -> Value:
    """Several indices reach `__getitem__` as one vector."""
    if not isinstance(index, Tuple):
        return index
    if not index.items:
        raise mistyped("an object needs at least one index", "write obj[k]")
    parts = [as_numeric(part, "an index") for part in index.items]
    return tensors.vector([number for part in parts for number in flatten(part)])


def _item(owner: Tuple, index: int | float | None) -> Value:
    count = len(owner.items)
    if isinstance(index, int) and (0 if owner.is_shape else -count) <= index < count:
        return owner.items[index]
    if owner.is_shape:
        problem = f"the index of a shape must be a constant in [0, {count})"
        raise unsupported(problem, "the last extent is a.shape[a.ndim - 1]")
    problem = f"a tuple of {count} needs a constant index in range"
    raise unsupported(problem, "to index at run time, make a vector: [p, q]")


def _refuse_repetition(node: ast.BinOp, left: Numeric, right: Numeric) -> None:
    """`[0.0] * 8` would be a 1-vector, and not room for eight numbers."""
    for side, count in ((node.left, right), (node.right, left)):
        is_single = isinstance(side, ast.List) and len(side.elts) == 1
        if is_single and isinstance(count, Number) and count.type.is_integer:
            problem = "a list is a vector, so `*` would scale it and not repeat it"
            raise unsupported(problem, "write tack.vec3(0.0), or tack.local_array(tack.f32, n)")


def _refuse_truncated_power(exponent: ast.expr, power: Numeric) -> None:
    """`10 ** -digits` is meant as a fraction."""
    is_negated = isinstance(exponent, ast.UnaryOp) and isinstance(exponent.op, ast.USub)
    if is_negated and any(n.type.is_integer and n.exact is None for n in flatten(power)):
        raise negative_power("a negated power, which would give 0")


def _operand_expected(op: str, last: ast.expr) -> Misuse:
    text = ast.unparse(last)
    problem = f"`{op}` gives 0 or 1, and never an operand"
    if op == "or":
        problem, form = f"{problem}, so `x or {text}` is always 1", f"x if x else {text}"
    else:
        problem, form = f"{problem} such as {text}", f"{text} if x else 0"
    return unsupported(problem, f"write `{form}`; to compare, repeat the comparison")


def _stale_read(binding: Binding, staleness: Staleness) -> Misuse:
    name, (loop, is_loop_variable) = binding.name, staleness
    if is_loop_variable:
        problem = f"the loop variable '{name}' is read after its loop (line {loop.lineno})"
        return Misuse(NameError, problem, "copy it to another local inside the loop")
    return unsupported(
        f"'{name}' is read after the parallel loop on line {loop.lineno}, "
        "where each iteration assigns its own copy",
        f"store it in an array; or {reduction_hint(name, in_parts=binding.has_item_writes)}; "
        f"or {IN_ORDER}",
    )
