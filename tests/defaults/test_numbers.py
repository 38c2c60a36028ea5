"""Numbers under the default settings. The expected values are CPython's or NumPy's."""

import math

import numpy as np
import pytest
from support.engines import DEVICE
from support.language import (
    USE,
    check,
    check_refusal,
    check_types,
    in_kernel,
    in_loop,
    integers,
    matches_cpython,
)
from support.processes import run_script

import tack

pytestmark = pytest.mark.usefixtures("engine")

NATIVE_CALLS = 12  # Enough for a kernel to leave the Python path.


@pytest.mark.parametrize(
    ("arrays", "options", "annotation", "result", "precision"),
    [
        ("f4", "", "", "float", "f4"),
        ("i4", "", "", "float", "f4"),
        ("i8 f4", "", "", "float", "f4"),
        ("f4 f8", "", "", "float", "f8"),
        ("i8 i4", "", "", "float", "f8"),
        ("u8", "", "", "float", "f8"),
        ("f4", "", ": tack.f64", "float", "f8"),
        ("f4", "", ": float", "float", "f4"),
        ("f4", "", "", "tack.f64", "f8"),
        ("f4", "precision=tack.f64", "", "float", "f8"),
        ("f8", "precision=tack.f32", "", "tack.f64", "f4"),
    ],
)
def test_what_decides_the_precision(load, arrays, options, annotation, result, precision):
    module = load(f"""
        @tack.kernel({options})
        def third(a, b, unused{annotation}, n) -> {result}:
            for i in range(len(a)):
                a[i] = 1
            return 1 / n
    """)
    first, last = (tack.array(np.zeros(1, arrays.split()[k])) for k in (0, -1))
    assert module.third(first, last, 0.5, 3) == float(np.array(1 / 3, precision))


def test_a_precision_is_a_float_type():
    with pytest.raises(TypeError, match=r"precision is tack\.f32 or tack\.f64"):
        tack.kernel(lambda: None, precision=np.float64)


def test_floats_without_a_type_are_doubles_in_f64_code(load):
    n, i = 7, np.arange(5)
    body = """
        t = 0.0
        whole = 0
        gathered = 0.0
        for _ in range(100):
            t += 0.001
            whole += 0.001
            gathered += x
    """
    x, t = np.float32(i + 0.1), np.cumsum([0.001] * 100)[-1]
    expected = {
        "1.0 / n": 1 / n, "i / n": i / n, "sqrt(i)": np.sqrt(i), "0.1 * i": 0.1 * i,
        "1.0 / out.shape[1]": 1 / 5, "float(2**24 + i)": 2**24 + i, "t": t, "whole": t,
        "gathered": 100 * np.float64(x), "2 * math.pi * i / n": 2 * math.pi * i / n,
        "2**24 + i > 16777216.5": i > 0, "x * 0.1": x * np.float32(0.1),
    }  # fmt: skip
    check(load, expected, "f64", body=body, n=n, x=x)


def test_f32_code_has_no_f64():
    @tack.kernel
    def wave(x, ids, n, dt) -> float:
        total = 0
        for i in range(len(x)):
            scale = 0.1 if i else 2**70
            total += tack.sin(2 * math.pi * i / n) * scale + int(0.3 * n) + dt / len(x) + ids[i]
        return total * (2 / 3)

    arguments = tack.zeros(3), tack.zeros(3, tack.i64), 5, 0.1
    assert "f64" not in tack.inspect(wave, *arguments, mode="ir")


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_constants_are_exact(load, dtype):
    expressions = [
        "1.0 / 2**32", "10**10", "1 << 40", "2**100 * 0.5", "1 / 10**30", "10**30 / 10**28",
        "2**64 - 1", "2**-3", "1e40 / 1e39", "0.1 + 0.2", "10**30 % 7", "-(2**63)", "2**70 > 2**69",
        "float(10**20)", "int(1e9 + 1) - 10**9", "BIG * BIG", "7.5 // 2", "abs(-(2**31))",
        "1 if 1e-60 else 2",
    ]  # fmt: skip
    expected = {each: float(eval(each, {"BIG": 100_000})) for each in expressions}
    check(load, expected, dtype, outside="BIG = tack.constant(100_000)")


@pytest.mark.parametrize(
    "line",
    [
        "x = «n * 2**64", "x = «n % 10**30", "x = «n << 2**64", "x = «n ** 2**64",
        "x = «n < 2**64", "«ints[i]» = 2**64", "x = «a[2**64]", "x = «tack.u64(2**64)",
        "x = «10**10**10", "x = «1 << 10**12",
    ],
)  # fmt: skip
def test_an_integer_past_64_bits_is_refused(load, line):
    check_refusal(load, in_loop(line), TypeError, "does not fit in 64 bits")


