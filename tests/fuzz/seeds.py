"""From a seed to a case, by any generator."""

import importlib
import pkgutil
import random

from fuzz import families
from fuzz.case import Case
from fuzz.writing.generate import generate
from fuzz.writing.index_calls import choose_calls
from fuzz.writing.index_kernels import write_kernel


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


FAMILIES = {
    module.name: importlib.import_module(f"{families.__name__}.{module.name}").generate
    for module in pkgutil.iter_modules(families.__path__)
}


def _of_both(seed):
    return (generate_indexing if seed % 2 else generate)(seed)


def _of_all(seed):
    """Every third kernel is of one of the families."""
    turn, place = divmod(seed, 3)
    shaped = list(FAMILIES.values())
    return shaped[turn % len(shaped)](seed) if place == 0 else _of_both(seed)


GENERATORS = {
    "general": generate,
    "indices": generate_indexing,
    **FAMILIES,
    "both": _of_both,
    "all": _of_all,
}
