"""The native code that runs a launch: alone while that is quicker, and otherwise on all threads.

A job is dealt into one stretch per seat, so repeated launches find their data in the same
core's cache. Whoever finishes its own takes chunks from the others. The caller never waits for a
worker to wake: it closes the job when no chunk is left, and waits only for those inside.

Threads and locks are CPython's portable ones, which are in its stable ABI and need no GIL.
"""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tack.backends.cpu.interrupts import POLL_NS, as_caller, define_interrupts, join_as_worker
from tack.backends.cpu.shared_words import SHORT_NS, Cue, Pool, Schedule, Seat, Thread
from tack.codegen.llvm.context import LOCALS_ALIGNMENT, Context
from tack.codegen.llvm.handwritten.float_mode import reset_float_mode, restore_float_mode
from tack.codegen.llvm.handwritten.words import Function, Library, Variable, Word, WordLike
from tack.codegen.llvm.text import Operand

_SPIN_NS = 100_000  # Bridges the gap between the launches of a Python loop.
_SELFISH_NS = 25_000  # After this, a spinning thread offers its core to others.
_LONGEST_SPIN_NS = 1_000_000
_CHUNK_NS = 200_000  # A chunk quicker than this is followed by a larger one.
_CHUNK_GROWTH = 8
_CHUNKS_PER_STRETCH, _CHUNKS_PER_LONG_STRETCH = 16, 128
_FINE_CHUNK_NS = 10_000
_CHUNKS_WHILE_ALONE = 8
_LARGEST_BLIND_CHUNK = 2**16
_TUNER_NS = 100_000  # For each thread. A tuner's own few microseconds are lost in this.
_WAKE_MARGIN = 3  # Fanning out has to promise this many times its own cost.
_SHORT_LAUNCHES_PER_LOOK = 256  # A look at the clock takes longer than some of them.


def source() -> str:
    library = Library()
    library.define(now)
    define_interrupts(library)
    library.define(call_tuner)
    for helper in (await_change, wake, drain, work, start_workers, fan_out, run, complete, replay):
        library.define(helper)
    library.define(tack_cpu_launch, is_exported=True)
    return library.text


def _seat(pool: Word, number: WordLike) -> Word:
    return pool.at(Pool.SIZE).at(number * Seat.SIZE)


def now(f: Function) -> None:
    # On macOS, CLOCK_MONOTONIC counts whole microseconds, so a short launch would seem free.
    clock = getattr(time, "CLOCK_UPTIME_RAW", time.CLOCK_MONOTONIC)
    timespec = f.stack(2)
    f.call("clock_gettime", clock, timespec, returns="i32")
    f.give(timespec[0] * 1_000_000_000 + timespec[1])


