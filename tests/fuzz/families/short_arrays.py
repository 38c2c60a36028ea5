"""Kernels that read whole short arrays as vectors."""

import random

import numpy as np

from fuzz.case import Case, Data
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import NUMPY, Invalid
from fuzz.writing import values

_FORMS = ("g", "g - a[i]", "a[i] + outer_h", "g * outer_h", "-g", "a[i] * g.x", "g + g.dot(a[i])")


def generate(seed):
    rng = random.Random(f"short arrays {seed}")
    while True:
        type, count = rng.choice(["f32", "f32", "f64", "i32"]), rng.choice([1, 7, 17, 33])
        width, forms = rng.choice([1, 2, 3, 4, 16]), rng.sample(_FORMS, 3)
        head = "import tack\n\n@tack.kernel\ndef main(a, g, out):\n    for i in range(len(a)):\n"
        body = "".join(f"        out[i, {k}] = {form}\n" for k, form in enumerate(forms))
        shapes = {"a": (count, width), "g": (width,), "outer_h": (width,)}
        call = {name: Data(values.array(rng, type, shape)) for name, shape in shapes.items()}
        call["out"] = Data(np.zeros((count, len(forms), width), NUMPY[type]))
        case = Case(head + body, (call,))
        try:
            return case, predict(case)
        except Invalid:
            continue
