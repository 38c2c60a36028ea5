"""Large transfers between ordinary host memory and a CUDA or HIP device.

A GPU can only reach pinned memory, so a driver passes other memory through a pinned buffer, and
copies it on one thread. That thread is several times slower than the bus, and more so if it is
the first to touch the pages. Here several threads each take pieces through a pinned chunk of their
own, so some copy on the host while another has the bus.
"""

import contextlib
import ctypes
import os
import threading
from collections import deque
from collections.abc import Callable

import numpy as np

from tack.runtime.buffers import HostArray

CHUNK_BYTES = 2**22  # A whole number of huge pages, so that no two threads fault on the same one.
MOST_THREADS = 8
LEAST_BYTES = 2**25  # The driver's one thread keeps up with less, which stays in the caches.

# Takes some bytes of the host's array, those of a chunk, and how far into the array they start.
Move = Callable[[HostArray, HostArray, int], object]


class Stager:
    def __init__(self, allocate: Callable[[int], int], is_pinned: Callable[[int], bool]) -> None:
        """`allocate` gives pinned memory, which is kept for as long as the device is."""
        self._allocate, self._is_pinned = allocate, is_pinned
        has_affinity = hasattr(os, "sched_getaffinity")
        cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
        self._threads = min(cores, MOST_THREADS)
        # The chunks that no thread has, the last used last. None stands for one not yet allocated.
        self._idle: list[HostArray | None] = [None] * self._threads

    def serves(self, values: HostArray) -> bool:
        is_large = values.nbytes >= LEAST_BYTES and self._threads > 1
        return is_large and not self._is_pinned(values.ctypes.data)

    def upload(self, values: HostArray, send: Callable[[HostArray, int], object]) -> None:
        """`send` copies bytes to an offset on the device, and returns once it has read them."""

        def move(piece: HostArray, staged: HostArray, start: int) -> None:
            if staged is not piece:
                np.copyto(staged, piece)
            send(staged, start)

        self._in_pieces(values, move)

    def download(self, values: HostArray, fetch: Callable[[HostArray, int], object]) -> None:
        """`fetch` fills bytes from an offset on the device, and returns once they have come."""

        def move(piece: HostArray, staged: HostArray, start: int) -> None:
            fetch(staged, start)
            if staged is not piece:
                np.copyto(piece, staged)

        self._in_pieces(values, move)

    def _in_pieces(self, values: HostArray, move: Move) -> None:
        data = values.reshape(-1).view(np.uint8)
        starts = range(-(data.ctypes.data % CHUNK_BYTES), data.size, CHUNK_BYTES)
        pieces = deque((max(start, 0), start + CHUNK_BYTES) for start in starts)
        failures: list[BaseException] = []

        def work() -> None:
            chunk = self._take_chunk()
            try:
                while not failures and (piece := _next_of(pieces)):
                    part = data[slice(*piece)]
                    move(part, part if chunk is None else chunk[: part.size], piece[0])
            except BaseException as failure:  # Ctrl-C too has to stop the others.
                failures.append(failure)
            finally:
                if chunk is not None:
                    self._idle.append(chunk)

        helpers = []
        try:
            # A process may be out of threads, and one that is exiting can start none.
            with contextlib.suppress(RuntimeError):
                for _ in range(min(self._threads, len(pieces) // 2) - 1):
                    helper = threading.Thread(target=work, name="tack transfer")
                    helper.start()
                    helpers.append(helper)
            work()
        finally:
            pieces.clear()
            for helper in helpers:
                helper.join()
        if failures:
            raise failures.pop(0)

    def _take_chunk(self) -> HostArray | None:
        """None if other transfers have them all, or no more can be pinned. The driver copes."""
        try:
            chunk = self._idle.pop()
        except IndexError:
            return None
        if chunk is not None:
            return chunk
        try:
            address = self._allocate(CHUNK_BYTES)
        except (MemoryError, RuntimeError):
            self._idle.insert(0, None)
            return None
        return np.ctypeslib.as_array((ctypes.c_uint8 * CHUNK_BYTES).from_address(address))


def _next_of(pieces: deque[tuple[int, int]]) -> tuple[int, int] | None:
    try:
        return pieces.popleft()
    except IndexError:
        return None
