"""Running sums and sorting along an axis, which is numbered as in `a.numpy()`."""

import math
from typing import Any

from tack.algorithms.moves import take
from tack.algorithms.prefix_sums import prefix_sums
from tack.algorithms.sort import argsort, sort_by_key
from tack.frontend.intrinsics import ndindex
from tack.frontend.primitives import like
from tack.ir.types import bool_, i64
from tack.lang.creation import array
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, Out
from tack.numerics.axis_reductions import axis_of, summed_type
from tack.numerics.elementwise import apply
from tack.numerics.operands import as_operand, new_scalars, reshaped, scalars_of
from tack.numerics.promotion import scalar_type

# So few lines of such a length get a parallel scan each, and others a thread each.
_FEW_LINES, _LONG_LINE = 16, 2**16


def as_array(values: Any) -> Array:
    operand = as_operand(values)
    return operand if isinstance(operand, Array) else array(operand)


def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Array:
    """The running sums along an axis, or with none of all components in one row, as in NumPy.

    Integers add in 64 bits, unless `dtype` says otherwise.
    """
    values = as_array(a)
    shape, sides, device = values._shape, values._spec.element_shape, values._device
    if axis is None or not shape + sides:
        shape, sides = (values.scalar_size,), ()
    extents = shape + sides
    axis = 0 if axis is None else axis_of(axis, len(extents))
    type = summed_type(values._spec.element) if dtype is None else scalar_type(dtype)
    if type is bool_:
        values = values.astype(bool_)
    outer, n, inner = math.prod(extents[:axis]), extents[axis], math.prod(extents[axis + 1 :])
    computed = i64 if type is bool_ else type.loaded
    lines, out = (
        reshaped(values, (outer, n, inner)),
        new_scalars((outer, n, inner), computed, device),
    )
    if out.size and outer * inner <= _FEW_LINES and n >= _LONG_LINE and not type.is_complex:
        for i in range(outer):
            for j in range(inner):
                prefix_sums(lines[i, :, j], out[i, :, j], n, computed, device, inclusive=True)
    elif out.size:
        _scan_lines(lines, out)
    return reshaped(out if computed is type else out.astype(type), shape, sides)


@kernel
def _scan_lines(lines: In, out: Out) -> None:
    for i, j in ndindex(out.shape[0], out.shape[2]):
        running = -like(out[i, 0, j], 0)  # For floats -0.0, which changes no bit of the first term.
        for k in range(out.shape[1]):
            running += like(running, lines[i, k, j])
            out[i, k, j] = running


def sort(a: Any, axis: int | None = -1) -> Array:
    """A copy in ascending order along an axis, with NaN last. Equal values keep their order.

    With `axis=None`, all components are sorted into one row.
    """
    values = as_array(a)
    if values._spec.element.is_complex:
        raise TypeError(f"complex numbers have no order, so an array of {values.dtype!r} has none")
    sides, scalars = values._spec.element_shape, scalars_of(values)
    if axis is None:
        scalars, sides, axis = reshaped(scalars, (scalars.size,)), (), 0
    last, axis = scalars.ndim - 1, axis_of(axis, scalars.ndim)
    swap = [last if k == axis else axis if k == last else k for k in range(scalars.ndim)]
    lines = scalars.transpose(swap) if axis != last else scalars
    row, n = reshaped(lines, (lines.size,)), lines._shape[-1]
    if row.size <= n:
        ordered = sort_by_key(row)[0]
    else:  # By value, and then by line, which keeps the first order within each line.
        order = argsort(row)
        ordered = take(row, take(order, argsort(apply("floor_divide", [order, n]))))
    ordered = reshaped(ordered, lines._shape)
    ordered = ordered.transpose(swap).copy() if axis != last else ordered
    return reshaped(ordered, scalars._shape[: scalars.ndim - len(sides)], sides)
