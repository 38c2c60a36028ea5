"""Kernels that loop over arrays and tuples, with comprehensions, `:=`, `assert` and `np`."""

import itertools
import random

import numpy as np

from fuzz.case import Case, Data
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import FLOATS, NUMPY, Invalid
from fuzz.writing import values

_TYPES = ["f32", "f32", "f64", "i32", "i16", "i64"]


def generate(seed):
    rng = random.Random(f"sequences {seed}")
    while True:
        types = rng.choice(_TYPES), rng.choice(_TYPES)
        case = Case(_Writer(rng).kernel(), tuple(_call(rng, *types) for _ in range(2)))
        try:
            return case, predict(case)
        except Invalid:
            continue


def _call(rng, first, second):
    rows, columns = rng.choice([0, 3, 17, 21]), rng.choice([0, 1, 4, 7])
    out = np.zeros((rows + 2, 4), NUMPY["f64" if {first, second} & set(FLOATS) else "i64"])
    return {
        "a": Data(values.array(rng, first, (rows, columns))),
        "x": Data(values.array(rng, second, (rng.choice([rows, rows + 2, 5]),))),
        "out": Data(out.astype(np.float32) if first == second == "f32" else out),
    }


class _Writer:
    def __init__(self, rng):
        self._rng, self._numbers = rng, itertools.count()

    def _name(self):
        return f"v{next(self._numbers)}"

    def kernel(self):
        rng = self._rng
        header = rng.choice(
            ["i, (row, p) in enumerate(zip(a, x))", "i, (p, row) in enumerate(zip(x, a), 1)",
             "i, row, p in zip(reversed(range(len(a))), a, reversed(x))",
             "(i, row), p in zip(enumerate(reversed(a)), x)"]
        )  # fmt: skip
        lines = [f"for {header}:"]
        for column in range(rng.randint(1, 4)):
            total = f"t{column}"
            block = [f"{total} = {self._name()} = p", *self._loop(total, ["p", "i"], 2)]
            lines += [f"    {line}" for line in (*block, f"out[i, {column}] = {total}")]
        body = "".join(f"    {line}\n" for line in lines)
        return f"import numpy as np\nimport tack\n\n@tack.kernel\ndef main(a, x, out):\n{body}"

    def _loop(self, total, known, depth):
        rng, (target, source, names) = self._rng, self._header(known, 2)
        known, body = [*known, *names], []
        if rng.random() < 0.4:
            test = f"{rng.choice(known)} > {rng.choice(known)}"
            body += [f"if {test}:", f"    {rng.choice(['break', 'continue'])}"]
        if rng.random() < 0.08:
            body.append(f"assert {rng.choice(names)} != {rng.choice([0, 3])}")
        if rng.random() < 0.3:
            name = self._name()
            body += [f"if i % 3 and ({name} := {self._term(known)}) > 0:", f"    {total} -= {name}"]
        if depth > 1 and rng.random() < 0.3:
            body += self._loop(total, known, depth - 1)
        body.append(f"{total} += {self._term(known)}")
        return [f"for {target} in {source}:", *(f"    {line}" for line in body)]

    def _header(self, known, depth):
        """Its target, what it runs over, and the names that it gives."""
        rng, name = self._rng, self._name()
        kind = rng.choice(["plain", "plain", "enumerate", "zip"]) if depth else "plain"
        if kind == "plain":
            items = ", ".join(rng.choices(known, k=rng.randint(2, 3)))
            source = rng.choice(["row", "row", "x", "range(1, i % 5)", f"({items})", f"[{items}]"])
            return name, f"reversed({source})" if rng.random() < 0.3 else source, [name]
        target, source, names = self._header(known, depth - 1)
        if kind == "enumerate":
            start = rng.choice(["", ", 2", ", i"])
            return f"({name}, {target})", f"enumerate({source}{start})", [name, *names]
        other, second, more = self._header(known, depth - 1)
        return f"({target}, {other})", f"zip({source}, {second})", [*names, *more]

    def _term(self, known):
        rng, k = self._rng, self._name()
        p, q, r = rng.choice(known[-2:]), *rng.choices(known, k=2)
        return rng.choice(
            [p, f"{p} * {q}", f"np.minimum({p}, {q})", f"np.maximum({p}, {q})",
             f"np.fmin({p}, {q})",
             f"np.clip({p}, {q}, {r})", f"np.where({p} > {q}, {r}, {p})", f"np.float32({p})",
             f"[{k} * {q} for {k} in ({p}, {r})].max()",
             f"np.dot([{p} - {k} for {k} in range(2)], [{q}, {r}])"]
        )  # fmt: skip
