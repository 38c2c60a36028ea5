"""Let the fields of an array of structs share a buffer, so that neighbours move as one record.

The front end gives each field a buffer of its own, which tells the claims that fields never meet.
All those buffers start at one address, and an index includes its field's offset. So any of them
can stand for the others of its type. No scalar is ever reached through two of them, or as two
types, which keeps `restrict` true.
"""

from collections import defaultdict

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
            kind = buffer.first_field, buffer.element, buffer.is_small, is_own
            first = firsts.setdefault(kind, buffer)
            if first is not buffer:
                joined[buffer] = first
    return _Joiner(joined).rewrite(body)


def _is_at_own_element(node: ir.Access, loop: ir.Statement) -> bool:
    if not (isinstance(loop, ir.Parallel) and isinstance(node.index, ir.Subscript)):
        return False
    indices = node.index.indices[1 : 1 + len(loop.indices)]  # The first adds the offset.
    return indices == loop.indices and not isinstance(node, ir.Atomic)


class _Joiner(Rewriter):
    """It also drops a load of what the same straight code has just loaded or stored.

    A method reads a field again at each mention, and a load after a store would split the record.
    """

    def __init__(self, joined: dict[ir.Buffer, ir.Buffer]) -> None:
        super().__init__()
        self._joined = joined
        self._known: dict[tuple[ir.Buffer, ir.Value], ir.Value] = {}  # By buffer and index.

    def statements(self, body: ir.Body) -> None:
        self._known = {}
        super().statements(body)
        self._known = {}

    def statement(self, node: ir.Statement) -> None:
        if not (isinstance(node, (ir.Load, ir.Store)) and node.buffer.first_field is not None):
            if isinstance(node, (ir.Store, ir.Atomic, ir.Barrier)):
                self._known = {}
            super().statement(node)
            return
        buffer, place = self._joined.get(node.buffer, node.buffer), (node.buffer, node.index)
        if isinstance(node, ir.Store):
            self._known = {key: x for key, x in self._known.items() if _are_apart(key, place)}
            self._known[place] = self.new(node.value)
            self.builder.store(buffer, self.new(node.index), self._known[place])
            return
        if place not in self._known:
            self._known[place] = self.builder.load(buffer, self.new(node.index))
        self.values[node] = self._known[place]


def _are_apart(first: tuple[ir.Buffer, ir.Value], second: tuple[ir.Buffer, ir.Value]) -> bool:
    """As two fields of one array are, and two components of one element. Arrays may overlap."""
    if first[0] is not second[0]:
        return first[0].first_field == second[0].first_field
    match first[1], second[1]:
        case ir.Subscript((*one, ir.Const() as a)), ir.Subscript((*other, ir.Const() as b)):
            return one == other and a is not b
    return False
