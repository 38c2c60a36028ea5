"""Applying an operation to broadcast operands, in one launch."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tack.frontend.intrinsics import ndindex
from tack.ir.types import ScalarType, f32, f64
from tack.lang.constant import constant
from tack.lang.elements import element_type
from tack.lang.func import func
from tack.lang.host_data import to_host
from tack.lang.kernel import Kernel
from tack.lang.ndarray import Array, allocate
from tack.lang.roles import In, Out, Val, Vec
from tack.numerics.operands import (
    OPERANDS,
    Shape,
    as_operand,
    broadcast_shape,
    check_out,
    collapsed,
    collapsed_if_dense,
    home_of,
    is_dense,
    is_same,
    reshaped,
    stored,
)
from tack.numerics.operations import COMPARISONS, LITERAL_POWERS, Code, Loop, loop_for
from tack.numerics.promotion import check_cast, kind_of


def apply(name: str, given: Sequence[Any], out: Array | None = None) -> Array:
    """The operation of this name, with NumPy's broadcasting, types and errors."""
    operands = [as_operand(each) for each in given]
    device = home_of([*operands, out])
    if name == "power":
        name = _name_of_power(operands[1])
    loop = loop_for(name, tuple([kind_of(each) for each in operands]))
    if name in COMPARISONS and _is_out_of_range(operands, loop):
        # Every element lies on one side of such an integer, as it does of an infinity.
        infinities = [np.float32(np.inf if x > 0 else -np.inf) for x in operands if type(x) is int]
        operands = [infinities.pop(0) if type(x) is int else x for x in operands]
        loop = loop._replace(inputs=(f32, f32))
    if out is not None and isinstance(out, Array):
        check_cast(name, loop.result, out._spec.element)
    for each in (*loop.inputs, loop.result):
        if each.stored not in device._backend.supported_dtypes:
            raise device._backend.lacking(each)

    sides = _common_sides(operands, out)
    for position, (each, input) in enumerate(zip(operands, loop.inputs, strict=True)):
        if isinstance(each, np.ndarray):
            operands[position] = stored(each, device, sides)
        elif not isinstance(each, Array):
            operands[position] = _converted(each, input)
    arrays = [each for each in operands if isinstance(each, Array)]
    shapes = [each._shape for each in (*arrays, out) if isinstance(each, Array)]
    shape = broadcast_shape(shapes or [()])
    if out is None:
        is_soa = sides and all(a._spec.is_soa for a in arrays if a._spec.element_shape)
        out = allocate(shape, element_type(loop.result, sides), device, "soa" if is_soa else "aos")
    else:
        check_out(out, shape, sides)
    if out.size:
        if name in ("power", "**-1") and loop.result.is_signed:
            _check_exponents(operands[1])
        _launch(loop, operands, out)
    return out


def _name_of_power(exponent: Any) -> str:
    is_real = isinstance(exponent, (int, float, np.integer, np.floating))
    return LITERAL_POWERS.get(exponent, "power") if is_real else "power"


def _check_exponents(exponents: Any) -> None:
    if isinstance(exponents, Array):
        exponents = exponents.min() if exponents._spec.element.is_signed else 0
    if exponents < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")


def _is_out_of_range(operands: Sequence[Any], loop: Loop) -> bool:
    pairs = zip(operands, loop.inputs, strict=True)
    return any(type(x) is int and input.is_integer and not input.holds(x) for x, input in pairs)


def _converted(number: Any, type: ScalarType) -> Any:
    """A Python number that `type` holds. An integer that does not fit raises."""
    if type.is_integer:
        return to_host(int(number), type).item()
    if type.is_float and type.numpy_dtype.kind == "f":
        with np.errstate(over="ignore"):
            return float(type.numpy_dtype.type(number))
    return complex(number) if type.is_complex else float(number) if type.is_float else bool(number)


def _common_sides(operands: Sequence[Any], out: Array | None) -> Shape:
    """The shape of an element. An array of scalars gives each component the same operand."""
    tensors = [x for x in (*operands, out) if isinstance(x, Array) and x._spec.element_shape]
    for other in tensors[1:]:
        if other._spec.element_shape != tensors[0]._spec.element_shape:
            raise ValueError(f"elements of {tensors[0].dtype!r} and {other.dtype!r} do not match")
    return tensors[0]._spec.element_shape if tensors else ()


def read_first(operands: Sequence[Any], out: Array) -> list[Any]:
    """With a copy of each that a store to one element of `out` could change in another."""
    return [
        each.copy() if isinstance(each, Array) and out._overlaps(each) and not is_same(each, out)
        else each
        for each in operands
    ]  # fmt: skip


def with_views(operands: Sequence[Any], views: Sequence[Array]) -> list[Any]:
    """With the next of the views in the place of each array."""
    remaining = iter(views)
    return [next(remaining) if isinstance(each, Array) else each for each in operands]


def _launch(loop: Loop, operands: Sequence[Any], out: Array) -> None:
    operands = read_first(operands, out)
    is_in_place = isinstance(operands[0], Array) and is_same(operands[0], out)
    if is_in_place:
        operands[0] = 0
    arrays = [each for each in (out, *operands) if isinstance(each, Array)]
    views = collapsed_if_dense(arrays) or collapsed(arrays, as_scalars=True)
    out, *operands = with_views((out, *operands), views)
    readers = [_reader_for(each, out._shape) for each in operands]
    _kernel_for(loop, _from_out if is_in_place else readers[0], *readers[1:])(out, *operands)


# --- The kernels ---

# A *reader* gives an operand's value for an index of `out`.


@func
def _from_number(out: In, number: Val, index: Vec) -> Val:
    return number


@func
def _from_array(out: In, operand: In, index: Vec) -> Val:
    return operand[index]


