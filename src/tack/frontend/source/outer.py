"""Outer values: the numbers, vectors and arrays that kernel code names, and each call reads anew.

They reach the compiled code as hidden arguments. Whatever else a name can stand for, such as a
function, a type or a `tack.constant`, is compiled in.
"""

from types import CellType, MethodType
from typing import Any, NamedTuple

import numpy as np

from tack.frontend.constants import FloatConstant, IntConstant

MISSING = object()

# A class with one of these attributes has objects that kernels take as arguments.
DEVICE_CLASS_MARK = "_tack_device_class"
STRUCT_MARK = "_tack_struct"  # It holds the `StructType` of a struct's class.
_MARKS = (DEVICE_CLASS_MARK, STRUCT_MARK, "_tack_argument", "_tack_struct", "__dlpack__")
_DATA = (int, float, complex, np.number, np.bool_, np.void, list, type(None))


class Key(str):
    """A step such as `["dt"]` in a dotted name. Any other step is an attribute."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return type(other) is Key and str.__eq__(self, other)

    __hash__ = str.__hash__


class Outer(NamedTuple):
    """Where an outer value is. It does not hold the value, which can therefore be freed."""

    home: dict[str, object] | CellType  # The globals or the closure's cell with the first step.
    steps: tuple[str, ...]
    path: str

    @property
    def place(self) -> tuple[int, str]:
        """It is the same for all the functions that name this value."""
        return id(self.home), self.path

    def read(self) -> object:
        """The value, or `MISSING`."""
        home = self.home
        try:
            found: Any = home[self.steps[0]] if isinstance(home, dict) else home.cell_contents
            for step in self.steps[1:]:
                found = follow(found, step)
        except Exception:  # Users' properties can raise anything.
            return MISSING
        return found


def follow(holder: Any, step: str) -> object:
    return dict.get(holder, str(step), MISSING) if type(step) is Key else getattr(holder, step)


def path_of(root: str, *steps: str) -> str:
    return root + "".join([f"[{str(x)!r}]" if type(x) is Key else f".{x}" for x in steps])


def is_data(value: object) -> bool:
    """Whether it is of a kind that calls pass. A call may still refuse it, as a list of text."""
    if isinstance(value, _DATA):
        return not isinstance(value, (IntConstant, FloatConstant))
    kind = type(value)
    if kind is MethodType:
        return is_device_method(value)
    if isinstance(value, tuple) and is_sequence(value):
        return True
    return any(hasattr(kind, mark) for mark in _MARKS)


def is_sequence(value: object) -> bool:
    """A named tuple is not one: as a vector, its `.x` could mean another of its fields."""
    return type(value) in (tuple, list) or (
        isinstance(value, (tuple, list))
        and not hasattr(value, "_fields")
        and not hasattr(value, "n_fields")
        and not hasattr(value, DEVICE_CLASS_MARK)
    )


def is_device_method(value: object) -> bool:
    return type(value) is MethodType and hasattr(value.__func__, "_linkage")


def is_shaped_type(value: object) -> bool:
    """Whether it is the type of a vector or a matrix, whose class belongs to a higher layer."""
    return hasattr(type(value), "_tack_shaped_type")
