"""Finding OpenCL's devices, and calling its drivers."""

import atexit
import contextlib
import ctypes
import functools
import os
import re
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

import pyopencl as cl

from tack.backends.gpu.forks import ForkGuard
from tack.runtime.system.cpython import keep_forever

_NO_DEVICE = (
    "OpenCL has no device here: install the OpenCL driver of your GPU, "
    "or PoCL for the CPU with `pip install 'pyopencl[pocl]'`"
)
_UNKNOWN_PROCESSOR = (
    "the driver's compiler is older than this processor. If that is PoCL's wheel, install a newer "
    "PoCL, such as conda-forge's, and set OCL_ICD_VENDORS to its etc/OpenCL/vendors"
)
_OUT_OF_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)

POCL_METHOD = "POCL_WORK_GROUP_METHOD"

fork_guard = ForkGuard("OpenCL")

_calls: list[None] = []  # One entry for each call that is under way, on any thread.
_queues: list[Any] = []
_holders: weakref.WeakSet[object] = weakref.WeakSet()
_is_exiting = threading.Event()


@atexit.register
def _let_work_finish() -> None:
    """Both waits poll, so that Ctrl-C can end them."""
    if not fork_guard.is_usable:
        return
    # Python ends a daemon thread by unwinding its stack, which aborts the process in pyopencl.
    _is_exiting.set()
    while _calls:
        time.sleep(0.001)
    # PoCL 3.0 compiles a kernel at its first launch, and crashes if the process exits meanwhile.
    for queue in _queues:
        with contextlib.suppress(cl.Error):  # A lost device has nothing left to finish.
            marker = cl.enqueue_marker(queue)
            queue.flush()
            while marker.command_execution_status > cl.command_execution_status.COMPLETE:
                time.sleep(0.001)


def keep_in_forks(holder: object) -> None:
    """A forked child never frees it. NVIDIA's driver would free the parent's objects too."""
    _holders.add(holder)


os.register_at_fork(after_in_child=lambda: keep_forever(list(_holders)))


def new_queue(context: Any) -> Any:
    """An in-order queue, whose work finishes before the process exits."""
    queue = checked(cl.CommandQueue, context)
    _queues.append(queue)
    return queue


def checked(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """pyopencl's exceptions derive from none of the built-in ones that they are named after."""
    fork_guard.check()
    _calls.append(None)
    try:
        if _is_exiting.is_set() and threading.current_thread() is not threading.main_thread():
            raise SystemExit  # This ends the thread, silently.
        return function(*arguments, **options)
    except cl.Error as error:
        # An error that pyopencl itself finds may have only a message.
        if not isinstance(error.what, str) and error.code in _OUT_OF_MEMORY:
            raise status_error(error.code) from error
        if "unknown target CPU 'generic'" in str(error):
            raise RuntimeError(_UNKNOWN_PROCESSOR) from error
        raise RuntimeError(str(error)) from error
    finally:
        _calls.pop()


def function_address(name: str) -> int:
    """The function that pyopencl calls: a preloaded library's, or that of the one it links to."""
    function = getattr(ctypes.CDLL(None), name, None) or getattr(ctypes.CDLL(cl._cl.__file__), name)
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def status_error(status: int) -> Exception:
    if status in _OUT_OF_MEMORY:
        return MemoryError("the OpenCL device is out of memory")
    return RuntimeError(f"a launch failed: {cl.status_code.to_string(status, 'status %d')}")


def devices() -> list[Any]:
    """Those of every platform, the GPUs first."""
    fork_guard.start()
    return _devices()


@functools.cache
def _devices() -> list[Any]:
    platforms = _listed(cl.get_platforms)
    os.environ.setdefault(POCL_METHOD, _pocl_method(platforms))
    found = [each for platform in platforms for each in _listed(platform.get_devices)]
    if not found:
        raise RuntimeError(_NO_DEVICE)
    return sorted(found, key=lambda device: not is_gpu(device))


def _pocl_method(platforms: list[Any]) -> str:
    """How it runs a workgroup, which no build option sets.

    By default 3.0 vectorizes, and some accesses under a condition go astray. With `loops` or
    `loopvec`, 7.1 gets barriers wrong. Only the later one has `cbs`.
    """
    versions = []
    for platform in platforms:
        with contextlib.suppress(cl.Error):
            versions += re.findall(r"PoCL (\d+)", platform.version)
    return "cbs" if any(int(version) >= 7 for version in versions) else "loops"


def _listed(query: Callable[[], list[Any]]) -> list[Any]:
    """An empty list is an error to OpenCL, and one broken driver must not hide the others."""
    try:
        return query()
    except cl.Error:
        return []


def is_gpu(device: Any) -> bool:
    return bool(device.type & cl.device_type.GPU)
