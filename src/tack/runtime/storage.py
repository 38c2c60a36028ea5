"""What a call sees of Tack's own arrays and textures, whose classes are in `tack.lang`."""

import array as arrays
import functools
import itertools
import math
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

from tack.frontend import signature as specs
from tack.ir.types import ScalarType, i32
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.devices import Device
from tack.runtime.system.locks import LateModule

if TYPE_CHECKING:
    from tack.frontend.structs import StructType
    from tack.runtime import windows
else:
    windows = LateModule("tack.runtime.windows")

_kinds: dict[object, int] = {}
_kind_numbers = itertools.count(1)


class Storage:
    """The side of an array that a call sees.

    `_memory` has a buffer for each component array or, in a view, a window for each.
    """

    _tack_argument = True
    __slots__ = (
        "__weakref__",
        "_device",
        "_memory",
        "_scalars",
        "_shape",
        "_spec",
        "_summary",
        "_writable",
    )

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
        if is_soa and any(buffer.is_window for buffer in buffers):
            buffers = tuple([windows.window_on(buffer, shape) for buffer in buffers])
        self._shape, self._memory, self._writable, self._device = shape, buffers, writable, device
        self._spec, self._scalars = described(element, element_shape, shape, buffers, is_soa)
        self._summarize()
        for buffer in buffers:
            buffer.note_view(self)

    @property
    def _is_view(self) -> bool:
        return self._memory[0].is_window

    @property
    def _buffers(self) -> tuple[DeviceBuffer, ...]:
        """Each holds the elements in row-major order and nothing else, so a view has none."""
        if self._memory[0].is_window:
            raise BufferError("this takes an array with memory of its own: pass the view's .copy()")
        return self._memory

    def _overlaps(self, other: "Storage") -> bool:
        return any(a.overlaps(b) for a in self._memory for b in other._memory)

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
        self._shape = self._scalars = shape
        self._memory, self._writable, self._device = (buffer,), (True,), device
        self._spec, kind, pack = _when_new(buffer.dtype, element_shape, len(shape), is_small, token)
        self._summary = pack(kind, address, address + buffer.nbytes, *shape)
        buffer.note_view(self)
        return self

    def _summarize(self) -> None:
        # For the native call path: a number that stands for everything that a call checks,
        # where each buffer starts and ends, and the call's scalars.
        buffers = self._memory
        states = tuple(
            [(b.address % b.dtype.itemsize, b.is_shared, b.on_write is None) for b in buffers]
        )
        is_native = all(buffer.whole.suits_launchers for buffer in buffers)
        kind = _kind_of(self._spec, self._writable, states, is_native, self._device._backend.token)
        ends = [end for b in buffers for end in (b.address, b.address + b.nbytes)]
        self._summary = arrays.array("Q", [kind, *ends]).tobytes() + (
            arrays.array("q", self._scalars).tobytes()
        )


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
        _kind_of(spec, (True,), ((0, False, True),), True, token),
        struct.Struct(f"={3 + rank}Q").pack,
    )


class Reader(NamedTuple):
    """How a call gets a struct's scalars: floats as such, and all others as signed integers."""

    spec: specs.StructSpec
    unpacker: struct.Struct
    places: list[tuple[int, int]]  # The offset and the size of each, in bytes.


class StructValue:
    """The side of a struct's instance that a call sees.

    `_record` is a NumPy record with no dimensions. A word of memory follows it, so that the native
    call path can read a whole word at any scalar.
    """

    __slots__ = ("__weakref__", "_record")
    _record: HostArray
    _tack_struct: "ClassVar[StructType]"
    _tack_reader: ClassVar[Reader]


class Proxy:
    """An argument that kernels see as a private device object."""

    _tack_argument = True
    _stand_in: object


def described(
    element: ScalarType,
    element_shape: tuple[int, ...],
    shape: tuple[int, ...],
    memory: Sequence[DeviceBuffer],
    is_soa: bool = False,
) -> tuple[specs.ArraySpec, tuple[int, ...]]:
    """An array's part of a signature, and the scalars that it leaves open."""
    is_small = _is_small(math.prod(shape + element_shape), shape)
    striding, scalars = specs.Striding.DENSE, shape
    if memory[0].is_window:
        views = [windows.window_on(each, shape) for each in memory]
        if striding := windows.striding_of(views):
            placements = [each.placement() for each in views]
            is_small &= all(positions <= i32.highest for _, positions, *_ in placements)
            scalars = sum(placements, shape)
    return specs.ArraySpec(element, element_shape, len(shape), is_soa, is_small, striding), scalars


def _is_small(scalars: int, shape: tuple[int, ...]) -> bool:
    return (scalars or max(shape)) <= i32.highest  # An empty array may have a huge extent.
