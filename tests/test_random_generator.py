"""`random.Generator`, against NumPy's SFC64."""

import math

import numpy as np
import pytest

import tack
from tack import random


def reference(index, stream):
    bits = np.random.SFC64(0)
    state = np.array([index % 2**64, stream % 2**64, 0x9E3779B97F4A7C15, 1], np.uint64)
    bits.state = {**bits.state, "state": {"state": state}}
    bits.random_raw(12)
    return bits


def below(bits, span):
    """Lemire's method, in Python's integers."""
    while (product := int(bits.random_raw()) * span) % 2**64 < 2**64 % span:
        pass
    return product >> 64


@tack.func
def made(i, stream):
    return random.Generator(i - 3, stream=stream)


@tack.func
def skip(rng: random.Generator, count):
    for _ in range(count):
        if rng.bits() & tack.u64(1):
            return


@tack.kernel
def wander(stream, words, whole, unit):
    for i in range(len(words)):
        rng = made(i, stream)
        same = rng
        words[i, 0] = rng.bits()
        if i % 3:
            skip(same, i % 5)
        words[i, 1] = rng.bits() if i % 2 else tack.u64(0)
        whole[i, 0] = rng.integers(-2, i)
        whole[i, 1] = rng.integers(-(2**62), 2**62 + 2**61)  # It rejects a quarter of the words.
        whole[i, 2] = sum(rng.integers(0, 6) for _ in range(i % 4))
        unit[i] = rng.uniform()


@pytest.mark.parametrize("stream", [0, -(2**40)])
def test_draws_advance_it_in_functions_branches_and_loops(engine, stream):
    words, whole = tack.zeros((37, 2), tack.u64), tack.zeros((37, 3), tack.i64)
    unit = tack.zeros(37)
    wander(stream, words, whole, unit)
    for i, got in enumerate(zip(*[a.numpy().tolist() for a in (words, whole, unit)], strict=True)):
        bits = reference(i - 3, stream)
        first = bits.random_raw()
        any(bits.random_raw() & 1 for _ in range(i % 5 if i % 3 else 0))
        assert got[0] == [first, bits.random_raw() if i % 2 else 0]
        small, large = below(bits, i + 2) - 2, below(bits, 2**63 + 2**61) - 2**62
        assert got[1] == [small, large, sum(below(bits, 6) for _ in range(i % 4))]
        assert got[2] == (bits.random_raw() >> 40) / 2**24


@tack.kernel
def floats(out):
    for i in range(len(out)):
        rng = random.Generator(i, 5)
        out[i, 0], out[i, 1] = rng.uniform(), rng.uniform(-1, 3, dtype=tack.f32)
        out[i, 2], out[i, 3] = rng.normal(10, stddev=2), rng.exponential(3.0)
        out[i, 4], out[i, 5] = rng.direction2()
        out[i, 6], out[i, 7], out[i, 8] = rng.direction3()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_have_the_kernels_precision(engine, dtype):
    out = tack.array(np.zeros((35, 9), dtype))
    floats(out)
    u = np.array([np.random.Generator(reference(i, 5)).random(8) for i in range(35)]).T
    turn, z = math.tau * u, 2 * u[7] - 1
    ring, radius = np.sqrt(1 - z * z), np.sqrt(-2 * np.log(u[2] + 2**-53))
    expected = [u[0], 4 * np.floor(u[1] * 2**24) / 2**24 - 1, 10 + 2 * radius * np.cos(turn[3])]
    expected += [-3 * np.log(u[4] + 2**-53), np.cos(turn[5]), np.sin(turn[5])]
    expected += [ring * np.cos(turn[6]), ring * np.sin(turn[6]), z]
    np.testing.assert_allclose(out.numpy().T, expected, rtol=0, atol=60 * np.finfo(dtype).eps)
    if dtype is np.float64:
        assert out.numpy()[:, 0].tolist() == [random.np_generator(i, 5).random() for i in range(35)]


def test_each_bit_of_a_seed_flips_half_of_the_first_words(device):
    @tack.kernel
    def flips(out):
        for bit, i in tack.ndindex(128, out.shape[1]):
            index, stream = (1 << bit if bit < 64 else 0), (0 if bit < 64 else 1 << bit - 64)
            other = random.Generator(2 * i ^ index, stream)
            out[bit, i] = random.Generator(2 * i).bits() ^ other.bits()

    out = tack.zeros((128, 1024), tack.u64)
    flips(out)
    shares = np.unpackbits(out.numpy().view(np.uint8).reshape(128, -1, 64 // 8), axis=2).mean(1)
    assert np.abs(shares - 0.5).max() < 6.5 * 0.5 / math.sqrt(512)


def test_an_empty_range_raises(device):
    @tack.kernel
    def pick(counts):
        for i in range(len(counts)):
            counts[i] = random.Generator(i).integers(0, counts[i])

    counts = tack.array(np.array([3, 0, 2], np.int32))
    with pytest.raises(ValueError, match="no number to give"):
        pick(counts)
        counts.numpy()


def test_a_serial_kernel_keeps_one_across_its_loop(device):
    @tack.kernel(parallel=False)
    def fill(out):
        rng = random.Generator(7)
        for i in range(len(out)):
            out[i] = rng.bits()

    out = tack.zeros(70, tack.u64)
    fill(out)
    assert (out.numpy() == reference(7, 0).random_raw(70)).all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x[i] = outer.uniform()", "made outside the parallel loop"),
        ("x[i] = random.Generator(x[i]).uniform()", "must be integers"),
        ("x[i] = rng.integers(0, 2.5)", "must be integers"),
        ("x[i] = rng.uniform(dtype=tack.i32)", "must be a float type"),
        ("x[i] = rng.normal([0.0, 1.0]).x", "must be scalars"),
        ("if i: rng = random.Generator(1)", "cannot depend on a branch"),
        ("if i: late = random.Generator(1)\n        x[i] = late.normal()", "depend on a branch"),
    ],
)
def test_refusals(load, line, message):
    module = load(
        "from tack import random\n@tack.kernel\ndef f(x):\n    outer = random.Generator(0)\n"
        f"    for i in range(3):\n        rng = random.Generator(i)\n        {line}\n"
    )
    with pytest.raises((TypeError, tack.UnsupportedSyntaxError), match=message) as caught:
        module.f(tack.zeros(3))
    assert line.splitlines()[-1].strip() in str(caught.value)


def test_python_cannot_make_one():
    with pytest.raises(RuntimeError, match="np_generator"):
        random.Generator(0)
