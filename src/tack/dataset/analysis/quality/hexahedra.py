"""The measures of hexahedra."""

import math
from typing import Any

from tack.dataset.analysis.measures import GAUSS
from tack.dataset.analysis.quality.common import mean_of, ratio, share, sine, two_thirds_power
from tack.dataset.analysis.quality.solids import SolidMeasures, condition_of, edges_to
from tack.dataset.authoring.vectors import direction_of, point
from tack.dataset.shapes import Hexahedron
from tack.lang.constant import constant
from tack.lang.elements import vec3
from tack.lang.func import func
from tack.lang.internal import like, sqrt
from tack.lang.roles import Id, In, Vec

# For each corner, the three that its edges lead to.
_ENDS = constant([1, 3, 4, 2, 0, 5, 3, 1, 6, 0, 2, 7, 7, 5, 0, 4, 6, 1, 5, 7, 2, 6, 4, 3])


@func
def _oddy(a: Vec, b: Vec, c: Vec) -> Any:
    squares, mixed = vec3(a.dot(a), b.dot(b), c.dot(c)), vec3(a.dot(b), b.dot(c), c.dot(a))
    unlike = (squares - squares.sum() / 3).norm_sqr() + 2 * mixed.norm_sqr()
    return ratio(unlike, two_thirds_power(a.cross(b).dot(c)) ** 2)


