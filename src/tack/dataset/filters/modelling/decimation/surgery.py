"""Changing the topology where it blocks a cheap collapse, in ways that keep a manifold one.

A speck, which is a tetrahedron or a lone triangle, goes. A strip of one edge between two borders
is cut through. A neck, which is a loop of three edges, is cut and both sides are capped. That
removes a handle, fills a hole, or parts the surface where it is thinnest.
"""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import flagged
from tack.algorithms.copy import copy
from tack.algorithms.moves import take
from tack.dataset.filters.modelling.decimation.vetoes import is_triangle, pinch_of
from tack.dataset.filters.modelling.decimation.working_surface import (
    BLOCKED,
    INNER,
    ON_BORDER,
    Surface,
    corners_of,
    surface_of,
)
from tack.lang.constant import constant
from tack.lang.creation import arange, full
from tack.lang.elements import vec4
from tack.lang.func import func
from tack.lang.internal import atomic_min, i32, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, InOut, Obj, Out

_NOTHING, _SPECK, _STRIP, _NECK = (constant(kind) for kind in range(4))
_RELUCTANCE = constant(4.0)  # A change of topology must be so much cheaper than a collapse.


def unblocked(surface: Surface, limit: Array, most: int) -> Surface | None:
    """The surface after up to `most` such changes, or None if none is as cheap as `limit` asks."""
    count, device = surface.kinds.size, surface.kinds.device
    plans, claims = new_array(count, vec4(i32), device), full(count, count, i32, device=device)
    flags = new_array(count, u8, device)
    _plan(surface, limit, plans, claims, flags)
    chosen = flagged(flags)
    if not chosen.size:
        return None
    plans = take(plans, chosen, min(chosen.size, most))
    # Each change has room for three more points and two more triangles.
    old = surface.cells.size
    corners = corners_of(surface, old + 2 * plans.size)
    cells = full(old + 2 * plans.size, 0, i32, device=device)
    copy(surface.cells, cells, old)
    parents = arange(count + 3 * plans.size, dtype=i32, device=device)
    _operate(surface.fans, plans, corners, cells, parents)
    result = surface_of(corners, cells, take(surface.positions, parents))
    result.quadrics, result.facings, result.sources = (
        take(each, parents) for each in (surface.quadrics, surface.facings, surface.sources)
    )
    return result


@func
def _corner_before(fans: Obj, p: Id, neighbor: Id) -> Any:
    """The corner of p whose next point is this one. With none, or with several, -1."""
    found, count = -1, 0
    for k in range(fans.starts[p], fans.stops[p]):
        if fans.corners[k].x == neighbor:
            found, count = k, count + 1
    return found if count == 1 else -1


@func
def _leads_to(fans: Obj, p: Id, first: Id, last: Id) -> Any:
    """Whether triangles follow each other around p, from one neighbour to the other."""
    neighbor = first
    for _ in range(fans.size(p)):
        k = _corner_before(fans, p, neighbor)
        if k < 0:
            break
        neighbor = fans.corners[k].y
        if neighbor == last:
            return 1
    return 0


@func
def _remedy(surface: Obj, u: Id, v: Id) -> Any:
    """Its kind, and its third point, which is u if it needs none."""
    fans, kinds = surface.fans, surface.kinds
    leaving, arriving = fans.uses(u, v)
    is_tetrahedron = fans.size(u) == 3 and fans.size(v) == 3 and max(kinds[u], kinds[v]) == INNER
    if is_tetrahedron or fans.size(u) + fans.size(v) == 2 * (leaving + arriving):
        return _SPECK, u
    if leaving == 1 and arriving == 1 and kinds[u] == ON_BORDER and kinds[v] == ON_BORDER:
        return (_NOTHING if _leads_to(fans, u, v, v) else _STRIP), u
    w = pinch_of(fans, u, v)
    if w < 0 or is_triangle(fans, u, v, w) or _uses_of_loop(fans, u, v, w).max() > 2:
        return _NOTHING, u
    has_side = _leads_to(fans, u, v, w) and _leads_to(fans, v, w, u) and _leads_to(fans, w, u, v)
    return (_NECK if has_side else _NOTHING), w


@func
def _uses_of_loop(fans: Obj, u: Id, v: Id, w: Id) -> Any:
    return [fans.uses(u, v).sum(), fans.uses(v, w).sum(), fans.uses(w, u).sum()]


@kernel
def _plan(surface: Obj, limit: In, plans: InOut, claims: InOut, flags: Out) -> None:
    """Of the changes that share a point, that of the lowest point goes ahead."""
    for u in range(flags.size):
        plans[u] = [_NOTHING, u, u, u]
        for k in range(surface.fans.starts[u], surface.fans.stops[u]):
            if surface.costs[k] == BLOCKED:
                v = surface.fans.corners[k].x
                _, cost = surface.collapse(u, v)
                kind, w = _remedy(surface, u, v)
                if kind != _NOTHING and _RELUCTANCE * cost <= limit[0]:
                    plans[u] = [kind, u, v, w]
        for j in range(1, 4 if plans[u].x != _NOTHING else 1):
            atomic_min(claims, plans[u][j], u)
    for u in range(flags.size):
        kind, v, w = plans[u].xzw
        flags[u] = kind != _NOTHING and claims[u] == u and claims[v] == u and claims[w] == u


@func
def _split(fans: Obj, p: Id, first: Id, last: Id, twin: Id, corners: Out) -> None:
    """Gives `twin` the corners of p from one neighbour to the other, or to a border."""
    neighbor = first
    for _ in range(fans.size(p)):
        k = _corner_before(fans, p, neighbor)
        if k < 0 or neighbor == last:
            break
        corners[fans.corners[k].z], neighbor = twin, fans.corners[k].y


@kernel
def _operate(fans: Obj, plans: In, corners: Out, cells: InOut, parents: Out) -> None:
    for n in range(plans.size):
        kind, u, v, w = plans[n]
        twin, cap = parents.size - 3 * (n + 1), cells.size - 2 * (n + 1)
        parents[twin], parents[twin + 1], parents[twin + 2] = u, v, w
        if kind == _STRIP:
            _split(fans, u, v, -1, twin, corners)
            _split(fans, v, u, -1, twin + 1, corners)
        elif kind == _NECK:
            _split(fans, u, v, w, twin, corners)
            _split(fans, v, w, u, twin + 1, corners)
            _split(fans, w, u, v, twin + 2, corners)
            cell = cells[fans.corners[_corner_before(fans, u, v)].z // 3]
            cells[cap], cells[cap + 1], at = cell, cell, 3 * cap
            corners[at], corners[at + 1], corners[at + 2] = twin + 1, twin, twin + 2
            if _uses_of_loop(fans, u, v, w).max() > 1:  # A hole has only one side.
                corners[at + 3], corners[at + 4], corners[at + 5] = u, v, w
    for n in range(plans.size):
        for end in range(1, 3 if plans[n].x == _SPECK else 1):
            for k in range(fans.starts[plans[n][end]], fans.stops[plans[n][end]]):
                for j in range(3):
                    corners[fans.corners[k].z // 3 * 3 + j] = -1
