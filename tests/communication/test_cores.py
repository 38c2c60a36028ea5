"""Ranks on one node share its cores. test_collectives.py sees that under a real launcher."""

import os

import pytest

from tack.backends.cpu.cores import usable_cores

LAUNCHER = 4242
SLURM = {"SLURM_STEP_TASKS_PER_NODE": "4(x2),2", "SLURM_CPUS_ON_NODE": "16"}


@pytest.mark.parametrize(
    ("variables", "own", "launchers", "quota", "threads"),
    [
        ({}, 16, 64, "max", 16),
        ({"MPI_LOCALNRANKS": "4"}, 16, 16, "max", 4),
        ({"MPI_LOCALNRANKS": "3"}, 16, 16, "max", 5),
        ({"MPI_LOCALNRANKS": "32"}, 16, 16, "max", 1),
        ({"MPI_LOCALNRANKS": "4"}, 16, 16, "800000", 2),
        ({"MPI_LOCALNRANKS": "many"}, 16, 16, "max", 16),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}, 1, 16, "max", 1),  # Bound to a core.
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 4, 16, "max", 4),  # To its share.
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 8, 16, "max", 4),  # To a socket, with another.
        (SLURM | {"SLURM_NODEID": "1"}, 16, 1, "max", 4),
        (SLURM | {"SLURM_NODEID": "2"}, 16, 1, "max", 8),
        (SLURM | {"MPI_LOCALNRANKS": "8"}, 16, 16, "max", 2),
    ],
)
def test_a_ranks_threads(tmp_path, monkeypatch, variables, own, launchers, quota, threads):
    for name, text in {
        "proc/self/cgroup": "0::/",
        "sys/fs/cgroup/cpu.max": f"{quota} 100000",
        f"proc/{os.getpgrp()}/stat": f"7 (a (b) c) S {LAUNCHER} 7 7",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    masks = {0: set(range(own)), LAUNCHER: set(range(launchers))}
    with monkeypatch.context() as patch:
        patch.setattr(os, "sched_getaffinity", masks.get, raising=False)
        patch.setattr(os, "environ", variables)
        assert usable_cores(tmp_path) == threads
