"""Recognizing the statements that make an outer local a reduction, from their syntax alone."""

import ast
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, TypeGuard

from tack.frontend.source.syntax import nodes_of

_SIGNS: dict[type[ast.operator], str] = {ast.Add: "add", ast.Sub: "sub"}


class Term(NamedTuple):
    op: str  # "add", "sub", "min" or "max".
    operand: ast.expr


@dataclass(frozen=True, slots=True)
class Update:
    """A statement of a parallel loop that folds its `terms` into an outer local."""

    target: ast.Name
    read: ast.Name  # The statement's own read of the target.
    op: str  # "add", "min" or "max".
    terms: tuple[Term, ...]
    callee: ast.expr | None = None  # What has to turn out to be the builtin min or max.


def find_updates(loop: ast.For, outer: set[str]) -> dict[ast.stmt, Update]:
    """The updates of those outer locals that the loop touches in one way and no other."""
    updates: dict[ast.stmt, Update] = {}
    uses: defaultdict[str, set[str]] = defaultdict(set)
    within_updates: set[ast.Name] = set()
    for node in nodes_of(loop.body):
        if isinstance(node, ast.stmt) and (update := _as_update(node)) is not None:
            updates[node] = update
            within_updates.update((update.target, update.read))
            uses[update.target.id].add(update.op)
        elif isinstance(node, ast.Name) and node not in within_updates:
            uses[node.id].add("other")
    return {
        statement: update
        for statement, update in updates.items()
        if update.target.id in outer and len(uses[update.target.id]) == 1
    }


def _as_update(statement: ast.stmt) -> Update | None:
    match statement:
        case ast.AugAssign(ast.Name() as target, ast.Add() | ast.Sub() as sign, operand):
            return Update(target, target, "add", (Term(_SIGNS[type(sign)], operand),))
        case ast.Assign([ast.Name() as target], ast.BinOp() as total):
            return _as_sum(target, total)
        case ast.Assign(
            [ast.Name() as target],
            ast.Call(
                ast.Name("min" | "max" as op) | ast.Attribute(_, "min" | "max" as op) as callee,
                [left, right],
                [],
            ),
        ):
            for read, operand in (left, right), (right, left):
                if _is_read_of(read, target):
                    return Update(target, read, op, (Term(op, operand),), callee)
    return None


def _as_sum(target: ast.Name, node: ast.expr) -> Update | None:
    """`s = s + x - y` or `s = x + s - y`. The terms stay apart, as `x - y` alone could wrap."""
    later: list[Term] = []  # From the last one back.
    while isinstance(node, ast.BinOp) and (op := _SIGNS.get(type(node.op))):
        if _is_read_of(node.left, target):
            return Update(target, node.left, "add", (Term(op, node.right), *later[::-1]))
        if op == "add" and _is_read_of(node.right, target):
            return Update(target, node.right, "add", (Term(op, node.left), *later[::-1]))
        later.append(Term(op, node.right))
        node = node.left
    return None


def _is_read_of(node: ast.expr, target: ast.Name) -> TypeGuard[ast.Name]:
    return isinstance(node, ast.Name) and node.id == target.id
