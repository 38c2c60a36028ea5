"""Scalars, vectors and tensors as lists of components, with their algebra and their calculus."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, TypeAlias

from tack.dataset.expressions.scalar_graph import Real, call, number_of, select, sqrt, total
from tack.dataset.expressions.terms import ExprError

Rows: TypeAlias = list[list[Real]]
Along: TypeAlias = Callable[[Real, int], Real]  # The derivative of a scalar along an axis.

_AXES = range(3)
SYMMETRIC = (0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (0, 2)  # The entries of six components.
_TURNS = (1, 2), (2, 0), (0, 1)  # For each axis, the other two in cyclic order.


class Value(NamedTuple):
    """The components, row after row. `shape` is that of an element of the result."""

    parts: tuple[Real, ...]
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{len(self.parts)} components" if self.shape else "a scalar"


def value_of(parts: Iterable[Real]) -> Value:
    given = tuple(parts)
    return Value(given, (len(given),) if len(given) > 1 else ())


def componentwise(rule: Callable[..., Real], *values: Value) -> Value:
    """A scalar stands for every component, and a symmetric tensor for its nine."""
    model = max(values, key=lambda x: (len(x.parts), len(x.shape)))
    width, columns = len(model.parts), []
    for value in values:
        if (len(value.parts), width) == (6, 9):
            value = _tensor(_rows(value), model)
        if len(value.parts) not in (1, width):
            hint = ": for a tensor's product with a vector, use dot" if width in (6, 9) else ""
            raise ExprError(f"cannot combine {value} with {model}{hint}")
        columns.append(value.parts * (width // len(value.parts)))
    return Value(tuple(map(rule, *columns)), model.shape)


def component(value: Value, *indices: Value) -> Value:
    if not value.shape:
        raise ExprError("a scalar has no components")
    if any(index.shape for index in indices):
        raise ExprError("an index must be a scalar")
    if len(indices) == 1:
        return value_of([_pick(list(value.parts), indices[0].parts[0])])
    if len(value.shape) == 2:
        width = value.shape[1]
        rows = [list(value.parts[k : k + width]) for k in range(0, len(value.parts), width)]
    else:
        rows = _rows(value)
    row, column = (index.parts[0] for index in indices)
    return value_of([_pick([_pick(each, column) for each in rows], row)])


def _pick(parts: list[Real], index: Real) -> Real:
    """An index that is computed from fields gives NaN where it is out of range."""
    if (known := number_of(index)) is None:
        found: Real = float("nan")
        for k, part in enumerate(parts):
            found = select(call("eq", call("floor", index), k), part, found)
        return found
    if known not in range(-len(parts), len(parts)):
        raise ExprError(f"the index must be from 0 to {len(parts) - 1}, not {known:g}")
    return parts[int(known)]


# --- Vectors ---


def _vector(value: Value) -> list[Real]:
    if len(value.parts) not in (2, 3):
        raise ExprError(f"this needs a vector of 2 or 3 components, not {value}")
    return [*value.parts, 0.0][:3]


def _inner(a: Iterable[Real], b: Iterable[Real]) -> Real:
    return total(x * y for x, y in zip(a, b, strict=True))


def _cross(a: list[Real], b: list[Real]) -> list[Real]:
    return [a[j] * b[k] - a[k] * b[j] for j, k in _TURNS]


def mag(v: Value) -> Value:
    return value_of([call("length" if v.shape else "abs", *v.parts)])


def mag2(v: Value) -> Value:
    return value_of([_inner(v.parts, v.parts)])


def norm(v: Value) -> Value:
    return componentwise(partial(call, "div"), v, mag(v))


def cross(a: Value, b: Value) -> Value:
    return value_of(_cross(_vector(a), _vector(b)))


def dot(a: Value, b: Value) -> Value:
    """With a tensor, this is the product of matrices."""
    if _is_tensor(a) and _is_tensor(b):
        product = [[_inner(row, x) for x in _transposed(_rows(b))] for row in _rows(a)]
        return _tensor(product, a)
    if _is_tensor(a):
        return value_of(_inner(row, _vector(b)) for row in _rows(a))
    if _is_tensor(b):
        return value_of(_inner(_vector(a), column) for column in _transposed(_rows(b)))
    if len(a.parts) != len(b.parts):
        raise ExprError(f"dot cannot combine {a} with {b}")
    return value_of([_inner(a.parts, b.parts)])


def outer(a: Value, b: Value) -> Value:
    return value_of(x * y for x in _vector(a) for y in _vector(b))


# --- Tensors ---


def _is_tensor(value: Value) -> bool:
    return value.shape in ((6,), (9,), (3, 3))


def _rows(value: Value) -> Rows:
    if not _is_tensor(value):
        raise ExprError(f"this needs a tensor of 9 or 6 components, not {value}")
    places = (0, 3, 5, 3, 1, 4, 5, 4, 2) if value.shape == (6,) else range(9)
    return [[value.parts[places[3 * i + j]] for j in _AXES] for i in _AXES]


def _tensor(rows: Rows, model: Value, *, is_symmetric: bool = False) -> Value:
    """In the form of `model`, if that can hold it."""
    if is_symmetric and model.shape == (6,):
        return value_of(rows[i][j] for i, j in SYMMETRIC)
    return Value(tuple(x for row in rows for x in row), (3, 3) if model.shape == (3, 3) else (9,))


def _transposed(rows: Rows) -> Rows:
    return [[row[j] for row in rows] for j in _AXES]


def trace(t: Value) -> Value:
    return value_of([total(row[i] for i, row in enumerate(_rows(t)))])


def det(t: Value) -> Value:
    first, second, third = _rows(t)
    return value_of([_inner(first, _cross(second, third))])


def transpose(t: Value) -> Value:
    return _tensor(_transposed(_rows(t)), t, is_symmetric=True)


def inv(t: Value) -> Value:
    """At unit size, the determinant of a modulus or a permeability stays within f32's range."""
    size = mag(t).parts[0]
    rows = [[call("div", x, size) for x in row] for row in _rows(t)]
    cofactors = [_cross(rows[j], rows[k]) for j, k in _TURNS]
    divisor = _inner(rows[0], cofactors[0]) * size
    inverse = [[call("div", x, divisor) for x in row] for row in _transposed(cofactors)]
    return _tensor(inverse, t, is_symmetric=True)


