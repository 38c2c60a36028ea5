"""The fuzzer's kernels, against its oracle in CPython."""

import itertools

from fuzz.compare import compare
from fuzz.oracle.machine import predict
from fuzz.writing.generate import generate

COUNT = 12


def test_generated_kernels_give_the_oracles_bits():
    failures = (
        compare(case, predict(case), ["level_zero"]) for case, *_ in map(generate, range(2 * COUNT))
    )
    ran = (each for each in failures if "Level Zero has no atomics" not in str(each))
    assert list(itertools.islice(ran, COUNT)) == [None] * COUNT
