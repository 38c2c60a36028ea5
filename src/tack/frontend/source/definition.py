"""Python functions that Tack compiles."""

import __future__

import ast
import copy
import functools
import inspect
import sys
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any, Literal

from tack.frontend.source.bindings import MISSING as MISSING, Bindings, Mentions
from tack.frontend.source.reading import Source
from tack.frontend.source.scopes import Scopes
from tack.frontend.source.syntax import assigned_names, check_syntax
from tack.ir.types import ScalarType

if sys.version_info >= (3, 14):
    import annotationlib


class Definition:
    """The source of a kernel or device function, and the names that it can see."""

    def __init__(self, function: Callable[..., Any], *, is_kernel: bool) -> None:
        self.source = Source(function)
        self.function = function
        self.name = self.source.name
        self.is_kernel = is_kernel
        self.is_library = self.source.is_library
        self._bindings: Bindings | None = None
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

    def unrolling(self, loop: ast.For) -> "Definition":
        """The same kernel, for a signature with which this outer loop runs over a tuple."""
        other = copy.copy(self)
        other.scopes = self.scopes.unrolling(loop)
        return other

    def check(self) -> None:
        """Raise if the function has syntax that the language lacks."""
        _ = self.scopes

    @functools.cached_property
    def mentions(self) -> Mentions:
        code, tree = self.function.__code__, self.source.tree
        own = {*code.co_varnames, *code.co_cellvars}
        # From Python 3.12 those include a comprehension's variables, which hide no outside name.
        if sys.version_info >= (3, 12) and not own.isdisjoint(code.co_names + code.co_freevars):
            own = {*self.signature.parameters, *assigned_names(tree.body)}
        return Mentions.of(tree, own)

    def bind(self) -> Bindings:
        """What its outside names stand for now. The compiler sees that until the next `bind`."""
        if self._bindings is None or not self._bindings.are_current():
            bindings = Bindings(self.function, self._enclosing_types)
            bindings.read(self.mentions.outside, finds_outer=not self.is_library)
            self._bindings = bindings
        return self._bindings

    def lookup(self, path: str, holder: object = None) -> object:
        """What a name that is not a local stands for, or `MISSING`.

        A dotted name comes with the `holder` of its last part.
        """
        if self._bindings is not None and path in self._bindings.found:
            return self._bindings.found[path]
        if path.endswith("]"):
            return MISSING
        if "." in path:
            return getattr(holder, path.rpartition(".")[2], MISSING)
        return Bindings(self.function, self._enclosing_types).lookup(path)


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
        self._shortcut: tuple[DeviceFunction, ...] = ()  # See `with_shortcut`.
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


def with_shortcut(
    quick: DeviceFunction, *, applies: DeviceFunction
) -> Callable[[Callable[..., Any]], DeviceFunction]:
    """Makes a routine whose bits `quick` gives too, for the arguments to which that `applies`."""

    def decorate(function: Callable[..., Any]) -> DeviceFunction:
        whole = routine(function)
        whole._shortcut = quick, applies
        return whole

    return decorate


def cold_routine(function: Callable[..., Any]) -> DeviceFunction:
    """A routine for rare arguments, kept out of line."""
    return DeviceFunction(function, "cold")
