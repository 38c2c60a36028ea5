"""The checks that every algorithm makes before it writes anything.

A kernel would refuse most of these arguments too, but its message could not name the caller's own.
"""

from typing import Any

from tack.arrays.id_checks import outside_error
from tack.arrays.operands import Operand, element_of, home_of
from tack.arrays.parameters import as_integer
from tack.arrays.views import check_reachable
from tack.lang.elements import parts_of
from tack.lang.internal import SCALAR_TYPES, Device, ScalarType, i64, resolve_device
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, Int


def device_of(**operands: Any) -> Device:
    """Where the arrays are, which must be one place. The keywords name them in messages."""
    for name, operand in operands.items():
        if not isinstance(operand, Operand):
            raise TypeError(
                f"{name} must be a Tack array or an implicit array, not {type(operand).__name__}: "
                "make one with tack.array(...)"
            )
    return resolve_device(home_of(*operands.values()))


def unless_none(**operands: Any) -> dict[str, Any]:
    """Those of some optional operands that the caller gave."""
    return {name: operand for name, operand in operands.items() if operand is not None}


def checked_count(n: Any, **operands: Operand) -> int:
    """`n`, by default the size of the first array, if each array has that many elements."""
    count = next(iter(operands.values())).size if n is None else as_integer(n, "n")
    if count < 0:
        raise ValueError(f"n cannot be negative, but is {count}")
    for name, operand in operands.items():
        if count > operand.size:
            raise ValueError(f"{name} has {operand.size} elements, fewer than n = {count}")
        check_reachable(operand, count)
    return count


def scalar_type_of(operand: Operand, name: str, allowed: tuple[ScalarType, ...]) -> ScalarType:
    element = element_of(operand)
    if not isinstance(element, ScalarType) or element not in allowed:
        names = ", ".join(type.name for type in allowed)
        raise TypeError(f"{name} must hold one of {names}, not {element!r}")
    return element


def check_plain(**operands: Operand) -> None:
    """For an algorithm that keeps partial results in the type of its arrays."""
    for name, operand in operands.items():
        if (scalar := parts_of(element_of(operand))[0]) not in SCALAR_TYPES:
            raise TypeError(f"{name} must hold integers, f32 or f64, not {scalar!r}")


def check_writable(target: Operand, name: str) -> None:
    if isinstance(target, Array):
        if not all(target._writable):
            raise ValueError(f"{name} is read-only: pass a writable array, or a copy")
        return
    if not target._store_targets():
        kind = type(target).__name__
        raise TypeError(f"{name} takes no stores: a {kind} only computes its values")
    for each in target._store_targets():
        check_writable(each, name)


def check_storable(source: Operand, target: Operand, name: str) -> None:
    """A scalar fills a whole element. Otherwise the shapes of the elements must agree."""
    ours, theirs = element_of(source), element_of(target)
    if parts_of(ours)[1] not in ((), parts_of(theirs)[1]):
        raise TypeError(f"elements of {ours!r} cannot be stored in {name}, an array of {theirs!r}")
    check_writable(target, name)


def check_stretch(array: Operand, name: str, start: int, count: int) -> None:
    if count < 0:
        raise ValueError(f"n cannot be negative, but is {count}")
    if count and not 0 <= start <= array.size - count:
        first = start if start < 0 else max(start, array.size)
        raise outside_error(f"with n = {count}", first, array, name)
    check_reachable(array, start + count if count else 0)


def check_offsets(offsets: Operand, n: int) -> None:
    if (k := _first_bad_offset(offsets, n)) < offsets.size:
        raise ValueError(f"offsets must ascend from 0 or more to at most {n}; entry {k} does not")


@kernel
def _first_bad_offset(offsets: In, n: Int) -> i64:  # type: ignore[valid-type]
    first = i64(offsets.size)
    for k in range(offsets.size):
        if not (offsets[k - 1] if k else 0) <= offsets[k] <= n:
            first = min(first, k)
    return first  # type: ignore[no-any-return]
