"""Kernels that slice vectors, and take cross products of the pieces."""

import random

import numpy as np

from fuzz.case import Case, Data
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import NUMPY, Invalid
from fuzz.writing import values


def generate(seed):
    rng = random.Random(f"parts {seed}")
    while True:
        type, count = rng.choice(["f32", "f32", "f64", "i32"]), rng.choice([1, 7, 17, 33])
        lines = [
            "v = [" + ", ".join(f"a[i, {k}]" for k in range(5)) + "]",
            f"out[i, 0] = {_piece(rng, 2)}.cross({_piece(rng, 2)})",
            f"out[i, 1] = {_piece(rng, 3)}.cross({_piece(rng, 3)})[::-1].dot({_piece(rng, 3)})",
            f"out[i, 2] = (tack.vec4() + {_piece(rng, 4)})[{rng.randrange(4)}:].max()",
        ]
        body = "".join(f"        {line}\n" for line in lines)
        head = "import tack\n\n@tack.kernel\ndef main(a, out):\n    for i in range(len(a)):\n"
        a, out = values.array(rng, type, (count, 5)), np.zeros((count, 3), NUMPY[type])
        case = Case(head + body, ({"a": Data(a), "out": Data(out)},))
        try:
            return case, predict(case)
        except Invalid:
            continue


def _piece(rng, length):
    while True:
        start, stop = (rng.choice([None, rng.randint(-7, 7)]) for _ in range(2))
        bounds = start, stop, rng.choice([None, None, -1, 2, -2, 3])
        if len(range(5)[slice(*bounds)]) == length:
            return f"v[{':'.join('' if each is None else str(each) for each in bounds)}]"
