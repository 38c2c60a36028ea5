"""What `numpy.asarray(a)`, `numpy.sum(a)` and their kin get from an array."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from tack.runtime.buffers import HostArray

Reduction = TypeVar("Reduction", bound=Callable[[Any], float])

_ALWAYS_PASSED = ("axis", "dtype", "out")


def handed_to_numpy(download: HostArray, dtype: Any, copy: bool | None) -> HostArray:
    """The result of `__array__`, which is always a copy.

    A caller that did not ask for one may take it for a view. Its writes would be lost, so it gets a
    read-only array.
    """
    values = np.asarray(download, dtype)
    values.flags.writeable = bool(copy)
    return values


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
