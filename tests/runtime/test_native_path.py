"""The native call path against the Python path, which is its oracle, and against NumPy."""

import dataclasses
import gc
import random
import sys
import threading
import typing
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.arrays import is_a_real_gpu
from support.engines import DEVICE

import tack
from tack.runtime.calls import running

pytestmark = pytest.mark.usefixtures("device")


@pytest.fixture
def python_calls(monkeypatch):
    """The names of the kernels that took the Python path, in order."""
    calls, run = [], running.run

    def counted(variants, *arguments):
        calls.append(variants.kernel.name)
        return run(variants, *arguments)

    monkeypatch.setattr(running, "run", counted)
    return calls


def assert_goes_native(call, python_calls):
    for _ in range(20):
        call()
    python_calls.clear()
    result = call()
    assert python_calls == []
    return result


def make_axpy():
    @tack.kernel
    def axpy(a, x, y, out, n=4):
        for i in range(n):
            out[i] = a * x[i] + y[i]

    return axpy


@tack.func
def twice(x):
    return 2 * x


@tack.func
def thrice(x):
    return 3 * x


def make_classes():
    @tack.device_class
    class Base:
        BIAS = 1
        optional = None

    @tack.device_class
    class Leaf(Base):
        def __init__(self, values):
            self.values, self.gain, self.steps = values, 2, (1, 2)
            self.shape_function, self.label, self._cache = twice, "leaf", None

    @tack.device_class
    class Tree:
        def __init__(self, leaf, out):
            self.leaf, self.out, self.start = leaf, out, 0

        @tack.kernel
        def step(self, count):
            for i in range(self.start, count):
                leaf = self.leaf
                value = leaf.shape_function(leaf.values[i]) * leaf.gain + leaf.steps[1]
                self.out[i] = value + leaf.BIAS

    return Base, Leaf, Tree


@pytest.mark.parametrize("make", [tack.array, np.array], ids=["tack", "numpy"])
@pytest.mark.parametrize("a", [3, True, np.True_, 2.5, np.float32(2.5), np.int16(3), 2**40])
def test_scalars_and_arrays(python_calls, make, a):
    axpy, x = make_axpy(), np.arange(6, dtype=np.float32)
    arrays = [make(each) for each in (x, x, 0 * x)]
    assert_goes_native(lambda: axpy(a, *arrays, 5), python_calls)
    assert_array_equal(np.asarray(arrays[2]), [*(np.float32(a) * x + x)[:5], 0])


def test_numbers_with_conversions_of_their_own_stay_in_python():
    class Kilometres(float):
        def __float__(self):
            return 1000 * self.real

    axpy, zeros = make_axpy(), tack.zeros(4)
    for a, value in [(Kilometres(2), 2000), (np.timedelta64(5, "ns"), 5)]:
        for _ in range(40):
            out = tack.zeros(4)
            axpy(a, tack.ones(4), zeros, out)
            assert out[0] == value


def test_a_class_constant_that_comes_to_be_hidden(python_calls):
    _, Leaf, Tree = make_classes()
    Leaf._spare = None
    tree = Tree(Leaf(tack.zeros(1, tack.i32)), tack.zeros(1))
    assert_goes_native(lambda: tree.step(1), python_calls)
    del Leaf._spare
    Leaf.BIAS = 9
    tree.step(1)
    assert tree.out[0] == 2 + 9


def test_keywords_and_defaults(python_calls):
    axpy, x, out = make_axpy(), tack.ones(6), tack.zeros(6)
    y = tack.full(6, 10.0)
    assert_goes_native(lambda: axpy(2.0, out=out, y=y, x=x), python_calls)
    assert_array_equal(out.numpy(), [12, 12, 12, 12, 0, 0])
    axpy(2.0, out=out, x=y, y=x)
    assert_array_equal(out.numpy(), [21, 21, 21, 21, 0, 0])


def test_new_objects_and_new_attribute_values_stay_native(python_calls):
    _, Leaf, Tree = make_classes()
    out = tack.zeros(4, tack.i32)
    assert_goes_native(lambda: Tree(Leaf(tack.arange(4)), out).step(4), python_calls)
    tree = Tree(Leaf(tack.arange(10, 16)), tack.zeros(6, tack.i32))
    tree.start, tree.leaf.gain, tree.leaf.steps = 1, 5, (0, 100)
    tree.step(6)
    assert python_calls == []
    assert_array_equal(tree.out.numpy(), [0, *(np.arange(11, 16) * 10 + 101)])


