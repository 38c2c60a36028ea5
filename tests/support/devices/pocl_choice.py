"""Finding an OpenCL driver that builds kernels. As a program, this runs pytest on that driver.

PoCL's wheel has a device on any processor, but builds nothing on one that its LLVM 14 does not
know, such as Zen 5.
"""

import os
import subprocess
import sys
import tempfile

import pytest

from support.toolchains import FOLDER, require, require_file

# It uses none of Tack's compiler, so that a fault of Tack's cannot turn failures into a skip.
_TRIAL = """
import sys
import pyopencl as cl
from tack.backends.opencl.driver import devices

context = cl.Context([devices()[int(sys.argv[1])]])
program = cl.Program(context, "__kernel void trial(__global int* x) { *x = 1; }").build()
word = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
program.trial(cl.CommandQueue(context), (1,), None, word).wait()
"""
_VENDORS = FOLDER / "pocl/etc/OpenCL/vendors"
_TRIED = "TACK_TEST_WORKING_OPENCL"  # Spares the workers and other child processes the trial.


def _problem(device, **variables):
    """Why no kernel runs. The trial has a process to itself, as a loader reads its list once."""
    with tempfile.TemporaryDirectory() as cache:
        uncached = {"POCL_CACHE_DIR": cache, "PYOPENCL_NO_CACHE": "1"}
        trial = subprocess.run(
            [sys.executable, "-c", _TRIAL, device.partition(":")[2] or "0"],
            env=os.environ | uncached | variables,
            capture_output=True,
            text=True,
        )
    if trial.returncode == 0:
        return None
    lines = trial.stderr.splitlines() or [f"the trial ended with status {trial.returncode}"]
    return next((line for line in lines if line.startswith("error:")), lines[-1])


def _require_none(problem):
    require(not problem, f"an OpenCL driver that builds kernels ({problem})", "`.ci/toolchains`")


def require_the_toolchains_pocl():
    """Gives its folder."""
    pocl = require_file("pocl")
    _require_none(_problem("opencl", OCL_ICD_VENDORS=str(_VENDORS)))
    return pocl


def choose_a_working_pocl(device):
    """If need be, the toolchains' newer PoCL becomes the driver, here and in child processes."""
    if os.environ.get(_TRIED) == device:
        return
    problem = _problem(device)
    if problem and "OCL_ICD_VENDORS" not in os.environ and _VENDORS.exists():
        os.environ["OCL_ICD_VENDORS"] = str(_VENDORS)
        problem = _problem(device)
    _require_none(problem)
    os.environ[_TRIED] = device


if __name__ == "__main__":
    try:
        choose_a_working_pocl("opencl")
    except pytest.skip.Exception as reason:
        print(f"OpenCL: skipped: {reason}")
    except pytest.fail.Exception as reason:
        sys.exit(f"OpenCL: FAILED: {reason}")
    else:
        os.environ["TACK_TEST_DEVICE"] = "opencl"
        os.execv(sys.executable, [sys.executable, "-m", "pytest", *sys.argv[1:]])
