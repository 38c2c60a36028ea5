"""Kernels on structs of mixed types: in arrays, in locals, as arguments and lent to functions."""

import random

from fuzz.case import Case, Data, Records
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import Invalid
from fuzz.writing import values

_TYPES = ["f32", "f32", "f32", "i32", "i32", "u32", "u8", "i16", "i64", "f64"]


def generate(seed):
    rng = random.Random(f"structs {seed}")
    while True:
        writer = _Writer(rng)
        source = writer.module()
        case = Case(source, (writer.call(), writer.call()), is_hot=rng.random() < 0.5)
        try:
            return case, predict(case)
        except Invalid:
            continue


class _Writer:
    def __init__(self, rng):
        self._rng, self._layouts = rng, [rng.choice(["aos", "aos", "soa"]) for _ in range(3)]
        types = rng.choice([_TYPES, _TYPES, ["f32"]])
        # Each leaf's type and width, by its dotted name. Those of the nested struct start with "m".
        self._leaves = {
            name: (rng.choice(types), rng.choice([0, 0, 0, 2, 3]))
            for name in ["a", *(["m.d", "m.e"][: rng.randint(1, 2)]), *"bc"[: rng.randint(0, 2)]]
        }

    def call(self):
        rng, call = self._rng, {}
        count = rng.choice([1, 3, 8, 17, 35, 67])
        for array, layout in zip(
            ("p", "r", "totals", "given"), (*self._layouts, "one"), strict=True
        ):
            bases = {name: f"_{array}.{name}" for name in self._leaves}
            for name, (type, width) in self._leaves.items():
                contents = values.array(rng, type, [count] + [width] * bool(width))
                call[bases[name]] = Data(contents, "aos" if width else None)
            call[array] = Records("Outer", layout, tuple(bases.items()))
        return call

    def module(self):
        rng = self._rng
        inner = [self._field(name) for name in self._leaves if "." in name]
        outer = [self._field(name) for name in self._leaves if "." not in name]
        outer.insert(rng.randint(0, len(outer)), "m: Inner")
        body = ["q = r[i]", "s = Outer()"]
        body += [line for _ in range(rng.randint(2, 5)) for line in self._statement()]
        body.append(f"{self._scalar('p[i]')} += {self._scalar('q')} - {self._scalar('s')}")
        lines = ["import tack", "@tack.struct", "class Inner:", *_indented(inner)]
        lines += _indented(_function("turn(self, k)", [self._change("self.m", ["self.m"], "k")]))
        lines = [line.replace("self.m.", "self.") for line in lines]
        lines += ["@tack.struct", "class Outer:", *_indented(outer)]
        changes = [self._change("self", ["self"], "k"), f"self.m.turn({self._scalar('self')})"]
        lines += _indented(_function("bump(self, k)", rng.sample(changes, rng.randint(1, 2))))
        test = f"if {self._scalar('one')} < {self._scalar('other')}:"
        lines += _function("lesser(one, other)", [test, "    return one", "return other"])
        lines += _function("mix(one, other)", [self._change("one", ["one", "other"], "2")])
        lines += ["@tack.kernel", "def main(p, r, totals, given):", "    for i in range(len(p)):"]
        return "\n".join([*lines, *_indented(_indented(body)), ""])

    def _field(self, name):
        type, width = self._leaves[name]
        annotation = f"tack.vec({width}, tack.{type})" if width else f"tack.{type}"
        return f"{name[-1]}: {annotation}{self._rng.choice(['', ' = 3'])}"

    def _leaf(self, struct):
        """Its text, and its width."""
        prefix = "m." * struct.endswith(".m")
        name = self._rng.choice([name for name in self._leaves if name.startswith(prefix)])
        return f"{struct}.{name.removeprefix(prefix)}", self._leaves[name][1]

    def _scalar(self, struct):
        leaf, width = self._leaf(struct)
        return leaf + (self._rng.choice([".x", ".y", f"[{width - 1}]"]) if width else "")

    def _change(self, struct, sources, number):
        rng = self._rng
        target = rng.choice([self._leaf(struct)[0], self._scalar(struct)])
        value = f"{self._scalar(rng.choice(sources))} {rng.choice('+-*')} {number}"
        return f"{target} {rng.choice(['=', '+=', '-='])} {value}"

    def _statement(self):
        rng = self._rng
        place, local = rng.choice(["p[i]", "p[i]", "q", "s"]), rng.choice("qs")
        steady = ["r[i]", "r[(i * 7 + 3) % len(r)]", "given"]
        readable = [*steady, "p[i]", "q", "s"]
        first, second = rng.sample(readable, 2)
        neighbour = "p[(i + 1) % len(p)]"
        forms = [
            [self._change(place, readable, "i")],
            [self._change(place, readable, self._scalar(first))],
            [self._change(place, [neighbour], "1")],
            [f"{self._scalar('totals[i // 3]')} += i"],
            [f"{place} = {first}"],
            [f"{place}.m = {first}.m"],
            [f"{local} = {first} if i % 3 else {second}"],
            [f"{place} = lesser({first}, {second})"],
            [f"{place}.bump({self._scalar(first)})"],
            [f"{place}.m.turn(i)"],
            [f"mix({place}, {rng.choice(steady)})"],
        ]
        lines = rng.choice(forms)
        header = rng.choice(
            [None, None, f"if {self._scalar(second)} > 0:", "for j in range(i % 3):"]
        )
        return [header, *_indented(lines)] if header else lines


def _indented(lines):
    return [f"    {line}" for line in lines]


def _function(header, body):
    return ["@tack.func", f"def {header}:", *_indented(body)]
