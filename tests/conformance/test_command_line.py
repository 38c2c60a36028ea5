"""`python -m tack info` and `python -m tack check`."""

import re
import subprocess

import pytest
from support.arrays import ELSEWHERE
from support.engines import DEVICE
from support.processes import finish, start

import tack
from tack.__main__ import main
from tack.backends.interpreter import InterpreterBackend
from tack.conformance import run
from tack.conformance.comparisons import checks_for
from tack.ir.operations import OPERATIONS
from tack.runtime.devices import DEVICE_TYPES, backend_of, is_debugging


def test_info_describes_each_type_or_says_why_it_is_missing():
    paragraphs = finish(start("-m", "tack", "info")).strip().split("\n\n")[1:]
    kinds = [paragraph.partition(":")[0] for paragraph in paragraphs]
    assert tuple(dict.fromkeys(kinds)) == DEVICE_TYPES
    for kind, paragraph in zip(kinds, paragraphs, strict=True):
        if kind in ("cpu", DEVICE.partition(":")[0]):
            assert re.search(r"types +i8 i16 i32 i64 u8 u16 u32 u64 f32", paragraph)
        assert re.search(r"\n  types |: not available\n  \w+", paragraph)


def test_info_outlives_a_driver_that_ends_its_process(monkeypatch, capsys):
    def run_or_abort(command, **options):
        if command[-1] == "hip":
            return subprocess.CompletedProcess(command, -6, "", "LLVM ERROR\n")
        return subprocess.CompletedProcess(command, 0, f"{command[-1]}: fine\n", "")

    monkeypatch.setattr(subprocess, "run", run_or_abort)
    assert main(["info"]) == 0
    output = capsys.readouterr().out
    assert "hip: not available\n  its driver ended the process with status -6\n  LLVM" in output
    assert "opencl: fine" in output


def test_the_device_under_test_passes_the_check(capsys):
    assert main(["check", DEVICE]) == 0, capsys.readouterr().out
    # Metal has neither f64, 64-bit atomics nor denormals.
    skipped = {"metal": 8}.get(DEVICE, 0)
    assert f"{32 - skipped} passed, 0 failed, {skipped} skipped" in capsys.readouterr().out
    assert not is_debugging()


@pytest.mark.parametrize(
    ("spec", "message"), [("gpu", "unknown device type 'gpu'"), ("cuda:99", "(?i)cuda")]
)
def test_a_device_that_cannot_start_is_an_error(spec, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["check", spec])
    assert re.search(message, capsys.readouterr().err)


def test_what_a_device_declares_that_it_lacks_is_skipped():
    skipped = {check.name for check in checks_for(backend_of(ELSEWHERE)) if check.lacking}
    floats = ["arithmetic", "denormals", "division and roots", "elementary functions", "atomics"]
    assert skipped == {*(f"f64 {x}" for x in floats), "i64 atomics", "u64 atomics"}


class Faulty(InterpreterBackend):
    """It loses the sign of a zero in `ceil`, and its driver cannot launch atomics."""

    code_key = "faulty"

    def load(self, plan, artifact):
        executable = super().load(plan, artifact)
        run_well, ceil = executable.run, OPERATIONS["ceil"]
        unsigned = ceil._replace(meaning=lambda x: ceil.meaning(x) + 0.0)

        def run_badly(backend, call):
            if plan.outline.atomic:
                raise RuntimeError("the driver gave up")
            with pytest.MonkeyPatch.context() as patch:
                patch.setitem(OPERATIONS, "ceil", unsigned)
                run_well(backend, call)

        executable.run = run_badly
        return executable


def test_a_wrong_bit_and_a_drivers_error_each_fail_their_check_alone(monkeypatch, capsys):
    def a_few(backend):
        names = "f32 arithmetic", "i32 atomics", "updates in a loop"
        return [check for check in checks_for(backend) if check.name in names]

    monkeypatch.setattr(run, "checks_for", a_few)
    monkeypatch.setattr(tack, "device", lambda spec: tack.Device(Faulty()))
    assert main(["check", "faulty"]) == 1
    output = capsys.readouterr().out
    assert re.search(r"f32 arithmetic +FAILED: .* it has 0\.0, and the interpreter -0\.0", output)
    assert re.search(r"i32 atomics +FAILED: RuntimeError: .*the driver gave up", output)
    assert "1 passed, 2 failed, 0 skipped" in output
