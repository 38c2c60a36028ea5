"""What a call sees of Tack's own arrays and textures, whose classes are in `tack.lang`."""

import functools
import itertools
import math
import struct
from collections.abc import Callable

from tack.frontend import signature as specs
from tack.ir.types import ScalarType, i32
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.dispatch import Device

_kinds: dict[object, int] = {}
_kind_numbers = itertools.count(1)
_interned_spec = functools.cache(specs.ArraySpec)  # A lookup is cheaper than a new named tuple.


class Storage:
    """The side of an array that a call sees."""

    __slots__ = ("__weakref__", "_buffers", "_device", "_shape", "_spec", "_summary", "_writable")

    def __init__(
        self,
        element: ScalarType,
        element_shape: tuple[int, ...],
        shape: tuple[int, ...],
        buffers: tuple[DeviceBuffer, ...],
        writable: tuple[bool, ...],
        device: Device,
        *,
        is_soa: bool,
    ) -> None:
        self._shape, self._buffers, self._writable, self._device = shape, buffers, writable, device
        self._spec = array_spec(element, element_shape, shape, is_soa)
        self._summarize()
        for buffer in buffers:
            buffer.note_view(self)

    def _summarize(self) -> None:
        # For the native call path: a number that stands for everything that a call checks,
        # where each buffer starts and ends, and the extents.
        itemsize = self._spec.element.itemsize
        facts: tuple[object, ...] = (self._spec, self._writable, self._device._backend.token)
        ends: tuple[int, ...] = ()
        for buffer in self._buffers:
            address = buffer.address
            facts += (address % itemsize, buffer.is_shared)
            ends += (address, address + buffer.nbytes)
        kind = _kinds.get(facts) or _kinds.setdefault(facts, next(_kind_numbers))
        words = (kind, *ends, *self._shape)
        self._summary = _packer(len(words))(*words)


@functools.cache
def _packer(words: int) -> Callable[..., bytes]:
    return struct.Struct(f"={words}Q").pack


class Proxy:
    """An argument that kernels see as a private device object."""

    _stand_in: object


def array_spec(
    element: ScalarType, element_shape: tuple[int, ...], shape: tuple[int, ...], is_soa: bool
) -> specs.ArraySpec:
    count = math.prod(shape + element_shape)
    is_small = (count or max(shape)) <= i32.highest  # Only with no elements can an extent be more.
    return _interned_spec(element, element_shape, len(shape), is_soa, is_small)
