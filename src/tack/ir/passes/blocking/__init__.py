"""Block the nests whose iterations share what they load, as those of a matrix product do.

A block of iterations runs its inner loops as one, so that each operand is fetched once for a whole
row or column of the block. Every iteration keeps the order of its own rounds, and so its bits.

Blocks pay only from some size on, which the call alone shows. So the plain loop stays beside the
blocked ones, and the host gives all of them but one a count of zero.
"""

from collections.abc import Iterator
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.nests import may_be_nest
from tack.ir.builder import Builder
from tack.ir.passes.blocking.operands import find_nest, inner_loop
from tack.ir.passes.blocking.panels import in_panels
from tack.ir.passes.blocking.spellings import Respeller
from tack.ir.passes.blocking.tiles import in_tiles
from tack.ir.passes.blocking.writer import Sizes, all_of
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.passes.simplify import simplify
from tack.ir.target import Target
from tack.ir.types import boolean, i64

_ZERO, _NEVER = ir.const(i64, 0), ir.const(boolean, False)


def block_nests(body: ir.Body, target: Target, *, is_separate: bool) -> ir.Body:
    """`is_separate` promises that no written argument overlaps another."""
    result: list[ir.Statement] = []
    for node in body:
        if isinstance(node, ir.Parallel) and may_be_nest(node):
            result += _alternatives(node, Respeller(tuple(result), is_separate), target) or [node]
        else:
            result.append(node)
    return body if tuple(result) == body else tuple(result)


def _alternatives(plain: ir.Parallel, respeller: Respeller, target: Target) -> ir.Body:
    host = respeller.host
    host.span = plain.span
    tidy = respeller.tidied(plain)
    spread = respeller.with_inner_axes(respeller.with_flat_index_split(tidy))
    if len(spread.indices) < 2 or inner_loop(spread) is None:
        return ()
    nest = find_nest(_simplified(respeller.with_elements_in_locals(spread)))
    if nest is None or not respeller.is_on_host(nest.inner.count):
        return ()
    sizes = Sizes(host, nest)
    blocked = (in_tiles if target.is_gpu else in_panels)(host, nest, sizes)
    # The further axes give a GPU more threads, so they suit the plain loop too. But an empty axis
    # would skip the checks outside the inner loop that it came from.
    has_checks = any(isinstance(node, ir.Check) for node in ir.walk(plain.body))
    if target.is_gpu and spread is not tidy and not (respeller.conditions or has_checks):
        plain = spread
    is_open = all_of(host, sizes.are_in_range, *respeller.conditions)
    choices = [(host.op("and", pays, is_open), loop) for pays, loop in blocked]
    choices = [(pays, _simplified(loop)) for pays, loop in choices if pays is not _NEVER]
    if not choices:
        return ()
    loops = list(_only_the_first(host, [*choices, (ir.const(boolean, True), plain)]))
    return (*host.scope.body, *loops)


def _only_the_first(
    host: Builder, choices: list[tuple[ir.Value, ir.Parallel]]
) -> Iterator[ir.Parallel]:
    """The loops, with counts by which only the first whose condition holds has iterations."""
    is_taken: ir.Value = _NEVER
    for condition, loop in choices:
        count = host.op("select", condition, loop.counts[0], _ZERO)
        if (count := host.op("select", is_taken, _ZERO, count)) is not _ZERO:
            yield replace(loop, counts=(count, *loop.counts[1:]))
        is_taken = host.op("or", is_taken, condition)


def _simplified(loop: ir.Parallel) -> ir.Parallel:
    """`simplify` also gives each copy of a statement its own locals, indices and labels."""
    *_, simpler = simplify((loop,))
    assert isinstance(simpler, ir.Parallel)
    return replace(simpler, body=remove_dead_code(simpler.body))
