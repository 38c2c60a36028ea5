"""Arrays of bool, f16 and bf16, which kernels load as i32 and f32."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest

import tack

PATTERNS = np.arange(2**16, dtype=np.uint16)
# The bits of the fraction, the least normal exponent, and the pattern that stands for every NaN.
FORMATS = {tack.f16: (10, -14, 0x7E00), tack.bf16: (7, -126, 0x7FC0)}
HALVES = pytest.mark.parametrize("half", FORMATS, ids=repr)


def values_of(patterns, half):
    if half is tack.f16:
        return patterns.view(np.float16).astype(np.float32)
    return (patterns.astype(np.uint32) << 16).view(np.float32)


def from_patterns(patterns, half, device):
    return tack.array_from_ptr(patterns.ctypes.data, patterns.shape, half, device="cpu").to_device(
        device
    )


def rounded(number, half):
    """In exact arithmetic. Python's `round` takes a tie to the even side."""
    if number == 0 or not math.isfinite(number):
        return float(number)
    digits, least, _ = FORMATS[half]
    unit = Fraction(2) ** (max(math.frexp(number)[1] - 1, least) - digits)
    size = abs(round(Fraction(number) / unit) * unit)
    return math.copysign(math.inf if size >= 2 ** (2 - least) else size, number)


def same(found, expected):
    expected = np.asarray(expected, found.dtype)
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[expected == expected].all()


@tack.kernel
def copy(source, target):
    for i in range(len(target)):
        target[i] = source[i]


@HALVES
def test_every_pattern_loads_exactly_and_is_stored_again(engine, half):
    patterns = PATTERNS[::61].copy() if "interpreter" in str(engine) else PATTERNS
    values, source = (
        values_of(patterns, half),
        from_patterns(patterns, half, tack.get_default_device()),
    )
    wide, back = source.astype(tack.f32), tack.empty_like(source)
    copy(wide, back)
    same(wide.numpy(), values)
    expected = np.where(np.isnan(values), FORMATS[half][2], patterns)
    assert (back._values().view(np.uint16) == expected).all()


@pytest.mark.parametrize(
    ("half", "wide"),
    [(half, wide) for half in FORMATS for wide in (np.float32, np.float64, np.int64)]
    + [(tack.bf16, np.uint32)],
)
def test_a_store_rounds_once(device, half, wide):
    chosen = np.r_[0:4, 0x7D:0x83, 0x3FD:0x403, 5:0x7F80:97, 0x7BFE, 0x7BFF, 0x7F7E, 0x7F7F]
    with np.errstate(all="ignore"):
        low, high = (values_of((chosen + k).astype(np.uint16), half).astype(float) for k in (0, 1))
        ties = np.r_[(low + high) / 2, 65520, 2.0**128 - 2.0**119]
        if np.dtype(wide).kind == "f":
            ties = ties.astype(wide)
            near = [ties, np.nextafter(ties, wide(0)), np.nextafter(ties, wide(np.inf))]
            numbers = np.r_[(*near, [0, np.inf, np.nan, 1e-300, 1e300])].astype(wide)
            numbers = np.r_[numbers, -numbers]
        else:
            limits = np.iinfo(wide)
            whole = [int(x) + k for x in ties[np.isfinite(ties)] for k in (-1, 0, 1)]
            whole += [-n for n in whole] + [limits.min, limits.max]
            numbers = np.array([n for n in whole if limits.min <= n <= limits.max], wide)
        expected = [rounded(number, half) for number in numbers.tolist()]
        same(tack.array(numbers, half, device=device).numpy(), expected)
    same(tack.array(numbers, device=device).astype(half).numpy(), expected)


def test_a_bool_loads_as_0_or_1_and_a_store_tests_for_nonzero(engine):
    @tack.kernel
    def masks(flags, x, n, counts, of_floats, of_integers):
        for i in range(len(x)):
            counts[i] = flags[i] + flags[i] + bool(x[i]) * 10 + tack.bool(n[i]) * 100
            of_floats[i], of_integers[i] = x[i], n[i]
            flags[i] ^= 1

    raw = np.array([0, 1, 2, 255, 0], np.uint8)
    x, n = np.float32([0, -0.0, 0.25, np.nan, -3]), np.int64([256, 0, 2**40, -1, 0])
    flags, counts = tack.array(raw.view(bool)), tack.zeros(5, "i4")
    of_floats, of_integers = (tack.empty(5, bool) for _ in range(2))
    masks(flags, *[tack.array(a) for a in (x, n)], counts, of_floats, of_integers)
    assert counts.numpy().tolist() == ((raw != 0) * 2 + (x != 0) * 10 + (n != 0) * 100).tolist()
    for found, expected in ((of_floats, x != 0), (of_integers, n != 0), (flags, raw == 0)):
        assert found.numpy().dtype == bool and found.numpy().tobytes() == expected.tobytes()


