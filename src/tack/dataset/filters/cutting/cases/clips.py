"""The cells that fill one side of the level, for each case.

A side is a polyhedron: the kept parts of the cell's faces, closed by a cap for each loop of
crossings. Caps of three or four points are faces. A longer loop is a fan about a new point, which
lies in the cell, and so sees all the other faces from within. The cones from it are then never
inverted, wherever the crossings fall, and the two sides meet in the same fan.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tack.dataset.filters.cutting.cases.cut_faces import (
    Loop,
    Vertex,
    crossing,
    edges_of,
    face_parts,
    holes,
    is_crossing,
    outline,
)
from tack.dataset.shapes import Hexahedron, Line, Pyramid, Quad, Shape, Tetra, Triangle, Wedge


@dataclass(frozen=True)
class Center:
    """A new point, at the mean of its members."""

    members: Loop


class Piece(NamedTuple):
    shape: type[Shape]
    corners: tuple[Vertex | Center, ...]


def clip_cases(
    shape: type[Shape], above: bool, mirrored: bool = False, planar: bool = False
) -> list[list[Piece]]:
    """Each case's pieces, with none where the level does not cut the cell.

    Opposite corners of a face that alone are above the level stay connected, as in VTK.
    `mirrored` is for a solid that is inside out, and gives pieces that are not. With `planar`, a
    plane cuts a convex cell into convex pieces, though more of them, which are safe to cut again.
    """
    cut = range(1, (1 << shape.NUM_POINTS) - 1)
    return [[], *(_pieces(shape, case, above, mirrored, planar) for case in cut), []]


def _pieces(
    shape: type[Shape], case: int, above: bool, mirrored: bool, planar: bool
) -> list[Piece]:
    if shape.DIMENSION == 1:
        middle = crossing(0, 1, case)
        return [Piece(Line, ((0,), middle) if bool(case & 1) == above else (middle, (1,)))]
    if shape.DIMENSION == 2:
        parts = _walls([outline(shape)], case, above)
        return [Piece(Triangle if len(part) == 3 else Quad, part) for part in parts]
    faces = [face[::-1] if mirrored else face for face in shape._sides]
    sides = {side: _connected(_walls(faces, case, side)) for side in (False, True)}

    def fill(side: bool, largest_face: int) -> list[Piece]:
        largest_lid = 3 if planar else largest_face  # Four of a cell's corners may be twisted.
        return [x for body in sides[side] for x in _fill(shape, body, largest_face, largest_lid)]

    # A cone on a twisted cap can fold. If either side would need one, the cap becomes a fan.
    pieces = fill(above, 4)
    may_fold = not planar and any(map(_is_cone_on_cap, pieces + fill(not above, 4)))
    return fill(above, 3) if may_fold else pieces


def _is_cone_on_cap(piece: Piece) -> bool:
    base = piece.corners[:4]
    return piece.shape is Pyramid and all(
        not isinstance(vertex, Center) and is_crossing(vertex) for vertex in base
    )


def _walls(faces: Sequence[Sequence[int]], case: int, above: bool) -> list[Loop]:
    parts = [part for face in faces for part in face_parts(face, case, above=above, joined=above)]
    return [half for part in parts for half in halves(part)]


def halves(part: Loop) -> list[Loop]:
    """Five or six points are divided along the face's diagonal, which has no handedness."""
    if len(part) <= 4:
        return [part]
    first, *_, last = (k for k, vertex in enumerate(part) if not is_crossing(vertex))
    return [part[first : last + 1], part[last:] + part[: first + 1]]


def _connected(faces: list[Loop]) -> list[list[Loop]]:
    bodies: list[list[Loop]] = []
    for face in faces:
        touching = [body for body in bodies if any(set(face) & set(other) for other in body)]
        bodies = [body for body in bodies if body not in touching]
        bodies.append([*(other for body in touching for other in body), face])
    return bodies


def _fill(
    shape: type[Shape], walls: list[Loop], largest_face: int, largest_lid: int
) -> list[Piece]:
    """Cells for one connected body, whose caps are missing from `walls`."""
    caps = holes(walls)
    faces, pieces = walls + [cap for cap in caps if len(cap) <= largest_face], []
    for cap in caps:
        if len(cap) <= largest_lid and not as_cell(faces):
            # Take off the layer under the cap, so that what remains has only the cell's corners.
            layer = [face for face in faces if set(face) & set(cap)]
            lids = holes(layer)
            if piece := as_cell(layer + lids):
                pieces.append(piece)
                faces = [face for face in faces if face not in layer] + [lid[::-1] for lid in lids]
    if fans := [cap for cap in caps if len(cap) > largest_face]:
        [loop] = fans
        apex = _apex(shape, loop)
    elif piece := as_cell(faces):
        return [*pieces, piece]
    else:
        apex = Center(tuple(sorted({vertex for face in faces for vertex in face})))
    return pieces + cones(faces, apex)


def cones(faces: list[Loop], apex: Center) -> list[Piece]:
    return [Piece(Tetra if len(face) == 3 else Pyramid, (*face[::-1], apex)) for face in faces]


def _apex(shape: type[Shape], loop: Loop) -> Center:
    """A loop that passes through a face twice spans a bridge there, and must arch away from it."""
    on_faces = [[each for each in loop if set(each) <= set(face)] for face in shape._sides]
    footings = {each for crossings in on_faces if len(crossings) == 4 for each in crossings}
    return Center(tuple(sorted(set(loop) - footings)))


def as_cell(faces: list[Loop]) -> Piece | None:
    """The one cell that has exactly these outward faces, if there is one."""
    for shape in (Tetra, Pyramid, Wedge, Hexahedron):
        if sorted(map(len, faces)) != sorted(map(len, shape._sides)):
            continue
        # Each of these shapes lists a base, anticlockwise from within, and then what is over it.
        base = next(face for face in faces if len(face) == (3 if shape in (Tetra, Wedge) else 4))
        over = {a: b for face in faces for a, b in edges_of(face) if b not in base}
        corners = (*base[::-1], *dict.fromkeys(over.get(vertex, ()) for vertex in base[::-1]))
        if len(corners) == shape.NUM_POINTS:
            sides = [tuple(corners[j] for j in side) for side in shape._sides]
            if _edge_sets(sides) == _edge_sets(faces):
                return Piece(shape, corners)
    return None


def _edge_sets(faces: list[Loop]) -> set[frozenset[tuple[Vertex, Vertex]]]:
    return {frozenset(edges_of(face)) for face in faces}
