"""The size of a cell and the mean of a field over it, both exact for the interpolant."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.dataset.authoring.field_types import wider_real, with_scalar
from tack.dataset.authoring.launch import cell_views, view_of
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.links import next_in_loop
from tack.dataset.shapes import HEXAHEDRON, PYRAMID, QUAD, TETRA, TRIANGLE, WEDGE
from tack.lang.constant import constant
from tack.lang.creation import zeros
from tack.lang.elements import vec3
from tack.lang.func import device_class, func
from tack.lang.internal import from_bits, is_double, like, select, to_bits
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import At, Domain, FieldView, Id, Num, Obj, Out, Val, Vec, compiled_in

GAUSS = constant(0.5 / 3**0.5)  # From the middle of [0, 1] to the two points exact for cubics.


def cell_means(data: DataSet, field: Field, dimension: int | None = None) -> tuple[Array, Array]:
    """Each cell's length, area or volume, and the mean of the field there.

    Given a `dimension`, both are 0 for the cells of any other.
    """
    element = with_scalar(field.values, wider_real(data, field.values))
    if dimension is None or len(data.topology.shapes) == 1:
        measures = new_array(data.num_cells, data.dtype, data.device)
        means = new_array(data.num_cells, element, data.device)
    else:
        measures = zeros(data.num_cells, data.dtype, device=data.device)
        means = zeros(data.num_cells, element, device=data.device)
    for cells in cell_views(data, dimension=dimension):
        _average(cells, view_of(field, cells), _Rule(cells), measures, means)
    return measures, means


@device_class
class _Rule:
    """Points of equal weight. They are enough for the volume element times a field, which is at
    most cubic along each axis, and linear where the cell is an affine image of its reference.
    """

    POINTS = compiled_in(1)
    PARTS = compiled_in(1)  # How many reference cells make up the unit cube or square.

    def __init__(self, cells: Any) -> None:
        is_box = getattr(cells.geometry, "BY_INDICES", False)
        self.POINTS = (
            1 if is_box else {QUAD: 4, WEDGE: 6, HEXAHEDRON: 8, PYRAMID: 8}.get(cells.ID, 1)
        )
        self.PARTS = {TRIANGLE: 2, WEDGE: 2, TETRA: 6}.get(cells.ID, 1)

    @func
    def point(self, cells: Domain, q: Id) -> Any:
        if self.POINTS == 1:
            return cells.parametric_center()
        gauss = 0.5 + GAUSS * cells.real(2 * vec3(q & 1, q >> 1 & 1, q >> 2) - 1)
        if cells.ID == WEDGE:  # The midpoints of a triangle's edges, at two heights.
            return [0.5 * cells.real(q >> 1 != 0), 0.5 * cells.real(q >> 1 != 1), gauss.x]
        return gauss


@kernel
def _average(cells: Domain, u: FieldView, rule: Obj, measures: Out, means: Out) -> None:
    for c in cells:
        # Rises over one corner keep their digits however large the values are.
        first = u.real(u.corner_value(c, 0))
        # Lengths count in the cell's own unit: a tiny volume times a rise would underflow.
        unit = _unit_of(cells, c)
        if cells.IS_REFERENCE:
            measure, integral = _over_reference(cells, u, c, first, rule, 1.0 / unit)
        elif cells.DIMENSION == 2:
            measure, integral = _over_fan(cells, u, c, first, 1.0 / unit)
        else:
            measure, integral = _over_chain(cells, u, c, first, 1.0 / unit)
        size = abs(measure)
        for _ in range(cells.DIMENSION):
            size *= unit
        measures[cells.entity_id(c)] = size
        mean = select(measure == 0, corner_mean(cells, u, c), first + integral / measure)
        means[cells.entity_id(c)] = mean


@func
def _unit_of(cells: Domain, c: At) -> Any:
    """A power of two near the cell's width, so that scaling by it rounds nothing."""
    length = cells.real(1e-30)
    for j in range(1, cells.num_points(c)):
        length = max(length, abs(cells.corner_position(c, j) - cells.corner_position(c, 0)).max())
    digits = 52 if is_double(length) else 23
    return from_bits(to_bits(length) >> digits << digits)


@func
def corner_mean(cells: Domain, u: FieldView, c: At) -> Any:
    total = u.zero(c)
    for j in range(cells.num_points(c)):
        total += u.real(u.corner_value(c, j))
    return total / u.real(cells.num_points(c))


