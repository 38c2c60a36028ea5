"""Environments in which a new process finds a Level Zero driver, behind the validation layer.

The loader reads them once, so each needs a process of its own. To run any tests on the stand-in:

    python -m support.devices.level_zero tests/frontend
"""

import ctypes
import gc
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import tack
from support.devices.pocl_choice import require_the_toolchains_pocl
from support.processes import finish, start
from support.toolchains import require_file, require_program
from tack.backends.level_zero import structures
from tack.backends.level_zero.loader import create, listed, ze
from tack.frontend.primitives import elements

HEADERS = Path("/usr/include/level_zero")
SOURCE = Path(__file__).with_name("level_zero_driver.c")

_VALIDATED = {"ZE_ENABLE_VALIDATION_LAYER": "1", "ZE_ENABLE_PARAMETER_VALIDATION": "1"}

# Slices, subslices and execution units. With none, the driver cannot create a kernel.
_SIMULATED = {"pvc": "4x4x8", "dg2": "4x4x16", "tgllp": "1x6x16"}


def intel_environment(product):
    """Intel's own driver with no GPU. It checks and accepts work, and runs none."""
    require_program("ocloc")
    require_file(HEADERS)
    return _VALIDATED | {
        "NEOReadDebugKeys": "1",
        "SetCommandStreamReceiver": "1",
        "AUBDumpCaptureFileName": os.devnull,
        "ProductFamilyOverride": product,
        "HardwareInfoOverride": _SIMULATED[product],
    }


def stand_in_environment(folder):
    """Builds `driver.c` in `folder`."""
    require_program("ocloc")
    pocl, library = require_the_toolchains_pocl(), folder / "libze_stand_in.so"
    (folder / "tables.c").write_text(_dispatch_tables())
    compiler = [require_program("gcc"), "-O1", "-Wall", "-Werror", "-shared", "-fPIC"]
    paths = [f"-I{folder}", f"-I{pocl}/include", f"-L{pocl}/lib", f"-Wl,-rpath,{pocl}/lib"]
    # The loader exports the same names, and the tables must point to the driver's own.
    subprocess.run(
        [*compiler, *paths, SOURCE, "-Wl,-Bsymbolic", "-lOpenCL", "-o", library], check=True
    )
    return _VALIDATED | {
        "ZE_ENABLE_ALT_DRIVERS": str(library),
        "OCL_ICD_VENDORS": f"{pocl}/etc/OpenCL/vendors",
        "LD_PRELOAD": f"{pocl}/lib/libstdc++.so.6",  # Or NumPy loads an older one first.
        "POCL_CACHE_DIR": str(folder / "pocl"),
        "TACK_TEST_DEVICE": "level_zero",
    }


def _dispatch_tables():
    """The loader wants every table of the headers. Each gets the functions that the driver has."""
    defined = set(re.findall(r"^ze_result_t (ze\w+)\(", SOURCE.read_text(), re.MULTILINE))
    lines = []
    for api in ("ze", "zet", "zes"):
        header = require_file(HEADERS / f"{api}_ddi.h").read_text()
        lines.append(f"#include <level_zero/{api}_ddi.h>")
        for getter, table in re.findall(r"\n(\w+ProcAddrTable)\(\n.*\n\s+(\w+)\*", header):
            members = re.search(rf"struct _{table}\s*{{(.*?)}}", header, re.DOTALL)[1]
            lines.append(f"ze_result_t {getter}(ze_api_version_t version, {table} *table) {{")
            for name, member in re.findall(r"_pfn(\w+)_t\s+(\w+);", members):
                if api + name in defined:
                    lines.append(f"  table->{member} = {api}{name};")
            lines.append("  return ZE_RESULT_SUCCESS;\n}")
    return "\n".join(lines)


class StandIn:
    """The `stand_in_` variables of this process's driver, as attributes."""

    def _variable(self, name):
        library = ctypes.CDLL(os.environ["ZE_ENABLE_ALT_DRIVERS"])
        return ctypes.c_long.in_dll(library, f"stand_in_{name}")

    def __getattr__(self, name):
        return self._variable(name).value

    def __setattr__(self, name, value):
        self._variable(name).value = value


class Library:
    """Another library, which has made a context of its own. It destroys that when it leaves."""

    def __enter__(self):
        ze.zeInit(0)
        (driver,) = listed(ze.zeDriverGet, ctypes.c_void_p)
        self.devices = listed(ze.zeDeviceGet, ctypes.c_void_p, driver)
        self._context = create(ze.zeContextCreate, driver, structures.ContextDesc())
        self.handles = {"driver": driver, "device": self.devices[0], "context": self._context}
        self._allocations = []
        return self

    def __exit__(self, *exception):
        gc.collect()
        for allocation in self._allocations:
            ze.zeMemFree(self._context, allocation)
        ze.zeContextDestroy(self._context)

    def tile(self):
        return listed(ze.zeDeviceGetSubDevices, ctypes.c_void_p, self.devices[0])[0]

    def allocate_host(self, size):
        return self._allocate(ze.zeMemAllocHost, structures.HostMemAllocDesc(), size, 0)

    def allocate_device(self, size):
        description = structures.DeviceMemAllocDesc()
        return self._allocate(ze.zeMemAllocDevice, description, size, 0, self.devices[0])

    def _allocate(self, function, *arguments):
        self._allocations.append(create(function, self._context, *arguments))
        return self._allocations[-1]


def address(array):
    return array._buffers[0].address


@tack.kernel
def add(out, x, by):
    for i in range(out.size):
        elements(out)[i] = elements(x)[i] + by


# IGC 2.7.11 compiles these three wrongly, unless Tack works around it.


@tack.kernel
def negate_and_widen(out, x):
    for i in range(len(x)):
        out[0, i], out[1, i] = -x[i], abs(x[i])


@tack.kernel
def round_both_ways(out, x):
    for i in range(len(x)):
        out[0, i], out[1, i] = tack.floor(x[i]), tack.ceil(x[i])


@tack.kernel
def pick_in_a_loop(out, rows, size):
    for i in range(len(rows)):
        row = rows[i]
        for j in range(tack.i64(size)):
            out[i, j] = row[j + 1 if j + 1 < size else 0]


def run_tests(environment, *arguments):
    """Runs pytest in a new process. Every test must pass, and none may be skipped."""
    output = finish(
        start("-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments, **environment)
    )
    assert re.search(r"^\d+ passed(, \d+ deselected)? in ", output, re.MULTILINE), output


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        variables = os.environ | stand_in_environment(Path(scratch))
        sys.exit(subprocess.call([sys.executable, "-m", "pytest", *sys.argv[1:]], env=variables))
