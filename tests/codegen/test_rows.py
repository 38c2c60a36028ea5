"""Loops along rows keep the interpreter's bits, however the CPU gives them lanes."""

import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.devices.simd import calls, cpu, source
from support.engines import engine_device

import tack
from tack.backends.cpu.backend import CpuBackend
from tack.ir import nodes as ir
from tack.ir.diagnostics import NOWHERE
from tack.ir.machine import Machine
from tack.ir.passes.cpu import strategy
from tack.runtime.disk import serialize

HAS_INNER_LANES = "SIMD in the inner loop"
SHAPES = [(2, 0), (17, 3), (3, 45), (17, 17)]


def data(shape, dtype, seed=0):
    return np.random.default_rng(seed).normal(0, 3, shape).astype(dtype)


def assert_same_bits(kernel, device, *arguments):
    results = []
    for each in (engine_device("interpreter"), device):
        copies = [argument.copy() for argument in arguments]
        with each:
            kernel(*copies)
        results.append([np.where(x != x, 7, x).tobytes() for x in copies])
    assert results[0] == results[1]


def row_kernel(load, *lines, start="out[i, 0]", rounds="n"):
    body = "".join(f"            {line}\n" for line in lines)
    return load(
        "import math\n@tack.kernel\ndef rows(a, b, out):\n    n = a.shape[1]\n"
        f"    for i in range(len(a)):\n        r, p = {start}, -1\n"
        f"        for j in range({rounds}):\n{body}        out[i, 0], out[i, 1] = r, p\n"
    ).rows


def arguments(shape, dtype):
    return data(shape, dtype), data(shape, dtype, 1), data((shape[0], 3), dtype, 2)


# --- Lanes across rows ---

TILED = {
    "product": (np.float32, 512, "n", ["r += a[i, j] * b[0, j]"]),
    "element": (np.float64, 256, "n", ["out[i, 2] += a[i, j]"]),
    "in place": (np.float64, 512, "n", ["r += a[i, j]", "a[i, j] = r"]),
    "backwards": (np.float32, 128, "n - 1, -1, -1", ["r = r / 2 + a[i, j]", "b[i, j] = r"]),
    "triangle": (np.float32, 256, "i, n", ["r += a[i, j]", "b[i, j] = r"]),
    "every third": (np.int8, 256, "0, n, 3", ["r = r // 2 + a[i, j]"]),
}


@pytest.mark.parametrize("case", TILED)
def test_rows_side_by_side_need_no_gather(load, case):
    dtype, bits, rounds, lines = TILED[case]
    kernel = row_kernel(load, *lines, rounds=rounds)
    for shape in SHAPES:
        assert_same_bits(kernel, cpu(bits), *arguments(shape, dtype))
    with cpu(bits):
        assert calls(tack.inspect(kernel, *arguments((17, 17), dtype)), "masked.load")


def test_rows_of_vectors_go_through_tiles():
    @tack.kernel
    def running_sums(a, out):
        for i in range(a.shape[0]):
            total = tack.vec3(0.0)
            for j in range(a.shape[1]):
                total += a[i, j]
                out[i, j] = total

    host = data((19, 37, 3), np.float32)
    with cpu(512):
        a, out = tack.array(host, tack.vec3()), tack.zeros((19, 37), tack.vec3())
        running_sums(a, out)
        text = tack.inspect(running_sums, a, out)
    assert_array_equal(out.numpy(), host.cumsum(axis=1))
    assert not calls(text, "gather") and not calls(text, "scatter")


def test_overlapping_rows_are_not_loaded_ahead():
    @tack.kernel
    def spread(a, out):
        for i in range(len(a)):
            for j in range(1, a.shape[1]):
                out[i, j] = a[i, j - 1] + 1

    a = np.zeros((17, 40), np.int32)
    with cpu(256):
        spread(a, a)
    assert a.tolist() == [list(range(40))] * 17


# --- Lanes along a row ---

