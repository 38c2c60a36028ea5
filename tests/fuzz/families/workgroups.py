"""Kernels whose iterations meet at barriers, inside uniform loops and branches.

The general oracle runs one iteration at a time, and so has no barriers. Here each statement is
written twice: as source, and as a function that takes a whole workgroup through it with NumPy.
"""

import itertools
import random
from types import SimpleNamespace

import numpy as np

from fuzz.case import Case, Data
from fuzz.oracle.ledger import Ledger
from fuzz.oracle.machine import Outcome

_GROUP = 256
_LANES = np.arange(_GROUP, dtype=np.int32)
_SHAPES = [(1, 256), (2, 256), (16, 16), (128, 4), (256, 3), (32, 24), (2, 384), (4, 64), (0, 5)]
_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "^": np.bitwise_xor}
_HEAD = """\
import tack


@tack.func
def passed(tile, value, shift):
    tile[tack.thread_id()] = value
    tack.barrier()
    value = tile[(tack.thread_id() + shift) & 255]
    tack.barrier()
    return value


@tack.kernel
def main(x, out, counts, n) -> int:
    total = 0
"""


class _Break(Exception):
    pass


class _Continue(Exception):
    pass


def generate(seed):
    rng = random.Random(f"workgroups {seed}")
    shapes = rng.sample(_SHAPES, 2)
    loops = [
        ["for r, c in tack.ndindex(x.shape):", "    i = r * x.shape[1] + c"],
        ["for i in range(x.size):"],
    ]
    if is_constant := rng.random() < 0.3:
        (rows, columns), shapes = shapes[0], shapes[:1]
        loops = [[f"for r, c in tack.ndindex({rows}, {columns}):", f"    i = r * {columns} + c"]]
    lines, run = _Writer(rng).body(rng.randint(3, 7), 2, is_uniform=True, in_loop=False)
    start = ["t = tack.shared(tack.i32, 256)", "p = tack.local_array(tack.i32, 4)"]
    start += ["lane = tack.thread_id()", "a, b, u = x.flat[i], tack.i32(i), tack.i32(n)"]
    end = ["if a & 3 == 0:", "    continue", "u += 1", "out.flat[i] = a ^ b ^ u ^ p[b & 3]"]
    lines = [*rng.choice(loops), *_indented([*start, *lines, *end]), "return total"]
    calls = tuple(_call(rng, shape) for shape in shapes * (1 + is_constant))
    case = Case(_HEAD + "\n".join(_indented(lines)) + "\n", calls, is_hot=rng.random() < 0.25)
    return case, [_outcome(call, run) for call in calls]


def _call(rng, shape):
    x = np.random.default_rng(rng.getrandbits(32)).integers(-999, 999, shape, np.int32)
    arrays = {"x": x, "out": np.zeros_like(x), "counts": np.zeros(8, np.int32)}
    return {**{name: Data(each) for name, each in arrays.items()}, "n": rng.randrange(4)}


