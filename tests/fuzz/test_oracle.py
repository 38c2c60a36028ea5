"""The oracle, against values that follow from the language's rules by hand."""

import math
import textwrap

import numpy as np
import pytest

from fuzz.case import Alias, Data
from fuzz.oracle.ledger import Fault
from fuzz.oracle.machine import predict_call
from fuzz.oracle.scalars import Invalid


def outcome(body, count=1, decorator=""):
    """`body` starts on line 4. `x[0]` is 1 + 2**-12 in f32, and `same` is `out[1:]`, in f64."""
    source = (
        f"@kernel({decorator})\ndef main(out, same, d, n, x, g):\n    for i in range({count}):\n"
    )
    source += textwrap.indent(textwrap.dedent(body), " " * 8)
    call = {"out": Data(np.zeros(3)), "same": Alias("out", 1), "d": 1.0, "n": 100_000}
    call["x"] = Data(np.array([1 + 2**-12], np.float32))
    call["g"] = Data(np.arange(6, dtype=np.int32).reshape(2, 3))
    return predict_call(source, call)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("out[0] = tack.u8(255) + tack.u8(2)", 1),
        ("out[0] = tack.u8(255) + 2", 257),
        ("out[0] = tack.u16(-2) // 0 + tack.i8(1e9) + int(math.nan)", 127),
        ("out[0] = d * 0.3", 0.3),
        ("out[0] = (i + 1) * 0.3", 0.3),
        ("out[0] = 1.0 / 2**32 + 10**20", 1e20),
        ("out[0] = n * n", 10**10),
        ("out[0] = tack.i32(n) * n", 10**10 % 2**32),
        ("out[0] = tack.i16(int(1e10 * d))", -1),
        ("s = 0\ns += tack.i32(2**31 - 1)\ns += 1\nout[0] = s", 2**31),
        ("out[0] = tack.vec2(30 * n, 40 * n).norm()", 5e6),
        ("w = 0.3\nout[0] = w", 0.3),
        ("out[0] = x[0] * x[0] - 1", 2**-11 + 2**-24),
        ("p = x[0] * x[0]\nout[0] = p - 1", 2**-11),
        ("out[0] = x[0] * x[0] - x[0] * x[0]", 0),
        ("h = tack.u8(200)\nout[0] = h + h\nif i:\n    h = 1", 400),
        ("h = tack.u8(200)\nout[0] = h + h", 144),
        ("out[0] = (tack.u8(200) if not i else 1) + tack.u8(200)", 400),
        ("v = [1, 2, 3]\nv[i - 2] = 9\nout[0] = v[i - 1] * v[1]", 27),
        ("out[0] = g[1][1] + g.flat[5] + len(g[0]) + g[1].flat[0]", 15),
        ("row = g[0]\ng[0] += 2 * g[1]\nout[0] = row[2]", 12),
        ("same[0] = 5\nout[0] = out[1]", 5),
        ("out[0] = min(math.nan, d) + max(d, math.nan)", 2),
        ("out[0] = (-d / 0.0) ** 0.5", math.inf),
    ],
)
def test_it_follows_the_rules(body, expected):
    result = outcome(body)

    assert result.arrays["out"][0] == expected
    assert result.is_exact and not result.ledger.faults


def test_the_precision_can_be_fixed():
    result = outcome("out[0] = 1 / (i + 3)", decorator="precision=tack.f32")

    assert result.arrays["out"][0] == np.float32(1 / 3)


def test_an_elementary_function_is_not_exact():
    assert not outcome("out[0] = exp(d)").is_exact


@pytest.mark.parametrize(
    ("body", "faults"),
    [
        ("out[i - 1] = 1", [(IndexError, 4, -1, 3)]),
        ("if i:\n    out[i - 1] = 1", []),
        ("out[i] = g[0, i + 2]", [(IndexError, 4, 3, 3)]),
        ("out[i] = len(g[i + 1])", [(IndexError, 4, 2, 2)]),
        ("out[i] = g.flat[i + 5]", [(IndexError, 4, 6, 6)]),
        ("v = [1, 2]\nout[i] = v[i - 3]", [(IndexError, 5, -3, 2)]),
        ("if not i:\n    p = 5\nout[i] = p", [(UnboundLocalError, 6)]),
    ],
)
def test_it_notes_each_failed_check(body, faults):
    assert outcome(body, count=2).ledger.faults == {Fault(*each) for each in faults}


@pytest.mark.parametrize(
    ("body", "has_race", "collisions", "is_erratic"),
    [
        ("out[i] += out[i]", False, set(), False),
        ("out[0] = 1", False, set(), False),
        ("out[0] = i", True, set(), False),
        ("out[i] = same[i]", True, set(), True),
        ("g[0, 0] += i", False, {4}, False),
        ("g[0, i] += 1\ng[0, i + 1] -= 1", False, {4, 5}, False),
        ("g[0, 0] *= 2", True, set(), True),
        ("g[0, 0] += 1\nout[i] = g[0, 0]", True, {4}, True),
        ("out[i] = atomic_add(g.flat, 0, 1)", False, set(), True),
    ],
)
def test_it_notes_where_iterations_meet(body, has_race, collisions, is_erratic):
    ledger = outcome(body, count=2).ledger

    assert (ledger.has_race, ledger.collisions) == (has_race, collisions)
    assert ledger.is_erratic == is_erratic


def test_a_kernel_that_is_not_parallel_has_no_race():
    result = outcome("same[i] = out[i] + 1", count=2, decorator="parallel=False")

    assert result.arrays["out"].tolist() == [0, 1, 2]
    assert not result.ledger.has_race


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("out[i] = g[i]", "another shape"),
        ("out[i] = tack.u64(1) + 1", "u64 meets a signed integer"),
        ("for j in range(2):\n    pass\nout[i] = j", "read after its loop"),
        ("while True:\n    pass", "too long"),
    ],
)
def test_it_refuses_what_has_no_single_result(body, reason):
    with pytest.raises(Invalid, match=reason):
        outcome(body, count=2)
