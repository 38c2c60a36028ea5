"""Calls on PyTorch's streams, and in its graphs. Run with `TACK_TEST_DEVICE=cuda`."""

import asyncio
import gc
import time
import weakref

import pytest
from support.engines import DEVICE
from support.native_path import go_native, in_python
from support.processes import run_script

import tack
from tack.runtime.dispatch import backend_of

if not DEVICE.startswith("cuda"):
    pytest.skip("needs TACK_TEST_DEVICE=cuda", allow_module_level=True)

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("device")

SLOW = 300_000_000  # Cycles that keep a GPU busy far longer than a call takes.


@tack.kernel
def add(out, x, by):
    for i in range(len(out)):
        out[i] = x[i] + by


@tack.kernel
def gather(out, x, places):
    for i in range(len(out)):
        out[i] = x[places[i]]


@tack.kernel
def spread_total(out, x):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    for i in range(len(out)):
        out[i] = total


@tack.kernel
def total(x) -> float:
    result = 0.0
    for i in range(len(x)):
        result += x[i]
    return result


def full(value, size=32):
    return torch.full([size], value, device="cuda")


@pytest.fixture(autouse=True)
def _settle():
    gc.collect()  # Collected mid-test, an earlier test's kernel would wait for the device.
    torch.cuda._sleep(1)  # So would loading these kernels.
    full(0.0).fill_(1).clone()
    full(0).fill_(1)
    tack.sync()


@pytest.fixture(params=["python", "native"])
def warm(request):
    """Gives a kernel that takes one path for calls like this one, and leaves the device idle."""

    def warm(kernel, *arguments):
        call = in_python(kernel) if request.param == "python" else go_native(kernel, *arguments)
        call(*arguments)
        tack.sync()
        return call

    return warm


@pytest.mark.parametrize("make_stream", [torch.cuda.default_stream, torch.cuda.Stream])
def test_a_call_takes_its_place_in_the_current_stream_and_does_not_wait(warm, make_stream):
    stream, out, x = make_stream(), full(0.0), full(0.0)
    call = warm(add, out[3:], x[3:], 1.0)
    with torch.cuda.stream(stream):
        torch.cuda._sleep(SLOW)
        x.fill_(7)
        call(out[3:], x[3:], 1.0)
        x.fill_(0)
        assert not stream.query()
        assert out.tolist() == [0] * 3 + [8] * 29


def test_a_call_with_only_tensors_leaves_other_streams_alone(warm):
    stream, out, x = torch.cuda.Stream(), full(0.0), full(0.0)
    call = warm(add, out, x, 1.0)
    with torch.cuda.stream(stream):
        torch.cuda._sleep(SLOW)
        call(out, x, 1.0)
    torch.cuda.default_stream().synchronize()
    assert not stream.query()
    tack.sync()
    assert stream.query()


def test_a_call_that_also_has_arrays_is_ordered_with_their_work(warm):
    stream, out, x = torch.cuda.Stream(), full(0.0), tack.zeros(32)
    call = warm(add, out, x, 1.0)
    torch.cuda._sleep(SLOW)
    x.fill(4)
    with torch.cuda.stream(stream):
        call(out, x, 1.0)
        assert out.tolist() == [5] * 32
        torch.cuda._sleep(SLOW)
        call(out, x, 2.0)
        block = x._buffers[0].address
        del x
        assert tack.full(32, 100.0)._buffers[0].address == block and not stream.query()
        assert out.tolist() == [6] * 32


def test_calls_on_two_streams_keep_their_sums_apart(warm):
    size, streams = 1 << 22, [torch.cuda.Stream(), torch.cuda.Stream()]
    xs, outs = [full(1.0, size), full(2.0, size)], torch.zeros(200, 1, device="cuda")
    call = warm(spread_total, outs[0], xs[0])
    for number, out in enumerate(outs):
        with torch.cuda.stream(streams[number % 2]):
            if number < 2:
                torch.cuda._sleep(SLOW)
            call(out, xs[number % 2])
    tack.sync()
    assert outs.flatten().tolist() == [size, 2 * size] * 100


