"""Many small launches as one graph, and large transfers between the host and a GPU."""

from importlib import import_module

import numpy as np

import tack
from benchmarks.cliffs import Prepared, Row

_LAUNCHES, _SMALL = 1000, 256
_LARGE = 2**26  # 256 MB of f32.


def bump(x):
    for i in range(len(x)):
        x[i] += 1


def tack_launches():
    kernel, x = tack.kernel(bump), tack.zeros(_SMALL, tack.i32)
    with tack.Graph() as graph:
        kernel(x)
    return Prepared(lambda: graph.launch(_LAUNCHES), x.numpy, tack.sync)


def torch_launches():
    torch = import_module("torch")
    x, graph = torch.zeros(_SMALL, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    x.add_(0)
    with torch.cuda.graph(graph):
        for _ in range(_LAUNCHES):
            x.add_(1)
    return Prepared(graph.replay, lambda: x.cpu().numpy(), torch.cuda.synchronize)


def numba_launches():
    compiled, x = import_module("numba").njit(bump), np.zeros(_SMALL, np.int32)

    def call():
        for _ in range(_LAUNCHES):
            compiled(x)

    return Prepared(call, lambda: x)


def _values():
    return np.random.default_rng(0).random(_LARGE, np.float32)


def _sample(values):
    return values[::4099].copy()


def tack_up():
    host, x = _values(), tack.empty(_LARGE)
    return Prepared(lambda: tack.copyto(x, host), lambda: _sample(x.numpy()), tack.sync)


def tack_down():
    x = tack.array(_values())
    return Prepared(x.numpy, lambda: _sample(x.numpy()))


def _pinned():
    torch = import_module("torch")
    host = torch.from_numpy(_values()).pin_memory()
    return host, host.cuda(), torch.cuda.synchronize


def pinned_up():
    host, x, synchronize = _pinned()
    return Prepared(lambda: x.copy_(host), lambda: _sample(x.cpu().numpy()), synchronize)


def pinned_down():
    host, x, synchronize = _pinned()
    return Prepared(lambda: host.copy_(x), lambda: _sample(host.numpy()), synchronize)


ROWS = [
    Row(
        "1000 small launches in a graph", "cuda", 1 / 1.3, tack_launches, {"torch": torch_launches}
    ),
    Row("1000 small launches in a graph", "cpu", 1.0, tack_launches, {"numba": numba_launches}),
    Row("256 MB up, over pinned memory", "cuda", 6 / 12, tack_up, {"torch": pinned_up}),
    Row("256 MB down, over pinned memory", "cuda", 5 / 25, tack_down, {"torch": pinned_down}),
]
