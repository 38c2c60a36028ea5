"""The words that Python and the native thread pool share. Gaps keep hot words apart."""

from enum import IntEnum

from tack.codegen.llvm.context import Context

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
    LOCAL_BYTES = 7  # What each thread has to allocate for local arrays.
    BEGIN = 8  # The first unit to run. With any but 0, `SHORT` has to be 0.
    # A Python function of the pool, the arguments and the count, or null. It runs the launch in the
    # scheduler's place, unless `RATE` says that the launch is too short to be worth that.
    TUNER = 9
    SIZE = 10


class Cue(IntEnum):
    """One launch of a graph. A *script* is the number of its cues, and then those."""

    SCHEDULE = 0
    POOL = 1
    ARGUMENTS = 2
    COUNT = 3
    FAULT_RECORD = 4  # Null if the launch checks nothing.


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
    MAIN_POST = 32  # That of Python's main thread.
    LEASE = 35  # The ticks that the watchdog has left, or 0 if there is none.
    SIZE = 48  # The seats follow.


class Seat(IntEnum):
    """Seat 0 is the calling thread's, and each worker has another."""

    NEXT = 0  # The part of this seat's stretch of the job that nobody has taken.
    END = 1
    IS_ASLEEP = 8
    LOCK = 9  # A CPython thread lock, used as a semaphore.
    POOL = 10
    NUMBER = 11
    POST = 12  # A worker's.
    SIZE = 16


class Post(IntEnum):
    """Where others can see whether a thread is in kernel code."""

    CHUNK = 0  # The number of the chunk that it is in, or 0.
    CHUNKS = 1  # How many it has entered.
    IDENTITY = 2  # Its `pthread_t`.
    SIZE = 3


class Thread(IntEnum):
    """One thread's part in a launch. It starts with the `Context` that the kernel sees."""

    POOL = Context.SIZE  # Null unless the launch has become a job.
    STATE = Context.SIZE + 1  # Python's. Only a caller has one.
    NEXT_POLL = Context.SIZE + 2
    HAS_FAILED = Context.SIZE + 3  # A signal handler raised.
    ESCAPE = Context.SIZE + 4  # The `jmp_buf` that abandons the current chunk.
    POST = Context.SIZE + 5
    WATCHED_BY = Context.SIZE + 6  # The pool whose watchdog it needs, if any.
    UNWATCHED_POST = Context.SIZE + 7  # The post of a caller that needs none.
    SIZE = UNWATCHED_POST + Post.SIZE
