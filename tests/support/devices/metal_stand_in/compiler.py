"""What clang can make of MSL. It does not show that Apple's compiler takes the same text."""

import ctypes
import functools
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from support.toolchains import require_program

_HERE = Path(__file__).parent
_STRICT = ["-I", _HERE / "include", "-Werror", "-Wunknown-pragmas", "-ferror-limit=3"]
# Generated code may rightly earn these, such as for a division in a launch that is always empty.
_HARMLESS = ["constant-conversion", "tautological-compare", "division-by-zero", "array-bounds"]
_HARMLESS += ["integer-overflow", "shift-count-overflow", "shift-count-negative", "bool-operation"]
_STRICT += [f"-Wno-{warning}" for warning in _HARMLESS]
# Without the generic address space, an unqualified pointer can only point to a thread's memory.
_LACKS = ["cl_khr_fp64", "__opencl_c_fp64", "__opencl_c_generic_address_space"]
_LACKS += ["__opencl_c_pipes", "__opencl_c_device_enqueue"]
_LACKS += ["__opencl_c_program_scope_global_variables"]
_AS_OPENCL = ["-x", "clcpp", "-cl-std=clc++2021", "-cl-no-stdinc", "-target", "spir64"]
_AS_OPENCL += ["-fsyntax-only", "-Xclang", "-cl-ext=" + ",".join(f"-{each}" for each in _LACKS)]
_LIBRARY = ["-shared", "-fPIC", "-O1", "-nostartfiles", "-lm"]
# As Apple's compiler does, this one fuses across statements unless the source forbids it.
_AS_CPP = ["-x", "c++", "-std=c++14", "-fsigned-char", "-fno-exceptions", "-fno-strict-aliasing"]
_AS_CPP += ["-march=native", "-Xclang", "-ffp-contract=fast-honor-pragmas", "-Wno-pass-failed"]

_KERNEL = re.compile(
    r"kernel void (\w+)\(\s*constant (\w+)& \w+ \[\[buffer\(0\)\]\](.*?)\) \{", re.S
)
_BUILT_INS = {"thread_position_in_threadgroup": "member", "threadgroup_position_in_grid": "group"}


class CompileError(Exception):
    pass


class Kernel(NamedTuple):
    address: int  # Of a function for `stand_in_dispatch`.
    members: list[str]  # Of its argument buffer, as declared.
    argument_bytes: int
    shared_bytes: int


def find_clang():
    if sys.platform != "linux":
        pytest.skip("the stand-in for Metal is for Linux: on a Mac, set TACK_TEST_DEVICE=metal")
    return require_program("clang-15", "clang")


def _clang(source, *options):
    done = subprocess.run(
        [find_clang(), *options], input=source, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise CompileError(done.stderr)


def check_address_spaces(source, *, fast_math=False):
    """Refuses mixed or missing address spaces, unknown attributes, `double` and `goto`."""
    if re.search(r"\blong long\b|\b\d+u?ll\b", source):
        raise CompileError("MSL has no long long")
    _clang(source, *_STRICT, *_AS_OPENCL, "-")


def _load(source, *options, mode=ctypes.RTLD_LOCAL):
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "library.so"))
        _clang(source, *options, "-", *_LIBRARY, "-o", path)
        return ctypes.CDLL(path, mode)


@functools.cache
def dispatcher():
    source = (_HERE / "gpu.c").read_text()
    library = _load(source, "-x", "c", "-U_FORTIFY_SOURCE", mode=ctypes.RTLD_GLOBAL)
    library.stand_in_dispatch.argtypes = [ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_uint] * 3]
    return library.stand_in_dispatch


@functools.cache
def build(source):
    """Each kernel of the source, by name."""
    check_address_spaces(source)
    dispatcher()
    kernels = _KERNEL.findall(source)
    text = re.sub(r"threadgroup (\w+ \w+\[\d+\];)", r"static \1", source)
    for name, struct, others in kernels:
        built_ins = "".join(f", {_BUILT_INS[each]}" for each in re.findall(r"\[\[(\w+)", others))
        text += f"""
            extern "C" void run_{name}(const {struct}* words, uint member, uint group) {{
                {name}(*words{built_ins});
            }}
            extern "C" int size_{name}() {{ return sizeof({struct}); }}"""
    library = _load(text, *_STRICT, *_AS_CPP)
    return {
        name: Kernel(
            ctypes.cast(library[f"run_{name}"], ctypes.c_void_p).value,
            re.search(rf"struct {struct} {{(.*?)}};", source)[1].split(";")[:-1],
            library[f"size_{name}"](),
            _shared_bytes(re.search(rf"kernel void {name}\(.*?\n}}", source, re.S)[0]),
        )
        for name, struct, _ in kernels
    }


def _shared_bytes(kernel):
    sizes = {"char": 1, "short": 2, "int": 4, "float": 4, "long": 8}
    arrays = re.findall(r"threadgroup u?(\w+) \w+\[(\d+)\];", kernel)
    return sum(sizes[type] * int(count) for type, count in arrays)
