"""Keeping `dir`, and so completion at a prompt, to the names that users may rely on.

An underscore cannot always do that. Kernels do not see attributes that have one, and the layers
of the compiler share others.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)


def showing(names: Iterable[str]) -> Callable[[], list[str]]:
    """A `__dir__` for a module, which would otherwise show all that it imports."""
    return lambda: list(names)


def public(*names: str) -> Callable[[_Class], _Class]:
    """Declare a class's public members, which add to those that its bases declare."""

    def declare(cls: Any) -> Any:
        cls._public_members = frozenset(names).union(getattr(cls, "_public_members", ()))
        cls.__dir__ = _members
        return cls

    return declare


def _members(instance: Any) -> list[str]:
    names = list(object.__dir__(instance))
    if not type(instance).__module__.startswith("tack."):
        return names  # A user's subclass has members of its own.
    return [name for name in names if name.startswith("_") or name in instance._public_members]
