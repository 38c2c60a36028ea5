"""The documented home of the classes that hold device data."""

from tack.lang.ndarray import Array, SoaArray
from tack.lang.texture import Texture3D
from tack.runtime.buffers import DeviceBuffer
from tack.surface import showing

__all__ = ["Array", "DeviceBuffer", "SoaArray", "Texture3D"]
__dir__ = showing(__all__)
