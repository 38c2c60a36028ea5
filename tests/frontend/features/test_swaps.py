"""`atomic_cas`, `atomic_exchange`, the bitwise atomics, and the locks that they can make."""

import numpy as np
import pytest

import tack
from tack.runtime.devices import get_backend

COUNT = 300


def supported(*names):
    known = get_backend().supported_atomic_dtypes
    return [np.dtype(name) for name in names if np.dtype(name) in [t.numpy_dtype for t in known]]


@tack.func
def swap(x, cells, olds, i):
    olds[0, i] = tack.atomic_exchange(cells, 0, x[i])
    olds[1, i] = tack.atomic_cas(cells, 1 + i % 2, 0, x[i])
    tack.atomic_exchange(cells, 3, x[i])
    tack.atomic_cas(cells, 4, 0, x[i])


@tack.kernel
def swap_in_three_types(a, a_cells, a_olds, b, b_cells, b_olds, c, c_cells, c_olds):
    for i in range(len(a)):
        swap(a, a_cells, a_olds, i)
        swap(b, b_cells, b_olds, i)
        swap(c, c_cells, c_olds, i)


@pytest.mark.parametrize("names", ["i1 u4 f4", "u2 i8 f8"])
def test_each_swap_takes_its_turn_on_one_element(engine, names):
    dtypes = (supported(*names.split()) * 3)[:3]
    values = [((np.arange(COUNT) % 100 + 1) * (-1) ** np.arange(COUNT)).astype(t) for t in dtypes]
    groups = [[tack.array(each) for each in (x, 0 * x[:5] + 0, np.stack([x, x]))] for x in values]
    swap_in_three_types(*[array for group in groups for array in group])
    for x, (_, cells, olds) in zip(values, groups, strict=True):
        cells, (exchanged, seen) = cells.numpy(), olds.numpy()
        assert sorted([*exchanged, cells[0]]) == sorted([0, *x])
        for k in (0, 1):
            [winner] = np.flatnonzero(seen[k::2] == 0)
            assert cells[1 + k] == x[k::2][winner]
            assert set(seen[k::2]) == {0, cells[1 + k]}
        assert cells[3] in x
        assert cells[4] in x


def test_cas_compares_bits_and_takes_vectors(engine):
    @tack.kernel
    def replace(cells, expected, olds):
        for i in range(len(cells)):
            olds[i] = tack.atomic_cas(cells, i, expected[i], [7.0, 8.0])

    before = np.array([[np.nan, 0.0], [-0.0, 1.0]], np.float32)
    cells, olds = tack.array(before), tack.zeros((2, 2))
    replace(cells, tack.array(np.array([[np.nan, -0.0], [-0.0, 2.0]], np.float32)), olds)
    assert cells.numpy().tolist() == [[7, 0], [7, 1]]
    assert olds.numpy().tobytes() == before.tobytes()


@tack.kernel
def bitwise(x, ands, ors, xors, flags, firsts):
    for i in range(len(x)):
        k = i * 7 % 5
        tack.atomic_and(ands, k, ~x[i])
        tack.atomic_and(ands, 5, ~x[i])
        tack.atomic_or(ors, k, x[i])
        tack.atomic_or(ors, 5, x[i])
        tack.atomic_xor(xors, k, x[i])
        tack.atomic_xor(xors, 5, x[i])
        bit = tack.u8(1 << i % 7)
        if not tack.atomic_or(flags, 0, bit) & bit:
            firsts[i % 7] += 1


@pytest.mark.parametrize("name", ["u1", "i4", "u8"])
def test_bitwise_atomics_when_gathered_and_when_observed(engine, name):
    for dtype in supported(name):
        count = COUNT if engine == "interpreter" else 40_000
        random = np.random.default_rng(0)
        x = (np.uint64(1) << random.integers(0, 8 * dtype.itemsize, count).astype("u8")).astype(
            dtype
        )
        x[random.random(count) > 40 / count] = 0
        start = np.zeros(7, dtype)
        arrays = [tack.array(each) for each in (~start, start, start, start)]
        firsts = tack.zeros(7, tack.i32)
        bitwise(tack.array(x), *arrays, firsts)
        parts = [*(x[np.arange(count) * 7 % 5 == k] for k in range(5)), x, x[:0]]
        ors = np.array([np.bitwise_or.reduce(part) for part in parts])
        assert (arrays[0].numpy() == ~ors).all()
        assert (arrays[1].numpy() == ors).all()
        assert arrays[2].numpy().tolist() == [np.bitwise_xor.reduce(part) for part in parts]
        assert firsts.numpy().tolist() == [1] * 7


