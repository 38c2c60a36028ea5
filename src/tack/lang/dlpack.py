"""Sharing arrays with other libraries, through DLPack."""

from typing import Any

import numpy as np

from tack.lang.creation import DeviceLike, array as copied
from tack.lang.elements import DType, as_dtype, parts_of
from tack.lang.host_data import unmasked
from tack.lang.ndarray import Array
from tack.runtime.devices import get_default_device, resolve_device
from tack.runtime.dlpack.importing import ForeignTensor
from tack.runtime.dlpack.structures import VERSION
from tack.surface import showing

__all__ = ["array_to_dlpack", "dlpack_device", "dlpack_to_array"]
__dir__ = showing(__all__)


def from_dlpack(
    x: Any, *, device: DeviceLike = None, copy: bool = False, dtype: Any = None
) -> Array:
    """An array over the memory of a DLPack capsule, or of any object with `__dlpack__`.

    The array keeps that memory alive, and is read-only if the tensor is, or is broadcast. It goes
    on `device`, which must be able to address the memory; without one, on the default device if
    that can, and otherwise on the tensor's own. The tensor may have any strides.

    `copy=True` gives an independent array, on any device. Without `device`, a host tensor is
    copied to the default device, and a GPU's stays on its GPU.

    With a vector or matrix `dtype`, the tensor's last axes are the components. Nothing is
    converted, so they must have the tensor's own scalar type.
    """
    target = None if device is None else resolve_device(device)
    tensor = _offered(x)
    type = tensor.dtype if dtype is None else _matching(as_dtype(dtype), tensor)
    if not copy:
        return _wrapped(tensor, type, device=target)
    source = tensor.host_view() if tensor.is_on_host else _wrapped(tensor, type)
    return copied(source, type, device=target)


def _offered(source: Any) -> ForeignTensor:
    return ForeignTensor(unmasked(source) if isinstance(source, np.ndarray) else source)


def _matching(dtype: DType, tensor: ForeignTensor) -> DType:
    scalar, element_shape = parts_of(dtype)
    if scalar is not tensor.dtype:
        raise TypeError(
            f"the tensor holds {tensor.dtype.name}, so it cannot be read as {dtype!r}: "
            "convert it first, or use astype() afterwards"
        )
    if element_shape and tensor.shape[-len(element_shape) :] != element_shape:
        raise ValueError(
            f"a tensor of shape {tensor.shape} does not end in {element_shape}, for {dtype!r}"
        )
    return dtype


def dlpack_to_array(source: Any, writable: bool = True, device: DeviceLike = None) -> Array:
    """`from_dlpack` without a copy. `writable=False` makes the array read-only in any case."""
    tensor = _offered(source)
    return _wrapped(tensor, tensor.dtype, bool(writable), device)


def _wrapped(
    tensor: ForeignTensor, dtype: DType, writable: bool = True, device: DeviceLike = None
) -> Array:
    device = tensor.placement(get_default_device()) if device is None else resolve_device(device)
    memory = tensor.wrap(device)
    writable = writable and tensor.is_writable and not memory.repeats_scalars()
    scalars = Array(tensor.dtype, tensor.shape, memory, writable, device)
    return scalars._regrouped(parts_of(dtype)[1])


def array_to_dlpack(array: Array, versioned: bool = False) -> Any:
    """A capsule over the array's memory. A read-only array needs a versioned one."""
    return _checked(array).__dlpack__(max_version=VERSION if versioned else None)


def dlpack_device(array: Array) -> tuple[int, int]:
    """DLPack's device type and device number for the array's memory."""
    return _checked(array).__dlpack_device__()


def _checked(array: object) -> Array:
    if not isinstance(array, Array):
        raise TypeError(f"expected a Tack array, not {type(array).__name__}")
    return array
