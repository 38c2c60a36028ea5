"""Kernels whose arguments are strided views, often of one array, and which slice them again."""

import random

from fuzz.case import Alias, Case, Data
from fuzz.oracle.cuts import Cut
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import Invalid
from fuzz.writing import values

_TYPES = ["i32", "i32", "i64", "u32", "i16", "u8", "f32", "f64"]
_SIDE = 41


def generate(seed):
    rng = random.Random(f"views {seed}")
    while True:
        type, layout = rng.choice(_TYPES), rng.choice([None, None, None, "aos", "soa"])
        source = _Writer(rng, type, layout).kernel()
        calls = tuple(_call(rng, type, layout) for _ in range(3))
        case = Case(source, calls, is_hot=rng.random() < 0.5)
        try:
            return case, predict(case)
        except Invalid:
            continue


def _call(rng, type, layout):
    shape = rng.choice([1, 3, 4, 6]), rng.choice([3, 4, 17, 20])
    bases = {
        name: Data(values.array(rng, type, [_SIDE, _SIDE] + [2] * bool(layout)), layout)
        for name in ("_first", "_second")
    }
    source = Alias(rng.choice(["_first", "_first", "_second"]), cut=_cut(rng, shape))
    return {
        **bases,
        "a": source,
        "out": Alias("_second", cut=_cut(rng, shape)),
        "k": rng.randint(-3, 4),
    }


def _cut(rng, shape):
    is_transposed, bounds = rng.random() < 0.3, []
    for extent in shape[::-1] if is_transposed else shape:
        step = rng.choice([1, 1, 1, 2, -1, -2])
        reach = abs(step) * (extent - 1)
        low = rng.choice([0, _SIDE - 1 - reach, rng.randrange(_SIDE - reach)])
        rising, falling = (low, low + reach + 1), (low + reach, low - 1 if low else None)
        bounds.append((*(rising if step > 0 else falling), step))
    return Cut(tuple(bounds), is_transposed)


class _Writer:
    def __init__(self, rng, type, layout):
        self._rng, self._is_integer, self._layout = rng, type[0] != "f", layout

    def kernel(self):
        lines = self._rng.choice([self._by_element, self._by_row, self._by_window])()
        body = "".join(f"    {line}\n" for line in lines)
        return f"import tack\n\n@tack.kernel\ndef main(a, out, k):\n{body}"

    def _slice(self, *names):
        rng = self._rng
        bounds = ["", "", "", "1", "2", "-1", "-3", "k", *names, *(f"{x} - 2" for x in names)]
        steps = ["", "", "", "2", "-1", "-2", "k * 2 + 1", *(f"{x} % 3 * 2 - 1" for x in names)]
        return f"{rng.choice(bounds)}:{rng.choice(bounds)}:{rng.choice(steps)}"

    def _by_element(self):
        rng = self._rng
        reads = [
            "a[i, j]",
            "a[i][j]",
            "a.T[j, i]",
            "a[::-1, :][i, j]",
            "a[:, j][i]",
            "a[0, ::-1][j]",
        ]
        reads += [] if self._layout else ["a.flat[j * len(a) + i]", "a[:, ::-1].flat[j]"]
        reads += [f"a[i, {self._slice('i', 'j')}][{rng.choice(['0', 'j // 2'])}]"]
        target = rng.choice(["out[i, j]", "out[i, j]", "out[::-1, ::-1][i, j]", "out.T[j][i]"])
        statement = f"{target} {rng.choice(['=', '+='])} {' - '.join(rng.sample(reads, 2))}"
        if self._is_integer and rng.random() < 0.3:
            statement = f"out[::2, 1:][i // 2, j // 3] += {rng.choice(reads)}"
        return ["for i, j in tack.ndindex(out.shape[0], out.shape[1]):", f"    {statement}"]

    def _by_row(self):
        rng = self._rng
        line = rng.choice(["a[i, {}]", "a[i][{}]", "a[{}, i % 3]", "a[i, ::-1][{}]"])
        count = rng.choice(["min(len(line), len(place))"] * 3 + ["len(line)"])
        return [
            "for i in range(len(out)):",
            f"    line = {line.format(self._slice('i'))}",
            f"    place = out[i, {self._slice('i')}]",
            f"    for j in range({count}):",
            f"        place[j] {rng.choice(['=', '+='])} line[j]",
        ]

    def _by_window(self):
        first, second = (f"{self._slice()}, {self._slice()}" for _ in range(2))
        return [
            f"left, right, place = a[{first}], a[{second}], out[{first}]",
            "for i, j in tack.ndindex(left.shape[0], left.shape[1]):",
            "    place[i, j] = left[i, j]",
            "    if i < len(right) and j < right.shape[1]:",
            "        place[i, j] = left[i, j] - right[i, j]",
        ]
