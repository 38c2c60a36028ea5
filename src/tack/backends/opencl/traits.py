"""What follows from an OpenCL device's description of itself."""

from typing import Any

import pyopencl as cl

from tack.backends.opencl.driver import is_gpu
from tack.codegen.c import opencl
from tack.codegen.c.dialect import Dialect
from tack.ir.nodes import WORKGROUP_SIZE
from tack.ir.types import ScalarType, f32

_AMD, _INTEL, _NVIDIA = 0x1002, 0x8086, 0x10DE  # PCI vendor numbers.


def shortcoming(device: Any) -> str | None:
    """Why no kernel can run on it."""
    version = tuple(map(int, device.version.split()[1].split(".")))
    group_size = min(device.max_work_group_size, device.max_work_item_sizes[0])
    lacks = {
        "is older than OpenCL 1.2": version < (1, 2),
        "has no compiler": not device.compiler_available,
        "has only the embedded profile": device.profile != "FULL_PROFILE",
        "is big-endian": not device.endian_little,
        f"has no workgroups of {WORKGROUP_SIZE}": group_size < WORKGROUP_SIZE,
    }
    return next((reason for reason, applies in lacks.items() if applies), None)


def dialect(device: Any) -> Dialect:
    result, extensions = opencl.OPENCL, device.extensions.split()
    if "cl_khr_fp64" not in extensions:
        result = opencl.without_f64(result)
    if "cl_khr_int64_base_atomics" not in extensions:
        result = opencl.without_wide_atomics(result)
    if _is_gpu_of(device, _INTEL):
        return opencl.for_intel(result)
    # Other drivers for NVIDIA's GPUs do not go through PTX.
    if _is_gpu_of(device, _NVIDIA) and "cl_nv_compiler_options" in extensions:
        return opencl.for_nvidia(result)
    return result


def rounds_f32_division(device: Any) -> bool:
    return bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)


def flushed_dtypes(device: Any) -> frozenset[ScalarType]:
    """OpenCL requires denormals of every device that has f64."""
    return frozenset(() if device.single_fp_config & cl.device_fp_config.DENORM else [f32])


def supports_locks(device: Any) -> bool:
    """PoCL runs a CPU's threads one after another. Other drivers may run them in step."""
    return _is_pocl(device) and bool(device.type & cl.device_type.CPU)


def build_options(device: Any) -> list[str]:
    """The same under fast math: OpenCL's relaxed modes would also drop the tests for NaN."""
    rounding = ["-cl-fp32-correctly-rounded-divide-sqrt"] if rounds_f32_division(device) else []
    # PoCL 7.1 declares `read_imagef` only under this macro, which OpenCL C 1.2 does not define.
    images = ["-D__opencl_c_images"] if _is_pocl(device) and device.image_support else []
    return ["-cl-std=CL1.2", "-w", *rounding, *images]


def barrier_options(device: Any) -> list[str]:
    """For a kernel with barriers of its own, or those of teams, whose loops may be skipped.

    PoCL 3.0 optimizes before it cuts a kernel at its barriers, and then may send a whole workgroup
    down the first thread's side of a branch that follows a barrier under a condition.
    """
    return ["-cl-opt-disable"] if _is_pocl(device) else []


def max_iterations(device: Any) -> int:
    """OpenCL has no query for it. AMD counts a launch's threads in 32 bits, others its groups."""
    if device.address_bits < 64 or _is_gpu_of(device, _AMD):
        return 2**32 - WORKGROUP_SIZE
    return (2**31 - 1) * WORKGROUP_SIZE


def max_local_array_bytes(device: Any) -> int:
    """Nor for this. A CPU keeps a whole workgroup's on one thread's stack, which may be 2 MiB."""
    return 4 * 1024 if device.type & cl.device_type.CPU else 64 * 1024


def _is_pocl(device: Any) -> bool:
    return bool(device.platform.name == "Portable Computing Language")


def _is_gpu_of(device: Any, vendor: int) -> bool:
    return is_gpu(device) and device.vendor_id == vendor
