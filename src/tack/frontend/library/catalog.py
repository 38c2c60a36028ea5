"""Finding the kernel code behind an intrinsic."""

import functools

from tack.frontend.declaring import Intrinsic
from tack.frontend.library import exponential, inverse_trigonometric, logarithm, trigonometric
from tack.frontend.source.definition import DeviceFunction, routine

_MODULES = (exponential, inverse_trigonometric, logarithm, trigonometric)


@functools.cache
def routine_of(intrinsic: Intrinsic) -> DeviceFunction:
    if callable(intrinsic.routine):
        return routine(intrinsic.routine)
    for module in _MODULES:
        if isinstance(function := vars(module).get(intrinsic.name), DeviceFunction):
            return function
    raise LookupError(f"no module that {__name__} lists has a routine named {intrinsic.name}")
