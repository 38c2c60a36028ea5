"""Other makers' devices, as the real one under their descriptions of themselves."""

import re
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support.devices.opencl import add, cl
from support.toolchains import require_program

import tack
from tack.backends.opencl import backend as backend_module, driver
from tack.conformance import kernels
from tack.conformance.comparisons import checks_for
from tack.runtime.dispatch import backend_of

pytestmark = pytest.mark.usefixtures("device")

GPU = cl.device_type.GPU
AMD, INTEL, NVIDIA = 0x1002, 0x8086, 0x10DE
MINIMAL = {"extensions": "", "single_fp_config": cl.device_fp_config.INF_NAN, "image_support": 0}


class Described:
    def __init__(self, real, **description):
        self.real = real
        vars(self).update(description)

    def __getattr__(self, name):
        return getattr(self.real, name)


@pytest.fixture
def posing(monkeypatch):
    context = backend_of(None).context

    def posing(**description):
        described = Described(context.devices[0], **description)
        monkeypatch.setattr(backend_module, "devices", lambda: [described])
        monkeypatch.setattr(cl, "Context", lambda devices: context)
        return tack.Device(backend_module.OpenclBackend(0))

    return posing


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setattr(cl, "Program", lambda *_: pytest.fail("it reached the compiler"))


def agrees_with_the_cpu(device, names):
    chosen = [check for check in checks_for(backend_of(device)) if check.name in names]
    assert len(chosen) == len(names)
    for check in chosen:
        with tack.device("cpu"):
            expected = check.compute()
        with device:
            assert np.array_equal(check.compute(), expected, equal_nan=True), check.name


def test_gpus_come_first_and_a_broken_driver_hides_no_other(monkeypatch):
    def broken():
        return cl.Buffer(backend_of(None).context, 0, 0)

    cpu, gpu = SimpleNamespace(type=cl.device_type.CPU), SimpleNamespace(type=GPU)
    queries = lambda: [cpu], broken, lambda: [gpu]
    platforms = [SimpleNamespace(get_devices=query, version="OpenCL 1.2") for query in queries]
    monkeypatch.setattr(cl, "get_platforms", lambda: platforms)
    assert driver._devices.__wrapped__() == [gpu, cpu]


@pytest.mark.parametrize(
    ("description", "reason"),
    [
        ({"version": "OpenCL 1.1 Mesa"}, "is older than OpenCL 1.2"),
        ({"compiler_available": 0}, "has no compiler"),
        ({"profile": "EMBEDDED_PROFILE"}, "has only the embedded profile"),
        ({"endian_little": 0}, "is big-endian"),
        ({"max_work_item_sizes": [128, 1, 1]}, "has no workgroups of 256"),
    ],
)
def test_a_device_that_cannot_run_kernels_says_why(description, reason, posing):
    with pytest.raises(RuntimeError, match=f"cannot run kernels: it {reason}"):
        posing(**description)


def test_a_minimal_device_declares_what_it_lacks_and_runs_the_rest(posing, capfd):
    @tack.kernel
    def show(x):
        for i in range(len(x)):
            print(x[i])

    with posing(**MINIMAL) as device:
        backend = backend_of(device)
        assert not backend.supports_f64 and not backend.rounds_f32_division
        assert backend.supported_atomic_dtypes == backend.supported_dtypes - {tack.i64, tack.u64}
        assert backend.flushed_dtypes == {tack.f32}
        assert "correctly-rounded" not in backend.cache_target()
        x = tack.array([1.5])
        assert "double" not in tack.inspect(show, x).removeprefix(backend.dialect.prelude)
        show(x)
    assert capfd.readouterr().out == "1.5\n"
    agrees_with_the_cpu(device, {"f32 atomics", "textures"})


@pytest.mark.parametrize(
    ("description", "statement", "error", "message"),
    [
        (MINIMAL, "x[i] = tack.i64(tack.f64(x[i]) / 3)", TypeError, "OpenCL has no f64"),
        (MINIMAL, "tack.atomic_add(x, 0, 1)", TypeError, "OpenCL has no atomics on i64"),
        (
            {"local_mem_size": 16384},
            "t = tack.shared(tack.i64, 2049); t[i] = i; x[i] = t[x[i]]",
            tack.UnsupportedSyntaxError,
            "shared arrays take 16,392 bytes, over the OpenCL limit of 16,384",
        ),
        (
            {"type": cl.device_type.CPU},
            "t = tack.local_array(tack.i64, 513); t[i] = i; x[i] = t[x[i]]",
            tack.UnsupportedSyntaxError,
            "local arrays take 4,104 bytes, over the OpenCL limit of 4,096",
        ),
        (
            {"max_constant_buffer_size": 399},
            "x[i] = TABLE[x[i]]",
            tack.UnsupportedSyntaxError,
            "constant tables take 40. bytes, over the OpenCL limit of 399",
        ),
        (
            {"max_parameter_size": 8},
            "x[i] = 1",
            tack.UnsupportedSyntaxError,
            "uses 2 arrays, extents and scalars, over the OpenCL limit of 1",
        ),
        (
            {"type": GPU, "vendor_id": AMD},
            "x[0] = 1",
            ValueError,
            "too many: one OpenCL launch takes at most 4,294,967,040",
        ),
    ],
    ids=["dtype", "atomic", "shared", "local", "tables", "arguments", "launch"],
)
def test_what_a_device_lacks_is_refused_before_compiling(
    description, statement, error, message, posing, load, no_compiler
):
    module = load(f"""
        TABLE = tack.constant(list(range(100)))

        @tack.kernel
        def beyond(x, n):
            for i in range(n):
                {statement}
    """)
    with posing(**description), pytest.raises(error, match=message):
        module.beyond(tack.zeros(1, tack.i64), 2**32 - 255)


