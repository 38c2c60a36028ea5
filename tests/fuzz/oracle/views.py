"""The oracle's arrays, and their rows and elements. Each access goes into the ledger."""

import copy
import math

import numpy as np

from fuzz.oracle import cuts, scalars
from fuzz.oracle.matrices import Rows
from fuzz.oracle.scalars import FLOATS, Invalid, Scalar
from fuzz.oracle.vectors import Vector, give_operators, leaves_of, shaped_like

_LONGEST_VECTOR_ROW = 16


class View:
    """`cells` is the flat memory of the array called `owner`, or of a local array if that is None.

    With no extents left, a view is one element: a scalar, or `width` components.
    """

    def __init__(self, ledger, cells, type, extents, *, width=0, owner=None, name=None, start=0):
        self._ledger, self._cells, self._owner, self._start = ledger, cells, owner, start
        self.type, self.extents, self._width = type, tuple(extents), width
        self._name, self._axis, self._is_inside = name, 0, True
        self._places = None  # For a slice, the cell of each of its scalars, in row-major order.

    def _with(self, **changes):
        view = copy.copy(self)
        vars(view).update(changes)
        return view

    @property
    def shape(self):
        return tuple(map(scalars.argument, self.extents))

    @property
    def size(self):
        return scalars.argument(math.prod(self.extents))

    @property
    def flat(self):
        count = math.prod(self.extents) * (self._width or 1)
        name = None if self._axis else self._name
        return self._with(extents=(count,), _width=0, _name=name, _axis=-1)

    @property
    def T(self):
        return self.rearranged(np.transpose)

    def rearranged(self, change):
        """NumPy makes the change, to an array with the position of each element."""
        width = self._width or 1
        firsts = change(np.arange(math.prod(self.extents)).reshape(self.extents))
        places = (firsts[..., None] * width + np.arange(width)).reshape(-1) + self._start
        cells = [self._cell(each) for each in places.tolist()]
        return self._with(extents=firsts.shape, _places=cells, _start=0, _name=None, _axis=1)

    def _cell(self, position):
        if self._places is None:
            return position
        return self._places[position] if 0 <= position < len(self._places) else -1

    def locate(self, index):
        """A row, a slice, an element, or a component of the element that this view is."""
        if cuts.has_slices(index):
            return cuts.sliced(self, index)
        if not self.extents:
            position = component_position(self._ledger, index, self._width)
            is_inside = self._is_inside and position is not None
            return self._with(_width=0, _start=self._start + (position or 0), _is_inside=is_inside)
        indices, start, is_inside = leaves_of(index), self._start, self._is_inside
        if len(indices) > len(self.extents):
            raise Invalid("too many indices")
        for axis, each in enumerate(indices):
            position, extent = each.to("i64"), self.extents[axis]
            is_known_outside = position < 0 or (self._owner is None and position >= extent)
            if each.type in FLOATS or (each.is_literal and is_known_outside):
                raise Invalid("an index that the compiler refuses")
            label = self._name and (self._name, self._axis + axis)
            is_inside &= self._ledger.check(position, extent, axis=label)
            start += position * math.prod(self.extents[axis + 1 :]) * (self._width or 1)
        extents, axis = self.extents[len(indices) :], self._axis + len(indices)
        return self._with(extents=extents, _axis=axis, _start=start, _is_inside=is_inside)

    def _components(self):
        """How many this has as a value: 0 for a scalar."""
        if not self.extents:
            return self._width
        is_flat_or_local = self._axis < 0 or (self._axis == 0 and self._owner is None)
        if self._width or is_flat_or_local or len(self.extents) > 1:
            raise Invalid("an array, or a row that is no vector, as a value")
        if not 0 < self.extents[0] <= _LONGEST_VECTOR_ROW:
            raise Invalid("a row of this length is no vector")
        return self.extents[0]

    def load(self, access="read"):
        count = self._components()
        items = [self._get(self._start + each, access) for each in range(count or 1)]
        return Vector(items) if count else items[0]

    def store(self, value, access="write", *, is_statement=True):
        count, items = self._components(), leaves_of(value)
        if isinstance(value, Scalar) and not self.extents:
            items *= count or 1
        elif len(items) != count or isinstance(value, (Scalar, tuple)):
            raise Invalid("a value of another shape than its place")
        for position, item in enumerate(items, self._start):
            self._set(position, item, access, is_statement)

    def _get(self, position, access):
        if not self._ledger.is_open:
            return Scalar(self.type, 0)
        position = self._cell(position)
        if self._owner is not None:
            self._ledger.touch((self._owner, position), access)
        cell = self._cells[position] if self._is_inside else 0
        return Scalar(self.type, cell if self.type in FLOATS else int(cell))

    def _set(self, position, value, access, is_statement):
        cell = value.cast(self.type)
        if not self._ledger.is_open:
            return
        position = self._cell(position)
        if self._owner is not None:
            element = self._owner, position
            stored = Scalar(self.type, cell.value, value.origin)
            self._ledger.touch(element, access, stored=stored, is_statement=is_statement)
            if access != "write" and value.type in FLOATS:
                self._ledger.touch(element, "round")
        if self._is_inside:
            self._cells[position] = cell.value

    def atomic(self, op, combine, index, *values, is_used):
        place = self.locate(index)
        if self._owner is None or self.type in FLOATS:
            raise Invalid("an atomic on something other than an argument's integers")
        old = place.load("fetch" if is_used else op)
        rows = zip(leaves_of(old), *map(leaves_of, values), strict=True)
        news = (combine(*[each.cast(self.type) for each in row]) for row in rows)
        place.store(shaped_like(old, news), op, is_statement=False)
        return old

    def __getattr__(self, name):
        """What a vector has. Reading one component does not read the others."""
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("x", "y", "z", "w") and self._components():
            return self.locate(scalars.literal("xyzw".index(name))).load()
        return getattr(self.load(), name)


