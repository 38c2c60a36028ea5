"""Locals, and how their types are found.

A local's type is the join of everything assigned to it, which is not known until the whole
kernel has been read. So the evaluator walks the kernel with the types it has, and walks again if
that taught it something. Widening spreads through `TypeCell`s within a walk, so a few walks
settle any kernel. A name that is assigned once needs none of this, and stands for its value.
"""

import ast
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tack.frontend.errors import IN_ORDER, Misuse, unsupported
from tack.frontend.evaluator.flow import Flow
from tack.frontend.evaluator.lost_changes import CopyHistory
from tack.frontend.source.scopes import Binding
from tack.frontend.values.kinds import (
    Nothing,
    Number,
    Struct,
    Tensor,
    TypeCell,
    Value,
    is_computed,
    is_row,
)
from tack.frontend.values.layouts import Layout, flatten, layout_of, unflatten
from tack.frontend.values.requiring import describe, describe_layout
from tack.frontend.values.scalars import Scalars, mixed_signs
from tack.frontend.values.structs import FRESH
from tack.ir import nodes as ir
from tack.ir.builder import Builder, Scope
from tack.ir.faults import Fault
from tack.ir.types import ScalarType, i32, i64, promote


@dataclass(eq=False, slots=True)
class Slot:
    """The type of one scalar component of a local."""

    cell: TypeCell
    starts_plain: bool  # Its first value is a Python integer, and so it reads as one.
    starts_weak: bool
    has_typed_float: bool = False  # It is given a float that has a type of its own.
    weak_constant: Number | None = None  # Set if that is the only value it is ever given.


@dataclass(eq=False, slots=True)
class Facts:
    """What the walks so far have learned about one local."""

    layout: "Layout | None" = None
    slots: list[Slot] = field(default_factory=list)
    escapes: bool = False  # It is assigned once, but read where that may not have happened.
    is_repeated: bool = False  # An unrolled loop has made several assignments out of one.
    has_field_writes: bool = False  # It holds a struct, and some code assigns to a field of that.
    may_be_unset: bool = False  # Some read may find no value, so a flag keeps track at run time.


class Absence(NamedTuple):
    """A result that a call may not have given."""

    flag: ir.Value  # An i32, which is 0 if it gave one, and otherwise positive.
    fault: Fault

    def check(self, builder: Builder) -> None:
        _require_below(builder, self.flag, _UNSET, self.fault)


# The values of a local's flag.
_SET, _UNSET, _GIVEN_NO_RESULT = 0, 1, 2

_COPY_THE_ROW = (
    "a row is a view of its array; for a vector of its own, write a[i].copy() in each assignment. "
    "Or keep the row's index in the local"
)


@dataclass(eq=False, slots=True)
class Site:
    """One inlined call or unrolled round. Each has its own locals, typed from its own values."""

    facts: dict[Binding, Facts] = field(default_factory=dict)
    calls: "dict[tuple[ast.AST, object], Site]" = field(default_factory=dict)
    totals: dict[int, ScalarType] = field(default_factory=dict)  # Of a generator, by component.


class Inference:
    """What one walk hands on to the next: the types and layouts that it found for the locals."""

    def __init__(self, precision: ScalarType) -> None:
        self.precision = precision
        self.root = Site()
        self.slots: list[Slot] = []
        self.begin_walk()

    def begin_walk(self) -> None:
        self.assumed: list[tuple[Slot, ScalarType]] = []
        self.histories: list[CopyHistory] = []
        self.found_local = False
        self.found_escape = False

    def is_settled(self, *, had_errors: bool) -> bool:
        """Whether another walk would give the same code, or the same errors."""
        if self.found_escape or (had_errors and self.found_local) or self._has_widened():
            return False
        for slot in self.slots:
            if slot.cell.type.is_float and not (slot.has_typed_float or slot.weak_constant):
                slot.cell.widen(self.precision)
        return not self._has_widened()

    def _has_widened(self) -> bool:
        return any(slot.cell.type is not type for slot, type in self.assumed)


def named(number: Number, scalars: Scalars) -> Number:
    """A name keeps a weak constant weak. Any other float has a type from here on."""
    if number.is_weak:
        return number if number.exact is not None else scalars.cast(number, scalars.precision)
    return replace(number, double=None, is_literal=False) if number.is_literal else number


