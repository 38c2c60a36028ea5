"""The part of a topology that lists cells, and sorts them into groups of one shape."""

import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import flagged
from tack.algorithms.moves import take
from tack.arrays.generated import ConstantArray, CountingArray
from tack.arrays.operands import Operand
from tack.dataset.links import FixedLinks, Links, VariableLinks
from tack.dataset.shapes import SHAPES, Shape
from tack.dataset.views.cells import Cells
from tack.lang.func import func
from tack.lang.internal import Device, ScalarType, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, InOut, Int, Out

Kept = TypeVar("Kept")


class Connectivity:
    """Cells, in VTK's three arrays. A subclass sets those that cannot be computed."""

    connectivity: Operand

    def __init__(
        self, num_points: int, num_cells: int, id_dtype: ScalarType, device: Device
    ) -> None:
        self.num_points, self.num_cells = num_points, num_cells
        self.id_dtype, self.device = id_dtype, device
        # Nothing here may refer back, or a dropped mesh would wait for the cycle collector.
        self._kept: dict[object, Any] = {}
        self._spaces: weakref.WeakValueDictionary[object, Any] = weakref.WeakValueDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kept": {}, "_spaces": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _spaces=weakref.WeakValueDictionary())

    @cached_property
    def shapes(self) -> tuple[type[Shape], ...]:
        """The shapes that occur, in the order of their numbers."""
        return shapes_of(self.types, self.device)

    @cached_property
    def types(self) -> Operand:
        """Each cell's shape, by its number."""
        number = self.shapes[0].ID if self.shapes else 0
        return ConstantArray(number, self.num_cells, u8, self.device)

    @cached_property
    def offsets(self) -> Operand:
        """Where each cell starts in `connectivity`, and then where the last one ends."""
        step = self.shapes[0].NUM_POINTS if self.shapes else 0
        type = id_type_for(self.connectivity.size, at_least=self.id_dtype)
        return CountingArray(self.num_cells + 1, 0, step, type)

    @property
    def dimension(self) -> int:
        """The highest dimension of any cell."""
        return max((shape.DIMENSION for shape in self.shapes), default=0)

    @property
    def reference_cells(self) -> bool:
        """Whether every cell has parametric coordinates, as polygons and polylines do not."""
        return all(shape.IS_REFERENCE for shape in self.shapes)

    def __repr__(self) -> str:
        kinds = ", ".join(shape.__name__ for shape in self.shapes)
        counts = f"{self.num_points:,} points, {self.num_cells:,} cells"
        return f"<{type(self).__name__}: {counts}{f' ({kinds})' if kinds else ''}>"

    def kept(self, key: object, make: Callable[[], Kept]) -> Kept:
        """What `make` gives, which is made only on the first call with this key."""
        if key not in self._kept:
            self._kept[key] = make()
        return cast(Kept, self._kept[key])

    def links(self) -> Links:
        if len(self.shapes) == 1 and self.reference_cells:
            return FixedLinks(self.connectivity, self.shapes[0].NUM_POINTS)
        return VariableLinks(self.connectivity, self.offsets)

    def all_cells(self, shape: type[Shape]) -> Cells:
        """Every cell, taken to have this shape."""
        return Cells(shape, self.links(), self.num_cells)

    def groups(self, ids: Operand | None = None, dimension: int | None = None) -> list[Cells]:
        """A view, with no geometry, for each shape among all cells or those of `ids`."""
        shapes = [shape for shape in self.shapes if dimension in (None, shape.DIMENSION)]
        groups = [self._group(shape, ids) for shape in shapes]
        return [group for group in groups if group.count]

    def _group(self, shape: type[Shape], ids: Operand | None) -> Cells:
        if len(self.shapes) == 1:
            if ids is None:
                return self.all_cells(shape)
            return Cells(shape, self.links(), ids.size, ids, is_selection=True)
        if ids is None:
            own = self.kept(shape, lambda: self._places_of(shape, self.types))
            return Cells(shape, self.links(), own.size, own)
        slots = self._places_of(shape, take(self.types, ids))
        return Cells(shape, self.links(), slots.size, take(ids, slots), slots=slots)

    def _places_of(self, shape: type[Shape], types: Operand) -> Array:
        flags = new_array(types.size, u8, self.device)
        _flag_type(types, int(shape.ID), flags)
        return flagged(flags, self.id_dtype)


def shapes_of(types: Operand, device: Device) -> tuple[type[Shape], ...]:
    seen = new_array(256, u8, device)
    _mark_types(types, seen)
    return shapes_numbered(seen.numpy().nonzero()[0].tolist())


def shapes_numbered(numbers: list[int]) -> tuple[type[Shape], ...]:
    for number in numbers:
        if number not in SHAPES:
            known = ", ".join(f"{id} ({shape.__name__})" for id, shape in SHAPES.items())
            raise ValueError(f"cell type {number} is not supported: the types are {known}")
    return tuple(SHAPES[number] for number in numbers)


@kernel
def _mark_types(types: In, seen: InOut) -> None:
    for number in range(len(seen)):
        seen[number] = 0
    for c in range(types.size):
        mark_type(types, c, seen)


@func
def mark_type(types: In, c: Id, seen: InOut) -> Any:
    """Gives the number under which the cell's type is marked."""
    number = min(max(types[c], 0), 255)
    # Threads that all write one cache line are slow, and a GPU starts thousands before any sees a
    # mark. So only the first cell marks its type, and other cells mark only other types.
    is_new = (types[c] != types[0]) & (seen[number] == 0)
    if is_new | (c == 0):
        seen[number] = 1
    return number


@kernel
def _flag_type(types: In, number: Int, flags: Out) -> None:
    for c in range(flags.size):
        flags[c] = types[c] == number
