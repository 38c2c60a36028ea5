"""How a device function's result reaches Python: as 64-bit words that say what they hold.

A value starts with its tag. A tuple goes on with its length and its items, a vector or a matrix
with its rank, its sizes and its components, and a scalar with its type's number and its bits.
Floats travel as f64, and a complex number as two.
"""

from enum import IntEnum

MOST_WORDS = 4096


class Tag(IntEnum):
    NONE = 0
    SCALAR = 1
    TENSOR = 2
    TUPLE = 3
    STRUCT = 4  # It goes on with its type's identity and its fields.
