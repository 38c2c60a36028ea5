"""Short arrays are compiled in, and yet a call always sees what they hold now."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices.threads import integers, threads_device
from support.engines import DEVICE
from support.tables import tables_at_any_size

import tack
import tack.cache
from tack.ir.passes import tables

NX, NY = 37, 9
MOVES = np.array([(x, y) for x in (0, 1, -1) for y in (0, 1, -1)], np.int32)
WEIGHTS = np.array([4, 1, 1, 1, 0, 0, 1, 0, 0], np.float32)
GRID = integers((NY, NX), dtype=np.float32)


@pytest.fixture(autouse=True)
def _small_calls_count():
    with tables_at_any_size():
        yield


def periodic_blur():
    @tack.kernel
    def blur(a, moves, weights, out):
        for y, x in tack.ndindex(out.shape[0], out.shape[1]):
            total = -0.0
            for k in range(len(weights)):
                u, v = (x + moves[k, 0]) % a.shape[1], (y + moves[k, 1]) % a.shape[0]
                total += weights[k] * a[v, u]
            out[y, x] = total

    return blur


def blurred(grid, moves, weights):
    total = np.full_like(grid, -0.0)
    with np.errstate(invalid="ignore"):
        for (dx, dy), weight in zip(moves, weights, strict=False):
            total += weight * np.roll(grid, (-dy, -dx), (0, 1))
    return total


def on_device(*arrays):
    return [tack.array(each) for each in (*arrays, np.zeros_like(arrays[0]))]


def check(kernel, a, moves, weights, out, calls=1):
    for _ in range(calls):
        kernel(a, moves, weights, out)
    got, expected = out.numpy(), blurred(a.numpy(), moves.numpy(), weights.numpy())
    assert_array_equal(got, expected)
    assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


def compiled_in(kernel, *arguments):
    notes = tack.inspect(kernel, *arguments, mode="ir").splitlines()
    return {x for n in notes if "compiled in" in n for x in n[2:].partition(":")[0].split(", ")}


@tack.kernel(parallel=False)
def poke(array, position, value):
    array.flat[position] = value


def test_every_way_of_writing_a_table_is_seen_on_the_native_path_too():
    blur = periodic_blur()
    with tack.device(DEVICE):
        arguments = _, moves, weights, _ = on_device(GRID, MOVES, WEIGHTS)
        assert compiled_in(blur, *arguments) == {"moves", "weights"}
        writes = [
            lambda: poke(moves, 17, 3),
            lambda: poke(weights.reshape((3, 3)), 8, 2.0),
            lambda: tack.copyto(moves, tack.array(MOVES[::-1].copy())),
            lambda: weights.fill(0.5),
        ]
        if DEVICE == "cpu":
            writes.append(lambda: np.from_dlpack(weights).__setitem__(0, 7))
        for write in writes:
            check(blur, *arguments, calls=10)
            write()
            check(blur, *arguments)
            tack.copyto(moves, tack.array(MOVES))
            tack.copyto(weights, tack.array(WEIGHTS))
    assert blur._variants.compilations == 1


def test_a_graph_sees_a_table_change_inside_it_and_between_its_launches():
    blur = periodic_blur()
    with tack.device(DEVICE):
        arguments = a, moves, weights, out = on_device(GRID, MOVES, WEIGHTS)
        first = tack.zeros_like(out)
        with tack.Graph() as graph:
            blur(a, moves, weights, first)
            poke(weights, 8, 2.0)
            blur(*arguments)
        assert compiled_in(blur, *arguments)
        for offsets in (MOVES, -MOVES, MOVES):
            tack.copyto(moves, offsets)
            tack.copyto(weights, WEIGHTS)
            graph.launch()
            assert_array_equal(first.numpy(), blurred(GRID, offsets, WEIGHTS))
            check(blur, *arguments, calls=0)


@pytest.mark.skipif(not DEVICE.startswith("cuda"), reason="needs a CUDA device")
@pytest.mark.parametrize("is_warm", [False, True])
def test_a_graph_of_pytorch_sees_a_tensor_change(is_warm):
    torch, blur = pytest.importorskip("torch"), periodic_blur()
    tensors = [torch.tensor(each, device=DEVICE) for each in (GRID, MOVES, WEIGHTS, GRID)]
    graph = torch.cuda.CUDAGraph()
    for _ in range(10 * is_warm):
        blur(*tensors)
    with torch.cuda.graph(graph):
        blur(*tensors)
    assert bool(compiled_in(blur, *tensors)) == is_warm
    for sign in (-1, 1):
        tensors[1].neg_()
        graph.replay()
        assert_array_equal(tensors[3].cpu().numpy(), blurred(GRID, sign * MOVES, WEIGHTS))


def test_other_tables_and_other_lengths_need_no_other_code():
    blur = periodic_blur()
    with tack.device(DEVICE):
        for count in (9, 9, 4, 0, 11, 9):
            moves = np.resize(MOVES, (11, 2))
            check(blur, *on_device(GRID, moves, np.resize(WEIGHTS, count)), calls=9)
            check(blur, *on_device(GRID, -moves, np.resize(WEIGHTS, count)))
    assert blur._variants.compilations == 1


def test_a_zero_keeps_its_sign_and_still_multiplies():
    blur, grid = periodic_blur(), np.ones_like(GRID)
    weights = np.array([-0.0] * 8 + [-1.0], np.float32)
    grid[:4], grid[6, 5] = 0.0, np.inf
    with tack.device(DEVICE):
        assert "weights" in compiled_in(blur, *on_device(grid, MOVES, weights))
        check(blur, *on_device(grid, MOVES, weights))
        weights[3] = 0.0
        check(blur, *on_device(grid, MOVES, weights))


@pytest.mark.parametrize("shift", [0, 1], ids=["same", "changed"])
def test_a_few_workgroups_stand_in_for_all_those_of_the_general_code(monkeypatch, shift):
    monkeypatch.setattr(tables, "_MOST_SPARE_GROUPS", 2)
    blur, grid = periodic_blur(), integers((15, NX), dtype=np.float32)
    with threads_device():
        assert compiled_in(blur, *on_device(grid, MOVES, WEIGHTS))
        check(blur, *on_device(grid, MOVES + shift, WEIGHTS))


def test_a_small_call_skips_the_comparison(monkeypatch):
    monkeypatch.setitem(tables.LEAST_WORK, "cpu", 2**18)
    blur = periodic_blur()
    with tack.device("cpu"):
        for rows, expected in [(1, [False, False, True]), (2000, [True] * 3)]:
            arrays = on_device(integers((rows, NX), dtype=np.float32), MOVES, WEIGHTS)
            check(blur, *arrays, calls=10)
            arguments = blur._arguments(arrays, {})
            plan = blur._variants.find(arguments, arguments.placement(None)).with_tables.plan
            assert [bool(size.iterations) for size in plan.sizes(arguments.scalars)] == expected
    assert blur._variants.compilations == 1


def test_a_table_that_the_call_writes_by_another_name_is_read_afterwards():
    @tack.kernel
    def set_and_sum(steps, same, a, out):
        same[2] = 2
        for i in range(len(out)):
            total = 0
            for k in range(6):
                total += a[(i + steps[k]) % len(a)]
            out[i] = total

    a, first = integers(40), np.array([0, 1, 1, 0, 1, 0], np.int32)
    with tack.device(DEVICE):
        steps, other, data, out = map(tack.array, (first, first, a, a))
        assert compiled_in(set_and_sum, steps, other, data, out) == {"steps"}
        for same in (other, steps):
            for _ in range(10 if same is other else 1):
                set_and_sum(steps, same, data, out)
            assert_array_equal(out.numpy(), sum(np.roll(a, -step) for step in steps.numpy()))
        assert steps.numpy()[2] == 2


def test_an_index_is_judged_by_what_the_table_holds_now():
    @tack.kernel
    def gather(steps, a, out):
        for i in range(len(out)):
            total = 0
            for k in range(8):
                total += a[3 * steps[k] * steps[k] + i]
            out[i] = total

    a, near = integers(43), np.array([0, 1] * 4, np.int32)
    with tack.device(DEVICE):
        out = tack.zeros(40, tack.i32)
        assert compiled_in(gather, tack.array(near), tack.array(a), out)
        for _ in range(10):
            gather(tack.array(near), tack.array(a), out)
        assert_array_equal(out.numpy(), 4 * (a[:40] + a[3:]))
        gather(tack.array(0 * near), tack.array(a[:40]), out)
        assert_array_equal(out.numpy(), 8 * a[:40])
        for steps, data in [(near, a[:42]), (2 * near, a)]:
            with pytest.raises(IndexError, match="is outside"):
                gather(tack.array(steps), tack.array(data), out)
                tack.sync()


def test_arrays_that_may_well_change_are_left_out():
    @tack.kernel
    def forced(a, steps, settings, centres, unset, out):
        for i in range(len(out)):
            total = settings[0] + settings[1] * settings[2] + settings[3]
            for k in range(12):
                total += a[(i + len(a) - steps[k]) % len(a)]
            for k in range(4):
                total += centres[k] * unset[k]
            out[i] = total

    steps, floats = np.array([0, 1, -1] * 4), ([1, 1, 0, 0], [1, 2, 3, 4], [0] * 4)
    a, settings, centres, unset = (np.array(each, np.float32) for each in (range(50), *floats))
    with tack.device("cpu"):
        assert compiled_in(forced, a, steps, settings, centres, unset, a.copy()) == {"steps"}


def test_a_kernel_that_would_gain_little_has_one_form():
    @tack.kernel
    def smooth(a, weights, out):
        for i in range(len(out)):
            total = 0.0
            for k in range(9):
                total += weights[k] * a[i + k]
            out[i] = total

    with tack.device("cpu"):
        assert not compiled_in(smooth, GRID[0], WEIGHTS, GRID[1, :20].copy())


def test_the_disk_cache_tells_tables_apart(tmp_path):
    tack.cache.configure(mode="write", directory=tmp_path)
    try:
        with tack.device("cpu"):
            for moves, compiles in [(MOVES, True), (-MOVES, True), (MOVES, False)]:
                before, blur = tack.cache.stats()["variant_miss"], periodic_blur()
                check(blur, *on_device(GRID, moves, WEIGHTS))
                check(blur, *on_device(GRID, 2 * moves, WEIGHTS))
                assert tack.cache.stats()["variant_miss"] - before == compiles
    finally:
        tack.cache.configure(mode="off")


def test_an_update_rounds_alike_with_and_without_its_table_compiled_in():
    @tack.kernel
    def push(a, places, weights, out):
        for i in range(len(a)):
            for k in range(len(places)):
                out[i * 4 + places[k]] += a[i] * weights[k]

    # Only the table shows that no two iterations meet. An atomic cannot fuse the product.
    a, before = np.random.default_rng(0).normal(size=(2, 200)).astype(np.float32)
    weights, out = np.float32([0.3, 0.3, 0.7, 0.7]), tack.array(before)
    arguments = tack.array(a[:50]), tack.array([0, 1, 2, 3], tack.i32), tack.array(weights), out
    push(*arguments)
    assert_array_equal(out.numpy(), before + np.outer(a[:50], weights).ravel())
