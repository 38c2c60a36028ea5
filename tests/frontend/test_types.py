"""Scalar types, promotion, weak float literals and the types of locals."""

import itertools
import math

import numpy as np
import pytest
from support.language import DTYPES, check, check_types, in_loop, one_of_each, standard_arguments

import tack

pytestmark = pytest.mark.usefixtures("engine")

_TABLE = """
    i8  i16 i32 i64 i16 i32 i64 -   f32 f64
    i16 i16 i32 i64 i16 i32 i64 -   f32 f64
    i32 i32 i32 i64 i32 i32 i64 -   f32 f64
    i64 i64 i64 i64 i64 i64 i64 -   f32 f64
    i16 i16 i32 i64 u8  u16 u32 u64 f32 f64
    i32 i32 i32 i64 u16 u16 u32 u64 f32 f64
    i64 i64 i64 i64 u32 u32 u32 u64 f32 f64
    -   -   -   -   u64 u64 u64 u64 f32 f64
    f32 f32 f32 f32 f32 f32 f32 f32 f32 f64
    f64 f64 f64 f64 f64 f64 f64 f64 f64 f64
"""
PROMOTION = dict(zip(itertools.product(DTYPES, DTYPES), _TABLE.split(), strict=True))
ARITHMETIC = ["{} + {}", "{} - {}", "{} * {}", "{} // {}", "{} % {}", "min({}, {})", "max({}, {})"]
CHOICES = ["{} if i else {}", "tack.select(i, {}, {})"]
BITWISE = ["{} & {}", "{} | {}", "{} ^ {}"]

D = np.linspace(0.7, 9.1, 17)
F = D.astype(np.float32)
single = np.float32


@pytest.mark.parametrize("form", ARITHMETIC + CHOICES + BITWISE)
def test_the_promotion_table(load, form):
    expected = {
        form.format(f"x_{left}", f"x_{right}"): result
        for (left, right), result in PROMOTION.items()
        if result != "-" and not (form in BITWISE and result[0] == "f")
    }
    check_types(load, expected, **one_of_each())


def test_locals_follow_the_promotion_table(load):
    pairs = {pair: result for pair, result in PROMOTION.items() if result != "-"}
    body = "\n".join(f"{a}_{b} = x_{a}\n{a}_{b} = x_{b}" for a, b in pairs)
    check_types(load, {f"{a}_{b}": t for (a, b), t in pairs.items()}, body=body, **one_of_each())


@pytest.mark.parametrize("form", [*ARITHMETIC, *CHOICES, *BITWISE, "{} < {}", "{} == {}"])
def test_u64_has_no_common_type_with_a_signed_integer(load, form):
    for signed in ("tack.i8(n)", "tack.i16(n)", "n", "i", "1"):
        for pair in ((signed, "wide[i]"), ("wide[i]", signed)):
            with pytest.raises(TypeError, match="no integer type holds both"):
                load(in_loop(f"a[i] = {form.format(*pair)}")).kernel(*standard_arguments())


def test_comparisons_use_the_common_type(load):
    inputs = {"s": np.int32([-1, 5]), "u": np.uint32([2**32 - 1, 5]), "f": single([2**24, 5])}
    expected = {"s < u": [1, 0], "s == u": [0, 1], "tack.i8(s) != tack.u8(u)": [1, 0]}
    check(load, {**expected, "f == 16777217": [1, 0]}, "i32", **inputs)


def test_types_of_literals_operators_and_builtins(load):
    expected = {
        "2147483647": "i32", "-2147483648": "i32", "2147483648": "i64", "-2147483649": "i64",
        "-9223372036854775808": "i64", "9223372036854775808": "u64", "True": "i32", "0.5": "f32",
        "x_u8 + 1": "i32", "x_u32 * 3": "i64", "x_u64 + tack.u64(1)": "u64", "i": "i64",
        "x_f64 < x_f64": "i32", "not x_f64": "i32", "x_f64 and x_u8": "i32", "x_u64 or x_i8": "i32",
        "any([x_f64, 0])": "i32", "all([x_u64, x_u64])": "i32",
        "x_i64 / x_i64": "f64", "x_u64 / x_i8": "f64", "x_i8 / x_f64": "f64",
        "x_u8 ** x_i64": "u8", "x_i8 ** x_u64": "i8", "x_i64 ** x_f32": "f32", "x_f64 ** 2": "f64",
        "x_u8 << x_i64": "u8", "x_u64 >> 1": "u64", "pow(x_i16, 2)": "i16",
        "sqrt(x_i64)": "f64", "sqrt(x_f64)": "f64", "floor(x_i32)": "f64", "ceil(x_f64)": "f64",
        "fabs(x_i8)": "f64", "atan2(x_f32, x_f64)": "f64", "exp(x_u64)": "f64",
        "int(x_f64)": "i64", "float(x_f32)": "f64", "len(out)": "i32", "out.shape[1]": "i32",
        "min(x_i8, x_u8, x_u16)": "i32", "int(x_u8)": "i32", "int(x_u32)": "i64", "2 * 3": "i32",
        "int(x_u64)": "u64", "len(out) + 1": "i64", "1 << x_u8": "i64", "x_i32 * count": "i32",
        "count % 7": "i32", "-count": "i64", "x_f32 * (1 / 3)": "f32", "x_f32 * (1 / count)": "f64",
    }  # fmt: skip
    for name in DTYPES:
        forms = ["+{}", "-{}", "abs({})", *["~{}"] * (name[0] != "f")]
        expected |= {form.format(f"x_{name}"): name for form in forms}
        expected[f"tack.{name}(x_f32)"] = name
    check_types(load, expected, **one_of_each())


