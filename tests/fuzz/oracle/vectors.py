"""Vectors and matrices of the oracle's scalars, and Python's operators on all three."""

import functools

import numpy as np

from fuzz.oracle import scalars
from fuzz.oracle.scalars import Call, Invalid, Scalar, add, chosen, multiply


class Vector:
    """A value. One read from a local can `write` a component back to it."""

    def __init__(self, items, write=None):
        self.items, self._write = tuple(items), write
        if not self.items or not all(isinstance(item, Scalar) for item in self.items):
            raise Invalid("a vector is made of scalars")

    def __iter__(self):
        return (item.rounded() for item in self.items)

    def __bool__(self):
        raise Invalid("a vector as a condition")

    def read(self, position, is_literal):
        """A position of None is out of range, and then any component will do."""
        item = self.items[-1 if position is None else position]
        if is_literal:
            return item.rounded()
        self._require_one_type()
        return chosen(item, *self.items)

    def write(self, position, value, is_literal):
        if not is_literal:
            self._require_one_type()
        self._write(position, value, [position] if is_literal else range(len(self.items)))

    def _require_one_type(self):
        if len({(item.type, item.is_weak, item.is_python) for item in self.items}) > 1:
            raise Invalid("the result's type depends on whether the index folds to a constant")

    def swizzle(self, letters):
        items = [self.items["xyzw".index(letter)].rounded() for letter in letters]
        return Vector(items) if len(items) > 1 else items[0]

    def dot(self, other):
        products = [multiply(a, b) for a, b in zip(self, other, strict=True)]
        return functools.reduce(add, products).rounded()

    def __matmul__(self, other):
        return other.transpose() @ self if isinstance(other, Matrix) else self.dot(other)

    def cross(self, other):
        if len(self.items) == 2:
            return Matrix(self, other).determinant()
        (a, b, c), (x, y, z) = self, other
        return Vector([_minor(b, z, c, y), _minor(c, x, a, z), _minor(a, y, b, x)])

    def _with_integers_as(self, type):
        keeps = (*scalars.FLOATS, "u64" if type == "i64" else None)
        return Vector([each if each.type in keeps else each.cast(type) for each in self])

    def norm_sqr(self):
        wide = self._with_integers_as("i64")
        return wide.dot(wide)

    def norm(self):
        return scalars.promoted(np.sqrt, self._with_integers_as(Call.precision).norm_sqr())

    def normalized(self):
        return self._with_integers_as(Call.precision) / self.norm()

    def sum(self):
        pairs = zip(self, self._with_integers_as("i64"), strict=True)
        return functools.reduce(add, [own if own.is_python else wide for own, wide in pairs])

    def min(self):
        return functools.reduce(scalars.minimum, self)

    def max(self):
        return functools.reduce(scalars.maximum, self)


class Matrix:
    def __init__(self, *rows):
        self._rows = [Vector(row) for row in rows]

    def transpose(self):
        return Matrix(*zip(*self._rows, strict=True))

    def __matmul__(self, vector):
        return Vector([row.dot(vector) for row in self._rows])

    def determinant(self):
        (a, b), (c, d) = self._rows
        return _minor(a, d, b, c)


def _minor(a, b, c, d):
    return multiply(a, b).rounded() - multiply(c, d).rounded()


def as_value(operand):
    """A row is read as a vector."""
    return operand.load() if hasattr(type(operand), "load") else operand


def leaves_of(value):
    if isinstance(value := as_value(value), Scalar):
        return [value]
    if not isinstance(value, (tuple, Vector)):
        raise Invalid("not a number")
    return [leaf for part in value for leaf in leaves_of(part)]


def shaped_like(model, leaves):
    if isinstance(model, Scalar):
        return next(leaves)
    return type(model)([shaped_like(part, leaves) for part in model])


def componentwise(function):
    def apply(*operands):
        if {*map(type, operands)} == {Scalar}:
            return function(*operands)
        operands = list(map(as_value, operands))
        count = max(len(each.items) for each in operands if isinstance(each, Vector))
        columns = [o.items if isinstance(o, Vector) else [o] * count for o in operands]
        return Vector([function(*row) for row in zip(*columns, strict=True)])

    return apply


def give_operators(cls):
    for name, function in scalars.OPERATORS.items():
        setattr(cls, f"__{name}__", componentwise(function))


give_operators(Scalar)
give_operators(Vector)
for _letters in ("x", "y", "z", "w", "xy", "yx", "zyx", "xxy"):
    setattr(Vector, _letters, property(functools.partial(Vector.swizzle, letters=_letters)))
