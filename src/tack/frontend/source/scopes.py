"""Which local each name means, and which reads of it would be wrong. No types are involved."""

import ast
import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tack.frontend.source.accumulations import Update, find_updates
from tack.frontend.source.bytecode import FunctionNode
from tack.frontend.source.syntax import COMPREHENSIONS, named_when, nodes_of, variables_of

_GROWING = (ast.Add, ast.Sub, ast.Mult, ast.Pow, ast.LShift)
_DISPLAYS = (ast.Tuple, ast.List)  # A loop over one unrolls, whatever the signature.


@dataclass(eq=False, slots=True)
class Binding:
    """A local of the function, or the variable of one `for` loop or generator."""

    name: str
    assignments: int = 0
    has_item_writes: bool = False  # `v[0] = ...`, which changes `v` if it is a vector.
    is_accumulated: bool = False  # `s += x` or `h = h * 31 + x`.
    is_lent: bool = False  # A parameter or a loop's variable, whose first value is another's.
    is_loop_variable: bool = False  # Of a `for` statement.
    is_result: bool = False  # It stands for what the function returns.
    annotations: list[ast.expr] = field(default_factory=list)


class Staleness(NamedTuple):
    """Why a name must not be read: a loop has ended, and took the name's value with it."""

    loop: ast.For
    is_loop_variable: bool  # Otherwise each iteration of a parallel loop assigned its own copy.


_Stale = dict[str, Staleness]  # The names that must not be read at some point.


