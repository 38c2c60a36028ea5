"""Kernels that load, convert, update and store bool, f16, bf16 and complex numbers."""

import random

import numpy as np

from fuzz.case import Case, Data
from fuzz.oracle.machine import predict
from fuzz.writing import values

_HEADER = """import tack

@tack.func
def either(flag, z, w):
    if flag:
        return z.conjugate()
    return w

@tack.kernel
def main(mask, half, x, k, a, out):
    for i in range(len(a)):
        z = a[i]
"""


def generate(seed):
    rng = random.Random(f"number types {seed}")
    lines = [line for _ in range(5) for line in _statement(rng)]
    source = _HEADER + "".join(f"        {line}\n" for line in lines)
    real, wide = rng.choice([("f32", np.complex64), ("f64", np.complex128)])
    case = Case(source, tuple(_call(rng, real, wide, n) for n in rng.sample([1, 7, 33, 70], 2)))
    return case, predict(case)


def _call(rng, real, wide, count):
    numbers = np.random.default_rng(rng.getrandbits(32))
    return {
        "mask": Data(numbers.random(count) < 0.5),
        "half": Data(numbers.integers(0, 2**16, (count, 2), np.uint16).view(np.float16)),
        "x": Data(values.array(rng, real, (count,))),
        "k": Data(values.array(rng, "i64", (count,))),
        "a": Data(values.array(rng, real, (2 * count,)).view(wide)),
        "out": Data(np.zeros((count, 2), rng.choice([wide, np.complex64]))),
    }


def _statement(rng):
    column, sign = rng.randint(0, 1), rng.choice("+-")
    line = rng.choice([
        f"mask[i] = {rng.choice([_real(rng, 1), _complex(rng, 1), 'k[i]', 'not mask[i]'])}",
        f"half[i, {column}] = {rng.choice([_real(rng, 2), 'k[i]', 'mask[i]'])}",
        f"half[i, {column}] {sign}= {_real(rng, 1)}",
        f"z = z * {_complex(rng, 1)} + a[i]",
        f"a[i] {sign}= {rng.choice([_complex, _real])(rng, 1)}",
        f"out[i, {column}] = {_complex(rng, 3)}",
    ])  # fmt: skip
    header = rng.choice([None, None, "if mask[i]:", "if z == a[i]:", "for _ in range(i % 3):"])
    return [header, f"    {line}"] if header else [line]


def _real(rng, depth):
    if not depth:
        return rng.choice(["x[i]", "half[i, 0]", "half[i, 1]", "z.real", "a[i].imag"])
    first, second = _real(rng, depth - 1), _real(rng, depth - 1)
    cast = rng.choice(["f16", "bf16"])
    return rng.choice([
        first, f"({first} {rng.choice('+-/')} {second})", f"tack.{cast}({first})",
        f"tack.{cast}(k[i])",
    ])  # fmt: skip


def _complex(rng, depth):
    """Each has the type of `a`, so that a choice between two converts neither."""
    if not depth:
        return rng.choice(["z", "a[i]", "complex(x[i], half[i, 0])"])
    first, second, op = _complex(rng, depth - 1), _complex(rng, depth - 1), rng.choice("+-*")
    other = rng.choice([second, second, _real(rng, 1), "0.1j", "3", "mask[i]"])
    return rng.choice([
        f"({first} {op} {other})", f"({other} {op} {first})", f"(-{first})",
        f"either(mask[i], {first}, {second})", f"({first} if x[i] > 0 else {second})",
    ])  # fmt: skip
