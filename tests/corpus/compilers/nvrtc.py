"""CUDA source, as far as machine code for an H100."""

from functools import partial
from unittest import mock

from support.toolchains import require_module

from corpus.target import Target
from tack.codegen.c.cuda import CUDA
from tack.codegen.c.emitter import emit_source
from tack.runtime.system.locks import import_late

# Nothing here runs the code, and full optimization takes over three times as long.
_QUICKLY = "--Ofast-compile=min"


def targets():
    require_module("cuda")
    return [
        Target(
            name="nvrtc-sm_90",
            declares=import_late("tack.backends.cuda").BACKEND,
            has_textures=True,
            emit=partial(emit_source, dialect=CUDA, is_disjoint=True),
            prelude=CUDA.prelude,
            compile=compile_source,
        )
    ]


def compile_source(source, *, fast_math):
    nvrtc = import_late("tack.backends.cuda.nvrtc")
    with mock.patch.object(nvrtc, "_EXACT", (*nvrtc._EXACT, _QUICKLY)):
        cubin = nvrtc.compile_source(source, 90, fast_math=fast_math)
    assert cubin.startswith(b"\x7fELF")