def await_change(f: Function, thread: Word, seat: Word, watched: Word, value: Word) -> None:
    """Return when the watched word may differ from `value`: spin briefly, then sleep.

    The spin counts from the end of the job, as threads that slept through another's last chunk
    would be late for the next job. The system may also wake two on one core, where one that spun
    without yielding would hold up the other, and so send all the rest to sleep again.
    """
    started = f.call("now")
    deadline = f.variable(started + _SPIN_NS)
    with f.loop() as tired:
        with f.count(32):
            with f.when(watched.atomic_load(0).differs(value)):
                f.give(0)
            if platform.machine().lower() in ("x86_64", "amd64"):
                f.call("llvm.x86.sse2.pause", returns="void")
            elif platform.machine().lower() in ("aarch64", "arm64"):
                f.call("llvm.aarch64.isb", Operand("i32", "15"), returns="void")
        time = f.call("now")
        with f.when(time > started + _SELFISH_NS):
            f.call("sched_yield", returns="i32")
            with f.when(seat[Seat.POOL].atomic_load(Pool.IS_TAKEN)):
                deadline.value = f.min(time + _SPIN_NS, started + _LONGEST_SPIN_NS)
        f.require(time < deadline.value, tired)
    seat.atomic("xchg", Seat.IS_ASLEEP, 1)
    # If a waker clears the flag before we can, its release is coming and has to be consumed.
    with (
        f.when(watched.atomic_load(0).differs(value)),
        f.when(seat.atomic("xchg", Seat.IS_ASLEEP, 0)),
    ):
        f.give(0)
    # A caller goes on handling signals, and once one has raised it stops the workers.
    microseconds = f.select(thread[Thread.STATE], POLL_NS // 1000, -1)
    with f.loop() as woken:
        is_woken = f.call(
            "PyThread_acquire_lock_timed", seat[Seat.LOCK], microseconds, 0, returns="i32"
        )
        f.require(is_woken.equals(0), woken)
        with f.when(f.call("handle_signals", thread, f.call("now"))):
            pool = seat[Seat.POOL]
            with f.count(pool[Pool.SEATS], start=1) as number:
                f.call("nudge", _seat(pool, number).at(Seat.POST))


def wake(f: Function, seat: Word) -> None:
    with f.when(seat.atomic_load(Seat.IS_ASLEEP)), f.when(seat.atomic("xchg", Seat.IS_ASLEEP, 0)):
        f.call("PyThread_release_lock", seat[Seat.LOCK], returns="void")


def _adapt(f: Function, chunk: Variable, elapsed: Word, smallest: Word, largest: Word) -> None:
    """Aim the next chunk at `_CHUNK_NS`. `smallest` is the grain."""
    with f.when(elapsed < _CHUNK_NS):
        is_last_step = chunk.value > largest // _CHUNK_GROWTH
        chunk.value = f.select(is_last_step, largest, chunk.value * _CHUNK_GROWTH)
    with f.when(elapsed > _CHUNK_NS * _CHUNK_GROWTH**2):
        chunk.value = (chunk.value // _CHUNK_GROWTH | smallest - 1) + 1


def _new_thread(f: Function) -> Word:
    thread = f.stack(Thread.SIZE)
    for field in range(Thread.SIZE):
        thread[field] = 0
    return thread


@contextmanager
def _own_memory(
    f: Function, schedule: Word, arguments: Word, pool: Word, thread: Word
) -> Iterator[None]:
    """This thread's large local arrays, and its copies of accumulators, which it merges at the end.

    A thread that gets no memory for the arrays skips what is inside.
    """
    nbytes = schedule[Schedule.LOCAL_BYTES]
    with f.block() as skipped:
        with f.when(nbytes):
            thread[Context.LOCALS] = f.call("aligned_alloc", LOCALS_ALIGNMENT, nbytes)
            f.require(thread[Context.LOCALS], skipped)
        for field in range(Context.COPIES, Context.LOCALS):
            thread[field] = 0
        with f.when(schedule[Schedule.OPEN]):
            f.call(schedule[Schedule.OPEN], arguments, thread, pool[Pool.SEATS], returns="void")
        yield
        with f.when(schedule[Schedule.MERGE]):
            f.call(schedule[Schedule.MERGE], arguments, thread, returns="void")
        with f.when(nbytes):
            f.call("free", thread[Context.LOCALS], returns="void")


def drain(f: Function, pool: Word, own: Word, thread: Word) -> None:
    """Run chunks from one's own stretch, then from the others. Gives the number of units run."""
    chunk, units, time = (
        f.variable(pool[Pool.FIRST_CHUNK]),
        f.variable(0),
        f.variable(f.call("now")),
    )
    seats, entry = pool[Pool.SEATS], pool[Pool.SCHEDULE][Schedule.ENTRY]
    with f.count(own + seats, start=own) as visit, f.loop() as emptied:
        seat = _seat(pool, f.select(visit < seats, visit, visit - seats))
        f.require(seat.atomic_load(Seat.NEXT) < seat[Seat.END], emptied)
        f.require(pool.atomic_load(Pool.IS_OPEN) >= 0, emptied)
        begin = seat.atomic("add", Seat.NEXT, chunk.value)
        f.require((begin < seat[Seat.END]) & (begin >= 0), emptied)
        size = f.min(chunk.value, seat[Seat.END] - begin)
        f.call("run_chunk", thread, entry, pool[Pool.ARGUMENTS], begin, begin + size)
        units.value += size
        finished = f.call("now")
        _adapt(f, chunk, finished - time.value, pool[Pool.GRAIN], pool[Pool.LARGEST_CHUNK])
        time.value = finished
        with f.when(thread[Thread.STATE]):
            f.call("handle_signals", thread, finished)
    f.give(units.value)


def work(f: Function, seat: Word) -> None:
    pool, thread = seat[Seat.POOL], _new_thread(f)
    thread[Thread.POOL] = pool
    join_as_worker(f, thread, seat.at(Seat.POST))
    reset_float_mode(f)  # A thread starts with the mode of the one that made it.
    with f.loop():
        job = pool.atomic_load(Pool.JOB)
        pool.atomic("add", Pool.INSIDE, 1)
        with (
            f.when(pool.atomic_load(Pool.IS_OPEN) > 0),
            _own_memory(f, pool[Pool.SCHEDULE], pool[Pool.ARGUMENTS], pool, thread),
        ):
            f.call("drain", pool, seat[Seat.NUMBER], thread)
        pool.atomic("add", Pool.INSIDE, -1)
        f.call("wake", _seat(pool, 0))
        f.call("await_change", thread, seat, pool.at(Pool.JOB), job)


def start_workers(f: Function, pool: Word) -> None:
    """If the system refuses a thread, the others take over its stretches."""
    with f.count(pool[Pool.SEATS]) as number:
        seat = _seat(pool, number)
        seat[Seat.POOL], seat[Seat.NUMBER] = pool, number
        seat[Seat.LOCK] = f.call("PyThread_allocate_lock")
        f.call("PyThread_acquire_lock", seat[Seat.LOCK], 1, returns="i32")
        with f.when(number):
            f.call("PyThread_start_new_thread", f.address_of("work"), seat)
    pool[Pool.HAS_WORKERS] = 1


def _units_in(schedule: Word, nanoseconds: WordLike) -> Word:
    return schedule[Schedule.RATE] * nanoseconds >> 16


def _whole_grains(f: Function, schedule: Word, units: Word) -> Word:
    """Rounded up, to at least one grain. A grain is a power of two."""
    return (f.max(units, 1) - 1 | schedule[Schedule.GRAIN] - 1) + 1


def _first_chunk(f: Function, schedule: Word) -> Word:
    """Inner loops may run far longer than last time, so a launch with them starts small."""
    return _whole_grains(
        f, schedule, _units_in(schedule, _CHUNK_NS) * schedule[Schedule.IS_PREDICTABLE]
    )


def _bounded(f: Function, schedule: Word, units: Word) -> Word:
    """Cheap iterations may be followed by costly ones, unless the launch is predictable."""
    limit = f.select(schedule[Schedule.IS_PREDICTABLE], units, _LARGEST_BLIND_CHUNK)
    return _whole_grains(f, schedule, f.min(units, limit))


def _record_rate(f: Function, schedule: Word, units: Word, elapsed: Word) -> None:
    schedule[Schedule.RATE] = f.min((f.min(units, 2**46) << 16) // f.max(elapsed, 1), 2**30)
    can_be_short = schedule[Schedule.IS_PREDICTABLE] & schedule[Schedule.LOCAL_BYTES].equals(0)
    schedule[Schedule.SHORT] = _units_in(schedule, SHORT_NS) * can_be_short


def fan_out(f: Function, pool: Word, begin: Word, end: Word, caller: Word) -> None:
    """Returns when no chunk is left, though workers may still be inside."""
    schedule = pool[Pool.SCHEDULE]
    with f.when(pool[Pool.HAS_WORKERS].equals(0)):
        f.call("start_workers", pool)
    seats, dealt = pool[Pool.SEATS], f.variable(begin)
    stretch = _whole_grains(f, schedule, (end - begin - 1) // seats + 1)
    with f.count(seats) as number:
        _seat(pool, number)[Seat.NEXT] = dealt.value
        dealt.value += f.min(stretch, end - dealt.value)
        _seat(pool, number)[Seat.END] = dealt.value
    worthwhile = f.min(
        _units_in(schedule, SHORT_NS // 2) * schedule[Schedule.IS_PREDICTABLE], stretch
    )
    # The threads finish up to a chunk apart, so a long stretch is cut finer.
    share = f.min(stretch // _CHUNKS_PER_STRETCH, _units_in(schedule, _FINE_CHUNK_NS))
    share = f.max(share, stretch // _CHUNKS_PER_LONG_STRETCH)
    largest = _bounded(f, schedule, f.max(share, worthwhile))
    pool[Pool.GRAIN], pool[Pool.LARGEST_CHUNK] = schedule[Schedule.GRAIN], largest
    pool[Pool.FIRST_CHUNK] = f.min(_first_chunk(f, schedule), largest)

    published = f.call("now")
    pool.atomic("xchg", Pool.IS_OPEN, 1)
    pool.atomic("add", Pool.JOB, 1)
    with f.count(seats, start=1) as number:
        f.call("wake", _seat(pool, number))
    roused = f.call("now")
    pool[Pool.WAKE_NS] = (pool[Pool.WAKE_NS] * 3 + f.min(roused - published, _CHUNK_NS)) >> 2
    units = f.call("drain", pool, 0, caller)
    with f.when(units):
        _record_rate(f, schedule, units, f.call("now") - roused)
    pool.atomic("xchg", Pool.IS_OPEN, caller[Thread.HAS_FAILED] * -1)


def _await_workers(f: Function, pool: Word, caller: Word) -> None:
    with f.loop() as all_left:
        inside = pool.atomic_load(Pool.INSIDE)
        f.require(inside, all_left)
        f.call("await_change", caller, _seat(pool, 0), pool.at(Pool.INSIDE), inside)


def call_tuner(
    f: Function, tuner: Word, pool: Word, arguments: Word, count: Word, caller: Word
) -> None:
    f.call("PyEval_RestoreThread", caller[Thread.STATE], returns="void")
    words = f.call("PyTuple_New", 3)
    with f.when(words):
        for position, word in enumerate((pool, arguments, count)):
            number = f.call("PyLong_FromLongLong", word)
            f.call("PyTuple_SetItem", words, position, number, returns="i32")
        with f.when(f.call("PyErr_Occurred").equals(0)):
            f.call("Py_DecRef", f.call("PyObject_CallObject", tuner, words), returns="void")
        f.call("Py_DecRef", words, returns="void")
    caller[Thread.HAS_FAILED] = f.call("PyErr_Occurred").differs(0)
    caller[Thread.STATE] = f.call("PyEval_SaveThread")
    reset_float_mode(f)  # A signal handler may have changed it.


def run(
    f: Function, schedule: Word, pool: Word, arguments: Word, count: Word, caller: Word
) -> None:
    """Alone, until the rest looks long enough to share. Then it takes the pool."""
    tuner, begin = schedule.atomic_load(Schedule.TUNER), schedule[Schedule.BEGIN]
    with f.when(tuner), f.when(count > _units_in(schedule, _TUNER_NS) * pool[Pool.SEATS]):
        f.give(f.call("call_tuner", tuner, pool, arguments, count, caller))
    started = f.call("now")
    caller[Thread.NEXT_POLL] = started + POLL_NS
    threshold = pool[Pool.WAKE_NS] * _WAKE_MARGIN + SHORT_NS
    done, time = f.variable(begin), f.variable(started)
    chunk = f.variable(_first_chunk(f, schedule))
    is_measured = f.variable(schedule[Schedule.RATE] >= 0)
    largest = _bounded(f, schedule, (count - begin) // _CHUNKS_WHILE_ALONE)
    with f.loop() as finished:
        left = count - done.value
        is_long = is_measured.value & (left > _units_in(schedule, threshold))
        can_share = (pool[Pool.SEATS] > 1) & (left > schedule[Schedule.GRAIN])
        # While another Python thread has the pool, this one carries on alone.
        with f.when(is_long & can_share), f.when(pool.atomic("xchg", Pool.IS_TAKEN, 1).equals(0)):
            pool[Pool.SCHEDULE], pool[Pool.ARGUMENTS] = schedule, arguments
            caller[Thread.POOL] = pool
            f.call("fan_out", pool, done.value, count, caller)
            f.give(0)
        stop = done.value + f.min(chunk.value, left)
        f.call("run_chunk", caller, schedule[Schedule.ENTRY], arguments, done.value, stop)
        stopped = f.call("now")
        # The last chunk knows best what comes next, if it was long enough to time.
        is_telling = stopped - time.value > SHORT_NS
        since, before = (
            f.select(is_telling, time.value, started),
            f.select(is_telling, done.value, begin),
        )
        _record_rate(f, schedule, stop - before, stopped - since)
        _adapt(f, chunk, stopped - time.value, schedule[Schedule.GRAIN], largest)
        # A very short stretch says more about the call than about the iterations.
        done.value, time.value, is_measured.value = stop, stopped, stopped - started > SHORT_NS // 2
        with f.when(stop.equals(count) & (stopped - started > SHORT_NS)):
            # Awake workers cost little, so a run of such launches gives them another try.
            pool[Pool.WAKE_NS] -= pool[Pool.WAKE_NS] >> 4
        f.require(stop < count, finished)
        f.require(f.call("handle_signals", caller, stopped).equals(0), finished)


def complete(
    f: Function, schedule: Word, pool: Word, arguments: Word, count: Word, caller: Word
) -> None:
    """One whole launch, without the GIL. Gives 0 if there was no memory for it."""
    has_memory = f.variable(0)
    with _own_memory(f, schedule, arguments, pool, caller):
        has_memory.value = 1
        f.call("run", schedule, pool, arguments, count, caller)
    with f.when(caller[Thread.POOL]):
        _await_workers(f, pool, caller)
        pool.atomic("xchg", Pool.IS_TAKEN, 0)
    f.give(has_memory.value)


@contextmanager
def _without_gil(f: Function, caller: Word, pool: Word, may_be_long: Word) -> Iterator[Variable]:
    """Yields whether there was enough memory, for the code inside to set."""
    has_memory, mode = f.variable(1), reset_float_mode(f)
    with as_caller(f, caller, pool, may_be_long):
        caller[Thread.STATE] = f.call("PyEval_SaveThread")
        yield has_memory
    restore_float_mode(f, mode)
    f.call("PyEval_RestoreThread", caller[Thread.STATE], returns="void")
    with f.when(has_memory.value.equals(0)):
        f.call("PyErr_NoMemory")


def replay(f: Function, pool: Word, script: Word, rounds: Word) -> None:
    """Run a script so many times. A failed check stops it, and it then gives that fault record."""
    caller, failed = _new_thread(f), f.variable(0)
    # Each long launch puts the caller's own next poll off, so the script has one too.
    next_poll, patience = f.variable(f.call("now") + POLL_NS), f.variable(_SHORT_LAUNCHES_PER_LOOK)
    with (
        _without_gil(f, caller, pool, may_be_long=f.word(1)) as has_memory,
        f.block() as stopped,
        f.count(rounds),
        f.count(script[0]) as number,
    ):
        cue = script.at(number * len(Cue) + 1)
        schedule, own_pool, arguments, count, record = (cue[field] for field in Cue)
        with f.when(record):
            record[0] = 0
        is_short = count <= schedule[Schedule.SHORT]
        with f.when(is_short):
            f.call(schedule[Schedule.ENTRY], arguments, 0, count, caller, returns="void")
            patience.value -= 1
        with f.when(is_short.equals(0)):
            has_memory.value = f.call("complete", schedule, own_pool, arguments, count, caller)
            for field in (*range(Context.SIZE), Thread.POOL):  # As the next launch expects them.
                caller[field] = 0
            f.require(has_memory.value & caller[Thread.HAS_FAILED].equals(0), stopped)
            patience.value = 0
        with f.when(record), f.when(record[0]):
            failed.value = record
            f.jump(stopped)
        with f.when(patience.value <= 0):
            patience.value, time = _SHORT_LAUNCHES_PER_LOOK, f.call("now")
            caller[Thread.NEXT_POLL] = next_poll.value
            f.require(f.call("handle_signals", caller, time).equals(0), stopped)
            next_poll.value = caller[Thread.NEXT_POLL]
    f.give(failed.value)


def tack_cpu_launch(f: Function, schedule: Word, pool: Word, arguments: Word, count: Word) -> None:
    """Called with the GIL. Gives nonzero, with Python's exception set, if it did not finish.

    With no schedule it is `replay`, which has to be in this library to share its workers' signals.
    """
    with f.when(schedule.equals(0)):
        f.give(f.call("replay", pool, arguments, count))
    caller = _new_thread(f)
    with f.when(count <= schedule[Schedule.SHORT]):
        f.call(schedule[Schedule.ENTRY], arguments, 0, count, caller, returns="void")
        f.give(0)

    may_be_long = schedule[Schedule.IS_PREDICTABLE].equals(0) | (count > _LARGEST_BLIND_CHUNK)
    with _without_gil(f, caller, pool, may_be_long) as has_memory:
        has_memory.value = f.call("complete", schedule, pool, arguments, count, caller)
    f.give(f.call("PyErr_Occurred").differs(0))