def test_slots_named_tuples_textures_and_soa(python_calls):
    @tack.device_class
    class Pair(typing.NamedTuple):
        first: float
        second: float

    @tack.device_class
    @dataclasses.dataclass(slots=True)
    class Scene:
        pair: Pair
        texture: object

    @tack.kernel
    def shade(scene, out):
        for i in range(len(out)):
            out[i] = [scene.pair.first, scene.pair.second, scene.texture.sample(1.0, 1.0, 1.0)]

    scene = Scene(Pair(1.0, 2.0), tack.texture3d(tack.ones((2, 2, 2))))
    out = tack.zeros(2, tack.vec3(), layout="soa")
    assert_goes_native(lambda: shade(scene, out), python_calls)
    scene.pair, scene.texture = Pair(3.0, 4.0), tack.texture3d(tack.full((3, 2, 2), 5.0))
    shade(scene, out)
    assert python_calls == []
    assert_array_equal(out.numpy(), [[3, 4, 5]] * 2)


def test_several_launches_with_a_reduction_between(python_calls):
    @tack.kernel
    def centre(x, out):
        total = 0
        for i in range(len(x)):
            total += x[i]
        for i, j in tack.ndindex(len(x), 2):
            out[i, j] = x[i] - total * j

    def call(n):
        out = tack.zeros((n, 2), tack.i32)
        centre(tack.arange(n), out)
        return out.numpy()

    assert_goes_native(lambda: call(5), python_calls)
    for n in (0, 1, 300, 5000):
        assert_array_equal(call(n), np.arange(n)[:, None] - [0, n * (n - 1) // 2])
    assert python_calls == []


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(tack.i8, -5), (tack.u16, 65535), (tack.i64, -(2**62)), (tack.u64, 2**64 - 1)]
    + [(dtype, -1.5) for dtype in (tack.f32, tack.f64)],
)
def test_results(python_calls, dtype, value):
    @tack.kernel
    def first(x) -> dtype:
        for _ in range(1):
            pass
        return x[0]

    x = tack.full(1, value, dtype)
    result = assert_goes_native(lambda: first(x), python_calls)
    assert (result, type(result)) == (value, type(value))


def test_threads_that_wait_for_one_kernel_each_get_their_own_result():
    @tack.kernel
    def total(x) -> int:
        result = 0
        for i in range(len(x)):
            result += x[i]
        return result

    def work(value):
        with device:
            x = tack.full(20_000, value, tack.i32)
            return {total(x) for _ in range(100)}

    device = tack.get_default_device()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(4))) == [{20_000 * value} for value in range(4)]


def test_a_call_with_a_result_raises_for_its_own_failed_check(python_calls):
    @tack.kernel
    def gather(x, places) -> int:
        result = 0
        for i in range(len(places)):
            result += x[places[i]]
        return result

    x, good, bad = tack.arange(4), tack.array([1, 3]), tack.array([1, 4])
    assert_goes_native(lambda: gather(x, good), python_calls)
    with pytest.raises(IndexError, match=r"index 4 is outside \[0, 4\)"):
        gather(x, bad)
    assert (gather(x, good), python_calls) == (4, [])


def test_a_call_on_exported_memory_is_native_too(python_calls):
    axpy, x, out = make_axpy(), tack.ones(4), tack.zeros(4)
    out._buffers[0].share()
    assert_goes_native(lambda: axpy(2.0, x, x, out), python_calls)
    assert_array_equal(out.numpy(), [3] * 4)


def test_an_extent_that_sizes_a_local_array_is_guarded(python_calls):
    @tack.kernel
    def reverse(rows):
        for i in range(len(rows)):
            row = tack.local_array(tack.i32, rows.shape[1])
            for k in range(len(row)):
                row[k] = rows[i, k]
            for k in range(len(row)):
                rows[i, k] = row[len(row) - 1 - k]

    assert_goes_native(lambda: reverse(tack.zeros((2, 2), tack.i32)), python_calls)
    rows = tack.arange(10).reshape(2, 5)
    reverse(rows)
    assert_array_equal(rows.numpy(), np.arange(10).reshape(2, 5)[:, ::-1])


