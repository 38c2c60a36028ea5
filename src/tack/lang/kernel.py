"""Kernels, and looking at what they compile to."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from types import FrameType, MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from tack.frontend.annotations import parameter_types, with_types
from tack.frontend.options import Options
from tack.frontend.outline import result_type
from tack.frontend.source.definition import Definition
from tack.ir.diagnostics import Diagnostic, RaceError
from tack.ir.float_mode import default_float_mode
from tack.ir.printer import format_program
from tack.ir.types import ScalarType, f32, f64
from tack.runtime.backend import Backend
from tack.runtime.calls import recorded, running
from tack.runtime.calls.overlaps import are_disjoint
from tack.runtime.calls.unpacking import Arguments
from tack.runtime.calls.variants import Variants
from tack.runtime.profiling import listeners
from tack.runtime.recording import this_thread
from tack.runtime.system.locks import LateModule, compiling, however_deep
from tack.surface import showing

if TYPE_CHECKING:
    from tack.runtime.native import site
else:
    site = LateModule("tack.runtime.native.site")

__all__ = ["Kernel"]
__dir__ = showing(__all__)

# A form for the native call path takes a millisecond to make, which a rare kernel is spared.
_CALLS_BEFORE_NATIVE = 8
_MOST_PATIENCE = 4096

Parameters = ParamSpec("Parameters")
AfterSelf = ParamSpec("AfterSelf")
Result = TypeVar("Result", covariant=True)
Owner = TypeVar("Owner")


class Kernel(Generic[Parameters, Result]):
    """A function whose top-level `for` loops run in parallel. `tack.kernel` makes one.

    It compiles on the first call with each new combination of argument types.
    """

    # Python looks `__call__` up on the class, and a slot hands it this object's own: first the
    # Python path, later a native builtin, with no Python frame in between.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    if TYPE_CHECKING:

        def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...

    def __init__(
        self,
        func: Callable[Parameters, Result],
        *,
        fast_math: bool = False,
        check_bounds: bool = True,
        parallel: bool = True,
        precision: ScalarType | None = None,
    ) -> None:
        if not any(precision is each for each in (None, f32, f64)):
            raise TypeError(f"a kernel's precision is tack.f32 or tack.f64, not {precision!r}")
        options = Options(fast_math, check_bounds, parallel, precision)
        enclosing = _names_at_decoration()
        # Without parallel loops, its body follows the rules of a device function's.
        self._definition = definition = Definition(func, is_kernel=parallel)
        self._annotations = parameter_types(definition, enclosing)
        try:
            with default_float_mode():  # This parses the source, with its literals.
                returned = result_type(definition, enclosing)
        except Diagnostic as diagnostic:
            raise diagnostic.to_exception() from None
        self._variants = Variants(definition, returned, options)
        parameters = definition.signature.parameters
        self._names = tuple(parameters)
        kinds = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
        self._is_positional = all(each.kind in kinds for each in parameters.values())
        self._forms: list[Any] = []
        self._patience = self._countdown = _CALLS_BEFORE_NATIVE
        self.__call__ = self._call_in_python  # type: ignore[method-assign]
        functools.update_wrapper(self, func)

    def _call_in_python(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            result = self._run(args, kwargs, None)
            # A recorded or profiled call comes here even if it has a form.
            if this_thread.recording is None and not listeners:
                self._countdown -= 1
                if self._countdown <= 0:
                    self._go_native(args, kwargs)
            return result
        except Diagnostic as diagnostic:
            error = diagnostic.to_exception()
        except (TypeError, ValueError, IndexError, NameError, RaceError) as refusal:
            error = refusal.with_traceback(None)
        raise error  # From here, so that the traceback has none of the compiler's frames.

    def _go_native(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Let calls of this form skip the Python path from now on."""
        signature, fallback = (
            with_types(self._definition.signature, self._annotations),
            self._call_in_python,
        )
        builtin = site.with_form(self._forms, self._variants, signature, (args, kwargs), fallback)
        if builtin is not None:
            self.__call__ = builtin  # type: ignore[method-assign]
        # Back off where tables do not help, so that making them never dominates.
        if builtin is None or len(self._forms) == site.MAX_FORMS:
            self._patience = min(2 * self._patience, _MOST_PATIENCE)
        self._countdown = self._patience

    def __reduce__(self) -> str:
        return self._definition.function.__qualname__  # By name, as functions are pickled.

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Kernel[Concatenate[Owner, AfterSelf], Result]",
        instance: Owner,
        owner: type | None = None,
    ) -> Callable[AfterSelf, Result]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method, a kernel takes its object as the first argument."""
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<tack.kernel {self._definition.function.__qualname__}>"

    def _run(self, args: Sequence[Any], kwargs: Mapping[str, Any], backend: Backend | None) -> Any:
        with default_float_mode():
            arguments = self._arguments(args, kwargs)
            backend = arguments.placement(backend)
            if (recording := this_thread.recording) is None:
                return running.run(self._variants, arguments, backend)
            recorded.record(recording, self._variants, arguments, backend)
            recording.kept.append((args, kwargs, arguments.hidden))
            return None

    def _arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
        definition = self._definition
        try:
            if kwargs or len(args) != len(self._names) or not self._is_positional:
                definition.check()
                bound = definition.signature.bind(*args, **kwargs)
                bound.apply_defaults()
                args = list(bound.arguments.values())
            arguments = Arguments(self._names, args, self._annotations)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{definition.name}({', '.join(self._names)}): {error}") from None
        self._variants.complete(arguments)
        return arguments

    def _inspect(self, args: Sequence[Any], kwargs: Mapping[str, Any], mode: str) -> str:
        arguments = self._arguments(args, kwargs)
        backend = arguments.placement(None)
        plan = running.inspected(self._variants, arguments, backend)
        with compiling():
            marker = "#" if mode == "ir" else "//" if backend.target.is_gpu else ";"
            notes = "".join(f"{marker} {note}\n" for note in plan.outline.notes)
            if mode == "ir":
                return however_deep(lambda: format_program(plan.program)) + notes
            generate = backend.source if mode == "source" else backend.optimized_source
            is_disjoint = are_disjoint(plan.outline, arguments.buffers)
            return however_deep(lambda: generate(plan, is_disjoint=is_disjoint)) + notes


def _names_at_decoration() -> Mapping[str, object]:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals is globals():
        frame = frame.f_back
    return {} if frame is None else frame.f_locals


@overload
def kernel(
    func: Callable[Parameters, Result],
    *,
    fast_math: bool = False,
    check_bounds: bool = True,
    parallel: bool = True,
    precision: ScalarType | None = None,
) -> Kernel[Parameters, Result]: ...
@overload
def kernel(
    *,
    fast_math: bool = False,
    check_bounds: bool = True,
    parallel: bool = True,
    precision: ScalarType | None = None,
) -> Callable[[Callable[Parameters, Result]], Kernel[Parameters, Result]]: ...
def kernel(
    func: Callable[..., Any] | None = None,
    *,
    fast_math: bool = False,
    check_bounds: bool = True,
    parallel: bool = True,
    precision: ScalarType | None = None,
) -> Any:
    """Make a function a kernel: native code whose top-level `for` loops run in parallel.

    Call it from Python with arrays, numbers and device objects. It runs on the device that holds
    the arrays, and compiles on the first call with each combination of argument types.

    `@tack.kernel(fast_math=True)` lets the device reassociate floats and use its own
    approximations, and so gives up the same bits on every device.

    `check_bounds=False` leaves indices unchecked, outside debug mode. One that is out of range
    then reads or overwrites other memory.

    `parallel=False` runs all its loops in order, so that an iteration can use what the one
    before it computed.

    `precision=tack.f32` or `tack.f64` is the type of every float that has none of its own, such
    as `1 / n` or a float argument. Without it, that follows from the arrays and the annotations.
    """
    decorate = functools.partial(
        Kernel,
        fast_math=fast_math,
        check_bounds=check_bounds,
        parallel=parallel,
        precision=precision,
    )
    return decorate if func is None else decorate(func)


def inspect(kernel: Any, *args: Any, mode: str = "source", **kwargs: Any) -> str:
    """The code that calling `kernel` with these arguments would run. Nothing is run.

    `mode` is "ir" for Tack's own IR, "source" for what the device's compiler is given, or, on
    the CPU, "optimized" for LLVM's output. The CPU's code starts by saying whether each loop
    uses SIMD, and why. Comments at the end say which `+=` are atomic, and which indices are
    checked on the device.
    """
    if isinstance(kernel, MethodType):
        kernel, args = kernel.__func__, (kernel.__self__, *args)
    if not isinstance(kernel, Kernel):
        raise TypeError(f"tack.inspect takes a @tack.kernel, not {kernel!r}")
    if mode not in ("ir", "source", "optimized"):
        raise ValueError(f"mode must be 'ir', 'source' or 'optimized', not {mode!r}")
    try:
        with default_float_mode():
            return kernel._inspect(args, kwargs, mode)
    except Diagnostic as diagnostic:
        error = diagnostic.to_exception()
    raise error
