"""The words that Python and the native launcher share."""

from enum import IntEnum


class ContextRecord(IntEnum):
    HANDLE = 0  # 0 in a forked child.
    SET_CURRENT = 1  # The addresses of cuCtxSetCurrent and cuLaunchKernel.
    LAUNCH = 2


class KernelRecord(IntEnum):
    FUNCTION = 0
    PARAMETERS = 1
    COUNTS_GROUPS = 2  # It has reductions, so its count is one of workgroups.