@pytest.mark.parametrize("n", [3, 100_000, 2**31 - 1, -(2**31)])
def test_python_integers_have_64_bits(load, n):
    expressions = [
        "n * n", "n + n", "n - 1", "-n", "abs(n)", "n // -1", "n << 20", "n ** 2", "2 ** k",
        "1 << k", "max(n, 5) * 100000", "(n if k else 1) * n", "(n % 99999) * 100000",
        "square(n)", "int(1.5e5 * k) * n", "7 // (n * n)", "k < n * n", "k % (n + 1)",
    ]  # fmt: skip
    names = {"n": n, "k": 40, "square": lambda x: x * x}
    expected = {each: eval(each, names) for each in expressions}
    outside = "@tack.func\ndef square(x):\n    return x * x"
    check(load, expected, "i64", outside=outside, n=n, k=np.int32([40]))


def test_elements_and_numpy_arguments_keep_their_type(load):
    x, n = np.int32([100_000]), 100_000
    expected = {"x * x": x * x, "x * n": x * n, "narrow * narrow": x * x, "wide * x": n * n}
    check(load, expected, "i64", x=x, n=n, narrow=np.int32(n), wide=np.int64(n))


def test_locals_that_start_from_python_integers_do_not_wrap(load):
    source = """
        @tack.kernel
        def kernel(x, out, n):
            for i in range(len(x)):
                factorial, h, total, a, b, steps, m = 1, 7, 0, 0, 1, 0, n
                for k in range(1, 19):
                    factorial *= k
                    h = (h * 31 + x[i]) % 1000000007
                    total += x[i]
                for k in range(80):
                    a, b = b, a + b
                while m != 1:
                    m = m // 2 if m % 2 == 0 else 3 * m + 1
                    steps += 1
                out[i, 0], out[i, 1], out[i, 2] = factorial, h, total
                out[i, 3], out[i, 4] = a, steps
    """

    def arguments(n):
        return integers(n, 2**30, 2**31), np.zeros((n, 5), np.int64), 159_487  # It passes 2**34.

    matches_cpython(load, source, arguments, lengths=[9])


@pytest.mark.parametrize(
    "loop",
    [
        "while k < top:\n                    k += 2",
        "while k <= top:\n                    k += 1",
        "while k < top or k == top:\n                    k += 1",
        "while k < top and out[i] == 0:\n                    k += 1",
        "while -k > -top:\n                    k += 3",
        "for _ in range(i + 20):\n                    k += 1",
        "k = 2147483000\n                for j in range(649):\n                    k += 1",
        "k = -2147483000\n                for j in range(325):\n                    k -= 2",
        "for _ in range(i + 20):\n                    if k < top:\n                        k += 1\n"
        "                    k += 1",
    ],
)
def test_a_counter_passes_the_top_of_32_bits(load, loop):
    source = f"""
        @tack.kernel
        def kernel(out, start, top):
            for i in range(len(out)):
                k = start
                {loop}
                out[i] = k
    """
    matches_cpython(load, source, lambda n: (np.zeros(n, np.int64), 2**31 - 8, 2**31 - 1), [9])


def test_a_count_of_rounds_stays_in_32_bits():
    @tack.kernel
    def mean_of_positive(x, out):
        for i in range(len(out)):
            total, count = 0.0, 0
            for j in range(x.shape[1]):
                value = x[i, j]
                if value > 0:
                    total += value
                    count += 1
            out[i] = total / count

    x, out = integers((9, 40)).astype(np.float32), tack.zeros(9)
    mean_of_positive(tack.array(x), out)
    assert np.allclose(out.numpy(), x.mean(axis=1, where=x > 0))
    assert "i64 = count" not in tack.inspect(mean_of_positive, tack.array(x), out, mode="ir")


