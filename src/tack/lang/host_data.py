"""Reading shapes and values that come from Python and NumPy."""

import numbers
import operator
from typing import Any

import numpy as np

from tack.ir.types import ScalarType, bf16, c64, c128, f32, integer_type_for
from tack.lang import bfloat
from tack.lang.elements import as_dtype, get_default_float, is_struct, parts_of
from tack.runtime.buffers import HostArray
from tack.runtime.recording import this_thread
from tack.runtime.storage import StructValue

_SEQUENCES = (list, tuple, range)


class _DoesNotFitError(ValueError, OverflowError):
    """NumPy raises the second for a Python number that an element cannot hold."""


def as_extents(shape: Any) -> tuple[int, ...]:
    is_sequence = isinstance(shape, (tuple, list)) or (isinstance(shape, np.ndarray) and shape.ndim)
    extents = tuple(shape) if is_sequence else (shape,)
    if any(
        isinstance(each, (bool, np.bool_)) or not hasattr(each, "__index__") for each in extents
    ):
        raise TypeError(f"a shape is an integer or a tuple of integers, not {shape!r}")
    return tuple(map(operator.index, extents))


def as_shape(shape: Any) -> tuple[int, ...]:
    if type(shape) is int and shape >= 0:
        return (shape,)
    extents = as_extents(shape)
    if min(extents, default=0) < 0:
        raise ValueError(f"a shape cannot have a negative extent: {extents}")
    return extents


def unmasked(values: Any) -> HostArray:
    """`np.asarray`, except that it refuses to drop a mask and expose the numbers beneath it."""
    array = np.asarray(values)
    if array is not values and _has_masked_entries(values, array):
        raise ValueError(
            "the data has masked entries, and a Tack array has no mask: "
            "replace them with .filled(value), or leave them out with .compressed()"
        )
    return array


def _has_masked_entries(values: Any, array: HostArray) -> bool:
    """Nested lists are searched a level at a time, so that a long one costs no call per item."""
    if not isinstance(values, (list, tuple)):
        return hasattr(values, "mask") and np.ma.is_masked(values)
    # NumPy has made a NaN of any single masked number, so only then can the last level have one.
    has_nan = array.dtype.kind == "f" and np.isnan(array).any()
    level = [values]
    for _ in range(array.ndim if has_nan else array.ndim - 1):
        level = [item for each in level if isinstance(each, (list, tuple)) for item in each]
        kinds = set(map(type, level))
        if any(hasattr(kind, "mask") for kind in kinds) and any(map(np.ma.is_masked, level)):
            return True
    return False


def _as_array(values: Any) -> HostArray:
    """Python integers that no NumPy type holds together stay exact, as objects."""
    array = unmasked(values)
    if array.dtype == bf16.numpy_dtype or array.dtype.type.__name__ == "bfloat16":  # As JAX has it.
        return bfloat.widened(array)
    if array.dtype.kind == "f" and isinstance(values, _SEQUENCES) and np.any(array >= 2.0**63):
        exact = np.asarray(values, object)
        if _holds_integer_objects(exact):  # NumPy made floats of an int64 beside a uint64.
            array = exact.astype(np.uint64) if exact.min() >= 0 else exact
    is_numeric = array.dtype.kind in "biufc" or (
        array.dtype.kind == "O" and all(isinstance(each, numbers.Real) for each in array.flat)
    )
    if not is_numeric:
        what = type(values).__name__ if array.dtype.kind == "O" else array.dtype
        raise TypeError(f"an array holds numbers, and cannot be made from {what}")
    return array


def _holds_integer_objects(array: HostArray) -> bool:
    return array.dtype.kind == "O" and all(isinstance(x, numbers.Integral) for x in array.flat)


def _is_typed(values: Any) -> bool:
    """Whether every number brings a dtype of its own, as NumPy's do and Python's do not."""
    if isinstance(values, _SEQUENCES):
        return bool(values) and all(map(_is_typed, values))
    return isinstance(values, np.generic) or not isinstance(values, (int, float, complex))


def to_host(values: Any, scalar: ScalarType) -> HostArray:
    """Host data as `scalar`. NumPy's numbers convert as by `astype`, and Python's must fit."""
    if type(values) is int and scalar.is_integer and scalar.holds(values):
        return np.array(values, scalar.numpy_dtype)
    array = _as_array(values)
    if (recording := this_thread.recording) is not None:
        recording.check_settled(values)
    if array.dtype.kind == "c":
        check_takes_complex(scalar)
    can_overflow = scalar.is_integer or (array.dtype.kind == "O" and scalar.kind != "b")
    if can_overflow and array.size and (array.dtype.kind == "O" or not _is_typed(values)):
        _check_fits(array, scalar)
    if scalar is bf16:
        return bfloat.narrowed(array)
    return array.astype(scalar.numpy_dtype, copy=False)


def check_takes_complex(scalar: ScalarType) -> None:
    if scalar.kind not in "bc":
        raise TypeError(
            f"complex numbers do not convert to {scalar!r}, which would lose the imaginary part: "
            "take .real or abs() first"
        )


def _check_fits(array: HostArray, scalar: ScalarType) -> None:
    for number in np.array([array.min(), array.max()], array.dtype).tolist():
        if scalar.is_integer:
            fits = scalar.lowest - 1 < number < scalar.highest + 1  # A fraction is cut off.
        else:
            fits = isinstance(number, float) or abs(number) <= float(
                np.finfo((f32 if scalar is bf16 else scalar).numpy_dtype).max
            )
        if not fits:
            limits = f", which holds {scalar.lowest} to {scalar.highest}" * scalar.is_integer
            raise _DoesNotFitError(
                f"{number} does not fit in {scalar!r}{limits}: use a wider dtype"
            )


def struct_in(values: Any) -> Any:
    """The dtype of data that is made of structs or NumPy's records. None for any other."""
    while isinstance(values, (list, tuple)) and values:
        values = values[0]
    dtype = type(values) if isinstance(values, StructValue) else getattr(values, "dtype", None)
    return dtype if is_struct(dtype) else None


def infer_scalar(values: Any) -> ScalarType:
    """NumPy data keeps its type. Python floats get the default float, and integers at least i32."""
    array = _as_array(values)
    if array.dtype.kind == "b" or (array.dtype.kind != "O" and _is_typed(values)):
        return parts_of(as_dtype(array.dtype))[0]
    if array.dtype.kind == "c":
        return c64 if get_default_float() is f32 else c128
    if not array.size or not (array.dtype.kind in "iu" or _holds_integer_objects(array)):
        return get_default_float()
    scalar = integer_type_for(int(array.min()), int(array.max()))
    if scalar is None:
        raise TypeError("no 64-bit integer type holds all of these values; give a float dtype")
    return scalar
