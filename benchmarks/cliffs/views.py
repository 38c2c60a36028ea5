"""Kernels on strided views: a small call, and passes over parts of a grid, against NumPy."""

from functools import partial

import numpy as np

from benchmarks.cliffs import Prepared, Row

_VIEWS = {
    "inside a grid": ((2050, 2050), np.s_[1:-1, 1:-1]),
    "every other column": ((2048, 2048), np.s_[:, ::2]),
    "reversed rows": ((2048, 2048), np.s_[:, ::-1]),
    "a small call": ((16, 32), np.s_[::2, ::2]),
}


def _arrays(label):
    shape, index = _VIEWS[label]
    values = np.random.default_rng(0).random(shape, np.float32)
    return values, np.zeros_like(values), index


def tack_pass(label, kind):
    import tack

    @tack.kernel
    def double(source, target):
        for i, j in tack.ndindex(target.shape):
            target[i, j] = source[i, j] + source[i, j]

    *arrays, index = _arrays(label)
    source, target = ((tack.array(each) if kind == "tack" else each)[index] for each in arrays)
    return Prepared(lambda: double(source, target), lambda: np.array(target))


def numpy_pass(label):
    *arrays, index = _arrays(label)
    source, target = (each[index] for each in arrays)
    return Prepared(lambda: np.add(source, source, out=target), target.copy)


def _row(label, kind):
    ours, peers = partial(tack_pass, label, kind), {"numpy": partial(numpy_pass, label)}
    return Row(f"{label}, as a view of {kind}'s", "cpu", 0.9, ours, peers, has_one_thread=True)


ROWS = [*(_row(label, "tack") for label in _VIEWS), _row("a small call", "numpy")]
