"""Measure the worst error of each elementary function on the CPU, in units in the last place.

An f32 result is compared with NumPy's float64, and an f64 result with its long double. For the
functions that NumPy lacks, they are Python's `math` and mpmath. The exit status is 1 if a function
is outside its promise.
"""

import argparse
import math
import sys

import mpmath
import numpy as np

import tack

UNARY = (
    "exp", "log", "sin", "cos", "exp2", "log2", "log10", "tan",
    "asin", "acos", "atan", "sinh", "cosh", "tanh",
    "asinh", "acosh", "atanh", "expm1", "log1p", "cbrt", "erf", "erfc", "gamma", "lgamma",
)  # fmt: skip
BINARY = ("atan2", "pow", "hypot")
PROMISES = dict.fromkeys(UNARY + BINARY, 4) | dict.fromkeys(UNARY[:4], 2)

_NUMPY_NAMES = {name: "arc" + name[1:] for name in PROMISES if name.startswith("a")}
_NUMPY_NAMES["pow"] = "power"
_WIDER = {np.float32: np.float64, np.float64: np.longdouble}
_CHUNK = 1 << 16
# The oracles of these take one number at a time, so they get a share of the arguments.
_SLOW = ("erf", "erfc", "gamma", "lgamma")
_STRIDE_FACTOR, _SAMPLES_DIVISOR = 13, 128


def kernel_for(name):
    function = getattr(tack, name)

    @tack.kernel
    def unary(out, x):
        for i in range(len(out)):
            out[i] = function(x[i])

    @tack.kernel
    def binary(out, x, y):
        for i in range(len(out)):
            out[i] = function(x[i], y[i])

    return unary if name in UNARY else binary


def _from_math(name, x):
    try:
        return getattr(math, name)(x)
    except (OverflowError, ValueError):
        if name == "lgamma":
            return math.inf
        return math.nan if x <= -1 else math.copysign(math.inf, x)


def _from_mpmath(name, x):
    """As a long double. Where the float64 is a limit or a special value, that is the answer."""
    rough = _from_math(name, x)
    if not math.isfinite(rough) or rough == 0 or (abs(x) > 30 and name.startswith("erf")):
        return np.longdouble(rough)
    with mpmath.workprec(80):
        exact = mpmath.loggamma(x).real if name == "lgamma" else getattr(mpmath, name)(x)
        fraction, exponent = mpmath.frexp(exact)
        return np.ldexp(
            np.longdouble(float(fraction)) + float(fraction - float(fraction)), exponent
        )


def oracle_for(name):
    def one_at_a_time(wide):
        function = _from_math if wide.dtype == np.float64 else _from_mpmath
        return np.array([function(name, x) for x in wide.astype(np.float64).tolist()], wide.dtype)

    return one_at_a_time if name in _SLOW else getattr(np, _NUMPY_NAMES.get(name, name))


def errors(got, exact, least=0):
    """In places of the exact value, or of `least` if that is larger.

    A wrong NaN, infinity or sign of zero counts as infinite.
    """
    info = np.finfo(got.dtype)
    _, exponents = np.frexp(np.maximum(np.abs(exact), np.maximum(least, info.tiny)))
    distance = np.ldexp(np.abs(got - exact), info.nmant + 1 - exponents)
    unusual = np.flatnonzero(~np.isfinite(distance) | (exact == 0))
    if unusual.size:
        got, rounded = got[unusual], exact[unusual].astype(got.dtype)
        is_same = (got == rounded) & (np.signbit(got) == np.signbit(rounded))
        distance[unusual] = np.where(is_same | np.isnan(got) & np.isnan(rounded), 0, np.inf)
    return distance


def strided_singles(stride, between):
    first, last = np.float32(between).view(np.uint32).tolist() if between else (0, 2**32 - 1)
    for start in range(first, last + 1, _CHUNK * stride):
        stop = min(start + _CHUNK * stride, last + 1)
        yield (np.arange(start, stop, stride).astype(np.uint32).view(np.float32),)


