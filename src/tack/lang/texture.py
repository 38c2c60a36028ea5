"""3D textures. To a kernel, one is a device object with a `sample` method."""

import math
from functools import partial
from typing import Any, NoReturn

from tack.frontend.primitives import sample_texture, unchecked
from tack.ir.types import f32, i32, i64, u64
from tack.lang.creation import empty
from tack.lang.func import device_class, func
from tack.lang.host_data import as_extents
from tack.lang.ndarray import Array
from tack.runtime.operations import HostAction
from tack.runtime.recording import this_thread
from tack.runtime.storage import Proxy


@func
def _texel_position(coordinate: Any, extent: Any) -> Any:
    """0 is the first texel and 1 the last. A NaN counts as 0, and the test refuses a vector."""
    clamped = min(f32(coordinate), 1.0) if coordinate > 0.0 else 0.0
    return clamped * f32(extent - 1)


@func
def _neighbours(coordinate: Any, extent: Any) -> Any:
    position, last = _texel_position(coordinate, extent), i32(extent - 1)
    lower = min(i32(position), last)
    return lower, min(lower + 1, last), position - f32(lower)


@func
def _blend(a: Any, b: Any, weight: Any) -> Any:
    return a if weight == 0.0 else a + (b - a) * weight  # A texel is exact beside an infinity.


@device_class
class SoftwareTexture:
    """A row's two texels are read together. Past its end, the second has no weight."""

    def __init__(self, like: Array, shape: tuple[int, ...]) -> None:
        self.texels: Any = empty(like.size + 1, f32, device=like.device)
        self.shape = shape

    def upload(self, source: Array) -> None:
        self.texels._copy_from(source)

    @func
    def row(self, z: Any, y: Any, x: Any, weight: Any) -> Any:
        left = (i64(z) * self.shape[1] + y) * self.shape[0] + x
        texels = unchecked(self.texels)  # `_neighbours` clamps any coordinate, a NaN included.
        return _blend(texels[left], texels[left + 1], weight)

    @func
    def sample(self, u: Any, v: Any, w: Any) -> Any:
        x, _, across = _neighbours(u, self.shape[0])
        y0, y1, up = _neighbours(v, self.shape[1])
        z0, z1, back = _neighbours(w, self.shape[2])
        near = _blend(self.row(z0, y0, x, across), self.row(z0, y1, x, across), up)
        far = _blend(self.row(z1, y0, x, across), self.row(z1, y1, x, across), up)
        return _blend(near, far, back)


@device_class
class HardwareTexture:
    def __init__(self, like: Array, shape: tuple[int, ...]) -> None:
        self._image = like.device._backend.create_texture_image(shape)
        self.handle, self.shape = self._image.handle, shape
        self.anchor = empty(0, f32, device=like.device)  # Ties a call to the image's device.
        self.anchor._buffers[0].owner = self._image  # So a recorded call keeps the image alive.

    def upload(self, source: Array) -> None:
        if (recording := this_thread.recording) is not None:
            recording.add(HostAction(partial(self.upload, source), source._buffers))
            return
        [buffer] = source._dense()._buffers
        self._image.upload(buffer)
        if buffer.is_shared:  # Its other owner may write to it as soon as this returns.
            buffer.synchronize()

    @func
    def sample(self, u: Any, v: Any, w: Any) -> Any:
        x = _texel_position(u, self.shape[0]) + 0.5
        y = _texel_position(v, self.shape[1]) + 0.5
        z = _texel_position(w, self.shape[2]) + 0.5
        return sample_texture(u64(self.handle), x, y, z)


class Texture3D(Proxy):
    """A copy of an f32 array that kernels sample with trilinear filtering.

    For a `shape_3d` of (W, H, D), texel (x, y, z) is flat element `x + W * (y + H * z)`.
    """

    _stand_in: SoftwareTexture | HardwareTexture

    def __init__(self, source_array: Array, shape_3d: Any, interp: str = "linear") -> None:
        if not isinstance(source_array, Array):
            raise TypeError(f"a texture needs a Tack array, not {type(source_array).__name__}")
        if source_array.dtype is not f32:
            raise ValueError(f"a texture is made from an array of f32, not {source_array.dtype!r}")
        shape = as_extents(shape_3d)
        if len(shape) != 3 or min(shape) < 1 or math.prod(shape) != source_array.size:
            raise ValueError(
                "a texture's shape is three positive extents (W, H, D) that multiply to "
                f"the array's {source_array.size} elements, not {shape}"
            )
        if interp != "linear":
            raise ValueError(f"interp must be 'linear', not {interp!r}")
        self._source, self._shape = source_array, shape
        in_hardware = source_array.device._backend.texture_in_hardware(shape)
        self._stand_in = (HardwareTexture if in_hardware else SoftwareTexture)(source_array, shape)
        self.update()

    @property
    def shape(self) -> tuple[int, ...]:
        """The width, height and depth, in texels."""
        return self._shape

    def update(self) -> None:
        """Copy the array again. Until then, writes to it do not reach the texture."""
        self._stand_in.upload(self._source)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a texture cannot be pickled or copied: make a new one from its array")

    def sample(self, u: Any, v: Any, w: Any) -> Any:
        """In kernel code, the filtered f32 at a position. Coordinates are clamped to [0, 1]."""
        raise RuntimeError("a texture can only be sampled inside a @tack.kernel or @tack.func")


def texture3d(source_array: Array, shape: Any = None, interp: str = "linear") -> Texture3D:
    """A texture with a copy of the array. Without `shape`, the array's own is read as (W, H, D)."""
    return Texture3D(
        source_array, getattr(source_array, "shape", ()) if shape is None else shape, interp
    )
