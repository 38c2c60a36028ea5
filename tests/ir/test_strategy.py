"""A launch's decisions on the CPU are one value, and the verifier sees all the IR that it holds."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tack
from tack.backends.cpu import building
from tack.backends.cpu.backend import CpuBackend
from tack.ir import nodes as ir
from tack.ir.diagnostics import InternalError
from tack.ir.machine import Machine
from tack.ir.passes import partials
from tack.ir.passes.cpu import choice, loop_forms, strategy
from tack.ir.passes.rewriter import edited

AVX2 = Machine(256, has_masked_memory=False)


def clamped(a, n):
    for i in range(a.shape[1]):
        a[0, i] = a[1, min(i + n, a.shape[1] - 1)]


def shifted_rows(a, n):
    for i in range(len(a)):
        for j in range(a.shape[1] - 40):
            a[i, j] = a[i, j + n] + 1


def tally(a, n):
    for i in range(a.shape[1]):
        for j in range(n * n + 1):
            tack.atomic_add(a, (0, (i + j) & 3), 1)


def largest(a, n) -> int:
    top = 0
    for i in range(a.shape[1]):
        top = max(top, a[0, i] + n)
    return top


def without_a_definition(body):
    """The body without an operation that it uses: a stored one, which no analysis would miss."""
    statements = list(ir.walk(body))
    used = [node.value for node in statements if isinstance(node, ir.Store)]
    used += [value for node in statements for value in ir.operands_of(node)]
    lost = next(value for value in used if isinstance(value, ir.Op) and value in statements)
    return edited(body, lambda node: node is not lost)


def spoiled(result):
    if isinstance(result, (ir.Parallel, ir.Routine)):
        return replace(result, body=without_a_definition(result.body))
    if hasattr(result, "holds"):
        return result._replace(body=without_a_definition(result.body))
    return result and without_a_definition(result)


def inspected(function, policy):
    with tack.Device(CpuBackend(policy=policy, machine=AVX2)):
        return tack.inspect(tack.kernel(function), np.zeros((2, 90), np.int32), 1)


@pytest.mark.parametrize(
    ("function", "policy", "module", "maker", "blamed"),
    [
        (clamped, "simd", loop_forms, "speculate", "speculate"),
        (shifted_rows, "inner", choice, "guard_for", "choose_inner_loops"),
        (shifted_rows, "inner", choice, "as_parallel", "choose_inner_loops"),
        (tally, "scalar", strategy, "arithmetic_behind", "find_accumulators"),
        (largest, "scalar", partials, "_combiner", "making the routine"),
    ],
)
def test_a_fault_in_derived_code_is_caught_before_it_is_spelled(
    monkeypatch, function, policy, module, maker, blamed
):
    monkeypatch.setenv("TACK_CACHE", "off")
    assert inspected(function, policy)

    make = getattr(module, maker)
    monkeypatch.setattr(module, maker, lambda *a, **options: spoiled(make(*a, **options)))
    with pytest.raises(InternalError, match=f"after {blamed}.*an operand is out of scope"):
        inspected(function, policy)


@pytest.mark.parametrize(
    ("policy", "summary"), [("scalar", "scalar"), ("simd", "SIMD, 8"), ("inner", "SIMD in the")]
)
def test_the_emitter_obeys_whichever_strategy_it_is_given(policy, summary, monkeypatch):
    def overruled(launch, machine, *, is_disjoint):
        return strategy.strategy_for(launch, AVX2._replace(policy=policy), is_disjoint=is_disjoint)

    monkeypatch.setattr(building, "strategy_for", overruled)
    monkeypatch.setattr(building, "candidates_for", lambda *a, **k: [overruled(*a, **k)])
    kernel, expected = tack.kernel(shifted_rows), np.arange(900, dtype=np.int32).reshape(10, 90)
    actual = expected.copy()
    shifted_rows(expected, 40)
    with tack.Device(CpuBackend(machine=AVX2)):
        assert tack.inspect(kernel, actual, 40).startswith(f"; launch 0: {summary}")
        kernel(actual, 40)
    assert_array_equal(actual, expected)
