"""The oracle's matrices with rows, and its `tack.linalg`.

The latter is NumPy's, in f64, so it predicts values and not last bits: a kernel must round what it
takes from there.
"""

import functools
import operator
from types import SimpleNamespace

import numpy as np

from fuzz.oracle.scalars import FLOATS, Invalid, Scalar
from fuzz.oracle.vectors import Vector, as_value, leaves_of


class Rows(tuple):
    """A matrix whose entries have one float type. One read from a local can `write` itself back."""

    def __new__(cls, rows, write=None):
        self = super().__new__(cls, map(as_value, rows))
        self.write = write
        types = {(leaf.type, leaf.is_weak) for leaf in leaves_of(self)}
        if len(types) > 1 or types.pop() not in [(type, False) for type in FLOATS]:
            raise Invalid("a matrix of several types")
        return self

    def row(self, position):
        """A position of None is out of range, and then any row will do."""
        row = self[position or 0]

        def write_entry(column, value, candidates):
            if column is not None:
                items = [value if k == column else item for k, item in enumerate(row)]
                self.write_row(position, Vector(items))

        return Vector(row, write_entry)

    def write_row(self, position, value):
        row = value if isinstance(value, Vector) else Vector([value] * len(self[0].items))
        self.write(Rows(row if k == position else old for k, old in enumerate(self)))

    def transpose(self):
        return Rows(map(Vector, zip(*self, strict=True)))

    def __matmul__(self, other):
        if isinstance(other, Vector):
            return Vector([row.dot(other) for row in self])
        return Rows(Vector([row.dot(column) for column in other.transpose()]) for row in self)

    def __add__(self, other):
        return Rows(map(operator.add, self, other))

    def __mul__(self, number):
        return Rows(Vector(row * number) for row in self)

    def inverse(self):
        return LINALG.inverse(self)

    def determinant(self):
        return LINALG.determinant(self)


def _to_numpy(value):
    return float(value.value) if isinstance(value, Scalar) else [_to_numpy(x) for x in value]


def _from_numpy(type, value):
    if isinstance(value, tuple):
        return tuple(_from_numpy(type, each) for each in value)
    if not np.ndim(value):
        return Scalar(type, value)
    return (Vector if np.ndim(value) == 1 else Rows)([_from_numpy(type, each) for each in value])


def _by_numpy(function, *arguments):
    try:
        found = function(*[np.array(_to_numpy(each)) for each in arguments])
    except np.linalg.LinAlgError as error:
        raise Invalid("a matrix for which NumPy has no answer") from error
    return _from_numpy(leaves_of(arguments)[0].type, found)


def _svd(m):
    u, s, transposed = np.linalg.svd(m)
    return u, s, transposed.T


def _polar(m):
    u, _, v = _svd(m)
    return u @ v.T, v @ u.T @ m


_FUNCTIONS = {
    **{name: getattr(np.linalg, name) for name in ("solve", "cholesky", "qr", "eigh")},
    **{"inverse": np.linalg.inv, "determinant": np.linalg.det, "diag": np.diag},
    **{"svd": _svd, "polar": _polar},
}
LINALG = SimpleNamespace(
    **{name: functools.partial(_by_numpy, function) for name, function in _FUNCTIONS.items()}
)
