"""Smoothing by a windowed-sinc filter, after Taubin, Zhang and Golub.

Let M move each point halfway to the mean of its neighbours. The filter is a polynomial f(M), close
to 1 on the gentle shapes of a surface and to 0 on the rough ones. It is applied as the move
q(M) (M - 1) x, where f = 1 + q (M - 1), so that the rounding does not depend on where the mesh is.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import flagged
from tack.arrays.parameters import as_count, as_real
from tack.dataset.authoring.common_arguments import positions_of
from tack.dataset.authoring.ghosts import hidden_cells, negated
from tack.dataset.authoring.vectors import direction_of
from tack.dataset.dataset import DataSet
from tack.dataset.filters.modelling.normals import renew_normals
from tack.dataset.filters.modelling.point_fans import fans_of
from tack.dataset.filters.reshaping.warp import with_positions
from tack.dataset.filters.selection.subset import keep_cells
from tack.dataset.filters.surfaces.sheets import check_not_solid
from tack.dataset.placement import stored
from tack.dataset.topology import Topology
from tack.lang.constant import constant
from tack.lang.creation import arange, array, zeros
from tack.lang.elements import vec2, vec3
from tack.lang.func import device_class, func
from tack.lang.internal import HostArray, i32, i64, isfinite, like, unchecked
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Flag, Id, In, InOut, Obj, Out

_NUTTALL_WINDOW = 0.355768, 0.487396, 0.144232, 0.012604
_ROWS = constant(8)
_COSINE_OF_A_CORNER = constant(math.cos(math.radians(15)))


def smooth(
    data: DataSet,
    iterations: int = 20,
    pass_band: float = 0.1,
    fields: Any = None,
    *,
    boundary: bool = True,
) -> DataSet:
    """A surface or lines with the roughness filtered out of the positions, and with new normals.

    A lower `pass_band`, from 2 down towards 0, smooths more, and more `iterations` make the cut-off
    sharper. A point on a boundary or a line moves along it, unless it bends by over 15 degrees
    there or `boundary` is false. Points on non-manifold edges and in vertex cells stay.
    """
    check_not_solid(data, "smooth")
    iterations = as_count(iterations, "iterations")
    if not 0 < as_real(pass_band, "pass_band") <= 2:
        raise ValueError(f"pass_band must be above 0 and at most 2, not {pass_band}")
    count, real, device = data.num_points, data.dtype, data.device
    positions = stored(positions_of(data), device)
    if not iterations or not data.num_cells:
        return with_positions(data, positions, fields)
    stencils = _Stencils(_visible_cells(data), positions, bool(boundary))
    pulls = new_array(count, vec3(real), device)
    _find_pulls(stencils, positions, pulls)
    # Clenshaw's recurrence, from the highest term of q down.
    terms = chebyshev.chebdiv(_low_pass(iterations, float(pass_band)), [-1, 1])[0]
    weights = np.stack([terms, np.where(np.arange(len(terms)), 2, 1)], axis=1)
    on_device = array(weights, vec2(real), device=device)
    newer, older = (zeros(count, vec3(real), device=device) for _ in range(2))
    for term in reversed(range(len(terms))):
        _recur(stencils, pulls, on_device, term, newer, older)
        newer, older = older, newer
    _add(positions, newer)
    return renew_normals(with_positions(data, newer, fields))


def _visible_cells(data: DataSet) -> Topology:
    if (hidden := hidden_cells(data)) is None:
        return data.topology
    every_point = arange(data.num_points, dtype=data.id_dtype, device=data.device)
    return keep_cells(data, flagged(negated(hidden), data.id_dtype), [], every_point).topology


@functools.lru_cache
def _low_pass(degree: int, pass_band: float) -> HostArray:
    """The Chebyshev coefficients of f. The cut-off moves up until f is 1 at the band's edge."""
    edge, k = 1 - pass_band / 2, np.arange(degree + 1)
    window = chebyshev.chebval(np.cos(k * math.pi / (degree + 1)), _NUTTALL_WINDOW)
    cutoff, at_edge = math.acos(edge), np.cos(k * math.acos(edge))
    for _ in range(500):
        terms = window * np.where(k, 2, 1) * cutoff / math.pi * np.sinc(k * cutoff / math.pi)
        excess = terms @ at_edge - 1
        if degree == 1 or abs(excess) < 1e-3:
            break
        # These are the steps of VTK's search, which decide where within the tolerance it ends.
        slope = chebyshev.chebder(terms[:-1])
        cutoff -= excess / (slope @ at_edge[: len(slope)] + slope[0])
    if not (np.isfinite(terms).all() and terms.sum()):
        raise ValueError(f"no filter of {degree} iterations has the pass band {pass_band}")
    scaled: HostArray = terms / terms.sum()  # Otherwise f would scale the mesh about zero.
    return scaled


