"""The HIP back end against the double of its runtime. `make test-hip` runs it."""

import asyncio
import gc
import mmap
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from support.arrays import SCALARS, assert_holds, sample
from support.dlpack import Producer, add, consume
from support.processes import run_script

import tack
import tack.cache
from tack.frontend.primitives import ballot, shuffle
from tack.runtime.calls import running
from tack.runtime.dispatch import backend_of

if "support.devices.hip_double.plugin" not in sys.modules:
    pytest.skip("runs under `python -m support.devices.hip_double`", allow_module_level=True)

hip = pytest.importorskip("rocm.bindings.hip")
pytestmark = pytest.mark.usefixtures("device")

MI210, MI300X, RADEON = "hip:0", "hip:1", "hip:2"
CAPACITY = 2**30
K_DL_ROCM, K_DL_ROCM_HOST = 10, 11  # From dlpack.h.


@pytest.fixture
def device():
    gc.collect()  # Collected mid-test, an earlier test's kernel would wait for the device.
    with tack.device(MI210) as chosen:
        yield chosen


@tack.kernel
def mark_first(out, n):
    for i in range(n):
        if i == 0:
            out[0] = 1


def address(array):
    return array._buffers[0].address


def fresh_kernel():
    @tack.kernel
    def scale(a, by):
        for i in range(len(a)):
            a[i] *= by

    return scale


@contextmanager
def held(double):
    """No wait for the device ends inside this block."""
    double.hold(True)
    try:
        yield
    finally:
        double.hold(False)


def until_one_waits(double):
    deadline = time.monotonic() + 60
    while not double.waiting():
        assert time.monotonic() < deadline
        time.sleep(0.001)


# --- Devices ---


def test_the_device_and_its_declared_capabilities(device):
    assert (repr(device), tack.device_count("hip")) == ("Device('hip:0')", 3)
    backend = backend_of(device)
    assert (backend.name, backend.label, backend.supported_dtypes) == ("hip", "HIP", set(SCALARS))
    assert backend.supported_atomic_dtypes == set(SCALARS)
    assert backend.supports_workgroups and backend.supports_device_reductions
    assert backend.device_memory_spaces == {"hip", "hip_pinned", "hip_managed"}
    assert backend_of(MI300X).model == "Double of an MI300X (gfx942:sramecc+:xnack-)"
    with pytest.raises(ValueError, match="no option 'num_threads'; its options: none"):
        tack.device("hip", num_threads=1)
    with pytest.raises(RuntimeError, match="there is no hip:3"):
        tack.device("hip:3")
    with pytest.raises(RuntimeError, match="share it through DLPack"):
        tack.zeros(1).export_memory()


def test_a_bare_name_means_the_threads_current_device():
    def chosen():
        hip.hipSetDevice(2)
        return str(tack.device("hip"))

    with ThreadPoolExecutor(1) as fresh_thread:
        assert fresh_thread.submit(chosen).result() == RADEON


def test_devices_take_turns_on_one_thread_and_do_not_mix():
    arrays = [tack.full(300, k, tack.i32, device=f"hip:{k}") for k in range(3)]
    for _ in range(30):  # Long enough to reach the native call path.
        for a in arrays:
            add(a, a, 1)
    assert [a.sum() for a in arrays] == [300 * (k + 30) for k in range(3)]
    assert_holds(arrays[1].to_device(RADEON).to_device("cpu"), np.full(300, 31, np.int32))
    for other in (arrays[1], np.zeros(300, np.int32)):
        with pytest.raises(ValueError, match="different devices"):
            add(arrays[0], other, 1)


def test_a_fresh_thread_can_start_with_any_operation():
    a, out = tack.arange(4, device=MI300X), tack.zeros(4, tack.i32, device=MI300X)
    operations = [lambda: out.fill(9), lambda: add(out, out, 1), lambda: tack.copyto(a, 3)]
    for operation in [*operations, lambda: tack.copyto(a, [4, 3, 2, 1]), a.numpy, tack.sync]:
        with ThreadPoolExecutor(1) as fresh_thread:
            fresh_thread.submit(operation).result()
    assert (a.numpy().tolist(), out.numpy().tolist()) == ([4, 3, 2, 1], [10] * 4)


