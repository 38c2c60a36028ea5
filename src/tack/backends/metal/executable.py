"""Compiling MSL, and queueing its launches."""

import struct
import sys
import tempfile
from typing import Any

import numpy as np

from tack.backends.metal.command_buffers import Resource
from tack.backends.metal.framework import Framework
from tack.backends.metal.memory import Block, Memory, MetalBuffer
from tack.codegen.interface import identifier
from tack.ir.nodes import WORKGROUP_SIZE
from tack.runtime.plan import Call, Plan, Step
from tack.runtime.system.environment import flag

_WORKGROUP = (WORKGROUP_SIZE, 1, 1)
_MOST_INLINE = 4096  # The bytes of arguments that a command buffer can hold itself.


class MetalExecutable:
    """All of a call's launches go in one command buffer, which runs them one after another."""

    def __init__(self, framework: Framework, plan: Plan, source: str) -> None:
        self._outline, self._metal = plan.outline, framework.metal
        self.transcript = plan.outline.transcript
        self.prints = self.transcript is not None
        self._purpose = f"kernel '{plan.outline.name}'"
        self._textures = {slot for step in plan.steps for slot in step.textures}
        if flag("TACK_DUMP_MSL"):
            _dump(plan.outline.name, source)
        with framework.calls():
            library = _compile(framework, source)
            self._pipelines = [_pipeline(framework, library, step.entry) for step in plan.steps]

    def run(self, backend: Any, call: Call) -> None:
        launches = [
            (pipeline, backend.retrying(_arguments, backend.commands.memory, step, call), size)
            for step, pipeline, size in zip(
                self._outline.steps, self._pipelines, call.sizes, strict=True
            )
            if size.iterations
        ]
        if not launches:
            return
        usages = self._usages(backend.commands.memory, call)
        held = [*usages, *(words for _, words, _ in launches if isinstance(words, Block))]
        with backend.commands.command_buffers.submit(self._purpose, held, computes=True) as encoder:
            for resource, usage in usages.items():
                encoder.useResource_usage_(resource.native, usage)
            for pipeline, words, size in launches:
                encoder.setComputePipelineState_(pipeline)
                if isinstance(words, Block):
                    encoder.setBuffer_offset_atIndex_(words.native, 0, 0)
                else:
                    encoder.setBytes_length_atIndex_(words, len(words), 0)
                groups = size.groups or -(-size.iterations // WORKGROUP_SIZE)
                encoder.dispatchThreadgroups_threadsPerThreadgroup_((groups, 1, 1), _WORKGROUP)

    def _usages(self, memory: Memory, call: Call) -> dict[Resource, int]:
        """Metal does not look into an argument buffer: it maps and orders what it is told of."""
        read = self._metal.MTLResourceUsageRead
        both = read | self._metal.MTLResourceUsageWrite
        buffers = [(call.buffers[slot], read) for slot in self._outline.used]
        buffers += [(call.buffers[slot], both) for slot in self._outline.written]
        buffers += [(call.buffers[-1], both)] if self._outline.sites else []  # The fault record.
        buffers += [] if call.scratch is None else [(call.scratch, both)]
        usages: dict[Resource, int] = {}
        for buffer, usage in buffers:
            assert isinstance(buffer.whole, MetalBuffer)
            usages[buffer.whole.block] = usage
        for slot in self._textures:
            usages[memory.textures[int(call.scalars[slot])]] = read
        return usages

    def native(self, backend: Any) -> None:
        return None


def _arguments(memory: Memory, step: Step, call: Call) -> bytes | Block:
    handles = struct.pack(f"={len(step.textures)}Q", *[call.scalars[k] for k in step.textures])
    words = call.pack(step) + handles or bytes(8)  # Even an empty struct has to be bound.
    if len(words) <= _MOST_INLINE:
        return words
    block = memory.allocate(len(words))
    block.contents[:] = np.frombuffer(words, np.uint8)
    return block


def _compile(framework: Framework, source: str) -> Any:
    metal = framework.metal
    options = metal.MTLCompileOptions.alloc().init()
    # The default is the version of the SDK that Python was built with.
    options.setLanguageVersion_(metal.MTLLanguageVersion3_0)
    # Even for a fast kernel, whose source names the fast functions: some routines must stay exact.
    options.setFastMathEnabled_(False)
    library, error = framework.device.newLibraryWithSource_options_error_(source, options, None)
    if library is None:  # There can be an error beside a library: it has the warnings.
        raise RuntimeError(f"Metal refused the generated source:\n{_description(error)}")
    return library


def _pipeline(framework: Framework, library: Any, entry: str) -> Any:
    function = library.newFunctionWithName_(entry)
    if function is None:
        raise RuntimeError(f"the compiled library has no function {entry}")
    pipeline, error = framework.device.newComputePipelineStateWithFunction_error_(function, None)
    if pipeline is None:
        raise RuntimeError(f"Metal could not make machine code: {_description(error)}")
    if (threads := pipeline.maxTotalThreadsPerThreadgroup()) < WORKGROUP_SIZE:
        raise RuntimeError(
            f"it needs so many registers that a workgroup can have only {threads} threads, "
            f"not {WORKGROUP_SIZE}: split the loop"
        )
    return pipeline


def _description(error: Any) -> str:
    return "it gave no reason" if error is None else str(error.localizedDescription())


def _dump(kernel: str, source: str) -> None:
    prefix = f"tack_{identifier(kernel)}_"
    with tempfile.NamedTemporaryFile("w", prefix=prefix, suffix=".metal", delete=False) as file:
        file.write(source)
    print(f"tack: the Metal source of kernel '{kernel}' is in {file.name}", file=sys.stderr)
