"""Long loops of `exp`, whose arguments leave the range of its shortcut in some round or none."""

import random

import numpy as np

from fuzz.case import Case, Data
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import NUMPY
from fuzz.writing import values
from fuzz.writing.striding import with_views

_STEPS = [
    "x = tack.exp(-x)",
    "x = tack.exp(-x * x) + b[k]",
    "total += tack.exp(x * b[k])",
    "total = total * 0.5 + tack.exp(x - k)",
    "x, total = total * 0.25, tack.exp(-abs(x)) - tack.exp(b[k])",
    "total += b[int(min(tack.exp(x), 3.0))]",
    "total = max(total, tack.exp(x + i)) if k % 3 else total",
    "a[i] += tack.exp(-total)",
]


def generate(seed):
    rng = random.Random(f"shortcuts {seed}")
    type = rng.choice(["f32", "f32", "f64"])
    bounds = rng.choice(["len(b)", "len(b)", "i, len(b)", "len(b) - 1, -1, -1", "50", "99"])
    steps = "".join(f"            {step}\n" for step in rng.sample(_STEPS, rng.choice([1, 1, 2])))
    source = (
        "import tack\n\n@tack.kernel\ndef main(a, b):\n    for i in range(len(a)):\n"
        f"        x, total = a[i], a[i] * 0.5\n        for k in range({bounds}):\n{steps}"
        "        a[i] = x + total\n"
    )
    case = Case(source, with_views(rng, [_call(rng, type) for _ in range(2)]))
    return case, predict(case)


def _call(rng, type):
    def data(size):
        numbers = np.array([rng.gauss(0, 2) for _ in range(size)], NUMPY[type])
        if rng.random() < 0.5:
            far = [87.0, -87.5, 100.0, -104.0, 709.0, -740.0, values.array(rng, type, (1,))[0]]
            numbers[rng.randrange(size)] = rng.choice(far)
        return Data(numbers)

    return {"a": data(rng.choice([1, 5, 19])), "b": data(rng.choice([99, 112, 131]))}
