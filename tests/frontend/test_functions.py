"""Device functions, and what the names from outside a function mean."""

import math

import numpy as np
import pytest
from support.language import (
    check,
    check_types,
    integers,
    matches_cpython,
    one_of_each,
    values_and_rows,
)

import tack

pytestmark = pytest.mark.usefixtures("engine")


def test_each_call_is_typed_from_its_own_arguments(load):
    outside = """
        @tack.func
        def doubled(x):
            total = x
            total += x
            return total

        @tack.func
        def either(flag, p, q):
            if flag:
                return p, [q, p]
            return q, [q, q]

        @tack.func
        def indirect(x):
            return doubled(x)
    """
    body = "first, v = either(i, x_u8, x_i8)"
    expected = {f"indirect({name})": name[2:] for name in one_of_each()}
    expected |= {"first": "i16", "v.x": "i8", "v.y": "i16", "doubled([x_u8, x_f64]).y": "f64"}
    check_types(load, expected, outside=outside, body=body, **one_of_each())


def test_numbers_pass_by_value_and_arrays_by_reference(load):
    source = """
        @tack.func
        def bump(row, i, amount):
            amount += len(row) + row.shape[1]
            same = row
            same[i, 0] += amount
            i = -1

        @tack.func
        def swapped(amount, i):
            return i, amount

        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                amount = x[i]
                bump(out, i, amount)
                bump(out, i, amount)
                out[i, 1], out[i, 2] = swapped(i, amount)
    """
    matches_cpython(load, source, values_and_rows(3))


def test_returns_under_branches_and_loops(load):
    source = """
        @tack.func
        def classify(v):
            if v < -6:
                return -1
            elif v < -3:
                if v % 2:
                    return -2
            else:
                v *= 2
            for j in range(3):
                k = 0
                while True:
                    k += 1
                    if j * 5 + k == v:
                        return 10 * j + k
                    if k == 4:
                        break
            return v

        @tack.func
        def mark(out, i, v):
            for k in range(3):
                if k > v:
                    return
                out[i, 2] += 1
            out[i, 2] *= 2

        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                for k in range(2):
                    out[i, k] = classify(classify(x[i] + k))
                    mark(out, i, x[i])
    """
    matches_cpython(load, source, values_and_rows(3))


def test_tuples_are_unpacked_passed_on_and_parked(load):
    source = """
        @tack.func
        def split(v):
            if v < 0:
                return -1, [-v, 0]
            return 1, [v, v * v]

        @tack.func
        def onward(v):
            return split(v + 1)

        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                parked = onward(x[i])
                if i % 3:
                    parked = split(i)
                    late = split(-i)
                x[i] = 0
                out[i, 0], pair = parked
                out[i, 1], out[i, 2] = pair
                if i % 3:
                    out[i, 3] = late[-1][0]
    """
    matches_cpython(load, source, values_and_rows(4))


def test_keywords_and_defaults(load):
    source = """
        BASE = tack.constant(7)

        @tack.func
        def digits(a, /, b, c=3, *, d=BASE, pair=(1, -2)):
            return 1000 * a + 100 * b + 10 * c + d + pair[1]

        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                out[i, 0] = digits(1, x[i])
                out[i, 1] = digits(1, d=x[i], b=5)
                out[i, 2] = digits(x[i], 2, pair=[0, 0], c=0)
    """
    matches_cpython(load, source, values_and_rows(3))


def test_a_float_default_is_weak(load):
    outside = """
        import numpy as np

        @tack.func
        def scaled(x, factor=0.1, limit=math.inf, floor=np.int16(-1)):
            return max(min(x * factor, limit), floor)
    """
    d = np.linspace(1, 2, 5)
    check(load, {"scaled(d)": d * 0.1}, "f64", outside=outside, d=d)


def test_every_spelling_of_an_intrinsic(load):
    outside = """
        import math as m
        import tack as tk
        from math import floor, pi, sqrt as root
        from tack import ceil, fabs as magnitude, u8, vec2
    """
    spellings = ["sqrt", "math.sqrt", "m.sqrt", "tack.sqrt", "tk.sqrt", "root"]
    expected = {f"{name}(x)": 1.5 for name in spellings}
    expected |= {"floor(x)": 2, "ceil(x)": 3, "magnitude(-x)": 2.25, "u8(x)": 2, "pi": math.pi}
    expected |= {"vec2(x).y": 2.25, "tack.abs(-x)": 2.25, "math.pow(x, 2)": 2.25**2}
    check(load, expected, "f64", outside=outside, x=np.array([2.25]))


def test_a_device_function_and_a_local_hide_other_names(load):
    outside = """
        LIMIT = tack.constant(1)

        @tack.func
        def sqrt(x):
            return x + LIMIT

        @tack.func
        def max(x):
            return -x
    """
    expected = {"sqrt(x)": 10, "math.sqrt(x)": 3, "max(x)": -9, "LIMIT + min": 8}
    check(load, expected, "i32", outside=outside, body="LIMIT, min = 5, 3", x=np.int32([9]))


def test_names_are_found_where_the_function_was_defined(load):
    library = load("""
        GAIN = tack.constant(3)

        def make_offset(amount):
            GAIN = tack.constant(amount)

            @tack.func
            def offset(x):
                return x + GAIN

            return offset

        plus_ten, plus_twenty = make_offset(10), make_offset(20)

        @tack.func
        def amplify(x):
            return plus_ten(x * GAIN)
    """)
    module = load("""
        GAIN = tack.constant(1000)

        @tack.kernel
        def kernel(x):
            for i in range(len(x)):
                x[i] = renamed(library.amplify(x[i])) + library.GAIN + later()

        @tack.func
        def later():
            return GAIN
    """)
    module.library, module.renamed = library, library.plus_twenty
    x = tack.array(integers(9))
    module.kernel(x)
    assert x.numpy().tolist() == (integers(9) * 3 + 1033).tolist()


def test_a_failed_compilation_remembers_nothing(load):
    module = load("""
        GAIN = tack.constant(1)

        @tack.kernel
        def kernel(out):
            for i in range(len(out)):
                out[i] = GAIN
                out[i] += MISSING
    """)
    out = tack.zeros(1)
    with pytest.raises(NameError):
        module.kernel(out)
    assert out.numpy().tolist() == [0]
    module.GAIN, module.MISSING = tack.constant(2), tack.constant(10)
    module.kernel(out)
    assert out.numpy().tolist() == [12]
