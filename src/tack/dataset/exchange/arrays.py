"""Sharing one array with VTK."""

import math
from typing import Any

import numpy as np

from tack.arrays.parameters import as_integer
from tack.dataset.exchange.library import core, is_a, numpy_support
from tack.lang.array import Array, SoaArray
from tack.lang.dlpack import from_dlpack
from tack.lang.elements import parts_of
from tack.lang.internal import HOST_MEMORY, Device, HostArray

_NO_DEVICE_MEMORY = (
    "takes a VTK with vtkmodules.util.dlpack_support, which PyPI's lacks and Tack does not yet use"
)


def vtk_to_array(vtk_array: Any, flatten: bool = False) -> Array:
    """An array of scalars over a `vtkDataArray`'s memory, which it keeps alive.

    Its shape is `(tuples, components)`, or has one dimension for one component or with `flatten`.
    VTK must not resize its array meanwhile, which would move the memory.
    """
    if not is_a(vtk_array, "vtkDataArray"):
        raise TypeError(f"vtk_to_array takes a vtkDataArray, not {type(vtk_array).__name__}")
    if not _is_plain(vtk_array):
        raise ValueError(
            f"a {vtk_array.GetClassName()} is not one contiguous run of numbers, so it cannot be "
            "shared: DeepCopy it into an ordinary array first"
        )
    values = host_values(vtk_array)
    return from_dlpack(values.reshape(-1) if flatten else values)


def array_to_vtk(array: Array, n_components: int | None = None, name: str | None = None) -> Any:
    """A `vtkDataArray` over a host array's memory, which it keeps alive.

    The components are those of a vector or matrix element, or the second of two dimensions, or
    else `n_components`. VTK has no read-only arrays, so nothing stops it from writing to one.
    """
    if not isinstance(array, Array):
        raise TypeError(f"array_to_vtk takes a Tack array, not {type(array).__name__}")
    if isinstance(array, SoaArray):
        raise TypeError("an SoA array is not one run of memory: use tack.array(a, layout='aos')")
    if (scalar := array.scalar_dtype).stored is not scalar:
        raise TypeError(f"VTK has no array of {scalar!r}: convert it with .astype()")
    if array._spec.striding:
        raise BufferError("a view with strides is not one run of memory: use its .copy()")
    width = _width_of(array, n_components)
    if not is_host(array.device):
        raise RuntimeError(
            f"sharing the memory of {array.device} {_NO_DEVICE_MEMORY}: use .to_device('cpu')"
        )
    return vtk_array_over(host_view(array).reshape(-1, width), name)


def init_level_zero() -> Device:
    """For a VTK that computes through Level Zero. None is supported, so this is a RuntimeError."""
    raise RuntimeError(f"sharing VTK's Level Zero context {_NO_DEVICE_MEMORY}")


def _width_of(array: Array, n_components: int | None) -> int:
    asked = None if n_components is None else as_integer(n_components, "n_components")
    if asked is not None and asked < 1:
        raise ValueError(f"n_components must be at least 1, not {asked}")
    element_shape = parts_of(array.dtype)[1]
    if element_shape and array.ndim > 1:
        raise ValueError(
            f"an array of {array.dtype!r} needs one dimension, not shape {array.shape}"
        )
    if element_shape or array.ndim == 2:
        own = math.prod(element_shape) if element_shape else array.shape[1]
        if asked not in (None, own) or own < 1:
            raise ValueError(f"the array has {own} components, which contradicts {asked or 1}")
        return own
    if array.ndim > 2 and asked is None:
        raise ValueError(f"an array of shape {array.shape} needs n_components")
    if array.size % (asked or 1):
        raise ValueError(f"n_components, {asked}, does not divide the size, {array.size}")
    return asked or 1


def is_host(device: Device) -> bool:
    return device._backend.memory_domain == HOST_MEMORY


def host_view(array: Array) -> HostArray:
    """A NumPy view of a host array, also of a read-only one, which NumPy before 2.1 cannot take."""
    alias = Array(array.dtype, array.shape, array._window(), True, array.device)
    return np.from_dlpack(alias)


def _is_plain(vtk_array: Any) -> bool:
    return bool(vtk_array.HasStandardMemoryLayout()) and vtk_array.GetDataType() != core.VTK_BIT


def host_values(vtk_array: Any) -> HostArray:
    """A view of the numbers, or a copy if they are bits, computed, or stored by component."""
    type = vtk_array.GetDataType()
    type = core.VTK_UNSIGNED_CHAR if type == core.VTK_BIT else type
    holder = vtk_array
    if not _is_plain(vtk_array):
        holder = core.vtkDataArray.CreateDataArray(type)
        holder.DeepCopy(vtk_array)
    # VTK 9.7 reads a negative count from a file with an empty extent.
    tuples, width = max(vtk_array.GetNumberOfTuples(), 0), vtk_array.GetNumberOfComponents()
    dtype = np.dtype(numpy_support.get_numpy_array_type(type))
    shape = (tuples,) if width == 1 else (tuples, width)
    if not tuples:
        return np.empty(shape, dtype)
    values: HostArray = np.frombuffer(holder, dtype, tuples * width)
    return values.reshape(shape)


def vtk_array_over(values: HostArray, name: str | None = None, vtk_type: int | None = None) -> Any:
    """The rows of `values` are its tuples."""
    rows = np.ascontiguousarray(values).reshape(len(values), math.prod(values.shape[1:]))
    result = numpy_support.numpy_to_vtk(rows, deep=not rows.size, array_type=vtk_type)
    if name is not None:
        result.SetName(name)
    return result
