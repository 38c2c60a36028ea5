"""Expressions taken apart into operations on scalars, which are shared and can be differentiated.

A plain float among them is a constant of ours, such as the zeros of `iHat`, and is simplified
away where it can be. The user's numbers are nodes instead, which the kernel reads at run time.
"""

import math
from collections.abc import Callable, Container, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tack.dataset.expressions.terms import ExprError

MOST_OPERATIONS = 5_000

Real: TypeAlias = "Scalar | float"


def _operator(op: str, *, is_reflected: bool = False) -> Callable[["Scalar", Real], Real]:
    return lambda self, other: call(op, other, self) if is_reflected else call(op, self, other)


class Scalar:
    """A primitive with its `args`, a "number" with its `value`, or a "leaf" that reads a field."""

    def __init__(self, graph: "Graph", op: str, args: tuple[Real, ...], value: Any) -> None:
        self.graph, self.op, self.args, self.value = graph, op, args, value
        self.serial = graph.count

    __add__, __radd__ = _operator("add"), _operator("add", is_reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", is_reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", is_reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", is_reflected=True)

    def __neg__(self) -> Real:
        return call("neg", self)


class Graph:
    """Equal operations on the same nodes are one node."""

    def __init__(self) -> None:
        self.count = 0
        self._nodes: dict[Any, Scalar] = {}

    def _new(self, op: str, args: tuple[Real, ...] = (), value: Any = None) -> Scalar:
        self.count += 1
        if self.count > MOST_OPERATIONS:
            raise ExprError(
                f"the expression needs more than {MOST_OPERATIONS:,} operations on scalars: "
                "evaluate a part of it first"
            )
        return Scalar(self, op, args, value)

    def number(self, value: float) -> Scalar:
        """Equal numbers stay apart, or the kernel would depend on which happen to be equal."""
        return self._new("number", value=value)

    def leaf(self, value: Any) -> Scalar:
        if value not in self._nodes:
            self._nodes[value] = self._new("leaf", value=value)
        return self._nodes[value]

    def node(self, op: str, args: tuple[Real, ...]) -> Scalar:
        if (op, args) not in self._nodes:
            known = [number_of(arg) for arg in args]
            is_known = all(each is not None for each in known)
            node = self.number(_folded(op, known)) if is_known else self._new(op, args)
            self._nodes[op, args] = node
        return self._nodes[op, args]


def number_of(x: Real) -> float | None:
    """The value, if it is the same everywhere."""
    if not isinstance(x, Scalar):
        return x
    return x.value if x.op == "number" else None


def call(op: str, *args: Real) -> Real:
    nodes = [arg for arg in args if isinstance(arg, Scalar)]
    if not nodes:
        return _folded(op, args)
    match op, *args:
        case ("add", 0, _) | ("add" | "sub", _, 0) | ("mul", 1, _) | ("mul" | "div", _, 1):
            return nodes[0]
        case ("mul" | "div", 0, _) | ("mul", _, 0) | ("select", _, 0, 0):
            return 0.0
    return nodes[0].graph.node(op, args)


def _folded(op: str, numbers: Iterable[Any]) -> float:
    """NumPy's floats give an infinity or a NaN where Python's would raise."""
    with np.errstate(all="ignore"):
        return np.float64(PRIMITIVES[op].on_host(*map(np.float64, numbers)))


def needed_by(roots: Iterable[Real], known: Container[Scalar] = ()) -> list[Scalar]:
    """The nodes that these are computed from, each after its arguments."""
    found: set[Scalar] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if isinstance(node, Scalar) and node not in found and node not in known:
            found.add(node)
            pending += node.args
    return sorted(found, key=lambda node: node.serial)


def derivative(root: Real, known: dict[Scalar, Real], of_leaf: Callable[[Any], Real]) -> Real:
    """By the chain rule. `known` collects the derivatives along this axis, for later calls."""
    for node in needed_by([root], known):
        rates = [known[arg] if isinstance(arg, Scalar) else 0.0 for arg in node.args]
        if node.op == "leaf":
            known[node] = of_leaf(node.value)
        elif node.op == "select":  # The other arm may be a NaN, which a factor of 0 would keep.
            known[node] = select(node.args[0], *rates[1:])
        elif any(rate != 0 for rate in rates):
            slopes = PRIMITIVES[node.op].slopes(node, *node.args)
            known[node] = total(a * b for a, b in zip(slopes, rates, strict=False))
        else:
            known[node] = 0.0
    return known[root] if isinstance(root, Scalar) else 0.0


def total(terms: Iterable[Real]) -> Real:
    return sum(terms, np.float64(0))


select, sqrt, log, less, equal = (partial(call, op) for op in ("select", "sqrt", "log", "lt", "eq"))


def sign(x: Real) -> Real:
    return less(0.0, x) - less(x, 0.0)


class Primitive(NamedTuple):
    source: str  # In the kernel language. `{all}` is a vector of every argument.
    on_host: Callable[..., Any]
    # Given the result and the arguments, the derivatives by each. Any that are left out are 0.
    slopes: Callable[..., list[Real]] = lambda *_: []


def _power_slopes(result: Real, x: Real, y: Real) -> list[Real]:
    by_base = select(equal(y, 0.0), 0.0, y * call("power", x, y - 1.0))
    return [by_base, select(equal(result, 0.0), 0.0, result * log(x))]


def _length_slopes(result: Real, *parts: Real) -> list[Real]:
    """At its kink it gets 0, as `abs` does. A velocity is zero on a whole wall."""
    return [select(equal(result, 0.0), 0.0, part / result) for part in parts]


def _eigenvalue_slopes(value: Real, _: Real, *tensor: Real) -> list[Real]:
    """From the characteristic polynomial, whose derivative by an entry is its cofactor."""
    xx, yy, zz = (entry - value for entry in tensor[:3])
    xy, yz, xz = tensor[3:]
    diagonal = [yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy]
    others = [2.0 * x for x in (yz * xz - xy * zz, xy * xz - yz * xx, xy * yz - xz * yy)]
    return [0.0, *(cofactor / total(diagonal) for cofactor in diagonal + others)]


def _spectrum(*tensor: float) -> Any:
    matrix = np.array(tensor)[[[0, 3, 5], [3, 1, 4], [5, 4, 2]]]
    return np.linalg.eigvalsh(matrix)[::-1] if np.isfinite(matrix).all() else np.full(3, np.nan)


def _eigenvalue(k: int) -> Primitive:
    """It takes the spectrum, and then the entries for the sake of their derivatives."""
    return Primitive(f"{{0}}[{k}]", lambda values, *_: values[k], _eigenvalue_slopes)


def _bell(x: Real) -> Real:
    return 2 / math.sqrt(math.pi) * call("exp", -x * x)


# Functions of one argument, by the name that kernels have for them. `r` is the result.
_UNARY: dict[str, tuple[Callable[..., Any], Callable[[Real, Real], Real]]] = {
    "abs": (np.abs, lambda r, x: sign(x)),
    "sqrt": (np.sqrt, lambda r, x: 0.5 / r),
    "exp": (np.exp, lambda r, x: r),
    "expm1": (np.expm1, lambda r, x: call("exp", x)),
    "log": (np.log, lambda r, x: 1.0 / x),
    "log2": (np.log2, lambda r, x: 1 / math.log(2) / x),
    "log10": (np.log10, lambda r, x: 1 / math.log(10) / x),
    "log1p": (np.log1p, lambda r, x: 1.0 / (1.0 + x)),
    "sin": (np.sin, lambda r, x: call("cos", x)),
    "cos": (np.cos, lambda r, x: -call("sin", x)),
    "tan": (np.tan, lambda r, x: 1.0 + r * r),
    "asin": (np.arcsin, lambda r, x: 1.0 / sqrt(1.0 - x * x)),
    "acos": (np.arccos, lambda r, x: -1.0 / sqrt(1.0 - x * x)),
    "atan": (np.arctan, lambda r, x: 1.0 / (1.0 + x * x)),
    "sinh": (np.sinh, lambda r, x: call("cosh", x)),
    "cosh": (np.cosh, lambda r, x: call("sinh", x)),
    "tanh": (np.tanh, lambda r, x: 1.0 - r * r),
    "asinh": (np.arcsinh, lambda r, x: 1.0 / call("length", x, 1.0)),
    "acosh": (np.arccosh, lambda r, x: 1.0 / sqrt(x * x - 1.0)),
    "atanh": (np.arctanh, lambda r, x: 1.0 / (1.0 - x * x)),
    "erf": (math.erf, lambda r, x: _bell(x)),
    "erfc": (math.erfc, lambda r, x: -_bell(x)),
    "floor": (np.floor, lambda r, x: 0.0),
    "ceil": (np.ceil, lambda r, x: 0.0),
    "trunc": (np.trunc, lambda r, x: 0.0),
    "rint": (np.rint, lambda r, x: 0.0),
}
UNARY = tuple(_UNARY)
COMPARISONS = "lt", "le", "eq", "ne"


def _unary(name: str) -> Primitive:
    on_host, slope = _UNARY[name]
    return Primitive(f"{name}({{0}})", on_host, lambda r, x: [slope(r, x)])


PRIMITIVES: dict[str, Primitive] = {
    **{name: _unary(name) for name in UNARY},
    "neg": Primitive("-{0}", np.negative, lambda r, x: [-1.0]),
    "add": Primitive("{0} + {1}", np.add, lambda r, x, y: [1.0, 1.0]),
    "sub": Primitive("{0} - {1}", np.subtract, lambda r, x, y: [1.0, -1.0]),
    "mul": Primitive("{0} * {1}", np.multiply, lambda r, x, y: [y, x]),
    "div": Primitive("{0} / {1}", np.divide, lambda r, x, y: [1.0 / y, -r / y]),
    "fmod": Primitive("fmod({0}, {1})", np.fmod, lambda r, x, y: [1.0, (r - x) / y]),
    "remainder": Primitive("{0} % {1}", np.remainder, lambda r, x, y: [1.0, (r - x) / y]),
    "floor_divide": Primitive("{0} // {1}", np.floor_divide),
    "power": Primitive("power({0}, {1})", np.power, _power_slopes),
    "atan2": Primitive(
        "atan2({0}, {1})", np.arctan2, lambda r, y, x: [a / (x * x + y * y) for a in (x, -y)]
    ),
    "length": Primitive("length({all})", math.hypot, _length_slopes),
    "lt": Primitive("real({0} < {1})", np.less),
    "le": Primitive("real({0} <= {1})", np.less_equal),
    "eq": Primitive("real({0} == {1})", np.equal),
    "ne": Primitive("real({0} != {1})", np.not_equal),
    "select": Primitive("select({0} != 0, {1}, {2})", lambda mask, a, b: a if mask else b),
    "spectrum": Primitive("spectrum({all})", _spectrum),
    **{f"eigenvalue{k}": _eigenvalue(k) for k in range(3)},
}
