"""From HIP source to a code object. This needs neither a driver nor a GPU."""

import os
from pathlib import Path
from typing import Any

from rocm.bindings import hiprtc
from rocm.bindings.util.paths import get_library_path

# Clang's limit is 256, and each `elif` is a level.
_ALWAYS = ("-O3", "-std=c++17", "-w", "-fbracket-depth=100000")
# Tack fuses explicitly, so the compiler must not; and it must round and keep denormals as IEEE.
_ROUNDING = ("-fhip-fp32-correctly-rounded-divide-sqrt", "-fno-gpu-flush-denormals-to-zero")
_EXACT = ("-ffp-contract=off",)
# Not -ffast-math, which would also remove the tests for NaN that `min` and conversions rest on.
_FAST = ("-ffp-contract=fast-honor-pragmas", "-fgpu-approx-transcendentals")


def options_for(architecture: str, *, fast_math: bool) -> list[str]:
    """`architecture` is a target as the runtime names it, such as "gfx90a:sramecc+:xnack-"."""
    target = f"--offload-arch={architecture}"
    return [target, *_ALWAYS, *_ROUNDING, *(_FAST if fast_math else _EXACT)]


def compile_source(source: str, architecture: str, *, fast_math: bool) -> bytes:
    return run_compiler(source, options_for(architecture, fast_math=fast_math), "Code")


def run_compiler(source: str, options: list[str], output: str) -> bytes:
    program = _call(hiprtc.hiprtcCreateProgram, source.encode(), b"kernel.hip", 0, [], [])
    try:
        encoded = [option.encode() for option in options]
        (status,) = hiprtc.hiprtcCompileProgram(program, len(encoded), encoded)
        if status != hiprtc.hiprtcResult.HIPRTC_SUCCESS:
            log = _output(program, "ProgramLog").decode(errors="replace").rstrip("\0")
            raise RuntimeError(f"hipRTC refused the generated source ({status.name}):\n{log}")
        return _output(program, output)
    finally:
        # The C function takes the handle's address, and the bindings pass on whatever they get.
        hiprtc.hiprtcDestroyProgram(program.createRef())


def version() -> str:
    """`hiprtcVersion` does not follow the releases, so the library's file stands in for them."""
    major, minor = _call(hiprtc.hiprtcVersion)
    library = Path(os.fsdecode(get_library_path("hiprtc")))
    if not library.is_absolute():  # The system's loader found it.
        return f"{major}.{minor}"
    return f"{major}.{minor} {library.resolve().name} {library.stat().st_size}"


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
