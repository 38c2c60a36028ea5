"""Intel's own driver, with no GPU: it checks each call and makes machine code, but runs nothing.

`test_drivers.py` starts a process for each product.
"""

import asyncio
import ctypes
import gc
import os

import numpy as np
import pytest
from support.arrays import SCALARS
from support.devices.level_zero import (
    Library,
    add,
    address,
    negate_and_widen,
    pick_in_a_loop,
    round_both_ways,
)

import tack
from tack.algorithms import histogram
from tack.backends.level_zero import executable, ocloc
from tack.backends.level_zero.loader import ze
from tack.backends.level_zero.structures import ContextDesc
from tack.runtime.dispatch import backend_of

PRODUCT = os.environ["ProductFamilyOverride"]
IS_MAX, IS_DISCRETE = PRODUCT == "pvc", PRODUCT != "tgllp"


@pytest.fixture(autouse=True)
def backend():
    with tack.device("level_zero") as device:
        yield backend_of(device)
        gc.collect()
        tack.sync()


@pytest.fixture
def launches(monkeypatch):
    """The statuses of the launches. An error would have been raised."""
    statuses, launch = [], ze.zeCommandListAppendLaunchKernel
    monkeypatch.setattr(
        ze, "zeCommandListAppendLaunchKernel", lambda *given: statuses.append(launch(*given))
    )
    return statuses


@tack.kernel
def everything(out, counts, texture, a: tack.i8, b: tack.u16, c: tack.i64) -> tack.f32:
    total = 0.0
    for i in range(len(out)):
        tile = tack.shared(tack.f32, 256)
        tile[tack.thread_id()] = tack.sin(out[i]) / texture.sample(out[i], 0.5, 0.5)
        tack.barrier()
        tack.atomic_max(out, 0, tile[255 - tack.thread_id()])
        tack.atomic_add(counts, i % c, tack.i32(a) + tack.i32(b))
        total += out[i]
    return total


def test_the_declared_capabilities_are_the_products(backend):
    assert backend.model.startswith("Intel")
    assert (backend.supports_f64, backend.rounds_f32_division) == (IS_MAX, IS_MAX)
    assert backend.texture_in_hardware((2, 2, 2)) != IS_MAX
    assert backend.max_iterations == (2**32 - 1) * 256
    assert not backend.flushed_dtypes


def test_the_validation_layer_is_in_the_way(backend):
    with pytest.raises(RuntimeError, match="INVALID_ENUMERATION"):
        ze.zeContextCreate(backend.commands.gpu.driver, ContextDesc(flags=99), ctypes.c_void_p())


def test_a_kernel_with_every_feature_is_built_and_launched(launches):
    """It does not print, as this driver runs nothing and so would leave no transcript."""
    texture, counts = tack.texture3d(tack.zeros((4, 3, 1))), tack.zeros(256, tack.i32)
    everything(tack.zeros(256), counts, texture, np.int8(1), np.uint16(2), 2**40)
    assert len(launches) == 2 and not any(launches)


def test_the_workarounds_become_machine_code(launches):
    negate_and_widen(tack.empty((2, 4), tack.i64), tack.zeros(4, tack.i16))
    pick_in_a_loop(tack.empty((1, 4), tack.i32), tack.zeros(1, tack.vec(4, tack.i32)), 3)
    real = tack.f64 if IS_MAX else tack.f32
    round_both_ways(tack.empty((2, 4), real), tack.zeros(4, real))
    assert launches == [0, 0, 0]


def test_a_histogram_counts_in_shared_memory(backend, launches):
    assert backend.supports_shared_atomics
    histogram(tack.zeros(5000), 16, (0.0, 4.0))
    assert launches == [0]


def test_a_comparison_of_floats_may_be_joined_with_itself(launches):
    """Without the workaround, this ends the process."""

    @tack.kernel
    def any_of_one(out, x):
        for i in range(len(out)):
            out[i] = tack.any([x[i]])

    any_of_one(tack.empty(4, tack.i32), tack.zeros(4))
    assert launches == [0]


