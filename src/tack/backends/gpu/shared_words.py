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
    BORROWER = 4  # The address of a `BorrowerRecord`, once a call has had another library's tensor.


class BorrowerRecord(IntEnum):
    OWN_STREAM = 0
    HAS_BORROWED = 1  # Whether any launch has gone to another stream.
    EVENT = 2
    GET_CURRENT = 3  # The addresses of the driver's `StreamFunctions`.
    IS_CAPTURING = 4
    RECORD_EVENT = 5
    AWAIT_EVENT = 6


class KernelRecord(IntEnum):
    FUNCTION = 0
    PARAMETERS = 1
    COUNTS_GROUPS = 2  # Its count is one of workgroups, and not of iterations.
