"""Tests that run in processes of their own, on the real loader and one of two drivers."""

from pathlib import Path

import pytest
from support.devices.level_zero import intel_environment, run_tests, stand_in_environment
from support.processes import finish, start

HERE = Path(__file__).parent
SUITE = HERE.parents[1]


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return stand_in_environment(tmp_path_factory.mktemp("stand_in"))


@pytest.mark.parametrize("product", ["pvc", "dg2", "tgllp"])
def test_intels_driver_accepts_every_call(product):
    run_tests(intel_environment(product), HERE / "on_intel" / "check_calls.py")


def test_the_spirv_keeps_the_workarounds():
    run_tests(intel_environment("pvc"), HERE / "on_intel" / "check_spirv.py")


@pytest.mark.parametrize("part", ["queue", "memory", "kernels", "bits"])
def test_the_runtime_on_the_stand_in(part, stand_in):
    run_tests(stand_in, HERE / "on_stand_in" / f"check_{part}.py")


@pytest.mark.parametrize(
    "paths",
    [
        "frontend/features/test_workgroups.py",
        "defaults/test_deferred_faults.py",
        "frontend/features/test_print.py lang/test_textures.py",
    ],
)
def test_the_suites_kernels_on_the_stand_in(paths, stand_in):
    run_tests(stand_in, *[SUITE / path for path in paths.split()])


def test_atomics_on_shared_arrays_on_the_stand_in(stand_in):
    run_tests(stand_in, SUITE / "algorithms" / "test_gpu_primitives.py", "-k", "shared_atomic")


def test_narrow_atomics_on_the_stand_in(stand_in):
    run_tests(stand_in, SUITE / "codegen" / "test_gpu_atomics.py", "-k", "i8 or u16 or f32")


@pytest.mark.parametrize("device", ["level_zero:0", "level_zero:1"])
def test_the_conformance_run_passes_on_the_stand_in(device, stand_in):
    assert "Stand-in" in finish(start("-m", "tack", "check", device, **stand_in))


def test_textures_in_images_on_the_stand_in(stand_in):
    environment = stand_in | {"TACK_TEST_DEVICE": "level_zero:1"}
    without_f64 = "not f64 and not bad_textures"
    run_tests(environment, SUITE / "lang" / "test_textures.py", "-k", without_f64)
