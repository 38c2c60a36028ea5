"""Finding the kernel code behind an intrinsic."""

import functools

from tack.frontend.declaring import Intrinsic
from tack.frontend.library import (
    error_function,
    exponential,
    gamma_function,
    inverse_hyperbolic,
    inverse_trigonometric,
    logarithm,
    roots,
    trigonometric,
)
from tack.frontend.source.definition import DeviceFunction, routine

_MODULES = (
    error_function, exponential, gamma_function, inverse_hyperbolic, inverse_trigonometric,
    logarithm, roots, trigonometric,
)  # fmt: skip


@functools.cache
def routine_of(intrinsic: Intrinsic) -> DeviceFunction:
    if callable(intrinsic.routine):
        return routine(intrinsic.routine)
    for module in _MODULES:
        if isinstance(function := vars(module).get(intrinsic.name), DeviceFunction):
            return function
    raise LookupError(f"no module that {__name__} lists has a routine named {intrinsic.name}")