def test_debug_mode_and_the_default_device_are_guarded(python_calls):
    axpy, x = make_axpy(), tack.ones(4)
    assert_goes_native(lambda: axpy(1.0, x, x, tack.ones(4), 4), python_calls)
    tack.set_debug(True)
    try:
        with pytest.raises(IndexError, match=r"index 4 is outside \[0, 4\)"):
            axpy(1.0, x, x, tack.ones(4), 5)
    finally:
        tack.set_debug(False)
    python_calls.clear()
    with tack.device("cpu", num_threads=1):
        axpy(1.0, x, x, tack.ones_like(x), 4)
    assert python_calls == ["axpy"]


def outcome(call, arrays):
    try:
        result = call()
    except Exception as error:
        result = (type(error), str(error))
    return result, [np.asarray(array).tobytes() for array in arrays]


def random_array(rng):
    dtype = rng.choice([np.float32] * 6 + [np.float64, np.int32])
    host = np.arange(rng.choice([8, 8, 12]), dtype=dtype) + rng.randrange(9)
    kind = rng.randrange(16)
    if kind == 0:
        return host.repeat(2)[::2]
    if kind == 1:
        host.flags.writeable = False
    if kind == 2:
        return tack.array_from_ptr(host, len(host), dtype, device="cpu")
    if kind == 3:
        return tack.array(host.reshape(2, -1))
    return host if kind < 7 else tack.array(host)


@pytest.mark.parametrize("seed", range(3))
def test_any_call_does_what_the_python_path_does(python_calls, seed):
    @tack.kernel
    def blend(a, x, y, out, n, m=1):
        for i in range(min(n * m, 8)):
            out[i] = a
            out[i] += x[i] + y[i]

    def random_call(number):
        rng = random.Random(seed * 10_000 + number % 150)
        arrays = [random_array(rng) if rng.random() < 0.2 else tack.ones(8) for _ in range(3)]
        if rng.random() < 0.2:
            arrays[0] = arrays[2]
        odd = [2, 2**31, 2**63, 2**64, 1e300, float("nan"), np.float32(0.1), None, "1"]
        a = rng.choice(odd) if rng.random() < 0.3 else rng.random()
        n = rng.choice([8, 8, 8, 5, 0, -3, 2**20, True, 2**40])
        extra = rng.choice([(), (), (), (2**20,), (-1,), (1, 1)])
        return (a, *arrays, n, *extra), arrays

    def in_python(*arguments):
        blend._countdown += 1  # So that only the other calls decide what goes native.
        return blend._call_in_python(*arguments)

    for number in range(600):
        arguments, arrays = random_call(number)
        twins, twin_arrays = random_call(number)
        actual = outcome(lambda: blend(*arguments), arrays)  # noqa: B023
        assert actual == outcome(lambda: in_python(*twins), twin_arrays), number  # noqa: B023
    assert python_calls.count("blend") < 2 * 600 - 200


