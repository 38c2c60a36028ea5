"""Vectors and matrices, as scalar operations on their components."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from tack.frontend.errors import mistyped, plural, unsupported
from tack.frontend.limits import MAX_MATRIX_SIDE
from tack.frontend.scalars import Scalars, unfused
from tack.frontend.values import (
    Number,
    Numeric,
    Tensor,
    Value,
    as_numeric,
    as_scalar,
    describe,
    describe_shape,
    items_of,
    literal,
    shape_of,
    shaped,
)
from tack.ir import nodes as ir
from tack.ir.types import i32, i64

# Each method, with the fewest and the most arguments that it takes.
METHODS = {
    "dot": (1, 1), "cross": (1, 1), "outer_product": (1, 1), "norm_sqr": (0, 0), "norm": (0, 1),
    "normalized": (0, 1), "sum": (0, 0), "min": (0, 0), "max": (0, 0), "transpose": (0, 0),
    "trace": (0, 0), "determinant": (0, 0), "inverse": (0, 0),
}  # fmt: skip


def componentwise(function: Callable[..., Number], *operands: Numeric) -> Numeric:
    """Apply a scalar function to each component, repeating the scalars among the operands."""
    shapes = [operand.shape for operand in operands if isinstance(operand, Tensor)]
    if not shapes:
        return function(*operands)
    for shape in shapes:
        if shape != shapes[0]:
            problem = f"cannot combine {describe_shape(shapes[0])} with {describe_shape(shape)}"
            raise unsupported(problem, "both sides need one shape, or one side must be a scalar")
    count = next(len(operand.items) for operand in operands if isinstance(operand, Tensor))
    columns = [o.items if isinstance(o, Tensor) else (o,) * count for o in operands]
    return Tensor(shapes[0], tuple([function(*row) for row in zip(*columns, strict=True)]))


def vector(items: Sequence[Value]) -> Tensor:
    if not items:
        raise unsupported("a vector cannot be empty", "for scratch space use tack.local_array")
    if any(isinstance(item, Tensor) for item in items):
        problem = "a vector is made of scalars, not of lists or other vectors"
        raise unsupported(problem, "write each component out; for a matrix use tack.mat(row, ...)")
    return Tensor((len(items),), tuple(as_scalar(item, "a component") for item in items))


def sized_vector(size: int, *arguments: Value) -> Tensor:
    if len(arguments) == 1 and isinstance(only := arguments[0], Tensor) and only.shape == (size,):
        return only
    if len(arguments) not in (1, size) or not all(isinstance(a, Number) for a in arguments):
        problem = f"vec{size}() takes {size} scalars, one scalar or one {size}-vector"
        raise unsupported(problem, "write each component out, as in tack.vec3(v.x, v.y, 1.0)")
    return vector(arguments * (size // len(arguments)))


def matrix(*rows: Value) -> Tensor:
    vectors = [row for row in rows if isinstance(row, Tensor) and len(row.shape) == 1]
    if len(vectors) != len(rows) or len({row.shape for row in vectors}) != 1:
        raise unsupported(
            "a matrix is made of rows of one length", "write tack.mat([a, b], [c, d])"
        )
    shape = (len(vectors), len(vectors[0].items))
    check_matrix_size(shape)
    return Tensor(shape, tuple(item for row in vectors for item in row.items))


def square_matrix(side: int, *arguments: Value) -> Tensor:
    if len(arguments) == side * side and all(isinstance(each, Number) for each in arguments):
        return Tensor((side, side), vector(arguments).items)
    if len(arguments) == side and all(isinstance(each, Tensor) for each in arguments):
        if (result := matrix(*arguments)).shape == (side, side):
            return result
    problem = f"mat{side}() takes {side} rows of {side}, or {side * side} scalars"
    raise unsupported(problem, "for other shapes use tack.mat(row, ...)")


def identity(size: Value) -> Tensor:
    side = as_scalar(size, "the size").known
    if not isinstance(side, int) or not 1 <= side <= MAX_MATRIX_SIDE:
        raise unsupported("identity() takes a constant size from 1 to 4", "write tack.identity(3)")
    entries = [literal(float(row == column)) for row in range(side) for column in range(side)]
    return Tensor((side, side), tuple(entries))


def check_matrix_size(shape: tuple[int, ...]) -> None:
    if len(shape) == 2 and max(shape) > MAX_MATRIX_SIDE:
        hint = "flatten it, and index it with row * width + column"
        raise unsupported(f"{describe_shape(shape)} is larger than 4x4", hint)


def swizzle_positions(shape: tuple[int, ...], name: str) -> list[int]:
    """The components that an attribute such as `x` or `zyx` names."""
    positions = ["xyzw".find(letter) for letter in name]
    if len(shape) != 1 or min(positions) < 0 or max(positions) >= shape[0]:
        hint = "vectors have .x .y .z .w, up to their length; matrices are indexed m[row, column]"
        raise unsupported(f"{describe_shape(shape)} has no attribute '{name}'", hint)
    return positions


class Tensors:
    def __init__(self, scalars: Scalars) -> None:
        self._scalars = scalars
        self._builder = scalars.builder
        self._tables: dict[tuple[ir.Value, ...], ir.Buffer] = {}

    # --- Components ---

    def position(self, shape: tuple[int, ...], indices: Sequence[Value]) -> ir.Value:
        """The flat position of a component. One that is out of range is the component count."""
        if len(indices) != len(shape):
            wanted = "one index" if len(shape) == 1 else "two indices"
            problem = f"{describe_shape(shape)} takes {wanted}, not {len(indices)}"
            raise unsupported(problem, "write v[k] for a vector, and m[row, column] for a matrix")
        builder = self._builder
        flat: ir.Value = ir.const(i32, 0)
        inside = builder.op("eq", flat, flat)
        total = 1
        for extent, each in zip(shape, indices, strict=True):
            number = as_scalar(each, "an index")
            index = self._scalars.convert(number, i64)
            if isinstance(index, ir.Const) and number.is_literal:
                if not -extent <= index.value < extent:
                    problem = f"index {index.value} is out of range for {describe_shape(shape)}"
                    raise unsupported(problem, f"use an index from 0 to {extent - 1}")
                index = ir.const(i64, index.value % extent)
            above = builder.op("le", ir.const(i64, 0), index)
            below = builder.with_number("lt", index, extent)
            inside = builder.op("and", inside, builder.op("and", above, below))
            flat = builder.op(
                "add", builder.with_number("mul", flat, extent), builder.cast(index, i32)
            )
            total *= extent
        return builder.op("select", inside, flat, ir.const(i32, total))

    def component(self, items: Sequence[Number], position: ir.Value) -> Number:
        """The item at a flat position, or the last one if that is out of range."""
        if isinstance(position, ir.Const):
            return items[min(int(position.value), len(items) - 1)]
        return self._scalars.promoted(partial(self._pick, position), *items)

    def _pick(self, position: ir.Value, *values: ir.Value) -> ir.Value:
        builder, result = self._builder, values[-1]
        entries = [value.value for value in values if isinstance(value, ir.Const)]
        if len(entries) == len(values) > MAX_MATRIX_SIDE:
            if values not in self._tables:
                entries.append(entries[-1])  # For the position that means "out of range".
                self._tables[values] = ir.Buffer(
                    result.type, "table", ir.Space.TABLE, size=len(entries), values=tuple(entries)
                )
            return builder.load(self._tables[values], position)
        for each, value in enumerate(values[:-1]):
            result = builder.op("select", builder.with_number("eq", position, each), value, result)
        return result

    # --- Linear algebra ---

    def matmul(self, left: Numeric, right: Numeric) -> Numeric:
        left_shape, right_shape = shape_of(left), shape_of(right)
        if not left_shape or not right_shape or left_shape[-1] != right_shape[0]:
            problem = f"cannot multiply {describe(left)} by {describe(right)} with `@`"
            raise unsupported(problem, "the inner sizes must agree; scale by a scalar with `*`")
        inner, a, b = right_shape[0], items_of(left), items_of(right)
        rows = [a[start : start + inner] for start in range(0, len(a), inner)]
        columns = [b[start :: len(b) // inner] for start in range(len(b) // inner)]
        products = [self._dot(row, column) for row in rows for column in columns]
        return shaped(left_shape[:-1] + right_shape[1:], products)

    def _dot(self, first: Sequence[Number], second: Sequence[Number]) -> Number:
        binary = self._scalars.binary
        terms = [binary("mul", a, b) for a, b in zip(first, second, strict=True)]
        return unfused(reduce(partial(binary, "add"), terms))

    def _product(self, a: Number, b: Number) -> Number:
        return unfused(self._scalars.binary("mul", a, b))

    def _minor(self, a: Number, b: Number, c: Number, d: Number) -> Number:
        """a*b - c*d. Fusing it would leave a rounding error where the products are equal."""
        return self._scalars.binary("sub", self._product(a, b), self._product(c, d))

    def _cofactor(self, matrix: Tensor, row: int, column: int) -> Number:
        side, items = matrix.shape[0], matrix.items
        if side == 2:
            opposite = items[(1 - row) * 2 + 1 - column]
            return self._scalars.unary("neg", opposite) if row != column else opposite
        r, s, c, d = (row + 1) % 3 * 3, (row + 2) % 3 * 3, (column + 1) % 3, (column + 2) % 3
        return self._minor(items[r + c], items[s + d], items[r + d], items[s + c])

    def _determinant(self, matrix: Tensor) -> Number:
        items = matrix.items
        if matrix.shape == (2, 2):
            return self._minor(items[0], items[3], items[1], items[2])
        return self._dot(items[:3], [self._cofactor(matrix, 0, column) for column in range(3)])

    def method(self, name: str, receiver: Tensor, arguments: Sequence[Value]) -> Numeric:
        fewest, most = METHODS[name]
        if not fewest <= len(arguments) <= most:
            problem = f".{name}() takes {'at most ' * (fewest < most)}{plural(most, 'argument')}"
            raise unsupported(f"{problem}, not {len(arguments)}", "check the call")
        scalars, shape, items = self._scalars, receiver.shape, receiver.items
        match name, shape:
            case "dot" | "cross" | "outer_product", (_,):
                return self._with_vector(name, receiver, as_numeric(arguments[0], "the argument"))
            case "norm_sqr", _:
                return self._dot(items, items)
            case "norm", _:
                squares = self._plus(self._dot(items, items), arguments)
                return scalars.operate("sqrt", squares, to_float=True)
            case "normalized", (_,):
                length = scalars.operate("sqrt", self._dot(items, items), to_float=True)
                divisor = self._plus(length, arguments)
                return componentwise(partial(scalars.binary, "div"), receiver, divisor)
            case "sum" | "min" | "max", _:
                return reduce(partial(scalars.binary, name.replace("sum", "add")), items)
            case "transpose", (rows, columns):
                flipped = [item for column in range(columns) for item in items[column::columns]]
                return Tensor((columns, rows), tuple(flipped))
            case "trace", (rows, columns) if rows == columns:
                return reduce(partial(scalars.binary, "add"), items[:: columns + 1])
            case "determinant", (2, 2) | (3, 3):
                return self._determinant(receiver)
            case "inverse", (2, 2) | (3, 3):
                sides = range(shape[0])
                adjugate = shaped(
                    shape, [self._cofactor(receiver, c, r) for r in sides for c in sides]
                )
                divide = partial(scalars.binary, "div")
                return componentwise(divide, adjugate, self._determinant(receiver))
        raise unsupported(
            f"{describe(receiver)} has no .{name}()",
            "dot, cross, outer_product and normalized are for vectors, transpose for matrices, "
            "trace for square ones, and determinant and inverse for 2x2 and 3x3",
        )

    def _plus(self, number: Number, extras: Sequence[Value]) -> Number:
        return (
            self._scalars.binary("add", number, as_scalar(extras[0], "eps")) if extras else number
        )

    def _with_vector(self, name: str, first: Tensor, second: Numeric) -> Numeric:
        a, b = first.items, items_of(second)
        if len(shape_of(second)) != 1:
            raise unsupported(f".{name}() takes a vector, not {describe(second)}", "pass a vector")
        if name == "outer_product":
            check_matrix_size((len(a), len(b)))
            return shaped((len(a), len(b)), [self._product(x, y) for x in a for y in b])
        if len(a) != len(b) or (name == "cross" and len(a) != 3):
            problem = f".{name}() cannot combine {describe(first)} with {describe(second)}"
            raise mistyped(problem, "dot needs equal lengths, and cross needs two 3-vectors")
        if name == "dot":
            return self._dot(a, b)
        return shaped(
            (3,), [self._minor(a[j], b[k], a[k], b[j]) for j, k in ((1, 2), (2, 0), (0, 1))]
        )
