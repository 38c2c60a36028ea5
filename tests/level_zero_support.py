"""Environments in which a new process finds a Level Zero driver, behind the validation layer.

The loader reads them once, so each needs a process of its own. To run any tests on the stand-in:

    python -m level_zero_support tests/language
"""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from process_support import finish, start
from toolchains import require_file, require_program

HEADERS = Path("/usr/include/level_zero")
SOURCE = Path(__file__).parent / "level_zero" / "driver.c"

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
    pocl, library = require_file("pocl"), folder / "libze_stand_in.so"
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