@pytest.mark.parametrize("seed", range(3))
def test_any_change_to_an_object_does_what_the_python_path_does(python_calls, seed):
    Base, Leaf, Tree = make_classes()
    rng = random.Random(seed)
    wide = tack.zeros(1, tack.f64)
    changes = [
        ("leaf", "gain", [3, 0.1, 2**40, None, np.int8(2), tack.constant(4)]),
        ("leaf", "steps", [(5, 6), (1, 0.1), (1,), (1, 2, 3), (1, "2"), [1, 2]]),
        ("leaf", "values", [tack.ones(8, tack.i32), tack.ones(8), np.ones(8), 1]),
        ("leaf", "shape_function", [thrice, tack.i8, abs]),
        ("leaf", "label", ["other", wide, (wide,)]),
        ("leaf", "BIAS", [7, 8, 0.1, -0.0]),
        ("leaf", "_cache", [wide]),
        ("leaf", "added", [wide, 1]),
        ("tree", "start", [2, 9, 1.5, 2**31]),
        ("tree", "leaf", [None, 3]),
        ("Leaf", "BIAS", [10, 0.1, None]),
        ("Leaf", "gain", [1]),
        ("Base", "BIAS", [20, tack.constant(0.1, tack.f64), tack.constant((1, 2))]),
        ("Base", "optional", [wide, 5]),
    ]
    missing = object()
    for _ in range(40):
        tree = Tree(Leaf(tack.arange(8)), tack.zeros(8))
        tree.leaf.gain = 0.1
        assert_goes_native(lambda: tree.step(8), python_calls)  # noqa: B023
        holder, name, values = rng.choice(changes)
        holder = {"leaf": tree.leaf, "tree": tree, "Leaf": Leaf, "Base": Base}[holder]
        before = vars(holder).get(name, missing)
        setattr(holder, name, rng.choice(values))
        outcomes = []
        for call in (Tree.step, Tree.step._call_in_python):
            tree.out.fill(0)
            outcomes.append(outcome(lambda: call(tree, 8), [tree.out]))  # noqa: B023
        assert outcomes[0] == outcomes[1], name
        delattr(holder, name) if before is missing else setattr(holder, name, before)


def test_a_million_calls_leave_reference_counts_level(python_calls):
    _, Leaf, Tree = make_classes()
    tree = Tree(Leaf(tack.arange(4)), tack.zeros(4))
    axpy, a, n, host = make_axpy(), 1.5 + len(python_calls), 4, np.ones(4, np.float32)

    @tack.kernel
    def count(x) -> float:
        for _ in range(1):
            pass
        return x[0]

    def calls():
        tree.step(n)
        axpy(a, host, host, out=host, n=0)
        count(host)

    assert_goes_native(calls, python_calls)
    leaf = tree.leaf
    watched = [tree, leaf, leaf.values, leaf.values._summary, leaf.steps, tree.out, host, a]
    watched += [vars(tree), vars(leaf), Leaf, twice, axpy, axpy.__call__, host.dtype]
    gc.collect()
    before = [sys.getrefcount(each) for each in watched]
    nones, blocks = sys.getrefcount(None), sys.getallocatedblocks()
    is_quick = DEVICE == "cpu" or is_a_real_gpu()
    for _ in range((1_000_000 if is_quick else 15_000) // 3 + 1):
        calls()
    assert [sys.getrefcount(each) for each in watched] == before
    assert abs(sys.getrefcount(None) - nones) < 1000
    assert sys.getallocatedblocks() - blocks < 1000
    assert python_calls == []


def test_forms_keep_no_argument_or_class_alive(python_calls):
    @tack.kernel
    def read(source, out):
        for i in range(len(out)):
            out[i] = source.values[i] + source.BIAS

    out = tack.zeros(3)
    for bias in range(3):  # A new class may get the address of a dead one.
        base, leaf_class, _ = make_classes()
        base.BIAS = bias
        leaf = leaf_class(tack.ones(3))
        read(leaf, out)
        assert_array_equal(out.numpy(), [1 + bias] * 3)
        assert_goes_native(lambda: read(leaf, out), python_calls)  # noqa: B023, F821
        references = [weakref.ref(each) for each in (base, leaf_class, leaf, leaf.values)]
        del base, leaf_class, leaf, _
        gc.collect()
        assert [each() for each in references] == [None] * 4


def test_an_array_replaced_by_another_thread_outlives_the_launch():
    _, Leaf, Tree = make_classes()
    size = 1 << 20
    tree, done = Tree(Leaf(tack.ones(size, tack.i32)), tack.zeros(size, tack.i32)), False

    def replace():
        while not done:
            tree.leaf.values = tack.ones(size, tack.i32)
            tack.zeros(size, tack.i32)  # This would reuse memory that was freed too early.
            device.synchronize()  # Or a slow device would spend its time on these fills.

    with tack.get_default_device() as device:
        thread = threading.Thread(target=lambda: (device.__enter__(), replace()))
        thread.start()
        try:
            for _ in range(60):
                tree.step(size)
                assert tree.out.min() == tree.out.max() == 2 * 2 + 2 + 1
        finally:
            done = True
            thread.join()
