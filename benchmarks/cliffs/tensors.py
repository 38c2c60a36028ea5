"""Small calls on PyTorch's tensors, and calls that return a number."""

from functools import partial

import numpy as np

from benchmarks.cliffs import Prepared, Row

_SMALL, _MEDIUM = 1024, 2**20


def _tensors(device, size):
    import torch

    x = torch.from_numpy(np.random.default_rng(0).random(size, np.float32)).to(device)
    return torch.zeros_like(x), x, torch.cuda.synchronize if device == "cuda" else lambda: None


def tack_call(device):
    import tack

    @tack.kernel
    def double(out, x):
        for i in range(len(out)):
            out[i] = 2 * x[i]

    out, x, synchronize = _tensors(device, _SMALL)
    return Prepared(lambda: double(out, x), lambda: out.cpu().numpy(), synchronize)


def torch_call(device):
    import torch

    out, x, synchronize = _tensors(device, _SMALL)
    return Prepared(lambda: torch.add(x, x, out=out), lambda: out.cpu().numpy(), synchronize)


def tack_number(_device, size):
    import tack

    @tack.kernel
    def total(x) -> float:
        result = 0.0
        for i in range(len(x)):
            result += x[i]
        return result

    x = tack.array(np.random.default_rng(0).random(size, np.float32))
    return Prepared(lambda: total(x), lambda: np.array(total(x)))


def torch_number(device, size):
    x = _tensors(device, size)[1]
    return Prepared(lambda: x.sum().item(), lambda: np.array(x.sum().item()))


def _row(label, device, least_speed, ours, theirs, *more):
    peers = {"torch": partial(theirs, device, *more)}
    return Row(label, device, least_speed, partial(ours, device, *more), peers)


# On the CPU, a call may take 3 µs, where PyTorch's own takes about 1.
ROWS = [
    _row("a call on two tensors", "cpu", 1 / 3, tack_call, torch_call),
    _row("a call on two tensors", "cuda", 1 / 1.5, tack_call, torch_call),
    _row("a returned sum of 1024", "cpu", 1 / 1.2, tack_number, torch_number, _SMALL),
    _row("a returned sum of 1024", "cuda", 1 / 1.2, tack_number, torch_number, _SMALL),
    _row("a returned sum of 2^20", "cuda", 1 / 1.2, tack_number, torch_number, _MEDIUM),
]
