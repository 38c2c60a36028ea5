"""Nests whose rows and columns share operands, in each spelling, and some that only seem to."""

import random

import numpy as np

from fuzz.case import Alias, Case, Data
from fuzz.oracle.machine import predict_call
from fuzz.oracle.scalars import FLOATS, NUMPY, Invalid
from fuzz.writing import values
from fuzz.writing.striding import with_views

# Rows, columns and rounds. Only the large ones fill enough of a GPU's tile.
_BLOCKED = [(4, 8, 8), (7, 9, 17), (13, 8, 19), (4, 17, 33), (4, 66, 16), (5, 8, 67)]
_PLAIN = [(3, 9, 17), (5, 7, 16), (4, 8, 7), (0, 9, 17), (5, 0, 17), (5, 9, 0), (1, 1, 1)]
_LARGE = [(30, 31, 9), (29, 31, 17), (23, 20, 33), (4, 8, 549)]
_SQUARE = (16, 16, 16)
_MAX_ROUNDS = 40_000
_TYPES = ["f32"] * 4 + ["f64", "f64", "i32", "i64", "u8", "i16"]

_STEPS = [
    *[["{t} += {x} * {y}"]] * 4,
    ["{t} = min({t}, {x} + {y})"],
    ["if {x} - {y} > {t}:", "    {t} = {x} - {y}"],
    ["{t} += abs({x} - {y}) * w[k]"],
    ["{t} += ({x} - w[0]) * ({y} + v[j])"],
    ["{t} += ({x} > 0) != ({y} > 1)"],
    ["{t} = {t} * {x} - {y}"],
    ["if k <= i + j:", "    {t} += {x} * {y}"],
    ["if {x} > {y}:", "    {t} += {x} // {y}"],
    ["if {x} > 0:", "    {t} += {x} * {y}"],
    ["{t} += {x} * {y} + w[(i + j + k) % p]"],
]
_ENDS = ["{t}", "{t}", "max({t} + v[j], 0)", "{t} * 2 + {c}", "{t} if i != j else 1"]


def generate(seed):
    rng = random.Random(f"products {seed}")
    while True:
        writer = _Writer(rng)
        shapes = [rng.choice(_LARGE if rng.random() < 0.3 else _BLOCKED), rng.choice(_PLAIN)]
        calls = [writer.call(*shape) for shape in rng.sample(shapes, 2)]
        if writer.may_work_in_place and rng.random() < 0.4:
            calls.append(writer.call(*_SQUARE) | {"c": Alias("a")})
        calls = with_views(rng, calls)
        case = Case(writer.source, calls, is_hot=rng.random() < 0.2)
        try:
            return case, [predict_call(case.source, x, max_rounds=_MAX_ROUNDS) for x in calls]
        except Invalid:
            continue


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Writer:
    def __init__(self, rng):
        self._rng, self._type = rng, rng.choice(_TYPES)
        self._is_flat = rng.random() < 0.25
        self._transposed = {name: rng.random() < 0.3 for name in "abc"}
        self._gathers = rng.random() < 0.25
        self._x = self._element("a", "rows[i]" if self._gathers else "i", "k", "m", "p")
        self._y = self._element("b", "k", "j", "p", "n")
        self._c = self._element("c", "i", "j", "m", "n")
        self._first = rng.choice([""] * 5 + ["1, "])
        spelling = rng.choice([self._grid, self._flat_grid, self._rows, self._ijk, self._ikj])
        stays_in_its_row = not (self._gathers or self._transposed["a"] or self._transposed["c"])
        self.may_work_in_place = stays_in_its_row and spelling not in (self._grid, self._flat_grid)
        body = "\n".join(_indented(spelling()))
        self.source = (
            f"import tack\n\n@tack.kernel\ndef main(a, b, c, v, w, rows, m, n, p):\n{body}\n"
        )

    def call(self, m, n, p):
        rng, rows = self._rng, list(range(m))
        rng.shuffle(rows)
        if m and rng.random() < 0.3:
            rows[rng.randrange(m)] = m
        arrays = {"a": (m, p), "b": (p, n), "c": (m, n), "v": (n,), "w": (p + 1,)}
        call = {name: self._data(name, shape) for name, shape in arrays.items()}
        return call | {"rows": Data(np.array(rows, np.int32)), "m": m, "n": n, "p": p}

    def _data(self, name, shape):
        rng, type = self._rng, self._type
        shape = shape[::-1] if self._transposed.get(name) else shape
        if type in FLOATS and rng.random() < 0.9:  # The order of a sum then shows in its last bits.
            numbers = np.random.default_rng(rng.getrandbits(32)).normal(0, 1, shape)
        else:
            numbers = values.array(rng, type, shape)
        return Data(numbers.astype(NUMPY[type]).reshape(-1 if self._is_flat else shape))

    def _element(self, name, row, column, height, width):
        if self._transposed[name]:
            row, column, width = column, row, height
        return (
            f"{name}[{row} * {width} + {column}]" if self._is_flat else f"{name}[{row}, {column}]"
        )

    def _over(self, index, count, body):
        return [f"for {index} in range({self._first}{count}):", *_indented(body)]

    def _step(self, total):
        return [line.format(t=total, x=self._x, y=self._y) for line in self._rng.choice(_STEPS)]

    def _in_locals(self):
        rng, x, y, end = self._rng, self._x, self._y, self._rng.choice(_ENDS)
        start, kind = rng.choice(["0", "v[j]", self._c]), rng.random()
        if kind < 0.3:
            fold = rng.choice(["sum(({}), start={})"] * 3 + ["max(({}), default={})"])
            lines = ["t = " + fold.format(f"{x} * {y} for k in range(p)", start)]
        elif kind < 0.5:
            steps = self._over("k", "p", self._step("t") + self._step("u"))
            lines = [f"t = {start}", "u = v[j]", *steps, "t = t - u"]
        else:
            lines = [f"t = {start}", *self._over("k", "p", self._step("t"))]
        return [*lines, f"{self._c} = {end.format(t='t', c=self._c)}"]

    def _grid(self):
        axes = self._rng.choice(["i, j in tack.ndindex(m, n)", "j, i in tack.ndindex(n, m)"])
        return [f"for {axes}:", *_indented(self._in_locals())]

    def _flat_grid(self):
        count = self._rng.choice(["m * n"] * 4 + ["m * n - 1"])
        column = self._rng.choice(["e % n", "e - i * n"])
        body = ["i = e // n", f"j = {column}", *self._in_locals()]
        return [f"for e in range({count}):", *_indented(body)]

    def _rows(self):
        body = self._in_locals()
        if self._rng.random() < 0.2:  # One column then depends on the one before.
            body.append(f"{self._c} += {self._element('c', 'i', 'max(j - 1, 0)', 'm', 'n')}")
        return self._over("i", "m", self._over("j", "n", body))

    def _ijk(self):
        start = [f"{self._c} = v[j]"] * self._rng.randint(0, 1)
        rounds = self._over("k", "p", self._step(self._c))
        return self._over("i", "m", self._over("j", "n", start + rounds))

    def _ikj(self):
        rng, c, body = self._rng, self._c, []
        if rng.random() < 0.4:
            body += self._over("j", rng.choice(["n", "n", "n - 1"]), [f"{c} = 0"])
        shared = [f"x = {self._x}"]
        self._x = rng.choice(["x", self._x])
        body += self._over("k", "p", shared + self._over("j", "n", self._step(c)))
        if rng.random() < 0.3:
            body += self._over("j", "n", [f"{c} = {rng.choice(_ENDS).format(t=c, c=c)}"])
        return self._over("i", "m", body)