@pytest.mark.parametrize(
    "spoil, remedy",
    [
        ("os.environ['ROCM_PATH'] = os.path.dirname(__file__)", "install ROCm 6 or later, and set"),
        ("os.environ['HIP_DOUBLE_VERSION'] = '50731921'", "HIP 5 is too old: install ROCm 6"),
        ("sys.modules['rocm'] = None", "Install Tack's `hip` extra"),
    ],
)
def test_what_is_missing_is_named(tmp_path, spoil, remedy):
    script = f"""
        import os, sys, tack
        {spoil}
        try:
            tack.set_default_device("hip")
        except RuntimeError as error:
            print(tack.device_count("hip"), tack.get_default_device(), error)
    """
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libamdhip64.so").touch()  # It hides a real one from the system's loader.
    output = run_script(tmp_path, script, prelude="")
    assert output.startswith("0 cpu ") and remedy in output and "'b'" not in output


def test_a_missing_compiler_is_named(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libamdhip64.so").symlink_to(f"{os.environ['ROCM_PATH']}/lib/libamdhip64.so")
    (tmp_path / "lib/libhiprtc.so").touch()
    script = """
        import pytest, tack
        with pytest.raises(RuntimeError) as raised:
            tack.device("hip")
        print(raised.value)
    """
    output = run_script(tmp_path, script, prelude="", ROCM_PATH=str(tmp_path))
    assert "install ROCm's libhiprtc" in output and f" '{tmp_path}/lib/libhiprtc.so'" in output


def test_a_forked_child_is_refused_and_never_calls_the_runtime(tmp_path):
    script = """
        import gc, os, tack
        from support.devices.hip_double.plugin import Double

        @tack.kernel
        def bump(a):
            for i in range(len(a)):
                a[i] += 1

        a = tack.zeros(4, device="hip")
        for _ in range(30):
            bump(a)
        if not os.fork():
            for use in (lambda: bump(a), a.numpy, a.copy, lambda: tack.device("hip:1")):
                try:
                    use()
                except RuntimeError as error:
                    print("spawn" in str(error), flush=True)
            tack.sync()
            del bump, a
            gc.collect()
            os._exit(len(Double().take_violations()) > 0)
        print(os.wait()[1], a.sum())
    """
    assert run_script(tmp_path, script, prelude="").split() == ["True"] * 4 + ["0", "120.0"]


# --- The queue ---


def test_launches_fills_and_copies_queue_in_order(double):
    x, out = tack.ones(32), tack.zeros(32)
    for wait in (tack.sync, out.device.synchronize, out.numpy):
        tack.sync()
        add(out, x, 1.0)
        x.fill(2)
        kept = x.copy()
        assert double.queued(0) == 3
        wait()
        assert double.queued(0) == 0
    add(out, x, 1.0)
    values = np.arange(32, dtype=np.float32)
    tack.copyto(x, values)
    values[:] = -1
    assert (out.sum(), kept.sum(), x.sum()) == (3 * 32, 2 * 32, 31 * 16)


@pytest.mark.parametrize("scalar", SCALARS)
def test_fills_keep_every_bit(scalar):
    value = sample((), scalar, seed=3)
    for each in (value, ~value if scalar.is_integer else -value):
        assert_holds(tack.full(7, each[()], scalar), np.full(7, each))


def test_a_read_in_one_thread_does_not_hold_up_launches_in_another(double):
    a, b = tack.zeros(4), tack.zeros(4)
    add(a, a, 1.0)
    with ThreadPoolExecutor(2) as threads, held(double):
        read = threads.submit(a.numpy)
        until_one_waits(double)
        threads.submit(add, b, b, 2.0).result(timeout=60)
        assert not read.done()
    assert (read.result().sum(), b.sum()) == (4, 8)


def test_the_event_loop_runs_while_the_device_works(double):
    async def main():
        a = tack.zeros(4)
        add(a, a, 1.0)
        with held(double):
            waiting = asyncio.gather(tack.sync_async(), a.numpy_async())
            await asyncio.to_thread(until_one_waits, double)
            assert not waiting.done()
        return (await waiting)[1]

    events = double.live("event")  # A queue that has borrowed a stream keeps some.
    assert asyncio.run(main()).tolist() == [1] * 4
    assert double.live("event") == events


def test_a_fault_is_raised_at_the_next_wait(double):
    a = tack.zeros(4)
    double.set_fault(0, hip.hipError_t.hipErrorIllegalAddress.value)
    try:
        add(a, a, 1.0)
        for wait in (tack.sync, a.numpy):
            with pytest.raises(RuntimeError, match="hipErrorIllegalAddress: the double says no"):
                wait()
        assert tack.ones(3, device=MI300X).sum() == 3
    finally:
        double.set_fault(0, 0)


@pytest.mark.parametrize("warm_calls", [1, 30], ids=["python", "native"])
def test_a_failed_launch_is_retried_only_for_want_of_memory(double, monkeypatch, warm_calls):
    scale, a = fresh_kernel(), tack.ones(300)
    for _ in range(warm_calls):
        scale(a, 1.0)
    if warm_calls > 1:
        monkeypatch.delattr(running, "run")
    tack.empty(12_345)  # For the pool to give back.
    double.fail_next("hipModuleLaunchKernel", hip.hipError_t.hipErrorOutOfMemory.value)
    scale(a, 2.0)
    double.fail_next("hipModuleLaunchKernel", hip.hipError_t.hipErrorLaunchOutOfResources.value)
    with pytest.raises(RuntimeError, match=r"'scale' failed on hip:0: .*LaunchOutOfResources"):
        scale(a, 5.0)
    assert hip.hipGetLastError() == (hip.hipError_t.hipSuccess,)
    assert_holds(a, np.full(300, 2, np.float32))


def test_too_many_iterations_are_refused_before_compiling(double):
    loads = double.calls("hipModuleLoadData")
    with pytest.raises(ValueError, match=f"one HIP launch takes at most {2**32 - 256:,}"):
        mark_first(tack.zeros(1), 2**32 - 255)
    assert double.calls("hipModuleLoadData") == loads


# --- Memory ---


def test_an_array_dropped_in_use_is_reused_without_the_runtime(double):
    x, out = tack.full(12_345, 7.0), tack.zeros(32)
    block = address(x)
    add(out, x, 1.0)
    allocations = double.calls("hipMalloc")
    del x
    successor = tack.zeros(12_345)
    assert (address(successor), double.calls("hipMalloc")) == (block, allocations)
    assert double.queued(0) and (out.min(), successor.max()) == (8, 0)


def test_the_pool_gives_way_and_running_out_leaves_the_device_usable(double):
    kept = tack.arange(5)
    for share in (0.2, 0.85):
        assert tack.empty(int(share * CAPACITY), tack.u8).nbytes == int(share * CAPACITY)
    with pytest.raises(MemoryError, match=r"cannot allocate .* bytes on hip:0"):
        tack.empty(2 * CAPACITY, tack.u8)
    assert double.allocated(0) < CAPACITY // 100 and kept.sum() == 10


@pytest.mark.parametrize(
    "space, allocate",
    [
        ("hip", lambda: hip.hipMalloc(128)),
        ("hip_pinned", lambda: hip.hipHostMalloc(128, 0)),
        ("hip_managed", lambda: hip.hipMallocManaged(128, 1)),
    ],
)
def test_each_memory_space_is_recognized_and_used_at_once(double, space, allocate):
    hip.hipSetDevice(0)
    inside = int(allocate()[1]) + 64
    assert tack.memory_space(inside) == space
    wrapped = tack.array_from_ptr(inside, 16, tack.i32, writable=True)
    for write in (lambda: wrapped.fill(1), lambda: add(wrapped, tack.arange(16), 5)):
        write()
        assert double.queued(0) == 0
    assert_holds(wrapped, np.arange(5, 21, dtype=np.int32))


def test_memory_pinned_in_place_is_reached_by_its_device_address():
    host = np.frombuffer(mmap.mmap(-1, 4096), np.int32)
    assert hip.hipHostRegister(host.ctypes.data, host.nbytes, 0) == (0,)
    try:
        add(
            tack.array_from_ptr(host[8:].ctypes.data, 4, tack.i32, writable=True), tack.arange(4), 1
        )
    finally:
        hip.hipHostUnregister(host.ctypes.data)
    assert host[7:13].tolist() == [0, 1, 2, 3, 4, 0]


def test_pointers_that_the_gpu_cannot_use_are_refused():
    host, elsewhere = np.zeros(4, np.float32), tack.zeros(4, device=MI300X)
    assert tack.memory_space(host.ctypes.data) == "cpu"
    assert hip.hipGetLastError() == (hip.hipError_t.hipSuccess,)
    with pytest.raises(ValueError, match="ordinary host memory"):
        tack.array_from_ptr(host.ctypes.data, 4, tack.f32)
    with pytest.raises(ValueError, match="in the memory of hip:1, not of hip:0"):
        tack.array_from_ptr(address(elsewhere), 4, tack.f32)
    assert tack.array_from_ptr(0, 0, tack.f32).sum() == 0


def test_an_export_is_finished_and_so_is_each_later_launch(double):
    a = tack.ones(6, device=MI300X)
    add(a, a, 1.0)
    tensor = consume(a.__dlpack__())
    assert (tensor.device_type, tensor.device_id, tensor.data) == (K_DL_ROCM, 1, address(a))
    assert double.queued(1) == 0
    add(a, a, 1.0)
    assert double.queued(1) == 0


def test_a_block_that_another_library_saw_is_reused_after_a_wait_for_the_whole_device(double):
    a = tack.ones(54_321)
    a.__dlpack__()
    waits = double.calls("hipDeviceSynchronize")
    del a
    tack.empty(54_321)
    assert double.calls("hipDeviceSynchronize") == waits + 1


def test_an_import_lands_on_its_gpu_and_names_the_default_stream():
    owner = tack.arange(6, device=MI300X)
    producer = Producer(owner.numpy(), data=address(owner), device_type=K_DL_ROCM, device_id=1)
    add(producer, producer, 1)
    assert tack.from_dlpack(producer).device == owner.device
    assert {request["stream"] for request in producer.requests} == {0}
    assert_holds(owner, np.arange(1, 7, dtype=np.int32))

    pinned = int(hip.hipHostMalloc(24, 0)[1])
    imported = tack.from_dlpack(Producer(owner.numpy(), data=pinned, device_type=K_DL_ROCM_HOST))
    assert (str(imported.device), address(imported)) == (MI210, pinned)


# --- Kernels and textures ---


def test_a_dropped_kernel_is_unloaded_after_its_launches_on_its_own_device(double):
    scale, a = fresh_kernel(), tack.ones(4, device=MI300X)
    modules = double.live("module")
    scale(a, 3.0)
    assert (double.live("module"), double.live_programs()) == (modules + 1, 0)
    hip.hipSetDevice(2)
    del scale
    gc.collect()
    assert (double.live("module"), hip.hipGetDevice()[1], a.sum()) == (modules, 2, 12)


def test_the_disk_cache_keeps_architectures_apart_and_replaces_what_is_refused(double, tmp_path):
    def hits_and_misses(device):
        a = tack.ones(4, device=device)
        tack.cache.reset_stats()
        fresh_kernel()(a, 3.0)
        assert a.numpy().tolist() == [3] * 4
        return tack.cache.stats()["variant_hit"], tack.cache.stats()["variant_miss"]

    tack.cache.configure(tmp_path / "cache")
    try:
        assert [hits_and_misses(each) for each in (MI210, MI300X, MI210)] == [
            (0, 1),
            (0, 1),
            (1, 0),
        ]
        double.fail_next("hipModuleLoadData", hip.hipError_t.hipErrorNoBinaryForGpu.value)
        assert hits_and_misses(MI210) == (0, 1)
    finally:
        tack.cache.configure(mode="off")


@pytest.mark.parametrize("gpu", [MI210, RADEON], ids=["64 lanes", "32 lanes"])
def test_a_subgroup_has_32_members_whatever_the_wavefront(gpu):
    @tack.kernel
    def vote(x, votes, neighbours):
        for i in range(len(x)):
            votes[i] = ballot(x[i] > 0)
            neighbours[i] = shuffle(x[i], (tack.thread_id() + 1) % 32)

    x = sample(512, tack.i32)
    with tack.device(gpu):
        votes, neighbours = tack.empty(512, tack.u32), tack.empty(512, tack.i32)
        vote(tack.array(x), votes, neighbours)
    assert_holds(votes, np.packbits(x > 0, bitorder="little").view(np.uint32).repeat(32))
    assert_holds(neighbours, np.roll(x.reshape(-1, 32), -1, axis=1).ravel())


@pytest.mark.parametrize("gpu, images", [(MI210, 0), (MI300X, 0), (RADEON, 1)])
def test_textures_use_the_hardware_only_where_it_filters(double, gpu, images):
    @tack.kernel
    def probe(texture, out):
        for i in range(len(out)):
            out[i] = texture.sample(i / 4, 0.5, 1.0)

    with tack.device(gpu):
        texture, out = tack.texture3d(tack.arange(24, dtype=tack.f32), (2, 3, 4)), tack.empty(5)
        probe(texture, out)
    assert double.live("image") == double.live("texture") == images
    del texture  # While the launch is queued.
    gc.collect()
    assert double.live("image") == double.live("texture") == 0
    assert out.numpy().tolist() == [x / 4 + 2 * 1 + 6 * 3 for x in range(5)]


def test_a_texture_beyond_the_hardwares_limits_is_filtered_in_software():
    fits = backend_of(RADEON).texture_in_hardware
    assert fits((8192, 4096, 2048))
    assert not any(map(fits, [(8193, 1, 1), (1, 4097, 1), (1, 1, 2049)]))


def test_threads_share_a_kernel_across_devices():
    def work(number):
        a = tack.zeros(100, tack.i32, device=f"hip:{number % 3}")
        start.wait()
        for _ in range(50):
            add(a, a, number)
        totals[number] = a.numpy().sum()

    start, totals = threading.Barrier(6), {}
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))
    assert totals == {number: 5000 * number for number in range(6)}