@tack.kernel
def multiply(x, product):
    for i in range(len(x)):
        old = product[0]
        while True:
            seen = tack.atomic_cas(product, 0, old, old * x[i])
            if seen == old:
                break
            old = seen


@pytest.fixture(params=[False, True], ids=["plain", "debug"])
def either_mode(request):
    tack.set_debug(request.param)
    yield
    tack.set_debug(False)


def test_a_retry_loop_ends_and_is_no_race(device, either_mode):
    x = 2 * np.arange(3000, dtype=np.uint32) + 1
    product = tack.ones(1, tack.u32)
    multiply(tack.array(x), product)
    assert product.numpy()[0] == np.multiply.reduce(x, dtype=np.uint32)


@tack.func
def acquire(locks, k):
    while locks[k] != 0 or tack.atomic_cas(locks, k, 0, 1) != 0:
        pass


@tack.kernel
def append(keys, locks, counts, totals):
    for i in range(len(keys)):
        k = keys[i]
        acquire(locks, k)
        count = counts[k]
        counts[k] = count + 1
        totals[k] = totals[k] + count
        locks[k] = 0


def test_a_lock_protects_plain_accesses_or_is_refused(device, either_mode):
    keys = tack.array(np.arange(60_000, dtype=np.int32) % 3)
    locks, counts, totals = (tack.zeros(3, tack.i32) for _ in range(3))
    if not get_backend().supports_locks:
        with pytest.raises(NotImplementedError, match="'locks' is a lock"):
            append(keys, locks, counts, totals)
        return
    append(keys, locks, counts, totals)
    assert counts.numpy().tolist() == [20_000] * 3
    assert totals.numpy().tolist() == [sum(range(20_000))] * 3


def test_a_holder_that_fails_a_check_leaves_nobody_waiting():
    with tack.device("cpu"):
        keys = tack.array((np.arange(400_000) > 100_000).astype(np.int32))
        locks, counts, totals = (tack.zeros(n, tack.i32) for n in (2, 2, 1))
        with pytest.raises(IndexError):
            append(keys, locks, counts, totals)


def test_a_device_that_runs_threads_in_step_refuses_only_locks(load, monkeypatch):
    module = load(
        "@tack.kernel\n"
        "def spin(a):\n"
        "    for i in range(9):\n"
        "        while tack.atomic_exchange(a, 0, 1):\n"
        "            pass\n"
        "        tack.atomic_exchange(a, 0, 0)\n"
        "@tack.kernel\n"
        "def insert(a):\n"
        "    for i in range(9):\n"
        "        slot = 0\n"
        "        while tack.atomic_cas(a, slot, 0, i + 1):\n"
        "            slot += 1\n"
    )
    monkeypatch.setattr(get_backend(), "supports_locks", False)
    a = tack.zeros(9, tack.i32)
    with pytest.raises(NotImplementedError, match="'a' is a lock"):
        module.spin(a)
    module.insert(a)
    assert sorted(a.numpy().tolist()) == list(range(1, 10))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("atomic_or(x, i, 1)", "'x' holds floats"),
        ("atomic_xor(n, i, 1.0)", "is given a float"),
        ("atomic_cas(n, i, 1)", r"a, i, expected, value"),
    ],
)
def test_refusals(load, call, message):
    module = load(f"@tack.kernel\ndef f(x, n):\n    for i in range(3):\n        tack.{call}\n")
    with pytest.raises((TypeError, tack.UnsupportedSyntaxError), match=message):
        module.f(tack.zeros(3), tack.zeros(3, tack.i32))
