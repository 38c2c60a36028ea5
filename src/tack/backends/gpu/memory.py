"""A buffer that borrows its memory from a pool, and queues its transfers."""

from typing import Any, TypeAlias

import numpy as np

from tack.backends.gpu.pool import BlockPool
from tack.backends.gpu.queue import GpuQueue
from tack.ir.types import ScalarType
from tack.runtime.buffers import DeviceBuffer, HostArray, QueuedBuffer

Loan: TypeAlias = tuple[BlockPool[Any], Any, int]  # A pool, one of its blocks, and that one's size.


class GpuBuffer(QueuedBuffer):
    _loan: Loan | None = None

    def __init__(self, queue: GpuQueue, dtype: ScalarType, size: int, address: int = 0) -> None:
        super().__init__(dtype, size)
        self.queue, self.address = queue, address

    def place(self, block: Any) -> None:
        """Use this memory, which is an address on most devices."""
        self.address = block

    def borrow(self, pool: BlockPool[Any]) -> None:
        """Take memory, which goes back to the pool when the buffer is dropped.

        A block that has a finalizer needs another owner too, or it could die with the buffer.
        """
        block, size = pool.take(self.nbytes)
        self._loan = pool, block, size
        self.place(block)

    def __del__(self) -> None:
        if self._loan is not None:
            pool, block, size = self._loan
            self._loan = None  # Another finalizer may revive this buffer.
            pool.give_back(block, size)

    @property
    def is_pooled(self) -> bool:  # type: ignore[override]
        return self._loan is not None

    def end_loan(self) -> Loan | None:
        """The block becomes the caller's to dispose of. Of several threads, only one gets it."""
        loan: Loan | None = vars(self).pop("_loan", None)
        return loan

    def give_back(self) -> None:
        """For a buffer whose contents have moved out of the pool's memory."""
        if loan := self.end_loan():
            pool, block, size = loan
            pool.give_back(block, size)

    def share(self) -> None:
        if loan := self._loan:
            pool, block, _ = loan
            pool.note_shared(block)
        super().share()

    def synchronize(self) -> None:
        self.queue.wait(self.queue.finish)

    def read_range(self, start: int, count: int) -> HostArray:
        values = np.empty(count, self.dtype.numpy_dtype)
        if count:
            self.queue.wait(self.queue.download, values, self, start * self.dtype.itemsize)
        else:  # Reading nothing is still a wait, at which a failed check is due.
            self.synchronize()
        return values

    def read_into(self, values: HostArray) -> None:
        if self.nbytes:
            self.queue.download(values, self, 0)

    def write(self, values: HostArray) -> None:
        if self.nbytes:
            self.queue.upload(self, np.ascontiguousarray(values))
            self._finish_if_shared()

    def copy_from(self, source: DeviceBuffer, offset: int = 0) -> None:
        if source.nbytes:
            self.queue.copy(self, source, offset * self.dtype.itemsize)
            if self.is_shared or source.is_shared:
                self.synchronize()

    def fill_bytes(self, pattern: bytes) -> bool:
        if not self.queue.can_fill(self, pattern):
            return False
        for width in self.queue.fill_widths:
            unit = pattern[:width]
            if pattern == unit * (len(pattern) // width) and self.address % width == 0:
                if self.nbytes:
                    self.queue.fill(self, unit)
                    self._finish_if_shared()
                return True
        return False

    def _finish_if_shared(self) -> None:
        if self.is_shared:
            self.synchronize()
