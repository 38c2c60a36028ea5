"""A *form* is one version of a body, with all that SIMD code has to know about it."""

from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.ranges import Ranges
from tack.ir.analysis.simd.lanes import Lanes
from tack.ir.analysis.simd.records import Records
from tack.ir.analysis.simd.tiles import Tiles


class Form(NamedTuple):
    body: ir.Body
    shape: Lanes
    tiles: Tiles
    records: Records
    ranges: Ranges
    retry: ir.Label | None = None  # An exit to it hands the vector over to the general form.
    prefetches: Mapping[ir.Statement, int] = {}  # How many bytes ahead of an access to fetch.


def form_of(
    body: ir.Body, shape: Lanes, ranges: Ranges, copied: Container[ir.Buffer], *, is_disjoint: bool
) -> Form:
    """Each thread has its own copy of the `copied` arrays, which the body accumulates into."""
    tiles = Tiles(body, shape, ranges, is_disjoint=is_disjoint)
    records = Records(body, shape, copied, tiles.of, is_disjoint=is_disjoint)
    return Form(body, shape, tiles, records, ranges)


def repeatable_in(body: ir.Body, *, is_disjoint: bool) -> Callable[[ir.Statement], bool]:
    """A test of whether a statement does no harm when its iteration is run a second time."""
    read = {node.buffer for node in ir.walk(body) if isinstance(node, (ir.Load, ir.Atomic))}
    own = {node.local for node in ir.walk(body) if isinstance(node, ir.Declare)}

    def is_repeatable(node: ir.Statement) -> bool:
        if isinstance(node, ir.Assign):
            return node.local in own
        if isinstance(node, ir.Store) and node.buffer.space is not ir.Space.PRIVATE:
            return is_disjoint and node.buffer not in read
        return not isinstance(node, (ir.Atomic, ir.Accumulate, ir.Print))

    return is_repeatable
