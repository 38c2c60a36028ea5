"""The scripts that make the coefficients and measure the errors."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest

SCRIPTS = Path(__file__).parents[3] / "scripts"


@pytest.fixture(scope="module")
def sweep():
    return runpy.run_path(str(SCRIPTS / "sweep_accuracy.py"))


def test_the_coefficients_are_what_their_script_writes():
    """The other f64 polynomials come from the same code, and take seconds."""
    script = runpy.run_path(str(SCRIPTS / "make_coefficients.py"))
    start = "\n".join(
        itertools.takewhile(lambda text: "EXP2_F64" not in text, script["sections"]())
    )
    assert "EXP_F64" in start
    assert script["TARGET"].read_text(encoding="utf-8")[: len(start)] == start


def test_the_sweep_sees_each_kind_of_error(sweep):
    cases = [
        (1 + 3 * 2**-23, 1, 3),
        (1, 1 - 2**-24, 1),
        (2**-149, 2**-147, 3),
        (np.inf, 1e39, 0),
        (np.nan, np.nan, 0),
        (np.inf, 1, np.inf),
        (np.nan, 1, np.inf),
        (1, np.nan, np.inf),
        (0.0, -0.0, np.inf),
    ]
    got, exact, expected = np.array(cases).T
    with np.errstate(all="ignore"):
        assert sweep["errors"](got.astype(np.float32), exact).tolist() == expected.tolist()


def test_a_short_sweep_passes(sweep, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["sweep", "sin", "pow", "--stride=40009", "--samples=200000"])
    assert sweep["main"]() == 0
    assert "pow    float32" in capsys.readouterr().out
