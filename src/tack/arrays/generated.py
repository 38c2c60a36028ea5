"""Implicit arrays that are built on no other array."""

import math
import numbers
from typing import Any

import numpy as np

from tack import random
from tack.arrays.base import ImplicitArray
from tack.arrays.exact_numbers import as_words, from_words
from tack.arrays.operands import default_scalar
from tack.arrays.parameters import (
    as_count,
    as_device_function,
    as_integer,
    as_real,
    as_scalar_type,
    result_element,
)
from tack.lang.creation import DeviceLike, full
from tack.lang.elements import as_dtype, element_type, get_default_float, parts_of
from tack.lang.func import DeviceCallable, func
from tack.lang.internal import ScalarType, convert, f32, from_bits, i32, i64, integer_type_for
from tack.lang.roles import Id, compiled_in


class CountingArray(ImplicitArray):
    """`start + step * k`, computed in `dtype`.

    That is the default float if `start` or `step` is a float, and otherwise i32 unless a value
    needs more.
    """

    is_real = compiled_in(False)

    def __init__(self, size: int, start: float = 0, step: float = 1, dtype: Any = None) -> None:
        size = as_count(size, "the size")
        reals = as_real(start, "start"), as_real(step, "step")
        are_integers = all(isinstance(each, numbers.Integral) for each in (start, step))
        type = None if dtype is None else as_scalar_type(dtype)
        if type is None and not are_integers:
            type = get_default_float()
        if type is None or type.is_integer:
            if not all(each.is_integer() for each in reals):
                raise TypeError(f"{type!r} cannot count from {start} in steps of {step}")
            type = _counting_type(int(start), int(start) + int(step) * max(size - 1, 0), type)
        super().__init__(size, type, None)
        self.is_real = type.is_float
        self.start_words, self.step_words = as_words(start, type), as_words(step, type)

    @func
    def _value(self, k: Id) -> Any:
        start, step = from_words(self.start_words), from_words(self.step_words)
        if self.is_real:
            offset = from_bits(step) * self.dtype(i64(k))  # Named, so not fused, as in NumPy.
            return from_bits(start) + offset
        return self.dtype(start) + self.dtype(step) * self.dtype(i64(k))


def _counting_type(first: int, last: int, given: ScalarType | None) -> ScalarType:
    type = given or integer_type_for(min(first, last), max(first, last))
    if type is None or not (type.holds(first) and type.holds(last)):
        raise ValueError(f"the values from {first} to {last} do not fit in {given or '64 bits'}")
    return type


class ConstantArray(ImplicitArray):
    """One scalar, vector or matrix, `size` times over. It is stored once, on `device`.

    `dtype` is the default float, or for integers i32 unless they need more.
    """

    def __init__(self, value: Any, size: int, dtype: Any = None, device: DeviceLike = None) -> None:
        scalar, shape = parts_of(default_scalar(value) if dtype is None else as_dtype(dtype))
        element = element_type(scalar, shape or np.shape(value))
        self.stored = full(1, value, element, device=device)
        super().__init__(size, element, self.stored.device)

    @func
    def _value(self, k: Id) -> Any:
        return self.stored[0]


class Function(ImplicitArray):
    """`func(k)`, converted to `dtype`, for a `@tack.func` of an i64.

    If the function returns vectors, `width` is their length.
    """

    def __init__(
        self, func: DeviceCallable, size: int, dtype: Any = None, width: int | None = None
    ) -> None:
        self.func = as_device_function(func)
        super().__init__(size, result_element(dtype, width, get_default_float()), None)

    @func
    def _value(self, k: Id) -> Any:
        return self.dtype(self.func(i64(k)))


class _RandomArray(ImplicitArray):
    """f32 draws, each scaled and shifted. Value k comes from the state `random.seed(k, seed)`."""

    def __init__(
        self, size: int, seed: int, draw: DeviceCallable, shift: float, scale: float
    ) -> None:
        super().__init__(size, f32, None)
        self.stream = convert(as_integer(seed, "the seed"), i32)  # One type for every seed.
        self.draw, self.shift, self.scale = draw, shift, scale

    @func
    def _drawn(self, k: Id) -> Any:
        value, _ = self.draw(random.seed(i64(k), self.stream))
        scaled = f32(self.scale) * value  # Named, so not fused, and NumPy gets the same bits.
        return f32(self.shift) + scaled


def _as_f32(value: Any, role: str) -> float:
    real = as_real(value, role)
    if not math.isfinite(convert(real, f32)):
        raise ValueError(f"{role} must be finite as an f32, not {value}")
    return real


class RandomUniform(_RandomArray):
    """f32 values spread evenly over [low, high). They repeat every 2**32 indices.

    Value k is `low + (high - low) * u`, with u drawn from the state `random.seed(k, seed)`.
    """

    def __init__(self, size: int, seed: int = 0, low: float = 0.0, high: float = 1.0) -> None:
        low, high = _as_f32(low, "low"), _as_f32(high, "high")
        super().__init__(size, seed, random.uniform, low, _as_f32(high - low, "high - low"))
        below = float(np.nextafter(np.float32(high), np.float32(low)))
        self.highest = below if low < high else math.inf

    @func
    def _value(self, k: Id) -> Any:
        return min(self._drawn(k), f32(self.highest))  # The sum can round up to `high`.


class RandomNormal(_RandomArray):
    """Normally distributed f32 values. They repeat every 2**32 indices.

    Value k is `mean + stddev * z`, with z drawn from the state `random.seed(k, seed)`.
    """

    def __init__(self, size: int, seed: int = 0, mean: float = 0.0, stddev: float = 1.0) -> None:
        shift, scale = _as_f32(mean, "mean"), _as_f32(stddev, "stddev")
        super().__init__(size, seed, random.normal, shift, scale)

    @func
    def _value(self, k: Id) -> Any:
        return self._drawn(k)
