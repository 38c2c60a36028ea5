"""The verifier sees a thread's code after each pass, and so before any of it becomes text."""

from dataclasses import replace

import numpy as np
import pytest
from support.devices.threads import planned

import tack
from tack.codegen.c import emitter
from tack.codegen.c.cuda import CUDA
from tack.codegen.c.metal import METAL
from tack.ir import nodes as ir, passes
from tack.ir.diagnostics import InternalError
from tack.ir.passes.gpu.threads import accesses, layouts, reductions, restructuring

STRAY = ir.Index(tack.i32, "stray")  # No loop defines it.


def double_and_total(x, out, ids) -> tack.i64:
    for i in range(len(x) // 4):
        for k in range(4):
            out[4 * i + k] = 2 * x[4 * i + k]
    total = tack.i64(0)
    for i in range(len(ids)):
        total += ids[i] + 10**7
    return total


def program():
    x = np.zeros(36, np.float32)
    return planned(tack.kernel(double_and_total), x, x.copy(), np.zeros(9, np.int32))


@pytest.mark.parametrize(
    ("dialect", "module", "name", "faulty", "culprit"),
    [
        (CUDA, layouts, "divided", lambda *_: [STRAY], "as_threads"),
        (CUDA, reductions, "combined", lambda *_: STRAY, "fold_in_workgroups"),
        (
            CUDA,
            accesses,
            "hidden_widening",
            lambda builder, operand, type: operand,
            "tune_accesses",
        ),
        (CUDA, accesses.Record, "position", lambda *_: 4, "tune_accesses"),
        (METAL, restructuring, "exits_to_breaks", lambda body: body + body, "restructure"),
    ],
    ids=["layout", "reduction tree", "widening", "record", "jumps"],
)
def test_a_planted_fault_is_caught_before_any_text_is_made(
    monkeypatch, dialect, module, name, faulty, culprit
):
    sound = program()
    assert emitter.emit_source(sound, dialect, is_disjoint=True)
    monkeypatch.setattr(module, name, faulty)
    monkeypatch.setattr(emitter, "_Emitter", lambda *_: pytest.fail("the fault was spelled"))
    with pytest.raises(InternalError, match=f"after {culprit},"):
        emitter.emit_source(sound, dialect, is_disjoint=True)


def test_a_fault_in_the_choice_of_tiling_is_caught(monkeypatch):
    monkeypatch.setattr(passes, "tile", lambda launch: replace(launch, setup=()))
    with pytest.raises(InternalError, match="after tile,"):
        program()
