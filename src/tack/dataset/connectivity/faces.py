"""The faces between the top-dimensional cells of a mesh."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import flagged
from tack.arrays.operands import Operand
from tack.dataset.connectivity.cell_lists import Connectivity
from tack.dataset.connectivity.matching import NumberedParts, is_first, number_parts, twins_of
from tack.lang.elements import vec4
from tack.lang.func import device_class, func
from tack.lang.internal import any, select, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import At, Id, In, InOut, Obj, Out, compiled_in
from tack.surface import public


@public("num_faces", "sides", "boundary")
class Faces:
    """The faces of a topology, in the order in which its cells first have them.

    `sides` has a 4-vector for each: a cell and which of its faces this is, then the same for the
    other cell, or -1 twice on the boundary. The normal leaves the first, which is the lower.
    Where more than two cells meet in a face, those listed are the lowest two.
    """

    def __init__(self, topology: Connectivity) -> None:
        if topology.num_cells and topology.dimension < 2:
            raise NotImplementedError("a mesh of lines or vertices has no faces")
        self.parts = parts = NumberedParts(topology, are_sides=True)
        twins = twins_of(parts, topology)
        ranks, self.num_faces = number_parts(twins)
        self.sides = new_array(self.num_faces, vec4(twins.scalar_dtype), topology.device)
        _list_faces(parts, twins, ranks, self.sides)
        self.numbers = _FaceNumbers(parts, twins, self.sides, topology.dimension)

    def boundary(self) -> Array:
        """The ids of the faces with one cell, ascending."""
        flags = new_array(self.num_faces, u8, self.sides.device)
        _flag_boundary(self.sides, flags)
        return flagged(flags, self.sides.scalar_dtype)

    def __repr__(self) -> str:
        return f"<Faces: {self.num_faces:,}>"


@device_class
class _FaceNumbers:
    """From a cell's id and a local face to the face."""

    DIMENSION = compiled_in(0)

    ids: Any

    def __init__(self, parts: NumberedParts, ids: Array, sides: Array, dimension: int) -> None:
        self.parts, self.ids, self.sides, self.DIMENSION = parts, ids, sides, dimension

    @func
    def face_id(self, cell: Id, k: Id) -> Any:
        return self.ids[self.parts.start(cell) + k]

    @func
    def face_side(self, cell: Id, k: Id) -> Any:
        return any(self.sides[self.face_id(cell, k)].xy != [cell, k])


@device_class
class Entities:
    """What a kernel sees of `count` faces or edges, or of those among them in `ids`."""

    __tack_iterate__ = ("count",)
    HAS_IDS = compiled_in(False)

    ids: Any
    geometry: Any
    real: Any

    def __init__(self, count: int, ids: Operand | None) -> None:
        self.count, self.ids = count if ids is None else ids.size, ids
        self.HAS_IDS = ids is not None

    @func
    def entity_id(self, i: At) -> Any:
        return self.ids[i] if self.HAS_IDS else i

    @func
    def slot(self, i: At) -> Any:
        return i

    @func
    def corner_position(self, i: At, j: Id) -> Any:
        return self.geometry.corner_value(i, j)


class FaceView(Entities):
    """A face's corners are those of its first side."""

    def __init__(self, faces: Faces, ids: Operand | None = None) -> None:
        super().__init__(faces.num_faces, ids)
        self.parts, self.sides = faces.parts, faces.sides

    @func
    def corners(self, f: At) -> Any:
        return self.parts.corners(self.side_cell(f, 0), self.side_local(f, 0))

    @func
    def num_points(self, f: At) -> Any:
        return 2 if self.parts.WIDTH == 2 else select(self.corners(f).w < 0, 3, 4)

    @func
    def point_id(self, f: At, j: Id) -> Any:
        links = self.parts.links
        return links.point_id(links.key_of(self.side_cell(f, 0)), self.corners(f)[j])

    @func
    def corner_index(self, f: At, j: Id) -> Any:
        links = self.parts.links
        return links.start(links.key_of(self.side_cell(f, 0))) + self.corners(f)[j]

    @func
    def num_sides(self, f: At) -> Any:
        return select(self.side_cell(f, 1) < 0, 1, 2)

    @func
    def side_cell(self, f: At, s: Id) -> Any:
        return self.sides[self.entity_id(f)][2 * s]

    @func
    def side_local(self, f: At, s: Id) -> Any:
        return self.sides[self.entity_id(f)][2 * s + 1]


@kernel
def _list_faces(parts: Obj, twins: InOut, ranks: In, sides: Out) -> None:
    """Each twin is replaced by the face's id."""
    for part in range(twins.size):
        twin = twins[part]
        if is_first(twins, part):
            cell, k = parts.owner(part)
            other, other_k = parts.owner(max(twin, 0))
            sides[ranks[part]] = [cell, k, other, other_k] if twin >= 0 else [cell, k, -1, -1]
            twins[part] = ranks[part]
        else:
            twins[part] = ranks[twin]


@kernel
def _flag_boundary(sides: In, flags: Out) -> None:
    for f in range(flags.size):
        flags[f] = sides[f].z < 0
