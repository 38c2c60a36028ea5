"""Random numbers that depend on neither the device nor the order of iterations.

A `Generator` is a local of one iteration, and each draw advances it:

    rng = tack.random.Generator(i, frame)
    x = rng.normal()

The functions have a smaller state, of one u32. `seed` makes the first, and each draw gives a value
and the next state:

    state = tack.random.seed(i, frame)
    u, state = tack.random.uniform(state)

The `np_` functions make the same draws on the host. States and `uniform` agree with them bit for
bit, and the other values to within the rounding of NumPy's `log`, `sin` and `cos`.
"""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tack.lang.constant import constant
from tack.lang.func import func
from tack.lang.internal import (
    cos,
    f32,
    get_state,
    i32,
    is_double,
    is_float,
    is_scalar,
    is_signed,
    like,
    log,
    require,
    set_state,
    sin,
    sqrt,
    u32,
    u64,
    widened,
    with_state,
)
from tack.lang.roles import Id, Int, Num, Vec
from tack.surface import showing

__all__ = [
    "Generator",
    "advance",
    "direction2",
    "direction3",
    "normal",
    "np_advance",
    "np_direction2",
    "np_direction3",
    "np_generator",
    "np_normal",
    "np_seed",
    "np_uniform",
    "seed",
    "uniform",
]
__dir__ = showing(__all__)

_States = NDArray[np.uint32]
_Draws = tuple[NDArray[np.float32], _States]

# PCG's 32-bit generator: a linear congruential step, then the RXS-M-XS permutation.
_MULTIPLIER = constant(747796405, u32)
_INCREMENT = constant(2891336453, u32)
_SCRAMBLER = constant(277803737, u32)
_UNIT = constant(2.0**-24, f32)


@func
def advance(state: Int) -> Any:
    """The next state, which also serves as 32 random bits."""
    x = u32(state) * _MULTIPLIER + _INCREMENT
    y = (x ^ (x >> ((x >> 28) + u32(4)))) * _SCRAMBLER
    return y ^ (y >> 22)


@func
def seed(index: Id, stream: Int) -> Any:
    """The first state for one element of one stream. Only the low 32 bits of each count."""
    return advance(u32(index) ^ advance(stream))


@func
def uniform(state: Int) -> Any:
    """An f32 in [0, 1), in steps of 2**-24, and the next state."""
    return f32(u32(state) >> 8) * _UNIT, advance(state)


@func
def normal(state: Int) -> Any:
    """An f32 of mean 0 and deviation 1, by the Box-Muller method, and the state two steps on."""
    radial, second = uniform(state)
    turn, third = uniform(second)
    return sqrt(-2.0 * log(1.0 - radial)) * cos(math.tau * turn), third


@func
def direction2(state: Int) -> Any:
    """A point drawn evenly from the unit circle, and the next state."""
    turn, second = uniform(state)
    angle = math.tau * turn
    return [cos(angle), sin(angle)], second


@func
def direction3(state: Int) -> Any:
    """A point drawn evenly from the unit sphere, and the state two steps on."""
    around, second = direction2(state)
    height, third = uniform(second)
    z = 2.0 * height - 1.0
    square = z * z  # Named, so not fused: near the poles that would part it from NumPy's.
    radius = sqrt(1.0 - square)
    return [radius * around.x, radius * around.y, z], third


# --- The generator. ---

# Its third word starts as the fraction of the golden ratio, so that no seed is nearly all zeros.
_FILLER = constant(0x9E3779B97F4A7C15, u64)
_MIXING_ROUNDS = constant(12)  # As many as NumPy takes after it seeds this algorithm.
_LOW_HALF = constant(2**32 - 1, u64)


@func
def _step(state: Vec) -> Any:
    """Chris Doty-Humphrey's SFC64: 64 bits, and the next state. SIMD has all its operations."""
    a, b, c, counter = state
    word = a + b + counter
    return word, [b ^ (b >> 11), c + (c << 3), ((c << 24) | (c >> 40)) + word, counter + u64(1)]


