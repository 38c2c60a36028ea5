"""What another GPU API needs to import an allocation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ExportedMemory:
    """A handle to GPU memory, for Vulkan, Dawn or another process. `Array.export_memory` makes one.

    `handle_type` says how to import `handle`. CUDA gives a "posix_fd", which the caller closes or
    hands on. Metal gives an "mtl_buffer", the address of an MTLBuffer object. The array is the
    first `size` bytes of an allocation of `allocation_size`, on the GPU whose 16-byte identifier is
    `device_uuid`.
    """

    backend: str  # The type of device.
    size: int
    allocation_size: int  # The driver rounds it up.
    handle: int
    handle_type: str | None = None
    device_uuid: bytes | None = None  # Metal has none.
