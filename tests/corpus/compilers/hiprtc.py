"""HIP source, as far as code objects for an MI200 and an MI300."""

import os
from functools import partial

from support.toolchains import require_file, require_module

from corpus.target import Target
from tack.codegen.c.emitter import emit_source
from tack.codegen.c.hip import HIP
from tack.runtime.system.locks import import_late


def targets():
    require_module("rocm")
    rocm = require_file("rocm/lib/libhiprtc.so").parents[1]
    emit = partial(emit_source, dialect=HIP, is_disjoint=True)
    return [
        Target(
            name=f"hiprtc-{architecture}",
            declares=import_late("tack.backends.hip").BACKEND,
            has_textures=has_textures,
            emit=emit,
            prelude=HIP.prelude,
            compile=partial(compile_source, rocm, architecture),
        )
        for architecture, has_textures in (("gfx90a", True), ("gfx942", False))
    ]


def compile_source(rocm, architecture, source, *, fast_math):
    os.environ["ROCM_PATH"] = str(rocm)
    hiprtc = import_late("tack.backends.hip.hiprtc")
    assert hiprtc.compile_source(source, architecture, fast_math=fast_math).startswith(b"\x7fELF")
