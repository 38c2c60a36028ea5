"""Run pytest on the doubles, in a process that never loads the real libraries."""

import os
import sys

import pytest

from support.devices.hip_double.build import built_rocm

try:
    rocm = built_rocm()
except pytest.skip.Exception as reason:
    print(f"HIP's double: skipped: {reason}")
except pytest.fail.Exception as reason:
    sys.exit(f"HIP's double: FAILED: {reason}")
else:
    environment = {"TACK_TEST_DEVICE": "hip", **os.environ, "ROCM_PATH": str(rocm)}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "support.devices.hip_double.plugin",
        *sys.argv[1:],
    ]
    os.execve(sys.executable, command, environment)
