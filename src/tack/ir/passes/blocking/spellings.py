"""Bring the many spellings of a nest to one.

That has a parallel axis for each index of the result, and its sums in locals. A step that does not
apply gives the loop itself.
"""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from tack.ir import nodes as ir
from tack.ir.analysis.affine import Affine, Sum
from tack.ir.analysis.dependencies import arithmetic_behind
from tack.ir.analysis.loops import carried_locals, exits_from, has_assertion
from tack.ir.builder import Builder, Scope
from tack.ir.passes.blocking.operands import inner_loop
from tack.ir.passes.blocking.writer import clamped
from tack.ir.passes.rewriter import Promoter, Rewriter
from tack.ir.types import i32, i64

_Access: TypeAlias = ir.Load | ir.Store
_Element: TypeAlias = tuple[ir.Buffer, Sum]


class Respeller:
    def __init__(self, earlier: ir.Body, is_separate: bool) -> None:
        """`earlier` is the kernel up to the loop. What `host` builds will follow it."""
        self.host, self.is_separate = Builder(), is_separate
        self.conditions: list[ir.Value] = []  # What the steps so far take for granted of a call.
        self._on_host: set[ir.Value] = set()
        for node in earlier:
            if isinstance(node, ir.Op) and all(map(self.is_on_host, node.operands)):
                self._on_host.add(node)

    def is_on_host(self, value: ir.Value) -> bool:
        """Whether it is an integer that can decide the size of a launch."""
        is_known = isinstance(value, (ir.Const, ir.Param)) or value in self._on_host
        return is_known and not value.type.is_float

    def on_host(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        self.host.span = node.span
        self._on_host.add(value := self.host.op(node.op, *operands, type=node.type))
        return value

    def tidied(self, loop: ir.Parallel) -> ir.Parallel:
        """With the host's arithmetic in front of it, and no element loaded twice."""
        return replace(loop, body=_Tidier(self).rewrite(loop.body))

    def with_flat_index_split(self, loop: ir.Parallel) -> ir.Parallel:
        """With two axes, for `e // n` and `e % n`."""
        host, flat = self.host, loop.indices[0]
        for node in ir.walk(loop.body) if len(loop.indices) == 1 else ():
            match node:
                case ir.Op("floordiv", _, (index, n)) if index is flat and self.is_on_host(n):
                    width, total = clamped(host, n), host.with_number("max", loop.counts[0], 0)
                    is_whole = host.with_number("eq", host.op("mod", total, width), 0)
                    self.conditions += [is_whole, host.op("eq", width, n)]
                    splitter = _Splitter(loop, node)
                    counts = host.op("floordiv", total, width), width
                    return ir.Parallel(splitter.indices, counts, splitter.body(), loop.span)
        return loop

    def with_inner_axes(self, loop: ir.Parallel) -> ir.Parallel:
        """Inner loops become an axis if each of their rounds writes to a slice of its own.

        They may be several of one length, and lie within other loops, as in the order i, k, j.
        """
        while self.is_separate and (loops := self._independent_loops(loop)):
            index = ir.Index(i64, loops[0].index.name)
            indices, counts = (*loop.indices, index), (*loop.counts, loops[0].count)
            loop = ir.Parallel(
                indices, counts, _Spreader(loops, index).rewrite(loop.body), loop.span
            )
        return loop

    def _independent_loops(self, loop: ir.Parallel) -> list[ir.For]:
        """Inner loops that can become one axis. They hold every access to a written array."""
        accesses, host = _Accesses(loop), self.host
        by_array = [list(filter(self._is_even, accesses.slicings(x))) for x in accesses.written]
        for first in by_array[0] if by_array else ():
            alike = [[x for x in each if x.count is first.count] for each in by_array[1:]]
            chosen = [first, *(each[0] for each in alike if each)]
            loops = list(dict.fromkeys(each for slicing in chosen for each in slicing.loops))
            inside = {node for each in loops for node in ir.walk(each.body)}
            if all(alike) and inside.isdisjoint(loops) and all(map(_carries_nothing, loops)):
                for factor in (host.cast(x, i64) for each in chosen for x in each.stride.atoms):
                    self.conditions.append(host.op("eq", clamped(host, factor), factor))
                return loops
        return []

    def _is_even(self, slicing: "_Slicing") -> bool:
        """Whether the host knows its count, and can rule out a stride that is or wraps to 0."""
        stride, count = slicing.stride, slicing.count
        numbers = [stride.offset, *(coefficient for _, coefficient in stride.terms)]
        is_short = len(stride.atoms) <= 1 and all(map(i32.holds, numbers))
        return is_short and count.type is i64 and all(map(self.is_on_host, [count, *stride.atoms]))

    def with_elements_in_locals(self, loop: ir.Parallel) -> ir.Parallel:
        """An element that the inner loop updates is loaded before it, and stored at the end.

        That serves only calls in which the inner loop has some rounds.
        """
        if not self.is_separate or (inner := inner_loop(loop)) is None or has_assertion(loop.body):
            return loop
        accesses, certain = _Accesses(loop), {*loop.body, *inner.body}
        early = ir.walk(loop.body[: loop.body.index(inner) + 1])
        elements: defaultdict[_Element, list[_Access]] = defaultdict(list)
        for buffer in dict.fromkeys(node.buffer for node in early if isinstance(node, ir.Store)):
            if not accesses.stay_in_place(buffer):
                return loop
            for node in accesses.written[buffer]:
                elements[buffer, accesses.sums.of(node.index)].append(node)
        if not elements or any(certain.isdisjoint(nodes) for nodes in elements.values()):
            return loop
        return replace(loop, body=_Promoter().promoted(loop.body, list(elements.values())))


def _carries_nothing(loop: ir.For) -> bool:
    return not (exits_from(loop) or carried_locals(loop))


@dataclass(frozen=True, slots=True, eq=False)
class _Slicing:
    """Along one axis, an array's accesses are at `stride * round + rest`, each in its loop."""

    loops: list[ir.For]
    count: ir.Value
    stride: Sum


class _Accesses:
    """Those of a parallel loop to the arrays that it writes."""

    def __init__(self, loop: ir.Parallel) -> None:
        nodes, self.sums = list(ir.walk(loop.body)), Affine(loop.body, 64)
        self.written: dict[ir.Buffer, list[_Access]]
        self.written = {node.buffer: [] for node in nodes if isinstance(node, ir.Store)}
        self._loops = {node.index: node for node in nodes if isinstance(node, ir.For)}
        self._checked = {(n.index, n.extent) for n in nodes if isinstance(n, ir.Check)}
        self._unsteady: set[object] = set(self._loops)  # Not a function of the loop's indices.
        for node in nodes:
            if isinstance(node, (ir.Load, ir.Store)) and node.buffer in self.written:
                self.written[node.buffer].append(node)
            is_arithmetic = isinstance(node, (ir.Op, ir.Subscript))
            if not (is_arithmetic and self._unsteady.isdisjoint(ir.operands_of(node))):
                self._unsteady.add(node)

    def slicings(self, buffer: ir.Buffer) -> Iterator[_Slicing]:
        places = [node.index for node in self.written[buffer]]
        subscripts = [place for place in places if isinstance(place, ir.Subscript)]
        if len(subscripts) < len(places) or len({each.strides for each in subscripts}) > 1:
            return
        for indices in zip(*(each.indices for each in subscripts), strict=True):
            found = [(x, self._loop_behind(x)) for x in map(self.sums.of, indices)]
            loops = [loop for _, loop in found if loop]
            forms = {(loop.count, *place.split(loop.index)) for place, loop in found if loop}
            if len(loops) == len(found) and len(forms) == 1:
                yield _Slicing(loops, *forms.pop()[:2])

    def _loop_behind(self, place: Sum) -> ir.For | None:
        """The loop whose index is in one of its terms, if nothing else in it can change."""
        moving = [atom for atom in place.atoms if atom in self._unsteady]
        return self._loops.get(moving[0]) if len(moving) == 1 else None

    def stay_in_place(self, buffer: ir.Buffer) -> bool:
        """Whether an iteration reaches only elements that it can name, unchecked, at its start.

        They must also lie a constant apart, so that two names cannot be of one element.
        """
        places = [node.index for node in self.written[buffer]]
        for place in places:
            if not isinstance(place, ir.Subscript) or place in self._unsteady:
                return False
            if not self._checked.isdisjoint(place.limits):
                return False
        return len({self.sums.of(place).terms for place in places}) == 1


class _Tidier(Rewriter):
    def __init__(self, respeller: Respeller) -> None:
        super().__init__()
        self._respeller = respeller
        self._loaded: defaultdict[ir.Buffer, dict[ir.Value, tuple[ir.Value, Scope]]]
        self._loaded = defaultdict(dict)

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        if all(map(self._respeller.is_on_host, operands)):
            return self._respeller.on_host(node, *operands)
        return super().operation(node, *operands)

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Load):
            loaded, index = self._loaded[node.buffer], self.new(node.index)
            if index not in loaded or not loaded[index][1].is_open:
                loaded[index] = self.builder.load(node.buffer, index), self.builder.scope
            self.values[node] = loaded[index][0]
            return
        if isinstance(node, ir.Store) and self._respeller.is_separate:
            self._loaded[node.buffer].clear()
        elif isinstance(node, (ir.Store, ir.For)):  # A later round comes after its stores.
            self._loaded.clear()
        super().statement(node)


