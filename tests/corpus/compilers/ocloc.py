"""Level Zero's OpenCL C, as far as SPIR-V."""

from functools import partial

from toolchains import require_program

from corpus.target import Target
from tack.backends.level_zero import ocloc
from tack.backends.level_zero.backend import LEVEL_ZERO, LevelZeroBackend
from tack.codegen.c.emitter import emit_source

_SPIRV_MAGIC = (0x07230203).to_bytes(4, "little")


def targets():
    require_program("ocloc")
    return [
        Target(
            name="ocloc-spirv",
            declares=LevelZeroBackend,
            has_textures=True,
            emit=partial(emit_source, dialect=LEVEL_ZERO, is_disjoint=True),
            prelude=LEVEL_ZERO.prelude,
            compile=compile_source,
        )
    ]


def compile_source(source, *, fast_math):
    assert ocloc.compile_source(source, has_f64=True).startswith(_SPIRV_MAGIC)
