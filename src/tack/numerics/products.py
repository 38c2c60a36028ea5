"""The `@` of arrays: NumPy's for scalars, and a kernel's for each pair of vectors or matrices."""

import math
from typing import Any

import numpy as np

from tack.frontend.intrinsics import ndindex
from tack.frontend.primitives import like
from tack.ir.types import ScalarType, bool_, i64
from tack.lang.func import func
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, Out, Val
from tack.numerics import mapping
from tack.numerics.axis_reductions import reduce
from tack.numerics.elementwise import apply
from tack.numerics.operands import (
    NUMBERS,
    OPERANDS,
    as_operand,
    broadcast_shape,
    check_out,
    home_of,
    new_scalars,
    reshaped,
    stored,
)
from tack.numerics.promotion import check_cast, common_type, kind_of

# Fewer results than this cannot occupy a GPU, so longer sums than this are split into stretches.
_FEW_RESULTS, _STRETCH = 1024, 4096


def matmul(left: Any, right: Any, out: Array | None = None) -> Any:
    if not (isinstance(left, OPERANDS) and isinstance(right, OPERANDS)):
        return NotImplemented
    operands = [as_operand(left), as_operand(right)]
    if any(isinstance(each, NUMBERS) for each in operands):
        raise ValueError("matmul takes no scalars: multiply by one with *")
    device, type = home_of([*operands, out]), common_type([kind_of(each) for each in operands])
    if isinstance(out, Array):
        check_cast("matmul", type, out._spec.element)
    a, b = (stored(each, device) if isinstance(each, np.ndarray) else each for each in operands)
    computed = i64 if type is bool_ else type.loaded
    if a._spec.element_shape or b._spec.element_shape:
        result = _of_elements(a, b, computed)
    else:
        result = _of_scalars(a, b, computed)
    result = result if result._spec.element is type else result.astype(type)
    if out is None:
        return result
    check_out(out, result._shape, result._spec.element_shape)
    out._copy_from(result)
    return out


def _mismatch(first: object, second: object) -> ValueError:
    return ValueError(f"matmul: the inner extents of shapes {first} and {second} differ")


def _of_elements(a: Array, b: Array, type: ScalarType) -> Array:
    """The last axes of an array of scalars are read as one matrix, or its only axis as a vector."""
    a, b = (x if x._spec.element_shape else _as_tensors(x) for x in (a, b))
    if a._spec.element_shape[-1] != b._spec.element_shape[0]:
        raise _mismatch(a._spec.element_shape, b._spec.element_shape)
    return mapping.map(
        _product, *[x if x._spec.element is type else x.astype(type) for x in (a, b)]
    )


def _as_tensors(values: Array) -> Array:
    if not values.ndim:
        raise ValueError("matmul takes no scalars: multiply by one with *")
    return values._regrouped(values._shape[-2:])


@func
def _product(x: Val, y: Val) -> Val:
    return x @ y


def _of_scalars(left: Array, right: Array, type: ScalarType) -> Array:
    if not (left.ndim and right.ndim):
        raise ValueError("matmul takes no scalars: multiply by one with *")
    a = left if left.ndim > 1 else reshaped(left, (1, left.size))
    b = right if right.ndim > 1 else reshaped(right, (right.size, 1))
    (rows, inner), columns = a._shape[-2:], b._shape[-1]
    if inner != b._shape[-2]:
        raise _mismatch(left._shape, right._shape)
    batch = broadcast_shape([a._shape[:-2], b._shape[:-2]])
    shape = batch + (rows,) * (left.ndim > 1) + (columns,) * (right.ndim > 1)
    count = math.prod(batch)
    a, b = (reshaped(x._stretched(batch + x._shape[-2:]), (count, *x._shape[-2:])) for x in (a, b))
    if count == 1 and 0 < rows * columns < _FEW_RESULTS and inner >= 4 * _STRETCH:
        return reshaped(_in_stretches(a[0], b[0], type), shape)
    return reshaped(_batches(a, b, type), shape)


def _batches(a: Array, b: Array, type: ScalarType) -> Array:
    out = new_scalars((len(a), a._shape[1], b._shape[2]), type, a._device)
    if out.size and out._shape[2] == 1 and not type.is_complex:
        _multiply_rows(a, reshaped(b, b._shape[:2]), reshaped(out, out._shape[:2]))
    elif out.size:
        _multiply(a, b, out)
    return out


def _in_stretches(a: Array, b: Array, type: ScalarType) -> Array:
    count = len(b) // _STRETCH
    end = count * _STRETCH
    first = a[:, :end].reshape(len(a), count, _STRETCH).transpose(1, 0, 2)
    parts = _batches(first, b[:end].reshape(count, _STRETCH, -1), type)
    rest = _batches(a[None, :, end:], b[None, end:], type)
    return apply("add", [reduce("sum", parts, axis=0, dtype=type), rest])


@kernel
def _multiply(a: In, b: In, out: Out) -> None:
    for n, i, j in ndindex(out.shape):
        total = like(out[n, i, j], 0)
        for k in range(a.shape[2]):
            total += like(total, a[n, i, k]) * like(total, b[n, k, j])
        out[n, i, j] = total


@kernel
def _multiply_rows(a: In, b: In, out: Out) -> None:
    for n, i in ndindex(out.shape):
        zero = like(out[n, i], 0)
        terms = a.shape[2]
        out[n, i] = sum((like(zero, a[n, i, k]) * like(zero, b[n, k]) for k in range(terms)), zero)
