"""How many vectors run side by side, and that results do not depend on it."""

import platform
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices.simd import (
    REGISTER_BITS,
    chosen_lanes,
    cpu,
    gives_vector_of,
    instructions,
    source,
    width_of,
)
from support.engines import DEVICE

import tack
from tack.runtime.jit import jit

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="concerns the CPU")

F32, I32, GRID = np.zeros(64, np.float32), np.zeros(64, np.int32), np.zeros((8, 40), np.float32)


def vectors(kernel, *arguments, bits=256):
    return chosen_lanes(source(kernel, *arguments, bits=bits)) * 32 // bits


def with_rounds(load, *lines, head="for i in range(len(x)):", tail="x[i] = a + b"):
    rounds = "".join(f"            {line}\n" for line in lines)
    return load(
        f"@tack.kernel\ndef run(x, y, n):\n    {head}\n        a, b = x[i], x[i] + 1\n"
        f"        for k in range(n):\n{rounds}        {tail}\n"
    ).run


@pytest.mark.parametrize("bits", [256, 512])
@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("a = 3.7 * a * (1 - a)", 4),
        ("a += y[k] * b", 4),
        ("a, b = b, a * b * b + 1", 4),
        ("a = tack.sin(a)", 4),
        ("a = b / (a * a * a * a + 1) + 1", 4),
        ("a += tack.sin(b + y[k])", 2),
        ("a += y[k] / tack.sqrt(b + y[k])", 1),
        ("a += y[int(b * k)] * y[int(b + k)]", 1),
    ],
)
def test_vectors_fill_the_waits_of_a_chain_through_the_rounds(load, bits, statement, expected):
    assert vectors(with_rounds(load, statement), F32, F32, 9, bits=bits) == expected


def test_a_chain_may_run_through_a_mask_or_a_local_array(load):
    steps = ["if tack.exp(a) < y[k]:", "    a += 1"]
    assert vectors(with_rounds(load, *steps), F32, F32, 9) == 4
    assert vectors(with_rounds(load, steps[0], "    b += 1"), F32, F32, 9) == 2

    @tack.kernel
    def ring(x, n):
        for i in range(len(x)):
            last = tack.local_array(tack.f32, 4)
            for k in range(4):
                last[k] = x[i]
            for k in range(n):
                last[(k + 1) % 4] = tack.exp(last[k % 4])
            x[i] = last[0]

    assert vectors(ring, F32, 9) == 4


def test_a_scatter_after_a_chain_does_not_narrow_it(load):
    chain = with_rounds(load, "a = 3.7 * a * (1 - a)", tail="y[int(b)] = a")
    assert vectors(chain, F32, F32, 9) == 4


@pytest.mark.parametrize(("count", "expected"), [(5, 1), (8, 1), (9, 2), (16, 2), (17, 4)])
def test_a_row_of_known_length_gets_no_vector_that_would_stay_empty(load, count, expected):
    chain = with_rounds(load, "a = 3.7 * a * (1 - a)", head=f"for i in range({count}):")
    assert vectors(chain, F32, F32, 9) == expected


def test_an_inner_loop_gets_two_vectors_at_most():
    @tack.kernel
    def product(a, b, out):
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                total = 0.0
                for k in range(len(b)):
                    total += a[k, j] * b[k, j]
                out[i, j] = total

    for bits in REGISTER_BITS:
        code = instructions(source(product, GRID, GRID, GRID, bits=bits))
        assert {width_of(each) for each in code if gives_vector_of(each, "float")} == {
            2 * bits // 32
        }


@tack.kernel
def wander(start, steps, visits, angles) -> int:
    total = 0
    for i in range(len(start)):
        h = start[i]
        for _ in range(steps):
            h = (h * h + 1) * h * h
        if h & 1:
            total += h & 255
            tack.atomic_add(visits, h >> 1 & 7, 1)
        angles[i] = tack.sin(1e9 * (h & 3))
    return total


@pytest.mark.parametrize("bits", REGISTER_BITS)
def test_four_vectors_compute_what_numpy_does(bits):
    assert vectors(wander, I32, 5, I32, F32, bits=bits) == 4
    for length in (1, 31, 33, 63, 64, 65, 200, 40_001):
        start = h = np.random.default_rng(length).integers(0, 2**31, length, np.int32)
        for _ in range(2):
            h = (h * h + 1) * h * h
        visits, angles = np.zeros(8, np.int32), np.zeros(length, np.float32)
        with cpu(bits, "auto"):
            total = wander(start, 2, visits, angles)
        odd = h[h & 1 == 1]
        assert total == (odd & 255).sum()
        assert_array_equal(visits, np.bincount(odd >> 1 & 7, minlength=8))
        np.testing.assert_allclose(angles, np.sin(np.float32(1e9) * (h & 3).astype("f")), 1e-6)


@pytest.mark.parametrize("bits", REGISTER_BITS)
@pytest.mark.parametrize("period", [16, 32, 33, 64, 128])
def test_a_period_may_be_shorter_than_four_vectors(load, bits, period):
    head = f"for i in range(len(x)):\n        c = y[(i + n) % {period}]"
    chain = with_rounds(load, "a = 3.7 * a * (1 - a)", head=head, tail="x[i] = a + c")
    assert vectors(chain, F32, F32, 9, bits=bits) == 4
    for shift in (0, 7):
        x, y = np.zeros(300, np.float32), np.arange(128, dtype=np.float32)
        with cpu(bits, "auto"):
            chain(x, y, shift)
        assert_array_equal(x, (np.arange(300) + shift) % period)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
def test_a_loop_spills_its_vectors_to_aligned_slots(load):
    names = [f"v{k}" for k in range(40)]
    everything = ", ".join(names)
    crowded = load(
        f"@tack.kernel\ndef run(x, n):\n    for i in range(len(x)):\n"
        f"        {everything} = {', '.join(f'x[i] + {k}' for k in range(40))}\n"
        f"        for k in range(n):\n"
        f"            {everything} = {', '.join(f'{v} * {v}' for v in names)}\n"
        f"        x[i] = {' + '.join(names)}\n"
    ).run
    text = source(crowded, F32, 9, bits=jit().machine.register_bits)
    assembly = jit()._target.emit_assembly(jit().optimize(text))
    assert set(re.findall(r"mov([au])ps\s+%[xyz]mm\d+, -?\d*\(%rsp\)", assembly)) == {"a"}
