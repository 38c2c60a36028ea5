"""The rules for a kernel's outline: its loops, its `return` and its result type."""

import ast
from collections.abc import Mapping

from tack.frontend.definition import Definition
from tack.frontend.syntax import nodes_of
from tack.ir.diagnostics import Diagnostic, UnsupportedSyntaxError
from tack.ir.types import SCALAR_TYPES, ScalarType, f32, i32

_BY_NAME = {"int": i32, "float": f32} | {type.name: type for type in SCALAR_TYPES}


def result_type(kernel: Definition, enclosing: Mapping[str, object]) -> ScalarType | None:
    """Checked at decoration. `enclosing` has the names that a postponed annotation may use."""
    last = kernel.source.tree.body[-1]
    if not isinstance(last, ast.Return) or last.value is None:
        return None
    annotation = kernel.signature.return_annotation
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, kernel.function.__globals__, dict(enclosing))
        except Exception:  # Any expression can be an annotation.
            annotation = annotation.removeprefix("tack.")
    if annotation is int or annotation is float:
        annotation = annotation.__name__
    type = _BY_NAME.get(annotation) if isinstance(annotation, str) else annotation
    if not isinstance(type, ScalarType):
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
        if node in scopes.stale_reads:
            raise _refusal(
                kernel,
                node,
                f"the result reads '{node.id}', which only the parallel loop sets",
                "set it before the loop and accumulate into it with +=, min or max",
            )


def check_outline(kernel: Definition) -> None:
    tree = kernel.source.tree
    nodes = list(nodes_of(tree.body))
    for node in nodes:
        if isinstance(node, ast.Return) and (node is not tree.body[-1] or node.value is None):
            problem = "a kernel can only `return` a value, as its last statement"
            raise _refusal(kernel, node, problem, "use `continue` to end one iteration")
    if not any(isinstance(node, ast.For) for node in nodes):
        problem = f"kernel '{kernel.name}' has no parallel loop"
        hint = "put its work in a `for` loop, over range(1) if need be"
        raise _refusal(kernel, tree, problem, hint)


def _refusal(kernel: Definition, node: ast.stmt | ast.expr, problem: str, hint: str) -> Diagnostic:
    return Diagnostic(UnsupportedSyntaxError, kernel.source.span(node), problem, hint)
