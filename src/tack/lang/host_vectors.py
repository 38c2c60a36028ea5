"""The vectors and matrices that Python makes with `tack.vec3(1, 2, 3)` and its kin.

They are lists, so a call passes them as numbers. A NumPy array would bring a precision and a
device with it: float64 would turn an f32 kernel into f64, and a GPU's kernel would refuse it.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tack.frontend.limits import MAX_MATRIX_SIDE
from tack.pickles import pickled


class HostVector(NDArrayOperatorsMixin, list[Any]):
    """A list of numbers, or of rows, whose operators are NumPy's: `v * 2` does not repeat it."""

    __slots__ = ()

    x = property(lambda self: self[0])
    y = property(lambda self: self[1])
    z = property(lambda self: self[2])
    w = property(lambda self: self[3])

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        is_in_place = any(each is self for each in options.get("out", ()))
        if is_in_place:
            del options["out"]
        plain = [list(each) if isinstance(each, HostVector) else each for each in inputs]
        result = getattr(ufunc, method)(*plain, **options)
        if is_in_place:
            self[:] = from_array(np.broadcast_to(result, np.shape(self)))
            return self
        # Truths stay an array, which `if` refuses. A list of them would always be true.
        is_numbers = isinstance(result, np.ndarray) and result.dtype.kind in "iufc"
        has_array = any(isinstance(each, np.ndarray) and each.shape for each in inputs)
        return from_array(result) if is_numbers and not has_array else result

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled("lang.vector", list(self))


def from_array(array: Any) -> HostVector:
    return HostVector(map(from_array, array) if array.ndim > 1 else array.tolist())


def sized(shape: tuple[int, ...], arguments: Sequence[Any]) -> HostVector:
    """It takes what the function of that name takes in kernel code."""
    numbers, count = _numbers(arguments), math.prod(shape)
    if numbers.shape == (1,):
        return from_array(np.broadcast_to(numbers, shape))
    if numbers.shape in (shape, (1, *shape), (count,)):
        return from_array(numbers.reshape(shape))
    side = shape[0]
    if len(shape) == 1:
        raise TypeError(f"vec{side}() takes a type, {side} numbers, one number or a {side}-vector")
    raise TypeError(
        f"mat{side}() takes a type, {side} rows of {side}, {count} numbers or one number"
    )


def of_rows(rows: Sequence[Any]) -> HostVector:
    numbers = _numbers(rows)
    if numbers.ndim == 3 and len(numbers) == 1:
        numbers = numbers[0]
    if numbers.ndim != 2 or not numbers.size or max(numbers.shape) > MAX_MATRIX_SIDE:
        most = MAX_MATRIX_SIDE
        raise TypeError(f"mat() takes two sizes, or up to {most} rows of one length up to {most}")
    return from_array(numbers)


def _numbers(arguments: Sequence[Any]) -> Any:
    """The array is empty unless they are numbers, or rows of one length."""
    try:
        array = np.array(arguments)
    except ValueError:
        return np.empty(0)
    return array if array.dtype.kind in "biufc" else np.empty(0)
