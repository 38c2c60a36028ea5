import math

import numpy as np
import pytest
from support.engines import LENGTHS

import tack
from tack import random

pytestmark = pytest.mark.filterwarnings("error")

EDGES = [0, 1, 255, 256, 2**31 - 1, 2**31, 2**32 - 1]


def advanced(state):
    x = (747796405 * state + 2891336453) % 2**32
    y = 277803737 * (x ^ (x >> (4 + (x >> 28)))) % 2**32
    return y ^ (y >> 22)


def seeded(index, stream):
    return advanced(index % 2**32 ^ advanced(stream % 2**32))


def draws(state):
    """In Python's arithmetic: the seven numbers that the four draws give, and their next states."""
    second = advanced(state)
    u, v = (state >> 8) / 2**24, (second >> 8) / 2**24
    normal = math.sqrt(-2 * math.log(1 - u)) * math.cos(math.tau * v)
    x, y, z = math.cos(math.tau * u), math.sin(math.tau * u), 2 * v - 1
    radius = math.sqrt(1 - z * z)
    return [u, normal, x, y, radius * x, radius * y, z], [second, advanced(second)] * 2


def check_draws(states, values, following):
    expected = [draws(state) for state in states]
    assert following.tolist() == [each for _, each in expected]
    assert values[:, 0].tolist() == [each[0] for each, _ in expected]
    np.testing.assert_allclose(values, np.reshape([v for v, _ in expected], (-1, 7)), atol=3e-6)


@tack.kernel
def draw(states, values, following):
    for i in range(len(states)):
        values[i, 0], following[i, 0] = random.uniform(states[i])
        values[i, 1], following[i, 1] = random.normal(states[i])
        flat, following[i, 2] = random.direction2(states[i])
        solid, following[i, 3] = tack.random.direction3(states[i])
        values[i, 2], values[i, 3] = flat
        values[i, 4], values[i, 5], values[i, 6] = solid


def test_draws_in_kernels(engine):
    for n in LENGTHS:
        states = [*EDGES, *[seeded(k, 1) for k in range(n)]][:n]
        values, following = tack.empty((n, 7)), tack.empty((n, 4), tack.i64)
        draw(tack.array(states, tack.u32), values, following)
        check_draws(states, values.numpy(), following.numpy())


def test_draws_stay_f32_in_an_f64_kernel(engine):
    states, following = tack.array(EDGES, tack.u32), tack.empty((7, 4), tack.i64)
    narrow, wide = tack.empty((7, 7)), tack.empty((7, 7), tack.f64)
    draw(states, narrow, following)
    draw(states, wide, following)
    assert wide.numpy().tolist() == narrow.numpy().tolist()


@pytest.mark.parametrize("stream", [0, -1, 2**40 + 3])
def test_seeds_in_kernels_wrap_and_thread_through_a_loop(engine, stream):
    @tack.kernel
    def third_state(indices, stream, out):
        for i in range(len(indices)):
            state = random.seed(indices[i], stream)
            for _round in range(2):
                _value, state = random.uniform(state)
            out[i] = random.advance(state)

    indices = [*EDGES, -1, -(2**40), 2**35 + 9]
    out = tack.empty(len(indices), tack.i64)
    third_state(tack.array(indices), stream, out)
    assert out.numpy().tolist() == [
        advanced(advanced(advanced(seeded(k, stream)))) for k in indices
    ]


def test_host_mirrors_on_arrays():
    states = [*EDGES, *[seeded(k, 2) for k in range(193)]]
    functions = random.np_uniform, random.np_normal, random.np_direction2, random.np_direction3
    values, following = zip(*[f(np.reshape(states, (10, 20))) for f in functions], strict=True)
    assert [each.shape for each in values] == [(10, 20), (10, 20), (10, 20, 2), (10, 20, 3)]
    assert {each.dtype for each in values} == {np.dtype(np.float32)}
    assert {each.dtype for each in following} == {np.dtype(np.uint32)}
    check_draws(states, np.dstack(values).reshape(200, 7), np.dstack(following).reshape(200, 4))

    indices, streams = [-5, 0, 2**40 + 1], [0, 7]
    expected = [[seeded(k, stream) for k in indices] for stream in streams]
    assert random.np_seed(indices, np.array(streams)[:, None]).tolist() == expected


@pytest.mark.parametrize("state", [0, np.uint32(2**32 - 1), -3, 2**70 + 11])
def test_host_mirrors_on_scalars(state):
    wrapped = int(state) % 2**32
    assert random.np_advance(state) == advanced(wrapped)
    assert random.np_seed(state, state) == seeded(wrapped, wrapped)
    functions = random.np_uniform, random.np_normal, random.np_direction2, random.np_direction3
    values, following = zip(*[f(state) for f in functions], strict=True)
    assert [type(each) for each in (*values[:2], *following)] == [np.float32] * 2 + [np.uint32] * 4
    check_draws([wrapped], np.hstack(values)[None], np.array([following]))


def test_host_mirrors_refuse_floats():
    with pytest.raises(TypeError, match="are integers, not float64"):
        random.np_seed(0.5, 0)
