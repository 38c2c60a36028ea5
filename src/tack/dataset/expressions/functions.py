"""Every operator and function of an expression, by name."""

import inspect
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from tack.dataset.expressions import algebra
from tack.dataset.expressions.algebra import Value, componentwise, value_of
from tack.dataset.expressions.scalar_graph import UNARY, Real, call, equal, less, log, select, sign
from tack.dataset.expressions.terms import Term

Rule = Callable[..., Real]


class Function(NamedTuple):
    rule: Callable[..., Value] | None  # None for those in `STAGES`.
    least: int  # Of its arguments.
    most: float
    order: int = 0  # Of the derivatives that it takes. The rule then starts with an `Along`.


# These move their argument to other entities of the mesh, so it is computed beforehand.
STAGES = "points", "cells", "owner", "neighbor", "fsum"

_add, _mul, _div, _differs = (partial(call, op) for op in ("add", "mul", "div", "ne"))


def _truth(x: Real) -> Real:
    return _differs(x, 0.0)


def _and(a: Real, b: Real) -> Real:
    return select(a, _truth(b), 0.0)


def _or(a: Real, b: Real) -> Real:
    return select(a, 1.0, _truth(b))


def _minimum(a: Real, b: Real) -> Real:
    return select(_or(less(b, a), _differs(b, b)), b, a)


def _maximum(a: Real, b: Real) -> Real:
    return select(_or(less(a, b), _differs(b, b)), b, a)


def _median(a: Real, b: Real, c: Real) -> Real:
    """VTK writes clamp(low, x, high), and most others clamp(x, low, high). This is both."""
    return _maximum(_minimum(a, b), _minimum(_maximum(a, b), c))


def _inverse_clamp(low: Real, x: Real, high: Real) -> Real:
    nearer = select(less(high - x, x - low), high, low)
    return select(_and(less(low, x), less(x, high)), nearer, x)


def _round(x: Real) -> Real:
    whole = call("trunc", x)
    return select(less(call("abs", x - whole), 0.5), whole, whole + sign(x))


def _round_to(x: Real, digits: Real) -> Real:
    scale = call("power", 10.0, call("floor", digits))
    return _div(_round(x * scale), scale)


def _primitive(op: str) -> Rule:
    return lambda a, b: call(op, a, b)


def _unary(op: str) -> Rule:
    return lambda x: call(op, x)


def _scaling(factor: float) -> Rule:
    return lambda x: x * factor


_COMPONENTWISE: dict[str, Rule] = {
    **{name: _unary(name) for name in UNARY},
    **{name: _primitive(name) for name in ("atan2", "remainder", "floor_divide")},
    **{
        name: _primitive(op)
        for op, names in (
            ("add", "+"), ("sub", "-"), ("mul", "*"), ("div", "/"), ("fmod", "% mod"),
            ("power", "^ pow"), ("lt", "<"), ("le", "<="), ("eq", "== equal"),
            ("ne", "!= not_equal"), ("length", "hypot"),
        )
        for name in names.split()
    },
    ">": lambda a, b: less(b, a),
    ">=": lambda a, b: call("le", b, a),
    "negative": _unary("neg"),
    "not": lambda x: equal(x, 0.0),
    "and": _and,
    "or": _or,
    "nand": lambda a, b: 1.0 - _and(a, b),
    "nor": lambda a, b: 1.0 - _or(a, b),
    "xor": lambda a, b: _differs(_truth(a), _truth(b)),
    "xnor": lambda a, b: equal(_truth(a), _truth(b)),
    "if": lambda condition, a, b: select(condition, a, b),
    "minimum": _minimum,
    "maximum": _maximum,
    "fmin": lambda a, b: select(_or(less(b, a), _differs(a, a)), b, a),
    "fmax": lambda a, b: select(_or(less(a, b), _differs(a, a)), b, a),
    "clamp": _median,
    "iclamp": _inverse_clamp,
    "inrange": lambda low, x, high: _and(call("le", low, x), call("le", x, high)),
    "isnan": lambda x: _differs(x, x),
    "isinf": lambda x: equal(call("abs", x), math.inf),
    "isfinite": lambda x: less(call("abs", x), math.inf),
    "sign": sign,
    "sgn": sign,
    "round": _round,
    "roundn": _round_to,
    "frac": lambda x: x - call("trunc", x),
    "ln": _unary("log"),
    "logn": lambda x, base: _div(log(x), log(base)),
    "root": lambda x, n: call("power", x, _div(1.0, n)),
    "cbrt": lambda x: sign(x) * call("power", call("abs", x), 1 / 3),
    "exp2": lambda x: call("power", 2.0, x),
    "square": lambda x: x * x,
    "reciprocal": lambda x: _div(1.0, x),
    "cot": lambda x: _div(1.0, call("tan", x)),
    "sec": lambda x: _div(1.0, call("cos", x)),
    "csc": lambda x: _div(1.0, call("sin", x)),
    "sinc": lambda x: select(equal(x, 0.0), 1.0, _div(call("sin", x), x)),
    "ncdf": lambda x: 0.5 * call("erfc", x * -math.sqrt(0.5)),
    "deg2rad": _scaling(math.pi / 180),
    "rad2deg": _scaling(180 / math.pi),
    "deg2grad": _scaling(10 / 9),
    "grad2deg": _scaling(9 / 10),
}  # fmt: skip

