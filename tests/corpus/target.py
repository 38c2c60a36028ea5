"""What the corpus needs to know about a compiler."""

from collections.abc import Callable
from dataclasses import dataclass

from tack.ir import nodes as ir
from tack.ir.types import boolean


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    # A back end, or its class. The compiler must take whatever this declares that it supports.
    declares: object
    has_textures: bool
    emit: Callable[[ir.Program], str]
    prelude: str  # How every source starts. A batch has it once.
    # Takes source and `fast_math=`, and raises to refuse. It is pickled for a process of its own.
    compile: Callable[..., object]
    also_accepts: Callable[[ir.Program], bool] = lambda program: True

    def accepts(self, entry):
        backend, program = self.declares, entry.program
        types = {value.type for node in entry.statements for value in ir.operands_of(node)}
        return (
            types <= backend.supported_dtypes | {boolean}
            and all(map(self._has, entry.statements))
            and all(
                _local_bytes(each) <= backend.max_local_array_bytes for each in program.launches
            )
            and self.also_accepts(program)
        )

    def _has(self, node):
        backend = self.declares
        if isinstance(node, ir.Atomic):
            if node.buffer.space is ir.Space.SHARED and not backend.supports_shared_atomics:
                return False
            return node.type in backend.supported_atomic_dtypes
        if isinstance(node, ir.Intrinsic) and node.op in ir.SUBGROUP_OPS:
            return backend.supports_subgroups
        return self.has_textures or not (isinstance(node, ir.Intrinsic) and node.op == "sample")


def _local_bytes(launch):
    return sum(each.nbytes for each in ir.buffers_of(launch.body) if each.space is ir.Space.PRIVATE)
