"""Every case of every shape, against geometry and against VTK's counts."""

import functools
import itertools
from collections import Counter

import numpy as np
import pytest

from tack.dataset import shapes
from tack.dataset.filters.cutting.cases import clips, contours
from tack.dataset.filters.cutting.cases.clips import Center
from tack.dataset.filters.cutting.cases.touching import touching_pieces

clip_cases, contour_cases = map(functools.cache, (clips.clip_cases, contours.contour_cases))

SOLIDS = [shapes.Tetra, shapes.Voxel, shapes.Hexahedron, shapes.Wedge, shapes.Pyramid]
FLAT = [shapes.Triangle, shapes.Pixel, shapes.Quad]
MEASURES = {"Tetra": 1 / 6, "Wedge": 1 / 2, "Pyramid": 1 / 3, "Triangle": 1 / 2}


def cut_cases(shape):
    return range(1, 2**shape.NUM_POINTS - 1)


def crossings(shape, case):
    pairs = [ends for pair in shape._segments for ends in (pair, pair[::-1])]
    return sorted((a, b) for a, b in pairs if case >> a & 1 and not case >> b & 1)


def placements(shape, case, on=0):
    """Each vertex's positions: with the crossings at every mix of their edges' ends, and within.

    A volume or a Jacobian is linear in each crossing's place, so its least is at one of the mixes.
    """
    corners, edges = np.array(shape._corners, float), crossings(shape, case)
    edges = [(a, b) for a, b in edges if not (on >> a | on >> b) & 1]
    extremes = list(itertools.product([0, 1], repeat=len(edges)))
    weights = np.array([*extremes, np.random.default_rng(case).uniform(0.1, 0.9, len(edges))])
    known = {(j,): np.tile(corner[:, None], len(weights)) for j, corner in enumerate(corners)}
    for (a, b), weight in zip(edges, weights.T, strict=True):
        known[a, b] = known[a,] + weight * (known[b,] - known[a,])

    @functools.cache
    def place(vertex):
        if isinstance(vertex, Center):
            return np.mean([known[member] for member in vertex.members], axis=0)
        return known[vertex]

    return place


def triple(a, b, c):
    return sum((a[k - 2] * b[k - 1] - a[k - 1] * b[k - 2]) * c[k] for k in range(3))


def cone_volume(points):
    """From the origin to a triangle, or to a bilinear quad: the mean of its two triangulations."""
    if len(points) == 3:
        return triple(*points) / 6
    return sum(triple(points[k - 2], points[k - 1], points[k]) for k in range(4)) / 12


def sides_of(piece):
    return [tuple(piece.corners[j] for j in side) for side in piece.shape._sides]


def measure(piece, place):
    if piece.shape.DIMENSION == 2:
        return sum(triple(place(a), place(b), [0, 0, 1]) for a, b in sides_of(piece)) / 2
    return sum(cone_volume(list(map(place, side))) for side in sides_of(piece))


def edges_of(loop):
    return frozenset(zip(loop, loop[1:] + loop[:1], strict=True))


def outer_faces(pieces):
    """As sets of directed edges. Those within cancel, and none may be used twice."""
    faces = Counter(edges_of(side) for piece in pieces for side in sides_of(piece))
    assert set(faces.values()) == {1}
    return {face for face in faces if turned(face) not in faces}


def turned(edges):
    return frozenset((b, a) for a, b in edges)


def lies_in(face, edges):
    vertices = [vertex for edge in edges for vertex in edge]
    return all(not isinstance(each, Center) and set(each) <= set(face) for each in vertices)


def check_conforming(patterns):
    """`patterns` yields a face, the case, and the sets of directed edges that lie in the face.

    A neighbour sees the face from any corner, and from behind. So the edges must depend on the
    sides of the face's corners alone, whatever the shape and however the face is turned.
    """
    seen = {}
    for face, case, edge_sets in patterns:
        for start, step in itertools.product(range(len(face)), (1, -1)):
            order = [face[(start + step * k) % len(face)] for k in range(len(face))]
            renamed = {
                frozenset(tuple(tuple(map(order.index, v)) for v in edge[::step]) for edge in edges)
                for edges in edge_sets
            }
            assert seen.setdefault(tuple(case >> j & 1 for j in order), renamed) == renamed
    assert len(seen) >= 6 + 14


