"""Checks the invariants that every pass may assume and must keep."""

import functools

from tack.ir import nodes as ir
from tack.ir.builder import falls_through
from tack.ir.diagnostics import InternalError
from tack.ir.operations import OPERATIONS
from tack.ir.printer import format_body
from tack.ir.types import ScalarType, boolean, i64


def verify(body: ir.Body, *, after: str) -> None:
    _Verifier(after).body(body, is_top=True)


class _Verifier:
    def __init__(self, after: str) -> None:
        self._after = after
        self._visible: set[object] = set()  # Values, locals and labels in scope.
        self._defined: set[object] = set()
        self._is_parallel = False

    def body(self, body: ir.Body, *names: object, is_top: bool = False) -> None:
        introduced = list(names)
        self._visible.update(names)
        self._defined.update(names)
        for position, node in enumerate(body):
            if type(node) is ir.Op and self._is_sound(node):  # Most are, so they take a short way.
                introduced.append(node)
                self._visible.add(node)
                self._defined.add(node)
                continue
            problem = self._scope_problem(node, is_top) or _type_problem(node)
            if position + 1 < len(body) and not falls_through(node):
                problem = "the statements after it are unreachable"
            if problem:
                line = format_body((node,)).splitlines()[0]
                where = f"{node.span.file}:{node.span.line}"
                raise InternalError(f"after {self._after}, `{line}` from {where}: {problem}")
            if is_top:
                self._is_parallel = isinstance(node, ir.Parallel)
            for inner in ir.bodies_of(node):
                self.body(inner, *_names_inside(node))
            name = node.local if isinstance(node, ir.Declare) else node
            introduced.append(name)
            self._visible.add(name)
            self._defined.add(name)
        self._visible.difference_update(introduced)

    def _is_sound(self, node: ir.Op) -> bool:
        for operand in node.operands:
            if operand not in self._visible and type(operand) not in (ir.Const, ir.Param):
                return False
        return node not in self._defined and _op_is_valid(node)

    def _scope_problem(self, node: ir.Statement, is_top: bool) -> str | None:
        if (node.local if isinstance(node, ir.Declare) else node) in self._defined:
            return "it appears twice"
        if not self._defined.isdisjoint(_names_inside(node)):
            return "its index or label is already in use"
        for operand in ir.operands_of(node):
            if operand not in self._visible and not isinstance(operand, (ir.Const, ir.Param)):
                return "an operand is out of scope"
        if isinstance(node, (ir.Read, ir.Assign)) and node.local not in self._visible:
            return "the local is not declared"
        if isinstance(node, ir.For) and not self._visible.issuperset(node.sums):
            return "one of its sums is not declared"
        if isinstance(node, ir.Exit) and node.label not in self._visible:
            return "no enclosing block has its label"
        if isinstance(node, (ir.Parallel, ir.Reduced)) and not is_top:
            return "it belongs at the top level"
        if isinstance(node, ir.Accumulate) and (is_top or not self._is_parallel):
            return "it belongs in a parallel loop"
        return None


def _names_inside(node: ir.Statement) -> tuple[object, ...]:
    match node:
        case ir.For():
            return (node.index,)
        case ir.Parallel():
            return node.indices
        case ir.Block():
            return (node.label,)
        case _:
            return ()


def _type_problem(node: ir.Statement) -> str | None:
    match node:
        case ir.Op():
            is_valid = _op_is_valid(node)
        case ir.Call():
            is_valid = [v.type for v in node.operands] == [p.type for p in node.routine.params]
        case ir.Declare() | ir.Assign():
            is_valid = node.value.type is node.local.type
        case ir.Load():
            is_valid = node.index.type.is_signed
        case ir.Subscript():
            is_valid = all(value.type is i64 for value in ir.operands_of(node))
            is_valid &= len(node.indices) == len(node.extents) == len(node.strides)
        case ir.Check():
            is_valid = node.index.type is node.extent.type and node.index.type.is_signed
        case ir.Atomic():
            values = ir.operands_of(node)[1:]
            is_valid = node.index.type.is_signed and all(v.type is node.type for v in values)
            is_valid &= (node.op == "cas") == (node.expected is not None)
            is_valid &= node.op in ir.SWAPS or _is_signature(node.op, *[node.type] * 3)
        case ir.Store() | ir.Update():
            is_valid = node.index.type.is_signed and node.value.type is node.buffer.element
        case ir.Accumulate():
            is_valid = node.value.type is node.reduction.type
        case ir.If():
            is_valid = node.condition.type is boolean
        case ir.For():
            is_valid = node.count.type is node.index.type and node.count.type.is_integer
            is_valid &= all(local.type.is_float for local in node.sums)
        case ir.Parallel():
            is_valid = all(value.type is i64 for value in (*node.indices, *node.counts))
        case ir.WideLoad():
            is_valid = node.index.type.is_signed and 0 <= node.position < node.count
        case ir.Neighbour():
            is_valid = 0 <= node.position < node.load.count
        case ir.WideWrite():
            is_valid = node.index.type.is_signed and 0 <= node.position < len(node.values)
            is_valid &= all(value.type is node.buffer.element for value in node.values)
        case _:
            is_valid = True
    return None if is_valid else "its types do not fit"


def _op_is_valid(node: ir.Op) -> bool:
    return _is_signature(node.op, node.type, *[operand.type for operand in node.operands])


@functools.cache
def _is_signature(op: str, type: ScalarType, *operand_types: ScalarType) -> bool:
    if op not in OPERATIONS:
        return False
    signature = OPERATIONS[op].signature
    return len(operand_types) == signature.arity and signature.accepts(type, *operand_types)
