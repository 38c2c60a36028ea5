"""From HIP source to a code object. This needs neither a driver nor a GPU."""

import os
import re
from pathlib import Path
from typing import Any

from rocm.bindings import hiprtc
from rocm.bindings.util.paths import get_library_path

_OPTIONS = (
    "-O3",
    "-std=c++17",
    "-w",
    "-fbracket-depth=100000",  # Clang's default is 256, and each `elif` is a level.
    "-fhip-fp32-correctly-rounded-divide-sqrt",
    "-fno-gpu-flush-denormals-to-zero",
)
_EXACT = "-ffp-contract=off"  # Tack fuses explicitly, so the compiler must not.
# Not -ffast-math, which would also remove the tests for NaN that `min` and conversions rest on.
_FAST = "-ffp-contract=fast-honor-pragmas"


def compile_source(source: str, architecture: str, *, fast_math: bool) -> bytes:
    """`architecture` is a target as the runtime names it, such as "gfx90a:sramecc+:xnack-"."""
    options = [f"--offload-arch={architecture}", *_OPTIONS, _FAST if fast_math else _EXACT]
    program = _call(hiprtc.hiprtcCreateProgram, source.encode(), b"kernel.hip", 0, [], [])
    try:
        encoded = [option.encode() for option in options]
        (status,) = hiprtc.hiprtcCompileProgram(program, len(encoded), encoded)
        if status != hiprtc.hiprtcResult.HIPRTC_SUCCESS:
            log = _output(program, "ProgramLog").decode(errors="replace").rstrip("\0")
            raise RuntimeError(f"hipRTC refused the generated source ({status.name}):\n{log}")
        return _output(program, "Code")
    finally:
        # The C function takes the handle's address, and the bindings pass on whatever they get.
        hiprtc.hiprtcDestroyProgram(program.createRef())


def version() -> str:
    """`hiprtcVersion` does not follow the releases, so the library's file stands in for them."""
    try:
        major, minor = _call(hiprtc.hiprtcVersion)
    except RuntimeError as error:
        problem = f"HIP cannot compile: install ROCm's libhiprtc ({readable(error)})"
        raise RuntimeError(problem) from error
    library = Path(os.fsdecode(get_library_path("hiprtc")))
    if not library.is_absolute():  # The system's loader found it.
        return f"{major}.{minor}"
    return f"{major}.{minor} {library.resolve().name} {library.stat().st_size}"


def readable(error: RuntimeError) -> str:
    """AMD's bindings quote the `repr` of a missing library's name: 'b'libamdhip64.so''."""
    return re.sub(r"'b('[^']*')'", r"\1", str(error))


def _output(program: Any, what: str) -> bytes:
    data = bytearray(_call(getattr(hiprtc, f"hiprtcGet{what}Size"), program))
    if data:
        _call(getattr(hiprtc, f"hiprtcGet{what}"), program, data)
    return bytes(data)


def _call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != hiprtc.hiprtcResult.HIPRTC_SUCCESS:
        raise RuntimeError(f"{function.__name__} failed: {status.name}")
    return results[0] if len(results) == 1 else results