class _Splitter(Rewriter):
    def __init__(self, loop: ir.Parallel, quotient: ir.Op) -> None:
        super().__init__()
        self.indices = ir.Index(i64, "row"), ir.Index(i64, "column")
        self._loop, self._quotient, self._sums = loop, quotient, Affine(loop.body, 64)
        flat, width = map(self._sums.of, quotient.operands)
        self._remainder = flat - self._sums.of(quotient) * width

    def body(self) -> ir.Body:
        builder, (row, column), (flat, width) = self.builder, self.indices, self._quotient.operands
        builder.span = self._loop.span
        self.values[flat] = builder.op("add", builder.op("mul", row, width), column)
        self.statements(self._loop.body)
        return builder.scope.body

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        if node.op in ("floordiv", "mod") and node.operands == self._quotient.operands:
            return self.indices[node.op == "mod"]
        if node.type is i64 and self._sums.of(node) == self._remainder:
            return self.indices[1]
        return super().operation(node, *operands)


class _Spreader(Rewriter):
    def __init__(self, loops: Container[ir.For], index: ir.Index) -> None:
        super().__init__()
        self._loops, self._index = loops, index

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.For) and node in self._loops:
            self.values[node.index] = self._index
            self.statements(node.body)
        else:
            super().statement(node)


class _Promoter(Promoter):
    def promoted(self, body: ir.Body, elements: list[list[_Access]]) -> ir.Body:
        """Each element is given as all the accesses to it."""
        builder, places = self.builder, []
        for nodes in elements:
            buffer, place = nodes[0].buffer, nodes[0].index
            assert isinstance(place, ir.Subscript)
            self.statements((*arithmetic_behind(ir.operands_of(place), body), place))
            local = builder.declare(buffer.name, builder.load(buffer, self.new(place)))
            self.locals.update(dict.fromkeys(nodes, local))
            stores = [node for node in nodes if isinstance(node, ir.Store)]
            places += [(node, self.new(place)) for node in stores[-1:]]
        self.statements(body)
        for store, index in places:
            builder.span = store.span
            builder.store(store.buffer, index, builder.read(self.locals[store]))
        return builder.scope.body
