"""What a call sees of Tack's own arrays and textures, whose classes are in `tack.lang`."""

import array as arrays
import functools
import itertools
import math
import struct
from collections.abc import Callable
from typing import Self

from tack.frontend import signature as specs
from tack.ir.types import ScalarType, i32
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.devices import Device

_kinds: dict[object, int] = {}
_kind_numbers = itertools.count(1)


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

    @classmethod
    def _over_new(
        cls,
        buffer: DeviceBuffer,
        element_shape: tuple[int, ...],
        shape: tuple[int, ...],
        device: Device,
    ) -> Self:
        """What the constructor gives for newly allocated memory, but sooner."""
        is_small = _is_small(buffer.size, shape)
        token, address = device._backend.token, buffer.address
        self = object.__new__(cls)
        self._shape, self._buffers, self._writable, self._device = shape, (buffer,), (True,), device
        self._spec, kind, pack = _when_new(buffer.dtype, element_shape, len(shape), is_small, token)
        self._summary = pack(kind, address, address + buffer.nbytes, *shape)
        buffer.note_view(self)
        return self

    def _summarize(self) -> None:
        # For the native call path: a number that stands for everything that a call checks,
        # where each buffer starts and ends, and the extents.
        buffers, itemsize = self._buffers, self._spec.element.itemsize
        states = tuple([(b.address % itemsize, b.is_shared, b.on_write is None) for b in buffers])
        kind = _kind_of(self._spec, self._writable, states, self._device._backend.token)
        ends = [end for b in buffers for end in (b.address, b.address + b.nbytes)]
        self._summary = arrays.array("Q", [kind, *ends, *self._shape]).tobytes()


def _kind_of(*facts: object) -> int:
    return _kinds.get(facts) or _kinds.setdefault(facts, next(_kind_numbers))


@functools.cache
def _when_new(
    element: ScalarType, element_shape: tuple[int, ...], rank: int, is_small: bool, token: int
) -> tuple[specs.ArraySpec, int, Callable[..., bytes]]:
    """The spec, the kind and the summary's packer, for writable, aligned and private memory."""
    spec = specs.ArraySpec(element, element_shape, rank, False, is_small)
    return (
        spec,
        _kind_of(spec, (True,), ((0, False, True),), token),
        struct.Struct(f"={3 + rank}Q").pack,
    )


class Proxy:
    """An argument that kernels see as a private device object."""

    _stand_in: object


def array_spec(
    element: ScalarType, element_shape: tuple[int, ...], shape: tuple[int, ...], is_soa: bool
) -> specs.ArraySpec:
    is_small = _is_small(math.prod(shape + element_shape), shape)
    return specs.ArraySpec(element, element_shape, len(shape), is_soa, is_small)


def _is_small(scalars: int, shape: tuple[int, ...]) -> bool:
    return (scalars or max(shape)) <= i32.highest  # An empty array may have a huge extent.
