"""What only an NVIDIA GPU shows. Run with `TACK_TEST_DEVICE=cuda`."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.arrays import LAYOUTS, SCALARS, assert_holds, sample
from support.engines import DEVICE
from support.processes import run_script

import tack
from tack.frontend.primitives import elements
from tack.runtime.dispatch import backend_of

pytestmark = [
    pytest.mark.skipif(not DEVICE.startswith("cuda"), reason="needs TACK_TEST_DEVICE=cuda"),
    pytest.mark.usefixtures("device"),
    pytest.mark.xdist_group("gpu_memory"),  # Some take most of it, so they run one at a time.
]

# The dependent steps of `churn` that keep a GPU busy far longer than a call takes.
SLOW = 200_000_000


@pytest.fixture
def driver():
    gc.collect()  # Collected mid-test, an earlier test's kernel would wait for the device.
    return pytest.importorskip("cuda.bindings.driver")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@tack.kernel
def add(out, x, by):
    for i in range(out.size):
        elements(out)[i] = elements(x)[i] + by


@tack.kernel
def churn(out, x, steps):
    """Copies x, but only after a chain of steps that the compiler cannot shorten."""
    for i in range(len(out)):
        delay = float(i)
        for _ in range(steps):
            delay = delay * 0.5 + 1.0
        out[i] = x[i + int(delay > 1e9)]


@tack.kernel
def mark_every(out, stride):
    for i in range(len(out)):
        out[i] = 3 if i % stride == 0 else 1


@tack.kernel
def mark_first(out, n):
    for i in range(n):
        if i == 0:
            out[0] = 1


def address(array):
    return array._buffers[0].address


def is_idle(driver):
    (status,) = driver.cuStreamQuery(0)
    assert status in (driver.CUresult.CUDA_SUCCESS, driver.CUresult.CUDA_ERROR_NOT_READY)
    return status == driver.CUresult.CUDA_SUCCESS


def test_the_device_and_its_declared_capabilities(device):
    name = f"cuda:{device.index}"
    assert (str(device), repr(device), device.type) == (name, f"Device('{name}')", "cuda")
    assert tack.device(name) is device
    cuda = backend_of(device)
    assert (cuda.name, cuda.label, cuda.supported_dtypes) == ("cuda", "CUDA", frozenset(SCALARS))
    assert cuda.supported_atomic_dtypes == set(SCALARS)
    assert cuda.supports_workgroups and cuda.supports_device_reductions
    assert set(cuda.device_memory_spaces) == {"cuda", "cuda_pinned", "cuda_managed"}
    with pytest.raises(ValueError, match="no option 'num_threads'; its options: none"):
        tack.device("cuda", num_threads=1)
    count = tack.device_count("cuda")
    with pytest.raises(RuntimeError, match=f"there is no cuda:{count}"):
        tack.device(f"cuda:{count}")


def test_the_source_is_cuda_c():
    assert "__global__" in tack.inspect(add, tack.zeros(1), tack.zeros(1), 1.0)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arrays_move_both_ways_and_kernels_follow_them(layout, device):
    host = sample((5, 7, 3), tack.f64)
    on_cpu = tack.array(host, tack.vec3(tack.f64), device="cpu", layout=layout)
    add(on_cpu, on_cpu, 1.0)
    on_gpu = on_cpu.to_device(device)
    with tack.device("cpu"):
        add(on_gpu, on_gpu, 2.0)
        assert on_gpu.copy().device == device
    back = on_gpu.to_device("cpu")
    assert (on_gpu.device, on_gpu.layout, str(back.device)) == (device, layout, "cpu")
    assert_holds(on_cpu, host + 1)
    assert_holds(back, host + 1 + 2)


def test_host_and_gpu_arrays_do_not_mix():
    on_gpu, on_cpu, plain = tack.zeros(3), tack.zeros(3, device="cpu"), np.zeros(3, np.float32)
    for out, x in [(on_gpu, on_cpu), (on_cpu, on_gpu), (on_gpu, plain), (plain, on_gpu)]:
        with pytest.raises(ValueError, match=r"different devices: .*cuda:\d"):
            add(out, x, 1.0)
    with pytest.raises(ValueError, match="different devices"):
        tack.copyto(on_gpu, on_cpu)
    assert on_gpu.sum() == on_cpu.sum() == plain.sum() == 0
    with pytest.raises(RuntimeError, match="the CPU cannot address it"):
        _ = on_gpu._buffers[0].host_address


def test_the_primary_context_is_left_current(driver, device):
    def current_after_a_call():
        assert tack.ones(2, device=device).sum() == 2
        return int(driver.cuCtxGetCurrent()[1])

    gpu = driver.cuDeviceGet(device.index)[1]
    primary = int(driver.cuDevicePrimaryCtxRetain(gpu)[1])
    driver.cuDevicePrimaryCtxRelease(gpu)
    with ThreadPoolExecutor(1) as fresh_thread:
        assert fresh_thread.submit(current_after_a_call).result() == primary != 0
    assert current_after_a_call() == primary


def test_a_fresh_thread_can_start_with_any_operation(device):
    a, out = tack.arange(4), tack.zeros(4, tack.i32)
    for operation, expected in [
        (lambda: a[3], 3),
        (lambda: a.sum(), 6),
        (lambda: out.fill(9), None),
        (lambda: add(out, out, 1), None),
        (lambda: tack.copyto(a, [4, 3, 2, 1]), None),
        (lambda: tack.memory_space(address(a), device=device), "cuda"),
        (lambda: tack.device("cuda").type, "cuda"),
        (tack.sync, None),
    ]:
        with ThreadPoolExecutor(1) as fresh_thread:
            assert fresh_thread.submit(operation).result() == expected
    assert (a.numpy().tolist(), out.numpy().tolist()) == ([4, 3, 2, 1], [10] * 4)


def test_cupy_and_tack_use_each_others_memory(cupy):
    theirs, ours = cupy.arange(1000, dtype=cupy.float32), tack.zeros(1000)
    wrapped = tack.array_from_ptr(theirs.data.ptr, 1000, tack.f32, writable=True)
    add(ours, wrapped, 1.0)
    add(wrapped, ours, 1.0)
    del wrapped
    assert theirs.get().tolist() == list(range(2, 1002))
    memory = cupy.cuda.UnownedMemory(address(ours), ours.nbytes, ours)
    view = cupy.ndarray(1000, cupy.float32, cupy.cuda.MemoryPointer(memory, 0))
    assert view.get().tolist() == list(range(1, 1001))


def test_a_pytorch_tensor_is_wrapped_read_only_by_default():
    tensor = pytest.importorskip("torch").arange(6, device="cuda")
    wrapped = tack.array_from_ptr(tensor.data_ptr(), 2, tack.vec3(tack.i64))
    assert_holds(wrapped, np.arange(6).reshape(2, 3))
    with pytest.raises(ValueError, match="read-only"):
        add(wrapped, wrapped, 1)
    assert tensor.tolist() == list(range(6))


def test_each_memory_space_is_recognized_and_usable(cupy):
    pinned = cupy.cuda.alloc_pinned_memory(64)
    managed, ordinary = cupy.cuda.malloc_managed(64), cupy.cuda.alloc(64)
    for space, memory in [("cuda", ordinary), ("cuda_pinned", pinned), ("cuda_managed", managed)]:
        assert tack.memory_space(memory.ptr) == space
        wrapped = tack.array_from_ptr(memory.ptr, 16, tack.i32, writable=True)
        add(wrapped, tack.arange(16), 5)
        assert_holds(wrapped, np.arange(5, 21, dtype=np.int32))
    assert np.frombuffer(pinned, np.int32, 16).tolist() == list(range(5, 21))


def test_pointers_that_the_gpu_cannot_use_are_refused():
    host, owner = np.zeros(4, np.float32), tack.zeros(5)
    assert tack.memory_space(host.ctypes.data) == "cpu"
    with pytest.raises(ValueError, match="ordinary host memory"):
        tack.array_from_ptr(host.ctypes.data, 4, tack.f32)
    with pytest.raises(TypeError, match="integer address"):
        tack.array_from_ptr(host, 4, tack.f32)
    with pytest.raises(ValueError, match="'x' is misaligned"):
        add(tack.zeros(4), tack.array_from_ptr(address(owner) + 1, 4, tack.f32), 1.0)
    assert tack.array_from_ptr(0, 0, tack.f32).sum() == owner.sum() == 0


def test_launches_fills_and_uploads_queue_in_order(driver):
    x, out = tack.ones(32), tack.zeros(32)
    churn(out, x, 0)
    for wait in (tack.sync, out.device.synchronize, out.numpy):
        churn(out, x, SLOW)
        x.fill(2)
        assert not is_idle(driver)
        wait()
        assert is_idle(driver)
    churn(out, x, SLOW)
    tack.copyto(x, np.arange(32))
    assert_holds(out, np.full(32, 2, np.float32))
    assert_holds(x, np.arange(32, dtype=np.float32))


def test_a_launch_on_wrapped_memory_finishes_before_the_call_returns(driver):
    owner = tack.ones(32)
    out = tack.zeros(32)
    churn(out, tack.array_from_ptr(address(owner), 32, tack.f32), SLOW)
    assert is_idle(driver)
    assert out.sum() == 32


def test_an_array_dropped_in_use_is_reused_without_harm(driver):
    x, out = tack.full(12_345, 7.0), tack.zeros(32)
    block = address(x)
    churn(out, x, SLOW)
    del x
    successor = tack.zeros(12_345)
    assert address(successor) == block and not is_idle(driver)
    assert_holds(out, np.full(32, 7, np.float32))
    assert successor.max() == 0


def test_pooled_memory_is_given_back_when_an_allocation_needs_it(driver):
    backend = backend_of(None)
    backend.release_memory()
    tack.sync()
    free = driver.cuMemGetInfo()[1]
    try:
        for share in (0.2, 0.85):
            assert tack.empty(int(share * free), tack.u8).nbytes == int(share * free)
    finally:
        backend.release_memory()


def test_an_allocation_beyond_the_gpu_leaves_it_usable(driver, device):
    kept = tack.arange(5)
    with pytest.raises(MemoryError, match=f"cannot allocate .* bytes on {device}"):
        tack.zeros(2 * driver.cuMemGetInfo()[2], tack.u8)
    add(kept, kept, 1)
    assert kept.sum() == 15


def test_too_many_iterations_are_refused():
    out, limit = tack.zeros(1), (2**31 - 1) * 256
    with pytest.raises(ValueError, match=f"too many: one CUDA launch takes at most {limit:,}"):
        mark_first(out, limit + 1)
    assert out[0] == 0
    mark_first(out, 2**32 + 1)
    assert out[0] == 1


def test_an_array_of_more_than_two_to_the_32_elements():
    n, stride = 2**32 + 5, 2**31 + 1
    a = tack.full(n, 9, tack.u8)
    assert (a[-1], a.min()) == (9, 9)
    mark_every(a, stride)
    assert [a[k] for k in (0, stride - 1, stride, 2 * stride, -1)] == [3, 1, 3, 3, 1]
    assert (a.sum(), a.min(), a.max()) == (n + 2 * 3, 1, 3)
    copied = a.astype(tack.i8)
    assert (copied[2 * stride], copied.sum()) == (3, n + 2 * 3)


def test_a_launchs_fault_is_raised_at_the_next_wait(tmp_path):
    script = f"""
        import tack

        @tack.kernel(check_bounds=False)
        def stray(out, offset):
            for i in range(len(out)):
                out[i + offset] = 1

        out = tack.zeros(4, device="{DEVICE}")
        stray(out, 2**31 - 8)
        print("queued")
        for wait in (tack.sync, out.numpy):
            try:
                wait()
            except RuntimeError as error:
                print(error)
        print(tack.ones(3, device="cpu").sum())
    """
    queued, at_sync, at_read, on_cpu = run_script(tmp_path, script, prelude="").splitlines()
    assert (queued, on_cpu) == ("queued", "3.0")
    assert "CUDA_ERROR_" in at_sync and "CUDA_ERROR_" in at_read
