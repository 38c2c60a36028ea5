"""Kernels with little stack, in an unusual floating-point mode, and by the hundred."""

import ctypes
import sys

import pytest
from support.engines import DEVICE
from support.float_mode import IMPORTABLE, MODES
from support.processes import run_script

on_the_cpu = pytest.mark.skipif(DEVICE != "cpu", reason="concerns the CPU")


@on_the_cpu
@pytest.mark.parametrize("mode", MODES)
def test_workers_and_the_disk_cache_ignore_the_float_mode(tmp_path, mode):
    """The first process compiles and starts its workers in the mode. The second only loads."""
    body = """
        from contextlib import nullcontext
        from support.float_mode import float_mode

        @tack.kernel
        def scale(x, out):
            for i in range(len(x)):
                out[0, i] = x[i] * (tack.f32(1e-20) * tack.f32(1e-20))
                out[1, i] = x[i] / (tack.f32(1.0) / tack.f32(3.0))
                out[2, i] = x[i] / (x[i] - x[i])

        x, f32 = np.random.default_rng(0).random(500_000, np.float32) + 1, np.float32
        expected = [x * (f32(1e-20) * f32(1e-20)), x / f32(1 / 3), np.full_like(x, np.inf)]
        outs = np.zeros((12, 3, len(x)), f32)
        with float_mode(os.environ["MODE"]) if os.environ["MODE"] else nullcontext():
            tack.zeros(2**27, tack.u8).fill(1)  # A long launch, which starts the workers.
            for out in outs:
                scale(x, out)
        assert (outs == expected).all()
    """
    for each in (mode, ""):
        variables = {"MODE": each, "TACK_CPU_THREADS": "3", "TACK_CACHE_DIR": str(tmp_path)}
        run_script(tmp_path, IMPORTABLE, body, **variables)


@on_the_cpu
@pytest.mark.parametrize("kibibytes", ["32", "64", "256"])
def test_a_thread_with_a_small_stack_compiles_and_runs_local_arrays(tmp_path, kibibytes):
    if sys.version_info >= (3, 14) and int(kibibytes) < 256:
        pytest.skip("Python itself cannot parse a module on such a stack")
    body = """
        import threading
        from concurrent.futures import ThreadPoolExecutor

        def work(size):
            SIZE = tack.constant(size)

            @tack.kernel
            def mirror(x, out) -> tack.i64:
                total = tack.i64(0)
                for i in range(len(out)):
                    up = tack.local_array(tack.i32, SIZE)
                    down = tack.local_array(tack.i32, SIZE)
                    for k in range(SIZE):
                        up[k], down[SIZE - 1 - k] = i + k, i * k
                    out[i] = up[x[i]] + down[x[i]]
                    total += x[i]
                return total

            x = np.random.default_rng(size).integers(0, size, 1000, np.int32)
            for _ in range(12):
                out, i = np.zeros_like(x), np.arange(len(x))
                assert mirror(x, out) == x.sum()
                assert_array_equal(out, i + x + i * (size - 1 - x))

        nbytes = int(os.environ["STACK"]) * 1024
        if nbytes == 32 * 1024:
            work(1)  # Python itself needs more than that to import the compiler.
        threading.stack_size(max(nbytes, os.sysconf("SC_THREAD_STACK_MIN")))
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(work, (30, 64, 100, 1000, 4096, 32_768)))
    """
    assert run_script(tmp_path, body, STACK=kibibytes, TACK_CPU_THREADS="3", TACK_CACHE="off") == ""


@on_the_cpu
@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc's mallinfo2")
def test_dropped_kernels_free_their_memory(tmp_path):
    body = """
        import ctypes, gc

        class Usage(ctypes.Structure):
            _fields_ = [(f"field{k}", ctypes.c_size_t) for k in range(10)]

        usage = ctypes.CDLL(None).mallinfo2
        usage.restype = Usage

        def bytes_after(numbers):
            for number in numbers:
                NUMBER = tack.constant(number)

                @tack.kernel
                def fill(out):
                    for i in range(len(out)):
                        out[i] = NUMBER

                out = np.zeros(3, np.int32)
                for _ in range(12):
                    fill(out)
                assert (out == number).all()
            gc.collect()
            now = usage()
            return now.field4 + now.field7  # In mapped blocks, and in the heap.

        # A leak shows in every batch. Python's table of interned names may grow in one.
        totals = [bytes_after(range(start, start + 64)) for start in range(0, 256, 64)]
        each = np.diff(totals).min() / 64
        assert each < 4000, each  # llvmlite's pass builder leaks 1,500.
    """
    run_script(tmp_path, body, TACK_CACHE="off", PYTHONMALLOC="malloc")
