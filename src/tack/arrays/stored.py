"""How pickles hold implicit arrays: by the name of the class, and its attributes.

A change to those attributes needs a new `pickles.FORMAT`, and a step here from the old one.
"""

import copyreg
from collections.abc import Callable
from typing import Any

from tack.arrays import base, composites, generated, grids, views
from tack.arrays.base import ImplicitArray
from tack.pickles import pickled

_CLASSES = {
    name: member
    for module in (base, composites, generated, grids, views)
    for name, member in vars(module).items()
    if isinstance(member, type) and issubclass(member, ImplicitArray)
}


def with_attributes(cls: type[Any], attributes: dict[str, Any]) -> Any:
    result = object.__new__(cls)
    vars(result).update(attributes)
    return result


def _reduce(array: ImplicitArray) -> tuple[Any, ...]:
    return pickled("arrays.implicit", type(array).__name__, vars(array))


def register_pickling() -> None:
    for cls in _CLASSES.values():
        copyreg.pickle(cls, _reduce)


BUILDERS: dict[str, Callable[..., Any]] = {
    "implicit": lambda name, attributes: with_attributes(_CLASSES[name], attributes)
}
