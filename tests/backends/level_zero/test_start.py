"""A device that cannot start says why."""

import ctypes

import pytest
from support.devices.level_zero import intel_environment
from support.processes import run_script

import tack

ATTEMPT = """
    try:
        tack.set_default_device("level_zero")
    except RuntimeError as error:
        print(error)
    print(tack.device_count("level_zero"), tack.get_default_device())
"""


@pytest.mark.parametrize(
    ("change", "package"),
    [
        ("loader._LIBRARY = 'libabsent.so'", "install libze1"),
        ("os.environ['ZE_ENABLE_ALT_DRIVERS'] = 'libabsent.so'", "libze-intel-gpu1"),
        ("ocloc._LIBRARY = 'libabsent.so'", "install intel-ocloc"),
    ],
    ids=["loader", "driver", "compiler"],
)
def test_a_missing_part_is_named(change, package, tmp_path):
    prelude = f"import os, tack\nfrom tack.backends.level_zero import loader, ocloc\n{change}\n"
    output = run_script(tmp_path, ATTEMPT, prelude=prelude, **intel_environment("pvc"))
    assert package in output and output.endswith("\n0 cpu\n")


@pytest.mark.parametrize(
    ("handles", "problem"),
    [
        ({}, "needs a 'driver' handle"),
        ({"driver": 8, "context": 8}, "needs a 'device' handle"),
        ({"driver": 8, "device": 8, "context": 0}, "needs a 'context' handle"),
        ((8, 8, ctypes.c_void_p()), "needs a 'context' handle"),
        ((8, "8", 8), "needs a 'device' handle"),
        ((True, 8, 8), "needs a 'driver' handle"),
        ((8, 8, 2**64), "needs a 'context' handle"),
        ((8, 8), "is a dict with the handles"),
        (8, "is a dict with the handles"),
    ],
)
def test_an_incomplete_external_context_is_refused(handles, problem):
    with pytest.raises(ValueError, match=problem):
        tack.device("level_zero", external_context=handles)
