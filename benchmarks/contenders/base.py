"""What a contender provides, and how it is timed, inside its own process."""

import time
import timeit

import numpy as np

from benchmarks.problems import PROBLEMS

_BATCH_SECONDS = 0.05
_BATCHES = 3


class Contender:
    """By default, a kernel takes NumPy arrays and has finished when it returns."""

    def __init__(self, device):
        self.device = device

    def bind(self, problem, arguments):
        """The function that solves a problem, and the arguments to call it with."""
        raise NotImplementedError

    def upload(self, array, element_rank=0):
        """The last `element_rank` axes make one vector or matrix."""
        return array

    def download(self, array):
        return array

    def scalar(self, number):
        return number

    def synchronize(self):
        pass

    def solve(self, name, size):
        """Call a problem's kernel once. Gives the output, and the seconds that the call took."""
        problem = PROBLEMS[name]
        arguments = [
            self.upload(each, problem.elements.get(position, 0))
            if isinstance(each, np.ndarray)
            else self.scalar(each)
            for position, each in enumerate(problem.arguments(size))
        ]
        function, bound = self.bind(problem, arguments)
        # The call is spelled out, as in a program: unpacking would add to every contender's time.
        names = {f"argument_{number}": each for number, each in enumerate(bound)}
        self._timer = timeit.Timer(f"call({', '.join(names)})", globals={"call": function, **names})
        self._count = 1
        seconds = self._batch()
        return self.download(arguments[-1]), seconds

    def seconds_per_call(self):
        """For the problem last solved: the best of a few batches, each long enough to time."""
        samples = []
        while len(samples) < _BATCHES:
            if (seconds := self._batch()) < _BATCH_SECONDS:
                self._count *= 2
            else:
                samples.append(seconds / self._count)
        return min(samples)

    def calls_per_second(self, opens, seconds):
        """From a reading of `time.monotonic` on. The batches at either end count in part."""
        ends = [time.monotonic()]
        opens = max(opens, ends[0])  # A late start is not the kernel's time.
        while ends[-1] < opens + seconds:
            self._batch()
            ends.append(time.monotonic())
        before, after = np.interp([opens, opens + seconds], ends, range(len(ends)))
        return (after - before) * self._count / seconds

    def _batch(self):
        self.synchronize()
        started = time.perf_counter()
        self._timer.timeit(self._count)
        self.synchronize()
        return time.perf_counter() - started
