"""What a call sees of Tack's own arrays and textures, whose classes are in `tack.lang`."""

import array as arrays
import itertools
import math

from tack.frontend import signature as specs
from tack.ir.types import ScalarType, i32
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.dispatch import Device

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

    def _summarize(self) -> None:
        # For the native call path: a number that stands for everything that a call checks,
        # where each buffer starts and ends, and the extents.
        buffers, itemsize = self._buffers, self._spec.element.itemsize
        states = tuple([(b.address % itemsize, b.is_shared) for b in buffers])
        facts = (self._spec, self._writable, states, self._device._backend.token)
        kind = _kinds.get(facts) or _kinds.setdefault(facts, next(_kind_numbers))
        ends = [end for b in buffers for end in (b.address, b.address + b.nbytes)]
        self._summary = arrays.array("Q", [kind, *ends, *self._shape]).tobytes()


class Proxy:
    """An argument that kernels see as a private device object."""

    _stand_in: object


def array_spec(
    element: ScalarType, element_shape: tuple[int, ...], shape: tuple[int, ...], is_soa: bool
) -> specs.ArraySpec:
    is_small = max((math.prod(shape + element_shape), *shape)) <= i32.highest
    return specs.ArraySpec(element, element_shape, len(shape), is_soa, is_small)
