"""Where a path left a mesh.

A locator finds points a little outside a cell too, so a particle is past the boundary by the time
that it is missed. This takes it back.
"""

from typing import Any

from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.locator.parametric import epsilon
from tack.dataset.locator.sampler import sampler_of
from tack.dataset.shapes import POLYGON, SHAPES, TETRA, TRIANGLE, WEDGE
from tack.lang.constant import constant
from tack.lang.elements import vec3
from tack.lang.func import device_class, func
from tack.lang.internal import like, select
from tack.lang.roles import Id, Int, Num, Vec
from tack.math import clamp

_DIMENSIONS = constant([SHAPES[k].DIMENSION if k in SHAPES else 0 for k in range(max(SHAPES) + 1)])
_STRAIGHT = constant(1 / 16)  # For this share of a cell's size, a path counts as straight.
_ROUNDINGS = constant(4)


@device_class
class Boundary:
    def __init__(self, data: DataSet) -> None:
        self.geometry = sampler_of(data, Field(data.geometry.space, data.geometry.values))
        self.types = data.topology.types

    @func
    def crossing(self, p: Vec, cell: Id, pc: Vec, heading: Vec, most: Num) -> Any:
        """The point where a path through p came out of the cell, and how many times `heading`
        that lies behind p, up to `most`. If it is further back, a nearby point of the cell serves.
        """
        type = self.types[cell]
        dimension = _DIMENSIONS[type]
        spans = like(pc, vec3(0, 1, 2) < dimension)
        # On the slanted side of a cell, these coordinates add up to 1.
        is_slanted = type == TRIANGLE or type == POLYGON or type == WEDGE or type == TETRA
        slant = like(pc, vec3(is_slanted, is_slanted, type == TETRA))
        rates, size = self.rates(cell, pc, heading, dimension)

        excess, rate = slant.dot(pc) - 1.0, slant.dot(rates)
        for axis in range(dimension):
            beyond = max(-pc[axis], pc[axis] - 1.0)
            if beyond > excess:
                excess, rate = beyond, select(pc[axis] < 0.5, -rates[axis], rates[axis])
        back = excess / rate if excess > 0 and rate > 0 else like(excess, 0)
        back = min(back, min(most, _STRAIGHT * size / heading.norm()))

        nearest = clamp(pc - back * rates if back > 0 else pc, 0.0, 1.0)
        nearest = select(slant > 0, nearest / max(slant.dot(nearest), 1.0), nearest)
        end = self.geometry.value(cell, select(spans > 0, nearest, pc))
        # The locator is known to find p, but might miss a point that only rounding sets apart.
        is_apart = (end - p).norm() > _ROUNDINGS * epsilon(p.x) * p.norm()
        return end if is_apart else p, back

    @func
    def rates(self, cell: Id, pc: Vec, heading: Vec, dimension: Int) -> Any:
        """How the parametric coordinates change along `heading`, and the size of the cell."""
        geometry = self.geometry
        # A position is linear in each coordinate by itself, so these are the exact derivatives.
        here = geometry.value(cell, pc)
        a = geometry.value(cell, pc + vec3(1, 0, 0)) - here
        b = geometry.value(cell, pc + vec3(0, 1, 0)) - here
        c = geometry.value(cell, pc + vec3(0, 0, dimension == 3)) - here
        size = max(a.norm(), max(b.norm(), c.norm()))
        a, b, c, along = a / size, b / size, c / size, heading / size
        if dimension < 2:
            return like(pc, [a.dot(along), 0.0, 0.0]), size
        normal = a.cross(b)
        c = c if dimension == 3 else normal
        rates = [b.cross(c).dot(along), c.cross(a).dot(along), normal.dot(along)]
        return rates / normal.dot(c), size
