import numpy as np
import pytest
from matplotlib.image import imread

import tack
from examples import mpm

SIZE, DT = 16, 1e-3
NODES = np.moveaxis(np.indices((2 * SIZE + 1, SIZE + 1, SIZE + 1)), 0, -1) / SIZE
# The parameters of Stomakhin and others.
YOUNG, POISSON, DENSITY, HARDENING, COMPRESSION, STRETCH = 1.4e5, 0.2, 400, 10, 2.5e-2, 7.5e-3


def snow(**fields):
    particles = tack.full(len(fields["position"]), mpm.Particle(), layout="soa")
    for name, values in fields.items():
        particles[name][:] = values
    return particles


def stirred(count=37):
    """Turned, and strained both within the snow's limits and past them."""
    rng = np.random.default_rng(0)
    turns, _ = np.linalg.qr(rng.normal(size=(count, 3, 3)))
    turns *= np.linalg.det(turns)[:, None, None]
    return snow(
        position=rng.uniform(0.35, 0.65, (count, 3)),
        velocity=rng.normal(size=(count, 3)),
        gradient=rng.normal(size=(count, 3, 3)),
        elastic=turns @ (np.eye(3) + rng.normal(0, 0.02, (count, 3, 3))),
        plastic=rng.uniform(0.8, 1.2, count),
    )


def step_in_numpy(particles):
    """The grid of momenta and masses, and the fields of the particles afterwards."""
    x, v, gradient, elastic, plastic = (
        particles[name].astype(np.float64) for name in particles.dtype.names
    )
    tried = (np.eye(3) + DT * gradient) @ elastic
    left, values, right = np.linalg.svd(tried)
    elastic = left * values.clip(1 - COMPRESSION, 1 + STRETCH)[:, None] @ right
    volume = np.linalg.det(elastic)
    plastic *= np.linalg.det(tried) / volume
    young = YOUNG * np.exp(HARDENING * (1 - plastic)).clip(max=mpm.HARDEST)[:, None, None]
    stress = young / (1 + POISSON) * (elastic - left @ right) @ elastic.swapaxes(1, 2)
    lame = young * POISSON / ((1 + POISSON) * (1 - 2 * POISSON))
    stress += lame * (volume * (volume - 1))[:, None, None] * np.eye(3)

    ways = NODES.reshape(-1, 1, 3) - x
    cells = abs(ways) * SIZE
    # The quadratic B-spline, as a sum of truncated powers.
    weights = ((1.5 - cells).clip(0) ** 2 / 2 - 1.5 * (0.5 - cells).clip(0) ** 2).prod(axis=-1)
    affine = gradient - DT * 4 * SIZE**2 * stress / DENSITY
    momenta = np.einsum("np,npa->na", weights, v + np.einsum("pab,npb->npa", affine, ways))
    masses = weights.sum(axis=1, keepdims=True)
    flow = momenta / masses.clip(1e-300) + [0, -9.8 * DT, 0]
    v, gradient = weights.T @ flow, 4 * SIZE**2 * np.einsum("np,na,npb->pab", weights, flow, ways)
    return np.c_[momenta, masses], (x + DT * v, v, gradient, elastic, plastic)


def test_a_step_matches_numpy_and_gives_the_grid_all_the_mass_and_momentum(device):
    particles = stirred()
    before = particles.numpy()
    grid, flow = tack.zeros(NODES.shape[:3], tack.vec4), tack.empty(NODES.shape[:3], tack.vec3)

    mpm.to_grid(particles, grid, 1 / SIZE, DT)
    nodes = grid.numpy().reshape(-1, 4)
    mpm.move_nodes(grid, flow, DT)
    mpm.from_grid(particles, flow, 1 / SIZE, DT)

    expected_nodes, fields = step_in_numpy(before)
    np.testing.assert_allclose(nodes, expected_nodes, atol=2e-5)
    totals = [*before["velocity"].sum(axis=0), len(before)]
    np.testing.assert_allclose(nodes.sum(axis=0, dtype=np.float64), totals, atol=1e-4)
    limits = 1e-6, 2e-5, 1e-3, 5e-6, 5e-6
    for name, expected, limit in zip(before.dtype.names, fields, limits, strict=True):
        np.testing.assert_allclose(particles.numpy()[name], expected, atol=limit, err_msg=name)


def test_a_collision_in_the_air_keeps_momentum_loses_energy_and_packs_the_snow(device):
    particles = mpm.snowballs(SIZE)
    before = particles.numpy()

    *_, after = mpm.simulate(particles, SIZE, 0.05).values()

    fallen = before["velocity"].mean(axis=0) + np.array([0, -9.8 * 0.05, 0])
    np.testing.assert_allclose(after["velocity"].mean(axis=0), fallen, atol=1e-3)
    assert after["velocity"].var(axis=0).sum() < 0.8 * before["velocity"].var(axis=0).sum()
    assert after["plastic"].min() < before["plastic"].min() - 0.02
    values = np.linalg.svd(after["elastic"], compute_uv=False)
    assert [values.min(), values.max()] == pytest.approx([1 - COMPRESSION, 1 + STRETCH], abs=1e-5)


def test_a_block_comes_to_rest_on_the_floor(device):
    points = (np.indices((6, 6, 6)).reshape(3, -1).T + np.array([28, 9, 13])) / (2 * SIZE)

    *_, last = mpm.simulate(snow(position=points), SIZE, 0.3).values()

    assert 1.5 / SIZE < last["position"][:, 1].min() < 3.5 / SIZE  # Where the wall's nodes reach.
    assert abs(last["velocity"]).max() < 0.3
    assert np.ptp(last["position"], axis=0) == pytest.approx(np.ptp(points, axis=0), rel=0.25)


def test_the_program_draws_both_snowballs(device, tmp_path):
    picture, sizes = tmp_path / "new" / "mpm.png", ["--size", "16", "--seconds", "0.01"]

    assert mpm.main(["--device", str(device), *sizes, "--output", str(picture)]) == 0

    pixels = imread(picture)
    warmth, is_snow = pixels[..., 0] - pixels[..., 2], pixels[..., 1] > 0.35
    assert np.mean(is_snow & (warmth > 0.05)) > 0.01 < np.mean(is_snow & (warmth < -0.05))