@func
def _high_product(a: Int, b: Int) -> Any:
    """The upper 64 bits of the product of two u64."""
    middle = (a >> 32) * (b & _LOW_HALF) + ((a & _LOW_HALF) * (b & _LOW_HALF) >> 32)
    other = (a & _LOW_HALF) * (b >> 32) + (middle & _LOW_HALF)
    return (a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32)


@func
def _fraction(word: Int, model: Num, offset: Int) -> Any:
    """The top 53 bits plus `offset`, over 2**53. It goes through i32, which any SIMD converts."""
    low = like(model, (i32(word >> 11) & 2**29 - 1) + offset) * 2.0**-53
    return like(model, i32(word >> 40)) * 2.0**-24 + low


@func
def _parameter(x: Num, model: Num) -> Any:
    require(is_float(model), "this draw's dtype must be a float type", "call integers(low, high)")
    require(is_scalar(x), "a draw's parameters must be scalars", "draw each component by itself")
    return like(model, x)


class Generator:
    """The random numbers of one iteration. Kernel code makes one, and each draw advances it.

    A device function that is passed one advances that same one. Only `index`, `stream` and the
    earlier draws decide a number. A float has the kernel's precision, unless `dtype` is given.
    """

    def __init__(self, index: int, stream: int = 0) -> None:
        raise RuntimeError(
            "tack.random.Generator() can only be used inside a @tack.kernel or @tack.func; "
            "on the host, tack.random.np_generator() gives the same bits"
        )

    @func
    def _in_kernels(self, index: Id, stream: Int = 0) -> Any:
        require(
            is_scalar(index) and is_scalar(stream) and not (is_float(index) or is_float(stream)),
            "a Generator's index and stream must be integers",
            "for a grid, number the points: i * width + j",
        )
        state = [u64(widened(index)), u64(widened(stream)), _FILLER, u64(1)]
        for _round in range(_MIXING_ROUNDS):
            _, state = _step(state)
        return with_state(self, state)

    @func
    def bits(self) -> Any:
        """A u64, all of whose bits are random."""
        word, state = _step(get_state(self))
        set_state(self, state)
        return word

    @func
    def integers(self, low: Int, high: Int) -> Any:
        """An integer of 64 bits from `low` up to but not `high`. All are equally likely."""
        require(
            is_scalar(low) and is_scalar(high) and not (is_float(low) or is_float(high)),
            "the bounds of integers() must be integers",
            "convert them with int(), and draw each component of a vector by itself",
        )
        end = widened(high)
        start = widened(low) if is_signed(end) else u64(widened(low))
        require(start < end, "integers() has no number to give", "`high` must be above `low`")
        # Lemire's method. Some results have one word more than the others, which is drawn again.
        span, word = u64(end) - u64(start), self.bits()
        if word * span < span:
            surplus = (u64(0) - span) % span
            while word * span < surplus:
                word = self.bits()
        return like(end, u64(start) + _high_product(word, span))

    @func
    def uniform(self, low: Num = 0.0, high: Num = 1.0, dtype: Any = float) -> Any:
        """A float from `low` up to but not `high`, in 2**24 steps if f32 and 2**53 if f64."""
        model, word = dtype(0), self.bits()
        start, end = _parameter(low, model), _parameter(high, model)
        unit = _fraction(word, model, 0) if is_double(model) else f32(i32(word >> 40)) * _UNIT
        value = (end - start) * unit + start
        return start if value == end else value

    @func
    def exponential(self, scale: Num = 1.0, dtype: Any = float) -> Any:
        """A float from the exponential distribution whose mean is `scale`."""
        model = dtype(0)
        return _parameter(scale, model) * (0.0 - log(_fraction(self.bits(), model, 1)))

    @func
    def normal(self, mean: Num = 0.0, stddev: Num = 1.0, dtype: Any = float) -> Any:
        """A float from the normal distribution, by the Box-Muller method."""
        model = dtype(0)
        radius = _parameter(stddev, model) * sqrt(-2.0 * log(_fraction(self.bits(), model, 1)))
        return radius * cos(self._angle(model)) + _parameter(mean, model)

    @func
    def direction2(self, dtype: Any = float) -> Any:
        """A point drawn evenly from the unit circle."""
        angle = self._angle(dtype(0))
        return [cos(angle), sin(angle)]

    @func
    def direction3(self, dtype: Any = float) -> Any:
        """A point drawn evenly from the unit sphere."""
        model = dtype(0)
        angle, z = self._angle(model), 2.0 * _fraction(self.bits(), model, 0) - 1.0
        radius = sqrt(1.0 - z * z)
        return [radius * cos(angle), radius * sin(angle), z]

    @func
    def _angle(self, model: Num) -> Any:
        return _parameter(math.tau, model) * _fraction(self.bits(), model, 0)


