"""Complex numbers, against CPython, NumPy and mpmath."""

import cmath
import itertools
import math
import pickle

import mpmath
import numpy as np
import pytest

import tack

TYPES = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
EDGES = [0.0, -0.0, 1.0, -4.0, math.inf, -math.inf, math.nan]


def normal(count, dtype, seed=0):
    return (np.random.default_rng(seed).normal(size=(count, 2)) @ [1, 1j]).astype(dtype)


def close(found, expected, ulps=4):
    np.testing.assert_allclose(found, expected, rtol=ulps * np.finfo(found.dtype).eps)


@tack.func
def twisted(z, by=1j):
    if z.real > 0:
        return z * by
    return 2


def test_operators_have_cpythons_bits(engine):
    @tack.kernel
    def operators(a, b, x, out, s):
        for i in range(len(a)):
            z, w = a[i], b[i]
            out[i] = [
                z + w, z - w, z * w, z / w, -z, z.conjugate(), z * z + w, z**3, z**-2, z**0,
                x[i] + z, 1 - z, z * x[i], s * z + (0.1 - 2j), complex(z.imag, i),
                twisted(z), z if x[i] > 0 else 0.1, z == w, z != z.real + z.imag * 1j, not z,
            ]  # fmt: skip

    a, b, x, s = normal(19, complex), normal(19, complex, 1), normal(19, complex, 2).real, 0.3 + 7j
    b[3] = a[3]
    out = tack.empty(19, tack.vec(20, tack.c128))
    operators(tack.array(a), tack.array(b), tack.array(x), out, s)
    for i, (z, w, y) in enumerate(zip(a.tolist(), b.tolist(), x.tolist(), strict=True)):
        assert out[i].tolist() == [
            z + w, z - w, z * w, z / w, -z, z.conjugate(), z * z + w, z**3, z**-2, 1,
            y + z, 1 - z, z * y, s * z + (0.1 - 2j), complex(z.imag, i),
            z * 1j if z.real > 0 else 2, z if y > 0 else 0.1, z == w, False, False,
        ]  # fmt: skip


@tack.kernel
def functions(a, b, out):
    for i in range(len(a)):
        z = a[i]
        out[i] = [tack.sqrt(z), cmath.log(z), np.exp(z), abs(z), z / b[i]]


def results(a, b):
    out = tack.empty(len(a), tack.vec(5, tack.array(a).dtype))
    functions(tack.array(a), tack.array(b), out)
    return out.numpy()


@TYPES
def test_signed_zeros_cuts_and_infinities(device, dtype):
    a = np.array([complex(x, y) for x, y in itertools.product(EDGES, EDGES)], dtype)
    with np.errstate(all="ignore"):
        expected = np.stack([np.sqrt(a), np.log(a), np.exp(a), abs(a), a / 0], 1)
    found = results(a, np.zeros_like(a))
    for part in (np.real, np.imag):
        # C99 leaves a sign open where an operand is not finite.
        close(abs(part(found)), abs(part(expected)))
        is_settled = np.isfinite(a)[:, None] & ~np.isnan(part(expected))
        assert (np.signbit(part(found)) == np.signbit(part(expected)))[is_settled].all()


