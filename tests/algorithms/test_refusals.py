"""Bad arguments raise what the documentation says, and nothing is written."""

import math
import re

import numpy as np
import pytest
from support.engines import DEVICE

import tack
from tack import algorithms
from tack.algorithms.copy import copy_with_offset
from tack.arrays import CountingArray

# Each call could write to `out`, which has four elements, as have `x`, `k` and `v`.
REFUSALS = {
    ValueError: [
        *[(f"{name}(x, n=5)", "fewer than n = 5") for name in ("var", "std", "norm", "absmax")],
        *[(f"{name}(k, n=-1)", "negative") for name in ("count_nonzero", "histogram", "unique")],
        ("dot(x, short)", "b has 2 elements"),
        ("norm(x, 3)", "ord must be"),
        ("histogram(x, 0)", "bins must be"),
        ("histogram(x, 2, (1, 0))", "ascending"),
        ("histogram(x, 2, (0, math.inf))", "finite"),
        ("histogram(x, 2, (0, 1, 2))", "a pair"),
        ("histogram(tack.array([1, math.nan]))", "finite"),
        ("histogram(x, n=0)", "needs a range"),
        ("inclusive_scan(x, out, -1)", "negative"),
        ("inclusive_scan(short, out, 3)", "input_array has 2"),
        ("exclusive_scan(CountingArray(9), out, 5)", "output_array has 4"),
        ("exclusive_scan(x, out, 4, close=True)", r"n \+ 1 = 5"),
        ("argsort(k, 5)", "keys has 4"),
        ("argsort(CountingArray(2**31 + 1), index_dtype=tack.i32)", "cannot index"),
        ("sort_by_key(k, short)", "values has 2"),
        ("gather(x, k, 5)", "indices has 4"),
        ("scatter(short, k, out)", "values has 2"),
        ("reduce_by_key(k, short)", "values has 2"),
        ("reduce_by_key(k, x, op='mean')", "op must be"),
        ("segment_reduce(x, k, 'product', out)", "op must be"),
        ("segment_reduce(x, k, out=out, empty='skip')", "empty must be"),
        ("segment_reduce(k, k, empty=0.5)", "does not fit"),
        ("segment_reduce(x, CountingArray(6, 0, 0), out=out)", "needs 5"),
        ("segment_reduce(x, tack.zeros(0, tack.i32), out=out)", "cannot be empty"),
        ("segment_scan(x, k, 'mean', out=out)", "op must be"),
        ("segment_scan(x, k, 'min', False, out)", "only a sum"),
        ("segment_scan(CountingArray(5), k, out=out)", "needs 5"),
        ("segment_broadcast(x, k, 5, out)", "needs 5"),
        ("segment_broadcast(short, k, 4, out)", "2 values for 3 segments"),
        ("segment_ids(k, -1)", "n must be"),
        ("segment_ids(CountingArray(200), 200, tack.i8)", "cannot number"),
    ],
    TypeError: [
        ("var([1.0, 2.0])", "data must be a Tack array"),
        ("copy(np.ones(8)[::2], out, 4)", "src must be a Tack array"),
        ("sort_by_key(None)", "keys must be a Tack array"),
        ("var(x, 2.0)", "n must be an integer"),
        ("histogram(x, 2.5)", "bins must be an integer"),
        ("inclusive_scan(v, out, 4)", "input_array must hold"),
        ("inclusive_scan(x, out, None)", "n must be an integer"),
        ("exclusive_scan(x, out, None)", "n must be an integer"),
        ("inclusive_scan(x, CountingArray(4), 4)", "^output_array takes no stores: a Counting"),
        ("fill_value(tack.arrays.View(CountingArray(4), 0, 4), 1, 4)", "^dst takes no stores"),
        ("scatter(x, k, tack.arrays.Concatenate(out, CountingArray(1, 0.5)))", "^out takes no"),
        ("argsort(v)", "keys must hold one of i8, i16"),
        ("sort_by_key(v, n=0)", "keys must hold"),
        ("argsort(k, index_dtype=tack.u8)", "index_dtype must be"),
        ("gather(x, x)", "indices must hold"),
        ("scatter(x, x, out)", "indices must hold"),
        ("scatter(v, k, out)", "cannot be stored"),
        ("copy(v, out, 4)", "cannot be stored"),
        ("copy_with_offset(x, out, 0.5, 2)", "dst_offset must be"),
        ("fill_value(out, [1, 2], 4)", "scalar"),
        ("segment_scan(x, k.astype(tack.u32), out=out)", "offsets must hold one of i32, i64"),
    ],
}