class HexahedronMeasures(SolidMeasures):
    SHAPE, FRAMES = Hexahedron, 8
    NAMES = (
        "condition", "diagonal", "dimension", "distortion", "edge_ratio", "jacobian",
        "max_aspect_frobenius", "max_edge_ratio", "med_aspect_frobenius", "oddy",
        "relative_size_squared", "scaled_jacobian", "shape", "shape_and_size", "shear",
        "shear_and_size", "skew", "stretch", "taper", "volume",
    )  # fmt: skip

    @func
    def frame(self, x: In, k: Id) -> Any:
        return edges_to(x, k, _ENDS[3 * k], _ENDS[3 * k + 1], _ENDS[3 * k + 2])

    @func
    def axes(self, x: In) -> Any:
        """The vectors between the middles of opposite faces."""
        a, b = point(x, 6), point(x, 7) - point(x, 1)
        c, d = point(x, 4) - point(x, 2), point(x, 5) - point(x, 3)
        return 0.25 * (a - b - c + d), 0.25 * (a + b - c - d), 0.25 * (a + b + c + d)

    @func
    def diagonals(self, x: In) -> Any:
        a, b = point(x, 6), point(x, 7) - point(x, 1)
        c, d = point(x, 4) - point(x, 2), point(x, 5) - point(x, 3)
        return [a.norm(), b.norm(), c.norm(), d.norm()]

    @func
    def at_gauss_point(self, x: In, k: Id) -> Any:
        """The derivatives of the position, at the point that is near corner k."""
        pc = 0.5 + GAUSS * (2 * like(x[0], self.cell.parametric_point(k)) - 1)
        a, b, c = point(x, 0), point(x, 0), point(x, 0)
        for j in range(1, 8):
            r, s, t = self.cell.shape_gradient(j, pc)
            a, b, c = a + r * point(x, j), b + s * point(x, j), c + t * point(x, j)
        return a, b, c

    @func
    def conditions(self, x: In) -> Any:
        """The greatest and the sum, over the corners."""
        worst, total = like(x[0], 0), like(x[0], 0)
        for k in range(8):
            a, b, c = self.frame(x, k)
            condition = condition_of(a, b, c)
            worst, total = max(worst, condition), total + condition
        return worst, total

    @func
    def diagonal(self, x: In) -> Any:
        return ratio(self.diagonals(x).min(), self.diagonals(x).max())

    @func
    def dimension(self, x: In) -> Any:
        """The length that limits a time step: the volume over the norm of its gradient."""
        total = like(x[0], 0)
        for j in range(8):
            a, b, c = self.frame(x, j)
            # The corners across the three faces at j.
            p, q, r = _ENDS[3 * j], _ENDS[3 * j + 1], _ENDS[3 * j + 2]
            ab, bc, ca = edges_to(x, j, _across(j, p, q), _across(j, q, r), _across(j, r, p))
            rim = (a - b).cross(ab) + (b - c).cross(bc) + (c - a).cross(ca)
            total += ((rim + a.cross(b) + b.cross(c) + c.cross(a)) / 12).norm_sqr()
        return share(abs(self.volume(x)), sqrt(2 * total))

    @func
    def distortion(self, x: In) -> Any:
        least = SolidMeasures.jacobian(self, x)
        for k in range(8):
            a, b, c = self.at_gauss_point(x, k)
            least = min(least, a.cross(b).dot(c))
        volume = self.volume(x)
        return ratio(-least if volume < 0 else least, abs(volume))

    @func
    def jacobian(self, x: In) -> Any:
        a, b, c = self.axes(x)
        return min(SolidMeasures.jacobian(self, x), a.cross(b).dot(c))

    @func
    def max_aspect_frobenius(self, x: In) -> Any:
        worst, _ = self.conditions(x)
        return worst

    @func
    def max_edge_ratio(self, x: In) -> Any:
        a, b, c = self.axes(x)
        lengths = vec3(a.norm(), b.norm(), c.norm())
        return ratio(lengths.max(), lengths.min())

    @func
    def med_aspect_frobenius(self, x: In) -> Any:
        _, total = self.conditions(x)
        return mean_of(total, 8)

    @func
    def oddy(self, x: In) -> Any:
        a, b, c = self.axes(x)
        worst = _oddy(a, b, c)
        for k in range(8):
            a, b, c = self.frame(x, k)
            worst = max(worst, _oddy(a, b, c))
        return worst

    @func
    def scaled_jacobian(self, x: In) -> Any:
        a, b, c = self.axes(x)
        return min(self.least_sine(x), sine(a, b, c))

    @func
    def shape(self, x: In) -> Any:
        least = like(x[0], math.inf)
        for k in range(8):
            a, b, c = self.frame(x, k)
            squares = a.norm_sqr() + b.norm_sqr() + c.norm_sqr()
            least = min(least, share(3 * two_thirds_power(a.cross(b).dot(c)), squares))
        return least

    @func
    def shear(self, x: In) -> Any:
        return max(self.least_sine(x), 0.0)

    @func
    def size(self, x: In) -> Any:
        total = like(x[0], 0)
        for k in range(8):
            a, b, c = self.frame(x, k)
            total += a.cross(b).dot(c)
        return total / 8

    @func
    def skew(self, x: In) -> Any:
        a, b, c = self.axes(x)
        a, b, c = direction_of(a), direction_of(b), direction_of(c)
        return max(abs(a.dot(b)), abs(b.dot(c)), abs(c.dot(a)))

    @func
    def stretch(self, x: In) -> Any:
        shortest, _ = self.edge_range(x)
        return ratio(sqrt(3) * shortest, self.diagonals(x).max())

    @func
    def taper(self, x: In) -> Any:
        a, b, c = self.axes(x)
        p, q = point(x, 6), point(x, 7) + point(x, 1)
        r, s = point(x, 4) + point(x, 2), point(x, 5) + point(x, 3)
        ab = ratio((p - q + r - s).norm(), 4 * min(a.norm(), b.norm()))
        bc = ratio((p + q - r - s).norm(), 4 * min(b.norm(), c.norm()))
        return max(ab, bc, ratio((p - q - r + s).norm(), 4 * min(c.norm(), a.norm())))

    condition = max_aspect_frobenius


@func
def _across(j: Id, p: Id, q: Id) -> Any:
    """The fourth corner of the face with these three. The four numbers of each face cancel."""
    return j ^ p ^ q
