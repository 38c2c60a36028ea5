"""Device functions and device classes."""

from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from tack.frontend.source.definition import DeviceFunction
from tack.frontend.source.outer import DEVICE_CLASS_MARK, is_data
from tack.ir.diagnostics import Diagnostic
from tack.runtime.system.locks import LateModule
from tack.surface import showing

if TYPE_CHECKING:
    from tack.runtime.calls import from_python
else:
    from_python = LateModule("tack.runtime.calls.from_python")

__all__ = ["Func"]
__dir__ = showing(__all__)

Class = TypeVar("Class", bound=type)
Function = TypeVar("Function", bound=Callable[..., Any])

DeviceCallable = Callable[..., Any]  # What a type checker takes a `Func` for.


class Func(DeviceFunction):
    """A function for kernel code to call. `tack.func` makes one."""

    def __init__(self, func: Callable[..., Any]) -> None:
        super().__init__(func)
        self._on_host: from_python.HostFunction | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._on_host = self._on_host or from_python.HostFunction(self._definition)
        try:
            return self._on_host.call(args, kwargs)
        except Diagnostic as diagnostic:
            error = diagnostic.to_exception()
        raise error  # From here, so that the traceback has none of the compiler's frames.

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method, it takes its device object first. Any other class is only a namespace."""
        return MethodType(self, instance) if is_data(instance) and instance is not None else self

    def __reduce__(self) -> str:
        return self._definition.function.__qualname__  # By name, as functions are pickled.


def func(f: Function) -> Function:
    """Make a function callable from kernels and other device functions.

    Each call is inlined, and typed from its own arguments. Scalars, vectors and matrices pass by
    value; arrays, textures and device objects pass by reference.

    Called from Python, it compiles and runs on the CPU, and gives numbers, NumPy arrays and tuples.
    Python's floats are then f64, unless the call has f32 arrays or scalars, and no f64 array.
    """
    return cast(Function, Func(f))  # Kernel code calls, binds and overrides it as it would `f`.


def device_class(cls: Class) -> Class:
    """Let kernels take this class's objects as arguments, and call their `@tack.func` methods.

    An object's arrays and numbers are passed on every call. The numbers on its class, the classes
    of the objects it holds and the device functions it holds are compiled in.
    """
    if not isinstance(cls, type):
        raise TypeError(f"@tack.device_class decorates a class, not {cls!r}")
    setattr(cls, DEVICE_CLASS_MARK, True)
    return cls
