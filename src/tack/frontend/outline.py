"""The rules for a kernel's outline: its loops, its `return` and its result type."""

import ast
from collections.abc import Mapping

from tack.frontend.annotations import returned_type
from tack.frontend.errors import IN_ORDER
from tack.frontend.source.definition import Definition
from tack.frontend.source.syntax import COMPREHENSIONS, nodes_of
from tack.ir.diagnostics import Diagnostic, UnsupportedSyntaxError
from tack.ir.types import ScalarType


def result_type(kernel: Definition, enclosing: Mapping[str, object]) -> ScalarType | None:
    """Checked at decoration. `enclosing` has the names that a postponed annotation may use."""
    body = kernel.source.tree.body
    candidates = body[-1:] if kernel.is_kernel else nodes_of(body)
    last = next((node for node in candidates if isinstance(node, ast.Return) and node.value), None)
    if last is None or last.value is None:
        return None
    type = returned_type(kernel, enclosing)
    if type is None:
        raise _refusal(
            kernel,
            last,
            "a kernel that returns a value needs a scalar type as its return annotation",
            "add `-> int`, `-> float` or a Tack type such as `-> tack.f64`",
        )
    _check_result_names(kernel, last.value)
    return type


def _check_result_names(kernel: Definition, result: ast.expr) -> None:
    try:
        scopes = kernel.scopes
    except Diagnostic:
        return  # Unsupported syntax is reported by the first call.
    for node in nodes_of([result]):
        if not isinstance(node, ast.Name) or node.id in scopes.set_outside_loops:
            continue
        if node in scopes.stale_reads and kernel.is_kernel:
            raise _refusal(
                kernel,
                node,
                f"the result reads '{node.id}', which only the parallel loop sets",
                f"set it before the loop and accumulate into it with +=, min or max; or {IN_ORDER}",
            )


def check_outline(kernel: Definition) -> None:
    tree = kernel.source.tree
    nodes = list(nodes_of(tree.body))
    for node in nodes:
        if isinstance(node, ast.Return) and (node is not tree.body[-1] or node.value is None):
            problem = "a kernel can only `return` a value, as its last statement"
            hint = f"use `continue` to end one iteration, or {IN_ORDER}"
            raise _refusal(kernel, node, problem, hint)
    if not any(isinstance(node, (ast.For, *COMPREHENSIONS)) or _is_fold(node) for node in nodes):
        problem = f"kernel '{kernel.name}' has no parallel loop"
        hint = f"put its work in a `for` loop, or {IN_ORDER}"
        raise _refusal(kernel, tree, problem, hint)


def _is_fold(node: ast.AST) -> bool:
    """As in `sum(a)`, which is short for a generator."""
    match node:
        case ast.Call(ast.Name("sum")) | ast.Call(ast.Name("min" | "max" | "any" | "all"), [_]):
            return True
    return False


def _refusal(kernel: Definition, node: ast.stmt | ast.expr, problem: str, hint: str) -> Diagnostic:
    return Diagnostic(UnsupportedSyntaxError, kernel.source.span(node), problem, hint)
