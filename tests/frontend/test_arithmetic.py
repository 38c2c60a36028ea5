"""Integer and float arithmetic at its edges, at run time and in the constant folder."""

import itertools
import math
import operator

import numpy as np
import pytest
from support.language import DTYPES, INTEGERS, assert_same, check, evaluate, fused, wrap

import tack

pytestmark = pytest.mark.usefixtures("engine")

FLOATS = ["f32", "f64"]
COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip


def edges(name):
    info = np.iinfo(DTYPES[name])
    near = [info.min, info.min + 1, -7, -1, 0, 1, 2, 7, info.bits - 1, info.bits, info.max]
    return sorted({number for number in near if number >= info.min})


def power(base, exponent):
    if exponent >= 0:
        return pow(base, exponent, 2**64)
    return base ** (exponent % 2) if abs(base) == 1 else 0


def integer_rules(name):
    bits = DTYPES[name].itemsize * 8
    return {
        "{a} + {b}": operator.add,
        "{a} - {b}": operator.sub,
        "{a} * {b}": operator.mul,
        "{a} // {b}": lambda a, b: a // b if b else 0,
        "{a} % {b}": lambda a, b: a % b if b else 0,
        "{a} ** {b}": power,
        "{a} << {b}": lambda a, b: a << b if 0 <= b < bits else 0,
        "{a} >> {b}": lambda a, b: a >> (b if 0 <= b < bits else bits),
        "{a} & {b}": operator.and_,
        "{a} | {b}": operator.or_,
        "{a} ^ {b}": operator.xor,
        "min({a}, {b})": min,
        "max({a}, {b})": max,
        "-{a}": lambda a, b: -a,
        "~{a}": lambda a, b: ~a,
        "abs({a})": lambda a, b: abs(a),
        "not {a}": lambda a, b: not a,
        "({a} + {b}) >> 1": lambda a, b: wrap(a + b, name) >> 1,
        "{a} * {b} < {a}": lambda a, b: wrap(a * b, name) < a,
        **{f"{{a}} {symbol} {{b}}": compare for symbol, compare in COMPARISONS.items()},
    }


@pytest.mark.parametrize("name", INTEGERS)
def test_integer_operators(load, name):
    pairs = list(itertools.product(edges(name), repeat=2))
    a, b = np.array(pairs, DTYPES[name]).T
    expected = {
        form.format(a="a", b="b"): [wrap(rule(*pair), name) for pair in pairs]
        for form, rule in integer_rules(name).items()
    }
    check(load, expected, name, a=a, b=b)


@pytest.mark.parametrize("name", ["i8", "i32", "i64", "u16", "u64"])
def test_integer_operators_with_a_constant_operand(load, name):
    values, rules = edges(name), integer_rules(name)
    expected = {
        form.format(a="a", b=f"tack.{name}({b})"): [wrap(rules[form](a, b), name) for a in values]
        for form in ("{a} // {b}", "{a} % {b}", "{a} ** {b}", "{a} << {b}", "{a} >> {b}")
        for b in values
    }
    check(load, expected, name, a=np.array(values, DTYPES[name]))


@pytest.mark.parametrize("name", ["i8", "i64", "u32"])
def test_constants_fold_in_the_targets_arithmetic(load, name):
    lowest, *_, highest = edges(name)
    minus_one = wrap(-1, name)
    expected = {
        form.format(a=f"tack.{name}({a})", b=f"tack.{name}({b})"): wrap(rule(a, b), name)
        for form, rule in integer_rules(name).items()
        for a, b in [(lowest, minus_one), (highest, 2), (7, 0), (wrap(-7, name), 2), (0, 0)]
    }
    check(load, expected, name)


def test_literals_are_exact_and_a_store_does_not_widen_elements(load):
    expected = {"2 ** 31": 2**31, "1 << 40": 2**40, "tack.i32(1) << 40": 0, "x * x": 0}
    expected |= {"65536 * 65536": 2**32, "7 // 0": 0, "-7 // 2": -4, "-7 % 2": 1, "0 ** 0": 1}
    check(load, expected, "i64", x=np.int32([65536]))


def test_a_shift_count_of_another_type_is_not_truncated(load):
    counts = np.int64([1, 8, 257, 2**32 + 1, -255, -(2**63)])
    expected = {"tack.u8(3) << n": [6, 0, 0, 0, 0, 0], "tack.i8(-8) >> n": [-4] + [-1] * 5}
    expected["tack.i64(1) << tack.u8(n)"] = [2, 256, 2, 2, 2, 1]
    check(load, expected, "i64", n=counts)


