"""Many kernels to a compiler call: most of a small kernel's time is the compiler's start."""

import multiprocessing
import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from tack.runtime.system.locks import however_deep

BATCH_BYTES = 400_000
TIME_LIMIT = 900  # Seconds for one call.

# All that the emitter names: a number, and then perhaps a user's name, which changes nothing.
_NAME = re.compile(r"\b(v\d+|tack_\d+)(_\w*)?")


class Kernel(NamedTuple):
    origin: str
    source: str  # After the prelude.


class Refusal(NamedTuple):
    origin: str
    problem: str
    source: str


@dataclass
class Outcome:
    """For one target."""

    counts: Counter = field(default_factory=Counter)
    refusals: list[Refusal] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # Of CPU time, for each call.


def compile_all(entries, targets, *, jobs):
    """An `Outcome` for each target's name. Compilers run while later kernels are being emitted."""
    with ThreadPoolExecutor(jobs) as pool:
        queues = [_Queue(target, pool) for target in targets]
        for entry in entries:
            sources = {}  # Targets that differ in their options alone share the text.
            for queue in queues:
                queue.add(entry, sources)
        for queue in queues:
            queue.flush()
        return {queue.target.name: queue.finish() for queue in queues}


class _Queue:
    def __init__(self, target, pool):
        self.target, self._pool, self._outcome = target, pool, Outcome()
        self._seen, self._futures = set(), []
        self._waiting = {False: [], True: []}  # By `fast_math`.

    def add(self, entry, sources):
        target, counts, fast_math = self.target, self._outcome.counts, entry.program.fast_math
        if not entry.program.launches:
            return
        if not target.accepts(entry):
            counts["unsupported"] += 1
            return
        try:
            if target.emit not in sources:
                sources[target.emit] = _emit(target, entry.program)
        except Exception as error:
            self._outcome.refusals.append(Refusal(str(entry), f"no source: {error!r}", ""))
            return
        source, anonymous = sources[target.emit]
        if (anonymous, fast_math) in self._seen:
            counts["repeated"] += 1
            return
        self._seen.add((anonymous, fast_math))
        counts["distinct"] += 1
        waiting = self._waiting[fast_math]
        waiting.append(Kernel(str(entry), source))
        if sum(len(kernel.source) for kernel in waiting) > BATCH_BYTES:
            self._submit(fast_math)

    def _submit(self, fast_math):
        kernels, self._waiting[fast_math] = self._waiting[fast_math], []
        if kernels:
            self._futures.append(self._pool.submit(self._refusals, kernels, fast_math))

    def _refusals(self, kernels, fast_math):
        """Halves a refused batch down to one culprit: a fault can be in a thousand kernels."""
        target = self.target
        if len(kernels) == 1:
            source = target.prelude + kernels[0].source  # Exactly what the back end compiles.
        else:
            parts = [_NAME.sub(rf"k{k}_\g<0>", kernel.source) for k, kernel in enumerate(kernels)]
            source = target.prelude + "".join(parts)
        problem, seconds = _in_a_process(partial(target.compile, source, fast_math=fast_math))
        self._outcome.seconds.append(seconds)
        if problem is None:
            return []
        if len(kernels) == 1:
            return [Refusal(kernels[0].origin, problem, source)]
        middle = len(kernels) // 2
        return (
            self._refusals(kernels[:middle], fast_math)
            or self._refusals(kernels[middle:], fast_math)
            or [Refusal(f"a batch from {kernels[0].origin}", problem, source)]
        )

    def flush(self):
        for fast_math in (False, True):
            self._submit(fast_math)

    def finish(self):
        self._outcome.refusals += [each for future in self._futures for each in future.result()]
        return self._outcome


def _emit(target, program):
    source = however_deep(partial(target.emit, program))
    if not source.startswith(target.prelude):
        raise ValueError(f"the source does not start with the prelude of {target.name}")
    source = source.removeprefix(target.prelude)
    return source, _NAME.sub(r"\1", source)


def _in_a_process(work):
    """What went wrong or None, and the CPU time. Compilers crash, and two LLVMs can clash."""
    context = multiprocessing.get_context("forkserver")
    answers, sender = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(work, sender))
    process.start()
    sender.close()
    try:
        return answers.recv() if answers.poll(TIME_LIMIT) else ("it did not finish", TIME_LIMIT)
    except EOFError:
        process.join()
        return f"the compiler crashed, with status {process.exitcode}", 0
    finally:
        process.kill()
        process.join()
        answers.close()


def _answer(work, sender):
    problem = None
    try:
        work()
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
    sender.send((problem, sum(os.times()[:4])))
