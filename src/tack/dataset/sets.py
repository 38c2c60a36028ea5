"""Named selections of a mesh's points, cells, faces or edges."""

from collections import UserDict
from typing import Any, Self

import numpy as np

from tack.algorithms.allocation import id_type_for
from tack.algorithms.compaction import flagged
from tack.algorithms.moves import flags_at
from tack.arrays.operands import Operand, element_of
from tack.dataset.connectivity.validation import host_integers
from tack.dataset.placement import check_on, stored
from tack.dataset.spaces import topology_of
from tack.dataset.topology import Topology
from tack.lang.creation import array
from tack.lang.host_data import unmasked
from tack.lang.internal import ScalarType, u8
from tack.lang.ndarray import Array
from tack.surface import public


@public("on", "ids", "flags", "from_flags")
class Set:
    """Some of the "points", "cells", "faces" or "edges" of a dataset or a topology.

    `ids` may be host data or a Tack array, in any order and with repeats. The attribute `ids` is
    a Tack array, sorted and unique.
    """

    topology: Topology
    on: str
    ids: Array

    def __init__(self, data: Any, on: str, ids: Any) -> None:
        topology = topology_of(data)
        self.topology, self.on = topology, on
        count = topology.count(on)
        if isinstance(ids, Operand):
            _check_scalars(ids, topology, "ids", needs_integers=True)
        else:
            ids = host_integers(list(ids) if isinstance(ids, (set, frozenset)) else ids, "ids")
        for extreme in (ids.min(), ids.max()) if ids.size else ():
            if not 0 <= extreme < count:
                raise ValueError(f"the id {int(extreme)} is outside the {count} {on}")
        type = id_type_for(count, at_least=topology.id_dtype)
        if isinstance(ids, Operand):
            self.ids = flagged(flags_at(ids, count, topology.device), type)
        else:
            self.ids = array(np.unique(ids), type, device=topology.device)

    @classmethod
    def from_flags(cls, data: Any, on: str, flags: Any) -> Self:
        """The entities whose flag is not zero. `flags` is host data or a Tack array."""
        topology = topology_of(data)
        if not isinstance(flags, Operand):
            flags = array(unmasked(flags) != 0, u8, device=topology.device)
        _check_scalars(flags, topology, "flags", needs_integers=False)
        if flags.size != (count := topology.count(on)):
            raise ValueError(f"{count} {on} need as many flags, not {flags.size}")
        ids = flagged(stored(flags, topology.device), topology.id_dtype)
        return cls._of_sorted(topology, on, ids)

    @classmethod
    def _of_sorted(cls, topology: Topology, on: str, ids: Array) -> Self:
        result = object.__new__(cls)
        result.topology, result.on, result.ids = topology, on, ids
        return result

    def flags(self) -> Array:
        """A new u8 array, with 1 for each member and 0 for the other entities."""
        return flags_at(self.ids, self.topology.count(self.on), self.topology.device)

    def __len__(self) -> int:
        return self.ids.size

    def __repr__(self) -> str:
        return f"<Set: {len(self):,} {self.on}>"


def _check_scalars(values: Operand, topology: Topology, name: str, *, needs_integers: bool) -> None:
    element = element_of(values)
    if not isinstance(element, ScalarType) or (needs_integers and element.is_float):
        wanted = "integers" if needs_integers else "scalars"
        raise TypeError(f"{name} must hold {wanted}, not {element!r}")
    check_on(topology.device, values, f"the {name}")


class Sets(UserDict[str, Set]):
    """A dataset's sets, by name."""

    def __init__(self, topology: Topology) -> None:
        self.data, self._topology = {}, topology

    def __setitem__(self, name: str, members: Set) -> None:
        if not isinstance(name, str) or not isinstance(members, Set):
            raise TypeError(f"sets maps a name to a Set, not {name!r} to {members!r}")
        if members.topology is not self._topology:
            raise ValueError(f"the set {name!r} belongs to another topology than the dataset's")
        super().__setitem__(name, members)

    def __missing__(self, name: str) -> Set:
        raise KeyError(f"there is no set {name!r}: the sets are {list(self)}")
