"""Python functions that Tack compiles."""

import builtins
import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal

from tack.frontend.scopes import Scopes
from tack.frontend.source import Source
from tack.frontend.syntax import check_syntax

MISSING = object()


class Definition:
    """The source of a kernel or device function, and the names that it can see."""

    def __init__(self, function: Callable[..., Any], *, is_kernel: bool) -> None:
        self.source = Source(function)
        self.function = function
        self.name = self.source.name
        self.is_kernel = is_kernel

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function, follow_wrapped=False)

    @functools.cached_property
    def scopes(self) -> Scopes:
        check_syntax(self.source)
        return Scopes(self.source.tree, is_kernel=self.is_kernel)

    def check(self) -> None:
        """Raise if the function has syntax that the language lacks."""
        _ = self.scopes

    def lookup(self, name: str) -> object:
        """What Python would find for a name that is not a local, or `MISSING`."""
        function = self.function
        free = function.__code__.co_freevars
        if name in free:
            assert function.__closure__ is not None
            try:
                return function.__closure__[free.index(name)].cell_contents
            except ValueError:  # Not assigned yet.
                return MISSING
        return function.__globals__.get(name, vars(builtins).get(name, MISSING))


class DeviceFunction:
    """A function that kernel code can call. Users' functions are always inlined."""

    def __init__(
        self, function: Callable[..., Any], linkage: Literal["inline", "routine", "cold"] = "inline"
    ) -> None:
        self._definition = Definition(function, is_kernel=False)
        self._linkage = linkage
        functools.update_wrapper(self, function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(
            f"'{self._definition.name}' is a device function: "
            "call it from a @tack.kernel or another @tack.func, not from Python"
        )

    def __repr__(self) -> str:
        return f"<tack.func {self._definition.function.__qualname__}>"


def routine(function: Callable[..., Any]) -> DeviceFunction:
    """A pure library function of scalars, compiled once per list of argument types.

    It must finish, and index only tables, for *every* argument: switched-off SIMD lanes and
    the constant folder call it too.
    """
    return DeviceFunction(function, "routine")


def cold_routine(function: Callable[..., Any]) -> DeviceFunction:
    """A routine for rare arguments, kept out of line."""
    return DeviceFunction(function, "cold")