def _outcome(call, run):
    arrays = {name: call[name].values.copy() for name in ("x", "out", "counts")}
    x, out, total = arrays["x"].reshape(-1), arrays["out"].reshape(-1), 0
    for first in range(0, x.size, _GROUP):
        i = first + _LANES
        s = SimpleNamespace(a=x[i], b=i, lane=_LANES, u=call["n"], n=call["n"], total=0)
        s.p, s.counts = np.zeros((_GROUP, 4), np.int32), arrays["counts"]
        run(s, np.ones(_GROUP, bool))
        out[i] = np.where(s.a & 3 == 0, 0, s.a ^ s.b ^ (s.u + 1) ^ s.p[_LANES, s.b & 3])
        total += s.total
    return Outcome(arrays, total, Ledger(), is_exact=True)


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Writer:
    """Each method gives source, and a function of a group's state and of the lanes that are on."""

    def __init__(self, rng):
        self._rng, self._numbers = rng, itertools.count()

    def body(self, length, depth, *, is_uniform, in_loop):
        simple = [self._assign, self._assign, self._local, self._add_up]
        if is_uniform:
            simple += [self._exchange, self._exchange, self._tally, self._reduce, self._step]
            simple += [self._leave] * in_loop
        parts = []
        for _ in range(length):
            if depth and self._rng.random() < 0.4:
                compound = self._rng.choice([self._branch, self._loop])
                parts.append(compound(depth - 1, is_uniform and self._rng.random() < 0.7, in_loop))
            else:
                parts.append(self._rng.choice(simple)())
        return [line for lines, _ in parts for line in lines], lambda *x: [f(*x) for _, f in parts]

    def _value(self, depth=2):
        rng = self._rng
        if not depth or rng.random() < 0.25:
            name = rng.choice(["a", "a", "b", "b", "lane", "u"])
            return name, lambda s: np.zeros(_GROUP, np.int32) + getattr(s, name)
        symbol = rng.choice(list(_OPERATORS))
        (left, f), (right, g) = self._value(depth - 1), self._value(depth - 1)
        return f"({left} {symbol} {right})", lambda s: _OPERATORS[symbol](f(s), g(s))

    def _set(self, lines, compute):
        name = self._rng.choice("ab")

        def run(s, on):
            setattr(s, name, np.where(on, compute(s), getattr(s, name)).astype(np.int32))

        return [line.replace("@", name) for line in lines], run

    def _assign(self):
        text, value = self._value()
        return self._set([f"@ = {text}"], value)

    def _exchange(self):
        (text, value), shift = self._value(), self._rng.randrange(256)
        return self._set([f"@ = passed(t, {text}, {shift})"], lambda s: np.roll(value(s), -shift))

    def _tally(self):
        (where, place), (text, value) = self._value(1), self._value(1)

        def compute(s):
            sums = np.zeros(_GROUP, np.int32)
            np.add.at(sums, place(s) & 255, value(s))
            return sums

        lines = ["t[lane] = 0", f"t[{where} & 255] += {text}", "@ = t[lane]"]
        return self._set([x for line in lines for x in (line, "tack.barrier()")], compute)

    def _reduce(self):
        (text, value), name = self._value(), self._rng.choice(["sum", "min", "max"])

        def run(s, _):
            s.u = int(getattr(np, name)(value(s) & 1023))

        return [f"u = tack.i32(tack.block_{name}(tack.f32({text} & 1023)))"], run

    def _step(self):
        def run(s, _):
            s.u = (s.u * 3 + 1) & 1023

        return ["u = (u * 3 + 1) & 1023"], run

    def _local(self):
        (where, place), (text, value) = self._value(0), self._value(1)

        def run(s, on):
            s.p[_LANES[on], place(s)[on] & 3] += value(s)[on]

        return [f"p[{where} & 3] += {text}"], run

    def _add_up(self):
        text, value = self._value(1)

        def run(s, on):
            s.total += int(value(s)[on].sum())
            np.add.at(s.counts, value(s)[on] & 7, 1)

        return [f"total += {text}", f"counts[{text} & 7] += 1"], run

    def _leave(self):
        word, exception = self._rng.choice([("break", _Break), ("continue", _Continue)])

        def run(s, _):
            if s.u % 3 == 0:
                raise exception

        return ["if u % 3 == 0:", f"    {word}"], run

    def _branch(self, depth, is_uniform, in_loop):
        text, value = ("u", lambda s: np.full(_GROUP, s.u)) if is_uniform else self._varying()
        options = {"is_uniform": is_uniform, "in_loop": in_loop}
        (then, f), (otherwise, g) = (self.body(k, depth, **options) for k in (2, 1))

        def run(s, on):
            holds = value(s) & 1 == 1
            for arm, lanes in ((f, on & holds), (g, on & ~holds)):
                if lanes.any():
                    arm(s, lanes)

        return [f"if {text} & 1:", *_indented(then), "else:", *_indented(otherwise)], run

    def _varying(self):
        text, value = self._value(1)
        return f"({text} + lane)", lambda s: value(s) + _LANES

    def _loop(self, depth, is_uniform, _):
        bounds = [("n", lambda s: s.n), ("2", lambda s: 2), ("u", lambda s: s.u)]
        text, bound = self._rng.choice(bounds) if is_uniform else self._varying()
        lines, inner = self.body(2, depth, is_uniform=is_uniform, in_loop=True)

        def run(s, on):
            rounds = np.broadcast_to(bound(s) & 3, _GROUP)
            for k in range(rounds[on].max()):
                try:
                    inner(s, on & (k < rounds))
                except _Continue:
                    continue
                except _Break:
                    break

        k = f"k{next(self._numbers)}"
        head = [f"for {k} in range({text} & 3):"]
        if self._rng.random() < 0.5:
            head = [f"{k} = {text} & 3", f"while {k} > 0:", f"    {k} -= 1"]
        return [*head, *_indented(lines)], run
