"""PoCL's wheel builds nothing on a processor that its LLVM 14 does not know, such as Zen 5."""

import ctypes
import importlib.util
import os
from pathlib import Path

from toolchains import FOLDER


def choose_a_working_pocl():
    """There, the toolchains' newer PoCL becomes the first device, here and in child processes."""
    vendors, package = FOLDER / "pocl/etc/OpenCL/vendors", importlib.util.find_spec("pyopencl")
    if "OCL_ICD_VENDORS" in os.environ or package is None or not vendors.exists():
        return
    for wheel in Path(package.origin).parent.glob(".libs/libpocl*"):
        processor = ctypes.CDLL(str(wheel)).pocl_get_llvm_cpu_name
        processor.restype = ctypes.c_char_p
        if processor() == b"generic":
            os.environ["OCL_ICD_VENDORS"] = str(vendors)
