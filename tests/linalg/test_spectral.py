"""`svd`, `polar` and `eigh`, against LAPACK in f64 for f32, and against mpmath for f64."""

import numpy as np
import pytest
from support.matrices import (
    HUGE,
    eigenvalues,
    error,
    hard_matrices,
    orthogonality_error,
    product_error,
    results,
    singular_values,
)

import tack
from tack import linalg
from tack.backends.interpreter import InterpreterBackend

pytestmark = pytest.mark.usefixtures("device")

SMALL = pytest.mark.parametrize(("real", "n"), [(np.float32, 2), (np.float32, 3), (np.float64, 3)])


@tack.kernel
def svd(a, u, s, v):
    for i in range(len(a)):
        u[i], s[i], v[i] = linalg.svd(a[i])


@tack.kernel
def polar(a, r, s):
    for i in range(len(a)):
        r[i], s[i] = tack.linalg.polar(a[i])


@tack.kernel
def eigh(a, values, vectors):
    for i in range(len(a)):
        values[i], vectors[i] = linalg.eigh(a[i])


def svd_of(a, device=None):
    return results(svd, [a], a.shape[1:], a.shape[2:], a.shape[1:], device=device)


def count_for(real):
    return 200 if real is np.float32 else 8  # mpmath is slow.


@SMALL
def test_svd_gives_rotations_and_falling_values(real, n):
    a = hard_matrices(real, n, count_for(real))
    u, s, v = svd_of(a)
    assert product_error(a, u, s, v.mT) < 8
    assert error(np.abs(s), singular_values(a)) < 8
    assert max(orthogonality_error(u), orthogonality_error(v)) < 12
    assert (np.linalg.det([u, v]) > 0).all()
    assert (s[:, :-1] >= np.abs(s[:, 1:])).all()


@SMALL
def test_tiny_singular_values_survive_beside_huge_ones(real, n):
    huge = HUGE[real] ** 0.99
    values = np.array([huge, 1 / huge] if n == 2 else [huge, 3, 1 / huge], real)
    a = np.array([np.diag(np.roll(values, k)) for k in range(n)] + [np.diag(values)[::-1]])
    np.testing.assert_array_equal(np.abs(svd_of(a)[1]), [values] * (n + 1))


@SMALL
def test_one_entry_that_is_not_finite_makes_everything_nan(real, n):
    a = np.tile(np.eye(n, dtype=real), (3 * n * n, 1, 1))
    a.reshape(3, -1)[:, :: n * n + 1] = [[np.nan], [np.inf], [-np.inf]]
    assert all(np.isnan(each).all() for each in svd_of(a))


def test_polar_gives_a_rotation_and_a_symmetric_stretch():
    a = hard_matrices(np.float32, 3, 100)
    r, s = results(polar, [a], (3, 3), (3, 3))
    assert max(product_error(a, r, s), orthogonality_error(r)) < 16
    assert (np.linalg.det(r) > 0).all()
    np.testing.assert_array_equal(s, s.mT)
    # The nearest rotation leaves only the least of the singular values negative.
    stretches, expected = eigenvalues(s)[:, :0:-1], singular_values(a)[:, :2]
    assert error(np.abs(stretches).astype(np.float32)[:, :1], expected[:, :1]) < 16
    assert (stretches[:, 1] + eigenvalues(s)[:, 0] >= -1e-5 * expected[:, 0]).all()


@pytest.mark.parametrize(("real", "n"), [(np.float32, 3), (np.float64, 2), (np.float32, 4)])
def test_eigh_gives_rising_values_from_the_lower_triangle(real, n):
    a = hard_matrices(real, n, count_for(real), is_symmetric=True)
    values, vectors = results(eigh, [np.tril(a) + np.triu(a * np.nan, 1)], (n,), (n, n))
    assert product_error(a, vectors, values, vectors.mT) < 4 * n
    assert error(values, eigenvalues(a)) < 4 * n
    assert orthogonality_error(vectors) < 4 * n
    assert (np.diff(values) >= 0).all()
    a[:, -1, 0] = np.inf
    assert all(np.isnan(each).all() for each in results(eigh, [a], (n,), (n, n)))


@pytest.mark.denormals
def test_svd_has_the_interpreters_bits():
    a = hard_matrices(np.float32, 3, 1)
    a[0] *= np.float32(1e-40)
    with tack.Device(InterpreterBackend()):
        expected = svd_of(a)
    assert [each.tobytes() for each in svd_of(a)] == [each.tobytes() for each in expected]
