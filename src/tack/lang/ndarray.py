"""Arrays in a device's memory: their views and copies. `array_bases` has their other methods."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tack.ir.types import bf16
from tack.lang import array_kernels, bfloat, reductions
from tack.lang.array_bases.methods import SELECTION, ArrayMethods
from tack.lang.array_bases.sharing import ArraySharing
from tack.lang.elements import DType, ElementType, element_type, parts_of
from tack.lang.host_data import as_extents, check_takes_complex, to_host
from tack.lang.numpy_calls import handed_to_numpy
from tack.pickles import pickled
from tack.runtime.aio import read_async
from tack.runtime.buffers import DeviceBuffer, HostArray, HostBuffer
from tack.runtime.devices import Device, resolve_device
from tack.runtime.recording import refuse_wait, this_thread
from tack.runtime.storage import Storage
from tack.runtime.system.locks import LateModule, import_once

if TYPE_CHECKING:
    from tack.runtime import geometry, windows
else:
    geometry = LateModule("tack.runtime.geometry")
    windows = LateModule("tack.runtime.windows")

MAX_BYTES = 2**62
# A GPU's view is read with its gaps if they add at most this much, and else gathered by a kernel.
_MOST_WASTED_BYTES = 2**18

_Change: TypeAlias = "Callable[[geometry.Geometry], geometry.Geometry]"


class Array(ArrayMethods, ArraySharing):
    """An n-dimensional array of scalars, vectors or matrices, on one device.

    `shape` counts elements and `dtype` describes one, so n 3-vectors have shape `(n,)` and
    download as `(n, 3)`. Make one with `tack.array`, `tack.zeros` and so on. Slicing and
    transposing give views, which share the memory.
    """

    __slots__ = ()

    def __init__(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        buffer: DeviceBuffer,
        writable: bool = True,
        device: str | Device | None = None,
    ) -> None:
        scalar, element_shape = parts_of(dtype)
        if buffer.is_window:
            held, _, _, width = windows.window_on(buffer, shape).geometry
            fits = (held, width) == (shape, math.prod(element_shape))
        else:
            fits = buffer.size == math.prod((*shape, *element_shape))
        if buffer.dtype is not scalar or not fits:
            raise ValueError(f"the buffer does not hold an array of shape {shape} and {dtype!r}")
        device = resolve_device(device)
        super().__init__(
            scalar, element_shape, tuple(shape), (buffer,), (writable,), device, is_soa=False
        )

    # --- Reading on the host ---

    def numpy(self) -> HostArray:
        """A NumPy copy, with an element's components as the last axes. It waits for the device.

        NumPy has no bf16, so that gives float32, with the same values.
        """
        return self._for_numpy(self._values()).reshape(self._host_shape)

    def _for_numpy(self, values: HostArray) -> HostArray:
        return bfloat.widened(values) if self._spec.element is bf16 else values

    async def numpy_async(self) -> HostArray:
        """As `numpy`, while the asyncio event loop runs on. It has every write queued so far."""
        return await read_async(self._device._backend, self.numpy)

    def _values(self) -> HostArray:
        """A copy of all the scalars in row-major order, in any shape."""
        if not self._is_view:
            return self._read(0, self.size)
        refuse_wait()
        window = self._window()
        if isinstance(window.whole, HostBuffer):
            return window.host_view().copy()
        if window.nbytes - self.nbytes > _MOST_WASTED_BYTES:
            return self.copy()._values()
        return np.require(window.downloaded(), requirements=["C", "W"])

    def _read(self, start: int, count: int) -> HostArray:
        """The scalars of some elements, counted in row-major order."""
        refuse_wait()
        if self._is_view:
            return self.reshape(-1)._indexed([slice(start, start + count)])._values().reshape(-1)
        width = math.prod(self._spec.element_shape)
        return self._buffers[0].read_range(start * width, count * width)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a Tack array converts to NumPy only by copying")
        return handed_to_numpy(self.numpy(), dtype, copy)

    def __getitem__(self, index: Any) -> Any:
        """A view, for integers, slices, `...` and `None` as NumPy reads them.

        An integer for each dimension gives one element: a Python number or a read-only NumPy array.
        Masks and arrays of ids give a copy.
        """
        if (parts := geometry.basic_index(index)) is None:
            return import_once(SELECTION).selected(self, index)
        if len(parts) != len(self._shape) or not all(type(part) is int for part in parts):
            return self._indexed(parts)
        if self._is_view:
            element = self._indexed(parts).numpy()
        else:
            flat = 0
            for axis, (each, extent) in enumerate(zip(parts, self._shape, strict=True)):
                flat = flat * extent + geometry.position_in(each, extent, axis)
            element = self._for_numpy(self._read(flat, 1)).reshape(self._spec.element_shape)
        element.flags.writeable = False  # It is a copy, so a write would be lost.
        return element if element.ndim else element.item()

    def __setitem__(self, index: Any, value: Any) -> None:
        """Overwrite `self[index]` from host data or an array, which is broadcast to it.

        A source that shares memory with the target acts as if it had been read first.
        """
        if not all(self._writable):
            raise ValueError("this array is read-only; make a writable one with .copy()")
        if (parts := geometry.basic_index(index)) is None:
            import_once(SELECTION).assign(self, index, value)
        else:
            self._indexed(parts)._assign(value)

    # --- Views ---

    @property
    def T(self) -> "Array":
        """A view with the axes in reverse order. A vector or a matrix stays as it is."""
        return self.transpose()

    def transpose(self, *axes: Any) -> "Array":
        """A view with the axes in this order, or else in reverse."""
        order = geometry.axis_order(axes, len(self._shape))
        return self._viewed(lambda each: each.transposed(order))

    def _indexed(self, parts: Sequence[Any]) -> "Array":
        return self._viewed(lambda each: each.indexed(parts))

    def _broadcast(self, shape: tuple[int, ...]) -> "Array":
        if max((math.prod(shape), *shape)) > MAX_BYTES:
            raise ValueError(f"an array cannot have as many elements as shape {shape} has")
        return self._viewed(lambda each: each.broadcast(shape), is_writable=False)

    def _parts(self) -> "Sequence[Array]":
        """An array for each buffer."""
        return (self,)

    def _viewed(self, change: _Change, is_writable: bool = True) -> "Array":
        return self._view(change(self._window().geometry), self.dtype, is_writable)

    def _view(self, place: "geometry.Geometry", dtype: DType, is_writable: bool = True) -> "Array":
        """Any elements of this array's one buffer. `place` counts in the scalars of `dtype`."""
        window = windows.Window(self._memory[0].whole, parts_of(dtype)[0], place)
        return Array(dtype, place.shape, window, is_writable and self._writable[0], self._device)

    def _regrouped(self, element_shape: tuple[int, ...]) -> "Array":
        """The same scalars in elements of this shape, in which `_host_shape` must end.

        The array must have one buffer. The result has several if its components are not neighbours.
        """
        scalar, rank = self.scalar_dtype, len(self._host_shape) - len(element_shape)
        dtype = element_type(scalar, element_shape)
        if not self._is_view:
            buffer, shape = self._only_buffer(), self._host_shape[:rank]
            return Array(dtype, shape, buffer, self._writable[0], self._device)
        places = self._window().geometry.with_components(self._spec.element_shape).as_elements(rank)
        if len(places) == 1:
            return self._view(places[0], dtype)
        return SoaArray([self._view(place, scalar) for place in places], element_shape)

    def _dense(self) -> "Array":
        """An array that is no view, for reading: this one, or a copy."""
        return self.copy() if self._is_view else self

    def _unviewed(self) -> "Array":
        """A view of all of a buffer, in order, needs no window."""
        if self._is_view and not (self._spec.is_soa or self._spec.striding):
            whole = self._memory[0].whole
            if whole.dtype is self.scalar_dtype and whole.size == self.scalar_size:
                return Array(self.dtype, self._shape, whole, self._writable[0], self._device)
        return self

    # --- Writing ---

    def _assign(self, value: Any) -> None:
        """From host data or an array that broadcasts to this one, with components as last axes."""
        target = self._unviewed()
        if isinstance(value, Array):
            self._check_same_device(value)
            target._copy_from(target._broadcast_from(value))
            return
        values, shape = to_host(value, self.scalar_dtype), self._host_shape
        while values.ndim > len(shape) and len(values) == 1:  # As NumPy allows.
            values = values.reshape(values.shape[1:])
        try:
            repeated = values if values.shape == shape else np.broadcast_to(values, shape)
        except ValueError:
            problem = f"data of shape {values.shape} does not broadcast to {shape}"
            raise ValueError(problem) from None
        if self.size and not any(repeated.strides[: self.ndim]):  # One element: upload only that.
            target._fill(repeated[(0,) * self.ndim].flatten())
        else:
            target._write(repeated)

    def _broadcast_from(self, source: "Array") -> "Array":
        """The source with this array's shape, and its shape of element."""
        shape, element_shape = self._shape, self._spec.element_shape
        if source._spec.element_shape != element_shape:
            if source._spec.is_soa:
                source = source._converted(source.dtype, source._device, "aos")
            scalars = self._host_shape
            return source._regrouped(())._stretched(scalars)._regrouped(element_shape)
        return source._stretched(shape)

    def _stretched(self, shape: tuple[int, ...]) -> "Array":
        """Broadcast as an assigned value is, which may lose leading axes of one element."""
        extra = self._shape[: max(self.ndim - len(shape), 0)]
        source = self._indexed([0] * len(extra)) if set(extra) == {1} else self
        return source if source._shape == shape else source._broadcast(shape)

    def fill(self, value: Any) -> None:
        """Set every element to a scalar, or to one vector or matrix."""
        self._check_writable()
        element, shape = to_host(value, self.scalar_dtype), self._spec.element_shape
        if element.ndim and not shape:
            raise TypeError(f"an array of scalars is filled with a scalar, not {value!r}")
        if element.shape not in ((), shape, (math.prod(shape),)):
            raise ValueError(f"an element has shape {shape}, but the value has {element.shape}")
        self._fill(element.reshape(-1) if element.ndim else element.repeat(math.prod(shape)))

    def _fill(self, element: HostArray) -> None:
        if self._is_view:
            self._write(
                np.broadcast_to(element.reshape(self._spec.element_shape), self._host_shape)
            )
            return
        buffer, pattern = self._buffers[0], element.tobytes()
        if (recording := this_thread.recording) is None:
            is_done = buffer.fill_bytes(pattern)
        else:
            is_done = recording.fill_bytes(self._device._backend, buffer, pattern)
        if not is_done:
            one = allocate((1,), self.dtype, self._device, "aos")
            one._buffers[0].write(element)
            array_kernels.fill(self._flat(), one, self.size)

    def _write(self, values: HostArray) -> None:
        if self._is_view:
            self._write_view(values.reshape(self._host_shape))
        elif (recording := this_thread.recording) is None:
            self._buffers[0].write(values)
        else:
            recording.write(self._device._backend, self._buffers[0], values)

    def _write_view(self, values: HostArray) -> None:
        if self._can_write_with_numpy():
            window = self._window()
            if window.on_write is not None:
                window.on_write()
            target = window.host_view().reshape(self._host_shape)
            # NumPy reads an overlapping source first only if it has several axes.
            target[...] = values.copy() if np.may_share_memory(target, values) else values
        elif self.size:  # What is repeated goes to the device once.
            steps = values.strides[: self.ndim]
            distinct = values[(*[slice(None if step else 1) for step in steps], ...)]
            staged = allocate(distinct.shape[: self.ndim], self.dtype, self._device, "aos")
            staged._buffers[0].write(distinct)
            self._copy_from(staged._stretched(self._shape))

    def _can_write_with_numpy(self) -> bool:
        """That is sooner than a kernel, and compiles nothing."""
        return isinstance(self._memory[0].whole, HostBuffer) and this_thread.recording is None

    def _copy_buffer(self, target: DeviceBuffer, source: DeviceBuffer, offset: int) -> None:
        """To scalar `offset` of one of this array's buffers, with no checks."""
        if (recording := this_thread.recording) is None:
            target.copy_from(source, offset)
        else:
            recording.copy_from(self._device._backend, target, source, offset)

    def _copy_from(self, source: "Array", offset: int = 0) -> None:
        """Copy, converting as a kernel's cast does, to the elements from `offset` on."""
        if source._spec.element.is_complex:
            check_takes_complex(self._spec.element)
        if self._overlaps(source):
            if (self._spec, self._summary[8:]) == (source._spec, source._summary[8:]):
                return  # They are the same elements, as at the end of `a[1:] += 1`.
            source = source.copy()
        if self._is_view or source._is_view:
            part = self
            if self._shape != source._shape:
                run = self._flat()._indexed([slice(offset, offset + source.size)])
                part = run._reshaped(source._shape)
            part._copy_view(source)
        elif (source.dtype, source.layout) == (self.dtype, self.layout):
            width = math.prod(self._spec.element_shape) // len(self._buffers)
            for target, origin in zip(self._buffers, source._buffers, strict=True):
                self._copy_buffer(target, origin, offset * width)
        else:
            array_kernels.copy(source._flat(), self._flat(), source.size, 0, offset)

    def _copy_view(self, source: "Array") -> None:
        """From an array of the same shape, which shares no element with this one."""
        is_alike = (source.dtype, source.layout) == (self.dtype, self.layout)
        if not self.size:
            return
        if is_alike and self._can_write_with_numpy():
            for target, origin in zip(self._parts(), source._parts(), strict=True):
                target._write_view(origin._window().host_view().reshape(origin._host_shape))
            return
        if is_alike and not (source._is_view or source._spec.is_soa):
            window = self._window()
            if window.geometry.is_dense and window.whole.dtype is window.dtype:
                self._copy_buffer(window.whole, source._only_buffer(), window.start)
                return
        array_kernels.copy_view(*in_memory_order(self, source)[::-1])

    # --- New arrays ---

    def copy(self) -> "Array":
        """An independent, writable copy on the same device."""
        return self._converted(self.dtype, self._device, self.layout)

    def __copy__(self) -> "Array":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Array":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        """By value, to the device of the same name."""
        return pickled("lang.array", self.numpy(), self.dtype, self._device, self.layout)

    def astype(self, dtype: Any) -> "Array":
        """A copy with another component type, converted as a cast in a kernel converts."""
        return self._converted(self._convertible_element(dtype), self._device, self.layout)

    def to_device(self, device: str | Device) -> "Array":
        """This array if `device` can address its memory, and otherwise a copy there."""
        device = resolve_device(device)
        return self if self._is_on(device) else self._converted(self.dtype, device, self.layout)

    def _converted(self, dtype: DType, device: Device, layout: str) -> "Array":
        result = allocate(self._shape, dtype, device, layout)
        if self._is_on(device):
            result._copy_from(self)
        else:
            result._write((self if dtype is self.dtype else self.astype(dtype))._values())
        return result

    def reshape(self, *shape: Any) -> "Array":
        """The same elements under another shape. One extent may be -1, to be worked out.

        It shares the memory, unless this is a view whose strides cannot give that shape.
        """
        extents = asked = as_extents(shape[0] if len(shape) == 1 else shape)
        known = math.prod(extent for extent in extents if extent != -1)
        if extents.count(-1) == 1 and known > 0:
            extents = tuple(self.size // known if extent == -1 else extent for extent in extents)
        if math.prod(extents) != self.size or not all(0 <= n <= MAX_BYTES for n in extents):
            raise ValueError(f"cannot reshape {self.size} elements to {asked}")
        return (self if self._can_reshape(extents) else self.copy())._reshaped(extents)

    def _can_reshape(self, shape: tuple[int, ...]) -> bool:
        """Without a copy."""
        parts = self._parts() if self._is_view else ()
        return all(each._window().geometry.reshaped(shape) for each in parts)

    def _reshaped(self, shape: tuple[int, ...]) -> "Array":
        """It never copies, so a store through the result is never lost."""
        if not self._is_view:
            return Array(self.dtype, shape, self._memory[0], self._writable[0], self._device)
        if (place := self._window().geometry.reshaped(shape)) is None:
            problem = f"this takes an array whose strides can give shape {shape}"
            raise BufferError(f"{problem}: pass the view's .copy()")
        return self._view(place, self.dtype)

    def _flat(self) -> "Array":
        """The same elements along one axis."""
        return self if len(self._shape) == 1 else self._reshaped((self.size,))

    def _as_scalars(self) -> "Array":
        """The same memory as one row of components. It must be interleaved."""
        if self._is_view:
            return self._regrouped(())._flat()
        buffer = self._only_buffer()
        return Array(buffer.dtype, (buffer.size,), buffer, self._writable[0], self._device)

    # --- Reductions, over every component ---

    def _whole(self, name: str) -> float:
        """The "sum", "mean", "min" or "max"."""
        if name in ("min", "max"):
            return reductions.extremum(name, self._runs(), self.scalar_dtype, self._scratch)
        if name == "mean":
            return self._whole("sum") / self.scalar_size if self.size else math.nan
        return reductions.total(self._runs(), self.scalar_dtype, self._scratch)

    def _runs(self) -> "list[Array]":
        """Each buffer as one row of scalars."""
        if len(self._shape) == 1 and not self._spec.element_shape:
            return [self]
        return [scalars_in(memory, self._device) for memory in self._memory]

    def _scratch(self, size: int, element: DType) -> "Array":
        return allocate((size,), element, self._device, "aos")


class SoaArray(Array):
    """A vector or matrix array that keeps each component in a scalar array of its own.

    Kernels index it like any other. Make one with `layout="soa"`, or from existing arrays with
    `tack.soa`.
    """

    __slots__ = ("_components",)

    def __init__(self, components: Sequence[Array], element_shape: tuple[int, ...]) -> None:
        if not components or not all(isinstance(each, Array) for each in components):
            raise TypeError("the components must be one or more Tack arrays")
        first = components[0]
        for each in components:
            if each._spec.element_shape:
                raise TypeError(f"a component must be an array of scalars, not of {each.dtype!r}")
            is_alike = (each.dtype, each.shape) == (first.dtype, first.shape)
            if not (is_alike and each._is_on(first.device)):
                raise ValueError(
                    "the components need one dtype, shape and device: "
                    f"{first.dtype!r} of shape {first.shape} on {first.device} differs from "
                    f"{each.dtype!r} of shape {each.shape} on {each.device}"
                )
        if ElementType(first.scalar_dtype, element_shape).size != len(components):
            raise TypeError(
                f"an element of shape {element_shape} cannot have {len(components)} components"
            )
        self._components = tuple(components)
        buffers = tuple(each._memory[0] for each in components)
        writable = tuple(each._writable[0] for each in components)
        scalar, sides = first.scalar_dtype, tuple(element_shape)
        Storage.__init__(
            self, scalar, sides, first.shape, buffers, writable, first.device, is_soa=True
        )

    @property
    def components(self) -> tuple[Array, ...]:
        """The scalar arrays, row by row for a matrix. They share this array's memory."""
        return self._components

    def _parts(self) -> Sequence[Array]:
        return self._components

    def _viewed(self, change: _Change, is_writable: bool = True) -> "SoaArray":
        views = [each._viewed(change, is_writable) for each in self._components]
        return SoaArray(views, self._spec.element_shape)

    def _values(self) -> HostArray:
        return np.stack([each._values().reshape(-1) for each in self._components], axis=-1)

    def _read(self, start: int, count: int) -> HostArray:
        return np.stack([each._read(start, count) for each in self._components], axis=-1)

    def _fill(self, element: HostArray) -> None:
        for position, each in enumerate(self._components):
            each._fill(element[position : position + 1])

    def _write(self, values: HostArray) -> None:
        # A copy, in case `values` is a view of one of the components.
        columns = values.reshape(self.size, len(self._components)).T.copy()
        for each, column in zip(self._components, columns, strict=True):
            each._write(column)

    def _reshaped(self, shape: tuple[int, ...]) -> "SoaArray":
        return SoaArray(
            [each._reshaped(shape) for each in self._components], self._spec.element_shape
        )


