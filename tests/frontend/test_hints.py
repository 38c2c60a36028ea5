"""A hint leads to code that works: each test meets a refusal, and then does as it says."""

import math
import re

import numpy as np
import pytest
from support.language import USE, block, integers, matches_cpython

import tack

pytestmark = pytest.mark.usefixtures("device")


def source_of(body, options=""):
    header = f"@tack.kernel{options}\ndef kernel(x, p, out):"
    return f"import numpy as np\n{header}\n{block(body, 1)}\n"


def arguments(n):
    return integers(n, seed=n), integers((n, 3), seed=n + 1), np.zeros((n + 1, 3), np.int32)


def hinting(kind, hint):
    return pytest.raises(kind, match=f"hint: .*{re.escape(hint)}")


EACH = "for i in range(len(x)):\n    "
FLAG = f"s = False\n{EACH}if x[i] > 7:\n        s = «True|max(s, 1)»\nout[0, 0] = s"
LARGEST = f"s = -99\n{EACH}«if x[i] > s: s = x[i]|s = max(s, x[i])»\nout[0, 0] = s"
BEST_ROW = (
    f"{EACH}best = p[0]«|.copy()»\n    for j in range(i):\n"
    "        if p[j, 0] > best[0]:\n            best = p[j]«|.copy()»\n    out[i] = best"
)
COUNTS = (
    f"{EACH}t = «np.zeros(3)|tack.local_array(tack.f32, 3)»\n"
    "    t[x[i] % 3] += 1\n    out[i, 0] = t[0]"
)


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        (FLAG, "for a flag, `s = max(s, 1)`"),
        (LARGEST, "`s = max(s, x)`"),
        (BEST_ROW, "a[i].copy() in each assignment"),
        (f"{EACH}x[i] = x[i] * («~|not »(x[i] > 2))", "write `not`"),
        (f"{EACH}x[i] = 5 if «~|not »((x[i] > 2) & (i > 0)) else 7", "write `not`"),
        (COUNTS, "which starts as zeros"),
        ("for i in «prange|range»(len(x)):\n    x[i] = i", "write range:"),
        (f"{EACH}out[i] = p[i] * «x|x[:3]»", "such as x[:3]"),
        (f"{EACH}x[i] = 6 * («x[i] or 1|x[i] if x[i] else 1»)", "`x if x else 1`"),
    ],
)
def test_the_mended_kernel_agrees_with_python(load, body, hint):
    """The body has «what is refused|what the hint leads to»."""
    refused, mended = (re.sub(r"«([^|]*)\|([^»]*)»", side, body) for side in (r"\1", r"\2"))
    with hinting(USE, hint):
        load(source_of(refused)).kernel(*map(tack.array, arguments(9)))
    matches_cpython(load, source_of(mended), arguments, [9, 40])


@pytest.mark.parametrize("update", ["s += p[i]", "s += [p[i, 0], p[i, 1], p[i, 2]]"])
def test_a_vector_reduces_as_a_whole(load, update):
    body = f"s = [0, 0, 0]\n{EACH}{{}}\nout[0] = s"
    x, p, out = map(tack.array, arguments(9))
    for in_parts in ("for k in range(3): s[k] += p[i, k]", "s[0] = p[i, 0]"):
        with hinting(USE, "as in `s += [x, y, z]` or `s += a[i]`"):
            load(source_of(body.format(in_parts))).kernel(x, p, out)
    load(source_of(body.format(update))).kernel(x, p, out)
    assert out.numpy()[0].tolist() == p.numpy().sum(axis=0).tolist()


def test_a_value_from_the_last_iteration_needs_order(load):
    def run(body):
        x, p, out = map(tack.array, arguments(9))
        load(source_of(body)).kernel(x, p, out)
        out.numpy()

    body = f"{EACH}if i > 0:\n        out[i, 0] = x[i] - previous\n    previous = x[i]"
    with hinting(UnboundLocalError, "parallel=False"):
        run(body)
    matches_cpython(load, source_of(body, "(parallel=False)"), arguments, [9])
    with hinting(UnboundLocalError, "give it one before the branch"):
        run(f"{EACH}if i > 0:\n        y = x[i]\n    out[i, 0] = y")


def test_rounding_and_logarithms(load):
    def run(expression):
        x = tack.array(np.float64([0.5, 1.5, 2.5, 8]))
        load(source_of(f"{EACH}x[i] = {expression}")).kernel(x, 0, 0)
        return x.numpy().tolist()

    with hinting(USE, "round(x * 100) / 100"):
        run("round(x[i] / 3, 2)")
    assert run("round(x[i] / 3 * 100) / 100") == [round(x / 3, 2) for x in run("x[i]")]
    with hinting(USE, "log(x) / log(base)"):
        run("math.log(x[i], 3)")
    assert run("log(x[i]) / log(3)") == pytest.approx([math.log(x, 3) for x in run("x[i]")])


