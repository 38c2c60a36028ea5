"""How pickles hold arrays, types and devices. A change here needs a new `pickles.FORMAT`."""

from collections.abc import Callable
from typing import Any

from tack.ir.types import ARRAY_TYPES
from tack.lang.creation import array
from tack.lang.elements import ElementType
from tack.lang.ndarray import _unpickle
from tack.runtime.devices import device

BUILDERS: dict[str, Callable[..., Any]] = {
    "array": _unpickle,
    "scalar": {type.name: type for type in ARRAY_TYPES}.__getitem__,
    "element": ElementType,
    "device": device,
    "struct": lambda cls, fields: cls(**fields),
    "structs": lambda values, dtype, device, layout: array(
        values, dtype, device=device, layout=layout
    ),
}
