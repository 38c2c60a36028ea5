"""What `make test` selects, and what `make test-all` leaves out on a machine that lacks it."""

import pkgutil
from fnmatch import fnmatchcase

import pytest
from support.engines import DEVICE
from support.processes import finish, start
from support.quick_suite import BY_LAYER, ENTRIES, TESTS, parts_of
from support.toolchains import require_module

import tack

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="the same on every device")


def collected(*arguments):
    """The path and the name of each test."""
    output = finish(start("-m", "pytest", "-q", "--collect-only", *arguments))
    tests = (line.partition("::") for line in output.splitlines() if "::" in line)
    return [(TESTS.parent / path, name) for path, _, name in tests]


def test_every_layer_has_quick_tests():
    layers = {module.name for module in pkgutil.iter_modules(tack.__path__)}
    assert {layer for layer, entries in BY_LAYER.items() if entries} == layers


def test_every_entry_selects_a_test():
    tests = collected(TESTS, "--part=quick")

    def is_stale(entry):
        place, pattern = parts_of(entry)
        return not any(fnmatchcase(name, pattern) for p, name in tests if p.is_relative_to(place))

    assert list(filter(is_stale, ENTRIES)) == []


def test_the_two_parts_share_out_a_files_tests():
    path = TESTS / "frontend" / "test_types.py"
    quick, rest = (collected(path, f"--part={part}") for part in ("quick", "rest"))
    assert quick and rest
    assert sorted(quick + rest) == sorted(collected(path))


@pytest.mark.parametrize(("ci", "status", "verdict"), [("", 0, "skipped"), ("true", 1, "FAILED")])
def test_opencls_stage_says_why_when_no_kernel_builds(ci, status, verdict, tmp_path):
    require_module("pocl_binary_distribution")
    only_the_wheel = {"OCL_ICD_VENDORS": str(tmp_path)}
    broken = {"POCL_EXTRA_BUILD_FLAGS": "-D__kernel=no_such_type"}
    process = start(
        "-m",
        "support.devices.pocl_choice",
        "--version",
        CI=ci,
        PYTHONPATH=str(TESTS),
        **only_the_wheel,
        **broken,
    )
    reason = "needs an OpenCL driver that builds kernels (error: "
    assert f"OpenCL: {verdict}: {reason}" in finish(process, status)