@pytest.mark.parametrize("length", [5, 31, 33])
def test_a_short_table_of_small_integers_may_be_read_in_a_loop(length, load, launches):
    """Without the workaround, the first two end the process on a GPU Max."""
    source = f"""
        TABLE = tack.constant({[(37 * k + 5) % 100 for k in range(length)]})

        @tack.kernel
        def look_up(out, indices):
            for i in range(len(out)):
                total = 0
                for j in range(len(indices)):
                    total += TABLE[indices[j]]
                out[i] = total
    """
    load(source).look_up(tack.empty(4, tack.i32), tack.zeros(4, tack.i32))
    assert launches == [0]


def test_native_launches_are_accepted(launches):
    a = tack.zeros(1000, tack.u8)
    for _ in range(20):
        add(a, a, np.uint8(1))
    assert 0 < len(launches) < 20  # The others did not pass through Python.


def test_as_many_arguments_as_are_declared_are_accepted(backend, load, launches):
    names = [f"a{k}" for k in range(backend.max_arguments - 1)]
    source = f"""
        @tack.kernel
        def total(out, {", ".join(names)}):
            for i in range(4):
                out[i] = tack.sin({" + ".join(f"{name}[i]" for name in names)})
    """
    load(source).total(tack.zeros(4), *[tack.zeros(4)] * len(names))
    assert launches == [0]


def test_pointers_with_their_top_bits_set_and_null_ones_are_wrapped(launches):
    @tack.kernel
    def copy_if_any(out, x):
        for i in range(len(out)):
            out[i] = x[i] if i < len(x) else 0

    a = tack.zeros(8, tack.i32)
    assert (address(a) >= 2**63) == IS_DISCRETE
    assert tack.memory_space(address(a) + 4) == "level_zero"
    copy_if_any(tack.from_dlpack(a), tack.array_from_ptr(0, 0, tack.i32))
    add(tack.array_from_ptr(address(a) + 4, 7, tack.i32, writable=True), a.copy(), 1)
    assert launches == [0, 0]
    on_host = np.zeros(4)
    with pytest.raises(ValueError, match="ordinary host memory"):
        tack.array_from_ptr(on_host.ctypes.data, 4, tack.f64)


def test_fills_copies_and_waits_are_accepted(backend):
    for scalar in backend.supported_dtypes.intersection(SCALARS):
        a = tack.full(33, 7, scalar)
        tack.copyto(a, tack.array(np.ones(33), scalar))
        assert asyncio.run(a.numpy_async()).shape == (33,)


def test_an_array_may_pass_4_gib_but_not_the_memory():
    assert tack.empty(5 << 30, tack.u8).size == 5 << 30
    with pytest.raises(MemoryError):
        tack.empty(1 << 40, tack.u8)


def test_the_driver_resolves_another_contexts_pointer_and_tack_refuses_it(launches):
    ours = tack.zeros(4, tack.i32)
    with Library() as library, tack.device("level_zero", external_context=library.handles):
        assert tack.memory_space(address(ours)) == "level_zero"
        with pytest.raises(ValueError, match="another Level Zero context"):
            tack.from_dlpack(ours)
        add(
            tack.empty(4, tack.i32),
            tack.array_from_ptr(library.allocate_device(16), 4, tack.i32),
            1,
        )
    assert launches == [0]


@pytest.mark.parametrize("flag", executable.BUILD_FLAGS.split())
def test_the_driver_understands_each_build_flag(flag, backend, monkeypatch):
    """It ignores an unknown one in silence."""
    source = "kernel void k(global float* x) { x[get_group_id(0)] /= sqrt(x[0]); }"
    spirv = ocloc.compile_source(source, has_f64=False)
    sizes = []
    for flags in (flag, flag[:-1] + b"?"):
        monkeypatch.setattr(executable, "BUILD_FLAGS", flags)
        sizes.append(len(executable.native_binary(backend.commands.list, spirv)))
    assert sizes[0] != sizes[1]
