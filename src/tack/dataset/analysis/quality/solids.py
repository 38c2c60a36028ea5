"""The measures of tetrahedra, wedges and pyramids."""

import math
from typing import Any

from tack.dataset.analysis.quality.common import (
    Measures,
    degrees_between,
    mean_of,
    ratio,
    share,
    two_thirds_power,
)
from tack.dataset.analysis.quality.flat_cells import QuadMeasures
from tack.dataset.authoring.vectors import point
from tack.dataset.shapes import Pyramid, Tetra, Wedge
from tack.lang.constant import constant
from tack.lang.func import func
from tack.lang.internal import like, sqrt
from tack.lang.roles import Id, In, Vec

# For each corner, the three that its edges lead to.
_OF_TETRA = constant([1, 2, 3, 2, 0, 3, 0, 1, 3, 0, 2, 1])
_OF_WEDGE = constant([1, 2, 3, 2, 0, 4, 0, 1, 5, 5, 4, 0, 3, 5, 1, 4, 3, 2])


@func
def edges_to(x: In, k: Id, a: Id, b: Id, c: Id) -> Any:
    return point(x, a) - point(x, k), point(x, b) - point(x, k), point(x, c) - point(x, k)


@func
def condition_of(a: Vec, b: Vec, c: Vec) -> Any:
    """That of the matrix with these columns, in the Frobenius norm, over that of a rotation."""
    squares = a.norm_sqr() + b.norm_sqr() + c.norm_sqr()
    cofactors = a.cross(b).norm_sqr() + b.cross(c).norm_sqr() + c.cross(a).norm_sqr()
    return ratio(sqrt(squares * cofactors), 3 * a.cross(b).dot(c))


@func
def _squared_edges(a: Vec, b: Vec, c: Vec) -> Any:
    """Their sum, for the tetrahedron 0, a, b, c."""
    spokes = a.norm_sqr() + b.norm_sqr() + c.norm_sqr()
    return spokes + (a - b).norm_sqr() + (b - c).norm_sqr() + (c - a).norm_sqr()


@func
def _frobenius(a: Vec, b: Vec, c: Vec) -> Any:
    determinant = abs(a.cross(b).dot(c))
    return ratio(_squared_edges(a, b, c), 6 * two_thirds_power(sqrt(2) * determinant))


@func
def _scaled_jacobian(a: Vec, b: Vec, c: Vec) -> Any:
    """It is scaled by the corner whose edges have the greatest product."""
    p, q, r = a.norm_sqr(), b.norm_sqr(), c.norm_sqr()
    pq, qr, rp = (a - b).norm_sqr(), (b - c).norm_sqr(), (c - a).norm_sqr()
    most = max(p * q * r, p * pq * rp, q * qr * pq, r * rp * qr)
    return share(sqrt(2) * a.cross(b).dot(c), sqrt(most))


class SolidMeasures(Measures):
    @func
    def volume(self, x: In) -> Any:
        """Each face is taken as the fan about the mean of its corners."""
        total, cell = like(x[0], 0), self.cell
        for f in range(cell.NUM_FACES):
            a, b = point(x, cell.face_corner(f, 0)), point(x, cell.face_corner(f, 1))
            c, d = point(x, cell.face_corner(f, 2)), point(x, cell.face_corner(f, 3))
            total += (a + b + c + d).dot((c - a).cross(d - b))  # In a triangle, d is a.
        return total / 24


