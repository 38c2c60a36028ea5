"""Large host buffers, which all threads fill and copy together.

The system puts a page near the core that first touches it, and the scheduler deals a buffer to the
threads as it later deals a loop over it. NumPy, which allocates, asks for huge pages.
"""

import ctypes
import struct
from collections.abc import Callable

import numpy as np

from tack.ir.types import ScalarType
from tack.runtime.buffers import DeviceBuffer, HostArray, HostBuffer

LARGE_BYTES = 2**22
BLOCK_BYTES = 2**15

# Runs `tack_copy_blocks` with these arguments, for so many blocks.
BlockCopier = Callable[[bytes, int], object]


class LargeBuffer(HostBuffer):
    def __init__(self, dtype: ScalarType, values: HostArray, copy_blocks: BlockCopier) -> None:
        super().__init__(dtype, values)
        self._copy_blocks = copy_blocks

    def _copy(self, start: int, nbytes: int, source: int, block: int, step: int) -> None:
        """Block k comes from `source + k * step`."""
        count, rest = divmod(nbytes, block)
        target = self.address + start
        if count:
            self._copy_blocks(struct.pack("=4Q", target, source, block, step), count)
        ctypes.memmove(target + count * block, source + count * step, rest)

    def write(self, values: HostArray) -> None:
        is_plain = values.flags.c_contiguous and values.dtype == self.values.dtype
        if is_plain and values.size == self.size and not np.may_share_memory(self.values, values):
            self._copy(0, self.nbytes, values.ctypes.data, BLOCK_BYTES, BLOCK_BYTES)
        else:
            super().write(values)

    def copy_from(self, source: DeviceBuffer, offset: int = 0) -> None:
        start = offset * self.dtype.itemsize
        self._copy(start, source.nbytes, source.host_address, BLOCK_BYTES, BLOCK_BYTES)

    def fill_bytes(self, pattern: bytes) -> bool:
        block = np.frombuffer(pattern * -(-BLOCK_BYTES // len(pattern)), np.uint8)
        self._copy(0, self.nbytes, block.ctypes.data, block.size, 0)
        return True
