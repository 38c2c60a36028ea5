"""Implicit functions: device classes whose `value(p)` is negative inside a region."""

import copy
import math
from inspect import getattr_static
from typing import Any, Self

import numpy as np

from tack.arrays.parameters import as_positive, as_real
from tack.lang.creation import array
from tack.lang.elements import vec, vec3
from tack.lang.func import Func, device_class, func
from tack.lang.internal import DEVICE_CLASS_MARK, Device, ScalarType, f32, select
from tack.lang.roles import Pack, Vec
from tack.surface import public

Triple = tuple[float, ...]


@public("value")
@device_class
class _Function:
    """Parameters are numbers on the object, so that new ones compile nothing."""

    _points: tuple[str, ...] = ()  # The attributes that are positions.

    def _placed(self, origin: Triple, dtype: ScalarType, device: Device) -> Self:
        moved = copy.copy(self)
        for name in self._points:
            setattr(moved, name, tuple(np.subtract(getattr(self, name), origin).tolist()))
        return moved

    def __repr__(self) -> str:
        parameters = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({parameters})"


def placed(function: Any, origin: Triple, dtype: ScalarType, device: Device) -> Any:
    """The function for kernels on `device`, whose positions are `dtype` and relative to `origin`.

    Ours move by subtraction on the host, so a distant origin costs them no digits.
    """
    _check_function(function)
    if type(function).__module__ == __name__:  # A subclass may have positions of its own.
        return function._placed(origin, dtype, device)
    return _InWorld(function, origin) if any(origin) else function


@device_class
class _InWorld:
    def __init__(self, function: Any, origin: Triple) -> None:
        self.function, self.origin = function, tuple(map(float, origin))

    @func
    def value(self, p: Vec) -> Any:
        return self.function.value(p + _vector(self.origin))


@func
def _vector(triple: Pack) -> Any:
    return vec3(triple[0], triple[1], triple[2])


@func
def _height(p: Vec, origin: Vec, normal: Vec) -> Any:
    """Dividing last keeps the exact zeros that a normal such as (1, 1, 0) gives on a grid."""
    return (p - origin).dot(normal) / normal.norm()


class Plane(_Function):
    """The signed distance from a plane, positive on the side that `normal` points to."""

    _points = ("origin",)

    def __init__(self, origin: Any, normal: Any) -> None:
        self.origin, self.normal = _triple(origin, "origin"), _direction(normal, "normal")

    @func
    def value(self, p: Vec) -> Any:
        """In kernel code, the function at the position `p`. It is negative inside."""
        return _height(p, _vector(self.origin), _vector(self.normal))


class Planes(_Function):
    """The largest signed distance from several planes: negative in the convex region behind all.

    The planes are stored on the default device, and the filters move them to the dataset's.
    """

    def __init__(self, origins: Any, normals: Any) -> None:
        self._origins = [_triple(each, "each origin") for each in origins]
        self._normals = [_direction(each, "each normal") for each in normals]
        if not 0 < len(self._origins) == len(self._normals):
            raise ValueError(
                "Planes needs one normal for each origin, and at least one of each, "
                f"not {len(self._origins)} origins and {len(self._normals)} normals"
            )
        self._store((0.0, 0.0, 0.0), f32, None)

    def _store(self, origin: Triple, dtype: ScalarType, device: Device | None) -> None:
        self.origins = array(np.subtract(self._origins, origin), vec(3, dtype), device=device)
        self.normals = array(np.array(self._normals), vec(3, dtype), device=device)

    def _placed(self, origin: Triple, dtype: ScalarType, device: Device) -> Self:
        moved = copy.copy(self)
        moved._store(origin, dtype, device)
        return moved

    def __repr__(self) -> str:
        return f"Planes(origins={self._origins}, normals={self._normals})"

    @func
    def value(self, p: Vec) -> Any:
        """In kernel code, the function at the position `p`. It is negative inside."""
        highest = _height(p, self.origins[0], self.normals[0])
        for k in range(1, len(self.origins)):
            highest = max(highest, _height(p, self.origins[k], self.normals[k]))
        return highest


class Box(_Function):
    """The signed distance from the surface of a box whose sides follow the axes."""

    _points = ("lower", "upper")

    def __init__(self, lower: Any, upper: Any) -> None:
        self.lower, self.upper = _triple(lower, "lower"), _triple(upper, "upper")
        if not all(low < high for low, high in zip(self.lower, self.upper, strict=True)):
            raise ValueError(
                f"the box is empty: lower {self.lower} must be below upper {self.upper} "
                "on every axis"
            )

    @func
    def value(self, p: Vec) -> Any:
        """In kernel code, the function at the position `p`. It is negative inside."""
        beyond = max(_vector(self.lower) - p, p - _vector(self.upper))
        outside = select(beyond > 0, beyond, 0.0)
        return outside.norm() + min(beyond.max(), 0.0)


