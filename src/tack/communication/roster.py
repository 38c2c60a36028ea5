"""The plans of a world, and the ranks that have to confirm to each other which one they run."""

import weakref
from collections.abc import Iterable


class Roster:
    """Every rank makes the same plans in the same order, so a plan has one number on all.

    A rank that runs another plan may have no data for one that waits for it. So two ranks that
    are neighbours in any plan are *partners*, and exchange a header in each run of every plan.
    """

    def __init__(self) -> None:
        self.partners: frozenset[int] = frozenset()  # The same object while they are the same.
        self._plans: dict[int, tuple[weakref.ref[object], list[int]]] = {}
        self._count = 0

    def held(self) -> list[int]:
        """The plans that this rank could still run."""
        return [number for number, (plan, _) in self._plans.items() if plan() is not None]

    def enrol(self, plan: object, neighbours: list[int], held: Iterable[list[int]]) -> int:
        """Gives the plan's number. `held` is every rank's, so that all forget the same plans."""
        self._count += 1
        self._plans = {number: self._plans[number] for number in set[int]().union(*held)}
        self._plans[self._count] = weakref.ref(plan), neighbours
        partners = frozenset(rank for _, ranks in self._plans.values() for rank in ranks)
        if partners != self.partners:
            self.partners = partners
        return self._count
