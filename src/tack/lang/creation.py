"""Making arrays, and copying into them."""

import math
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tack.ir.types import integer_type_for
from tack.lang.elements import DType, as_dtype, get_default_float, is_struct, parts_of
from tack.lang.host_data import as_shape, infer_scalar, struct_in, to_host, unmasked
from tack.lang.ndarray import MAX_BYTES, Array, SoaArray, allocate
from tack.runtime.buffers import HostArray
from tack.runtime.devices import Device, backend_of, resolve_device
from tack.runtime.pointers import as_integer
from tack.runtime.recording import now_and_in_replays
from tack.runtime.system.locks import LateModule

if TYPE_CHECKING:
    from tack.lang.structs import arrays as struct_arrays
else:
    struct_arrays = LateModule("tack.lang.structs.arrays")

DeviceLike = str | Device | None


def empty(
    shape: Any,
    dtype: Any = None,
    *,
    device: DeviceLike = None,
    exportable: bool = False,
    layout: str = "aos",
) -> Array:
    """An uninitialized array, on `device` or else on the default device.

    `shape` is an integer or a tuple, and counts elements. `dtype` is the type of one element: a
    Tack type, or anything that NumPy takes as a dtype, or None for the default float.
    `layout="soa"` stores each component of a
    vector or matrix in an array of its own. `exportable` asks a GPU for memory that
    `export_memory` can hand out without moving it.
    """
    if is_struct(dtype):
        place = resolve_device(device), layout, bool(exportable)
        return struct_arrays.empty(as_shape(shape), dtype, *place)
    type = get_default_float() if dtype is None else as_dtype(dtype)
    return allocate(as_shape(shape), type, resolve_device(device), layout, bool(exportable))


def zeros(
    shape: Any, dtype: Any = None, *, device: DeviceLike = None, layout: str = "aos"
) -> Array:
    """An array of zeros. The arguments are those of `empty`."""
    return _filled(empty(shape, dtype, device=device, layout=layout), 0)


def ones(shape: Any, dtype: Any = None, *, device: DeviceLike = None, layout: str = "aos") -> Array:
    """An array of ones. The arguments are those of `empty`."""
    return _filled(empty(shape, dtype, device=device, layout=layout), 1)


def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    device: DeviceLike = None,
    layout: str = "aos",
) -> Array:
    """An array filled with `fill_value`. Without a `dtype`, the value decides the type."""
    dtype = struct_in(fill_value) if dtype is None else dtype
    dtype = infer_scalar(fill_value) if dtype is None else dtype
    return _filled(empty(shape, dtype, device=device, layout=layout), fill_value)


def _filled(target: Array, value: Any) -> Array:
    now_and_in_replays(target.fill, value)
    return target


def empty_like(
    prototype: Any, dtype: Any = None, *, device: DeviceLike = None, layout: str | None = None
) -> Array:
    """An uninitialized array with the shape and type of a Tack or NumPy array.

    A Tack array also gives its device and layout. If it holds vectors or matrices, a scalar `dtype`
    changes only the type of their components.
    """
    if isinstance(prototype, Array):
        if not is_struct(dtype):
            dtype = prototype.dtype if dtype is None else prototype._element_for(dtype)
        device = prototype.device if device is None else device
        layout = prototype.layout if layout is None else layout
    elif isinstance(prototype, np.ndarray):
        dtype = prototype.dtype if dtype is None else dtype
    else:
        raise TypeError(
            f"the prototype must be a Tack or NumPy array, not {type(prototype).__name__}"
        )
    return empty(prototype.shape, dtype, device=device, layout="aos" if layout is None else layout)


def zeros_like(
    prototype: Any, dtype: Any = None, *, device: DeviceLike = None, layout: str | None = None
) -> Array:
    """As `empty_like`, filled with zeros."""
    return full_like(prototype, 0, dtype, device=device, layout=layout)


def ones_like(
    prototype: Any, dtype: Any = None, *, device: DeviceLike = None, layout: str | None = None
) -> Array:
    """As `empty_like`, filled with ones."""
    return full_like(prototype, 1, dtype, device=device, layout=layout)


