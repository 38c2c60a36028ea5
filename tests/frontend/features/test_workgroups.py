import math
import textwrap

import numpy as np
import pytest
from support.arrays import assert_holds, sample

import tack

pytestmark = pytest.mark.usefixtures("engine")

GROUP = tack.constant(256)


@pytest.fixture
def kernel_with(load):
    """A kernel `(x, out, n)` whose parallel loop over `i` has the given body."""

    def kernel_with(body):
        head = """
            TWO = tack.constant(2)

            @tack.func
            def wait_unless(skip):
                if skip:
                    return
                tack.barrier()

            @tack.func
            def sign(v):
                if v < 0:
                    return -1
                return 1

            @tack.kernel
            def under_test(x, out, n):
                for i in range(len(out)):
        """
        indented = textwrap.indent(textwrap.dedent(body), " " * 8)
        return load(f"{textwrap.dedent(head)}{indented}\n        out[i] = 1\n").under_test

    return kernel_with


def per_group(values):
    return np.repeat(values, GROUP).astype(np.float32)


@tack.kernel
def positions(out):
    for i, j in tack.ndindex(out.shape[0], out.shape[1]):
        scratch = tack.shared(tack.i32, GROUP)
        scratch[tack.thread_id()] = tack.thread_id()
        out[i, j] = scratch[tack.thread_id()]


@pytest.mark.parametrize("shape", [(0, 5), (1, 1), (3, 100), (37, 19)], ids=str)
def test_thread_id_counts_row_major_iterations_of_any_number(shape):
    out = tack.full(shape, -1)
    positions(out)
    assert_holds(out, (np.arange(out.size) % GROUP).astype(np.int32).reshape(shape))


def test_a_group_starts_at_the_first_iteration_whatever_the_range():
    @tack.kernel
    def stepped(out):
        for i in range(5, len(out), 3):
            out[i] = tack.thread_id() * 2**30  # An i32, so it wraps.

    out = tack.zeros(905, tack.i64)
    stepped(out)
    assert out.numpy()[5::3].tolist() == ((np.arange(300) % GROUP) << 30).astype("i4").tolist()


@tack.func
def mirrored(tile, value):
    tile[tack.thread_id()] = value
    tack.barrier()
    return tile[len(tile) - 1 - tack.thread_id()]


@tack.kernel
def reverse_groups(x, out):
    for i in range(len(out)):
        tile = tack.shared_like(x, 256)
        out[i] = mirrored(tile, x[i])


@pytest.mark.parametrize("scalar", [tack.i8, tack.u64, tack.f32, tack.f64], ids=repr)
def test_a_barrier_orders_shared_memory(scalar):
    host = sample(3 * GROUP, scalar)
    out = tack.zeros_like(host)
    reverse_groups(tack.array(host), out)
    assert_holds(out, host.reshape(3, GROUP)[:, ::-1].reshape(-1))


def test_a_barrier_orders_global_memory():
    @tack.kernel
    def rotate(x):
        for i in range(len(x)):
            lane = tack.thread_id()
            x[i] += 1
            tack.barrier()
            taken = x[i - lane + (lane + 100) % 256]
            tack.barrier()
            x[i] = taken

    x = tack.arange(2 * GROUP)
    rotate(x)
    assert_holds(x, np.roll(np.arange(1, 513, dtype=np.int32).reshape(2, -1), -100, 1).reshape(-1))


def test_a_scan_with_barriers_in_a_while_loop():
    @tack.kernel
    def scan(x):
        tile = tack.shared(tack.i32, 256)
        for i in range(len(x)):
            lane = tack.thread_id()
            tile[lane] = x[i]
            reach = 1
            while reach < 256:
                tack.barrier()
                before = tile[lane - reach] if lane >= reach else 0
                tack.barrier()
                tile[lane] += before
                reach *= 2
            x[i] = tile[lane]

    host = sample((2, GROUP), tack.i32)
    x = tack.array(host).reshape(-1)
    scan(x)
    assert_holds(x, host.cumsum(1, np.int32).reshape(-1))