def _mixture(random, dtype):
    """Any bits, moderate sizes, the neighbourhoods of 0 and 1, and the exponential's range."""
    info, count = np.finfo(dtype), _CHUNK // 8
    signs = random.choice([-1.0, 1.0], count)
    parts = [
        np.frombuffer(random.bytes(count * info.bits // 8), dtype),
        signs * np.exp2(random.uniform(-30, 30, count)),
        1 + signs * np.exp2(random.uniform(-info.nmant, 0, count)),
        signs * np.exp2(random.uniform(info.minexp - info.nmant, info.minexp + 2, count)),
        random.uniform(-1, 1, count),
        random.uniform(0.5, 1.5, count),
        random.uniform(-8, 8, count),
        random.uniform(-1.1, 1.1, count) * info.maxexp,
    ]
    return np.concatenate([part.astype(dtype) for part in parts])


def samples(name, dtype, count):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    for round in range(-(-count // _CHUNK)):
        x = _mixture(random, dtype)
        if name in _SLOW:  # The last eighth goes where these are neither constant nor infinite.
            x[-_CHUNK // 8 :] /= 40 if name.startswith("erf") else 6
        if name in UNARY:
            yield (x,)
        elif name == "pow" and round % 4:  # Aim at every size of result: the extremes are hardest.
            exponents = random.uniform(info.minexp - info.nmant, info.maxexp, len(x))
            yield np.abs(x), (exponents / np.log2(np.abs(x))).astype(dtype)
        else:
            yield x, random.permutation(_mixture(random, dtype))


def worst_error(name, chunks):
    """The largest error, and the arguments that give it."""
    kernel, oracle = kernel_for(name), oracle_for(name)
    worst, culprit = -1.0, ()
    for arguments in chunks:
        got = np.empty_like(arguments[0])
        kernel(got, *arguments)
        # Multiplying quiets signalling NaNs, which C libraries treat apart.
        exact = oracle(*[a.astype(_WIDER[got.dtype.type]) * 1 for a in arguments])
        found = errors(got, exact, 1.0 * (arguments[0] < 0) if name == "lgamma" else 0)
        if found[position := found.argmax()] > worst:
            worst, culprit = float(found[position]), [float(a[position]) for a in arguments]
    return worst, culprit


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="function", help="the default is all of them")
    parser.add_argument("--stride", type=int, default=61, help="between f32 bit patterns")
    parser.add_argument("--samples", type=int, default=1 << 23, help="where there is no stride")
    parser.add_argument("--between", type=float, nargs=2, help="the ends of the stride")
    options = parser.parse_args()
    if options.between and not 0 < options.between[0] <= options.between[1]:
        parser.error("--between takes two positive numbers, the lower first")
    if unknown := [name for name in options.names if name not in PROMISES]:
        parser.error(f"no function is named {unknown[0]}; choose from {', '.join(PROMISES)}")
    if options.stride < 1 or options.samples < 1:
        parser.error("--stride and --samples must be at least 1")
    dtypes = [np.float32, np.float64]
    if np.finfo(np.longdouble).nmant < 63:
        print(f"Skipping {dtypes.pop().__name__}: this machine's long double is no wider.")

    is_kept = True
    for name in options.names or PROMISES:
        stride, count = options.stride, options.samples
        if name in _SLOW:
            stride, count = stride * _STRIDE_FACTOR, -(-count // _SAMPLES_DIVISOR)
        for dtype in dtypes:
            if dtype is np.float32 and name in UNARY:
                chunks = strided_singles(stride, options.between)
            else:
                chunks = samples(name, dtype, count)
            with np.errstate(all="ignore"):
                worst, culprit = worst_error(name, chunks)
            is_kept &= worst <= PROMISES[name]
            place = ", ".join(map(repr, culprit))
            print(f"{name:6} {dtype.__name__} {worst:6.3f} ULP at {place}", flush=True)
    return 0 if is_kept else 1


if __name__ == "__main__":
    sys.exit(main())
