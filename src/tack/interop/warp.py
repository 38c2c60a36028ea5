"""Sharing arrays with NVIDIA Warp, with their vector and matrix types."""

from typing import Any

import warp

from tack.lang.dlpack import from_dlpack
from tack.lang.elements import DType, parts_of
from tack.lang.internal import MAX_MATRIX_SIDE
from tack.lang.ndarray import Array
from tack.surface import showing

__all__ = ["from_warp", "to_warp"]
__dir__ = showing(__all__)

_MAX_DIMENSIONS = 4  # Of a Warp array.
_SUFFIXES = {
    "i8": "b", "i16": "s", "i32": "i", "i64": "l", "f32": "f",
    "u8": "ub", "u16": "us", "u32": "ui", "u64": "ul", "f64": "d", "f16": "h",
}  # fmt: skip


def from_warp(array: Any) -> Array:
    """A Tack array over a Warp array's memory, placed as `tack.from_dlpack` places it.

    Vectors and matrices stay so. A quaternion becomes a 4-vector, and a transform a 7-vector.
    """
    if not isinstance(array, warp.array):
        raise TypeError(f"from_warp takes a warp.array, not {type(array).__name__}")
    if not warp.types.type_is_value(array.dtype):
        raise TypeError("from_warp takes no struct elements, only scalars, vectors or matrices")
    scalars = from_dlpack(array)
    element_shape = scalars.shape[array.ndim :]
    if len(element_shape) == 2 and max(element_shape) > MAX_MATRIX_SIDE:
        raise TypeError(
            f"Tack's matrices are at most {MAX_MATRIX_SIDE}x{MAX_MATRIX_SIDE}, "
            f"not {element_shape[0]}x{element_shape[1]}: "
            "tack.from_dlpack gives the same memory as an array of scalars"
        )
    return scalars._regrouped(element_shape)


def to_warp(array: Array) -> Any:
    """A Warp array over a Tack array's memory. One with no dimensions gets shape `(1,)`.

    Warp has no read-only arrays, so one is refused: pass its `copy()`.
    """
    if not isinstance(array, Array):
        raise TypeError(f"to_warp takes a Tack array, not {type(array).__name__}")
    if array.ndim > _MAX_DIMENSIONS:
        raise ValueError(
            f"a Warp array has at most {_MAX_DIMENSIONS} dimensions, not {array.ndim}: reshape it"
        )
    warp.init()
    return warp.from_dlpack(array if array.ndim else array.reshape(1), _warp_type(array.dtype))


def _warp_type(dtype: DType) -> Any:
    scalar, shape = parts_of(dtype)
    if scalar.is_complex or scalar.name == "bf16":
        raise TypeError(f"to_warp cannot hand over {scalar!r}: convert the array with .astype()")
    component = warp.dtype_from_numpy(scalar.numpy_dtype)
    if not shape:
        return component
    # A type made from the same shape works in kernels, but is not `==` to one such as `warp.vec3`.
    kind, sides = "vec" if len(shape) == 1 else "mat", "".join(map(str, shape))
    if named := getattr(warp, f"{kind}{sides}{_SUFFIXES.get(scalar.name)}", None):
        return named
    if len(shape) == 1:
        return warp.types.vector(shape[0], component)
    return warp.types.matrix(shape, component)
