"""The oracle's loops over arrays and tuples, its assertions, and NumPy's spellings."""

import functools
import itertools
import math
from types import SimpleNamespace

from fuzz.oracle import scalars
from fuzz.oracle.scalars import Invalid, Scalar, chosen
from fuzz.oracle.vectors import Vector, componentwise
from fuzz.oracle.views import View


class Lazy:
    """One axis of a loop, whose items are computed only when their round comes."""

    def __init__(self, getters, *, is_unrolled=False):
        self.getters, self.is_unrolled = list(getters), is_unrolled

    def __len__(self):
        return len(self.getters)

    def __getitem__(self, index):
        found = self.getters[index]
        return Lazy(found, is_unrolled=self.is_unrolled) if isinstance(index, slice) else found


def item_of(entry):
    """An axis of a range has plain integers."""
    return entry() if callable(entry) else Scalar("i64", entry)


class Sequences:
    """While the machine only looks for types, a loop that does not unroll has just one round."""

    def __init__(self, machine):
        self._machine = machine
        self.names = {"enumerate": self._enumerate, "zip": self._zip, "reversed": self._reversed}

    def axes(self, source):
        if isinstance(source, list):  # From `range` or `ndindex`, or one of the functions below.
            return source
        if isinstance(source, (tuple, Vector)):
            return [Lazy([lambda item=item: item for item in source], is_unrolled=True)]
        if not isinstance(source, View) or not source.extents:
            raise Invalid("nothing to loop over")

        def element(position):
            found = source.locate(Scalar("i64", position))
            return found if found.extents else found.load()

        count = 1 if self._machine.is_typing else source.extents[0]
        return [Lazy(functools.partial(element, position) for position in range(count))]

    def _one_axis(self, source):
        axes = self.axes(source)
        if isinstance(axes[0], Lazy):
            return axes[0]
        points = itertools.product(*([[0]] * len(axes) if self._machine.is_typing else axes))
        return Lazy(
            lambda point=point: tuple(map(item_of, point)) if axes[1:] else item_of(point[0])
            for point in points
        )

    def _enumerate(self, source, start=0):
        axis, start = (
            self._one_axis(source),
            start.to("i64") if isinstance(start, Scalar) else start,
        )
        getters = [lambda k=k, get=get: (item_of(k), get()) for k, get in enumerate(axis, start)]
        return [Lazy(getters, is_unrolled=axis.is_unrolled)]

    def _zip(self, *sources):
        axes = list(map(self._one_axis, sources))
        is_unrolled = any(axis.is_unrolled for axis in axes)
        if self._machine.is_typing and is_unrolled:
            axes = [axis if axis.is_unrolled else itertools.repeat(axis[0]) for axis in axes]
        rounds = zip(*axes, strict=False)
        getters = [lambda gets=gets: tuple(get() for get in gets) for gets in rounds]
        return [Lazy(getters, is_unrolled=is_unrolled)]

    def _reversed(self, source):
        return [self._one_axis(source)[::-1]]


def _keeping_nan(function):
    def apply(x, y):
        result = function(x, y)
        return next((chosen(each, x, y) for each in (y, x) if math.isnan(each.value)), result)

    return componentwise(apply)


def numpy_names(builtins):
    minimum, maximum = _keeping_nan(scalars.minimum), _keeping_nan(scalars.maximum)
    return SimpleNamespace(
        minimum=minimum,
        maximum=maximum,
        clip=lambda x, low, high: minimum(maximum(x, low), high),
        fmin=builtins["min"],
        where=builtins["select"],
        sqrt=builtins["sqrt"],
        float32=builtins["f32"],
        dot=Vector.dot,
    )
