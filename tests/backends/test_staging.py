"""Large transfers, which go in pieces through pinned memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.engines import DEVICE

import tack
from tack.backends.gpu import staging
from tack.backends.gpu.staging import CHUNK_BYTES, LEAST_BYTES, MOST_THREADS, Stager


def noise(nbytes, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(nbytes), np.uint8)


class Link:
    """A device's memory and a driver, in NumPy, with chunks so small that there are many."""

    def __init__(self, nbytes, most_pinned=MOST_THREADS):
        self.memory, self.pinned, self._most_pinned = np.zeros(nbytes, np.uint8), [], most_pinned
        self.stager = Stager(self._allocate, lambda address: False)

    def _allocate(self, nbytes):
        if len(self.pinned) >= self._most_pinned:
            raise MemoryError
        self.pinned.append(block := np.empty(nbytes, np.uint8))
        return block.ctypes.data

    def send(self, data, start):
        self.memory[start : start + data.size] = data

    def fetch(self, data, start):
        data[:] = self.memory[start : start + data.size]


@pytest.fixture
def _small_chunks(monkeypatch):
    monkeypatch.setattr(staging, "CHUNK_BYTES", 256)


@pytest.mark.usefixtures("_small_chunks")
@pytest.mark.parametrize("most_pinned", [0, 1, 99])
@pytest.mark.parametrize("nbytes", [1, 256, 257, 10_001])
def test_each_byte_arrives_and_little_is_pinned(nbytes, most_pinned):
    link = Link(nbytes, most_pinned)
    for shift in range(0, 300, 23):
        values, back = noise(nbytes + shift, shift)[shift:], np.zeros(nbytes + 2, np.uint8)
        link.stager.upload(values, link.send)
        assert (link.memory == values).all()
        link.stager.download(back[1:-1], link.fetch)
        assert back.tolist() == [0, *values, 0]
    assert len(link.pinned) <= MOST_THREADS


@pytest.mark.usefixtures("_small_chunks")
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failure_on_any_thread_reaches_the_caller(error):
    def send(data, start):
        if start > 5000:
            raise error

    link, values = Link(10_000), noise(10_000)
    with pytest.raises(error):
        link.stager.upload(values, send)
    link.stager.upload(values, link.send)
    assert (link.memory == values).all()


@tack.kernel
def invert(x):
    for i in range(len(x)):
        x[i] = ~x[i]


@pytest.mark.skipif(not DEVICE.startswith(("cuda", "hip")), reason="needs CUDA or HIP")
def test_large_transfers_keep_their_place_in_the_queue_on_several_threads():
    def round_trip(seed):
        values = noise(LEAST_BYTES + seed * (CHUNK_BYTES + 8), seed).view(np.int64)
        host, x = values.copy(), tack.ones(values.size, tack.i64, device=DEVICE)
        tack.copyto(x, host)
        host[:] = 0
        invert(x)
        return (x.numpy() == ~values).all()

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(round_trip, range(3)))
