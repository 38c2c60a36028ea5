"""A kernel that is allowed to leave its array shows that the fences notice."""

import numpy as np
import pytest
from support.engines import DEVICE

import tack
from fuzz.case import Case, Data
from fuzz.fences import WITHOUT_ADDRESSES, Fences
from fuzz.oracle.machine import predict_call
from fuzz.sandbox import Sandbox

_SOURCE = """
import tack

@tack.kernel(check_bounds=False)
def main(a, x, k):
    for i in range(1):
        a[0] = x[k]
"""


@tack.kernel(check_bounds=False)
def poke(a, k):
    for _ in range(1):
        a[k] = 1


@pytest.mark.skipif(DEVICE.startswith(WITHOUT_ADDRESSES), reason="arrays there have no neighbours")
@pytest.mark.parametrize(("side", "index"), [(0, 3), (1, -1)])
def test_a_stray_store_kills_a_canary(device, side, index):
    fences = Fences(device, side)
    array = fences.array(Data(np.zeros(3, np.int32)))

    poke(array, 2)
    assert fences.are_intact()
    poke(array, index)
    assert not fences.are_intact()


@pytest.mark.skipif(DEVICE != "cpu", reason="only the host's memory has guard pages")
@pytest.mark.parametrize("index", [-1, 3])
def test_a_stray_load_kills_the_process(index):
    call = {"a": Data(np.zeros(1, np.int32)), "x": Data(np.zeros(3, np.int32)), "k": index}
    anything = predict_call(_SOURCE, call)
    anything.ledger.faults.clear()  # So that only a crash can fail the case.
    anything.ledger.is_erratic = True

    with Sandbox() as sandbox:
        failure = sandbox.check(Case(_SOURCE, (call,)), [anything], ["scalar"])

    assert failure.kind == "crash"