@pytest.mark.parametrize("layout", ["aos", "soa"])
@pytest.mark.parametrize("statement", ["x[i].y = 7", "x[i] = [0, 7]", "x[i][1] = x[i].x + 7"])
def test_flat_elements_of_an_array_of_vectors(load, statement, layout):
    kernel = load(source_of(f"for i in range(x.size):\n    {statement}")).kernel
    x = tack.zeros((2, 3), tack.vec2(tack.i32), layout=layout)
    with hinting(USE, "pass x.reshape(-1)") as raised:
        kernel(x, 0, 0)
    assert ".flat" not in str(raised.value)
    kernel(x.reshape(-1), 0, 0)
    assert x.numpy().tolist() == [[[0, 7]] * 3] * 2


def test_a_long_row_takes_a_loop(load):
    x = tack.ones((2, 40))
    with hinting(USE, "for j in range(len(a[i])):"):
        load(source_of(f"{EACH}x[i] *= 2")).kernel(x, 0, 0)
    load(source_of(f"{EACH}for j in range(len(x[i])): x[i, j] *= 2")).kernel(x, 0, 0)
    assert x.numpy().tolist() == [[2] * 40] * 2


def test_a_scalar_atomic_needs_the_default_layout(load):
    def run(call, layout):
        x = tack.zeros(2, tack.vec2(tack.i32), layout=layout)
        load(source_of(f"{EACH}tack.atomic_add({call})")).kernel(x, 0, 0)
        return x.numpy().tolist()

    with hinting(USE, "whole vector or matrix, or give the array the default layout, and count"):
        run("x, 1, 1", "soa")
    assert run("x, 0, [0, 1]", "soa") == run("x.flat, 1, 1", "aos") == [[0, 2], [0, 0]]


@pytest.mark.parametrize("mended", ["", ": tack.Array"])
def test_an_array_annotated_with_its_element_type(load, mended):
    def run(annotation):
        first = f"@tack.func\ndef first(a{annotation}):\n    return a[0]\n"
        kernel = load(first + source_of(f"{EACH}out[i] = first(x)")).kernel
        kernel(tack.ones(2), 0, out := tack.zeros(2))
        return out.numpy().tolist()

    with hinting(TypeError, "remove the annotation or write tack.Array"):
        run(": tack.f32")
    assert run(mended) == [1, 1]


def test_signed_operands_beside_a_u64(load):
    kernel, x = load(source_of(f"{EACH}x[i] = p + 1")).kernel, tack.zeros(1, tack.i32)
    with hinting(TypeError, "pass int(n)"):
        kernel(x, np.uint64(4), 0)
    kernel(x, int(np.uint64(4)), 0)
    assert x.numpy().tolist() == [5]

    start, prime, x = 0xCBF29CE484222325, 0x100000001B3, tack.array(np.uint8([97]))
    fnv, out = f"{EACH}out[i] = ({start} ^ {{}}) * {{}}", tack.zeros(1, tack.u64)
    with hinting(TypeError, "cast each signed operand"):
        load(source_of(fnv.format("int(x[i])", prime))).kernel(x, 0, out)
    load(source_of(fnv.format("tack.u64(x[i])", f"tack.u64({prime})"))).kernel(x, 0, out)
    assert out.numpy().tolist() == [(start ^ 97) * prime % 2**64]


def test_arguments_that_do_not_suit_their_annotation(load):
    source = "@tack.kernel(parallel=False)\ndef kernel(k{}) -> int:\n    return k"
    kernel = load(source.format(": tack.u8")).kernel
    with pytest.raises(ValueError, match=r"cannot hold 300: .* remove the annotation"):
        kernel(300)
    with pytest.raises(TypeError, match="takes a number, but its type is Array"):
        kernel(tack.zeros(1))
    assert load(source.format("")).kernel(300) == 300


def test_a_cast_is_suggested_only_for_a_bound_that_it_widens(load):
    kernel = load(source_of("for i in range(p * p // 2**30):\n    x[0] += 1")).kernel
    x = tack.zeros(1, tack.i32)
    with hinting(ValueError, "cast an operand with tack.i64()"):
        kernel(x, np.int32(2**16), 0)
    kernel(x, np.int64(2**16), 0)
    assert x.numpy().tolist() == [4]
    with hinting(ValueError, "no loop can count that far"):
        kernel(x, 2**32, 0)
