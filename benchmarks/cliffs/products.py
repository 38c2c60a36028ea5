"""Matrix products, written as plain loops."""

import importlib
from functools import partial

import numpy as np

from benchmarks.cliffs import Prepared, Row


def product(a, b, c):
    for i in range(len(a)):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(len(b)):
                total += a[i, k] * b[k, j]
            c[i, j] = total


def product_with_transpose(a, b, c):
    for i in range(len(a)):
        for j in range(len(b)):
            total = 0.0
            for k in range(b.shape[1]):
                total += a[i, k] * b[j, k]
            c[i, j] = total


def sum_of_scaled_rows(a, b, c):
    for i in range(len(a)):
        for k in range(len(b)):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def _matrices(side, dtype):
    a, b = np.random.default_rng(0).random((2, side, side), dtype)
    return a, b, np.zeros_like(a)


def _tack(loops, side, dtype):
    tack = importlib.import_module("tack")
    a, b, c = map(tack.array, _matrices(side, dtype))
    return Prepared(partial(tack.kernel(loops), a, b, c), c.numpy, c.device.synchronize)


def _numpy(loops, side, dtype):
    a, b, c = _matrices(side, dtype)
    b = b.T if loops is product_with_transpose else b
    return Prepared(partial(np.matmul, a, b, out=c), lambda: c)


def _cupy(loops, side, dtype):
    """This is cuBLAS, without TF32 unless CUPY_TF32 is set."""
    cupy = importlib.import_module("cupy")
    a, b, c = map(cupy.asarray, _matrices(side, dtype))
    b = b.T if loops is product_with_transpose else b
    return Prepared(partial(cupy.matmul, a, b, out=c), c.get, cupy.cuda.runtime.deviceSynchronize)


def _numba(loops, side, dtype):
    a, b, c = _matrices(side, dtype)
    return Prepared(partial(importlib.import_module("numba").njit(loops), a, b, c), lambda: c)


def _quadrants(loops, side, dtype):
    qd = importlib.import_module("quadrants")
    real = qd.f32 if dtype is np.float32 else qd.f64
    qd.init(arch=qd.cpu, default_fp=real)
    matrix, is_transposed = qd.types.ndarray(real, 2), loops is product_with_transpose

    @qd.kernel
    def multiply(a: matrix, b: matrix, c: matrix):
        for i, j in c:
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * (b[j, k] if qd.static(is_transposed) else b[k, j])
            c[i, j] = total

    a, b, c = _matrices(side, dtype)
    return Prepared(partial(multiply, a, b, c), lambda: c, qd.sync)


def _row(label, device, least_speed, problem, *, has_one_thread=False, **peers):
    _, side, dtype = problem
    label = f"{label}, {side}² f{np.finfo(dtype).bits}"
    prepared = {package: partial(prepare, *problem) for package, prepare in peers.items()}
    ours = partial(_tack, *problem)
    return Row(label, device, least_speed, ours, prepared, has_one_thread=has_one_thread)


_PRODUCTS = {"a @ b": product, "a @ b.T": product_with_transpose}

ROWS = [
    *(
        _row(label, "cpu", 0.5, (loops, 1024, dtype), numpy=_numpy, quadrants=_quadrants)
        for dtype in (np.float32, np.float64)
        for label, loops in _PRODUCTS.items()
    ),
    _row(
        "by rows",
        "cpu",
        0.9,
        (sum_of_scaled_rows, 400, np.float64),
        has_one_thread=True,
        numba=_numba,
    ),
    *(
        _row(label, "cuda", 0.6, (loops, 4096, np.float32), cupy=_cupy)
        for label, loops in _PRODUCTS.items()
    ),
]
