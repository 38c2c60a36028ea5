"""Declared capabilities, the disk cache, and the code that Intel's compiler gets wrong."""

import gc

import numpy as np
import pytest
from support.arrays import SCALARS, assert_holds
from support.devices.level_zero import add, negate_and_widen, pick_in_a_loop, round_both_ways

import tack
import tack.cache
from tack.backends.level_zero import ocloc
from tack.runtime.dispatch import backend_of

ADD = """
    @tack.kernel
    def add(out, x, by):
        for i in range(out.size):
            out[i] = x[i] + by
"""


@tack.kernel
def count(total, n):
    for _ in range(n):
        tack.atomic_add(total, 0, 1)


@pytest.fixture
def nothing_compiles(monkeypatch):
    monkeypatch.setattr(ocloc, "compile_source", None)


def test_each_device_declares_what_its_driver_reports(small):
    assert tack.device_count("level_zero") == 2
    first, second = backend_of("level_zero"), backend_of(small)
    assert (str(first), str(second), first.label) == ("level_zero:0", "level_zero:1", "Level Zero")
    assert (first.model, second.model) == ("Stand-in with f64", "Stand-in with images")
    assert first.supported_dtypes == second.supported_dtypes | {tack.f64} == frozenset(SCALARS)
    assert (first.supports_f64, second.supports_f64) == (True, False)
    assert (first.rounds_f32_division, second.rounds_f32_division) == (True, False)
    assert (first.max_iterations, second.max_iterations) == ((2**32 - 1) * 256, 4096 * 256)
    for backend in (first, second):
        assert backend.supported_atomic_dtypes == {scalar for scalar in SCALARS if scalar.bits < 64}
        assert backend.supports_workgroups and backend.supports_device_reductions
        assert backend.device_options == {"external_context"}
        assert backend.device_memory_spaces == {"level_zero"}
        assert not backend.flushed_dtypes
    with pytest.raises(RuntimeError, match="no level_zero:2: the driver reports 2"):
        tack.device("level_zero:2")


def test_kernels_follow_their_arrays_and_two_gpus_do_not_mix(small):
    here = tack.array([1, 2, 3], device="level_zero:0")
    there = here.to_device(small)
    add(here, here, 1)
    add(there, there, 2)
    with pytest.raises(ValueError, match="level_zero:0"):
        add(here, there, 1)
    assert (here.numpy().tolist(), there.numpy().tolist()) == ([2, 3, 4], [3, 4, 5])


@pytest.mark.usefixtures("nothing_compiles")
@pytest.mark.parametrize("scalar", [tack.i64, tack.u64, tack.f64], ids=repr)
def test_other_atomics_are_refused(scalar):
    with pytest.raises(TypeError, match=f"Level Zero has no atomics on {scalar.name}"):
        count(tack.zeros(1, scalar), 5)


@pytest.mark.usefixtures("nothing_compiles", "small")
def test_what_a_small_device_lacks_is_refused():
    @tack.kernel
    def in_f64(out):
        for i in range(len(out)):
            out[i] = tack.f64(out[i]) / 3.0

    @tack.kernel
    def with_a_large_tile(out):
        for i in range(len(out)):
            tile = tack.shared(tack.f32, 4097)
            tile[i] = out[i]
            out[i] = tile[0]

    with pytest.raises(TypeError, match="f64"):
        add(*[tack.empty(3, tack.f64)] * 2, 1)
    with pytest.raises(TypeError, match="Level Zero has no f64"):
        in_f64(tack.zeros(3))
    with pytest.raises(ValueError, match="at most 1,048,576"):
        count(tack.zeros(1, tack.i32), 4096 * 256 + 1)
    with pytest.raises(tack.UnsupportedSyntaxError, match="limit of 16,384"):
        with_a_large_tile(tack.zeros(256))


@pytest.mark.parametrize("scalar", [tack.i32, tack.u32, tack.f32], ids=repr)
def test_atomics_count_the_largest_launch(scalar, small):
    total = tack.zeros(1, scalar)
    count(total, 4096 * 256)
    assert total[0] == 4096 * 256


def test_textures_use_images_where_they_exist_and_fit(small):
    def images_made(shape, device):
        return backend_of(device).texture_in_hardware(shape)

    assert images_made((64, 1, 64), small)
    assert not images_made((2, 65, 2), small)
    assert not images_made((2, 2, 2), "level_zero:0")


def test_a_texture_and_a_kernel_dropped_in_use_are_destroyed_after_their_work(small, driver):
    def sample_and_drop(out, texels):
        @tack.kernel
        def corners(out, first, second):
            for i in range(len(out)):
                out[i] = first.sample(i, 0, 0) - second.sample(0, i, i)

        corners(out, tack.texture3d(texels), tack.texture3d(texels))

    out, texels = tack.empty(2), tack.array(np.arange(8, dtype=np.float32).reshape(2, 2, 2))
    sample_and_drop(out, texels)
    gc.collect()
    objects = driver.objects
    assert out.numpy().tolist() == [0 - 0, 1 - 6]
    gc.collect()
    assert driver.objects < objects
    for _ in range(10):  # With no wait.
        tack.texture3d(texels)
    assert driver.objects <= objects + 2


def test_the_drivers_build_log_is_in_the_error(load, monkeypatch):
    monkeypatch.setattr(ocloc, "compile_source", lambda source, has_f64: bytes(64))
    a = tack.zeros(3)
    with pytest.raises(RuntimeError, match=r"(?s)'add' did not compile.*BUILD_FAILURE.*not SPIR-V"):
        load(ADD).add(a, a, 1)


def test_a_stored_native_binary_is_loaded_or_if_refused_made_again_from_spirv(
    load, driver, tmp_path, monkeypatch
):
    module, a = load(ADD), tack.zeros(3, tack.i32)

    def modules_built_by_a_new_kernel():
        module.__spec__.loader.exec_module(module)
        before = driver.spirv_modules
        module.add(a, a, 1)
        return driver.spirv_modules - before

    tack.cache.configure(tmp_path / "cache", "write")
    try:
        assert modules_built_by_a_new_kernel() == 1
        monkeypatch.setattr(ocloc, "compile_source", None)
        assert modules_built_by_a_new_kernel() == 0
        driver.build += 1
        assert modules_built_by_a_new_kernel() == 1
    finally:
        tack.cache.configure(mode="off")
    assert a[0] == 3
    assert backend_of("level_zero:0").cache_target() != backend_of("level_zero:1").cache_target()


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_a_wrapped_negation_keeps_its_sign_when_widened(dtype):
    x = np.array([np.iinfo(dtype).min, -1, 0, np.iinfo(dtype).max], dtype)
    out = tack.empty((2, 4), tack.i64)
    negate_and_widen(out, tack.array(x))
    assert_holds(out, np.array([-x, abs(x)], np.int64))


def test_f64_floor_and_ceil_keep_the_sign_of_zero():
    x = np.array([-0.1, -0.0, 0.0, 0.1, -1.5, 2.5, np.inf])
    out = tack.empty((2, 7), tack.f64)
    round_both_ways(out, tack.array(x))
    assert_holds(out, [np.floor(x), np.ceil(x)])


def test_a_component_is_picked_by_a_conditional_index_in_a_loop():
    out = tack.zeros((1, 4), tack.i32)
    pick_in_a_loop(out, tack.array([[10, 20, 30, -1]], tack.vec(4, tack.i32)), 3)
    assert out.numpy().tolist() == [[20, 30, 10, 0]]