@pytest.mark.parametrize("name", FLOATS)
def test_true_division_of_integers_has_the_kernels_precision(load, name):
    a = np.uint64([7, 2**24 + 1, 2**64 - 1, 0, 5])
    b = np.int8([-2, 1, 3, 0, 0])
    with np.errstate(all="ignore"):
        check(load, {"a / b": a.astype(DTYPES[name]) / b.astype(DTYPES[name])}, name, a=a, b=b)


@pytest.mark.parametrize("name", INTEGERS)
def test_casts_from_an_integer(load, name):
    values = sorted({*edges(name), wrap(2**24 + 1, name), wrap(2**53 + 2**29 + 1, name)})
    x = np.array(values, DTYPES[name])
    expected = {f"tack.{to}(x)": [wrap(wrap(v, to), "i64") for v in values] for to in INTEGERS}
    check(load, expected, "i64", x=x)
    check(load, {f"tack.{to}(x)": x.astype(DTYPES[to]) for to in FLOATS}, "f64", x=x)


@pytest.mark.parametrize("name", FLOATS)
def test_a_float_truncates_and_saturates_to_an_integer(load, name):
    limits = np.array([2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64)], DTYPES[name])
    sizes = np.concatenate([limits, np.nextafter(limits, -limits), [0.0, 0.9, 2.5, 1e30, np.inf]])
    x = np.concatenate([sizes, -sizes, [np.nan]]).astype(DTYPES[name])

    def saturated(value, to):
        info = np.iinfo(DTYPES[to])
        return 0 if math.isnan(value) else int(min(max(value, info.min), info.max))

    expected = {
        f"tack.{to}(x)": [wrap(saturated(value, to), "i64") for value in x.tolist()]
        for to in INTEGERS
    }
    expected |= {"int(x)": expected["tack.i64(x)"], "x": expected["tack.i64(x)"]}
    expected |= {"int(1e20)": 2**63 - 1, "tack.u8(-3.5)": 0, "int(math.nan)": 0, "int(-2.9)": -2}
    expected |= {"tack.i32(int(x))": expected["tack.i32(x)"], "tack.i32(int(1e20))": 2**31 - 1}
    expected["min(max(int(x), -5), 9)"] = np.clip(expected["x"], -5, 9)
    expected["max(min(int(x), 2**40), 0)"] = np.clip(expected["x"], 0, 2**40)
    check(load, expected, "i64", x=x)


def special_pairs(name):
    largest = np.finfo(DTYPES[name]).max
    values = [0.0, -0.0, 1.0, -0.4, 2.5, -7.75, 0.1, largest, np.inf, -np.inf, np.nan]
    return np.array(list(itertools.product(values, repeat=2)), DTYPES[name]).T


@pytest.mark.parametrize("name", FLOATS)
def test_float_operators_are_ieee(load, name):
    a, b = special_pairs(name)
    with np.errstate(all="ignore"):
        expected = {
            "a + b": a + b, "a - b": a - b, "a * b": a * b, "a / b": a / b, "-a": -a, "+a": a,
            "abs(a)": abs(a), "fabs(a)": abs(a), "sqrt(a)": np.sqrt(a), "floor(a)": np.floor(a),
            "ceil(a)": np.ceil(a), "a - a": a - a, "a * 0": a * 0, "a + 0.0": a + 0, "0 - a": 0 - a,
            "a / 0.0": a / 0, "a / 3.0": a / 3, "(a + b) - b": (a + b) - b, "a == a": a == a,
            "isnan(a)": np.isnan(a), "isinf(a)": np.isinf(a), "isfinite(a)": np.isfinite(a),
            "not a": a == 0, "1 if a else 2": np.where(a != 0, 1, 2), "not a < b": ~(a < b),
            "a and b": (a != 0) & (b != 0), "a or b": (a != 0) | (b != 0),
            "tack.f32(a)": a.astype(np.float32), "float(a)": a,
            "a < math.inf": a < np.inf, "math.nan": np.nan,
            **{f"a {symbol} b": compare(a, b) for symbol, compare in COMPARISONS.items()},
        }  # fmt: skip
    check(load, expected, name, a=a, b=b)


@pytest.mark.parametrize("name", FLOATS)
def test_min_and_max_ignore_one_nan(load, name):
    a, b = special_pairs(name)
    actual = evaluate(load, ["min(a, b)", "max(a, b)", "min(a, b, 0.5)"], name, a=a, b=b)
    expected = [np.fmin(a, b), np.fmax(a, b), np.fmin(np.fmin(a, b), 0.5)]
    np.testing.assert_array_equal(actual, expected)


def test_integers_are_never_nan_or_infinite(load):
    x = np.uint64([0, 2**64 - 1])
    check(load, {"isnan(x)": 0, "isinf(x)": 0, "isfinite(x)": 1}, "i32", x=x)


