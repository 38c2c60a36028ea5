"""Changing this thread's floating-point mode, as another library might."""

import ctypes
import platform
import sys
from contextlib import contextmanager
from pathlib import Path

# The start of a script that imports this module.
IMPORTABLE = f"sys.path.append({str(Path(__file__).parents[1])!r})\n"

C = ctypes.CDLL(None)
IS_X86 = platform.machine() == "x86_64"

# Which 32 bits of `fenv_t` hold MXCSR or FPCR, and the bits to flip there.
if IS_X86:
    WORD = 1 if sys.platform == "darwin" else 7
    MODES = {"flush": 0x8040, "down": 0x2000, "up": 0x4000, "to_zero": 0x6000, "trap": 0x0680}
else:
    WORD = 2 if sys.platform == "darwin" else 0
    MODES = {"flush": 1 << 24, "up": 1 << 22, "down": 2 << 22, "to_zero": 3 << 22}


def _environment():
    words = (ctypes.c_uint32 * 16)()
    C.fegetenv(words)
    return words


def current_mode():
    return _environment()[WORD] & ~0x3F if IS_X86 else _environment()[WORD]


def flip(name):
    words = _environment()
    words[WORD] ^= MODES[name]
    C.fesetenv(words)


@contextmanager
def float_mode(name):
    """Also checks that the mode is still set at the end."""
    saved, default = _environment(), current_mode()
    flip(name)
    try:
        yield
        assert current_mode() == default ^ MODES[name]
    finally:
        C.fesetenv(saved)
