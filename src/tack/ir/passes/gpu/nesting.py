"""Flatten long chains of branches, for compilers that limit how deep braces nest.

Clang stops at 256, and each `elif` or `or` of a chain nests once more. A branch with too much
nested inside it becomes a row of stretches, each run under a flag of its arm. The locals of those
stretches, and the values that pass between them, are declared before the row.
"""

from dataclasses import dataclass, field, replace

from tack.ir import nodes as ir
from tack.ir.builder import Scope
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import ScalarType, boolean

_MOST_NESTED = 100


def flatten_branches(body: ir.Body, most_nested: int = _MOST_NESTED) -> ir.Body:
    heights: dict[ir.Statement, int] = {}
    for node in reversed(list(ir.walk(body))):
        if inner := ir.bodies_of(node):
            heights[node] = 1 + max([heights.get(n, 0) for each in inner for n in each], default=0)
    tall = {n for n, height in heights.items() if height > most_nested and isinstance(n, ir.If)}
    return _Flattener(tall).rewrite(body) if tall else body


@dataclass
class _Row:
    start: Scope  # For the declarations.
    stretches: list[tuple[ir.Local, Scope]] = field(default_factory=list)


class _Flattener(Rewriter):
    def __init__(self, tall: set[ir.If]) -> None:
        super().__init__()
        self._tall = tall
        self._homes: dict[ir.Value, tuple[_Row, Scope]] = {}
        self._carriers: dict[ir.Value, ir.Local] = {}

    def statement(self, node: ir.Statement) -> None:
        if not (isinstance(node, ir.If) and node in self._tall):
            super().statement(node)
            return
        builder, row = self.builder, _Row(Scope())
        with builder.inside() as choice:
            arms = self._choose(row, node)
        self._lay_out(row, arms)
        builder.splice([*row.start.statements, *choice.statements])
        for flag, stretch in row.stretches:
            if stretch.statements:
                builder.emit(ir.If(builder.read(flag), stretch.body, (), node.span))

    def _choose(self, row: _Row, node: ir.If) -> list[tuple[ir.Local, ir.Body]]:
        """Set the flag of the arm to take. Both stay false if this is not reached."""
        builder, condition = self.builder, self.new(node.condition)
        then, otherwise = (self._local(row, boolean, name) for name in ("then", "otherwise"))
        builder.assign(then, condition)
        builder.assign(otherwise, builder.emit(ir.Op("not", boolean, (condition,), node.span)))
        return [(then, node.then), (otherwise, node.otherwise)]

    def _lay_out(self, row: _Row, arms: list[tuple[ir.Local, ir.Body]]) -> None:
        pending = arms[::-1]
        while pending:
            flag, body = pending.pop()
            with self.builder.inside() as stretch:
                row.stretches.append((flag, stretch))
                for position, node in enumerate(body):
                    self.builder.span = node.span
                    if isinstance(node, ir.If) and node in self._tall:
                        pending += [(flag, body[position + 1 :]), *self._choose(row, node)[::-1]]
                        break
                    if isinstance(node, ir.Declare):
                        row.start.statements.append(
                            replace(node, value=ir.const(node.local.type, 0))
                        )
                        self.builder.assign(node.local, self.new(node.value))
                        continue
                    self.statement(node)
                    if isinstance(node, ir.Computed):
                        self._homes[node] = row, stretch

    def _local(self, row: _Row, type: ScalarType, name: str) -> ir.Local:
        local = ir.Local(type, name)
        row.start.statements.append(ir.Declare(local, ir.const(type, 0), self.builder.span))
        return local

    def new(self, value: ir.Value) -> ir.Value:
        """A value of a stretch that has ended reaches the later ones through a local."""
        if value not in self._homes or self._homes[value][1].is_open:
            return super().new(value)
        if value not in self._carriers:
            row, home = self._homes[value]
            local = self._carriers[value] = self._local(row, value.type, "carried")
            home.statements.append(ir.Assign(local, super().new(value), self.builder.span))
        return self.builder.read(self._carriers[value])

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        """Copied as it is: the builder's identities could reach into a stretch that has ended."""
        return self.builder.emit(ir.Op(node.op, node.type, operands, node.span))