give_operators(View)


def component_position(ledger, index, count):
    """As in a Python list. None, and a fault, if it is out of range."""
    if index.type in FLOATS or (index.is_literal and not -count <= index.value < count):
        raise Invalid("a component index that the compiler refuses")
    position = min(index.value, 2**63 - 1)
    return position % count if ledger.check(position, count, lowest=-count) else None


class Subscripted:
    """What stands before the brackets at one place in the source.

    `use` is "value", "place" if more brackets or an attribute follow, "add" for the target of a
    `+=` or `-=`, and "change" for that of another augmented assignment.
    """

    def __init__(self, ledger, line, container, use):
        self._ledger, self._line, self._container, self._use = ledger, line, container, use

    def __getitem__(self, index):
        container, self._ledger.line = self._container, self._line
        if isinstance(container, Vector) and isinstance(index, slice):
            return Vector(list(container)[cuts.plain(index)])
        if isinstance(container, Vector):
            position = component_position(self._ledger, index, len(container.items))
            return container.read(position, index.is_literal)
        if isinstance(container, Rows):
            return container.row(component_position(self._ledger, index, len(container)))
        if not isinstance(container, View):
            return container[index]
        found = container.locate(index)
        is_target = self._use in ("add", "change")
        has_parts = found.extents or (self._use == "place" and found._width)
        if has_parts and not is_target:
            return found
        return found.load("add" if self._use == "add" else "read")

    def __setitem__(self, index, value):
        container, self._ledger.line = self._container, self._line
        if isinstance(container, Vector):
            position = component_position(self._ledger, index, len(container.items))
            container.write(position, value, index.is_literal)
        elif isinstance(container, Rows):
            container.write_row(component_position(self._ledger, index, len(container)), value)
        else:
            container.locate(index).store(value, "add" if self._use == "add" else "write")
