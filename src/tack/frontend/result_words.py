"""How a device function's result reaches Python: as 64-bit words that say what they hold.

A value starts with its tag. A tuple goes on with its length and its items, a vector or a matrix
with its rank, its sizes and its components, and a scalar with its type's number and its bits.
Floats travel as f64, and a complex number as two. A struct has its type's key, and then its fields.

The words hold a tuple: the result, and then for each parameter a struct that was changed, or None.
"""

import zlib
from enum import IntEnum

from tack.frontend.structs import StructType

MOST_WORDS = 4096


class Tag(IntEnum):
    NONE = 0
    SCALAR = 1
    TENSOR = 2
    TUPLE = 3
    STRUCT = 4


def key_of(struct: StructType) -> int:
    """It is the same in every process, as cached code holds it."""
    name = struct.cls and (struct.cls.__module__, struct.cls.__qualname__)
    return zlib.crc32(repr((name, struct.numpy_dtype)).encode())
