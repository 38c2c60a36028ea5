"""Checks many seeds side by side, and shrinks those that fail."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from fuzz.case import Case
from fuzz.compare import Failure, engines_for
from fuzz.sandbox import Sandbox
from fuzz.seeds import GENERATORS
from fuzz.shrink import shrink


@dataclass(frozen=True)
class Finding:
    seed: int
    failure: Failure
    case: Case | None  # None if the generator itself failed.

    def __str__(self):
        return f"--- seed {self.seed}: {self.failure}\n{self.case}\n"


class Campaign:
    def __init__(
        self,
        generator="both",
        *,
        gpus=(),
        engines=None,
        fault=None,
        max_findings=5,
        shrink_seconds=60,
        on_check=None,
    ):
        """`on_check` is called after each seed, with its `Finding` or None.

        Without `engines`, each seed gets the `gpus` and some of the CPU's engines.
        """
        self._generator, self._gpus, self._engines = generator, gpus, engines
        self._fault, self._on_check = fault, on_check
        self._max_findings, self._shrink_seconds = max_findings, shrink_seconds
        self._lock, self._is_over = threading.Lock(), False
        self.checked, self.findings, self.tally = 0, [], Counter()

    def run(self, seeds, jobs=1):
        seeds = iter(seeds)
        with ThreadPoolExecutor(jobs) as pool:
            try:
                for worker in [pool.submit(self._work, seeds) for _ in range(jobs)]:
                    worker.result()
            finally:
                self._is_over = True  # So that Ctrl-C does not wait for the remaining seeds.
        return self.findings

    def _work(self, seeds):
        with Sandbox(self._fault) as sandbox:
            while not self._is_over and (seed := next(seeds, None)) is not None:
                engines = self._engines or engines_for(seed, self._gpus)
                failure = sandbox.check_seed(self._generator, seed, engines)
                with self._lock:  # One shrinks at a time, as the oracle is not thread-safe.
                    if self._is_over:
                        return
                    self.tally += sandbox.tally
                    finding = failure and self._shrunk(seed, failure, sandbox)
                    self.checked += 1
                    self.findings += filter(None, [finding])
                    self._is_over |= len(self.findings) >= self._max_findings
                    if self._on_check is not None:
                        self._on_check(finding)

    def _shrunk(self, seed, failure, sandbox):
        if failure.engine == "generator":
            return Finding(seed, failure, None)
        failures = [failure]

        def still_fails(case, expected):
            again = sandbox.check(case, expected, [failure.engine])
            if again is None or again.signature != failure.signature:
                return False
            failures.append(again)
            return True

        case = shrink(GENERATORS[self._generator](seed)[0], still_fails, self._shrink_seconds)
        return Finding(seed, failures[-1], case)
