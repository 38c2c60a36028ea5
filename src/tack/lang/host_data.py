"""Reading shapes and values that come from Python and NumPy."""

import numbers
import operator
from typing import Any

import numpy as np

from tack.ir.types import ScalarType, f32, integer_type_for
from tack.lang.elements import as_dtype, parts_of
from tack.runtime.buffers import HostArray


def as_extents(shape: Any) -> tuple[int, ...]:
    is_sequence = isinstance(shape, (tuple, list)) or (isinstance(shape, np.ndarray) and shape.ndim)
    extents = tuple(shape) if is_sequence else (shape,)
    if any(
        isinstance(each, (bool, np.bool_)) or not hasattr(each, "__index__") for each in extents
    ):
        raise TypeError(f"a shape is an integer or a tuple of integers, not {shape!r}")
    return tuple(map(operator.index, extents))


def _as_array(values: Any) -> HostArray:
    """Python integers that no NumPy type holds together stay exact, as objects."""
    array = np.asarray(values)
    if array.dtype.kind == "f" and isinstance(values, (list, tuple)) and np.any(array >= 2.0**63):
        array = np.asarray(values, object)
    is_real = array.dtype.kind in "biuf" or (
        array.dtype.kind == "O" and all(isinstance(each, numbers.Real) for each in array.flat)
    )
    if not is_real:
        what = type(values).__name__ if array.dtype.kind == "O" else array.dtype
        raise TypeError(f"an array holds real numbers, and cannot be made from {what}")
    return array


def to_host(values: Any, scalar: ScalarType) -> HostArray:
    """Host data as `scalar`, converted as NumPy's `astype` converts."""
    return _as_array(values).astype(scalar.numpy_dtype, copy=False)


def infer_scalar(values: Any) -> ScalarType:
    """NumPy data keeps its type. Python floats are f32, and integers i32 unless they need more."""
    array, first = _as_array(values), values
    while isinstance(first, (list, tuple)) and first:
        first = first[0]
    is_python = isinstance(first, (list, tuple, range, int, float)) and not isinstance(
        first, np.generic
    )
    if array.dtype.kind == "b" or not (is_python or array.dtype.kind == "O"):
        return parts_of(as_dtype(array.dtype))[0]
    is_exact = array.dtype.kind == "O" and all(isinstance(x, numbers.Integral) for x in array.flat)
    if not array.size or not (is_exact or array.dtype.kind in "iu"):
        return f32
    scalar = integer_type_for(int(array.min()), int(array.max()))
    if scalar is None:
        raise TypeError("no 64-bit integer type holds all of these values; give a float dtype")
    return scalar
