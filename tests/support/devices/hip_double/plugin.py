"""Fails any test in which the double saw HIP misused, even if the caller went on."""

import ctypes
import os
from pathlib import Path

import pytest


class Double:
    """The functions that only the doubles have, without their prefix."""

    def __init__(self):
        self._libraries = [
            ctypes.CDLL(Path(os.environ["ROCM_PATH"], "lib", name))
            for name in ("libamdhip64.so", "libhiprtc.so")
        ]

    def __getattr__(self, name):
        function = getattr(self._libraries[name == "live_programs"], f"double_{name}")
        function.restype = ctypes.c_char_p if name == "take_violations" else ctypes.c_int
        return lambda *words: function(*[w.encode() if isinstance(w, str) else w for w in words])


@pytest.fixture(autouse=True)
def double():
    double = Double()
    yield double
    assert not double.take_violations()
