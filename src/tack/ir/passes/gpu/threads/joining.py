"""Find the accesses that a GPU can make as one, as they cover a record.

A record is 8 or 16 aligned bytes of neighbouring elements, such as a vector's components. Its loads
all happen at the first of them, and its writes at the last. That is right only for arguments that
do not overlap, and whose addresses are multiples of `ALIGNMENT`.
"""

from collections.abc import Container, Mapping
from typing import NamedTuple, TypeAlias

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine, Sum

ALIGNMENT = 16
_WIDTHS = (16, 8)  # Bytes.
_IN_THE_WAY = (ir.Load, ir.Store, ir.Atomic, ir.Barrier, ir.Exit, ir.Loop, ir.Intrinsic)

Field: TypeAlias = ir.Load | ir.Store | ir.Atomic


class Record(NamedTuple):
    fields: list[list[Field]]  # In the order of their addresses. An element may be loaded twice.
    anchor: Field  # The access at which they all happen.

    def position(self, node: ir.Statement) -> int:
        return next(k for k, accesses in enumerate(self.fields) if node in accesses)


def find_records(
    body: ir.Body, sums: Affine, atomics: Container[ir.Atomic], reloads: Mapping[ir.Statement, int]
) -> dict[ir.Statement, Record]:
    """The record of each access that is in one. No other atomics than `atomics` can be."""
    finder = _Finder(sums, atomics, reloads)
    for inner in [each for node in ir.walk(body) for each in ir.bodies_of(node)]:
        finder.search(inner)
    return finder.records


class _Finder:
    def __init__(
        self, sums: Affine, atomics: Container[ir.Atomic], reloads: Mapping[ir.Statement, int]
    ) -> None:
        self._sums, self._atomics, self._reloads = sums, atomics, reloads
        self._runs: dict[ir.Buffer, list[Field]] = {}  # Accesses that can be made in any order.
        self.records: dict[ir.Statement, Record] = {}

    def search(self, body: ir.Body) -> None:
        for node in body:
            if isinstance(node, (ir.Load, ir.Store, ir.Atomic)):
                self._add(node)
            elif any(isinstance(each, _IN_THE_WAY) for each in ir.walk((node,))):
                self._end_runs()
        self._end_runs()

    def _add(self, node: Field) -> None:
        buffer = node.buffer
        if buffer.space is ir.Space.ARGUMENT and buffer.is_small and buffer.element.itemsize >= 4:
            if buffer in self._runs and not self._continues(self._runs[buffer], node):
                self._join(self._runs.pop(buffer))
            if not isinstance(node, ir.Atomic) or node in self._atomics:
                self._runs.setdefault(buffer, []).append(node)

    def _continues(self, run: list[Field], node: Field) -> bool:
        """A write must provably be to another element than the run's others."""
        if type(node) is not type(run[0]):
            return False
        if isinstance(node, ir.Load):
            return self._reloads.get(node) == self._reloads.get(run[0])
        place, last = self._sums.of(node.index), self._sums.of(run[-1].index)
        is_further = place.terms == last.terms and place.offset > last.offset
        return is_further and (isinstance(node, ir.Store) or node in self._atomics)

    def _end_runs(self) -> None:
        while self._runs:
            self._join(self._runs.popitem()[1])

    def _join(self, run: list[Field]) -> None:
        order = {node: position for position, node in enumerate(run)}
        unjoined: dict[Sum, list[Field]] = {}
        for node in run:
            unjoined.setdefault(self._sums.of(node.index), []).append(node)
        for width in _WIDTHS:
            count = width // run[0].buffer.element.itemsize
            for first in [place for place in unjoined if count > 1 and place.is_multiple_of(count)]:
                places = [first + k for k in range(count)]
                if all(place in unjoined for place in places):
                    fields = [unjoined.pop(place) for place in places]
                    accesses = [node for each in fields for node in each]
                    pick = min if isinstance(run[0], ir.Load) else max
                    anchor = pick(accesses, key=order.__getitem__)
                    record = Record(fields, anchor)
                    self.records.update(dict.fromkeys(accesses, record))
