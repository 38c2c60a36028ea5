"""Sizes past which a kernel is refused, before it can exhaust time, memory or a stack."""

INLINING_DEPTH = 200
INLINED_CALLS = 25_000
UNROLLED_ROUNDS = 25_000
OPERATIONS = 250_000
LOCAL_ARRAY_BYTES = 256 * 1024  # Per iteration.
SHARED_ARRAY_BYTES = 48 * 1024  # Per workgroup; CUDA's limit for static shared memory.
SEQUENCE_ITEMS = 256  # In a tuple or a list that a call passes, with those of its rows.
SEQUENCE_DEPTH = 16
MAX_MATRIX_SIDE = 12
VECTOR_ROW = 16  # The longest row of an array that also serves as a vector.