def _require_below(builder: Builder, flag: ir.Value, limit: int, fault: Fault) -> None:
    builder.check(builder.cast(flag, i64), ir.const(i64, limit), fault)


class Variable:
    """One local during one walk. Its IR locals are declared in `declarations`, as zeros."""

    def __init__(
        self,
        binding: Binding,
        facts: Facts,
        fixed_type: ScalarType | None,
        declarations: list[ir.Statement],
        inference: Inference,
        scalars: Scalars,
        flow: Flow,
    ) -> None:
        self._binding, self._facts, self._fixed_type = binding, facts, fixed_type
        self._declarations, self._inference, self._scalars = declarations, inference, scalars
        self._builder, self._flow = scalars.builder, flow
        self._flag = ir.Local(i32, f"{binding.name}_is_unset") if facts.may_be_unset else None
        if self._flag is not None:
            declarations.append(ir.Declare(self._flag, ir.const(i32, _UNSET), self._builder.span))
        self._no_result: Fault | None = None  # Of the call that gives it its only value.
        self._is_written = False  # By some statement that this walk has passed.
        self._is_outer = False  # It has been assigned outside any parallel loop.
        self._locals: list[ir.Local] = []
        self._bound: tuple[Value, Scope] | None = None
        self._history: tuple[CopyHistory, Scope] | None = None  # With its first assignment's.
        self.lender: object = None  # The home of a struct, if the name stands for that.

    @property
    def is_annotated(self) -> bool:
        return self._fixed_type is not None

    @property
    def _is_reassigned(self) -> bool:
        return self._binding.assignments > 1 or self._facts.is_repeated

    @property
    def reference(self) -> Value:
        """The array, object or function that the name stands for, if it does."""
        return self._bound[0] if self._bound and layout_of(self._bound[0]) is None else None

    @property
    def locals(self) -> list[ir.Local]:
        if not self._locals:
            for slot in self._facts.slots:
                local = ir.Local(self._fixed_type or slot.cell.type, self._binding.name)
                self._locals.append(local)
                self._inference.assumed.append((slot, slot.cell.type))
                zero = ir.const(local.type, 0)
                self._declarations.append(ir.Declare(local, zero, self._builder.span))
        return self._locals

    def read(self, *, is_per_iteration: bool = False) -> Value:
        """The value, after a check that there is one if that is in doubt.

        `is_per_iteration` says that with `parallel=False` it would outlive the iteration.
        """
        if self._history is not None:
            self._history[0].read(self._builder.span)
        if (flag := self.flag()) is not None:
            if self._no_result is not None:
                _require_below(self._builder, flag, _GIVEN_NO_RESULT, self._no_result)
            hint = "give it one before the branch or loop that may skip its assignment"
            if is_per_iteration and not self._is_written:
                hint = (
                    "an iteration of a parallel loop never sees what another one assigned: "
                    f"assign it earlier in the same iteration, or {IN_ORDER}"
                )
            fault = Fault("unset", self._binding.name, self._builder.span, hint)
            _require_below(self._builder, flag, _UNSET, fault)
        return self.unchecked()

    def flag(self) -> ir.Value | None:
        """Zero if the local has a value. None where every path has given it one."""
        if self._flow.is_assigned(self):
            return None
        if self._flag is None:  # This walk has kept no flag, so there has to be another.
            self._facts.may_be_unset = self._inference.found_escape = True
            return None
        return self._builder.read(self._flag)

    def unchecked(self) -> Value:
        """None if no assignment has been seen, in this walk or an earlier one."""
        if self._bound is not None and self._bound[1].is_open:
            return self._bound[0]
        if (reference := self.reference) is not None:
            if self._is_reassigned or is_computed(reference):
                raise self._changing_reference()
            return reference
        facts = self._facts
        if not facts.escapes:
            facts.escapes = True
            self._inference.found_escape |= facts.layout is None
            if self._bound is not None:  # This walk will be repeated, but can still find types.
                bound = self._bound
                self._write(bound[0])
                self._bound = bound
        if facts.layout is None:
            return None
        pairs = zip(facts.slots, self.locals, strict=True)
        return unflatten(facts.layout, iter([self._read(slot, local) for slot, local in pairs]))

    def _read(self, slot: Slot, local: ir.Local) -> Number:
        if slot.weak_constant is not None:
            return slot.weak_constant
        read = self._builder.emit(ir.Read(local, self._builder.span))
        if (iteration := self._flow.iteration) is not None and not self._flow.is_assigned(local):
            iteration.early_reads.append(read)
        if self._fixed_type is not None:
            return Number(read)
        return Number(read, is_plain=slot.starts_plain and local.type.is_integer, cell=slot.cell)

    def write(self, value: Value, absence: Absence | None = None) -> None:
        """`absence` is that of a call which may have given no result.

        As in Python, assigning such a result is no error, and using it is. That can be tracked only
        for a name with one assignment, so any other name is checked here.
        """
        builder = self._builder
        if self._is_written and not self._is_reassigned:
            self._facts.is_repeated = self._inference.found_escape = True
            for slot in self._facts.slots:
                slot.weak_constant = None
        if absence is not None and self._is_reassigned and not self._binding.is_result:
            absence.check(builder)
            absence = None
        if isinstance(value, Struct):
            self._note_struct(value)
        elif isinstance(value, Tensor) and self._binding.is_loop_variable and not self._is_written:
            self._started_history()[0].looped_over()
        if self.lender is None:
            self._write(value)
        self._is_written = True
        self._is_outer |= self._flow.iteration is None
        if self._flag is not None and not self._flow.is_assigned(self):
            flag: ir.Value = ir.const(i32, _SET)
            if absence is not None:
                no_result = ir.const(i32, _GIVEN_NO_RESULT)
                flag = builder.op("select", builder.is_nonzero(absence.flag), no_result, flag)
            builder.assign(self._flag, flag)
        if absence is None:
            self._flow.assign(self)
        else:
            self._no_result = absence.fault

    def _note_struct(self, struct: Struct) -> None:
        binding, scope = self._binding, self._builder.scope
        self._facts.has_field_writes |= binding.has_item_writes
        is_lent = binding.is_lent and not self._is_written
        if is_lent and self._facts.has_field_writes and not self._is_reassigned:
            if struct.home is not None and struct.home is not FRESH:
                self.lender = struct.home
                return
        history, first_scope = self._started_history()
        history.assigned(struct, is_lent=is_lent, replaces_all=scope is first_scope)

    def _started_history(self) -> tuple[CopyHistory, Scope]:
        if self._history is None:
            self._history = CopyHistory(self._binding.name, self._flow), self._builder.scope
            self._inference.histories.append(self._history[0])
        return self._history

    def note_update(self) -> None:
        """Of a vector or a matrix, by `v += w` or `v.x = 0`, which NumPy would do in place."""
        if self._history is not None:
            self._history[0].updated(self._builder.span)

    def write_fields(self, start: int, numbers: list[Number], *, is_lent: bool) -> None:
        """To a struct's scalars. `is_lent` if they were reached through another name."""
        if self._bound is not None:  # The name only stands for a value, until the next walk.
            self._facts.has_field_writes = self._inference.found_escape = True
            return
        if self._history is not None:
            is_shared = self._is_outer and self._flow.iteration is not None
            is_shared = is_shared and not self._flow.is_assigned(self.locals[start])
            self._history[0].changed(self._builder.span, is_lent=is_lent, is_shared=is_shared)
        for position, number in enumerate(numbers, start):
            self.write_component(position, number)
        if self._flow.iteration is not None:
            self._flow.iteration.fields.update(self.locals)

    def assume_written(self) -> None:
        """The outcome of a test shows that its `:=` has run."""
        self._flow.assign(self)
        if self._is_outer and self._flow.iteration is not None:
            for local in self._locals:
                self._flow.assign(local)

    def _write(self, value: Value) -> None:
        layout, scope = layout_of(value), self._builder.scope
        if isinstance(value, Nothing) and not self._is_written:
            self._bound = (value, scope)
            return
        if self._bound and isinstance(self._bound[0], Nothing):
            if self._bound[1] is not scope and self._bound[1].is_open:
                problem = f"whether '{self._binding.name}' is None cannot change at run time"
                raise unsupported(problem, "start it at a number such as -1 or math.inf")
            self._bound = None  # As in `if scale is None: scale = 1.0`.
        if layout is None or self.reference is not None:
            self._bind_reference(value)
            return
        numbers = flatten(value)
        binding = self._binding
        changes_in_part = binding.has_item_writes and isinstance(value, Tensor)
        changes_in_part |= self._facts.has_field_writes
        is_only = binding.assignments == 1 and not changes_in_part
        if is_only:
            numbers = [self._named(number) for number in numbers]
            self._bound = (unflatten(layout, iter(numbers)), self._builder.scope)
            if not self._facts.escapes:
                return
        self.widen(layout, numbers)
        for position, number in enumerate(numbers):
            if is_only and number.is_weak and not self._facts.is_repeated:
                self._facts.slots[position].weak_constant = number
            else:
                self._assign(position, number)

    def write_component(self, position: int, number: Number) -> None:
        self._widen_slot(self._facts.slots[position], number)
        self._assign(position, number)
        if self._flow.iteration is not None:
            self._flow.iteration.components.add(self.locals[position])

    def widen(self, layout: Layout, numbers: list[Number]) -> None:
        """Widen the local's types until they hold these numbers."""
        facts = self._facts
        if facts.layout is None:
            facts.layout = layout
            facts.slots = [Slot(TypeCell(n.type), n.is_plain, n.is_weak) for n in numbers]
            self._inference.slots += facts.slots
            self._inference.found_local = True
        if facts.layout != layout:
            raise unsupported(
                f"{self._subject} {describe_layout(facts.layout)} elsewhere, "
                f"but {describe_layout(layout)} here",
                "keep one shape throughout; a vector of zeros is written tack.vec3(0.0)",
            )
        for slot, number in zip(facts.slots, numbers, strict=True):
            self._widen_slot(slot, number)

    def _widen_slot(self, slot: Slot, number: Number) -> None:
        slot.has_typed_float |= number.type.is_float and not number.is_weak
        if self._fixed_type is not None:
            return
        if promote(slot.cell.type, number.type) is None:
            raise mixed_signs(slot.cell.type, number.type)
        is_first_float = number.is_weak and slot.cell.type.is_integer
        slot.cell.widen(number.type)
        if slot.starts_plain and self._binding.is_accumulated:
            slot.cell.widen(i64)
        # The order of a function's `return` statements means nothing, so none of them is a start.
        if not (number.type.is_integer or self._binding.is_result):
            if slot.starts_plain or slot.starts_weak or is_first_float:
                slot.cell.widen(self._scalars.precision)
        if number.cell is not None:
            number.cell.followers.append(slot.cell)

    def _assign(self, position: int, number: Number) -> None:
        local = self.locals[position]
        self._builder.assign(local, self._scalars.convert(number, local.type))
        if self._is_outer and (iteration := self._flow.iteration) is not None:
            iteration.assignments.setdefault(local, self._builder.span)
            self._flow.assign(local)

    def _named(self, number: Number) -> Number:
        if self._fixed_type is not None:
            return self._scalars.cast(number, self._fixed_type)
        return named(number, self._scalars)

    def _bind_reference(self, value: Value) -> None:
        if value is None or isinstance(value, str):
            hint = "strings can only be printed" if value else "end the function with `return`"
            raise unsupported(f"cannot assign {describe(value)}", hint)
        if layout_of(value) is not None or self._facts.layout is not None:
            problem = f"'{self._binding.name}' is a number in one place, and not in another"
            hint = "use two names; to write to an array, index it: a[i] = x"
            if is_row(value) or is_row(self.reference):
                hint = _COPY_THE_ROW
            raise unsupported(problem, hint)
        scope = self._builder.scope
        if self._bound is None or self._bound[1] is scope or not self._bound[1].is_open:
            self._bound = (value, scope)
        elif self._bound[0] != value:
            raise self._changing_reference()

    def _changing_reference(self) -> Misuse:
        return unsupported(
            f"what '{self._binding.name}' names cannot depend on a branch or a loop: "
            "arrays, objects and functions are chosen when the kernel compiles",
            _COPY_THE_ROW
            if is_row(self.reference)
            else "use another name, or branch where it is used",
        )

    @property
    def _subject(self) -> str:
        name = self._binding.name
        return "the function returns" if name == "return" else f"'{name}' is"
