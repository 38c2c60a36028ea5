"""The native code that lets Ctrl-C stop a launch, even in the middle of an iteration.

Only the main thread can run Python's signal handlers. It does so between chunks, and while it waits
for workers. If one chunk keeps it for long, a watchdog thread *nudges* it with a signal, and it
runs them from there. It then carries on, or, if a handler raised, abandons the chunk and nudges
the workers to abandon theirs. That is safe as kernel code holds no lock and owns no memory.

Kernels have no code for any of this. A test in their loops, even one between strips of many rounds,
made a sparse matrix-vector product 8% slower, and LLVM's work on most loops 10 to 40% longer.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from tack.backends.cpu.shared_words import Pool, Post, Thread
from tack.codegen.llvm.handwritten.float_mode import reset_float_mode
from tack.codegen.llvm.handwritten.nudges import NUDGE, accept_nudges
from tack.codegen.llvm.handwritten.words import Function, Library, Word

POLL_NS = 20_000_000  # How often the caller lets Python handle signals.
_TICK_US = 50_000  # The watchdog nudges when it sees one chunk at two ticks in a row.
_LEASE_TICKS = 10  # It ends after this many without a chunk, so an idle process has no watchdog.
_JUMP_BUFFER_WORDS = 64  # Room for a `jmp_buf`.
_KEY = "thread_key"  # To each thread's `Thread`, in CPython's thread-specific storage.


def define_interrupts(library: Library) -> None:
    """They call `now`, which the scheduler defines."""
    library.define_word(_KEY)
    library.declare("_setjmp", "i32", ["i64"], "returns_twice")
    for helper in (handle_signals, enter_chunk, on_nudge, nudge, watchdog, run_chunk):
        library.define(helper)


def handle_signals(f: Function, caller: Word, time: Word) -> None:
    """Now and then, run Python's signal handlers. Gives whether one has raised."""
    with f.when(time > caller[Thread.NEXT_POLL]):
        f.call("PyEval_RestoreThread", caller[Thread.STATE], returns="void")
        with f.when(f.call("PyErr_Occurred").equals(0)):  # A kernel's `print` may have raised.
            f.call("PyErr_CheckSignals", returns="i32")
        caller[Thread.HAS_FAILED] = f.call("PyErr_Occurred").differs(0)
        caller[Thread.STATE] = f.call("PyEval_SaveThread")
        reset_float_mode(f)  # A handler may have changed it.
        caller[Thread.NEXT_POLL] = f.call("now") + POLL_NS
        with f.when(caller[Thread.HAS_FAILED]), f.when(caller[Thread.POOL]):
            caller[Thread.POOL].atomic("xchg", Pool.IS_OPEN, -1)
    f.give(caller[Thread.HAS_FAILED])


def run_chunk(
    f: Function, thread: Word, kernel: Word, arguments: Word, begin: Word, end: Word
) -> None:
    escape = thread[Thread.ESCAPE] = f.stack(_JUMP_BUFFER_WORDS)
    with f.when(f.call("_setjmp", escape, returns="i32").equals(0)):
        f.call("enter_chunk", thread)
        f.call(kernel, arguments, begin, end, thread, returns="void")
        thread[Thread.POST].publish(Post.CHUNK, 0)


def enter_chunk(f: Function, thread: Word) -> None:
    """From here on, a nudge may abandon what this thread does."""
    post, pool = thread[Thread.POST], thread[Thread.WATCHED_BY]
    with f.when(pool), f.when(pool.atomic("xchg", Pool.LEASE, _LEASE_TICKS).equals(0)):
        is_refused = f.call("PyThread_start_new_thread", f.address_of("watchdog"), pool).equals(-1)
        with f.when(is_refused):
            pool.publish(Pool.LEASE, 0)
    post[Post.CHUNKS] += 1
    post.publish(Post.CHUNK, post[Post.CHUNKS])


def watchdog(f: Function, pool: Word) -> None:
    post, last_seen = pool.at(Pool.MAIN_POST), f.variable(0)
    with f.loop() as expired:
        f.call("usleep", _TICK_US, returns="i32")
        chunk = post.atomic_load(Post.CHUNK)
        with f.when(chunk):
            pool.publish(Pool.LEASE, _LEASE_TICKS)
            with f.when(chunk.equals(last_seen.value)):
                f.call("nudge", post)
        last_seen.value = chunk
        f.require(pool.atomic("add", Pool.LEASE, -1) > 1, expired)


def nudge(f: Function, post: Word) -> None:
    """A process in which no chunk takes long never gets the handler."""
    with f.when(post.atomic_load(Post.CHUNK)):
        f.call("signal", NUDGE, f.address_of("on_nudge"))
        f.call("pthread_kill", post[Post.IDENTITY], NUDGE, returns="i32")


def on_nudge(f: Function, number: Word) -> None:
    """The signal may come late, when the thread has left its chunk, or the launch."""
    thread = f.call("PyThread_tss_get", f.address_of(_KEY)[0])
    with f.block() as too_late:
        f.require(thread, too_late)
        f.require(thread[Thread.POST].atomic("xchg", Post.CHUNK, 0), too_late)
        accept_nudges(f)  # The system blocks them until this returns, which it may never do.
        with f.block() as carry_on:
            with f.when(thread[Thread.STATE]):
                f.require(f.call("handle_signals", thread, f.call("now")), carry_on)
            with f.when(thread[Thread.STATE].equals(0)):
                f.require(thread[Thread.POOL].atomic_load(Pool.IS_OPEN) < 0, carry_on)
            f.call("_longjmp", thread[Thread.ESCAPE], 1, returns="void")
        f.call("enter_chunk", thread)


def join_as_worker(f: Function, thread: Word, post: Word) -> None:
    thread[Thread.POST], post[Post.IDENTITY] = post, f.call("PyThread_get_thread_ident")
    f.call("PyThread_tss_set", f.address_of(_KEY)[0], thread, returns="i32")
    accept_nudges(f)


@contextmanager
def as_caller(f: Function, thread: Word, pool: Word, may_be_long: Word) -> Iterator[None]:
    """It starts with the GIL. Launches nest, as a signal handler or `print` may call a kernel."""
    key, main_post = f.address_of(_KEY), pool.at(Pool.MAIN_POST)
    with f.when(key[0].equals(0)):
        key[0] = f.call("PyThread_tss_alloc")
        f.call("PyThread_tss_create", key[0], returns="i32")
    is_main = f.call("PyThread_get_thread_ident").equals(main_post[Post.IDENTITY])
    post = f.select(is_main & may_be_long, main_post, thread.at(Thread.UNWATCHED_POST))
    thread[Thread.POST], thread[Thread.WATCHED_BY] = post, f.select(is_main & may_be_long, pool, 0)
    outer_thread, outer_chunk = f.call("PyThread_tss_get", key[0]), post[Post.CHUNK]
    post.publish(Post.CHUNK, 0)
    f.call("PyThread_tss_set", key[0], thread, returns="i32")
    yield
    f.call("PyThread_tss_set", key[0], outer_thread, returns="i32")
    post.publish(Post.CHUNK, outer_chunk)
