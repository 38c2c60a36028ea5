"""What an export changes on a device that queues its launches, shown on a stand-in for one."""

import gc
import itertools

import numpy as np
import pytest
from support.arrays import ElsewhereBackend

import tack
from tack.backends.gpu.pool import BlockPool
from tack.runtime.backend import Queue
from tack.runtime.buffers import HostBuffer, QueuedBuffer
from tack.runtime.calls import running


class CountingBuffer(HostBuffer, QueuedBuffer):
    waits = 0

    def synchronize(self):
        self.waits += 1


class CountingQueue(Queue):
    waits = 0

    def launch(self, executable, backend, call):
        super().launch(executable, backend, call)
        self.waits += any(buffer.is_shared for buffer in call.buffers)

    def synchronize(self):
        self.waits += 1


class QueueingBackend(ElsewhereBackend):
    commands = CountingQueue()

    def allocate_array(self, dtype, shape, exportable=False):
        return CountingBuffer(dtype, HostBuffer.allocate(dtype, shape).values)


@pytest.fixture(autouse=True)
def queueing_device():
    with tack.Device(QueueingBackend()):
        yield


def test_every_export_waits():
    a = tack.zeros(3)
    for count in (1, 2):
        a.__dlpack__()
        assert a._buffers[0].waits == count and a._buffers[0].is_shared


@pytest.mark.parametrize(
    "view", [lambda a: a, lambda a: a.reshape(1, 4), lambda a: tack.soa(tack.zeros(4), a)]
)
def test_an_export_makes_each_call_on_any_view_wait(view, monkeypatch):
    @tack.kernel
    def grow(x):
        for i in range(len(x)):
            x[i] += 1.0

    a, private = tack.zeros(4), view(tack.zeros(4))
    earlier = view(a)
    for _ in range(20):
        grow(earlier)
    python_calls, run = [], running.run
    monkeypatch.setattr(running, "run", lambda *args: python_calls.append(1) or run(*args))
    grow(earlier)
    assert not python_calls

    exported = np.from_dlpack(a.reshape(2, 2))
    for _ in range(20):
        for array, waits in [(earlier, 1), (view(a), 1), (private, 0)]:
            before = QueueingBackend.commands.waits
            grow(array)
            assert QueueingBackend.commands.waits - before == waits
    assert 0 < len(python_calls) < 40  # Both paths had their turn.
    assert exported.tolist() == [[61, 61], [61, 61]]


@pytest.mark.parametrize("shape", [(), (5,), (2, 3), (0,), (0, 2**31)])
@pytest.mark.parametrize("dtype", [tack.u8, tack.i64, tack.vec3()])
def test_a_new_array_and_a_view_of_it_look_alike_to_a_call(shape, dtype):
    new = tack.empty(shape, dtype)
    view = new.reshape(shape)
    assert (new._spec, new._summary) == (view._spec, view._summary)
    assert new._spec.is_small == (2**31 not in shape)


def test_a_buffer_forgets_dropped_views():
    a = tack.zeros(4)
    for _ in range(100):
        a.reshape(2, 2)
    gc.collect()
    assert len(a._buffers[0]._views) == 1


@pytest.mark.parametrize("reuse", [lambda pool: pool.take(512), BlockPool.release])
def test_a_block_that_was_shared_is_reused_only_after_a_wait(reuse):
    addresses, events = itertools.count(512, 512), []
    pool = BlockPool(
        lambda size: next(addresses), events.append, lambda: events.append("wait"), 10**9
    )
    block = pool.take(512)
    pool.note_shared(block[0])
    pool.give_back(*pool.take(512))
    pool.take(512)
    pool.give_back(*block)
    assert events == []
    reuse(pool)
    assert events[0] == "wait"
    pool.give_back(*block)
    pool.take(512)
    assert events.count("wait") == 1
