"""The words that Python and the native launcher share, for CUDA and HIP, which launch alike."""

import ctypes
from enum import IntEnum
from typing import TypeAlias

Record: TypeAlias = "ctypes.Array[ctypes.c_int64]"


class QueueRecord(IntEnum):
    DEVICE = 0  # What makes the device current: CUDA's context, or HIP's number.
    SET_CURRENT = 1  # The addresses of cuCtxSetCurrent and cuLaunchKernel, or of HIP's two.
    LAUNCH = 2  # 0 in a forked child.
    STREAM = 3


class KernelRecord(IntEnum):
    FUNCTION = 0
    PARAMETERS = 1
    COUNTS_GROUPS = 2  # Its count is one of workgroups, and not of iterations.
