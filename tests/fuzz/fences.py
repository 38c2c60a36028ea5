"""Arrays that show when a kernel leaves them.

In the host's memory, one end lies against pages that cannot be touched, so a stray access kills the
process. The other end, and both in a GPU's memory, have canaries.
"""

import ctypes
import functools
import mmap

import numpy as np

import tack
from fuzz.case import Data
from tack.backends.host import HostBackend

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


def array_at(address, shape, dtype, device, *, is_shared):
    buffer = tack.array_from_ptr(address, shape, dtype, device=device)._buffers[0]
    buffer.is_shared = is_shared
    return tack.Array(dtype, shape, buffer, device=device)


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
        values, scalar = data.values, tack.empty(0, data.values.dtype, device="cpu").dtype
        if data.layout == "soa":
            return tack.soa(*[self.array(Data(part)) for part in np.moveaxis(values, -1, 0)])
        dtype = tack.vec(values.shape[-1], scalar) if data.layout else scalar
        if self._backend.name.startswith(WITHOUT_ADDRESSES):
            return tack.array(values, dtype)
        place = self._on_host if isinstance(self._backend, HostBackend) else self._on_gpu
        address = place(np.frombuffer(values.tobytes(), np.uint8))
        shape = values.shape[:-1] if data.layout else values.shape
        return array_at(address, shape, dtype, self._device, is_shared=bool(self._side))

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
