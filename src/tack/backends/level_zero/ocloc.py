"""From OpenCL C to SPIR-V, by Intel's offline compiler. This needs neither a driver nor a GPU."""

import ctypes
import functools
from ctypes import POINTER, byref, c_char_p, c_uint32, c_uint64, c_void_p

from tack.backends.level_zero.loader import open_library

_LIBRARY = "libocloc.so"
_MISSING = (
    "level_zero needs Intel's offline compiler ocloc: install intel-ocloc, "
    "or on Debian 12 intel-opencl-icd"
)
_SOURCE = "kernel.cl"

# It names no device: ocloc may be older than the GPU, and the driver makes the machine code.
_TO_SPIRV = ("compile", "-file", _SOURCE, "-spv_only", "-options", "-cl-std=CL1.2 -w")


def compile_source(source: str, *, has_f64: bool) -> bytes:
    extension = f"-cl-ext={'+' if has_f64 else '-'}cl_khr_fp64"
    status, outputs = _invoke(*_TO_SPIRV, "-internal_options", extension, source=source.encode())
    modules = [data for name, data in outputs.items() if name.endswith(".spv")]
    if status or not modules:
        log = outputs.get("stdout.log", b"").decode(errors="replace").strip("\0\n")
        raise RuntimeError(f"ocloc refused the generated source (status {status}):\n{log}")
    return modules[0]


@functools.cache
def version() -> str:
    """Raises `RuntimeError`, saying what to install, if there is no ocloc."""
    _, outputs = _invoke("query", "OCL_DRIVER_VERSION")
    return outputs.get("OCL_DRIVER_VERSION", b"unknown").decode().strip("\0\n")


def _invoke(*arguments: str, source: bytes = b"") -> tuple[int, dict[str, bytes]]:
    """Run a command line with its files in memory. Gives the status, and the files by name."""
    words = [word.encode() for word in ("ocloc", *arguments)]
    size = c_uint64(len(source) + 1)  # ocloc reads up to the terminator, so that counts.
    sources = (1, byref(c_char_p(source)), byref(size), byref(c_char_p(_SOURCE.encode())))
    headers = (0, None, None, None)
    count, names = c_uint32(), POINTER(c_char_p)()
    contents, sizes = POINTER(c_void_p)(), POINTER(c_uint64)()
    outputs = [byref(each) for each in (count, contents, sizes, names)]
    command = (len(words), (c_char_p * len(words))(*words))
    library = open_library(_LIBRARY, _MISSING)
    status = library.oclocInvoke(*command, *sources, *headers, *outputs)
    try:
        files = range(count.value)
        return status, {names[k].decode(): ctypes.string_at(contents[k], sizes[k]) for k in files}
    finally:
        library.oclocFreeOutput(*outputs)