def test_a_tiled_matrix_product():
    @tack.kernel
    def multiply(a, b, out):
        for top, left, r, c in tack.ndindex(len(out) // 16, out.shape[1] // 16, 16, 16):
            rows = tack.shared_like(a, 256)
            columns = tack.shared_like(b, 256)
            total = 0
            for k in range(0, len(b), 16):
                rows[r * 16 + c] = a[top * 16 + r, k + c]
                columns[r * 16 + c] = b[k + r, left * 16 + c]
                tack.barrier()
                for j in range(16):
                    total += rows[r * 16 + j] * columns[j * 16 + c]
                tack.barrier()
            out[top * 16 + r, left * 16 + c] = total

    a, b = sample((16, 48), tack.i32), sample((48, 32), tack.i32, seed=1)
    out = tack.zeros((16, 32), tack.i32)
    multiply(tack.array(a), tack.array(b), out)
    assert_holds(out, a @ b)


@tack.kernel
def reduce_groups(x, sums, lows, highs):
    for i in range(len(x)):
        sums[i] = tack.block_sum(x[i])
        lows[i] = tack.block_min(x[i])
        highs[i] = tack.block_max(x[i])


def reduced(groups):
    x = tack.array(groups, tack.f32).reshape(-1)
    outputs = [tack.empty_like(x) for _ in range(3)]
    reduce_groups(x, *outputs)
    return outputs


def test_block_reductions_reach_every_lane_in_the_documented_order():
    host = sample((3, GROUP), tack.f32)
    sums, lows, highs = reduced(host)
    columns = host.reshape(3, 16, 16).cumsum(1)[:, -1]
    assert_holds(sums, per_group(columns.cumsum(1)[:, -1]))
    assert_holds(lows, per_group(host.min(1)))
    assert_holds(highs, per_group(host.max(1)))


def test_block_reductions_of_nan_infinity_and_signed_zero():
    nan, inf = math.nan, math.inf
    cases = [
        (1.0, nan, 0, (nan, nan, nan)),
        (inf, nan, 255, (nan, nan, nan)),
        (0.0, -0.0, 0, (0.0, -0.0, 0.0)),
        (0.0, -0.0, 201, (0.0, -0.0, 0.0)),
        (-0.0, 0.0, 17, (0.0, -0.0, 0.0)),
        (-0.0, -0.0, 0, (-0.0, -0.0, -0.0)),
        (-inf, inf, 15, (nan, -inf, inf)),
    ]
    groups = [[one if k == at else rest for k in range(GROUP)] for rest, one, at, _ in cases]
    for which, output in enumerate(reduced(groups)):
        seen = [set(map(repr, group)) for group in output.numpy().reshape(-1, GROUP).tolist()]
        assert seen == [{repr(expected[which])} for *_, expected in cases]


def test_block_reductions_in_loops_and_under_their_own_results():
    @tack.kernel
    def halve_until_small(x, totals):
        for i in range(len(x)):
            value, total = x[i], 0.0
            for _ in range(20):
                if tack.block_max(value) < 2.0:
                    break
                total += tack.block_sum(value) - tack.block_min(value)
                value = tack.floor(value / 2.0)
            totals[i] = total

    host = np.stack([np.arange(GROUP) % 5 + 1, np.ones(GROUP, int)])
    rounds = [[group >> k for k in range(20) if (group >> k).max() >= 2] for group in host]
    totals = tack.empty(host.size)
    halve_until_small(tack.array(host.reshape(-1), tack.f32), totals)
    assert_holds(totals, per_group([sum(v.sum() - v.min() for v in each) for each in rounds]))


def test_a_block_reduction_feeds_a_kernel_wide_reduction():
    @tack.kernel
    def sum_of_maxima(x) -> float:
        total = 0.0
        for i in range(len(x)):
            highest = tack.block_max(x[i])
            if tack.thread_id() == 0:
                total += highest
        return total

    assert sum_of_maxima(tack.arange(3.0 * GROUP)) == 255 + 511 + 767


@pytest.mark.parametrize("value", ["i", "n", "tack.f64(x[i])"])
def test_block_reductions_take_f32(value, kernel_with):
    with pytest.raises(TypeError, match=r"block_sum.*f32"):
        kernel_with(f"s = tack.block_sum({value})")(tack.ones(GROUP), tack.zeros(GROUP), 2)


@pytest.mark.parametrize("collective", ["tack.barrier()", "x[i] = tack.block_min(x[i])"])
def test_a_collective_needs_whole_groups_on_every_call(collective, kernel_with):
    kernel, x = kernel_with(collective), tack.ones(2 * GROUP)
    for count in (1, GROUP, 0, GROUP + 1, GROUP + 1, GROUP - 1):
        out = tack.zeros(count)
        if count % GROUP:
            with pytest.raises(ValueError, match=f"multiple of 256 iterations, not {count}"):
                kernel(x, out, 0)
        else:
            kernel(x, out, 0)
        assert out.sum() == (0 if count % GROUP else count)


UNIFORM = {
    "argument": "if n > 1:\n tack.barrier()",
    "constant and shape": "if len(x) > TWO * n:\n tack.barrier()\nelse:\n tack.barrier()",
    "loop bound": "for k in range(n):\n if k % 2:\n  continue\n tack.barrier()",
    "break": "k = 0\nwhile True:\n tack.barrier()\n k += 1\n if k > n:\n  break",
    "continue": "if n < 0:\n continue\ntack.barrier()",
    "set under uniform control": "k = 0\nif n:\n k = 2\nif k:\n tack.barrier()",
    "reduction result": "if tack.block_sum(x[i]) > 0.0:\n tack.barrier()",
    "reduction as a bound": "for k in range(int(tack.block_max(x[i]))):\n tack.barrier()",
    "reduction first in and": "s = tack.block_max(x[i]) > 0.0 and i > 3",
    "reduction as a condition": "s = 1 if tack.block_max(x[i]) > 0.0 else i",
    "early return": "wait_unless(n > 5)",
    "function of an argument": "if sign(n) > 0:\n tack.barrier()",
    "after a varying branch": "if x[i] > 0:\n x[i] = 2\ntack.barrier()",
    "after a varying loop": "for k in range(i % 3):\n if x[k] > 0:\n  break\ntack.barrier()",
    "after a varying return": "x[i] = sign(x[i])\ntack.barrier()",
    "before a varying continue": "tack.barrier()\nif i < 0:\n continue",
    "after a varying continue's loop": "for k in range(n):\n if i:\n  continue\ntack.barrier()",
}

VARYING = {
    "index": "if i < 100:\n tack.barrier()",
    "group number": "if i // 256 == 0:\n tack.barrier()",
    "thread_id": "if tack.thread_id() == 0:\n s = tack.block_sum(x[i])",
    "else": "if i < 3:\n pass\nelse:\n tack.barrier()",
    "load": "if x[0] > 0:\n tack.barrier()",
    "shared load": "t = tack.shared(tack.i32, 1)\nt[0] = 1\nif t[0]:\n tack.barrier()",
    "local load": "t = tack.local_array(tack.i32, 1)\nt[0] = 1\nif t[0]:\n tack.barrier()",
    "atomic": "if tack.atomic_add(x, 0, 0.0):\n tack.barrier()",
    "for bound": "for k in range(i % 3):\n tack.barrier()",
    "for start": "for k in range(i, 300):\n tack.barrier()",
    "while": "k = i\nwhile k < 3:\n tack.barrier()\n k += 1",
    "set under varying control": "k = 0\nif i > 3:\n k = 1\nif k:\n tack.barrier()",
    "counted by a varying loop": "k = 0\nwhile k < i:\n k += 1\nif k:\n tack.barrier()",
    "varying in a later round": "k = 1\nfor r in range(n):\n if k:\n  tack.barrier()\n k = i",
    "continue": "if i > 3:\n continue\ntack.barrier()",
    "inner continue": "for k in range(n):\n if i > 3:\n  continue\n tack.barrier()",
    "break before": "for k in range(n):\n if i > 3:\n  break\n tack.barrier()",
    "break after": "for k in range(n):\n tack.barrier()\n if i > 3:\n  break",
    "early return": "wait_unless(i > 3)",
    "function of the index": "if sign(i - 3) > 0:\n tack.barrier()",
    "second operand": "if n > 0 and i > 0:\n tack.barrier()",
}

CONDITIONALLY_EVALUATED = {
    "arm": "s = tack.block_sum(x[i]) if n else 0.0",
    "else arm": "s = 0.0 if n else tack.block_sum(x[i])",
    "and": "s = n and tack.block_min(x[i])",
    "or": "s = n or tack.block_min(x[i])",
    "while": "while tack.block_max(x[i]) < 0.0:\n pass",
}


@pytest.mark.parametrize("body", UNIFORM.values(), ids=UNIFORM)
def test_uniform_control_is_accepted(body, kernel_with):
    out = tack.zeros(GROUP)
    kernel_with(body)(tack.ones(GROUP), out, 2)
    assert out.numpy().all()


@pytest.mark.parametrize("body", VARYING.values(), ids=VARYING)
def test_a_collective_that_some_iterations_could_skip_is_refused(body, kernel_with):
    kernel, x, out = kernel_with(body), tack.ones(GROUP), tack.zeros(GROUP)
    for attempt in (lambda: kernel(x, out, 2), lambda: tack.inspect(kernel, x, out, 2)):
        with pytest.raises(ValueError, match=r"^\S*generated_\d+\.py:\d+: .*not uniform"):
            attempt()
    assert not out.numpy().any()


@pytest.mark.parametrize("body", CONDITIONALLY_EVALUATED.values(), ids=CONDITIONALLY_EVALUATED)
def test_a_block_reduction_that_is_conditionally_evaluated_is_refused(body, kernel_with):
    with pytest.raises(ValueError, match=r"generated_\d+\.py:\d+: .*block"):
        kernel_with(body)(tack.ones(GROUP), tack.zeros(GROUP), 2)


@pytest.mark.parametrize("collective", ["tack.barrier()", "s = tack.block_sum(1.0)"])
def test_a_collective_outside_a_parallel_loop_is_refused(collective, load):
    module = load(f"""
        @tack.kernel
        def outside(out):
            {collective}
            for i in range(len(out)):
                out[i] = 1
    """)
    with pytest.raises(tack.UnsupportedSyntaxError, match="parallel loop"):
        module.outside(tack.zeros(GROUP))


def test_shared_memory_has_a_limit(kernel_with):
    x, out = tack.ones(GROUP), tack.zeros(GROUP)
    body = "t = tack.shared(tack.f32, {})\nt[len(t) - 1 - i] = i\nx[i] = t[len(t) - 1 - i]"
    kernel_with(body.format(12 * 1024))(x, out, 0)
    assert_holds(x, np.arange(GROUP, dtype=np.float32))
    with pytest.raises(tack.UnsupportedSyntaxError, match="over the limit of 49,152"):
        kernel_with(body.format(12 * 1024 + 1))(x, out, 0)


@pytest.mark.parametrize(
    "use",
    [
        "tack.barrier()",
        "s = tack.thread_id()",
        "t = tack.shared(tack.f32, 4)",
        "t = tack.shared_like(x, 4)",
        "s = tack.block_sum(x[i])",
        "if False:\n s = tack.block_max(x[i])",
        "if 0:\n wait_unless(n)",
        "continue\ntack.barrier()",
    ],
)
def test_each_function_works_alone_and_in_dead_code(use, kernel_with):
    out = tack.zeros(GROUP)
    kernel_with(use)(tack.ones(GROUP), out, 0)
    assert out.sum() == (0 if use.startswith("continue") else GROUP)
