"""Transfers between NumPy arrays and a device, through host memory that the driver has pinned.

In driver 25.05, appending a copy to or from ordinary memory waits for the whole queue, and so holds
up every thread that launches. This way the driver never sees such memory.
"""

import ctypes
import threading
from functools import partial

from tack.backends.gpu.pool import BlockPool
from tack.backends.level_zero import structures as types
from tack.backends.level_zero.loader import create, ze
from tack.backends.level_zero.queue import Marker, Queue
from tack.runtime.buffers import HostArray

PIECE_BYTES = 16 << 20
_ALIGNMENT = 64


class Uploader:
    """Fills one area of pinned memory while the device may still be reading from another."""

    def __init__(self, queue: Queue) -> None:
        self._queue, self._lock = queue, threading.RLock()
        self._area = self._other_area = 0  # Each is allocated when it is first needed.
        self._other_is_free: Marker | None = None
        self._used = PIECE_BYTES

    def upload(self, target: int, values: HostArray) -> None:
        for start, size in _pieces(values):
            with self._lock:
                staged = self._reserve(size)
                ctypes.memmove(staged, values.ctypes.data + start, size)
                self._queue.append(ze.zeCommandListAppendMemoryCopy, target + start, staged, size)

    def _reserve(self, size: int) -> int:
        if self._used + size > PIECE_BYTES:
            if self._other_is_free is not None:
                self._other_is_free.wait()
            area = self._other_area or allocate_pinned(self._queue, PIECE_BYTES)
            self._other_is_free = self._queue.marker() if self._area else None
            self._area, self._other_area, self._used = area, self._area, 0
        start = self._used
        self._used += size + -size % _ALIGNMENT
        return self._area + start


class Downloader:
    """Each reader has a block to itself, so it waits with no lock held."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        allocate = partial(allocate_pinned, queue)
        self._pool = BlockPool(allocate, queue.retire, queue.synchronize, limit=2 * PIECE_BYTES)

    def download(self, values: HostArray, source: int) -> None:
        block, block_size = self._pool.take(min(values.nbytes, PIECE_BYTES))
        try:
            for start, size in _pieces(values):
                self._queue.append(ze.zeCommandListAppendMemoryCopy, block, source + start, size)
                self._queue.synchronize()
                ctypes.memmove(values.ctypes.data + start, block, size)
        finally:
            self._pool.give_back(block, block_size)


def _pieces(values: HostArray) -> list[tuple[int, int]]:
    starts = range(0, values.nbytes, PIECE_BYTES)
    return [(start, min(values.nbytes - start, PIECE_BYTES)) for start in starts]


def allocate_pinned(queue: Queue, size: int) -> int:
    address = create(ze.zeMemAllocHost, queue.context, types.HostMemAllocDesc(), size, _ALIGNMENT)
    return queue.own(address, ze.zeMemFree, queue.context)
