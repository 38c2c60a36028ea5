"""The same bits, however the pieces are spread over ranks and devices."""

import re

import numpy as np
import pytest
from support.communication_checks import second_device
from support.dataset import piece_checks
from support.dataset.pieces import assert_same, image, is_owned, unmarked
from support.engines import DEVICE
from support.mpi import run_ranks

import tack
import tack.dataset as td

pytestmark = pytest.mark.xdist_group("mpi")


def digests(shares):
    output = run_ranks(len(shares), piece_checks.__file__, *shares, TACK_CACHE="write")
    return re.findall("Digest: ([0-9a-f]{64})", output)


@pytest.fixture(scope="module")
def in_one_process():
    """This run also fills the disk cache, so that the ranks need not compile."""
    [digest] = digests([6])
    return digest


@pytest.mark.skipif(DEVICE != "cpu", reason="tests/communication sends this device's arrays")
@pytest.mark.parametrize("shares", [(2, 4), (0, 5, 1), (3, 0, 2, 1)])
def test_every_rank_gets_the_bits_of_one_process(in_one_process, shares):
    assert digests(shares) == [in_one_process] * len(shares)


def test_pieces_on_two_devices_give_the_wholes_answers(device):
    whole = image()
    for name in ("flow", "index", "linear"):
        del whole.fields[name]
    first, second = unmarked(td.split(whole, 2))
    found = td.ghost_cells([first, second.to_device(second_device())])
    assert [piece.device for piece in found] == [device, second_device()]
    for piece in found:
        wave = piece.fields["wave"].values
        tack.copyto(wave, np.where(is_owned(piece, "points"), wave.numpy(), np.nan))
    td.update_ghosts(found)
    for piece, expected in zip(found, td.split(whole, 2, 1), strict=True):
        assert_same(piece, expected)
    assert_same(td.merge_pieces(found), whole)
    surface = td.PartitionedDataSet(td.contour(piece, "wave", 0.1) for piece in found)
    is_above = whole.fields["wave"].values.numpy().reshape(6, 7, 8) >= 0.1
    assert td.statistics(surface, "wave").n == sum(
        np.diff(is_above, axis=k).sum() for k in range(3)
    )
