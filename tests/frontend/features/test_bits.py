"""Rounding, signs, counts of bits and `bitcast`."""

import math

import numpy as np
import pytest
from support.elementary import DTYPES, assert_same_bits, floats, special_values

import tack

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]


@tack.kernel
def to_whole(x, out, big, picked):
    for i in range(len(x)):
        out[0, i], out[1, i] = round(x[i]), math.trunc(x[i])
        out[2, i] = math.copysign(x[i], 1 - i % 3)
        big[i] = round(big[i]) + tack.trunc(big[i])
        picked[i] = i * 10 + x[round(i * 0.5)] if i < 8 else 0


@pytest.mark.denormals
@pytest.mark.parametrize("dtype", DTYPES)
def test_ties_go_to_even_and_integers_stay_exact(engine, dtype):
    near = [np.nextafter(dtype(0.5), dtype(0)), 2**23 - 0.5, 2**52 - 0.5]
    x = floats(dtype, np.arange(-14, 15) / 4, near, special_values(dtype))
    big = 2**60 + np.arange(len(x))
    out, doubled = tack.array(np.zeros((3, len(x)), dtype)), tack.array(big)
    picked = tack.array(np.zeros_like(x))
    to_whole(tack.array(x), out, doubled, picked)
    signs = (1 - np.arange(len(x)) % 3).astype(dtype)
    for row, expected in zip(
        out.numpy(), [np.rint(x), np.trunc(x), np.copysign(x, signs)], strict=True
    ):
        assert_same_bits(row, expected, x)
    assert doubled.numpy().tolist() == (2 * big).tolist()
    assert picked.numpy()[:8].tolist() == [i * 10 + x[round(i * 0.5)] for i in range(8)]


@tack.func
def count(x, out, row, i):
    out[row, i] = [tack.popcount(x[i]), tack.clz(x[i])]


@tack.kernel
def count_each(a, b, c, d, e, f, g, h, out):
    for i in range(len(a)):
        count(a, out, 0, i)
        count(b, out, 1, i)
        count(c, out, 2, i)
        count(d, out, 3, i)
        count(e, out, 4, i)
        count(f, out, 5, i)
        count(g, out, 6, i)
        count(h, out, 7, i)


def test_counts_at_every_width(engine):
    random = np.random.default_rng(0)
    words = [
        0,
        2**64 - 1,
        *(int(random.integers(2**63, 2**64, dtype="u8")) >> k for k in range(64)),
    ]
    arrays = [np.array(words, np.uint64).astype(dtype) for dtype in INTEGERS]
    out = tack.zeros((8, len(words), 2), tack.i32)
    count_each(*map(tack.array, arrays), out)
    for dtype, row in zip(INTEGERS, out.numpy().tolist(), strict=True):
        bits = 8 * dtype.itemsize
        low = [word % 2**bits for word in words]
        assert row == [[word.bit_count(), bits - word.bit_length()] for word in low]


@tack.kernel
def reinterpreted(x, n, words, back, out):
    for i in range(len(x)):
        words[i] = tack.bitcast(x[i], tack.u32)
        back[i] = tack.bitcast(words[i] ^ tack.u32(2**31), tack.f32)
        out[i, 0] = tack.bitcast(tack.u8(200 + i), tack.i8)
        out[i, 1] = tack.bitcast(1.0, tack.i32) + tack.i32(tack.bitcast(0xC0000000, tack.f32))
        out[i, 2] = tack.clz(n) + tack.clz(1) + tack.popcount(-n)


def test_bitcast_and_python_integers(engine):
    x = np.random.default_rng(1).normal(size=(19, 2)).astype(np.float32)
    words, back = tack.zeros((19, 2), tack.u32), tack.zeros((19, 2))
    out = tack.zeros((19, 3), tack.i32)
    reinterpreted(tack.array(x), 4, words, back, out)
    assert (words.numpy() == x.view(np.uint32)).all()
    assert (back.numpy() == -x).all()
    assert out.numpy().tolist() == [[i - 56, 0x3F800000 - 2, 61 + 63 + 62] for i in range(19)]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("tack.popcount(x[i])", "takes an integer, not f32"),
        ("tack.bitcast(x[i], tack.i64)", "f32 has 32 bits and i64 has 64"),
        ("tack.bitcast(2**32, tack.f32)", "cannot fit 4294967296"),
        ("tack.bitcast(x[i], 3)", "must be a scalar type"),
        ("round(x[i], 2)", r"round\(x \* 100\) / 100"),
        ("tack.hypot(x[i])", "two or more"),
    ],
)
def test_refusals(load, expression, message):
    module = load(f"@tack.kernel\ndef f(x):\n    for i in range(3):\n        x[i] = {expression}\n")
    with pytest.raises((TypeError, tack.UnsupportedSyntaxError), match=message):
        module.f(tack.zeros(3))
