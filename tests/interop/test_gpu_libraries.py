"""Exchange with PyTorch, CuPy and JAX on an NVIDIA GPU. Run with `TACK_TEST_DEVICE=cuda`."""

import gc
import weakref

import numpy as np
import pytest
from support.arrays import SCALARS, assert_holds, sample
from support.dlpack import add, consume
from support.engines import DEVICE
from support.processes import run_script

import tack

pytestmark = [
    pytest.mark.skipif(not DEVICE.startswith("cuda"), reason="needs TACK_TEST_DEVICE=cuda"),
    pytest.mark.usefixtures("device"),
]

SLOW = 100_000_000  # Dependent steps, or cycles, that keep a GPU busy far longer than a call takes.

LATE_COPY = """
extern "C" __global__ void late_copy(float* out, const volatile float* x, long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
    out[threadIdx.x] = x[threadIdx.x];
}
"""


@tack.kernel
def late_copy(out, x, steps):
    for i in range(len(out)):
        delay = float(i)
        for _ in range(steps):
            delay = delay * 0.5 + 1.0
        out[i] = x[i + int(delay > 1e9)]


class PyTorch:
    def __init__(self):
        self.torch = torch = pytest.importorskip("torch")
        self.from_dlpack, self.stream = torch.from_dlpack, torch.cuda.Stream()
        self.is_stream_idle = self.stream.query

    def upload(self, host):
        return self.torch.from_numpy(host).cuda()

    def download(self, tensor):
        return tensor.cpu().numpy()

    def address(self, tensor):
        return tensor.data_ptr()

    def on_stream(self):
        return self.torch.cuda.stream(self.stream)

    def late_copy(self, out, x, cycles):
        self.torch.cuda._sleep(cycles)
        out.copy_(x)

    def bytes_in_use(self):
        return self.torch.cuda.memory_allocated()


class CuPy:
    def __init__(self):
        self.cupy = cupy = pytest.importorskip("cupy")
        self.from_dlpack, self.upload, self.download = cupy.from_dlpack, cupy.asarray, cupy.asnumpy
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.bytes_in_use = cupy.get_default_memory_pool().used_bytes
        self._late_copy = cupy.RawKernel(LATE_COPY, "late_copy")

    def address(self, array):
        return array.data.ptr

    def on_stream(self):
        return self.stream

    def is_stream_idle(self):
        return self.stream.done

    def late_copy(self, out, x, cycles):
        self._late_copy((1,), (len(out),), (out, x, np.int64(cycles)))


class Jax:
    download = staticmethod(np.array)

    def __init__(self):
        self.jax = jax = pytest.importorskip("jax")
        jax.config.update("jax_enable_x64", True)
        self.from_dlpack, self.upload = jax.numpy.from_dlpack, jax.device_put

    def address(self, array):
        return array.unsafe_buffer_pointer()


@pytest.fixture(autouse=True)
def _collect():
    gc.collect()  # Collected mid-test, an earlier test's kernel would wait for the device.


@pytest.fixture(params=[PyTorch, CuPy, Jax])
def library(request):
    return request.param()


@pytest.fixture(params=[PyTorch, CuPy])
def mutable(request):
    """A library whose arrays can be written, on a stream of the user's choice."""
    return request.param()


def address(array):
    return array._buffers[0].address


def test_every_type_and_shape_goes_both_ways(library, device):
    for scalar in SCALARS:
        for shape in [(), (0,), (5,), (2, 0, 3), (2, 3, 4)]:
            host = sample(shape, scalar)
            lent = library.from_dlpack(tack.array(host))
            np.testing.assert_array_equal(library.download(lent), host, strict=True)
            with tack.device("cpu"):
                borrowed = tack.from_dlpack(library.upload(host))
            assert borrowed.device == device
            assert_holds(borrowed, host)


def test_neither_direction_copies(library, device):
    host = sample((64, 2, 3), tack.f32)
    ours, theirs = tack.array(host, tack.mat(2, 3)), library.upload(host)
    lent = library.from_dlpack(ours)
    assert ours.__dlpack_device__() == (2, device.index)
    assert (library.address(lent), tuple(lent.shape)) == (address(ours), host.shape)
    assert address(tack.from_dlpack(theirs)) == library.address(theirs)


