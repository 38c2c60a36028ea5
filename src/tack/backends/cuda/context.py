"""Checked driver calls, in a device's primary context."""

import os
from typing import Any

from cuda.bindings import driver

_SUCCESS = driver.CUresult.CUDA_SUCCESS


def call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != _SUCCESS:
        if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError("the GPU is out of memory")
        text = driver.cuGetErrorString(status)[1] or b"unknown error"
        raise RuntimeError(f"{function.__name__} reported {status.name}: {text.decode()}")
    return results[0] if len(results) == 1 else results


def start_driver() -> None:
    try:
        call(driver.cuInit, 0)
    except (RuntimeError, OSError) as error:
        cause = str(error).splitlines()[0]
        raise RuntimeError(
            f"CUDA needs an NVIDIA GPU and its driver, and cannot start: {cause}"
        ) from error


class Context:
    """The primary context, which PyTorch, CuPy and the CUDA runtime use too.

    It stays current after each call. Work goes to the legacy default stream, so it is also
    ordered with what those libraries queue by default.
    """

    def __init__(self, ordinal: int) -> None:
        self._device = call(driver.cuDeviceGet, ordinal)
        self._handle = call(driver.cuDevicePrimaryCtxRetain, self._device)
        self._process = os.getpid()
        self.enter()

    @property
    def is_usable(self) -> bool:
        return os.getpid() == self._process

    def enter(self) -> None:
        if not self.is_usable:
            raise RuntimeError(
                "CUDA cannot be used in a child that was forked after it started: "
                "use multiprocessing's 'spawn' start method"
            )
        call(driver.cuCtxSetCurrent, self._handle)

    def call(self, function: Any, *arguments: Any) -> Any:
        self.enter()
        return call(function, *arguments)

    def attribute(self, name: str) -> int:
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call(driver.cuDeviceGetAttribute, which, self._device))

    def synchronize(self) -> None:
        self.call(driver.cuCtxSynchronize)

    def dispose(self, *steps: tuple[Any, Any]) -> None:
        """Destroy driver objects, each by its function, once queued work has finished.

        Finalizers call this on any thread, so it leaves the current context as it was, and it
        raises nothing: after a fault there is nothing left to free.
        """
        if self.is_usable and driver.cuCtxPushCurrent(self._handle)[0] == _SUCCESS:
            driver.cuCtxSynchronize()
            for function, handle in steps:
                function(handle)
            driver.cuCtxPopCurrent()