def test_everyday_integers_stay_in_32_bits_for_as_long_as_they_fit():
    @tack.kernel
    def place(x, out, nx, ny):
        for i in range(len(out)):
            count = 0
            while count < nx and count < 3:
                count += 1
            out[i] = (i - 4) // (nx * ny) + count + min(max(int(x[i]), 0), len(out) - 1)

    x, out = tack.array(np.float32([-1e30, 2.5, 1e30, np.nan, 5e9])), tack.zeros(5, tack.i32)
    text = tack.inspect(place, x, out, 3, 2, mode="ir")
    assert not any(f"i64 = {op}" in text for op in ("quot", "truncate", "count", "mul")), text
    for nx, ny in [(3, 1)] * NATIVE_CALLS + [(2**16, 2**16), (2**16, 2**15), (3, 1), (3, -(2**30))]:
        place(x, out, nx, ny)
        expected = [(i - 4) // (nx * ny) + 3 + k for i, k in enumerate([0, 2, 4, 0, 4])]
        assert out.numpy().tolist() == expected


def test_a_loops_bounds_may_pass_32_bits():
    @tack.kernel
    def count(n) -> int:
        total = 0
        for _ in range(n * n // 2**16 // n):
            total += 1
        return total

    sizes = [5] * NATIVE_CALLS + [2**20, 2**16, 2**31 - 1]
    assert list(map(count, sizes)) == [n // 2**16 for n in sizes]


def test_an_integer_reduction_and_result_have_64_bits():
    @tack.kernel
    def add_up(x) -> int:
        total = 0
        for i in range(len(x)):
            total += x[i]
        return total

    x = integers(100, 2**30, 2**31)
    assert add_up(tack.array(x)) == sum(x.tolist())


def echo(load, annotation, prelude=""):
    source = f"""
        @tack.kernel
        def echo(out, value: {annotation} = 3):
            for i in range(len(out)):
                out[i] = value
    """
    return load(source, prelude=f"{prelude}import tack\n").echo


@pytest.mark.parametrize("prelude", ["", "from __future__ import annotations\n"])
def test_an_annotation_converts_the_argument(load, prelude):
    source = """
        @tack.func
        def halved(x: tack.f64, k: tack.u8 = 2, y: float = 1):
            return x / k * y

        @tack.kernel
        def kernel(out, a: tack.f32, b: float, c: tack.u8, d: int):
            for i in range(len(out)):
                out[i] = [a, b / 3, c + c, d * d, halved(tack.f32(b), 3)]
    """
    out = tack.zeros((1, 5), tack.f64)
    load(source, prelude=f"{prelude}import tack\n").kernel(out, 0.1, 1, 200, 100_000)
    assert out.numpy().tolist() == [[float(np.float32(0.1)), 1 / 3, 144, 10**10, 1 / 3]]


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        ("tack.u8", [255, 0, 7.0, np.int64(9)], [256, -1, 2.5, math.nan, np.int64(300)]),
        ("tack.i32", [-(2**31), True], [2**31, math.inf]),
        ("tack.u64", [2**40, 2**63], [-(2**40), 2**64]),
        ("tack.f32", [0.5, -0.5, 7, math.inf], [1e39, -1e39, 10**39]),
        ("float", [0.1, 7, 10**30], [10**400]),
    ],
)
def test_an_argument_that_does_not_fit_is_refused(load, annotation, good, bad):
    kernel, out = echo(load, annotation), tack.zeros(1, tack.f64)
    for arguments in [(), *((value,) for value in good)]:
        for _ in range(NATIVE_CALLS):
            kernel(out, *arguments)
            assert out.numpy()[0] == float(arguments[0] if arguments else 3)
    for value in bad:
        with pytest.raises(ValueError, match=f"'value' is annotated {annotation}, which cannot"):
            kernel(out, value)
    with pytest.raises(TypeError, match="takes a number"):
        kernel(out, out)


@pytest.mark.parametrize("argument", ["256", "-1", "2.5", "a[i]"])
def test_a_device_functions_argument_that_cannot_fit_is_refused(load, argument):
    outside = "@tack.func\ndef byte(k: tack.u8):\n    return k"
    check_refusal(load, in_loop(f"x = «byte({argument})", outside), TypeError, "cannot hold")


@pytest.mark.parametrize(
    ("annotation", "dtype", "good", "bad"),
    [
        ("i8", "i4", [-128, 127], [-129, 128]),
        ("i8", "i8", [-128, 127], [-(2**63), 2**63 - 1]),
        ("i8", "u1", [0, 127], [128, 255]),
        ("u32", "i8", [0, 2**32 - 1], [-1, 2**32]),
        ("i32", "u8", [0, 2**31 - 1], [2**31, 2**64 - 1]),
        ("u64", "i8", [0, 2**63 - 1], [-1]),
        ("i64", "u8", [0, 2**63 - 1], [2**63]),
    ],
)
def test_a_device_functions_argument_is_checked_where_it_may_not_fit(
    load, annotation, dtype, good, bad
):
    module = load(f"""
        @tack.func
        def same(k: tack.{annotation}):
            return k

        @tack.kernel
        def kernel(x):
            for i in range(len(x)):
                x[i] = same(x[i])
    """)

    def run(values):
        module.kernel(x := tack.array(np.array(values, dtype)))
        return x.numpy().tolist()

    assert run(good) == good
    for value in bad:
        with pytest.raises(ValueError, match=f"tack.{annotation}, which cannot hold {value}\n"):
            run([value])


def test_an_f32_index_that_may_have_been_rounded_is_refused():
    @tack.kernel
    def pick(a, rows, out):
        for i in range(len(out)):
            out[i] = a[math.floor(rows[i]) * 4096 + 1]

    a, out = tack.ones(2**24 + 2, tack.u8), tack.zeros(1, tack.u8)
    pick(a, tack.array(np.float32([4095.5])), out)
    assert out.numpy().tolist() == [1]
    with pytest.raises(IndexError, match="in which an f32 has every whole number"):
        pick(a, tack.array(np.float32([4096.5])), out)
        out.numpy()


@pytest.mark.parametrize("parallel", [True, False])
def test_an_f32_loop_bound_that_may_have_been_rounded_is_refused(load, parallel):
    kernel = load(f"""
        @tack.kernel(parallel={parallel})
        def kernel(out, start, n):
            for i in range(start, n / 2):
                out[0] += 1
    """).kernel
    kernel(out := tack.zeros(1, tack.i32), 2**24 - 4, 2**25 - 2)
    assert out.numpy().tolist() == [3]
    for n in (2**25 + 2, -(2**25) - 2):  # In f32, half of either is off by one.
        with pytest.raises(ValueError, match=r"bound -?16777216 is an f32 so large"):
            kernel(out, 2**24 - 4, n)
            out.numpy()
    kernel(out := tack.zeros(1, tack.i64), 2**24 - 4, 2**25 + 2)  # Now the precision is f64.
    assert out.numpy().tolist() == [5]


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "i4", "u4", "u8"])
def test_sums_of_integer_vectors_have_64_bits(load, dtype):
    kernel = load("""
        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                out[i] = [x[i].sum(), tack.mat2(x[i, 0], x[i, 1], x[i, 2], x[i, 3]).trace()]
    """).kernel
    limits = np.iinfo(dtype)
    x = np.array([[limits.max] * 4, [limits.min] * 4, [1, 2, 3, 4]], dtype)
    expected = np.stack([x.sum(axis=1), x.reshape(-1, 2, 2).trace(axis1=1, axis2=2)], axis=1)
    kernel(tack.array(x), out := tack.zeros((3, 2), expected.dtype))
    assert out.numpy().tolist() == expected.tolist()


