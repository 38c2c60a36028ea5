"""Threads, forks, pickles, signals and exits."""

import asyncio
import itertools
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.engines import DEVICE
from support.processes import run_script

import tack
from tack.backends.cpu.cores import usable_cores
from tack.backends.gpu.pool import BlockPool

on_the_cpu = pytest.mark.skipif(DEVICE != "cpu", reason="concerns the CPU")
on_a_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="concerns a GPU")

CHURN = """
    @tack.kernel
    def churn(out, count, rounds):
        for i in range(count):
            h = i % 1000
            for k in range(rounds):
                h = (h * 31 + k) % 10007
            out[i % len(out)] = h

    def check(device=None):
        expected, out = np.arange(200_000) % 1000, tack.zeros(200_000, tack.i32, device=device)
        for k in range(20):
            expected = (expected * 31 + k) % 10007
        for _ in range(10):
            churn(out, len(out), 20)
        assert_array_equal(out.numpy(), expected)

    def threads():
        return len(os.listdir("/proc/self/task"))
"""
needs_proc = pytest.mark.skipif(not os.path.isdir("/proc/self"), reason="needs /proc")


@tack.func
def square(x):
    return x * x


@tack.kernel
def squares(out):
    for i in range(len(out)):
        out[i] = square(i)


def test_import_loads_no_back_end_and_no_compiler(tmp_path):
    output = run_script(tmp_path, "import sys, tack\nprint(*sys.modules)", prelude="")
    heavy = ("llvmlite", "cuda", "asyncio", "tack.backends", "tack.codegen", "tack.ir.passes")
    assert [name for name in output.split() if name.startswith(heavy)] == []


def test_threads_compile_a_kernel_once_and_keep_their_results_apart():
    @tack.kernel
    def total(x, scale) -> tack.i64:
        sum = tack.i64(0)
        for i in range(len(x)):
            sum += x[i] * scale
        return sum

    barrier = threading.Barrier(8)

    def work(number):
        x = tack.arange(50_000 + number, device=DEVICE)
        barrier.wait()
        return {total(x, number) for _ in range(50)}

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, range(8)))
    assert results == [{sum(range(50_000 + number)) * number} for number in range(8)]
    assert total._variants.compilations == 1


@on_the_cpu
@pytest.mark.parametrize("threads", [2, 3, 7])
def test_every_iteration_runs_exactly_once(threads):
    @tack.kernel
    def visit(counts, rows, columns):
        for i, j in tack.ndindex(rows, columns):
            counts[i * columns + j] += 1 + int(tack.sin(float(j)) > 2.0)

    rng = np.random.default_rng(threads)
    with tack.device("cpu", num_threads=threads):
        for rows, columns in rng.integers(0, 400, (300, 2)).tolist():
            counts = np.zeros(rows * columns + 1, np.int32)
            visit(counts, rows, columns)
            assert counts[-1] == 0 and (counts[:-1] == 1).all()


@on_the_cpu
def test_threads_without_work_sleep_through_a_long_last_iteration(tmp_path):
    body = """
        import time

        @tack.kernel
        def lopsided(out, rounds):
            for i in range(len(out)):
                h = i
                for k in range(rounds if i == len(out) - 1 else 20):
                    h = (h * 31 + k) % 10007
                out[i] = h

        out = tack.zeros(200_000, tack.i32)
        for _ in range(10):
            lopsided(out, 20)
        began, used = time.perf_counter(), time.process_time()
        lopsided(out, 20_000_000)
        assert time.process_time() - used < 1.3 * (time.perf_counter() - began)
    """
    run_script(tmp_path, body, TACK_CPU_THREADS="3", OPENBLAS_NUM_THREADS="1")


@on_the_cpu
@needs_proc
def test_workers_start_only_for_long_launches_share_the_work_and_then_sleep(tmp_path):
    body = """
        import time

        def await_threads(count):
            while threads() > count:  # The watchdog ends by itself, and workers never do.
                time.sleep(0.1)
            assert threads() == count

        before = threads()
        for _ in range(100):
            churn(tack.zeros(1, tack.i32), 1, 20)
        await_threads(before)
        check()
        await_threads(before + 2)

        def workers_time():
            return time.process_time() - time.thread_time()

        started = workers_time()
        churn(tack.zeros(1000, tack.i32), 3_000_000, 20)
        time.sleep(0.3)
        rested = workers_time()
        assert rested - started > 0.01, "the workers did nothing"
        time.sleep(0.5)
        assert workers_time() - rested < 0.005, "the workers are still spinning"
    """
    run_script(tmp_path, CHURN, body, TACK_CPU_THREADS="3", OPENBLAS_NUM_THREADS="1")


