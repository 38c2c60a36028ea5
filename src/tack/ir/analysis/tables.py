"""Finding the arguments that a kernel uses as tables, such as a lattice's directions."""

from collections.abc import Iterable

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import arithmetic_behind
from tack.ir.tables import Tables

_LIKELY_ROUNDS = 8  # Of a loop whose count only the call shows.


def find_tables(written: ir.Body, simplified: ir.Body) -> Tables | None:
    """From the front end's body, and the same after `simplify`.

    An array that is read only at literal indices, as in `settings[2]`, is no table. It holds
    separate parameters, some of which are likely to change.
    """
    loops = [node for node in simplified if isinstance(node, ir.Parallel)]
    counted = [found for loop in loops for found in _counted_loads(loop)]
    if not counted:
        return None
    statements = list(ir.walk(simplified))
    # Other code would sum in another order, and the bits would depend on the tables' history.
    if any(isinstance(n, ir.Accumulate) and n.value.type.is_float for n in statements):
        return None
    # The host sizes the launches, so they must not depend on anything that is compiled in.
    sizes = _inputs([count for loop in loops for count in loop.counts], simplified)
    if any(isinstance(each, ir.Call) for each in sizes):  # The guard repeats only plain arithmetic.
        return None
    sizing = _slots(sizes)
    accesses = [node for node in ir.walk(written) if isinstance(node, ir.Access)]
    tables = {load.buffer for load, _ in counted if sizing.isdisjoint(_slots(load.buffer.length))}
    tables &= {node.buffer for node in accesses if not _is_literal(node.index)}
    tables -= {node.buffer for node in accesses if not isinstance(node, ir.Load)}
    if not tables:
        return None
    indices = [i for node in statements if isinstance(node, ir.Subscript) for i in node.indices]
    steering = {each.buffer for each in _inputs(indices, simplified) if isinstance(each, ir.Load)}
    counts = [count for load, counts in counted if load.buffer in tables for count in counts]
    return Tables(
        slots=tuple(sorted(buffer.slot for buffer in tables)),
        steering=tuple(sorted(buffer.slot for buffer in tables & steering)),
        counts=tuple(sorted(_slots(_inputs(counts, simplified)) - sizing)),
    )


def position_of(index: ir.Value) -> int | None:
    """Of an element whose subscript is known. For one out of range it is None, too."""
    if not isinstance(index, ir.Subscript):
        return None
    position = 0
    for axis in zip(index.indices, index.extents, index.strides, strict=True):
        match axis:
            case ir.Const(_, number), ir.Const(_, extent), _ if not 0 <= number < extent:
                return None
            case ir.Const(_, number), _, ir.Const(_, stride):
                position += int(number * stride)
            case _:
                return None
    return position


def statements_run(body: ir.Body) -> int:
    total = 0
    for node in body:
        rounds = _LIKELY_ROUNDS if isinstance(node, (ir.For, ir.Loop)) else 1
        if isinstance(node, ir.For) and isinstance(node.count, ir.Const):
            rounds = abs(int(node.count.value))
        total += 1 + rounds * sum(map(statements_run, ir.bodies_of(node)))
    return total


def _is_literal(index: ir.Value) -> bool:
    return isinstance(index, ir.Subscript) and all(type(i) is ir.Const for i in index.indices)


def _counted_loads(loop: ir.Parallel) -> list[tuple[ir.Load, frozenset[ir.Value]]]:
    """Those that are the same in every iteration, each with the counts of the loops behind it."""
    varying: set[object] = set(loop.indices)
    counts: dict[object, frozenset[ir.Value]] = {}
    found = []
    for node in ir.walk(loop.body):
        operands = ir.operands_of(node)
        is_load = isinstance(node, ir.Load) and node.buffer.space is ir.Space.ARGUMENT
        value = node.index if isinstance(node, ir.For) else node
        is_pure = is_load or isinstance(node, (ir.Op, ir.Subscript, ir.For))
        if not (is_pure and varying.isdisjoint(operands)):
            varying.add(value)
            continue
        behind = [counts[each] for each in operands if each in counts]
        counts[value] = frozenset(operands if isinstance(node, ir.For) else ()).union(*behind)
        if isinstance(node, ir.Load):
            found.append((node, counts[value]))
    return found


def _inputs(values: list[ir.Value], body: ir.Body) -> set[ir.Value]:
    """The values, and all that the arithmetic behind them uses."""
    behind = arithmetic_behind(values, body)
    return {*values, *(operand for node in behind for operand in ir.operands_of(node))}


def _slots(values: Iterable[ir.Value]) -> set[int]:
    return {value.slot for value in values if isinstance(value, ir.Param)}