@func
def is_inverted(cells: Domain, c: At) -> Any:
    """Whether a solid is inside out, so that the sides in its tables face inward."""
    if cells.DIMENSION < 3:
        return 0
    r, s, t = cells.geometry.derivatives(c, cells.parametric_center())
    return (r / abs(r).max()).cross(s / abs(s).max()).dot(t) < 0


@func
def _over_reference(cells: Domain, u: FieldView, c: At, first: Val, rule: Obj, scale: Num) -> Any:
    """The measure and the integral of the rise. Both change sign in an inverted cell."""
    measure, integral = cells.real(0), u.zero(c)
    if cells.DIMENSION == 0:
        return measure, integral
    if cells.DIMENSION == 2:
        r, s, _ = cells.geometry.derivatives(c, cells.parametric_center())
        facing = (r * scale).cross(s * scale)
    for q in range(rule.POINTS):
        pc = rule.point(cells, q)
        r, s, t = cells.geometry.derivatives(c, pc)
        r, s, t = r * scale, s * scale, t * scale
        if cells.DIMENSION == 3:
            weight = r.cross(s).dot(t)
        else:
            weight = _signed_length(r.cross(s), facing) if cells.DIMENSION == 2 else r.norm()
        rise = u.zero(c)
        for j in range(1, u.NODES):
            rise += cells.shape_function(j, pc) * (u.real(u.dof(c, j)) - first)
        measure += weight
        integral += weight * rise
    return measure / (rule.POINTS * rule.PARTS), integral / (rule.POINTS * rule.PARTS)


@func
def _signed_length(normal: Vec, facing: Vec) -> Any:
    """Negative for a part that a concave cell folds back over itself."""
    scale = abs(normal).max()  # The square of a small area would underflow.
    length = select(scale == 0, 0.0, scale * (normal / scale).norm())
    return select((normal / scale).dot(facing) < 0, -length, length)


@func
def fan_of(cells: Domain, c: At) -> Any:
    """The mean of a polygon's corners less its corner 0, and twice its area as a vector."""
    count, first = cells.num_points(c), cells.corner_position(c, 0)
    total, normal = like(first, 0), like(first, 0)
    for j in range(1, count):
        spoke = cells.corner_position(c, j) - first
        total += spoke
        normal += spoke.cross(cells.corner_position(c, next_in_loop(j + 1, count)) - first)
    return total / cells.real(count), normal


@func
def facing_of(cells: Domain, c: At) -> Any:
    """Along the normal of a 2D cell."""
    if cells.IS_REFERENCE:
        r, s, _ = cells.geometry.derivatives(c, cells.parametric_center())
        return r.cross(s)
    _, normal = fan_of(cells, c)
    return normal


@func
def middle_segment(cells: Domain, c: At) -> Any:
    """The segment of a line or polyline that has its centre."""
    return (cells.num_points(c) - 1) // 2


@func
def fan_triangle(cells: Domain, c: At, k: Id, middle: Vec, facing: Vec) -> Any:
    """The spokes to corner k and to the next, and the signed area between them."""
    first, after = cells.corner_position(c, 0), next_in_loop(k + 1, cells.num_points(c))
    a = cells.corner_position(c, k) - first - middle
    b = cells.corner_position(c, after) - first - middle
    return a, b, 0.5 * _signed_length(a.cross(b), facing)


@func
def _over_fan(cells: Domain, u: FieldView, c: At, first: Val, scale: Num) -> Any:
    middle, facing = fan_of(cells, c)
    count, hub = cells.num_points(c), corner_mean(cells, u, c) - first
    measure, integral = cells.real(0), u.zero(c)
    for k in range(count):
        _, _, area = fan_triangle(cells, c, k, middle, facing)
        area = area * scale * scale
        start, end = u.corner_value(c, k), u.corner_value(c, next_in_loop(k + 1, count))
        measure += area
        integral += area * (hub + (u.real(start) - first) + (u.real(end) - first))
    return measure, integral / 3.0


@func
def _over_chain(cells: Domain, u: FieldView, c: At, first: Val, scale: Num) -> Any:
    measure, integral = cells.real(0), u.zero(c)
    for k in range(cells.num_points(c) - 1):
        length = ((cells.corner_position(c, k + 1) - cells.corner_position(c, k)) * scale).norm()
        start, end = u.real(u.corner_value(c, k)), u.real(u.corner_value(c, k + 1))
        measure += length
        integral += length * ((start - first) + (end - first))
    return measure, integral * 0.5
