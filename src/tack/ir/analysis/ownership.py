"""Whether each element that a parallel loop writes is reached by one iteration only.

That is so if an element's position tells which iteration reaches it. An index such as
`i * width + j` is read like a number in a mixed base: it tells `i` if each stride, from that of `i`
upwards, is larger than all that the smaller ones can add up to.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.affine import ZERO, Atom, Product, Sum
from tack.ir.analysis.bounds import NO_CONDITIONS, Bound, Bounds, Conditions
from tack.ir.analysis.routes import Route

_MOST_PLACES = 64  # Distinct indices on one axis, all of whose pairs are compared.
_ONE = ZERO + 1


class _Place(NamedTuple):
    """One access along one axis."""

    sum: Sum
    is_exact: bool
    route: Route
    is_write: bool


class _Digit(NamedTuple):
    stride: Sum
    span: Sum  # Its highest value less its lowest.
    position: int  # Of its atom in the program.


class Ownership:
    """For some accesses of one loop to one buffer. Two reads may meet."""

    def __init__(self, bounds: Bounds, loop: ir.Parallel, accesses: Sequence[ir.Access]) -> None:
        self._bounds, self._loop, self._positions = bounds, loop, bounds.routes.positions
        self._axes = [list(dict.fromkeys(axis)) for axis in self._places(accesses)]

    def conditions(self, counters: Sequence[ir.Value]) -> Conditions | None:
        """Under which accesses that meet agree on all of `counters`. None if none were found."""
        needed: set[Sum] = set()
        for counter in counters:
            if isinstance(counter, ir.Index) and self._has_one_round(counter):
                continue
            found = self._tells(counter)
            found = self._tells_by_parts(counter) if found is None else found
            if found is None:
                return None
            needed |= found
        return frozenset(needed)

    def _has_one_round(self, counter: ir.Index) -> bool:
        rounds = self._bounds.routes.rounds[counter]
        return isinstance(rounds, ir.Const) and rounds.value in (0, 1)

    def _places(self, accesses: Sequence[ir.Access]) -> Iterator[tuple[_Place, ...]]:
        """Axis by axis, or as one axis if the accesses see the buffer in different shapes."""
        affine, rows = self._bounds.affine, []
        subscripts = [node.index for node in accesses if isinstance(node.index, ir.Subscript)]
        is_one_shape = len({tuple(map(affine.of, each.strides)) for each in subscripts}) == 1
        for node, subscript in zip(accesses, subscripts, strict=True):
            route, is_write = self._bounds.routes.to[node], not isinstance(node, ir.Load)
            indices = subscript.indices if is_one_shape else (subscript,)
            is_exact = [is_one_shape and affine.is_exact(each) for each in indices]
            sums = zip(map(affine.of, indices), is_exact, strict=True)
            rows.append([_Place(index, exact, route, is_write) for index, exact in sums])
        return zip(*rows, strict=True)

    def _changes(self, atom: Atom) -> bool:
        is_outside = self._positions.get(atom, -1) < self._positions[self._loop]
        return not (is_outside or self._bounds.is_on_host(atom))

    def _tells(self, atom: Atom) -> Conditions | None:
        found = (self._axis_tells(axis, atom) for axis in self._axes)
        return min((each for each in found if each is not None), key=len, default=None)

    def _axis_tells(self, places: Sequence[_Place], atom: Atom) -> Conditions | None:
        groups = [place.sum.grouped(self._changes) for place in places]
        strides = {group.get((atom,)) for group in groups}
        starts = {
            (group.pop(()), place.is_write) for group, place in zip(groups, places, strict=True)
        }
        if len(strides) > 1 or None in strides or len(starts) > _MOST_PLACES:
            return None
        gaps = {a - b for a, is_write in starts if is_write for b, _ in starts}
        if gaps == {ZERO} and all(
            g.keys() == {(atom,)} and g[atom,] in (_ONE, -_ONE) for g in groups
        ):
            return NO_CONDITIONS  # Each index is a start ± `atom`, so they differ even if it wraps.
        sums = [*gaps, *(stride for group in groups for stride in group.values())]
        if not all(self._bounds.is_on_host(each) for total in sums for each in total.atoms):
            return None

        needed: set[Sum] = set()
        digits = self._digits(places, groups, atom, needed)
        if digits is None:
            return None
        own = digits[0]
        common = math.gcd(*[c for d in digits for _, c in (*d.stride.terms, ((), d.stride.offset))])
        for gap in gaps:
            if Sum(gap.terms, 0).is_multiple_of(common) and gap.offset % common:
                continue  # As between the even and the odd elements.
            size = self._bounds.positive(gap)
            needed |= size.conditions
            below = ZERO
            ordered = sorted([*digits, _Digit(size.sum, _ONE, 0)], key=_likely_order)
            for rank, digit in enumerate(ordered):
                if rank >= ordered.index(own) and digit.stride != ZERO:
                    needed.add(digit.stride - below - 1)
                below += digit.stride * digit.span
            if not all(place.is_exact for place in places):
                needed.add(-below + 2**61)
        doubtful = self._bounds.doubtful(needed)
        return doubtful if all(map(self._is_plausible, doubtful)) else None

    def _digits(
        self,
        places: Sequence[_Place],
        groups: Sequence[dict[Product, Sum]],
        atom: Atom,
        needed: set[Sum],
    ) -> list[_Digit] | None:
        """The atom's, then one for each other stride. Their conditions go into `needed`."""
        parts: dict[tuple[bool, Sum], list[Sum]] = {(False, groups[0][atom,]): [ZERO] * len(places)}
        for number, group in enumerate(groups):
            for product, stride in group.items():
                sums = parts.setdefault((product != (atom,), stride), [ZERO] * len(places))
                sums[number] += Sum.of_terms([(product, 1)])
        digits = []
        for (_, stride), sums in parts.items():
            pairs = list(zip(sums, places, strict=True))
            ends = [
                self._highest([(part * sign, p.route) for part, p in pairs]) for sign in (1, -1)
            ]
            if ends[0] is None or ends[1] is None:
                return None
            size = self._bounds.positive(stride)
            needed |= size.conditions | ends[0].conditions | ends[1].conditions
            position = max(self._positions[each] for part in sums for each in part.atoms)
            span = self._bounds.extremum("max", ends[0].sum + ends[1].sum, ZERO)
            digits.append(_Digit(size.sum, span, position))
        return digits

    def _highest(self, cases: Sequence[tuple[Sum, Route]]) -> Bound | None:
        return self._bounds.fold("max", itertools.starmap(self._bounds.highest, cases))

    def _is_plausible(self, condition: Sum) -> bool:
        """It is not if it takes a loop to have only one round."""
        is_a_cap = all(coefficient < 0 for _, coefficient in condition.terms)
        return self._bounds.can_hold(condition) and not (is_a_cap and condition.offset <= 0)

    # --- A flat counter that is taken apart, as in `y, x = i // width, i % width` ---

    def _tells_by_parts(self, counter: ir.Value) -> Conditions | None:
        """The parts must follow on from each other, from the remainder up to the last quotient."""
        atoms = {each for axis in self._axes for each in axis[0].sum.atoms if self._changes(each)}
        ordered = sorted(atoms, key=self._positions.__getitem__)
        parts = {
            part[0]: (each, *part[1:]) for each in ordered if (part := self._part(each, counter))
        }
        needed: set[Sum] = set()
        start: Sum | None = _ONE
        while start is not None:
            if start not in parts:
                return None
            atom, start, divisors = parts.pop(start)
            if (found := self._tells(atom)) is None:
                return None
            needed |= found | {divisor - 1 for divisor in divisors}
        return self._bounds.doubtful(needed)

    def _part(self, atom: Atom, counter: ir.Value) -> tuple[Sum, Sum | None, list[Sum]] | None:
        """The `start` and `end` that make the atom `counter % end // start`, and its divisors."""
        if atom is counter:
            return _ONE, None, []
        if not (isinstance(atom, ir.Op) and atom.op in ("floordiv", "mod")):
            return None
        affine, (dividend, by) = self._bounds.affine, atom.operands
        inner, divisor = affine.of(dividend), affine.of(by)
        is_known = self._bounds.is_on_host(by) and affine.is_exact(by) and affine.is_exact(dividend)
        if not is_known or len(inner.atoms) != 1 or inner != Sum.of_atom(inner.atoms[0]):
            return None
        if (whole := self._part(inner.atoms[0], counter)) is None:
            return None
        start, end, divisors = whole
        cut = start * divisor
        if atom.op == "floordiv":
            return cut, end, [*divisors, divisor]
        return (start, cut, [*divisors, divisor]) if end is None or _divides(cut, end) else None


def _divides(part: Sum, whole: Sum) -> bool:
    """Only products are recognized."""
    if len(part.terms) != 1 or part.offset:
        return not part.terms and part.offset != 0 and whole.is_multiple_of(part.offset)
    [(product, coefficient)] = part.terms
    for atom in product:
        whole, rest = whole.split(atom)
        if rest != ZERO:
            return False
    return whole.is_multiple_of(coefficient)


def _likely_order(digit: _Digit) -> tuple[int, int, int]:
    """Any order is sound. In a wrong one, the conditions just do not hold."""
    terms = (*digit.stride.terms, ((), digit.stride.offset))
    degree, size = max((len(product), abs(coefficient)) for product, coefficient in terms)
    return degree, size, -digit.position
