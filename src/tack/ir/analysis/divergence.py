"""What can differ between iterations that run side by side, in SIMD lanes or in a workgroup.

A value is *uniform* if all active iterations agree on it, and *varying* otherwise. A construct
is *divergent* if some iterations can wait at its end while others are still inside. A local
varies if it is given a varying value, or is assigned inside a divergent construct that it
outlives. Iterations that leave a local's scope no longer count, so a loop's own counter stays
uniform however unevenly the loop ends.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tack.ir import nodes as ir


@dataclass(frozen=True, slots=True, eq=False)
class _Enclosing:
    """A link in the chain of constructs around a statement, innermost first."""

    construct: object  # A statement, or a block's label.
    outer: "_Enclosing | None"


class Divergence:
    """Varying spreads from `sources`, and from each load that `load_varies` picks."""

    def __init__(
        self,
        body: ir.Body,
        sources: Iterable[ir.Value | ir.Local],
        load_varies: Callable[[ir.Load], bool],
    ) -> None:
        self._load_varies = load_varies
        self._affects: defaultdict[object, list[object]] = defaultdict(list)
        self._homes: dict[ir.Local | ir.Label, _Enclosing | None] = {}
        self._linked: set[tuple[_Enclosing, object]] = set()
        self._seeds: list[object] = list(sources)
        self._connect(body, None)

        self._marked = set(self._seeds)
        pending = list(self._seeds)
        while pending:
            for item in self._affects.get(pending.pop(), ()):
                if item not in self._marked:
                    self._marked.add(item)
                    pending.append(item)

    def varies(self, item: ir.Value | ir.Local) -> bool:
        return item in self._marked

    def diverges(self, construct: ir.Statement | ir.Label) -> bool:
        return (construct.label if isinstance(construct, ir.Block) else construct) in self._marked

    def _connect(self, body: ir.Body, around: _Enclosing | None) -> None:
        for node in body:
            target: object = node
            match node:
                case ir.Declare():
                    target = node.local
                    self._homes[node.local] = around
                case ir.Assign():
                    target = node.local
                    self._depend_on_control(node.local, around)
                case ir.Exit() if node.label in self._homes:  # Or all iterations leave the body.
                    self._depend_on_control(node.label, around)
                case ir.Read():
                    self._affects[node.local].append(node)
                case ir.Intrinsic(op="uniform"):
                    continue
                case ir.Atomic() | ir.Intrinsic():
                    self._seeds.append(node)
                case ir.Load() if self._load_varies(node):
                    self._seeds.append(node)
                case ir.Block():
                    target = node.label
            for operand in ir.operands_of(node):
                self._affects[operand].append(target)
            for inner in ir.bodies_of(node):
                inside = _Enclosing(target, around)
                if isinstance(node, ir.Block):
                    self._homes[node.label] = inside
                self._connect(inner, inside)

    def _depend_on_control(self, item: ir.Local | ir.Label, around: _Enclosing | None) -> None:
        """Make `item` depend on every construct between here and where it was introduced."""
        home = self._homes.get(item)
        while around is not None and around is not home and (around, item) not in self._linked:
            self._linked.add((around, item))
            self._affects[around.construct].append(item)
            around = around.outer
