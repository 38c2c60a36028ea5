"""The oracle, against values that follow from the language's rules by hand."""

import math
import textwrap

import numpy as np
import pytest

from fuzz.case import Alias, Case, Data
from fuzz.oracle import predict
from fuzz.scalars import Invalid


def outcome(body, count=1):
    """`body` runs with `d` = 1.0 in f64, `x` = 1 + 2**-12 in f32, and `same` aliasing `out`."""
    source = f"def main(out, same, d, x):\n    for i in range({count}):\n"
    source += textwrap.indent(textwrap.dedent(body), " " * 8)
    arguments = {"out": Data(np.zeros(3)), "same": Alias("out", 1), "d": 1.0}
    return predict(Case(source, arguments | {"x": Data(np.array([1 + 2**-12], np.float32))}))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("out[0] = tack.u8(255) + tack.u8(2)", 1),
        ("out[0] = tack.u8(255) + 2", 257),
        ("out[0] = tack.u16(-2) // 0 + tack.i8(1e9) + int(math.nan)", 127),
        ("out[0] = d * 0.3", 0.3),
        ("out[0] = d * ((i + 1) * 0.3)", float(np.float32(0.3))),
        ("w = 0.3\nout[0] = w", 0.3),
        ("out[0] = x[0] * x[0] - 1", 2**-11 + 2**-24),
        ("p = x[0] * x[0]\nout[0] = p - 1", 2**-11),
        ("out[0] = x[0] * x[0] - x[0] * x[0]", -(2**-24)),
        ("h = tack.u8(200)\nout[0] = h + h\nif i:\n    h = 1", 400),
        ("h = tack.u8(200)\nout[0] = h + h", 144),
        ("out[0] = (tack.u8(200) if not i else 1) + tack.u8(200)", 400),
        ("if i:\n    unset = 5\nout[0] = unset + 1", 1),
        ("v = [1, 2, 3]\nv[i + 7] = 9\nout[0] = v[i - 1] + v[-3]", 4),
        ("same[0] = 5\nout[0] = out[1]", 5),
        ("out[0] = min(math.nan, d) + max(d, math.nan)", 2),
        ("out[0] = (-d / 0.0) ** 0.5", math.inf),
    ],
)
def test_it_follows_the_rules(body, expected):
    result = outcome(body)

    assert result.arrays["out"][0] == expected
    assert result.is_exact


def test_an_elementary_function_is_not_exact():
    assert not outcome("out[0] = exp(d)").is_exact


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("out[0] = i", "a race"),
        ("out[i] = same[i]", "a race"),
        ("out[i - 1] = 1", "out of bounds"),
        ("out[i] = tack.u64(1) + 1", "u64 meets a signed integer"),
        ("t = tack.local_array(tack.i32, 2)\nout[i] = t[0]", "read before it is set"),
        ("for j in range(2):\n    pass\nout[i] = j", "read after its loop"),
        ("while True:\n    pass", "too long"),
    ],
)
def test_it_refuses_what_has_no_single_result(body, reason):
    with pytest.raises(Invalid, match=reason):
        outcome(body, count=2)
