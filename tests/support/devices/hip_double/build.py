"""Building the doubles, in a folder that is laid out as ROCm is."""

import ctypes
import hashlib
import subprocess
import tempfile
from pathlib import Path

from support.toolchains import FOLDER, require_file, require_module, require_program
from tack.runtime.system.locks import import_late

SOURCES = Path(__file__).parent
_LIBRARIES = {"libamdhip64.so": "runtime.cpp", "libhiprtc.so": "compiler.cpp"}


def built_rocm():
    """The folder for `ROCM_PATH`. It is kept until a source changes."""
    require_module("rocm")
    compiler = require_program("g++")
    headers = require_file("hip-headers/usr/include")
    macros = {**_changed_in_rocm_6(), "SOURCES": f'"{SOURCES}"', "__HIP_PLATFORM_AMD__": 1}
    options = ["-std=c++20", "-O1", "-shared", "-fPIC", "-Wall", "-Werror", "-isystem", headers]
    options += ["-U_FORTIFY_SOURCE"]  # It forbids a jump to another stack.
    options += [f"-D{name}={value}" for name, value in macros.items()]

    texts = [path.read_text() for path in sorted(SOURCES.glob("*.[ch]*"))]
    rocm = FOLDER / "hip-double" / hashlib.sha256(repr((options, texts)).encode()).hexdigest()[:16]
    (rocm / "lib").mkdir(parents=True, exist_ok=True)
    for library, source in _LIBRARIES.items():
        if not (rocm / "lib" / library).exists():
            with tempfile.TemporaryDirectory(dir=rocm) as draft:
                output = Path(draft, library)
                subprocess.run([compiler, *options, SOURCES / source, "-o", output], check=True)
                output.replace(rocm / "lib" / library)
    return rocm


def _changed_in_rocm_6():
    """Debian's headers are of ROCm 5, so these come from AMD's bindings."""
    hip = import_late("rocm.bindings.hip")
    types = hip.hipMemoryType
    return {
        "TYPE_HOST": types.hipMemoryTypeHost.value,
        "TYPE_DEVICE": types.hipMemoryTypeDevice.value,
        "TYPE_MANAGED": types.hipMemoryTypeManaged.value,
        "NAME_OFFSET": _offset(hip.hipDeviceProp_t, "name"),
        "ARCHITECTURE_OFFSET": _offset(hip.hipDeviceProp_t, "gcnArchName"),
        "MEMORY_OFFSET": _offset(hip.hipDeviceProp_t, "totalGlobalMem"),
    }


def _offset(structure, member):
    """That of the first byte which makes the member true."""
    instance = structure()
    raw = (ctypes.c_uint8 * instance.c_sizeof()).from_address(int(instance))
    for offset in range(len(raw)):
        raw[offset] = 1
        if getattr(instance, member):
            return offset
        raw[offset] = 0
    raise LookupError(member)