def test_narrow_components_beside_a_u64_add_as_u64(load):
    check(load, {"[x, x, y].sum()": 2**63 + 510}, "u64", x=np.uint8([255]), y=np.uint64([2**63]))


@pytest.mark.parametrize("update", ["s + x[i] - 1", "s + x[i] + x[i] - y[i]", "y[i] + s - x[i]"])
def test_a_sum_of_several_terms_is_a_reduction(load, update):
    source = f"""
        @tack.kernel
        def kernel(x, y) -> int:
            s = 5
            for i in range(len(x)):
                s = {update}
            return s
    """
    matches_cpython(load, source, lambda n: [integers(n, 0, 256, k, np.uint8) for k in (1, 2)])


@pytest.mark.parametrize("update", ["n - «s» + 1", "«s» + 1 + s", "«s» * 2 + 1"])
def test_a_sum_that_does_not_just_add_to_its_target_is_no_reduction(load, update):
    source = in_kernel(f"s = 0\nfor i in range(n):\n    s = {update}")
    check_refusal(load, source, USE, "would carry a value")


def test_lengths_of_integer_vectors(load):
    expected = {
        "tack.vec3(100000, 0, 0).norm()": 1e5, "[x, 0].norm()": 1e5, "[x, x].norm_sqr()": 2e10,
        "[0, x].normalized().y": 1, "tack.mat2(x, 0, 0, x).inverse()[0, 0]": 1e-5,
        "tack.math.length([x, 0])": 1e5, "tack.math.normalize([x, 0]).x": 1,
        "tack.math.distance([low, low], [high, low])": 200,
        "tack.math.smoothstep(high, low, tack.u8(105))": 0.5,
    }  # fmt: skip
    inputs = {"x": np.int32([100_000]), "low": np.uint8([5]), "high": np.uint8([205])}
    check(load, expected, "f64", outside="import tack.math", **inputs)
    check_types(load, {"[x, f].norm()": "f32", "[x, x].norm()": "f32"}, f=np.float32([1]), **inputs)


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_a_difference_of_equal_products_is_zero(load, name):
    a = np.random.default_rng(0).uniform(1, 2, 33).astype(name.replace("f", "float"))
    forms = ["c * c - a * a", "c ** 2 - a * a", "c * c - a ** 2", "-a * a + c * c", "a * a - a * a"]
    forms += ["c * c + -(a * a)", "square - c * c", "c * c - square", "2 * c * c - 2 * a * a"]
    check(load, dict.fromkeys(forms, 0), name, body="square = a * a", a=a, c=a.copy())


