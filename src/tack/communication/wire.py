"""The bytes of an array, as MPI takes them."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from tack.lang.creation import array_from_ptr
from tack.lang.internal import DeviceBuffer, DeviceType, HostArray, HostBuffer, refuse_wait, u8
from tack.lang.ndarray import Array

# Before MPI 4 a count is a C int, so a longer run of bytes travels as several messages.
PIECE_BYTES = 2**30

# Within a node, MPICH sends up to about 8 KiB at once, and more only after a handshake. Two such
# messages arrive sooner than one that waits for it, but four do not. Open MPI gains from neither.
EAGER_BYTES = 8000

# Two ranks post their messages in the same order, and MPI keeps it, so one tag serves every call
# that has finished when it returns.
DATA_TAG = 0

# OpenCL's and Metal's memory is reached through handles, which no MPI knows.
_ADDRESSED = (DeviceType.CUDA.value, DeviceType.ROCM.value, DeviceType.ONE_API.value)


def _is_open_mpi() -> bool:
    mpi = sys.modules.get("mpi4py.MPI")  # Importing it would start MPI.
    return mpi is not None and mpi.get_vendor()[0] == "Open MPI"


class Port:
    """Host memory that MPI reads and writes in place.

    Call `flush` before MPI reads the pieces; `reserve` before it writes them, and `commit` after.
    """

    def __init__(self, values: HostArray) -> None:
        self.bytes = values.reshape(-1).view(np.uint8)
        self.nbytes = values.nbytes

    def pieces(self, start: int = 0, stop: int | None = None) -> list[Any]:
        """One buffer for each message that carries a range of bytes."""
        stop = self.nbytes if stop is None else stop
        is_split = stop - start <= 2 * EAGER_BYTES and not _is_open_mpi()
        most = min(EAGER_BYTES, PIECE_BYTES) if is_split else PIECE_BYTES
        return [self._piece(first, min(first + most, stop)) for first in range(start, stop, most)]

    def _piece(self, start: int, stop: int) -> Any:
        return self.bytes[start:stop]

    def flush(self) -> None:
        pass

    def reserve(self) -> None:
        pass

    def commit(self) -> None:
        pass


class StagedPort(Port):
    """A copy on the host of a GPU's memory."""

    def __init__(self, buffer: DeviceBuffer) -> None:
        self._buffer, self._values = buffer, np.empty(buffer.size, buffer.dtype.numpy_dtype)
        super().__init__(self._values)

    def flush(self) -> None:
        self._buffer.read_into(self._values)

    def commit(self) -> None:
        self._buffer.write(self._values)


class DirectPort(Port):
    """Device memory, which a GPU-aware MPI takes by DLPack. MPI does not join our queue."""

    def __init__(self, array: Array) -> None:
        self._array, self.nbytes = array, array.nbytes

    def _piece(self, start: int, stop: int) -> Array:
        # Exporting the array itself would make every later launch on it wait.
        address, device = self._array._buffers[0].address + start, self._array.device
        return array_from_ptr(address, stop - start, u8, device=device, writable=True)

    def flush(self) -> None:
        self._array.device.synchronize()

    reserve = flush


def port_of(array: Array | HostArray, *, gpu_aware: bool) -> Port:
    """For an interleaved array. One that is to be received into must be newly allocated."""
    if isinstance(array, np.ndarray):
        return Port(np.ascontiguousarray(array))
    refuse_wait()
    array = array._dense()
    buffer = array._buffers[0]
    if isinstance(buffer, HostBuffer):
        return DirectPort(array) if gpu_aware else Port(buffer.values)
    if not gpu_aware or array.__dlpack_device__()[0] not in _ADDRESSED:
        return StagedPort(buffer)
    # Our pools hold plain cuMemAlloc and hipMalloc memory. Any other may be a stream-ordered
    # pool's or a virtual mapping, on which Cray MPICH 9.1 and MVAPICH-Plus 4.1 fail.
    return DirectPort(array if buffer.is_pooled else array.copy())


def wait_for(requests: Iterable[Any]) -> None:
    for request in requests:
        request.Wait()
