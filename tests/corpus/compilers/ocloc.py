"""Level Zero's OpenCL C, as far as SPIR-V, and from there to machine code for a GPU Max."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

from support.toolchains import require_program

from corpus.target import Target
from tack.backends.level_zero import ocloc
from tack.backends.level_zero.backend import HIDDEN_ARGUMENTS, LEVEL_ZERO, LevelZeroBackend
from tack.backends.level_zero.executable import BUILD_FLAGS
from tack.codegen.c.emitter import emit_source
from tack.codegen.interface import Interface

_ARGUMENTS = 2048 // 8 - HIDDEN_ARGUMENTS  # As the back end declares for a GPU Max.


def targets():
    require_program("ocloc")
    return [
        Target(
            name="ocloc-pvc",
            declares=LevelZeroBackend,
            has_textures=True,
            emit=partial(emit_source, dialect=LEVEL_ZERO, is_disjoint=True),
            prelude=LEVEL_ZERO.prelude,
            compile=compile_source,
            also_accepts=has_few_arguments,
        )
    ]


def has_few_arguments(program):
    interfaces = map(Interface, program.launches)
    return all(len(each.buffers + each.params + each.textures) <= _ARGUMENTS for each in interfaces)


def compile_source(source, *, fast_math):
    command = ["ocloc", "compile", "-spirv_input", "-file", "kernel.spv", "-device", "pvc"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.spv").write_bytes(ocloc.compile_source(source, has_f64=True))
        run = subprocess.run([*command, "-options", BUILD_FLAGS], cwd=folder, capture_output=True)
        assert run.returncode == 0, (run.stdout + run.stderr).decode(errors="replace")
        (binary,) = Path(folder).glob("*.bin")
        assert binary.read_bytes().startswith(b"\x7fELF")
