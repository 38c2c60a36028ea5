"""Flat device memory."""

import ctypes
import functools
import math
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tack.ir.types import ScalarType
from tack.surface import public

HostArray = np.ndarray[Any, Any]

_SMALL_BYTES = 4096  # Python allocates and clears so few sooner than NumPy allocates them.
_address_of, _first_byte = ctypes.addressof, ctypes.c_char.from_buffer


@public("address", "host_address", "read_range", "fill_bytes", "synchronize", "share")
class DeviceBuffer(ABC):
    """A run of scalars in one device's memory. Transfers are ordered with the launches."""

    address: int  # As kernels see it.
    is_shared = False  # Code outside Tack can see the memory, so launches on it must not queue.
    is_borrowed = False  # It is shared, but for one call on its owner's stream, which may queue.
    is_pooled = False  # It is a plain allocation of the driver's, on loan from Tack's pool.
    is_window = False  # It is the memory of a view: see `windows`.
    has_inner_addresses = True  # A kernel can be given the address of any of its scalars.
    suits_launchers = True  # A native launcher can tell the memory from the address alone.
    owner: object = None  # Keeps the memory alive, where the buffer itself does not.
    on_write: Callable[[], object] | None = None  # See `report_writes`.
    # If the memory's owner can replace it: gives something that then differs.
    whereabouts: Callable[[], object] | None = None

    def __init__(self, dtype: ScalarType, size: int) -> None:
        self.dtype, self.size, self.nbytes = dtype, size, size * dtype.itemsize

    @property
    def must_be_awaited(self) -> bool:
        """Whether a launch on it has to finish before its call returns."""
        return self.is_shared and not self.is_borrowed

    @property
    def whole(self) -> "DeviceBuffer":
        """The buffer that has the memory, which a window does not."""
        return self

    @property
    def pointer(self) -> int:
        """The address from which a kernel counts positions."""
        return self.address

    def spanned(self) -> "DeviceBuffer":
        """All the scalars from `address` on, which for a window include those in its gaps."""
        return self

    @property
    def host_address(self) -> int:
        """The address for CPU code, which only host memory has."""
        raise RuntimeError("this buffer is in a GPU's memory, so the CPU cannot address it")

    @property
    def exported_address(self) -> int:
        """What a DLPack tensor has as its data."""
        return self.address

    @abstractmethod
    def read_range(self, start: int, count: int) -> HostArray:
        """A copy of `count` scalars, after every earlier launch has finished."""

    def read_into(self, values: HostArray) -> None:
        """Copy everything into a flat host array. A failed check is left for the next wait."""
        values[:] = self.read_range(0, self.size)

    @abstractmethod
    def write(self, values: HostArray) -> None:
        """Overwrite everything from a host array of this size and type, in C order."""

    @abstractmethod
    def copy_from(self, source: "DeviceBuffer", offset: int = 0) -> None:
        """Copy a whole buffer of this type and memory, not overlapping, to scalar `offset`."""

    @abstractmethod
    def fill_bytes(self, pattern: bytes) -> bool:
        """Repeat `pattern` throughout. False if that takes a kernel, and nothing was done."""

    def fill_unit(self, pattern: bytes) -> bytes | None:
        """What `fill_bytes` would repeat to give `pattern`, or None if that takes a kernel."""
        return pattern

    def synchronize(self) -> None:  # noqa: B027
        """Wait for the launches queued on this buffer's device."""

    def share(self) -> None:  # noqa: B027
        """Hand the memory outside Tack: wait for queued launches, and let no later one queue."""

    def note_view(self, array: Any) -> None:  # noqa: B027
        """Have `array._summarize()` called when the memory becomes shared."""

    def report_writes(self, on_write: Callable[[], object]) -> None:
        """Have `on_write` called before each write: by these methods, and by a kernel's call."""
        self.on_write = on_write
        # Set on the object, so that other buffers pay nothing. A strong reference would make a
        # cycle, which would keep the memory until the next collection.
        reference = weakref.ref(self)

        def write(method: Callable[..., object], *args: object, **kwargs: object) -> object:
            on_write()
            return method(reference(), *args, **kwargs)

        for name in ("write", "copy_from", "fill_bytes"):
            setattr(self, name, functools.partial(write, getattr(type(self), name)))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a buffer is an address in one process, and cannot be copied or pickled")

    def overlaps(self, other: "DeviceBuffer") -> bool:
        return other.overlaps(self) if other.is_window else self.spans_meet(other)

    @property
    def has_nested_strides(self) -> bool:
        """See `Geometry.is_nested`."""
        return True

    def repeats_scalars(self) -> bool:
        """Whether two of its elements share memory, as those of a broadcast array do."""
        return False

    def spans_meet(self, other: "DeviceBuffer") -> bool:
        return (
            self.address < other.address + other.nbytes
            and other.address < self.address + self.nbytes
        )


