"""Exchange with PyTorch in host memory. `test_gpu_libraries.py` has the same on CUDA."""

import gc
import sys
import weakref

import numpy as np
import pytest
from support.arrays import SCALARS, assert_holds, sample
from support.dlpack import add
from support.native_path import go_native
from support.toolchains import require_torch

import tack

torch = require_torch()


@pytest.mark.parametrize("scalar", SCALARS)
@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 0, 3), (2, 3, 4)])
def test_tensors_and_arrays_cross_with_their_types_and_shapes(scalar, shape):
    host = sample(shape, scalar)

    np.testing.assert_array_equal(torch.from_dlpack(tack.array(host)).numpy(), host, strict=True)
    assert_holds(tack.from_dlpack(torch.from_numpy(host)), host)


def test_each_side_sees_the_others_writes():
    theirs, ours = torch.zeros(4), tack.zeros(2, tack.vec3())

    tack.from_dlpack(theirs).fill(7)
    torch.from_dlpack(ours)[1, 2] = 5

    assert theirs.tolist() == [7] * 4
    assert ours.numpy().tolist() == [[0, 0, 0], [0, 0, 5]]


def test_a_kernel_writes_into_a_slice_of_a_tensor_whatever_the_default_device(device):
    out = torch.zeros(6, dtype=torch.int64)

    add(out[1:4], torch.arange(3), 7)

    assert out.tolist() == [0, 7, 8, 9, 0, 0]


def test_either_owner_can_be_dropped_early():
    borrowed, lent = tack.from_dlpack(torch.full([5000], 3.0)), torch.from_dlpack(tack.ones(5000))
    gc.collect()
    successors = [(torch.zeros(5000), tack.zeros(5000)) for _ in range(4)]

    assert (borrowed.sum(), lent.sum().item(), len(successors)) == (15_000, 5000, 4)


def test_a_lazily_negated_tensor_is_refused_rather_than_lose_its_sign():
    tensor = torch.tensor([1 + 2j, 3 + 4j]).conj().imag

    with pytest.raises(ValueError, match=r"negated lazily: pass its \.resolve_neg\(\)"):
        tack.from_dlpack(tensor, copy=True)

    assert tack.from_dlpack(tensor.resolve_neg(), copy=True).numpy().tolist() == [-2, -4]


@pytest.mark.parametrize(
    ("tensor", "error", "message"),
    [
        (torch.ones(3, requires_grad=True), ValueError, "'x' will not share.*detach"),
        (torch.ones(3, dtype=torch.float8_e5m2), TypeError, "'x' has dtype code"),
        (torch.ones(3).to_sparse(), ValueError, "'x' will not share"),
    ],
)
def test_a_tensor_that_a_kernel_cannot_take_is_named(tensor, error, message):
    with pytest.raises(error, match=message):
        add(tack.zeros(3), tensor, 1.0)


@tack.kernel
def double(source, target):
    for i in range(len(target)):
        target[i] = 2.0 * source[i]


@pytest.mark.parametrize(
    "write",
    [
        lambda x: double(torch.ones(3), x),
        lambda x: double(torch.ones(2), x.detach()[1:]),
        lambda x: double(np.ones(3, np.float32), tack.from_dlpack(x).reshape(3)),
        lambda x: tack.from_dlpack(x).fill(2),
        lambda x: tack.from_dlpack(x, dtype=tack.vec3()).fill([4, 5, 6]),
        lambda x: tack.copyto(tack.from_dlpack(x), np.zeros(3, np.float32)),
        lambda x: tack.copyto(tack.from_dlpack(x), tack.zeros(3, device="cpu")),
        lambda x: tack.copyto(tack.from_dlpack(x), tack.zeros(3, tack.i32, device="cpu")),
    ],
)
def test_autograd_notices_a_write_to_a_tensor_that_it_saved(write):
    weights, inputs = torch.ones(3, requires_grad=True), torch.tensor([1.0, 2.0, 3.0])
    loss = (weights * inputs).sum()
    write(inputs)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_reading_a_saved_tensor_leaves_autograd_alone():
    weights, inputs = torch.ones(3, requires_grad=True), torch.tensor([1.0, 2.0, 3.0])
    loss = (weights * inputs).sum()
    double(inputs, torch.zeros(3))
    tack.from_dlpack(inputs).copy().fill(0)
    tack.from_dlpack(inputs, copy=True).fill(0)
    loss.backward()
    assert weights.grad.tolist() == [1, 2, 3]


def test_a_kernel_that_is_called_often_counts_each_write():
    kernel, tensors = tack.kernel(double.__wrapped__), [torch.ones(3) for _ in range(3)]
    source, *targets = map(tack.from_dlpack, tensors)
    for _ in range(20):  # An array that is alike but for its owner must not share its form.
        kernel(source, tack.from_dlpack(np.ones(3, np.float32)))
    for _ in range(20):
        kernel(source, targets[0])
    countdown = kernel._countdown
    kernel(source, targets[1])
    assert kernel._countdown == countdown  # That call took the native path.
    assert [each._version for each in tensors] == [0, 20, 1]


