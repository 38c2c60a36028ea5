"""Implicit arrays that reorder, select or convert the values of one other array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tack.arrays.base import ImplicitArray, WritableArray
from tack.arrays.id_checks import check_ids
from tack.arrays.operands import Operand, Values, as_operands, element_of, home_of
from tack.arrays.parameters import (
    as_count,
    as_device_function,
    as_integer,
    as_scalar_type,
    result_element,
)
from tack.lang.elements import parts_of
from tack.lang.func import DeviceCallable, func
from tack.lang.internal import ScalarType, f32, f64, i32, i64, u32
from tack.lang.roles import Id, Val

_CAST_TARGETS = (i32, i64, u32, f32, f64)


class _Reindexed(WritableArray):
    """`base[_position(k)]`, for the subclass's `_position`. It is writable if `base` is."""

    base: Any
    _position: DeviceCallable

    def _store_targets(self) -> tuple[Any, ...]:
        return (self.base,)

    @func
    def _value(self, k: Id) -> Any:
        return self.base[self._position(i64(k))]

    @func
    def _store(self, k: Id, value: Val) -> None:
        self.base[self._position(i64(k))] = value


class View(_Reindexed):
    """`base[start + k]`: `size` neighbouring values. It is writable if `base` is."""

    def __init__(self, base: Values, start: int, size: int) -> None:
        [self.base] = as_operands(base)
        super().__init__(size, element_of(self.base), home_of(self.base))
        self.start = as_count(start, "start")
        if self.start + self.size > self.base.size:
            raise ValueError(f"{size} values from index {start} on do not fit in {self.base!r}")

    @func
    def _position(self, k: Id) -> Any:
        return self.start + k


class Strided(_Reindexed):
    """`values[offset + stride * k]`, over scalars. It is writable if `values` is.

    Without `size` it runs to the end of `values`. With one, `stride` may be zero or negative.
    """

    def __init__(
        self, values: Values, stride: int, offset: int = 0, size: int | None = None
    ) -> None:
        [self.base] = as_operands(values)
        element = element_of(self.base)
        if not isinstance(element, ScalarType):
            raise TypeError(f"Strided takes scalars, not {element!r}; see ExtractComponent")
        self.stride, self.offset = as_integer(stride, "stride"), as_count(offset, "offset")
        if size is None:
            if self.stride < 1:
                raise ValueError(f"without a size, the stride must be at least 1, not {stride}")
            size = len(range(self.offset, self.base.size, self.stride))
        super().__init__(size, element, home_of(self.base))
        last = self.offset + self.stride * (self.size - 1)
        if self.size and (last < 0 or max(self.offset, last) >= self.base.size):
            raise ValueError(f"the indices from {offset} to {last} do not fit in {self.base!r}")

    @func
    def _position(self, k: Id) -> Any:
        return self.offset + self.stride * k


class Permutation(_Reindexed):
    """`base[ids[k]]`. The ids may repeat or leave values out. It is writable if `base` is."""

    def __init__(self, ids: Values, base: Values) -> None:
        self.ids, self.base = as_operands(ids, base)
        index = element_of(self.ids)
        has_no_type = isinstance(ids, Sequence) and not ids  # It is then stored as floats.
        if not (isinstance(index, ScalarType) and (index.is_integer or has_no_type)):
            raise TypeError(f"ids must be integers, not {index!r}")
        if not isinstance(ids, Operand) and np.asarray(ids).dtype.kind == "b":
            raise TypeError("ids must be integers, not booleans: numpy.flatnonzero gives a mask's")
        super().__init__(self.ids.size, element_of(self.base), home_of(self.ids, self.base))
        if not isinstance(ids, Operand):  # An array's may still change, and are checked when used.
            check_reachable(self, self.size)

    @func
    def _position(self, k: Id) -> Any:
        return self.ids[k]


def check_reachable(operand: Operand, count: int) -> None:
    """A kernel would find a permutation's bad id too, but only after it had stored other values."""
    if isinstance(operand, Permutation):
        check_ids(operand.ids, count, "ids", operand.base, "the permutation's base")


class ExtractComponent(WritableArray):
    """`base[k][component]`, over vectors. It is writable if `base` is."""

    def __init__(self, base: Values, component: int) -> None:
        [self.base] = as_operands(base)
        element = element_of(self.base)
        scalar, shape = parts_of(element)
        if len(shape) > 1:
            raise TypeError(f"ExtractComponent takes vectors, not {element!r}")
        self.component = as_integer(component, "the component")
        if not (shape and 0 <= self.component < shape[0]):
            raise ValueError(f"a value of {element!r} has no component {component}")
        super().__init__(self.base.size, scalar, home_of(self.base))

    def _store_targets(self) -> tuple[Any, ...]:
        return (self.base,)

    @func
    def _value(self, k: Id) -> Any:
        return self.base[k][self.component]

    @func
    def _store(self, k: Id, value: Val) -> None:
        self.base[k][self.component] = self.dtype(value)


class Transform(ImplicitArray):
    """`func(base[k])`, converted to `dtype`, for a `@tack.func`.

    `dtype` and `width` describe the results, and are by default those of `base`. For a function
    from vectors to scalars, give `width=0`.
    """

    def __init__(
        self, func: DeviceCallable, base: Values, dtype: Any = None, width: int | None = None
    ) -> None:
        self.func = as_device_function(func)
        [self.base] = as_operands(base)
        element = result_element(dtype, width, element_of(self.base))
        super().__init__(self.base.size, element, home_of(self.base))

    @func
    def _value(self, k: Id) -> Any:
        return self.dtype(self.func(self.base[k]))


class Cast(ImplicitArray):
    """`base[k]` with each component converted to i32, i64, u32, f32 or f64, as a kernel casts."""

    def __init__(self, base: Values, dtype: Any) -> None:
        if as_scalar_type(dtype) not in _CAST_TARGETS:
            raise TypeError(f"Cast converts to i32, i64, u32, f32 or f64, not to {dtype!r}")
        [self.base] = as_operands(base)
        element = result_element(dtype, None, element_of(self.base))
        super().__init__(self.base.size, element, home_of(self.base))

    @func
    def _value(self, k: Id) -> Any:
        return self.dtype(self.base[k])
