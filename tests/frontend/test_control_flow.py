"""Branches, loops and the order of evaluation, against the same source run by CPython."""

import itertools

import numpy as np
import pytest
from support.language import check, integers, matches_cpython, values_and_rows

import tack

pytestmark = pytest.mark.usefixtures("engine")

# `note` appends a digit to a log, so a log spells out the order of the calls.
NOTE = """
        @tack.func
        def note(out, i, log, digit, value):
            out[i, log] = out[i, log] * 10 + digit
            return value
"""


def test_branches(load):
    source = """
        @tack.kernel
        def kernel(x, out):
            "A docstring."
            for i in range(len(x)):
                v = x[i]
                if v < -5:
                    kind = 1
                elif v < 0:
                    kind = 2
                    if v % 2:
                        out[i, 1] = v
                elif v:
                    "A lone string."
                    kind = 3
                else:
                    kind = 4
                out[i, 0] = kind
                if v > 6:
                    pass
                elif -3 < v <= 2 != v:
                    continue
                out[i, 2] = v if v > 0 else -v if v < -4 else 100
    """
    matches_cpython(load, source, values_and_rows(3))


def test_while_break_and_continue(load):
    source = """
        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                v, steps = abs(x[i]), 0
                while v > 1:
                    v = 3 * v + 1 if v % 2 else v // 2
                    steps += 1
                out[i, 0] = steps
                total = 0
                for j in range(x[i] + 4):
                    if j % 3 == 1:
                        continue
                    k = 0
                    while True:
                        k += 1
                        if k == 2:
                            continue
                        if k > j:
                            break
                        total += k
                    if total > 40:
                        break
                    total += 1
                out[i, 1] = total
                while False:
                    out[i, 2] = 0
                for j in range(3):
                    break
                    out[i, 2] = 1
    """
    matches_cpython(load, source, values_and_rows(3))


def test_inner_ranges_with_computed_bounds(load):
    source = """
        @tack.kernel
        def kernel(bounds, out):
            for i in range(len(bounds)):
                for k in range(bounds[i, 0], bounds[i, 1], bounds[i, 2]):
                    out[i, 0] = out[i, 0] * 3 + k
                for k in range(bounds[i, 0], bounds[i, 1], -2):
                    out[i, 1] = out[i, 1] * 3 + k
                for k in range(bounds[i, 0], bounds[i, 1]):
                    out[i, 2] = out[i, 2] * 3 + k
                for k in range(5, -1, -1):
                    out[i, 3] = out[i, 3] * 3 + k
    """
    bounds = np.int32(list(itertools.product([-4, 0, 5], [-5, 0, 1, 6], [-7, -2, -1, 1, 3, 20])))
    matches_cpython(load, source, lambda n: (bounds[-n:], np.ones((n, 4), np.int32)), [9, 72])


def test_ranges_at_the_ends_of_i64(load):
    source = """
        @tack.kernel
        def kernel(bounds, out):
            for i in range(len(bounds)):
                for k in range(bounds[i, 0], bounds[i, 1], bounds[i, 2]):
                    out[i, 0] += 1
                    out[i, 1] = k
    """
    low, high = -(2**63), 2**63 - 1
    bounds = np.int64([
        (high - 3, high, 2), (low, high, high), (high, low, low), (low + 3, low, -2),
        (high, low, 1), (low, high, -1), (low, high, 2**62), (2**31 - 2, 2**31 + 2, 1),
    ])  # fmt: skip
    matches_cpython(load, source, lambda n: (bounds, np.zeros((n, 2), np.int64)), [8])


def test_a_zero_step_runs_nothing_and_a_float_bound_truncates(load):
    body = """
        rounds = 0
        for k in range(0, 5, step):
            rounds += 1
        for k in range(5, 0, step):
            rounds += 10
        whole = 0
        for k in range(step + 2.9):
            whole += 1
    """
    step = np.int32([0, 2, -2, 0])
    check(load, {"rounds": [0, 3, 30, 0], "whole": [2, 4, 0, 2]}, "i32", body=body, step=step)


