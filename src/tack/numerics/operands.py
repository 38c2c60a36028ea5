"""The operands of an operation on whole arrays, and the views of them that its kernels get."""

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tack.arrays.base import ImplicitArray
from tack.frontend.constants import ArrayConstant
from tack.ir.types import ScalarType
from tack.lang.creation import array, array_from_ptr
from tack.lang.elements import as_dtype, element_type, parts_of
from tack.lang.host_data import unmasked
from tack.lang.ndarray import Array, allocate
from tack.runtime.backend import HOST_MEMORY
from tack.runtime.buffers import HostArray
from tack.runtime.devices import Device, get_default_device
from tack.runtime.geometry import Geometry, merged_axes
from tack.runtime.recording import this_thread

Shape: TypeAlias = tuple[int, ...]

NUMBERS = (int, float, complex, np.number, np.bool_)
OPERANDS = (Array, *NUMBERS, np.ndarray, list, tuple, range, ImplicitArray, ArrayConstant)


def home_of(operands: Sequence[Any]) -> Device:
    """The device of the Tack arrays among them, or else the default one."""
    arrays = [each for each in operands if isinstance(each, Array)]
    for other in arrays[1:]:
        arrays[0]._check_same_device(other)
    return arrays[0]._device if arrays else get_default_device()


def as_operand(value: Any) -> Any:
    """A Tack array, a number, or a NumPy array with at least one axis."""
    if isinstance(value, (Array, *NUMBERS)):
        return value
    if isinstance(value, ImplicitArray):
        return value._materialized()
    values = unmasked(value)
    if values.dtype.kind not in "biufc":
        what = type(value).__name__ if values.dtype.kind == "O" else values.dtype
        raise TypeError(f"an operand is an array or a number, and cannot be made from {what}")
    return values if values.ndim else values[()]


def stored(values: HostArray, device: Device, element_shape: Shape = ()) -> Array:
    """For reading: host data as an array, whose last axes are broadcast to the components."""
    if values.shape[values.ndim - len(element_shape) :] != element_shape:
        try:
            shape = np.broadcast_shapes(values.shape, element_shape)
            if shape[len(shape) - len(element_shape) :] != element_shape:
                raise ValueError
        except ValueError:
            raise ValueError(
                f"the last axes of data of shape {values.shape} do not broadcast to elements of "
                f"shape {element_shape}: for a scalar to each element, pass a Tack array"
            ) from None
        values = np.broadcast_to(values, shape)
    dtype = element_type(parts_of(as_dtype(values.dtype))[0], element_shape)
    is_plain = values.flags.c_contiguous and values.flags.aligned and values.dtype.isnative
    if is_plain and device._backend.memory_domain == HOST_MEMORY and this_thread.recording is None:
        shape = values.shape[: values.ndim - len(element_shape)]
        return array_from_ptr(values, shape, dtype, device=device)
    return array(values, dtype, device=device)


def check_out(out: Any, shape: Shape, element_shape: Shape) -> None:
    if not isinstance(out, Array):
        raise TypeError(f"out must be a Tack array, not {type(out).__name__}")
    if not all(out._writable):
        raise ValueError("the output array is read-only; make a writable one with .copy()")
    if out._shape != shape:
        raise ValueError(f"the output has shape {out._shape}, but the result has shape {shape}")
    if out._spec.element_shape != element_shape:
        raise ValueError(
            f"the output has elements of shape {out._spec.element_shape}, "
            f"but the result has elements of shape {element_shape}"
        )


# --- Views ---


def is_dense(values: Array) -> bool:
    return not (values._spec.striding or values._spec.is_soa)


def new_scalars(shape: Shape, type: ScalarType, device: Device) -> Array:
    return allocate(shape, type, device, "aos")


