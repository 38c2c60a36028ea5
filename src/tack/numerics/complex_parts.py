"""`a.real` and `a.imag`, which are views."""

from tack.lang.creation import zeros
from tack.lang.ndarray import Array, SoaArray
from tack.numerics.operands import scalars_of
from tack.runtime.geometry import Geometry


def part_of(values: Array, name: str) -> Array:
    """`name` is "real" or "imag"."""
    type, sides = values._spec.element, values._spec.element_shape
    if not type.is_complex:
        if name == "real":
            return values
        return zeros((), values.dtype, device=values._device)._broadcast(values._shape)
    if values._spec.is_soa:
        return SoaArray([part_of(each, name) for each in values._parts()], sides)
    if sides:
        return part_of(scalars_of(values), name)._regrouped(sides)
    whole = values._window().geometry
    strides = tuple([2 * stride for stride in whole.strides])
    place = Geometry(whole.shape, strides, 2 * whole.offset + (name == "imag"))
    return values._view(place, type.part)
