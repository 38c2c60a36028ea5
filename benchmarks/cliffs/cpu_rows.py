"""Loops along the rows of a matrix on the CPU, against NumPy and the same loops in Numba."""

import importlib
import math
from functools import partial

import numpy as np

from benchmarks.cliffs import Prepared, Row

_MATRIX = 4000, 4000


def times_vector(matrix, vector, out):
    for row in range(matrix.shape[0]):
        dot = 0.0
        for column in range(matrix.shape[1]):
            dot += matrix[row, column] * vector[column]
        out[row] = dot


def row_sums(matrix, out):
    for row in range(matrix.shape[0]):
        total = 0.0
        for column in range(matrix.shape[1]):
            total += matrix[row, column]
        out[row] = total


def generated_times_vector(matrix, vector, out):
    for row in range(len(matrix)):
        out[row] = sum(matrix[row, k] * vector[k] for k in range(matrix.shape[1]))


def generated_row_sums(matrix, out):
    for row in range(len(matrix)):
        out[row] = sum(matrix[row, k] for k in range(matrix.shape[1]))


def generated_softmax(matrix, out):
    for row in range(len(matrix)):
        top = max(matrix[row, k] for k in range(matrix.shape[1]))
        total = sum(math.exp(matrix[row, k] - top) for k in range(matrix.shape[1]))
        for k in range(matrix.shape[1]):
            out[row, k] = math.exp(matrix[row, k] - top) / total


def sums_of_exponentials(matrix, out):
    for row in range(matrix.shape[0]):
        total = 0.0
        for column in range(matrix.shape[1]):
            total += math.exp(matrix[row, column])
        out[row] = total


def lower_factor(matrix, factor):
    for _ in range(1):
        for row in range(matrix.shape[0]):
            for column in range(row + 1):
                entry = matrix[row, column]
                for k in range(column):
                    entry -= factor[row, k] * factor[column, k]
                if column < row:
                    factor[row, column] = entry / factor[column, column]
                else:
                    factor[row, column] = math.sqrt(entry)


def cut_edges(levels, cuts):
    """For each row of a flat image: the edges to the right and downwards that cross one half."""
    height, width = cuts.shape[0], levels.shape[0] // cuts.shape[0]
    for y in range(height):
        found = 0
        for x in range(width):
            at = y * width + x
            if x + 1 < width:
                found += (levels[at] < 0.5) != (levels[at + 1] < 0.5)
            if y + 1 < height:
                found += (levels[at] < 0.5) != (levels[at + width] < 0.5)
        cuts[y] = found


def _random(shape, dtype):
    return np.random.default_rng(0).random(shape, dtype)


def _with_vector(dtype, shape=_MATRIX):
    return _random(shape, dtype), _random(shape[1], dtype), np.zeros(shape[0], dtype)


def _with_sums(dtype, shape=_MATRIX):
    return _random(shape, dtype), np.zeros(shape[0], dtype)


def _with_matrix(dtype):
    return _random(_MATRIX, dtype), np.zeros(_MATRIX, dtype)


def _positive_definite(size=400):
    return _random((size, size), np.float64) + size * np.eye(size), np.zeros((size, size))


def _image(height=25_000, width=160):
    return _random(height * width, np.float32), np.zeros(height, np.int32)


def _numpy_softmax(matrix, out):
    np.exp(np.subtract(matrix, matrix.max(axis=1, keepdims=True), out=out), out=out)
    out /= out.sum(axis=1, keepdims=True)


def _numpy_sums(matrix, out):
    matrix.sum(axis=1, out=out)


def _called(function, inputs):
    arguments = inputs()
    return Prepared(partial(function, *arguments), lambda: arguments[-1])


def _compiled(package, decorator, function, inputs):
    return _called(getattr(importlib.import_module(package), decorator)(function), inputs)


def _in_quadrants(function, inputs):
    qd = importlib.import_module("quadrants")
    qd.init(arch=qd.cpu, default_fp=qd.f64 if inputs()[0].dtype == np.float64 else qd.f32)
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    function.__annotations__ = dict.fromkeys(names, qd.types.ndarray())
    return _called(qd.kernel(function), inputs)._replace(synchronize=qd.sync)


def _row(label, least_speed, function, inputs, numpy=None, *, has_quadrants=False):
    """Without a function of NumPy's, the peer is Numba, and both have one thread."""
    peers = {"numba": partial(_compiled, "numba", "njit", function, inputs)}
    if numpy is not None:
        peers = {"numpy": partial(_called, numpy, inputs)}
    if has_quadrants:
        peers["quadrants"] = partial(_in_quadrants, function, inputs)
    ours = partial(_compiled, "tack", "kernel", function, inputs)
    return Row(label, "cpu", least_speed, ours, peers, has_one_thread=numpy is None)


def _against_numpy(name, dtype):
    vector, sums = partial(_with_vector, dtype), partial(_with_sums, dtype)
    matrix, plain = partial(_with_matrix, dtype), partial(_row, has_quadrants=True)
    return [
        plain(f"a @ x, {name}", 0.5, times_vector, vector, np.matmul),
        plain(f"row sums, {name}", 0.5, row_sums, sums, _numpy_sums),
        _row(f"a @ x by sum(), {name}", 0.9, generated_times_vector, vector, np.matmul),
        _row(f"row sums by sum(), {name}", 0.9, generated_row_sums, sums, _numpy_sums),
        _row(f"softmax by sum(), {name}", 0.9, generated_softmax, matrix, _numpy_softmax),
    ]


ROWS = [
    *_against_numpy("f32", np.float32),
    *_against_numpy("f64", np.float64),
    _row("a @ x, one thread", 0.9, times_vector, partial(_with_vector, np.float64, (2000, 2500))),
    _row("Cholesky", 0.9, lower_factor, _positive_definite),
    _row("4 rows of exp", 0.9, sums_of_exponentials, partial(_with_sums, np.float64, (4, 10**6))),
    _row("cut edges by rows", 0.9, cut_edges, _image),
]
