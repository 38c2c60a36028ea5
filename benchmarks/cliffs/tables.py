"""A lattice whose directions are arrays, and loops that wait for each `exp` and `log`."""

import itertools
import math
from functools import partial
from importlib import import_module

import numpy as np

import tack
from benchmarks.cliffs import Prepared, Row

_SHAPE, _TAU = (64, 128, 384), 0.6
_STEPS = np.array([s for s in itertools.product((-1, 0, 1), repeat=3) if 0 in s], np.int32)
_SHARES = np.float32([1 / 3, 1 / 18, 1 / 36])[np.abs(_STEPS).sum(axis=1)]
_Q = tack.constant(len(_STEPS))
_THREADS, _ROUNDS, _TERMS = 2**21, 1000, 500_000


@tack.func
def _equilibrium(steps, shares, k, rho, v):
    cv = tack.vec3(steps[k, 0], steps[k, 1], steps[k, 2]).dot(v)
    return shares[k] * rho * (1 + 3 * cv + 4.5 * cv * cv - 1.5 * v.dot(v))


def stream_and_collide(source, target, steps, shares, tau, smagorinsky):
    _, nz, ny, nx = source.shape
    for z, y, x in tack.ndindex(nz, ny, nx):
        f = tack.local_array(tack.f32, _Q)
        rho, momentum = 0.0, tack.vec3(0.0)
        for k in range(_Q):
            cz, cy, cx = steps[k, 0], steps[k, 1], steps[k, 2]
            f[k] = source[k, (z - cz) % nz, (y - cy) % ny, (x - cx) % nx]
            rho += f[k]
            momentum += f[k] * tack.vec3(cz, cy, cx)
        v, own_tau = momentum / rho, tau
        if smagorinsky:
            normal, shear = tack.vec3(0.0), tack.vec3(0.0)
            for k in range(_Q):
                c = tack.vec3(steps[k, 0], steps[k, 1], steps[k, 2])
                away = c * (f[k] - _equilibrium(steps, shares, k, rho, v))
                normal, shear = normal + c * away, shear + c.zxy * away
            strain = tack.sqrt(normal.dot(normal) + 2 * shear.dot(shear))
            own_tau = (tau + tack.sqrt(tau * tau + smagorinsky * strain / rho)) / 2
        omega = 1 / own_tau
        for k in range(_Q):
            target[k, z, y, x] = f[k] + omega * (_equilibrium(steps, shares, k, rho, v) - f[k])


def _populations():
    noise = np.random.default_rng(0).random((len(_STEPS), *_SHAPE), np.float32)
    return _SHARES[:, None, None, None] * (1 + noise / 4)


def tack_lattice(smagorinsky):
    source, steps, shares = map(tack.array, (_populations(), _STEPS, _SHARES))
    target, step = tack.empty_like(source), tack.kernel(stream_and_collide)
    call = partial(step, source, target, steps, shares, _TAU, smagorinsky)
    return Prepared(call, lambda: target.numpy()[:, 0], tack.sync)


def _first_plane(smagorinsky):
    """Of one step, by NumPy."""
    f = np.array([np.roll(p, c, (0, 1, 2))[0] for p, c in zip(_populations(), _STEPS, strict=True)])
    rho = f.sum(axis=0)
    v = np.einsum("kyx,ka->ayx", f, _STEPS) / rho
    cv = np.einsum("ka,ayx->kyx", _STEPS, v)
    away = f - _SHARES[:, None, None] * rho * (1 + 3 * cv + 4.5 * cv**2 - 1.5 * (v**2).sum(axis=0))
    strain = np.sqrt((np.einsum("ka,kb,kyx->abyx", _STEPS, _STEPS, away) ** 2).sum(axis=(0, 1)))
    return f - 2 * away / (_TAU + np.sqrt(_TAU**2 + smagorinsky * strain / rho))


def copy_of_lattice(smagorinsky):
    """It times a copy, which moves the same bytes as a step."""
    cupy = import_module("cupy")
    source = cupy.asarray(_populations())
    call = partial(cupy.copyto, cupy.empty_like(source), source)
    return Prepared(call, partial(_first_plane, smagorinsky), cupy.cuda.Device().synchronize)


def settle(starts, ends, rounds):
    for i in range(len(starts)):
        x = starts[i]
        for _ in range(rounds):
            x = 0.5 * math.exp(-x) + 0.25
        ends[i] = x


_SETTLE = """
extern "C" __global__ void settle(const float* starts, float* ends, int rounds) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float x = starts[i];
  for (int k = 0; k < rounds; ++k) x = 0.5f * expf(-x) + 0.25f;
  ends[i] = x;
}
"""


def _random(count, dtype):
    return np.random.default_rng(0).random(count, dtype)


def tack_settle():
    starts, ends = tack.array(_random(_THREADS, np.float32)), tack.empty(_THREADS)
    return Prepared(partial(tack.kernel(settle), starts, ends, _ROUNDS), ends.numpy, tack.sync)


def cuda_settle():
    cupy = import_module("cupy")
    starts, ends = cupy.asarray(_random(_THREADS, np.float32)), cupy.empty(_THREADS, np.float32)
    arguments = (_THREADS // 256,), (256,), (starts, ends, np.int32(_ROUNDS))
    call = partial(cupy.RawKernel(_SETTLE, "settle"), *arguments)
    return Prepared(call, ends.get, cupy.cuda.Device().synchronize)


def softplus_chain(noise, states):
    for _ in range(1):
        state = noise[0]
        for step in range(noise.shape[0]):
            state = math.log(math.exp(-state) + noise[step] + 1.0)
            states[step] = state


def _chain(compile):
    noise, states = _random(_TERMS, np.float64), np.zeros(_TERMS)
    return Prepared(partial(compile(softplus_chain), noise, states), lambda: states)


def numba_chain():
    return _chain(import_module("numba").njit)


def quadrants_chain():
    qd = import_module("quadrants")
    qd.init(arch=qd.cpu, default_fp=qd.f64, cpu_max_num_threads=1)

    def chain(noise: qd.types.ndarray(), states: qd.types.ndarray()):
        for _ in range(1):
            state = noise[0]
            for step in range(noise.shape[0]):
                state = qd.log(qd.exp(-state) + noise[step] + 1.0)
                states[step] = state

    return _chain(lambda _: qd.kernel(chain))


def _lattice_row(label, smagorinsky):
    peers = {"cupy": partial(copy_of_lattice, smagorinsky)}
    return Row(
        f"D3Q19, {label}, to a copy", "cuda", 0.75, partial(tack_lattice, smagorinsky), peers
    )


ROWS = (
    _lattice_row("laminar", 0.0),
    _lattice_row("with eddies", 0.6),
    Row("Dependent exp", "cuda", 0.85, tack_settle, {"cupy": cuda_settle}),
    Row(
        "Dependent f64 exp and log",
        "cpu",
        0.9,
        partial(_chain, tack.kernel),
        {"numba": numba_chain, "quadrants": quadrants_chain},
        tolerance=1e-12,
        has_one_thread=True,
    ),
)
