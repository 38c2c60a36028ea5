"""Loops over arrays, tuples and Python's combinations of them. CPython runs the same source."""

import numpy as np
import pytest
from support.as_python import PRELUDE, assert_as_python

import tack

pytestmark = pytest.mark.scalar_fallback


def integers(*shape):
    return np.random.default_rng(sum(shape)).integers(-9, 10, shape).astype(np.int32)


@pytest.mark.parametrize(("n", "m"), [(19, 11), (3, 8), (0, 2)])
def test_parallel_loops(n, m, engine, load):
    source = """
        @tack.kernel
        def main(x, y, a, b, out) -> int:
            total = 0
            for value in x:
                total += value
            for i, (p, q) in enumerate(zip(x, reversed(y)), start=1):
                out[0, i] = p * 100 + q
            for k, row in zip(reversed(range(1, 40, 2)), a):
                row[1] = k + row[0]
            for index in tack.ndindex(a.shape):
                b[index] = a[index] * 2 + index[-1]
            shape = a.shape
            for i, j in tack.ndindex(shape):
                b[i, j] += i
            for k, (i, j) in enumerate(np.ndindex(*a.shape)):
                b[i, j] += k
            for (i, j), value in zip(tack.ndindex(2, 3), y):
                out[1 + i, j] = value
            for i, [p, q, r] in enumerate(a):
                out[3, i] = p - q * r
            for i, value in enumerate(a.flat):
                total += i * value
            return total + sum(x) + max(y) + sum(p * q for p, q in zip(x, y))
    """
    out = np.zeros((4, 20), np.int32)
    assert_as_python(load, source, integers(n), integers(m), integers(n, 3), integers(n, 3), out)


def test_inner_loops_and_generators(engine, load):
    source = """
        @tack.kernel
        def main(a, w, out):
            for i, row in enumerate(a):
                h = 0
                for k, (p, q) in enumerate(zip(reversed(row), w), -2):
                    if p == 3:
                        continue
                    if q == p:
                        break
                    h = h * 3 % 1000 + k * p + q
                out[i, 0] = h
                out[i, 1] = sum(k * x for k, x in enumerate(reversed(row)) if x > 0)
                out[i, 2] = max(x * y for other in a for x, y in zip(row, other, strict=True))
                out[i, 3] = sum(x * c for x in row for c in (1, i, 3))
                out[i, 4] = min(x * c for c in (1, -2) for x in row)
                out[i, 5] = any(x == c for c, x in zip((1, 2, 3, 4, 5, 6, 7), w))
                out[i, 6] = sum(row) + min(row) + sum(range(i)) + all(row) + any(w)
                out[i, 7] = sum([row[j] for j in range(i % 5)]) + all([x < 9 for x in row])
                for k, (c, x) in enumerate(zip((5, 6, 7, 8, 9, 10), w)):
                    out[i, 8] += c * x + k
    """
    assert_as_python(load, source, integers(18, 17), integers(4), np.zeros((18, 9), np.int32))


def test_loops_over_tuples_unroll(engine, load):
    source = """
        @tack.func
        def halved(x):
            y = x
            y = y // 2
            return y

        @tack.func
        def first_above(limit, items):
            for item in items:
                if item > limit:
                    return item
            return -1

        @tack.kernel
        def main(big, small, grid, out):
            for i in range(len(out)):
                for k, a in enumerate((big, small)):
                    s = 0
                    s += a[i]
                    out[i, k] = halved(s) - a[0] // 2
                for k, f in enumerate([halved, abs], 2):
                    out[i, k] = f(grid[i, 0])
                last = 0.0
                for c in (0.5, 1.5, 2.5, 3.5):
                    seen = c
                    if grid[i, 1] < -5:
                        continue
                    last = c
                    if c > grid[i, 0]:
                        break
                out[i, 4], out[i, 5] = seen * 2, last * 2
                for dx, dy in reversed([(1, 0), (0, 1), (-1, 2)]):
                    out[i, 6] = out[i, 6] * 3 + dx * grid[i, 0] + dy
                for k, a in enumerate((grid, big)):
                    out[i, 7] += a[i, 1] if k == 0 else a[i] % 7
                out[i, 8] = first_above(grid[i, 0], (-3, 0, 4)) + first_above(i, [i, i + 1])
                for _ in ():
                    out[i, 8] = 0
                out[i, 9] = sum(x for x in (grid[i, 0], small[i], 1)) * 2 + max((i, small[i])) * 2
    """
    big, small = 2**25 + 2 * integers(17) + 1, integers(17).astype(np.float32) / 2
    assert_as_python(load, source, big, small, integers(17, 2), np.zeros((17, 10), np.int32))


