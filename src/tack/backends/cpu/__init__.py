"""The CPU: LLVM through llvmlite, and a pool of native threads."""

from tack.backends.cpu.backend import CpuBackend

BACKEND = CpuBackend
