"""One index into an array of several dimensions is a row, as in NumPy."""

import numpy as np
import pytest

import tack

pytestmark = pytest.mark.usefixtures("engine")

HELPERS = """
@tack.func
def last(row):
    return row[len(row) - 1]

@tack.func
def clear_first(row):
    row[0] = 0

@tack.func
def row_of(a, i):
    return a[i]
"""


def both(load, statements):
    """The kernel, and the same text as plain Python for NumPy to run."""
    body = "".join(f"\n        {line}" for line in statements.splitlines())
    text = f"{HELPERS}\n@tack.kernel\ndef step(p, v, out):\n    for i in range(len(p)):{body}\n"
    exec(text.replace("@tack.func", "").replace("@tack.kernel", ""), python := {})
    return load(text).step, python["step"]


def arrays(shape):
    p = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    return p, p[::-1] % 5, np.zeros(shape[0], np.int32)


AS_IN_NUMPY = [
    ("p[i] += 2 * v[i]", (5, 3)),
    ("p[i] *= 2", (5, 16)),
    ("p[i] = v[i]", (5, 1)),
    ("p[i][1] = v[i][0] + len(v[i])", (5, 40)),
    ("p[i][1][2] = v[i, 1][0] + v[i][0, 3] + p[i].size + p[i].ndim", (5, 2, 4)),
    ("p[i, 1] = v[i][0] - p[i, 0]", (5, 2, 4)),
    ("out[i] = last(p[i])\nclear_first(p[i])", (5, 40)),
    ("row = p[i]\nrow[0] = 7\nrow += v[i]\nout[i] = row[0]", (5, 3)),
    ("row = p[i]\np[i, 0] = -1\nout[i] = row[0]", (5, 3)),
    ("own = p[i].copy()\nown[0] = 7\nown = own + v[i]\nout[i] = own.sum()", (5, 3)),
    ("row_of(p, i)[1] = 9", (5, 3)),
    ("x, y, z = p[i]\nout[i] = x * y - z + p[i].dot(v[i]) + (p[i] - v[i]).max()", (5, 3)),
    ("out[i] = p.flat[2 * i + 1] + p[i].flat[5]\nv.flat[i] = 1", (5, 2, 3)),
]


@pytest.mark.parametrize(("statements", "shape"), AS_IN_NUMPY)
def test_rows_do_what_numpys_do(statements, shape, load):
    kernel, python = both(load, statements)
    expected = arrays(shape)
    python(*expected)
    actual = [tack.array(each) for each in arrays(shape)]
    kernel(*actual)
    assert [each.numpy().tolist() for each in actual] == [each.tolist() for each in expected]


def test_one_kernel_serves_rows_of_each_length(load):
    kernel, _ = both(load, "p[i] += v[i]")
    for length in (3, 2, 3, 7):
        p, v, out = arrays((20, length))
        for _ in range(10):
            kernel(moved := tack.array(p), tack.array(v), tack.array(out))
        assert moved.numpy().tolist() == (p + v).tolist()


@pytest.mark.parametrize(
    ("statement", "shape"),
    [
        ("out[i] = p[i]", (5, 3)),
        ("out[i] = p[i]", (5, 1)),
        ("out[i] = 2 * p[i]", (5, 3)),
        ("out[i] = 2 * p[i]", (5, 40)),
        ("out[i] = 2 * p[i]", (5, 2, 2)),
        ("p[i] = 1", (5, 3)),
        ("p[i] = out[i]", (5, 40)),
        ("if p[i] > 0: out[i] = 1", (5, 3)),
        ("total = 0\ntotal += p[i]", (5, 3)),
        ("tack.atomic_add(p, i, 1)", (5, 3)),
    ],
)
def test_an_old_flat_access_is_refused_with_the_new_spelling(statement, shape, load):
    kernel, _ = both(load, statement)
    with pytest.raises(tack.UnsupportedSyntaxError, match=r"hint: .*p\.flat\[k\]"):
        kernel(*map(tack.array, arrays(shape)))


def test_a_flat_loop_over_rows_is_refused_before_it_runs():
    @tack.kernel
    def double(a):
        for k in range(a.size):
            a[k] *= 2

    a = tack.ones((4, 3))
    with pytest.raises(IndexError, match=r"(?s)outside \[0, 4\).*a\.flat\[k\]"):
        double(a)
    assert a.sum() == 12


def test_a_name_cannot_be_a_row_and_then_a_vector(load):
    kernel, _ = both(load, "x = p[i]\nx = x + v[i]")
    with pytest.raises(tack.UnsupportedSyntaxError, match=r"\.copy\(\)"):
        kernel(*map(tack.array, arrays((5, 3))))


def test_an_atomic_takes_a_whole_element_or_counts_components():
    @tack.kernel
    def bump(g, rows):
        for i in range(10):
            tack.atomic_add(g, 1, [1, 2])
            tack.atomic_add(g.flat, 1, i)
            tack.atomic_add(rows, 1, [1, 2])
            tack.atomic_max(rows[0], 1, i)

    g, rows = tack.zeros(2, tack.vec2(tack.i32)), tack.zeros((2, 2), tack.i32)
    bump(g, rows)
    assert (g.numpy().tolist(), rows.numpy().tolist()) == ([[0, 45], [10, 20]], [[0, 9], [10, 20]])

    @tack.kernel
    def ambiguous(g):
        for _ in range(1):
            tack.atomic_add(g, 1, 1)

    with pytest.raises(tack.UnsupportedSyntaxError, match=r"atomic_add\(g\.flat, k, value\)"):
        ambiguous(g)
