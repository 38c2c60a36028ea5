"""Choosing, in each round, cheap edges of which no two have neighbouring ends.

Such collapses share no triangle, so each can be judged and made as if it were alone. Edges bid for
their ends with integer keys that all differ, so the winners do not depend on the order of threads.
"""

import math
from typing import Any

import numpy as np

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import flagged, offsets_from
from tack.algorithms.moves import take
from tack.algorithms.sort import argsort
from tack.dataset.filters.modelling.decimation.surgery import unblocked
from tack.dataset.filters.modelling.decimation.vetoes import triangles_freed
from tack.dataset.filters.modelling.decimation.working_surface import (
    BLOCKED,
    DEAREST,
    INNER,
    PINNED,
    UNPRICED,
    Surface,
    collapsed,
)
from tack.lang.constant import constant
from tack.lang.creation import array, zeros
from tack.lang.elements import vec3
from tack.lang.func import device_class, func
from tack.lang.internal import atomic_min, f32, i32, i64, to_bits, u8, u32
from tack.lang.kernel import kernel
from tack.lang.roles import Flag, Id, In, InOut, Int, Num, Obj, Out

TETRAHEDRON = 4  # The triangles of the least closed surface.
_GREATEST_SHARE = 0.25  # At most this share of the edges, the cheapest, bid in one round.
_LEAST_SHARE = 0.002
_AUCTIONS = 3  # In a round. In each further one, the edges that are near no winner bid again.
_SAMPLES = 8192
_NO_BID = constant(0x7FFFFFFF, i32)
_MIXER = constant(0x9E3779B1, u32)


