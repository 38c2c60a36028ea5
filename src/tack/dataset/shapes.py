"""The shapes of cells, with VTK's numbers, corner order and interpolation."""

from typing import Any, ClassVar

from tack.lang.constant import constant
from tack.lang.func import DeviceCallable, device_class, func
from tack.lang.internal import intrinsics
from tack.lang.roles import Id, Num, Vec
from tack.surface import public, showing

__all__ = [
    "HEXAHEDRON",
    "LINE",
    "PIXEL",
    "PYRAMID",
    "QUAD",
    "TETRA",
    "TRIANGLE",
    "VERTEX",
    "VOXEL",
    "WEDGE",
    "Hexahedron",
    "Line",
    "Pixel",
    "Pyramid",
    "Quad",
    "Tetra",
    "Triangle",
    "Vertex",
    "Voxel",
    "Wedge",
]
__dir__ = showing(__all__)

VERTEX = constant(1)
LINE = constant(3)
POLY_LINE = constant(4)
TRIANGLE = constant(5)
POLYGON = constant(7)
PIXEL = constant(8)
QUAD = constant(9)
TETRA = constant(10)
VOXEL = constant(11)
HEXAHEDRON = constant(12)
WEDGE = constant(13)
PYRAMID = constant(14)

Rows = tuple[tuple[int, ...], ...]


# The methods below keep their tables in closures: on a class, one would add to a call's checks.


def _table_of(rows: Rows) -> tuple[Any, Any]:
    """The rows end to end, and their width. A short one goes round again, as its loop does."""
    width = constant(max(map(len, rows), default=1))
    return constant([row[k % len(row)] for row in rows for k in range(width)] or [0]), width


def _edge_corner_method(edges: Rows) -> DeviceCallable:
    table, width = _table_of(edges)

    @func
    def edge_corner(self: Any, e: Id, k: Id) -> Any:
        """The cell's corner at end `k` of edge `e`."""
        return table[e * width + k]

    return edge_corner


def _face_corner_method(faces: Rows) -> DeviceCallable:
    table, width = _table_of(faces)

    @func
    def face_corner(self: Any, f: Id, k: Id) -> Any:
        """The cell's corner at place `k` around face `f`."""
        return table[f * width + k]

    return face_corner


def _face_kind_methods(faces: Rows, quad: int) -> tuple[DeviceCallable, DeviceCallable]:
    sizes = constant([len(face) for face in faces] or [0])
    shapes = constant([TRIANGLE if len(face) == 3 else quad for face in faces] or [0])

    @func
    def face_num_points(self: Any, f: Id) -> Any:
        """The number of corners of face `f`."""
        return sizes[f]

    @func
    def face_shape(self: Any, f: Id) -> Any:
        """The type number of face `f`: `TRIANGLE`, `QUAD` or `PIXEL`."""
        return shapes[f]

    return face_num_points, face_shape


def _points_method(corners: Rows) -> DeviceCallable:
    r, s, t = (constant([float(corner[axis]) for corner in corners]) for axis in range(3))

    @func
    def parametric_point(self: Any, j: Id) -> Any:
        """The parametric coordinates of corner `j`."""
        return [r[j], s[j], t[j]]

    return parametric_point


@device_class
class Shape:
    """A kind of cell. Those with a reference cell have a fixed number of corners."""

    ID: ClassVar[int]
    DIMENSION: ClassVar[int]
    IS_REFERENCE: ClassVar[bool] = False
    NUM_POINTS: ClassVar[int] = 0
    NUM_EDGES: ClassVar[int] = 0
    NUM_FACES: ClassVar[int] = 0

    _corners: ClassVar[Rows] = ()  # Their parametric coordinates.
    _edges: ClassVar[Rows] = ()
    _faces: ClassVar[Rows] = ()
    _sides: ClassVar[Rows] = ()  # The faces, or in 2D the edges, wound to face outward.
    _segments: ClassVar[Rows] = ()  # The edges, and for a line the line itself.


class Polygon(Shape):
    """A loop of three or more points."""

    ID, DIMENSION = POLYGON, 2


class Polyline(Shape):
    """A chain of two or more points."""

    ID, DIMENSION = POLY_LINE, 1