def reshaped(values: Array, shape: Shape, element_shape: Shape = ()) -> Array:
    """All the scalars in order, under another shape. It copies only if no strides give that."""
    if values._shape == shape and values._spec.element_shape == element_shape:
        return values
    buffer = values._memory[0]
    is_own = not (buffer.is_window or buffer.is_shared or values._spec.is_soa or buffer.on_write)
    if is_own and values._writable[0] and not buffer.address % buffer.dtype.itemsize:
        return Array._over_new(buffer, element_shape, shape, values._device)
    if values._spec.element_shape == element_shape:
        return values.reshape(shape)
    return scalars_of(values).reshape(shape + element_shape)._regrouped(element_shape)


def scalars_of(values: Array) -> Array:
    """With an element's components as the last axes. An SoA array is copied."""
    if values._spec.is_soa:
        values = array(values, layout="aos")
    return values._regrouped(()) if values._spec.element_shape else values


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    if all(shape == shapes[0] for shape in shapes):
        return shapes[0]
    return _broadcast_shape(tuple(shapes))


@functools.lru_cache(256)
def _broadcast_shape(shapes: tuple[Shape, ...]) -> Shape:
    try:
        return tuple(np.broadcast_shapes(*shapes))
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None


def is_same(first: Array, second: Array) -> bool:
    """Whether they are the same elements in the same places."""
    return first._spec == second._spec and first._summary[8:] == second._summary[8:]


def collapsed(arrays: Sequence[Array], as_scalars: bool) -> list[Array]:
    """Each broadcast to the first, and all along the fewest axes, so that few kernels serve.

    With `as_scalars`, components count as elements if they pair up in the same way in all.
    """
    shape, sides = arrays[0]._shape, arrays[0]._spec.element_shape
    as_scalars &= all(a._spec.element_shape == sides and not a._spec.is_soa for a in arrays)
    if all(each._shape == shape and is_dense(each) for each in arrays):
        if as_scalars:
            return [reshaped(each, (math.prod(shape + sides),)) for each in arrays]
        return [reshaped(each, (math.prod(shape),), each._spec.element_shape) for each in arrays]
    if as_scalars and sides:
        arrays, shape = [scalars_of(each) for each in arrays], shape + sides
    places = iter(_merged(shape, *[_place(part) for each in arrays for part in each._parts()]))
    return [_viewed(each, [next(places) for _ in each._memory]) for each in arrays]


def collapsed_if_dense(arrays: Sequence[Array]) -> list[Array] | None:
    """As `collapsed`, but with an extent of 1 where one is broadcast, which is sooner than a view.

    It is None unless all are dense arrays of scalars.
    """
    if not all(is_dense(each) and not each._spec.element_shape for each in arrays):
        return None
    return list(map(reshaped, arrays, _merged_shapes(*[each._shape for each in arrays])))


@functools.lru_cache(256)
def _merged_shapes(*shapes: Shape) -> list[Shape]:
    places = merged_axes([Geometry.dense(each).broadcast(shapes[0]) for each in shapes])
    return [
        tuple([n if stride else 1 for n, stride in zip(each.shape, each.strides, strict=True)])
        for each in places
    ]


def _place(values: Array) -> Geometry:
    if values._is_view:
        return values._window().geometry
    return _dense_place(values._shape, math.prod(values._spec.element_shape))


_dense_place = functools.lru_cache(256)(Geometry.dense)


@functools.lru_cache(256)
def _merged(shape: Shape, *places: Geometry) -> list[tuple[Geometry, bool]]:
    """The first one's strides fall from axis to axis. Each comes with whether it is dense."""
    order = sorted(range(len(shape)), key=lambda axis: -abs(places[0].strides[axis]))
    merged = merged_axes([each.broadcast(shape).transposed(order) for each in places])
    return [(each, each.is_dense) for each in merged]


def _viewed(values: Array, places: Sequence[tuple[Geometry, bool]]) -> Array:
    if places[0][1] and not (values._is_view or values._spec.is_soa):
        return reshaped(values, places[0][0].shape, values._spec.element_shape)
    if not values._spec.is_soa:
        return values._view(places[0][0], values.dtype)
    remaining = iter(places)
    return values._viewed(lambda _: next(remaining)[0])
