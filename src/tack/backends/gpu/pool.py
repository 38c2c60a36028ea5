"""Reuse of device allocations, for back ends whose work runs in one queue."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

_SMALLEST = 512
_WORD = 4  # An atomic on an element of 8 or 16 bits swaps the whole word around it.
_STEPS_PER_DOUBLING = 8  # So at most an eighth of a block is wasted.

Block = TypeVar("Block", bound=Hashable)  # An address, or a driver's object.


def _rounded_up(nbytes: int, step: int) -> int:
    return max(-(-nbytes // step), 1) * step


@functools.lru_cache(maxsize=1024)
def _size_class(nbytes: int) -> int:
    step = max(_SMALLEST, (1 << nbytes.bit_length()) // (2 * _STEPS_PER_DOUBLING))
    return _rounded_up(nbytes, step)


class BlockPool(Generic[Block]):
    """Keeps dropped blocks for the next request of their size.

    A block can be handed out again while launches that use it are still queued, because its new
    owner's work queues behind them. The driver's own free would wait for the whole device.
    Another library's work is in queues of its own, so a block that one has seen is reused only
    after a wait for the device.

    Reuse takes no lock: a block enters and leaves its list by one atomic `append` or `pop`.
    """

    def __init__(
        self,
        allocate: Callable[[int], Block],
        free: Callable[[Block], None],
        wait: Callable[[], None],
        limit: int,
    ) -> None:
        """`allocate` raises `MemoryError`. With over `limit` bytes idle, the pool does not grow."""
        self._allocate, self._free, self._limit = allocate, free, limit
        self.wait_for_device = wait
        self._shared: set[Block] = set()
        self._idle: dict[int, list[Block]] = {}  # By size. No list is ever replaced or removed.
        self._unsettled: deque[tuple[Block, int]] = deque()  # Shared, and dropped since a wait.
        self._lock = threading.RLock()

    def take(self, nbytes: int) -> tuple[Block, int]:
        """A block, and its true size."""
        size = _size_class(nbytes)
        if self._unsettled:
            self._settle()
        try:
            return self._idle[size].pop(), size
        except LookupError:
            pass
        with self._lock:
            if sum(each * len(blocks) for each, blocks in self._idle.copy().items()) > self._limit:
                self.release()
            try:
                return self._allocate(size), size
            except MemoryError:
                self.release()
                return self._allocate(_rounded_up(nbytes, _WORD)), nbytes

    def give_back(self, block: Block, size: int) -> None:
        """Takes no lock and calls no driver, so a finalizer may call it on any thread."""
        if block in self._shared:
            self._unsettled.append((block, size))
        else:
            self._idle.setdefault(size, []).append(block)

    def note_shared(self, block: Block) -> None:
        self._shared.add(block)

    def release(self) -> bool:
        """Whether there was anything to free."""
        with self._lock:
            self._settle()
            had_blocks = False
            for blocks in self._idle.copy().values():
                while blocks:
                    try:
                        block = blocks.pop()
                    except IndexError:  # Another thread took the last.
                        break
                    self._free(block)
                    had_blocks = True
            return had_blocks

    def _settle(self) -> None:
        with self._lock:
            blocks = [self._unsettled.popleft() for _ in range(len(self._unsettled))]
            if blocks:
                self.wait_for_device()
            for block, size in blocks:
                self._shared.discard(block)
                self.give_back(block, size)
