"""The thread's floating-point mode, in native code. `tack.ir.float_mode` says why it matters.

Compiled code depends on one register only, which is far quicker to read than C's `fegetenv`.
"""

import platform

from tack.codegen.llvm.handwritten.words import Function, Word, WordLike

_MXCSR_DEFAULT = 0x1F80  # Every exception is masked. On AArch64, the default FPCR is 0.
_MXCSR_FLAGS = 0x3F  # The exceptions that have happened, which are no part of the mode.


def _is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def _read(f: Function) -> Word:
    if not _is_x86():
        return f.call("llvm.aarch64.get.fpcr")
    slot = f.stack(1)
    f.call("llvm.x86.sse.stmxcsr", slot.pointer(), returns="void")
    return slot.load_int()


def _write(f: Function, mode: WordLike) -> None:
    if not _is_x86():
        f.call("llvm.aarch64.set.fpcr", mode, returns="void")
        return
    slot = f.stack(1)
    slot[0] = mode
    f.call("llvm.x86.sse.ldmxcsr", slot.pointer(), returns="void")


def _is_unusual(mode: Word) -> Word:
    return (mode & ~_MXCSR_FLAGS).differs(_MXCSR_DEFAULT) if _is_x86() else mode.differs(0)


def reset_float_mode(f: Function) -> Word:
    """Switch to the default mode. Gives the one that the thread had."""
    mode = _read(f)
    with f.when(_is_unusual(mode)):
        _write(f, _MXCSR_DEFAULT if _is_x86() else 0)
    return mode


def restore_float_mode(f: Function, mode: Word) -> None:
    """Undo the `reset_float_mode` that gave `mode`."""
    with f.when(_is_unusual(mode)):
        _write(f, mode)
