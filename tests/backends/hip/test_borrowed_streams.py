"""Calls on another library's streams, against HIP's double, which runs work as late as it may."""

import asyncio
import ctypes
import gc
import sys
import weakref
from contextlib import contextmanager

import numpy as np
import pytest
from support.dlpack import Producer
from support.exchange import exchange_type
from support.native_path import go_native, in_python

import tack
from tack.backends.gpu.shared_words import BorrowerRecord
from tack.runtime.dispatch import backend_of

if "support.devices.hip_double.plugin" not in sys.modules:
    pytest.skip("runs under `python -m support.devices.hip_double`", allow_module_level=True)

hip = pytest.importorskip("rocm.bindings.hip")

K_DL_ROCM = 10


@tack.kernel
def gather(out, x, places):
    for i in range(len(out)):
        out[i] = x[places[i]] + 1


@tack.kernel
def spread_total(out, x):
    total = 0
    for i in range(len(x)):
        total += x[i]
    for i in range(len(out)):
        out[i] = total


@tack.kernel
def first(x) -> int:
    for _ in range(1):
        pass
    return x[0]


class Library:
    """Its work is on a stream of its own. The double's memory is the host's, so tests can look."""

    def __init__(self, double):
        self._double, self._number, self.type = double, double.new_stream(), exchange_type()
        handle = ctypes.c_int64()
        double.get_stream(self._number, ctypes.byref(handle))
        self.type.stream = handle.value

    def tensor(self, values, type=None):
        hip.hipSetDevice(0)
        address = int(hip.hipMallocManaged(4 * len(values), 1)[1])
        memory = np.ctypeslib.as_array((ctypes.c_int32 * len(values)).from_address(address))
        memory[:] = values
        return (type or self.type)(memory, device_type=K_DL_ROCM)

    def queued(self):
        return self._double.queued_in(self._number)

    def finish(self):
        self._double.finish(self._number)

    def replay(self):
        self._double.replay(self._number)

    @contextmanager
    def capturing(self):
        self._double.capture(self._number, True)
        try:
            yield
        finally:
            self._double.capture(self._number, False)


def sync():
    """Unlike `tack.sync`, it leaves this GPU the current one."""
    tack.device("hip:0").synchronize()


@pytest.fixture
def library(double):
    gc.collect()  # Collected mid-test, an earlier test's kernel would wait for the device.
    with tack.device("hip:0"):
        yield Library(double)
    # Other tests hold up waits on purpose, and rely on those being for the null stream alone.
    sync()
    backend_of("hip:0").commands.borrower.record[BorrowerRecord.HAS_BORROWED] = False


@pytest.fixture(params=["python", "native"])
def warm(request):
    """Gives a kernel that takes one path for calls like this one, and leaves the device idle."""

    def warm(kernel, *arguments):
        call = in_python(kernel) if request.param == "python" else go_native(kernel, *arguments)
        call(*arguments)
        sync()
        return call

    return warm


def test_a_call_with_tensors_is_queued_on_their_stream_alone(double, library, warm):
    out, x, places = map(library.tensor, ([0, 0], [5, 6], [1, 0]))
    call = warm(gather, out, x, places)
    x.values[:] = 7, 8
    call(out, x, places)
    assert (library.queued(), double.queued(0), out.values.tolist()) == (1, 0, [7, 6])
    library.finish()
    assert out.values.tolist() == [9, 8]

    library.type.stream = 0
    call(out, x, places)
    assert (library.queued(), double.queued(0), out.requests) == (0, 1, [])


def test_a_call_that_also_has_arrays_is_ordered_with_their_work(library, warm):
    out, x, places = tack.zeros(2, tack.i32), tack.zeros(2, tack.i32), library.tensor([1, 0])
    call = warm(gather, out, x, places)
    x.fill(4)
    call(out, x, places)
    library.finish()  # The fill has to run first.
    assert out.numpy().tolist() == [5, 5]

    x.fill(6)
    call(out, x, places)
    block = x._buffers[0].address
    del x
    successor = tack.full(2, 100, tack.i32)  # It has to wait for the call.
    assert (successor._buffers[0].address, out.numpy().tolist()) == (block, [7, 7])


