"""Which of a GPU's memory a GPU-aware MPI is given."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.engines import DEVICE

import tack
from tack.communication import wire

pytestmark = pytest.mark.skipif(
    not DEVICE.startswith(("cuda", "hip", "level_zero")), reason="needs a GPU that has addresses"
)


def address(array):
    return array._buffers[0].address


def test_tacks_own_memory_goes_as_it_is_and_its_launches_still_queue(device, monkeypatch):
    monkeypatch.setattr(wire, "PIECE_BYTES", 24)
    array = tack.arange(10)
    pieces = [tack.from_dlpack(each) for each in wire.port_of(array, gpu_aware=True).pieces()]
    places = [(address(each) - address(array), each.nbytes) for each in pieces]
    assert places == [(0, 24), (24, 16)]
    assert not array._buffers[0].is_shared


def test_another_allocators_memory_goes_as_a_copy(device):
    owner = tack.arange(10)
    port = wire.port_of(tack.array_from_ptr(address(owner), 10, tack.i32), gpu_aware=True)
    port.flush()
    (piece,) = port.pieces()
    assert address(piece) != address(owner)
    assert_array_equal(piece.numpy().view(np.int32), np.arange(10))
