"""Matrices that are hard to factor, and the errors of factors, in units of the type's epsilon."""

import itertools

import mpmath
import numpy as np

import tack

WIDE = np.longdouble
HUGE = {np.float32: 1e30, np.float64: 1e300}


def rotations(rng, count, n):
    q = np.linalg.qr(rng.normal(size=(count, n, n)))[0]
    q[..., 0] *= np.linalg.det(q)[:, None]
    return q


def hard_matrices(real, n, count, *, is_symmetric=False):
    """`count` of each kind, and then some fixed ones."""
    rng, eps, huge = np.random.default_rng(n), np.finfo(real).eps, HUGE[real]

    def with_values(choices):
        left = rotations(rng, count, n)
        right = left if is_symmetric else rotations(rng, count, n)
        return left * rng.choice(choices, (count, 1, n)) @ right.mT

    def normal():
        return rng.normal(size=(count, n, n))

    def grades(*shape):
        return huge ** rng.uniform(-0.5, 0.5, (count, *shape))

    kinds = [
        normal(), normal() * huge, normal() / huge,
        normal() * grades(n, 1), normal() * grades(1, n), normal() * grades(n, n) ** 2,
        with_values([1, -1]), with_values([0, 1, -2]), with_values([1, 1 + 4 * eps, 1 - 99 * eps]),
        with_values([1, eps, eps**0.5, -(eps**2)]), np.eye(n) + normal() * eps**0.7,
        rng.integers(-1, 2, (count, n, n)), rng.integers(0, 2, (count, n, n)) + normal() * eps**2,
        [np.zeros((n, n)), np.ones((n, n)), np.eye(n), -np.eye(n), np.eye(n, k=1)],
        [np.eye(n)[list(order)] for order in itertools.islice(itertools.permutations(range(n)), 6)],
    ]  # fmt: skip
    a = np.concatenate(kinds).astype(real)
    return np.tril(a) + np.tril(a, -1).mT if is_symmetric else a


def results(kernel, inputs, *shapes, device=None):
    """Call `kernel(*inputs, *outputs)` on arrays whose elements have the trailing axes."""

    def on_device(values):
        shape, scalar = values.shape[1:], tack.f32 if values.dtype == np.float32 else tack.f64
        dtype = tack.ElementType(scalar, shape) if shape else scalar
        return tack.array(values, dtype, device=device)

    outputs = [on_device(np.zeros((len(inputs[0]), *shape), inputs[0].dtype)) for shape in shapes]
    kernel(*map(on_device, inputs), *outputs)
    return [each.numpy() for each in outputs]


def error(found, expected, size=None):
    """The worst in a batch, against each result's largest entry unless `size` is given."""
    count = len(found)
    size = np.abs(expected).reshape(count, -1).max(1) if size is None else size
    worst = np.abs(found.astype(WIDE) - expected).reshape(count, -1).max(1)
    return float((worst / np.where(size == 0, 1, size)).max() / np.finfo(found.dtype).eps)


def product_error(a, *factors):
    """Against the Frobenius norm. A vector stands for a diagonal matrix."""
    product = factors[0].astype(WIDE)
    for factor in factors[1:]:
        product = product * factor[:, None] if factor.ndim == 2 else product @ factor
    largest = np.abs(a).max(axis=(1, 2)).astype(WIDE)
    unit = a / np.where(largest == 0, 1, largest)[:, None, None]
    return error(a, product, largest * np.sqrt((unit * unit).sum(axis=(1, 2))))


def orthogonality_error(q):
    identity = np.broadcast_to(np.eye(q.shape[2], dtype=q.dtype), (len(q), *[q.shape[2]] * 2))
    return error(identity, q.mT.astype(WIDE) @ q, 1)


def precisely(function, *batches):
    """A function of mpmath's matrices, on each member of the batches."""
    with mpmath.workdps(40):
        found = [
            function(*[mpmath.matrix(x.tolist()) for x in row])
            for row in zip(*batches, strict=True)
        ]
        lists = [each.tolist() if isinstance(each, mpmath.matrix) else each for each in found]
        return np.array(lists, object).astype(str).astype(WIDE)


def singular_values(a):
    if a.dtype == np.float32:
        return np.linalg.svd(a.astype(np.float64), compute_uv=False)
    return precisely(lambda m: mpmath.svd_r(m, compute_uv=False), a)[..., 0]


def eigenvalues(a):
    if a.dtype == np.float32:
        return np.linalg.eigvalsh(a.astype(np.float64))
    return precisely(lambda m: mpmath.eigsy(m, eigvals_only=True), a)[..., 0]
