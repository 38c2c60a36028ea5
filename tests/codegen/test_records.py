"""Neighbouring accesses made as one, without changing what any of them sees."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices.simd import REGISTER_BITS, calls, chosen_lanes, cpu, source, widths

import tack

COUNT = 37


@pytest.mark.parametrize("seed", range(36))
def test_loads_and_stores_in_any_order_match_cpython(load, seed):
    rng = random.Random(seed)
    width, dtype = rng.choice([2, 3, 4, 5, 9]), rng.choice([np.uint8, np.int32, np.int32, np.int64])
    base = f"{width} * {rng.choice(['i', 'order[i]'])}"
    lines = []
    for _ in range(4):
        target, read = rng.choice("ab"), rng.choice("ab")
        stored, loaded = (rng.sample(range(width), rng.choice([width, width - 1])) for _ in "sl")
        lines += [
            f"{target}[p + {to}] = {read}[{rng.choice('pppq')} + {of}] ^ {rng.randrange(99)}"
            for to, of in zip(stored, loaded, strict=False)
        ]
    text = "def kernel(order, a, b):\n    for i in range(len(order)):\n"
    text += f"        if order[i] % 7 < {rng.choice([5, 7])}:\n" if seed % 2 else "        if 1:\n"
    head = [f"p = {base}", f"q = {base} + order[0] - order[0]"]
    text += "".join(f"            {line}\n" for line in head + lines)
    function = load(text).kernel
    order = np.array(rng.sample(range(COUNT), COUNT), np.int32)
    for is_aliased in (False, True):
        expected = np.random.default_rng(seed).integers(0, 127, (2, COUNT * width)).astype(dtype)
        actual = expected.copy()
        function(order, expected[0], expected[int(not is_aliased)])

        with cpu(REGISTER_BITS[seed % 3]):
            tack.kernel(function)(order, actual[0], actual[int(not is_aliased)])

        assert_array_equal(actual, expected, text)


def test_a_gathered_vector_is_one_load_for_each_lane():
    @tack.kernel
    def lengths(points, ids, out):
        for i in range(len(out)):
            out[i] = tack.exp(points[ids[i]].norm())

    text = source(
        lengths, tack.zeros(8, tack.vec3(), device="cpu"), np.zeros(8, "i4"), np.zeros(8, "f4")
    )
    assert widths(text, "load").count(3) == 2 * chosen_lanes(text)  # With and without a mask.
    assert not calls(text, "gather")
