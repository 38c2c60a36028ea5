"""Each mesh job agrees with VTK on a small input. Nothing here asserts a time."""

import importlib

import pytest
from support.engines import DEVICE

from benchmarks import __main__ as command
from benchmarks.suites import mesh_jobs

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="the suite runs on the CPU")


@pytest.mark.parametrize("topic", mesh_jobs.TOPICS)
def test_every_job_is_checked_and_gets_its_verdict(monkeypatch, capsys, topic):
    monkeypatch.setattr(mesh_jobs, "SHARE", 0.01)
    monkeypatch.setattr(mesh_jobs, "usable_cores", lambda: 1)  # VTK's setting outlasts the test.
    arguments = ["--suite", "mesh-jobs", "--topic", topic, "--device", "cpu", "--rounds", "1"]
    assert command.main(arguments) == 0
    lines = [line for line in capsys.readouterr().out.splitlines() if "target" in line]
    jobs = importlib.import_module(f"benchmarks.mesh_jobs.{topic}").JOBS
    assert len(lines) == len(jobs) > 0
