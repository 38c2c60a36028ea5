"""Random nests of uniform and varying control around barriers, against a model in NumPy."""

import random

import numpy as np
import pytest

import tack

pytestmark = pytest.mark.usefixtures("engine")

GROUP, GROUPS = 256, 2
LANE = np.arange(GROUP)


class Leave(Exception):
    pass


class Writer:
    """Each statement is its source, and a function that does it to a group's `v` and `out`."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def body(self, depth, *, in_loop=False):
        choices = [self.exchange, self.varying_store, self.varying_loop]
        choices += [self.uniform_branch, self.uniform_loop] * (depth < 2) + [self.leave] * in_loop
        parts = [self.random.choice(choices)(depth) for _ in range(self.random.randint(1, 3))]
        parts += [self.exchange(depth)] * (not depth)
        self.random.shuffle(parts)
        parts.append(self.varying_store(depth))

        def run(v, out, n):
            for _, step in parts:
                step(v, out, n)

        return [line for lines, _ in parts for line in lines], run

    def exchange(self, depth):
        shift = self.random.randrange(1, GROUP)

        def run(v, out, n):
            v += np.roll(v, -shift)

        read = f"v += tile[(lane + {shift}) % {GROUP}]"
        return ["tack.barrier()", "tile[lane] = v", "tack.barrier()", read], run

    def varying_store(self, depth):
        least, offset = self.random.randint(0, 3), self.random.randrange(9)

        def run(v, out, n):
            out += v * ((n >= least) & (n + offset == LANE))

        return [f"if n >= {least} and lane == n + {offset}:", "    out[i] += v"], run

    def varying_loop(self, depth):
        def run(v, out, n):
            for k in range(4):
                out += (v ^ k) * (k * 60 + LANE < 100 + n)

        test = "    if k * 60 + lane < 100 + n:"
        return ["for k in range(4):", test, "        out[i] += v ^ k"], run

    def leave(self, depth):
        least = self.random.randint(1, 4)

        def run(v, out, n):
            if n >= least:
                raise Leave

        return [f"if n >= {least}:", "    break"], run

    def uniform_branch(self, depth):
        least = self.random.randint(1, 3)
        (then, run_then), (otherwise, run_otherwise) = self.body(depth + 1), self.body(depth + 1)
        lines = [f"if n >= {least}:", *indented(then)]
        if has_else := self.random.random() < 0.5:
            lines += ["else:", *indented(otherwise)]

        def run(v, out, n):
            if n >= least:
                run_then(v, out, n)
            elif has_else:
                run_otherwise(v, out, n)

        return lines, run

    def uniform_loop(self, depth):
        lines, run_body = self.body(depth + 1, in_loop=True)

        def run(v, out, n):
            try:
                for _ in range(n):
                    run_body(v, out, n)
            except Leave:
                pass

        return ["for _ in range(n):", *indented(lines)], run


def indented(lines, levels=1):
    return ["    " * levels + line for line in lines]


@pytest.mark.parametrize("seed", range(16))
def test_every_iteration_takes_its_own_branches_between_barriers(seed, load):
    lines, model = Writer(seed).body(0)
    header = ["@tack.kernel", "def nest(out, n):", "    for i in range(len(out)):"]
    start = [f"tile = tack.shared(tack.i32, {GROUP})", "lane, v = tack.thread_id(), tack.i32(i)"]
    source = "\n".join(header + indented(start + lines, 2))
    nest = load(source).nest
    for n in range(4):
        out, expected = tack.zeros(GROUPS * GROUP, tack.i32), np.zeros((GROUPS, GROUP), np.int32)
        nest(out, n)
        for group in range(GROUPS):
            model((group * GROUP + LANE).astype(np.int32), expected[group], n)
        assert np.array_equal(out.numpy(), expected.ravel()), f"with n = {n}:\n{source}"
