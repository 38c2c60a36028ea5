"""What AMD's real compiler makes of Tack's source. Nothing here runs a kernel."""

import multiprocessing
import os
import re
import struct
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import msgpack
import numpy as np
import pytest
from support.arrays import SCALARS
from support.processes import run_script
from support.toolchains import require_file, require_module

import tack
from tack.backends.interpreter import InterpreterBackend
from tack.codegen.c.emitter import emit_source
from tack.codegen.c.hip import HIP
from tack.frontend.primitives import ballot, shuffle
from tack.runtime.system.locks import import_late

require_module("rocm")
ROCM = require_file("rocm/lib/libhiprtc.so").parents[1]
hiprtc = import_late("tack.backends.hip.hiprtc")

pytestmark = pytest.mark.xdist_group("hiprtc")


@pytest.fixture(scope="module")
def apart():
    """Calls a function in another process: hipRTC's LLVM can clash with PoCL's."""
    context = multiprocessing.get_context("spawn")
    with pytest.MonkeyPatch.context() as patch, ProcessPoolExecutor(1, context) as process:
        patch.setenv("ROCM_PATH", str(ROCM))
        process.submit(os.getpid).result()
        patch.undo()
        yield lambda *call, **options: process.submit(*call, **options).result()


class AsHip(InterpreterBackend):
    code_key = "as HIP"

    def source(self, plan, *, is_disjoint):
        self.steps = plan.steps
        return emit_source(plan.program, HIP, is_disjoint=is_disjoint)


def source_and_steps(kernel, *arguments):
    backend = AsHip()
    with tack.Device(backend):
        return tack.inspect(kernel, *arguments), backend.steps


def kernels_in(code_object):
    """The metadata that the runtime lays arguments out by: an ELF note of type 32."""
    start = code_object.index(struct.pack("<I", 32) + b"AMDGPU\0\0")
    (size,) = struct.unpack_from("<I", code_object, start - 4)
    metadata = msgpack.unpackb(code_object[start + 12 :][:size])
    return {kernel[".name"]: kernel for kernel in metadata["amdhsa.kernels"]}


@pytest.mark.parametrize("gpu, lanes", [("gfx90a:sramecc+:xnack-", 64), ("gfx1100", 32)])
def test_the_code_object_takes_the_arguments_that_the_host_packs(apart, gpu, lanes):
    @tack.kernel
    def mixed(out, a, b, c, d, e, f, g, h, j, k) -> tack.f64:
        total = tack.f64(0)
        for i in range(len(out)):
            out[i] = shuffle(ballot(i > 3), 1)
            total += tack.f64(a) + b + c + d + e + f + g + h + j + k
        return total

    scalars = [scalar.numpy_dtype.type(1) for scalar in SCALARS]
    source, steps = source_and_steps(mixed, np.zeros(256, np.uint32), *scalars)
    kernels = kernels_in(apart(hiprtc.compile_source, source, gpu, fast_math=False))
    assert list(kernels) == [step.entry for step in steps]
    for step, kernel in zip(steps, kernels.values(), strict=True):
        taken = [(a[".value_kind"], a[".size"]) for a in kernel[".args"]]
        packed = [("global_buffer", 8)] * len(step.buffers)
        packed += [("by_value", param.type.itemsize) for param in step.params]
        assert [each for each in taken if not each[0].startswith("hidden")] == packed
        assert (kernel[".max_flat_workgroup_size"], kernel[".wavefront_size"]) == (256, lanes)


def test_the_largest_arrays_that_are_declared_fit(apart):
    backend = import_late("tack.backends.hip").BACKEND
    local_size = tack.constant(backend.max_local_array_bytes)
    shared_size = tack.constant(backend.max_shared_array_bytes)

    @tack.kernel
    def roomy(x):
        for i in range(len(x)):
            own = tack.local_array(tack.u8, local_size)
            common = tack.shared(tack.u8, shared_size)
            own[x[0]], common[x[1]] = i, i
            x[i] = own[x[2]] + common[x[3]]

    source, _ = source_and_steps(roomy, np.zeros(256, np.int32))
    (kernel,) = kernels_in(apart(hiprtc.compile_source, source, "gfx90a", fast_math=False)).values()
    assert kernel[".private_segment_fixed_size"] >= backend.max_local_array_bytes
    assert kernel[".group_segment_fixed_size"] == backend.max_shared_array_bytes


