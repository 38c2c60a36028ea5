"""A check that fails in a GPU's kernel raises at the next wait, once. These run on any GPU."""

import asyncio
import gc
import threading

import numpy as np
import pytest

import tack
from tack.runtime.dispatch import get_backend

OUTSIDE = r"in kernel 'gather', .*x\[where\[i\]\]: index 1000 is outside \[0, 8\)"


@tack.kernel
def gather(out, x, where):
    for i in range(len(out)):
        out[i] = x[where[i]]


@tack.kernel
def total_of(x) -> int:
    total = 0
    for i in range(len(x)):
        total += x[i]
    return total


def launch(*where):
    out = tack.zeros(len(where), tack.i32)
    gather(out, tack.arange(10, 18), tack.array(where, tack.i32))
    return out


def assert_usable():
    tack.sync()
    assert launch(7, 0, 2).numpy().tolist() == [17, 10, 12]


WAITS = {
    "sync": lambda out: tack.sync(),
    "synchronize": lambda out: out.device.synchronize(),
    "numpy": lambda out: out.numpy(),
    "asarray": np.asarray,
    "an element": lambda out: out[0],
    "another array": lambda out: tack.ones(3).numpy(),
    "a reduction": lambda out: out.sum(),
    "a kernel's result": total_of,
    "to the cpu": lambda out: out.to_device("cpu"),
    "dlpack": lambda out: out.__dlpack__(),
    "sync_async": lambda out: asyncio.run(tack.sync_async()),
    "numpy_async": lambda out: asyncio.run(out.numpy_async()),
}


@pytest.mark.usefixtures("device")
class OnAnyGpu:
    @pytest.mark.parametrize("wait", WAITS)
    def test_the_next_wait_raises_once(self, wait):
        out = launch(1, 1000, 3)
        with pytest.raises(IndexError, match=OUTSIDE):
            WAITS[wait](out)
        assert_usable()

    def test_the_error_names_the_line(self):
        launch(-1)
        with pytest.raises(IndexError, match="index -1 is outside") as caught:
            tack.sync()
        place = str(caught.value).partition(": ")[0]
        with open(__file__) as source:
            line = source.readlines()[int(place.removeprefix(f"{__file__}:")) - 1]
        assert line.strip() == "out[i] = x[where[i]]"

    def test_the_first_failure_is_the_one_raised(self):
        launch(1000), launch(2000), launch(0)
        with pytest.raises(IndexError, match=OUTSIDE):
            tack.sync()
        assert_usable()

    def test_of_many_failing_threads_one_fills_the_record(self):
        launch(*range(-3000, 0))
        with pytest.raises(IndexError, match=r"index -\d{1,4} is outside \[0, 8\)"):
            tack.sync()
        assert_usable()

    def test_a_kernel_that_is_called_often_reports_each_time(self):
        """Such calls take the native path."""
        out, x = tack.zeros(2, tack.i32), tack.arange(8)
        good, bad = tack.array([1, 2], tack.i32), tack.array([1, 1000], tack.i32)
        for _ in range(3):
            for _ in range(40):
                gather(out, x, good)
            assert out.numpy().tolist() == [1, 2]
            gather(out, x, bad)
            with pytest.raises(IndexError, match=OUTSIDE):
                out.numpy()

    def test_a_launch_on_shared_memory_raises_from_the_call(self):
        out = tack.zeros(1, tack.i32)
        out.__dlpack__()
        with pytest.raises(IndexError, match=OUTSIDE):
            gather(out, tack.arange(8), tack.array([1000], tack.i32))
        assert_usable()

    def test_uploads_the_pool_and_finalizers_neither_raise_nor_lose_it(self):
        @tack.kernel
        def dropped(x):
            for i in range(len(x)):
                x[i] = i

        shared = tack.zeros(5)
        dropped(shared)
        shared.__dlpack__()
        out = launch(1000)
        del dropped, shared
        gc.collect()
        tack.copyto(out, np.int32([5]))
        tack.array(np.zeros(2**19, np.float32))
        get_backend().release_memory()
        with pytest.raises(IndexError, match=OUTSIDE):
            out.numpy()
        assert out.numpy().tolist() == [5]

    def test_one_of_several_waiting_threads_raises(self):
        out, errors = launch(1000), []

        def read():
            try:
                out.numpy()
            except IndexError as error:
                errors.append(error)

        threads = [threading.Thread(target=read) for _ in range(4)]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
        assert len(errors) == 1
        assert_usable()
