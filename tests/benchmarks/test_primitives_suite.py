"""The suite of primitives runs, and notices a wrong result. Nothing here asserts a time."""

import pytest

from benchmarks import __main__ as command
from benchmarks.contenders.primitives import NumPy
from benchmarks.suites import primitives

ARGUMENTS = ["--suite", "primitives", "--device", "cpu", "--rounds", "1"]


@pytest.fixture(autouse=True)
def _small_sizes(monkeypatch):
    monkeypatch.setattr(primitives, "SIZES", {"check": 1000, "cpu": 5000})


def test_every_primitive_is_checked_and_gets_its_verdicts(capsys):
    assert command.main(ARGUMENTS) == 0

    lines = capsys.readouterr().out.splitlines()
    for primitive in primitives.PRIMITIVES.values():
        assert sum(primitive.label in line and "target" in line for line in lines) == 3


def test_a_wrong_result_fails_the_run(monkeypatch, capsys):
    monkeypatch.setattr(NumPy, "sum", lambda self, x: float(x[1:].sum()))

    assert command.main(ARGUMENTS) == 1
    assert "FAILED: sum, Tack against NumPy" in capsys.readouterr().err
