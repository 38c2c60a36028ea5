"""Kernels whose inner loops walk along rows and carry locals, and triangular nests in order.

They reach the CPU's tiles, folds, chains, searches and head starts, or just miss one of them.
"""

import random

import numpy as np

from fuzz.case import Alias, Case, Data
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import FLOATS, NUMPY, Invalid
from fuzz.writing import values
from fuzz.writing.striding import with_views

_SHAPES = [(3, 0), (19, 5), (2, 12), (17, 16), (9, 17), (18, 33), (5, 47), (3, 70), (2, 135)]
_TYPES = ["f32"] * 4 + ["f64", "f64", "i32", "i32", "u8", "i16", "i64"]
_BOUNDS = ["n"] * 6 + ["1, n", "n - 1, -1, -1", "0, n, 2", "n - 1, 0, -3", "i, n", "i % 5, n - i"]
_POLYNOMIAL = "((((({0} * 0.5 + 1) * {0} - 2) * 0.25 + {0}) * {0} + 3) * 0.125 - {0}) * {0} / 3"


def generate(seed):
    rng = random.Random(f"rows {seed}")
    while True:
        is_triangular = rng.random() < 0.2
        type = rng.choice(["f32", "f64"] if is_triangular else _TYPES)
        lines = _triangular(rng) if is_triangular else _rows(rng, type)
        body = "".join(f"    {line}\n" for line in ["n = a.shape[1]", *lines])
        source = f"import math\nimport tack\n\n@tack.kernel\ndef main(a, b, x, out):\n{body}"
        shapes = [(rng.randint(17, 21),) * 2] if is_triangular else rng.sample(_SHAPES, 2)
        case = Case(source, with_views(rng, [_call(rng, type, shape) for shape in shapes]))
        try:
            return case, predict(case)
        except Invalid:
            continue


def _call(rng, type, shape):
    style = rng.choice(["any", "ties", "smooth", "smooth"])

    def data(*shape):
        numbers = np.random.default_rng(rng.getrandbits(32))
        if type not in FLOATS or style == "any":
            return Data(values.array(rng, type, shape))
        if style == "ties":  # Only the order tells which zero is the extreme, and where it is.
            choices = [0.0, -0.0, np.nan, rng.choice([-1.0, 1.0])]
            return Data(numbers.choice(choices, shape).astype(NUMPY[type]))
        return Data(numbers.normal(0, 1, shape).astype(NUMPY[type]))

    b = Alias("a", 0, shape) if rng.random() < 0.1 else data(*shape)
    out = Data(np.ones((shape[0], 6), NUMPY[type if type in FLOATS else "i64"]))
    return {"a": data(*shape), "b": b, "x": data(shape[1]), "out": out}


def _indented(lines):
    return [f"    {line}" for line in lines]


def _rows(rng, type):
    lines = []
    for k in range(rng.randint(1, 2)):
        start = rng.choice(["out[i, 5]", "out[i, 5]", "out[i, 5] * 0", "(a[i, 0] if n else 0)"])
        rounds = [line for _ in range(rng.choice([1, 1, 1, 2])) for line in _step(rng, type, k)]
        bounds = "n + i % 2" if rng.random() < 0.04 else rng.choice(_BOUNDS)
        lines += [f"r{k} = {start}", f"p{k} = -1", f"for j in range({bounds}):", *_indented(rounds)]
        lines += [f"out[i, {2 * k}] = r{k}", f"out[i, {2 * k + 1}] = p{k}"]
    return ["for i in range(len(a)):", *_indented(lines)]


def _step(rng, type, k):
    r, p, own = f"r{k}", f"p{k}", "a[i, j]"
    term = rng.choice(
        [own, own, own, f"{own} * x[j]", f"{own} - b[i, n - 1 - j]", f"a[i, j // 2] + {own}",
         f"{own} + a[i, min(j + 1, n - 1)]", f"x[int(abs(float({own}))) % n]"]
    )  # fmt: skip
    costly = _POLYNOMIAL.format(own) if type in FLOATS else term
    order, extreme = rng.choice(["<", "<=", ">", ">="]), rng.choice(["min", "max"])
    lines = rng.choice(
        [
            [f"{r} {rng.choice('+-')}= {term}"],
            [f"{r} += {costly}"],
            [f"t = {costly}", f"{r} += t", f"b[i, j] = {rng.choice(['t', r])}"],
            [f"{r} = {extreme}({r}, {term})"],
            [f"{r} = {extreme}({term}, {r})"],
            [f"{r} = {r} if {r} {order} {own} else {own}"],
            [f"if {own} {order} {r}:", f"    {r} = {own}", f"    {p} = j"],
            [f"if {own} {order} {r}:", f"    {r} = {own}", f"    {p} += 1"],
            [f"{p} {rng.choice('+-^|&')}= j * ({term} > 0) + 3"],
            [f"if {own} > 0:", f"    {p} += b[i, j] > 0", "else:", f"    {p} -= x[j] < 1"],
            ["if j < n - 1:", f"    {p} += ({own} > 0) != (a[i, j + 1] > 0)"],
            [f"{p} = ({p} * 3 + j) % 101"],
            [f"if {term} > 2:", f"    {p} = j", "    break"],
            [f"out[i, 4] += {term}"],
            [f"out[i, 4] = {extreme}(out[i, 4], {term})"],
            [f"{r} += {own}", f"{rng.choice('ab')}[i, j] = {r}"],
            ["b[i, j] += b[i, max(j - 1, 0)]", f"{p} += 1"],
        ]
    )
    guard = rng.choice([None] * 6 + ["x[j] > 0", f"{own} != 0", "j % 3"])
    if guard is None:
        return lines
    if rng.random() < 0.3:
        return [f"if {guard}:", "    continue", *lines]
    return [f"if {guard}:", *_indented(lines)]


def _triangular(rng):
    """Some of these need a store of the round just before at the start of their sum."""
    bounds = rng.choice(["j", "j", "j", "i", "n", "j + 1, n", "j - 1, -1, -1", "j + 2"])
    term = rng.choice(["a[i, k] * a[j, k]", "a[i, k] * a[k, j]", "b[j, k] * x[k]", "a[j, k]"])
    target = rng.choice(["a[i, j]", "a[i, j]", "a[j, i]", "x[j]", "a[i, n - 1 - j]"])
    start = rng.choice([target, target, "x[max(j - 1, 0)]", "0.5", "last"])
    sum = [f"s = {start}", f"for k in range({bounds}):", f"    s -= {term}"]
    rounds = [*sum, f"{target} = s * 0.125", "last = s"]
    nest = ["last = x[0]", f"for j in range({rng.choice(['n', 'i + 1'])}):", *_indented(rounds)]
    rows = ["for i in range(n - 2, n):", *_indented([*nest, "out[i, 0] = last"])]
    return ["for _ in range(1):", *_indented(rows)]
