"""Kernels that count and reinterpret bits, draw random numbers, and update with the new values."""

import random

import numpy as np

from fuzz.case import Case, Data
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import BITS, FLOATS, INTEGERS, NUMPY, Invalid
from fuzz.writing import values

_HEADER = """import math
import tack

@tack.func
def skip(rng, count):
    total = 0
    for _ in range(count):
        total += rng.integers(0, 4)
        if total > 5:
            break
    return total

@tack.kernel
def main(a, x, own, few, out):
    for i in range(len(a)):
        rng = tack.random.Generator(i, a[0])
"""


def generate(seed):
    rng = random.Random(f"bits {seed}")
    while True:
        type, real = rng.choice(INTEGERS), rng.choice(FLOATS)
        op = rng.choice(["and", "or", "xor"])
        lines = [line for k in range(4) for line in _statement(rng, k, type, real, op)]
        source = _HEADER + "".join(f"        {line}\n" for line in lines)
        case = Case(source, tuple(_call(rng, type, real, n) for n in rng.sample([1, 7, 33, 70], 2)))
        try:
            return case, predict(case)
        except Invalid:  # Mostly, the bits of a NaN.
            continue


def _call(rng, type, real, count):
    return {
        "a": Data(values.array(rng, type, (count,))),
        "x": Data(values.array(rng, real, (count,))),
        "own": Data(values.array(rng, type, (count, 2))),
        "few": Data(values.array(rng, type, (3,))),
        "out": Data(np.zeros((count, 4), NUMPY[rng.choice(["i64", real])])),
    }


def _statement(rng, k, type, real, op):
    integer, column = _integer(rng, type, real, 2), rng.randint(0, 1)
    expected = rng.choice(["a[i]", "1", f"own[i, {column}]"])
    line = rng.choice([
        f"out[i, {k}] = {integer}",
        f"out[i, {k}] = {_float(rng, real)}",
        f"out[i, {k}] = tack.atomic_{rng.choice([op, 'exchange'])}(own, (i, {column}), {integer})",
        f"out[i, {k}] = tack.atomic_cas(own, (i, {column}), {expected}, {integer})",
        f"tack.atomic_{op}(few, {rng.choice(['1', 'i % 3', 'rng.integers(0, 3)'])}, {integer})",
    ])  # fmt: skip
    test = rng.choice([None, None, "i % 3", "x[i] > 0", "rng.uniform() < 0.5"])
    return [f"if {test}:", f"    {line}"] if test else [line]


def _integer(rng, type, real, depth):
    if not depth:
        return rng.choice(["a[i]", "a[i]", "rng.bits()", "rng.integers(-3, i)", "skip(rng, i % 5)"])
    inner, other = _integer(rng, type, real, depth - 1), rng.choice(INTEGERS)
    typed, sign = f"tack.{other}({inner})", rng.choice("iu")
    return rng.choice([
        inner, f"tack.popcount({typed})", f"tack.clz({typed})", f"round({typed})",
        f"tack.bitcast({typed}, tack.{sign}{BITS[other]})",
        f"tack.bitcast({_float(rng, real)}, tack.{sign}{BITS[real]})",
    ])  # fmt: skip


def _float(rng, real):
    inner = rng.choice(["x[i]", "(x[i] * 0.5)", f"tack.{real}(rng.uniform() * 8.0)"])
    return rng.choice([
        inner, f"round({inner})", f"math.trunc({inner})", f"math.copysign({inner}, x[0])",
        f"tack.bitcast(tack.u{BITS[real]}(rng.bits()) >> 2, tack.{real})",
    ])  # fmt: skip
