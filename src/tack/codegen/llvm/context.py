"""What a compiled launch gets from the CPU thread that runs it."""

from enum import IntEnum

from tack.ir.machine import MOST_COPIES

LOCALS_ALIGNMENT = 64


class Context(IntEnum):
    COPIES = 0  # A pointer for each accumulator: to this thread's copy of it, or null.
    LOCALS = MOST_COPIES  # Memory for the local arrays that are too large for the stack.
    SIZE = MOST_COPIES + 1
