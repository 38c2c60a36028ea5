"""Native worker threads. They hold no Python state, and never take the GIL."""

import ctypes
import functools
import os
import statistics
import time
from pathlib import Path
from string import Template
from typing import Any

from tack.backends.cpu.jit import jit
from tack.ir.types import u64
from tack.runtime.buffers import HostBuffer
from tack.runtime.variants import compiling

# The layout of %Pool and %Seat in workers.ll, in 64-bit words.
_POOL_WORDS, _SEAT_COUNT = 32, 5
_SEAT_WORDS, _SEAT_LOCK, _SEAT_POOL, _SEAT_NUMBER = 16, 9, 10, 11

_SPINS = 4_000  # About 0.1 ms: it bridges the gap between launches in a Python loop.
_CHUNKS_PER_THREAD = 16

_POINTER, _LONG = ctypes.c_void_p, ctypes.c_int64
_FanOut = ctypes.CFUNCTYPE(None, _POINTER, _POINTER, ctypes.c_char_p, _LONG, _LONG, _LONG, _LONG)


def _python_function(name: str, result: Any, *arguments: Any) -> Any:
    """CPython's portable threads and locks are part of its stable ABI, and need no GIL."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _keep_forever(value: object) -> None:
    """Workers outlive the interpreter's shutdown, and so must their code and memory."""
    _python_function("Py_IncRef", None, ctypes.py_object)(value)


@functools.cache
def _library() -> Any:
    relax = "@llvm.x86.sse2.pause()" if jit().is_x86 else "@llvm.aarch64.isb(i32 15)"
    template = Template(Path(__file__).with_suffix(".ll").read_text())
    text = template.substitute(relax=f"call void {relax}", spins=_SPINS)
    locks = ("PyThread_acquire_lock", "PyThread_release_lock")
    imports = {name: ctypes.cast(ctypes.pythonapi[name], _POINTER).value or 0 for name in locks}
    library = jit().load(text, ["tack_worker", "tack_fan_out", "tack_idle"], imports)
    _keep_forever((library, jit()))
    return library


class Workers:
    def __init__(self, threads: int) -> None:
        library = _library()
        self._fan_out = _FanOut(library["tack_fan_out"])
        self._threads = threads
        memory = HostBuffer.allocate(u64, (_POOL_WORDS + threads * _SEAT_WORDS,))
        _keep_forever(memory)
        self._pool, words = memory.address, memory.values
        words[:] = 0
        words[_SEAT_COUNT] = threads
        seats = range(_POOL_WORDS, len(words), _SEAT_WORDS)
        for number, seat in enumerate(seats):
            lock = _python_function("PyThread_allocate_lock", _POINTER)()
            _python_function("PyThread_acquire_lock", ctypes.c_int, _POINTER, ctypes.c_int)(lock, 1)
            words[seat + _SEAT_LOCK] = lock
            words[seat + _SEAT_POOL] = self._pool
            words[seat + _SEAT_NUMBER] = number
        # If the system refuses a thread, the others take over its stretches.
        start = _python_function("PyThread_start_new_thread", ctypes.c_ulong, _POINTER, _POINTER)
        for seat in seats[1:]:
            start(library["tack_worker"], self._pool + 8 * seat)
        self.cost_ns = self._measure(library["tack_idle"])

    def run(self, entry: int, arguments: bytes, begin: int, end: int, grain: int) -> None:
        """Run a launch's iterations on all threads, in chunks that are multiples of `grain`."""
        grains = -(-(end - begin) // (grain * self._threads))
        chunk = -(-grains // _CHUNKS_PER_THREAD) * grain
        self._fan_out(self._pool, entry, arguments, begin, end, grains * grain, chunk)

    def _measure(self, idle: int) -> float:
        """What a fan-out costs its caller when the workers have gone to sleep."""
        samples = []
        for _ in range(5):
            time.sleep(3e-4)
            started = time.perf_counter_ns()
            self.run(idle, b"", 0, self._threads * _CHUNKS_PER_THREAD, 1)
            samples.append(time.perf_counter_ns() - started)
        return statistics.median(samples)


_pools: dict[int, Workers] = {}
os.register_at_fork(after_in_child=_pools.clear)  # Threads do not survive a fork.


def workers(threads: int) -> Workers:
    """Devices with one thread count share one pool."""
    if threads not in _pools:
        with compiling():
            if threads not in _pools:
                _pools[threads] = Workers(threads)
    return _pools[threads]
