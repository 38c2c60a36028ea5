"""The words that Python and the native thread pool share. Gaps keep hot words apart."""

from enum import IntEnum

from tack.codegen.llvm.machine import MOST_COPIES

# A launch fans out, and gives up the GIL, only if it is expected to take longer than this.
SHORT_NS = 4_000


class Schedule(IntEnum):
    """One compiled launch. Its units are iterations, or groups if it has reductions."""

    ENTRY = 0
    GRAIN = 1  # Chunks are multiples of this.
    IS_PREDICTABLE = 2  # Its time per unit does not depend on the data.
    RATE = 3  # Units per 2**16 ns when it last ran; -1 before that.
    SHORT = 4  # Up to this many units are known to be over in no time.
    OPEN = 5  # The functions that make and merge a thread's copies, if it has accumulators.
    MERGE = 6
    NO_COPIES = 7  # Null pointers.
    SIZE = NO_COPIES + MOST_COPIES


class Pool(IntEnum):
    JOB = 0  # Counts jobs. Workers watch it.
    IS_OPEN = 1  # 1 while the job takes new workers, 0 after that, and -1 if it was interrupted.
    SCHEDULE = 2
    ARGUMENTS = 3
    FIRST_CHUNK = 4
    LARGEST_CHUNK = 5
    SEATS = 6
    HAS_WORKERS = 7
    GRAIN = 8
    INSIDE = 16  # The workers that are in the job.
    IS_TAKEN = 24  # By some Python thread.
    WAKE_NS = 25  # A running mean of what it costs to rouse the workers.
    SIZE = 32  # The seats follow.


class Seat(IntEnum):
    """Seat 0 is the calling thread's, and each worker has another."""

    NEXT = 0  # The part of this seat's stretch of the job that nobody has taken.
    END = 1
    IS_ASLEEP = 8
    LOCK = 9  # A CPython thread lock, used as a semaphore.
    POOL = 10
    NUMBER = 11
    SIZE = 16
