"""A user's program with every annotation, which has to run and to pass `mypy --strict`.

That mode reports an unused `type: ignore`, so each one here asserts that mypy finds the mistake.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import tack
import tack.dataset as td
from tack.lang.kernel import Kernel

GRAVITY = tack.constant([0.0, 0.0, -10.0])
DAMPING = tack.constant(0.5)
ROUNDS = tack.constant(3)
PRIME = tack.constant(16777619, tack.u32)


@tack.func
def damped(speed: float, factor: float = 1.0) -> float:
    return speed * DAMPING * factor


@tack.func
def fallen(position: Any, dt: float) -> tuple[Any, float]:
    step = GRAVITY * dt
    return position + step, math.fabs(GRAVITY.z)


@tack.kernel
def fall(positions: tack.Array, dt: float = 1.0) -> None:
    for i in range(len(positions)):
        moved, pull = fallen(positions[i], dt)
        positions[i] = moved + tack.vec3(damped(pull, factor=0.0))
        positions[i].x += 1.0


@tack.kernel(fast_math=True, check_bounds=False, parallel=False, precision=tack.f32)
def total(values: tack.Array | NDArray[np.float32]) -> float:
    result = 0.0
    for i in range(len(values)):
        result += tack.sqrt(values[i])
    return result


@tack.kernel
def checksum(grid: tack.Array, counts: tack.Array) -> tack.i64:
    result: tack.i64 = 0
    rows, columns = grid.shape
    for row, column in tack.ndindex(rows, columns):
        mixed: tack.u32 = grid[row, column]
        history = tack.local_array(tack.u32, ROUNDS)
        left = ROUNDS
        while left > 0:
            left = left - 1
            history[left] = mixed * PRIME
        tack.atomic_add(counts, row, 1)
        result += history[0]
    return result


@tack.device_class
@dataclass(slots=True)
class Signal:
    samples: tack.Array
    rule: Callable[[float], float]

    @tack.func
    def __len__(self) -> int:
        return len(self.samples)

    @tack.func
    def __getitem__(self, k: int) -> float:
        return self.rule(self.samples[k])

    @staticmethod
    @tack.func
    def squared(x: float) -> float:
        return x * x

    @tack.kernel
    def energy(self, scale: float) -> float:
        result = 0.0
        for k in range(len(self)):
            result += scale * self.squared(self[k])
        return result

    @staticmethod
    @tack.kernel
    def silence(samples: tack.Array) -> None:
        for k in range(len(samples)):
            samples[k] = 0.0


class Muted(Signal):
    @tack.func
    def __getitem__(self, k: int) -> float:
        return Signal.__getitem__(self, k) * 0.5

    @tack.kernel
    def energy(self, scale: float) -> float:
        result = 0.0
        for k in range(len(self)):
            result += scale * self[k]
        return result


def twice(kernel: Kernel[..., None], array: tack.Array) -> None:
    kernel(array)
    kernel(array)


def mistakes(array: tack.Array, signal: Signal) -> None:
    fall()  # type: ignore[call-arg]
    fall(array, dt="long")  # type: ignore[arg-type]
    total([1.0, 4.0])  # type: ignore[arg-type]
    signal.energy()  # type: ignore[call-arg]
    damped(1.0, fraction=2.0)  # type: ignore[call-arg]
    tack.atan2(1.0)  # type: ignore[call-arg]
    tack.squareroot(1.0)  # type: ignore[attr-defined]
    array[0] = 1.0
    array.to_numpy()  # type: ignore[attr-defined]


def main() -> None:
    positions = tack.zeros(2, tack.vec3(tack.f32))
    twice(fall, assert_type(positions, tack.Array))
    assert positions.numpy().tolist() == [[2, 0, -20]] * 2
    assert assert_type(total(np.array([1, 4], np.float32)), float) == 3

    counts = tack.zeros(2, tack.i32)
    assert checksum(tack.ones((2, 3), tack.u32), counts) == 6 * 16777619
    assert tack.algorithms.inclusive_scan(counts, counts, 2) == 6

    samples = tack.array([2.0, 4.0])
    signal = Signal(samples, damped)
    assert assert_type(signal.energy(2.0), float) == 10
    assert Muted(samples, damped).energy(scale=2.0) == 3
    Signal.silence(samples)
    assert samples.max() == 0

    assert_type(td.wavelet(extent=2), td.DataSet)


if __name__ == "__main__":
    main()