def full_like(
    prototype: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    device: DeviceLike = None,
    layout: str | None = None,
) -> Array:
    """As `empty_like`, filled with `fill_value`."""
    return _filled(empty_like(prototype, dtype, device=device, layout=layout), fill_value)


def array(
    obj: Any, dtype: Any = None, *, device: DeviceLike = None, layout: str | None = None
) -> Array:
    """A copy of a NumPy array, a sequence, a number or a Tack array.

    NumPy data keeps its type; Python floats become the default float, and integers i32 unless
    they need more.
    With a vector or matrix `dtype`, the last axes of `obj` are the components.
    """
    if (struct := struct_in(obj)) is not None or is_struct(dtype):
        return struct_arrays.array(obj, struct if dtype is None else dtype, device, layout)
    type: DType | None = None if dtype is None else as_dtype(dtype)
    if isinstance(obj, Array):
        device = obj.device if device is None else resolve_device(device)
        if type is None or parts_of(type)[1] in ((), obj._spec.element_shape):
            type = obj.dtype if type is None else obj._convertible_element(type)
            return obj._converted(type, device, obj.layout if layout is None else layout)
        obj = obj.astype(parts_of(type)[0]).numpy()  # Its last axes become components.
    type = infer_scalar(obj) if type is None else type
    scalar, element_shape = parts_of(type)
    values = to_host(obj, scalar)
    if values.shape == (0,):
        values = values.reshape(0, *element_shape)
    rank = values.ndim - len(element_shape)
    if rank < 0 or values.shape[rank:] != element_shape:
        raise ValueError(
            f"data of shape {values.shape} does not end in {element_shape}, for {type!r}"
        )
    result = empty(
        values.shape[:rank], type, device=device, layout="aos" if layout is None else layout
    )
    now_and_in_replays(result._write, values)
    return result


def asarray(
    obj: Any, dtype: Any = None, *, device: DeviceLike = None, layout: str | None = None
) -> Array:
    """`obj` itself if it is a Tack array that matches whatever is given, and otherwise a copy."""
    is_match = (
        isinstance(obj, Array)
        and (dtype is None or obj._element_for(dtype) is obj.dtype)
        and (device is None or obj._is_on(resolve_device(device)))
        and layout in (None, obj.layout)
    )
    result: Array = obj if is_match else array(obj, dtype, device=device, layout=layout)
    return result


def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: DeviceLike = None
) -> Array:
    """NumPy's `arange`. Integers give i32 unless they need more, and floats the default float."""
    if stop is None:
        start, stop = 0, start
    start, stop, step = (x[()] if isinstance(x, np.ndarray) else x for x in (start, stop, step))
    if not all(isinstance(each, numbers.Real) for each in (start, stop, step)):
        raise TypeError(f"arange takes real numbers, not {start!r}, {stop!r} and {step!r}")
    if step == 0:
        raise ValueError("the step of arange cannot be zero")
    if dtype is not None and parts_of(as_dtype(dtype))[1]:
        raise TypeError(f"arange makes scalars, not elements of {dtype!r}")
    if all(isinstance(each, numbers.Integral) for each in (start, stop, step)):
        values = _exact_values(range(start, stop, step))
    else:
        values = np.arange(start, stop, step, dtype=np.float64)
        dtype = get_default_float() if dtype is None else dtype
    if dtype is not None and values.size:
        to_host(values[[0, -1]].tolist(), parts_of(as_dtype(dtype))[0])  # Both ends must fit.
    return array(values, dtype, device=device)


def _exact_values(integers: range) -> HostArray:
    """Unsigned arithmetic wraps to the right answer, where `np.arange` would count in floats."""
    ends = (integers[0], integers[-1]) if integers else (0, 0)
    type = integer_type_for(min(ends), max(ends))
    if type is None:
        raise TypeError(f"no 64-bit integer type holds {integers}; give arange floats")
    count = integers.index(ends[1]) + 1 if integers else 0  # len() stops at 2**63.
    if count * type.itemsize > MAX_BYTES:
        raise MemoryError(f"cannot allocate the {count:,} elements of {integers}")
    values = np.arange(count, dtype=f"u{type.itemsize}")
    values *= values.dtype.type(integers.step % 2**type.bits)
    values += values.dtype.type(integers.start % 2**type.bits)
    return values.view(type.numpy_dtype)