@func
def _from_out(out: In, unused: Val, index: Vec) -> Val:
    """In place, the first operand is `out` itself. So the kernel's arguments do not overlap."""
    return out[index]


@functools.cache
def _from_broadcast(steps: Shape) -> Code:
    factors = constant(steps)

    @func
    def read(out: In, operand: In, index: Vec) -> Val:
        return operand[index * factors]

    return read


def _reader_for(operand: Any, shape: Shape) -> Code:
    if not isinstance(operand, Array):
        return _from_number
    if operand._shape == shape:
        return _from_array
    return _from_broadcast(tuple([int(n != 1) for n in operand._shape]))


@functools.cache
def _kernel_for(loop: Loop, *readers: Code) -> Callable[..., None]:
    """Each loop has kernels of its own, so that their few forms stay on the native call path."""
    code, result = loop.code, loop.result
    type_x, type_y, type_z = (*loop.inputs, f32, f32)[:3]
    read_x, read_y, read_z = (*readers, _from_number, _from_number)[:3]

    def unary(out: Out, x: In) -> None:
        for i in ndindex(*out.shape):
            out[i] = result(code(type_x(read_x(out, x, i))))

    def binary(out: Out, x: In, y: In) -> None:
        for i in ndindex(*out.shape):
            out[i] = result(code(type_x(read_x(out, x, i)), type_y(read_y(out, y, i))))

    def ternary(out: Out, x: In, y: In, z: In) -> None:
        for i in ndindex(*out.shape):
            first, second = type_x(read_x(out, x, i)), type_y(read_y(out, y, i))
            out[i] = result(code(first, second, type_z(read_z(out, z, i))))

    body: Any = (unary, binary, ternary)[len(loop.inputs) - 1]
    return Kernel(body, precision=f64 if any(x.part is f64 for x in loop.inputs) else f32)


# --- Operators ---

# On small arrays, `apply` takes far longer than its kernel. So what it found out is kept here, by
# the operation and the kinds of its operands. A shortcut gives None for what it cannot take.
_shortcuts: dict[tuple[Any, ...], Callable[..., Array | None]] = {}


def repeat(name: str, x: Any, y: Any = None, is_in_place: bool = False) -> Array | None:
    """What `operate` would give, if it has left a shortcut for such operands."""
    shortcut = _shortcuts.get(_key(name, x, y, is_in_place))
    return None if shortcut is None else shortcut(x, y)


def _key(name: str, x: Any, y: Any, is_in_place: bool) -> tuple[Any, ...]:
    """A summary starts with a number that stands for an array's type, layout and device."""
    return (
        name,
        x._summary[:8] if type(x) is Array else type(x),
        y._summary[:8] if type(y) is Array else type(y),
        is_in_place,
    )


def operate(name: str, x: Any, y: Any = None, is_in_place: bool = False) -> Any:
    """As `apply`, for an operator. One of `x` and `y` is a Tack array. A unary one has no `y`."""
    shortcut = _shortcuts.get(key := _key(name, x, y, is_in_place))
    if shortcut is not None and (result := shortcut(x, y)) is not None:
        return result
    operands = (x,) if y is None else (x, y)
    if not all(isinstance(each, OPERANDS) for each in operands):
        return NotImplemented
    result = apply(name, operands, x if is_in_place else None)
    if shortcut is None:
        _shortcuts[key] = _shortcut_for(name, operands, is_in_place)
    return result


def power(x: Any, y: Any, is_in_place: bool) -> Any:
    return NotImplemented if y is None else operate(_name_of_power(y), x, y, is_in_place)


def _shortcut_for(name: str, operands: Sequence[Any], is_in_place: bool) -> Callable[..., Any]:
    """For dense arrays of one shape, and numbers."""
    arrays = [each for each in operands if type(each) is Array]
    numbers = [
        each for each in operands if type(each) in (int, float) or isinstance(each, np.number)
    ]
    if not arrays or len(arrays) + len(numbers) < len(operands):
        return lambda x, y: None
    loop = loop_for(name, tuple([kind_of(each) for each in operands]))
    is_reflected, has_number = type(operands[0]) is not Array, bool(numbers)
    sides, input = arrays[0]._spec.element_shape, loop.inputs[0 if is_reflected else -1]
    if (
        not all(is_dense(each) and each._spec.element_shape == sides for each in arrays)
        or (name in ("power", "**-1") and input.is_signed)
        or (numbers and input.is_storage_only)
    ):
        return lambda x, y: None

    readers = [_from_array if type(each) is Array else _from_number for each in operands]
    kernel = _kernel_for(loop, _from_out if is_in_place else readers[0], *readers[1:])
    result, width = loop.result, math.prod(sides)
    number_type = int if input.is_integer else complex if input.is_complex else float
    is_flat, is_unary, over = arrays[0].ndim == 1 and not sides, len(operands) == 1, Array._over_new

    def shortcut(x: Any, y: Any) -> Array | None:
        model: Array = y if is_reflected else x
        shape, device = model._shape, model._device
        if has_number:
            number = number_type(x if is_reflected else y)
            if isinstance(number, int) and not input.holds(number):
                return None
            x, y = (number, y) if is_reflected else (x, number)
        elif not is_unary and (y._shape != shape or (is_in_place and x._overlaps(y))):
            return None
        row = shape
        if not is_flat:
            row = (math.prod(shape) * width,)
            x = reshaped(x, row) if type(x) is Array else x
            y = reshaped(y, row) if type(y) is Array else y
        if is_in_place:
            kernel(x, 0, y)
            return model
        buffer = device._backend.allocate_array(result, row)
        out = over(buffer, (), row, device)
        if is_unary:
            kernel(out, x)
        else:
            kernel(out, x, y)
        return out if is_flat else over(buffer, sides, shape, device)

    return shortcut
