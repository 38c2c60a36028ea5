"""Memory, the queue and exchange, on a GPU that runs nothing until it is waited for."""

import asyncio
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices import metal_stand_in as stand_in
from support.devices.metal_stand_in.objects import Fault, MTLDevice
from support.processes import run_script

import tack
import tack.cache
from tack.backends.metal import BACKEND, memory
from tack.runtime.dispatch import get_backend


@tack.kernel
def add(x, amount):
    for i in range(len(x)):
        x[i] += amount


@tack.kernel
def assign(target, source):
    for i in range(len(target)):
        target[i] = source[i]


def integers(*values):
    return tack.array(values, tack.i32)


def foreign_buffer(bridge, nbytes, options=0):
    device = bridge.modules["Metal"].MTLCreateSystemDefaultDevice()
    return device.newBufferWithLength_options_(nbytes, options)


# --- What it declares ---


def test_the_capabilities_are_those_of_the_specification(gpu):
    backend = get_backend()
    assert (str(tack.get_default_device()), backend.label) == ("metal", "Metal")
    assert {type.name for type in backend.supported_dtypes} == {
        *("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32")
    }
    assert backend.supported_atomic_dtypes == backend.supported_dtypes - {tack.i64, tack.u64}
    assert backend.supports_workgroups and backend.supports_device_reductions
    assert not backend.device_options and not backend.device_memory_spaces


@pytest.mark.parametrize(
    ("body", "dtype", "count", "error", "message"),
    [
        ("x[0] = tack.f64(x[0]) * 0.1", tack.f32, 1, TypeError, "Metal has no f64"),
        ("tack.atomic_add(x, 0, 1)", tack.i64, 1, TypeError, "no atomics on i64"),
        ("tack.atomic_max(x, 0, 1)", tack.u64, 1, TypeError, "no atomics on u64"),
        ("x[0] = 1", tack.i32, 2**32 + 1, ValueError, "at most 4,294,967,296"),
        (
            "s = tack.shared(tack.f32, 8193); s[i] = 1; x[0] = s[0]",
            tack.f32,
            1,
            Exception,
            "32,768",
        ),
    ],
)
def test_what_metal_lacks_is_refused_before_compiling(
    gpu, load, body, dtype, count, error, message
):
    module = load(f"@tack.kernel\ndef refused(x, n):\n    for i in range(n):\n        {body}")
    with pytest.raises(error, match=message):
        module.refused(tack.empty(1, dtype), count)
    assert not gpu.sources


def test_an_array_of_f64_and_an_array_of_the_host_are_refused(gpu):
    with pytest.raises(TypeError, match="Metal has no f64"):
        tack.array(np.zeros(3))
    with pytest.raises(ValueError, match="different devices"):
        assign(integers(1), np.zeros(1, np.int32))


# --- The queue ---


def test_launches_fills_copies_and_uploads_queue_in_order(gpu):
    x, saved = integers(1, 2, 3), [tack.empty(3, tack.i32) for _ in range(3)]
    add(x, 10)
    assign(saved[0], x)
    upload = np.int32([7, 8, 9])
    tack.copyto(x, upload)
    upload[:] = -1
    tack.copyto(saved[1], x)
    x.fill(0)
    add(x, 5)
    assign(saved[2], x)
    assert gpu.backlog == 7
    assert [each.numpy().tolist() for each in saved] == [[11, 12, 13], [7, 8, 9], [5, 5, 5]]


def test_a_block_is_reused_while_its_last_array_is_still_in_use(gpu):
    source, target = integers(1, 2, 3), tack.empty(3, tack.i32)
    address = source._buffers[0].address
    assign(target, source)
    del source
    again = integers(7, 8, 9)
    assert again._buffers[0].address == address and gpu.backlog == 2
    assert (target.numpy().tolist(), again.numpy().tolist()) == ([1, 2, 3], [7, 8, 9])


def test_memory_in_use_outlives_its_array_and_the_pool(gpu):
    target = tack.empty(3, tack.i32)
    assign(target, integers(1, 2, 3))
    get_backend().release_memory()
    assert len(gpu.resources) == 2
    assert target.numpy().tolist() == [1, 2, 3] and len(gpu.resources) == 1


