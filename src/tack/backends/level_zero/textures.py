"""Textures in a GPU's memory."""

from tack.backends.level_zero import structures as types
from tack.backends.level_zero.gpus import Gpu
from tack.backends.level_zero.loader import create, ze
from tack.backends.level_zero.queue import LevelZeroQueue
from tack.runtime.buffers import DeviceBuffer


class LevelZeroTexture:
    """An image. Its sampler is a constant in the kernel's source."""

    def __init__(self, queue: LevelZeroQueue, shape: tuple[int, ...]) -> None:
        self._queue = queue
        queue.list.collect()
        image = create(ze.zeImageCreate, queue.context, queue.gpu.handle, _describe(shape))
        self.handle = queue.list.own(image, ze.zeImageDestroy)
        queue.list.destroy_after(self, image)

    def upload(self, buffer: DeviceBuffer) -> None:
        copy = ze.zeCommandListAppendImageCopyFromMemory
        self._queue.list.append(copy, self.handle, buffer.address, None)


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
