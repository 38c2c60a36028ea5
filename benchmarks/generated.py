"""Kernels of any size, for timing the compiler.

Each is made of small rotations, which neither fold away nor fade: every line shows in the result.
"""

import runpy
import textwrap
import time
from types import SimpleNamespace

import numpy as np

import tack
from benchmarks.problems import compare

_TURN = """
@tack.func
def turn(a, b, angle):
    a += angle * b
    return a, b - angle * a
"""


def _angle(number):
    return round(0.01 + number * 7919 % 10007 / 1e6, 6)


def _program(lines, functions=""):
    body = "\n".join(["a, b = x[i], 1.0 - x[i]", *lines, "out[i] += a + b"])
    header = "@tack.kernel\ndef generated(x, out):\n    for i in range(len(x)):\n"
    return f"{functions}\n{header}{textwrap.indent(body, ' ' * 8)}\n"


def statements(count):
    forms = ("a += {} * b", "b -= {} * a")
    return _program(forms[k % 2].format(_angle(k)) for k in range(count))


def calls(count):
    return _program((f"a, b = turn(a, b, {_angle(k)})" for k in range(count)), _TURN)


def branches(count):
    """The store keeps each a real branch, rather than a choice between two values."""
    form = "if x[i] > {0}:\n    a += {1} * b\n    out[i] += {1} * a\nelse:\n    b -= {1} * a"
    return _program(form.format((k * 2654435761 % 2**16) / 2**16, _angle(k)) for k in range(count))


def nested_calls(depth):
    form = "@tack.func\ndef level_{0}(a, b):\n    return {1}(b - {2} * a, a + {2} * b)\n"
    callees = [f"level_{k}" for k in range(1, depth)] + [""]  # The last one returns the pair.
    functions = "".join(form.format(k, callee, _angle(k)) for k, callee in enumerate(callees))
    return _program(["a, b = level_0(a, b)"], functions)


def long_sum(terms):
    return _program(["a = " + " + ".join(f"{_angle(k)} * {'ab'[k % 2]}" for k in range(terms))])


class FirstCalls:
    """Times the first call of generated kernels, and checks each against CPython."""

    def __init__(self, device):
        self._device = tack.device(device)

    def seconds(self, path):
        """`path` holds a generated program. Loading it anew gives a kernel that has never run."""
        kernel = runpy.run_path(str(path), {"tack": tack})["generated"]
        x, expected = np.arange(37) / 32, np.zeros(37)
        arrays = [tack.array(each, tack.f32, device=self._device) for each in (x, expected)]
        started = time.perf_counter()
        kernel(*arrays)
        self._device.synchronize()
        seconds = time.perf_counter() - started

        undecorated = SimpleNamespace(kernel=lambda plain: plain, func=lambda plain: plain)
        runpy.run_path(str(path), {"tack": undecorated})["generated"](x, expected)
        compare(arrays[-1].numpy(), expected, f"{path.stem}, Tack against CPython", 1e-4)
        return seconds