def test_their_arrays_pass_straight_to_kernels(library):
    x, out = library.upload(np.arange(100, dtype=np.float32)), tack.zeros(100)
    with tack.device("cpu"):
        for k in range(20):
            add(out, x, float(k))
    assert_holds(out, np.arange(19, 119, dtype=np.float32))
    with pytest.raises(ValueError, match="different devices"):
        add(np.zeros(100, np.float32), x, 1.0)


def test_kernels_write_into_their_arrays(mutable):
    out = mutable.upload(np.zeros(6, np.int64))
    add(out[1:4], tack.arange(3), 7)
    add(out[::2], tack.arange(3), 1)
    assert mutable.download(out).tolist() == [1, 7, 2, 9, 3, 0]


def test_gpu_tensors_reach_the_host_only_by_a_copy(library, device):
    theirs = library.upload(np.arange(4.0))
    with pytest.raises(RuntimeError, match=f"cpu cannot address the tensor, which is on {device}"):
        tack.from_dlpack(theirs, device="cpu")
    for asked, expected in [("cpu", "cpu"), (None, str(device))]:
        copy = tack.from_dlpack(theirs, device=asked, copy=True)
        add(copy, copy, 1.0)
        assert (str(copy.device), copy.sum()) == (expected, 10)
    assert library.download(theirs).sum() == 6


def test_host_tensors_reach_the_gpu_only_by_a_copy(device):
    host = np.arange(4.0)
    assert tack.from_dlpack(host).device.type == "cpu"
    with pytest.raises(RuntimeError, match=f"{device} cannot address"):
        tack.from_dlpack(host, device=device)
    assert tack.from_dlpack(host, copy=True).device == device


def test_a_read_only_gpu_array_says_so():
    owner = tack.zeros(4)
    wrapped = tack.array_from_ptr(address(owner), 4, tack.f32)
    assert consume(wrapped.__dlpack__(max_version=(1, 0))).flags == 1
    with pytest.raises(RuntimeError, match="read-only"):
        tack.from_dlpack(wrapped).fill(1)


def test_a_tensor_that_needs_gradients_is_refused_with_pytorchs_advice():
    tensor = pytest.importorskip("torch").ones(3, device="cuda", requires_grad=True)
    with pytest.raises(ValueError, match=r"argument 'x' will not share.*detach"):
        add(tack.zeros(3), tensor, 1.0)


def test_pinned_memory_serves_the_cpu_and_the_gpu(device):
    tensor = pytest.importorskip("torch").arange(8.0).pin_memory()
    on_gpu, on_cpu = tack.from_dlpack(tensor), tack.from_dlpack(tensor, device="cpu")
    assert (on_gpu.device, tack.memory_space(tensor.data_ptr())) == (device, "cuda_pinned")
    add(on_gpu, on_gpu, 1.0)
    add(on_cpu, on_cpu, 1.0)
    add(tensor, np.from_dlpack(on_cpu), 1.0)
    assert tensor.tolist() == list(range(3, 11))


def test_managed_memory_imports_onto_the_gpu(device):
    cupy = pytest.importorskip("cupy")
    theirs = cupy.ndarray(8, cupy.int32, cupy.cuda.malloc_managed(32))
    theirs[:] = cupy.arange(8)
    with tack.device("cpu"):
        ours = tack.from_dlpack(theirs)
    add(ours, ours, 1)
    assert (ours.device, theirs.tolist()) == (device, list(range(1, 9)))


# --- Order ---


@pytest.mark.parametrize(
    "read",
    [
        pytest.param(lambda x, out: tack.copyto(out, tack.from_dlpack(x).numpy()), id="download"),
        pytest.param(lambda x, out: add(out, tack.from_dlpack(x), 0.0), id="from_dlpack"),
        pytest.param(lambda x, out: add(out, x, 0.0), id="argument"),
    ],
)
def test_a_producer_may_still_be_writing_on_another_stream(mutable, read):
    x, sevens = (mutable.upload(np.full(32, value, np.float32)) for value in (0, 7))
    out = tack.zeros(32)
    with mutable.on_stream():
        mutable.late_copy(x, x, 1)  # Loading code waits for the device, so load it all first.
        read(x, out)
        mutable.late_copy(x, sevens, 5 * SLOW)
        assert not mutable.is_stream_idle()
        read(x, out)
    assert_holds(out, np.full(32, 7, np.float32))