def check_refusal(call, error, message, **extra):
    out = tack.full(4, 7.0)
    names = {name: getattr(algorithms, name) for name in algorithms.__all__} | extra
    names |= {"x": tack.ones(4), "k": tack.arange(4), "v": tack.ones(4, tack.vec2(tack.f32))}
    names |= {"short": tack.ones(2), "out": out, "copy_with_offset": copy_with_offset}
    with pytest.raises(error, match=message):
        eval(call, {"math": math, "np": np, "tack": tack, "CountingArray": CountingArray}, names)
    assert out.numpy().tolist() == [7] * 4


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [(call, error, message) for error, cases in REFUSALS.items() for call, message in cases],
)
def test_a_bad_argument(device, call, error, message):
    check_refusal(call, error, message)


@pytest.mark.parametrize("offsets", [[-1, 2], [0, 3, 2], [0, 5]])
def test_offsets_are_checked(device, offsets):
    for call in ("segment_scan(x, bad, out=out)", "segment_ids(bad, 4)"):
        check_refusal(call, ValueError, "offsets must ascend", bad=tack.array(offsets))
    assert algorithms.segment_reduce(tack.ones(4), tack.array([0, 0, 4]))[1] == 4


@pytest.mark.parametrize(
    ("call", "where", "index", "size", "name"),
    [
        ("gather(short, k)", "at indices[2]", 2, 2, "src"),
        ("gather(CountingArray(3), k)", "at indices[3]", 3, 3, "src"),
        ("scatter(x, tack.array([0, -1, 9]), out)", "at indices[1]", -1, 4, "out"),
        ("copy(short, out, 3)", "with n = 3", 2, 2, "src"),
        ("copy_with_offset(x, out, 2, 3)", "with n = 3", 4, 4, "dst"),
        ("copy_with_offset(x, out, -1, 2)", "with n = 2", -1, 4, "dst"),
        ("fill_value(out, 0, 5)", "with n = 5", 4, 4, "dst"),
    ],
)
def test_indices_are_checked(device, call, where, index, size, name):
    message = f"{where}, index {index} is outside [0, {size}), the elements of {name}"
    check_refusal(call, IndexError, f"^{re.escape(message)}$")


def test_the_last_element_is_allowed(device):
    out = tack.zeros(4)
    copy_with_offset(algorithms.gather(tack.array([1.0, 2.0]), tack.array([1, 0, 9]), 2), out, 2, 2)
    assert out.numpy().tolist() == [0, 0, 2, 1]


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("inclusive_scan(x, fixed, 4)", "output_array"),
        ("copy(x, tack.arrays.Strided(fixed, 1), 4)", "dst"),
        ("fill_value(fixed, 0, 4)", "dst"),
        ("scatter(x, k, fixed)", "out"),
        ("segment_reduce(x, k, out=fixed)", "out"),
        ("segment_scan(x, k, out=fixed)", "out"),
        ("segment_broadcast(x, k, 4, fixed)", "out"),
    ],
)
def test_a_read_only_output(call, name):
    host = np.full(4, 7, np.float32)
    with tack.device("cpu"):
        fixed = tack.array_from_ptr(host, host.shape, tack.f32, writable=False)
        check_refusal(call, ValueError, f"^{name} is read-only", fixed=fixed)
    assert (host == 7).all()


@pytest.mark.skipif(DEVICE == "cpu", reason="needs two memories")
def test_arrays_on_two_devices(device):
    far = tack.arange(4, device="cpu")
    for call in (
        "dot(x, far)",
        "inclusive_scan(far, out, 4)",
        "sort_by_key(k, far)",
        "scatter(x, far, out)",
        "segment_reduce(x, far, out=out)",
        "copy(far, out, 4)",
    ):
        check_refusal(call, ValueError, "different devices", far=far)
    assert str(algorithms.argsort(far).device) == str(algorithms.histogram(far)[0].device) == "cpu"
