"""The record that says all that the compiler knows about one operation."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from tack.ir.types import ScalarType

F = TypeVar("F", bound=Callable[..., Any])

RECORD = "_tack_intrinsic"  # The attribute in which the function of an intrinsic holds its record.


class Signature(NamedTuple):
    arity: int
    accepts: Callable[..., bool]  # It gets the type of the result, and then each operand's.
    typed_by: int | None = 0  # The operand whose type the result has. None gives a boolean.


def alike(arity: int, kinds: str = "fiub") -> Signature:
    """The operands and the result have one type, whose `kind` is among these."""

    def accepts(result: ScalarType, *operands: ScalarType) -> bool:
        return result.kind in kinds and all(operand is result for operand in operands)

    return Signature(arity, accepts)


class Operation(NamedTuple):
    """A spelling is empty if a pass expands the operation, or if it depends on both types."""

    name: str
    signature: Signature
    # The result for every operand, on Python numbers. `evaluate` wraps or rounds it to its type.
    meaning: Callable[..., Any]
    # For floats, signed and unsigned integers: an instruction, or an intrinsic with its `@` and any
    # arguments that follow the operands.
    llvm: tuple[str, str, str] = ("", "", "")
    c: str = ""  # An operator, or the function of math.h for a double.
    msl: str = ""  # Only where Metal does not spell it as C does.
    cost: int = 1  # In instructions of a CPU.
    wide_cost: int = 1  # The same on a vector of 64-bit integers, without AVX-512.
    # Cycles until the result is there, roughly as on recent x86-64 cores. None is the usual time.
    latency: int | None = None
    uses_divider: bool = False  # For floats, a slow unit that is slower still on special values.
    is_slow: bool = False  # Too slow to compute in an arm that may not be wanted.
    needs_types: bool = False  # `meaning` first gets the types of the result and the operand.


def kernel_only(function: F, record: object) -> F:
    """A stand-in with the function's name, signature and docstring, which Python cannot call.

    The exception is a call with a Tack array, which knows how to apply a math function to itself.
    """

    @functools.wraps(function)
    def outside_a_kernel(*args: Any, **kwargs: Any) -> Any:
        for each in (*args, *kwargs.values()):
            if call := getattr(type(each), "_as_intrinsic_argument", None):
                if (result := call(each, function.__name__, args, kwargs)) is not NotImplemented:
                    return result
        raise RuntimeError(
            f"tack.{function.__name__}() can only be used inside a @tack.kernel or @tack.func. "
            "Outside one, the math functions take only Tack arrays"
        )

    outside_a_kernel.__dict__[RECORD] = record
    return cast(F, outside_a_kernel)


def record_of(function: object) -> object:
    """What the compiler knows about an intrinsic. Any other object gives None."""
    return getattr(function, "__dict__", {}).get(RECORD)


def instruction(*, llvm: str, c: str, **facts: Any) -> Callable[[F], F]:
    """Declare an operation on floats that is also an intrinsic. The Python body is its meaning."""

    def declare(meaning: F) -> F:
        signature = alike(meaning.__code__.co_argcount, "f")
        record = Operation(meaning.__name__, signature, meaning, (llvm, "", ""), c, **facts)
        return kernel_only(meaning, record)

    return declare
