"""Fields computed from others, one value at a time."""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand, dtype_of, element_of, width_of
from tack.dataset.authoring.field_types import check_width, numeric_field, real_of, without_rows
from tack.dataset.authoring.vectors import length
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.spaces import Space, Values
from tack.lang.elements import vec, vec3
from tack.lang.internal import i64, is_scalar, like
from tack.lang.kernel import kernel
from tack.lang.roles import Id, In, Int, Out


def magnitude(data: DataSet, field: Any) -> Field:
    """The Euclidean length of each value, over all its components."""
    found = numeric_field(data, field, "magnitude")
    out = new_array(found.space.size, real_of(data, found.values), data.device)
    _magnitude(found.values, out)
    return Field(_product_space(found, found), out, found.unit)


def dot(data: DataSet, a: Any, b: Any) -> Field:
    """The sum of the products of two fields' components. Integers give floats."""
    first, second = _alike(data, (a, b), "dot")
    if element_of(first.values) is not element_of(second.values):
        kinds = f"{element_of(first.values)!r} and {element_of(second.values)!r}"
        raise TypeError(f"dot needs values of one shape, not {kinds}")
    out = new_array(first.space.size, real_of(data, first.values), data.device)
    _dot(first.values, second.values, out)
    return Field(_product_space(first, second), out)


def cross(data: DataSet, a: Any, b: Any) -> Field:
    """The cross product of two fields of 3-vectors. Integers give floats."""
    first, second = _alike(data, (a, b), "cross")
    for field in (first, second):
        check_width(field.values, 3, "cross")
    out = new_array(first.space.size, vec3(real_of(data, first.values)), data.device)
    _cross(without_rows(first.values, data.device), without_rows(second.values, data.device), out)
    return Field(_product_space(first, second), out)


def composite(data: DataSet, *fields: Any) -> Field:
    """One field of vectors, with the components of the given fields in turn."""
    if not fields:
        raise ValueError("composite needs at least one field")
    found = _alike(data, fields, "composite")
    if len({_is_oriented(field.space) for field in found}) > 1:
        raise ValueError("composite cannot mix oriented values with others")
    space, scalar = found[0].space, dtype_of(found[0].values)
    widths = [width_of(field.values) or 1 for field in found]
    out = new_array(space.size, vec(sum(widths), scalar), data.device)
    scalars = out._as_scalars()
    for k, field in enumerate(found):
        values: Operand = without_rows(field.values, data.device)
        _interleave(values, widths[k], sum(widths[:k]), sum(widths), scalars)
    is_one_unit = all(field.unit == found[0].unit for field in found)
    return Field(space, out, found[0].unit if is_one_unit else None)


def _alike(data: DataSet, fields: tuple[Any, ...], role: str) -> list[Field]:
    first, *others = found = [numeric_field(data, field, role) for field in fields]
    for other in others:
        if other.space.on != first.space.on:
            raise ValueError(
                f"{role} needs fields in one space, not on the {first.space.on} and on the "
                f"{other.space.on}: move one with project"
            )
        if dtype_of(other.values) is not dtype_of(first.values):
            kinds = f"{dtype_of(first.values)!r} and {dtype_of(other.values)!r}"
            raise TypeError(f"{role} needs fields of one dtype, not {kinds}")
    return found


def _is_oriented(space: Space) -> bool:
    return isinstance(space, Values) and space.oriented


def _product_space(a: Field, b: Field) -> Space:
    """Two changes of sign cancel."""
    if not (_is_oriented(a.space) or _is_oriented(b.space)):
        return a.space
    return Values(a.space.topology, a.space.on, _is_oriented(a.space) != _is_oriented(b.space))


@kernel
def _magnitude(values: In, out: Out) -> None:
    for k in range(out.size):
        value = like(out[0], values[k])
        out[k] = abs(value) if is_scalar(value) else length(value)


@kernel
def _dot(a: In, b: In, out: Out) -> None:
    for k in range(out.size):
        products = like(out[0], a[k]) * like(out[0], b[k])
        out[k] = products if is_scalar(products) else products.sum()


@kernel
def _cross(a: In, b: In, out: Out) -> None:
    for k in range(out.size):
        out[k] = like(out[0], a[k]).cross(like(out[0], b[k]))


@kernel
def _interleave(values: In, width: Int, first: Id, stride: Int, scalars: Out) -> None:
    for k in range(values.size):
        value = values[k]
        for i in range(width):
            scalars[i64(k) * stride + first + i] = value if is_scalar(value) else value[i]