def rim(triangles):
    edges = Counter(edge for triangle in triangles for edge in edges_of(triangle))
    assert set(edges.values()) == {1}
    return {(a, b) for a, b in edges if (b, a) not in edges}, edges


@pytest.mark.parametrize("shape", [shapes.Line, *FLAT, *SOLIDS])
def test_a_contour_uses_every_crossing_and_no_other_point(shape):
    for case, simplices in enumerate(contour_cases(shape)):
        assert sorted({vertex for each in simplices for vertex in each}) == crossings(shape, case)
        assert all(len(set(each)) == shape.DIMENSION for each in simplices)


@pytest.mark.parametrize("shape", SOLIDS)
def test_a_contour_is_open_only_along_the_faces_and_has_no_other_edge_there(shape):
    for case in cut_cases(shape):
        open_edges, edges = rim(contour_cases(shape)[case])
        in_faces = {edge for edge in edges if any(lies_in(face, [edge]) for face in shape._sides)}
        assert open_edges == in_faces
        assert sorted(start for start, _ in open_edges) == crossings(shape, case)


def test_neighbours_contours_close_each_other():
    check_conforming(
        (face, case, [[e] for e in rim(contour_cases(shape)[case])[0] if lies_in(face, [e])])
        for shape in SOLIDS
        for case in cut_cases(shape)
        for face in shape._sides
    )


@pytest.mark.parametrize("shape", [*FLAT, *SOLIDS])
def test_contours_face_lower_values(shape):
    corners = np.array(shape._corners, float)
    for case in cut_cases(shape):
        for simplex in contour_cases(shape)[case]:
            p, q, *others = (corners[list(vertex)].mean(axis=0) for vertex in simplex)
            normal = np.cross(q - p, others[0] - p if others else [0, 0, 1])
            downhill = sum(corners[below] - corners[above] for above, below in simplex)
            assert normal @ downhill > 0


@pytest.mark.parametrize("shape", [shapes.Line, *FLAT, *SOLIDS])
def test_a_contour_has_as_many_cells_as_vtks(shape):
    vtk = pytest.importorskip("vtk")
    for case in cut_cases(shape):
        grid, points, values = vtk.vtkUnstructuredGrid(), vtk.vtkPoints(), vtk.vtkDoubleArray()
        for j, corner in enumerate(shape._corners):
            points.InsertNextPoint(corner)
            values.InsertNextValue(case >> j & 1)
        grid.SetPoints(points)
        grid.InsertNextCell(shape.ID, shape.NUM_POINTS, range(shape.NUM_POINTS))
        grid.GetPointData().SetScalars(values)
        oracle = vtk.vtkContourFilter(input_data=grid)
        oracle.SetValue(0, 0.5)
        oracle.Update()
        assert len(contour_cases(shape)[case]) == oracle.GetOutput().GetNumberOfCells()


@pytest.mark.parametrize("shape", [*FLAT, *SOLIDS])
def test_the_sides_of_a_clip_fill_the_cell_and_no_piece_is_ever_inverted(shape):
    for case in cut_cases(shape):
        place = placements(shape, case)
        pieces = clip_cases(shape, True)[case] + clip_cases(shape, False)[case]
        measures = np.array([measure(piece, place) for piece in pieces])
        assert abs(measures.sum(axis=0) - MEASURES.get(shape.__name__, 1)).max() < 1e-12
        assert measures.min() > -1e-12
        assert measures[:, -1].min() > 0


@pytest.mark.parametrize("shape", SOLIDS)
def test_no_corner_of_a_piece_is_ever_folded(shape):
    for case, above in itertools.product(cut_cases(shape), (True, False)):
        place = placements(shape, case)
        for piece in clip_cases(shape, above)[case]:
            edges = [edge for side in sides_of(piece) for edge in edges_of(side)]
            turns = {
                side[k - 1]: (side[k - 2], side[k])
                for side in sides_of(piece)
                for k in range(len(side))
            }
            for corner, (before, after) in turns.items():
                for third in {b for a, b in edges if a == corner} - {before, after}:
                    arms = [place(end) - place(corner) for end in (before, after, third)]
                    assert triple(*arms).min() > -1e-12