def test_types_of_scalar_arguments(load):
    cases = [
        (7, "i32"), (True, "i32"), (np.uint8(7), "u8"), (np.int64(7), "i64"), (-(2**31), "i32"),
        (2**31, "i64"), (-(2**63), "i64"), (2**63, "u64"), (np.uint64(2**64 - 1), "u64"),
        (0.5, "f32"), (np.float64(0.5), "f32"), (np.float16(0.5), "f32"),
    ]  # fmt: skip
    inputs = {f"p{k}": value for k, (value, _) in enumerate(cases)}
    check_types(load, {f"p{k}": name for k, (_, name) in enumerate(cases)}, **inputs)
    with pytest.raises(TypeError, match="64 bits"):
        check_types(load, {"p": "u64"}, p=2**64)


def test_one_f64_array_makes_float_arguments_f64(load):
    vectors = tack.zeros(1, tack.vec2(tack.f64))
    check_types(load, {"p": "f64", "q": "f64"}, v=vectors, p=0.1, q=single(0.5))
    check(load, {"p": 0.1}, "f64", p=0.1)


def test_weak_literals_take_the_precision_they_meet(load):
    count = np.arange(len(D))
    expected = {
        "d * 0.3": D * 0.3,
        "f * 0.3": F * single(0.3),
        "d * (2.0 / 7.0)": D * (2 / 7),
        "d * (2 / 7.0)": D * (2 / 7),
        "d * -(1.0 - 0.9)": D * -(1 - 0.9),
        "d * sqrt(2.0)": D * math.sqrt(2),
        "d * 0.1 ** 2": D * (0.1 * 0.1),
        "d ** 2.0000000001 > d * d": D > 1,
        "d * max(0.1, 0.3)": D * 0.3,
        "d * (0.1 if i % 2 else 0.3)": D * np.where(count % 2, 0.1, 0.3),
        "d * (1 if i % 2 else 0.3)": D * np.where(count % 2, 1, 0.3),
        "d if i % 2 else 0.3": np.where(count % 2, D, 0.3),
        "min(d, 3.3)": np.minimum(D, 3.3),
        "d == 0.7": D == 0.7,
        "f == 0.7": F == single(0.7),
        "d * math.pi": D * math.pi,
        "d * (math.e / math.tau)": D * (math.e / math.tau),
        "d * THIRD": D * (1 / 3),
        "d * 1e-60": D * 1e-60,
        "0.3": 0.3,
        "tack.f64(0.1 + 0.2)": 0.1 + 0.2,
    }
    check(load, expected, "f64", outside="THIRD = tack.constant(1 / 3)", d=D, f=F)


def test_literals_that_meet_no_float_have_the_kernels_precision(load):
    count = np.arange(len(D))
    exact = {"int(16777217.0) - 2**24": 1, "0.1 + 0.2 == 0.3": 0, "f * (1e-30 * 1e-30 * 1e60)": F}
    expected = {
        "d * (2 / 7)": D * (2 / 7),
        "d * (i * 0.3)": D * (count * 0.3),
        "d * sqrt(2)": D * math.sqrt(2),
        "d * float(0.3)": D * 0.3,
        "i + 0.3": count + 0.3,
    }
    check(load, expected | exact, "f64", d=D, f=F)
    expected = {"i * 0.3": single(count) * single(0.3), "i / 7": single(count) / single(7)}
    check(load, expected | exact, "f32", f=F)