def test_bounds_are_evaluated_once_and_the_variable_is_a_copy(load):
    source = """
        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                out[i, 0] = abs(x[i])
                for k in range(out[i, 0]):
                    out[i, 0] += 1
                stop = 4
                for k in range(stop):
                    stop -= 1
                    k *= 10
                    out[i, 1] += k
                k = 7
                for j in range(2):
                    for _ in range(j, k):
                        out[i, 2] += k
    """
    matches_cpython(load, source, values_and_rows(3))


def test_the_parallel_range(load):
    source = """
        @tack.kernel
        def kernel(hits, start, stop, step):
            for i in range(start, stop, step):
                hits[i + 40] += i + 100
    """
    cases = [(0, 33, 1), (-40, 31, 3), (30, -37, -1), (9, -9, -4), (5, 5, 1), (9, 2, 1), (2, 9, -1)]
    matches_cpython(load, source, lambda k: (np.zeros(80, np.int32), *cases[k]), range(len(cases)))
    hits = tack.zeros(80, tack.i32)
    load(source).kernel(hits, 0, 9, 0)
    assert not hits.numpy().any()


def test_parallel_bounds_come_from_scalars_constants_and_shapes(load):
    source = """
        MARGIN = tack.constant(2)

        @tack.func
        def half(n):
            return n // 2

        @tack.kernel
        def kernel(out, n):
            rows, columns = out.shape
            first = max(-MARGIN + 3, 0)
            last = min(half(rows * 2), n + MARGIN) - (1 if n % 2 else 0)
            for i in range(first, last):
                out[i, columns - 1] = out.size + out.ndim + out.shape[out.ndim - 1]
    """
    matches_cpython(load, source, lambda n: (np.zeros((20, 2), np.int32), n))


def test_ndindex_in_parallel(load):
    source = """
        @tack.kernel
        def kernel(flat, cube, hyper, n):
            for i, j in tack.ndindex(3, n):
                flat[i, j] += 100 * i + j
            for i, j, k in tack.ndindex((1, 3), (2, n), (-1, 2)):
                if j == 4:
                    continue
                cube[i, j, k + 1] += 1000 * i + 10 * j + k
            for i, j, k, m in tack.ndindex(n, 2, 1, (n, 5)):
                hyper[i, j, k, m] += i - j + m + 1
    """

    def arguments(n):
        return *[np.zeros(shape, np.int32) for shape in ((3, n), (3, n, 3), (n, 2, 1, 5))], n

    matches_cpython(load, source, arguments)


def test_ndindex_as_an_inner_loop(load):
    source = """
        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                order = 0
                for j, k in tack.ndindex(x[i] % 4, (-1, x[i] % 3)):
                    order = (order * 7 + 3 * j + k) % 1009
                out[i, 0] = order
                for j, k, m in tack.ndindex(2, 3, 2):
                    if m == k:
                        continue
                    if 6 * j + 2 * k + m > x[i]:
                        break
                    out[i, 1] += 1
    """
    matches_cpython(load, source, values_and_rows(2))


def test_two_negative_extents_do_not_multiply_into_iterations(load):
    source = """
        @tack.kernel
        def kernel(out, n):
            for i, j in tack.ndindex(n, n):
                out[0] = 1
    """
    matches_cpython(load, source, lambda n: (np.zeros(1, np.int32), n), [-3, 0, 1])


def test_each_iteration_starts_from_the_outer_values(load):
    module = load("""
        @tack.kernel
        def kernel(x, out, bias):
            scale = x[0] + 2
            v = [1, 2]
            for i in range(len(out)):
                own, w, shifted = scale, v, bias
                if i % 2:
                    own *= 10
                    w.y = 5
                shifted += i
                out[i] = own + shifted + w.y
    """)
    out, i = tack.zeros(33, tack.i32), np.arange(33)
    module.kernel(tack.array([1]), out, 100)
    assert out.numpy().tolist() == (np.where(i % 2, 35, 5) + 100 + i).tolist()


