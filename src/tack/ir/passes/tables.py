"""Compile in the contents of short arrays, under a guard that runs on the device.

Where a kernel goes through a table of offsets, constants let neighbours share their arithmetic, and
let the checks of their indices be proved. The program then has three parts. A first launch compares
the tables with what was compiled in. The special launches run if all is equal, and the general ones
if not. So it is right for any contents, whoever wrote them and whenever, provided that the call
itself does not write them under another name.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import arithmetic_behind
from tack.ir.analysis.tables import position_of, statements_run
from tack.ir.builder import Builder
from tack.ir.passes.checks import with_fault_channel
from tack.ir.passes.dead_code import remove_dead_code
from tack.ir.passes.expand import extremum
from tack.ir.passes.rewriter import Rewriter
from tack.ir.passes.simplify import simplify
from tack.ir.target import Target
from tack.ir.types import SIGNED, boolean, i32, i64
from tack.ir.verifier import verify

# The special code must be left with at most this share of the work, or it is not worth compiling.
_MOST_LEFT = 0.7
# Statements, of all the iterations together. With fewer, the further launches would take more time
# than the special code saves, so the host goes straight to the general ones.
LEAST_WORK = {"cpu": 2**18, "gpu": 2**28}
# A GPU takes time to start each workgroup, even one that ends at once. So the general launches,
# which are seldom needed, get no more than this many, and each does the work of several.
_MOST_SPARE_GROUPS = 1024
_FIRST = ir.const(i32, 0)
_TRUE: ir.Value = ir.const(boolean, True)
_FALSE: ir.Value = ir.const(boolean, False)


class Special(NamedTuple):
    """A body that holds only for these scalars, and these elements of the arguments."""

    body: ir.Body
    scalars: dict[ir.Param, ir.Const]
    elements: dict[tuple[ir.Buffer, int], ir.Const]


def specialize(
    body: ir.Body, contents: Mapping[int, Sequence[int | float]], scalars: Mapping[int, int]
) -> Special | None:
    """For the front end's body, with buffers and scalars by slot. None if it would gain little.

    The `scalars` include the extents of the tables.
    """
    tables = [b for b in ir.buffers_of(body) if b.space is ir.Space.ARGUMENT and b.slot in contents]
    known = {p: ir.const(p.type, scalars[p.slot]) for p in _params(body) if p.slot in scalars}

    # `simplify` unrolls longer loops where they read constant data, so the tables pose as that.
    posing = {table: replace(table, space=ir.Space.TABLE) for table in tables}
    poser = _Poser(posing)
    poser.values.update(known.items())
    unrolled = remove_dead_code(simplify(poser.rewrite(body)))
    arguments = {pose: table for table, pose in posing.items()}
    folder = _Folder(arguments, contents)
    folded = remove_dead_code(simplify(folder.rewrite(unrolled)))
    verify(folded, after="specialize")
    if _work(folded) > _MOST_LEFT * _work(_Sharer(arguments).rewrite(unrolled)):
        return None
    return Special(folded, known, folder.elements)


def _params(body: ir.Body) -> list[ir.Param]:
    used = [value for node in ir.walk(body) for value in ir.operands_of(node)]
    used += [extent for buffer in ir.buffers_of(body) for extent in buffer.length]
    return [value for value in dict.fromkeys(used) if isinstance(value, ir.Param)]


def _work(body: ir.Body) -> int:
    return sum(statements_run(node.body) for node in body if isinstance(node, ir.Parallel))


class _Poser(Rewriter):
    """Loads from other buffers in the place of some."""

    def __init__(self, others: Mapping[ir.Buffer, ir.Buffer]) -> None:
        super().__init__()
        self._others = others

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Load) and node.buffer in self._others:
            self.values[node] = self._load(self._others[node.buffer], self.new(node.index))
        else:
            super().statement(node)

    def _load(self, table: ir.Buffer, index: ir.Value) -> ir.Value:
        return self.builder.load(table, index)


class _Folder(_Poser):
    def __init__(
        self, tables: Mapping[ir.Buffer, ir.Buffer], contents: Mapping[int, Sequence[int | float]]
    ) -> None:
        super().__init__(tables)
        self._contents = contents
        self.elements: dict[tuple[ir.Buffer, int], ir.Const] = {}

    def _load(self, table: ir.Buffer, index: ir.Value) -> ir.Value:
        position, entries = position_of(index), self._contents[table.slot]
        if position is None or not 0 <= position < len(entries):
            return super()._load(table, index)
        entry = self.elements[table, position] = ir.const(table.element, entries[position])
        return entry


class _Sharer(_Poser):
    """Loads each entry once, as a device's compiler would. Its result is only for counting."""

    def __init__(self, tables: Mapping[ir.Buffer, ir.Buffer]) -> None:
        super().__init__(tables)
        self._loads: dict[tuple[ir.Buffer, ir.Value], ir.Value] = {}

    def _load(self, table: ir.Buffer, index: ir.Value) -> ir.Value:
        if (table, index) not in self._loads:
            self._loads[table, index] = super()._load(table, index)
        return self._loads[table, index]


