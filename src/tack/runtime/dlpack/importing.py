"""Borrowing another library's tensor."""

import ctypes
import functools
import math
import sys
import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from tack.ir.types import ScalarType
from tack.runtime import windows
from tack.runtime.backend import Backend
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.devices import Device, device as device_named, started_backends
from tack.runtime.dlpack.device_types import HOST_TYPES, DeviceType
from tack.runtime.dlpack.structures import (
    CODE_AND_BITS,
    FLAVORS,
    IS_COPIED,
    READ_ONLY,
    VERSION,
    Flavor,
    Managed,
    ManagedVersioned,
)
from tack.runtime.geometry import Geometry
from tack.runtime.system.cpython import python_function

# The protocol's numbers for the default streams, with which a back end starts.
_DEFAULT_STREAMS: dict[int, int] = {
    DeviceType.CUDA: 1,
    DeviceType.CUDA_MANAGED: 1,
    DeviceType.ROCM: 0,
}
_GPUS: dict[int, str] = {
    DeviceType.CUDA: "cuda",
    DeviceType.CUDA_MANAGED: "cuda",
    DeviceType.OPENCL: "opencl",
    DeviceType.ROCM: "hip",
    DeviceType.ONE_API: "level_zero",
}
_SCALAR_TYPES = {key: type for type, key in CODE_AND_BITS.items()}
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}

_device_named = functools.cache(device_named)  # Spares each argument of each call the parsing.

_CAPSULE = (ctypes.py_object, ctypes.c_char_p)
is_named = python_function("PyCapsule_IsValid", ctypes.c_int, *_CAPSULE)
pointer_in = python_function("PyCapsule_GetPointer", ctypes.c_void_p, *_CAPSULE)
_rename = python_function("PyCapsule_SetName", ctypes.c_int, *_CAPSULE)
Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)  # With the GIL, which some producers assume.


