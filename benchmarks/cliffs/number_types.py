"""Streaming over arrays of f16, bf16 and c64, which Tack converts and multiplies in plain code."""

from functools import partial
from importlib import import_module

import numpy as np

import tack
from benchmarks.cliffs import Prepared, Row

_COUNT = 2**22


def _values(kind):
    numbers = np.random.default_rng(0).integers(-8, 9, (2, _COUNT)).astype(np.float32)
    return numbers + 1j * numbers[::-1] if kind == "c64" else numbers


def multiply(x, y, out):
    for i in range(len(out)):
        out[i] = x[i] * y[i]


def with_tack(kind):
    kernel, (x, y) = tack.kernel(multiply), (tack.array(v, vars(tack)[kind]) for v in _values(kind))
    out = tack.empty_like(x)
    return Prepared(lambda: kernel(x, y, out), lambda: out.astype(tack.c64).numpy().real, tack.sync)


def with_torch(kind):
    torch = import_module("torch")
    dtype = {"f16": torch.float16, "bf16": torch.bfloat16, "c64": torch.complex64}[kind]
    x, y = (torch.from_numpy(each).to(dtype) for each in _values(kind))
    out = torch.empty_like(x)
    return Prepared(lambda: torch.mul(x, y, out=out), lambda: out.to(torch.complex64).real.numpy())


def _row(kind, least_speed):
    peers = {"torch": partial(with_torch, kind)}
    return Row(f"Products of {kind}", "cpu", least_speed, partial(with_tack, kind), peers)


# PyTorch converts f16 with the processor's own instructions.
ROWS = [_row("f16", 0.25), _row("bf16", 0.7), _row("c64", 0.7)]
