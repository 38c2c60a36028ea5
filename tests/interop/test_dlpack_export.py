"""Lending host arrays: what a capsule says, and how long the memory lives."""

import ctypes
import gc
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.arrays import SCALARS, assert_holds, sample
from support.dlpack import CODES, NUMPY_IS_VERSIONED, WithGil, WithoutGil, add, consume
from support.processes import run_script

import tack
from tack.lang.dlpack import array_to_dlpack, dlpack_device

pytestmark = pytest.mark.usefixtures("cpu")
both_flavors = pytest.mark.parametrize("versioned", [False, True], ids=["legacy", "versioned"])


def watched_export(versioned):
    """A capsule that alone holds some memory, and a weak reference to that memory."""
    host = np.arange(5.0)
    a = tack.array_from_ptr(host, 5, tack.f64, writable=True)
    return array_to_dlpack(a, versioned), weakref.ref(host)


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_numpy_sees_every_type_and_shape(scalar):
    for shape in [(), (0,), (1,), (7,), (2, 0, 3), (2, 3, 4)]:
        for dtype, inner in [
            (scalar, ()),
            (tack.vec3(scalar), (3,)),
            (tack.mat(2, 3, scalar), (2, 3)),
        ]:
            host = sample(shape + inner, scalar)
            view = np.from_dlpack(tack.array(host, dtype))
            np.testing.assert_array_equal(view, host, strict=True)


def test_numpy_shares_the_memory():
    a = tack.arange(6)
    view = np.from_dlpack(a.reshape(2, 3))
    add(a, a, 10)
    assert view.tolist() == [[10, 11, 12], [13, 14, 15]]
    if view.flags.writeable:  # Older NumPy makes every import read-only.
        view[1] = 0
        assert a.sum() == 33


@both_flavors
def test_the_fields_of_a_capsule(versioned):
    host = np.zeros((4, 5, 3), np.uint16)
    a = tack.array_from_ptr(host, (4, 5), tack.vec3(tack.u16), writable=True)
    tensor = consume(array_to_dlpack(a, versioned=versioned))
    assert tensor.name == (b"dltensor_versioned" if versioned else b"dltensor")
    assert (tensor.data, tensor.byte_offset) == (host.ctypes.data, 0)
    assert (tensor.device_type, tensor.device_id) == dlpack_device(a) == host.__dlpack_device__()
    assert (tensor.code, tensor.bits, tensor.lanes) == (CODES["u"], 16, 1)
    assert (tensor.shape, tensor.strides) == ((4, 5, 3), (15, 3, 1))
    assert not versioned or (tensor.version, tensor.flags) == ((1, 0), 0)
    WithGil(tensor.deleter)(tensor.address)


def test_an_empty_tensor_has_a_null_pointer():
    assert consume(tack.zeros((3, 0)).__dlpack__()).data == 0


@pytest.mark.parametrize("max_version", [(1, 0), (1, 3), (2, 0)])
def test_a_versioned_capsule_says_that_it_is_read_only(max_version):
    a = tack.array_from_ptr(np.zeros(4), 4, tack.f64).reshape(2, 2)
    tensor = consume(a.__dlpack__(max_version=max_version, stream=7, dl_device=(1, 0), copy=False))
    assert tensor.flags == 1


@pytest.mark.skipif(not NUMPY_IS_VERSIONED, reason="this NumPy has no versioned capsules")
def test_numpy_respects_the_read_only_flag():
    assert not np.from_dlpack(tack.array_from_ptr(np.zeros(4), 4, tack.f64)).flags.writeable


def test_exports_that_are_refused():
    a, soa = tack.zeros(3), tack.full(3, [1, 2], tack.vec2(), layout="soa")
    with pytest.raises(BufferError, match="to_device"):
        a.__dlpack__(dl_device=(2, 0))
    for export in (np.from_dlpack, array_to_dlpack, tack.SoaArray.export_memory):
        with pytest.raises(BufferError, match=r"export its \.components"):
            export(soa)
    assert np.from_dlpack(soa.components[1]).tolist() == [2, 2, 2]
    for function in (array_to_dlpack, dlpack_device):
        with pytest.raises(TypeError, match="a Tack array, not ndarray"):
            function(np.zeros(3))


def test_the_cpu_has_no_handle_to_export():
    a = tack.empty(3, exportable=True)
    a.fill(2)
    with pytest.raises(RuntimeError, match="CPU memory has no handle"):
        a.export_memory()
    assert_holds(a, np.full(3, 2, np.float32))


def test_exported_memory_is_plain_data():
    assert vars(tack.ExportedMemory("cuda", 4, 8, 3)) == {
        "backend": "cuda",
        "size": 4,
        "allocation_size": 8,
        "handle": 3,
        "handle_type": None,
        "device_uuid": None,
    }


