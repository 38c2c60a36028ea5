"""Comprehensions, `:=`, chained assignments and NumPy's functions. CPython runs the same source."""

import itertools

import numpy as np
import pytest
from support.as_python import PRELUDE, assert_as_python

import tack

pytestmark = pytest.mark.scalar_fallback

X = np.arange(-8, 12, dtype=np.int32)


def test_comprehensions_and_folds(engine, load):
    source = """
        @tack.kernel
        def main(x, a, out):
            for i in range(len(x)):
                k, t = x[i], (x[i], 2, 0.5)
                a[i] = [k * j for j in range(3)]
                out[i, 0] = sum([t[k] for k in range(3)]) * 2 + k
                out[i, 1] = max([p * q for p in (k, -1) for q in range(4) if q != 3])
                out[i, 2] = sum([k, 1, i], 5) + min((k, 3)) + max([k, 0]) + sum(t, start=0.5)
                out[i, 3] = any((k > 3, k < -3)) + 2 * all([k, k - 1])
                out[i, 3] += 4 * any([j == k for j in t])
                v = [2 * c + j for j, c in enumerate(reversed([c + 1 for c in a[i]]))]
                out[i, 4] = sum(v) + min(v) + v[0] + max(*v, 7) + [*v, 9][3]
                out[i, 5] = sum(()) + max((), default=k) + all(()) + any(())
                m = [[k * r + c for c in range(2)] for r in range(3)]
                out[i, 6] = sum([row[0] * row[1] for row in m]) + m[2][1]
                a[i] = (v[1], k, t[max((0, 1)) + sum([1, -1])] + any(reversed((k, 0))))
    """
    assert_as_python(load, source, X, np.zeros((20, 3), np.int32), np.zeros((20, 7), np.int32))


def test_chained_and_named_assignments(engine, load):
    source = """
        @tack.kernel
        def main(x, out) -> int:
            for i in range(n := len(x)):
                p = q = out[i, 0] = x[i] * 2
                p += 1
                j = out[i, j] = 1
                (r, s), t = u = (p, q), 5
                out[i, 2] = r + s + t + u[1]
                if x[i] > 0 and (y := x[i] * 3) % 2 and y > 4:
                    out[i, 3] = y
                if not (x[i] < 0 or (z := x[i] + 1) > 5):
                    out[i, 4] = z
                left, steps = abs(x[i]), 0
                while (left := left // 2) > 0 and (last := left):
                    steps += last
                out[i, 5] = steps * 10 + left
                w = 1
                out[i, 6] = w + (w := w + x[i]) + w + ((w := 7) if i % 2 else 0) + w
                if any((found := x[k]) > x[i] + 2 for k in range(n)):
                    out[i, 7] = found
                run = 0
                out[i, 8] = [(run := run + k) for k in (i, 2, 3)][1] * 100 + run
                out[i, 9] = sum(d for k in range(n) if (d := x[k] - i) > 0)
            return sum((seen := x[k]) for k in range(n)) + seen
    """
    assert_as_python(load, source, X, np.zeros((20, 10), np.int32))


@pytest.mark.parametrize("value", ["x[i] > 0 and (y := 1)", "(y := 1.5) if x[i] > 0 else 0"])
def test_a_name_that_was_skipped_has_no_value(value, engine, load):
    body = f"for i in range(len(x)):\n        x[i] = {value}\n        x[i] = y"
    kernel = load(f"@tack.kernel\ndef main(x):\n    {body}").main
    with pytest.raises(UnboundLocalError, match="'y'"):
        kernel(tack.array([1, 0]))
        tack.sync()


def test_a_test_that_implies_its_assignment_leaves_no_check():
    @tack.kernel
    def main(x):
        for i in range(len(x)):
            if x[i] > 0 and (y := x[i] * x[i]) < 9:
                x[i] = y

    assert "checked on the device" not in tack.inspect(main, tack.zeros(3))


_SPECIAL = [np.nan, -np.inf, -2.5, 0.0, 0.5, 1.5, np.inf]
_CALLS = [
    *(f"np.{name}(x, y)" for name in "minimum maximum fmin fmax arctan2 add multiply".split()),
    *(f"np.{name}(x)" for name in "sqrt abs absolute floor ceil sign square isnan radians".split()),
    *("np.round(x)", "np.rint(x)", "np.trunc(x)", "np.round(i)", "np.floor(i)"),
    *("np.clip(x, y, 1)", "np.clip(x, -1, y)", "np.where(x > y, x, y)", "np.logical_or(x, y)"),
    *("np.max([x, y, 0])", "np.min([0, y, x])", "np.sum([x, y])", "np.mean([x, y])"),
    *("np.dot([x, 1], [2, y])", "np.dot(x, 2)", "np.cross([x, 1, 2], [3, y, 4])[2]"),
    *("np.linalg.norm([x, y])", "np.float32(i) * np.pi + np.e", "np.uint8(np.int32(i * 9))"),
    *("(np.array([x, y]) * 2)[1]", "np.all([x, y])", "np.sign(i - 9)", "np.minimum(i, 7)"),
]  # fmt: skip


def test_numpys_functions_mean_what_they_do_in_numpy(engine, load):
    lines = "".join(f"\n        out[i, {k}] = {call}" for k, call in enumerate(_CALLS))
    source = f"@tack.kernel\ndef main(a, out):\n    for i, (x, y) in enumerate(a):{lines}"
    a = np.array(list(itertools.product(_SPECIAL, repeat=2)), np.float32)
    assert_as_python(load, source, a, np.zeros((len(a), len(_CALLS)), np.float32), rtol=1e-6)


def test_rebinding_a_name_to_another_of_numpys_takes_effect(load):
    module = load("@tack.kernel\ndef main(x):\n    for i in range(1): x[i] = f(x[i], c)")
    for module.f, module.c in itertools.product((np.minimum, np.maximum), (np.pi, np.e)):
        module.main(x := tack.array([3.0], tack.f32))
        assert x[0] == np.float32(module.f(3.0, module.c))


@pytest.mark.parametrize("call", ["np.minimum(x, 1, x)", "np.sum([x], axis=0)", "np.sort([x])"])
def test_numpys_options_and_other_functions_are_refused(call, load):
    module = load(f"@tack.kernel\ndef main(a):\n    for x in a: y = {call}", prelude=PRELUDE)
    with pytest.raises(tack.UnsupportedSyntaxError):
        module.main(tack.ones(1))
