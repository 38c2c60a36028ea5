"""Running out of memory, and sharing it."""

import ctypes
import gc

import numpy as np
import pytest
from support.arrays import assert_holds
from support.devices.level_zero import Library, add, address

import tack
from tack.runtime.dispatch import backend_of

MIB = 1 << 20
ONE_API = 14  # kDLOneAPI


@pytest.fixture
def library():
    with Library() as library:
        yield library


@pytest.fixture
def no_idle_memory(small):
    gc.collect()
    backend_of(small).release_memory()


# --- Allocation ---


@pytest.mark.usefixtures("no_idle_memory")
def test_an_array_may_exceed_the_drivers_usual_limit_and_the_pool_makes_room():
    tack.full(15 * MIB, 1, tack.u8)  # It is dropped while its fill is still queued.
    large = tack.full(56 * MIB, 2, tack.u8)
    assert large[56 * MIB - 1] == 2


@pytest.mark.parametrize("size", [30 * MIB, 65 * MIB, 2**62])
def test_running_out_of_memory_leaves_the_device_usable(size, small):
    kept = tack.full(40 * MIB, 3, tack.u8)
    with pytest.raises(MemoryError):
        tack.empty(size, tack.u8)
    assert kept[5] == 3


def test_a_launch_that_finds_no_memory_empties_the_pool_and_runs_once(driver):
    a = tack.zeros(4, tack.i32)
    tack.empty(MIB, tack.u8)
    driver.failing_launches, allocated = 1, driver.device_bytes
    add(a, a, 1)
    assert driver.device_bytes <= allocated - MIB
    driver.failing_launches = 2
    with pytest.raises(MemoryError):
        add(a, a, 1)
    assert a[0] == 1


# --- Pointers and DLPack ---


def test_a_pointer_is_wrapped_and_launches_on_it_finish_at_once(driver):
    owner = tack.array(np.arange(10, dtype=np.int32))
    assert address(owner) >= 2**63
    tail = tack.array_from_ptr(address(owner) + 8, 8, tack.i32, writable=True)
    tack.sync()
    commands = driver.commands_run
    add(tail, tail, 100)
    assert driver.commands_run == commands + 1
    assert owner.numpy().tolist() == [0, 1, *range(102, 110)]


def test_an_empty_array_at_the_null_address_can_be_passed():
    @tack.kernel
    def first_or_five(out, maybe):
        for i in range(len(out)):
            out[i] = maybe[0] if len(maybe) else 5

    out = tack.zeros(1, tack.i32)
    first_or_five(out, tack.array_from_ptr(0, 0, tack.i32))
    assert out[0] == 5


def test_memory_spaces_and_the_pointers_that_are_refused():
    on_host, here, there = np.zeros(4), tack.zeros(4), tack.zeros(4, device="level_zero:1")
    spaces = [tack.memory_space(each) for each in (0, on_host.ctypes.data, address(here) + 4)]
    assert spaces == ["cpu", "cpu", "level_zero"]
    with pytest.raises(ValueError, match="ordinary host memory"):
        tack.array_from_ptr(on_host.ctypes.data, 4, tack.f64)
    with pytest.raises(ValueError, match="another GPU"):
        tack.array_from_ptr(address(there), 4, tack.f32)
    with pytest.raises(ValueError, match="not an address"):
        tack.array_from_ptr(2**64, 4, tack.f32)
    with pytest.raises(TypeError, match="integer address"):
        tack.array_from_ptr(on_host, 4, tack.f64)


@pytest.mark.parametrize("number", [0, 1])
def test_dlpack_lends_device_memory_once_the_queue_has_finished(number, driver):
    with tack.device("cpu"):
        a = tack.empty((2, 3), tack.i32, device=f"level_zero:{number}")
        commands = driver.commands_run
        a.fill(4)
        assert a.__dlpack_device__() == (ONE_API, number)
        b = tack.from_dlpack(a)
    assert driver.commands_run == commands + 1
    assert (b.device, b.shape, address(b)) == (a.device, (2, 3), address(a))
    b.fill(6)
    assert_holds(a, np.full((2, 3), 6, np.int32))
    with pytest.raises(RuntimeError, match="DLPack"):
        a.export_memory()


