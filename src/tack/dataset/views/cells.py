"""What a kernel sees of the cells of one shape."""

from typing import Any

from tack.arrays.operands import Operand
from tack.dataset.links import Links, next_in_loop
from tack.dataset.shapes import Shape
from tack.lang.constant import constant
from tack.lang.elements import mat3, vec3
from tack.lang.func import device_class, func
from tack.lang.internal import is_double, select
from tack.lang.roles import At, Domain, FieldView, Id, Num, Obj, Vec, compiled_in

_NAN = constant(float("nan"))


@device_class
class Cells:
    """The loop variable `c` is a key of `links`, or a position in `ids` if there are any.

    `geometry`, `real`, `face_numbers` and `edge_numbers` are added for the kernels that have them.
    """

    __tack_iterate__: tuple[str, ...] = ("count",)
    ID = DIMENSION = NUM_POINTS = NUM_EDGES = NUM_FACES = compiled_in(0)
    IS_REFERENCE = HAS_IDS = HAS_SLOTS = IS_SELECTION = compiled_in(False)

    shape: Any
    links: Any
    ids: Any
    slots: Any
    geometry: Any
    real: Any
    face_numbers: Any
    edge_numbers: Any

    def __init__(
        self,
        shape: type[Shape],
        links: Links,
        count: int,
        ids: Operand | None = None,
        *,
        is_selection: bool = False,
        slots: Operand | None = None,
    ) -> None:
        """A selection has been asked for, and `slots` are the places of `ids` in the request."""
        self.shape, self.links, self.count, self.ids, self.slots = shape(), links, count, ids, slots
        self.ID, self.DIMENSION, self.IS_REFERENCE = shape.ID, shape.DIMENSION, shape.IS_REFERENCE
        self.NUM_POINTS, self.NUM_EDGES = shape.NUM_POINTS, shape.NUM_EDGES
        self.NUM_FACES = shape.NUM_FACES
        self.HAS_IDS, self.HAS_SLOTS = ids is not None, slots is not None
        self.IS_SELECTION = is_selection

    # --- Which cell ---

    @func
    def key(self, c: At) -> Any:
        return self.links.key_of(self.ids[c]) if self.HAS_IDS else c

    @func
    def from_id(self, id: Id) -> Any:
        """The `c` of a cell, in a view with no `ids`."""
        return self.links.key_of(id)

    @func
    def entity_id(self, c: At) -> Any:
        """The cell's id, which indexes cell data."""
        return self.ids[c] if self.HAS_IDS else self.links.id_of(c)

    @func
    def slot(self, c: At) -> Any:
        """The cell's place among those selected, or its id if all are."""
        if self.HAS_SLOTS:
            return self.slots[c]
        return c if self.IS_SELECTION else self.entity_id(c)

    # --- Corners ---

    @func
    def num_points(self, c: At) -> Any:
        return self.NUM_POINTS if self.IS_REFERENCE else self.links.num_points(self.key(c))

    @func
    def point_id(self, c: At, j: Id) -> Any:
        return self.links.point_id(self.key(c), j)

    line_num_points, line_point_id = num_points, point_id

    @func
    def corner_index(self, c: At, j: Id) -> Any:
        """The corner's place among those of all cells."""
        return self.links.start(self.key(c)) + j

    @func
    def corner_position(self, c: At, j: Id) -> Any:
        return self.geometry.corner_value(c, j)

    @func
    def point_position(self, p: Id) -> Any:
        return self.geometry.point_value(p)

    @func
    def position(self, c: At, pc: Vec) -> Any:
        return self.geometry.value(c, pc)

    @func
    def geometry_jacobian(self, c: At, pc: Vec) -> Any:
        """Row i has the derivatives of coordinate i along the parametric axes."""
        return self.geometry.parametric_gradient(c, pc)

    # --- Edges, among which are a line itself and the segments of a polyline ---

    @func
    def num_edges(self, c: At) -> Any:
        if self.DIMENSION == 1:
            return self.num_points(c) - 1
        return self.NUM_EDGES if self.IS_REFERENCE else self.num_points(c)

    @func
    def edge_id(self, c: At, k: Id) -> Any:
        return self.edge_numbers.edge_id(self.entity_id(c), k)

    @func
    def edge_sign(self, c: At, k: Id) -> Any:
        """1 if the cell's edge runs as the mesh's does, from the smaller point id, and else -1."""
        return self.edge_numbers.edge_sign(self.entity_id(c), k)

    # --- Sides: a solid's faces or a flat cell's edges, wound to face outward ---

    @func
    def num_faces(self, c: At) -> Any:
        return self.num_edges(c) if self.DIMENSION == 2 else self.NUM_FACES

    @func
    def side_num_points(self, c: At, k: Id) -> Any:
        return self.shape.face_num_points(k) if self.DIMENSION == 3 else 2

    @func
    def side_corner(self, c: At, k: Id, j: Id) -> Any:
        if self.IS_REFERENCE:
            return self.shape._side_corner(k, j)
        return next_in_loop(k + j, self.num_points(c))

    @func
    def side_point_id(self, c: At, k: Id, j: Id) -> Any:
        return self.point_id(c, self.side_corner(c, k, j))

    @func
    def side_position(self, c: At, k: Id, j: Id) -> Any:
        return self.corner_position(c, self.side_corner(c, k, j))

    @func
    def face_id(self, c: At, k: Id) -> Any:
        """-1 for a cell of less than the mesh's dimension, whose sides are not faces."""
        if self.DIMENSION < self.face_numbers.DIMENSION:
            return -1
        return self.face_numbers.face_id(self.entity_id(c), k)

    @func
    def face_side(self, c: At, k: Id) -> Any:
        """0 if the face's normal leaves this cell, and otherwise 1."""
        if self.DIMENSION < self.face_numbers.DIMENSION:
            return -1
        return self.face_numbers.face_side(self.entity_id(c), k)

    # --- The reference cell ---

    @func
    def parametric_point(self, j: Id) -> Any:
        return self.real(self.shape.parametric_point(j))

    @func
    def parametric_center(self) -> Any:
        return self.real(self.shape.parametric_center())

    @func
    def shape_function(self, j: Id, pc: Vec) -> Any:
        return self.shape.shape_function(j, pc)

    @func
    def shape_gradient(self, j: Id, pc: Vec) -> Any:
        return self.shape.shape_gradient(j, pc)

    @func
    def is_inside(self, pc: Vec, tol: Num) -> Any:
        return self.shape.is_inside(pc, tol)

    @func
    def edge_corner(self, e: Id, k: Id) -> Any:
        return self.shape.edge_corner(e, k)

    @func
    def face_corner(self, f: Id, k: Id) -> Any:
        return self.shape.face_corner(f, k)

    @func
    def face_num_points(self, f: Id) -> Any:
        return self.shape.face_num_points(f)

    @func
    def face_shape(self, f: Id) -> Any:
        return self.shape.face_shape(f)


