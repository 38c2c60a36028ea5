"""Kernels that shuffle a matrix's rows, and then factor it in ways that give whole numbers back."""

import random

import numpy as np

from fuzz.case import Case, Data
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import NUMPY, Invalid

# Each leaves a vector of whole numbers in `w`, but for rounding errors. `p` is positive definite.
_ROUND_TRIPS = [
    ["w = tack.linalg.solve(p, p @ v)"],
    ["w = tack.linalg.inverse(p) @ (p @ v)"],
    ["w = p.inverse() @ (p @ v)"],
    ["l = tack.linalg.cholesky(p)", "w = l @ (l.transpose() @ v)"],
    ["q, r = tack.linalg.qr(m)", "w = q @ (r @ v)"],
    ["e, q = tack.linalg.eigh(m + m.transpose())", "w = q @ (e * (q.transpose() @ v))"],
]
_SMALL_ROUND_TRIPS = [
    ["w = v * tack.linalg.determinant(m)"],
    ["q, s, r = tack.linalg.svd(m)", "w = q @ tack.linalg.diag(s) @ r.transpose() @ v"],
    ["q, s, r = tack.linalg.svd(m)", "w = v * s.dot(s)"],
    ["r, s = tack.linalg.polar(m)", "w = r @ (s @ v)"],
]


def generate(seed):
    rng = random.Random(f"linalg {seed}")
    while True:
        type, n = rng.choice(["f32", "f32", "f64"]), rng.choice([2, 2, 3, 3, 3, 4, 5])
        case = Case(_kernel(rng, n), (_call(rng, NUMPY[type], n),))
        try:
            return case, predict(case)
        except Invalid:
            continue


def _call(rng, real, n):
    numbers, count = np.random.default_rng(rng.getrandbits(32)), rng.choice([1, 5, 18])
    picks = numbers.integers(-n, n, (count, 2), np.int32)
    if rng.random() < 0.1:
        picks[rng.randrange(count), 0] = rng.choice([n, -n - 1])
    a = numbers.integers(-2, 3, (count, n + 1, n)).astype(real)
    return {"a": Data(a), "picks": Data(picks), "out": Data(np.zeros((count, 2, n), real))}


def _kernel(rng, n):
    def index():
        return rng.choice(["j", "k", str(rng.randrange(-n, n))])

    def change():
        return rng.choice(
            [f"m[{index()}] = m[{index()}]", f"m[{index()}] = v", f"m[{index()}] = v[{index()}]",
             f"m[{index()}] -= m[{index()}]", f"m[{index()}][{index()}] = v.x",
             f"m[{index()}].y += m[{index()}][{index()}]", "m = m.transpose()"]
        )  # fmt: skip

    rows = ", ".join(f"a[i, {row}]" for row in range(n))
    lines = [f"m = [{rows}]", f"v = a[i, {n}] + 0", "j = picks[i, 0]", "k = picks[i, 1]"]
    for _ in range(rng.randint(1, 3)):
        lines += ["if v.y > 0:", f"    {change()}"] if rng.random() < 0.3 else [change()]
    lines += [f"out[i, 0] = m[{index()}]", "p = m @ m.transpose() + tack.linalg.diag(v * v + 9)"]
    trip = rng.choice(_ROUND_TRIPS + _SMALL_ROUND_TRIPS * (n < 4))
    trip = [*trip, "out[i, 1] = floor(w + 0.5)"]
    header = rng.choice([None, None, "if j != k:", "for turn in range(k):"])
    lines += [header, *[f"    {line}" for line in trip]] if header else trip
    body = "".join(f"        {line}\n" for line in lines)
    return (
        "import math\nimport tack\n\n@tack.kernel\ndef main(a, picks, out):\n"
        f"    for i in range(len(a)):\n{body}"
    )
