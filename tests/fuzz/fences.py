"""Arrays that show when a kernel leaves them.

In the host's memory, one end lies against pages that cannot be touched, so a stray access kills the
process. The other end, and both in a GPU's memory, have canaries.
"""

import ctypes
import functools
import mmap

import numpy as np

import tack
from fuzz.scalars import TYPE_OF
from tack.backends.host import HostBackend
from tack.runtime.storage import Storage

WITHOUT_ADDRESSES = ("opencl", "metal")  # There, no array can start inside another.

_GUARD_BYTES, _ROOM_BYTES = 2**24, 2**20
_CANARIES = np.full(4096, 0xA5, np.uint8)


@functools.cache
def _room(number):
    """Bytes between two stretches of guard pages. Each number has its own."""
    whole = np.frombuffer(mmap.mmap(-1, _ROOM_BYTES + 2 * _GUARD_BYTES), np.uint8)
    for guard in (whole[:_GUARD_BYTES], whole[-_GUARD_BYTES:]):
        start, size = ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(guard.size)
        assert ctypes.CDLL(None).mprotect(start, size, 0) == 0
    return whole[_GUARD_BYTES:-_GUARD_BYTES]


class Fences:
    """For the arrays of one call. `side` is 0 or 1.

    On the host, it says which end meets the guard pages. On a GPU, it says whether the memory
    counts as shared with other code, in which case a launch waits instead of being queued.
    """

    def __init__(self, device, side):
        self._device, self._backend, self._side = device, device._backend, side
        self._canaries = []  # For each buffer, a function that reads those around it.

    def are_intact(self):
        return all((read() == _CANARIES[0]).all() for read in self._canaries)

    def array(self, data):
        values, scalar = data.values, getattr(tack, TYPE_OF[data.values.dtype])
        element = values.shape[-1:] if data.layout else ()
        if self._backend.name.startswith(WITHOUT_ADDRESSES):
            dtype = tack.vec(*element, scalar) if element else scalar
            return tack.array(values, dtype, layout=data.layout or "aos")
        parts = np.moveaxis(values, -1, 0) if data.layout == "soa" else [values]
        place = self._on_host if isinstance(self._backend, HostBackend) else self._on_gpu
        addresses = [place(np.frombuffer(part.tobytes(), np.uint8)) for part in parts]
        return self._over(addresses, scalar, values.shape[: values.ndim - len(element)], element)

    def view(self, array, offset, shape):
        """Of an array of scalars, from element `offset` on."""
        address = array._buffers[0].address + offset * array.dtype.itemsize
        return self._over([address], array.dtype, shape, ())

    def _over(self, addresses, scalar, shape, element):
        """No public function makes an array with a separate address for each component."""
        count = int(np.prod(shape + element)) // len(addresses)
        buffers = tuple(self._backend.wrap_ptr(each, scalar, (count,)) for each in addresses)
        for buffer in buffers:
            buffer.is_shared = bool(self._side)
        array, writable = object.__new__(tack.Array), (True,) * len(buffers)
        parts = scalar, element, shape, buffers, writable, self._device
        Storage.__init__(array, *parts, is_soa=len(buffers) > 1)
        return array

    def _on_host(self, raw):
        room, pad = _room(len(self._canaries)), len(_CANARIES)
        start = len(room) - len(raw) if self._side else 0
        canaries = room[start - pad : start] if self._side else room[len(raw) : len(raw) + pad]
        canaries[:], room[start : start + len(raw)] = _CANARIES, raw
        self._canaries.append(lambda: canaries)
        return room.ctypes.data + start

    def _on_gpu(self, raw):
        whole, pad = tack.array(np.concatenate([_CANARIES, raw, _CANARIES])), len(_CANARIES)
        self._canaries.append(lambda: np.delete(whole.numpy(), slice(pad, -pad)))
        return whole._buffers[0].address + pad
