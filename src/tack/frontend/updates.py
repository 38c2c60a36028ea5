"""Recognizing the statements that make an outer local a reduction, from their syntax alone."""

import ast
from collections import defaultdict
from dataclasses import dataclass

from tack.frontend.syntax import nodes_of


@dataclass(frozen=True, slots=True)
class Update:
    """A statement of a parallel loop that folds `operand` into an outer local."""

    target: ast.Name
    read: ast.Name  # The statement's own read of the target.
    op: str  # "add", "sub", "min" or "max".
    operand: ast.expr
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
            uses[update.target.id].add("add" if update.op == "sub" else update.op)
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
            return Update(target, target, "add" if isinstance(sign, ast.Add) else "sub", operand)
        case ast.Assign([ast.Name() as target], ast.BinOp(left, ast.Add(), right)):
            op, callee, orders = "add", None, [(left, right), (right, left)]
        case ast.Assign([ast.Name() as target], ast.BinOp(left, ast.Sub(), right)):
            op, callee, orders = "sub", None, [(left, right)]
        case ast.Assign(
            [ast.Name() as target],
            ast.Call(
                ast.Name("min" | "max" as op) | ast.Attribute(_, "min" | "max" as op) as callee,
                [left, right],
                [],
            ),
        ):
            orders = [(left, right), (right, left)]
        case _:
            return None
    for read, operand in orders:
        if isinstance(read, ast.Name) and read.id == target.id:
            return Update(target, read, op, operand, callee)
    return None
