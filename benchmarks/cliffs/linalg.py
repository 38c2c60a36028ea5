"""A batch of 3x3 SVDs, as a step of the material point method takes one for each particle."""

from importlib import import_module

import numpy as np

import tack
from benchmarks.cliffs import Prepared, Row

_COUNT = 2**18


def _matrices():
    return np.random.default_rng(0).standard_normal((_COUNT, 3, 3), np.float32)


def decompose(a, u, s, v):
    for i in range(len(a)):
        u[i], s[i], v[i] = tack.linalg.svd(a[i])


def _product(u, s, v):
    """The factors' signs are free, so the contenders are compared by what they multiply to."""
    return u @ s @ v.transpose(0, 2, 1)


def tack_svd():
    kernel, a = tack.kernel(decompose), tack.array(_matrices(), tack.mat3)
    u, s, v = (tack.zeros(_COUNT, dtype) for dtype in (tack.mat3, tack.vec3, tack.mat3))
    return Prepared(
        lambda: kernel(a, u, s, v),
        lambda: _product(u.numpy(), s.numpy()[:, None] * np.eye(3, dtype=np.float32), v.numpy()),
        tack.sync,
    )


def taichi_svd():
    ti = import_module("taichi")
    ti.init(arch=ti.cpu, log_level=ti.ERROR)
    a, u, s, v = (ti.Matrix.field(3, 3, ti.f32, _COUNT) for _ in range(4))
    a.from_numpy(_matrices())

    @ti.kernel
    def call():
        for i in a:
            u[i], s[i], v[i] = ti.svd(a[i])

    return Prepared(call, lambda: _product(u.to_numpy(), s.to_numpy(), v.to_numpy()), ti.sync)


# The tolerance is for Taichi's factors, which come from a fixed number of approximate rotations.
ROWS = [Row("3x3 SVDs", "cpu", 3, tack_svd, {"taichi": taichi_svd}, tolerance=2e-2)]