@pytest.mark.parametrize("name", FLOATS)
def test_float_floor_division_and_remainder_are_pythons(load, name):
    pairs = itertools.product([7.5, -7.5, 1.0, 0.0, -0.0, 6.0], [2.0, -2.0, 0.1])
    a, b = np.array(list(pairs), DTYPES[name]).T
    check(
        load, {"a // b": a // b, "a % b": a % b, "a % 2": a % 2, "-7 // b": -7 // b}, name, a=a, b=b
    )


@pytest.mark.parametrize("name", FLOATS)
def test_small_constant_powers_keep_the_special_values(load, name):
    x = np.array([0.0, -0.0, 4.0, 0.25, -16.0, np.inf, -np.inf, np.nan], DTYPES[name])
    with np.errstate(all="ignore"):
        expected = {f"x ** {n}": x**n for n in (-1, 0, 1, 2, 3, 4, 2.0)}
    expected["x ** 0.5"] = [0.0, 0.0, 2.0, 0.5, np.nan, np.inf, np.inf, np.nan]
    check(load, expected, name, x=x)


@pytest.mark.parametrize("name", FLOATS)
def test_a_product_fuses_within_its_expression_only(load, name):
    a, b, c = np.random.default_rng(1).uniform(1, 2, (3, 33)).astype(DTYPES[name])
    outside = """
        @tack.func
        def product(x, y):
            return x * y
    """
    body = """
        named = a * b
        updated = c
        updated -= a * b
    """
    assert (fused(a, b, -c) != a * b - c).any()
    expected = {
        "a * b + c": fused(a, b, c),
        "c + a * b": fused(a, b, c),
        "a * b - c": fused(a, b, -c),
        "c - a * b": fused(-a, b, c),
        "a * b + b * c": fused(b, c, a * b),
        "([a, a] * b - c).y": fused(a, b, -c),
        "fma(a, b, -c)": fused(a, b, -c),
        "updated": fused(-a, b, c),
        "named - c": a * b - c,
        "product(a, b) - c": a * b - c,
        "a + b + c": (a + b) + c,
        "a * (b * c)": a * (b * c),
    }
    check(load, expected, name, outside=outside, body=body, a=a, b=b, c=c)


def test_an_f32_product_is_rounded_before_an_f64_sum(load):
    a, b = np.random.default_rng(2).uniform(1, 2, (2, 9)).astype(np.float32)
    check(load, {"a * b + tack.f64(a)": a * b + a.astype(np.float64)}, "f64", a=a, b=b)


def test_augmented_assignment_has_every_operator(load):
    symbols = {
        "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
        "//": operator.floordiv, "%": operator.mod, "**": operator.pow, "<<": operator.lshift,
        ">>": operator.rshift, "&": operator.and_, "|": operator.or_, "^": operator.xor,
    }  # fmt: skip
    x = np.arange(-8, 9, dtype=np.int32)
    body = "".join(f"y{k} = x\ny{k} {symbol}= 4\n" for k, symbol in enumerate(symbols))
    expected = {f"y{k}": apply(x, 4) for k, apply in enumerate(symbols.values())}
    check(load, expected, "f32", body=body, x=x)


def test_fast_math_is_close_and_is_not_the_default(load):
    source = """
        @tack.kernel{options}
        def kernel(x, out):
            for i in range(len(x)):
                out[i] = (x[i] + 3.0) / 7.0 + sqrt(x[i])
    """
    x = np.linspace(1, 50, 67, dtype=np.float32)
    expected = (x + np.float32(3)) / np.float32(7) + np.sqrt(x)
    exact, fast = tack.zeros(67), tack.zeros(67)
    load(source.format(options="()")).kernel(tack.array(x), exact)
    load(source.format(options="(fast_math=True)")).kernel(tack.array(x), fast)
    assert_same(exact.numpy(), expected)
    np.testing.assert_allclose(fast.numpy(), expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constant_power_of_two_is_exact_as_a_computed_one_is(engine, dtype):
    @tack.kernel
    def powers(twos, out):
        for i in range(len(twos)):
            out[i] = twos[i] ** (i - 126)
        for i in range(1):
            out[254 + i], out[255], out[256] = 2.0**-126, 2**127.0, 2.0**-24 * twos[0]
            out[257] = 2.0000000001**100

    out = tack.array(np.zeros(258, dtype))
    powers(tack.array(np.full(254, 2, dtype)), out)
    assert out.numpy()[:257].tolist() == [2.0**k for k in (*range(-126, 128), -126, 127, -23)]
    assert out[257] == pytest.approx(float(dtype(2.0000000001)) ** 100, rel=1e-13)
