"""Checking the numbers, types and functions that an implicit array is made from."""

import math
import numbers
import operator
from typing import Any

from tack.lang.elements import DType, as_dtype, element_type, get_default_float, parts_of
from tack.lang.func import Func
from tack.lang.internal import SCALAR_TYPES, ScalarType

# The built-in types come first in the checks, because those of the abstract ones are slow.


def as_integer(value: Any, role: str) -> int:
    if not isinstance(value, (int, numbers.Integral)):
        raise TypeError(f"{role} must be an integer, not {value!r}")
    return operator.index(value)


def as_count(value: Any, role: str) -> int:
    count = as_integer(value, role)
    if not 0 <= count < 2**63:
        raise ValueError(f"{role} must be from 0 to 2**63 - 1, not {count}")
    return count


def as_real(value: Any, role: str) -> float:
    if not isinstance(value, (float, int, numbers.Real)):
        raise TypeError(f"{role} must be a real number, not {value!r}")
    return float(value)


def as_finite(value: Any, role: str) -> float:
    if not math.isfinite(real := as_real(value, role)):
        raise ValueError(f"{role} must be finite, not {value}")
    return real


def as_positive(value: Any, role: str, hint_if_negative: str = "") -> float:
    if not 0 < (real := as_real(value, role)) < math.inf:
        hint = hint_if_negative if real < 0 else ""
        raise ValueError(f"{role} must be positive and finite, not {value}{hint}")
    return real


def as_scalar_type(dtype: Any) -> ScalarType:
    type = None if dtype is None else as_dtype(dtype)
    if not isinstance(type, ScalarType):
        raise TypeError(f"dtype is the type of one component, such as tack.f32, not {dtype!r}")
    if type not in SCALAR_TYPES:
        raise TypeError(f"dtype must be an integer type, tack.f32 or tack.f64 here, not {type!r}")
    return type


def scalar_or_default(dtype: Any) -> ScalarType:
    return get_default_float() if dtype is None else as_scalar_type(dtype)


def as_device_function(value: Any) -> Func:
    if not isinstance(value, Func):
        raise TypeError(f"func must be a @tack.func, not {value!r}")
    return value


def result_element(dtype: Any, width: int | None, default: DType) -> DType:
    """The type of a function's values. `default` gives whichever part is left open."""
    scalar, shape = parts_of(default)
    if dtype is not None:
        scalar, given = parts_of(as_dtype(dtype))
        shape = given or shape
    if width is not None:
        shape = (width,) if as_count(width, "the width") else ()
    return element_type(scalar, shape)
