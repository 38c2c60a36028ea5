"""Running the elementary functions, arguments that are hard for them, and mpmath's answers."""

import functools
import math

import numpy as np
from mpmath import MPContext

import tack

mp = MPContext()
mp.prec = 160

DTYPES = (np.float32, np.float64)
UNARY = (
    "exp", "exp2", "log", "log2", "log10", "sin", "cos", "tan",
    "asin", "acos", "atan", "sinh", "cosh", "tanh",
)  # fmt: skip
BINARY = ("atan2", "pow")
SPECIAL = (
    "asinh", "acosh", "atanh", "expm1", "log1p", "cbrt", "erf", "erfc", "gamma", "lgamma", "hypot",
)  # fmt: skip
DIVISIONS = ("floordiv", "mod")


@tack.func
def _floordiv(a, b):
    return a // b


@tack.func
def _mod(a, b):
    return a % b


@functools.cache
def _kernel(name):
    function = {"floordiv": _floordiv, "mod": _mod}.get(name) or getattr(tack, name)

    @tack.kernel
    def unary(out, x):
        for i in range(len(out)):
            out[i] = function(x[i])

    @tack.kernel
    def binary(out, x, y):
        for i in range(len(out)):
            out[i] = function(x[i], y[i])

    return unary if name in UNARY else binary


def apply(name, *arguments):
    """The function of NumPy arrays, computed on the default device."""
    arrays = [tack.array(argument) for argument in arguments]
    out = tack.full_like(arrays[0], 12345.0)
    _kernel(name)(out, *arrays)
    result = out.numpy()
    assert result.dtype == arguments[0].dtype
    return result


def thinned(engine, *arrays, keep=150):
    """All of each array, or an even share for the interpreter, which is slow."""
    step = -(-len(arrays[0]) // keep) if engine == "interpreter" else 1
    return [array[::step].copy() for array in arrays]


def assert_same_bits(got, expected, *arguments):
    """Any NaN matches any other."""
    expected = np.asarray(expected, got.dtype)
    is_same = (got == expected) & (np.signbit(got) == np.signbit(expected))
    wrong = np.flatnonzero(~(is_same | np.isnan(got) & np.isnan(expected)))
    rows = [([float(a[k]) for a in arguments], float(got[k]), float(expected[k])) for k in wrong]
    assert not rows, f"{len(rows)} wrong; as (arguments, result, expected): {rows[:5]}"


# --- The oracle ---


def _power(x, y):
    """mpmath would spend long on a result that no float comes near."""
    sign = -1 if x < 0 and mp.fmod(y, 2) else 1
    size = y * mp.log(abs(x), 2)
    return sign * (
        mp.power(abs(x), y) if abs(size) < 4000 else mp.ldexp(1, int(mp.sign(size)) << 12)
    )


_ORACLES = {
    "exp2": lambda x: mp.power(2, x),
    "log2": lambda x: mp.log(x, 2),
    "pow": _power,
}


@functools.cache
def exact(name, *arguments):
    return (_ORACLES.get(name) or getattr(mp, name))(*map(mp.mpf, arguments))


def error_in_ulp(got, true, dtype):
    """An infinity stands for everything from the first power of two that the type lacks."""
    info = np.finfo(dtype)
    if math.isnan(got):
        return math.inf
    end = mp.ldexp(1, info.maxexp)
    got, true = (max(-end, min(end, value)) for value in (mp.mpf(got), true))
    exponent = mp.frexp(true)[1] - 1 if true else info.minexp
    return float(mp.ldexp(abs(got - true), info.nmant - max(exponent, info.minexp)))


# --- Arguments ---


def floats(dtype, *parts):
    with np.errstate(over="ignore"):
        return np.concatenate([np.array(part, np.float64, ndmin=1).astype(dtype) for part in parts])


def around(dtype, centres):
    """Each centre and the two floats on either side."""
    bits = floats(dtype, centres).view(f"i{np.dtype(dtype).itemsize}")
    near = (bits[:, None] + np.arange(-2, 3, dtype=bits.dtype)).ravel().view(dtype)
    return near[np.isfinite(near)]


def any_bits(dtype, count, seed):
    """NaNs of every sign and payload are among them."""
    data = np.random.default_rng(seed).bytes(count * np.dtype(dtype).itemsize)
    return np.frombuffer(data, dtype).copy()


def special_values(dtype):
    info = np.finfo(dtype)
    ends = [0, info.smallest_subnormal, info.tiny, info.max, math.inf, math.nan]
    odd = 2.0 ** (info.nmant + 1) - 1  # The last odd number.
    values = floats(dtype, ends, [0.5, 1, 2, 2.5, 3, odd, odd + 1])
    return np.concatenate([values, -values])


def pairs(first, second):
    return [grid.ravel() for grid in np.meshgrid(first, second)]


@functools.cache
def closest_to_quarter_turns(dtype):
    """For each exponent, a float that is nearly a multiple of pi / 2.

    Its significand is the last denominator that fits among the convergents of 2**e / (pi / 2),
    and no smaller significand comes closer.
    """
    info, angles = np.finfo(dtype), []
    with mp.workprec(1400):
        scale, two_over_pi = 1 << 1300, int(mp.ldexp(2 / mp.pi, 1300))
    for exponent in range(-info.nmant, info.maxexp - info.nmant):
        shifted = two_over_pi << exponent if exponent > 0 else two_over_pi >> -exponent
        a, b, before, best = scale, shifted % scale, 0, 1
        while (following := a // b * best + before) < 2 ** (info.nmant + 1):
            a, b, before, best = b, a % b, best, following
        angles.append(math.ldexp(best, exponent))
    return floats(dtype, angles)
