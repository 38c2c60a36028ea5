import hashlib

import numpy as np
import pytest
from matplotlib.image import imread

import tack
from examples import physarum
from examples.physarum import Colony, ShyColony, Trail

WIDTH, HEIGHT = 67, 45


def trail_of(scent):
    trail = Trail(WIDTH, HEIGHT)
    tack.copyto(trail.scent, scent)
    return trail


def test_spreading_matches_numpy(device):
    rng = np.random.default_rng(0)
    scent, marks = rng.random((HEIGHT, WIDTH)), rng.integers(0, 4, (HEIGHT, WIDTH))
    trail = trail_of(scent)
    tack.copyto(trail.marks, marks)

    trail.spread()

    shifted = [np.roll(scent + marks, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1)]
    np.testing.assert_allclose(trail.scent.numpy(), 0.7 * np.mean(shifted, axis=0), rtol=1e-6)
    assert not trail.marks.numpy().any()


@pytest.mark.parametrize("is_shy", [False, True])
def test_agents_turn_to_what_appeals_then_step_and_mark(device, is_shy):
    own, rival = np.random.default_rng(0).random((2, HEIGHT, WIDTH), np.float32)
    trail = trail_of(own)
    colony = ShyColony(trail, 500, 1, trail_of(rival)) if is_shy else Colony(trail, 500, 1)
    positions, headings = colony.positions.numpy() @ [1, 1j], colony.headings.numpy()

    colony.move(0)

    sensors = positions + colony.reach * np.exp(1j * (headings + colony.glance * np.c_[[1, 0, -1]]))
    rows, columns = (np.floor(each).astype(int) for each in (sensors.imag, sensors.real))
    left, ahead, right = (own - is_shy * rival)[rows % HEIGHT, columns % WIDTH]
    turned = colony.headings.numpy() - headings
    is_best, is_worst = ahead >= np.maximum(left, right), ahead < np.minimum(left, right)
    expected = np.where(is_best, 0, np.sign(left - right))
    np.testing.assert_array_equal(np.sign(turned)[~is_worst], expected[~is_worst])
    assert set(np.sign(turned[is_worst])) == {-1, 1}
    assert abs(turned).max() == pytest.approx(colony.turn, rel=0.05)

    moved = positions + colony.stride * np.exp(1j * (headings + turned))
    x, y = colony.positions.numpy().T
    np.testing.assert_allclose([x, y], [moved.real % WIDTH, moved.imag % HEIGHT], atol=1e-4)
    counts, *_ = np.histogram2d(y, x, [np.arange(HEIGHT + 1), np.arange(WIDTH + 1)])
    np.testing.assert_array_equal(trail.marks.numpy(), counts)


def test_the_scent_is_all_accounted_for_and_gathers_into_separate_veins(device):
    scents = physarum.simulate(160, 120, 16_000, 100)

    lasting = sum(0.7**age for age in range(1, 101))
    np.testing.assert_allclose(scents.sum(axis=(1, 2)), 8000 * lasting, rtol=1e-4)
    # Agents that wandered at random would leave a deviation below half of the mean.
    assert (scents.std(axis=(1, 2)) > scents.mean(axis=(1, 2))).all()
    assert np.corrcoef(scents.reshape(2, -1))[0, 1] < -0.05


def test_the_program_prints_the_cpus_digest_and_draws(device, tmp_path, capsys):
    picture = tmp_path / "new" / "physarum.png"
    sizes = "--width 90 --height 50 --agents 3001 --steps 40".split()

    assert physarum.main(["--device", str(device), *sizes, "--output", str(picture)]) == 0

    with tack.device("cpu", num_threads=1):
        expected = physarum.simulate(90, 50, 3001, 40)
    assert hashlib.sha256(expected.tobytes()).hexdigest() in capsys.readouterr().out
    red = imread(picture)[..., 0]
    assert np.corrcoef(red.ravel(), expected[0].ravel())[0, 1] > 0.7
