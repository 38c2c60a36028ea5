"""Random numbers that depend on neither the device nor the order of iterations.

A state is one u32. `seed` makes the first, and each draw gives a value and the next state:

    state = tack.random.seed(i, frame)
    u, state = tack.random.uniform(state)

The `np_` functions make the same draws on the host. States and `uniform` agree with them bit for
bit, and the other values to within the rounding of NumPy's `log`, `sin` and `cos`.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tack.lang.constant import constant
from tack.lang.func import func
from tack.lang.internal import cos, f32, log, sin, sqrt, u32
from tack.lang.roles import Id, Int
from tack.surface import showing

__all__ = [
    "advance",
    "direction2",
    "direction3",
    "normal",
    "np_advance",
    "np_direction2",
    "np_direction3",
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
