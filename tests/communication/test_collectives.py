"""The collectives, in one process and under MPI."""

import json
import re

import pytest
from support import communication_checks
from support.communication_checks import BLOCKS, CHECKS, spread_blocks
from support.mpi import run_ranks

import tack.cache
from tack.backends.cpu.cores import usable_cores
from tack.communication import World

pytestmark = pytest.mark.xdist_group("mpi")  # Waiting ranks spin, so run one job at a time.


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_in_one_process_on_two_devices(check):
    check(spread_blocks(World(), (BLOCKS,)))


def run_checks(ranks, directory):
    """Each rank's report."""
    variables = {"TACK_CACHE_DIR": directory, "TACK_CPU_THREADS": ""}
    output = run_ranks(ranks, communication_checks.__file__, **variables)
    return json.loads(re.search("Passed: (.*)", output)[1])


@pytest.fixture(scope="module")
def bundled(tmp_path_factory):
    """A cache directory with nothing but the bundle that a run on one rank made."""
    directory = tmp_path_factory.mktemp("bundled")
    (report,) = run_checks(1, directory)
    assert report["ir_write"] > 0
    bundle, _ = tack.cache.pack(directory)
    for entry in bundle.parent.glob("*/*.tack"):
        entry.unlink()
    return directory


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_under_mpi_with_one_bundle_and_shared_cores(bundled, ranks):
    reports = run_checks(ranks, bundled)

    assert [each["opened"] for each in reports] == [["bundle.tack"]] + [[]] * (ranks - 1)
    assert all(each["ir_miss"] == each["variant_miss"] == 0 for each in reports)
    assert reports[-1]["ir_hit"] > 0
    assert sum(each["threads"] for each in reports) <= max(usable_cores(), ranks)
