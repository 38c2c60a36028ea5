"""Let the fields of an array of structs share a buffer, so that neighbours move as one record.

The front end gives each field a buffer of its own, which tells the claims that fields never meet.
All those buffers start at one address, and an index includes its field's offset. So any of them
can stand for the others of its type. No scalar is ever reached through two of them, or as two
types, which keeps `restrict` true.
"""

from collections import defaultdict
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.passes.rewriter import Rewriter


def join_fields(body: ir.Body) -> ir.Body:
    """Fields stay apart where a later pass could lose by not knowing that they never meet.

    So it joins those that each iteration reaches only at its own element, and those that are only
    read.
    """
    accesses: defaultdict[ir.Buffer, list[tuple[ir.Access, ir.Statement]]] = defaultdict(list)
    for top in body:
        for node in ir.walk((top,)):
            if isinstance(node, ir.Access) and node.buffer.first_field is not None:
                accesses[node.buffer].append((node, top))
    firsts: dict[object, ir.Buffer] = {}
    joined = {}
    for buffer in sorted(accesses, key=lambda each: each.slot):
        is_own = all(_is_at_own_element(*pair) for pair in accesses[buffer])
        if is_own or all(isinstance(node, ir.Load) for node, _ in accesses[buffer]):
            first = firsts.setdefault((buffer.first_field, buffer.element, is_own), buffer)
            if first is not buffer:
                joined[buffer] = first
    return _Joiner(joined).rewrite(body) if joined else body


def _is_at_own_element(node: ir.Access, loop: ir.Statement) -> bool:
    if not (isinstance(loop, ir.Parallel) and isinstance(node.index, ir.Subscript)):
        return False
    indices = node.index.indices[1 : 1 + len(loop.indices)]  # The first adds the offset.
    return indices == loop.indices and not isinstance(node, ir.Atomic)


class _Joiner(Rewriter):
    def __init__(self, joined: dict[ir.Buffer, ir.Buffer]) -> None:
        super().__init__()
        self._joined = joined

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Load) and node.buffer in self._joined:
            self.values[node] = self.builder.load(self._joined[node.buffer], self.new(node.index))
        elif isinstance(node, ir.Store) and node.buffer in self._joined:
            super().statement(replace(node, buffer=self._joined[node.buffer]))
        else:
            super().statement(node)
