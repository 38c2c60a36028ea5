"""From CUDA source to machine code. This needs neither a driver nor a GPU."""

import functools
from pathlib import Path
from typing import Any

from cuda.bindings import nvrtc
from cuda.pathfinder import load_nvidia_dynamic_lib

from tack.backends.cuda import negated_extremes

# Tack fuses explicitly, so the compiler must not; and it must round and keep denormals as IEEE.
_EXACT = ("--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")
_FAST = ("--use_fast_math",)


def compile_source(source: str, architecture: int, *, fast_math: bool, ptx: bool = False) -> bytes:
    """A cubin for `architecture`, such as 90. PTX if asked, or if NVRTC cannot finish it."""
    known = _call(nvrtc.nvrtcGetSupportedArchs)
    if architecture < min(known):
        raise RuntimeError(f"this NVRTC needs compute capability {min(known) / 10} or later")
    if architecture not in known:
        architecture, ptx = max(each for each in known if each < architecture), True
    target = f"--gpu-architecture={'compute' if ptx else 'sm'}_{architecture}"
    options = [
        option.encode()
        for option in (target, "--std=c++17", "-w", *(_FAST if fast_math else _EXACT))
    ]
    program = _call(nvrtc.nvrtcCreateProgram, source.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = _output(program, "ProgramLog").decode(errors="replace").rstrip("\0")
            raise RuntimeError(f"NVRTC refused the generated source ({status.name}):\n{log}")
        # The driver's ptxas, which finishes any PTX, may be as old as this one's.
        if architecture >= 90 and (ptx or nvrtc.nvrtcVersion()[1:] < (13, 5)):
            if negated_extremes.is_at_risk(text := _output(program, "PTX")):
                return negated_extremes.with_selections(text)
        return _output(program, "PTX" if ptx else "CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _output(program: Any, what: str) -> bytes:
    data = bytearray(_call(getattr(nvrtc, f"nvrtcGet{what}Size"), program))
    _call(getattr(nvrtc, f"nvrtcGet{what}"), program, data)
    return bytes(data)


def _call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"{function.__name__} failed: {status.name}")
    return results[0] if results else None


@functools.cache
def version() -> str:
    """NVRTC reports no patch level, so the size of its library stands in for one."""
    _, major, minor = nvrtc.nvrtcVersion()
    library = Path(load_nvidia_dynamic_lib("nvrtc").abs_path or "")
    return f"{major}.{minor} {library.stat().st_size}"
