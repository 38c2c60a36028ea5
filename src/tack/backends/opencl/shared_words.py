"""The words that Python and OpenCL's native launcher share."""

from enum import IntEnum

# OpenCL's memory objects have no addresses, so Tack makes some up: the object's place in a table
# of handles, and below that an offset of this many bits.
OFFSET_BITS = 40

# The launcher's own statuses. OpenCL's errors are negative.
FORKED, QUEUE_IS_LONG = 1, 2


class QueueRecord(IntEnum):
    QUEUE = 0  # 0 in a forked child.
    CREDIT = 1  # How many more commands may be queued before the next wait.
    HANDLES = 2  # The address of the table.
    SET_ARGUMENT = 3  # The addresses of clSetKernelArg, clEnqueueNDRangeKernel and clFlush.
    ENQUEUE = 4
    FLUSH = 5


class KernelRecord(IntEnum):
    KERNEL = 0
    COUNTS_GROUPS = 1  # Its count is one of workgroups, and not of iterations.
    IS_FIRST = 2  # Of its call's launches.
    ARGUMENTS = 3  # How many. Then for each its `Source`, its word's position and its size.


class Source(IntEnum):
    """What a kernel's argument takes from one of the launch's words."""

    WORD = 0
    MEMORY = 1  # The handle of the object at that address.
    OFFSET = 2
