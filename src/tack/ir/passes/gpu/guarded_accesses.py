"""Put each access whose index is still checked under a test of that index.

A GPU's thread goes on after a failed check, and only skips the access. Leaving at once would strand
its workgroup at a barrier, and would make every load wait for the check of the one before it.
"""

from tack.ir import nodes as ir
from tack.ir.builder import Scope
from tack.ir.passes.rewriter import Rewriter

_Axis = tuple[ir.Value, ir.Value]  # An index and its extent.


def guard_accesses(body: ir.Body) -> ir.Body:
    has_checks = any(isinstance(node, ir.Check) for node in ir.walk(body))
    return _Guarder().rewrite(body) if has_checks else body


class _Guarder(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._checked: dict[_Axis, Scope] = {}

    def statements(self, body: ir.Body) -> None:
        """Neighbouring accesses with one test share a branch, so that they can be joined."""
        waiting: list[ir.Access] = []
        for node in body:
            self.builder.span = node.span
            axes = self._doubtful_axes(node)
            is_pure = isinstance(node, (ir.Op, ir.Subscript))
            joins = is_pure or (waiting and axes == self._doubtful_axes(waiting[0]))
            if waiting and (not joins or any(each in waiting for each in ir.operands_of(node))):
                self._guard(waiting)
            if axes and isinstance(node, ir.Access):
                waiting.append(node)
                continue
            if isinstance(node, ir.Check):
                self._checked[node.index, node.extent] = self.builder.scope
            self.statement(node)
        if waiting:
            self._guard(waiting)

    def _doubtful_axes(self, node: ir.Statement) -> list[_Axis]:
        if not (isinstance(node, ir.Access) and isinstance(node.index, ir.Subscript)):
            return []
        axes = node.index.limits
        return [axis for axis in axes if axis in self._checked and self._checked[axis].is_open]

    def _guard(self, accesses: list[ir.Access]) -> None:
        builder = self.builder
        first, *others = [
            builder.is_within(*map(self.new, axis)) for axis in self._doubtful_axes(accesses[0])
        ]
        for test in others:
            first = builder.op("and", first, test)
        with builder.inside() as then:
            super().statements(tuple(accesses))
        results = [node for node in accesses if isinstance(node, ir.Computed)]
        pairs = [(self.new(node), ir.const(node.type, 0)) for node in results]
        self.values.update(zip(results, builder.choose(first, then, Scope(), pairs), strict=True))
        accesses.clear()
