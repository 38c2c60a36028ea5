"""Order and waiting. The stand-in runs nothing early, and reverses what no barrier orders."""

import asyncio
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.arrays import SCALARS, assert_holds, sample
from support.devices.level_zero import add, address

import tack
from tack.backends.level_zero.executable import LevelZeroExecutable
from tack.backends.level_zero.loader import ze
from tack.backends.level_zero.staging import PIECE_BYTES
from tack.runtime.dispatch import backend_of


def until_a_thread_waits(driver, waits):
    while driver.waits == waits:
        time.sleep(0.001)


def test_launches_fills_copies_and_uploads_queue_in_order(driver):
    a, b, c = (tack.empty(300, tack.i32) for _ in range(3))
    values, commands = np.arange(300, dtype=np.int32), driver.commands_run
    a.fill(7)
    add(b, a, 1)
    tack.copyto(a, values)
    values[:] = -1  # The upload has read them already.
    add(c, a, 2)
    tack.copyto(a, b)
    add(b, c, 3)
    assert driver.commands_run == commands
    assert_holds(a, np.full(300, 8, np.int32))
    assert_holds(b, np.arange(5, 305, dtype=np.int32))


def test_the_stand_in_does_reorder_commands_with_no_barrier_between_them():
    a = tack.zeros(4, tack.u8)
    tack.sync()
    commands = backend_of(None).commands.list._list
    backend_of(None).commands.list.append(ze.zeCommandListAppendMemoryFill, address(a), b"1", 1, 4)
    ze.zeCommandListAppendMemoryFill(commands, address(a), b"2", 1, 4, None, 0, None)
    assert a.numpy().tobytes() == b"1111"


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_a_fill_of_any_width_needs_no_kernel(scalar, driver):
    modules, value = driver.spirv_modules, sample((), scalar)
    assert_holds(tack.full(77, value.item(), scalar), np.full(77, value))
    assert driver.spirv_modules == modules


