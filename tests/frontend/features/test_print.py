import math

import numpy as np
import pytest
from support.arrays import FLOATS, INTEGERS
from support.engines import DEVICE
from support.processes import run_script

import tack

pytestmark = [pytest.mark.usefixtures("engine"), pytest.mark.scalar_fallback]


@pytest.fixture
def printed(capfd):
    """The output since the last look."""

    def printed():
        return capfd.readouterr().out

    printed()
    return printed


@tack.kernel
def show(values):
    for i in range(len(values)):
        print(i, "is", values[i])


@pytest.mark.parametrize("scalar", INTEGERS, ids=repr)
def test_integers_print_in_decimal(scalar, printed):
    limits = np.iinfo(scalar.numpy_dtype)
    values = [limits.min, 0, 65, limits.max]
    show(tack.array(values, scalar))
    assert sorted(printed().splitlines()) == [f"{i} is {x}" for i, x in enumerate(values)]


@pytest.mark.parametrize("scalar", FLOATS, ids=repr)
def test_floats_print_their_significant_digits(scalar, printed):
    values = [0.1, -0.0, 2.5e-6, -123456.789, 1e30, math.inf, -math.inf, math.nan, -math.nan]
    host = np.array(values, scalar.numpy_dtype)
    show(tack.array(host))
    texts = [line.partition(" is ")[2] for line in sorted(printed().splitlines())]
    assert np.array_equal(np.array(texts, float).astype(host.dtype), host, equal_nan=True)
    assert texts == list(map(str, host))


def test_constants_print_as_in_python(load, printed):
    load("@tack.kernel(parallel=False)\ndef speak():\n    print(3e-9, 1 / 3, 1e300, 2**70)").speak()
    assert printed() == f"{3e-9} {1 / 3} {1e300} {2**70}\n"


def test_strings_stay_text(load, printed):
    strings = [
        *("100%", "%d %s %n %%", "%", "{0} {arguments} }{"),
        *('say "hi"', "it's", '"); /*', "*/ //", "back\\slash\\", "\\n \\0A \\x41"),
        *("tab\t1", "two\nlines", "??/ ??=", "\x01" + "7f", "naïve 温度 🙂", "é1", "", " "),
    ]
    calls = "".join(f"\n        print({text!r}, i, {text!r})" for text in strings)
    module = load(f"@tack.kernel\ndef speak():\n    for i in range(1):{calls}")
    module.speak()
    assert printed() == "".join(f"{text} 0 {text}\n" for text in strings)


def test_an_iteration_prints_in_program_order_and_only_where_it_goes(printed):
    @tack.func
    def noted(x):
        print("noting", x)
        return x

    @tack.kernel
    def narrate(n):
        for i in range(n):
            if i == 33:
                print()
                print(noted(1), noted(2.5), True, i > 40)
                for k in range(2):
                    print("round", k)

    narrate(33)
    assert printed() == ""
    narrate(70)
    assert printed() == "\nnoting 1\nnoting 2.5\n1 2.5 1 0\nround 0\nround 1\n"


def test_statements_around_the_loops_print_once(printed):
    @tack.kernel
    def announce(n):
        print("before")
        total = 0
        for i in range(n):
            total += i
        print("total", total)

    announce(1000)
    assert printed() == "before\ntotal 499500\n"


def test_many_iterations_print_whole_lines(printed):
    show(tack.arange(0, 6000, 3))
    assert sorted(printed().splitlines()) == sorted(f"{i} is {3 * i}" for i in range(2000))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("i, file=x", "no keyword `file=`"),
        ("i, sep=1", "`sep` must be a string"),
        ("x", "a printed value"),
        ("f'{x[i]:d}'", "the format 'd' does not apply"),
        ("f'{i:.2d}'", "the format '.2d' does not apply"),
        ("f'{i:c}'", "the format 'c' is not supported"),
        ("f'{i:{i}}'", "computed at run time"),
        ("f'{i!r:5}'", "`!r` cannot"),
    ],
)
def test_what_cannot_be_printed_is_refused(arguments, message, load, printed):
    module = load(f"@tack.kernel\ndef bad(x):\n    for i in range(1):\n        print({arguments})")
    with pytest.raises((tack.UnsupportedSyntaxError, TypeError, ValueError), match=message):
        module.bad(tack.ones(1))
    assert printed() == ""


def test_many_numbers_in_one_call(load, printed):
    numbers = ", ".join(f"i + {k}" for k in range(40))
    load(f"@tack.kernel\ndef wide():\n    for i in range(1):\n        print({numbers})").wide()
    assert printed() == " ".join(map(str, range(40))) + "\n"


def test_formats_separators_and_vectors_are_pythons(load, printed):
    source = """
        def speak(xs, ks):
            for i in range(len(xs)):
                x, k = xs[i], ks[i]
                print(f"{x:.3f} {k:5d} {x:e} {x=} {k = } {x=:+08.2f} {{}} %d {x:g} {x:>12} {x!r}")
                print(f"{k:#x}|{k:_b}|{k:,}|{k:*^9}|{k:.1f}|{x:.1%}|{x:.{2}}|{'é':>3}|{'a'!r}")
                print([x, 2 * x], (k, [k], "s"), (k,), *[k, 1], sep=" {}, ", end=f"<{k}>")
                print(f"{0.5:.2f}", f"", 7, sep="", flush=True)
    """
    xs, ks = [0.125, -1234.5, 0.0, math.inf, math.nan], [0, -7, 1234567, 255, 2**31 - 1]
    module = load(source)
    module.speak(xs, ks)
    expected = printed()
    tack.kernel(module.speak, parallel=False)(tack.array(xs, tack.f32), tack.array(ks, tack.i32))
    assert printed() == expected


def test_a_format_applies_to_each_component_and_sees_every_bit(printed):
    @tack.kernel
    def speak(a):
        for i in range(1):
            print(tack.mat(a[0], a[1]), f"{a[i]:.10f} {a[1, 1]:6}")

    speak(tack.array([[0.1, 2.0], [3.0, 0.3]], tack.f32))
    tenth = float(np.float32(0.1))
    assert printed() == f"[[0.1, 2.0], [3.0, 0.3]] [{tenth:.10f}, 2.0000000000]    0.3\n"


@pytest.mark.skipif(DEVICE == "cpu", reason="concerns a GPU")
@pytest.mark.parametrize("engine", [DEVICE], indirect=True)
def test_a_gpu_says_when_it_had_no_room_for_more(capfd):
    show(tack.zeros(250_000, tack.i32))
    out, err = capfd.readouterr()
    lines = out.splitlines()
    assert len(set(lines)) == len(lines) > 200_000 and all(x.endswith(" is 0") for x in lines)
    assert f"only {len(lines):,} of its prints" in err


@pytest.mark.parametrize("engine", [DEVICE], indirect=True)
def test_output_reaches_a_pipe_even_if_the_script_never_waits(tmp_path):
    script = f"""
        import tack

        @tack.kernel
        def greet(x):
            for i in range(len(x)):
                print("hello", x[i])

        greet(tack.array([7], device="{DEVICE}"))
    """
    assert run_script(tmp_path, script, prelude="") == "hello 7\n"


def test_none_and_types_print_as_in_python(printed):
    @tack.kernel(parallel=False)
    def describe(a, limit):
        print(limit, f"{limit=} {a.dtype}", (1, None))

    a = tack.zeros(1)
    describe(a, None)
    assert printed() == f"None limit=None {a.dtype} (1, None)\n"
