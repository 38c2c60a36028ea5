"""What a call accepts, what it refuses, and where it runs."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.arrays import ELSEWHERE, SCALARS, assert_holds, sample
from support.engines import LENGTHS

import tack
from tack.backends.cpu.backend import CpuBackend
from tack.ir.target import GPU
from tack.runtime.backend import Lack
from tack.runtime.dispatch import backend_of

pytestmark = pytest.mark.usefixtures("device")


@tack.kernel
def shift(out, x, by=1):
    for i in range(out.size):
        out[i] = x[i] + by


@tack.kernel
def assign(out, x):
    for i in range(out.size):
        out.flat[i] = x.flat[i]


@tack.kernel
def total(x) -> tack.i64:
    result = tack.i64(0)
    for i in range(x.size):
        result += x[i]
    return result


@tack.kernel
def mark_then_count(out, n):
    for i in range(len(out)):
        out[i] = 1
    for i in range(n):
        if i == 0:
            out[0] = 2


class Counting(CpuBackend):
    """Counts the kernels compiled for it, and can fail to compile or to launch them."""

    def __init__(self, fails=None):
        super().__init__()
        self.code_key, self.compiled, self.fails = object(), 0, fails
        if fails == "launch":  # Only a GPU has a driver that can fail.
            self.target = GPU

    def compile(self, plan, *, is_disjoint):
        self.compiled += 1
        if self.fails == "compile":
            raise RuntimeError("the cause")
        return self if self.fails else super().compile(plan, is_disjoint=is_disjoint)

    def run(self, backend, call):
        raise RuntimeError("the cause")


def test_keywords_and_defaults(engine):
    x, out = tack.arange(3), tack.zeros(3, tack.i32)
    for call, by in [
        (lambda: shift(out, x), 1),
        (lambda: shift(out, x, by=5), 5),
        (lambda: shift(by=-2, x=x, out=out), -2),
        (lambda: shift(out, x, 7), 7),
    ]:
        assert call() is None
        assert_holds(out, np.arange(3, dtype=np.int32) + np.int32(by))


def test_python_and_numpy_scalars(engine):
    x, out = tack.zeros(1, tack.f64), tack.zeros(1, tack.f64)
    for by in (True, np.True_, -3, np.int8(-3), 2**40, np.uint64(2**63), 0.1, np.float16(0.1)):
        shift(out, x, by)
        assert out[0] == float(by)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda out, x: shift(out, {1, 2}), "'x' cannot be of type set"),
        (lambda out, x: shift(out, (1, "2")), r"'x\[1\]' cannot be of type str"),
        (lambda out, x: shift(out, x, "1"), "'by' cannot be of type str"),
        (lambda out, x: shift(out, x, lambda: 1), r"function: .*@tack\.func"),
        (lambda out, x: shift(out, x, threading.Event()), r"Event: .*@tack\.device_class"),
        (lambda out, x: shift(out, x, 2**64), "'by' is an integer that does not fit in 64 bits"),
        (lambda out, x: shift(out), "missing a required argument: 'x'"),
        (lambda out, x: shift(out, x, 1, 2), "too many positional arguments"),
        (lambda out, x: shift(out, x, bye=1), "unexpected keyword argument 'bye'"),
        (lambda out, x: shift(out, x, x=x), "multiple values for argument 'x'"),
    ],
)
def test_a_wrong_argument_is_named_and_changes_nothing(call, message):
    out, x = tack.zeros(2), tack.ones(2)
    with pytest.raises(TypeError, match=rf"^shift\(out, x, by\): .*{message}") as caught:
        call(out, x)
    assert len(caught.traceback) <= 3  # This test, its lambda and the call: no compiler frames.
    assert out.sum() == 0
    shift(out, x)
    assert out.sum() == 4


def test_a_scalar_where_the_kernel_indexes_is_refused_at_that_line():
    out = tack.zeros(2)
    with pytest.raises((TypeError, tack.UnsupportedSyntaxError), match=r"out\[i\] = x\[i\] \+ by"):
        shift(out, 3.0)
    assert out.sum() == 0


def test_an_unsupported_construct_stops_even_the_loops_before_it(load):
    module = load("""
        @tack.kernel
        def late(out):
            for i in range(len(out)):
                out[i] = 1
            for i in range(len(out)):
                del out[i]
    """)
    out = tack.zeros(2)
    for _ in range(2):
        with pytest.raises(tack.UnsupportedSyntaxError, match=r"\.py:9: .*`del`"):
            module.late(out)
    shift(out, out)
    assert out.sum() == 2


def test_too_many_iterations_stop_even_the_loops_before_them():
    out = tack.zeros(2, device=ELSEWHERE)
    with pytest.raises(ValueError, match=r"1,001 iterations are too many: .* at most 1,000"):
        mark_then_count(out, 1001)
    assert out.sum() == 0
    mark_then_count(out, 1000)
    assert out.sum() == 3


def test_a_type_that_the_device_lacks_is_refused(load):
    module = load("""
        @tack.kernel
        def widen(x):
            for i in range(len(x)):
                x[i] = tack.f64(x[i]) / 3.0 + 1e-9

        @tack.kernel
        def count(x):
            for i in range(len(x)):
                tack.atomic_add(x, 0, 1)
    """)
    with pytest.raises(TypeError, match="elsewhere has no f64") as in_code:
        module.widen(tack.ones(2, device=ELSEWHERE))
    with pytest.raises(
        TypeError, match=r"(?s)no atomics on i64.*use an array of f32, i32, u32"
    ) as atomic:
        module.count(tack.ones(2, tack.i64, device=ELSEWHERE))
    with pytest.raises(TypeError, match="elsewhere has no f64") as in_data:
        tack.ones(2, tack.f64, device=ELSEWHERE)
    assert in_code.type is atomic.type is in_data.type is TypeError
    assert in_code.value._lack == in_data.value._lack == Lack("elsewhere", tack.f64)
    assert atomic.value._lack == Lack("elsewhere", tack.i64, is_atomic=True)


@pytest.mark.parametrize("stage", ["compile", "launch"])
def test_a_failure_in_the_back_end_names_the_kernel_and_chains_its_cause(stage):
    with tack.Device(Counting(fails=stage)), pytest.raises(RuntimeError, match="'total'") as caught:
        total(np.arange(3))
    assert str(caught.value.__cause__) == "the cause"


def test_only_functions_with_source_can_be_decorated():
    namespace = {}
    exec("def hidden(x):\n    return x", namespace)
    for decorate in (tack.kernel, tack.func):
        with pytest.raises(RuntimeError, match="source"):
            decorate(namespace["hidden"])
        with pytest.raises(TypeError, match="lambda"):
            decorate(lambda x: x)


def test_a_call_keeps_no_array_alive(load):
    module = load("@tack.kernel\ndef clear(x):\n    for i in range(len(x)):\n        x[i] = 0")
    for _ in ("compiling", "compiled"):
        x = tack.ones(3)
        memory = weakref.ref(x._buffers[0])
        module.clear(x)
        del x
        assert memory() is None  # At once: a GPU's memory cannot wait for the cycle collector.


# --- NumPy arrays ---


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_numpy_arrays_are_used_in_place(scalar):
    for shape in [(), (3, 4), *((n,) for n in LENGTHS)]:
        x = sample(shape, scalar)
        x.flags.writeable = False
        padded = np.zeros(x.size + 2, x.dtype)
        assign(padded[1:-1].reshape(shape), x)
        assert padded.tolist() == [0, *x.reshape(-1).tolist(), 0]


def test_numpy_and_cpu_arrays_mix():
    out = np.zeros(3)
    shift(out, tack.arange(3, device="cpu"))
    assert out.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (np.ones(4, "m8[s]"), TypeError, "has dtype timedelta64"),
        (np.ones(4, object), TypeError, "has dtype object"),
        (np.ones(4, ">f4"), TypeError, "has dtype >f4"),
        (np.ma.ones(4), TypeError, "is a masked array"),
    ],
)
def test_numpy_arrays_that_kernels_cannot_address_are_refused(x, error, message):
    out = np.zeros(4)
    with pytest.raises(error, match=f"argument 'x' .*{message}"):
        shift(out, x)
    assert not out.any()


def test_a_read_only_numpy_array_is_not_written_even_by_compiled_code():
    out = np.zeros(2)
    shift(out, np.zeros(2))
    out.flags.writeable = False
    with pytest.raises(ValueError, match="writes to 'out', which is read-only"):
        shift(out, np.ones(2))
    assert out.tolist() == [1, 1]


# --- Placement ---


def test_the_default_device_runs_what_it_can_address():
    default, owner = Counting(), Counting()
    x = tack.arange(4, device=tack.Device(owner))
    with tack.Device(default):
        assert total(x) == total(np.arange(4)) == 6
    assert (default.compiled, owner.compiled) == (2, 0)


def test_otherwise_the_arrays_device_does():
    owner = Counting()
    x = tack.arange(4, device=tack.Device(owner))
    with ELSEWHERE:
        assert total(x) == total(np.arange(4)) == 6
        assert tack.get_default_device() is ELSEWHERE
    assert owner.compiled == 1


def test_a_kernel_without_arrays_runs_on_the_default_device(load):
    module = load("""
        @tack.kernel
        def count(n) -> int:
            found = 0
            for i in range(n):
                found += 1
            return found
    """)
    assert module.count(1001) == 1001
    with ELSEWHERE, pytest.raises(ValueError, match="one elsewhere launch"):
        module.count(1001)


def test_arrays_in_different_memories_are_refused(device):
    out = tack.zeros(2, device=ELSEWHERE)
    for x, place in [(tack.ones(2), str(device)), (np.ones(2, np.float32), "NumPy")]:
        with pytest.raises(ValueError, match=r"different devices.*to_device") as caught:
            shift(out, x)
        assert place in str(caught.value) and "elsewhere" in str(caught.value)
    assert out.sum() == 0


def test_a_back_end_executes_a_kernel_on_its_own_arrays_only(device):
    assert backend_of(device).execute(total, (), {"x": tack.arange(4)}) == 6
    with pytest.raises(ValueError, match="different devices"):
        backend_of(ELSEWHERE).execute(total, (tack.arange(4),), {})


# --- Threads ---


def test_threads_call_one_kernel_with_their_own_arguments_and_results(device):
    start = threading.Barrier(4, timeout=60)

    def work(number):
        scalar = (tack.i16, tack.u32)[number % 2]
        host = sample(200_000 + number, tack.u8, seed=number)
        x = tack.array(host, scalar, device=device)
        out = tack.empty_like(x)
        start.wait()
        for by in range(25):
            shift(out, x, by)
            assert total(out) == int(host.sum(dtype=np.int64)) + by * host.size

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_threads_that_meet_at_a_new_kernel_compile_it_once():
    backend, start = Counting(), threading.Barrier(4, timeout=60)

    def work(n):
        with tack.Device(backend):
            start.wait()
            return total(np.arange(n))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [2, 3, 4, 5])) == [1, 3, 6, 10]
    assert backend.compiled == 1
