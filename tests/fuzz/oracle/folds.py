"""The oracle's `sum`, `min`, `max`, `any` and `all` over a generator, from the manual's rules."""

import functools

from fuzz.oracle import scalars
from fuzz.oracle.scalars import FLOATS, Call, Scalar, flag, literal
from fuzz.oracle.vectors import componentwise

_RUN, _BLOCK = 32, 512


class Fold:
    """The translated generator takes its rounds from here, so a sum can regroup them."""

    def __init__(self, points):
        self._points, self._total, self._zero = points, None, None

    def rounds(self, axes, is_innermost):
        points = list(self._points(axes))
        if self._zero is None or not (is_innermost and points):
            yield from points
            return
        width = len(axes[-1])
        whole = width - width % _RUN
        for row in range(0, len(points), width):
            for first in range(0, whole, _BLOCK):
                yield from self._block(points[row + first : row + min(first + _BLOCK, whole)])
            yield from points[row + whole : row + width]

    def _block(self, points):
        before, partials = self._total, [self._zero] * _RUN
        for number, point in enumerate(points):
            self._total = partials[number % _RUN]
            yield point
            partials[number % _RUN] = self._total
        while half := len(partials) // 2:
            partials = [partials[k] + partials[k + half] for k in range(half)]
        self._total = before + partials[0]

    def sum(self, terms, model, start):
        start = literal(0) if start is None else start
        typed = functools.partial(componentwise(_as_total), start, model)
        self._total, self._zero = typed(start), typed(literal(-0.0))
        for term in terms:
            self._total = typed(self._total + term)
        return self._total


def _as_total(start, term, value):
    first = ("u64" if term.type == "u64" else "i64") if start.is_python else start.type
    type = scalars.common_type([first, term.type])
    if type in FLOATS and (start.is_python or start.is_weak):
        type = max(type, Call.precision)
    return Scalar(type, value.to(type), is_python=start.is_python and type == "i64")


def extremum(name, terms, model, default):
    """None if there is neither a term nor a default."""
    found = list(terms)
    if found:
        choose = componentwise(scalars.minimum if name == "min" else scalars.maximum)
        found = functools.reduce(choose, found, found[0])
    else:
        found = default
    return found if default is None else componentwise(scalars.chosen)(found, model, default)


def search(name, terms):
    return flag({"any": any, "all": all}[name](terms))
