"""`tack.map`: a device function applied to broadcast elements."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tack.arrays.base import ImplicitArray
from tack.frontend.declaring import intrinsic_of
from tack.frontend.intrinsics import ndindex
from tack.frontend.options import Options
from tack.frontend.source.definition import DeviceFunction
from tack.ir.diagnostics import Diagnostic
from tack.ir.float_mode import default_float_mode
from tack.ir.types import ScalarType
from tack.lang.creation import array, empty, empty_like
from tack.lang.elements import DType, element_type, is_struct
from tack.lang.func import device_class, func
from tack.lang.kernel import Kernel
from tack.lang.ndarray import Array, allocate
from tack.lang.roles import In, Obj, Out, Pack, Val, Vec
from tack.numerics.elementwise import read_first, with_views
from tack.numerics.operands import (
    NUMBERS,
    Shape,
    as_operand,
    broadcast_shape,
    check_out,
    collapsed,
    home_of,
    stored,
)
from tack.numerics.promotion import check_cast
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.calls.unpacking import Arguments
from tack.runtime.calls.variants import Variants
from tack.runtime.devices import Device
from tack.runtime.reads import Reads
from tack.runtime.system.locks import LateModule, compiling, however_deep

if TYPE_CHECKING:
    from tack.frontend import lowering
else:
    lowering = LateModule("tack.frontend.lowering")

_HOST_ARRAYS = (np.ndarray, list, range, ImplicitArray)
_Found = tuple[
    ScalarType, Shape, ScalarType
]  # A result's scalar type and shape, and the precision.


def map(function: Callable[..., Any], *arrays: Any, out: Array | None = None) -> Array:
    """Call a `@tack.func` on each element of the arrays, which are broadcast, in one launch.

    Any other argument, such as a number or a tuple, goes to every call as it is. The result has the
    type that the function returns, which is `tack.bool` for a comparison. `out` may be an input.
    """
    if not isinstance(function, DeviceFunction):
        remedy = (
            "call it on the arrays" if intrinsic_of(function) else "decorate it with @tack.func"
        )
        raise TypeError(f"tack.map takes a device function, not {function!r}: {remedy}")
    operands = [as_operand(each) if _is_host_data(each) else each for each in arrays]
    device = home_of([*operands, out])
    operands = [_on(device, x) if isinstance(x, np.ndarray) else x for x in operands]
    shapes = [each._shape for each in (*operands, out) if isinstance(each, Array)]
    if not shapes:
        raise TypeError("tack.map needs an array, among the function's arguments or as `out`")
    shape = broadcast_shape(shapes)

    (scalar, sides, precision), reachable = _result_of(function, operands, out)
    if out is None:
        out = allocate(shape, element_type(scalar, sides), device, "aos")
    else:
        check_out(out, shape, sides)
        check_cast(function.__name__, scalar, out._spec.element)  # type: ignore[attr-defined]
        if any(own.overlaps(other) for own in out._memory for other in reachable):
            # The function can read any element of `out`, so none may change before it is done.
            out._copy_from(map(function, *operands, out=empty_like(out)))
            return out
    if out.size:
        operands = [out, *read_first(operands, out)]
        stretched = [x for x in operands if isinstance(x, Array)]
        if any(is_struct(each.dtype) for each in stretched):
            stretched = [each._stretched(shape) for each in stretched]
        else:
            stretched = collapsed(stretched, as_scalars=False)
        target, *views = with_views(operands, stretched)
        _kernel_for(precision)(target, _chain(function, views))
    return out


def _is_host_data(value: Any) -> bool:
    """Of numbers. NumPy's records are no operands."""
    is_records = isinstance(value, np.ndarray) and is_struct(value.dtype)
    return isinstance(value, _HOST_ARRAYS) and not is_records


def _on(device: Device, values: HostArray) -> Array:
    return array(values, device=device) if is_struct(values.dtype) else stored(values, device)


# A kernel has a fixed number of parameters, so the function's arguments come as a chain of objects.
# Each link adds one to `taken`, and the last makes the call.


@device_class
class _Elements:
    def __init__(self, operand: In, rest: Obj) -> None:
        self.operand, self.rest = operand, rest

    @func
    def call(self, index: Vec, taken: Pack) -> Val:
        return self.rest.call(index, (*taken, self.operand[index]))


class _Whole(_Elements):
    @func
    def call(self, index: Vec, taken: Pack) -> Val:
        return self.rest.call(index, (*taken, self.operand))


@device_class
class _Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    @func
    def call(self, index: Vec, taken: Pack) -> Val:
        return self.function(*taken)


def _chain(function: Callable[..., Any], operands: Sequence[Any]) -> Obj:
    chain: Obj = _Function(function)
    for each in reversed(operands):
        if type(each) is tuple and all(isinstance(item, NUMBERS) for item in each):
            each = list(each)  # As an attribute, only a list is a vector.
        chain = (_Elements if isinstance(each, Array) else _Whole)(each, chain)
    return chain


@functools.cache
def _kernel_for(precision: ScalarType) -> Callable[..., None]:
    """The precision is fixed, as the result's own type must not change it."""

    def map(out: Out, chain: Obj) -> None:
        for index in ndindex(*out.shape):
            out[index] = chain.call(index, ())

    return Kernel(map, precision=precision)


@func
def _one_call(chain: Obj, out: Out) -> Val:
    """It never runs. The front end reads it, to find the type of the result."""
    return chain.call(0, ())


_probe = Variants(cast(DeviceFunction, _one_call)._definition, None, Options(parallel=False))
_results: "weakref.WeakKeyDictionary[Reads, _Found]" = weakref.WeakKeyDictionary()


def _result_of(
    function: DeviceFunction, operands: Sequence[Any], out: Any
) -> tuple[_Found, Sequence[DeviceBuffer]]:
    """The answer is kept until the types change, or a name that the function reads is rebound.

    It comes with the memory that the function gets whole: by outer names, in tuples or in objects.
    """
    chain = _chain(function, [_sample(each) for each in operands])
    arguments = Arguments(("chain", "out"), (chain, _sample(out) if isinstance(out, Array) else 0))
    try:
        with default_float_mode():
            _probe.complete(arguments)
            if arguments.reads not in _results:
                inputs = _probe.kernel, arguments.signature, arguments.scalars
                with compiling():
                    _results[arguments.reads] = however_deep(
                        lambda: lowering.returned_type(*inputs)
                    )
        return _results[arguments.reads], arguments.buffers
    except Diagnostic as diagnostic:
        error = diagnostic.to_exception()
    raise error  # From here, so that the traceback has none of the compiler's frames.


def _sample(operand: Any) -> Any:
    """For an array, one with the same type of element and one axis."""
    return _empty(operand.dtype, operand._device) if isinstance(operand, Array) else operand


@functools.lru_cache(64)
def _empty(dtype: DType, device: Device) -> Array:
    return empty(0, dtype, device=device)
