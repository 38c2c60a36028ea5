"""What an array holds, and where. Nothing here reads or writes its memory."""

import math
from typing import TYPE_CHECKING, Any

from tack.ir.types import ScalarType
from tack.lang.elements import DType, as_dtype, element_type, parts_of
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.devices import Device
from tack.runtime.storage import Storage
from tack.runtime.system.locks import LateModule

if TYPE_CHECKING:
    from tack.runtime import windows
else:
    windows = LateModule("tack.runtime.windows")


class ArrayDescription(Storage):
    __slots__ = ()

    @property
    def device(self) -> Device:
        """Where the memory is, and so where kernels that take this array run."""
        return self._device

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of elements along each axis. A vector or a matrix counts as one."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The type of one element."""
        return element_type(self._spec.element, self._spec.element_shape)

    @property
    def scalar_dtype(self) -> ScalarType:
        """The type of one component of an element."""
        return self._spec.element

    @property
    def layout(self) -> str:
        """Either "aos", with each element's components together, or "soa"."""
        return "soa" if self._spec.is_soa else "aos"

    @property
    def ndim(self) -> int:
        """The number of axes in `shape`."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def scalar_size(self) -> int:
        """The number of components, over all elements."""
        return math.prod(self._host_shape)

    @property
    def storage_shape(self) -> tuple[int, ...]:
        """The shape in scalars: `shape` for scalar elements, otherwise one flat extent."""
        return (self.scalar_size,) if self._spec.element_shape else self._shape

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take."""
        return self.scalar_size * self.scalar_dtype.itemsize

    @property
    def _host_shape(self) -> tuple[int, ...]:
        return self._shape + self._spec.element_shape

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("an array with no dimensions has no len()")
        return self._shape[0]

    # --- Other types of element ---

    def _element_for(self, dtype: Any) -> DType:
        """A scalar `dtype` replaces the component type, and keeps the element's shape."""
        scalar, shape = parts_of(as_dtype(dtype))
        return element_type(scalar, shape or self._spec.element_shape)

    def _convertible_element(self, dtype: Any) -> DType:
        element = self._element_for(dtype)
        if parts_of(element)[1] != self._spec.element_shape:
            raise TypeError(f"elements of {self.dtype!r} cannot convert to {dtype!r}")
        return element

    # --- The memory ---

    def _window(self) -> "windows.Window":
        """Where the elements are, in an array with one buffer."""
        if self._spec.is_soa:
            raise BufferError("an SoA array is not one run of memory: export its .components")
        return windows.window_on(self._memory[0], self._shape, math.prod(self._spec.element_shape))

    def _only_buffer(self) -> DeviceBuffer:
        if self._spec.is_soa:
            raise BufferError("an SoA array is not one run of memory: export its .components")
        return self._buffers[0]

    def _is_on(self, device: Device) -> bool:
        return device._backend.memory_domain == self._device._backend.memory_domain

    def _check_same_device(self, other: "ArrayDescription") -> None:
        if not other._is_on(self._device):
            problem = f"the arrays are on different devices, {self._device} and {other._device}"
            raise ValueError(f"{problem}: move one with .to_device()")

    def _check_writable(self) -> None:
        if not all(self._writable):
            raise RuntimeError("this array is read-only; make a writable one with .copy()")