class Scopes:
    def __init__(self, tree: FunctionNode, *, is_kernel: bool) -> None:
        arguments = tree.args
        parameters = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
        self.parameters = {each.arg: Binding(each.arg, 1, is_lent=True) for each in parameters}
        self.bindings: dict[ast.Name, Binding] = {}
        self.has_named_expressions = False

        self._tree, self._is_kernel = tree, is_kernel
        self._own: dict[ast.For | ast.comprehension, set[Binding]] = {}  # Of a round.
        stored = _names(tree.body, ast.Store)
        visible = {node.id: Binding(node.id) for node in stored} | self.parameters
        self._bind(tree.body, visible)
        self._follow(frozenset())

    def unrolling(self, loop: ast.For) -> "Scopes":
        """As they are if this loop of the kernel is not parallel, but those inside it are."""
        if loop in self._unrolled:
            return self
        other = copy.copy(self)
        other._follow(self._unrolled | {loop})
        return other

    def locals_of_a_round(self, loop: ast.For | ast.comprehension) -> set[Binding]:
        """Those that are sure to get a new value in any round that uses them, and end with it."""
        if isinstance(loop, ast.comprehension):
            return {self.bindings[n] for n in ast.walk(loop.target) if isinstance(n, ast.Name)}
        if loop not in self._own:
            own = self._own[loop] = set()
            mentions = Counter([*self.bindings.values(), *self.parameters.values()])
            for node in ast.walk(loop):
                if isinstance(node, (ast.For, ast.comprehension)):
                    own.update(self._mentioned([node.target]))
                if isinstance(node, (ast.For, ast.While, ast.If)):
                    for block in (node.body, node.orelse):
                        own.update(self._confined_to(block, mentions))
        return self._own[loop]

    def _confined_to(self, block: list[ast.stmt], mentions: Counter[Binding]) -> list[Binding]:
        """The locals that only this block mentions, and first in a plain assignment to them."""
        seen, started = Counter[Binding](), list[Binding]()
        for statement in block:
            if isinstance(statement, ast.Assign):
                targets = [self.bindings[name] for name in _names(statement.targets, ast.Store)]
                read = set(self._mentioned([statement.value]))
                started += [each for each in targets if each not in seen and each not in read]
            seen.update(self._mentioned([statement]))
        return [each for each in started if seen[each] == mentions[each]]

    def _mentioned(self, roots: Sequence[ast.AST]) -> list[Binding]:
        names = (node for root in roots for node in ast.walk(root) if isinstance(node, ast.Name))
        return [self.bindings[name] for name in names if name in self.bindings]

    def _follow(self, unrolled: frozenset[ast.For]) -> None:
        self.updates: dict[ast.stmt, Update] = {}
        self.stale_reads: dict[ast.Name, Staleness] = {}
        self.set_outside_loops = set(self.parameters)
        self._unrolled, self._is_in_parallel_loop = unrolled, False
        self._at_jumps: list[_Stale] = []  # Per enclosing loop, at its `break`s and `continue`s.
        self._unrolled_depth = 0
        self._flow(self._tree.body, {})

    def _bind(self, body: list[ast.stmt], visible: dict[str, Binding]) -> None:
        pending = body[::-1]
        while pending:
            statement = pending.pop()
            self._bind_names(_own_expressions(statement), visible)
            for name in _accumulated(statement) & visible.keys():
                visible[name].is_accumulated = True
            match statement:
                case ast.If() | ast.While():
                    pending += reversed(statement.body + statement.orelse)
                case ast.For():
                    inner = visible | {
                        name: Binding(name, is_lent=True, is_loop_variable=True)
                        for name in _variables(statement)
                    }
                    self._bind_names([statement.target], inner)
                    self._bind(statement.body, inner)
                case ast.AnnAssign(ast.Name(name), annotation, value):
                    visible[name].annotations.append(annotation)
                    if value is None:  # Its target was counted, but is not assigned.
                        visible[name].assignments -= 1

    def _bind_names(self, roots: list[ast.expr], visible: dict[str, Binding]) -> None:
        for node in nodes_of(roots):
            if isinstance(node, ast.Name) and node.id in visible:
                self.bindings[node] = visible[node.id]
                if isinstance(node.ctx, ast.Store):
                    visible[node.id].assignments += 1
            elif isinstance(node, ast.NamedExpr):
                self.has_named_expressions = True
                for name in _accumulated(ast.Assign([node.target], node.value)):
                    visible[name].is_accumulated = True
            elif isinstance(node, COMPREHENSIONS):  # One inside it comes later, and so wins.
                uses = variables_of(node)
                own = {target: Binding(target.id, 1, is_lent=True) for target in uses.values()}
                self.bindings.update({use: own[target] for use, target in uses.items()})
            elif (base := _written_base(node)) is not None and base.id in visible:
                visible[base.id].has_item_writes = True

    def _flow(self, body: list[ast.stmt], stale: _Stale) -> _Stale:
        """Follow `stale` through a body. A path that jumps away contributes nothing."""
        for statement in body:
            own = _own_expressions(statement)
            if stale:
                self._note_reads(_early_reads(own), stale)
                if isinstance(statement, ast.AugAssign):
                    self._note_reads(_names([statement.target], ast.Store), stale)
            for root in own:
                stale = self._after_names(root, None, stale)
            match statement:
                case ast.If():
                    stale = self._branches(statement, stale)
                case ast.For(iter=items) if statement in self._unrolled or type(items) in _DISPLAYS:
                    self._unrolled_depth += 1
                    stale = self._sequential_loop(statement, stale)
                    self._unrolled_depth -= 1
                case ast.For() if self._is_kernel and len(self._at_jumps) == self._unrolled_depth:
                    stale = self._parallel_loop(statement, stale)
                case ast.For() | ast.While():
                    stale = self._sequential_loop(statement, stale)
                case ast.Break() | ast.Continue():
                    self._at_jumps[-1].update(stale)
                    stale = {}
                case ast.Return():
                    stale = {}
                case ast.Assign() | ast.AnnAssign(value=ast.expr()):
                    assigned = {node.id for node in _names(own, ast.Store)}
                    stale = _without(stale, assigned)
                    if not self._is_in_parallel_loop:
                        self.set_outside_loops |= assigned
        return stale

    def _after_names(self, node: ast.expr, outcome: bool | None, stale: _Stale) -> _Stale:
        """Follow the `:=` of an expression that had this outcome."""
        if not self.has_named_expressions:
            return stale
        assigned = {name.id for name in named_when(node, outcome)}
        if not self._is_in_parallel_loop:
            self.set_outside_loops |= assigned
        return _without(stale, assigned)

    def _branches(self, branch: ast.If, stale: _Stale) -> _Stale:
        """An `elif` chain nests as deep as it is long, so it is followed by a loop."""
        after = dict(self._flow(branch.body, self._after_names(branch.test, True, stale)))
        while len(branch.orelse) == 1 and isinstance(branch.orelse[0], ast.If):
            branch = branch.orelse[0]
            self._note_reads(_early_reads([branch.test]), stale)
            stale = self._after_names(branch.test, None, stale)
            after.update(self._flow(branch.body, self._after_names(branch.test, True, stale)))
        return after | self._flow(branch.orelse, stale)

    def _note_reads(self, reads: list[ast.Name], stale: _Stale) -> None:
        self.stale_reads.update({node: stale[node.id] for node in reads if node.id in stale})

    def _one_round(self, loop: ast.For | ast.While, stale: _Stale) -> _Stale:
        own = _variables(loop)
        self._at_jumps.append({})
        after = self._flow(loop.body, _without(stale, set(own)))
        return stale | after | self._at_jumps.pop() | own

    def _sequential_loop(self, loop: ast.For | ast.While, stale: _Stale) -> _Stale:
        after = self._one_round(loop, stale)
        if after.keys() - stale.keys() - _variables(loop).keys():  # The next round sees these.
            self._one_round(loop, after)
            if isinstance(loop, ast.While):
                self._note_reads(_early_reads([loop.test]), after)
        return after

    def _parallel_loop(self, loop: ast.For, stale: _Stale) -> _Stale:
        written = {node.id for node in _names(loop.body, ast.Store)}
        written |= {base.id for node in nodes_of(loop.body) if (base := _written_base(node))}
        outer = self.set_outside_loops - stale.keys() - _variables(loop).keys()
        updates = find_updates(loop, outer)
        self.updates.update(updates)
        private = written - {update.target.id for update in updates.values()}
        self._is_in_parallel_loop = True
        # A temporary of an earlier loop starts afresh in this one.
        after = self._one_round(loop, _without(stale, private - self.set_outside_loops))
        self._is_in_parallel_loop = False
        return dict.fromkeys(private, Staleness(loop, is_loop_variable=False)) | after