@device_class
class _Stencils:
    """Point p is drawn to `counts[p]` of the `neighbors`, which begin at twice `starts[p]`.

    The first few are also in column p of `table`, filled up with p. A loop of fixed length over
    that takes a third of the time.
    """

    def __init__(self, topology: Topology, positions: Array, moves_boundary: bool) -> None:
        fans, device = fans_of(topology), topology.device
        self.starts, self.counts = fans.starts, new_array(topology.num_points, i32, device)
        self.neighbors = new_array(2 * fans.corners.size, topology.id_dtype, device)
        self.table = new_array(_ROWS * topology.num_points, topology.id_dtype, device)
        _choose_neighbors(fans, positions, moves_boundary, self.counts, self.neighbors, self.table)

    @func
    def pull(self, values: In, p: Id) -> Any:
        """Half of the way to the mean of the neighbours, whose ids were checked when listed."""
        own, first, count = values[p], 2 * i64(self.starts[p]), self.counts[p]
        total = like(own, [0, 0, 0])
        for row in range(_ROWS):
            total += unchecked(values)[self.table[row * values.size + p]] - own
        for k in range(first + _ROWS, first + count):
            total += unchecked(values)[unchecked(self.neighbors)[k]] - own
        return total * (0.5 / like(own.x, max(count, 1)))


@kernel
def _choose_neighbors(
    fans: Obj, positions: In, moves_boundary: Flag, counts: InOut, neighbors: InOut, table: Out
) -> None:
    for p in range(counts.size):
        start, count, own = fans.starts[p], fans.size(p), positions[p]
        first = 2 * i64(start)
        if fans.is_closed(p):
            for j in range(count):
                neighbors[first + j] = fans.corners[start + j].x
        else:
            count = _list_irregular(fans, positions, p, moves_boundary, neighbors, first)
        total = own
        for k in range(first, first + count):
            total += positions[neighbors[k]]
        counts[p] = count if isfinite(total.sum()) else 0  # Or a NaN would spread.
        for row in range(_ROWS):
            table[row * counts.size + p] = neighbors[first + row] if row < counts[p] else p


@func
def _list_irregular(
    fans: Obj, positions: In, p: Id, moves_boundary: Flag, neighbors: Out, first: Id
) -> Any:
    """Gives the number of neighbours that p follows. An end is one that has a single edge to p."""
    count, ends, one_end, other_end = 0, 0, p, p
    for k in range(fans.starts[p], fans.stops[p]):
        corner = fans.corners[k]
        for side in range(2):
            q = corner.y if side else corner.x
            uses = fans.uses(p, q).sum() if q >= 0 else 0
            if uses > 2 or corner.xy.max() < 0:
                return 0
            if uses == 1:
                ends, one_end, other_end = ends + 1, q, one_end
            elif uses == 2 and _is_first_use(fans, p, k, side, q):
                neighbors[first + count] = q
                count += 1
    if ends != 2 or not moves_boundary:
        return 0 if ends else count
    neighbors[first], neighbors[first + 1] = one_end, other_end
    before = direction_of(positions[p] - positions[one_end])
    after = direction_of(positions[other_end] - positions[p])
    return 2 if before.dot(after) >= _COSINE_OF_A_CORNER else 0


@func
def _is_first_use(fans: Obj, p: Id, k: Id, side: Id, q: Id) -> Any:
    if fans.uses(p, q).x == 1:  # One cell runs each way.
        return side == 0
    for earlier in range(fans.starts[p], k):
        if fans.corners[earlier].x == q or fans.corners[earlier].y == q:
            return 0
    return 1


@kernel
def _find_pulls(stencils: Obj, positions: In, pulls: Out) -> None:
    for p in range(pulls.size):
        pulls[p] = stencils.pull(positions, p) if stencils.counts[p] else like(pulls[p], [0, 0, 0])


@kernel
def _recur(stencils: Obj, pulls: In, weights: In, term: Id, newer: In, older: InOut) -> None:
    for p in range(pulls.size):
        of_pull, of_newer = weights[term]
        older[p] = of_pull * pulls[p] + (of_newer * (newer[p] + stencils.pull(newer, p)) - older[p])


@kernel
def _add(positions: In, moves: InOut) -> None:
    for p in range(moves.size):
        moves[p] += positions[p]
