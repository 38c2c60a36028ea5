"""Kernels that were written for a GPU's workgroups, on the CPU."""

import numpy as np

import tack
from benchmarks.cliffs import Prepared, Row


@tack.kernel
def _normalize(x, out):
    for i in range(len(x)):
        out[i] = x[i] / tack.block_sum(x[i])


def _values():
    return np.random.default_rng(0).random(2**20, np.float32)


def _in_workgroups():
    x = tack.array(_values())
    out = tack.empty_like(x)
    return Prepared(lambda: _normalize(x, out), out.numpy)


def _in_numpy():
    x = _values().reshape(-1, 256)
    out = np.empty_like(x)
    return Prepared(lambda: np.divide(x, x.sum(1, keepdims=True), out), out.ravel)


ROWS = [Row("Dividing by block_sum, 2^20 f32", "cpu", 1.0, _in_workgroups, {"numpy": _in_numpy})]
