"""On a GPU, a check that fails in the kernel raises at the next wait."""

import pytest
from support.devices.deferred_faults import OUTSIDE, OnAnyGpu
from support.engines import DEVICE
from support.processes import run_script

import tack
from tack.runtime.dispatch import backend_of

pytestmark = pytest.mark.skipif(DEVICE == "cpu", reason="concerns a GPU")

GATHER = """
    @tack.kernel
    def gather(out, x, where):
        for i in range(len(out)):
            out[i] = x[where[i]]
"""


class TestOnTheDeviceUnderTest(OnAnyGpu):
    pass


def test_a_kernel_that_prints_raises_from_the_call_after_its_lines(device, capfd):
    @tack.kernel
    def gather(x, where):
        for i in range(len(where)):
            print("before")
            x[where[i]] = 1

    if not backend_of(device).supports_print:
        pytest.skip(f"{DEVICE} prints nothing")
    with pytest.raises(IndexError, match=OUTSIDE):
        gather(tack.zeros(8), tack.array([1000], tack.i32))
    assert capfd.readouterr().out == "before\n"


def test_a_failure_that_no_wait_raised_is_printed_at_exit(tmp_path):
    script = """
        gather(tack.zeros(1), tack.zeros(8), tack.array([1000], tack.i32))
        print("launched", flush=True)
    """
    output = run_script(tmp_path, GATHER, script)
    assert output.startswith("launched\ntack: a launch on ")
    assert "IndexError: " in output and "index 1000 is outside [0, 8)" in output


def test_a_failure_that_was_raised_is_not_printed_again(tmp_path):
    script = """
        gather(tack.zeros(1), tack.zeros(8), tack.array([1000], tack.i32))
        try:
            tack.sync()
        except IndexError:
            print("raised")
    """
    assert run_script(tmp_path, GATHER, script) == "raised\n"