# --- On the host. NumPy 1 widens a scalar that meets a Python number, so each has a type. ---


def _as_states(values: ArrayLike) -> _States:
    integers = np.asarray(values % 2**32 if isinstance(values, int) else values)
    if integers.size and integers.dtype.kind not in "iub":
        raise TypeError(f"states, indices and streams are integers, not {integers.dtype}")
    return integers.astype(np.uint32)


def np_advance(state: ArrayLike) -> _States:
    """`advance` of an integer, or of each in an array."""
    with np.errstate(over="ignore"):
        x = _as_states(state) * np.uint32(_MULTIPLIER) + np.uint32(_INCREMENT)
        y = (x ^ (x >> ((x >> np.uint32(28)) + np.uint32(4)))) * np.uint32(_SCRAMBLER)
    following: _States = y ^ (y >> np.uint32(22))
    return following


def np_seed(index: ArrayLike, stream: ArrayLike) -> _States:
    """`seed` of two integers, or of two arrays that broadcast together."""
    return np_advance(_as_states(index) ^ np_advance(stream))


def np_uniform(state: ArrayLike) -> _Draws:
    """`uniform` of each state: the values, and the next states."""
    top_bits = _as_states(state) >> np.uint32(8)
    return top_bits.astype(np.float32) * np.float32(_UNIT), np_advance(state)


def np_normal(state: ArrayLike) -> _Draws:
    """`normal` of each state: the values, and the next states."""
    radial, second = np_uniform(state)
    turn, third = np_uniform(second)
    radius = np.sqrt(np.float32(-2) * np.log(np.float32(1) - radial))
    return radius * np.cos(np.float32(math.tau) * turn), third


def np_direction2(state: ArrayLike) -> _Draws:
    """`direction2` of each state: the points, along a last axis of 2, and the next states."""
    turn, second = np_uniform(state)
    angle = np.float32(math.tau) * turn
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1), second


def np_direction3(state: ArrayLike) -> _Draws:
    """`direction3` of each state: the points, along a last axis of 3, and the next states."""
    around, second = np_direction2(state)
    height, third = np_uniform(second)
    z = np.float32(2) * height - np.float32(1)
    radius = np.sqrt(np.float32(1) - z * z)
    return np.stack([radius * around[..., 0], radius * around[..., 1], z], axis=-1), third


def np_generator(index: int, stream: int = 0) -> "np.random.Generator":
    """NumPy's generator with the bits of `Generator(index, stream)`.

    Its `random()` gives the f64 values of `uniform()`. Its other draws use the bits differently.
    """
    words = [operator.index(index) % 2**64, operator.index(stream) % 2**64, int(_FILLER), 1]
    bits = np.random.SFC64(0)
    bits.state = {**bits.state, "state": {"state": np.array(words, np.uint64)}}
    bits.random_raw(int(_MIXING_ROUNDS))
    return np.random.Generator(bits)