@pytest.mark.parametrize("shape", SOLIDS)
def test_the_sides_of_a_clip_meet_in_the_same_faces(shape):
    for case in cut_cases(shape):
        upper, lower = (
            {
                edges
                for edges in outer_faces(clip_cases(shape, above)[case])
                if not any(lies_in(face, edges) for face in shape._sides)
            }
            for above in (True, False)
        )
        assert upper == set(map(turned, lower)) != set()


@pytest.mark.parametrize("above", [True, False])
def test_neighbours_pieces_meet_face_to_face(above):
    def patterns():
        for shape in SOLIDS:
            for case in cut_cases(shape):
                outer = outer_faces(clip_cases(shape, above)[case])
                for face in shape._sides:
                    found = [edges for edges in outer if lies_in(face, edges)]
                    if all(case >> j & 1 == above for j in face):  # As an uncut neighbour has it.
                        assert found == [edges_of(tuple((j,) for j in face))]
                    yield face, case, found

    check_conforming(patterns())


@pytest.mark.parametrize("shape", [shapes.Line, *FLAT, *SOLIDS])
@pytest.mark.parametrize("above", [True, False])
def test_a_clip_uses_the_kept_corners_and_every_crossing(shape, above):
    for case in cut_cases(shape):
        used = {vertex for piece in clip_cases(shape, above)[case] for vertex in piece.corners}
        kept = {(j,) for j in range(shape.NUM_POINTS) if case >> j & 1 == above}
        centers = {vertex for vertex in used if isinstance(vertex, Center)}
        assert used - centers == kept | set(crossings(shape, case))
        assert all(set(center.members) <= used for center in centers)


@pytest.mark.parametrize("above", [True, False])
def test_a_mirrored_cell_gives_the_same_pieces_the_other_way_out(above):
    plain, mirrored = (clip_cases(shapes.Hexahedron, above, flag) for flag in (False, True))
    for case in cut_cases(shapes.Hexahedron):
        assert outer_faces(mirrored[case]) == set(map(turned, outer_faces(plain[case])))


# --- Corners on the level ---


def touching_cases(shape, most=250):
    """Pairs of a case and its corners on the level: all, or a sample in which few corners are."""
    size = shape.NUM_POINTS
    pairs = list(itertools.product(cut_cases(shape), range(1, 2**size)))
    if len(pairs) <= most:
        return pairs
    odds = np.array([0.6 ** on.bit_count() for _, on in pairs])
    chosen = np.random.default_rng(0).choice(len(pairs), most, False, odds / odds.sum())
    return [pairs[k] for k in chosen]


@pytest.mark.parametrize("shape", [*FLAT, *SOLIDS])
def test_corners_on_the_level_leave_no_flat_or_inverted_piece(shape):
    for case, on in touching_cases(shape):
        place, sides = placements(shape, case, on), touching_pieces(shape, case, on, False)
        measures = np.array([measure(piece, place) for piece in sides[True] + sides[False]])
        assert abs(measures.sum(axis=0) - MEASURES.get(shape.__name__, 1)).max() < 1e-12
        assert measures.min() > -1e-12
        assert measures[:, -1].min() > 1e-6
        for above, pieces in sides.items():
            used = {vertex for piece in pieces for vertex in piece.corners}
            strict = [j for j in range(shape.NUM_POINTS) if not on >> j & 1]
            assert all(((j,) in used) == (case >> j & 1 == above) for j in strict)
            assert all(set(each.members) <= used for each in used if isinstance(each, Center))


def test_neighbours_meet_face_to_face_with_corners_on_the_level():
    seen = {}
    for shape in SOLIDS:
        for case, on in touching_cases(shape):
            sides = touching_pieces(shape, case, on, False)
            outer = outer_faces(sides[True] + sides[False])
            assert all(any(lies_in(face, edges) for face in shape._sides) for edges in outer)
            for face in shape._sides:
                found = [edges for edges in outer if lies_in(face, edges)]
                if len({case >> j & 1 for j in face}) == 1:  # The neighbour may be uncut.
                    assert found == [edges_of(tuple((j,) for j in face))]
                for start, step in itertools.product(range(len(face)), (1, -1)):
                    order = [face[(start + step * k) % len(face)] for k in range(len(face))]
                    name = {v: tuple(map(order.index, v)) for e in found for v, _ in e}
                    pattern = {frozenset((name[a], name[b])[::step] for a, b in e) for e in found}
                    key = tuple((case >> j & 1, on >> j & 1) for j in order)
                    assert seen.setdefault(key, pattern) == pattern
