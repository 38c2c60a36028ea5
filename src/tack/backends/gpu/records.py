"""The words that Python and the native launcher share, for CUDA and HIP, which launch alike."""

import ctypes
import os
from enum import IntEnum
from functools import partial
from typing import TypeAlias

from tack.runtime.plan import Step

Record: TypeAlias = "ctypes.Array[ctypes.c_int64]"


class ContextRecord(IntEnum):
    HANDLE = 0  # What makes the device current: CUDA's context, or HIP's number.
    SET_CURRENT = 1  # The addresses of cuCtxSetCurrent and cuLaunchKernel, or of HIP's two.
    LAUNCH = 2
    IS_USABLE = 3  # 0 in a forked child.


class KernelRecord(IntEnum):
    FUNCTION = 0
    PARAMETERS = 1
    COUNTS_GROUPS = 2  # Its count is one of workgroups, and not of iterations.


def context_record(handle: int, set_current: int, launch: int) -> Record:
    record = (ctypes.c_int64 * len(ContextRecord))(handle, set_current, launch, True)
    os.register_at_fork(after_in_child=partial(record.__setitem__, ContextRecord.IS_USABLE, 0))
    return record


def kernel_record(function: int, step: Step) -> Record:
    parameters = len(step.buffers) + len(step.params)
    return (ctypes.c_int64 * len(KernelRecord))(function, parameters, step.groups is not None)


def word_addresses(packed: bytes) -> "ctypes.Array[ctypes.c_void_p]":
    """A launch's arguments as the drivers take them. They are valid while `packed` lives."""
    base = ctypes.cast(ctypes.c_char_p(packed), ctypes.c_void_p).value or 0
    return (ctypes.c_void_p * (len(packed) // 8))(*range(base, base + len(packed), 8))