def _own_expressions(statement: ast.stmt) -> list[ast.expr]:
    match statement:
        case ast.If() | ast.While():
            return [statement.test]
        case ast.For():
            return [statement.iter]
        case ast.AnnAssign():
            return [statement.target, *filter(None, [statement.value])]
        case _:
            return [node for node in ast.iter_child_nodes(statement) if isinstance(node, ast.expr)]


def _accumulated(statement: ast.stmt) -> set[str]:
    """The names whose new value a statement computes from the old, by an operator that grows."""
    match statement:
        case ast.AugAssign(target, op) if isinstance(op, _GROWING):
            name = _written_base(target) or target
            return {name.id} if isinstance(name, ast.Name) else set()
        case ast.Assign(targets, value):
            parts = value.elts if isinstance(value, ast.Tuple) else [value]
            pending, operands = [(part, False) for part in parts], set()
            while pending:
                node, grows = pending.pop()
                if isinstance(node, ast.BinOp):
                    grows |= isinstance(node.op, _GROWING)
                    pending += (node.left, grows), (node.right, grows)
                elif isinstance(node, ast.Name) and grows:
                    operands.add(node.id)
            return operands and operands & {name.id for name in _names(targets, ast.Store)}
    return set()


def _names(roots: Sequence[ast.stmt | ast.expr], context: type) -> list[ast.Name]:
    return [n for n in nodes_of(roots) if isinstance(n, ast.Name) and isinstance(n.ctx, context)]


def _early_reads(roots: Sequence[ast.expr]) -> list[ast.Name]:
    """The reads that do not come after a `:=` to their name."""
    nodes = list(nodes_of(roots))
    ends = {
        node.target.id: (node.end_lineno or 0, node.end_col_offset or 0)
        for node in reversed(nodes)
        if isinstance(node, ast.NamedExpr)
    }
    reads = (n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load))
    return [n for n in reads if n.id not in ends or (n.lineno, n.col_offset) < ends[n.id]]


def _written_base(node: ast.AST) -> ast.Name | None:
    if isinstance(node, (ast.Subscript, ast.Attribute)) and isinstance(node.ctx, ast.Store):
        base = node.value
        while isinstance(base, (ast.Subscript, ast.Attribute)):  # As in `m[i][j]` or `q.v.x`.
            base = base.value
        return base if isinstance(base, ast.Name) else None
    return None


def _variables(loop: ast.For | ast.While) -> _Stale:
    if isinstance(loop, ast.While):
        return {}
    names = [node.id for node in _names([loop.target], ast.Store)]
    return dict.fromkeys(names, Staleness(loop, is_loop_variable=True))


def _without(stale: _Stale, names: set[str]) -> _Stale:
    if names.isdisjoint(stale):
        return stale
    return {name: reason for name, reason in stale.items() if name not in names}
