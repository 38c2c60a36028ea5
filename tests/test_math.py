import numpy as np
import pytest
from support.engines import LENGTHS

import tack
from tack import math as tm

pytestmark = pytest.mark.usefixtures("engine")

ELEMENTS = {"scalar": (), "vector": (3,), "matrix": (2, 2)}


def stored(values, element_shape):
    scalar = tack.array(values).dtype
    return tack.array(values, tack.ElementType(scalar, element_shape) if element_shape else scalar)


@tack.kernel
def componentwise(x, y, a, out):
    for i in range(len(x)):
        out[0, i] = tm.fract(x[i])
        out[1, i] = tm.clamp(x[i], -0.3, y[i])
        out[2, i] = tm.saturate(x[i])
        out[3, i] = tm.step(y[i], x[i])
        out[4, i] = tack.math.sign(x[i])
        out[5, i] = tm.mix(x[i], y[i], a[i])
        out[6, i] = tm.mix(x[i], y[i], 0.3)
        out[7, i] = tm.smoothstep(-0.7, 0.9, x[i])
        out[8, i] = tm.smoothstep(0.9, -0.7, x[i])


def hermite(edge0, edge1, x):
    t = np.clip((x - edge0) / (edge1 - edge0), 0, 1)
    return t * t * (3 - 2 * t)


@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize("element", ELEMENTS)
def test_helpers_apply_to_each_component(real, element):
    shape = ELEMENTS[element]
    for n in LENGTHS:
        x, y, a = np.random.default_rng(n).uniform(-2, 2, (3, n, *shape)).astype(real)
        out = stored(np.zeros((9, n, *shape), real), shape)
        componentwise(*[stored(each, shape) for each in (x, y, a)], out)

        clamped = np.minimum(np.maximum(x, real(-0.3)), y)
        exact = [x - np.floor(x), clamped, np.clip(x, 0, 1), x >= y, np.sign(x)]
        np.testing.assert_array_equal(out.numpy()[:5], exact)
        x, y, a = np.array([x, y, a], np.float64)
        close = [x * (1 - a) + y * a, 0.7 * x + 0.3 * y]
        close += [hermite(-0.7, 0.9, x), hermite(0.9, -0.7, x)]
        np.testing.assert_allclose(out.numpy()[5:], close, rtol=0, atol=16 * np.finfo(real).eps)


def test_special_values():
    x = tack.array([np.nan, 0.0, -0.0, np.inf, -np.inf, 1.0])
    out = tack.zeros((9, 6))
    componentwise(x, tack.ones(6), tack.zeros(6), out)
    _, _, saturated, stepped, signs, _, _, rising, _ = out.numpy().tolist()
    assert saturated == [0, 0, 0, 1, 0, 1]
    assert stepped == [1, 0, 0, 1, 0, 1]
    assert signs == [0, 0, 0, 1, -1, 1]
    assert rising[3:] == [1, 0, 1]


def test_clamp_keeps_integers_exact():
    @tack.kernel
    def clamp_all(x, lo, hi):
        for i in range(len(x)):
            x[i] = tm.clamp(x[i], lo, hi)

    low, high = -(2**60) - 1, 2**60 + 1
    values = tack.array([-(2**62), 2**55 + 1, 2**62])
    clamp_all(values, low, high)
    assert values.numpy().tolist() == [low, 2**55 + 1, high]


@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize("element", ELEMENTS)
def test_lengths(real, element):
    @tack.kernel
    def measure(p, q, lengths, units):
        for i in range(len(p)):
            lengths[0, i] = tm.length(p[i])
            lengths[1, i] = tm.distance(p[i], q[i])
            units[i] = tm.normalize(p[i])

    shape = ELEMENTS[element]
    p, q = np.random.default_rng(0).standard_normal((2, 33, *shape)).astype(real)
    p[0] = 0
    lengths, units = stored(np.zeros((2, 33), real), ()), stored(np.zeros_like(p), shape)
    measure(stored(p, shape), stored(q, shape), lengths, units)

    p, q, rtol = p.reshape(33, -1), q.reshape(33, -1), 4 * np.finfo(real).eps
    expected = np.linalg.norm([p, p - q], axis=2)
    np.testing.assert_allclose(lengths.numpy(), expected, rtol)
    np.testing.assert_allclose(
        units.numpy()[1:].reshape(32, -1), p[1:] / expected[0, 1:, None], rtol
    )
    assert np.isnan(units.numpy()[0]).all()