def test_the_memory_lives_until_its_last_consumer_ends():
    host = np.arange(5.0)
    memory, a = weakref.ref(host), tack.array_from_ptr(host, 5, tack.f64, writable=True)
    first, second = np.from_dlpack(a), np.from_dlpack(a)[1:]
    del host, a, first
    gc.collect()
    assert memory() is not None and second.tolist() == [1, 2, 3, 4]
    del second
    assert memory() is None


@both_flavors
def test_an_unconsumed_capsule_releases_the_memory(versioned):
    capsule, memory = watched_export(versioned)
    assert memory() is not None
    del capsule
    assert memory() is None


def on_a_python_thread(tensor):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(WithoutGil(tensor.deleter), tensor.address).result()


def on_a_thread_unknown_to_python(tensor):
    libc, thread, pointer = ctypes.CDLL(None), ctypes.c_void_p(), ctypes.c_void_p
    routine = pointer(tensor.deleter), pointer(tensor.address)
    assert libc.pthread_create(ctypes.byref(thread), None, *routine) == 0
    assert libc.pthread_join(thread, None) == 0


@both_flavors
@pytest.mark.parametrize(
    "delete",
    [
        pytest.param(lambda t: WithGil(t.deleter)(t.address), id="with_the_gil"),
        pytest.param(lambda t: WithoutGil(t.deleter)(t.address), id="without_the_gil"),
        on_a_python_thread,
        on_a_thread_unknown_to_python,
    ],
)
def test_a_consumed_capsule_leaves_the_memory_to_the_deleter(versioned, delete):
    capsule, memory = watched_export(versioned)
    tensor = consume(capsule)
    del capsule
    assert memory() is not None
    delete(tensor)
    assert memory() is None


@both_flavors
@pytest.mark.parametrize("is_consumed", [False, True])
def test_an_export_can_end_while_an_exception_is_being_raised(versioned, is_consumed):
    capsule, memory = watched_export(versioned)
    held = [tack.from_dlpack(capsule) if is_consumed else capsule, np.from_dlpack(tack.ones(2))]
    del capsule
    with pytest.raises(ZeroDivisionError):
        _ = (held.pop(), held.pop(), 1 / len(held))  # Unwinding drops the first two.
    assert memory() is None


def test_round_trips_leak_nothing():
    def exchange(count):
        for k in range(count):
            array_to_dlpack(a, versioned=k % 2)
            tack.from_dlpack(array_to_dlpack(a, versioned=k % 2))
            tack.from_dlpack(np.from_dlpack(a))
        gc.collect()
        # CPython's attribute cache holds on to the names that NumPy looks up.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        return tracemalloc.get_traced_memory()[0]

    a = tack.zeros((2, 3))
    exchange(2)
    tracemalloc.start()
    try:
        # A leak grows in every batch, and a table that some registry resizes only in one.
        assert min(np.diff([exchange(300) for _ in range(4)])) < 8 * 300
    finally:
        tracemalloc.stop()


def test_exchanges_may_still_be_alive_when_python_exits(tmp_path):
    script = f"""
        import builtins, ctypes, threading
        sys.path.append({str(Path(__file__).parents[1])!r})
        from support.dlpack import Producer, consume

        a = tack.arange(4, device="cpu")
        builtins.late = [np.from_dlpack(a), a.__dlpack__(), a.__dlpack__(max_version=(1, 0))]
        builtins.late += [tack.from_dlpack(a), tack.from_dlpack(Producer(np.ones(3)))]
        cycle = [np.from_dlpack(tack.from_dlpack(np.ones(3)))]
        cycle.append(cycle)

        # As a C++ library's static object would, once Python has gone.
        tensor = consume(a.__dlpack__())
        handler = ctypes.c_void_p(tensor.deleter), ctypes.c_void_p(tensor.address)
        assert ctypes.CDLL(None).__cxa_atexit(*handler, None) == 0

        def churn():
            while True:
                np.from_dlpack(a)

        threading.Thread(target=churn, daemon=True).start()
        print("done")
    """
    assert run_script(tmp_path, script, PYTHONMALLOC="debug") == "done\n"


def test_importing_tack_loads_none_of_this(tmp_path):
    script = """
        import sys
        import tack

        words = ("dlpack", "exported", "interop", "tack.backends", "llvmlite", "warp")
        print([name for name in sys.modules if any(word in name for word in words)])
        print({"from_dlpack", "ExportedMemory"} <= set(dir(tack)), tack.from_dlpack.__name__)
    """
    assert run_script(tmp_path, script, prelude="") == "[]\nTrue from_dlpack\n"