def in_memory_order(*arrays: Array) -> list[Array]:
    """For work on matching elements of arrays of one shape, in any order: the easiest views.

    They have the fewest axes, and at least one. The first array's strides fall from axis to axis.
    """
    places = [part._window().geometry for each in arrays for part in each._parts()]
    order = sorted(range(arrays[0].ndim), key=lambda axis: -abs(places[0].strides[axis]))
    merged = iter(geometry.merged_axes([place.transposed(order) for place in places]))
    return [each._viewed(lambda _: next(merged)) for each in arrays]


def scalars_in(memory: DeviceBuffer, device: Device) -> Array:
    """For reading: the scalars of a buffer, or a copy of those of a window, along one axis."""
    if memory.is_window:
        place = windows.window_on(memory, ()).geometry
        place = place.with_components((place.width,))
        window = windows.Window(memory.whole, memory.dtype, place)
        memory = Array(memory.dtype, place.shape, window, False, device).copy()._only_buffer()
    return Array(memory.dtype, (memory.size,), memory, False, device)


def allocate(
    shape: tuple[int, ...], dtype: DType, device: Device, layout: str, exportable: bool = False
) -> Array:
    scalar, element_shape = parts_of(dtype)
    backend = device._backend
    if layout not in ("aos", "soa"):
        raise ValueError(f"layout must be 'aos' or 'soa', not {layout!r}")
    if scalar.stored not in backend.supported_dtypes:
        raise backend.lacking(scalar)
    if layout == "soa":
        if not element_shape:
            raise TypeError(f"layout='soa' is for vectors and matrices, not for {scalar!r}")
        count = math.prod(element_shape)
        return SoaArray(
            [allocate(shape, scalar, device, "aos", exportable) for _ in range(count)],
            element_shape,
        )
    extents = shape + element_shape
    nbytes = math.prod(extents) * scalar.itemsize
    try:
        if (nbytes or max(shape)) > MAX_BYTES:
            raise MemoryError
        buffer = backend.allocate_array(scalar, extents, exportable)
    except MemoryError:
        problem = f"cannot allocate {nbytes:,} bytes on {device}, for shape {shape} and {dtype!r}"
        raise MemoryError(problem) from None
    return Array._over_new(buffer, element_shape, shape, device)


def _unpickle(values: HostArray, dtype: DType, device: Device, layout: str) -> Array:
    """Pickles of format 1 name this function, so its name and its parameters must stay."""
    result = allocate(values.shape[: values.ndim - len(parts_of(dtype)[1])], dtype, device, layout)
    result._write(to_host(values, result.scalar_dtype))
    return result
