"""Long tables that an iteration goes through several times, such as a lattice's directions.

A compiler keeps their entries in registers in between, which leaves room for too few threads to
hide the wait for memory. Every thread reads the same entries, so reading them again costs little.
"""

from tack.ir import nodes as ir

_LONG_TABLE = 12  # Entries.


def find_reloads(body: ir.Body) -> dict[ir.Statement, int]:
    """For each load of a later pass through such a table, the number of that pass.

    No store changes these tables, provided that the arguments do not overlap.
    """
    written = {node.buffer for node in ir.walk(body) if isinstance(node, (ir.Store, ir.Atomic))}
    entries: dict[ir.Buffer, list[ir.Const]] = {}  # Of the current pass.
    passes: dict[ir.Buffer, int] = {}
    reloads: dict[ir.Statement, int] = {}
    for node in ir.walk(body):
        if not (isinstance(node, ir.Load) and isinstance(node.index, ir.Const)):
            continue
        is_argument = node.buffer.space is ir.Space.ARGUMENT
        if is_argument and node.buffer not in written and node.type.itemsize >= 4:
            seen = entries.setdefault(node.buffer, [])
            if seen and node.index is seen[0] and len(set(seen)) >= _LONG_TABLE:
                passes[node.buffer] = passes.get(node.buffer, 0) + 1
                seen.clear()
            seen.append(node.index)
            if node.buffer in passes:
                reloads[node] = passes[node.buffer]
    return reloads
