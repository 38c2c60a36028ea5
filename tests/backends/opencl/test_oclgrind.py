"""Workgroup kernels under Oclgrind, which simulates a device and sees races and stray accesses."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.devices import opencl as opencl_support  # noqa: F401
from support.processes import write_script
from support.toolchains import require_program

import tack

TESTS = Path(__file__).parents[2]


def findings(folder, *arguments):
    """Oclgrind exits with 0 whatever it finds, so its log is the verdict."""
    log = folder / "oclgrind.log"
    options = [
        *("--data-races", "--log", log, "--local-mem-size", 48 * 1024),
        *("--build-options", "-cl-opt-disable"),  # 21.10 lacks the optimizer's intrinsics.
    ]
    command = [require_program("oclgrind"), *options, sys.executable, *arguments]
    search = [str(Path(tack.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    environment = {k: v for k, v in os.environ.items() if k != "TACK_TEST_CORPUS"}
    environment.update(TACK_TEST_DEVICE="opencl", PYTHONPATH=os.pathsep.join(filter(None, search)))
    done = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return log.read_text()


def test_a_missing_barrier_is_found(tmp_path):
    script = """
        @tack.kernel
        def racy(out):
            for i in range(len(out)):
                tile = tack.shared(tack.i32, 256)
                tile[tack.thread_id()] = i
                out[i] = tile[255 - tack.thread_id()]

        racy(tack.zeros(256, tack.i32))
        tack.sync()
    """
    assert "data race at local memory" in findings(tmp_path, write_script(tmp_path, script))


@pytest.mark.parametrize(
    "selection",
    [
        ["frontend/features/test_workgroups.py"],
        ["algorithms/test_gpu_primitives.py", "-k", "shared_atomic"],
        ["algorithms/test_compaction.py", "-k", "several_steps and 0.6"],
        ["codegen/test_gpu_atomics.py", "-k", "i8 or u16"],
    ],
    ids=["workgroups", "shared atomics", "compaction", "narrow atomics"],
)
def test_the_workgroup_tests_have_no_race(selection, tmp_path):
    path, *filters = selection
    options = "-q", "-x", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inner"
    assert findings(tmp_path, "-m", "pytest", *options, TESTS / path, *filters) == ""


def test_the_conformance_run_has_no_race(tmp_path):
    """It has the library's own workgroup kernels: reductions, the scan and the histogram."""
    assert findings(tmp_path, "-m", "tack", "check", "opencl") == ""
