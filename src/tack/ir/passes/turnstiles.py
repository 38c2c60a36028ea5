"""Catch the lost updates that a test on data hides from the host.

With `if x[i] > best[0]: best[0] = x[i]`, the data decides how many iterations read and write the
element. One is harmless, and two are a race. So such a store gets a *turnstile*: a word in which
each iteration that passes leaves its mark, and a check that fails on the mark of another.
"""

from collections import defaultdict

from tack.ir import nodes as ir
from tack.ir.analysis.routes import Route, Routes, Turn
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.builder import Builder
from tack.ir.diagnostics import NOWHERE
from tack.ir.faults import Fault
from tack.ir.passes.rewriter import edited
from tack.ir.races import HINT
from tack.ir.types import i32, i64

_SPREAD = 40_503  # Odd, and large enough that nearby iterations of a grid get different marks.
_MARKS = 2**30
_ZERO = ir.const(i32, 0)


def add_turnstiles(body: ir.Body, routes: Routes) -> ir.Body:
    """Every other statement stays the object that it was."""
    writes = _exposed_writes(routes)
    if not writes:
        return body
    words = {node: ir.Buffer(i32, "turnstile", ir.Space.SCRATCH, size=1) for node in writes}

    def edit(node: ir.Statement) -> ir.Statement:
        if isinstance(node, (ir.Store, ir.Update)) and node in writes:
            return _behind_turnstile(node, writes[node], words[node])
        return node

    opening = [ir.Store(word, _ZERO, _ZERO, NOWHERE) for word in words.values()]
    return (*opening, *edited(body, lambda _: True, edit))


def _exposed_writes(routes: Routes) -> dict[ir.Store | ir.Update, ir.Parallel]:
    """Those that are sure to race once two iterations make them, and that the host cannot see."""
    olds = {node.old for node in routes.to if isinstance(node, ir.Update)}
    reads: defaultdict[object, set[Route]] = defaultdict(set)
    for node, route in routes.to.items():
        if isinstance(node, ir.Load) and node not in olds:
            reads[route.loop, node.buffer, node.index].add(route)
    own_values: dict[ir.Parallel, set[ir.Value]] = {}
    found = {}
    for node, route in routes.to.items():
        if not isinstance(node, (ir.Store, ir.Update)) or (loop := route.loop) is None:
            continue
        is_hidden = not (route.is_sure and routes.is_computable(node.index))
        if not is_hidden or node.buffer.space is not ir.Space.ARGUMENT:
            continue
        way = _way_within_loop(route)
        if reads[loop, node.buffer, node.index].isdisjoint(way):
            continue
        if loop not in own_values:
            own_values[loop] = _own_values(loop, routes)
        own = own_values[loop]
        is_flag = routes.is_computable(node.value) and node.value not in own
        is_fixed = isinstance(at := node.index, ir.Subscript) and all(
            map(routes.is_on_host, at.indices)
        )
        # As in a loop over time steps, where every iteration goes over the whole grid.
        is_in_step = node.index not in own and all(_is_common(each, own) for each in way)
        if (is_fixed or is_in_step) and not is_flag and not has_barrier(loop.body):
            found[node] = loop
    return found


def _way_within_loop(route: Route) -> list[Route]:
    """Back to the top of an iteration."""
    way = [route]
    while route.before is not None and route.before.before is not None and route.before.before.loop:
        way.append(route := route.before)
    return way


def _is_common(route: Route, own: set[ir.Value]) -> bool:
    """Whether all iterations take its last step alike."""
    if (step := route.step) is None:
        return False
    return (step.rounds if isinstance(step, Turn) else step.condition) not in own


def _own_values(loop: ir.Parallel, routes: Routes) -> set[ir.Value]:
    """Those that may differ between two iterations that see the same arrays."""
    own: set[ir.Value] = set(loop.indices)
    for node in ir.walk(loop.body):
        if isinstance(node, ir.Computed):
            is_common_load = isinstance(node, ir.Load) and node.buffer.space is ir.Space.ARGUMENT
            is_formula = is_common_load or isinstance(node, (ir.Op, ir.Call, ir.Subscript))
            inputs = ir.operands_of(node) if is_formula else routes.as_choice(node)
            if inputs is None or not own.isdisjoint(inputs):
                own.add(node)
    return own


def _behind_turnstile(node: ir.Store | ir.Update, loop: ir.Parallel, word: ir.Buffer) -> ir.Block:
    builder = Builder()
    builder.span = node.span
    mark: ir.Value = _ZERO
    for index in loop.indices:
        mark = builder.op(
            "add", builder.with_number("mul", mark, _SPREAD), builder.cast(index, i32)
        )
    mark = builder.with_number("add", builder.with_number("and", mark, _MARKS - 1), 1)
    earlier = builder.emit(ir.Atomic("max", word, _ZERO, mark, node.span))
    is_second = builder.op("and", builder.is_nonzero(earlier), builder.op("ne", earlier, mark))
    fault = Fault("race", node.buffer.name, node.span, HINT)
    builder.check(builder.cast(is_second, i64), ir.const(i64, 1), fault)
    return ir.Block(ir.Label("turnstile"), (*builder.scope.body, node), node.span)
