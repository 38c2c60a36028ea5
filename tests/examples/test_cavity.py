import hashlib

import numpy as np
import pytest

import tack
from benchmarks import references
from examples import cavity


@pytest.mark.parametrize("shape", [(1, 1), (5, 16), (19, 37)])
def test_a_step_matches_numpy(device, shape):
    noise = np.random.default_rng(0).uniform(0.8, 1.2, (9, *shape))
    before = (references.WEIGHTS[:, None, None] * noise).astype(np.float32)
    after = tack.zeros(before.shape)

    cavity.step(tack.array(before), after, 1.25)

    expected = references.cavity(before.astype(np.float64), 1.25, None)
    np.testing.assert_allclose(after.numpy(), expected, rtol=2e-6)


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
