"""The faults of docs/vendor-faults.md that no one back end's tests cover."""

import platform
import re
import time

import numpy as np
import pytest
from cuda_support import ptx_device

import tack
from tack.backends.cpu import scheduler


@pytest.mark.parametrize("machine, hint", [("arm64", "aarch64.isb"), ("x86_64", "sse2.pause")])
def test_workers_spin_without_inline_assembly(monkeypatch, machine, hint):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    source = scheduler.source()
    assert hint in source and not re.search(r"\basm\b", source)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nvrtc_rounds_a_named_product_before_a_later_sum(dtype):
    @tack.kernel
    def apart(x):
        for i in range(4):
            product = x[i] * x[0]
            x[i] = product + x[1]

    with ptx_device():
        ptx = tack.inspect(apart, np.zeros(4, dtype))
    # Without `.rn`, ptxas would be free to fuse the two.
    assert re.findall(r"\b(mul|add|fma)(\.rn)?\.f\d\d", ptx) == [("mul", ".rn"), ("add", ".rn")]


def test_the_scheduler_reads_the_fine_clock_where_the_system_has_one(monkeypatch):
    monkeypatch.setattr(time, "CLOCK_UPTIME_RAW", 8, raising=False)  # As on macOS.
    assert "@clock_gettime(i64 8," in scheduler.source()