def test_a_name_that_is_given_one_weak_value_stays_weak(load):
    outside = """
        @tack.func
        def scaled(x, factor):
            return x * factor

        @tack.func
        def tenth():
            return 0.1
    """
    body = """
        third = 1.0 / 3.0
        sixth = third / 2
        fixed = 0.1 if 1 > 0 else 0.2
        if d > 0:
            late = 0.3
    """
    expected = {
        "d * sixth": D * (1 / 6),
        "f * third": F * (single(1) / single(3)),
        "f * fixed": F * single(0.1),
        "d * late": D * 0.3,
        "f * late": F * single(0.3),
        "scaled(d, 0.3)": D * 0.3,
        "scaled(f, 0.3)": F * single(0.3),
        "d * tenth()": D * 0.1,
        "f * tenth()": F * single(0.1),
    }
    check(load, expected, "f64", outside=outside, body=body, d=D, f=F)


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_other_weak_locals_have_the_kernels_precision(load, precision):
    body = """
        twice = 0.1
        twice = 0.3
        chosen = 0.1 if i else 0.3
        follower = 0
        follower = twice
        updated = 0.1
        updated += 0.2
    """
    expected = {
        "twice": precision,
        "chosen": precision,
        "follower": precision,
        "updated": precision,
    }
    x = np.ones(1, DTYPES[precision])
    check_types(load, expected, body=body, x=x)
    check(load, {"twice": 0.3, "chosen": 0.3, "follower": 0.3}, precision, body=body, x=x)


def test_a_local_has_the_type_of_all_its_assignments(load):
    body = """
        total = 0
        early = total
        total += x_f64
        hashed = tack.u32(7)
        hashed = hashed * 33
        unreached = x_u8
        if 0:
            unreached = x_i8
        after_jump = 1
        for k in range(2):
            continue
            after_jump = x_f32
        v = [0, x_u8, x_f32]
        v[0] = x_i64
        w = [0, 0]
        w[i] = x_f32
        p, q = 0, 0
        p, q = q, x_f64
    """
    expected = {
        "total": "f64", "early": "f64", "hashed": "i64", "unreached": "i16", "after_jump": "f64",
        "v.x": "i64", "v.y": "u8", "v.z": "f32", "w.x": "f64", "w.y": "f64", "p": "f64",
    }  # fmt: skip
    check_types(load, expected, body=body, **one_of_each())


def test_a_wider_local_is_wide_from_its_first_assignment(load):
    body = """
        s = 0.1
        first = s
        s += d
        h = tack.u32(4000000000)
        h = h * 33
    """
    check(load, {"first": 0.1, "s": D + 0.1, "h": 132e9}, "f64", body=body, d=D)


@pytest.mark.parametrize("link", ["{}", "{} * 1", "same({})", "max({}, 0)", "{} if k >= 0 else 0"])
def test_a_type_travels_back_along_a_chain(load, link):
    outside = """
        @tack.func
        def same(x):
            if x < 0:
                return 0
            return x
    """
    starts = "".join(f"x{k} = 0\n" for k in range(13))
    links = "".join(f"    x{k} = {link.format(f'x{k + 1}')}\n" for k in range(12))
    body = f"{starts}for k in range(13):\n{links}    x12 = d"
    check(load, {"x0": D}, "f64", outside=outside, body=body, d=D)


def test_a_local_may_be_read_above_its_only_assignment(load):
    body = """
        total = 0
        for k in range(4):
            if k >= 2:
                total += older
            if k >= 1:
                older = old
            old = d * 2 ** k
    """
    check(load, {"total": D + D * 2}, "f64", body=body, d=D)


def test_an_error_waits_until_the_types_have_settled(load):
    body = """
        s = 0
        mixed = s + big
        negative_power = s ** -1
        joined = 1
        joined = big
        joined = joined + s
        s = 0.5
    """
    expected = {"mixed": 2.0**63, "negative_power": np.inf, "joined": 2.0**63}
    check(load, expected, "f32", body=body, big=np.uint64([2**63]))


def test_an_annotation_fixes_a_locals_type(load):
    body = """
        h: tack.u32 = 7
        for k in range(12):
            h = h * 33 + k
        whole: int = d
        narrow: tack.f32 = d
        wide: Real = 0.1
        later: tack.u8
        later = 300
        v: tack.i16 = [d, 70000]
    """
    hashed = 7
    for k in range(12):
        hashed = (hashed * 33 + k) % 2**32
    expected = {"h": hashed, "whole": np.trunc(D), "narrow": F, "wide": 0.1, "later": 44}
    expected |= {"v.x": np.trunc(D), "v.y": 70000 - 2**16}
    check(load, expected, "f64", outside="Real = tack.f64", body=body, d=D)
