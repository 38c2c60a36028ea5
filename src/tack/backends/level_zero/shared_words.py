"""The words that Python and the native launcher share."""

from enum import IntEnum

CLOSED = -1  # The launcher's status if the queue is not open to it. No driver's is negative.


class QueueRecord(IntEnum):
    LIST = 0  # The command list, or 0 while the launcher must leave it alone.
    SET_ARGUMENT = 1  # The addresses of the loader's functions.
    BARRIER = 2
    LAUNCH = 3


class KernelRecord(IntEnum):
    """The size of each argument follows."""

    KERNEL = 0
    COUNTS_GROUPS = 1  # Its count is one of workgroups, and not of iterations.
    ARGUMENTS = 2
