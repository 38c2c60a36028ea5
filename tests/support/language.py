"""Ways to ask the compiler many questions with one kernel, and to check its refusals."""

import builtins
import itertools
import math
import textwrap
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

import tack
from support.engines import LENGTHS

DTYPES = {
    f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}")
    for kind, widths in (("i", (8, 16, 32, 64)), ("u", (8, 16, 32, 64)), ("f", (32, 64)))
    for bits in widths
}
INTEGERS = [name for name in DTYPES if name[0] != "f"]
USE = tack.UnsupportedSyntaxError


def block(source, depth):
    return textwrap.indent(textwrap.dedent(source).strip("\n"), "    " * depth)


def assert_same(actual, expected, message=""):
    """Equal values, equal signs of zero, and NaN in the same places."""
    expected = np.broadcast_to(np.asarray(expected, actual.dtype), actual.shape)
    np.testing.assert_array_equal(actual, expected, message)
    if actual.dtype.kind == "f":
        zeros = actual == 0
        np.testing.assert_array_equal(
            np.signbit(actual[zeros]), np.signbit(expected[zeros]), message
        )


def wrap(value, name):
    info = np.iinfo(DTYPES[name])
    return (value - info.min) % 2**info.bits + info.min


def rounded(exact, dtype):
    """The float nearest to a fraction. The tests keep away from ties."""
    guess = dtype(float(exact))
    nearby = [np.nextafter(guess, dtype(-np.inf)), guess, np.nextafter(guess, dtype(np.inf))]
    return min(nearby, key=lambda each: abs(Fraction(float(each)) - exact))


def fused(a, b, c):
    """a * b + c for arrays of one float type, rounded once."""
    triples = zip(*[map(Fraction, each.tolist()) for each in (a, b, c)], strict=True)
    return np.array([rounded(x * y + z, a.dtype.type) for x, y, z in triples])


def evaluate(load, expressions, dtype, *, body="", outside="", **inputs):
    """Each expression's values, stored as `dtype`. An array input `x` is read as `x[i]`.

    The kernel also runs on every shorter length around a lane count, and must then store the
    same values and nothing past the end.
    """
    arguments = {
        name: tack.array(value) if isinstance(value, np.ndarray) else value
        for name, value in inputs.items()
    }
    arrays = [name for name, value in arguments.items() if isinstance(value, tack.Array)]
    count = len(arguments[arrays[0]]) if arrays else 1
    parameters = [f"{name}_array" if name in arrays else name for name in arguments]
    lines = [f"{name} = {name}_array[i]" for name in arrays] + [block(body, 0)]
    lines += [f"out[{row}, i] = {each}" for row, each in enumerate(expressions)]
    kernel = load(
        f"{block(outside, 0)}\n@tack.kernel\ndef kernel(out, count, {', '.join(parameters)}):\n"
        f"    for i in range(count):\n{block(chr(10).join(lines), 2)}\n"
    ).kernel

    def run(length):
        out = tack.full((len(expressions), count), 99, DTYPES[dtype])
        kernel(out, length, *arguments.values())
        return out.numpy()

    whole = run(count)
    for length in (length for length in LENGTHS if length < count):
        part = run(length)
        assert_same(part[:, :length], whole[:, :length], f"length {length}")
        assert_same(part[:, length:], 99, f"length {length}")
    return whole


def check(load, expected, dtype, **options):
    """`expected` maps each expression to its value, or to its value per iteration."""
    rows = evaluate(load, list(expected), dtype, **options)
    for row, (expression, value) in zip(rows, expected.items(), strict=True):
        assert_same(row, value, expression)


# Gives the position of a zero's type in DTYPES. Shifts stop at the width of the type.
_TYPE_PROBE = """
from tack.frontend.primitives import is_double, is_float, is_signed, like

@tack.func
def type_number(zero):
    if is_float(zero):
        return 8 + is_double(zero)
    top = ~zero
    width = (top << 8 != zero) + (top << 16 != zero) + (top << 32 != zero)
    return width if is_signed(zero) else 4 + width
"""


