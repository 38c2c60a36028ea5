"""A buffer that borrows its memory from a pool, and queues its transfers."""

from typing import Any, TypeAlias

import numpy as np

from tack.backends.gpu.pool import BlockPool
from tack.backends.gpu.queue import GpuQueue
from tack.ir.types import ScalarType, u8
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
            self.queue.wait(self._download, values, start * self.dtype.itemsize)
        else:  # Reading nothing is still a wait, at which a failed check is due.
            self.synchronize()
        return values

    def read_into(self, values: HostArray) -> None:
        if self.nbytes:
            self._download(values, 0)

    def _download(self, values: HostArray, start_byte: int) -> None:
        queue = self.queue
        if queue.stager is not None and queue.stager.serves(values):
            queue.stager.download(values, lambda to, at: queue.download(to, self, start_byte + at))
        else:
            queue.download(values, self, start_byte)

    def write(self, values: HostArray) -> None:
        if self.nbytes:
            queue, values = self.queue, np.ascontiguousarray(values)
            if queue.stager is not None and queue.stager.serves(values):
                queue.stager.upload(values, self._upload_bytes)
            else:
                queue.upload(self, values)
            self._finish_if_shared()

    def _upload_bytes(self, data: HostArray, start_byte: int) -> None:
        self.queue.upload(GpuBuffer(self.queue, u8, data.size, self.address + start_byte), data)

    def copy_from(self, source: DeviceBuffer, offset: int = 0) -> None:
        if source.nbytes:
            self.queue.copy(self, source, offset * self.dtype.itemsize)
            if self.is_shared or source.is_shared:
                self.synchronize()

    def fill_bytes(self, pattern: bytes) -> bool:
        unit = self.fill_unit(pattern)
        if unit is not None and self.nbytes:
            self.queue.fill(self, unit)
            self._finish_if_shared()
        return unit is not None

    def fill_unit(self, pattern: bytes) -> bytes | None:
        if not self.queue.can_fill(self, pattern):
            return None
        for width in self.queue.fill_widths:
            unit = pattern[:width]
            if pattern == unit * (len(pattern) // width) and self.address % width == 0:
                return unit
        return None

    def _finish_if_shared(self) -> None:
        if self.is_shared:
            self.synchronize()
