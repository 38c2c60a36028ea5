"""A buffer that borrows its memory from a pool, and queues its transfers."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np

from tack.backends.gpu.faults import FaultWatch, Mailbox
from tack.backends.gpu.pool import Block, BlockPool
from tack.runtime.buffers import DeviceBuffer, HostArray, QueuedBuffer

Loan: TypeAlias = tuple[BlockPool[Any], Any, int]  # A pool, one of its blocks, and that one's size.


class GpuBuffer(QueuedBuffer):
    """Transfers in terms of four driver operations, none of which is ever asked for no bytes."""

    fill_widths: ClassVar[tuple[int, ...]]  # The bytes that `_fill` can repeat, the best first.

    _loan: Loan | None = None

    @property
    @abstractmethod
    def _faults(self) -> FaultWatch:
        """That of its queue."""

    @abstractmethod
    def _wait(self) -> None:
        """For the queued work. Neither this nor a transfer raises for a failed check."""

    @abstractmethod
    def _download(self, values: HostArray, start_byte: int) -> None:
        """Fill `values`, once the queued work has finished."""

    @abstractmethod
    def _upload(self, values: HostArray) -> None:
        """Queue an overwrite of everything, and return once `values` may change."""

    @abstractmethod
    def _copy(self, source: Any, start_byte: int) -> None:
        """Queue a copy of all of `source`, a buffer of this class."""

    @abstractmethod
    def _fill(self, unit: bytes) -> None:
        """Queue an overwrite of everything with `unit`, repeated."""

    def borrow(self, pool: BlockPool[Block]) -> Block:
        """Memory for this buffer, which goes back to the pool when the buffer is dropped.

        A block that has a finalizer needs another owner too, or it could die with the buffer.
        """
        block, size = pool.take(self.nbytes)
        self._loan = pool, block, size
        return block

    def __del__(self) -> None:
        if self._loan is not None:
            pool, block, size = self._loan
            self._loan = None  # Another finalizer may revive this buffer.
            pool.give_back(block, size)

    @property
    def is_borrowed(self) -> bool:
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

    def as_mailbox(self, mirror: HostArray, refresh: Callable[[], object] | None = None) -> Mailbox:
        return Mailbox(self, self._download, mirror, refresh)

    def synchronize(self) -> None:
        self._faults.wait(self._wait)

    def read_range(self, start: int, count: int) -> HostArray:
        values = np.empty(count, self.dtype.numpy_dtype)
        if count:
            self._faults.wait(self._download, values, start * self.dtype.itemsize)
        else:  # Reading nothing is still a wait, at which a failed check is due.
            self.synchronize()
        return values

    def write(self, values: HostArray) -> None:
        if self.nbytes:
            self._upload(np.ascontiguousarray(values))
            self._finish_if_shared()

    def copy_from(self, source: DeviceBuffer, offset: int = 0) -> None:
        if source.nbytes:
            self._copy(source, offset * self.dtype.itemsize)
            if self.is_shared or source.is_shared:
                self.synchronize()

    def fill_bytes(self, pattern: bytes) -> bool:
        for width in self.fill_widths:
            unit = pattern[:width]
            if pattern == unit * (len(pattern) // width) and self.address % width == 0:
                if self.nbytes:
                    self._fill(unit)
                    self._finish_if_shared()
                return True
        return False

    def _finish_if_shared(self) -> None:
        if self.is_shared:
            self.synchronize()