FOLDED = {
    "count": ["if j < n - 1:", "    p += (a[i, j] > 0) != (a[i, j + 1] > 0)"],
    "either arm": ["if a[i, j] < 0:", "    p ^= j + int(b[i, j] < 0)", "else:", "    p ^= 3 * j"],
    "last minimum": ["r = min(r, abs(a[i, j]) * b[i, j] * b[i, j] * a[i, j] * 0)"],
    "first maximum": ["if b[i, j] == b[i, j]:", "    r = max(a[i, j], r)"],
    "first place": ["if a[i, j] > r:", "    r, p = a[i, j], j"],
    "last place": ["if a[i, j] >= r:", "    r, p = a[i, j], j"],
    "costly terms": ["b[i, j] = math.exp(j / 9)", "r += math.exp(j / 7) * (a[i, j] == 0)"],
    "search": ["if a[i, j] < 0 and j > 20:", "    p = j", "    break"],
}
IN_ORDER = {
    "float sum": ["r += a[i, j]"],
    "NaN wins": ["r = r if r > a[i, j] else a[i, j]"],
    "count of records": ["if a[i, j] > r:", "    r = a[i, j]", "    p += 1"],
    "mixed operations": ["p = (p + j) ^ int(a[i, j] < 0)"],
    "search that counts": ["p += 1", "if a[i, j] < 0:", "    break"],
}


@pytest.mark.parametrize("case", [*FOLDED, *IN_ORDER])
def test_ties_zeros_and_nans_go_as_they_would_in_order(load, case):
    kernel = row_kernel(load, *(FOLDED | IN_ORDER)[case])
    rng, device = np.random.default_rng(0), cpu((128, 256, 512)[len(case) % 3], "inner")
    for length in (11, 32, 77):
        a, b = rng.choice(np.float32([0.0, -0.0, np.nan, -1]), (2, 4, length))
        out = np.float32([[np.nan, 0], [-5, 0], [0, 0], [5, 0]])
        assert_same_bits(kernel, device, a, b, out)
    with device:
        assert (HAS_INNER_LANES in tack.inspect(kernel, a, b, out)) == (case in FOLDED)


def test_a_search_checks_only_the_indices_that_it_reaches():
    @tack.kernel
    def find(places, table, out):
        for i in range(len(out)):
            out[i] = any(table[places[i, j]] > 0 for j in range(places.shape[1]))

    places, table, out = np.zeros((1, 40), np.int32), np.int32([0, 1]), np.zeros(1, np.int32)
    places[0, 17:] = 1, *[10**9] * 22
    with cpu(256, "inner"):
        assert HAS_INNER_LANES in tack.inspect(find, places, table, out)
        find(places, table, out)
        assert out[0] == 1
        with pytest.raises(IndexError, match="1000000000"):
            find(places, table * 0, out)


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        (["b[i, : p + 9][j] = t", "r += t", "p -= r > 1e30"], IndexError),
        (["r += t", "assert r < 8.5", "b[i, j] = t"], AssertionError),
    ],
)
def test_no_store_runs_ahead_of_a_check_on_what_the_loop_carries(load, lines, error):
    kernel = row_kernel(load, "t = math.exp(a[i, j])", *lines)
    a, around, out = (np.zeros(shape, np.float32) for shape in ((1, 64), (8, 8), (1, 2)))
    b = around[:1] if error is IndexError else around.reshape(1, 64)
    with cpu(256, "inner"):
        assert HAS_INNER_LANES in tack.inspect(kernel, a, b, out)
        with pytest.raises(error):
            kernel(a, b, out)
    assert not around[1:].any()


def test_an_assertion_fails_before_the_index_that_it_guards(engine):
    @tack.kernel
    def add_up(a, counts, out):
        for i in range(len(out)):
            total = 0
            for j in range(counts[i]):
                assert j < len(a), "too many"
                total += a[j]
            out[i] = total

    out = tack.zeros(1, tack.i32)
    with pytest.raises(AssertionError, match="too many"):
        add_up(tack.ones(50, tack.i32), tack.array([51], tack.i32), out)
        out.numpy()


def test_an_element_is_not_kept_in_a_register_while_its_lock_is_released():
    @tack.kernel
    def count(lock, total, rounds):
        for _ in range(16):
            for _round in range(rounds):
                while tack.atomic_cas(lock, 0, 0, 1) != 0:
                    pass
                total[0] = total[0] + 1
                tack.atomic_exchange(lock, 0, 0)

    lock, total = np.zeros(1, np.int32), np.zeros(1, np.int32)
    with cpu(256, "auto", threads=2):
        for _ in range(3):
            count(lock, total, 20_000)
    assert total[0] == 3 * 16 * 20_000


