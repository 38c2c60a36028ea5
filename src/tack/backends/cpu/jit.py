"""From LLVM text to callable machine code for this processor."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import llvmlite.binding as llvm

from tack.codegen.llvm.cost import Machine


class Jit:
    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        try:
            features = llvm.get_host_cpu_features()
        except RuntimeError:  # LLVM cannot ask on every platform; the CPU's name implies them.
            features = llvm.FeatureMap()
        options = {"cpu": llvm.get_host_cpu_name(), "features": features.flatten()}
        target = llvm.Target.from_triple(llvm.get_process_triple())
        self._target = target.create_target_machine(
            **options, opt=2, reloc="pic", codemodel="small"
        )
        self._linker = llvm.create_lljit_compiler(use_jit_link=True)
        self._numbers = itertools.count()
        has_avx512 = all(features.get(f"avx512{part}") for part in ("f", "vl", "bw", "dq"))
        bits = 512 if has_avx512 else 256 if features.get("avx2") else 128
        self.machine = Machine(bits, has_masked_memory=has_avx512)
        self.is_x86 = self._target.triple.startswith("x86_64")

    def optimize(self, text: str) -> Any:
        """The module after O3. Each has its own context, so its memory goes with it."""
        module = llvm.parse_assembly(text, llvm.create_context())
        module.triple, module.data_layout = self._target.triple, str(self._target.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        passes = llvm.create_pass_builder(self._target, options)
        passes.getModulePassManager().run(module, passes)
        return module

    def load(self, text: str, exports: Sequence[str], imports: Mapping[str, int]) -> Any:
        """A library that maps each export to its address. The code lives as long as it does."""
        library = llvm.JITLibraryBuilder().add_object_img(
            self._target.emit_object(self.optimize(text))
        )
        library.add_current_process()  # For memset, and libm where the CPU lacks an instruction.
        for name, address in imports.items():
            library.import_symbol(name, address)
        for name in exports:
            library.export_symbol(name)
        return library.link(self._linker, f"tack{next(self._numbers)}")


@functools.cache
def jit() -> Jit:
    return Jit()