def test_uploads_wait_rather_than_pile_up(gpu, monkeypatch):
    monkeypatch.setattr(memory, "_MOST_STAGED", 1000)
    x, most = tack.empty(100, tack.i32), 0
    for k in range(10):
        add(x, 1)
        tack.copyto(x, np.full(100, k))
        most = max(most, gpu.used)
    assert 512 < most <= 512 + 1000 and x[99] == 9


@pytest.mark.parametrize("first", [1, 2, 4, 5])
@pytest.mark.parametrize("second", [3, 4])
def test_transfers_take_any_number_of_bytes(gpu, first, second):
    parts = [tack.full(first, 1, tack.u8), tack.full(second, 200, tack.u8), tack.empty(0, tack.u8)]
    tack.copyto(parts[0], np.arange(first))
    joined = tack.concat([*parts, parts[0]])
    assert joined.numpy().tolist() == [*range(first), *[200] * second, *range(first)]


def test_a_fault_is_raised_once_at_the_next_wait(gpu):
    def fail():
        gpu.before_running = lambda: None
        raise Fault("page fault")

    x, gpu.before_running = integers(1), fail
    add(x, 1)
    add(x, 10)
    with pytest.raises(RuntimeError, match="fault in kernel 'add': page fault"):
        x.numpy()
    assert x[0] == 11


def test_running_out_of_memory_frees_what_was_dropped_first(gpu):
    gpu.capacity = 2**20
    tack.zeros(2**17)
    kept = tack.empty(3 * 2**16)
    with pytest.raises(MemoryError, match="cannot allocate"):
        tack.empty(2**17)
    with pytest.raises(MemoryError, match="out of memory"):
        tack.texture3d(kept, (64, 64, 48))
    with pytest.raises(MemoryError, match="cannot allocate"):
        tack.empty(gpu.largest_buffer + 1, tack.u8)


def test_threads_share_the_queue(gpu):
    device = tack.get_default_device()

    def count(step):
        x = tack.zeros(5, tack.i32, device=device)
        for k in range(1, 40):
            add(x, step)
            assert k % 7 or x[4] == k * step
        return x[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(8))) == [39 * step for step in range(8)]


def test_a_wait_blocks_neither_the_event_loop_nor_later_launches(gpu):
    is_waiting, may_finish = threading.Event(), threading.Event()
    gpu.before_running = lambda: (is_waiting.set(), may_finish.wait(60))
    x = integers(1)
    add(x, 1)

    async def main():
        waiting = asyncio.create_task(tack.sync_async())
        await asyncio.to_thread(is_waiting.wait, 60)
        add(x, 1)
        assert not waiting.done()
        may_finish.set()
        await waiting
        assert gpu.backlog == 1
        return await x.numpy_async()

    assert asyncio.run(main()).tolist() == [3]


# --- Compiling ---


def test_the_compilers_refusal_names_the_kernel(gpu, monkeypatch):
    monkeypatch.setattr(BACKEND, "source", lambda *_, **options: "#error not today")
    with pytest.raises(RuntimeError, match=r"(?s)'add' did not compile for metal.*not today"):
        add(integers(1), 1)


def test_a_kernel_that_cannot_fill_a_workgroup_is_refused(gpu):
    gpu.most_threads = 192
    with pytest.raises(RuntimeError, match="only 192 threads"):
        add(integers(1), 1)


@pytest.mark.parametrize("setting", ["1", "off"])
def test_the_source_is_dumped_on_request(gpu, tmp_path, monkeypatch, capsys, setting):
    monkeypatch.setenv("TACK_DUMP_MSL", setting)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    add(integers(1), 1)
    dumps = list(tmp_path.glob("tack_add_*.metal"))
    assert [path.read_text() for path in dumps] == (gpu.sources if setting == "1" else [])
    assert all(str(path) in capsys.readouterr().err for path in dumps)