# --- Another library's context ---


def test_a_device_works_on_the_memory_of_another_librarys_context(library):
    pinned = library.allocate_host(16)
    values = np.ctypeslib.as_array((ctypes.c_int32 * 4).from_address(pinned))
    values[:] = [1, 2, 3, 4]
    with tack.device("level_zero", external_context=library.handles) as device:
        assert str(device) == "level_zero:0" and device != tack.device("level_zero")
        theirs = tack.array_from_ptr(library.allocate_device(16), 4, tack.i32, writable=True)
        shared = tack.array_from_ptr(pinned, 4, tack.i32, writable=True)
        add(theirs, shared, 10)
        add(shared, theirs, 10)
    assert values.tolist() == [21, 22, 23, 24]


def test_arrays_of_two_contexts_do_not_mix_though_the_driver_would_let_them(library):
    ours = tack.full(4, 1, tack.i32)
    with tack.device("level_zero", external_context=library.handles) as device:
        theirs = tack.zeros(4, tack.i32)
        assert tack.memory_space(address(ours)) == "level_zero"
        with pytest.raises(ValueError, match="to_device"):
            add(theirs, ours, 1)
        with pytest.raises(ValueError, match="another Level Zero context"):
            tack.array_from_ptr(address(ours) + 4, 3, tack.i32)
        with pytest.raises(ValueError, match="another Level Zero context"):
            tack.from_dlpack(ours)
        add(theirs, ours.to_device(device), 1)
    assert theirs[3] == 2


def test_devices_of_the_same_handles_share_arrays_and_their_order(library):
    as_pointers = tuple(map(ctypes.c_void_p, library.handles.values()))
    first = tack.device("level_zero", external_context=library.handles)
    second = tack.device("level_zero:0", external_context=as_pointers)
    assert first != second
    source = tack.full(4, 5, tack.i32, device=first)
    with second:
        out = tack.empty(4, tack.i32)
        add(out, source, 1)
    assert out[0] == 6


def test_a_dropped_device_leaves_nothing_in_the_context_and_does_not_destroy_it(library, driver):
    objects = driver.objects
    gc.disable()  # The library must be able to destroy its context at once.
    try:
        with tack.device("level_zero", external_context=library.handles):
            a = tack.array([1, 2, 3])
            for _ in range(12):
                add(a, a, 1)
            assert a[0] == 13
            add(a, a, 1)
        assert driver.objects > objects
        del a
        assert driver.objects == objects
    finally:
        gc.enable()


def test_an_exported_array_keeps_its_context_open(library, driver):
    objects = driver.objects
    with tack.device("level_zero", external_context=library.handles):
        capsule = tack.array([1, 2, 3]).__dlpack__()
    gc.collect()
    with tack.device("level_zero", external_context=library.handles):
        assert tack.from_dlpack(capsule).numpy().tolist() == [1, 2, 3]
    gc.collect()
    assert driver.objects == objects


def test_the_handles_choose_the_gpu_or_a_tile_of_it(library):
    second = library.handles | {"device": library.devices[1]}
    assert tack.device("level_zero", external_context=second).index == 1
    with pytest.raises(ValueError, match="names level_zero:0, not level_zero:1"):
        tack.device("level_zero:1", external_context=library.handles)
    with tack.device("level_zero", external_context=library.handles | {"device": library.tile()}):
        a = tack.array_from_ptr(library.allocate_device(8), 2, tack.i32, writable=True)
        a.fill(3)
        assert (a.device.index, a[1]) == (0, 3)


@pytest.mark.parametrize("name", ["driver", "device"])
def test_a_handle_that_the_loader_never_gave_is_refused(name, library):
    with pytest.raises(ValueError, match=f"external_context's {name}, 0x40,"):
        tack.device("level_zero", external_context=library.handles | {name: 64})
