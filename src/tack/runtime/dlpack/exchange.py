"""Borrowing a tensor for one call through DLPack's C exchange.

The exchange is a table of C functions on the tensor's type. It is far quicker than `__dlpack__`,
and it tells on which stream the library is working, so that a call can launch there and need not
wait. But it refuses less. So whatever is in doubt goes to `__dlpack__`, which raises every error.
"""

import ctypes
import functools
import operator
import weakref
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any, NamedTuple

from tack.runtime.backend import Backend
from tack.runtime.borrowed_streams import BorrowedStream, StreamSource
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.devices import backend_type
from tack.runtime.dlpack.device_types import DeviceType
from tack.runtime.dlpack.importing import Deleter, ForeignTensor, is_named, pointer_in
from tack.runtime.dlpack.structures import EXCHANGE_NAME, VERSION, ExchangeTable, ManagedVersioned

_ATTRIBUTE = "__dlpack_c_exchange_api__"
# A subclass inherits the exchange, which would bypass its own versions of these.
_HOOKS = ("__dlpack__", "__dlpack_device__", "__torch_function__", "__torch_dispatch__")
# What a tensor's memory does not show, by the attribute that tells of it.
_OBJECTIONS: dict[str, Callable[[Any], object]] = {
    "requires_grad": operator.attrgetter("requires_grad"),
    "is_neg": operator.methodcaller("is_neg"),
    "is_conj": operator.methodcaller("is_conj"),
}
_WITH_STREAMS: dict[int, str] = {DeviceType.CUDA: "cuda", DeviceType.ROCM: "hip"}

_backend_type = functools.cache(backend_type)  # A call must not wait for the compiler's lock.

_POINTER = ctypes.c_void_p
_Export = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(_POINTER))


class Exchange(NamedTuple):
    """Of one type of tensor."""

    export: int  # The addresses of two of its functions.
    get_stream: int
    objections: tuple[Callable[[Any], object], ...]  # Each must give `False` for the tensor.


class _Loan:
    """The producer keeps the memory until this is dropped."""

    def __init__(self, address: int) -> None:
        self.managed = managed = ManagedVersioned.from_address(address)
        if managed.deleter:
            weakref.finalize(self, Deleter(managed.deleter), address).atexit = False


class BorrowedTensor(ForeignTensor):
    stream: BorrowedStream | None = None  # On a GPU.

    def __init__(self, source: object, subject: str, exchange: Exchange, loan: _Loan) -> None:
        self._subject, self._loan = subject, loan
        self.exchange, self.managed = exchange, loan.managed
        self._describe(source, loan.managed)

    def _buffer(self, backend: Backend, offset: int, size: int) -> DeviceBuffer:
        if self.stream is None:
            return super()._buffer(backend, offset, size)
        return self.stream.wrap(self._data + offset, self.dtype, size)

    def _consume(self) -> object:
        return self._loan


def borrow(source: object, subject: str, stream: BorrowedStream | None) -> BorrowedTensor | None:
    """None if the tensor has to go through `__dlpack__`. `stream` is the call's, if it has one."""
    exchange = _exchange_of(type(source))
    if exchange is None or (tensor := _export(source, subject, exchange)) is None:
        return None
    device_type, device_id = tensor.place
    if device_type == DeviceType.CPU:
        return tensor
    # A launch makes its GPU the current one, so PyTorch's `__dlpack__` rightly refuses any other.
    kind = _WITH_STREAMS.get(device_type)
    if kind is None or _backend_type(kind).current_ordinal() != device_id:
        return None
    asked = StreamSource(exchange.get_stream, device_type, device_id)
    tensor.stream = stream or tensor.placement()._backend.commands.borrow_stream(asked)
    return tensor if tensor.stream.source == asked else None  # A call has only one stream.


def _export(source: object, subject: str, exchange: Exchange) -> BorrowedTensor | None:
    managed = _POINTER()
    try:
        if any(objection(source) is not False for objection in exchange.objections):
            return None
        if _Export(exchange.export)(source, managed) or not managed.value:
            return None
        return BorrowedTensor(source, subject, exchange, _Loan(managed.value))
    except Exception:  # `__dlpack__` will meet it too, and has the better words for it.
        return None


_exchanges: weakref.WeakKeyDictionary[type, Exchange | None] = weakref.WeakKeyDictionary()


def _exchange_of(cls: type) -> Exchange | None:
    try:
        return _exchanges[cls]
    except KeyError:
        return _exchanges.setdefault(cls, _find_exchange(cls))


def _find_exchange(cls: type) -> Exchange | None:
    for base in cls.__mro__:
        if _ATTRIBUTE in vars(base):
            break
        # A builtin in a hook's place turns the hook off, as in `torch.nn.Parameter`.
        hooks = [vars(base)[name] for name in _HOOKS if name in vars(base)]
        if not all(isinstance(hook, BuiltinFunctionType) for hook in hooks):
            return None
    capsule = getattr(cls, _ATTRIBUTE, None)
    address = pointer_in(capsule, EXCHANGE_NAME) if is_named(capsule, EXCHANGE_NAME) else None
    while address and (table := ExchangeTable.from_address(address)).major != VERSION[0]:
        address = table.previous
    if not (address and table.export and table.get_stream):
        return None
    objections = tuple(ask for name, ask in _OBJECTIONS.items() if hasattr(cls, name))
    return Exchange(table.export, table.get_stream, objections)