def test_the_loops_in_an_outer_unrolled_loop_are_parallel(engine, load):
    source = """
        @tack.kernel
        def main(x, y, out) -> int:
            count = 0
            for k, a in enumerate((x, y, x)):
                if k == 2:
                    break
                total = 0
                for i in range(len(a)):
                    total += a[i]
                    count += 1
                    a[i] = k
                out[k] = total
            return count
    """
    x, y, out = integers(40), integers(9).astype(np.float32), np.zeros(2, np.int32)
    assert_as_python(load, source, x, y, out)
    text = tack.inspect(load(source).main, *map(tack.array, (x, y, out)), mode="ir")
    assert text.count("parallel for i") == 2


def test_objects_as_items_and_as_sequences(engine):
    @tack.device_class
    class Scaled:
        def __init__(self, values, factor):
            self.values, self.factor = values, factor

        @tack.func
        def __len__(self):
            return len(self.values)

        @tack.func
        def __getitem__(self, k):
            return self.values[k] * self.factor

    @tack.kernel
    def total(first, second) -> int:
        return sum(x for each in (first, second) for x in each)

    assert total(Scaled(tack.array([1, 2]), 10), Scaled(tack.array([3]), 100)) == 330


@pytest.mark.parametrize(("n", "word"), [(2, "shorter"), (4, "longer")])
def test_a_strict_zip_refuses_before_it_changes_anything(n, word, engine):
    @tack.kernel
    def copy(x, y):
        for i, (_, value) in enumerate(zip(x, y, strict=True)):
            x[i] = value

    x = tack.zeros(3)
    with pytest.raises(ValueError, match=f"argument 2 is {word} than argument 1"):
        copy(x, tack.ones(n))
    assert not x.numpy().any()


@pytest.mark.parametrize(
    "loop",
    [
        "for i, value in enumerate(x): y[i] = 2 * value",
        "for i, (p, q) in enumerate(zip(x, y)): y[i] += p * q",
        "for i, value in enumerate(reversed(x)): y[i] = value",
        "for i in reversed(range(len(x))): y[i] += x[i]",
        "for index in tack.ndindex(a.shape): b[index] += a[index]",
        "for p, q in zip(a, b):\n        for j, value in enumerate(p): q[j] += value",
    ],
)
def test_parallel_loops_keep_their_proofs(loop, load):
    kernel = load(f"@tack.kernel\ndef main(x, y, a, b):\n    {loop}").main
    arrays = [tack.zeros(shape, device="cpu") for shape in (99, 99, (40, 50), (40, 50))]
    text = tack.inspect(kernel, *arrays)
    assert "checked on the device" not in text and "is atomic" not in text
    # As with a negative step, it takes a gather to run backwards, and that may not pay.
    assert "reversed" in loop or not text.startswith("; launch 0: scalar")


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("for v in reversed(zip(x, x)): pass", TypeError, "is not reversible"),
        ("for v in enumerate(x, 0.5): pass", TypeError, "must be an integer"),
        ("for v in zip(x, fill=1): pass", TypeError, "strict="),
        ("for v in n: pass", NotImplementedError, "cannot loop over a scalar"),
        ("for i, j in tack.ndindex(x.shape): pass", NotImplementedError, "one name per extent"),
        ("for p, q in x: pass", TypeError, "cannot unpack a scalar"),
        ("for v in x: y = zip(x, x)", NotImplementedError, "header of a `for`"),
        ("for v in x: w = [k for k in range(n)]", NotImplementedError, "length must be known"),
        ("for v in x: w = [k for k in (1, 2) if v]", NotImplementedError, "`if` must be decided"),
        ("for v in x: w = [k for k in range(10**9)]", NotImplementedError, "25,000 rounds"),
        ("for v in x: w = sum(k for k in (v, [v, v]))", TypeError, "cannot combine"),
        (
            "for a in (x, y):\n        b = a\n        if n: break\n    b[0] = 1",
            NotImplementedError,
            "cannot depend on a branch",
        ),
        (
            "for a in (x, y):\n        if n: continue\n        for i in range(3): a[i] = 1",
            NotImplementedError,
            "may be skipped at run time",
        ),
    ],
)
def test_refusals(body, error, message, load):
    kernel = load(f"@tack.kernel\ndef main(x, y, n):\n    {body}", prelude=PRELUDE).main
    with pytest.raises(error, match=message):
        kernel(tack.zeros(3), tack.zeros(3), 2)


def test_a_float_element_is_not_taken_for_its_own_arrays_index(device):
    @tack.kernel
    def clear(a):
        for i in a:
            a[i] = 0

    with pytest.raises(TypeError, match=r"(?s)'i' is an element of 'a'.*range\(len\(a\)\)"):
        clear(tack.ones(3))
