"""A library that has DLPack's C exchange, from the byte layout of `dlpack.h`, and not Tack's."""

import ctypes
import struct

from support.dlpack import Producer, new_capsule

TABLE = struct.Struct("IIPPPPPP")
_NAME = b"dlpack_exchange_api"
_WORD = ctypes.POINTER(ctypes.c_int64)
_tables = []  # A table has to last as long as the process.


def exchange_type(versions=((1, 3),)):
    """A type of tensor. Each of its tables points to that of the next of `versions`."""

    class Tensor(Producer):
        stream = 0  # The library's current one.
        exports = 0  # Through the exchange.
        status = 0

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, _WORD)
    def export(tensor, out):
        if not tensor.status:
            tensor.exports += 1
            out[0] = tensor.address
        return tensor.status

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, _WORD)
    def get_stream(device_type, device_id, out):
        out[0] = Tensor.stream if (device_type, device_id) == (10, 0) else 0
        return 0

    ours = [ctypes.cast(each, ctypes.c_void_p).value for each in (export, get_stream)]
    address = 0
    for major, minor in reversed(versions):
        functions = ours if major == 1 else [1, 1]  # To call those of another version would crash.
        words = TABLE.pack(major, minor, address, 0, functions[0], 0, 0, functions[1])
        _tables.append((table := ctypes.create_string_buffer(words), export, get_stream))
        address = ctypes.addressof(table)
    Tensor.__dlpack_c_exchange_api__ = new_capsule(address, _NAME, None)
    return Tensor
