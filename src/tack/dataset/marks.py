"""What a dataset records about its place in a larger one."""

import copy
from typing import Any, ClassVar, Self

from tack.arrays.operands import Operand, element_of, flat
from tack.dataset.placement import check_on, moved
from tack.dataset.topology import Topology
from tack.lang.creation import array
from tack.lang.internal import Device, ScalarType, i64, u8
from tack.surface import public


@public("cells", "points")
class Marks:
    """An optional array for the cells, and one for the points. Host data is copied."""

    _type: ClassVar[ScalarType]

    def __init__(self, cells: Any = None, points: Any = None) -> None:
        self.cells, self.points = self._checked(cells), self._checked(points)
        self._names: dict[str, str] = {}  # Those of the arrays in the file that they came from.

    def _checked(self, values: Any) -> Operand | None:
        if not isinstance(values, Operand):
            return None if values is None else flat(array(values, self._type))
        if element_of(values) is not self._type:
            name = type(self).__name__
            raise TypeError(f"{name} holds {self._type!r}, not {element_of(values)!r}")
        return flat(values)

    def _check_fits(self, topology: Topology) -> None:
        for on, values in (("cells", self.cells), ("points", self.points)):
            if values is not None:
                role = f"{type(self).__name__}.{on}"
                check_on(topology.device, values, role)
                if values.size != topology.count(on):
                    raise ValueError(f"{role} needs {topology.count(on)} values, not {values.size}")

    def like(self, cells: Any = None, points: Any = None) -> Self:
        """Other arrays, to be written under the same names."""
        result = type(self)(cells, points)
        result._names = self._names
        return result

    def _on_device(self, device: Device) -> Self:
        result, parts = copy.copy(self), (self.cells, self.points)
        result.cells, result.points = (None if x is None else moved(x, device) for x in parts)
        return result


@public("DUPLICATECELL", "REFINEDCELL", "HIDDENCELL", "DUPLICATEPOINT", "HIDDENPOINT")
class Ghosts(Marks):
    """VTK's ghost bits, as u8 arrays for the `cells` and the `points`. Either may be None."""

    DUPLICATECELL, REFINEDCELL, HIDDENCELL = 1, 8, 32
    DUPLICATEPOINT, HIDDENPOINT = 1, 2

    _type = u8
    _has_layer: bool | None = None  # See `ghosts.has_layer`, which guesses if this is None.
    # The "points" or "cells" whose owners are not known, and "cut" if a cut has lost the points'.
    _lost: frozenset[str] = frozenset()


class GlobalIds(Marks):
    """The ids in the whole mesh, as i64 arrays for the `cells` and `points`. Either may be None."""

    _type = i64