def samples(count, dtype, seed):
    """Ordinary ones, any over the whole range, some near the unit circle, and the extremes."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    scales = 2.0 ** rng.uniform(info.minexp - 10, info.maxexp - 3, count)
    circle = np.exp(1j * rng.uniform(-4, 4, count)) * (1 + 0.5 ** rng.uniform(0, 70, count))
    ends = [complex(x, -x) for x in (info.max, info.smallest_subnormal, info.tiny)]
    ends.append(complex(math.log(info.max) + 0.2, 0.8))
    wide = normal(count, complex, seed + 1) * scales
    return np.r_[normal(count, complex, seed) * 3, wide, circle, ends].astype(dtype)


def worst_errors(count, dtype):
    """In ULP: of each part for sqrt, log, exp and abs, and of the larger part for a quotient."""
    a, info, worst = samples(count, dtype, 0), np.finfo(dtype), [0.0] * 5
    b = np.r_[samples(count, dtype, 5)[:-4], a[-4:].conj()]
    with mpmath.workprec(300):
        for z, w, row in zip(a.tolist(), b.tolist(), results(a, b).tolist(), strict=True):
            z = mpmath.mpc(z)
            power = mpmath.exp(z) if abs(z) < 1e6 else mpmath.inf
            for k, exact in enumerate([mpmath.sqrt(z), mpmath.log(z), power, abs(z), z / w]):
                largest = max(abs(exact.real), abs(exact.imag))
                for found, part in ((row[k].real, exact.real), (row[k].imag, exact.imag)):
                    if largest < float(info.max):
                        ulp = np.spacing(info.dtype.type(largest if k == 4 else abs(part)))
                        error = float(abs(found - part) / float(ulp))
                        worst[k] = max(worst[k], math.inf if math.isnan(error) else error)
    return worst


@TYPES
def test_accuracy(device, dtype):
    assert max(worst_errors(100, dtype)) <= 4


def test_powers(device):
    @tack.kernel
    def powers(a, b, n, out):
        for i in range(len(a)):
            out[i] = [a[i] ** b[i], a[i] ** n[i], a[i] ** 0.5, 2 ** b[i], 1j ** n[i]]

    a, b, n = normal(12, complex), normal(12, complex, 1), np.arange(-5, 7)
    a[-2:], b[-2:] = 0, [0, 2]
    out = tack.empty(12, tack.vec(5, tack.c128))
    powers(tack.array(a), tack.array(b), tack.array(n), out)
    close(out.numpy(), np.stack([a**b, a**n, a**0.5, 2**b, 1j**n], 1), ulps=16)


def test_locals_updates_reductions_and_results(engine):
    @tack.kernel
    def mixed(a, v, ids, bins, sizes) -> complex:
        total = 0
        for i in range(len(a)):
            z = 0
            t = tack.local_array(tack.c64, 3)
            for k in range(2):
                size = abs(z)  # It stays real, though z turns out to be complex.
                z = z * z + a[i]
                t[k] += z
            sizes[i] = size
            v[i][i % 2] -= t[1] + t[2]
            v[i] += sum(a[k] for k in range(i))
            bins[ids[i]] += a[i]
            total += z
        return total + sum(z.conjugate() for z in a)

    a = np.random.default_rng(0).integers(-4, 5, (37, 2)) @ np.complex64([1, 1j])
    ids = np.arange(37) % 3
    v = tack.zeros(37, tack.vec2(tack.c64), layout="soa")
    bins, sizes = tack.zeros(3, tack.c64), tack.zeros(37)
    result = mixed(tack.array(a, tack.c64), v, tack.array(ids), bins, sizes)
    expected = np.repeat((a.cumsum() - a)[:, None], 2, 1)
    expected[range(37), np.arange(37) % 2] -= a * a + a
    assert type(result) is complex and result == (a * a + a + a.conj()).sum()
    assert v.numpy().tolist() == expected.tolist()
    assert bins.numpy().tolist() == [a[ids == k].sum() for k in range(3)]
    close(sizes.numpy(), abs(a))


def test_promotion():
    @tack.kernel
    def third(z, x, wide):
        for i in range(1):
            wide[i] = (z[i] + x[i]) / 3 + 0j

    for z, x in itertools.product(["c8", "c16"], ["f2", "f8"]):
        wide = np.zeros(1, complex)
        third(np.ones(1, z), np.zeros(1, x), wide)
        assert wide == np.ones(1, np.result_type(z, x)).real / 3


@TYPES
def test_numpy_arguments_with_any_strides(dtype):
    @tack.kernel
    def axpy(s, x, y, t: tack.c64):
        for i, j in tack.ndindex(y.shape):
            y[i, j] += s * x[i, j] + t

    x = normal(30, dtype).reshape(5, 6)
    for s in [2j, np.complex64(1 + 1j), np.complex128(3), 2] * 4:
        y = np.ones((3, 5), dtype)
        axpy(s, x[::-1, ::2].T, y, 1)
        close(y, 1 + (s * x[::-1, ::2].T + 1), ulps=16)


def test_on_the_host(device):
    dtype = np.complex128
    values = normal(6, dtype).reshape(2, 3)
    a = tack.array(values)
    assert a.dtype == dtype and tack.array([1, 2j]).dtype is tack.c64
    on_host = a.to_device("cpu")
    for each in (a, pickle.loads(pickle.dumps(a)), a.T.copy().T, tack.from_dlpack(values)):
        assert each.dtype is a.dtype and each.numpy().tolist() == values.tolist()
    assert np.from_dlpack(on_host[:, ::2]).tolist() == values[:, ::2].tolist()
    assert a[1, 2] == values[1, 2] and type(a[1, 2]) is complex
    assert a.sum() == pytest.approx(values.sum()) and a.mean() == pytest.approx(values.mean())
    assert a.astype(tack.c64).numpy().tolist() == values.astype("c8").tolist()
    a.fill(1 - 2j)
    a[0, 1:] = tack.array([0, 3])
    assert a.numpy().tolist() == [[1 - 2j, 0, 3], [1 - 2j] * 3]
    assert a.astype(bool).numpy().tolist() == [[True, False, True], [True] * 3]
    for refused in (lambda: a.astype(tack.f32), a.max, lambda: tack.algorithms.var(a)):
        with pytest.raises(TypeError, match=r"complex numbers|c64|c128"):
            refused()


@pytest.mark.parametrize("is_debugging", [False, True])
def test_a_race_names_the_whole_element(is_debugging):
    @tack.kernel
    def collide(a, ids, step):
        for i in range(len(ids)):
            a[ids[i]] = i * 1j
            a[7 + i * step] = i

    tack.set_debug(is_debugging)
    try:
        with pytest.raises(Exception, match=r"a race on a\[7\]:"):
            collide(np.zeros(12, "c8"), np.array([0, 7, 1]), int(is_debugging))
    finally:
        tack.set_debug(False)


def test_outer_names_lists_and_calls_from_python():
    turn = 0.1 + 1j

    @tack.func
    def turned(v):
        return v * turn, twisted(v[0]), v[1].imag

    for turn in (0.1 + 1j, 2j):
        vector, number, part = turned([1 + 0.1j, 3])
        assert vector.tolist() == [(1 + 0.1j) * turn, 3 * turn]
        assert (number, part) == ((1 + 0.1j) * 1j, 0)


def test_print(capfd):
    @tack.kernel
    def show(z):
        for i in range(1):
            print(z[i], z[i].imag * 1j, [z[i], 2], f"{z[i]:.2f}")

    show(np.complex64([0.1 + 2j]))
    assert capfd.readouterr().out == f"{0.1 + 2j} {2j} [{0.1 + 2j}, 2] {0.1 + 2j:.2f}\n"


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("x[i] = z[i] < 1", "no order"),
        ("z[i] = max(z[i], 0)", "no order"),
        ("z[i] = min(w for w in z)", "no order"),
        ("z[i] = z[i] // 2", "`//` does not take"),
        ("z[i] = z[i] & 2", "`&` does not take"),
        ("z[i] = tack.tanh(z[i])", r"tanh\(\) does not take"),
        ("z[i] = round(z[i])", "does not take"),
        ("z[i] = np.floor(z[i])", "does not take"),
        ("x[i] = z[i]", "a real one is needed"),
        ("x[i] += 1j", "a real one is needed"),
        ("x[z[i]] = 0", "a real one is needed"),
        ("x[i] = float(z[i])", "a real one is needed"),
        ("x[i] = sum(k for k in range(z[i]))", "a real one is needed"),
        ("x[i] = [z[i], 1].norm()", "does not take complex"),
        ("x[i] = tack.bitcast(z[i], tack.f64)", "does not take complex"),
        ("z[i] = complex(z[i], 1)", "must be real"),
        ("tack.atomic_max(z, i, 1)", "does not take c64"),
    ],
)
def test_misuse(load, statement, message):
    header = "import numpy as np\n@tack.kernel\ndef kernel(z, x):\n    for i in range(2):\n        "
    with pytest.raises((TypeError, tack.UnsupportedSyntaxError), match=rf"\.py:\d+: .*{message}"):
        load(header + statement).kernel(np.ones(2, "c8"), np.ones(2, "f4"))
