"""A device's in-order queue, kept short."""

import ctypes
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import pyopencl as cl

from tack.backends.gpu.faults import FaultWatch
from tack.backends.opencl.driver import checked, function_address
from tack.backends.opencl.records import QueueRecord

# Some drivers, PoCL for one, let a queue grow until memory runs out. So after each batch of this
# many commands, the host waits for the batch before it.
_BATCH = 128


class Commands:
    def __init__(self, queue: Any, handles: int) -> None:
        self.queue, self.faults = queue, FaultWatch()
        functions = map(function_address, ["clSetKernelArg", "clEnqueueNDRangeKernel", "clFlush"])
        words = queue.int_ptr, _BATCH, handles, *functions
        self.record = (ctypes.c_int64 * len(QueueRecord))(*words)
        os.register_at_fork(after_in_child=partial(self.record.__setitem__, QueueRecord.QUEUE, 0))
        self._last_batch: Event | None = None

    def submit(self, enqueue: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        """`enqueue` takes the queue first, as pyopencl's functions do."""
        if self.record[QueueRecord.CREDIT] <= 0:
            self.end_batch()
        self.record[QueueRecord.CREDIT] -= 1
        checked(enqueue, self.queue, *arguments, **options)
        checked(self.queue.flush)  # Or the driver may hold the command back until the next wait.

    def end_batch(self) -> None:
        earlier, self._last_batch = self._last_batch, Event(self.queue)
        if earlier is not None:
            earlier.wait()
        self.record[QueueRecord.CREDIT] = _BATCH

    def finish(self) -> None:
        checked(self.queue.finish)


class Event:
    """An event after the work queued so far. Waiting leaves the GIL free."""

    def __init__(self, queue: Any) -> None:
        self._event = checked(cl.enqueue_marker, queue)
        checked(queue.flush)

    def wait(self) -> None:
        checked(self._event.wait)
