"""From SPIR-V to machine code, and launching that."""

import ctypes
from collections.abc import Sequence
from typing import Any

from tack.backends.gpu.executable import GpuExecutable
from tack.backends.gpu.shared_words import Record
from tack.backends.level_zero import structures as types
from tack.backends.level_zero.command_list import CommandList
from tack.backends.level_zero.loader import create, read_bytes, ze
from tack.ir.nodes import WORKGROUP_SIZE
from tack.runtime.plan import Call, Plan, Step

_WORD = 8  # The bytes of an address or a handle, and of each argument's place in `Call.pack`.

# Fast math gets these too: some of Tack's routines rely on exact division even then.
BUILD_FLAGS = (
    b"-ze-fp32-correctly-rounded-divide-sqrt "
    b"-ze-opt-greater-than-4GB-buffer-required"  # Or offsets into an array may have 32 bits.
)


def native_binary(commands: CommandList, spirv: bytes) -> bytes:
    module = _module(commands, types.ModuleFormat.IL_SPIRV, spirv)
    try:
        return read_bytes(ze.zeModuleGetNativeBinary, module)
    finally:
        commands.destroy(module)


def _module(commands: CommandList, format: types.ModuleFormat, code: bytes) -> int:
    description = types.ModuleDesc(
        format=format, inputSize=len(code), pInputModule=code, pBuildFlags=BUILD_FLAGS
    )
    module, log = ctypes.c_void_p(), ctypes.c_void_p()
    try:
        ze.zeModuleCreate(commands.context, commands.gpu.handle, description, module, log)
    except RuntimeError as error:
        text = read_bytes(ze.zeModuleBuildLogGetString, log.value) if log.value else b""
        details = text.decode(errors="replace").strip("\0\n")
        raise RuntimeError(f"{error}\n{details}".rstrip()) from None
    finally:
        if log.value:
            ze.zeModuleBuildLogDestroy(log)
    return commands.own(module.value or 0, ze.zeModuleDestroy)


class LevelZeroExecutable(GpuExecutable):
    """It holds only handles. They are valid while the list lives, as it does during any call."""

    def __init__(self, commands: CommandList, plan: Plan, artifact: Sequence[bytes]) -> None:
        super().__init__(plan)
        spirv, native = artifact
        try:
            module = _module(commands, types.ModuleFormat.NATIVE, native)
        except RuntimeError:  # A driver may refuse what another build of itself has stored.
            module = _module(commands, types.ModuleFormat.IL_SPIRV, spirv)
        self._kernels: list[int] = []
        try:
            for step in plan.steps:
                name = types.KernelDesc(pKernelName=step.entry.encode())
                kernel = commands.own(create(ze.zeKernelCreate, module, name), ze.zeKernelDestroy)
                self._kernels.append(kernel)
                ze.zeKernelSetGroupSize(kernel, WORKGROUP_SIZE, 1, 1)
        finally:
            commands.destroy_after(self, *self._kernels, module)
        self._records = list(map(_kernel_record, self._kernels, plan.steps))

    def launch(self, backend: Any, number: int, call: Call, groups: int, threads: int) -> None:
        step, commands = self.steps[number], backend.commands.list
        packed = call.pack(step)
        values = [packed[_WORD * k : _WORD * k + size] for k, size in enumerate(_sizes(step))]
        values += [bytes(ctypes.c_void_p(int(call.scalars[slot]))) for slot in step.textures]
        commands.append(_append_launch, self._kernels[number], values, groups)

    def native_records(self, backend: Any) -> list[Record] | None:
        # The native path keeps its device alive, which must not outlast another library's context.
        if backend.commands.list.is_guest or any(step.textures for step in self.steps):
            return None
        return self._records


def _sizes(step: Step) -> list[int]:
    return [_WORD] * len(step.buffers) + [param.type.itemsize for param in step.params]


def _kernel_record(kernel: int, step: Step) -> Record:
    sizes = _sizes(step)
    words = [kernel, step.groups is not None, len(sizes), *sizes]
    return (ctypes.c_int64 * len(words))(*words)


def _append_launch(
    commands: int, kernel: int, values: Sequence[bytes], groups: int, *events: Any
) -> int:
    for index, value in enumerate(values):
        ze.zeKernelSetArgumentValue(kernel, index, len(value), value)
    count = types.GroupCount(groups, 1, 1)
    return ze.zeCommandListAppendLaunchKernel(commands, kernel, count, *events)
