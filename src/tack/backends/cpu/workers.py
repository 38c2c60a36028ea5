"""The Python side of the native thread pool."""

import ctypes
import functools
import os
import threading

import numpy as np

from tack.backends.cpu.shared_words import Pool, Post, Seat
from tack.ir.types import i64
from tack.runtime.buffers import HostBuffer
from tack.runtime.system.cpython import keep_forever

_POINTER = ctypes.c_void_p
# As a PYFUNCTYPE, it is entered with the GIL, and raises the exception that it leaves set.
Launcher = ctypes.PYFUNCTYPE(ctypes.c_int64, _POINTER, _POINTER, ctypes.c_char_p, ctypes.c_int64)


@functools.cache
def pool_address(threads: int) -> int:
    """Devices with one thread count share a pool. Its threads start with its first job."""
    memory = HostBuffer.allocate(i64, (Pool.SIZE + threads * Seat.SIZE,))
    keep_forever(memory)

    def reset() -> None:
        np.copyto(memory.values, 0)
        memory.values[Pool.SEATS] = threads
        memory.values[Pool.MAIN_POST + Post.IDENTITY] = threading.main_thread().ident

    reset()
    os.register_at_fork(after_in_child=reset)  # Threads do not survive a fork.
    return memory.address
