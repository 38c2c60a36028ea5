"""The left side of an assignment. A place's indices are evaluated once, when it is made."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from tack.frontend.components import Components
from tack.frontend.flow import Flow
from tack.frontend.memory import Element, Memory
from tack.frontend.scalars import Scalars
from tack.frontend.values import Number, Tensor, Value, as_scalar
from tack.frontend.variables import Variable
from tack.ir import nodes as ir


class Place(Protocol):
    def load(self) -> Value: ...
    def store(self, value: Value) -> None: ...


@dataclass(frozen=True, slots=True)
class LocalPlace:
    variable: Variable
    read: Callable[[], Value]  # With the checks that any read of the name gets.

    def load(self) -> Value:
        return self.read()

    def store(self, value: Value) -> None:
        self.variable.write(value)

    def store_component(self, position: int, number: Number) -> None:
        self.variable.write_component(position, number)


@dataclass(frozen=True, slots=True)
class ElementPlace:
    memory: Memory
    element: Element

    def load(self) -> Value:
        return self.memory.load(self.element)

    def store(self, value: Value) -> None:
        self.memory.store(self.element, value)

    def store_component(self, position: int, number: Number) -> None:
        # Only this component is written: other iterations may own the rest.
        self.memory.store_component(self.element, position, number)


@dataclass(frozen=True, slots=True)
class ItemPlace:
    """`obj[index]`, through the object's `__getitem__` and `__setitem__`."""

    call: Callable[[str, list[Value]], Value]
    index: Value

    def load(self) -> Value:
        return self.call("__getitem__", [self.index])

    def store(self, value: Value) -> None:
        self.call("__setitem__", [self.index, value])


@dataclass(frozen=True, slots=True)
class ComponentPlace:
    """One component of the vector or matrix in `whole`."""

    whole: LocalPlace | ElementPlace | ItemPlace
    current: Callable[[], Tensor]
    shape: tuple[int, ...]
    position: ir.Value
    scalars: Scalars
    components: Components
    flow: Flow

    def _addressed(self) -> tuple[ElementPlace, int | ir.Value] | None:
        """The array's element and the position, if storing the component takes no branch."""
        if not isinstance(self.whole, ElementPlace):
            return None
        if isinstance(self.position, ir.Const):
            return self.whole, int(self.position.value)
        return (self.whole, self.position) if len(self.whole.element.array.buffers) == 1 else None

    def load(self) -> Value:
        if isinstance(self.whole, ElementPlace):
            return self.whole.memory.load_component(self.whole.element, self.position)
        return self.components.read(self.current().items, self.position)

    def store(self, value: Value) -> None:
        number, builder = as_scalar(value, "a component"), self.scalars.builder
        if addressed := self._addressed():
            place, where = addressed
            place.memory.store_component(place.element, where, number)
            return
        count = math.prod(self.shape)
        hits = [builder.with_number("eq", self.position, each) for each in range(count)]
        if isinstance(self.whole, ItemPlace):
            old = self.current()
            items = [
                self.scalars.select(hit, self.scalars.cast(number, item.type), item)
                for hit, item in zip(hits, old.items, strict=True)
            ]
            self.whole.store(Tensor(old.shape, tuple(items)))
            return
        for position, hit in enumerate(hits):
            if not isinstance(hit, ir.Const):
                fork = self.flow.fork()
                with builder.inside() as then:
                    self.whole.store_component(position, number)
                self.flow.restart(fork)
                builder.emit(ir.If(hit, then.body, (), builder.span))
            elif hit.value:
                self.whole.store_component(position, number)
