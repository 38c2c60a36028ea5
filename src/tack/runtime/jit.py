"""From LLVM text to callable machine code for this processor."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from tack.ir.machine import Machine
from tack.runtime.disk import store
from tack.runtime.system.cpython import keep_forever
from tack.runtime.system.stacks import on_large_stack

# A linker frees a dropped library's code, but keeps about 9 KB of records for as long as it lives
# itself. So it is replaced now and then, and goes with the last of its libraries.
_LIBRARIES_PER_LINKER = 32


class Jit:
    """LLVM overflows a stack of 64 KiB even for a small kernel, and a thread may have 32."""

    @on_large_stack
    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        try:
            features = llvm.get_host_cpu_features()
        except RuntimeError:  # LLVM cannot ask on every platform; the CPU's name implies them.
            features = llvm.FeatureMap()
        triple, model = llvm.get_process_triple(), llvm.get_host_cpu_name()
        flags = features.flatten()
        create = llvm.Target.from_triple(triple).create_target_machine
        self._target, self._hasty_target = (
            create(cpu=model, features=flags, opt=level, reloc="pic", codemodel="small")
            for level in (2, 0)
        )
        self._layout = self._target.triple, str(self._target.target_data)
        self._linker: Any = None
        self._numbers = itertools.count()
        has_avx512 = all(features.get(f"avx512{part}") for part in ("f", "vl", "bw", "dq"))
        bits = 512 if has_avx512 else 256 if features.get("avx2") else 128
        self.machine = Machine(bits, has_masked_memory=has_avx512)
        # All that machine code depends on, apart from its source.
        self.identity = f"{llvmlite.__version__} {llvm.llvm_version_info} {triple} {model} {flags}"

    @on_large_stack
    def optimize(self, text: str) -> Any:
        return self._optimized(text, 3)

    def _parsed(self, text: str) -> Any:
        """Each module has its own context, so its memory goes with it."""
        module = llvm.parse_assembly(text, llvm.create_context())
        module.triple, module.data_layout = self._layout
        module.verify()
        return module

    def _optimized(self, text: str, level: int) -> Any:
        module = self._parsed(text)
        options = llvm.create_pipeline_tuning_options(speed_level=level)
        builder = llvm.create_pass_builder(self._target, options)
        passes = builder.getModulePassManager()
        try:
            passes.run(module, builder)
        finally:
            # In llvmlite 0.50 the order of the manager's base classes hides this method, so it
            # would leak every pass. `test_dropped_kernels_free_their_memory` fails without this.
            llvm.NewPassManager._dispose(passes)
            passes.detach()
        return module

    @on_large_stack
    def assemble(self, text: str, level: int = 3) -> bytes:
        """An object file. Level 0 takes about a twentieth of the time of level 3."""
        if level == 0:
            return bytes(self._hasty_target.emit_object(self._parsed(text)))
        return bytes(self._target.emit_object(self._optimized(text, level)))

    @on_large_stack
    def link(self, image: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> Any:
        """A library that maps each export to its address. The code lives as long as it does."""
        library = llvm.JITLibraryBuilder().add_object_img(image)
        library.add_current_process()  # For the C library and CPython.
        for name, address in imports.items():
            library.import_symbol(name, address)
        for name in exports:
            library.export_symbol(name)
        number = next(self._numbers)
        if number % _LIBRARIES_PER_LINKER == 0:
            self._linker = llvm.create_lljit_compiler(use_jit_link=True)
        return library.link(self._linker, f"tack{number}")


@functools.cache
def jit() -> Jit:
    return Jit()


@functools.cache
def load_helper(name: str, writer: ModuleType) -> int:
    """The address of a function of the runtime's own, compiled once per machine.

    `writer` has its `source()`. As a `LateModule`, it is imported only if the cache lacks the code.
    """
    key = store.Key.of("runtime", name, jit().identity)
    if (parts := store.read(key)) is None:
        parts = [jit().assemble(writer.source(), level=1)]
        store.write(key, parts)
    library = jit().link(parts[0], [name], {})
    keep_forever((library, jit()))
    return int(library[name])