class Sphere(_Function):
    """The squared distance from `center`, less the squared radius."""

    _points = ("center",)

    def __init__(self, center: Any, radius: float) -> None:
        self.center, self.radius = _triple(center, "center"), as_positive(radius, "radius")

    @func
    def value(self, p: Vec) -> Any:
        """In kernel code, the function at the position `p`. It is negative inside."""
        return (p - _vector(self.center)).norm_sqr() - self.radius * self.radius


class Cylinder(_Function):
    """The squared distance from the line through `center` along `axis`, less the squared radius."""

    _points = ("center",)

    def __init__(self, center: Any, axis: Any, radius: float) -> None:
        self.center, self.axis = _triple(center, "center"), _direction(axis, "axis")
        self.radius = as_positive(radius, "radius")

    @func
    def value(self, p: Vec) -> Any:
        """In kernel code, the function at the position `p`. It is negative inside."""
        axis = _vector(self.axis)
        # Unlike a difference of squares, the cross product stays accurate far along the axis.
        across = (p - _vector(self.center)).cross(axis)
        return across.norm_sqr() / axis.norm_sqr() - self.radius * self.radius


class _Combination(_Function):
    """A tree of pairs. Halving keeps it shallow, however many functions there are."""

    first: Any
    last: Any

    def __init__(self, *functions: Any) -> None:
        if len(functions) < 2:
            raise ValueError(
                f"{type(self).__name__} takes two or more functions, not {len(functions)}"
            )
        for function in functions:
            _check_function(function)
        halves = functions[: len(functions) // 2], functions[len(functions) // 2 :]
        self.first, self.last = (type(self)(*half) if half[1:] else half[0] for half in halves)

    def _placed(self, origin: Triple, dtype: ScalarType, device: Device) -> Self:
        return type(self)(*(placed(f, origin, dtype, device) for f in (self.first, self.last)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.first!r}, {self.last!r})"


class Union(_Combination):
    """`Union(f, g, ...)` is inside any of the functions: the least of their values."""

    @func
    def value(self, p: Vec) -> Any:
        """In kernel code, the function at the position `p`. It is negative inside."""
        return min(self.first.value(p), self.last.value(p))


class Intersection(_Combination):
    """`Intersection(f, g, ...)` is inside all of the functions: the greatest of their values."""

    @func
    def value(self, p: Vec) -> Any:
        """In kernel code, the function at the position `p`. It is negative inside."""
        return max(self.first.value(p), self.last.value(p))


class Difference(_Combination):
    """`Difference(f, g, ...)` is inside the first and outside the rest: `max(f, -g, ...)`."""

    def __init__(self, *functions: Any) -> None:
        super().__init__(*([functions[0], Union(*functions[1:])] if functions[2:] else functions))

    @func
    def value(self, p: Vec) -> Any:
        """In kernel code, the function at the position `p`. It is negative inside."""
        return max(self.first.value(p), -self.last.value(p))


def bounding_planes(function: Any, level: float) -> list[Plane]:
    """Planes that are all below `level` just where the function is, or else an empty list."""
    kind = type(function)  # A subclass may have other values.
    if kind is Plane:
        return [function]
    if kind is Planes:
        return list(map(Plane, function._origins, function._normals))
    if kind is Box and level <= 0:  # Further out, its edges are round.
        sides = (function.lower, -1), (function.upper, 1)
        return [Plane(corner, sign * axis) for axis in np.identity(3) for corner, sign in sides]
    if kind is Intersection:
        first, last = (bounding_planes(each, level) for each in (function.first, function.last))
        return first + last if first and last else []
    return []


def is_function(candidate: Any) -> bool:
    is_device_object = getattr(type(candidate), DEVICE_CLASS_MARK, False)
    return is_device_object and isinstance(getattr_static(candidate, "value", None), Func)


def _check_function(candidate: Any) -> None:
    if not is_function(candidate):
        raise TypeError(
            "an implicit function is an object of a @tack.device_class with a @tack.func "
            f"`value(self, p)`, such as Plane or Sphere, not {candidate!r}"
        )


def _triple(values: Any, role: str) -> Triple:
    if np.shape(values) != (3,):
        raise ValueError(f"{role} must be three numbers, not {values!r}")
    triple = tuple(as_real(each, f"a component of {role}") for each in np.asarray(values).tolist())
    if not all(map(math.isfinite, triple)):
        raise ValueError(f"{role} must be finite, not {triple}")
    return triple


def _direction(values: Any, role: str) -> Triple:
    """Scaled by a power of two, which is exact, so that its square fits an f32."""
    triple = _triple(values, role)
    if not any(triple):
        raise ValueError(f"{role} must not be zero")
    _, exponent = math.frexp(max(map(abs, triple)))
    return tuple(math.ldexp(each, 1 - exponent) for each in triple)
