"""Signals that come while a CPU thread is stuck in one iteration."""

import pytest
from support.engines import DEVICE
from support.float_mode import IMPORTABLE
from support.processes import run_script

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="concerns the CPU")
any_thread_count = pytest.mark.parametrize("threads", ["1", "3"])

SETUP = """
    import _thread, signal, threading, time
    import tack.runtime.system.locks

    signal.signal(signal.SIGINT, signal.default_int_handler)

    def ctrl_c():
        os.kill(os.getpid(), signal.SIGINT)

    def interrupted(call, *arguments, send=ctrl_c, raises=KeyboardInterrupt):
        def send_outside_the_compiler():  # Python drops what a finalizer of llvmlite's raises.
            with tack.runtime.system.locks.compiling():
                send()

        threading.Timer(0.15, send_outside_the_compiler).start()
        try:
            call(*arguments)
        except raises:
            return
        raise AssertionError("it finished")

    @tack.kernel
    def spin(x):
        for i in range(len(x)):
            while x[i] % 2 == 1:
                x[i] = x[i] * 3
            x[i] += 2

    def odd_at(*positions):
        x = np.zeros(200_000, np.int32)
        x[list(positions)] = 1
        return x

    def check():
        x = odd_at()
        for _ in range(12):
            spin(x)
        assert (x == 24).all()
"""


@any_thread_count
def test_ctrl_c_ends_an_endless_while_on_whichever_thread_runs_it(tmp_path, threads):
    body = """
        spin(odd_at())
        for positions in ([0], [0], [199_999], [70_000], [0, 70_000, 140_000]):
            x = odd_at(*positions)
            interrupted(spin, x)
            x.fill(-2)
            time.sleep(0.05)
            assert (x == -2).all(), "a worker is still running"
            check()
    """
    assert run_script(tmp_path, SETUP, body, TACK_CPU_THREADS=threads) == ""


@any_thread_count
def test_ctrl_c_ends_every_kind_of_long_launch(tmp_path, threads):
    body = """
        @tack.kernel
        def long_for(out, rounds):
            for i in range(len(out)):
                h = tack.u32(i)
                for k in range(rounds):
                    h = h * h + tack.u32(k)
                out[i] = h

        @tack.kernel
        def long_groups(out, count):
            total = 0.0
            for i in range(count):
                total += tack.sin(tack.f32(i))
            out[0] = total

        @tack.kernel
        def serial(out, rounds):
            h, k = tack.u32(0), tack.i64(0)
            while k < rounds:
                h, k = h * h + tack.u32(k), k + 1
            for i in range(len(out)):
                out[i] = h

        @tack.kernel
        def with_own_memory(out, rounds):
            for i in range(len(out)):
                row = tack.local_array(tack.u32, 4096)
                row[0] = tack.u32(i)
                for k in range(rounds):
                    row[(k + 1) % 4096] = row[k % 4096] * tack.u32(3)
                    tack.atomic_add(out, row[k % 4096] % 64, tack.u32(1))

        @tack.kernel
        def prints(out, rounds):
            for i in range(len(out)):
                for k in range(rounds):
                    print(k)

        sys.stdout = open(os.devnull, "w")
        for kernel in (long_for, long_groups, serial, with_own_memory, prints):
            out = np.zeros(64, np.float32 if kernel is long_groups else np.uint32)
            for _ in range(2):
                kernel(out, np.int64(100))
            interrupted(kernel, out, np.int64(2**60))
            check()
    """
    assert run_script(tmp_path, SETUP, body, TACK_CPU_THREADS=threads) == ""


def test_any_handler_decides_what_is_raised(tmp_path):
    body = """
        def give_up(number, frame):
            raise TimeoutError

        check()
        interrupted(spin, odd_at(0), send=_thread.interrupt_main)
        signal.signal(signal.SIGINT, give_up)
        interrupted(spin, odd_at(0), raises=TimeoutError)
        signal.signal(signal.SIGALRM, give_up)
        interrupted(spin, odd_at(0), send=lambda: signal.alarm(1), raises=TimeoutError)
        check()
    """
    assert run_script(tmp_path, SETUP, body, TACK_CPU_THREADS="2") == ""


@any_thread_count
def test_a_handler_that_returns_lets_the_kernel_finish(tmp_path, threads):
    """It runs in the middle of the loop, for only it can end that. It also runs kernels itself."""
    body = """
        from support.float_mode import flip

        @tack.kernel
        def count_until(flag, tiny, rounds, sums, products):
            for i in range(len(sums)):
                k, total = tack.i64(0), tack.i64(0)
                while tack.atomic_max(flag, 0, 0) == 0:
                    k, total = k + 1, total + k
                rounds[i], sums[i], products[i] = k, total, tiny[i] * 0.5

        def release(number, frame):
            check()
            interrupted(spin, odd_at(0))
            flip("flush")
            flag[0] = 1

        flag, tiny = np.ones(1, np.int32), np.full(8, 1e-39, np.float32)
        rounds, sums, products = np.zeros(8, np.int64), np.zeros(8, np.int64), np.zeros_like(tiny)
        signal.signal(signal.SIGUSR1, release)
        for warm_up in (1, 12):
            for _ in range(warm_up):
                count_until(flag, tiny, rounds, sums, products)
            flag[0] = 0
            threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGUSR1)).start()
            count_until(flag, tiny, rounds, sums, products)
            assert rounds.max() > 1000
            assert sums.tolist() == [k * (k - 1) // 2 for k in rounds.tolist()]
            assert_array_equal(products, tiny * np.float32(0.5))
            assert products.all()
    """
    assert run_script(tmp_path, IMPORTABLE, SETUP, body, TACK_CPU_THREADS=threads) == ""


def test_ctrl_c_works_in_a_forked_child_and_after_a_rest(tmp_path):
    body = """
        import warnings

        def threads():
            return len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self") else 1

        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.
        check()
        if (child := os.fork()) == 0:
            interrupted(spin, odd_at(0))
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        while threads() > 1:  # The watchdog ends.
            time.sleep(0.1)
        interrupted(spin, odd_at(0))
    """
    assert run_script(tmp_path, SETUP, body, TACK_CPU_THREADS="1", OPENBLAS_NUM_THREADS="1") == ""