@pytest.mark.parametrize("make_stream", [torch.cuda.default_stream, torch.cuda.Stream])
def test_a_result_follows_the_streams_work(warm, make_stream):
    x = full(0.0)
    call = warm(total, x)
    with torch.cuda.stream(make_stream()):
        torch.cuda._sleep(SLOW)
        x.fill_(2)
        assert call(x) == 64


@pytest.mark.parametrize("wait", [tack.sync, lambda: asyncio.run(tack.sync_async())])
def test_a_sync_raises_for_a_check_that_failed_on_another_stream(warm, wait):
    out, x, places = full(0.0), full(1.0), full(0)
    call = warm(gather, out, x, places)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLOW)
        call(out, x, places.fill_(32))
    with pytest.raises(IndexError, match=r"index 32 is outside \[0, 32\)"):
        wait()
    wait()


def test_a_graph_replays_calls_among_pytorchs_own(warm):
    out, x, ours = full(0.0), full(1.0, 100_000), tack.zeros(32)
    warm(spread_total, out, x)
    warm(add, ours, out, 1.0)
    ours.fill(0)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(20):
            spread_total(out, x * 2)
        add(ours, out, 1.0)
    assert ours.max() == 0
    for value in (2, 3):
        x.fill_(value)
        graph.replay()
        assert ours.min() == ours.max() == 200_000 * value + 1


def test_work_on_arrays_alone_joins_a_graph_too(warm):
    out, (a, b, c) = full(0.0), [tack.zeros(32) for _ in range(3)]
    warm(add, out, c, 0.0)
    warm(add, b, a, 0.0)
    backend_of(None).release_memory()  # So that a new array needs the driver.
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        a.fill(3)
        add(b, a, 1.0)
        tack.copyto(c, b)
        add(new := tack.zeros(32), c, 1.0)
        add(out, new, 0.0)
        for wait in (tack.sync, a.numpy, lambda: tack.copyto(a, [1] * 32)):
            with pytest.raises(RuntimeError, match="cannot join the graph"):
                wait()
    assert a.max() == b.max() == c.max() == 0
    graph.replay()
    assert out.tolist() == [5] * 32


def test_a_graph_keeps_its_arrays_and_kernels_for_as_long_as_it_lives():
    kernel, dropped = (tack.kernel(spread_total.__wrapped__) for _ in range(2))
    out, x = full(0.0), tack.ones(1000)
    dropped(out, x)
    memory = weakref.ref(x._buffers[0])
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        kernel(out, x)
        del kernel, dropped, x
        gc.collect()
    tack.sync()
    assert tack.zeros(1000).sum() == 0
    out.fill_(0)
    graph.replay()
    assert out.tolist() == [1000] * 32
    del graph
    deadline = time.monotonic() + 60  # The driver tells of it on a thread of its own.
    while memory() is not None:
        assert time.monotonic() < deadline
        tack.sync()


def test_a_call_that_must_wait_is_refused_and_the_capture_goes_on(warm):
    out, x = full(0.0), full(1.0)
    imported = tack.from_dlpack(x)
    warm(total, x)
    warm(add, out, imported, 0.0)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        with pytest.raises(RuntimeError, match=r"'total' cannot join the graph.*returns a number"):
            total(x)
        with pytest.raises(RuntimeError, match="pass the tensor itself"):
            add(out, imported, 1.0)
        add(out, x, 5.0)
    graph.replay()
    assert out.tolist() == [6] * 32


def test_the_first_call_of_a_process_can_be_in_a_capture_and_its_checks_still_report(tmp_path):
    script = """
        import torch

        @tack.kernel
        def gather_total(out, x, places):
            total = 0.0
            for i in range(len(places)):
                total += x[places[i]]
            out[0] = total

        out, x = torch.zeros(1, device="cuda"), torch.arange(4.0, device="cuda")
        places = torch.tensor([1, 3], device="cuda")
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            gather_total(out, x, places)
        graph.replay()
        print(out.item())
        places[0] = 4
        graph.replay()
        try:
            tack.sync()
        except IndexError:
            print("reported")
    """
    assert run_script(tmp_path, script).split() == ["4.0", "reported"]
