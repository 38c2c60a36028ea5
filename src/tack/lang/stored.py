"""How pickles hold arrays, types and devices. A change here needs a new `pickles.FORMAT`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tack.ir import types
from tack.lang.elements import ElementType
from tack.lang.ndarray import _unpickle
from tack.runtime.devices import device

BUILDERS: dict[str, Callable[..., Any]] = {
    "array": _unpickle,
    "scalar": partial(getattr, types),
    "element": ElementType,
    "device": device,
}
