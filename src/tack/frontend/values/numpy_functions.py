"""NumPy's spellings of the intrinsics, and its functions that are a few operations on numbers."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from tack.frontend.errors import plural, unsupported
from tack.frontend.values.complex_numbers import ComplexScalars
from tack.frontend.values.kinds import Builtin, Number, Numeric, Tensor, Value
from tack.frontend.values.layouts import items_of
from tack.frontend.values.linear_algebra import LinearAlgebra
from tack.frontend.values.literals import literal
from tack.frontend.values.requiring import as_numeric
from tack.frontend.values.scalars import Scalars, unfused
from tack.frontend.values.tensors import componentwise
from tack.ir.types import ARRAY_TYPES, bf16

PREFIX = "np."  # Of the name of a `Builtin` that has its rule here.

_Rule = tuple[int, Callable[..., Numeric]]  # The count of arguments, which follow the `Scalars`.

# Those that mean what the intrinsic does, with the intrinsic's name.
_SPELLINGS = {
    **{
        name: name
        for name in (
            "sqrt cbrt hypot sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p "
            "fabs abs copysign isnan isinf isfinite ndindex"
        ).split()
    },
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "power": "pow", "where": "select", "identity": "identity", "eye": "identity",
}  # fmt: skip


def by_identity(intrinsics: Collection[str]) -> dict[int, Value]:
    """What each object of NumPy's stands for, by its `id`, so under any name that it is given."""

    def find(path: str) -> int:
        return id(reduce(getattr, path.split("."), np))

    return {
        **{id(type.numpy_dtype.type): type for type in ARRAY_TYPES if type is not bf16},
        **{find(name): Builtin(own) for name, own in _SPELLINGS.items() if own in intrinsics},
        **{find(name): Builtin(PREFIX + name) for name in _RULES},
    }


def call_numpy(scalars: Scalars, name: str, arguments: Sequence[Value]) -> Numeric:
    arity, rule = _RULES[name.removeprefix(PREFIX)]
    if len(arguments) != arity:
        problem = f"{name}() takes {plural(arity, 'argument')} in kernel code, not {len(arguments)}"
        raise unsupported(problem, "leave out its options")
    result = rule(scalars, *[as_numeric(argument, "an argument") for argument in arguments])
    return componentwise(unfused, result)


def _each(arity: int, function: Callable[..., Number]) -> _Rule:
    return arity, lambda scalars, *operands: componentwise(partial(function, scalars), *operands)


def _operator(arity: int, method: Callable[..., Number], op: str) -> _Rule:
    return _each(arity, lambda scalars, *numbers: method(scalars, op, *numbers))


def _method(arity: int, name: str) -> _Rule:
    def rule(scalars: Scalars, first: Numeric, *others: Any) -> Numeric:
        receiver = first if isinstance(first, Tensor) else Tensor((1,), (first,))
        return LinearAlgebra(scalars).method(name, receiver, others)

    return arity, rule


def _extremum(op: str, scalars: Scalars, x: Number, y: Number) -> Number:
    """Unlike `min` and `max`, it gives NaN if either is one."""
    result = scalars.binary(op, x, y)
    for each in (x, y):
        if each.type.is_float:
            result = scalars.select(scalars.truth(scalars.compare("ne", each, each)), each, result)
    return result


def _of_all(op: str) -> _Rule:
    return 1, lambda scalars, x: reduce(partial(_extremum, op, scalars), items_of(x))


def _of_mask(op: str) -> _Rule:
    return 1, lambda scalars, x: reduce(partial(scalars.logical, op), items_of(x), items_of(x)[0])


def _clip(scalars: Scalars, x: Number, low: Number, high: Number) -> Number:
    return _extremum("min", scalars, _extremum("max", scalars, x, low), high)


def _sign(scalars: Scalars, x: Number) -> Number:
    result = x  # For a NaN.
    for op, sign in (("eq", 0), ("gt", 1), ("lt", -1)):
        applies = scalars.compare(op, x, scalars.cast(literal(0), x.type))
        result = scalars.select(scalars.truth(applies), scalars.cast(literal(sign), x.type), result)
    return result


def _whole(op: str) -> _Rule:
    """An integer stays as it is."""
    return _each(1, lambda scalars, x: x if x.type.is_integer else scalars.operate(op, x))


def _scaled(factor: float) -> _Rule:
    return _each(1, lambda scalars, x: scalars.binary("mul", x, literal(factor)))


def _dot(scalars: Scalars, left: Numeric, right: Numeric) -> Numeric:
    if isinstance(left, Number) or isinstance(right, Number):
        return componentwise(partial(scalars.binary, "mul"), left, right)
    return LinearAlgebra(scalars).matmul(left, right)


def _mean(scalars: Scalars, x: Numeric) -> Numeric:
    total = _RULES["sum"][1](scalars, x)
    return componentwise(partial(scalars.binary, "div"), total, literal(len(items_of(x))))


_ARITHMETIC = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "div", "mod": "mod",
    "floor_divide": "floordiv", "fmin": "min", "fmax": "max",
}  # fmt: skip
_METHODS = {
    "sum": "sum", "trace": "trace", "transpose": "transpose", "linalg.norm": "norm",
    "linalg.det": "determinant", "linalg.inv": "inverse",
}  # fmt: skip

_RULES: dict[str, _Rule] = {
    **{name: _operator(2, Scalars.binary, op) for name, op in _ARITHMETIC.items()},
    **{f"logical_{op}": _operator(2, Scalars.logical, op) for op in ("and", "or", "xor")},
    "logical_not": _operator(1, Scalars.logical, "not"),
    "negative": _operator(1, Scalars.unary, "neg"),
    "square": _each(1, lambda scalars, x: scalars.binary("mul", x, x)),
    "sign": _each(1, _sign),
    **{name: _operator(1, ComplexScalars.part, name) for name in ("real", "imag")},
    "conjugate": _each(1, ComplexScalars.conjugate),
    "angle": _operator(1, ComplexScalars.formula, "phase"),
    **{name: _whole(name) for name in ("floor", "ceil", "trunc", "rint")},
    **dict.fromkeys(("round", "around"), _whole("rint")),
    **dict.fromkeys(("radians", "deg2rad"), _scaled(math.pi / 180)),
    **dict.fromkeys(("degrees", "rad2deg"), _scaled(180 / math.pi)),
    "minimum": _each(2, partial(_extremum, "min")),
    "maximum": _each(2, partial(_extremum, "max")),
    "clip": _each(3, _clip),
    **dict.fromkeys(("min", "amin"), _of_all("min")),
    **dict.fromkeys(("max", "amax"), _of_all("max")),
    "any": _of_mask("or"),
    "all": _of_mask("and"),
    **{name: _method(1, method) for name, method in _METHODS.items()},
    "mean": (1, _mean),
    "cross": _method(2, "cross"),
    "outer": _method(2, "outer_product"),
    "dot": (2, _dot),
    "matmul": (2, lambda scalars, left, right: LinearAlgebra(scalars).matmul(left, right)),
    "array": (1, lambda scalars, x: x),
}
