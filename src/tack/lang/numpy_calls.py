"""Lets `numpy.sum(a)` and its kin reach an array's own reductions."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Reduction = TypeVar("Reduction", bound=Callable[[Any], float])

_ALWAYS_PASSED = ("axis", "dtype", "out")


def called_by_numpy(reduction: Reduction) -> Reduction:
    """NumPy's function calls the method of its own name, with None for what it was not given."""

    @functools.wraps(reduction)
    def call(self: Any, **options: Any) -> float:
        for name, value in options.items():
            if name not in _ALWAYS_PASSED or value is not None:
                raise TypeError(
                    f"{reduction.__name__}() covers the whole array, and takes no {name!r}: "
                    "for NumPy's options, use the array's .numpy()"
                )
        return reduction(self)

    return cast(Reduction, call)
