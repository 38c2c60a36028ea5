"""The accesses that run through memory, and are worth fetching ahead of.

A processor does that well by itself for an array that is loaded at one place. It does worse for
one that is only stored to, or loaded at several. Of the rows that a stencil loads, only the last
is new, as earlier iterations have loaded the others.
"""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator

from tack.ir import nodes as ir
from tack.ir.analysis.simd.lanes import Access, Lanes
from tack.ir.builder import as_offset

_FARTHEST = 768  # Bytes. A Zen 3 prefers a little less, and a Xeon more.
_BYTES_AHEAD = 8192  # Of all streams together, which must stay in the first cache until their use.
_ROW_BYTES_AHEAD = 6144  # Beyond the page, at whose end a processor stops fetching ahead.
_REACH = 64  # A larger constant in an index starts another stream, as the next field would.
_DEEPEST = 10  # Operations: enough for an index of five axes.

_Stream = tuple[ir.Buffer, Hashable]  # With the formula of its indices.
_Offsets = tuple[int, ...]


def prefetches(body: ir.Body, shape: Lanes, *, is_row: bool = False) -> dict[ir.Statement, int]:
    """The access that leads each stream, and how many bytes ahead of it to fetch.

    A loop that `is_row` only folds what it loads, so it waits for nothing but memory.
    """

    @functools.cache
    def taken_apart(index: ir.Value, depth: int) -> tuple[Hashable, _Offsets] | None:
        """Its formula without the small offsets, and those, from the slowest axis on.

        None if it is looked up in a table, as the next row may then be anywhere.
        """
        base, offset = as_offset(index)
        if abs(offset) > _REACH:
            base, offset = index, 0
        if isinstance(base, ir.Load) and not isinstance(base.index, ir.Const):
            return None
        if not (depth and isinstance(base, ir.Op) and base.op in ("add", "mul", "cast")):
            return base, (offset,)
        parts = [taken_apart(operand, depth - 1) for operand in base.operands]
        if None in parts:
            return None
        formulas, offsets = zip(*parts, strict=True)
        return (base.op, formulas), (*sum(offsets, ()), offset)

    streams: defaultdict[_Stream, dict[_Offsets, ir.Statement]] = defaultdict(dict)
    loaded: defaultdict[ir.Buffer, set[ir.Value]] = defaultdict(set)
    for node in _outside_loops(body):
        is_run = shape.access(node) in (Access.CONTIGUOUS, Access.INTERLEAVED)
        is_argument = node.buffer.space is ir.Space.ARGUMENT
        if is_run and is_argument and (place := taken_apart(node.index, _DEEPEST)):
            formula, offsets = place
            streams[node.buffer, formula].setdefault(offsets, node)
            if isinstance(node, ir.Load):
                loaded[node.buffer].add(node.index)
    if is_row:
        return {each[max(each)]: _ROW_BYTES_AHEAD for each in streams.values()}
    plain = {buffer for buffer, indices in loaded.items() if len(indices) == 1}
    leaders = [each[max(each)] for (buffer, _), each in streams.items() if buffer not in plain]
    return {node: min(_FARTHEST, _BYTES_AHEAD // len(leaders)) for node in leaders}


def _outside_loops(body: ir.Body) -> Iterator[ir.Load | ir.Store]:
    for node in body:
        if isinstance(node, (ir.Load, ir.Store)):
            yield node
        elif not isinstance(node, (ir.For, ir.Loop)):
            for nested in ir.bodies_of(node):
                yield from _outside_loops(nested)
