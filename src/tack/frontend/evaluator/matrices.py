"""What kernel code needs in order to work on matrices of any size.

A computed index into a matrix value costs a test for each entry. So the library's algorithms copy
a matrix into a local array, and loop over that. The loops of a small one unroll, which puts it
back in registers.
"""

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tack.frontend.errors import unsupported
from tack.frontend.evaluator.context import Context
from tack.frontend.evaluator.inlining import call_function
from tack.frontend.library import elimination
from tack.frontend.values.kinds import (
    ArrayRef,
    Function,
    Number,
    Numeric,
    Tensor,
    Tuple,
    Value,
    row_as_vector,
)
from tack.frontend.values.layouts import flatten, shape_of
from tack.frontend.values.literals import literal, structural
from tack.frontend.values.requiring import describe, describe_shape
from tack.frontend.values.tensors import check_matrix_size, componentwise
from tack.ir import nodes as ir
from tack.ir.types import i64

_BY_ELIMINATION = {"inverse": elimination.inverse, "determinant": elimination.determinant}
_BY_COFACTORS = (2, 3)


def call_tensor_method(
    cx: Context, node: ast.Call, name: str, receiver: Tensor, arguments: Sequence[Value]
) -> Value:
    if name in _BY_ELIMINATION and not arguments and "a square matrix" in _kinds_of(receiver):
        if receiver.shape[0] not in _BY_COFACTORS:
            return call_function(cx, node, Function(_BY_ELIMINATION[name]), [receiver], {})
    return cx.algebra.method(name, receiver, arguments)


def _kinds_of(value: Value) -> list[str]:
    if not isinstance(value, (Number, Tensor)):
        return []
    kinds = [describe_shape(shape := shape_of(value))]
    if shape:
        kinds.append("a vector" if len(shape) == 1 else "a matrix")
    if len(shape) == 2 and shape[0] == shape[1]:
        kinds.append("a square matrix")
    return kinds


def _expect(cx: Context, function: str, value: Value, *kinds: str) -> Value:
    is_vector = isinstance(value, ArrayRef) and len(value.extents) == 1 and not value.element_shape
    value = row_as_vector(value) if is_vector else value
    if set(kinds).isdisjoint(_kinds_of(value)):
        hint = "check the order and the shapes of the arguments"
        if isinstance(value, ArrayRef):
            hint = (
                "pass one element of an array whose dtype is a vector or matrix, as tack.mat3 is; "
                "or list the rows, as in [a[i, 0], a[i, 1]]"
            )
        raise unsupported(f"{function} takes {' or '.join(kinds)}, not {describe(value)}", hint)
    return value


def _expect_rows(cx: Context, function: str, matrix: Tensor, other: Tensor) -> Tensor:
    if matrix.shape[0] != other.shape[0]:
        problem = f"{function} cannot combine {describe(matrix)} with {describe(other)}"
        raise unsupported(problem, f"the right side needs {matrix.shape[0]} components, or rows")
    return other


def _floats(cx: Context, *values: Numeric) -> Value:
    scalars, numbers = cx.scalars, flatten(Tuple(values))
    typed = [number for number in numbers if number.type.is_float and not number.is_weak]
    cast = partial(scalars.cast, type=scalars.common_type(typed) if typed else scalars.precision)
    results = tuple(componentwise(cast, value) for value in values)
    return results[0] if len(results) == 1 else Tuple(results)


def _diagonal(cx: Context, x: Tensor) -> Tensor:
    if len(x.shape) == 2:
        return Tensor((min(x.shape),), x.items[:: x.shape[1] + 1][: min(x.shape)])
    side = len(x.items)
    check_matrix_size((side, side))
    zero = cx.scalars.promoted(lambda first, *_: ir.const(first.type, 0), *x.items)
    entries = [item if k == c else zero for k, item in enumerate(x.items) for c in range(side)]
    return Tensor((side, side), tuple(entries))


def _local_copy(cx: Context, x: Tensor) -> ArrayRef:
    type = cx.scalars.common_type(x.items)
    array = cx.memory.allocate("matrix", ir.Space.PRIVATE, type, literal(len(x.items)))
    for position, item in enumerate(x.items):
        cx.builder.store(array.buffers[0], ir.const(i64, position), cx.scalars.convert(item, type))
    return replace(array, extents=tuple(map(structural, x.shape)), is_checked=False)


def _corner(cx: Context, array: ArrayRef, *sizes: Number) -> Tensor:
    shape = tuple(int(size.known or 0) for size in sizes or array.extents)
    width = int(array.extents[-1].known or 0)
    positions = [k // shape[-1] * width + k % shape[-1] for k in range(math.prod(shape))]
    loads = [cx.builder.load(array.buffers[0], ir.const(i64, each)) for each in positions]
    return Tensor(shape, tuple(map(Number, loads)))


# The rules for the primitives of these names.
RULES: dict[str, Callable[..., Value]] = {
    "floats": _floats,
    "expect": _expect,
    "expect_rows": _expect_rows,
    "diagonal": _diagonal,
    "local_copy": _local_copy,
    "corner": _corner,
}