def test_the_argument_limit_counts_what_the_driver_is_given(posing):
    """A reduction's scratch memory comes with an offset."""

    @tack.kernel
    def total(x) -> tack.f32:
        result = 0.0
        for i in range(1000):
            result += x[i]
        return result

    with posing():
        source = tack.inspect(total, tack.empty(1000))
    most = max(each.count(",") + 1 for each in re.findall(r"void tack_\d\w+\((.*)\)", source))
    with posing(max_parameter_size=8 * most):
        assert total(tack.ones(1000)) == 1000
    refusal = pytest.raises(tack.UnsupportedSyntaxError, match=f"uses {most} arrays")
    with posing(max_parameter_size=8 * most - 8), refusal:
        total(tack.ones(1000))


def test_a_build_failure_has_the_drivers_log(posing):
    with posing() as device:
        backend = backend_of(device)
        backend.dialect = replace(backend.dialect, group_id="no_such_function()")
        with pytest.raises(RuntimeError, match=r"(?s)'add' did not compile.*no_such_function"):
            add(tack.zeros(1), tack.zeros(1), 1.0)


def test_only_a_sum_above_an_index_is_widened_from_halves_and_it_keeps_its_sign(posing):
    @tack.kernel
    def widen(x, places, out):
        for i in range(len(out)):
            out[i] = tack.i64(places[i] + 2147483646) + x[places[i]]

    @tack.kernel
    def nearby(x, places, out):
        for i in range(len(out)):
            place = places[i]
            out[i] = tack.i64(place + 1000) + x[place]

    @tack.kernel
    def stencil(x, places, out):
        for i in range(1, len(out) - 1):
            out[i] = x[i - 1] + x[i + 1] + places[i]

    with posing() as device:
        backend = backend_of(device)
        backend.dialect = replace(backend.dialect, opaque="(uint)({0})")
        arrays = tack.zeros(4, tack.i64), tack.arange(4), tack.zeros(4, tack.i64)
        assert ">> 31" in tack.inspect(widen, *arrays)
        assert ">> 31" in tack.inspect(nearby, *arrays)
        assert ">> 31" not in tack.inspect(stencil, *arrays)
        widen(*arrays)
        assert arrays[2].numpy().tolist() == [2**31 - 2, 2**31 - 1, -(2**31), 1 - 2**31]


def test_a_driver_that_does_not_know_the_processor_is_named_as_the_cause(posing):
    with posing() as device:
        backend = backend_of(device)
        complaint = "#error unknown target CPU 'generic'\n"
        backend.dialect = replace(backend.dialect, prelude=complaint)
        with pytest.raises(RuntimeError, match=r"older than this processor.*OCL_ICD_VENDORS"):
            add(tack.zeros(1), tack.zeros(1), 1.0)


def body_for(device, kernel, scalar, result):
    with device:
        arrays = tack.empty(1, scalar), tack.empty(1, scalar), tack.empty(1, result)
        return tack.inspect(kernel, *arrays).removeprefix(backend_of(device).dialect.prelude)


def test_intel_gpus_negate_narrow_integers_out_of_line(posing):
    device = posing(type=GPU, vendor_id=INTEL)
    for scalar in (tack.i8, tack.i16, tack.i32):
        body = body_for(device, kernels.integer_arithmetic, scalar, tack.vec(11, tack.i64))
        assert f"tack_neg_{scalar.name}(" in body and "-(uint)" not in body
    agrees_with_the_cpu(device, {"i8 arithmetic", "i16 arithmetic", "i32 arithmetic"})


def test_intel_gpus_restore_the_sign_of_f64_floor_and_ceil(posing):
    """The macros give the built-in functions Intel's fault."""
    values, result = [-0.1, -0.0], tack.vec(9, tack.f64)

    def signs_on(device):
        backend = backend_of(device)
        fault = "".join(
            f"#undef {name}\n#define {name}(x) ((x) > -0.5 && (x) <= 0 ? 0.0 : rint(x))\n"
            for name in ("floor", "ceil")
        )
        backend.dialect = replace(backend.dialect, prelude=fault + backend.dialect.prelude)
        with device:
            x, out = tack.array(values, tack.f64), tack.empty(2, result)
            kernels.float_arithmetic(x, x, out)
        return np.signbit(out.numpy()[:, 5:7])

    assert not signs_on(posing(vendor_id=AMD)).any()
    assert signs_on(posing(type=GPU, vendor_id=INTEL)).all()


def test_the_index_comes_from_the_group_because_intels_global_id_wraps(device):
    source = tack.inspect(add, tack.zeros(1), tack.zeros(1), 1.0)
    assert "(long)get_group_id(0) * 256" in source and "get_global_id" not in source


def test_nvidia_gpus_get_no_16_bit_negation(posing):
    clang = require_program("clang-15", "clang")

    def narrow_negations(device):
        body = body_for(device, kernels.integer_arithmetic, tack.i16, tack.vec(11, tack.i64))
        target = "-target nvptx64-nvidia-nvcl -Xclang -finclude-default-header -O3 -S -o - -"
        ptx = subprocess.run(
            [clang, "-x", "cl", "-cl-std=CL1.2", *target.split()],
            input=backend_of(device).dialect.prelude + body,
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        return re.findall(r"(?:neg|abs)\.s16", ptx)

    assert narrow_negations(posing(vendor_id=AMD))
    extensions = f"{backend_of(None).context.devices[0].extensions} cl_nv_compiler_options"
    device = posing(type=GPU, vendor_id=NVIDIA, extensions=extensions)
    assert not narrow_negations(device)
    agrees_with_the_cpu(device, {"i16 arithmetic"})
