"""The skeleton of a pass: copy a body through a builder, and override what should change."""

from collections.abc import Callable, MutableMapping
from dataclasses import replace
from typing import assert_never

from tack.ir import nodes as ir
from tack.ir.builder import Builder


def edited(
    body: ir.Body,
    keeps: Callable[[ir.Statement], bool],
    edit: Callable[[ir.Statement], ir.Statement] = lambda node: node,
) -> ir.Body:
    """Drop or replace statements whose results nothing uses. That is quicker than a rewrite.

    Whatever does not change stays the same object.
    """
    result: list[ir.Statement] = []
    for node in filter(keeps, body):
        if type(node) is ir.Op:
            result.append(node)
            continue
        if isinstance(node, ir.If):
            arms = edited(node.then, keeps, edit), edited(node.otherwise, keeps, edit)
            if arms != (node.then, node.otherwise):
                node = replace(node, then=arms[0], otherwise=arms[1])
        elif isinstance(node, (ir.Loop, ir.For, ir.Block, ir.Parallel)):
            if (inner := edited(node.body, keeps, edit)) is not node.body:
                node = replace(node, body=inner)
        result.append(edit(node))
    return body if tuple(result) == body else tuple(result)


class Rewriter:
    def __init__(self) -> None:
        self.builder = Builder()
        self.values: MutableMapping[ir.Value, ir.Value] = {}  # From old to new.

    def rewrite(self, body: ir.Body) -> ir.Body:
        with self.builder.inside() as scope:
            self.statements(body)
        return scope.body

    def statements(self, body: ir.Body) -> None:
        builder = self.builder
        for node in body:
            builder.span = node.span
            self.statement(node)
            if type(node) is not ir.Op and builder.scope.has_ended:  # Most are, and end nothing.
                return

    def new(self, value: ir.Value) -> ir.Value:
        return self.values.get(value, value)

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        return self.builder.op(node.op, *operands, type=node.type)

    def statement(self, node: ir.Statement) -> None:
        values = self.values
        if isinstance(node, ir.Op):  # Most are.
            values[node] = self.operation(node, *map(self.new, node.operands))
            return
        emit, span = self.builder.emit, node.span
        operands = tuple(map(self.new, ir.operands_of(node)))
        match node:
            case ir.Load():
                values[node] = self.builder.load(node.buffer, *operands)
            case ir.Store():
                self.builder.store(node.buffer, *operands)
            case ir.Subscript():
                rank = len(node.indices)
                axes = operands[:rank], operands[rank : 2 * rank], operands[2 * rank : 3 * rank]
                values[node] = self.builder.subscript(*axes, operands[3 * rank :])
            case ir.Check():
                self.builder.check(operands[0], operands[1], node.fault)
            case ir.Update():
                index, old, value, change = operands
                emit(ir.Update(node.buffer, index, old, value, change, span))
            case ir.Read():
                values[node] = self.builder.read(node.local)
            case ir.Declare() | ir.Assign():
                emit(type(node)(node.local, operands[0], span))
            case ir.Call():
                values[node] = emit(ir.Call(node.routine, operands, span))
            case ir.Intrinsic():
                values[node] = emit(ir.Intrinsic(node.op, node.type, operands, span))
            case ir.Atomic():
                index, value, expected = operands[0], operands[1], node.expected and operands[2]
                values[node] = emit(replace(node, index=index, value=value, expected=expected))
            case ir.Reduced():
                values[node] = emit(ir.Reduced(node.reduction, span))
            case ir.Accumulate():
                emit(ir.Accumulate(node.reduction, operands[0], span))
            case ir.Print():
                emit(ir.Print(node.template, operands, span))
            case ir.Barrier():
                emit(ir.Barrier(span))
            case ir.Exit():
                emit(ir.Exit(node.label, span))
            case ir.If():
                then, otherwise = self.rewrite(node.then), self.rewrite(node.otherwise)
                emit(ir.If(operands[0], then, otherwise, span))
            case ir.Loop():
                emit(ir.Loop(self.rewrite(node.body), span))
            case ir.For():
                emit(replace(node, count=operands[0], body=self.rewrite(node.body)))
            case ir.Block():
                emit(ir.Block(node.label, self.rewrite(node.body), span))
            case ir.Parallel():
                emit(ir.Parallel(node.indices, operands, self.rewrite(node.body), span))
            case ir.Address():
                values[node] = emit(replace(node))
            case ir.WideLoad():
                values[node] = emit(replace(node, index=operands[0]))
            case ir.Neighbour():
                assert isinstance(operands[0], ir.WideLoad)
                values[node] = emit(replace(node, load=operands[0]))
            case ir.WideWrite():
                emit(replace(node, index=operands[0], values=operands[1:]))
            case _:
                assert_never(node)


class Copier(Rewriter):
    """Its copies have their own locals, loop indices and labels, so several fit in one body.

    What the copied statements do not declare stays as it is, unless `locals` has another for it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.locals: dict[ir.Local, ir.Local] = {}
        self._labels: dict[ir.Label, ir.Label] = {}

    def local(self, local: ir.Local) -> ir.Local:
        return self.locals.get(local, local)

    def statement(self, node: ir.Statement) -> None:
        match node:
            case ir.Declare():
                value = self.new(node.value)
                self.locals[node.local] = self.builder.declare(node.local.name, value)
            case ir.Assign():
                self.builder.assign(self.local(node.local), self.new(node.value))
            case ir.Read():
                self.values[node] = self.builder.read(self.local(node.local))
            case ir.For():
                index = self.values[node.index] = replace(node.index)
                super().statement(replace(node, index=index, sums=(*map(self.local, node.sums),)))
            case ir.Block():
                label = self._labels[node.label] = replace(node.label)
                super().statement(replace(node, label=label))
            case ir.Exit():
                super().statement(replace(node, label=self._labels.get(node.label, node.label)))
            case _:
                super().statement(node)


class Promoter(Rewriter):
    """Keeps elements in locals: each load or store in `locals` reads or sets its local instead."""

    def __init__(self) -> None:
        super().__init__()
        self.locals: dict[ir.Statement, ir.Local] = {}

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Load) and node in self.locals:
            self.values[node] = self.builder.read(self.locals[node])
        elif isinstance(node, ir.Store) and node in self.locals:
            self.builder.assign(self.locals[node], self.new(node.value))
        else:
            super().statement(node)
