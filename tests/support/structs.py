"""Struct classes for the tests, and random records of them."""

import numpy as np

import tack


@tack.struct
class Particle:
    position: tack.vec3
    velocity: tack.vec3
    mass: tack.f32 = 1.5
    kind: tack.i32 = 7

    DRAG = 0.5

    @tack.func
    def momentum(self):
        return self.mass * self.velocity

    @tack.func
    def push(self, change):
        self.velocity += change

    @tack.func
    def step(self, dt):
        self.push(-self.DRAG * self.velocity)
        self.position += dt * self.velocity

    @staticmethod
    @tack.func
    def at(x):
        return Particle([x, 0, 0])


@tack.struct
class Mixed:
    flag: tack.u8
    body: Particle
    count: tack.i64
    short: tack.i16
    frame: tack.mat2
    big: tack.u32


# Written out, so that the tests do not take Tack's word for the layout.
PARTICLE = np.dtype(
    [("position", "f4", 3), ("velocity", "f4", 3), ("mass", "f4"), ("kind", "i4")], align=True
)
MIXED = np.dtype(
    [
        ("flag", "u1"),
        ("body", PARTICLE),
        ("count", "i8"),
        ("short", "i2"),
        ("frame", "f4", (2, 2)),
        ("big", "u4"),
    ],
    align=True,
)


def records(dtype, shape, seed=0):
    """Small whole numbers, with which arithmetic is exact."""
    result, rng = np.zeros(shape, dtype), np.random.default_rng(seed)

    def fill(values):
        for name in values.dtype.names or ():
            fill(values[name])
        if values.dtype.names is None:
            values[...] = rng.integers(0 if values.dtype.kind in "ub" else -9, 10, values.shape)

    fill(result)
    return result


def assert_records(found, expected):
    found = found.numpy() if isinstance(found, tack.Array) else found
    assert (found.shape, found.dtype.names) == (expected.shape, expected.dtype.names)
    if expected.dtype.names is None:
        np.testing.assert_array_equal(found, expected, strict=True)
    for name in expected.dtype.names or ():
        assert_records(found[name], expected[name])
