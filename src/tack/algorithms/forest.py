"""Disjoint sets that many iterations join at once. Each set's root is its lowest member.

A parent is always lower than its child, so the roots do not depend on the order of the joins.
"""

from typing import Any

from tack.algorithms.allocation import id_type_for, new_array
from tack.arrays.base import ImplicitArray
from tack.arrays.generated import CountingArray
from tack.arrays.operands import materialize
from tack.lang.func import func
from tack.lang.internal import Device, atomic_min, like, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, InOut, Out


def singletons(count: int, device: Device) -> Array:
    """The parents of `count` members that are not yet joined."""
    with device:
        return materialize(CountingArray(count, dtype=id_type_for(count)))


def roots_of(parents: Array) -> Array:
    roots = new_array(parents.size, parents.dtype, parents.device)
    _find_roots(parents, roots)
    return roots


class AreRoots(ImplicitArray):
    """1 for each member that is its own parent, and 0 for the others."""

    def __init__(self, parents: Array) -> None:
        super().__init__(parents.size, u8, parents.device)
        self.parents = parents

    @func
    def _value(self, k: Id) -> Any:
        return u8(self.parents[k] == k)


@func
def _root(parents: InOut, member: Id) -> Any:
    """Halves the path on the way. A stale read only makes the way longer."""
    node = like(parents[0], member)
    parent = parents[node]
    while parent != node:
        grandparent = parents[parent]
        if grandparent != parent:
            parents[node] = grandparent
        node, parent = parent, grandparent
    return node


@func
def join(parents: InOut, first: Id, second: Id) -> None:
    a, b = _root(parents, first), _root(parents, second)
    while a != b:
        high, low = max(a, b), min(a, b)
        former = atomic_min(parents, high, low)
        # If another iteration gave it a parent meanwhile, that one is still to be joined.
        a, b = low if former == high else former, low


@kernel
def _find_roots(parents: InOut, roots: Out) -> None:
    for k in range(roots.size):
        roots[k] = _root(parents, k)
