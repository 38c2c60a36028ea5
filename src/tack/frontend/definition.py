"""Python functions that Tack compiles."""

import __future__

import builtins
import functools
import inspect
import sys
import types
import weakref
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any, Literal

from tack.frontend.constants import ArrayConstant, FloatConstant, IntConstant
from tack.frontend.scopes import Scopes
from tack.frontend.source import Source
from tack.frontend.syntax import check_syntax
from tack.ir.types import ScalarType

if sys.version_info >= (3, 14):
    import annotationlib

MISSING = object()


class Definition:
    """The source of a kernel or device function, and the names that it can see."""

    def __init__(self, function: Callable[..., Any], *, is_kernel: bool) -> None:
        self.source = Source(function)
        self.function = function
        self.name = self.source.name
        self.is_kernel = is_kernel
        self.is_library = self.source.is_library
        self.recorded = weakref.WeakKeyDictionary[Record, dict[str, object]]()
        self._enclosing_types = _enclosing_types(function.__code__)

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        options: dict[str, Any] = {}
        if sys.version_info >= (3, 14):  # An annotation may name what is not defined yet.
            options["annotation_format"] = annotationlib.Format.FORWARDREF
        return inspect.signature(self.function, follow_wrapped=False, **options)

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
        for names in (self._enclosing_types, function.__globals__, vars(builtins)):
            if name in names:
                return _resolved(names[name])
        return MISSING


def _resolved(value: object) -> object:
    """From Python 3.15, `lazy import` leaves a placeholder in the globals until its first use."""
    if sys.version_info >= (3, 15) and isinstance(value, types.LazyImportType):
        return value.resolve()
    return value


def _enclosing_types(code: CodeType) -> dict[str, object]:
    """What the annotations of a nested function may name, if they are postponed.

    Python then keeps no closure for them, so they are taken from the running factory. From 3.14
    that goes for the annotations of locals in any module.
    """
    if sys.version_info < (3, 14) and not code.co_flags & __future__.annotations.compiler_flag:
        return {}
    found: dict[str, object] = {}
    frame = inspect.currentframe()
    while frame is not None and code.co_flags & inspect.CO_NESTED:
        if any(constant is code for constant in frame.f_code.co_consts):
            code = frame.f_code
            if code.co_flags & inspect.CO_OPTIMIZED:  # A function, and not a class body.
                found = dict(frame.f_locals) | found
        frame = frame.f_back
    return {
        name: value
        for name, value in found.items()
        if isinstance(value, (ScalarType, ModuleType)) or value is int or value is float
    }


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


# What a kernel goes on seeing under a name, once it has read it.
REMEMBERED = (IntConstant, FloatConstant, ArrayConstant, DeviceFunction, ScalarType)


class Record:
    """What one kernel has read from outside, by function and dotted name.

    Each function holds its own part, so that a kernel keeps no function or class alive.
    """

    def recall(self, definition: Definition, path: str, current: object) -> object:
        return definition.recorded.get(self, {}).get(path, current)

    def remember(self, definition: Definition, path: str, found: object) -> None:
        definition.recorded.setdefault(self, {}).setdefault(path, found)


def routine(function: Callable[..., Any]) -> DeviceFunction:
    """A pure library function of scalars, compiled once per list of argument types.

    It must finish, and index only tables, for *every* argument: switched-off SIMD lanes and
    the constant folder call it too.
    """
    return DeviceFunction(function, "routine")


def cold_routine(function: Callable[..., Any]) -> DeviceFunction:
    """A routine for rare arguments, kept out of line."""
    return DeviceFunction(function, "cold")
