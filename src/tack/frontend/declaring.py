"""The record of an intrinsic, and the decorators that make one.

This module loads with `tack` itself, so it imports nothing of the compiler.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from tack.ir.operations.record import RECORD, Operation, kernel_only, record_of

F = TypeVar("F", bound=Callable[..., Any])


class Intrinsic(NamedTuple):
    """How the evaluator treats a call. With no `operation` and no `routine`, it has a rule."""

    name: str
    arity: int | None = None  # None if its rule checks the count.
    operation: str | None = None  # The operation on floats that it stands for.
    routine: Callable[..., Any] | Literal["library"] | None = None  # Its kernel code, or where.
    takes_arrays: bool = False  # Otherwise a row of an array is read as a vector first.
    needs_workgroup: bool = False
    needs_loop: bool = False  # It can only stand inside a parallel loop.


def _declare(function: F, **facts: Any) -> F:
    code = function.__code__
    arity = None if code.co_flags & inspect.CO_VARARGS else code.co_argcount
    return kernel_only(function, Intrinsic(function.__name__, arity, **facts))


def elementary(function: F) -> F:
    """A function of floats, whose body is kernel code and becomes a routine.

    Its arguments convert to their common float type, and it applies to each component of a vector.
    """
    return _declare(function, routine=function)


def from_library(function: F) -> F:
    """As `elementary`, but the code is the routine of this name in `library/`, which loads late."""
    return _declare(function, routine="library")


def on_floats(operation: str) -> Callable[[F], F]:
    """A name for an existing operation. Integer arguments convert to floats."""
    return lambda function: _declare(function, operation=operation)


def by_rule(**facts: bool) -> Callable[[F], F]:
    """One that needs types or the compiler's state, and has a rule in `evaluator/builtins.py`."""
    return lambda function: _declare(function, **facts)


def also_in_kernels(function: F) -> F:
    """Mark a host function whose name means the builtin of that name in kernel code."""
    function.__dict__[RECORD] = Intrinsic(function.__name__)
    return function


def intrinsic_of(function: object) -> Intrinsic | None:
    record = record_of(function)
    if isinstance(record, Operation):
        return Intrinsic(record.name, record.signature.arity, operation=record.name)
    return record if isinstance(record, Intrinsic) else None


def intrinsics_in(names: Mapping[str, object]) -> dict[str, Intrinsic]:
    return {name: record for name, each in names.items() if (record := intrinsic_of(each))}
