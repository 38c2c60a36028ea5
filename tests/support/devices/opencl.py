"""For the tests of OpenCL, which run with `TACK_TEST_DEVICE=opencl`."""

import contextlib
import gc

import pytest

import tack
from support.engines import DEVICE
from tack.frontend.primitives import elements
from tack.runtime.dispatch import backend_of

if not DEVICE.startswith("opencl"):
    pytest.skip("needs TACK_TEST_DEVICE=opencl", allow_module_level=True)

import pyopencl as cl


@tack.kernel
def add(out, x, by):
    for i in range(out.size):
        elements(out)[i] = elements(x)[i] + by


@contextlib.contextmanager
def queue_held_up():
    """Nothing that is queued within the block runs until it ends, or until `release()`."""
    gc.collect()  # A driver may wait for the queue when earlier tests' garbage is freed.
    backend = backend_of(None)
    gate = cl.UserEvent(backend.context)
    cl.enqueue_barrier(backend.queue, wait_for=[gate])

    def release():
        if gate.command_execution_status != cl.command_execution_status.COMPLETE:
            gate.set_status(cl.command_execution_status.COMPLETE)

    try:
        yield release
    finally:
        release()
