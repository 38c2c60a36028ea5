"""Kernels that fold the rows of an array with generators, at lengths around a run and a block."""

import itertools
import random

import numpy as np

from fuzz.case import Case, Data
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import FLOATS, NUMPY, Invalid
from fuzz.writing import values
from fuzz.writing.striding import with_views

_SHAPES = [(3, 0), (19, 5), (9, 31), (17, 32), (5, 33), (18, 70), (3, 131), (2, 512), (2, 549)]
_TYPES = ["f32"] * 4 + ["f64", "f64", "i32", "u8", "i64"]


def generate(seed):
    rng = random.Random(f"generators {seed}")
    while True:
        type, writer = rng.choice(_TYPES), _Writer(rng)
        source = writer.kernel(type)
        calls = [_call(rng, type, shape) for shape in rng.sample(_SHAPES, 2)]
        case = Case(source, with_views(rng, calls))
        try:
            return case, predict(case)
        except Invalid:  # Mostly, nested generators that run too long.
            continue


def _call(rng, type, shape):
    def data(*shape):
        if type not in FLOATS or rng.random() < 0.2:
            return Data(values.array(rng, type, shape))
        # With no NaN or infinity among them, the order of a sum shows in its last bits.
        numbers = np.random.default_rng(rng.getrandbits(32)).normal(0, 3, shape)
        return Data(numbers.astype(NUMPY[type]))

    out = Data(np.zeros((shape[0], 4), NUMPY[type if type in FLOATS else "i64"]))
    return {"a": data(*shape), "x": data(shape[1]), "out": out}


class _Writer:
    def __init__(self, rng):
        self._rng, self._numbers, self._known = rng, itertools.count(), ["2"]

    def kernel(self, type):
        rng, lines = self._rng, ["n = a.shape[1]"]
        if rng.random() < 0.25:  # The oracle has no segments, so their order must not matter.
            names = ["min", "max", "any", "all", *["sum"] * (type not in FLOATS)]
            lines.append(f"outer = {self._fold(rng.choice(names), '0', 1)}")
            self._known.append("outer")
        lines.append("for i in range(len(a)):")
        for k in range(rng.randint(1, 3)):
            fold = self._fold(rng.choice(["sum"] * 5 + ["min", "max", "any", "all"]), "i", 1)
            if rng.random() < 0.15:
                fold = f"{fold} if i % 3 else a[i, 0]"
            lines += [f"    r{k} = {fold}", f"    out[i, {k}] = r{k}"]
            self._known.append(f"r{k}")
        if rng.random() < 0.3:
            lines += ["    for c in range(n):", f"        a[i, c] = {self._term('i', 'c', 0)}"]
        body = "".join(f"    {line}\n" for line in lines)
        return f"import math\nimport tack\n\n@tack.kernel\ndef main(a, x, out):\n{body}"

    def _fold(self, name, row, depth):
        rng, j = self._rng, f"j{next(self._numbers)}"
        bounds = ["n"] * 8 + [
            "1, n",
            "n - 1, -1, -1",
            "0, n, 2",
            f"{row}, n",
            "min(n, 33)",
            "n + 1",
        ]
        clauses = f"for {j} in range({rng.choice(bounds)})"
        if rng.random() < 0.15:
            clauses = rng.choice(
                [f"for {j}r in range(2) {clauses}", f"for {j}r, {j} in tack.ndindex(2, n)"]
            )
        if rng.random() < 0.25:
            clauses += rng.choice([f" if x[{j}] > 0", f" if {j} % 3 != {row} % 4"])
        term = self._term(row, j, depth)
        if name in ("any", "all"):
            return f"{name}({term} {'>' if name == 'any' else '<'} 6 {clauses})"
        if name == "sum" and rng.random() < 0.1:
            return f"sum([{term}, x[{j}]] {clauses}).sum()"
        option = "start" if name == "sum" else "default"
        if rng.random() < (0.2 if name == "sum" else 0.7):
            return f"{name}(({term} {clauses}), {option}={rng.choice(self._known)})"
        return f"{name}({term} {clauses})"

    def _term(self, row, j, depth):
        rng, own, known = self._rng, f"a[{row}, {j}]", self._rng.choice(self._known)
        if depth and rng.random() < 0.1:
            k = f"j{next(self._numbers)}"
            return f"sum({own} * x[{k}] for {k} in range(min(n, {rng.choice([3, 34])})))"
        return rng.choice(
            [own, own, f"{own} * x[{j}]", f"abs({own} - {known})", f"({own} - {known}) * {own}",
             f"({own} if x[{j}] > 1 else x[{j}])", f"x[{j}] + {known}", f"({own} > x[{j}])"]
        )  # fmt: skip
