"""Stored arrays, implicit arrays and host data, behind one set of questions."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tack.arrays.base import ImplicitArray, Raveled
from tack.lang import host_data
from tack.lang.creation import array
from tack.lang.elements import DType, element_type, get_default_float, parts_of
from tack.lang.internal import Device, HostArray, ScalarType, f32, i32, integer_type_for, u64
from tack.lang.ndarray import Array

Operand: TypeAlias = Array | ImplicitArray
Values: TypeAlias = Operand | HostArray | Sequence[Any]


def size_of(values: Values) -> int:
    """The number of values. A stored array counts its elements over all dimensions."""
    return values.size if isinstance(values, Operand) else len(_host_values(values))


def width_of(values: Values) -> int | None:
    """The number of components in one value, or None for scalars."""
    _, shape = parts_of(element_of(values))
    return math.prod(shape) if shape else None


def dtype_of(values: Values) -> ScalarType:
    """The type of one component."""
    return values._spec.element if isinstance(values, Array) else parts_of(element_of(values))[0]


def materialize(values: Values) -> Array:
    """A stored array of the values. One that is stored already is returned as it is."""
    if isinstance(values, ImplicitArray):
        return values._materialized()
    return values if isinstance(values, Array) else _stored(values, None)


def to_host(values: Values) -> HostArray:
    """A new NumPy array with one axis for the values, and then any for their components."""
    if not isinstance(values, Operand):
        return _host_values(values).copy()
    return values.numpy().reshape(values.size, *parts_of(element_of(values))[1])


def element_of(values: Values) -> DType:
    """The type of one whole value."""
    if isinstance(values, Array):  # Unlike its `dtype`, these refuse an array of structs.
        return element_type(values._spec.element, values._spec.element_shape)
    if isinstance(values, ImplicitArray):
        return values._element
    data = _host_values(values)
    return element_type(host_data.infer_scalar(data), data.shape[1:])


def home_of(*operands: Operand) -> Device | None:
    """The device of the stored arrays among and within the operands, if there are any."""
    first = None
    for each in operands:
        home = each._device if isinstance(each, Array) else each._home
        if first is None:
            first = home
        elif home is not None and home._backend.memory_domain != first._backend.memory_domain:
            homes = {str(home) for home in map(home_of, operands) if home is not None}
            places = " and ".join(sorted(homes))
            raise ValueError(f"the arrays are on different devices, {places}: use .to_device()")
    return first


def flat(operand: Operand) -> Operand:
    """The same values along one axis, which is how the library's kernels index them."""
    if not isinstance(operand, Array):
        return operand
    is_flat = not operand._is_view or operand._can_reshape((operand.size,))
    return operand._flat() if is_flat else Raveled(operand)


def as_operands(*arguments: Values) -> list[Operand]:
    """Each with one axis. Host data is stored beside the others, or else on the default device."""
    home = home_of(*[each for each in arguments if isinstance(each, Operand)])
    return [flat(each) if isinstance(each, Operand) else _stored(each, home) for each in arguments]


def _stored(values: Values, device: Device | None) -> Array:
    data = _host_values(values)
    return array(data, element_type(host_data.infer_scalar(data), data.shape[1:]), device=device)


def default_scalar(data: Any) -> ScalarType:
    """The type that host data gets: at most the default float, or for integers at least i32."""
    values = np.asarray(data)
    if values.dtype.kind in "iub":
        lowest, highest = int(values.min(initial=0)), int(values.max(initial=0))
        return integer_type_for(lowest, highest) or i32
    # NumPy reads a list of integers as floats if some need a u64.
    is_u64 = isinstance(data, (list, tuple)) and host_data.infer_scalar(data) is u64
    is_narrow = values.dtype.kind == "f" and values.dtype.itemsize <= 4
    return u64 if is_u64 else f32 if is_narrow else get_default_float()


def _host_values(values: Any) -> HostArray:
    if not isinstance(values, (np.ndarray, Sequence)) or isinstance(values, (str, bytes)):
        raise TypeError(
            "expected a Tack array, an implicit array or a sequence of numbers, "
            f"not {type(values).__name__}"
        )
    data = host_data.to_host(values, default_scalar(values))
    if not 1 <= data.ndim <= 3:
        raise ValueError(f"host data lists scalars, vectors or matrices, not shape {data.shape}")
    return data
