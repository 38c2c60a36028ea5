"""The faults of docs/vendor-faults.md that no one back end's tests cover."""

import platform
import re
import time

import numpy as np
import pytest
from support.devices.cuda import ptx_device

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


@pytest.mark.parametrize("wide", [tack.i64, tack.u64])
def test_no_address_is_built_from_a_sum_that_wrapped(device, wide):
    @tack.kernel(check_bounds=False)
    def delicate(rows, columns, a, pairs, others, shifted, first, second):
        """NVRTC needs all of these accesses before it goes wrong."""
        for c, r in tack.ndindex(columns, rows):
            i = r * columns + c
            x = min(a[c % 13], 12)
            own = tack.local_array(tack.i64, 5)
            at = tack.i64(wide(tack.i32(i) + 2147483645)) + 2147483648
            for k in range(2):
                own[k] = (a[at] if 0 <= at < a.size else i) + tack.i64(k)
            w = 0
            while w < c:
                x = tack.i64(own[i] if 0 <= i < 5 else i)
                if w <= i:
                    break
                elif c >= x:
                    pairs[r, c] ^= others[i + 1]
            shifted.flat[i + 9] = own[0]
            first[r, c] = x
            second[r, c] = own[r]

    def arguments():
        pairs = [tack.zeros(shape, tack.vec(2, tack.i64), layout="soa") for shape in ((2, 13), 20)]
        grids = [tack.zeros((2, 14), tack.i64) for _ in range(3)]
        return 1, 5, tack.array(np.arange(70, 83)), *pairs, *grids

    delicate(*(each := arguments()))
    assert each[-1].numpy()[0, :5].tolist() == [0, 1, 2, 70, 71]
    with ptx_device():
        ptx = tack.inspect(delicate, *arguments())
    assert not re.search(r"add\.s64.* -(17179|34359)\d{6};", ptx)  # 2^31 or 2^32 elements.


@tack.kernel
def negated_extremes(a, out):
    for i in range(len(a)):
        p, q, r = a[i, 0], a[i, 1], a[i, 2]
        out[i, 0], out[i, 1] = min(p, -q, r), max(-p, q, r)
        lowest = p
        for j in range(a.shape[1]):
            if a[i, j] * -2 < lowest:
                lowest = a[i, j] * -2
        out[i, 2] = 1000
        tack.atomic_min(out, (i, 2), lowest)


def test_ptxas_gets_no_negation_in_a_min_or_max(device):
    a, out = np.random.default_rng(0).integers(-99, 99, (30, 21), np.int32), np.zeros((30, 3), "i4")
    negated_extremes(tack.array(a), found := tack.array(out))
    expected = (a[:, :3] * [1, -1, 1]).min(1), (a[:, :3] * [-1, 1, 1]).max(1), (a * -2).min(1)
    assert np.array_equal(found.numpy().T, [*expected[:2], np.minimum(a[:, 0], expected[2])])
    with ptx_device():
        ptx = tack.inspect(negated_extremes, a, out)
    assert "neg.s32" in ptx and not re.search(r"\s(min|max)\.s32", ptx)
    assert re.search(r"\s(atom|red)[.\w]*\.min\.s32", ptx)  # It is left as it is.


def test_the_scheduler_reads_the_fine_clock_where_the_system_has_one(monkeypatch):
    monkeypatch.setattr(time, "CLOCK_UPTIME_RAW", 8, raising=False)  # As on macOS.
    assert "@clock_gettime(i64 8," in scheduler.source()