class TetraMeasures(Measures):
    SHAPE, FRAMES = Tetra, 4
    NAMES = (
        "aspect_frobenius", "aspect_gamma", "aspect_ratio", "collapse_ratio", "condition",
        "distortion", "edge_ratio", "jacobian", "min_angle", "radius_ratio",
        "relative_size_squared", "scaled_jacobian", "shape", "shape_and_size", "volume",
    )  # fmt: skip

    @func
    def frame(self, x: In, k: Id) -> Any:
        return edges_to(x, k, _OF_TETRA[3 * k], _OF_TETRA[3 * k + 1], _OF_TETRA[3 * k + 2])

    @func
    def opposite(self, x: In, k: Id) -> Any:
        """Twice the area vector of the face across from corner k."""
        a, b, c = self.frame(x, k)
        return (b - a).cross(c - a)

    @func
    def twice_surface(self, x: In) -> Any:
        total = like(x[0], 0)
        for k in range(4):
            total += self.opposite(x, k).norm()
        return total

    @func
    def jacobian(self, x: In) -> Any:
        return point(x, 1).cross(point(x, 2)).dot(point(x, 3))

    @func
    def volume(self, x: In) -> Any:
        return self.jacobian(x) / 6

    @func
    def aspect_frobenius(self, x: In) -> Any:
        return _frobenius(point(x, 1), point(x, 2), point(x, 3))

    @func
    def aspect_gamma(self, x: In) -> Any:
        mean = _squared_edges(point(x, 1), point(x, 2), point(x, 3)) / 6
        return ratio(mean * sqrt(mean), sqrt(2) * abs(self.jacobian(x)))

    @func
    def aspect_ratio(self, x: In) -> Any:
        _, longest = self.edge_range(x)
        return ratio(longest * self.twice_surface(x), sqrt(24) * abs(self.jacobian(x)))

    @func
    def collapse_ratio(self, x: In) -> Any:
        least = like(x[0], math.inf)
        for k in range(4):
            a, b, c = self.frame(x, k)
            longest = sqrt(max((a - b).norm_sqr(), (b - c).norm_sqr(), (c - a).norm_sqr()))
            least = min(least, share(self.jacobian(x), self.opposite(x, k).norm() * longest))
        return least

    @func
    def condition(self, x: In) -> Any:
        a, b, c = self.frame(x, 0)
        sign = -1.0 if self.jacobian(x) < 0 else 1.0
        return sign * condition_of(sign * a, (2 * b - a) / sqrt(3), (3 * c - a - b) / sqrt(6))

    @func
    def min_angle(self, x: In) -> Any:
        """Between two faces. At the edges 0-2 and 1-3, VTK takes the angle's supplement."""
        least = like(x[0], 180)
        for k in range(1, 4):
            for m in range(k):
                angle = degrees_between(self.opposite(x, k), self.opposite(x, m))
                least = min(least, angle if k - m == 2 else 180 - angle)
        return least

    @func
    def radius_ratio(self, x: In) -> Any:
        a, b, c = self.frame(x, 0)
        center = a.norm_sqr() * b.cross(c) + b.norm_sqr() * c.cross(a) + c.norm_sqr() * a.cross(b)
        return ratio(center.norm() * self.twice_surface(x), 6 * self.jacobian(x) ** 2)

    @func
    def scaled_jacobian(self, x: In) -> Any:
        return _scaled_jacobian(point(x, 1), point(x, 2), point(x, 3))

    @func
    def shape(self, x: In) -> Any:
        a, b, c = self.frame(x, 0)
        return share(6 * two_thirds_power(sqrt(2) * self.jacobian(x)), _squared_edges(a, b, c))

    distortion, size = Measures.one, volume


class WedgeMeasures(SolidMeasures):
    SHAPE, FRAMES = Wedge, 6
    NAMES = (
        "condition", "distortion", "edge_ratio", "jacobian", "max_aspect_frobenius",
        "scaled_jacobian", "shape", "volume",
    )  # fmt: skip

    @func
    def frame(self, x: In, k: Id) -> Any:
        return edges_to(x, k, _OF_WEDGE[3 * k], _OF_WEDGE[3 * k + 1], _OF_WEDGE[3 * k + 2])

    @func
    def distortion(self, x: In) -> Any:
        volume = self.volume(x)
        return ratio((-0.5 if volume < 0 else 0.5) * self.jacobian(x), abs(volume))

    @func
    def max_aspect_frobenius(self, x: In) -> Any:
        worst = like(x[0], 0)
        for k in range(6):
            a, b, c = self.frame(x, k)
            worst = max(worst, _frobenius(a, b, c))
        return mean_of(worst, 1.16477)  # That of a wedge whose edges are all equal.

    @func
    def scaled_jacobian(self, x: In) -> Any:
        return 2 / sqrt(3) * self.least_sine(x)

    @func
    def shape(self, x: In) -> Any:
        least = like(x[0], 1)
        for k in range(6):
            a, b, c = self.frame(x, k)
            squares = a.norm_sqr() + b.norm_sqr() + c.norm_sqr()
            size = two_thirds_power(2 / sqrt(3) * a.cross(b).dot(c))
            least = min(least, share(3 * size, squares))
        return least

    condition = max_aspect_frobenius


class PyramidMeasures(SolidMeasures):
    SHAPE, FRAMES = Pyramid, 4
    NAMES = "jacobian", "scaled_jacobian", "shape", "volume"

    def __init__(self) -> None:
        super().__init__()
        self.base = QuadMeasures()

    @func
    def frame(self, x: In, k: Id) -> Any:
        return edges_to(x, k, k + 1 & 3, k + 3 & 3, 4)

    @func
    def scaled_jacobian(self, x: In) -> Any:
        """From the tetrahedra at the corners of the base. Past 1, it is folded back."""
        least = like(x[0], math.inf)
        for k in range(4):
            a, b, c = self.frame(x, k)
            least = min(least, sqrt(2) * _scaled_jacobian(a, b, c))
        return max(min(least, 2 - least), 0.0)

    @func
    def shape(self, x: In) -> Any:
        """That of the base, less as the apex leans, or is too high or too low."""
        rise = point(x, 4) - 0.25 * (point(x, 1) + point(x, 2) + point(x, 3))
        height = max(rise.dot(self.base.normal(x, 0)), 0.0)
        _, longest = self.edge_range(x)
        ideal = longest / sqrt(2)
        fit = share(min(height, ideal), max(height, ideal))
        return self.base.shape(x) * share(height, rise.norm()) * fit