@public(
    "ID", "DIMENSION", "NUM_POINTS", "NUM_EDGES", "NUM_FACES", "parametric_point",
    "parametric_center", "is_inside", "shape_function", "shape_gradient", "edge_corner",
    "face_corner", "face_num_points", "face_shape",
)  # fmt: skip
class ReferenceShape(Shape):
    """A subclass gives its tables, and `_weights` and `_slopes` for all corners at once."""

    IS_REFERENCE = True

    _weights: DeviceCallable  # A vector of the shape functions.
    _slopes: DeviceCallable  # Three such vectors: their derivatives along each parametric axis.
    parametric_point: DeviceCallable
    edge_corner: DeviceCallable
    face_corner: DeviceCallable
    face_num_points: DeviceCallable
    face_shape: DeviceCallable
    _side_corner: DeviceCallable

    def __init_subclass__(cls) -> None:
        cls.NUM_POINTS, cls.NUM_EDGES = len(cls._corners), len(cls._edges)
        cls.NUM_FACES = len(cls._faces)
        cls._sides = cls._sides or cls._faces or cls._edges
        cls._segments = cls._segments or cls._edges
        quad = PIXEL if cls.ID == VOXEL else QUAD
        cls.parametric_point = _points_method(cls._corners)
        cls.edge_corner = _edge_corner_method(cls._edges)
        cls.face_corner = _face_corner_method(cls._faces)
        cls._side_corner = _face_corner_method(cls._sides)
        cls.face_num_points, cls.face_shape = _face_kind_methods(cls._faces, quad)

    @func
    def parametric_center(self) -> Any:
        """The mean of the corners' parametric coordinates."""
        if self.ID == TRIANGLE:
            return [1.0 / 3.0, 1.0 / 3.0, 0.0]
        if self.ID == TETRA:
            return [0.25, 0.25, 0.25]
        if self.ID == WEDGE:
            return [1.0 / 3.0, 1.0 / 3.0, 0.5]
        if self.ID == PYRAMID:
            return [0.4, 0.4, 0.2]
        return [0.5 if self.DIMENSION > 0 else 0.0, 0.5 if self.DIMENSION > 1 else 0.0,
                0.5 if self.DIMENSION > 2 else 0.0]  # fmt: skip

    @func
    def shape_function(self, j: Id, pc: Vec) -> Any:
        """The weight of corner `j` at a parametric point."""
        return self._weights(pc)[j]

    @func
    def shape_gradient(self, j: Id, pc: Vec) -> Any:
        """The derivatives of that weight along the three parametric axes."""
        along_r, along_s, along_t = self._slopes(pc)
        return [along_r[j], along_s[j], along_t[j]]

    @func
    def is_inside(self, pc: Vec, tol: Num) -> Any:
        """Whether a parametric point is in the cell, or within `tol` of it."""
        r, s, t = pc
        own = [r if self.DIMENSION > 0 else 0.0, s if self.DIMENSION > 1 else 0.0,
               t if self.DIMENSION > 2 else 0.0]  # fmt: skip
        is_in_box = intrinsics.all(own >= -tol) & intrinsics.all(own <= 1.0 + tol)
        if self.ID == TRIANGLE or self.ID == WEDGE:
            return is_in_box & (r + s <= 1.0 + tol)
        if self.ID == TETRA:
            return is_in_box & (r + s + t <= 1.0 + tol)
        return is_in_box


class Vertex(ReferenceShape):
    """A single point."""

    ID, DIMENSION = VERTEX, 0
    _corners = ((0, 0, 0),)

    @func
    def _weights(self, pc: Vec) -> Any:
        return [1.0]

    @func
    def _slopes(self, pc: Vec) -> Any:
        return [0.0], [0.0], [0.0]


class Line(ReferenceShape):
    """A straight segment."""

    ID, DIMENSION = LINE, 1
    _corners = ((0, 0, 0), (1, 0, 0))
    _segments = ((0, 1),)

    @func
    def _weights(self, pc: Vec) -> Any:
        return [1.0 - pc.x, pc.x]

    @func
    def _slopes(self, pc: Vec) -> Any:
        return [-1.0, 1.0], [0.0, 0.0], [0.0, 0.0]