class GridCells(Cells):
    """Every cell of a grid, by its three indices."""

    __tack_iterate__ = ("nx", "ny", "nz")

    def __init__(self, shape: type[Shape], links: Links, cell_dims: tuple[int, ...]) -> None:
        self.nx, self.ny, self.nz = (*cell_dims, 1, 1, 1)[:3]
        super().__init__(shape, links, self.nx * self.ny * self.nz)


@func
def inverse_jacobian(cells: Domain, c: At, pc: Vec) -> Any:
    """Row a is the spatial gradient of parametric coordinate a.

    That is in the plane of a 2D cell, along a line, zero on a vertex, and NaN where a cell is flat.
    """
    u, v, w = cells.geometry.derivatives(c, pc)
    return inverse_of_axes(cells, u, v, w)


@func
def inverse_of_axes(cells: Obj, u: Vec, v: Vec, w: Vec) -> Any:
    """The same from the derivatives of the position, of which `cells.DIMENSION` count."""
    zero = cells.real(vec3(0.0))
    if cells.DIMENSION < 2:
        return mat3(reciprocal_of(u) if cells.DIMENSION else zero, zero, zero)
    # At unit size, no product below overflows or underflows in f32.
    scale = 1.0 / max(abs(u), abs(v), abs(w)).max()
    u, v = u * scale, v * scale
    w = w * scale if cells.DIMENSION == 3 else u.cross(v)
    first, second, third = v.cross(w), w.cross(u), u.cross(v)
    volume = u.dot(first)
    rounding = 1e-15 if is_double(volume) else 5e-7
    if cells.DIMENSION == 3:
        is_sound = volume * volume > rounding**2 * u.norm_sqr() * v.norm_sqr() * w.norm_sqr()
    else:
        is_sound = volume > rounding**2 * u.norm_sqr() * v.norm_sqr()
        third = zero
    return mat3(first, second, third) * select(is_sound, scale / volume, _NAN)


@func
def reciprocal_of(step: Vec) -> Any:
    """The gradient of what rises by 1 over this vector, and only along it. NaN for zeros."""
    longest = abs(step).max()
    scaled = step / longest
    return scaled / (scaled.norm_sqr() * longest)


@func
def world_gradient(cells: Domain, u: FieldView, c: At, pc: Vec) -> Any:
    """In a kernel, the spatial gradient of the scalar field `u` at a parametric point of cell `c`.

    It lies in the plane of a 2D cell, or along a line, and is NaN where a cell is flat.
    """
    return u.parametric_gradient(c, pc) @ inverse_jacobian(cells, c, pc)
