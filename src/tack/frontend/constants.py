"""Named constants: the outside values that are compiled in."""

import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np

from tack.ir.types import SCALAR_TYPES, ScalarType, integer_type_for, u64
from tack.surface import public


class IntConstant(int):
    """An integer that kernels may read. `dtype` is None if it acts as a literal."""

    dtype: ScalarType | None = None


class FloatConstant(float):
    """A float that kernels may read. `dtype` is None if it acts as a literal."""

    dtype: ScalarType | None = None


@public("shape", "dtype")
class ArrayConstant:
    """A vector, matrix or lookup table that kernels may read.

    In Python it has a length, can be indexed and iterated by rows, and converts with
    `numpy.asarray`, which is also the way to do arithmetic on it.
    """

    def __init__(
        self, components: Sequence[int | float], shape: tuple[int, ...], dtype: ScalarType | None
    ) -> None:
        _check_dtype(dtype)
        self.components = tuple(_scalar(component, dtype) for component in components)
        self.shape = tuple(shape)
        self.dtype = dtype
        count = len(self.components)
        if not count:
            raise ValueError("a constant cannot be empty")
        if len(self.shape) not in (1, 2) or min(self.shape) < 1 or math.prod(self.shape) != count:
            raise ValueError(f"{count} numbers do not make a vector or matrix of shape {shape}")
        integers = [number for number in self.components if isinstance(number, int)]
        self._integer_type: ScalarType | None = None  # That of every entry, if none is a float.
        if len(integers) == count:
            self._integer_type = integer_type_for(min(integers), max(integers))
            if self._integer_type is None:
                raise ValueError("no 64-bit integer type holds every entry of this constant")

    def _rows(self) -> tuple[Any, ...]:
        if len(self.shape) == 1:
            return self.components
        width = self.shape[1]
        starts = range(0, len(self.components), width)
        return tuple(self.components[start : start + width] for start in starts)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple) and len(index) == len(self.shape) == 2:
            return self._rows()[index[0]][index[1]]
        return self._rows()[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._rows())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if dtype is None and self.dtype is not None:
            dtype = self.dtype.numpy_dtype
        elif dtype is None and self._integer_type is u64:  # NumPy would make floats of these.
            dtype = np.uint64
        return np.array([number.real for number in self.components], dtype).reshape(self.shape)

    def __repr__(self) -> str:
        return f"tack.constant({self._rows()}{'' if self.dtype is None else f', {self.dtype!r}'})"


@overload
def constant(value: int, dtype: None = None) -> int: ...
@overload
def constant(value: float, dtype: None = None) -> float: ...
@overload
def constant(value: Any, dtype: ScalarType | None = None) -> Any: ...
def constant(value: Any, dtype: ScalarType | None = None) -> Any:
    """Make a number, a vector or a matrix readable by name in kernel code.

    Without `dtype` it behaves as the literal would, so a float takes the precision of what it
    meets. With one, it is that literal under the cast. A sequence also serves as a lookup
    table. Rebinding the name takes effect at a kernel's next call, which compiles for a new value.
    """
    _check_dtype(dtype)
    if isinstance(value, (np.ndarray, ArrayConstant)):
        value = np.asarray(value).tolist()
    if not _is_sequence(value):
        return _scalar(value, dtype)

    shape: tuple[int, ...] = (len(value),)
    components = list(value)
    if any(map(_is_sequence, value)):
        if not all(map(_is_sequence, value)):
            raise TypeError("a constant cannot mix numbers with rows")
        components = [number for row in value for number in row]
        if any(map(_is_sequence, components)):
            raise TypeError("a constant has at most two levels: a vector, or a matrix of rows")
        if len({len(row) for row in value}) > 1:
            raise ValueError("the rows of a constant must have one length")
        shape = (len(value), len(value[0]))
    return ArrayConstant(components, shape, dtype)


def _check_dtype(dtype: object) -> None:
    if dtype is not None and not any(dtype is type for type in SCALAR_TYPES):
        raise TypeError(f"a constant's dtype must be a scalar type such as tack.f32, not {dtype!r}")


def _is_sequence(value: object) -> bool:
    is_array = isinstance(value, np.ndarray) and value.ndim > 0
    return is_array or isinstance(value, (tuple, list, ArrayConstant))


def _scalar(value: object, dtype: ScalarType | None) -> IntConstant | FloatConstant:
    result: IntConstant | FloatConstant
    if isinstance(value, (numbers.Integral, np.bool_)) and not (dtype and dtype.is_float):
        result = IntConstant(int(value))
        if not (dtype.holds(result) if dtype else integer_type_for(result, result)):
            raise ValueError(f"the constant {value} does not fit in {dtype or '64 bits'}")
    elif isinstance(value, (numbers.Real, np.bool_)):
        if dtype is not None and not dtype.is_float:
            raise TypeError(f"the float {value} cannot be a constant of type {dtype!r}")
        result = FloatConstant(float(value))
    else:
        raise TypeError(f"a constant must be made of numbers, not {type(value).__name__}")
    result.dtype = dtype
    return result


_NAMED_FLOATS = (math.pi, math.e, math.tau, math.inf, math.nan, np.pi, np.e, np.inf, np.nan)


def is_named_float(value: object) -> bool:
    """Whether it is one of the constants of `math` or NumPy, which act as literals."""
    return any(value is each for each in _NAMED_FLOATS)
