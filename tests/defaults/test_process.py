"""Kernels are right whatever state the process is in. `runtime/processes` has slower cases."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.float_mode import MODES, float_mode
from support.processes import run_script

import tack
from tack.backends.cpu.backend import CpuBackend
from tack.backends.cpu.shared_words import Schedule

QUIET_MODES = [name for name in MODES if name != "trap"]
NATIVE = 12  # So many calls reach the native path.


@pytest.mark.denormals
@pytest.mark.parametrize("mode", QUIET_MODES)
def test_constants_arguments_and_results_ignore_the_float_mode(engine, load, mode):
    source = """
        @tack.kernel
        def blend(x, tiny, third, out) -> tack.f32:
            for i in range(len(x)):
                out[0, i] = x[i] / third
                out[1, i] = x[i] * tiny
                out[2, i] = tack.f32(1e-20) * tack.f32(1e-20)
                out[3, i] = tack.f32(1.0) / tack.f32(3.0)
                out[4, i] = tack.f32(5.0) / tack.f32(6.0)
                out[5, i] = 0.1
            return tiny
    """
    blend, f32 = load(source).blend, np.float32
    x = np.random.default_rng(0).random(19, f32)
    rows = x / f32(1 / 3), x * f32(1e-40), f32(1e-20) * f32(1e-20), f32(1 / 3), f32(5 / 6), f32(0.1)
    expected = np.stack(np.broadcast_arrays(*rows))
    source, outs = tack.array(x), [tack.zeros(expected.shape) for _ in range(NATIVE)]
    with float_mode(mode):
        results = [blend(source, 1e-40, 1 / 3, out) for out in outs]
    assert results == [float(f32(1e-40))] * NATIVE
    for out in outs:
        assert_array_equal(out.numpy(), expected)


@pytest.mark.parametrize("mode", ["up", "down"])
def test_literals_are_parsed_in_the_default_mode(load, mode):
    source = """
        def make():
            @tack.kernel
            def literals(out) -> tack.f64:
                for i in range(len(out)):
                    out[i] = 0.1
                return 0.3
            return literals
    """
    make, out = load(source + f"    # {mode}: a text that was not parsed before.").make, np.zeros(1)
    with tack.device("cpu"), float_mode(mode):
        result = make()(out)
    assert (out[0], result) == (0.1, 0.3)


@pytest.mark.usefixtures("device")
def test_a_loop_bound_ignores_the_float_mode():
    @tack.kernel
    def mark(out, length):
        for i in range(int(length)):
            out[i] = 1

    out, nearly_three = tack.zeros(4, tack.i32), 3 - 1e-9  # The nearest f32 is 3.
    with float_mode("down"):
        mark(out, nearly_three)
    assert out.numpy().tolist() == [1, 1, 1, 0]


def test_a_call_that_raises_leaves_the_float_mode_as_it_was():
    @tack.kernel
    def pick(x, where):
        for i in range(len(where)):
            where[i] = x[where[i]]

    x = np.zeros(3, np.int32)
    with tack.device("cpu"), float_mode("flush"):
        for _ in range(2):
            with pytest.raises(IndexError):
                pick(x, np.full(2, 7, np.int32))
            for _ in range(NATIVE):
                pick(x, np.zeros(2, np.int32))


def test_ctrl_c_ends_endless_loops_and_small_stacks_hold_large_arrays(tmp_path):
    body = """
        import signal, threading

        @tack.kernel
        def wait_for_zero(x):
            for i in range(len(x)):
                while x[i] != 0:
                    x[i] = x[i] * 3

        @tack.kernel
        def reverse(x, out):
            for i in range(len(out)):
                row = tack.local_array(tack.i32, 65_536)
                for k in range(65_536):
                    row[65_535 - k] = i + k
                out[i] = row[x[i]]

        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = np.zeros(100, np.int32)
        wait_for_zero(x)
        x[[0, -1]] = 1
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            wait_for_zero(x)
            raise AssertionError("it finished")
        except KeyboardInterrupt:
            pass

        x, out = np.arange(100, dtype=np.int32) * 7, np.zeros(100, np.int32)
        threading.stack_size(256 * 1024)
        thread = threading.Thread(target=lambda: [reverse(x, out) for _ in range(12)])
        thread.start()
        thread.join()
        assert_array_equal(out, np.arange(100) + 65_535 - x)
    """
    assert run_script(tmp_path, body, TACK_CPU_THREADS="2", TACK_TEST_DEVICE="cpu") == ""


@pytest.fixture
def executables(monkeypatch):
    """Weak references to the code that the CPU loads during the test."""
    loaded, load = [], CpuBackend.load

    def note(*arguments):
        loaded.append(weakref.ref(executable := load(*arguments)))
        return executable

    monkeypatch.setattr(CpuBackend, "load", note)
    return loaded


def test_local_arrays_that_get_no_memory_raise_memory_error(executables):
    @tack.kernel
    def fill(out):
        for i in range(len(out)):
            out[i] = i

    out = np.zeros(3)
    with tack.device("cpu"):
        fill(out)
        (schedule,) = executables[0]()._schedules
        schedule[Schedule.LOCAL_BYTES], schedule[Schedule.SHORT] = 2**62, 0
        with pytest.raises(MemoryError):
            fill(out)


def test_a_dropped_kernel_takes_its_code_along(executables):
    @tack.kernel
    def fill(out):
        for i in range(len(out)):
            out[i] = i

    with tack.device("cpu"):
        for _ in range(NATIVE):
            fill(np.zeros(3))
    (code,) = executables
    del fill
    gc.collect()
    assert code() is None
