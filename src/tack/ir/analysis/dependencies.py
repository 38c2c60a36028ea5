"""The arithmetic behind a value."""

from collections.abc import Iterable

from tack.ir import nodes as ir


def dependencies(
    results: Iterable[ir.Value], pure: dict[ir.Value, ir.Op | ir.Call]
) -> list[ir.Op | ir.Call]:
    """Those of the `pure` statements that `results` need, in order."""
    needed = set(results)
    found = []
    for node in reversed(pure.values()):
        if node in needed:
            needed.update(node.operands)
            found.append(node)
    return found[::-1]


def arithmetic_behind(results: Iterable[ir.Value], body: ir.Body) -> ir.Body:
    """The operations of `body`, at any depth, that `results` need. None of them can trap."""
    operations: dict[ir.Value, ir.Op | ir.Call]
    operations = {node: node for node in ir.walk(body) if isinstance(node, ir.Op)}
    return tuple(dependencies(results, operations))


def without_casts(value: ir.Value) -> ir.Value:
    while isinstance(value, ir.Op) and value.op == "cast":
        value = value.operands[0]
    return value


def changing_values(loop: ir.Parallel) -> set[object]:
    """All that the loop defines, apart from arithmetic on what was known before it started."""
    changing: set[object] = set(loop.indices)
    for node in ir.walk(loop.body):
        if not (isinstance(node, ir.Op) and changing.isdisjoint(node.operands)):
            changing.add(node.index if isinstance(node, ir.For) else node)
    return changing