def simplified(surface: Surface, wanted: int, *, keeps_topology: bool) -> Surface:
    """The surface with `wanted` triangles, or up to three fewer, as far as it can be."""
    if not keeps_topology:
        wanted = max(wanted, TETRAHEDRON)  # Or the last part could go too.
    is_strict, has_changed, failures = True, False, 0
    _forget_prices(surface)
    while surface.size > wanted:
        _price_edges(surface)
        limit = _cost_limit(surface, surface.size - wanted, 2.0**failures)
        round, before = _Round(surface, limit), surface
        freed = sum(round.hold_auction(surface, is_strict) for _ in range(_AUCTIONS))
        if freed > surface.size - wanted:
            freed = round.keep_cheapest(surface.size - wanted)
        if freed:
            surface = collapsed(surface, round.partners, round.places, freed)
        if not keeps_topology and surface.size > wanted:
            most = -((wanted - surface.size) // TETRAHEDRON)
            if opened := unblocked(surface, round.limit, most):
                _forget_prices(surface := opened)
        if surface is not before:
            has_changed, failures = True, 0
        elif limit < math.inf:
            failures += 1
        elif surface.costs.min() >= DEAREST:
            if not (is_strict or has_changed):
                break
            # Every edge has been refused. They are asked again, and only real harm now counts.
            _forget_prices(surface)
            is_strict, has_changed = False, False
    return surface


def _cost_limit(surface: Surface, excess: int, widening: float) -> float:
    """Near the end only as many edges bid as are needed, so that no dear one takes their turn."""
    total = surface.costs.size
    sample = new_array(min(total, _SAMPLES), surface.costs.dtype, surface.costs.device)
    _sample(surface.costs, sample)
    costs = np.sort(sample.numpy())
    offers = int((costs < DEAREST).sum())
    wanted = min(max(excess * len(costs) / total, _LEAST_SHARE * offers), _GREATEST_SHARE * offers)
    rank = int(max(wanted, 1) * widening) - 1
    return float(costs[rank]) if rank < offers else math.inf


@device_class
class _Round:
    """Each array has an entry for each point. A winning edge is recorded at its lower end."""

    def __init__(self, surface: Surface, limit: float) -> None:
        count, real, device = surface.kinds.size, surface.costs.dtype, surface.costs.device
        self.limit = array([min(limit, DEAREST)], real, device=device)
        self.id_bits = max((count - 1).bit_length(), 1)
        self.bids, self.offers, self.partners, self.prices = (
            new_array(count, i32, device) for _ in range(4)
        )
        self.is_taken, self.freed = (zeros(count, type, device=device) for type in (u8, i32))
        self.places = new_array(count, vec3(real), device)
        _open(self)

    def hold_auction(self, surface: Surface, is_strict: bool) -> int:
        """Gives the number of triangles that its winners remove."""
        _bid(surface, self)
        _award(surface, self, is_strict)
        return int(_close(surface, self))

    def keep_cheapest(self, excess: int) -> int:
        """Cancels the winners that are not needed, and gives what the others remove."""
        winners = flagged(self.freed)
        winners = take(winners, argsort(take(self.prices, winners)))
        return int(
            _cancel(winners, offsets_from(take(self.freed, winners))[0], excess, self.partners)
        )

    @func
    def key(self, p: Id, cost: Num) -> Any:
        """The cost's order of magnitude, and then a shuffle of the id.

        By exact costs, which vary smoothly, few edges would beat all of their neighbours.
        """
        magnitude = to_bits(f32(cost)) >> 24 << 24 >> self.id_bits << self.id_bits
        shuffled = u32(p) * (_MIXER >> 32 - self.id_bits | u32(1))
        return magnitude | i32(shuffled) & i32((1 << self.id_bits) - 1)


@kernel
def _price_edges(surface: Obj) -> None:
    for p in range(surface.kinds.size):
        for k in range(surface.fans.starts[p], surface.fans.stops[p]):
            if surface.costs[k] == UNPRICED:
                other = surface.fans.corners[k].x
                kind = min(surface.kinds[p], surface.kinds[other])
                surface.costs[k] = math.inf
                # An inner point's edges run both ways, and one of the two is enough.
                if (p < other or kind != INNER) and kind != PINNED:
                    _, cost = surface.collapse(p, other)
                    if cost < DEAREST:
                        surface.costs[k] = cost


@kernel
def _forget_prices(surface: Obj) -> None:
    for p in range(surface.kinds.size):
        for k in range(surface.fans.starts[p], surface.fans.stops[p]):
            surface.costs[k] = UNPRICED


@kernel
def _sample(costs: In, out: Out) -> None:
    """One from each of so many equal runs. A fixed stride could keep meeting one kind of edge."""
    for k in range(out.size):
        start, stop = k * i64(costs.size) // out.size, (k + 1) * i64(costs.size) // out.size
        out[k] = costs[start + (i64(u32(k) * _MIXER) * (stop - start) >> 32)]


@kernel
def _open(round: Obj) -> None:
    for p in range(round.bids.size):
        round.bids[p], round.offers[p], round.partners[p] = _NO_BID, 0, p


@kernel
def _bid(surface: Obj, round: Obj) -> None:
    """Each point offers its cheapest edge. With none, it has -1 for the rest of the round."""
    for p in range(round.bids.size):
        if round.offers[p] < 0:
            continue
        offer, least = i64(-1), round.limit[0]
        if not round.is_taken[p]:
            for k in range(surface.fans.starts[p], surface.fans.stops[p]):
                if surface.costs[k] <= least and not round.is_taken[surface.fans.corners[k].x]:
                    offer, least = k, surface.costs[k]
        round.offers[p] = offer
        if offer >= 0:
            atomic_min(round.bids, p, round.key(p, least))
            atomic_min(round.bids, surface.fans.corners[offer].x, round.key(p, least))


@func
def _is_outbid(fans: Obj, bids: In, p: Id, key: Int) -> Any:
    lowest = key
    for k in range(fans.starts[p], fans.stops[p]):
        lowest = min(lowest, bids[fans.corners[k].x], bids[fans.corners[k].y])
    return lowest < key


@kernel
def _award(surface: Obj, round: Obj, is_strict: Flag) -> None:
    for p in range(round.bids.size):
        offer, fans = round.offers[p], surface.fans
        if offer < 0:
            continue
        other, cost = fans.corners[offer].x, surface.costs[offer]
        key = round.key(p, cost)
        if round.bids[p] != key or round.bids[other] != key:
            continue
        if _is_outbid(fans, round.bids, p, key) or _is_outbid(fans, round.bids, other, key):
            continue
        place, _ = surface.collapse(p, other)
        freed, lower = triangles_freed(surface, p, other, place, is_strict), min(p, other)
        if freed > 0:
            round.partners[p], round.partners[other] = other, p
            round.places[lower], round.freed[lower] = place, freed
            round.prices[lower] = to_bits(f32(cost))
        else:
            surface.costs[offer] = BLOCKED if freed else math.inf


@kernel
def _close(surface: Obj, round: Obj) -> int:
    """Takes the neighbours of the new winners, which still have their bids, out of the round."""
    freed = 0
    for p in range(round.bids.size):
        if round.partners[p] != p and round.bids[p] != _NO_BID:
            freed += round.freed[p]
            for k in range(surface.fans.starts[p], surface.fans.stops[p]):
                a, b = surface.fans.corners[k].xy
                round.is_taken[a], round.is_taken[b] = 1, 1
        round.bids[p] = _NO_BID
    return freed


@kernel
def _cancel(winners: In, freed_before: In, excess: Int, partners: InOut) -> int:
    freed = 0
    for k in range(winners.size):
        if freed_before[k] < excess:
            freed = max(freed, freed_before[k + 1])
        else:
            p = winners[k]
            other = partners[p]
            partners[p], partners[other] = p, other
    return freed
