"""Device functions and device classes."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from tack.frontend.source.definition import DeviceFunction
from tack.runtime.calls.unpacking import DEVICE_CLASS_MARK
from tack.surface import showing

__all__ = ["Func"]
__dir__ = showing(__all__)

Class = TypeVar("Class", bound=type)
Function = TypeVar("Function", bound=Callable[..., Any])

DeviceCallable = Callable[..., Any]  # What a type checker takes a `Func` for.


class Func(DeviceFunction):
    """A function for kernel code to call. `tack.func` makes one."""

    def __init__(self, func: Callable[..., Any]) -> None:
        super().__init__(func)

    def __reduce__(self) -> str:
        return self._definition.function.__qualname__  # By name, as functions are pickled.


def func(f: Function) -> Function:
    """Make a function callable from kernels and other device functions, and only from those.

    Each call is inlined, and typed from its own arguments. Scalars, vectors and matrices pass by
    value; arrays, textures and device objects pass by reference.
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