def under_guard(
    special: Special, fast: ir.Program, general: ir.Program, target: Target, slots: tuple[int, int]
) -> ir.Program:
    """`fast` was built from the special body. `slots` are as for `build_program`."""
    guard = _Guard(special, general, target)
    launches = (
        guard.comparison(),
        *map(guard.if_same, fast.launches),
        *map(guard.otherwise, general.launches),
    )
    for launch in launches:
        verify(launch.body, after="under_guard")
    return replace(general, launches=with_fault_channel(launches, target, *slots))


class _Guard:
    """Each of its methods makes one launch."""

    def __init__(self, special: Special, general: ir.Program, target: Target) -> None:
        self._special, self._general, self._target = special, general, target
        statements = tuple(node for launch in general.launches for node in launch.body)
        self._params = [*_params(statements), *special.scalars]
        self._verdict = ir.Buffer(i32, "are_tables_same", ir.Space.SCRATCH, size=1)

    def comparison(self) -> ir.Launch:
        builder, is_due = self._start()
        with builder.inside() as scope, builder.when(is_due):
            pairs = [
                (builder.load(table, ir.const(i32, position)), entry)
                for (table, position), entry in self._special.elements.items()
            ]
            builder.store(self._verdict, _FIRST, builder.cast(_are_equal(builder, pairs), i32))
        loop = ir.Parallel((), (), scope.body, builder.span)
        return ir.Launch(builder.scope.body, loop, {}, None, condition=is_due)

    def if_same(self, launch: ir.Launch) -> ir.Launch:
        builder, is_due = self._start(launch)
        gate = ir.Gate(self._is_same(builder, is_due), None)
        condition = builder.op("and", is_due, launch.condition or _TRUE)
        groups = launch.groups and builder.op("select", is_due, launch.groups, ir.const(i64, 0))
        setup = builder.scope.body
        return replace(launch, setup=setup, groups=groups, condition=condition, gate=gate)

    def otherwise(self, launch: ir.Launch) -> ir.Launch:
        builder, is_due = self._start(launch)
        is_open, counts = builder.op("not", self._is_same(builder, is_due)), launch.loop.counts
        groups = None
        if self._target.is_gpu and counts:
            needed = launch.groups or builder.parts(builder.product(counts), ir.WORKGROUP_SIZE)
            few = extremum(builder, "min", needed, ir.const(i64, _MOST_SPARE_GROUPS))
            groups = builder.op("select", is_due, few, needed)
            groups = builder.op("select", launch.condition or _TRUE, groups, ir.const(i64, 0))
        return replace(launch, setup=builder.scope.body, gate=ir.Gate(is_open, groups))

    def _is_same(self, builder: Builder, is_due: ir.Value) -> ir.Value:
        return builder.op("and", is_due, builder.is_nonzero(builder.load(self._verdict, _FIRST)))

    def _start(self, own: ir.Launch | None = None) -> tuple[Builder, ir.Value]:
        """A launch's setup so far, and whether the tables are compared, which the host can tell."""
        copier = Rewriter()
        builder, is_large = copier.builder, _FALSE
        builder.splice(own.setup if own else ())
        # The two programs have separate nodes for each scalar, and a launch must use only one.
        by_slot = {param.slot: param for param in _params(own.body if own else ())}
        copier.values.update({p: by_slot.setdefault(p.slot, p) for p in self._params})
        for launch in self._general.launches:
            copier.statements(arithmetic_behind(launch.loop.counts, launch.setup))
            iterations = builder.product([copier.new(count) for count in launch.loop.counts])
            least = LEAST_WORK[self._target.kind] // max(statements_run(launch.loop.body), 1)
            is_large = builder.op(
                "or", is_large, builder.op("le", ir.const(i64, least), iterations)
            )
        builder.span = self._special.body[0].span
        scalars = [(copier.new(param), known) for param, known in self._special.scalars.items()]
        return builder, builder.op("and", is_large, _are_equal(builder, scalars))


def _are_equal(builder: Builder, pairs: Iterable[tuple[ir.Value, ir.Value]]) -> ir.Value:
    """Floats are compared by their bits, as 0.0 must not pass for -0.0."""

    def bits(value: ir.Value) -> ir.Value:
        type = value.type
        return builder.op("bitcast", value, type=SIGNED[type.bits]) if type.is_float else value

    tests = [builder.op("eq", bits(a), bits(b)) for a, b in pairs]
    return functools.reduce(functools.partial(builder.op, "and"), tests, _TRUE)
