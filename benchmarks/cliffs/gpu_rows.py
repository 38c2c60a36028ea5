"""Loops along the rows of a matrix on a GPU, written plainly and with generators."""

import importlib
from functools import partial
from math import exp, inf

import numpy as np

from benchmarks.cliffs import Prepared, Row


def row_sums(a, x, out):
    for i in range(len(a)):
        total = 0.0
        for j in range(a.shape[1]):
            total += a[i, j]
        out[i] = total


def row_sums_by_generator(a, x, out):
    for i in range(len(a)):
        out[i] = sum(a[i, j] for j in range(a.shape[1]))


def softmax(a, x, out):
    for i in range(len(a)):
        highest, total = -inf, 0.0
        for j in range(a.shape[1]):
            highest = max(highest, a[i, j])
        for j in range(a.shape[1]):
            total += exp(a[i, j] - highest)
        for j in range(a.shape[1]):
            out[i, j] = exp(a[i, j] - highest) / total


def softmax_by_generator(a, x, out):
    for i in range(len(a)):
        highest = max(a[i, j] for j in range(a.shape[1]))
        total = sum(exp(a[i, j] - highest) for j in range(a.shape[1]))
        for j in range(a.shape[1]):
            out[i, j] = exp(a[i, j] - highest) / total


def times_vector(a, x, out):
    for i in range(len(a)):
        total = 0.0
        for j in range(a.shape[1]):
            total += a[i, j] * x[j]
        out[i] = total


def times_vector_by_generator(a, x, out):
    for i in range(len(a)):
        out[i] = sum(a[i, j] * x[j] for j in range(a.shape[1]))


def _inputs(shape):
    rng = np.random.default_rng(0)
    return rng.random(shape, np.float32), rng.random(shape[1], np.float32)


def _tack(loops, shape, rank):
    tack = importlib.import_module("tack")
    out = tack.zeros(shape[:rank])
    call = partial(tack.kernel(loops), *map(tack.array, _inputs(shape)), out)
    return Prepared(call, out.numpy, out.device.synchronize)


def _torch(operation, shape):
    torch = importlib.import_module("torch")
    call = partial(operation, *(torch.from_numpy(each).cuda() for each in _inputs(shape)))
    return Prepared(call, lambda: call().cpu().numpy(), torch.cuda.synchronize)


def _rows(name, shape, rank, operation, plain, by_generator):
    label, peers = f"{name}, {shape[0]} x {shape[1]}", {"torch": partial(_torch, operation, shape)}
    return [
        Row(label, "cuda", 0.7, partial(_tack, plain, shape, rank), peers),
        Row(f"{label}, generators", "cuda", 0.9, partial(_tack, by_generator, shape, rank), peers),
    ]


ROWS = [
    *_rows("row sums", (16384, 4096), 1, lambda a, x: a.sum(1), row_sums, row_sums_by_generator),
    *_rows("softmax", (16384, 4096), 2, lambda a, x: a.softmax(1), softmax, softmax_by_generator),
    *_rows("a @ x", (8192, 8192), 1, lambda a, x: a @ x, times_vector, times_vector_by_generator),
]
