"""Make each `a[k] += x` a plain store, or an atomic if other iterations may reach the element."""

from collections.abc import Container

from tack.ir import nodes as ir
from tack.ir.diagnostics import Diagnostic
from tack.ir.passes.rewriter import edited

# A parallel loop, by its first index, which every pass before this one keeps; and a buffer.
Contended = tuple[ir.Index, ir.Buffer]


def resolve_updates(body: ir.Body, contended: Container[Contended]) -> ir.Body:
    def resolved(top: ir.Statement) -> ir.Body:
        loop = top.indices[0] if isinstance(top, ir.Parallel) else None

        def edit(node: ir.Statement) -> ir.Statement:
            if not isinstance(node, ir.Update):
                return node
            if (loop, node.buffer) not in contended:
                return ir.Store(node.buffer, node.index, node.value, node.span)
            if node.change.type is not node.buffer.element:
                raise _truncating(node)
            return ir.Atomic("add", node.buffer, node.index, node.change, node.span)

        return edited((top,), lambda _: True, edit)

    result = tuple([node for top in body for node in resolved(top)])
    return body if result == body else result


def _truncating(node: ir.Update) -> Diagnostic:
    type = node.buffer.declared or node.buffer.element
    if type.is_storage_only:
        return Diagnostic(
            TypeError,
            node.span,
            f"several iterations may update this element of '{node.buffer.name}', "
            f"and there are no atomics on {type.name}",
            f"add up in an array of {type.loaded.name}, and convert it afterwards",
        )
    return Diagnostic(
        TypeError,
        node.span,
        f"several iterations may update this element of '{node.buffer.name}', "
        f"and {type.name} elements cannot add up {node.change.type.name} values",
        f"convert the value with {type!r}(), or use an array of floats",
    )
