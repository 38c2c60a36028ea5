"""The memory of a view: some of a buffer's scalars, in any order."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from tack.frontend.signature import Striding
from tack.ir.types import ScalarType
from tack.runtime.buffers import DeviceBuffer, HostArray, HostBuffer
from tack.runtime.geometry import Geometry

_MOST_WORK = 10_000  # For NumPy's search for a shared element. Beyond it, one is taken to exist.


class Window(DeviceBuffer):
    """It stands for a view's buffer in a call. It spans from the lowest element to the highest.

    That span holds other arrays' elements too, so a window refuses every transfer. Its scalars may
    have another type than those of the whole buffer.
    """

    is_window = True

    def __init__(self, whole: DeviceBuffer, dtype: ScalarType, geometry: Geometry) -> None:
        self._whole, self.geometry = whole, geometry
        self.start, end = geometry.bounds()
        super().__init__(dtype, end - self.start)
        assert not whole.is_window and 0 <= self.start and end * dtype.itemsize <= whole.nbytes

    # The whole buffer can move or become shared at any time, so these are not copied from it.

    @property
    def whole(self) -> DeviceBuffer:
        return self._whole

    @property
    def address(self) -> int:  # type: ignore[override]
        return self._whole.address + self.start * self.dtype.itemsize

    @property
    def is_shared(self) -> bool:  # type: ignore[override]
        return self._whole.is_shared

    @property
    def is_borrowed(self) -> bool:  # type: ignore[override]
        return self._whole.is_borrowed

    @property
    def on_write(self) -> Callable[[], object] | None:  # type: ignore[override]
        return self._whole.on_write

    def synchronize(self) -> None:
        self._whole.synchronize()

    def share(self) -> None:
        self._whole.share()

    def note_view(self, array: Any) -> None:
        self._whole.note_view(array)

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise BufferError("a view is not one run of memory: use its .copy()")

    read_range = write = copy_from = fill_bytes = _refuse

    # --- In a call ---

    @property
    def _skipped(self) -> int:
        """How many of the whole buffer's scalars lie before a kernel's pointer."""
        return self.start if self._whole.has_inner_addresses else 0

    @property
    def pointer(self) -> int:
        return self._whole.address + self._skipped * self.dtype.itemsize

    def placement(self) -> tuple[int, ...]:
        """Its scalars in a call, as `signature` lays them down."""
        shape, strides, offset, _ = self.geometry
        if not self.size:
            return (0,) * (2 + len(shape))
        steps = [stride if n > 1 else 0 for n, stride in zip(shape, strides, strict=True)]
        return offset - self._skipped, self.start + self.size - self._skipped, *steps

    # --- Sharing scalars ---

    def overlaps(self, other: DeviceBuffer) -> bool:
        """By elements, so the even ones of an array are apart from the odd ones."""
        if not (self.size and other.size and self.spans_meet(other)):
            return False
        lowest = min(self.address, other.address)
        return _share([(window_on(b, (b.size,)), b.address - lowest) for b in (self, other)])

    @property
    def has_nested_strides(self) -> bool:
        return self.geometry.is_nested

    def repeats_scalars(self) -> bool:
        if self.has_nested_strides:
            return False
        # Two such elements differ first along some axis. Moving both keeps them together, so one
        # can be taken to have index 0 along that axis and all before it.
        for axis, extent in enumerate(self.geometry.shape):
            if extent > 1:
                cuts = [self.geometry.indexed([*[0] * axis, cut]) for cut in (0, slice(1, None))]
                first, rest = (Window(self._whole, self.dtype, each) for each in cuts)
                if first.overlaps(rest):
                    return True
        return False

    # --- On the host ---

    def spanned(self) -> DeviceBuffer:
        if not isinstance(self._whole, HostBuffer):
            self._refuse()
        start = self.start * self.dtype.itemsize
        raw = self._whole.values.reshape(-1).view(np.uint8)[start : start + self.nbytes]
        return HostBuffer(self.dtype, raw.view(self.dtype.numpy_dtype), self.address)

    def host_view(self) -> HostArray:
        """A NumPy view of host memory. It has one more axis, for the scalars of an element."""
        assert isinstance(self._whole, HostBuffer)
        return self._within(self._whole.values, 0)

    def downloaded(self) -> HostArray:
        """The same from any device, by way of a copy of the whole span."""
        unit, start = self._whole.dtype.itemsize, self.start * self.dtype.itemsize
        first, end = start // unit, -(-(start + self.nbytes) // unit)
        return self._within(self._whole.read_range(first, end - first), first * unit)

    def _within(self, memory: HostArray, skipped_bytes: int) -> HostArray:
        shape, strides, offset, width = self.geometry
        type, size = self.dtype.numpy_dtype, self.dtype.itemsize
        if not self.size:
            return np.empty((*shape, width), type)
        steps = [stride * size for stride in (*strides, 1)]
        return np.ndarray((*shape, width), type, memory, offset * size - skipped_bytes, steps)


def window_on(memory: DeviceBuffer, shape: tuple[int, ...], width: int = 1) -> Window:
    """A window stays as it is. A buffer with elements of this shape gets one on them all."""
    if isinstance(memory, Window):
        return memory
    return Window(memory, memory.dtype, Geometry.dense(shape, width))


def over_numpy(array: HostArray, dtype: ScalarType, subject: str) -> Window:
    """For an array that is not C-contiguous. Errors call it `subject`."""
    check_whole_strides(array, subject)
    geometry = from_lowest(array.shape, [stride // array.itemsize for stride in array.strides])
    rising = array[tuple([slice(None, None, -1 if s < 0 else 1) for s in array.strides])]
    span = np.lib.stride_tricks.as_strided(rising, (geometry.bounds()[1],), (array.itemsize,))
    return Window(HostBuffer(dtype, span), dtype, geometry)


def check_whole_strides(array: HostArray, subject: str) -> None:
    """A field of a packed record may lie at any distance from the next."""
    if any(s % array.itemsize for n, s in zip(array.shape, array.strides, strict=True) if n > 1):
        raise ValueError(
            f"{subject} has strides of {array.strides} bytes, which are not multiples of its item "
            f"size, {array.itemsize}: pass a copy, or make its record type with align=True"
        )


def from_lowest(shape: tuple[int, ...], strides: Sequence[int]) -> Geometry:
    """Of scalars in a buffer that starts with the lowest of them."""
    steps = tuple([stride if n > 1 else 0 for n, stride in zip(shape, strides, strict=True)])
    return Geometry(shape, steps, -Geometry(shape, steps).bounds()[0])


def striding_of(windows: Sequence[Window]) -> Striding:
    """What code may take for granted of all these. The native call path judges in the same way."""
    if all(not w.size or (w.geometry.is_dense and w.pointer == w.address) for w in windows):
        return Striding.DENSE
    shape, _, _, width = windows[0].geometry
    if not shape or shape[-1] == 1:
        return Striding.ROWS
    last = {window.geometry.strides[-1] for window in windows}
    return Striding.ROWS if last == {width} else Striding.REPEATS if last == {0} else Striding.ANY


def _share(placed: Sequence[tuple[Window, int]]) -> bool:
    """For two windows, each with the bytes before its span.

    NumPy solves the equation for arrays with these strides. Their addresses are made up, and it
    does not read them.
    """
    arrays = []
    for window, distance in placed:
        shape, strides, offset, width = window.geometry
        size = window.dtype.itemsize
        axes = [(n, stride * size) for n, stride in zip(shape, strides, strict=True) if n > 1]
        interface = {
            "version": 3,
            "data": (4096 + distance + (offset - window.start) * size, True),
            "typestr": f"|V{width * size}",
            "shape": tuple([n for n, _ in axes]),
            "strides": tuple([stride for _, stride in axes]),
        }
        arrays.append(np.asarray(SimpleNamespace(__array_interface__=interface)))
    try:
        return bool(np.shares_memory(arrays[0], arrays[1], _MOST_WORK))  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        return True
