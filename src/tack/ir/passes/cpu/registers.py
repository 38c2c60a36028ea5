"""Keep in registers what an inner loop would fetch from memory again and again.

LLVM does the same for scalar code. Doing it here lets the choice of lanes see what a loop carries.
"""

from collections import defaultdict
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine
from tack.ir.analysis.dependencies import arithmetic_behind
from tack.ir.analysis.locks import has_lock
from tack.ir.analysis.loops import changing_in_rounds, runs_through
from tack.ir.passes.rewriter import Promoter, Rewriter, edited
from tack.ir.passes.simplify import simplify
from tack.ir.passes.sums import free_sums
from tack.ir.types import boolean

_READING = (ir.Op, ir.Call, ir.Subscript, ir.Check, ir.Load, ir.Read, ir.Declare, ir.Assign)


def reuse_tested_loads(body: ir.Body) -> ir.Body:
    """Makes selects of `if a[j] > best: best = a[j]` in an inner loop."""
    rewriter = _Reuser()
    for loop in (node for node in ir.walk(body) if isinstance(node, ir.For)):
        rewriter.find_repeats(loop.body, {})
    return simplify(rewriter.rewrite(body)) if rewriter.repeats else body


class _Reuser(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.repeats: dict[ir.Statement, ir.Load] = {}

    def find_repeats(self, body: ir.Body, around: dict[object, ir.Load]) -> None:
        """`around` has the loads before the branch that `body` is an arm of."""
        own: dict[object, ir.Load] = {}
        for node in body:
            if isinstance(node, ir.Load) and (node.buffer, node.index) in around:
                self.repeats[node] = around[node.buffer, node.index]
            elif isinstance(node, ir.Load):
                own[node.buffer, node.index] = node
            elif isinstance(node, ir.If):
                for arm in (node.then, node.otherwise):
                    self.find_repeats(arm, around | own)
            if not all(isinstance(each, (*_READING, ir.If)) for each in ir.walk((node,))):
                return

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Load) and node in self.repeats:
            self.values[node] = self.new(self.repeats[node])
        else:
            super().statement(node)


def with_elements_in_locals(loop: ir.Parallel) -> ir.Parallel:
    """`out[i] += ...` in an inner loop updates a local instead. The arguments must not overlap."""
    body = edited(loop.body, lambda _: True, _promoted)
    return loop if body is loop.body else replace(loop, body=body)


def _promoted(loop: ir.Statement) -> ir.Statement:
    if not isinstance(loop, ir.For) or not (elements := _fixed_elements(loop)):
        return loop
    promoter = Promoter()
    builder, promoter.builder.span = promoter.builder, loop.span
    promoter.statements(arithmetic_behind([each[0].index for each in elements], loop.body))
    places = [(first.buffer, promoter.new(first.index)) for first, *_ in elements]
    locals = [builder.declare(buffer.name, builder.load(buffer, index)) for buffer, index in places]
    for accesses, local in zip(elements, locals, strict=True):
        promoter.locals.update(dict.fromkeys(accesses, local))
    inner: ir.Body = (replace(loop, body=promoter.rewrite(loop.body)),)
    builder.splice(free_sums(inner) if loop.is_order_free else inner)
    for place, local in zip(places, locals, strict=True):
        builder.store(*place, builder.read(local))
    # Without a round, the elements need not exist.
    has_rounds = ir.Op("ne", boolean, (loop.count, ir.const(loop.count.type, 0)), loop.span)
    guarded = ir.If(has_rounds, builder.scope.body, (), loop.span)
    return ir.Block(ir.Label("kept"), (has_rounds, guarded), loop.span)


def _fixed_elements(loop: ir.For) -> list[list[ir.Access]]:
    """The accesses to each element that all rounds store to, and that no other index can reach."""
    stored = [node.buffer for node in loop.body if isinstance(node, ir.Store)]
    # Between two rounds, a lock's next holder may read or change the element.
    if not stored or not runs_through(loop) or has_lock(loop.body):
        return []
    changing = changing_in_rounds(loop)
    found: list[list[ir.Access]] = []
    for buffer in dict.fromkeys(stored):
        accesses = [
            n for n in ir.walk(loop.body) if isinstance(n, ir.Access) and n.buffer is buffer
        ]
        indices = [node.index for node in accesses]
        if buffer.space is not ir.Space.ARGUMENT or not changing.isdisjoint(indices):
            continue
        affine = Affine(arithmetic_behind(indices, loop.body), indices[0].type.bits)
        elements: defaultdict[int, list[ir.Access]] = defaultdict(list)
        for node in accesses:
            elements[affine.of(node.index).offset].append(node)
        are_apart = len({affine.of(index).terms for index in indices}) == 1
        is_plain = not any(isinstance(node, ir.Atomic) for node in accesses)
        sure = [node for node in loop.body if isinstance(node, ir.Store) and node.buffer is buffer]
        if are_apart and is_plain and len({affine.of(n.index) for n in sure}) == len(elements):
            found += elements.values()
    return found
