"""What kernel code can do with None, types and functions, which exist only while it compiles."""

import ast
import math
from collections.abc import Sequence

from tack.frontend.errors import unsupported
from tack.frontend.values.kinds import (
    CompiledIn,
    Nothing,
    Number,
    ShapedType,
    Tensor,
    Value,
)
from tack.frontend.values.layouts import flatten, shape_of
from tack.frontend.values.literals import structural
from tack.frontend.values.requiring import as_numeric, describe, describe_shape
from tack.frontend.values.scalars import Scalars
from tack.frontend.values.tensors import vector


def compare_identities(op: ast.cmpop, left: Value, right: Value) -> Number:
    """The signature decides the outcome, so only the chosen side of a test is read."""
    left, right = (Nothing() if side is None else side for side in (left, right))
    if not isinstance(op, (ast.Is, ast.IsNot, ast.Eq, ast.NotEq)):
        as_numeric(left, "an operand")  # It is none, so this raises.
    if not (isinstance(left, CompiledIn) or isinstance(right, CompiledIn)):
        problem = f"`is` cannot compare {describe(left)} with {describe(right)}"
        raise unsupported(problem, "it is for None, types and functions; compare numbers with `==`")
    return structural(int((left == right) == isinstance(op, (ast.Is, ast.Eq))))


def construct(scalars: Scalars, type: ShapedType, arguments: Sequence[Value]) -> Tensor:
    """From one scalar, from every component, from rows, or from a value of that shape."""
    size = math.prod(type.shape)
    whole = as_numeric(arguments[0], "an argument") if len(arguments) == 1 else vector(arguments)
    if shape_of(whole) not in ((), (size,), type.shape):
        problem = f"cannot make {describe_shape(type.shape)} of {describe(whole)}"
        raise unsupported(problem, f"give it {size} scalars, one scalar, or a value of its shape")
    numbers = [scalars.cast(number, type.scalar) for number in flatten(whole)]
    return Tensor(type.shape, tuple(numbers * (size // len(numbers))))
