"""Spaces: where a field's values are, and what it is between them."""

from typing import Any, Self

from tack.arrays.generated import CountingArray
from tack.arrays.operands import Operand
from tack.arrays.parameters import as_count
from tack.dataset.topology import Topology
from tack.dataset.views.field_views import CellView, CornerView, PointView, ValuesView
from tack.lang.internal import ScalarType
from tack.surface import public

_VIEWS = {"points": PointView, "corners": CornerView, "cells": CellView}


def topology_of(data: Any) -> Topology:
    topology = getattr(data, "topology", data)
    if not isinstance(topology, Topology):
        raise TypeError(f"expected a DataSet or a topology, not {type(data).__name__}")
    return topology


@public("topology", "on", "size", "interpolated")
class Space:
    """The base of `H1`, `Constant`, `L2` and `Values`. Equal arguments give the same object.

    A field has `size` values, which are `on` the "points", "cells", "corners", "faces" or
    "edges" of `topology`. `interpolated` says whether it has values between them too.
    """

    interpolated = True

    topology: Topology
    on: str
    size: int
    _arguments: tuple[Any, ...]

    @classmethod
    def _of(cls, data: Any, on: str, *arguments: Any) -> Self:
        topology = topology_of(data)
        known: Self | None = topology._spaces.get((cls, arguments))
        if known is not None:
            return known
        space = object.__new__(cls)
        space.topology, space.on, space._arguments = topology, on, arguments
        space.size = topology.connectivity.size if on == "corners" else topology.count(on)
        first: Self = topology._spaces.setdefault((cls, arguments), space)
        return first

    def like(self, topology: Topology) -> Self:
        """The same kind of space on another topology."""
        return self._of(topology, self.on, *self._arguments)

    def view(self, domain: Any, on: str, values: Operand, real: ScalarType) -> ValuesView:
        """What a kernel gets for these values beside `domain`, a view of the entities `on`."""
        if self.on == "points" or (self.on in _VIEWS and on == "cells"):
            return _VIEWS[self.on](domain, values, real)
        if self.on == "corners" and on == "faces":
            return CornerView(domain, values, real)
        return ValuesView(domain, values, is_on_domain=self.on == on)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.size:,} values on {self.on}>"


def _checked_order(space: str, order: Any, lowest: int) -> int:
    count = as_count(order, "the order")
    if count < lowest:
        raise ValueError(f"{space} has no order {count}: for one value per cell use Constant")
    if count > 1:
        raise NotImplementedError(f"{space} of order {count} is not supported: the highest is 1")
    return count


@public("order")
class H1(Space):
    """A value at each point, interpolated by each cell's shape: VTK's point data."""

    def __new__(cls, data: Any, order: int = 1) -> Self:
        return cls._of(data, "points", _checked_order("H1", order, 1))

    @property
    def order(self) -> int:
        """The degree of the interpolation."""
        return int(self._arguments[0])


@public("order")
class Constant(Space):
    """One value throughout each cell: VTK's cell data."""

    order = 0

    def __new__(cls, data: Any) -> Self:
        return cls._of(data, "cells")


@public("order", "offsets")
class L2(Space):
    """A value at each corner of each cell, so a field may jump across faces. Order 0 has one."""

    def __new__(cls, data: Any, order: int = 1) -> Self:
        order = _checked_order("L2", order, 0)
        return cls._of(data, "corners" if order else "cells", order)

    @property
    def order(self) -> int:
        """The degree of the interpolation."""
        return int(self._arguments[0])

    @property
    def offsets(self) -> Operand:
        """Where each cell's values start, and then their number."""
        if self.order:
            return self.topology.offsets
        return CountingArray(self.size + 1, dtype=self.topology.id_dtype)


@public("oriented")
class Values(Space):
    """A value on each of the "points", "cells", "faces" or "edges", and none between them.

    Algorithms treat those on points as `H1` and those on cells as `Constant`. `oriented` values
    change sign when their face or edge is turned round.
    """

    interpolated = False

    def __new__(cls, data: Any, on: str, oriented: bool = False) -> Self:
        topology_of(data).count(on)
        if oriented and on in ("points", "cells"):
            raise ValueError(f"{on} have no orientation: only faces and edges do")
        return cls._of(data, on, on, bool(oriented))

    @property
    def oriented(self) -> bool:
        """Whether a value changes sign when its entity is turned round."""
        return bool(self._arguments[1])


def check_space(space: Any, topology: Topology) -> None:
    if not isinstance(space, Space):
        raise TypeError(f"space must be a space such as H1(data), not {space!r}")
    if space.topology is not topology:
        raise ValueError("the space belongs to another topology than the dataset's")
