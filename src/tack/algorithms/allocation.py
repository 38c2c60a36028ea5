"""Where an algorithm runs, and the arrays that it makes there."""

from collections.abc import Sequence
from functools import partial

from tack.arrays.operands import Operand, element_of, flat
from tack.arrays.views import View
from tack.lang import array_kernels
from tack.lang.elements import DType
from tack.lang.internal import (
    Arguments,
    Backend,
    Device,
    DeviceBuffer,
    ScalarType,
    get_backend,
    i32,
    i64,
)
from tack.lang.ndarray import Array, allocate
from tack.lang.reductions import Scratch


def backend_for(device: Device) -> Backend:
    """What runs a kernel on arrays of `device`: the default device, if it can address them."""
    default = get_backend()
    return default if default.memory_domain == device._backend.memory_domain else device._backend


def id_type_for(*counts: int, at_least: ScalarType = i32) -> ScalarType:
    return at_least if max(counts, default=0) <= i32.highest else i64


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
    array_kernels.copy(source, copy, source.size, 0, 0)
    return copy


def buffers_of(operand: Operand) -> Sequence[DeviceBuffer]:
    return operand._memory if isinstance(operand, Array) else Arguments(["a"], [operand]).buffers
