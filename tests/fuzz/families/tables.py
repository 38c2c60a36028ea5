"""Kernels that go through short arrays of offsets and weights, which later calls change."""

import random

import numpy as np

from fuzz.case import Alias, Case, Data
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import FLOATS, NUMPY, Invalid
from fuzz.writing import values
from fuzz.writing.striding import with_views

_TYPES = ["f32"] * 3 + ["f64", "i32", "i32", "i64"]
_WEIGHTS = [0, 1, 1, -1, 2], [0.0, -0.0, 1.0, 0.25, 0.25, -0.25, np.inf]


def generate(seed):
    rng = random.Random(f"tables {seed}")
    while True:
        count, type = rng.choice([3, 4, 5, 9, 12]), rng.choice(_TYPES)
        source = _kernel(rng, count, is_float=type in FLOATS)
        first = _first_call(rng, count, type)
        calls = first, *(_changed(rng, first) for _ in range(3)), first
        case = Case(source, with_views(rng, calls), is_hot=rng.random() < 0.3)
        try:
            return case, predict(case)
        except Invalid:
            continue


def _kernel(rng, count, *, is_float):
    rounds = rng.choice([str(count)] * 2 + ["len(w)", "d.shape[0]", "q"])
    k = rng.choice(["k"] * 4 + ["turn[k]", f"{count - 1} - k"])
    head = rng.choice(
        [["for cell in range(nx * ny):", "    x, y = cell % nx, cell // nx"],
         ["for y, x in tack.ndindex(ny, nx):", "    cell = y * nx + x"]]
    )  # fmt: skip
    place = rng.choice(
        ["(x + nx + d[{k}, 0]) % nx, (y + ny - d[{k}, 1]) % ny"] * 3
        + ["(x + d[{k}, 0]) % nx, (y + d[{k}, 1]) % ny",
           "min(max(x + d[{k}, 0], 0), nx - 1), min(max(y + d[{k}, 1], 0), ny - 1)",
           "x + d[{k}, 0], y + d[{k}, 1]"]
    ).format(k=k)  # fmt: skip
    term = rng.choice(["w[k] * a[v * nx + u]", "a[v * nx + u] * d[k, 0] - w[turn[k]]"])
    step = rng.choice(
        [f"total += {term}"] * 4 + [f"total = max(total, {term})", "out[v * nx + u] += d[k, 1]"]
    )
    step = f"if 0 <= u < nx and 0 <= v < ny: {step}" if rng.random() < 0.4 else step
    lines = ["total = a[cell]", f"for k in range({rounds}):", f"    u, v = {place}", f"    {step}"]
    if rng.random() < 0.2:
        lines += ["    if d[k, 0] == d[k, 1] and total > 3: break"]
    if rng.random() < 0.2:  # An entry that only the iteration can choose.
        lines += [f"total += w[cell % {count}]"]
    lines += [] if "out[" in step else ["out[cell] = total"]
    lines = [*head, *(f"    {line}" for line in lines)]
    if rng.random() < 0.15:
        lines += ["for i in range(nx):", "    out[i] += w[1]"]
    if rng.random() < 0.1:  # Then it is no table.
        lines += [f"w[0] = {'0.5' if is_float else '3'}"]
    body = "".join(f"    {line}\n" for line in lines)
    return f"import tack\n\n@tack.kernel\ndef main(a, out, d, w, turn, nx, ny, q):\n{body}"


def _first_call(rng, count, type):
    nx, ny = rng.choice([1, 2, 5, 17, 37]), rng.choice([1, 3, 4, 8])
    offsets = [[rng.choice([-1, 0, 1] * 4 + [2, -5]) for _ in "xy"] for _ in range(count)]
    pair = rng.sample(_WEIGHTS[type in FLOATS], 2)
    return {
        "a": Data(values.array(rng, type, (nx * ny,))),
        "out": Data(np.zeros(nx * ny, NUMPY[type])),
        "d": Data(np.array(offsets, rng.choice(["i4", "i4", "i1", "i8"]))),
        "w": Data(np.array([rng.choice(pair) for _ in range(count)], NUMPY[type])),
        "turn": Data(np.array(rng.sample(range(count), count), np.int32)),
        **{"nx": nx, "ny": ny, "q": count},
    }


def _changed(rng, call):
    kind = rng.choices(["entry", "length", "scalar", "alias"], [6, 1, 2, 1])[0]
    if kind == "alias":
        return call | {rng.choice("aw"): Alias("out")}
    if kind == "scalar":
        name = rng.choice(["nx", "ny", "q"])
        return call | {name: call[name] + rng.choice([-1, -1, 1])}
    name = rng.choice(["d", "w", "turn"])
    table = call[name].values.copy()
    if kind == "length":
        return call | {name: Data(rng.choice([table[:-1], np.concatenate([table, table[:1]])]))}
    position = rng.randrange(table.size)
    table.flat[position] = -table.flat[position] if name == "w" else rng.randint(-1, 2)
    return call | {name: Data(table)}
