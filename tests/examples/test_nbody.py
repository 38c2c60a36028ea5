import hashlib

import numpy as np
import pytest
from matplotlib.image import imread

import tack
from examples import nbody


def cluster(count):
    rng = np.random.default_rng(count)
    bodies = np.c_[rng.normal(size=(count, 3)), rng.uniform(0.5, 1.5, count) / count]
    return bodies.astype(np.float32), rng.normal(0, 0.3, (count, 3)).astype(np.float32)


def upload(bodies, velocities):
    return tack.array(bodies, tack.vec4()), tack.array(velocities, tack.vec3())


def separations(bodies):
    """From each body to each other: the vector, and its softened length."""
    offsets = bodies[None, :, :3].astype(np.float64) - bodies[:, None, :3]
    return offsets, np.sqrt((offsets**2).sum(axis=2) + 0.2**2)


def energy_of(bodies, velocities):
    masses, (_, distances) = bodies[:, 3], separations(bodies)
    potential = -np.triu(np.outer(masses, masses) / distances, 1).sum()
    return masses @ (velocities**2).sum(axis=1) / 2 + potential


KERNELS = [nbody.kick, nbody.kick_tiled]


@pytest.mark.parametrize("count", [1, 37, 256, 600])
def test_each_kick_matches_numpy_and_the_cpus_bits(device, count):
    bodies, velocities = cluster(count)
    offsets, distances = separations(bodies)
    expected = velocities + 0.5 * np.einsum("ijk,ij,j->ik", offsets, distances**-3, bodies[:, 3])
    with tack.device("cpu", num_threads=1):
        on_the_cpu = upload(bodies, velocities)
        nbody.kick(*on_the_cpu, 0.5)

    for kick in KERNELS:
        state = upload(bodies, velocities)
        kick(*state, 0.5)

        np.testing.assert_allclose(state[1].numpy(), expected, atol=2e-6)
        assert state[1].numpy().tobytes() == on_the_cpu[1].numpy().tobytes()


def test_the_energy_matches_numpy(device):
    state = cluster(100)

    assert nbody.energy(*upload(*state)) == pytest.approx(energy_of(*state), rel=1e-5)


def test_a_collision_keeps_energy_and_both_momenta(device):
    def invariants(bodies, velocities):
        spins = np.cross(bodies[:, :3], velocities)
        return [energy_of(bodies, velocities), *bodies[:, 3] @ velocities, *bodies[:, 3] @ spins]

    bodies, velocities = nbody.collision(101)
    before = bodies.numpy(), velocities.numpy()

    nbody.simulate(bodies, velocities, 400)

    after = bodies.numpy(), velocities.numpy()
    assert np.linalg.norm(after[0][0] - before[0][0]) > 1
    np.testing.assert_allclose(invariants(*after), invariants(*before), atol=3e-4)


def test_the_program_prints_the_cpus_digest_and_draws(device, tmp_path, capsys):
    picture, tiled = tmp_path / "new" / "nbody.png", ["--tiled"]
    sizes = ["--bodies", "300", "--steps", "3"]

    assert nbody.main(["--device", str(device), *sizes, *tiled, "--output", str(picture)]) == 0

    with tack.device("cpu", num_threads=1):
        bodies, velocities = nbody.collision(300)
        nbody.simulate(bodies, velocities, 3)
    assert hashlib.sha256(bodies.numpy().tobytes()).hexdigest() in capsys.readouterr().out
    pixels = imread(picture)
    assert np.ptp(pixels[..., 0] - pixels[..., 2]) > 0.5  # Both galaxies' colours.
