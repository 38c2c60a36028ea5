"""The heat solver, the manual's example and the benchmark."""

import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_array_equal
from support.engines import DEVICE
from support.mpi import need_mpi, run_ranks

from benchmarks import __main__ as command, mpi
from benchmarks.suites import exchange
from benchmarks.worker import WorkerError
from examples import distributed_heat as heat
from tack.communication import Blocks

pytestmark = pytest.mark.xdist_group("mpi")


def assembled(solver):
    whole = np.full(solver.shape, np.nan, np.float32)
    for gid, u in solver.u.items():
        whole[tuple(map(slice, *solver.box(gid)))] = u.numpy()[1:-1, 1:-1, 1:-1]
    return whole


@pytest.mark.parametrize("count", [1, 5, 12])
def test_the_solver_has_numpys_bits_on_any_number_of_blocks(device, count):
    shape = (11, 14, 97)  # Long enough for 12 blocks to cut every axis.
    solver, single = (heat.Solver(Blocks([device] * n), shape) for n in (count, 1))
    expected = assembled(single)
    assert 0 < expected.mean() < 0.5
    for _ in range(6):
        solver.step()
        u, inner = np.pad(expected, 1), slice(1, -1)
        around = u[:-2, inner, inner] + u[2:, inner, inner]
        around = around + u[inner, :-2, inner] + u[inner, 2:, inner]
        expected = (2 * expected + around + u[inner, inner, :-2] + u[inner, inner, 2:]) / 8
    assert_array_equal(assembled(solver), expected, strict=True)
    assert solver.digest() != single.digest()


@pytest.mark.skipif(DEVICE == "opencl", reason="each rank builds every kernel, which takes minutes")
def test_four_ranks_print_what_one_block_gives(tmp_path):
    def results(ranks, *options):
        options = ["--size", 29, "--steps", 9, "--device", DEVICE, *options]
        options += ["--output", tmp_path / f"{ranks}.png"]
        output = run_ranks(ranks, heat.__file__, *options, TACK_CACHE="write")
        return re.search(r"Digest.*\n.* [1-9][0-9,]* triangles.*", output)[0]

    assert results(1) == results(4, "--blocks", 6)
    one, six = ((imread(tmp_path / f"{ranks}.png")[..., :3] < 1).any(axis=2) for ranks in (1, 4))
    assert one.mean() > 0.2 and (one != six).mean() < 0.001


def test_the_manuals_example(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "mpi.md").read_text(encoding="utf-8")
    (tmp_path / "ring.py").write_text(page.split("```python\n")[1].split("```")[0])
    assert run_ranks(2, tmp_path / "ring.py").count("[3, 0, 1, 2]") == 2


@pytest.mark.parametrize("where", ["# Early.", "# Late."])
def test_a_rank_that_raises_ends_the_job_under_plain_python(tmp_path, where):
    need_mpi()
    program = (
        "import sys\nfrom mpi4py import MPI\nfrom tack.communication import Blocks, World\n"
        "# Early.\n"
        "sys.excepthook = lambda *given: sys.__excepthook__(*given)\n"
        "blocks = Blocks(['cpu'], World(MPI.COMM_WORLD))\n"
        "# Late.\n"
        "blocks.all_gather(dict.fromkeys(blocks.local))\n"
    )
    (tmp_path / "fails.py").write_text(program.replace(where, "1 / MPI.COMM_WORLD.rank"))
    # The runner starts `python -m mpi4py`, which ends the job itself, so each rank starts over.
    plain = "import os, sys; os.execv(sys.executable, [sys.executable, sys.argv[1]])"
    with pytest.raises(WorkerError, match=r"(?s)ended with status.*ZeroDivisionError"):
        mpi.run(2, "-c", plain, tmp_path / "fails.py", seconds=60)


@pytest.mark.skipif(DEVICE != "cpu", reason="the suite runs on the CPU")
def test_the_benchmark_checks_its_results_and_prints_its_tables(monkeypatch, capsys):
    need_mpi()
    monkeypatch.setenv("TACK_CACHE", "write")
    monkeypatch.setattr(exchange, "GHOST_CASES", [(5, 3), (40, 1)])
    monkeypatch.setattr(exchange, "SOLVER_SIDES", [6])
    monkeypatch.setattr(exchange, "BLOCK_GRIDS", [(2, 2, 3)])
    options = ["--suite", "exchange", "--device", "cpu", "--rounds", "1", "--ranks", "2"]
    assert command.main(options) == 0
    printed = capsys.readouterr().out
    assert printed.count("target") == 3 and "at once" in printed and "sort_by_key" in printed
