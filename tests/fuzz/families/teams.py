"""Loops along rows that a GPU's teams share: folds, chains in order, and some that they may not."""

import itertools
import random

import numpy as np

from fuzz.case import Alias, Case, Data
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import FLOATS, NUMPY, Invalid
from fuzz.writing import values
from fuzz.writing.striding import with_views

# Around the ends of a run, of a stretch, of a block and of a tile, and around a workgroup's rows.
_SHAPES = [(1, 1057), (2, 545), (1, 513), (3, 257), (2, 256), (9, 70), (10, 65), (8, 64), (3, 63)]
_SHAPES += [(2, 0), (0, 70)]


def generate(seed):
    rng = random.Random(f"teams {seed}")
    while True:
        type = rng.choice(["f32"] * 5 + ["f64", "f64", "i32", "i32", "i64", "u8", "i16"])
        writer = _Writer(rng, type)
        source = writer.kernel()
        calls = tuple(_call(rng, type, shape, writer.is_flat) for shape in rng.sample(_SHAPES, 2))
        case = Case(source, with_views(rng, calls), is_hot=rng.random() < 0.25)
        try:
            return case, predict(case)
        except Invalid:  # It has too many rounds for the oracle.
            continue


def _call(rng, type, shape, is_flat):
    def array(*shape):
        if rng.random() < 0.3:  # Ties, also between the two zeros.
            choices = [0.0, -0.0, -1.0, np.nan] if type in FLOATS else [0, 1, 2]
            return np.array(rng.choices(choices, k=np.prod(shape)), NUMPY[type]).reshape(shape)
        if type in FLOATS and rng.random() < 0.8:  # The order of a sum shows in its last bits.
            numbers = np.random.default_rng(rng.getrandbits(32)).normal(0, 3, shape)
            return numbers.astype(NUMPY[type])
        return values.array(rng, type, shape)

    rows, n = shape
    shape = (rows * n,) if is_flat else shape
    picks = np.array([rng.randrange(n) for _ in range(n)], np.int32)
    if n and rng.random() < 0.2:
        picks[rng.randrange(n)] = n
    b = Alias("a", 0, shape) if rng.random() < 0.15 else Data(array(*shape))
    arrays = {"a": Data(array(*shape)), "b": b, "x": Data(array(n)), "picks": Data(picks)}
    return {**arrays, "out": Data(array(rows, 8)), "n": n}


class _Writer:
    def __init__(self, rng, type):
        self._rng, self._type, self._numbers = rng, type, itertools.count()
        self.is_flat = rng.random() < 0.2
        self._known = [f"tack.{type}(1)", "out[i, 7]"]

    def kernel(self):
        rng, lines = self._rng, []
        for _ in range(rng.choice([1, 1, 2, 2, 3])):
            lines += self._around(*self._loop())
        header = rng.choice(["i in range(len(out))"] * 4 + ["i, z in tack.ndindex(len(out), 1)"])
        body = "".join(f"        {line}\n" for line in lines)
        start = "import tack\n\n@tack.kernel\ndef main(a, b, x, picks, out, n):\n"
        return f"{start}    for {header}:\n{body}"

    def _at(self, array, column="j"):
        return f"{array}[i * n + {column}]" if self.is_flat else f"{array}[i, {column}]"

    def _term(self):
        rng, a, known = self._rng, self._at("a"), self._rng.choice(self._known)
        forms = [a, a, a, self._at("b"), f"{a} * x[j]", f"({a} - {known})", f"abs({a})"]
        forms += [f"({a} if x[j] > 0 else {known})", f"({a} + x[picks[j]])"]
        return rng.choice(forms + [f"({a} / {known})"] * (self._type in FLOATS))

    def _around(self, starts, loop, results):
        rng, indented = self._rng, [f"    {line}" for line in loop]
        loop = rng.choice(
            [loop] * 6
            + [["if i % 3 != 1:", *indented], ["if out[i, 6] > 0:", "    continue", *loop]]
            + [["for turn in range(min(n, 2)):", *indented]]
        )
        self._known += results[:1]
        stores = [f"out[i, {next(self._numbers) % 6}] = {result}" for result in results]
        return [*starts, *loop, *stores]

    def _loop(self):
        """The lines that start its locals, its own, and the values that it leaves."""
        rng, t, u, number = self._rng, self._term(), self._term(), next(self._numbers)
        s, k, b, element = f"s{number}", f"k{number}", self._at("b"), f"out[i, {number % 6}]"
        bounds = rng.choice(["n"] * 7 + ["1, n", "n - 1, -1, -1", "0, n, 2", "i, n", "n - n // 9"])
        test, extremum = rng.choice(["<", "<=", ">", ">="]), rng.choice(["min", "max"])
        if rng.random() < 0.2:
            fold = rng.choice([f"sum({t} for j in range({bounds}))"] * 3 + [
                f"sum({t} for j in range({bounds}) if {u} > 0)",
                f"{extremum}(({t} for j in range({bounds})), default={self._known[0]})",
                f"{rng.choice(['any', 'all'])}({t} {test} 3 for j in range({bounds}))",
            ])  # fmt: skip
            return [], [f"{s} = {fold}"], [s]
        bodies = [
            [f"{s} += {t}"],
            [f"{s} -= {t}", f"{k} += {u} > 0"],
            [f"if {u} > 0:", f"    {k} += 1", f"    {s} += {t}"],
            [f"{k} ^= j if {t} > 1 else 3"],
            [f"{s} = {extremum}({s}, {t})"],
            [f"{s} = {extremum}({t}, {s})"],
            [f"if {u} > 0:", f"    {s} = {extremum}({s}, {t})"],
            [f"if {t} {test} {s}:", f"    {s} = {t}", f"    {k} = j"],
            [f"if x[j] > 0 and {s} {test} {t}:", f"    {s}, {k} = {t}, j"],
            [f"if not {t} {test} {s}:", f"    {s}, {k} = {t}, j"],
            [f"if {t} {test} {s}:", f"    {s}, {k} = {u}, j"],
            [f"if {t} > 1:", f"    {k} = j"],
            [f"{b} = {t}"],
            [f"if {u} > 0:", f"    {b} = {t}"],
            [f"{b} = {t}", f"{s} += {b}"],
            [f"{s} += {t}", f"{b} = {s}"],
            [f"{b} = {s} - {u}", f"{s} = {t}"],
            [f"if {s} > 2:", f"    {s} -= {u}", "else:", f"    {s} += {t}", f"    {b} = {s}"],
            [f"{element} = {element} + {t}"],
            [f"{element} = {extremum}({element}, {t})"],
            [f"if {u} > 1:", "    continue", f"{s} += {t}"],
            [f"if {s} > 9:", "    break", f"{s} += {t}"],
            [f"if {t} {test} 3:", f"    {k} = j", "    break"],
            ["for c in range(min(n, 2)):", f"    {s} += {t} - x[c]"],
        ]
        body = rng.choice(bodies)
        if rng.random() < 0.15:
            body = body + rng.choice(bodies)
        if rng.random() < 0.1:
            back = rng.choice([1, 1, 1, 2])
            bounds, body = f"{back}, n", [f"{b} = {self._at('b', f'j - {back}')} + {t}"]
        starts = [f"{s} = {rng.choice(self._known)}", f"{k} = {rng.choice([0, -1])}"]
        return starts, [f"for j in range({bounds}):", *(f"    {line}" for line in body)], [s, k]
