"""Make every `Exit` a `break`, for languages without `goto`.

A block is then `do { } while (false)`. `break` reaches the end of the innermost block, provided
that any loop on the way is that block's last statement. An exit that goes further leaves the
blocks one by one, and a local of each counts how many remain. That local is set only on the way
out, so it never needs resetting, and a compiler threads the jumps together again.
"""

from dataclasses import dataclass, field, replace

from tack.ir import nodes as ir
from tack.ir.types import boolean, i32

_NONE, _ONE = ir.const(i32, 0), ir.const(i32, 1)


def exits_to_breaks(body: ir.Body) -> ir.Body:
    """Other statements stay the same objects, in the same order."""
    return _Breaker().body(body)


@dataclass(eq=False)
class _Level:
    """A block, or a loop that becomes one if an exit crosses it."""

    label: ir.Label
    remaining: ir.Local = field(default_factory=lambda: ir.Local(i32, "blocks_to_leave"))
    most_remaining: int = 0


class _Breaker:
    def __init__(self) -> None:
        self._levels: list[_Level] = []
        self._depths: dict[ir.Label, int] = {}

    def body(self, body: ir.Body) -> ir.Body:
        return tuple([each for node in body for each in self._statement(node)])

    def _statement(self, node: ir.Statement) -> ir.Body:
        match node:
            case ir.If():
                return (
                    replace(node, then=self.body(node.then), otherwise=self.body(node.otherwise)),
                )
            case ir.Parallel():
                return (replace(node, body=self.body(node.body)),)
            case ir.Block():
                return self._block(node)
            case ir.Loop() | ir.For():
                wrapped = self._block(ir.Block(ir.Label("loop"), (node,), node.span))
                # If no exit crosses the loop, the block around it got no counter, so unwrap it.
                return ir.bodies_of(wrapped[0])[0] if len(wrapped) == 1 else wrapped
            case ir.Exit():
                return self._exit(node)
            case _:
                return (node,)

    def _exit(self, node: ir.Exit) -> ir.Body:
        level, remaining = self._levels[-1], len(self._levels) - self._depths[node.label]
        if not remaining:
            return (node,)
        level.most_remaining = max(level.most_remaining, remaining)
        count = ir.Assign(level.remaining, ir.const(i32, remaining), node.span)
        return count, ir.Exit(level.label, node.span)

    def _block(self, node: ir.Block) -> ir.Body:
        level, span = _Level(node.label), node.span
        self._levels.append(level)
        self._depths[node.label] = len(self._levels)
        if node.body and isinstance(loop := node.body[-1], (ir.Loop, ir.For)):
            body = (*self.body(node.body[:-1]), replace(loop, body=self.body(loop.body)))
        else:
            body = self.body(node.body)
        self._levels.pop()
        block = replace(node, body=body)
        if not level.most_remaining:
            return (block,)

        outer, remaining = self._levels[-1], ir.Read(level.remaining, span)
        goes_on = ir.Op("ne", boolean, (remaining, _NONE), span)
        onward: ir.Body = (ir.Exit(outer.label, span),)
        if level.most_remaining > 1:
            outer.most_remaining = max(outer.most_remaining, level.most_remaining - 1)
            fewer = ir.Op("sub", i32, (remaining, _ONE), span)
            onward = (fewer, ir.Assign(outer.remaining, fewer, span), *onward)
        start = ir.Declare(level.remaining, _NONE, span)
        return start, block, remaining, goes_on, ir.If(goes_on, onward, (), span)
