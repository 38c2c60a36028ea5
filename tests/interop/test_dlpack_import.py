"""Borrowing host tensors, by `from_dlpack` and as a kernel's arguments."""

import gc
import itertools
import weakref

import numpy as np
import pytest
from support.arrays import ELSEWHERE, SCALARS, assert_holds, sample
from support.dlpack import NAMES, USED, Producer, add, capsule_name

import tack
from tack.lang.dlpack import dlpack_to_array

pytestmark = pytest.mark.usefixtures("cpu")
both_flavors = pytest.mark.parametrize("version", [None, (1, 0)], ids=["legacy", "versioned"])


class OldProducer:
    """From before DLPack 1.0."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, stream=None):
        return self.values.__dlpack__()

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_every_type_and_shape_comes_from_numpy(scalar):
    for shape in [(), (0,), (1,), (7,), (2, 0, 3), (2, 3, 4)]:
        host = sample(shape, scalar)
        for source in (host, host.__dlpack__(), OldProducer(host), Producer(host)):
            assert_holds(tack.from_dlpack(source), host)


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize(
    ("shape", "dtype", "remaining"),
    [
        ((4, 2, 3), tack.f64, (4, 2, 3)),
        ((4, 2, 3), tack.vec3(tack.f64), (4, 2)),
        ((4, 2, 3), tack.mat(2, 3, tack.f64), (4,)),
        ((3,), tack.vec3(tack.f64), ()),
        ((0, 3), tack.vec3(tack.f64), (0,)),
    ],
)
def test_the_last_axes_can_be_components(shape, dtype, remaining, copy):
    host = np.arange(np.prod(shape), dtype=np.float64).reshape(shape)

    array = tack.from_dlpack(host, dtype=dtype, copy=copy)

    assert (array.shape, array.dtype) == (remaining, dtype)
    np.testing.assert_array_equal(array.numpy(), host, strict=True)
    assert np.shares_memory(np.from_dlpack(array), host) == (host.size > 0 and not copy)


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize(
    ("dtype", "error", "message"),
    [
        (tack.vec3(), TypeError, "holds f64, so it cannot be read as tack.vec3"),
        (tack.vec2(tack.f64), ValueError, r"shape \(3,\) does not end in \(2,\)"),
        (tack.mat3(tack.f64), ValueError, r"does not end in \(3, 3\)"),
    ],
)
def test_a_dtype_that_does_not_fit_leaves_the_capsule_unused(dtype, error, message, copy):
    capsule = np.ones(3).__dlpack__()

    with pytest.raises(error, match=message):
        tack.from_dlpack(capsule, dtype=dtype, copy=copy)

    assert tack.from_dlpack(capsule).sum() == 3


def test_writes_go_both_ways():
    host = np.arange(6, dtype=np.int32)
    a = tack.from_dlpack(host[2:])
    host[2] = 50
    add(a, a, 1)
    assert host.tolist() == [0, 1, 51, 4, 5, 6]


@both_flavors
def test_byte_offsets_and_null_strides_and_deleters_are_allowed(version):
    host = np.arange(8.0)
    fields = {"byte_offset": 16, "ndim": 2, "shape": (2, 3), "strides": None}
    producer = Producer(host, version=version, has_deleter=False, **fields)
    assert_holds(tack.from_dlpack(producer), host[2:].reshape(2, 3))
    assert_holds(tack.from_dlpack(producer, copy=True), host[2:].reshape(2, 3))


def test_a_layout_is_accepted_whatever_its_strides():
    host, verdicts = np.arange(64, dtype=np.int16), set()
    for shape in itertools.product(range(4), repeat=2):
        for strides in itertools.product((-2, 0, 2, 4, 6), repeat=2):
            view = np.lib.stride_tricks.as_strided(host[32:], shape, strides)
            verdicts.add(view.flags.c_contiguous)
            assert_holds(tack.from_dlpack(Producer(view)), view)
            assert_holds(tack.from_dlpack(Producer(view), copy=True), view)
    assert verdicts == {False, True}


@pytest.mark.parametrize(
    "borrow",
    [
        lambda host: tack.from_dlpack(np.broadcast_to(host, 3)),
        lambda host: tack.from_dlpack(Producer(host, flags=1)),
        lambda host: tack.from_dlpack(Producer(host, flags=3, version=(1, 9))),
        lambda host: tack.from_dlpack(tack.array_from_ptr(host, 3, tack.f64)),
        lambda host: dlpack_to_array(Producer(host, flags=1), writable=True),
        lambda host: dlpack_to_array(host, writable=False),
    ],
)
def test_a_read_only_tensor_imports_read_only(borrow):
    host = np.zeros(3)
    a = borrow(host)
    with pytest.raises(RuntimeError, match="read-only"):
        a.fill(1)
    with pytest.raises(ValueError, match="read-only"):
        add(a, a, 1.0)
    host[1] = 4
    assert a.numpy().tolist() == [0, 4, 0]


def test_a_copy_is_independent_and_writable_and_holds_nothing():
    producer = Producer(np.arange(3.0), flags=1)
    a = tack.from_dlpack(producer, copy=True)
    assert producer.deleted == [producer.address]
    add(a, a, 1.0)
    assert (a.numpy().tolist(), producer.values.tolist()) == ([1, 2, 3], [0, 1, 2])


@pytest.mark.parametrize("is_writable", [True, False])
def test_the_source_can_be_dropped_at_once(is_writable):
    host = np.arange(6.0)
    host.flags.writeable = is_writable
    source, a = weakref.ref(host), tack.from_dlpack(host)
    del host
    gc.collect()
    assert source() is not None and a.sum() == 15
    del a
    assert source() is None


@both_flavors
def test_the_deleter_is_called_once_after_the_last_view(version):
    producer = Producer(np.arange(4.0), version=version)
    capsule = producer.__dlpack__()
    a = tack.from_dlpack(capsule)
    assert capsule_name(capsule) == USED[bool(version)]
    with pytest.raises(ValueError, match="used already"):
        tack.from_dlpack(capsule)
    views = [a.reshape(2, 2), tack.soa(a, a), np.from_dlpack(a)]
    del a, capsule
    while views:
        assert producer.deleted == []
        views.pop(0)
    assert producer.deleted == [producer.address]


def test_an_import_can_end_while_an_exception_is_being_raised():
    producer = Producer(np.zeros(1))
    with pytest.raises(ZeroDivisionError):
        _ = (tack.from_dlpack(producer), 1 / 0)
    assert producer.deleted == [producer.address]


def test_a_finalizer_in_a_cycle_can_still_read_an_import():
    class Holder:
        def __del__(self):
            seen.append((self.array.sum(), len(producer.deleted)))

    producer, holder, seen = Producer(np.ones(3)), Holder(), []
    holder.array, holder.cycle = tack.from_dlpack(producer), holder
    assert holder.array.sum() == 3
    del holder
    gc.collect()
    assert (seen, len(producer.deleted)) == ([(3, 0)], 1)


REFUSALS = [
    ({"code": 2, "bits": 128}, TypeError, "dtype float128"),
    ({"code": 4, "bits": 32}, TypeError, "dtype bfloat32"),
    ({"code": 5, "bits": 32}, TypeError, "dtype complex32"),
    ({"code": 99}, TypeError, "code 99 of 64 bits"),
    ({"lanes": 4}, TypeError, "4 lanes"),
    ({"data": 0}, ValueError, "pointer is null"),
    ({"shape": [-1]}, ValueError, "negative extent"),
    ({"shape": None}, ValueError, "no valid shape"),
    ({"ndim": -1}, ValueError, "no valid shape"),
    ({"device_type": 8}, ValueError, "device type 8"),
    ({"device_type": 99}, ValueError, "device type 99"),
    ({"version": (2, 1)}, ValueError, "DLPack 2.1"),
]


@pytest.mark.parametrize(("fields", "error", "message"), REFUSALS, ids=str)
def test_a_refused_tensor_stays_with_its_capsule(fields, error, message):
    producer, out = Producer(np.ones(3), **fields), np.zeros(3)
    capsule = producer.__dlpack__()
    with pytest.raises(error, match=message):
        tack.from_dlpack(capsule)
    assert capsule_name(capsule) == NAMES[True]
    with pytest.raises(error, match=f"argument 'x' .*{message}"):
        add(out, producer, 1.0)
    assert (producer.deleted, out.tolist()) == ([], [0, 0, 0])


@pytest.mark.parametrize("source", [None, [1, 2], b"dltensor", 4096])
def test_other_objects_are_refused(source):
    with pytest.raises(TypeError, match=f"__dlpack__, not {type(source).__name__}"):
        tack.from_dlpack(source)


def test_placement(cpu):
    host, other_cpu = np.arange(3, dtype=np.float32), tack.device("cpu", num_threads=1)
    assert tack.from_dlpack(host, device=other_cpu).device == other_cpu
    assert tack.from_dlpack(Producer(host, device_type=3)).device == cpu
    with other_cpu:
        assert tack.from_dlpack(host).device == other_cpu
    with ELSEWHERE:
        assert tack.from_dlpack(host).device == cpu
        assert tack.from_dlpack(host, copy=True).device == ELSEWHERE
    capsule = host.__dlpack__()
    with pytest.raises(RuntimeError, match=r"elsewhere cannot address .* on cpu.*copy=True"):
        tack.from_dlpack(capsule, device=ELSEWHERE)
    moved = tack.from_dlpack(capsule, device=ELSEWHERE, copy=True)
    assert (moved.device, moved.sum()) == (ELSEWHERE, 3)


@pytest.mark.parametrize("device_type", [2, 13])
def test_a_cuda_producer_is_told_the_legacy_default_stream(device_type):
    producer = Producer(np.zeros(3), device_type=device_type, device_id=1)
    with pytest.raises(RuntimeError, match="cpu cannot address the tensor, which is on cuda:1"):
        tack.from_dlpack(producer, device="cpu")
    assert producer.requests == [{"max_version": (1, 0), "stream": 1}]


@pytest.mark.parametrize("device_type", [1, 3])
def test_a_host_producer_is_told_no_stream(device_type):
    producer = Producer(np.zeros(3), device_type=device_type)
    tack.from_dlpack(producer)
    assert producer.requests == [{"max_version": (1, 0)}]


# --- As a kernel's arguments ---


def test_a_kernel_borrows_tensors_for_the_call_alone(device):
    x, out = Producer(np.arange(5.0), flags=1), Producer(np.zeros(5), version=None)
    add(out, x=x, by=1.0)
    assert out.values.tolist() == [1, 2, 3, 4, 5]
    assert (x.deleted, out.deleted) == ([x.address], [out.address])
    assert tack.inspect(add, out, x, 1.0) == tack.inspect(add, np.zeros(5), np.zeros(5), 1.0)


def test_tensors_mix_with_other_host_arrays_and_keep_their_shape():
    @tack.kernel
    def combine(out, a, b):
        for i, j in tack.ndindex(out.shape[0], out.shape[1]):
            out[i, j] = a[j, i] - b[j]

    a, b, out = sample((3, 2), tack.f32), sample(3, tack.f32), np.zeros((2, 3), np.float32)
    combine(OldProducer(out), a, tack.array(b))
    np.testing.assert_array_equal(out, a.T - b)
    with pytest.raises(ValueError, match="different devices"):
        combine(OldProducer(out), a, tack.array(b, device=ELSEWHERE))


def test_a_much_used_kernel_asks_for_the_memory_on_every_call():
    @tack.kernel
    def stamp(out, value):
        for i in range(len(out)):
            out[i] = value

    source, own, hosts = OldProducer(None), tack.zeros(2, tack.i64), []
    for k in range(70):
        source.values = np.zeros(1 + k % 3, np.int64)
        hosts.append(source.values)
        stamp(source, k)
        if k > 30:
            stamp(own, k)
            stamp(own, k)
    assert [host.tolist() for host in hosts] == [[k] * (1 + k % 3) for k in range(70)]


@pytest.mark.parametrize("flags", [1, 2], ids=["read-only", "copied"])
def test_a_kernel_does_not_write_where_it_must_not_or_in_vain(flags):
    producer = Producer(np.zeros(3), flags=flags)
    with pytest.raises(ValueError, match="writes to 'out', which is read-only"):
        add(producer, np.ones(3), 1.0)
    assert producer.values.tolist() == [0, 0, 0]


def test_a_producers_refusal_names_the_argument():
    with pytest.raises(ValueError, match="argument 'x' will not share its memory: DLPack only"):
        add(np.zeros(1), OldProducer(np.zeros(1, "datetime64[s]")), 1.0)


@pytest.mark.parametrize("dtype", ["M8[s]", "g", "O", ">f4"])
def test_numpy_types_that_dlpack_lacks(dtype):
    with pytest.raises(TypeError, match="for which Tack has no type"):
        tack.from_dlpack(np.zeros(3, dtype))


def test_numpy_strides_that_dlpack_cannot_express():
    with pytest.raises(ValueError, match="not multiples of its item size"):
        tack.from_dlpack(np.zeros(3, "f4,i1")["f0"])
