"""Structs, against the same work on separate numbers and on arrays of vectors."""

from functools import partial

import numpy as np

from benchmarks.cliffs import Prepared, Row

_COUNT = 2**16


def _small_call(has_struct):
    import tack

    @tack.struct
    class Line:
        slope: float
        offset: float
        shift: int

    @tack.kernel
    def with_struct(a, line):
        for i in range(len(a)):
            a[i] = line.slope * (i + line.shift) + line.offset

    @tack.kernel
    def with_numbers(a, slope, offset, shift):
        for i in range(len(a)):
            a[i] = slope * (i + shift) + offset

    a = tack.zeros(16, device="cpu")
    if has_struct:
        return Prepared(partial(with_struct, a, Line(2.0, 0.5, 3)), a.numpy)
    return Prepared(partial(with_numbers, a, 2.0, 0.5, 3), a.numpy)


def _drift(count, layout, has_struct):
    import tack

    @tack.struct
    class Body:
        position: tack.vec2
        velocity: tack.vec2

    @tack.kernel
    def with_struct(bodies, dt):
        for i in range(len(bodies)):
            bodies[i].velocity -= dt * bodies[i].position
            bodies[i].position += dt * bodies[i].velocity

    @tack.kernel
    def with_vectors(bodies, dt):
        for i in range(len(bodies)):
            position, velocity = bodies[i].xy, bodies[i].zw
            velocity -= dt * position
            position += dt * velocity
            bodies[i] = [*position, *velocity]

    values = np.random.default_rng(0).random((count, 4), np.float32)
    if has_struct:
        bodies = tack.array(values.view(Body.dtype)[:, 0], Body, device="cpu", layout=layout)
    else:
        bodies = tack.array(values, tack.vec4, device="cpu", layout=layout)
    call = partial(with_struct if has_struct else with_vectors, bodies, 0.01)
    return Prepared(call, lambda: bodies.numpy().view(np.float32).reshape(-1))


def _row(label, least_speed, prepare, *options):
    ours, plain = (partial(prepare, *options, has_struct) for has_struct in (True, False))
    # The peer is Tack too. It goes by another name, so that it gets a process of its own.
    return Row(label, "cpu", least_speed, ours, {"tack.lang": plain}, has_one_thread=True)


ROWS = [
    _row("a small call with a struct, against its three numbers", 0.8, _small_call),
    _row("a small call on structs, against vectors", 0.8, _drift, 16, "aos"),
    _row("a pass over structs, against vectors", 0.9, _drift, _COUNT, "aos"),
    _row("a pass over SoA structs, against SoA vectors", 0.9, _drift, _COUNT, "soa"),
]