def test_calls_on_two_streams_take_turns_with_scratch_memory(double, library, warm):
    other, outs = Library(double), [library.tensor([0]), library.tensor([0])]
    call = warm(spread_total, outs[0], library.tensor([0, 0]))
    call(outs[0], library.tensor([1, 2]))
    library.type.stream = other.type.stream
    call(outs[1], library.tensor([10, 20]))
    other.finish()
    assert [each.values[0] for each in outs] == [3, 30]


def test_a_result_follows_the_streams_work(library, warm):
    out, x = library.tensor([0]), library.tensor([1, 2])
    call = warm(first, out)
    spread_total(out, x)
    assert call(out) == 3


@pytest.mark.parametrize("wait", [tack.sync, lambda: asyncio.run(tack.sync_async())])
def test_a_sync_covers_the_stream_and_its_failed_checks(library, warm, wait):
    out, x, places = map(library.tensor, ([0, 0], [5, 6], [1, 0]))
    call = warm(gather, out, x, places)
    places.values[0] = 2
    call(out, x, places)
    with pytest.raises(IndexError, match=r"index 2 is outside \[0, 2\)"):
        wait()
    hip.hipSetDevice(0)
    call(out, x, places)
    library.finish()  # Before the null stream, which must not wipe this report out.
    with pytest.raises(IndexError):
        wait()
    wait()


def test_a_second_library_and_another_gpu_are_left_to_dlpack(double, library, warm):
    out, x, places = map(library.tensor, ([0, 0], [5, 6], [1, 0]))
    for type in (Producer, Library(double).type):
        foreign = library.tensor([7, 8], type=type)
        warm(gather, out, x, places)
        gather(out, foreign, places)
        assert (foreign.requests[0]["stream"], out.values.tolist()) == (0, [9, 8])

    warm(gather, out, x, places)
    hip.hipSetDevice(1)
    gather(out, x, places)
    assert out.requests


def test_a_captured_call_runs_in_each_replay_and_keeps_what_it_needs(library, warm):
    out, x = library.tensor([0]), tack.array([1, 2], tack.i32)
    kernel = tack.kernel(spread_total.__wrapped__)
    warm(kernel, out, x)
    out.values[0], memory = 0, weakref.ref(x._buffers[0])
    with library.capturing():
        for _ in range(10):
            kernel(out, x)
    sync()
    assert out.values[0] == 0
    x.fill(4)
    del kernel, x
    gc.collect()
    assert tack.zeros(2, tack.i32).sum() == 0 and memory() is not None
    library.replay()
    sync()
    assert out.values[0] == 8


def test_work_on_arrays_alone_joins_a_capture_too(library, warm):
    out, (a, b, c) = library.tensor([0]), [tack.zeros(2, tack.i32) for _ in range(3)]
    warm(spread_total, out, c)
    warm(spread_total, b, a)
    with library.capturing():
        a.fill(3)
        spread_total(b, a)
        tack.copyto(c, b)
        spread_total(out, c)
        for wait in (sync, a.numpy, lambda: tack.copyto(a, [1, 2])):
            with pytest.raises(RuntimeError, match="cannot join the graph"):
                wait()
    assert a.sum() == b.sum() == c.sum() == 0
    library.replay()
    sync()
    assert out.values[0] == 12
    warm(spread_total, b, a)(b, c)  # On a stream that is not capturing, they stay native.
    assert (library.queued(), b.sum()) == (0, 24)


def test_a_capture_survives_compiling_collecting_and_a_refused_call(library):
    out, x = library.tensor([0]), library.tensor([1, 2])
    dropped, exported = tack.kernel(spread_total.__wrapped__), tack.zeros(2, tack.i32)
    dropped(out, x)
    exported.__dlpack__()
    with library.capturing():
        del dropped
        gc.collect()
        with pytest.raises(RuntimeError, match=r"'first' cannot join the graph.*returns a number"):
            first(x)
        with pytest.raises(RuntimeError, match="wrapped, imported or exported"):
            spread_total(out, exported)
        with pytest.raises(RuntimeError, match="wrapped, imported or exported"):
            exported.fill(1)
        tack.kernel(spread_total.__wrapped__)(out, x)
        spread_total(new := tack.zeros(5_432, tack.i32), x)
    x.values[:] = 10, 20
    library.replay()
    library.finish()
    assert (out.values[0], new[-1], exported.sum()) == (30, 30, 0)
