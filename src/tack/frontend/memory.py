"""Arrays: addressing, loads, stores, atomics and local allocation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tack.frontend import limits
from tack.frontend.bounds import Bound, BoundsReport
from tack.frontend.errors import Misuse, mistyped, plural, unsupported
from tack.frontend.scalars import Scalars
from tack.frontend.values import (
    ArrayRef,
    Number,
    Numeric,
    Tensor,
    Tuple,
    Value,
    as_numeric,
    as_scalar,
    describe,
    describe_shape,
    items_of,
    literal,
    shaped,
)
from tack.ir import nodes as ir
from tack.ir.interpreter import evaluate_pure
from tack.ir.types import ScalarType, i32, i64


@dataclass(frozen=True, slots=True)
class Element:
    """One element of an array."""

    array: ArrayRef
    flat: ir.Value
    bounds: Sequence[Bound]


class Memory:
    def __init__(
        self, scalars: Scalars, arguments: Sequence[int | float], report: BoundsReport | None
    ) -> None:
        self._scalars, self._builder, self.report = scalars, scalars.builder, report
        self._arguments = arguments
        self._allocated = {ir.Space.PRIVATE: 0, ir.Space.SHARED: 0}
        self.pinned: dict[int, int | float] = {}  # The extents that sized an allocation, by slot.

    def size(self, array: ArrayRef) -> Number:
        size = literal(1)
        for extent in array.extents:
            size = self._scalars.binary("mul", size, extent)
        return size

    def element(self, array: ArrayRef, index: Value) -> Element:
        builder, indices = self._builder, self._indices(index)
        if len(indices) == len(array.extents):
            extents = [builder.cast(extent.value, i64) for extent in array.extents]
            flat: ir.Value = ir.const(i64, 0)
            for each, extent in zip(indices, extents, strict=True):
                flat = builder.op("add", builder.op("mul", flat, extent), each)
            bounds = [Bound(each, extents[axis], axis) for axis, each in enumerate(indices)]
            return Element(array, flat, bounds)
        if len(indices) == 1:
            size = builder.cast(self.size(array).value, i64)
            return Element(array, indices[0], [Bound(indices[0], size, None)])
        raise mistyped(
            f"'{array.name}' has {plural(len(array.extents), 'dimension')}, "
            f"but is given {len(indices)} indices",
            "give one index per dimension, or one flat index; a component comes after: a[i][c]",
        )

    def _indices(self, index: Value) -> list[ir.Value]:
        indices = []
        for part in index.items if isinstance(index, Tuple) else (index,):
            part = as_numeric(part, "an index")
            if isinstance(part, Tensor) and len(part.shape) > 1:
                problem = f"{describe(part)} cannot be an index"
                raise unsupported(problem, "use integers or a vector")
            indices += [self._scalars.convert(number, i64) for number in items_of(part)]
        return indices

    def _address(self, element: Element, component: int) -> tuple[ir.Buffer, ir.Value]:
        array, builder = element.array, self._builder
        if len(array.buffers) > 1:
            return array.buffers[component], element.flat
        start = builder.with_number("mul", element.flat, array.width)
        return array.buffers[0], builder.with_number("add", start, component)

    def _checked(self, element: Element, access: Callable[[], list[ir.Value]]) -> list[Number]:
        if self.report is not None and element.bounds:
            return [Number(v) for v in self.report.guard(self._builder, element.bounds, access)]
        return [Number(value) for value in access()]

    def load(self, element: Element) -> Numeric:
        components = range(element.array.width)
        numbers = self._checked(
            element, lambda: [self._builder.load(*self._address(element, c)) for c in components]
        )
        return shaped(element.array.element_shape, numbers)

    def store(self, element: Element, value: Value) -> None:
        self.store_components(element, dict(enumerate(self._components(element.array, value))))

    def store_components(self, element: Element, numbers: dict[int, Number]) -> None:
        def access() -> list[ir.Value]:
            for component, number in numbers.items():
                value = self._scalars.convert(number, element.array.element)
                self._builder.store(*self._address(element, component), value)
            return []

        self._checked(element, access)

    def _components(self, array: ArrayRef, value: Value) -> Sequence[Number]:
        value = as_numeric(value, "a stored value")
        if isinstance(value, Number):
            return [value] * array.width
        if value.shape != array.element_shape:
            raise unsupported(
                f"cannot store {describe(value)} in '{array.name}', "
                f"where an element is {describe_shape(array.element_shape)}",
                "store one component at a time, or allocate the array with that element type",
            )
        return value.items

    def atomic(self, op: str, array: Value, index: Value, value: Value) -> Numeric:
        if not (isinstance(array, ArrayRef) and array.is_argument):
            what = "a local or shared array" if isinstance(array, ArrayRef) else describe(array)
            raise mistyped(
                f"atomic_{op}() updates an array argument, not {what}",
                f"pass the array itself, then the index: tack.atomic_{op}(a, i, value)",
            )
        return self.update(op, array, index, value)

    def update(self, op: str, array: ArrayRef, index: Value, value: Value) -> Numeric:
        """An atomic on any array. Only Tack's own libraries apply one to a shared array."""
        if array.element_shape and isinstance(value, Number):
            element = self._component_as_element(array, index)
        else:
            element = self.element(array, index)
        numbers = self._components(element.array, value)

        def access() -> list[ir.Value]:
            builder, olds = self._builder, list[ir.Value]()
            for component, number in enumerate(numbers):
                operand = self._scalars.convert(number, array.element)
                buffer, position = self._address(element, component)
                olds.append(builder.emit(ir.Atomic(op, buffer, position, operand, builder.span)))
            return olds

        return shaped(element.array.element_shape, self._checked(element, access))

    def _component_as_element(self, array: ArrayRef, index: Value) -> Element:
        if not isinstance(index, Number) or len(array.buffers) > 1:
            raise unsupported(
                f"a scalar atomic on '{array.name}' needs the flat index of one component, "
                "in an interleaved array",
                "pass a whole vector or matrix as the value",
            )
        count = self._scalars.binary("mul", self.size(array), literal(array.width))
        scalar = self.element(ArrayRef(array.name, array.buffers, (), (count,)), index)
        return replace(scalar, bounds=[replace(scalar.bounds[0], axis=None)])

    @contextmanager
    def launch(self) -> Iterator[None]:
        """The arrays of one parallel loop do not count against the limits of the next."""
        before = dict(self._allocated)
        yield
        self._allocated = before

    def allocate(self, name: str, space: ir.Space, type: ScalarType, size: Value) -> ArrayRef:
        count = self._constant_size(as_scalar(size, "the size"))
        if count < 1:
            raise Misuse(ValueError, f"the size of '{name}' is {count}", "it must be at least 1")
        buffer = ir.Buffer(type, name, space, size=count)
        self._allocated[space] += buffer.nbytes
        is_local = space is ir.Space.PRIVATE
        limit = limits.LOCAL_ARRAY_BYTES if is_local else limits.SHARED_ARRAY_BYTES
        if self._allocated[space] > limit:
            raise unsupported(
                f"with '{name}', the kernel's {'local' if is_local else 'shared'} arrays take "
                f"{self._allocated[space]:,} bytes, over the limit of {limit:,}",
                "pass a scratch array as an argument, with a row for each iteration",
            )
        return ArrayRef(name, (buffer,), (), (Number(ir.const(i32, count), is_literal=True),))

    def _constant_size(self, size: Number) -> int:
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
                    "the size of a local or shared array must be known when the kernel compiles",
                    "build it from literals, tack.constant values, class constants and shapes",
                )

        if size.type.is_float:
            raise mistyped(f"a size must be an integer, not {size.type.name}", "use // to divide")
        collect(size.value)
        return int(evaluate_pure(list(operations), [size.value], self._arguments)[0])
