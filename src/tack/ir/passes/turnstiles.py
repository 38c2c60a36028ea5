"""Catch the lost updates that a test on data hides from the host.

With `if x[i] > best[0]: best[0] = x[i]`, the data decides how many iterations read and write the
element. One is harmless, and two are a race. So such a store gets a *turnstile*: a few words in
which each iteration that passes leaves its mark, and a check that fails on the mark of another.

That is for indices that do not depend on the iteration, as in a loop over time steps. A correct
program seldom stores there, so the atomic costs it little.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator

from tack.ir import nodes as ir
from tack.ir.analysis.locks import has_lock
from tack.ir.analysis.routes import Route, Routes
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.builder import Builder
from tack.ir.faults import Fault
from tack.ir.passes.rewriter import edited
from tack.ir.races import HINT
from tack.ir.types import i32, i64

_SPREAD = 40_503  # Odd, and large enough that nearby iterations of a grid get different marks.
# An element's position picks a word. That holds the rest of the position, and then the mark. The
# highest position wins a word, and those that do not fit go unwatched, so no alarm is ever false.
_WORDS, _TAGS, _MARKS = 2**6, 2**15, 2**16


def add_turnstiles(body: ir.Body, routes: Routes) -> ir.Body:
    """Every other statement stays the object that it was."""
    writes = _exposed_writes(routes)
    if not writes:
        return body
    words = {node: ir.Buffer(i32, "turnstile", ir.Space.SCRATCH, size=_WORDS) for node in writes}

    def edit(node: ir.Statement) -> ir.Statement:
        if isinstance(node, (ir.Store, ir.Update)) and node in writes:
            return _behind_turnstile(node, writes[node], words[node], routes)
        return node

    opening = Builder()
    with opening.count(ir.const(i64, _WORDS)) as k:
        for each in words.values():
            opening.store(each, k, ir.const(i32, 0))
    return (*opening.scope.body, *edited(body, lambda _: True, edit))


def _exposed_writes(routes: Routes) -> dict[ir.Store | ir.Update, ir.Parallel]:
    """Those that race once two iterations make them to one element, which the host cannot see."""
    olds = {node.old for node in routes.to if isinstance(node, ir.Update)}
    reads: defaultdict[object, set[Route]] = defaultdict(set)
    for node, route in routes.to.items():
        if isinstance(node, ir.Load) and node not in olds:
            reads[route.loop, node.buffer, node.index].add(route)
    own_values = functools.cache(_own_values)
    found = {}
    for node, route in routes.to.items():
        if not isinstance(node, (ir.Store, ir.Update)) or (loop := route.loop) is None:
            continue
        is_hidden = not (route.is_sure and routes.is_computable(node.index))
        is_alone = all(isinstance(count, ir.Const) and count.value == 1 for count in loop.counts)
        if not is_hidden or is_alone or node.buffer.space is not ir.Space.ARGUMENT:
            continue
        if reads[loop, node.buffer, node.index].isdisjoint(_way_to(route)):
            continue
        own = own_values(loop)
        is_flag = routes.is_computable(node.value) and node.value not in own
        if not (node.index in own or is_flag or has_barrier(loop.body) or has_lock(loop.body)):
            found[node] = loop
    return found


def _way_to(route: Route | None) -> Iterator[Route]:
    """Whatever has one of these routes runs whenever the last of them is taken."""
    while route is not None:
        yield route
        route = route.before


def _own_values(loop: ir.Parallel) -> set[object]:
    """Those that are computed from the iteration's number."""
    users: defaultdict[object, list[object]] = defaultdict(list)
    pending: list[object] = [*loop.indices]
    for node in ir.walk(loop.body):
        if isinstance(node, (ir.Atomic, ir.Intrinsic)):
            pending.append(node)
        elif isinstance(node, ir.Read):
            users[node.local].append(node)
        elif isinstance(node, ir.Load):
            users[node.buffer].append(node)
        result: object = node
        if isinstance(node, (ir.Declare, ir.Assign)):
            result = node.local
        elif isinstance(node, ir.Store) and node.buffer.space is ir.Space.PRIVATE:
            result = node.buffer
        for operand in ir.operands_of(node):
            users[operand].append(result)
    own: set[object] = set()
    while pending:
        if (item := pending.pop()) not in own:
            own.add(item)
            pending += users[item]
    return own


def _behind_turnstile(
    node: ir.Store | ir.Update, loop: ir.Parallel, words: ir.Buffer, routes: Routes
) -> ir.Block:
    builder = Builder()
    builder.span, make, with_number = node.span, builder.op, builder.with_number
    assert isinstance(node.index, ir.Subscript)
    is_fixed = all(map(routes.is_on_host, node.index.indices))
    position = ir.const(i64, 0) if is_fixed else node.index
    mark: ir.Value = ir.const(i64, 0)
    for index in loop.indices:
        mark = make("add", with_number("mul", mark, _SPREAD), index)
    # An odd mark is never 0, which stands for none.
    mark = with_number("or", with_number("and", with_number("mul", mark, 2), _MARKS - 1), 1)

    with builder.when(builder.is_within(position, ir.const(i64, _WORDS * _TAGS))):
        tag = with_number("mul", with_number("and", position, -_WORDS), _MARKS // _WORDS)
        stamp = builder.cast(make("or", tag, mark), i32)
        word = with_number("and", position, _WORDS - 1)
        earlier = builder.emit(ir.Atomic("max", words, word, stamp, node.span))
        change = make("xor", earlier, stamp)
        is_another = make("and", builder.is_nonzero(change), builder.is_nonzero(earlier))
        is_second = make("and", is_another, with_number("lt", change, _MARKS))
        fault = Fault("race", node.buffer.name, node.span, HINT)
        builder.check(builder.cast(is_second, i64), ir.const(i64, 1), fault)
    return ir.Block(ir.Label("turnstile"), (*builder.scope.body, node), node.span)
