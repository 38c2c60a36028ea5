"""Reuse of device allocations, for back ends whose work runs in one queue."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

_SMALLEST = 512
_STEPS_PER_DOUBLING = 8  # So at most an eighth of a block is wasted.

Block = TypeVar("Block", bound=Hashable)  # An address, or a driver's object.


class BlockPool(Generic[Block]):
    """Keeps dropped blocks for the next request of their size.

    A block can be handed out again while launches that use it are still queued, because its new
    owner's work queues behind them. The driver's own free would wait for the whole device.
    Another library's work is in queues of its own, so a block that one has seen is reused only
    after a wait for the device.
    """

    def __init__(
        self,
        allocate: Callable[[int], Block],
        free: Callable[[Block], None],
        wait: Callable[[], None],
        limit: int,
    ) -> None:
        """`allocate` raises `MemoryError`. With over `limit` bytes idle, the pool does not grow."""
        self._allocate, self._free, self._wait, self._limit = allocate, free, wait, limit
        self._shared: set[Block] = set()
        self._idle: defaultdict[int, list[Block]] = defaultdict(list)
        self._returned: deque[tuple[Block, int]] = deque()
        self._idle_bytes = 0
        self._lock = threading.RLock()

    def take(self, nbytes: int) -> tuple[Block, int]:
        """A block, and its true size."""
        step = max(_SMALLEST, (1 << nbytes.bit_length()) // (2 * _STEPS_PER_DOUBLING))
        size = max(-(-nbytes // step), 1) * step
        with self._lock:
            self._collect()
            if self._idle[size]:
                self._idle_bytes -= size
                return self._idle[size].pop(), size
            if self._idle_bytes > self._limit:
                self.release()
            try:
                return self._allocate(size), size
            except MemoryError:
                self.release()
                return self._allocate(max(nbytes, 1)), nbytes

    def give_back(self, block: Block, size: int) -> None:
        """Takes no lock and calls no driver, so a finalizer may call it on any thread."""
        self._returned.append((block, size))

    def note_shared(self, block: Block) -> None:
        self._shared.add(block)

    def release(self) -> bool:
        """Whether there was anything to free."""
        with self._lock:
            self._collect()
            had_blocks = any(self._idle.values())
            while self._idle:
                for block in self._idle.popitem()[1]:
                    self._free(block)
            self._idle_bytes = 0
            return had_blocks

    def _collect(self) -> None:
        if not self._returned:
            return
        blocks = [self._returned.popleft() for _ in range(len(self._returned))]
        if self._shared and (seen := self._shared.intersection([block for block, _ in blocks])):
            self._wait()
            self._shared -= seen
        for block, size in blocks:
            self._idle[size].append(block)
            self._idle_bytes += size
