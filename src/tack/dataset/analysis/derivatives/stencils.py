"""Derivatives on a grid of samples, as weighted sums along each of its axes.

The host works out the weights for every index of an axis, so a kernel need not know about the
ends of the axis, its spacing or the order of the differences.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tack.dataset.analysis.derivatives.field_access import Gradients, Samples, component, mixed
from tack.lang.creation import array
from tack.lang.elements import mat3
from tack.lang.func import device_class, func
from tack.lang.internal import Device, HostArray, ScalarType, select
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, Obj, Out, Val, Vec, compiled_in


class Weights(NamedTuple):
    """Row i of `table` weights a run of the samples, which starts `back` before sample i if the
    ends of the axis allow that.
    """

    table: HostArray
    back: int

    def starts(self, samples: int) -> HostArray:
        count, width = self.table.shape
        starts: HostArray = np.minimum(np.maximum(np.arange(count) - self.back, 0), samples - width)
        return starts


class Axis(NamedTuple):
    """The weights for the value, and its first and second derivatives, along one axis."""

    samples: int
    value: Weights
    slope: Weights
    bend: Weights | None = None


def unchanged(count: int) -> Weights:
    return Weights(np.ones((count, 1)), 0)


_ABSENT = Axis(1, unchanged(1), unchanged(1), unchanged(1))


@device_class
class _Stencil:
    """`Weights` in a kernel. `p` has the three indices of a result."""

    AXIS = WIDTH = BACK = compiled_in(0)

    def __init__(
        self, weights: Weights, axis: int, counts: Sequence[int], real: ScalarType, device: Device
    ) -> None:
        self.AXIS, self.WIDTH, self.BACK = axis, weights.table.shape[1], weights.back
        self.last, self.stride = counts[axis] - self.WIDTH, math.prod(counts[:axis])
        if self.WIDTH > 1:
            self.weights = array(weights.table.T, real, device=device)

    @func
    def offset(self, p: Vec, k: Id) -> Any:
        index = min(max(p[self.AXIS] - self.BACK, 0), self.last) + k
        return index * self.stride if self.AXIS else index

    @func
    def weighted(self, p: Vec, k: Id, value: Val) -> Any:
        if self.WIDTH == 1:
            return value
        weight = self.weights[k, p[self.AXIS]]
        return select(weight == 0, 0.0, weight * value)  # An unused sample may be a NaN.


@func
def _differenced(u: Obj, p: Vec, inner: Obj, middle: Obj, outer: Obj) -> Any:
    """`inner` must be a derivative. Its weights add to zero, so one of its samples can be taken
    off the others, which saves their digits.
    """
    total, own = u.zero(), inner.WIDTH // 2
    for k in range(outer.WIDTH):
        for j in range(middle.WIDTH):
            line, slope = outer.offset(p, k) + middle.offset(p, j), u.zero()
            base = u.at(line + inner.offset(p, own))
            for other in range(inner.WIDTH - 1):
                i = other + (other >= own)
                slope += inner.weighted(p, i, u.at(line + inner.offset(p, i)) - base)
            total += outer.weighted(p, k, middle.weighted(p, j, slope))
    return total


@device_class
class Lattice:
    """The places of the results, for up to three axes. Samples and results run x fastest."""

    __tack_iterate__ = ("nx", "ny", "nz")

    def __init__(self, axes: Sequence[Axis], real: ScalarType, device: Device) -> None:
        axes = [*axes, _ABSENT, _ABSENT, _ABSENT][:3]
        counts = [axis.samples for axis in axes]

        def stencils(each: list[Weights | None]) -> tuple[Any, ...]:
            return tuple(_Stencil(x, k, counts, real, device) for k, x in enumerate(each) if x)

        self.nx, self.ny, self.nz = (len(axis.value.table) for axis in axes)
        self.values = stencils([axis.value for axis in axes])
        self.slopes = stencils([axis.slope for axis in axes])
        self.bends = stencils([axis.bend for axis in axes])

    @func
    def id(self, p: Vec) -> Any:
        return p.x + self.nx * (p.y + self.ny * p.z)

    @func
    def first(self, u: Obj, p: Vec) -> Any:
        """The derivative along each axis."""
        x, y, z = self.values
        dx, dy, dz = self.slopes
        r = _differenced(u, p, dx, y, z)
        return r, _differenced(u, p, dy, x, z), _differenced(u, p, dz, x, y)

    @func
    def second(self, u: Obj, p: Vec) -> Any:
        """The second derivatives along the axes r, s and t: rr, ss, tt, rs, st and tr."""
        x, y, z = self.values
        dx, dy, dz = self.slopes
        return (
            _differenced(u, p, self.bends[0], y, z),
            _differenced(u, p, self.bends[1], x, z),
            _differenced(u, p, self.bends[2], x, y),
            _differenced(u, p, dx, dy, z),
            _differenced(u, p, dy, dz, x),
            _differenced(u, p, dz, dx, y),
        )


@device_class
class StraightAxes:
    """Row a of `inverse` is the spatial gradient of the coordinate along axis a."""

    IS_CURVED = False

    def __init__(self, inverse: HostArray, real: ScalarType, device: Device) -> None:
        rows = np.zeros((1, 3, 3))
        rows[0, : len(inverse)] = inverse
        self.rows: Any = array(rows, mat3(real), device=device)

    @func
    def inverse(self, lattice: Obj, p: Vec) -> Any:
        """Whether the grid is regular there, and those rows."""
        return True, self.rows[0]


def differentiate(lattice: Lattice, axes: Any, u: Samples, out: Array, derivative: int = 1) -> None:
    """`axes` says how the lattice lies in space, as `StraightAxes` does."""
    if derivative == 1:
        _gradients(lattice, axes, u, Gradients(out))
    else:
        _hessians(lattice, axes, u, out._as_scalars())


@kernel
def _gradients(lattice: Obj, axes: Obj, u: Obj, out: Obj) -> None:
    for p in lattice:
        is_regular, inverse = axes.inverse(lattice, p)
        r, s, t = lattice.first(u, p)
        dx, dy, dz = mixed(inverse, r, s, t)
        dx, dy = select(is_regular, dx, 0.0), select(is_regular, dy, 0.0)
        out.put(lattice.id(p), dx, dy, select(is_regular, dz, 0.0))


@kernel
def _hessians(lattice: Obj, axes: Obj, u: Obj, out: Out) -> None:
    for p in lattice:
        is_regular, inverse = axes.inverse(lattice, p)
        rr, ss, tt, rs, st, tr = lattice.second(u, p)
        if axes.IS_CURVED:  # Even a linear field bends along an axis that does.
            r, s, t = lattice.first(u, p)
            xrr, xss, xtt, xrs, xst, xtr = lattice.second(axes.positions, p)
            a, b, c = mixed(inverse @ mat3(xrr, xss, xtt).transpose(), r, s, t)
            d, e, f = mixed(inverse @ mat3(xrs, xst, xtr).transpose(), r, s, t)
            rr, ss, tt, rs, st, tr = rr - a, ss - b, tt - c, rs - d, st - e, tr - f
        for i in range(u.WIDTH):
            along = mat3(
                [component(rr, i), component(rs, i), component(tr, i)],
                [component(rs, i), component(ss, i), component(st, i)],
                [component(tr, i), component(st, i), component(tt, i)],
            )
            hessian = select(is_regular, inverse.transpose() @ along @ inverse, 0.0)
            for j in range(3):
                for k in range(3):  # Rounding must not spoil the symmetry.
                    entry = hessian[min(j, k), max(j, k)]
                    out[9 * (lattice.id(p) * u.WIDTH + i) + 3 * j + k] = entry