@on_the_cpu
@pytest.mark.parametrize("threads", ["1", "3"])
def test_ctrl_c_ends_a_launch_that_would_take_days(tmp_path, threads):
    body = """
        import signal, threading, time

        signal.signal(signal.SIGINT, signal.default_int_handler)
        out = tack.zeros(1000, tack.i64)
        for warm_up in (1, 20):  # The Python path, then the native one.
            for _ in range(warm_up):
                churn(out, 100, 1)
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                churn(out, 2**31 - 1, 100_000)
                raise AssertionError("it finished")
            except KeyboardInterrupt:
                out.fill(-1)
            time.sleep(0.1)
            assert out.max() == -1, "a worker is still running"
            check()
    """
    run_script(tmp_path, CHURN, body, TACK_CPU_THREADS=threads)


@on_the_cpu
def test_ctrl_c_ends_a_kernel_that_prints(tmp_path):
    body = """
        import signal, threading

        @tack.kernel
        def chatter(count):
            for i in range(count):
                print(i)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.stdout = open(os.devnull, "w")
        chatter(1)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            chatter(2**31 - 1)
            raise AssertionError("it finished")
        except KeyboardInterrupt:
            pass
    """
    assert run_script(tmp_path, body, TACK_CPU_THREADS="2") == ""


@on_the_cpu
def test_a_launch_that_turns_costly_is_shared_out(tmp_path):
    body = """
        import time

        @tack.kernel
        def gated(x, start):
            for i in range(len(x)):
                if i >= start:
                    for j in range(3000):  # Long enough for a worker to wake on a busy machine.
                        for k in range(300):
                            x[i] = x[i] * 0.5 + 1.0

        x = tack.zeros(4096)
        for _ in range(50):
            gated(x, len(x))
        before = time.process_time() - time.thread_time()
        gated(x, 1500)
        assert time.process_time() - time.thread_time() - before > 0.002, "the workers did nothing"
        assert x.sum() == 2 * (4096 - 1500)
    """
    run_script(tmp_path, body, TACK_CPU_THREADS="3", OPENBLAS_NUM_THREADS="1")


def test_compiling_leaves_other_threads_their_recursion_limit(monkeypatch):
    @tack.kernel
    def fresh(out):
        for i in range(len(out)):
            out[i] = i

    monkeypatch.setattr("sys.setrecursionlimit", lambda _: pytest.fail("the limit was raised"))
    out = tack.zeros(3, device=DEVICE)
    fresh(out)
    assert out.sum() == 3


def test_a_forked_child_runs_cpu_kernels_and_refuses_the_gpu(tmp_path):
    body = """
        import multiprocessing

        def child():
            check("cpu")
            if on_gpu.device.type != "cpu":
                for attempt in (lambda: churn(on_gpu, 4, 20), lambda: tack.zeros(4), on_gpu.numpy):
                    try:
                        attempt()
                    except RuntimeError as error:
                        assert "fork" in str(error) and "spawn" in str(error), error
                    else:
                        raise AssertionError("it ran")
            tack.sync()

        on_gpu = tack.zeros(4, tack.i32)
        check(), check("cpu")
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode == 0
        check(), check("cpu")
    """
    run_script(tmp_path, CHURN, body, TACK_CPU_THREADS="3")


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_arrays_and_their_types_pickle_by_value(layout):
    values = np.arange(24, dtype=np.int16).reshape(2, 3, 2, 2)
    original = tack.array(values, tack.mat2(tack.i16), layout=layout)
    copy = pickle.loads(pickle.dumps(original))
    original.fill(0)
    assert copy.dtype is tack.mat2(tack.i16)
    assert (copy.layout, copy.device) == (layout, original.device)
    assert_array_equal(copy.numpy(), values)


def test_a_texture_refuses_to_be_pickled():
    with pytest.raises(TypeError, match="make a new one from its array"):
        pickle.dumps(tack.texture3d(tack.ones((2, 2, 2))))


def test_kernels_functions_and_arrays_reach_a_spawned_process(tmp_path):
    body = """
        import multiprocessing

        GAIN = tack.constant(3, tack.u8)

        @tack.func
        def amplify(x):
            return x * GAIN

        @tack.device_class
        class Model:
            def __init__(self, n):
                self.values, self.rule = tack.arange(n), amplify

        @tack.kernel
        def apply(model):
            for i in range(len(model.values)):
                model.values[i] = model.rule(model.values[i])

        def work(kernel, model):
            kernel(model)
            return model.values

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                result = pool.apply(work, (apply, Model(5)))
            assert_array_equal(result.numpy(), 3 * np.arange(5))
    """
    run_script(tmp_path, body)


