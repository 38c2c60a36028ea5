"""A closer look at a call that breaks an assumption, or whose arrays overlap.

It is refused if it is certain to fail a check or to race. Most calls never get here.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence

from tack.ir import nodes as ir
from tack.ir.analysis.claims import Claims
from tack.ir.analysis.witnesses import Witnesses
from tack.ir.diagnostics import RaceError
from tack.runtime.buffers import DeviceBuffer


class Examiner:
    def __init__(
        self,
        kernel: str,
        claims: Claims,
        scalars: Sequence[int | float],
        buffers: Sequence[DeviceBuffer],
    ) -> None:
        self._kernel, self._claims, self._buffers = kernel, claims, buffers
        self._witnesses = Witnesses(claims.routes, scalars)

    def examine(self, false_claims: frozenset[int], is_disjoint: bool) -> bool:
        """Gives whether a call with other integers would pass as well."""
        self._refuse_certain_faults(false_claims)
        depends_on_scalars = any(self._claims.all[number].is_sure for number in false_claims)
        if not is_disjoint:
            depends_on_scalars |= self._refuse_races_through_overlap()
        return not depends_on_scalars

    def _refuse_certain_faults(self, false_claims: Iterable[int]) -> None:
        claims = [self._claims.all[number] for number in sorted(false_claims)]
        for check in [node for claim in claims if claim.is_sure for node in claim.nodes]:
            if isinstance(check, ir.Check) and (found := self._witnesses.failure(check)):
                consequence = "the call was refused before it changed anything"
                raise check.fault.exception(self._kernel, *found, consequence)
        for claim in claims:
            if claim.kind == "apart":
                accesses = [node for node in claim.nodes if isinstance(node, ir.Access)]
                self._refuse_races(accesses, _conflict)

    def _refuse_races_through_overlap(self) -> bool:
        """Gives whether the answer could have been another for other scalars."""

        def may_race(write: ir.Access, other: ir.Access) -> bool:
            meet = self._overlap(write.buffer, other.buffer) and _conflict(write, other)
            return meet and not self._coincide(write, other)

        has_searched = False
        for accesses in self._claims.sure_accesses.values():
            buffers = {node.buffer for node in accesses}
            shared = {a for a in buffers for b in buffers if self._overlap(a, b)}
            exposed = [node for node in accesses if node.buffer in shared]
            if any(itertools.starmap(may_race, itertools.permutations(exposed, 2))):
                self._refuse_races(exposed, may_race)
                has_searched = True
        return has_searched

    def _overlap(self, first: ir.Buffer, second: ir.Buffer) -> bool:
        if first is second or not (first.space is second.space is ir.Space.ARGUMENT):
            return False
        return self._buffers[first.slot].overlaps(self._buffers[second.slot])

    def _coincide(self, write: ir.Access, other: ir.Access) -> bool:
        """Whether both name one element in each iteration, as when a kernel works in place."""
        a, b = (self._buffers[node.buffer.slot] for node in (write, other))
        assert isinstance(write.index, ir.Subscript) and isinstance(other.index, ir.Subscript)
        strides = [self._witnesses.numbers(each.strides) for each in (write.index, other.index)]
        is_one_layout = (a.pointer, a.dtype) == (b.pointer, b.dtype) and strides[0] == strides[1]
        return is_one_layout and write.index.indices == other.index.indices

    def _refuse_races(
        self, accesses: Sequence[ir.Access], may_race: Callable[[ir.Access, ir.Access], bool]
    ) -> None:
        addresses = {node.buffer: self._buffers[node.buffer.slot].pointer for node in accesses}
        if (race := self._witnesses.race(accesses, may_race, addresses)) is not None:
            raise RaceError(race.message(self._kernel))


def _conflict(write: ir.Access, other: ir.Access) -> bool:
    """Whether they race if they meet. Two atomic updates do not."""
    if isinstance(write, ir.Load):
        return False
    return isinstance(write, ir.Store) or isinstance(other, ir.Load)
