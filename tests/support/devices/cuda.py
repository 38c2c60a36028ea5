"""CUDA's code without a GPU."""

import tack
from support.toolchains import require_module
from tack.backends.interpreter import InterpreterBackend
from tack.codegen.c.cuda import CUDA
from tack.codegen.c.emitter import emit_source
from tack.runtime.system.locks import import_late


class _ToPtx(InterpreterBackend):
    def source(self, plan, *, is_disjoint):
        nvrtc = import_late("tack.backends.cuda.nvrtc")
        text = emit_source(plan.program, CUDA, is_disjoint=is_disjoint)
        return nvrtc.compile_source(text, 90, fast_math=False, ptx=True).decode()


def ptx_device():
    """On it, `tack.inspect` gives what NVRTC makes of a kernel for an H100."""
    require_module("cuda")
    return tack.Device(_ToPtx())
