"""The operators of a field, which build an expression and compute nothing."""

from collections.abc import Callable
from typing import Any

# NumPy's ufuncs, with their names in an expression.
_UFUNCS = {
    name: name
    for name in """sqrt cbrt square reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan sinh
    cosh tanh hypot deg2rad rad2deg floor ceil trunc rint sign negative remainder floor_divide
    minimum maximum fmin fmax equal not_equal isnan isinf isfinite""".split()
} | {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "fmod": "%", "power": "^",
    "float_power": "^", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=",
    "logical_and": "and", "logical_or": "or", "logical_xor": "xor", "logical_not": "not",
    "bitwise_and": "and", "bitwise_or": "or", "invert": "not", "absolute": "abs", "fabs": "abs",
    "arcsin": "asin", "arccos": "acos", "arctan": "atan", "arctan2": "atan2", "arcsinh": "asinh",
    "arccosh": "acosh", "arctanh": "atanh", "radians": "deg2rad", "degrees": "rad2deg",
    "matmul": "dot", "vecdot": "dot",
}  # fmt: skip


def _applied(op: str, *operands: Any) -> Any:
    """Expressions are fields too, and so cannot be imported first. `pyproject.toml` lists this."""
    from tack.dataset.expressions.trees import applied  # noqa: PLC0415

    return applied(op, *operands)


def _unary(op: str) -> Callable[[Any], Any]:
    return lambda self: _applied(op, self)


def _binary(op: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: _applied(op, self, other)


def _reflected(op: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: _applied(op, other, self)


def _in_place(op: str) -> Callable[[Any, Any], Any]:
    """`field *= 2` is the same quantity still. Only a sum is sure to keep its unit."""

    def update(self: Any, other: Any) -> Any:
        result, labels = _applied(op, self, other), self.labels()
        kept = ["roles", "component_names", *["unit"] * (op in "+-")]
        if result is not NotImplemented:
            vars(result).update({name: labels[name] for name in kept if name in labels})
        return result

    return update


class Arithmetic:
    """`==` is left as identity, since fields are looked for in lists and serve as keys."""

    __add__, __radd__ = _binary("+"), _reflected("+")
    __sub__, __rsub__ = _binary("-"), _reflected("-")
    __mul__, __rmul__ = _binary("*"), _reflected("*")
    __truediv__, __rtruediv__ = _binary("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _binary("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _binary("^"), _reflected("^")
    __matmul__, __rmatmul__ = _binary("dot"), _reflected("dot")
    __and__, __rand__ = _binary("and"), _reflected("and")
    __or__, __ror__ = _binary("or"), _reflected("or")
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __neg__, __abs__, __invert__ = _unary("negative"), _unary("abs"), _unary("not")
    __iadd__, __isub__, __imul__, __itruediv__ = map(_in_place, "+-*/")
    __iter__ = None  # Python would otherwise index 0, 1, 2 and so on without end.

    def __pos__(self) -> Any:
        return _applied("*", self, 1)

    def __getitem__(self, index: Any) -> Any:
        """A component, or with two indices an entry of a tensor."""
        indices = index if isinstance(index, tuple) else [index]
        if any(isinstance(each, (slice, str)) for each in indices):
            raise TypeError("[k] picks a component of a field: its numbers are in .values.numpy()")
        return _applied("component", self, *indices)

    def __array__(self, *_: Any, **__: Any) -> Any:
        """NumPy would otherwise take a field for one number, and `np.mean` would return it."""
        raise TypeError("only NumPy's ufuncs take a field: its numbers are in .values.numpy()")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.__name__ not in _UFUNCS:
            return NotImplemented
        return _applied(_UFUNCS[ufunc.__name__], *operands)