def test_an_element_is_left_alone_by_a_loop_without_rounds():
    @tack.kernel
    def add_up(a, counts, out):
        for i in range(len(counts)):
            for j in range(counts[i]):
                out[i] += a[j]

    out = np.ones(1, np.int32)
    with cpu(256, "inner"):
        add_up(np.arange(50, dtype=np.int32), np.int32([50] + [0] * 10**5), out)
    assert out[0] == 1 + sum(range(50))


def generated_product(a, x, out):
    for i in range(len(out)):
        out[i] = sum(a[i, j] * x[j] for j in range(len(x)))


def plain_product(a, x, out):
    for i in range(len(out)):
        out[i] = 0
        for j in range(len(x)):
            out[i] += a[i, j] * x[j]


def product_arguments(length):
    return data((2, length), np.float32), data(length, np.float32, 1), np.zeros(2, np.float32)


def test_only_a_generator_or_fast_math_gives_a_float_sum_lanes_along_its_row():
    values = product_arguments(70)
    fast = tack.kernel(plain_product, fast_math=True)
    assert HAS_INNER_LANES in source(tack.kernel(generated_product), *values)
    assert HAS_INNER_LANES in source(fast, *values)
    assert HAS_INNER_LANES not in source(tack.kernel(plain_product), *values)
    with cpu(256, "auto"):
        fast(*values)
    assert_allclose(values[2], values[0] @ values[1], rtol=1e-4)


def test_the_disk_cache_keeps_a_loops_sums():
    total = ir.Local(tack.f32, "total")
    loop = ir.For(ir.Index(tack.i32, "j"), ir.const(tack.i32, 99), (), NOWHERE, sums=(total,))
    copy = serialize.decode(*serialize.encode(replace(loop, is_order_free=True)))
    assert ([each.name for each in copy.sums], copy.is_order_free) == (["total"], True)


@pytest.mark.parametrize("function", [generated_product, plain_product])
@pytest.mark.parametrize("number", [0, 1])
def test_each_candidate_stores_the_same_bits(monkeypatch, function, number):
    def only_one(*arguments):
        candidates = list(find(*arguments))
        lanes.extend(each.choice.lanes for each in candidates)
        yield candidates[number]

    find, lanes = strategy._strategies, []
    monkeypatch.setenv("TACK_CACHE", "off")
    monkeypatch.setattr(strategy, "_strategies", only_one)
    kernel, device = tack.kernel(function), tack.Device(CpuBackend(machine=Machine(256, False)))
    for length in (31, 549):
        assert_same_bits(kernel, device, *product_arguments(length))
    assert set(lanes) == {1, 8}


def test_a_float_reduction_has_one_candidate(monkeypatch):
    @tack.kernel
    def total_of_logs(a) -> float:
        total = 0.0
        for i in range(len(a)):
            total += math.log(sum(a[i, j] for j in range(a.shape[1])))
        return total

    made = []
    monkeypatch.setattr(strategy.Strategy, "__post_init__", lambda self: made.append(self.launch))
    source(total_of_logs, np.ones((40, 40)))
    assert len(strategy.candidates_for(made[0], Machine(256, False), is_disjoint=True)) == 1


# --- Nests that run in order ---


@pytest.mark.parametrize(
    ("rounds", "term"),
    [("j", "a[i, k] * a[j, k]"), ("n", "a[i, k]"), ("j - 1, -1, -1", "a[i, k] * a[k, j]")],
)
def test_a_head_start_never_reads_before_a_store(load, rounds, term):
    kernel = load(
        f"""
        @tack.kernel
        def factor(a):
            n = len(a)
            for _ in range(1):
                for i in range(n - 2, n):
                    for j in range(i + 1):
                        rest = a[i, j]
                        for k in range({rounds}):
                            rest -= {term}
                        a[i, j] = rest / 64
        """
    ).factor
    assert_same_bits(kernel, cpu(256, "auto"), data((27, 27), np.float64))