@func
def _triangle(pc: Vec) -> Any:
    return [1.0 - pc.x - pc.y, pc.x, pc.y]


class Triangle(ReferenceShape):
    """A linear triangle."""

    ID, DIMENSION = TRIANGLE, 2
    _corners = ((0, 0, 0), (1, 0, 0), (0, 1, 0))
    _edges = ((0, 1), (1, 2), (2, 0))

    @func
    def _weights(self, pc: Vec) -> Any:
        return _triangle(pc)

    @func
    def _slopes(self, pc: Vec) -> Any:
        return [-1.0, 1.0, 0.0], [-1.0, 0.0, 1.0], [0.0, 0.0, 0.0]


@func
def _square(pc: Vec) -> Any:
    """The bilinear weights of a square's corners, anticlockwise, and their two derivatives."""
    r, s = pc.x, pc.y
    u, v = 1.0 - r, 1.0 - s
    return [u * v, r * v, r * s, u * s], [-v, v, s, -s], [-u, -r, r, u]


@func
def _stacked(low: Vec, high: Vec) -> Any:
    return [low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w]


@func
def _stacked_triangles(low: Vec, high: Vec) -> Any:
    return [low.x, low.y, low.z, high.x, high.y, high.z]


@func
def _with_apex(base: Vec, apex: Num) -> Any:
    return [base.x, base.y, base.z, base.w, apex]


class Quad(ReferenceShape):
    """A bilinear quadrilateral, with its corners in a loop."""

    ID, DIMENSION = QUAD, 2
    _corners = ((0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0))
    _edges = ((0, 1), (1, 2), (2, 3), (3, 0))

    @func
    def _weights(self, pc: Vec) -> Any:
        square, _, _ = _square(pc)
        return square

    @func
    def _slopes(self, pc: Vec) -> Any:
        _, along_r, along_s = _square(pc)
        return along_r, along_s, [0.0, 0.0, 0.0, 0.0]


class Pixel(ReferenceShape):
    """A rectangle, with its corners in the order of a grid's points."""

    ID, DIMENSION = PIXEL, 2
    _corners = ((0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0))
    _edges = ((0, 1), (1, 3), (2, 3), (0, 2))
    _sides = ((0, 1), (1, 3), (3, 2), (2, 0))

    @func
    def _weights(self, pc: Vec) -> Any:
        square, _, _ = _square(pc)
        return square.xywz

    @func
    def _slopes(self, pc: Vec) -> Any:
        _, along_r, along_s = _square(pc)
        return along_r.xywz, along_s.xywz, [0.0, 0.0, 0.0, 0.0]


class Tetra(ReferenceShape):
    """A linear tetrahedron. Corners 0, 1, 2 run anticlockwise seen from corner 3."""

    ID, DIMENSION = TETRA, 3
    _corners = ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1))
    _edges = ((0, 1), (1, 2), (2, 0), (0, 3), (1, 3), (2, 3))
    _faces = ((0, 1, 3), (1, 2, 3), (2, 0, 3), (0, 2, 1))

    @func
    def _weights(self, pc: Vec) -> Any:
        return [1.0 - pc.x - pc.y - pc.z, pc.x, pc.y, pc.z]

    @func
    def _slopes(self, pc: Vec) -> Any:
        return [-1.0, 1.0, 0.0, 0.0], [-1.0, 0.0, 1.0, 0.0], [-1.0, 0.0, 0.0, 1.0]


@func
def _extruded(square: Vec, t: Num) -> Any:
    return _stacked(square * (1.0 - t), square * t)


class Hexahedron(ReferenceShape):
    """A trilinear brick: a loop of four corners, anticlockwise seen from the next four."""

    ID, DIMENSION = HEXAHEDRON, 3
    _corners = (*Quad._corners, (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1))
    _edges = ((0, 1), (1, 2), (3, 2), (0, 3), (4, 5), (5, 6), (7, 6), (4, 7),
              (0, 4), (1, 5), (3, 7), (2, 6))  # fmt: skip
    _faces = ((0, 4, 7, 3), (1, 2, 6, 5), (0, 1, 5, 4), (3, 7, 6, 2), (0, 3, 2, 1), (4, 5, 6, 7))

    @func
    def _weights(self, pc: Vec) -> Any:
        square, _, _ = _square(pc)
        return _extruded(square, pc.z)

    @func
    def _slopes(self, pc: Vec) -> Any:
        square, along_r, along_s = _square(pc)
        return _extruded(along_r, pc.z), _extruded(along_s, pc.z), _stacked(-square, square)