def test_jax_may_still_be_computing():
    jax = Jax().jax

    @jax.jit
    def slow(matrix):
        for _ in range(12):
            matrix = jax.numpy.matmul(matrix, matrix, precision="highest") / len(matrix)
        return matrix[0]

    size, out = 4096, tack.zeros(4096)
    zeros, ones = (jax.numpy.full((size, size), value, np.float32) for value in (0, 1))
    add(out, slow(zeros), 0.0)
    pending = slow(ones)
    assert not pending.is_ready()
    add(out, pending, 1.0)
    assert_holds(out, np.full(size, 2, np.float32))


def test_a_consumer_on_another_stream_sees_launches_before_and_after_the_export(mutable):
    ours, ones, twos = tack.zeros(32), tack.ones(32), tack.full(32, 2.0)
    row, seen = ours.reshape(32), []
    for _ in range(20):  # Onto the native path, which does not wait.
        late_copy(row, ones, 0)
    with mutable.on_stream():
        late_copy(row, twos, SLOW)
        lent = mutable.from_dlpack(ours)
        seen.append(mutable.download(lent))
        late_copy(row, ones, SLOW)
        seen.append(mutable.download(lent))
    assert [each.tolist() for each in seen] == [[2] * 32, [1] * 32]


# --- Lifetimes ---


def test_their_array_can_be_dropped_early(library):
    host = sample(1 << 16, tack.f32)
    borrowed = tack.from_dlpack(library.upload(host))
    gc.collect()
    successors = [library.upload(np.zeros_like(host)) for _ in range(4)]
    assert address(borrowed) not in map(library.address, successors)
    assert_holds(borrowed, host)


def test_their_memory_is_given_back(mutable):
    before = mutable.bytes_in_use()
    borrowed = tack.from_dlpack(mutable.upload(np.zeros(1024, np.float32)))
    add(borrowed, mutable.upload(np.ones(1024, np.float32)), 1.0)
    assert mutable.bytes_in_use() == before + 4096
    del borrowed
    assert mutable.bytes_in_use() == before


def test_our_array_can_be_dropped_early(library):
    host = sample(4321, tack.f32)
    ours = tack.array(host)
    memory, lent = weakref.ref(ours._buffers[0]), library.from_dlpack(ours)
    del ours
    gc.collect()
    assert address(tack.zeros(4321)) != library.address(lent) == memory().address
    np.testing.assert_array_equal(library.download(lent), host)


def test_a_block_is_not_reused_while_a_consumers_stream_still_reads_it(mutable):
    ours, out = tack.full(54_321, 7.0), mutable.upload(np.zeros(32, np.float32))
    block = address(ours)
    with mutable.on_stream():
        mutable.late_copy(out, mutable.from_dlpack(ours)[:32], 1)
        ours.fill(8)
        mutable.late_copy(out, mutable.from_dlpack(ours)[:32], 5 * SLOW)
        del ours
        assert not mutable.is_stream_idle()
        assert address(tack.zeros(54_321)) == block
        assert mutable.download(out).tolist() == [8] * 32


def test_exchanges_may_still_be_alive_when_python_exits(tmp_path):
    for name in ("torch", "cupy", "jax"):
        pytest.importorskip(name)
    script = """
        import builtins
        import cupy, jax.numpy as jnp, torch

        theirs = [torch.ones(3, device="cuda"), cupy.ones(3), jnp.ones(3)]
        builtins.late = [tack.from_dlpack(each) for each in theirs]
        for module in (torch, cupy, jnp):
            builtins.late.append(module.from_dlpack(tack.ones(3)))
            builtins.late.append(module.from_dlpack(tack.empty(3, exportable=True)))
        print("done")
    """
    assert "done" in run_script(tmp_path, script).splitlines()
