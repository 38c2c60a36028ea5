"""The measures of triangles and quads."""

from typing import Any

from tack.dataset.analysis.measures import GAUSS
from tack.dataset.analysis.quality.common import Measures, degrees_between, mean_of, ratio, share
from tack.dataset.authoring.vectors import direction_of, point
from tack.dataset.shapes import Quad, Triangle
from tack.lang.elements import vec4
from tack.lang.func import func
from tack.lang.internal import like, sqrt
from tack.lang.roles import Id, In, Vec


class TriangleMeasures(Measures):
    SHAPE = Triangle
    NAMES = (
        "area", "aspect_frobenius", "aspect_ratio", "condition", "distortion", "edge_ratio",
        "max_angle", "min_angle", "radius_ratio", "relative_size_squared", "scaled_jacobian",
        "shape", "shape_and_size",
    )  # fmt: skip

    @func
    def sides(self, x: In) -> Any:
        return [point(x, 1).norm(), (point(x, 2) - point(x, 1)).norm(), point(x, 2).norm()]

    @func
    def angles(self, x: In) -> Any:
        a, b = point(x, 1), point(x, 2)
        return [degrees_between(a, b), degrees_between(a, a - b), degrees_between(b, b - a)]

    @func
    def area(self, x: In) -> Any:
        return 0.5 * point(x, 1).cross(point(x, 2)).norm()

    @func
    def aspect_frobenius(self, x: In) -> Any:
        return ratio(self.sides(x).norm_sqr(), 4 * sqrt(3) * self.area(x))

    @func
    def aspect_ratio(self, x: In) -> Any:
        sides = self.sides(x)
        return ratio(sides.max() * sides.sum(), 4 * sqrt(3) * self.area(x))

    @func
    def max_angle(self, x: In) -> Any:
        return self.angles(x).max()

    @func
    def min_angle(self, x: In) -> Any:
        return self.angles(x).min()

    @func
    def radius_ratio(self, x: In) -> Any:
        a, b, c = self.sides(x)
        return ratio(a * b * c * (a + b + c), 16 * self.area(x) ** 2)

    @func
    def scaled_jacobian(self, x: In) -> Any:
        a, b, c = self.sides(x)
        return share(4 / sqrt(3) * self.area(x), max(a * b, b * c, c * a))

    @func
    def shape(self, x: In) -> Any:
        return share(4 * sqrt(3) * self.area(x), self.sides(x).norm_sqr())

    condition, distortion, size = aspect_frobenius, Measures.one, area


