"""`@`, and the methods of vectors and matrices. Sums add in index order."""

from collections.abc import Sequence
from functools import partial, reduce

from tack.frontend.errors import mistyped, plural, unsupported
from tack.frontend.values.kinds import Number, Numeric, Tensor, Value
from tack.frontend.values.layouts import items_of, shape_of, shaped
from tack.frontend.values.requiring import as_numeric, as_scalar, describe
from tack.frontend.values.scalars import Scalars, unfused
from tack.frontend.values.tensors import check_matrix_size, componentwise
from tack.ir.types import f32, u64

# Each method, with the fewest and the most arguments that it takes.
METHODS = {
    "dot": (1, 1), "cross": (1, 1), "outer_product": (1, 1), "norm_sqr": (0, 0), "norm": (0, 1),
    "normalized": (0, 1), "sum": (0, 0), "min": (0, 0), "max": (0, 0), "transpose": (0, 0),
    "trace": (0, 0), "determinant": (0, 0), "inverse": (0, 0), "copy": (0, 0),
}  # fmt: skip


class LinearAlgebra:
    def __init__(self, scalars: Scalars) -> None:
        self._scalars = scalars

    def matmul(self, left: Numeric, right: Numeric) -> Numeric:
        left_shape, right_shape = shape_of(left), shape_of(right)
        if not left_shape or not right_shape or left_shape[-1] != right_shape[0]:
            problem = f"cannot multiply {describe(left)} by {describe(right)} with `@`"
            raise unsupported(problem, "the inner sizes must agree; scale by a scalar with `*`")
        inner, a, b = right_shape[0], items_of(left), items_of(right)
        width = len(b) // inner
        rows = [a[start : start + inner] for start in range(0, len(a), inner)]
        columns = [b[start::width] for start in range(width)]
        products = [self._dot(row, column) for row in rows for column in columns]
        return shaped(left_shape[:-1] + right_shape[1:], products)

    def method(self, name: str, receiver: Tensor, arguments: Sequence[Value]) -> Numeric:
        fewest, most = METHODS[name]
        if not fewest <= len(arguments) <= most:
            wanted = ("at most " if fewest < most else "") + plural(most, "argument")
            raise unsupported(f".{name}() takes {wanted}, not {len(arguments)}", "check the call")
        scalars, shape, items = self._scalars, receiver.shape, receiver.items
        if name.startswith("norm") and any(item.type.is_complex for item in items):
            hint = "take it of the magnitudes, as in abs(v).norm()"
            raise unsupported(f".{name}() does not take complex numbers", hint)
        if name in ("norm", "normalized", "inverse"):
            # A float beside them decides the type of the integers, as in any other operation.
            type = scalars.common_type(items, to_float=True)
            is_weak = type is f32 and all(item.is_literal for item in items)
            convert = scalars.to_float if is_weak else partial(scalars.cast, type=type)
            items = tuple(item if item.type.is_float else convert(item) for item in items)
            receiver = Tensor(shape, items)
        match name, shape:
            case "dot" | "cross" | "outer_product", (_,):
                return self._with_vector(name, receiver, as_numeric(arguments[0], "the argument"))
            case "norm_sqr", _:
                items = tuple(map(scalars.widened, items))
                return self._dot(items, items)
            case "norm", _:
                squares = self._plus_eps(self._dot(items, items), arguments)
                return scalars.operate("sqrt", squares, to_float=True)
            case "normalized", (_,):
                length = scalars.operate("sqrt", self._dot(items, items), to_float=True)
                return self._divided(receiver, self._plus_eps(length, arguments))
            case "copy", _:
                return receiver
            case "sum", _:
                return self._wide_sum(items)
            case "min" | "max", _:
                return reduce(partial(scalars.binary, name), items)
            case "transpose", (rows, columns):
                flipped = [item for column in range(columns) for item in items[column::columns]]
                return Tensor((columns, rows), tuple(flipped))
            case "trace", (rows, columns) if rows == columns:
                return self._wide_sum(items[:: columns + 1])
            case "determinant", (2, 2) | (3, 3):
                return self._determinant(receiver)
            case "inverse", (2, 2) | (3, 3):
                return self._divided(self._adjugate(receiver), self._determinant(receiver))
        raise unsupported(
            f"{describe(receiver)} has no .{name}()",
            "dot, cross, outer_product and normalized are for vectors, transpose for matrices, "
            "and trace, determinant and inverse for square ones",
        )

    def _with_vector(self, name: str, first: Tensor, second: Numeric) -> Numeric:
        a, b = first.items, items_of(second)
        if len(shape_of(second)) != 1:
            raise unsupported(f".{name}() takes a vector, not {describe(second)}", "pass a vector")
        if name == "outer_product":
            check_matrix_size((len(a), len(b)))
            return shaped((len(a), len(b)), [self._product(x, y) for x in a for y in b])
        if len(a) != len(b) or (name == "cross" and len(a) not in (2, 3)):
            problem = f".{name}() cannot combine {describe(first)} with {describe(second)}"
            raise mistyped(problem, "dot needs equal lengths, and cross two of length 2 or 3")
        if name == "dot":
            return self._dot(a, b)
        if len(a) == 2:
            return self._minor(a[0], b[1], a[1], b[0])
        minors = [self._minor(a[j], b[k], a[k], b[j]) for j, k in ((1, 2), (2, 0), (0, 1))]
        return shaped((3,), minors)

    def _plus_eps(self, number: Number, arguments: Sequence[Value]) -> Number:
        if not arguments:
            return number
        return self._scalars.binary("add", number, as_scalar(arguments[0], "eps"))

    def _divided(self, tensor: Numeric, divisor: Number) -> Numeric:
        return componentwise(partial(self._scalars.binary, "div"), tensor, divisor)

    def _sum(self, terms: Sequence[Number]) -> Number:
        return reduce(partial(self._scalars.binary, "add"), terms)

    def _wide_sum(self, terms: Sequence[Number]) -> Number:
        """Integers add in 64 bits, as in NumPy. No i64 can meet a u64, so beside one it is u64."""
        scalars, has_u64 = self._scalars, any(term.type is u64 for term in terms)

        def widened(term: Number) -> Number:
            is_unsigned = term.type.is_integer and not term.type.is_signed
            return scalars.cast(term, u64) if has_u64 and is_unsigned else scalars.widened(term)

        return self._sum([widened(term) for term in terms])

    def _dot(self, first: Sequence[Number], second: Sequence[Number]) -> Number:
        terms = [self._scalars.binary("mul", a, b) for a, b in zip(first, second, strict=True)]
        return unfused(self._sum(terms))

    def _product(self, a: Number, b: Number) -> Number:
        return unfused(self._scalars.binary("mul", a, b))

    def _minor(self, a: Number, b: Number, c: Number, d: Number) -> Number:
        """a*b - c*d. Fusing it would leave a rounding error where the products are equal."""
        return self._scalars.binary("sub", self._product(a, b), self._product(c, d))

    def _cofactor(self, matrix: Tensor, row: int, column: int) -> Number:
        side = matrix.shape[0]

        def entry(down: int, across: int) -> Number:
            return matrix.items[(row + down) % side * side + (column + across) % side]

        if side == 2:
            return entry(1, 1) if row == column else self._scalars.unary("neg", entry(1, 1))
        # Taking the other rows and columns in cyclic order gives the sign by itself.
        return self._minor(entry(1, 1), entry(2, 2), entry(1, 2), entry(2, 1))

    def _adjugate(self, matrix: Tensor) -> Numeric:
        sides = range(matrix.shape[0])
        cofactors = [self._cofactor(matrix, row, column) for column in sides for row in sides]
        return shaped(matrix.shape, cofactors)

    def _determinant(self, matrix: Tensor) -> Number:
        items = matrix.items
        if matrix.shape == (2, 2):
            return self._minor(items[0], items[3], items[1], items[2])
        return self._dot(items[:3], [self._cofactor(matrix, 0, column) for column in range(3)])