def assembly(folder, kernel, *arguments, fast_math=False):
    """Its kernel descriptor, and how often each float instruction comes."""
    source, _ = source_and_steps(tack.kernel(fast_math=fast_math)(kernel), *arguments)
    (folder / "kernel.hip").write_text(source)
    script = f"""
        import os
        from tack.backends.hip.hiprtc import compile_source
        os.chdir(os.path.dirname(__file__))
        compile_source(open("kernel.hip").read(), "gfx90a", fast_math={fast_math})
    """
    run_script(
        folder, script, prelude="", ROCM_PATH=str(ROCM), HIPRTC_COMPILE_OPTIONS_APPEND="-save-temps"
    )
    text = next(folder.glob("*.s")).read_text()
    return text, Counter(re.findall(r"^\s+(?:v|global)_(\w+?_f(?:32|64))", text, re.MULTILINE))


@pytest.mark.parametrize("fast_math", [False, True])
def test_only_fast_math_may_fuse_a_named_product(tmp_path, fast_math):
    def apart(x, wide):
        for i in range(len(x)):
            product, wide_product = x[i] * x[0], wide[i] * wide[0]
            x[i], wide[i] = product + x[1], wide_product + wide[1]

    _, found = assembly(tmp_path, apart, np.ones(2, np.float32), np.ones(2), fast_math=fast_math)
    operations = ["fma"] if fast_math else ["mul", "add"]
    expected = {f"{name}_f{bits}" for name in operations for bits in (32, 64)}
    assert {name.replace("fmac", "fma") for name in found} == expected


def test_division_and_roots_are_corrected_and_denormals_are_kept(tmp_path):
    def divide(x):
        for i in range(2):
            tack.atomic_add(x, 1, x[i] / tack.sqrt(x[0]))

    text, found = assembly(tmp_path, divide, np.ones(2, np.float32))
    assert found["div_fixup_f32"] == found["sqrt_f32"] == found["cmp_class_f32"] == 1
    assert re.findall(r"float_denorm_mode_\w+ (\d)", text) == ["3", "3"]  # Neither way flushed.
    assert "atomic_add_f32" not in found  # That instruction flushes in any mode.


def test_fast_math_uses_the_hardwares_functions(tmp_path):
    def wave(x):
        for i in range(2):
            x[i] = tack.sin(tack.exp(x[i]))

    _, found = assembly(tmp_path, wave, np.ones(2, np.float32), fast_math=True)
    assert found["sin_f32"] == found["exp_f32"] == 1


def test_texture_fetches_compile_only_where_there_are_images(apart):
    fetch = HIP.sample.format("texture", 1, 2, 3)
    entry = HIP.entry.format(name="fetch", room="", params="float* out, unsigned long long texture")
    source = f"{entry} {{ *out = {fetch}; }}"
    assert "fetch" in kernels_in(apart(hiprtc.compile_source, source, "gfx1100", fast_math=False))
    with pytest.raises(RuntimeError, match=r"(?s)hipRTC refused .*texture API not supported"):
        apart(hiprtc.compile_source, source, "gfx942", fast_math=False)


def test_the_version_tells_releases_apart(apart):
    assert (ROCM / "lib/libhiprtc.so").resolve().name in apart(hiprtc.version)


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this machine has an AMD GPU")
def test_the_real_runtime_without_a_gpu_says_what_it_needs(tmp_path):
    script = """
        import tack
        try:
            tack.device("hip")
        except RuntimeError as error:
            print(tack.device_count("hip"), error)
    """
    newer_library = str(ROCM / "lib/libstdc++.so.6")  # NumPy would load the system's first.
    output = run_script(tmp_path, script, prelude="", ROCM_PATH=str(ROCM), LD_PRELOAD=newer_library)
    assert output.startswith("0 HIP needs an AMD GPU, the amdgpu driver")
