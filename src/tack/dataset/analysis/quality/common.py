"""What the measures of all shapes are built from.

A measure is a method that takes `x`, a local array of the corners, which count from the first in
a unit near the cell's size. A class lists its measures in `NAMES`.
"""

import math
from typing import Any, ClassVar

from tack.dataset.authoring.vectors import point
from tack.dataset.shapes import Shape
from tack.lang.constant import constant
from tack.lang.func import DeviceCallable, device_class, func
from tack.lang.internal import atan2, like
from tack.lang.roles import In, Int, Num, Vec

WORST = constant(1e30)  # For a cell that is flat or inside out, where a measure has no upper limit.


@func
def ratio(a: Num, b: Num) -> Any:
    """For a measure that grows as a cell flattens."""
    return min(a / b, WORST) if b > 0 else like(b, WORST)


@func
def share(a: Num, b: Num) -> Any:
    """For a measure that falls to 0 as a cell flattens."""
    return a / b if b > 0 else like(b, 0)


@func
def mean_of(total: Num, count: Int) -> Any:
    """One corner that has the worst value gives it to the cell."""
    return total / count if total < WORST else like(total, WORST)


@func
def degrees_between(u: Vec, v: Vec) -> Any:
    return atan2(u.cross(v).norm(), u.dot(v)) * (180 / math.pi)


@func
def two_thirds_power(x: Num) -> Any:
    return max(x, 0.0) ** (2 / 3)


@device_class
class Measures:
    SHAPE: ClassVar[type[Shape]]
    NAMES: ClassVar[tuple[str, ...]]
    FRAMES = 0  # How many corners `frame(x, k)` gives the three edges of, right-handed.
    frame: DeviceCallable

    def __init__(self) -> None:
        self.cell: Any = self.SHAPE()

    @func
    def one(self, x: In) -> Any:
        return like(x[0], 1)

    @func
    def edge_range(self, x: In) -> Any:
        low, high = like(x[0], math.inf), like(x[0], 0)
        for e in range(self.cell.NUM_EDGES):
            edge = point(x, self.cell.edge_corner(e, 1)) - point(x, self.cell.edge_corner(e, 0))
            low, high = min(low, edge.norm_sqr()), max(high, edge.norm_sqr())
        return [math.sqrt(low), math.sqrt(high)]

    @func
    def edge_ratio(self, x: In) -> Any:
        low, high = self.edge_range(x)
        return ratio(high, low)

    @func
    def jacobian(self, x: In) -> Any:
        least = like(x[0], math.inf)
        for k in range(self.FRAMES):
            a, b, c = self.frame(x, k)
            least = min(least, a.cross(b).dot(c))
        return least

    @func
    def least_sine(self, x: In) -> Any:
        """The least Jacobian of a corner whose edges are scaled to length 1."""
        least = like(x[0], math.inf)
        for k in range(self.FRAMES):
            a, b, c = self.frame(x, k)
            least = min(least, sine(a, b, c))
        return least


@func
def sine(a: Vec, b: Vec, c: Vec) -> Any:
    return share(a.cross(b).dot(c), math.sqrt(a.norm_sqr() * b.norm_sqr() * c.norm_sqr()))
