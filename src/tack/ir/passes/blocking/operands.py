"""Find the operands that the iterations of a parallel loop share.

In a *nest*, the iteration at some row and column has one inner loop, which changes nothing but
locals. Some of what each round loads is the same along a row, and the rest along a column.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine
from tack.ir.analysis.loops import carried_locals
from tack.ir.analysis.size import size_of
from tack.ir.diagnostics import NOWHERE
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.types import i64

_PURE = (ir.Op, ir.Call, ir.Subscript, ir.Load, ir.Check)
_MOST_REPEATED = 120  # Statements, in each of the parts that a block has many copies of.

# Besides indices, a value can depend on what is loaded anew in each round, and on a local.
_STREAM, _STATE = object(), object()


@dataclass(frozen=True, slots=True, eq=False)
class Side:
    """What all the iterations of one row, or of one column, load in a round."""

    index: ir.Index
    count: ir.Value
    operands: list[ir.Value]  # The loads, or the values that are computed from them alone.
    body: ir.Body  # Computes those, and checks their indices.
    runs_with_rounds: bool  # In memory, the next round's operand is nearer than the next row's.

    def given(self, values: Sequence[ir.Value]) -> dict[ir.Value, ir.Value]:
        return dict(zip(self.operands, values, strict=True))


@dataclass(frozen=True, slots=True, eq=False)
class Nest:
    loop: ir.Parallel
    inner: ir.For
    rows: Side
    columns: Side
    carried: list[ir.Local]
    start: ir.Body  # Declares the carried locals.
    fixed: ir.Body  # Computes what every round uses unchanged.
    core: ir.Body  # The rest of a round, given the operands.

    @property
    def batch(self) -> list[tuple[ir.Index, ir.Value]]:
        """The loop's other axes, with their counts."""
        axes = zip(self.loop.indices, self.loop.counts, strict=True)
        return [axis for axis in axes if axis[0] not in (self.rows.index, self.columns.index)]


def inner_loop(loop: ir.Parallel) -> ir.For | None:
    """The one `For` in the loop, if there is just one and every iteration runs it."""
    loops = [node for node in ir.walk(loop.body) if isinstance(node, ir.For)]
    is_single = len(loops) == 1 and loops[0] in loop.body
    return loops[0] if is_single and loops[0].index.type is i64 else None


def find_nest(loop: ir.Parallel) -> Nest | None:
    """For a simplified loop. Its columns are its last axis, and its rows may be any other."""
    if (inner := inner_loop(loop)) is None:
        return None
    finder = _Finder(loop, inner)
    if any(isinstance(node, ir.Store) for node in ir.walk((*finder.before, finder.inner))):
        return None
    return next(filter(None, map(finder.nest, loop.indices[-2::-1])), None)


class _Finder:
    def __init__(self, loop: ir.Parallel, inner: ir.For) -> None:
        self._loop, self.inner = loop, inner
        self.before = loop.body[: loop.body.index(inner)]
        self._statements = (*self.before, *inner.body)
        self._causes: dict[object, set[object]] = {x: {x} for x in (*loop.indices, inner.index)}
        for node in self._statements:
            causes = self._causes[node] = set[object]() if isinstance(node, _PURE) else {_STATE}
            for operand in ir.operands_of(node):
                causes.update(self._causes.get(operand, ()))
            if isinstance(node, ir.Load) and inner.index in causes:
                causes.add(_STREAM)

    def nest(self, row: ir.Index) -> Nest | None:
        inner, causes, column = self.inner, self._causes, self._loop.indices[-1]
        if any(_STATE in causes[node] for node in _used(self.before, inner.body)):
            return None
        of_rows, of_columns = self._without(column), self._without(row)
        shared = {*of_rows, *of_columns}
        assigned = carried_locals(inner)
        carried = [n.local for n in self.before if type(n) is ir.Declare and n.local in assigned]

        fixed, moving = self._without(inner.index), []
        streamed = [node for node in inner.body if node in shared and _STREAM in causes[node]]
        for node in inner.body:
            is_checked_elsewhere = isinstance(node, ir.Check) and node in shared
            if not (node in fixed or node in streamed or is_checked_elsewhere):
                moving.append(node)
        core = _needed(moving, [ir.Read(local, NOWHERE) for local in carried])
        # Only a lookup in a constant table is cheap enough to make for every pair.
        lookups = [node for node in ir.walk(core) if isinstance(node, (ir.Load, ir.Check))]
        if not all(isinstance(node, ir.Load) and node.buffer.values for node in lookups):
            return None
        if lookups and any(isinstance(node, ir.Check) for node in inner.body):
            return None

        operands = _used(streamed, core)
        rows = self._side(row, [each for each in operands if each in of_rows], of_rows)
        columns = self._side(column, [each for each in operands if each not in of_rows], of_columns)
        start = _needed(self.before, [ir.Read(local, NOWHERE) for local in carried])
        fixed = _needed(fixed, _used(fixed, core))
        if not (rows and columns) or max(map(size_of, (start, fixed, core))) > _MOST_REPEATED:
            return None
        nest = Nest(self._loop, inner, rows, columns, carried, start, fixed, core)
        return None if inner.is_grouped and set(carried) != set(inner.sums) else nest

    def _without(self, index: ir.Index) -> ir.Body:
        """The statements that give the same for any value of this index, wherever they run."""
        return tuple(n for n in self._statements if self._causes[n].isdisjoint((index, _STATE)))

    def _side(self, index: ir.Index, operands: list[ir.Value], shared: ir.Body) -> Side | None:
        body, round = _needed(shared, operands), self.inner.index
        loads = [n for n in body if isinstance(n, ir.Load) and {index, round} <= self._causes[n]]
        if not (loads and operands):
            return None
        place = Affine(body, 32).of(loads[0].index)
        along, across = abs(place.stride(round) or 0), abs(place.stride(index) or 0)
        count = self._loop.counts[self._loop.indices.index(index)]
        return Side(index, count, operands, body, along > 0 and not 0 < across < along)


def _used(statements: Iterable[ir.Statement], body: ir.Body) -> list[ir.Value]:
    """Those of the statements whose values `body` uses."""
    used = {operand for node in ir.walk(body) for operand in ir.operands_of(node)}
    return [node for node in statements if isinstance(node, ir.Computed) and node in used]


def _needed(statements: Sequence[ir.Statement], results: Sequence[ir.Value]) -> ir.Body:
    """The checks, and what they and `results` need. A dummy print keeps the results alive."""
    kept = remove_dead_code((*statements, ir.Print("", tuple(results), NOWHERE)))
    return kept[:-1]
