"""Faults that take a process of their own to show: stale caches, hangs and leaks."""

import os
import textwrap

import pytest
from support.engines import DEVICE
from support.processes import finish, start, write_script

pytestmark = pytest.mark.usefixtures("device")


def run(script, *arguments):
    """With a disk cache beside the script. Python's own would hide an edit that keeps the mtime."""
    cache = str(script.parent / "cache")
    process = start(script, *arguments, TACK_CACHE_DIR=cache, PYTHONDONTWRITEBYTECODE="1")
    finish(process, timeout=20)


def cache_files(directory):
    return [path for path in (directory / "cache").rglob("*") if path.is_file()]


# Enough work per launch for a CPU device to use its worker threads.
CHURN = """
    N = 200_000

    @tack.kernel
    def churn(out, seed):
        for i in range(out.shape[0]):
            h = i % 1000 + seed
            for k in range(32):
                h = (h * 31 + k) % 10007
            out[i] = h

    def churned(seed):
        h = np.arange(1000) + seed
        for k in range(32):
            h = (h * 31 + k) % 10007
        return h[np.arange(N) % 1000]
"""

needs_cpu = pytest.mark.skipif(DEVICE != "cpu", reason="concerns the CPU device")


def test_loop_index_crosses_32_bit_limits(tmp_path):
    # Wrong result or hang: loop bounds or the index wrap at 2**31 or 2**32.
    run(
        write_script(
            tmp_path,
            """
        @tack.kernel
        def record(out, lo, hi):
            for i in range(lo, hi):
                out[i - lo] = i

        for lo in [5, 2**31 - 9, 2**31 - 4, 2**32 - 4]:
            out = tack.zeros((8,), tack.i64)
            record(out, lo, lo + 8)
            assert out.numpy().tolist() == list(range(lo, lo + 8)), (lo, out.numpy())
    """,
        )
    )


def test_disk_cache_sees_an_edit_to_an_indirectly_called_helper(tmp_path):
    # Stale cache: the key misses a function in another file, or trusts size and mtime.
    inner = tmp_path / "inner.py"
    source = "import tack\n\n@tack.func\ndef gain(x):\n    return x * {}\n"
    inner.write_text(source.format(3))
    (tmp_path / "outer.py").write_text(
        textwrap.dedent("""
        import tack
        from inner import gain

        @tack.func
        def response(x):
            return gain(x) + 1
    """)
    )
    script = write_script(
        tmp_path,
        """
        from outer import response

        @tack.kernel
        def apply(out):
            for i in range(out.shape[0]):
                out[i] = response(i)

        out = tack.zeros((6,), tack.i32)
        apply(out)
        assert_array_equal(out.numpy(), np.arange(6) * int(sys.argv[1]) + 1)
    """,
    )
    run(script, 3)
    assert cache_files(tmp_path)
    before = inner.stat()
    inner.write_text(source.format(7))
    os.utime(inner, ns=(before.st_atime_ns, before.st_mtime_ns))
    run(script, 7)


def test_truncated_cache_entries_are_rebuilt(tmp_path):
    # Crash: a cache file cut short by an interrupted write breaks every later run.
    script = write_script(
        tmp_path,
        """
        @tack.kernel
        def squares(out):
            for i in range(out.shape[0]):
                out[i] = i * i

        out = tack.zeros((9,), tack.i32)
        squares(out)
        assert_array_equal(out.numpy(), np.arange(9) ** 2)
    """,
    )
    run(script)
    assert cache_files(tmp_path)
    for kept in [0.5, 0.0]:
        for path in cache_files(tmp_path):
            data = path.read_bytes()
            path.unlink()
            path.write_bytes(data[: int(len(data) * kept)])
        run(script)


@needs_cpu
def test_forked_child_can_launch_after_the_parent_did(tmp_path):
    # Hang: a forked child waits for worker threads that exist only in its parent.
    run(
        write_script(
            tmp_path,
            CHURN,
            """
        import multiprocessing
        import signal

        def check(first_seed):
            signal.alarm(20)  # A child that hangs must not outlive the test.
            out = tack.zeros((N,), tack.i32)
            for seed in range(first_seed, first_seed + 4):
                churn(out, seed)
                assert_array_equal(out.numpy(), churned(seed))

        check(0)
        child = multiprocessing.get_context("fork").Process(target=check, args=(10,))
        child.start()
        child.join()
        assert child.exitcode == 0, child.exitcode
        check(20)
    """,
        )
    )


def test_interrupt_stops_a_launch_loop_and_leaves_the_device_usable(tmp_path):
    # Hang or crash: Ctrl-C is swallowed, or abandons a launch with a lock still held.
    run(
        write_script(
            tmp_path,
            CHURN,
            """
        import signal
        import threading

        signal.signal(signal.SIGINT, signal.default_int_handler)
        out = tack.zeros((N,), tack.i32)
        for seed in range(3):
            churn(out, seed)
        for seed in range(1, 6):
            timer = threading.Timer(0.02 * seed, os.kill, (os.getpid(), signal.SIGINT))
            try:
                timer.start()
                while True:
                    churn(out, 0)
                    tack.sync()
            except KeyboardInterrupt:
                timer.join()
            churn(out, seed)
            assert_array_equal(out.numpy(), churned(seed))
    """,
        )
    )


@needs_cpu
@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="needs /proc")
def test_dropped_arrays_release_their_memory(tmp_path):
    # Leak: temporaries that went through a kernel are never freed.
    run(
        write_script(
            tmp_path,
            """
        N = 1 << 20

        @tack.kernel
        def paint(points, value):
            for i in range(points.shape[0]):
                points[i] = tack.vec3(value, 1.0, 2.0)

        def frame(value):
            points = tack.empty((N,), tack.vec3(tack.f32))
            paint(points, float(value))
            assert_array_equal(points.numpy()[-1], [value, 1.0, 2.0])

        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        for value in range(4):
            frame(value)
        before = resident()
        for value in range(48):
            frame(value)
        grown = (resident() - before) / (12 * N)
        assert grown < 16, f"{grown:.0f} of 48 dropped arrays are still resident"
    """,
        )
    )