def concat(arrays: Sequence[Array]) -> Array:
    """The elements of several arrays of one dtype and device, in one flat array."""
    parts = list(arrays)
    if not parts:
        raise ValueError("concat needs at least one array")
    for part in parts:
        if not isinstance(part, Array):
            raise TypeError(f"concat takes Tack arrays, not {type(part).__name__}")
        if part.dtype is not parts[0].dtype:
            raise TypeError(f"concat needs one dtype, not {parts[0].dtype!r} and {part.dtype!r}")
        parts[0]._check_same_device(part)
    layout = "soa" if all(part.layout == "soa" for part in parts) else "aos"
    size = sum(part.size for part in parts)
    result = empty(size, parts[0].dtype, device=parts[0].device, layout=layout)
    offset = 0
    for part in parts:
        result._copy_from(part, offset)
        offset += part.size
    return result


def soa(*components: Any, dtype: Any = None) -> SoaArray:
    """An array of vectors whose components are the given scalar arrays, with no copy.

    With a matrix `dtype` it holds matrices, and the arrays are their components row by row.
    """
    if len(components) == 1 and isinstance(components[0], (list, tuple)):
        components = tuple(components[0])
    scalar, shape = (None, ()) if dtype is None else parts_of(as_dtype(dtype))
    result = SoaArray(components, shape or (len(components),))
    if scalar not in (None, result.scalar_dtype):
        raise TypeError(f"the components are {result.scalar_dtype!r}, which is not {dtype!r}")
    return result


def copyto(dst: Array, src: Any) -> None:
    """Overwrite `dst` from host data that broadcasts to it, or from an array of its shape."""
    if not isinstance(dst, Array):
        raise TypeError(f"copyto writes into a Tack array, not {type(dst).__name__}")
    dst._check_writable()
    if isinstance(src, Array):
        has_structs = is_struct(src.dtype) or is_struct(
            dst.dtype
        )  # Their fields are matched later.
        if src.shape != dst.shape or not (has_structs or src._host_shape == dst._host_shape):
            source, target = (f"{each.dtype!r} of shape {each.shape}" for each in (src, dst))
            raise ValueError(f"cannot copy {source} into {target}: their shapes differ")
    dst._assign(src)


def broadcast_to(array: Array, shape: Any) -> Array:
    """A read-only view that repeats the array to `shape`, by NumPy's rules. It copies nothing."""
    return array._broadcast(as_shape(shape))


def array_from_ptr(
    ptr: Any, shape: Any, dtype: Any, *, device: DeviceLike = None, writable: bool = False
) -> Array:
    """An array over memory that someone else owns and keeps alive. It is read-only by default.

    `ptr` is an address in the memory of `device`; on the CPU it may also be a NumPy array of
    the same scalar type.
    """
    extents, type, device = as_shape(shape), as_dtype(dtype), resolve_device(device)
    if writable and isinstance(ptr, np.ndarray) and not ptr.flags.writeable:
        raise ValueError("the NumPy array is read-only, so it cannot be wrapped as writable")
    scalar, element_shape = parts_of(type)
    if isinstance(ptr, np.ndarray) and unmasked(ptr).dtype != scalar.numpy_dtype:
        raise TypeError(
            f"the NumPy array holds {ptr.dtype}, so it cannot be wrapped as {type!r}: "
            "convert it with tack.array(values, dtype), "
            f"or reread its bytes with values.view(np.{scalar.numpy_dtype})"
        )
    buffer = device._backend.wrap_ptr(ptr, scalar, (math.prod(extents + element_shape),))
    return Array(type, extents, buffer, bool(writable), device)


def memory_space(ptr: Any, *, device: DeviceLike = None) -> str:
    """The kind of memory at an address, according to `device`.

    It is one of the back end's `device_memory_spaces`, such as "cuda", "cuda_pinned" or
    "cuda_managed", or "cpu" for any other address.
    """
    return backend_of(device).memory_space(as_integer(ptr))
