"""Hexahedra that repeat points, which is how many simulation codes write the other solids."""

import numpy as np

from tack.dataset.exchange.cells import HostCells, offsets_of
from tack.dataset.shapes import HEXAHEDRON, PYRAMID, TETRA, WEDGE, Hexahedron
from tack.dataset.topology import Topology
from tack.lang.internal import i32
from tack.lang.kernel import kernel
from tack.lang.roles import In, Obj


def has_collapsed_cells(topology: Topology) -> bool:
    if Hexahedron not in topology.shapes:
        return False
    with topology.device:
        return bool(_count_collapsed(topology.links(), topology.types))


@kernel
def _count_collapsed(links: Obj, types: In) -> int:
    count = 0
    for cell in range(types.size):
        if types[cell] == HEXAHEDRON:
            key = links.key_of(cell)
            a, b = links.point_id(key, 0), links.point_id(key, 1)
            c, d = links.point_id(key, 2), links.point_id(key, 3)
            e, f = links.point_id(key, 4), links.point_id(key, 5)
            g, h = links.point_id(key, 6), links.point_id(key, 7)
            in_base = (a == b) | (b == c) | (c == d) | (d == a)
            in_top = (e == f) | (f == g) | (g == h) | (h == e)
            count += i32(in_base | in_top | (a == e) | (b == f) | (c == g) | (d == h))
    return count


def uncollapsed(cells: HostCells) -> HostCells:
    """With each hexahedron that repeats points as the wedge, pyramid or tetrahedron it is."""
    hexahedra = np.flatnonzero(cells.types == HEXAHEDRON)
    corners = cells.connectivity[cells.offsets[hexahedra][:, None] + np.arange(8)]
    collapsed = np.any([corners[:, a] == corners[:, b] for a, b in Hexahedron._edges], axis=0)
    hexahedra, corners = hexahedra[collapsed], corners[collapsed]
    firsts = (corners[:, :, None] == corners[:, None, :]).argmax(axis=2)
    patterns, kinds = np.unique(firsts, axis=0, return_inverse=True)
    types, ids, sizes = cells.types.copy(), cells.connectivity.copy(), np.diff(cells.offsets)
    is_kept = np.ones(len(ids), bool)
    for kind, pattern in enumerate(patterns.tolist()):
        if described := _described_by(pattern):
            (type, order), members = described, kinds.ravel() == kind
            places = cells.offsets[hexahedra[members]][:, None] + np.arange(8)
            ids[places[:, : len(order)]] = corners[members][:, order]
            is_kept[places[:, len(order) :]] = False
            types[hexahedra[members]], sizes[hexahedra[members]] = type, len(order)
    return HostCells(types, offsets_of(sizes), ids[is_kept])


def _described_by(pattern: list[int]) -> tuple[int, list[int]] | None:
    """The shape and its corners, given the first corner that has each corner's point."""
    loops = [[pattern[j] for j in face] for face in Hexahedron._faces]
    loops = [[p for k, p in enumerate(loop) if p != loop[k - 1]] for loop in loops]
    triangles, quads = ([f for f in loops if len(f) == len(set(f)) == n] for n in (3, 4))
    points = set(pattern)

    def on_base(outward: list[int]) -> list[int]:
        return [outward[0], *outward[:0:-1], *(points - set(outward))]

    if len(points) == 4 and triangles:
        return TETRA, on_base(triangles[0])
    if (len(points), len(triangles), len(quads)) == (5, 4, 1):
        return PYRAMID, on_base(quads[0])
    if (len(points), len(triangles), len(quads)) == (6, 2, 3):
        base, top = on_base(triangles[0])[:3], set(triangles[1])
        above = {f[k - 1]: f[k] for f in quads for k in range(4) if f[k] in top}
        if not top & set(base):
            return WEDGE, [*base, *(above[p] for p in base)]
    return None