class Voxel(ReferenceShape):
    """A box, with its corners in the order of a grid's points. Its faces are pixels."""

    ID, DIMENSION = VOXEL, 3
    _corners = (*Pixel._corners, (0, 0, 1), (1, 0, 1), (0, 1, 1), (1, 1, 1))
    _edges = ((0, 1), (1, 3), (2, 3), (0, 2), (4, 5), (5, 7), (6, 7), (4, 6),
              (0, 4), (1, 5), (2, 6), (3, 7))  # fmt: skip
    _faces = ((2, 0, 6, 4), (1, 3, 5, 7), (0, 1, 4, 5), (3, 2, 7, 6), (1, 0, 3, 2), (4, 5, 6, 7))
    _sides = tuple((a, b, d, c) for a, b, c, d in _faces)

    @func
    def _weights(self, pc: Vec) -> Any:
        square, _, _ = _square(pc)
        return _extruded(square.xywz, pc.z)

    @func
    def _slopes(self, pc: Vec) -> Any:
        square, along_r, along_s = _square(pc)
        along_t = _stacked(-square.xywz, square.xywz)
        return _extruded(along_r.xywz, pc.z), _extruded(along_s.xywz, pc.z), along_t


class Wedge(ReferenceShape):
    """A triangular prism. Corners 0, 1, 2 run anticlockwise seen from corners 3, 4, 5."""

    ID, DIMENSION = WEDGE, 3
    _corners = (*Triangle._corners, (0, 0, 1), (1, 0, 1), (0, 1, 1))
    _edges = ((0, 1), (1, 2), (2, 0), (3, 4), (4, 5), (5, 3), (0, 3), (1, 4), (2, 5))
    _faces = ((0, 2, 1), (3, 4, 5), (0, 1, 4, 3), (1, 2, 5, 4), (2, 0, 3, 5))

    @func
    def _weights(self, pc: Vec) -> Any:
        triangle = _triangle(pc)
        return _stacked_triangles(triangle * (1.0 - pc.z), triangle * pc.z)

    @func
    def _slopes(self, pc: Vec) -> Any:
        triangle, low, high = _triangle(pc), 1.0 - pc.z, pc.z
        along_r, along_s = [-low, low, 0.0, -high, high, 0.0], [-low, 0.0, low, -high, 0.0, high]
        return along_r, along_s, _stacked_triangles(-triangle, triangle)


class Pyramid(ReferenceShape):
    """A quadrilateral, anticlockwise seen from the apex, which is the whole plane t = 1."""

    ID, DIMENSION = PYRAMID, 3
    _corners = (*Quad._corners, (0, 0, 1))
    _edges = ((0, 1), (1, 2), (2, 3), (3, 0), (0, 4), (1, 4), (2, 4), (3, 4))
    _faces = ((0, 3, 2, 1), (0, 1, 4), (1, 2, 4), (2, 3, 4), (3, 0, 4))

    @func
    def _weights(self, pc: Vec) -> Any:
        square, _, _ = _square(pc)
        return _with_apex(square * (1.0 - pc.z), pc.z)

    @func
    def _slopes(self, pc: Vec) -> Any:
        square, along_r, along_s = _square(pc)
        low = 1.0 - pc.z
        along_t = _with_apex(-square, 1.0)
        return _with_apex(along_r * low, 0.0), _with_apex(along_s * low, 0.0), along_t


_SOLIDS = Tetra, Voxel, Hexahedron, Wedge, Pyramid
SHAPES: dict[int, type[Shape]] = {
    int(shape.ID): shape
    for shape in (Vertex, Line, Polyline, Triangle, Polygon, Pixel, Quad, *_SOLIDS)
}