class QuadMeasures(Measures):
    SHAPE, FRAMES = Quad, 4
    NAMES = (
        "area", "aspect_ratio", "condition", "distortion", "edge_ratio", "jacobian", "max_angle",
        "max_aspect_frobenius", "max_edge_ratio", "med_aspect_frobenius", "min_angle", "oddy",
        "radius_ratio", "relative_size_squared", "scaled_jacobian", "shape", "shape_and_size",
        "shear", "shear_and_size", "skew", "stretch", "taper", "warpage",
    )  # fmt: skip

    def __init__(self) -> None:
        super().__init__()
        self.triangle = TriangleMeasures()

    @func
    def is_triangle(self, x: In) -> Any:
        """A quad that repeats its last corner stands for one, and some measures take it so."""
        return (point(x, 2) == point(x, 3)).min()

    @func
    def axes(self, x: In) -> Any:
        """Twice the vectors between the middles of opposite sides."""
        diagonal, other = point(x, 2), point(x, 1) - point(x, 3)
        return diagonal + other, diagonal - other

    @func
    def edges(self, x: In, k: Id) -> Any:
        return point(x, k + 1 & 3) - point(x, k), point(x, k + 3 & 3) - point(x, k)

    @func
    def frame(self, x: In, k: Id) -> Any:
        u, v = self.axes(x)
        a, b = self.edges(x, k)
        return a, b, direction_of(u.cross(v))

    @func
    def corner(self, x: In, k: Id) -> Any:
        """Its signed and its unsigned Jacobian, and the mean of its squared edges."""
        a, b, normal = self.frame(x, k)
        return [a.cross(b).dot(normal), a.cross(b).norm(), 0.5 * (a.norm_sqr() + b.norm_sqr())]

    @func
    def corners(self, x: In) -> Any:
        """The same three, each for all four corners."""
        a, b, c, d = self.corner(x, 0), self.corner(x, 1), self.corner(x, 2), self.corner(x, 3)
        return [a.x, b.x, c.x, d.x], [a.y, b.y, c.y, d.y], [a.z, b.z, c.z, d.z]

    @func
    def angle_range(self, x: In) -> Any:
        low, high = 360 * self.one(x), 0 * self.one(x)
        for k in range(4):
            a, b = self.edges(x, k)
            low, high = min(low, degrees_between(a, b)), max(high, degrees_between(a, b))
        return low, high

    @func
    def longest_diagonal(self, x: In) -> Any:
        return max(point(x, 2).norm(), (point(x, 3) - point(x, 1)).norm())

    @func
    def area(self, x: In) -> Any:
        signed, _, _ = self.corners(x)
        return 0.25 * signed.sum()

    @func
    def aspect_ratio(self, x: In) -> Any:
        a, d = self.edges(x, 0)
        c, b = self.edges(x, 2)
        sides = vec4(a.norm(), b.norm(), c.norm(), d.norm())
        return ratio(sides.max() * sides.sum(), 4 * self.area(x))

    @func
    def condition(self, x: In) -> Any:
        signed, _, squares = self.corners(x)
        return self.triangle.condition(x) if self.is_triangle(x) else _ratios(squares, signed).max()

    @func
    def distortion(self, x: In) -> Any:
        """The least element of area, at the corners and the Gauss points, over the mean."""
        u, v = self.axes(x)
        twist = point(x, 2) - point(x, 1) - point(x, 3)
        signed, unsigned, _ = self.corners(x)
        least, total = signed.min() if signed.min() < 0 else unsigned.min(), 0 * self.one(x)
        for k in range(4):
            r, s = GAUSS * like(x[0], [2 * (k & 1) - 1, (k & 2) - 1])
            element = (0.5 * u + s * twist).cross(0.5 * v + r * twist).norm()
            least, total = min(least, element), total + element
        return share(4 * least, total)

    @func
    def jacobian(self, x: In) -> Any:
        return 2 * self.triangle.area(x) if self.is_triangle(x) else Measures.jacobian(self, x)

    @func
    def max_angle(self, x: In) -> Any:
        if self.is_triangle(x):
            return self.triangle.max_angle(x)
        _, high = self.angle_range(x)
        return 360 - high if self.jacobian(x) < 0 else high

    @func
    def max_aspect_frobenius(self, x: In) -> Any:
        _, unsigned, squares = self.corners(x)
        return _ratios(squares, unsigned).max()

    @func
    def max_edge_ratio(self, x: In) -> Any:
        u, v = self.axes(x)
        return ratio(max(u.norm(), v.norm()), min(u.norm(), v.norm()))

    @func
    def med_aspect_frobenius(self, x: In) -> Any:
        _, unsigned, squares = self.corners(x)
        return mean_of(_ratios(squares, unsigned).sum(), 4)

    @func
    def min_angle(self, x: In) -> Any:
        low, _ = self.angle_range(x)
        return self.triangle.min_angle(x) if self.is_triangle(x) else low

    @func
    def oddy(self, x: In) -> Any:
        worst = 0 * self.one(x)
        for k in range(4):
            a, b = self.edges(x, k)
            unlike = (a.norm_sqr() - b.norm_sqr()) ** 2 + 4 * a.dot(b) ** 2
            worst = max(worst, ratio(unlike, 2 * a.cross(b).norm_sqr()))
        return worst

    @func
    def radius_ratio(self, x: In) -> Any:
        _, unsigned, squares = self.corners(x)
        reach = max(self.edge_range(x).y, self.longest_diagonal(x))
        return ratio(reach * sqrt(squares.sum()), sqrt(8) * unsigned.min())

    @func
    def shape(self, x: In) -> Any:
        signed, _, squares = self.corners(x)
        return (signed / squares).min() if signed.min() > 0 else 0.0

    @func
    def scaled_jacobian(self, x: In) -> Any:
        return self.triangle.scaled_jacobian(x) if self.is_triangle(x) else self.least_sine(x)

    @func
    def shear(self, x: In) -> Any:
        return max(self.scaled_jacobian(x), 0.0)

    @func
    def skew(self, x: In) -> Any:
        u, v = self.axes(x)
        return abs(direction_of(u).dot(direction_of(v)))

    @func
    def stretch(self, x: In) -> Any:
        return ratio(sqrt(2) * self.edge_range(x).x, self.longest_diagonal(x))

    @func
    def taper(self, x: In) -> Any:
        u, v = self.axes(x)
        return ratio((point(x, 2) - point(x, 1) - point(x, 3)).norm(), min(u.norm(), v.norm()))

    @func
    def warpage(self, x: In) -> Any:
        across = self.normal(x, 0).dot(self.normal(x, 2))
        return min(across, self.normal(x, 1).dot(self.normal(x, 3))) ** 3

    @func
    def normal(self, x: In, k: Id) -> Any:
        a, b = self.edges(x, k)
        return direction_of(a.cross(b))

    size = area


@func
def _ratios(a: Vec, b: Vec) -> Any:
    return [ratio(a.x, b.x), ratio(a.y, b.y), ratio(a.z, b.z), ratio(a.w, b.w)]