def test_exit_is_clean_with_work_queued_and_threads_still_calling(tmp_path):
    body = """
        import threading

        def forever():
            out = tack.zeros(1000, tack.i32)
            while True:
                churn(out, 100_000, 20)

        check()
        threading.Thread(target=forever, daemon=True).start()
        for _ in range(10):
            churn(tack.zeros(1000, tack.i32), 100_000, 200)
    """
    assert run_script(tmp_path, CHURN, body) == ""


def test_exit_is_silent_when_a_class_dies_after_tacks_modules(tmp_path):
    body = """
        from tack.runtime.native import call_forms

        @tack.device_class
        class Model:
            gain = 2

        @tack.kernel
        def fill(model, out):
            for i in range(len(out)):
                out[i] = model.gain

        for _ in range(20):
            fill(Model(), tack.zeros(1))
        names = vars(call_forms)
        names.update(dict.fromkeys([name for name in names if name[:2] != "__"]))
        del Model
        import gc; gc.collect()
        assert fill._forms[0]._words[0] == -1
    """
    assert run_script(tmp_path, body) == ""


def test_a_pool_reuses_blocks_and_frees_them_before_it_gives_up():
    live = {}

    def allocate(size):
        if sum(live.values()) + size > 10_000:
            raise MemoryError
        address = max(live, default=0) + 1
        live[address] = size
        return address

    pool = BlockPool(allocate, live.pop, wait=pytest.fail, limit=10**9)
    first = pool.take(6000)
    pool.give_back(*first)
    assert pool.take(5990) == first
    pool.give_back(*first)
    assert pool.take(9990)[1] == 9990 and list(live.values()) == [9992]  # Whole words.
    with pytest.raises(MemoryError):
        pool.take(6000)


def test_a_pool_with_too_much_idle_frees_it_before_it_grows():
    freed, addresses = [], itertools.count(1)
    pool = BlockPool(lambda size: next(addresses), freed.append, wait=pytest.fail, limit=1024)
    blocks = [pool.take(512) for _ in range(3)]
    for block in blocks[:2]:
        pool.give_back(*block)
    pool.take(2048)
    assert freed == []
    pool.give_back(*blocks[2])
    pool.take(4096)
    assert sorted(freed) == [1, 2, 3]
    assert not pool.release()


def test_a_pool_gives_no_block_to_two_threads():
    live, held, addresses = set(), set(), itertools.count(1)

    def allocate(size):
        live.add(address := next(addresses))
        return address

    def churn(thread):
        for turn in range(5000):
            block, size = pool.take(512 << turn % 3)
            assert block in live and block not in held
            held.add(block)
            if turn % 50 == thread:
                pool.note_shared(block)
                pool.release()
            held.remove(block)
            pool.give_back(block, size)

    pool = BlockPool(allocate, live.remove, wait=lambda: None, limit=2048)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(churn, range(4)))
    finally:
        sys.setswitchinterval(interval)
    pool.release()
    assert not live


@pytest.mark.usefixtures("device")
def test_asyncio_reads_what_was_queued():
    async def main():
        out = tack.zeros(100, tack.i32)
        squares(out)
        await tack.sync_async()
        return await out.numpy_async()

    assert_array_equal(asyncio.run(main()), np.arange(100) ** 2)


@on_a_gpu
@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("is_read", [False, True])
def test_the_event_loop_runs_during_a_gpu_wait(is_read):
    @tack.kernel
    def slow(out, rounds):
        for i in range(len(out)):
            h = tack.u32(i)
            for _ in range(rounds):
                h = h * h + tack.u32(1)
            out[i] = h

    async def main():
        out, ticks = tack.zeros(4, tack.u32), 0
        slow(out, 200_000_000)
        waiting = asyncio.ensure_future(out.numpy_async() if is_read else tack.sync_async())
        while not waiting.done():
            await asyncio.sleep(0.001)
            ticks += 1
        waiting.result()
        return ticks

    assert asyncio.run(main()) > 20


@pytest.mark.parametrize(
    ("listing", "limits", "cores"),
    [
        ("0::/a/b", {"a/cpu.max": "100000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "200000"}, 2),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, 8),
    ],
)
def test_the_default_thread_count_follows_affinity_and_quota(
    tmp_path, monkeypatch, listing, limits, cores
):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    contents["sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us"] = "100000"
    for name, text in (contents | {"proc/self/cgroup": listing}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert usable_cores(tmp_path) == cores