def sym(t: Value) -> Value:
    return componentwise(lambda a, b: a if a is b else 0.5 * (a + b), t, transpose(t))


def skew(t: Value) -> Value:
    halves = componentwise(lambda a, b: 0.0 if a is b else 0.5 * (a - b), t, transpose(t))
    return _tensor(_rows(halves), t)


def dev(t: Value) -> Value:
    mean, rows = trace(t).parts[0] / 3.0, _rows(t)
    for i in _AXES:
        rows[i][i] -= mean
    return _tensor(rows, t, is_symmetric=True)


def ddot(a: Value, b: Value) -> Value:
    return value_of([total(map(_inner, _rows(a), _rows(b)))])


def vonmises(t: Value) -> Value:
    entries = [x for row in _rows(dev(sym(t))) for x in row]
    return value_of([sqrt(1.5) * call("length", *entries)])


def eigvals(t: Value) -> Value:
    rows = _rows(sym(t))
    entries = [rows[i][j] for i, j in SYMMETRIC]
    return value_of(call(f"eigenvalue{k}", call("spectrum", *entries), *entries) for k in _AXES)


# --- Derivatives ---


def grad(along: Along, u: Value) -> Value:
    return value_of(along(part, axis) for part in u.parts for axis in _AXES)


def div(along: Along, u: Value) -> Value:
    rows = _rows(u) if _is_tensor(u) else [_vector(u)]
    return value_of(total(map(along, row, _AXES)) for row in rows)


def curl(along: Along, u: Value) -> Value:
    v = _vector(u)
    return value_of(along(v[k], j) - along(v[j], k) for j, k in _TURNS)


def qcrit(along: Along, u: Value) -> Value:
    g = _rows(grad(along, value_of(_vector(u))))
    stretch = total(g[i][i] * g[i][i] for i in _AXES)
    return value_of([-0.5 * stretch - total(g[j][k] * g[k][j] for j, k in _TURNS)])


def laplacian(along: Along, u: Value) -> Value:
    return componentwise(lambda x: total(along(along(x, k), k) for k in _AXES), u)
