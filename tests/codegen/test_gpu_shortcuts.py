"""Loops that take the shortcut of `exp` give the bits of the interpreter, which never does."""

import numpy as np
import pytest
from support.devices.threads import planned, threads_device
from support.elementary import assert_same_bits
from support.engines import engine_device

import tack
from tack.codegen.c.cuda import CUDA
from tack.codegen.c.emitter import toolchain_of
from tack.ir import nodes as ir
from tack.ir.passes.gpu.threads import lower_to_threads


@tack.kernel
def recur(a, b):
    for i in range(len(a)):
        x, total = a[i], 0.0
        for k in range(i, len(b)):
            y = tack.exp(b[k] - x)
            x, total = min(y, 2.0), total + y
        a[i] = total


@tack.kernel
def last_only(a, b):
    for i in range(len(a)):
        y = 0.0
        for k in range(len(b)):
            y = tack.exp(a[i] + b[k])
        a[i] = y


def has_shortcut(kernel):
    program = planned(kernel, *[np.zeros(999, np.float32)] * 2)
    bodies = lower_to_threads(program, toolchain_of(CUDA), is_disjoint=True)
    return any(isinstance(n, ir.Intrinsic) and n.op == "anywhere" for n in ir.walk(sum(bodies, ())))


def compare(kernel, a, b):
    results = []
    for device in (threads_device(), engine_device("interpreter")):
        with device:
            kernel(out := tack.array(a), tack.array(b))
            results.append(out.numpy())
    assert_same_bits(*results, a)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_argument_may_leave_the_range_in_any_round(dtype):
    assert has_shortcut(recur)
    edge = np.log(np.finfo(dtype).max)
    for round, far in [(0, 0), (3, -edge - 9), (47, -3 * edge), (48, np.nan), (100, edge + 3)]:
        b = np.sin(np.arange(101)).astype(dtype)
        b[round] = far
        compare(recur, np.linspace(0, 1, 7, dtype=dtype), b)


def test_the_shortcut_ends_before_the_results_stop_being_normal():
    assert has_shortcut(last_only)
    a = np.array([86.99, 87, 88.7, 88.8, -86.99, -87.3, -87.4, -88.5, -np.inf], np.float32)
    for each in a[:, None]:
        compare(last_only, each, np.zeros(96, np.float32))


def test_no_address_comes_from_a_result_that_may_be_wrong():
    @tack.kernel(check_bounds=False)
    def chase(a, b):
        for i in range(len(a)):
            x = a[i]
            for _ in range(len(b)):
                x = b[int(tack.exp(-x))]
            a[i] = x

    assert not has_shortcut(chase)
