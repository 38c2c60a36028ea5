"""The operations on elements, by NumPy's names for them: kernel code for each, and its types."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tack.frontend import intrinsics
from tack.frontend.declaring import intrinsic_of
from tack.frontend.intrinsics import select
from tack.frontend.primitives import to_bits
from tack.ir.types import ScalarType, bool_, i8, i32, u8, u64
from tack.lang.constant import constant
from tack.lang.func import func
from tack.lang.roles import Val
from tack.numerics.promotion import Kind, common_type, loop_types

Code = Callable[..., Any]  # A device function, an intrinsic, or NumPy's spelling of one.


class Loop(NamedTuple):
    """An operation for certain operands. They convert to `inputs` before `code` gets them."""

    code: Code
    inputs: tuple[ScalarType, ...]
    result: ScalarType


@func
def _equal(x: Val, y: Val) -> Val:
    return x == y


@func
def _not_equal(x: Val, y: Val) -> Val:
    return x != y


@func
def _less(x: Val, y: Val) -> Val:
    return x < y


@func
def _less_equal(x: Val, y: Val) -> Val:
    return x <= y


@func
def _greater(x: Val, y: Val) -> Val:
    return x > y


@func
def _greater_equal(x: Val, y: Val) -> Val:
    return x >= y


@func
def _and(x: Val, y: Val) -> Val:
    return x & y


@func
def _or(x: Val, y: Val) -> Val:
    return x | y


@func
def _xor(x: Val, y: Val) -> Val:
    return x ^ y


@func
def _left_shift(x: Val, y: Val) -> Val:
    return x << y


@func
def _right_shift(x: Val, y: Val) -> Val:
    return x >> y


@func
def _invert(x: Val) -> Val:
    return ~x


@func
def _same(x: Val) -> Val:
    return x


@func
def _signbit(x: Val) -> Val:
    return to_bits(x) < 0


@func
def _conjugate(x: Val) -> Val:
    return x.conjugate()


COMPARISONS: dict[str, Code] = {
    "equal": _equal, "not_equal": _not_equal, "less": _less, "less_equal": _less_equal,
    "greater": _greater, "greater_equal": _greater_equal,
}  # fmt: skip

# Kernel code knows these by NumPy's own names.
_SPELLED = """
    add subtract multiply divide floor_divide remainder power negative absolute fabs square sign
    minimum maximum fmin fmax logical_and logical_or logical_xor logical_not floor ceil trunc rint
    sqrt cbrt hypot exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan arctan2
    sinh cosh tanh arcsinh arccosh arctanh copysign isnan isinf isfinite radians degrees deg2rad
    rad2deg
""".split()

UFUNCS: dict[str, Code] = {
    **{name: getattr(np, name) for name in _SPELLED},
    **COMPARISONS,
    "bitwise_and": _and, "bitwise_or": _or, "bitwise_xor": _xor, "invert": _invert,
    "left_shift": _left_shift, "right_shift": _right_shift, "positive": _same,
    "signbit": _signbit, "conjugate": _conjugate,
}  # fmt: skip

_FOR_COMPLEX = frozenset(
    "add subtract multiply divide negative positive absolute square conjugate equal not_equal "
    "sqrt exp log where".split()
)

# A kernel has shortcuts for these literal exponents, with other bits than the general power's.
LITERAL_POWERS = {exponent: f"**{exponent}" for exponent in (-1, 0, 0.5, 1, 2, 3, 4)}


@functools.cache
def loop_for(name: str, kinds: tuple[Kind, ...]) -> Loop:
    """`name` is that of a ufunc or an intrinsic, one of `LITERAL_POWERS`, or "where"."""
    loop = _loop_for(name, kinds)
    if any(each.is_complex for each in loop.inputs) and name not in _FOR_COMPLEX:
        if name not in ("**-1", "**0", "**1", "**2", "**3", "**4"):
            raise TypeError(f"'{name}' takes no arrays of complex numbers: use their .numpy()")
    return loop


def _loop_for(name: str, kinds: Sequence[Kind]) -> Loop:
    if name == "where":
        common = common_type(kinds[1:])
        return Loop(select, (bool_, common, common), common)
    if name.startswith("**"):
        *inputs, result = loop_types(np.power, kinds)
        return Loop(_literal_power(name), tuple(inputs), result)
    if name in ("floor", "ceil", "trunc", "round", "conjugate"):
        common = common_type(kinds)
        if common.kind in "biu" or (name == "conjugate" and common.is_float):
            return Loop(_same, (common,), i8 if (name, common) == ("conjugate", bool_) else common)
        name = "rint" if name == "round" else name
    if name not in UFUNCS:
        return _intrinsic_loop(name, kinds)
    if name.startswith("logical_"):
        return Loop(UFUNCS[name], (bool_,) * len(kinds), bool_)
    *inputs, result = loop_types(getattr(np, name), kinds)
    code = np.logical_not if name == "invert" and result is bool_ else UFUNCS[name]
    if name in COMPARISONS and inputs[0] is not inputs[1]:
        code = _across_signs(code)
    return Loop(code, tuple(inputs), result)


def _intrinsic_loop(name: str, kinds: Sequence[Kind]) -> Loop:
    """For those that NumPy lacks."""
    code, common = getattr(intrinsics, name), common_type(kinds)
    record = intrinsic_of(code)
    if record and (record.routine or record.operation):
        type = loop_types(np.sqrt, [common])[-1]
        return Loop(code, (type,) * len(kinds), type)
    if not common.is_integer:
        raise TypeError(f"tack.{name}() takes integers, not {common!r}")
    return Loop(code, (common,), i32)


@functools.cache
def _literal_power(name: str) -> Code:
    exponent = constant(next(x for x, each in LITERAL_POWERS.items() if each == name))

    @func
    def power(x: Val, _: Val) -> Val:
        return x**exponent

    return power


@functools.cache
def _across_signs(compare: Code) -> Code:
    """For an i64 and a u64, in either order, which no one type holds."""

    @func
    def exact(x: Val, y: Val) -> Val:
        x_is_negative, y_is_negative = x < u8(0), y < u8(0)
        differ = x_is_negative != y_is_negative
        return select(differ, compare(y_is_negative, x_is_negative), compare(u64(x), u64(y)))

    return exact