def test_transfers_go_through_pinned_memory_and_uploads_do_not_wait(driver):
    """The stand-in refuses to copy ordinary memory."""
    values = sample(PIECE_BYTES // 8, tack.u64)
    values.flags.writeable = False
    tack.array(values).numpy()  # Now nothing reads either of the pinned areas.
    commands = driver.commands_run
    large, tiny = tack.array(values), tack.array(values[:3])
    assert driver.commands_run == commands
    assert_holds(large, values)
    assert_holds(tiny, values[:3])


def test_pinned_memory_is_not_overwritten_before_the_device_has_read_it():
    sizes = [3, 2 * PIECE_BYTES + 5, PIECE_BYTES // 2 + 1, 1, PIECE_BYTES // 2, PIECE_BYTES]
    sources = [sample(size, tack.u8, seed) for seed, size in enumerate(sizes)]
    arrays = [tack.array(source) for source in sources]
    for array, source in zip(arrays, sources, strict=True):
        assert np.array_equal(array.numpy(), source)
        assert array[len(source) - 1] == source[-1]


def test_an_array_dropped_in_use_is_reused_without_harm():
    out, source = tack.empty(500, tack.i32), tack.full(500, 4, tack.i32)
    add(out, source, 1)
    place = address(source)
    del source
    successor = tack.full(500, 9, tack.i32)
    assert address(successor) == place
    assert_holds(out, np.full(500, 5, np.int32))


def test_waiting_again_and_again_makes_no_new_objects(driver):
    a = tack.zeros(3, tack.i32)
    counts = []
    for _ in range(20):
        add(a, a, 1)
        a.numpy()
        counts.append(driver.objects)
    assert len(set(counts[2:])) == 1
    assert a[0] == 20


@pytest.mark.parametrize("is_native", [False, True])
def test_threads_share_a_kernel_and_keep_their_arguments(is_native, device, monkeypatch):
    if not is_native:
        monkeypatch.setattr(LevelZeroExecutable, "native", lambda *_: None)
    kernel = tack.kernel(add.__wrapped__)

    def count_up(step):
        a = tack.array(np.zeros(10, np.int32), device=device)
        for round in range(100):
            kernel(a, a, step)
            if round % 7 == step:  # Python's use of the queue meets other threads' native calls.
                assert a[0] == (round + 1) * step
        return a.numpy().tolist()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(count_up, range(8))) == [[100 * k] * 10 for k in range(8)]
    finally:
        sys.setswitchinterval(interval)


def test_native_launches_keep_their_place_in_the_queue(monkeypatch, driver):
    @tack.kernel
    def scale_by_sum(x, small: tack.i8, large: tack.f64):
        total = 0
        for i in range(len(x)):
            total += x[i]
        for i in range(len(x)):
            x[i] = total * small + int(large)

    a = tack.empty(1000, tack.i32)
    for _ in range(20):
        scale_by_sum(a, np.int8(0), np.float64(0))
    monkeypatch.setattr(LevelZeroExecutable, "run", None)
    for start in (1, 2):
        a.fill(start)
        scale_by_sum(a, np.int8(-1), np.float64(1000 * start + 3))
        tack.empty(12345, tack.u8)  # For the pool to free.
        driver.failing_launches = 1
        scale_by_sum(a, np.int8(2), np.float64(5))
        assert_holds(a, np.full(1000, 3 * 1000 * 2 + 5, np.int32))
    driver.failing_launches = 2
    with pytest.raises(MemoryError):
        scale_by_sum(a, np.int8(2), np.float64(5))


def test_a_waiting_reader_does_not_hold_up_other_threads(driver):
    a = tack.zeros(5, tack.i32)
    add(a, a, 1)
    driver.is_stalled, waits = True, driver.waits
    with ThreadPoolExecutor(1) as threads:
        read = threads.submit(a.numpy)
        until_a_thread_waits(driver, waits)
        add(a, a, 1)
        b = tack.array([3, 4])
        assert not read.done()
        driver.is_stalled = False
    assert (read.result().tolist(), a[0], b[1]) == ([1] * 5, 2, 4)


def test_the_event_loop_runs_during_a_wait_which_ignores_later_launches(driver):
    a = tack.zeros(5, tack.i32)
    tack.sync()

    async def main():
        add(a, a, 1)
        driver.is_stalled, waits, commands = True, driver.waits, driver.commands_run
        waiting = asyncio.create_task(tack.sync_async())
        while driver.waits == waits:
            await asyncio.sleep(0.001)
        add(a, a, 1)
        assert not waiting.done()
        driver.is_stalled = False
        await waiting
        assert driver.commands_run == commands + 1
        return await a.numpy_async()

    assert asyncio.run(main()).tolist() == [2] * 5


def test_ctrl_c_ends_a_wait_and_the_work_goes_on(driver):
    a = tack.zeros(5, tack.i32)
    add(a, a, 6)
    driver.is_stalled, waits = True, driver.waits

    def interrupt():
        until_a_thread_waits(driver, waits)
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            a.numpy()
    finally:
        signal.signal(signal.SIGINT, previous)
    driver.is_stalled = False
    assert a[4] == 6


def test_a_fault_is_raised_at_the_next_wait(driver):
    a = tack.zeros(5, tack.i32)
    driver.is_lost = True
    add(a, a, 1)
    for wait in (tack.sync, a.numpy, lambda: asyncio.run(tack.sync_async())):
        with pytest.raises(RuntimeError, match="ZE_RESULT_ERROR_DEVICE_LOST"):
            wait()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_to_spawn():
    a = tack.zeros(5, tack.i32)
    for _ in range(20):  # So that the child's call is a native one.
        add(a, a, 1)
    if (child := os.fork()) == 0:
        refusals = 0
        try:
            tack.sync()
            for use in (a.numpy, lambda: add(a, a, 1), lambda: a.fill(0), lambda: tack.empty(9)):
                with pytest.raises(RuntimeError, match="spawn"):
                    use()
                refusals += 1
        finally:
            os._exit(refusals)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4
    assert a[0] == 20
