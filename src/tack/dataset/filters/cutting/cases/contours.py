"""The contour of each case: triangles in a solid, segments in a face, or a point on a line."""

import functools
import math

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
from tack.dataset.shapes import Rows, Shape


def contour_cases(shape: type[Shape]) -> list[list[Loop]]:
    """Each case's simplices. Triangles face lower values, and segments have those on their right.

    Opposite corners of a face that alone are above the level are cut off one by one, as in VTK.
    """
    return [_simplices(shape, case) for case in range(1 << shape.NUM_POINTS)]


def _simplices(shape: type[Shape], case: int) -> list[Loop]:
    if shape.DIMENSION < 2:
        return [(crossing(0, 1, case),)] if shape.DIMENSION and case in (1, 2) else []
    faces = shape._sides if shape.DIMENSION == 3 else [outline(shape)]
    parts = [part for face in faces for part in face_parts(face, case, above=True, joined=False)]
    if shape.DIMENSION == 2:
        return [edge for part in parts for edge in edges_of(part) if all(map(is_crossing, edge))]
    return [triangle for loop in holes(parts) for triangle in _triangles(shape, loop)[1]]


def _triangles(shape: type[Shape], chain: Loop) -> tuple[float, list[Loop]]:
    """The triangulation with the longest diagonals, and their length.

    Of the rules that we measured, this gives the areas nearest to those of marching cubes.
    """
    if len(chain) < 3:
        return 0, []
    choices = []
    for k in range(1, len(chain) - 1):
        length = 0.0
        triangles: list[Loop] = [(chain[0], chain[k], chain[-1])]
        for part in (chain[: k + 1], chain[k:]):
            if len(part) > 2:
                inner_length, inner = _triangles(shape, part)
                length += inner_length + _diagonal(shape._sides, shape._corners, part[0], part[-1])
                triangles += inner
        choices.append((length, triangles))
    return max(choices, key=lambda choice: choice[0])


@functools.cache
def _diagonal(faces: Rows, corners: Rows, a: Vertex, b: Vertex) -> float:
    """Its length between the middles of two edges, as a whole number so that ties are exact."""
    if any({*a, *b} <= set(face) for face in faces):
        return -math.inf  # The neighbour could choose it too, and give it four triangles.
    ends = [corners[corner] for corner in (*a, *b)]
    return round(1000 * math.hypot(*(p + q - r - s for p, q, r, s in zip(*ends, strict=True))))
