"""Writing the text of an LLVM function. Text is several times faster to build than objects."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from tack.codegen.llvm.pieces import LONGEST_PIECE, LONGEST_WHOLE, SHORTEST_PIECE, Cutter
from tack.ir import nodes as ir
from tack.ir.arithmetic import convert
from tack.ir.types import SIGNED, ScalarType

Item = TypeVar("Item")

# A module needs this for the loops that may not be unrolled.
METADATA = '!0 = distinct !{!0, !1}\n!1 = !{!"llvm.loop.unroll.disable"}\n'


class Operand(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def type_name(type: ScalarType, lanes: int = 1) -> str:
    scalar = {32: "float", 64: "double"}[type.bits] if type.is_float else f"i{type.bits}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def constant(value: ir.Const, lanes: int = 1) -> Operand:
    type, number = value.type, value.value
    if type.is_float:
        text = "0x" + struct.pack(">d", number).hex()  # An f32 too is written as a double.
    else:
        text = str(number if type.bits == 1 else convert(number, SIGNED[type.bits]))
    scalar = Operand(type_name(type), text)
    return scalar if lanes == 1 else Operand(type_name(type, lanes), f"splat ({scalar})")


def integers(type: str, values: Sequence[int]) -> Operand:
    """A constant vector."""
    return Operand(f"<{len(values)} x {type}>", f"<{', '.join(f'{type} {v}' for v in values)}>")


def long(value: int) -> Operand:
    return Operand("i64", str(value))


class Code:
    """Mutable state lives in stack slots, which LLVM's first pass turns into registers."""

    def __init__(self) -> None:
        self._slots: dict[str, str] = {}
        self._types: dict[str, str] = {}
        self._stretches: list[range] = []  # Of lines that could be functions of their own.
        self._lines: list[str] = []
        self._count = 0
        self.is_reachable = True

    def define(self, header: str, scalars: Sequence[Operand] | None = None) -> str:
        """With `scalars`, the parameters other than pointers, a long function is cut in pieces."""
        lines, pieces = [*self._slots.values(), *self._lines], list[str]()
        if scalars is not None and len(lines) > LONGEST_WHOLE:
            types = self._types | {name: type for type, name in scalars}
            stretches = sorted(self._stretches, key=lambda each: each.start)
            lines, pieces = Cutter(header, self._slots, self._lines, types).cut(stretches)
        return "\n".join([f"define {header} {{", "entry:", *lines, "}", "", *pieces])

    def each(self, items: Iterable[Item], write: Callable[[Item], None]) -> None:
        """Write statements in a row. A piece may start and end between any two."""
        start = len(self._lines)
        own: list[range] = []
        for item in items:
            before, nested = len(self._lines), len(self._stretches)
            write(item)
            if len(self._stretches) > nested:  # It is long, and has pieces of its own.
                own.append(range(start, before))
                start = len(self._lines)
            elif len(self._lines) - start >= LONGEST_PIECE:
                own.append(range(start, start := len(self._lines)))
        if own:
            own.append(range(start, len(self._lines)))
            self._stretches += [each for each in own if len(each) >= SHORTEST_PIECE]

    def fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append("  " + instruction)

    def value(self, type: str, instruction: str) -> Operand:
        name = self.fresh("%v")
        self._lines.append(f"  {name} = {instruction}")
        self._types[name] = type
        return Operand(type, name)

    def binary(self, instruction: str, a: Operand, b: Operand) -> Operand:
        return self.value(a.type, f"{instruction} {a}, {b.name}")

    def compare(self, predicate: str, a: Operand, b: Operand) -> Operand:
        type = a.type[: a.type.index("x ") + 2] + "i1>" if a.type[0] == "<" else "i1"
        return self.value(type, f"{predicate} {a}, {b.name}")

    def select(self, condition: Operand, a: Operand, b: Operand) -> Operand:
        return self.value(a.type, f"select {condition}, {a}, {b}")

    def convert(self, instruction: str, value: Operand, type: str) -> Operand:
        return self.value(type, f"{instruction} {value} to {type}")

    def resize(self, number: Operand, type: str) -> Operand:
        """A scalar integer, taken as unsigned, in another width."""
        if number.type == type:
            return number
        is_wider = int(type[1:]) > int(number.type[1:])
        return self.convert("zext" if is_wider else "trunc", number, type)

    def call(self, type: str, function: str, *arguments: object) -> Operand:
        return self.value(type, f"call {type} {function}({', '.join(map(str, arguments))})")

    def splat(self, value: Operand, lanes: int) -> Operand:
        type = f"<{lanes} x {value.type}>"
        first = self.value(type, f"insertelement {type} poison, {value}, i64 0")
        order = f"<{lanes} x i32> zeroinitializer"
        return self.value(type, f"shufflevector {first}, {type} poison, {order}")

    def shuffle(
        self, vector: Operand, positions: Sequence[int], after: Operand | None = None
    ) -> Operand:
        """Positions past the end of `vector` are in `after`, or else give zeros."""
        type = f"<{len(positions)} x {element_of(vector)}>"
        second, order = after or f"{vector.type} zeroinitializer", integers("i32", positions)
        return self.value(type, f"shufflevector {vector}, {second}, {order}")

    def lane(self, vector: Operand, position: Operand) -> Operand:
        return self.value(element_of(vector), f"extractelement {vector}, {position}")

    def lanes(self, vector: Operand) -> list[Operand]:
        return [self.lane(vector, long(position)) for position in range(lanes_of(vector))]

    def vector(self, scalars: Sequence[Operand]) -> Operand:
        vector = Operand(f"<{len(scalars)} x {scalars[0].type}>", "poison")
        for position, scalar in enumerate(scalars):
            vector = self.value(vector.type, f"insertelement {vector}, {scalar}, {long(position)}")
        return vector

    def exists(self, pointer: Operand) -> Operand:
        return self.compare("icmp ne", pointer, Operand("ptr", "null"))

    # --- Memory ---

    def allocate(self, type: str) -> Operand:
        """A stack slot. Its `type` is that of the contents."""
        name = self.fresh("%s")
        self._slots[name] = f"  {name} = alloca {type}"
        return Operand(type, name)

    def variable(self, start: Operand) -> Operand:
        slot = self.allocate(start.type)
        self.set(slot, start)
        return slot

    def offset(self, type: str, base: str, index: Operand) -> Operand:
        """The address of element `index`, in an array of `type` that starts at `base`."""
        return self.value("ptr", f"getelementptr {type}, ptr {base}, {index}")

    def lane_slot(self, slot: Operand, lane: Operand) -> Operand:
        """One element of the vector in `slot`."""
        element, position = element_of(slot), self.resize(lane, "i64")
        return Operand(element, self.offset(element, slot.name, position).name)

    def get(self, slot: Operand) -> Operand:
        return self.value(slot.type, f"load {slot.type}, ptr {slot.name}")

    def set(self, slot: Operand, value: Operand) -> None:
        self.do(f"store {value}, ptr {slot.name}")

    # --- Control ---

    def jump(self, label: str) -> None:
        if self.is_reachable:
            self.do(f"br label %{label}")
        self.is_reachable = False

    def leave(self, result: Operand | str = "void") -> None:
        self.do(f"ret {result}")
        self.is_reachable = False

    def place(self, label: str) -> None:
        """Start a basic block, falling into it."""
        self.jump(label)
        self._lines.append(f"{label}:")
        self.is_reachable = True

    def jump_unless(self, condition: Operand, label: str) -> None:
        onward = self.fresh("next")
        self.do(f"br {condition}, label %{onward}, label %{label}")
        self.is_reachable = False
        self.place(onward)

    def usually(self, condition: Operand) -> Operand:
        return self.call("i1", "@llvm.expect.i1", condition, "i1 true")

    def rarely(self, condition: Operand) -> Operand:
        return self.call("i1", "@llvm.expect.i1", condition, "i1 false")

    def branch(
        self, condition: Operand, then: Callable[[], object], otherwise: Callable[[], object]
    ) -> None:
        second, end = self.fresh("else"), self.fresh("endif")
        self.jump_unless(condition, second)
        then()
        self.jump(end)
        self.place(second)
        otherwise()
        self.place(end)

    def choose(
        self, condition: Operand, then: Callable[[], Operand], otherwise: Callable[[], Operand]
    ) -> Operand:
        """A branch with a result."""
        slots: list[Operand] = []
        self.branch(
            condition,
            lambda: slots.append(self.variable(then())),
            lambda: self.set(slots[0], otherwise()),
        )
        return self.get(slots[0])

    @contextmanager
    def when(self, condition: Operand) -> Iterator[None]:
        end = self.fresh("endif")
        self.jump_unless(condition, end)
        yield
        self.place(end)

    @contextmanager
    def loop(self, *, may_unroll: bool = True) -> Iterator[str]:
        """Repeat what is written inside. Yields the label after the loop."""
        top, end = self.fresh("loop"), self.fresh("endloop")
        self.place(top)
        yield end
        self.jump(top if may_unroll else f"{top}, !llvm.loop !0")
        self.place(end)

    @contextmanager
    def count(self, start: Operand, stop: Operand) -> Iterator[Operand]:
        """An unsigned counter from `start`, while it is below `stop`."""
        slot = self.variable(start)
        with self.loop() as end:
            counter = self.get(slot)
            self.jump_unless(self.compare("icmp ult", counter, stop), end)
            yield counter
            if self.is_reachable:
                self.set(slot, self.binary("add nuw", counter, Operand(start.type, "1")))


def element_of(vector: Operand) -> str:
    return vector.type[vector.type.index("x ") + 2 : -1]


def lanes_of(vector: Operand) -> int:
    return int(vector.type[1 : vector.type.index(" ")])
