"""The structures of `dlpack.h`, and the names of the capsules that carry them."""

import ctypes
from typing import NamedTuple

from tack.ir.types import ARRAY_TYPES, bf16
from tack.runtime.system.cpython import keep_forever

VERSION = (1, 0)
READ_ONLY, IS_COPIED = 1, 2  # The bits of `flags`.

_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
CODE_AND_BITS = {type: (_CODES[type.kind], type.bits) for type in ARRAY_TYPES} | {bf16: (4, 16)}


class Tensor(ctypes.Structure):
    """`DLTensor`, with the fields of its device and its dtype in line."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),  # In scalars. Before 1.2, null for C order.
        ("byte_offset", ctypes.c_uint64),
    )


class Managed(ctypes.Structure):
    _fields_ = (
        ("tensor", Tensor),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
    )


class ManagedVersioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


class ExchangeTable(ctypes.Structure):
    """`DLPackExchangeAPI`. Only the first three fields are the same in every version."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("previous", ctypes.c_void_p),  # The table for an older version.
        ("allocate", ctypes.c_void_p),
        ("export", ctypes.c_void_p),  # Gives a `ManagedVersioned`.
        ("adopt", ctypes.c_void_p),
        ("view", ctypes.c_void_p),  # Gives a bare `Tensor`, which cannot say that it is read-only.
        ("get_stream", ctypes.c_void_p),
    )


EXCHANGE_NAME = b"dlpack_exchange_api"  # Of the capsule around that table.


class Flavor(NamedTuple):
    structure: type[Managed] | type[ManagedVersioned]
    name: bytes
    used_name: bytes  # A consumer renames the capsule, and from then on owes the deleter a call.


LEGACY = Flavor(Managed, b"dltensor", b"used_dltensor")
VERSIONED = Flavor(ManagedVersioned, b"dltensor_versioned", b"used_dltensor_versioned")
FLAVORS = (VERSIONED, LEGACY)

keep_forever(FLAVORS)  # A capsule points to its name, and can outlive this module.
