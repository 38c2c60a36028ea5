"""The collectives, in one process and under MPI."""

import communication_checks
import pytest
from communication_checks import BLOCKS, CHECKS, spread_blocks
from mpi_support import run_ranks

from tack.communication import World

pytestmark = pytest.mark.xdist_group("mpi")  # Waiting ranks spin, so run one job at a time.


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_in_one_process_on_two_devices(check):
    check(spread_blocks(World(), (BLOCKS,)))


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_under_mpi(ranks):
    output = run_ranks(ranks, communication_checks.__file__, TACK_CACHE="write")
    assert f"passed on {ranks} ranks" in output
