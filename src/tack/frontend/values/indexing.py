"""Arrays: rows and elements, their loads, stores and atomics, and local allocation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from tack.frontend import limits
from tack.frontend.errors import Misuse, mistyped, plural, unsupported
from tack.frontend.values import storage_types, structs, views
from tack.frontend.values.kinds import (
    ArrayRef,
    Number,
    Numeric,
    Struct,
    Tensor,
    Tuple,
    Value,
    is_row,
)
from tack.frontend.values.layouts import items_of, shaped
from tack.frontend.values.literals import literal
from tack.frontend.values.requiring import (
    as_numeric,
    as_scalar,
    describe,
    describe_shape,
    flat_hint,
)
from tack.frontend.values.scalars import Scalars
from tack.ir import nodes as ir
from tack.ir.builder import Scope
from tack.ir.faults import Fault
from tack.ir.interpreter import evaluate_pure
from tack.ir.types import ScalarType, f32, i64

_WHOLE_IN_F32 = 2**24  # From here on, a float index or bound may have been rounded to another.


class Element(NamedTuple):
    """One element of an array, or one short row, which is read and written as a vector."""

    array: ArrayRef
    axes: tuple[tuple[ir.Value, ir.Value], ...]  # Each index, with its extent.
    shape: tuple[int, ...]

    def field(self, name: str) -> "Element":
        array = structs.field_array(self.array, name)
        return Element(array, self.axes, array.element_shape)


class Change(NamedTuple):
    """What a `+=` or a `-=` did to one scalar."""

    old: ir.Value
    op: str
    operand: Number


# By the new value that each gave. Storing such a value is an `ir.Update`, which may become atomic.
Changes = Mapping[ir.Value, Change]


def atomic_operands(op: str) -> str:
    """What follows the index, for hints."""
    return "expected, value" if op == "cas" else "value"


def _require_integers(op: str, array: ArrayRef, value: Number) -> None:
    if array.element.is_float or value.type.is_float:
        what = f"'{array.name}' holds floats" if array.element.is_float else "is given a float"
        hint = "use an array of integers; tack.bitcast gives a float's bits"
        raise mistyped(f"atomic_{op}() needs integers, but {what}", hint)


class Memory:
    def __init__(
        self, scalars: Scalars, arguments: Sequence[int | float], *, checks_bounds: bool
    ) -> None:
        self._scalars, self._builder = scalars, scalars.builder
        self._arguments, self.checks_bounds = arguments, checks_bounds
        self._allocated = {ir.Space.PRIVATE: 0, ir.Space.SHARED: 0}
        self.has_swaps = False  # Without them there is no lock to look for.
        self.pinned: dict[int, int | float] = {}  # The extents that are compiled in, by slot.
        self.early_arrays: dict[ir.Buffer, ir.Store] = {}  # See `cleared_in_loops`.
        self._stored_as: dict[ir.Value, ir.Value] = {}  # What each converted load was in memory.
        self.vector_rows: dict[int, ArrayRef] = {}  # The rows that were read as vectors, by line.

    def size(self, array: ArrayRef) -> Number:
        """The extents' type has room for the count of all its scalars, so it is not widened."""
        return reduce(partial(self._scalars.operate, "mul"), array.extents, literal(1))

    # --- Views ---

    def flat(self, array: ArrayRef) -> ArrayRef:
        """All its scalars in one dimension."""
        structs.refuse_structs(array, "has no .flat")
        if len(array.buffers) > 1:
            raise unsupported(
                f"'{array.name}' keeps each component apart, so it has no .flat",
                "index an element and then its component, or use the default layout",
            )
        count = self._scalars.operate("mul", self.size(array), literal(array.width))
        return replace(views.raveled(array, count), element_shape=())

    def elements(self, array: ArrayRef) -> ArrayRef:
        """All its elements in one dimension."""
        return views.raveled(array, self.size(array))

    def unchecked(self, array: Value) -> Value:
        """An object that stands for an array keeps the checks of its own code."""
        return replace(array, is_checked=False) if isinstance(array, ArrayRef) else array

    def check_index(self, index: Value, size: Value) -> None:
        if self.checks_bounds:
            operands = [self._scalars.convert(as_scalar(x, "an index"), i64) for x in (index, size)]
            fault = Fault("index", "in dimension 0", self._builder.span)
            self._builder.check(operands[0], operands[1], fault)

    def check_loop_bound(self, bound: Number) -> None:
        if self.checks_bounds and bound.type is f32 and bound.exact is None:
            builder, lowest = self._builder, 1 - _WHOLE_IN_F32
            problem = "the loop bound {} is an f32 so large that it may have been rounded"
            hint = "compute it in integers: n // 2 for n / 2, and (n + 1) // 2 for ceil(n / 2)"
            builder.check(
                builder.with_number("sub", self._scalars.convert(bound, i64), lowest),
                ir.const(i64, _WHOLE_IN_F32 - lowest),
                Fault("value", problem, builder.span, hint, lowest),
            )

    def index(self, array: ArrayRef, index: Value) -> Element | ArrayRef:
        """With fewer indices than the array has dimensions, this is a row."""
        indices, rank = self.indices(index), len(array.extents)
        self.check_index_count(array, len(indices))
        is_lone = len(indices) == 1 < rank and not array.element_shape
        given = [self.checked(array, *each, is_lone=is_lone) for each in enumerate(indices)]
        axes = (*array.fixed, *given)
        if len(indices) == rank:
            return Element(array, axes, array.element_shape)
        return replace(array, extents=array.extents[len(indices) :], fixed=axes, read=self.read_row)

    def check_index_count(self, array: ArrayRef, count: int) -> None:
        if count > (rank := len(array.extents)):
            hint = "give one index per dimension; a component comes after: a[i][c]"
            raise mistyped(
                f"'{array.name}' has {plural(rank, 'dimension')}, "
                f"but is given {plural(count, 'index', 'indices')}",
                hint if rank else f"write {array.name}[()] or {array.name}.flat[0]",
            )

    def checked(
        self, array: ArrayRef, axis: int, given: Number, *, is_lone: bool = False
    ) -> tuple[ir.Value, ir.Value]:
        """The index and its extent. One that `is_lone` may have been meant as a flat index."""
        builder = self._builder
        index = self._scalars.convert(given, i64)
        extent = builder.cast(array.extents[axis].value, i64)
        if self.checks_bounds and array.is_checked:
            dimension = len(array.fixed) + axis
            subject = "as a flat index" if array.is_flat else f"in dimension {dimension}"
            builder.check(
                index, extent, Fault("row" if is_lone else "index", subject, builder.span)
            )
            if given.type is f32 and given.exact is None:
                fault = Fault("index", "in which an f32 has every whole number", builder.span)
                builder.check(index, ir.const(i64, _WHOLE_IN_F32), fault)
        return index, extent

    def indices(self, index: Value) -> list[Number]:
        indices: list[Number] = []
        for part in index.items if isinstance(index, Tuple) else (index,):
            part = as_numeric(part, "an index")
            if isinstance(part, Tensor) and len(part.shape) > 1:
                problem = f"{describe(part)} cannot be an index"
                raise unsupported(problem, "use integers or a vector")
            indices += items_of(part)
        return indices

    def whole(self, target: Element | ArrayRef) -> Element:
        """A row as one vector. Its length becomes part of what the code is compiled for."""
        if isinstance(target, Element):
            return target
        structs.refuse_structs(target, "has no rows that are vectors")
        is_last_axis = len(target.extents) == 1 and not target.element_shape
        subject = f"to serve as a vector, the length of {describe(target)}"
        length = self._constant_size(target.extents[0], subject) if is_last_axis else 0
        if not 0 < length <= limits.VECTOR_ROW:
            problem = (
                f"{describe(target)} is no vector: only a last axis of 1 to "
                f"{limits.VECTOR_ROW} scalars is"
            )
            loop = (
                "To go through a row, write `for j in range(len(a[i])):`, or a generator, as in "
                "sum(x * y for x, y in zip(a[i], b))"
            )
            raise unsupported(problem, f"{flat_hint(target)}. {loop}")
        return Element(target, target.fixed, (length,))

    def read_row(self, row: ArrayRef) -> Tensor:
        vector = self.load(self.whole(row))
        self.vector_rows[self._builder.span.line] = row
        assert isinstance(vector, Tensor)
        return vector

    # --- Accesses ---

    def _address(self, element: Element, component: int | ir.Value) -> tuple[ir.Buffer, ir.Value]:
        array, axes, builder = element.array, element.axes, self._builder
        number, width = 0, math.prod(element.shape)
        is_row_of_view = element.shape != array.element_shape and (array.source or array.placements)
        if len(array.buffers) > 1:
            assert isinstance(component, int)
            number = component
        elif width > 1 or is_row_of_view:
            position = ir.const(i64, component) if isinstance(component, int) else component
            axes += ((builder.cast(position, i64), ir.const(i64, width)),)
        return array.buffers[number], views.subscript(builder, array, number, axes)

    def load(self, element: Element) -> Numeric | Struct:
        if (type := element.array.struct) is not None:
            return Struct(type, {k: self.load(element.field(k)) for k in type.fields}, element)
        components = range(math.prod(element.shape))
        return shaped(element.shape, [self.load_component(element, c) for c in components])

    def load_component(self, element: Element, component: int | ir.Value) -> Number:
        """No other is read, as other iterations may be writing those. It must be in range."""
        stored, type = self._load_stored(element, component), element.array.element
        if not type.is_storage_only:
            return Number(stored)
        value = storage_types.decoded(self._builder, stored, type)
        self._stored_as[value] = stored
        return Number(value)

    def _load_stored(self, element: Element, component: int | ir.Value) -> ir.Value:
        if isinstance(component, ir.Const):
            component = int(component.value)
        if isinstance(component, int) or len(element.array.buffers) == 1:
            return self._builder.load(*self._address(element, component))
        builder = self._builder
        result: ir.Value = ir.const(element.array.buffers[0].element, 0)
        for each in range(element.array.width):
            with builder.inside() as then:
                loaded = builder.load(*self._address(element, each))
            is_wanted = builder.with_number("eq", component, each)
            [result] = builder.choose(is_wanted, then, Scope(), [(loaded, result)])
        return result

    def store(self, element: Element, value: Value, changes: Changes) -> None:
        if (type := element.array.struct) is not None:
            struct = structs.as_struct(type, value, f"an element of '{element.array.name}'")
            for name in type.fields:
                self.store(element.field(name), struct.fields[name], changes)
            return
        for component, number in enumerate(self._components(element, value)):
            self.store_component(element, component, number, changes)

    def store_component(
        self, element: Element, component: int | ir.Value, number: Number, changes: Changes
    ) -> None:
        builder, type = self._builder, element.array.element
        buffer, index = self._address(element, component)
        convert = self._scalars.stored if type.is_storage_only else self._scalars.convert
        value, change = convert(number, type), changes.get(number.value)
        if change and type.is_storage_only:
            change = change._replace(old=self._stored_as.get(change.old, change.old))
        # An object's `__setitem__` may put the sum somewhere else than where it came from.
        is_elsewhere = (
            change and isinstance(change.old, ir.Load) and change.old.buffer is not buffer
        )
        if change is None or is_elsewhere or buffer.space is ir.Space.PRIVATE:
            builder.store(buffer, index, value)
            return
        if type.is_storage_only:  # Its type is not the buffer's, so it never becomes an atomic.
            amount: ir.Value = ir.const(type.loaded, 0)
        elif not type.is_integer:
            amount = self._scalars.convert(change.operand, type)
        elif (amount := self._scalars.typed(change.operand)).type.is_integer:
            amount = builder.cast(amount, type)  # It wraps, as the sum does.
        amount = builder.op("neg", amount) if change.op == "sub" else amount
        builder.emit(ir.Update(buffer, index, change.old, value, amount, builder.span))

    def _components(self, element: Element, value: Value) -> Sequence[Number]:
        array, is_whole_row = element.array, element.shape != element.array.element_shape
        convert = as_scalar if is_row(value) and not element.shape else as_numeric
        value = convert(value, "a stored value")
        if isinstance(value, Number) and is_whole_row:
            hint = f"{flat_hint(array)}. To fill a row, store a vector such as tack.vec3(0.0)"
            raise unsupported(f"cannot store a scalar in {describe(array)}", hint)
        if isinstance(value, Number):
            return [value] * array.width
        if value.shape != element.shape:
            raise unsupported(
                f"cannot store {describe(value)} in '{array.name}', "
                f"where {'a row' if is_whole_row else 'an element'} is "
                f"{describe_shape(element.shape)}",
                "store one component at a time, or allocate the array with that element type",
            )
        return value.items

    def atomic(self, op: str, array: Value, index: Value, *values: Value) -> Numeric:
        if not (isinstance(array, ArrayRef) and array.is_argument):
            what = "a local or shared array" if isinstance(array, ArrayRef) else describe(array)
            raise mistyped(
                f"atomic_{op}() updates an array argument, not {what}",
                "pass the array itself, then the index: "
                f"tack.atomic_{op}(a, i, {atomic_operands(op)})",
            )
        return self.update(op, array, index, *values)

    def update(self, op: str, array: ArrayRef, index: Value, *values: Value) -> Numeric:
        """An atomic on any array. Only Tack's own libraries apply one to a shared array."""
        if array.element.is_complex and op != "add":
            problem = (
                f"atomic_{op}() does not take {array.element.name}, which '{array.name}' holds"
            )
            raise mistyped(problem, "complex numbers have only atomic_add(), by parts")
        if array.element.is_storage_only:
            raise mistyped(
                f"there are no atomics on {array.element.name}, which '{array.name}' holds",
                f"use an array of {array.element.loaded.name}, and convert it afterwards",
            )
        if array.element_shape and any(isinstance(value, Number) for value in values):
            call = f"tack.atomic_{op}({array.name}.flat, k, {atomic_operands(op)})"
            flat = f"count in components: {call}"
            if len(array.buffers) > 1:
                flat = f"give the array the default layout, and {flat}"
            raise unsupported(
                f"an element of '{array.name}' is {describe_shape(array.element_shape)}, "
                "but the atomic's value is a scalar",
                f"pass a whole vector or matrix, or {flat}",
            )
        builder, element, olds = self._builder, self.whole(self.index(array, index)), []
        columns = zip(*[self._components(element, value) for value in values], strict=True)
        for component, numbers in enumerate(columns):
            if op in ("and", "or", "xor"):
                _require_integers(op, array, numbers[0])
            operands = [self._scalars.convert(number, array.element) for number in numbers]
            buffer, position = self._address(element, component)
            expected = operands[0] if op == "cas" else None
            atomic = ir.Atomic(op, buffer, position, operands[-1], builder.span, expected)
            olds.append(Number(builder.emit(atomic)))
        self.has_swaps |= op in ir.SWAPS
        return shaped(element.shape, olds)

    # --- Local and shared arrays ---

    @contextmanager
    def launch(self) -> Iterator[None]:
        """The arrays of one parallel loop do not count against the limits of the next."""
        before = dict(self._allocated)
        yield
        self._allocated = before

    def allocate(self, name: str, space: ir.Space, type: ScalarType, size: Value) -> ArrayRef:
        count = self._constant_size(
            as_scalar(size, "the size"), "the size of a local or shared array"
        )
        if count < 1:
            raise Misuse(ValueError, f"the size of '{name}' is {count}", "it must be at least 1")
        buffer = ir.Buffer(type.accessed, name, space, size=count, declared=type)
        self._allocated[space] += buffer.nbytes
        is_local = space is ir.Space.PRIVATE
        limit = limits.LOCAL_ARRAY_BYTES if is_local else limits.SHARED_ARRAY_BYTES
        if self._allocated[space] > limit:
            raise unsupported(
                f"with '{name}', the kernel's {'local' if is_local else 'shared'} arrays take "
                f"{self._allocated[space]:,} bytes, over the limit of {limit:,}",
                "pass a scratch array as an argument, with a row for each iteration",
            )
        return ArrayRef(name, (buffer,), (), (literal(count),))

    def _constant_size(self, size: Number, subject: str) -> int:
        """The extents that the size depends on become part of what the code is compiled for."""
        operations: dict[ir.Op, None] = {}

        def collect(value: ir.Value) -> None:
            if isinstance(value, ir.Param) and value.is_extent:
                self.pinned[value.slot] = self._arguments[value.slot]
            elif isinstance(value, ir.Op) and value not in operations:
                for operand in value.operands:
                    collect(operand)
                operations[value] = None
            elif not isinstance(value, (ir.Const, ir.Op)):
                raise unsupported(
                    f"{subject} must be known when the kernel compiles",
                    "build it from literals, tack.constant values, class constants and shapes",
                )

        if size.type.is_float:
            raise mistyped(f"a size must be an integer, not {size.type.name}", "use // to divide")
        collect(self._scalars.typed(size))
        return int(evaluate_pure(list(operations), [size.value], self._arguments)[0])
