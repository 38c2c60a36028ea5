"""The checks that every algorithm makes before it writes anything, and where it then runs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tack.arrays.operands import Operand, element_of, flat, home_of
from tack.arrays.parameters import as_integer
from tack.arrays.views import View, check_reachable
from tack.lang import array_kernels
from tack.lang.elements import DType, parts_of
from tack.lang.internal import (
    Arguments,
    Backend,
    Device,
    DeviceBuffer,
    ScalarType,
    get_backend,
    i32,
    i64,
    resolve_device,
)
from tack.lang.ndarray import Array, allocate
from tack.lang.reductions import Scratch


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


def backend_for(device: Device) -> Backend:
    """What runs a kernel on arrays of `device`: the default device, if it can address them."""
    default = get_backend()
    return default if default.memory_domain == device._backend.memory_domain else device._backend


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


def check_writable(target: Operand, name: str) -> None:
    """A kernel would refuse too, but in the words of its own source."""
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


def index_type_for(count: int) -> ScalarType:
    return i32 if count <= i32.highest else i64


def new_array(size: int, element: DType, device: Device) -> Array:
    return allocate((size,), element, device, "aos")


def scratch_on(device: Device) -> Scratch:
    return partial(new_array, device=device)


def detached(source: Operand, target: Operand, device: Device, count: int | None = None) -> Operand:
    """`source`, or a copy of its first `count` elements if writing to `target` could change it.

    Either has one axis.
    """
    source = flat(source)
    if not any(a.overlaps(b) for a in buffers_of(source) for b in buffers_of(target)):
        return source
    if count is not None and count < source.size:  # The rest need not even be readable.
        source = View(source, 0, max(count, 0))
    copy = new_array(source.size, element_of(source), device)
    array_kernels.copy(source, copy, 0)
    return copy


def buffers_of(operand: Operand) -> Sequence[DeviceBuffer]:
    return operand._buffers if isinstance(operand, Array) else Arguments(["a"], [operand]).buffers
