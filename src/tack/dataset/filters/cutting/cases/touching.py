"""The pieces of a cut cell that has corners on the level.

Such a corner stands in for the crossings of its edges. It counts as above, so the pieces are near
to those of a slightly lower level, less the ones of no size. As always, each face is divided by
its own corners alone. A face that the level did not cut stays whole, because the cell behind it
may not be cut at all.
"""

import functools

from tack.dataset.filters.cutting.cases.clips import Center, Piece, as_cell, cones, halves
from tack.dataset.filters.cutting.cases.cut_faces import (
    Edge,
    Loop,
    edges_of,
    face_parts,
    holes,
    outline,
)
from tack.dataset.shapes import Hexahedron, Pixel, Pyramid, Quad, Shape, Triangle, Voxel

Walls = dict[bool, list[Loop]]  # The polygons on a cell's boundary, by whether they are above.


def touching_pieces(
    shape: type[Shape], case: int, on: int, mirrored: bool
) -> dict[bool, list[Piece]]:
    """The pieces of each side. Bit j of `on` says that corner j is on the level."""
    if shape.DIMENSION == 1:
        return _whole(shape, case | on == 3, mirrored)
    sides = shape._sides if shape.DIMENSION == 3 else [tuple(outline(shape))]
    walls: Walls = {False: [], True: []}
    for face in sides:
        bits = sum(1 << corner for corner in face)
        for above, part in _divided(face[::-1] if mirrored else face, case & bits, on & bits):
            walls[above].append(part)
    if shape.DIMENSION == 3:
        _absorb_flat_regions(shape, walls)
    for above in walls:
        if len(walls[above]) == len(sides) and not walls[not above]:
            return _whole(shape, above, mirrored)
    if shape.DIMENSION == 3:
        return _filled(walls)
    return {
        above: [Piece(Triangle if len(part) == 3 else Quad, part) for part in parts]
        for above, parts in walls.items()
    }


def _whole(shape: type[Shape], above: bool, mirrored: bool) -> dict[bool, list[Piece]]:
    """With the shape and the order of corners that an uncut cell gets."""
    order = [j ^ 4 * mirrored for j in range(shape.NUM_POINTS)]
    if shape in (Voxel, Pixel):
        shape, order = Hexahedron if shape is Voxel else Quad, [j ^ j >> 1 & 1 for j in order]
    return {above: [Piece(shape, tuple((j,) for j in order))], not above: []}


@functools.cache
def _divided(face: tuple[int, ...], case: int, on: int) -> list[tuple[bool, Loop]]:
    """The polygons of a face, each with whether it is above."""
    parts = []
    for above in (False, True):
        for part in face_parts(face, case | on if case else 0, above=above, joined=above):
            moved = [vertex[:1] if on >> vertex[0] & 1 else vertex for vertex in part]
            loop = tuple(a for a, b in edges_of(tuple(moved)) if a != b)
            parts += [(above, half) for half in halves(loop) if len(half) > 2]
    if len({above for above, _ in parts}) == 1:
        return [(parts[0][0], tuple((corner,) for corner in face))]
    return parts


def _regions(polygons: list[Loop]) -> list[list[Loop]]:
    """The groups that edges join. Two may touch at a corner on the level."""
    regions: list[list[Loop]] = []
    for polygon in polygons:
        behind = set(edges_of(polygon[::-1]))
        joined = [each for each in regions if not behind.isdisjoint(_rim(each))]
        regions = [each for each in regions if each not in joined]
        regions.append([*(other for each in joined for other in each), polygon])
    return regions


def _rim(polygons: list[Loop]) -> set[Edge]:
    edges = {edge for polygon in polygons for edge in edges_of(polygon)}
    return {(a, b) for a, b in edges if (b, a) not in edges}


def _absorb_flat_regions(shape: type[Shape], walls: Walls) -> None:
    """A region within one face has no volume behind it, and so goes to the other side."""
    for above in (True, False):
        for region in _regions(walls[above]):
            corners = {corner for polygon in region for vertex in polygon for corner in vertex}
            if any(corners.issubset(face) for face in shape._sides):
                walls[above] = [polygon for polygon in walls[above] if polygon not in region]
                walls[not above] += region


def _filled(walls: Walls) -> dict[bool, list[Piece]]:
    """Cells that a triangle cuts off go first. What is left is convex, so no cone folds in it."""
    pieces: dict[bool, list[Piece]] = {False: [], True: []}
    for above in walls:
        for region in _regions(walls[above]):
            if len(_rim(region)) == 3 and (piece := as_cell(region + holes(region))):
                pieces[above].append(piece)
                walls[above] = [polygon for polygon in walls[above] if polygon not in region]
                walls[not above] += [cap[::-1] for cap in holes(region)]
    rim = _rim(walls[True])
    rest = {above: polygons for above, polygons in walls.items() if polygons}
    cells = {above: _closed(polygons) for above, polygons in rest.items() if len(rim) <= 4}
    is_simple = bool(cells) and all(cells.values())
    # The rim lies in no one face, so its mean is both on the level and strictly within.
    members = {a for a, _ in rim} or {a for each in rest.values() for face in each for a in face}
    for above, polygons in rest.items():
        pieces[above] += (
            cells[above] if is_simple else cones(polygons, Center(tuple(sorted(members))))
        )
    return pieces


def _closed(polygons: list[Loop]) -> list[Piece]:
    """The one cell with these walls and a cap, if there is one that cannot fold."""
    caps = holes(polygons)
    piece = as_cell(polygons + caps)
    if piece is None or (piece.shape is Pyramid and caps and {*piece.corners[:4]} == {*caps[0]}):
        return []
    return [piece]
