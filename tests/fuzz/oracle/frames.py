"""The oracle's locals. Each has one type, which follows from all the assignments to it."""

import functools
from dataclasses import dataclass

from fuzz.oracle import scalars
from fuzz.oracle.bits import Generator
from fuzz.oracle.matrices import Rows
from fuzz.oracle.scalars import FLOATS, Call, Invalid, Origin, Scalar, literal
from fuzz.oracle.structs import Struct
from fuzz.oracle.vectors import Vector, leaves_of, shaped_like
from fuzz.oracle.views import View


@dataclass
class _Component:
    """What the assignments that have been seen say about one scalar of a local."""

    first: Scalar  # The earliest in the text.
    joined: str | None = None  # The promotion of those that have a type of their own.
    has_weak: bool = False

    def note(self, leaf):
        self.has_weak |= leaf.is_weak
        if not leaf.is_weak:
            self.joined = scalars.common_type([self.joined or leaf.type, leaf.type])

    def type(self, *, accumulates):
        starts_untyped = self.first.is_weak or self.first.is_python
        if self.joined in FLOATS:
            return max(self.joined, Call.precision) if starts_untyped else self.joined
        if self.has_weak:
            return Call.precision
        is_widened = accumulates and self.first.is_python and self.joined != "u64"
        return "i64" if is_widened else self.joined


class Local:
    """The static facts about one local at one call site."""

    def __init__(self):
        self.model, self.fixed_type, self.components = None, None, []

    def facts(self):
        parts = [
            (c.joined, c.has_weak, c.first.is_weak, c.first.is_python) for c in self.components
        ]
        return self.fixed_type, parts

    def note(self, value, *, is_first):
        leaves = leaves_of(value)
        if self.model is None:
            self.components = [_Component(leaf) for leaf in leaves]
        elif type(self.model) is not type(value) or len(leaves) != len(self.components):
            raise Invalid("a local changes its shape")
        self.model = value
        for component, leaf in zip(self.components, leaves, strict=True):
            component.first = leaf if is_first else component.first
            if not self.fixed_type:
                component.note(leaf)


class Frame:
    """The locals of one call. The translated program gives each name with its line."""

    def __init__(self, ledger, site, function, locals):
        self._ledger, self.site, self.function, self.locals = ledger, site, function, locals
        self.values, self.unreadable, self._assigned = {}, set(), set()

    def __getitem__(self, key):
        name, line = key
        if name in self.unreadable:
            raise Invalid(f"{name} is read after its loop")
        if (value := self.values.get(name)) is None:
            self._ledger.line = line
            self._ledger.fail(UnboundLocalError)
            value = self.stand_in(name)
        if isinstance(value, Rows):
            return Rows(value, functools.partial(self.__setitem__, key))
        if isinstance(value, Vector):
            return Vector(value.items, functools.partial(self._set_component, name, value.items))
        return value

    def stand_in(self, name):
        """Something of the right type, to go on with after a fault."""
        if (model := self.locals[name].model) is None:
            raise Invalid(f"{name} is never set")
        return self._typed(name, model)

    def __setitem__(self, key, value):
        name, line = key
        self.unreadable.discard(name)
        if isinstance(value, Struct):  # A parameter is given with no line.
            value = value.copy() if line or name == "return" else value
        elif not isinstance(value, (View, Generator)):
            if not self._ledger.is_open:
                self.locals[name].note(value, is_first=name not in self._assigned)
                self._assigned.add(name)
            value = self._typed(name, value)
        self.values[name] = value

    def _set_component(self, name, items, position, value, candidates):
        if not (self._ledger.is_open or self.locals[name].fixed_type):
            for each in candidates:
                self.locals[name].components[each].note(value)
        if position is not None:
            items = [value if each == position else item for each, item in enumerate(items)]
            self.values[name] = self._typed(name, Vector(items))

    def _typed(self, name, value):
        local, is_only = self.locals[name], self.function.writes[name] == 1
        accumulates, leaves = name in self.function.accumulated, []
        for leaf, component in zip(leaves_of(value), local.components, strict=True):
            if local.fixed_type:
                leaves.append(leaf.cast(local.fixed_type))
            elif is_only:  # The name stands for the value, whatever is known of that.
                if leaf.is_weak and leaf.origin == Origin.CHOSEN:
                    raise Invalid("whether it stays weak depends on whether a condition folds")
                is_constant = leaf.is_literal and leaf.is_python  # A name for one is no literal.
                leaves.append(
                    literal(leaf.value, Origin.COMPUTED) if is_constant else leaf.rounded()
                )
            else:
                type = component.type(accumulates=accumulates)
                is_python = component.first.is_python and type not in FLOATS
                leaves.append(Scalar(type, leaf.to(type), is_python=is_python))
        return shaped_like(value, iter(leaves))
