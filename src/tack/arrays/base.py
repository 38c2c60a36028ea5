"""What all implicit arrays have in common."""

import math
from types import MethodType
from typing import Any

from tack.arrays.parameters import as_count
from tack.lang import array_kernels, reductions
from tack.lang.creation import empty
from tack.lang.elements import DType, parts_of
from tack.lang.func import DeviceCallable, Func, device_class, func
from tack.lang.internal import Device, HostArray, check_index, elements, i64, resolve_device
from tack.lang.ndarray import Array
from tack.lang.numpy_calls import called_by_numpy, handed_to_numpy
from tack.lang.roles import Id, Val, compiled_in
from tack.surface import public


class _Indexing(Func):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError("only kernels index an implicit array; in Python, index its .numpy()")


class _AlsoOnHost(Func):
    """A device method that is plain enough for Python to run too."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self._definition.function, instance)


@public("size", "shape", "dtype", "width", "device", "get", "numpy", "sum", "mean", "min", "max")
@device_class
class ImplicitArray:
    """A sequence of `size` values, each computed from its index by the subclass's `_value`.

    Kernels see only the attributes without an underscore, so that is where a subclass keeps its
    operands.
    """

    _value: DeviceCallable

    def __init__(self, size: int, element: DType, home: Device | None) -> None:
        """`home` is the device of the stored arrays within, and None if there are none."""
        self.size = as_count(size, "the size")
        self.shape = (self.size,)
        self.dtype, self._element_shape = parts_of(element)
        self._element, self._home = element, home

    @func
    def get(self, k: Id) -> Any:
        """Value `k`, which kernel code can also write as `a[k]`."""
        check_index(k, self.size)
        return self._value(k)

    @_Indexing
    def __getitem__(self, k: Id) -> Any:
        return self.get(k)

    @_AlsoOnHost
    def __len__(self) -> int:
        return self.size

    @property
    def width(self) -> int | None:
        """The number of components in one value, or None for scalars."""
        return math.prod(self._element_shape) if self._element_shape else None

    @property
    def device(self) -> Device:
        """Where its stored parts are. With none it runs anywhere, and this is the default."""
        return resolve_device(self._home)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(size={self.size}, dtype={self._element!r})"

    def _store_targets(self) -> "tuple[Array | ImplicitArray, ...]":
        """The operands that `__setitem__` stores into: none if there is no such method."""
        return ()

    # --- Reading on the host ---

    def numpy(self) -> HostArray:
        """The values in a new NumPy array, with their components as the last axes."""
        return self._materialized().numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("an implicit array converts to NumPy only by computing a copy")
        return handed_to_numpy(self.numpy(), dtype, copy)

    def _materialized(self) -> Array:
        result = self._scratch(self.size, self._element)
        array_kernels.copy(self, result, self.size, 0, 0)
        return result

    # --- Reductions over every component, which store none of the values ---

    @called_by_numpy
    def sum(self) -> float:
        """The sum: an exact `int` for integers. Floats add pairwise, in their own precision."""
        return reductions.total(self._runs(), self.dtype, self._scratch)

    @called_by_numpy
    def mean(self) -> float:
        """The sum over the number of components; NaN if there are none."""
        return self.sum() / (self.size * (self.width or 1)) if self.size else math.nan

    @called_by_numpy
    def min(self) -> float:
        """The least component: NaN if there is one, and -0.0 before 0.0."""
        return reductions.extremum("min", self._runs(), self.dtype, self._scratch)

    @called_by_numpy
    def max(self) -> float:
        """The greatest component: NaN if there is one, and 0.0 before -0.0."""
        return reductions.extremum("max", self._runs(), self.dtype, self._scratch)

    def _runs(self) -> list[Any]:
        return [Flattened(self) if self.width else self]

    def _scratch(self, size: int, element: DType) -> Array:
        return empty(size, element, device=self.device)


class WritableArray(ImplicitArray):
    """An implicit array that passes a store on to its operands, by the subclass's `_store`."""

    _store: DeviceCallable

    @func
    def __setitem__(self, k: Id, value: Val) -> None:
        check_index(k, self.size)
        if 0 <= i64(k) < self.size:  # A GPU's thread goes on after a failed check.
            self._store(k, value)


class Raveled(WritableArray):
    """A view's elements in row-major order, where no one stride steps through them."""

    def __init__(self, view: Array) -> None:
        super().__init__(view.size, view.dtype, view.device)
        self.view = view

    @func
    def _value(self, k: Id) -> Any:
        return elements(self.view)[k]

    @func
    def _store(self, k: Id, value: Val) -> None:
        elements(self.view)[k] = value

    def _store_targets(self) -> "tuple[Array, ...]":
        return (self.view,)


@device_class
class Flattened:
    """The components of an array of vectors or matrices, one after another."""

    width = compiled_in(1)
    sides: tuple[int, ...] = compiled_in((1,))

    def __init__(self, base: ImplicitArray) -> None:
        self.base = base
        self.sides = base._element_shape
        self.width = math.prod(self.sides)
        self.size = base.size * self.width

    @func
    def __getitem__(self, k: Id) -> Any:
        value, position = self.base[k // self.width], k % self.width
        if len(self.sides) == 1:
            return value[position]
        return value[position // self.sides[1], position % self.sides[1]]
