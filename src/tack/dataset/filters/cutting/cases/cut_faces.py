"""What a level does to the boundary of a cell, from which both contours and clips follow.

Each face is divided by its own corners alone, so the two cells that share it divide it alike.
"""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from tack.dataset.shapes import Shape

# A corner is `(j,)`, and a point where the level crosses an edge is `(above, below)`.
Vertex: TypeAlias = tuple[int, ...]
Loop: TypeAlias = tuple[Vertex, ...]
Edge: TypeAlias = tuple[Vertex, Vertex]


def is_crossing(vertex: Vertex) -> bool:
    return len(vertex) == 2


def crossing(a: int, b: int, case: int) -> Vertex:
    return (a, b) if case >> a & 1 else (b, a)


def edges_of(loop: Loop) -> list[Edge]:
    return list(zip(loop, loop[1:] + loop[:1], strict=True))


def face_parts(face: Sequence[int], case: int, *, above: bool, joined: bool) -> list[Loop]:
    """The polygons of a face on one side of the level, wound as the face is.

    Where two opposite corners alone are on that side, they share a polygon if `joined`. The
    polygons of a cut face start at a crossing.
    """
    is_kept = [bool(case >> corner & 1) == above for corner in face]
    if all(is_kept):
        return [tuple((corner,) for corner in face)]
    size, runs = len(face), []
    for start in range(size):
        if is_kept[start] and not is_kept[start - 1]:
            stop = next(j for j in range(start, start + size) if not is_kept[j % size])
            corners = [face[j % size] for j in range(start - 1, stop + 1)]
            entry = crossing(corners[0], corners[1], case)
            leaving = crossing(corners[-2], corners[-1], case)
            runs.append((entry, *((corner,) for corner in corners[1:-1]), leaving))
    return [sum(runs, ())] if joined and runs else list(runs)


def holes(polygons: Iterable[Loop]) -> list[Loop]:
    """The polygons that would close a surface, wound as it is."""
    edges = {edge for polygon in polygons for edge in edges_of(polygon)}
    following = {end: start for start, end in edges if (end, start) not in edges}
    loops = []
    while following:
        loop = [min(following)]
        while (vertex := following.pop(loop[-1])) != loop[0]:
            loop.append(vertex)
        loops.append(tuple(loop))
    return loops


def outline(shape: type[Shape]) -> list[int]:
    """The corners of a two-dimensional shape, anticlockwise."""
    following = {side[0]: side[1] for side in shape._sides}
    corners = [0]
    while following[corners[-1]]:
        corners.append(following[corners[-1]])
    return corners
