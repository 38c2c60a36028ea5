"""Transfers between NumPy arrays and a device, through host memory that the driver has pinned.

In driver 25.05, appending a copy to or from ordinary memory waits for the whole queue, and so holds
up every thread that launches. This way the driver never sees such memory.
"""

import ctypes
import threading
from functools import partial

from tack.backends.gpu.pool import BlockPool
from tack.backends.level_zero import structures as types
from tack.backends.level_zero.command_list import CommandList
from tack.backends.level_zero.loader import create, ze
from tack.runtime.backend import Marker
from tack.runtime.buffers import HostArray

PIECE_BYTES = 16 << 20
_ALIGNMENT = 64


class Uploader:
    """Fills one area of pinned memory while the device may still be reading from another."""

    def __init__(self, commands: CommandList) -> None:
        self._list, self._lock = commands, threading.RLock()
        self._area = self._other_area = 0  # Each is allocated when it is first needed.
        self._wait_for_other: Marker | None = None
        self._used = PIECE_BYTES

    def upload(self, target: int, values: HostArray) -> None:
        for start, size in _pieces(values):
            with self._lock:
                staged = self._reserve(size)
                ctypes.memmove(staged, values.ctypes.data + start, size)
                self._list.append(ze.zeCommandListAppendMemoryCopy, target + start, staged, size)

    def _reserve(self, size: int) -> int:
        if self._used + size > PIECE_BYTES:
            if self._wait_for_other is not None:
                self._wait_for_other()
            area = self._other_area or allocate_pinned(self._list, PIECE_BYTES)
            self._wait_for_other = self._list.marker() if self._area else None
            self._area, self._other_area, self._used = area, self._area, 0
        start = self._used
        self._used += size + -size % _ALIGNMENT
        return self._area + start


class Downloader:
    """Each reader has a block to itself, so it waits with no lock held."""

    def __init__(self, commands: CommandList) -> None:
        self._list = commands
        allocate = partial(allocate_pinned, commands)
        self._pool = BlockPool(allocate, commands.retire, commands.synchronize, 2 * PIECE_BYTES)

    def download(self, values: HostArray, source: int) -> None:
        block, block_size = self._pool.take(min(values.nbytes, PIECE_BYTES))
        try:
            for start, size in _pieces(values):
                self._list.append(ze.zeCommandListAppendMemoryCopy, block, source + start, size)
                self._list.synchronize()
                ctypes.memmove(values.ctypes.data + start, block, size)
        finally:
            self._pool.give_back(block, block_size)


def _pieces(values: HostArray) -> list[tuple[int, int]]:
    starts = range(0, values.nbytes, PIECE_BYTES)
    return [(start, min(values.nbytes - start, PIECE_BYTES)) for start in starts]


def allocate_pinned(commands: CommandList, size: int) -> int:
    description = types.HostMemAllocDesc()
    address = create(ze.zeMemAllocHost, commands.context, description, size, _ALIGNMENT)
    return commands.own(address, ze.zeMemFree, commands.context)
