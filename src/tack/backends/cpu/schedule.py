"""Whether a launch is worth spreading over threads, decided from its measured speed."""

import ctypes
from time import perf_counter_ns

from tack.backends.cpu.workers import workers

_Entry = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64)

# No pool pays for itself below this, so none is started to find out.
_LEAST_WORTHWHILE_NS = 10_000
# A launch fans out if it would take this many times the cost of fanning out.
_MARGIN = 3
# Threaded runs overstate a short launch's cost, so it is run alone this often to correct that.
_RECHECK_PERIOD = 64
_SLICE_GROWTH = 8


class Schedule:
    """One compiled launch, and what its past runs showed."""

    def __init__(self, address: int, grain: int, *, is_predictable: bool) -> None:
        """Chunks are multiples of `grain`. Without inner loops, a launch `is_predictable`."""
        self._address, self._entry = address, _Entry(address)
        self._grain, self._is_predictable = grain, is_predictable
        self._unit_ns: float | None = None
        self._threshold_ns: float = _LEAST_WORTHWHILE_NS
        self._long_runs = 0

    def run(self, arguments: bytes, count: int, threads: int) -> None:
        if threads == 1 or count <= self._grain:
            self._entry(arguments, 0, count)
            return
        expected = None if self._unit_ns is None else self._unit_ns * count
        if expected is not None and expected > self._threshold_ns:
            self._long_runs += 1
            is_marginal = expected < self._threshold_ns * threads
            if not (is_marginal and self._long_runs % _RECHECK_PERIOD == 0):
                self._fan_out(arguments, 0, count, threads)
                return
        # Start alone, in growing slices, and call for help once the rest looks long enough.
        # An inner loop's count may have changed since the last run, so that is no guide.
        is_trusted = expected is not None and self._is_predictable
        first = count if is_trusted else count // (threads * _SLICE_GROWTH**2)
        done, size = 0, max(-(-first // self._grain), 1) * self._grain
        while done < count:
            stop, started = min(done + size, count), perf_counter_ns()
            self._entry(arguments, done, stop)
            elapsed = perf_counter_ns() - started
            self._unit_ns = elapsed / (stop - done)
            done, size = stop, size * _SLICE_GROWTH
            # A slice that is too short says more about the call than about the iterations.
            is_measured = elapsed > _LEAST_WORTHWHILE_NS / 4
            if is_measured and self._unit_ns * (count - done) > self._threshold_ns:
                self._fan_out(arguments, done, count, threads)
                return

    def _fan_out(self, arguments: bytes, begin: int, end: int, threads: int) -> None:
        pool, started = workers(threads), perf_counter_ns()
        pool.run(self._address, arguments, begin, end, self._grain)
        self._unit_ns = (perf_counter_ns() - started) * threads / (end - begin)
        self._threshold_ns = max(_LEAST_WORTHWHILE_NS, _MARGIN * pool.cost_ns)