def test_another_process_takes_the_source_from_the_disk_and_a_fork_is_refused(gpu, tmp_path):
    script = """
        @tack.kernel
        def double(x):
            for i in range(len(x)):
                x[i] *= 2
        x = tack.array([1, 2])
        double(x)
        if os.fork() == 0:
            tack.sync()
            for use in (x.numpy, lambda: double(x), lambda: tack.empty(1)):
                try:
                    use()
                except RuntimeError as error:
                    os.write(1, b"%d" % ("forked" in str(error)))
            os._exit(0)
        os.wait()
        hits = tack.cache.stats()["variant_hit"]
        print("", x.numpy(), hits, "tack.runtime.calls.planner" in sys.modules)
    """
    here = Path(stand_in.__file__).parent
    paths = os.pathsep.join(
        map(str, [Path(tack.__file__).parents[1], here.parents[2], here / "modules"])
    )
    variables = {"PYTHONPATH": paths, "TACK_TEST_DEVICE": "metal", "PYTHONWARNINGS": "ignore"}
    variables["TACK_CACHE_DIR"] = str(tmp_path / "cache")
    assert run_script(tmp_path, script, **variables) == "111 [2 4] 0 True\n"
    assert run_script(tmp_path, script, **variables) == "111 [2 4] 1 False\n"


# --- Exchange ---


def test_dlpack_lends_the_memory_to_the_host_and_launches_then_finish(gpu):
    x = integers(1, 2, 3)
    add(x, 1)
    assert x.__dlpack_device__() == (1, 0)
    view = np.from_dlpack(x)
    assert view.tolist() == [2, 3, 4]
    add(x, 1)
    assert view.tolist() == [3, 4, 5]
    x.fill(0)
    del x
    get_backend().release_memory()
    assert view.tolist() == [0, 0, 0] and len(gpu.resources) == 1


def test_a_host_tensor_stays_on_the_cpu_or_is_copied(gpu):
    device, tensor = tack.get_default_device(), np.int32([1, 2])
    assert str(tack.from_dlpack(tensor).device) == "cpu"
    with pytest.raises(RuntimeError, match="MTLBuffer"):
        tack.from_dlpack(tensor, device=device)
    copy = tack.from_dlpack(tensor, device=device, copy=True)
    assert copy.device == device and copy.numpy().tolist() == [1, 2]


@pytest.mark.parametrize("was_lent", [False, True])
def test_an_exported_buffer_is_current_and_never_reused(gpu, was_lent):
    x = integers(1, 2, 3)
    if was_lent:
        np.from_dlpack(x)
    add(x, 1)
    exported = x.export_memory()
    assert exported == x.export_memory()
    assert (exported.backend, exported.handle_type, exported.size) == ("metal", "mtl_buffer", 12)
    (retained,) = [each for each in gpu.resources if id(each) == exported.handle]
    assert retained.length() == exported.allocation_size
    add(x, 1)
    del x
    integers(7, 8, 9)
    assert retained.memory[:12].view(np.int32).tolist() == [3, 4, 5]
    del retained
    get_backend().release_memory()
    assert gpu.used == 0


def test_a_wrapped_buffer_is_shared_and_its_neighbours_are_spared(gpu, bridge):
    buffer = foreign_buffer(bridge, 8)
    raw = buffer.target.memory
    raw[:] = range(8)
    x = tack.array_from_ptr(buffer, 5, tack.u8, writable=True)
    add(x, 1)
    assert raw.tolist() == [1, 2, 3, 4, 5, 5, 6, 7]
    x.fill(9)
    assert raw.tolist() == [9] * 5 + [5, 6, 7]
    tack.copyto(x, tack.full(5, 3, tack.u8))
    assert raw.tolist() == [3] * 5 + [5, 6, 7]
    assert_array_equal(x.copy().numpy(), 3)


def test_only_a_large_enough_shared_buffer_of_this_gpu_is_wrapped(gpu, bridge):
    for pointer in (4096, np.zeros(2, np.int32), None):
        with pytest.raises(TypeError, match="MTLBuffer"):
            tack.array_from_ptr(pointer, 2, tack.i32)
    private = bridge.modules["Metal"].MTLResourceStorageModePrivate
    elsewhere = foreign_buffer(bridge, 8)
    elsewhere.target.gpu = MTLDevice()
    for buffer, message in (
        (foreign_buffer(bridge, 7), "takes 8 bytes"),
        (foreign_buffer(bridge, 8, private), "MTLStorageModeShared"),
        (elsewhere, "another GPU"),
    ):
        with pytest.raises(ValueError, match=message):
            tack.array_from_ptr(buffer, 2, tack.i32)