class ForeignTensor:
    """A tensor on offer. Its capsule stays unconsumed until `wrap` succeeds."""

    is_writable, is_copy = True, False

    def __init__(self, source: Any, subject: str = "the tensor") -> None:
        """`source` is a capsule or has `__dlpack__`. Errors call it `subject`."""
        self._subject = subject
        if isinstance(source, np.ndarray):
            _check_exportable(source, subject)
        if isinstance(source, np.ndarray) and not source.flags.writeable:
            # Before 2.1, NumPy refuses to export a read-only array.
            interface = source.__array_interface__ | {"data": (source.ctypes.data, False)}
            source = np.asarray(SimpleNamespace(__array_interface__=interface, base=source))
            self.is_writable = False
        if hasattr(source, "resolve_neg") and source.is_neg():
            # PyTorch 2.13 exports such a tensor's memory, and leaves the pending sign behind.
            raise ValueError(f"{subject} is negated lazily: pass its .resolve_neg()")
        place = source.__dlpack_device__() if hasattr(source, "__dlpack_device__") else (None, 0)
        self._capsule = _request(source, place) if hasattr(source, "__dlpack__") else source
        self._flavor = self._flavor_of(self._capsule)
        self._managed = self._flavor.structure.from_address(
            pointer_in(self._capsule, self._flavor.name)
        )
        self._describe(source, self._managed, declared=place[0])

    def _describe(
        self, source: object, managed: Managed | ManagedVersioned, declared: int | None = None
    ) -> None:
        """`declared` is the type of device that `__dlpack_device__` gave."""
        subject, self._source, self.count_write = self._subject, source, _write_counter(source)
        if isinstance(managed, ManagedVersioned):
            if managed.major != VERSION[0]:  # The other fields may have moved.
                version = f"{managed.major}.{managed.minor}"
                raise ValueError(f"{subject} is of DLPack {version}, and Tack reads {VERSION[0]}.x")
            self.is_writable &= not managed.flags & READ_ONLY
            self.is_copy = bool(managed.flags & IS_COPIED)

        tensor = managed.tensor
        self.dtype = self._scalar_type(tensor.code, tensor.bits, tensor.lanes)
        # PyTorch tells that host memory is pinned only through `__dlpack_device__`.
        is_pinned = tensor.device_type == DeviceType.CPU and declared in HOST_TYPES
        self.place = (int(declared or 0) if is_pinned else tensor.device_type, tensor.device_id)
        self.is_on_host = self.place[0] in HOST_TYPES
        if not self.is_on_host and self.place[0] not in _GPUS:
            raise ValueError(
                f"{subject} is on DLPack device type {self.place[0]}, which Tack cannot address: "
                "copy it to the host first"
            )
        if tensor.ndim < 0 or (tensor.ndim and not tensor.shape):
            raise ValueError(f"{subject} has no valid shape")
        self.shape: tuple[int, ...] = tuple(tensor.shape[: tensor.ndim])
        if min(self.shape, default=0) < 0:
            raise ValueError(f"{subject} has a negative extent: {self.shape}")
        if not tensor.data and 0 not in self.shape:
            raise ValueError(f"{subject} has shape {self.shape}, but its data pointer is null")
        self._data: int = 0 if 0 in self.shape else tensor.data
        self._offset: int = tensor.byte_offset if self._data else 0
        self._strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else None

    def _flavor_of(self, capsule: object) -> Flavor:
        for flavor in FLAVORS:
            if is_named(capsule, flavor.name):
                return flavor
        if any(is_named(capsule, flavor.used_name) for flavor in FLAVORS):
            raise ValueError("this DLPack capsule has been used already: each serves one import")
        raise TypeError(
            f"expected a DLPack capsule or an object with __dlpack__, not {type(capsule).__name__}"
        )

    def _scalar_type(self, code: int, bits: int, lanes: int) -> ScalarType:
        if lanes != 1:
            raise TypeError(f"{self._subject} has {lanes} lanes per element, and Tack takes only 1")
        if (code, bits) not in _SCALAR_TYPES:
            name = f"{_KINDS[code]}{bits}" if code in _KINDS else f"code {code} of {bits} bits"
            raise TypeError(
                f"{self._subject} has dtype {name}, which Tack lacks: "
                "convert it to integers, float32 or float64"
            )
        return _SCALAR_TYPES[code, bits]

    @property
    def _home(self) -> str:
        return "cpu" if self.is_on_host else f"{_GPUS[self.place[0]]}:{self.place[1]}"

    def placement(self, preferred: Device | None = None) -> Device:
        """`preferred` if it can address the tensor, and otherwise the tensor's own device."""
        if preferred is not None and preferred._backend.addresses_dlpack(*self.place):
            return preferred
        return _device_named(self._home)

    def wrap(self, device: Device) -> DeviceBuffer:
        """Consume the capsule. The producer keeps the memory for as long as the buffer lives.

        Unless the tensor is dense, this is a window on such a buffer.
        """
        backend = device._backend
        if not backend.addresses_dlpack(*self.place):
            reason = backend.dlpack_refusal and f" ({backend.dlpack_refusal})"
            raise RuntimeError(
                f"{device} cannot address {self._subject}, which is on {self._home}{reason}: "
                "leave out device= to share it there, or pass copy=True"
            )
        if self.dtype.stored not in backend.supported_dtypes:
            raise backend.lacking(self.dtype)
        geometry, offset = self._located()
        size = math.prod(self.shape) if geometry is None else geometry.bounds()[1]
        buffer = self._buffer(backend, offset, size)
        buffer.owner = self._consume()
        if self.count_write is not None:
            buffer.report_writes(functools.partial(self.count_write, self._source))
            buffer.whereabouts = _locator(self._source)
        return buffer if geometry is None else windows.Window(buffer, self.dtype, geometry)

    def _located(self) -> tuple[Geometry | None, int]:
        """Its geometry unless it fills a buffer, and the bytes from `data` to that buffer."""
        itemsize, is_handle = self.dtype.itemsize, self.place[0] == DeviceType.OPENCL
        strides = self._strides or Geometry.dense(self.shape).strides
        if Geometry(self.shape, strides).is_dense and not (is_handle and self._offset):
            return None, self._offset
        geometry = windows.from_lowest(self.shape, strides)
        start = self._offset - geometry.offset * itemsize
        if not is_handle:
            return geometry, start
        if start < 0 or start % itemsize:
            raise ValueError(f"{self._subject} starts {start} bytes into its buffer: export a copy")
        return geometry._replace(offset=self._offset // itemsize), 0

    def _buffer(self, backend: Backend, offset: int, size: int) -> DeviceBuffer:
        return backend.wrap_dlpack(self._data, offset, self.dtype, size)

    def host_view(self) -> HostArray:
        """Consume the capsule, for a read-only NumPy view of a host tensor in any layout."""
        if 0 in self.shape:
            self._consume()
            return np.empty(self.shape, self.dtype.numpy_dtype)
        interface = {
            "version": 3,
            "data": (self._data + self._offset, True),
            "typestr": self.dtype.numpy_dtype.str,
            "shape": self.shape,
            "strides": tuple(each * self.dtype.itemsize for each in self._strides or ()) or None,
        }
        view = np.asarray(SimpleNamespace(__array_interface__=interface, base=self._consume()))
        return view.view(self.dtype.numpy_dtype)  # The interface has no name for bf16.

    def _consume(self) -> object:
        """An object whose end calls the deleter, unless Python is exiting by then."""
        # The cycle collector does not track NumPy arrays, so this one outlasts any `__del__` in
        # a cycle that might still read the memory.
        owner = np.empty(0)
        _rename(self._capsule, self._flavor.used_name)
        if self._managed.deleter:
            deleter, managed = Deleter(self._managed.deleter), ctypes.addressof(self._managed)
            weakref.finalize(owner, deleter, managed).atexit = False
        return owner


def _write_counter(source: object) -> Callable[[Any], object] | None:
    """Autograd goes by a count of in-place operations to tell that a saved tensor has changed."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(source, torch.Tensor):
        return None
    count: Callable[[Any], object] = torch.autograd.graph.increment_version
    return count


def _locator(tensor: Any) -> Callable[[], object]:
    """It also keeps the memory alive. PyTorch's capsule holds only the tensor, and `tensor.data =`
    gives that other memory. `resize_` moves the memory itself, which nothing can prevent.
    """
    storage = tensor.untyped_storage()
    return lambda: (tensor.data_ptr(), storage.nbytes())


def _stream_on(device_type: int, device_id: int) -> int:
    """It starts no back end, since the tensor may yet be refused, or be copied to the host."""
    for backend in started_backends():
        stream = backend.commands.dlpack_stream
        if stream is not None and backend.addresses_dlpack(device_type, device_id):
            return stream
    return _DEFAULT_STREAMS[device_type]


def _request(source: Any, place: Any) -> object:
    """The producer makes the stream that it is given wait for its own work on the tensor."""
    options = {"stream": _stream_on(*place)} if place[0] in _DEFAULT_STREAMS else {}
    try:
        return source.__dlpack__(max_version=VERSION, **options)
    except TypeError:
        pass  # It predates DLPack 1.0.
    return source.__dlpack__(**options)


def _check_exportable(array: HostArray, subject: str) -> None:
    """NumPy would refuse these with a `BufferError`, which does not tell the two apart."""
    if array.dtype.kind not in "biufc" or not array.dtype.isnative or array.dtype.char in "gG":
        raise TypeError(f"{subject} has dtype {array.dtype}, for which Tack has no type")
    if not array.flags.c_contiguous:
        windows.check_whole_strides(array, subject)
