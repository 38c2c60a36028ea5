"""The order of the GPU's work. The CPU shares the memory, so it makes some transfers itself."""

from collections.abc import Callable

import numpy as np

from tack.backends.gpu.queue import GpuQueue, Mailbox
from tack.backends.metal.framework import fork_guard
from tack.backends.metal.memory import WORD, Block, Memory, MetalBuffer
from tack.runtime.backend import Marker
from tack.runtime.buffers import HostArray


class MetalQueue(GpuQueue):
    fork_guard = fork_guard
    fill_widths = (1,)

    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self.memory, self.command_buffers = memory, memory.command_buffers

    def download(self, values: HostArray, source: MetalBuffer, start_byte: int) -> None:
        self.finish()
        values.view(np.uint8)[:] = source.block.contents[start_byte : start_byte + values.nbytes]

    def upload(self, target: MetalBuffer, values: HostArray) -> None:
        data = values.reshape(-1).view(np.uint8)
        # Queued work may still use the block, also on behalf of an array that has been dropped.
        if self.command_buffers.is_using(target.block):
            if not target.is_shared and (staged := self.memory.stage(data)) is not None:
                self._transfer(target.block, staged, 0, target.extent)
                return
            self.finish()
        target.block.contents[: target.nbytes] = data

    def copy(self, target: MetalBuffer, source: MetalBuffer, start_byte: int) -> None:
        end = start_byte + source.nbytes
        size = min(source.extent, (target.extent if end == target.nbytes else end) - start_byte)
        if start_byte % WORD or size % WORD:
            self.finish()
            target.block.contents[start_byte:end] = source.block.contents[: source.nbytes]
        else:
            self._transfer(target.block, source.block, start_byte, size)

    def _transfer(self, target: Block, source: Block, start_byte: int, size: int) -> None:
        with self.command_buffers.submit("a copy", (source, target)) as encoder:
            encoder.copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(
                source.native, 0, target.native, start_byte, size
            )

    def can_fill(self, target: MetalBuffer, pattern: bytes) -> bool:
        # pyobjc describes the value as a signed char, and Metal takes it as an unsigned one.
        return pattern[0] < 128 and not target.extent % WORD

    def fill(self, target: MetalBuffer, unit: bytes) -> None:
        with self.command_buffers.submit("a fill", (target.block,)) as encoder:
            encoder.fillBuffer_range_value_(target.block.native, (0, target.extent), unit[0])

    def finish(self) -> None:
        self.command_buffers.synchronize()

    def mark(self) -> Marker:
        return self.command_buffers.marker()

    def new_mailbox(self, allocate: Callable[[], MetalBuffer]) -> Mailbox:
        record = allocate()
        return Mailbox(record, record.block.contents.view(np.uint32))
