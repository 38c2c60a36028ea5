"""Sharing arrays with other libraries, through DLPack."""

from typing import Any

from tack.lang.creation import DeviceLike, array as copied
from tack.lang.ndarray import Array
from tack.runtime.dispatch import get_default_device, resolve_device
from tack.runtime.dlpack.importing import ForeignTensor
from tack.runtime.dlpack.structures import VERSION
from tack.surface import showing

__all__ = ["array_to_dlpack", "dlpack_device", "dlpack_to_array"]
__dir__ = showing(__all__)


def from_dlpack(x: Any, *, device: DeviceLike = None, copy: bool = False) -> Array:
    """An array over the memory of a DLPack capsule, or of any object with `__dlpack__`.

    The array keeps that memory alive, and is read-only if the tensor is. It goes on `device`, which
    must be able to address the memory; without one, on the default device if that can, and
    otherwise on the tensor's own.

    `copy=True` gives an independent array, on any device. Without `device`, a host tensor, which
    may have any strides, is copied to the default device, and a GPU's stays on its GPU.
    """
    if not copy:
        return dlpack_to_array(x, device=device)
    target = None if device is None else resolve_device(device)
    tensor = ForeignTensor(x)
    return copied(tensor.host_view() if tensor.is_on_host else _wrapped(tensor), device=target)


def dlpack_to_array(source: Any, writable: bool = True, device: DeviceLike = None) -> Array:
    """`from_dlpack` without a copy. `writable=False` makes the array read-only in any case."""
    return _wrapped(ForeignTensor(source), bool(writable), device)


def _wrapped(tensor: ForeignTensor, writable: bool = True, device: DeviceLike = None) -> Array:
    device = tensor.placement(get_default_device()) if device is None else resolve_device(device)
    buffer = tensor.wrap(device)
    return Array(tensor.dtype, tensor.shape, buffer, writable and tensor.is_writable, device)


def array_to_dlpack(array: Array, versioned: bool = False) -> Any:
    """A capsule over the array's memory. Only a versioned one can say that it is read-only."""
    return _checked(array).__dlpack__(max_version=VERSION if versioned else None)


def dlpack_device(array: Array) -> tuple[int, int]:
    """DLPack's device type and device number for the array's memory."""
    return _checked(array).__dlpack_device__()


def _checked(array: object) -> Array:
    if not isinstance(array, Array):
        raise TypeError(f"expected a Tack array, not {type(array).__name__}")
    return array
