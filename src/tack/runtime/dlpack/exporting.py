"""Lending a buffer to another library."""

import ctypes
import functools
from typing import TYPE_CHECKING

from tack.runtime.dlpack.structures import (
    CODE_AND_BITS,
    IS_COPIED,
    LEGACY,
    READ_ONLY,
    VERSION,
    VERSIONED,
    ManagedVersioned,
)
from tack.runtime.jit import load_helper
from tack.runtime.system.cpython import add_reference, python_function
from tack.runtime.system.locks import LateModule, compiling
from tack.runtime.windows import Window

if TYPE_CHECKING:
    from tack.runtime.dlpack import deleters
else:
    deleters = LateModule("tack.runtime.dlpack.deleters")

_new_capsule = python_function(
    "PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)


def to_capsule(
    window: Window,
    element_shape: tuple[int, ...],
    device: tuple[int, int],
    *,
    is_writable: bool,
    is_copy: bool,
    is_versioned: bool,
) -> object:
    """The buffer lives until the consumer calls the deleter, or the capsule dies unconsumed."""
    if not (is_writable or is_versioned):
        raise BufferError(
            "the array is read-only, which a DLPack capsule before version 1.0 cannot say: "
            "export its .copy(), or ask for max_version=(1, 0)"
        )
    delete_legacy, delete_versioned, destroy_capsule = _deleters()
    buffer = window.whole
    shape, steps, offset, _ = window.geometry.with_components(element_shape)
    buffer.share()

    flavor = VERSIONED if is_versioned else LEGACY
    managed = flavor.structure(deleter=delete_versioned if is_versioned else delete_legacy)
    if isinstance(managed, ManagedVersioned):
        managed.major, managed.minor = VERSION
        managed.flags = (0 if is_writable else READ_ONLY) | (IS_COPIED if is_copy else 0)
    tensor, row = managed.tensor, ctypes.c_int64 * len(shape)
    if window.size:  # Some consumers ignore an offset, so only a handle comes with one.
        start = offset * window.dtype.itemsize
        tensor.byte_offset = 0 if buffer.has_inner_addresses else start
        tensor.data = buffer.exported_address + start - tensor.byte_offset
    tensor.device_type, tensor.device_id = device
    (tensor.code, tensor.bits), tensor.lanes = CODE_AND_BITS[window.dtype], 1
    extents, strides = row(*shape), row(*steps)
    tensor.ndim, tensor.shape, tensor.strides = len(shape), extents, strides

    owner = (buffer, managed, extents, strides)
    managed.manager_ctx = id(owner)
    add_reference(owner)  # The deleter drops it.
    return _new_capsule(ctypes.addressof(managed), flavor.name, destroy_capsule)


@functools.cache
def _deleters() -> list[int]:
    with compiling():
        write_addresses = load_helper("tack_dlpack_deleters", deleters)
    addresses = (ctypes.c_int64 * 3)()
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(write_addresses)(addresses)
    return list(addresses)