@pytest.mark.parametrize(
    "line",
    [
        "x = «a[i] or 5.0", "x = «n and i and 2", "x = «n or TWO", "x = 6 / («ints[i] or 1»)",
        "x = «a[i] or 1.0", "x = «i > 0 or n or True", "x = «a.ndim or 1", "x = «a.ndim or 2",
    ],
)  # fmt: skip
def test_logic_that_expects_an_operand_is_refused(load, line):
    source = in_loop(line, "TWO = tack.constant(2)")
    check_refusal(load, source, USE, "gives 0 or 1, and never an operand", "if x else")


def test_logic_that_only_tests_is_accepted(load):
    expected = {"x or 0": [0, 1], "x and True": [0, 1], "3 if x and TWO else 4": [4, 3]}
    expected |= {"3 if x or 1 else 4": 3, "not (x or 1)": 0, "x > 9 and x < 0 or not x or True": 1}
    check(load, expected, "i32", outside="TWO = tack.constant(2)", x=np.int32([0, 7]))


def test_a_texture_gives_an_f32_in_f64_code(load):
    texture = tack.texture3d(tack.ones((2, 2, 2)))
    check_types(load, {"t.sample(d, d, d)": "f32"}, t=texture, d=np.full(1, 0.5))


@pytest.mark.parametrize("engine", [DEVICE], indirect=True)
def test_the_disk_cache_tells_annotations_apart(load, tmp_path):
    module = load("""
        def make(real):
            @tack.func
            def same(x: real):
                return x

            @tack.kernel(parallel=False)
            def tenth() -> tack.f64:
                return same(0.1)

            return tenth
    """)
    script = f"""
        import sys, tack
        sys.path.insert(0, {str(tmp_path)!r})
        from {module.__name__} import make
        print(make(tack.f32)(), make(tack.f64)())
    """
    assert run_script(tmp_path, script, prelude="") == f"{float(np.float32(0.1))} 0.1\n"


@pytest.mark.parametrize("size", [3, 300])
def test_a_local_array_starts_as_zeros_each_time_that_it_is_made(size, engine):
    @tack.kernel
    def tally(x, out):
        for i in range(len(x)):
            for turn in range(2):
                counts = tack.local_array(tack.i32, out.shape[2])
                for j in range(x.shape[1]):
                    counts[x[i, j]] += 1
                for k in range(out.shape[2]):
                    out[i, turn, k] = counts[k]

    x, out = np.random.default_rng(0).integers(0, size, (40, 7)), tack.ones((40, 2, size), tack.i32)
    tally(tack.array(x), out)
    assert out.numpy().tolist() == [[np.bincount(row, minlength=size).tolist()] * 2 for row in x]


def test_a_local_array_made_before_the_loops_starts_as_zeros_in_each_iteration(engine):
    @tack.kernel
    def tally(x, out):
        once = tack.local_array(tack.i32, 40)
        each = tack.local_array(tack.i32, 40)
        once[x[0]] += 5
        start = once[x[0]] + once[39]
        for i in range(len(x)):
            each[x[i]] += 1
            out[i] = each[x[i]] + each[39] + start

    tally(tack.array(np.arange(100) % 7), out := tack.zeros(100, tack.i32))
    assert out.numpy().tolist() == [6] * 100


def test_a_named_product_less_the_same_product_is_zero(engine):
    @tack.kernel
    def leg(c, out):
        for i in range(len(c)):
            a = c[i]
            square = a * a
            out[i] = square - a * a

    leg(tack.array(np.random.default_rng(0).random(100, "f4")), out := tack.ones(100))
    assert not out.numpy().any()


@pytest.mark.parametrize("power", ["10 ** -n", "2 ** -i", "n ** -(i + 1)"])
def test_a_negated_exponent_needs_a_float_base(power, load, device):
    text = "@tack.kernel\ndef k(out, n):\n    for i in range(3):\n        out[i] = {}"
    out = tack.zeros(3)
    with pytest.raises(TypeError, match="make the base a float"):
        load(text.format(power)).k(out, 3)
    base, exponent = power.split(" ** ")
    load(text.format(f"float({base}) ** {exponent}")).k(out, 3)
    expected = [eval(power, {"n": 3, "i": i}) for i in range(3)]
    np.testing.assert_allclose(out.numpy(), expected, rtol=1e-6)