def test_vectors_casts_local_arrays_and_updates(engine):
    @tack.kernel
    def mixed(v, out, scale: tack.f16):
        for i in range(len(v)):
            t = tack.local_array(tack.bf16, 2)
            t[i % 2] = 257.0
            v[i] += [0.1, 0.2, 0.3]
            v[i][i % 3] -= 1
            out[i] = t[0] + tack.f16(v[i].x / 3) + scale

    start = np.arange(12, dtype=np.float16).reshape(4, 3)
    v = tack.array(start, tack.vec3(tack.f16))
    out = tack.zeros(4)
    mixed(v, out, 0.1)
    expected = (start + np.float32([0.1, 0.2, 0.3])).astype(np.float16)
    expected[range(4), [0, 1, 2, 0]] -= 1
    same(v.numpy(), expected)
    third = (expected[:, 0] / np.float32(3)).astype(np.float16)
    same(out.numpy(), np.float32([256, 0, 256, 0]) + third + np.float16(0.1))


@pytest.mark.parametrize("dtype", [bool, np.float16])
def test_numpy_arrays_are_arguments_and_cross_dlpack(dtype):
    source = np.array([0, 1.5, -2, 0, 7, 0]).astype(dtype)
    for _ in range(12):  # The later calls take the native path.
        target = np.ones(3, dtype)
        copy(source[::2], target)
        assert target.tolist() == source[::2].tolist()
    shared = tack.from_dlpack(source, device="cpu")
    assert shared.dtype == dtype and np.shares_memory(np.from_dlpack(shared), source)


@pytest.mark.parametrize("dtype", [tack.bool, tack.bf16], ids=repr)
def test_on_the_host(device, dtype):
    host = bool if dtype is tack.bool else np.float32
    values = np.array([[0, 1.5, -2], [96, 0, 0.25]]).astype(host)
    a = tack.array(values, dtype, device=device)
    assert a.dtype is dtype and a.numpy().dtype == host and a.nbytes == 6 * dtype.itemsize
    copies = a, pickle.loads(pickle.dumps(a)), a.to_device("cpu"), a.T.copy().T
    for each in (*copies, tack.from_dlpack(copies[2], copy=True), tack.from_dlpack(copies[2])):
        assert each.dtype is dtype and each.numpy().tolist() == values.tolist()
    for found, expected in ((a[0, 1], values[0, 1]), (a.T[1, 0], values[0, 1])):
        assert found == expected and type(found) is type(expected.item())
    assert (a.sum(), a.min(), a.max()) == (values.sum(), values.min(), values.max())
    a[:, 1], values[:, 1] = 3, 3
    assert a.numpy().tolist() == values.tolist()
    a.fill(0.5)
    assert a.numpy().tolist() == np.full((2, 3), 0.5).astype(host).tolist()
    tack.copyto(a, [0, 2, 0])
    assert a.numpy().tolist() == [np.array([0, 2, 0]).astype(host).tolist()] * 2


def scatter(a, ids):
    for i in range(len(ids)):
        a[ids[i]] += 1


def atomic(a, ids):
    for i in range(len(ids)):
        tack.atomic_max(a, ids[i], 1)


@pytest.mark.parametrize("function", [scatter, atomic])
@pytest.mark.parametrize("dtype", [tack.bool, tack.f16, tack.bf16], ids=repr)
def test_there_are_no_atomics(function, dtype):
    with pytest.raises(TypeError, match=f"no atomics on {dtype.name}"):
        tack.kernel(function)(tack.zeros(2, dtype), tack.zeros(4, tack.i32))


def test_a_result_of_bool_is_pythons(device):
    @tack.kernel
    def has_any(mask) -> bool:
        return any(mask)

    for truth in [True, False] * 6:
        assert has_any(tack.array([False, truth])) is truth


@pytest.mark.parametrize("line", ["m[i] = ~m[i]", "if ~m[i] & ~m[0]: m[i] = 0"])
def test_a_complement_that_is_always_true_is_refused(load, line):
    source = f"@tack.kernel\ndef kernel(m):\n    for i in range(2):\n        {line}"
    with pytest.raises(TypeError, match="write `not x`"):
        load(source).kernel(tack.zeros(2, bool))


@pytest.mark.parametrize("dtype", [tack.bool, tack.bf16], ids=repr)
def test_algorithms_take_the_values_or_refuse_the_type(dtype):
    a = tack.array([3, 0, 0.5, -2, 0], dtype)
    values, sums = a.numpy().astype(float), tack.zeros(5)
    tack.algorithms.inclusive_scan(a, sums, 5)
    assert sums.numpy().tolist() == values.cumsum().tolist()
    assert (tack.algorithms.count_nonzero(a), tack.algorithms.dot(a, a)) == (3, values @ values)
    assert tack.algorithms.gather(a, tack.array([3, 1])).numpy().tolist() == [values[3], 0]
    points = tack.dataset.H1(tack.dataset.point_cloud(np.zeros((5, 3), np.float32)))
    for refused in (
        lambda: tack.algorithms.segment_reduce(a, tack.array([0, 5])),
        lambda: tack.algorithms.inclusive_scan(sums, a, 5),
        lambda: tack.dataset.Field(points, a),
        lambda: tack.algorithms.reduce_by_key(tack.zeros(5, tack.i32), a),
        lambda: tack.texture3d(a, (5, 1, 1)),
    ):
        with pytest.raises((TypeError, ValueError), match=dtype.name):
            refused()
