"""From a seed to a case, by either generator."""

import random

from fuzz.case import Case
from fuzz.generate import generate
from fuzz.index_calls import choose_calls
from fuzz.index_kernels import write_kernel


def generate_indexing(seed):
    """A case that is all about indices, and the oracle's outcome for each of its calls."""
    rng = random.Random(f"indices {seed}")
    while True:
        source, parameters = write_kernel(rng)
        pairs = choose_calls(rng, source, parameters)
        # A kernel that always fails on several lines says little.
        if any(len({fault.line for fault in each.ledger.faults}) < 2 for _, each in pairs):
            calls, outcomes = zip(*pairs, strict=True)
            return Case(source, calls, is_hot=rng.random() < 0.3), list(outcomes)


GENERATORS = {
    "general": generate,
    "indices": generate_indexing,
    "both": lambda seed: (generate_indexing if seed % 2 else generate)(seed),
}
