"""Locals that may have no value or another iteration's, and kernels that run in order."""

import numpy as np
import pytest
from support.language import (
    USE,
    block,
    check_refusal,
    in_kernel,
    in_loop,
    integers,
    matches_cpython,
    standard_arguments,
)

import tack

pytestmark = pytest.mark.usefixtures("engine")

FUNCTIONS = """
    @tack.func
    def positive(v):
        if v > 0:
            return v

    @tack.func
    def also_positive(v):
        return positive(v)

    @tack.func
    def next_multiple(v):
        while True:
            v += 1
            if v % 4 == 0:
                return v

    @tack.func
    def sign(v):
        if v > 0:
            return 1
        elif v < 0:
            return -1
        else:
            return 0
"""


def source_of(body, options=""):
    return (
        f"{block(FUNCTIONS, 0)}\n@tack.kernel{options}\ndef kernel(x, out):\n"
        f"    for i in range(len(x)):\n        v = x[i]\n{block(body, 2)}\n"
    )


def run(kernel, values):
    out = tack.zeros(len(values), tack.i32)
    kernel(tack.array(values, tack.i32), out)
    return out.numpy().tolist()


@pytest.mark.parametrize("options", ["", "(check_bounds=False)"])
@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("if v > 0:\n    t = v\nout[i] = t", UnboundLocalError),
        ("if v > 0:\n    t = 1.0\nout[i] = t * v", UnboundLocalError),
        ("if v > 0:\n    t = [v, 2]\nt.y = 3\nout[i] = t.x", UnboundLocalError),
        ("if v > 0:\n    t = out\nt[i] = v", UnboundLocalError),
        ("for k in range(v):\n    t = k + 1\nout[i] = t", UnboundLocalError),
        ("if v > 0:\n    t = 0\nt += v\nout[i] = t", UnboundLocalError),
        ("for k in range(2):\n    if v < 1:\n        break\n    t = v\nout[i] = t", NameError),
        ("for k in range(2):\n    if v < 1:\n        continue\n    t = v\nout[i] = t", NameError),
        ("if v > 0:\n    t = positive(v)\nout[i] = t", UnboundLocalError),
        ("out[i] = positive(v)", TypeError),
        ("out[i] = also_positive(v)", TypeError),
        ("t = positive(v)\nout[i] = t", TypeError),
        ("t = 0\nt = positive(v)\nout[i] = t", TypeError),
    ],
)
def test_a_missing_value_raises_only_where_it_is_missing(load, body, kind, options):
    kernel, values = load(source_of(body, options)).kernel, list(range(1, 20))
    problem = r"positive\(\) ended without" if kind is TypeError else "'t' is read before"
    with pytest.raises(kind, match=problem):
        run(kernel, [*values, 0, *values])
    assert run(kernel, values) == values


@pytest.mark.parametrize(
    "body",
    [
        "if v > 0:\n    t = v\nif v > 3:\n    out[i] = t",
        "if v > 0:\n    t = v\nout[i] = t if v > 0 else 7",
        "if v > 0:\n    t = v\nout[i] = v > 0 and t > 3",
        "for k in range(3):\n    if k:\n        out[i] += last\n    last = v + k",
        "t = positive(v)\nif v > 0:\n    out[i] = t",
    ],
)
def test_a_value_that_is_missing_where_nothing_reads_it(load, body):
    matches_cpython(load, source_of(body), lambda n: (integers(n), np.zeros(n, np.int32)), [33])


@pytest.mark.parametrize(
    "body",
    [
        "if v > 0:\n    t = v\nelif v:\n    t = 1\nelse:\n    t = 2\nout[i] = t",
        "if v > 0:\n    t = v\nelse:\n    continue\nout[i] = t",
        "for k in range(500):\n    t = v + k\nout[i] = t",
        "while True:\n    v += 2\n    if v > 3:\n        t = v\n        break\nout[i] = t",
        "if x.ndim == 1:\n    t = v\nfor k in range(v):\n    t += k\nout[i] = t",
        "out[i] = sign(v) + next_multiple(v)",
        "also_positive(v)\nunused = positive(v)",
    ],
)
def test_a_value_that_is_sure_to_be_there_costs_no_check(load, body):
    matches_cpython(load, source_of(body), lambda n: (integers(n), np.zeros(n, np.int32)), [9])
    arguments = tack.zeros(3, tack.i32), tack.zeros(3, tack.i32)
    assert "check" not in tack.inspect(load(source_of(body)).kernel, *arguments, mode="ir")


