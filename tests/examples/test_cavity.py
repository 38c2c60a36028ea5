import hashlib
import importlib.util
from pathlib import Path

import numpy as np
import pytest

import tack

_spec = importlib.util.spec_from_file_location(
    "cavity", Path(__file__).parents[2] / "examples" / "cavity.py"
)
cavity = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(cavity)

DIRECTIONS = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
WEIGHTS = np.array([(4 / 9, 1 / 9, 1 / 36)[abs(x) + abs(y)] for x, y in DIRECTIONS])


def numpy_step(before, relaxation):
    """In doubles, by shifting whole planes and then mending the walls."""
    before = before.astype(np.float64)
    f = np.empty_like(before)
    for k, (x, y) in enumerate(DIRECTIONS):
        f[k] = np.roll(before[k], (y, x), axis=(0, 1))
        bounced = before[DIRECTIONS.index((-x, -y))]
        if x:
            column = 0 if x > 0 else -1
            f[k][:, column] = bounced[:, column]
        if y > 0:
            f[k][0] = bounced[0]
        if y < 0:
            f[k][-1] = bounced[-1] + 6 * WEIGHTS[k] * x * 0.1
    density = f.sum(axis=0)
    velocity = np.einsum("kd,kyx->dyx", DIRECTIONS, f) / density
    along = np.einsum("kd,dyx->kyx", DIRECTIONS, velocity)
    shape = 1 + 3 * along + 4.5 * along**2 - 1.5 * (velocity**2).sum(axis=0)
    return f + relaxation * (WEIGHTS[:, None, None] * density * shape - f)


@pytest.mark.parametrize("shape", [(1, 1), (5, 16), (19, 37)])
def test_a_step_matches_numpy(device, shape):
    noise = np.random.default_rng(0).uniform(0.8, 1.2, (9, *shape))
    before = (WEIGHTS[:, None, None] * noise).astype(np.float32)
    after = tack.zeros(before.shape)

    cavity.step(tack.array(before), after, 1.25)

    np.testing.assert_allclose(after.numpy(), numpy_step(before, 1.25), rtol=2e-6)


def test_the_program_matches_the_paper_and_draws_it(device, tmp_path, capsys):
    picture = tmp_path / "new" / "cavity.png"

    status = cavity.main(["--device", str(device), "--size", "48", "--output", str(picture)])

    printed = capsys.readouterr().out
    with tack.device("cpu", num_threads=1):
        f, _ = cavity.simulate(48, 9600)
    assert status == 0
    assert cavity.largest_error(f) < 0.015
    assert hashlib.sha256(f.tobytes()).hexdigest() in printed
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_the_program_fails_when_the_flow_is_not_yet_steady(device, tmp_path, monkeypatch):
    monkeypatch.setattr(cavity, "LID_CROSSINGS", 1)
    arguments = ["--device", str(device), "--size", "48", "--output", str(tmp_path / "early.png")]

    assert cavity.main(arguments) == 1


def test_the_device_stores_the_bits_of_one_cpu_thread(device):
    f, _ = cavity.simulate(101, 300)
    with tack.device("cpu", num_threads=1):
        expected, _ = cavity.simulate(101, 300)

    assert f.tobytes() == expected.tobytes()


def test_the_step_uses_simd_on_the_cpu():
    with tack.device("cpu"):
        source = tack.inspect(cavity.step, tack.empty((9, 64, 64)), tack.empty((9, 64, 64)), 1.0)

    assert ": SIMD, " in source.splitlines()[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--device", "abacus"], "unknown device type"), (["--size", "2"], "at least 16")],
)
def test_a_bad_option_is_explained(arguments, message, capsys):
    with pytest.raises(SystemExit):
        cavity.main(arguments)

    assert message in capsys.readouterr().err
