"""SIMD code for each kind of processor. Any CPU runs it, as LLVM splits what is too wide."""

import functools

import tack
from tack.backends.cpu.backend import CpuBackend
from tack.codegen.llvm.machine import Machine

REGISTER_BITS = (128, 256, 512)


@functools.cache
def cpu(bits, policy="simd", threads=None):
    machine = Machine(bits, has_masked_memory=bits == 512)
    return tack.Device(CpuBackend(threads, policy, machine))


def source(kernel, *arguments, bits=256):
    with cpu(bits, "auto"):
        return tack.inspect(kernel, *[a.copy() if hasattr(a, "copy") else a for a in arguments])
