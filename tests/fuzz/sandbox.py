"""Runs cases in a child process, so that a crash or a hang is one more kind of failure."""

import gc
import multiprocessing
from collections import Counter

import tack.cache
from fuzz import faults
from fuzz.compare import Failure, compare
from fuzz.seeds import GENERATORS

_PATIENCE_SECONDS = 120


class Sandbox:
    """`fault` names one of `fuzz.faults` to plant in the child. `tally` is of the last check."""

    def __init__(self, fault=None):
        self._fault, self._process, self.tally = fault, None, Counter()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()

    def check_seed(self, generator, seed, engines):
        return self._ask((generator, seed), engines)

    def check(self, case, expected, engines):
        return self._ask((case, expected), engines)

    def _ask(self, job, engines):
        if self._process is None:
            # Spawned, since a forked child can use neither its parent's GPU nor its threads.
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, self._fault), daemon=True)
            self._process.start()
            theirs.close()
        stage, self.tally = "generator", Counter()
        try:
            self._pipe.send((job, engines))
            while self._pipe.poll(_PATIENCE_SECONDS):
                message = self._pipe.recv()
                if isinstance(message, str):
                    stage = message
                    continue
                failure, self.tally = message
                if failure is not None and "failed on" in failure.detail:
                    self._stop()  # A GPU that has faulted refuses all further work.
                return failure
        except (EOFError, ConnectionError):
            self._process.join()
            return Failure(stage, "crash", f"the process ended with status {self._stop()}")
        self._stop()
        return Failure(stage, "timeout", f"no answer in {_PATIENCE_SECONDS} seconds")

    def _stop(self):
        if (process := self._process) is None:
            return None
        self._process = None
        process.kill()
        process.join()
        self._pipe.close()
        return process.exitcode


def _serve(pipe, fault):
    """Answers each job with the name of every engine as it starts, then what it found."""
    tack.cache.configure(mode="off")
    if fault is not None:
        faults.FAULTS[fault]()
    gc.freeze()  # Otherwise each collection walks every imported module again.
    gc.set_threshold(50_000)
    while True:
        try:
            job, engines = pipe.recv()
        except EOFError:
            return
        case, expected = GENERATORS[job[0]](job[1]) if isinstance(job[0], str) else job
        tally = Counter()
        pipe.send((compare(case, expected, engines, pipe.send, tally), tally))
