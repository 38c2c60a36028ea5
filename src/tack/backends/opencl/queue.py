"""A device's in-order queue, kept short."""

import ctypes
import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl as cl

from tack.backends.gpu.queue import GpuQueue, Mailbox
from tack.backends.opencl.driver import checked, fork_guard, function_address, status_error
from tack.backends.opencl.shared_words import QUEUE_IS_LONG, QueueRecord
from tack.runtime.backend import Marker
from tack.runtime.buffers import HostArray
from tack.runtime.system.cpython import keep_forever
from tack.runtime.system.locks import LateModule

if TYPE_CHECKING:
    from tack.backends.opencl import launcher
else:
    launcher = LateModule("tack.backends.opencl.launcher")

# Some drivers, PoCL for one, let a queue grow until memory runs out. So after each batch of this
# many commands, the host waits for the batch before it.
_BATCH = 128
_STAGED_BYTES = 2**20  # A larger upload would rather wait for the queue than be copied twice.
_MOST_FILLED = 2**30  # NVIDIA's driver 580 never returns from a fill of over 2^31 single bytes.

# The queue, the buffer, whether to wait, the offset, the size, the target, and three for events.
_POINTER, _SIZE, _UINT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint32
_READ_BUFFER = ctypes.CFUNCTYPE(
    ctypes.c_int32, _POINTER, _POINTER, _UINT, _SIZE, _SIZE, _POINTER, _UINT, _POINTER, _POINTER
)


class OpenclQueue(GpuQueue):
    fork_guard = fork_guard
    fill_widths = (4, 8, 16, 32, 2, 1)
    launcher = "tack_opencl_launch", launcher

    def __init__(self, native: Any, handles: int) -> None:
        """`native` is pyopencl's queue, and `handles` is the address of the table of buffers."""
        super().__init__()
        self.native = native
        functions = map(function_address, ["clSetKernelArg", "clEnqueueNDRangeKernel", "clFlush"])
        words = native.int_ptr, _BATCH, handles, *functions
        self.record = (ctypes.c_int64 * len(QueueRecord))(*words)
        os.register_at_fork(after_in_child=partial(self.record.__setitem__, QueueRecord.QUEUE, 0))
        self._last_batch: Marker | None = None

    def submit(self, enqueue: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        """`enqueue` takes the queue first, as pyopencl's functions do."""
        if self.record[QueueRecord.CREDIT] <= 0:
            self.end_batch()
        self.record[QueueRecord.CREDIT] -= 1
        checked(enqueue, self.native, *arguments, **options)
        checked(self.native.flush)  # Or the driver may hold the command back until the next wait.

    def end_batch(self) -> None:
        earlier, self._last_batch = self._last_batch, self.mark()
        if earlier is not None:
            earlier()
        self.record[QueueRecord.CREDIT] = _BATCH

    def recover(self, status: int) -> None:
        fork_guard.check()
        if status != QUEUE_IS_LONG:
            raise status_error(status)
        self.end_batch()

    def download(self, values: HostArray, source: Any, start_byte: int) -> None:
        self.submit(cl.enqueue_copy, values, source.memory, src_offset=start_byte)

    def upload(self, target: Any, values: HostArray) -> None:
        if target.nbytes > _STAGED_BYTES:
            self.submit(cl.enqueue_copy, target.memory, values)
            return
        # The driver copies the values at once, and keeps its buffer until the queue has read it.
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        staged = checked(cl.Buffer, self.native.context, flags, hostbuf=values)
        self.submit(cl.enqueue_copy, target.memory, staged, byte_count=target.nbytes)

    def copy(self, target: Any, source: Any, start_byte: int) -> None:
        extent = {"byte_count": source.nbytes, "dst_offset": start_byte}
        self.submit(cl.enqueue_copy, target.memory, source.memory, **extent)

    def can_fill(self, target: Any, pattern: bytes) -> bool:
        return bool(target.nbytes <= _MOST_FILLED)

    def fill(self, target: Any, unit: bytes) -> None:
        pattern = np.frombuffer(unit, np.uint8)
        self.submit(cl.enqueue_fill_buffer, target.memory, pattern, 0, target.nbytes)

    def new_mailbox(self, allocate: Callable[[], Any]) -> Mailbox:
        """It reads without pyopencl, whose event would wait when dropped, and hold the GIL."""
        record = allocate()
        mirror = np.zeros(record.size, record.dtype.numpy_dtype)
        keep_forever(mirror)  # A read into it may outlast the device.
        read = _READ_BUFFER(function_address("clEnqueueReadBuffer"))
        handles = self.native.int_ptr, record.memory.int_ptr
        arguments = *handles, False, 0, mirror.nbytes, mirror.ctypes.data, 0, None, None

        def refresh() -> None:
            if status := checked(read, *arguments):
                raise status_error(status)

        return Mailbox(record, mirror, refresh)

    def mark(self) -> Marker:
        event = checked(cl.enqueue_marker, self.native)
        checked(self.native.flush)
        return partial(checked, event.wait)

    def finish(self) -> None:
        checked(self.native.finish)
