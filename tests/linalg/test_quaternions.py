"""Quaternions, against Rodrigues' formula for the matrix of an axis and an angle."""

import numpy as np
import pytest
from support.matrices import HUGE, WIDE, error, results

import tack
from tack import linalg

pytestmark = pytest.mark.usefixtures("device")


def rodrigues(axes, angles):
    axes = axes.astype(WIDE) / np.abs(axes).max(axis=1, keepdims=True)
    cross = np.cross(np.eye(3), (axes / np.sqrt((axes**2).sum(1, keepdims=True)))[:, None])
    angles = angles.astype(WIDE)[:, None, None]
    return np.eye(3) + np.sin(angles) * cross + (1 - np.cos(angles)) * cross @ cross


@tack.kernel
def turn(axes, angles, quaternions, matrices, vectors, products, between, back):
    for i in range(len(axes)):
        q = linalg.quat_from_axis_angle(axes[i], angles[i])
        quarter = linalg.quat_from_axis_angle([0, 0, 5], 1.5)
        quaternions[i], matrices[i] = q, linalg.quat_to_matrix(q * abs(axes[i]).max())
        vectors[i] = linalg.quat_rotate(q, [1, 2, 3])
        products[i] = linalg.quat_to_matrix(linalg.quat_multiply(q, quarter))
        start = linalg.quat_from_axis_angle([0, 0, 0], 2)
        between[i] = linalg.quat_to_matrix(linalg.slerp(start, -q if i % 2 else q, 0.25))
        back[i] = linalg.quat_from_matrix(matrices[i])


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_quaternions_rotate_as_matrices_do(real):
    rng = np.random.default_rng(0)
    axes = rng.normal(size=(300, 3)) * rng.choice([1, HUGE[real], 1 / HUGE[real]], (300, 1))
    angles = rng.uniform(-3.14, 3.14, 300)
    axes[:3], angles[:8] = np.eye(3), [3.14159] * 4 + [0, 1e-20, 1e-8, 1e-4]
    axes, angles = axes.astype(real), angles.astype(real)
    shapes = (4,), (3, 3), (3,), (3, 3), (3, 3), (4,)
    q, matrices, vectors, products, between, back = results(turn, [axes, angles], *shapes)
    expected = rodrigues(axes, angles)
    assert error(q[:, 3], np.cos(angles.astype(WIDE) / 2), 1) < 4
    assert error(matrices, expected, 1) < 8
    assert error(vectors, expected @ [1, 2, 3]) < 8
    assert error(products, expected @ rodrigues(np.array([[0, 0, 1]]), np.array([1.5])), 1) < 8
    assert error(between, rodrigues(axes, angles / 4), 1) < 8
    assert error(back, q, 1) < 8
