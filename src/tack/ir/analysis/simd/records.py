"""Accesses to neighbouring elements, such as x, y and z, which SIMD code makes as one.

A record's loads all happen at the first of them, and its stores at the last. That is safe within a
stretch of straight code in which nothing may touch an element after a store to it. A load also must
not move above the check of its index. The check of a gather protects only the accesses that depend
on what it checks, so the loads of its indices still form a record.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple, TypeAlias

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import without_casts
from tack.ir.analysis.simd.lanes import MAX_INTERLEAVE, Access, Lanes
from tack.ir.builder import as_offset

Field: TypeAlias = ir.Load | ir.Store | ir.Atomic
_NO_MEMORY = (ir.Op, ir.Call, ir.Read, ir.Declare, ir.Assign, ir.Accumulate)


class Record(NamedTuple):
    fields: list[Field]  # In the order of their addresses.
    base: ir.Value  # The first field's index is `base + offset`.
    offset: int
    anchor: Field  # Where they all happen.
    is_dense: bool  # The lanes' records follow each other without gaps.


class Records:
    def __init__(
        self,
        body: ir.Body,
        shape: Lanes,
        accumulators: Container[ir.Buffer],
        tiled: Container[ir.Statement],
        *,
        is_disjoint: bool,
    ) -> None:
        self._shape, self._accumulators, self._is_disjoint = shape, accumulators, is_disjoint
        self.of: dict[ir.Statement, Record] = {}
        self.repeats: dict[ir.Statement, ir.Load] = {}  # From a load to an earlier, equal one.
        for inner in [body, *(each for node in ir.walk(body) for each in ir.bodies_of(node))]:
            for stretch in self._stretches(inner):
                self._group([node for node in stretch if node not in tiled])

    def _stretches(self, body: ir.Body) -> Iterator[list[Field | ir.Check]]:
        stretch: list[Field | ir.Check] = []
        # For each memory with stores: their common buffer and base, and their offsets.
        stored: dict[object, tuple[object, set[int]]] = {}
        for node in body:
            if isinstance(node, _NO_MEMORY):
                continue
            if isinstance(node, ir.Check) and isinstance(without_casts(node.index), ir.Load):
                stretch.append(node)
                continue
            if isinstance(node, ir.Atomic) and node.buffer in self._accumulators:
                stretch.append(node)
                continue
            if not isinstance(node, (ir.Load, ir.Store)):
                yield stretch
                stretch, stored = [], {}
                continue
            may_overlap = node.buffer.space is ir.Space.ARGUMENT and not self._is_disjoint
            memory, (base, offset) = None if may_overlap else node.buffer, as_offset(node.index)
            place, offsets = stored.get(memory, ((node.buffer, base), set()))
            if place != (node.buffer, base) or offset in offsets:
                yield stretch
                stretch, stored, offsets = [], {}, set()
            stretch.append(node)
            if isinstance(node, ir.Store):
                offsets.add(offset)
                stored[memory] = (node.buffer, base), offsets
        yield stretch

    def _group(self, stretch: list[Field | ir.Check]) -> None:
        # The last part of a key is the latest check that may protect the group.
        groups: dict[tuple[type, ir.Buffer, ir.Value, int], dict[int, Field]] = {}
        latest_checks: dict[ir.Value, int] = {}
        loaded: dict[tuple[ir.Buffer, ir.Value, int], ir.Load] = {}
        for position, node in enumerate(stretch):
            if isinstance(node, ir.Check):
                latest_checks[without_casts(node.index)] = position
            elif self._shape.varies(node.index) and node.buffer.space is not ir.Space.PRIVATE:
                base, offset = as_offset(node.index)
                if isinstance(node, ir.Load):
                    first = loaded.setdefault((node.buffer, base, offset), node)
                    if first is not node:
                        self.repeats[node] = first
                        continue
                inputs = _inputs(base) if latest_checks else ()
                check = max((latest_checks.get(each, -1) for each in inputs), default=-1)
                group = groups.setdefault((type(node), node.buffer, base, check), {})
                group.setdefault(offset, node)
        positions = {node: position for position, node in enumerate(stretch)}
        for (kind, _, base, _), members in groups.items():
            access = self._shape.access(next(iter(members.values())))
            if kind is not ir.Atomic and access not in (Access.INTERLEAVED, Access.SCATTERED):
                continue
            is_dense = kind is not ir.Atomic and access is Access.INTERLEAVED
            width = self._shape.strides[base] if is_dense else MAX_INTERLEAVE
            for run in _runs(sorted(members), width):
                if len(run) == width or (len(run) > 1 and not is_dense):
                    fields = [members[offset] for offset in run]
                    anchor = (min if kind is ir.Load else max)(fields, key=positions.__getitem__)
                    record = Record(fields, base, run[0], anchor, is_dense)
                    self.of.update(dict.fromkeys(fields, record))


def _inputs(value: ir.Value) -> set[ir.Value]:
    """The value, and all from which arithmetic computes it."""
    found, pending = {value}, [value]
    while pending:
        if isinstance(node := pending.pop(), ir.Op):
            pending += [each for each in node.operands if each not in found]
            found.update(node.operands)
    return found


def _runs(offsets: list[int], longest: int) -> Iterator[list[int]]:
    run: list[int] = []
    for offset in offsets:
        if run and (offset != run[-1] + 1 or len(run) == longest):
            yield run
            run = []
        run.append(offset)
    yield run