@pytest.mark.parametrize(
    ("name", "before", "body"),
    [
        ("s", "s = 0.0", "«s» += a[i]\na[i] = s"),
        ("s", "s = 0.0", "a[i] = «s»\ns = a[i] + 1"),
        ("s", "s = 0.0", "if ints[i]:\n    s = a[i]\na[i] = «s"),
        ("s", "s = 0.0", "if a[i] > «s»:\n    s = a[i]"),
        ("s", "s = 0.0", "for k in range(n):\n    s = a[k]\na[i] = «s"),
        ("k", "k = 0", "a[«k»] = 1\nk += 1"),
        ("n", "pass", "«n» += 1\na[i] = n"),
        ("v", "v = [0.0, 1.0]", "«v.x» += a[i]\na[i] = v.x"),
        ("v", "v = [0.0, 1.0]", "v[i % 2] = a[i]\na[i] = «v».x"),
        ("p", "p, q = 0, 1", "p, q = 1, «p»\na[i] = q"),
    ],
)
def test_a_local_that_would_carry_over_is_refused(load, name, before, body):
    source = in_kernel(f"{before}\nfor i in range(len(a)):\n{block(body, 1)}")
    check_refusal(load, source, USE, f"'{name}' would carry a value", "parallel=False")


def test_an_outer_local_may_be_reused_where_nothing_carries_over(load):
    source = """
        @tack.kernel
        def kernel(x, out, n) -> int:
            t, v, fixed, total = 0, [0, 5], 3, 0
            for i in range(len(x)):
                if x[i] > 0:
                    t = 1
                else:
                    t = 2
                n = i
                v[0] = x[i]
                if x.ndim == 2:
                    fixed = 4
                total += t
                out[i] = t + n + v[0] + v[1] + fixed
            return total
    """
    matches_cpython(load, source, lambda n: (integers(n), np.zeros(n, np.int32), 1), [0, 33])


@pytest.mark.parametrize(
    "body",
    [
        "s = 0\nfor i in range(len(x)):\n    s += x[i]\n    out[i] = s\nreturn s",
        "for i in range(1, len(x)):\n    out[i] = out[i - 1] + x[i]\nreturn 0",
        "for step in range(5):\n    for i in range(len(x)):\n        out[i] += x[i]\nreturn 0",
        "k = -1\nfor i in range(len(x)):\n    if x[i] > 5:\n        k = i\n        break\nreturn k",
        "for i in range(len(x)):\n    if x[i] > 5:\n        return i\nreturn -1",
        "if x[0] > -9:\n    for i in range(abs(x[1])):\n        out[i] = i\nreturn 0",
        "k = 0\nwhile k < 3:\n    for i in range(k):\n        out[i] += 1\n    k += 1\nreturn k",
        "out[0] = x[1] * 2\nreturn len(x)",
        "if x[0] > 0:\n    return 1\nelse:\n    return 2",
    ],
)
def test_a_kernel_in_order_is_python(load, body):
    source = f"@tack.kernel(parallel=False)\ndef kernel(x, out) -> int:\n{block(body, 1)}"
    matches_cpython(load, source, lambda n: (integers(n), np.zeros(n, np.int32)), [9, 300])


def test_a_kernel_in_order_may_end_early_or_do_nothing():
    @tack.kernel(parallel=False)
    def fill(out, n):
        for i in range(len(out)):
            if i == n:
                return
            out[i] = 1

    @tack.kernel(parallel=False)
    def idle():
        pass

    out = tack.zeros(4, tack.i32)
    for _ in range(12):  # Past the call at which a kernel leaves the Python path.
        assert fill(out, 2) is idle() is None
    assert out.numpy().tolist() == [1, 1, 0, 0]


def test_a_kernel_in_order_that_ends_without_its_result():
    @tack.kernel(parallel=False)
    def find(x) -> int:
        for i in range(len(x)):
            if x[i]:
                return i

    assert find(tack.array([0, 3])) == 1
    with pytest.raises(TypeError, match=r"find\(\) ended without returning a value"):
        find(tack.array([0, 0]))


@pytest.mark.parametrize("use", ["tack.barrier()", "x = tack.thread_id()", "t = shared(int, 4)"])
def test_a_kernel_in_order_has_no_workgroups(load, use):
    source = in_loop(use).replace("@tack.kernel", "@tack.kernel(parallel=False)")
    with pytest.raises(USE, match="needs a workgroup"):
        load(source).kernel(*standard_arguments())
