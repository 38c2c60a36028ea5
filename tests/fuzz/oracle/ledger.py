"""The oracle's record of one call: which checks failed, and which iterations met at an element."""

import itertools
from collections import defaultdict
from typing import NamedTuple

UPDATES = ("add", "min", "max", "and", "or", "xor", "exchange", "cas")


class Fault(NamedTuple):
    exception: type
    line: int
    index: int | None = None
    extent: int | None = None


class _Visits:
    """Those of one parallel loop to one element."""

    def __init__(self):
        self.iterations = defaultdict(set)  # By kind of access.
        self.stored, self.update_lines = [], set()


def _meet(first, second):
    """Whether two different iterations can be picked, one from each set."""
    return bool(first and second) and len(first | second) > 1


class Ledger:
    """A failed access is skipped, and a failed load gives 0, so that later faults are seen too."""

    def __init__(self):
        self.is_open = False  # Nothing is recorded while the oracle only looks for types.
        self.line, self.iteration = 0, None
        self.faults = set()
        self.reach = {}  # The highest index that was asked for, by parameter and axis.
        self.has_race = self.has_race_of_writes = False
        self.races_on_other_data = False  # Stores met, and what they loaded happened to be equal.
        self.collisions = set()  # The lines of `+=` whose element another iteration updates too.
        self.unsettled = set()  # The elements whose value depends on the order of iterations.
        self.is_erratic = False  # Such a value was read, so that anything may have followed.
        self._visits, self._reads = defaultdict(_Visits), defaultdict(set)

    def fail(self, exception, index=None, extent=None):
        if self.is_open:
            self.faults.add(Fault(exception, self.line, index, extent))

    def check(self, index, extent, *, lowest=0, axis=None):
        if self.is_open and axis is not None:
            self.reach[axis] = max(self.reach.get(axis, -1), index)
        if not lowest <= index < extent:
            self.fail(IndexError, index, extent)
        return lowest <= index < extent

    def touch(self, element, access, *, stored=None, is_statement=False):
        """`access` is "read", "write", one of `UPDATES`, or one of two that come with an update.

        Those are "fetch", if its result is used, and "round", if it is of floats. `is_statement`
        tells a `+=` from a call of an atomic.
        """
        self.is_erratic |= access in ("read", "fetch") and element in self.unsettled
        if self.iteration is None:
            return
        visits = self._visits[element]
        visits.iterations[access].add(self.iteration)
        if access == "read":
            self._reads[self.iteration].add(element)
        elif access == "write":
            visits.stored.append(stored)
        elif is_statement:
            visits.update_lines.add(self.line)

    def end_loop(self):
        for element, visits in self._visits.items():
            if len(set().union(*visits.iterations.values())) > 1:
                self._judge(element, visits)
        self.iteration = None
        self._visits.clear()
        self._reads.clear()

    def _judge(self, element, visits):
        """Updates do not race with each other, and nor do stores of one value."""
        by = visits.iterations
        reads, writes = by["read"], by["write"]
        updates = set().union(*[by[each] for each in UPDATES])
        differ = len(writes) > 1 and len({repr(each.value) for each in visits.stored}) > 1
        writes_race = differ or _meet(writes, updates)
        is_race = writes_race or _meet(reads, writes | updates)
        self.has_race_of_writes |= writes_race
        self.has_race |= is_race
        self.is_erratic |= _meet(reads | by["fetch"], writes | updates)
        if len(updates) > 1:
            self.collisions |= visits.update_lines
        mixes = any(_meet(by[a], by[b]) for a, b in itertools.combinations(UPDATES, 2))
        if is_race or mixes or len(by["round"] | by["exchange"] | by["cas"]) > 1:
            self.unsettled.add(element)
        if not all(each.is_literal for each in visits.stored):
            self.races_on_other_data |= len({frozenset(self._reads[i]) for i in writes}) > 1
