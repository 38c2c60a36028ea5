"""Buffers and textures in a GPU's memory."""

import weakref
from functools import partial

from tack.backends.gpu.buffer import GpuBuffer
from tack.backends.gpu.faults import FaultWatch, Mailbox, words_at
from tack.backends.level_zero import structures as types
from tack.backends.level_zero.context import Context
from tack.backends.level_zero.devices import Gpu
from tack.backends.level_zero.loader import create, ze
from tack.backends.level_zero.staging import allocate_pinned
from tack.ir.faults import FaultRecord
from tack.ir.types import ScalarType, u32
from tack.runtime.buffers import DeviceBuffer, HostArray
from tack.runtime.faults import RECORD_BYTES

_WIDEST_FILL = 8


class LevelZeroBuffer(GpuBuffer):
    fill_widths = (1, 2, 4, _WIDEST_FILL)

    def __init__(self, context: Context, dtype: ScalarType, size: int, address: int = 0) -> None:
        """Without an `address`, it takes pooled memory. Even an empty buffer needs some, because
        driver 22.43 refuses a null address as a kernel's argument.
        """
        super().__init__(dtype, size)
        self._context, self._queue = context, context.queue
        self.address = address or self.borrow(context.pool)

    def _download(self, values: HostArray, start_byte: int) -> None:
        self._context.downloader.download(values, self.address + start_byte)

    def _upload(self, values: HostArray) -> None:
        self._context.uploader.upload(self.address, values)

    def _copy(self, source: DeviceBuffer, start_byte: int) -> None:
        target = self.address + start_byte
        self._queue.append(ze.zeCommandListAppendMemoryCopy, target, source.address, source.nbytes)

    def _fill(self, unit: bytes) -> None:
        fill = ze.zeCommandListAppendMemoryFill
        self._queue.append(fill, self.address, unit, len(unit), self.nbytes)

    def fill_bytes(self, pattern: bytes) -> bool:
        return self._context.gpu.max_fill_pattern >= _WIDEST_FILL and super().fill_bytes(pattern)

    @property
    def _faults(self) -> FaultWatch:
        return self._context.faults

    def _wait(self) -> None:
        self._queue.synchronize()


def new_mailbox(context: Context) -> Mailbox:
    # The context holds its record. A cycle could make it outlive another library's handles.
    record = LevelZeroBuffer(weakref.proxy(context), u32, FaultRecord.SIZE)
    mirror = allocate_pinned(context.queue, RECORD_BYTES)
    copy = ze.zeCommandListAppendMemoryCopy, mirror, record.address, RECORD_BYTES
    return record.as_mailbox(words_at(mirror), partial(context.queue.append, *copy))


class LevelZeroTexture:
    """An image. Its sampler is a constant in the kernel's source."""

    def __init__(self, context: Context, shape: tuple[int, ...]) -> None:
        self._context, queue = context, context.queue
        queue.collect()
        image = create(ze.zeImageCreate, context.handle, context.gpu.handle, _describe(shape))
        self.handle = queue.own(image, ze.zeImageDestroy)
        queue.destroy_after(self, image)

    def upload(self, buffer: DeviceBuffer) -> None:
        copy = ze.zeCommandListAppendImageCopyFromMemory
        self._context.queue.append(copy, self.handle, buffer.address, None)


def can_filter(gpu: Gpu, shape: tuple[int, ...]) -> bool:
    """A Data Center GPU Max has no texture units, and reports limits of 0."""
    if max(shape) > gpu.image.maxImageDims3D or not gpu.image.maxSamplers:
        return False
    properties = types.ImageProperties()
    ze.zeImageGetProperties(gpu.handle, _describe(shape), properties)
    return bool(properties.samplerFilterFlags & types.ImageSamplerFilterFlag.LINEAR)


def _describe(shape: tuple[int, ...]) -> types.ImageDesc:
    width, height, depth = shape
    swizzle = types.ImageFormatSwizzle
    channels = swizzle.R, swizzle._0, swizzle._0, swizzle._1
    texel = types.ImageFormat(types.ImageFormatLayout._32, types.ImageFormatType.FLOAT, *channels)
    return types.ImageDesc(
        type=types.ImageType._3D, format=texel, width=width, height=height, depth=depth
    )
