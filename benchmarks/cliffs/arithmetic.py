"""Operators on whole arrays, and reductions along an axis, with the allocation of their results."""

from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.cliffs import Prepared, Row

_SIDE = 4096

# Each expression means the same to all three libraries.
_OPERATORS = {
    "a + b": lambda _, a, b: a + b,
    "a * 2.5": lambda _, a, b: a * 2.5,
    "a < b": lambda _, a, b: a < b,
    "sqrt(a)": lambda library, a, b: library.sqrt(a),
}
_BROADCASTS = {"a - row": lambda _, a, row: a - row}


def _reduction(name, axis, library, a, b):
    return getattr(a, "amax" if name == "max" and library.__name__ == "torch" else name)(axis)


def _operands(shapes):
    return [np.random.default_rng(k).random(each, np.float32) for k, each in enumerate(shapes)]


def _tack(expression, shapes):
    tack = import_module("tack")
    call = partial(expression, tack, *map(tack.array, _operands(shapes)))
    return Prepared(call, lambda: call().numpy().astype(np.float32), tack.sync)


def _numpy(expression, shapes):
    call = partial(expression, np, *_operands(shapes))
    return Prepared(call, lambda: call().astype(np.float32))


def _torch(expression, shapes):
    torch = import_module("torch")
    call = partial(expression, torch, *[torch.from_numpy(x).cuda() for x in _operands(shapes)])
    return Prepared(call, lambda: call().float().cpu().numpy(), torch.cuda.synchronize)


def _rows(label, expression, shapes, on_cpu, on_gpu=None):
    ours = partial(_tack, expression, shapes)
    # NumPy adds a column's terms one by one, and so loses digits on a long one.
    numpy = {"numpy": partial(_numpy, expression, shapes)}
    yield Row(label, "cpu", on_cpu, ours, numpy, tolerance=1e-3)
    if on_gpu:
        yield Row(label, "cuda", on_gpu, ours, {"torch": partial(_torch, expression, shapes)})


def _all_rows():
    for label, expression in _OPERATORS.items():
        yield from _rows(f"{label}, 16M", expression, [_SIDE**2] * 2, 1, 0.9)
        yield from _rows(f"{label}, 100", expression, [100] * 2, 0.1)
    for label, expression in _BROADCASTS.items():
        yield from _rows(f"{label}, {_SIDE}²", expression, [(_SIDE, _SIDE), _SIDE], 1, 0.9)
    for shape, names in (
        ((_SIDE, _SIDE), ("sum", "max", "argmax")),
        ((4, 2**22), ("sum", "max", "argmax")),
        ((2**22, 4), ("sum",)),
    ):
        for name in names:
            for axis in (0, 1):
                label = f"{name}(axis={axis}), {shape[0]}x{shape[1]}"
                yield from _rows(label, partial(_reduction, name, axis), [shape, 1], 1, 0.8)


ROWS = list(_all_rows())