def check_types(load, expected, *, outside="", **options):
    """`expected` maps each expression to the name of its type."""
    probes = [f"type_number(like({expression}, 0))" for expression in expected]
    rows = evaluate(load, probes, "i32", outside=_TYPE_PROBE + block(outside, 0), **options)
    for row, (expression, name) in zip(rows, expected.items(), strict=True):
        assert list(DTYPES)[row[0]] == name, f"{expression} is {list(DTYPES)[row[0]]}, not {name}"


def one_of_each():
    """Inputs named `x_i8` to `x_f64`."""
    return {f"x_{name}": np.ones(1, dtype) for name, dtype in DTYPES.items()}


# --- CPython as the oracle ---


def _atomic(combine):
    def update(array, index, value):
        old = array[index]
        array[index] = combine(old, value)
        return old

    return update


_PLAIN_TACK = SimpleNamespace(
    kernel=lambda function=None, **options: function or (lambda function: function),
    func=lambda function: function,
    constant=lambda value: value,
    ndindex=lambda *extents: itertools.product(
        *[range(*each) if isinstance(each, tuple) else range(each) for each in extents]
    ),
    local_array=lambda dtype, size: [0] * size,
    local_array_like=lambda array, size: [0] * size,
    atomic_add=_atomic(lambda a, b: a + b),
    atomic_min=_atomic(builtins.min),
    atomic_max=_atomic(builtins.max),
    **{name: float if name[0] == "f" else int for name in DTYPES},
)


def matches_cpython(load, source, make_arguments, lengths=LENGTHS):
    """Run `kernel` compiled, and as plain Python on plain numbers. Values must stay exact."""
    compiled, plain = load(source).kernel, {"tack": _PLAIN_TACK, "math": math}
    exec(textwrap.dedent(source), plain)
    for length in lengths:
        arguments = make_arguments(length)
        ours = [tack.array(a) if isinstance(a, np.ndarray) else a for a in arguments]
        theirs = [a.astype(object) if isinstance(a, np.ndarray) else a for a in arguments]
        assert compiled(*ours) == plain["kernel"](*theirs), f"length {length}"
        for position, (mine, reference) in enumerate(zip(ours, theirs, strict=True)):
            if isinstance(mine, tack.Array):
                assert_same(mine.numpy(), reference, f"length {length}, argument {position}")


def integers(shape, low=-9, high=10, seed=0, dtype=np.int32):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def values_and_rows(width):
    """Makes the arguments `x` and `out`, where `out` has a row of `width` for each element."""
    return lambda n: (integers(n, seed=n), np.full((n, width), 99, np.int32))


# --- Refusals ---

PARAMETERS = "a, ints, wide, grid, points, single, n"


def standard_arguments():
    return (
        tack.zeros(4),
        tack.zeros(4, tack.i32),
        tack.zeros(4, tack.u64),
        tack.zeros((4, 4)),
        tack.zeros(4, tack.vec3(tack.f32)),
        tack.zeros(()),
        4,
    )


def in_kernel(body, outside=""):
    return f"{block(outside, 0)}\n@tack.kernel\ndef kernel({PARAMETERS}):\n{block(body, 1)}\n"


def in_loop(body, outside=""):
    return in_kernel(f"for i in range(n):\n{block(body, 1)}", outside)


def check_refusal(load, source, kind, problem, hint=""):
    """The error points at the text between « and », or from « to the end of its line."""
    lines = source.split("\n")
    number = next(k for k, line in enumerate(lines) if "«" in line)
    before, _, rest = lines[number].partition("«")
    text = before + rest.replace("»", "")
    with pytest.raises(kind) as raised:
        load(source.replace("«", "").replace("»", "")).kernel(*standard_arguments())
    message = str(raised.value)
    first, *shown, last = message.split("\n")
    place, _, stated = first.partition(": ")
    assert raised.type is kind and problem in stated, message
    assert place.endswith(f".py:{number + 3}"), message  # After the two imports.
    assert shown[:2] == [text, " " * len(before) + "^" * len(rest.partition("»")[0])], message
    assert last.startswith("hint: ") and hint in last, message