def test_operands_and_arguments_go_left_to_right(load):
    source = f"""{NOTE}
        @tack.func
        def minus(p, q):
            return p - q

        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                out[i, 0] = note(out, i, 1, 1, 2) + note(out, i, 1, 2, 3) * note(out, i, 1, 3, 4)
                out[i, 0] += minus(q=note(out, i, 2, 1, x[i]), p=note(out, i, 2, 2, 5))
                out[i, 3] = out[i, 3] + note(out, i, 3, 1, 1) + out[i, 3]
                out[i, 0] += note(out, i, 4, 1, x[i]) > note(out, i, 4, 2, 0)
                v = [note(out, i, 5, 1, 0), max(note(out, i, 5, 2, 0), note(out, i, 5, 3, 1))]
                for k in range(note(out, i, 6, 1, v[0]), note(out, i, 6, 2, 2)):
                    note(out, i, 6, 3, k)
                out[i, 7] = x[i] + tack.atomic_add(x, i, 100) + x[i]
    """
    matches_cpython(load, source, values_and_rows(8))


def test_short_circuits_skip_what_python_skips(load):
    source = f"""{NOTE}
        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                v = x[i]
                if note(out, i, 0, 1, v % 5) and note(out, i, 0, 2, i) and note(out, i, 0, 3, v):
                    note(out, i, 0, 4, 0)
                if v > 5 or note(out, i, 1, 1, v < -5) or note(out, i, 1, 2, v % 2) and v > 0:
                    note(out, i, 1, 3, 0)
                c = -3 < note(out, i, 2, 1, v) < note(out, i, 2, 2, 4) > note(out, i, 2, 3, 0)
                out[i, 6] = c + (note(out, i, 3, 1, v) if v % 3 else note(out, i, 3, 2, 7))
                k = 0
                while note(out, i, 4, k + 1, k < v % 4):
                    k += 1
                    if k == 2:
                        continue
                if 0 and note(out, i, 5, 1, 1) or 1 or note(out, i, 5, 2, 1):
                    note(out, i, 5, 3, 0)
    """
    matches_cpython(load, source, values_and_rows(7))


def test_a_guard_protects_a_wild_load(load):
    source = """
        @tack.kernel
        def kernel(where, x, out):
            for i in range(len(where)):
                k = where[i]
                out[i, 0] = x[k] if 0 <= k < len(x) else -1
                out[i, 1] = 0 <= k < len(x) and x[k] > 0
                out[i, 2] = k < 0 or k >= len(x) or x[k] > 0
    """

    def arguments(n):
        where = np.resize(np.int64([2, 2**40, -(2**45), 0, 2**29]), n)
        return where, np.int32([-3, 4, 5]), np.zeros((n, 3), np.int32)

    matches_cpython(load, source, arguments)


def test_the_order_of_an_assignment(load):
    source = f"""{NOTE}
        @tack.kernel
        def kernel(x, out):
            for i in range(len(x)):
                out[i, note(out, i, 0, 2, 4)] = note(out, i, 0, 1, x[i])
                out[i, note(out, i, 1, 1, 1)] += note(out, i, 1, 2, 5)
                k = 5
                k, out[i, k] = 6, k
                out[i, k + 1], k = x[i], 0
                out[i, 2], out[i, 3] = out[i, 4], out[i, 2]
                p, q = 0, 1
                for _ in range(x[i]):
                    p, q = q, p + q
                out[i, 5] = p
    """
    matches_cpython(load, source, values_and_rows(8))


def test_arguments_may_be_one_array(load):
    module = load("""
        @tack.kernel
        def kernel(first, second):
            for i in range(len(first)):
                before = second[i]
                first[i] = before + 1
                first[i] = 10 * second[i] + before
    """)
    x = integers(33)
    both = tack.array(x)
    module.kernel(both, both)
    assert both.numpy().tolist() == (10 * (x + 1) + x).tolist()
