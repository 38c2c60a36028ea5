"""The sums and extremes of stored and implicit arrays.

`values` is anything that kernels index as one row of `values.size` scalars.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tack.frontend.intrinsics import ndindex
from tack.frontend.primitives import from_bits, is_float, is_signed, like, to_bits
from tack.ir.arithmetic import convert
from tack.ir.types import SIGNED, ScalarType, i64, u32, u64
from tack.lang.constant import constant
from tack.lang.elements import DType
from tack.lang.func import func
from tack.lang.kernel import kernel
from tack.runtime.buffers import HostArray

# Allocates so many elements on the device of the values.
Scratch: TypeAlias = Callable[[int, DType], Any]

# --- Sums of floats ---

# Each addition to a running sum rounds at the size of that sum, so no sum here takes more than 16
# terms. A tile is 16 blocks of 16 rows of 32 lanes, and each lane adds up its own column.
_LANES, _ROWS, _BLOCKS = constant(32), constant(16), constant(16)
_BLOCK = constant(_LANES * _ROWS)
_TILE = constant(_BLOCK * _BLOCKS)
_FEW_PARTS = 4096  # The host reads and adds so many in about the time of a launch.


def float_sum(terms: Any, count: int, element: DType, scratch: Scratch) -> Any:
    """The sum of the first `count` terms, which are converted to `element` and added pairwise.

    It is a Python float, or for vectors a list of them.
    """
    while True:
        parts = scratch(-(-count // _TILE) * _LANES, element)
        _add_tiles(terms, count, parts)
        if parts.size <= _FEW_PARTS:
            return _add_on_host(parts.numpy())
        terms, count = parts, parts.size


def _add_on_host(parts: HostArray) -> Any:
    columns = parts.T.astype(
        np.result_type(parts, np.float64), order="C"
    )  # NumPy adds pairwise only along such an axis.
    with np.errstate(over="ignore", invalid="ignore"):
        return np.add.reduce(columns, -1).tolist()


@kernel
def _add_tiles(terms: Any, count: Any, parts: Any) -> None:
    for tile, lane in ndindex(parts.size // _LANES, _LANES):
        start, zero = tile * _TILE, like(parts[0], 0)
        column = zero
        if start + _TILE <= count:  # With no test between them, a block's loads start together.
            for block in range(_BLOCKS):
                part = zero
                for row in range(_ROWS):
                    part += like(zero, terms[start + block * _BLOCK + row * _LANES + lane])
                column += part
        else:
            for first in range(start, count, _BLOCK):
                part = zero
                for row in range(_ROWS):
                    if first + row * _LANES + lane < count:
                        part += like(zero, terms[first + row * _LANES + lane])
                column += part
        parts[tile * _LANES + lane] = column


# --- Sums of integers ---

_MOST_INTEGERS = 2**30  # To a launch. An i64 holds the sum of so many numbers of 32 bits.


def integer_sum(terms: Any, count: int, bits: int, scratch: Scratch) -> int:
    """The exact sum of the first `count` terms, which have so many bits."""
    sums, exact = scratch(2 if bits > 32 else 1, i64), 0
    for start in range(0, count, _MOST_INTEGERS):
        size = min(count - start, _MOST_INTEGERS)
        if bits > 32:
            _add_halves(terms, start, size, sums)
            high, low = sums.numpy().tolist()
            exact += (high << 32) + low
        else:
            _add_integers(terms, start, size, sums)
            exact += sums._read(0, 1).item()
    return exact


@func
def high_half(x: Any) -> Any:
    """An integer is `high_half(x) * 2**32 + low_half(x)`. Both are i64."""
    return i64(x) >> 32 if is_signed(x) else i64(u64(x) >> 32)


@func
def low_half(x: Any) -> Any:
    return i64(u32(x))


@kernel
def _add_integers(terms: Any, start: Any, count: Any, sums: Any) -> None:
    whole = i64(0)
    for k in range(count):
        whole += i64(terms[start + k])
    sums[0] = whole


@kernel
def _add_halves(terms: Any, start: Any, count: Any, sums: Any) -> None:
    high, low = i64(0), i64(0)
    for k in range(count):
        term = terms[start + k]
        high += high_half(term)
        low += low_half(term)
    sums[0], sums[1] = high, low


# --- Over all the runs of scalars that make up one array ---


def total(runs: Sequence[Any], scalar: ScalarType, scratch: Scratch) -> float:
    """An exact `int` for integers."""
    scalar = scalar.loaded
    if scalar.is_complex:
        whole = sum(float_sum(run, run.size, scalar, scratch) for run in runs)
        return scalar.numpy_dtype.type(whole).item()  # type: ignore[no-any-return]
    if scalar.is_float:
        unrounded = sum(float_sum(run, run.size, scalar, scratch) for run in runs)
        return float(convert(unrounded, scalar))
    return sum(integer_sum(run, run.size, scalar.bits, scratch) for run in runs)


def extremum(op: str, runs: Sequence[Any], scalar: ScalarType, scratch: Scratch) -> float:
    """The "min" or "max", which is an `int` for integers."""
    if not runs[0].size:
        raise ValueError(f"an empty array has no {op}")
    if scalar.is_complex:
        raise TypeError(f"complex numbers have no order, so an array of {scalar!r} has no {op}")
    if scalar.is_storage_only:
        found_wide = extremum(op, runs, scalar.loaded, scratch)
        return found_wide if scalar.is_float else bool(found_wide)
    key_type = SIGNED[scalar.bits] if scalar.is_float else scalar
    result, sign = scratch(1, scalar), -1 if op == "min" else 1
    found: list[float] = []
    for run in runs:
        _find_extremum(run, key_type.highest, -1 if op == "min" else 0, result)
        found.append(result._read(0, 1).item())
    # The runs join as the kernel orders values: by NaN, by value, and by the sign of a zero.
    return max(found, key=lambda x: (x != x, sign * x, sign * math.copysign(1, x)))


@func
def _flip_negatives(bits: Any, highest: Any) -> Any:
    """Between a float's bits and an integer that orders as the float does, either way."""
    return bits ^ highest if bits < 0 else bits


@kernel
def _find_extremum(values: Any, highest: Any, invert: Any, result: Any) -> None:
    """The maximum; or with `invert` -1, which complements every key, the minimum.

    Floats compare as integer keys, which puts -0.0 below 0.0. A NaN takes the `highest` key,
    which is itself the key of a NaN.
    """
    if is_float(values[0]):
        top = like(to_bits(values[0]), highest)
    else:
        top = like(values[0], highest)
    best = ~top
    for i in range(values.size):
        x = values[i]
        if is_float(x):
            key = top if x != x else _flip_negatives(to_bits(x), top) ^ invert
        else:
            key = x ^ like(x, invert)
        best = max(best, key)
    if is_float(values[0]):
        result[0] = from_bits(_flip_negatives(best ^ invert, top))
    else:
        result[0] = best ^ like(best, invert)
