"""Arithmetic on constants that have no type of their own. Python itself does it."""

import operator
from collections.abc import Callable
from typing import Any

from tack.frontend.errors import mistyped
from tack.frontend.values.kinds import Number
from tack.frontend.values.literals import literal

# Far more than any float holds, and few enough that no power takes long to compute.
_MOST_BITS = 4096

_ON_ANY_NUMBERS: dict[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv,
    "floordiv": operator.floordiv, "mod": operator.mod, "pow": operator.pow,
    "neg": operator.neg, "abs": abs,
}  # fmt: skip

# Python's `min` and `max` of floats depend on where a NaN stands, and the language's do not.
_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    **_ON_ANY_NUMBERS, "min": min, "max": max, "and": operator.and_, "or": operator.or_,
    "xor": operator.xor, "not": operator.invert,
    "shift_left": operator.lshift, "shift_right": operator.rshift,
}  # fmt: skip


def exact_result(op: str, *operands: Number) -> Number | None:
    """None unless they are all such constants, and Python has a real number for an answer."""
    values = [value for operand in operands if (value := operand.exact) is not None]
    are_integers = all(isinstance(value, int) for value in values)
    function = (_ON_INTEGERS if are_integers else _ON_ANY_NUMBERS).get(op)
    if function is None or len(values) != len(operands):
        return None
    if are_integers and _least_bits(op, int(values[0]), int(values[-1])) > _MOST_BITS:
        raise mistyped("the result does not fit in 64 bits, nor in a float", "use smaller numbers")
    try:
        value = function(*values)
    except (ArithmeticError, ValueError):
        return None
    is_literal = all(operand.is_literal for operand in operands)
    if not (isinstance(value, int) or (isinstance(value, float) and is_literal)):
        return None
    result = literal(value)
    result.is_literal = is_literal
    result.is_structural = any(operand.is_structural for operand in operands)
    return result


def exact_comparison(op: str, left: Number, right: Number) -> bool | None:
    if left.exact is None or right.exact is None:
        return None
    return bool(getattr(operator, op)(left.exact, right.exact))


def _least_bits(op: str, first: int, last: int) -> int:
    if op == "pow":
        return max(first.bit_length() - 1, 0) * last
    return first.bit_length() + (last if op == "shift_left" and first else 0)