class _Reference(weakref.ref[Any]):
    """A plain weak reference compares its array with `==`, which is by element."""

    __slots__ = ()
    __eq__, __hash__ = object.__eq__, object.__hash__


class QueuedBuffer(DeviceBuffer):
    """The memory of a device whose launches may outlast their calls."""

    def __init__(self, dtype: ScalarType, size: int) -> None:
        super().__init__(dtype, size)
        self._views: set[_Reference] = set()

    def share(self) -> None:
        if not self.is_shared:
            self.is_shared = True
            for reference in self._views.copy():  # Other threads make and drop views.
                if (array := reference()) is not None:
                    array._summarize()
        self.synchronize()

    def note_view(self, array: Any) -> None:
        self._views.add(_Reference(array, self._views.discard))
        if self.is_shared:  # Perhaps by another thread, since the array last looked.
            array._summarize()


class HostBuffer(DeviceBuffer):
    """Host memory, owned by a C-contiguous NumPy array."""

    ALIGNMENT = 64  # A cache line, and the widest vector.

    def __init__(self, dtype: ScalarType, values: HostArray, address: int | None = None) -> None:
        """Asking NumPy for the `address` takes as long as the allocation, so pass a known one."""
        super().__init__(dtype, values.size)
        self.values = values
        self.address = values.ctypes.data if address is None else address

    @classmethod
    def allocate(cls, dtype: ScalarType, shape: tuple[int, ...]) -> "HostBuffer":
        """This is most of what an operator on a small array costs, so it skips the constructor."""
        self, size = object.__new__(cls), math.prod(shape)
        self.dtype, self.size, self.nbytes = dtype, size, size * dtype.itemsize
        padded = self.nbytes + cls.ALIGNMENT
        raw: Any = bytearray(padded) if padded < _SMALL_BYTES else np.empty(padded, np.uint8)
        address = _address_of(_first_byte(raw))
        start = -address % cls.ALIGNMENT
        self.values, self.address = np.ndarray(size, dtype.numpy_dtype, raw, start), address + start
        return self

    @property
    def host_address(self) -> int:
        return self.address

    def read_range(self, start: int, count: int) -> HostArray:
        return self.values.reshape(-1)[start : start + count].copy()

    def write(self, values: HostArray) -> None:
        if np.may_share_memory(self.values, values):
            values = values.copy()
        self.values.reshape(values.shape)[...] = values

    def copy_from(self, source: DeviceBuffer, offset: int = 0) -> None:
        assert isinstance(source, HostBuffer)
        self.values.reshape(-1)[offset : offset + source.size] = source.values.reshape(-1)

    def fill_bytes(self, pattern: bytes) -> bool:
        element = np.frombuffer(pattern, self.values.dtype)
        # NumPy is slow at repeating a short row, so repeat a long one.
        flat = self.values.reshape(-1)
        row = (
            np.tile(element, min(flat.size // len(element), 1024) or 1)
            if len(element) > 1
            else element
        )
        whole = flat.size - flat.size % len(row)
        flat[:whole].reshape(-1, len(row))[...] = row
        flat[whole:] = row[: flat.size - whole]
        return True
