import numpy as np
import pytest
from matplotlib.image import imread

import tack
from examples import mpm

SIZE, DT = 16, 1e-3
NODES = np.moveaxis(np.indices((2 * SIZE + 1, SIZE + 1)), 0, -1) / SIZE


@pytest.fixture
def state():
    """Water and jelly, stirred and strained, as the fields of `Particles`."""
    rng, count = np.random.default_rng(0), 203
    fields = [
        rng.uniform((0.3, 0.3), (1.7, 0.7), (count, 2)),
        rng.normal(size=(count, 2)),
        rng.normal(size=(count, 2, 2)),
        np.eye(2) + rng.normal(0, 0.05, (count, 2, 2)),
        rng.choice([0, 100], count),
    ]
    return [field.astype(np.float32) for field in fields]


def upload(state):
    types = [tack.vec2(), tack.vec2(), tack.mat2(), tack.mat2(), tack.f32]
    return mpm.Particles(*map(tack.array, state, types))


def test_the_grid_gets_numpys_momentum_and_mass(device, state):
    position, velocity, gradient, strain, shear = (field.astype(np.float64) for field in state)
    grid = tack.zeros(NODES.shape[:2], tack.vec3())

    mpm.to_grid(*upload(state), grid, 1 / SIZE, DT)

    ways = NODES[:, :, None] - position
    cells = abs(ways) * SIZE
    # The quadratic B-spline, as a sum of truncated powers.
    weights = ((1.5 - cells).clip(0) ** 2 / 2 - 1.5 * (0.5 - cells).clip(0) ** 2).prod(axis=-1)
    stress = shear[:, None, None] * (strain @ strain.swapaxes(1, 2) - np.eye(2))
    stress += 400 * np.log(np.linalg.det(strain))[:, None, None] * np.eye(2)
    affine = gradient - DT * 4 * SIZE**2 * stress
    momenta = weights[..., None] * (velocity + np.einsum("pab,ijpb->ijpa", affine, ways))
    np.testing.assert_allclose(grid.numpy()[..., :2], momenta.sum(axis=2), atol=2e-4)
    np.testing.assert_allclose(grid.numpy()[..., 2], weights.sum(axis=2), atol=1e-5)
    # Stress is internal, so the totals are the particles' own.
    totals = grid.numpy().sum(axis=(0, 1), dtype=np.float64)
    np.testing.assert_allclose(totals, [*velocity.sum(axis=0), len(position)], atol=1e-3)


def test_particles_take_up_a_linear_flow_exactly(device, state):
    position, _, _, strain, shear = state
    particles, slope = upload(state), np.array([[1.0, 2.0], [-3.0, 0.5]])

    mpm.from_grid(*particles, tack.array(NODES @ slope.T, tack.vec2()), 1 / SIZE, DT)

    deformed = (np.eye(2) + slope * DT) @ strain
    relaxed = np.sqrt(np.linalg.det(deformed).clip(max=1))[:, None, None] * np.eye(2)
    expected = [
        position + position @ slope.T * DT,
        position @ slope.T,
        np.broadcast_to(slope, strain.shape),
        np.where(shear[:, None, None] == 0, relaxed, deformed),
    ]
    for field, values in zip(particles, expected, strict=False):
        np.testing.assert_allclose(field.numpy(), values, atol=2e-5)


def test_a_block_of_jelly_falls_freely_and_then_keeps_its_area_on_the_floor(device):
    points = (np.indices((10, 10)).reshape(2, -1).T + np.array([20, 18])) / (2 * SIZE)
    particles = mpm.at_rest(points, np.full(100, 120))

    *_, (position, velocity) = mpm.simulate(particles, SIZE, 0.2).values()

    np.testing.assert_allclose(velocity, [[0, -9.8 * 0.2]] * 100, atol=1e-3)
    np.testing.assert_allclose(position, points - [0, 9.8 * 0.2**2 / 2], atol=2e-3)

    for position, _ in mpm.simulate(particles, SIZE, 1.0).values():
        assert position[:, 1].min() > 1.5 / SIZE
        spread = np.linalg.det(np.cov(position.T)) / np.linalg.det(np.cov(points.T))
        assert spread == pytest.approx(1, abs=0.15)


def test_the_water_crosses_the_tank_and_gains_no_energy(device):
    particles, body = mpm.scene(24)
    energies = [9.8 * particles.position.numpy()[:, 1].mean()]

    for position, velocity in mpm.simulate(particles, 24, 1.0).values():
        energies.append(np.mean(9.8 * position[:, 1] + (velocity**2).sum(axis=1) / 2))
        assert (position > 1.5 / 24).all() and (position < np.array([2, 1]) - 1.5 / 24).all()

    assert set(body) == {0, 1, 2, 3, 4}
    assert position[body == 0, 0].max() > 1.5
    assert energies[0] > max(energies[1:])


def test_the_program_draws_water_and_jelly(device, tmp_path):
    picture, sizes = tmp_path / "new" / "mpm.png", ["--size", "16", "--seconds", "0.01"]

    assert mpm.main(["--device", str(device), *sizes, "--output", str(picture)]) == 0

    pixels = imread(picture)
    warmth = pixels[..., 0] - pixels[..., 2]
    assert np.mean(warmth > 0.3) > 0.01 and np.mean(warmth < -0.3) > 0.1