def test_a_tensor_from_inference_mode_can_be_written():
    with torch.inference_mode():
        out = torch.zeros(3)
    double(torch.ones(3), out)
    assert out.tolist() == [2, 2, 2]


# --- Calls that the native dispatcher makes ---


class Plain(torch.Tensor):
    pass


class Secretive(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function is torch.Tensor.__dlpack__:
            raise BufferError("it is a secret")
        return super().__torch_function__(function, types, args, kwargs)


def without_storage():
    tensor = torch.ones(3)
    tensor.untyped_storage().resize_(0)
    return tensor


def outcome(call, source):
    target = torch.zeros(3)
    try:
        call(source, target)
    except Exception as error:
        return type(error), str(error).splitlines()[0]
    return target.tolist()


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: torch.arange(9.0)[4:], [8, 10, 12]),
        (lambda: torch.frombuffer(bytearray(13), dtype=torch.float32, offset=1).fill_(1), [2] * 3),
        (lambda: torch.ones(3).as_subclass(Plain), [2] * 3),
        (lambda: torch.nn.Parameter(torch.ones(3), requires_grad=False), [2] * 3),
        (lambda: torch.ones(3, dtype=torch.int32), [2] * 3),
        (lambda: torch.nn.Parameter(torch.ones(3)), "detach"),
        (lambda: torch.ones(3, requires_grad=True), "detach"),
        (lambda: torch.ones(3).as_subclass(Secretive), "secret"),
        (lambda: torch._neg_view(torch.ones(3)), "negated lazily"),
        (lambda: torch.ones(3, dtype=torch.complex64).conj(), "conjugate bit"),
        (lambda: torch.ones(3).to_sparse(), "layout other than"),
        (lambda: torch.ones(3, device="meta"), "meta"),
        (lambda: torch.ones(0), "index"),
        (lambda: torch.ones(2), "index 2 is outside"),
        (without_storage, "data pointer is null"),
    ],
)
def test_a_hot_call_does_what_a_cold_one_does(make, expected):
    kernel = tack.kernel(double.__wrapped__)
    cold = outcome(kernel, make())
    for like in (torch.ones(3), torch.nn.Parameter(torch.ones(3), requires_grad=False)):
        go_native(kernel, like, torch.zeros(3))
    assert outcome(kernel, make()) == cold
    assert expected in cold[1] if isinstance(expected, str) else cold == expected


def test_a_native_call_sees_each_change_to_a_tensor():
    kernel, source, target = tack.kernel(double.__wrapped__), torch.ones(3), torch.zeros(3)
    call = go_native(kernel, source, target)
    source.resize_(5000).fill_(2)
    target.set_(torch.zeros(4000))
    with torch.device("cpu"):  # Under a mode, PyTorch's getters run Python code.
        call(source, target)
    assert target.tolist() == [4] * 4000
    target.requires_grad_()
    with pytest.raises(ValueError, match="detach"):
        kernel(source, target)


def test_a_native_call_takes_any_rank():
    @tack.kernel
    def transpose(source, scale, target):
        for i, j in tack.ndindex(source.shape[0], source.shape[1]):
            target[j, i] = scale[()] * source[i, j]

    call = go_native(transpose, torch.ones(40, 30), torch.tensor(1.0), torch.zeros(30, 40))
    for shape in [(7, 5), (1, 9), (0, 3)]:
        source, target = torch.rand(shape), torch.zeros(shape[::-1])
        call(source, torch.tensor(2.0), target)
        assert torch.equal(target, 2 * source.T)
    source, target = torch.rand(30, 40), torch.zeros(30, 40)
    transpose(source.T, torch.tensor(1.0), target)
    assert torch.equal(target, source)


def test_native_calls_count_their_writes_and_keep_no_tensor():
    kernel, source, target = tack.kernel(double.__wrapped__), torch.ones(3), torch.zeros(3)
    go_native(kernel, source, target)(source, target)
    before = [(sys.getrefcount(each), each._use_count()) for each in (source, target)]
    falses = sys.getrefcount(False)
    for _ in range(5000):
        kernel(source, target)
    assert [(sys.getrefcount(each), each._use_count()) for each in (source, target)] == before
    assert abs(sys.getrefcount(False) - falses) < 1000
    assert (source._version, target._version) == (0, 5002)
    reference = weakref.ref(target)
    del target
    assert reference() is None


@pytest.mark.parametrize("dtype", [torch.bool, torch.float16, torch.bfloat16, torch.complex64])
def test_tensors_of_converted_types(dtype):
    kernel, x = tack.kernel(double.__wrapped__), torch.tensor([0, 1.5, -3]).to(dtype)
    out = torch.ones_like(x)
    go_native(kernel, x, out)
    assert torch.equal(out, x + x) and torch.from_dlpack(tack.from_dlpack(out)).dtype == dtype
    if dtype.is_complex:
        with pytest.raises(ValueError, match="conjugate bit"):
            kernel(x.conj(), out)