# These run over the components of one argument, or else over the arguments.
_REDUCTIONS: dict[str, Callable[[list[Real]], Real]] = {
    "min": partial(reduce, _minimum),
    "max": partial(reduce, _maximum),
    "sum": partial(reduce, _add),
    "mul": partial(reduce, _mul),
    "avg": lambda parts: reduce(_add, parts) / len(parts),
    "mand": lambda parts: _truth(reduce(_and, parts)),
    "mor": lambda parts: _truth(reduce(_or, parts)),
}


def _joined(*values: Value) -> Value:
    return value_of(part for value in values for part in value.parts)


def _reduction(rule: Callable[[list[Real]], Real]) -> Function:
    def reduced(first: Value, *others: Value) -> Value:
        if not others:
            return value_of([rule(list(first.parts))])
        return componentwise(lambda *parts: rule(list(parts)), first, *others)

    return Function(reduced, 1, math.inf)


def _fixed(rule: Callable[..., Value], model: Callable[..., object]) -> Function:
    count = len(inspect.signature(model).parameters)
    return Function(rule, count, count)


_ALGEBRA = (
    algebra.mag, algebra.mag2, algebra.norm, algebra.dot, algebra.cross, algebra.outer,
    algebra.trace, algebra.det, algebra.transpose, algebra.inv, algebra.sym, algebra.skew,
    algebra.dev, algebra.ddot, algebra.vonmises, algebra.eigvals,
)  # fmt: skip

FUNCTIONS: dict[str, Function] = {
    **{name: _fixed(partial(componentwise, rule), rule) for name, rule in _COMPONENTWISE.items()},
    **{name: _reduction(rule) for name, rule in _REDUCTIONS.items()},
    **{rule.__name__: _fixed(rule, rule) for rule in _ALGEBRA},
    **dict.fromkeys(STAGES, Function(None, 1, 1)),
    "vector": Function(_joined, 1, math.inf),
    "component": Function(algebra.component, 2, 3),
    "grad": Function(algebra.grad, 1, 1, order=1),
    "div": Function(algebra.div, 1, 1, order=1),
    "curl": Function(algebra.curl, 1, 1, order=1),
    "qcrit": Function(algebra.qcrit, 1, 1, order=1),
    "laplacian": Function(algebra.laplacian, 1, 1, order=2),
}


def check_arity(term: Term) -> None:
    _, least, most, _ = FUNCTIONS[term.op]
    if least <= len(term.args) <= most:
        return
    if term.op == "component":
        raise term.error("a vector takes one index, and a tensor one or two")
    count = f"{'at least ' * (most > least)}{least} argument{'s' * (least > 1)}"
    raise term.error(f"{term.op} takes {count}, not {len(term.args)}")
