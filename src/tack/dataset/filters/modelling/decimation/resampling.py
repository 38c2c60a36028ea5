"""The values at a point that has moved: those of the input's surface, close to where it is now."""

import math
from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand, element_of
from tack.dataset.filters.modelling.point_fans import Fans
from tack.lang.constant import constant
from tack.lang.elements import vec3
from tack.lang.func import func
from tack.lang.internal import i32, intrinsics, like, select
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, Obj, Out, Vec

_MOST_STEPS = constant(64)


class Footprints:
    """For each of the `places`, three `corners` of the input with their `weights`.

    `nearest` is the corner of most weight. The search walks over the input from `sources`, and
    so does not cross to another sheet that passes close by.
    """

    def __init__(self, fans: Fans, positions: Array, places: Array, sources: Array) -> None:
        count, device = places.size, places.device
        self.corners = new_array(count, vec3(i32), device)
        self.weights = new_array(count, places.dtype, device)
        self.nearest = new_array(count, i32, device)
        _walk(fans, positions, places, sources, self.corners, self.weights, self.nearest)

    def blend(self, values: Operand) -> Array:
        result = new_array(self.nearest.size, element_of(values), self.nearest.device)
        _blend(values, self.corners, self.weights, self.nearest, result)
        return result


@func
def _along(side: Vec, offset: Vec) -> Any:
    return min(max(offset.dot(side) / side.norm_sqr(), 0.0), 1.0)


@func
def _closest(u: Vec, v: Vec, offset: Vec) -> Any:
    """In the triangle 0, u, v, the weights of u and v closest to `offset`."""
    normal = u.cross(v)
    normal = normal / abs(normal).max()  # The square of a small area would underflow.
    area = u.cross(v).dot(normal)
    s, t = offset.cross(v).dot(normal) / area, u.cross(offset).dot(normal) / area
    if s >= 0 and t >= 0 and s + t <= 1:
        return s, t
    s, t, r = _along(u, offset), _along(v, offset), _along(v - u, offset - u)
    to_u, to_v = (s * u - offset).norm_sqr(), (t * v - offset).norm_sqr()
    if (u + r * (v - u) - offset).norm_sqr() < min(to_u, to_v):
        return 1 - r, r
    return (s if to_u <= to_v else 0.0), (0.0 if to_u <= to_v else t)


@kernel
def _walk(
    fans: Obj, positions: In, places: In, sources: In, corners: Out, weights: Out, nearest: Out
) -> None:
    for n in range(places.size):
        place, hub = places[n], sources[n]
        best, shares, least = vec3(hub, hub, hub), like(place, [1, 0, 0]), like(place.x, math.inf)
        last = hub
        for _ in range(_MOST_STEPS if intrinsics.any(place != positions[hub]) else 0):
            own, before = positions[hub], least
            for k in range(fans.starts[hub], fans.stops[hub]):
                a, b = fans.corners[k].xy
                u, v = positions[a] - own, positions[b] - own
                s, t = _closest(u, v, place - own)
                distance = (s * u + t * v - (place - own)).norm_sqr()
                if distance < least:
                    best, shares, least = vec3(hub, a, b), vec3(1 - s - t, s, t), distance
            # Only a place on the rim of the fan can have a closer one beyond it.
            if shares.x > 1e-6 or not least < before:
                break
            takes_second = best.y == last or (best.z != last and shares.z > shares.y)
            last, hub = hub, (best.z if takes_second else best.y)
        corners[n], weights[n] = best, shares
        nearest[n] = (
            best.x if shares.x == shares.max() else best.y if shares.y > shares.z else best.z
        )


@kernel
def _blend(values: In, corners: In, weights: In, nearest: In, out: Out) -> None:
    for n in range(out.size):
        base = values[nearest[n]]
        total = base
        for j in range(3):
            weight = like(base, weights[n][j])
            # A corner with no weight, and a constant field, leave the value exact.
            value = values[corners[n][j]]
            total += select((weight > 0) & (value != base), weight * (value - base), 0.0)
        out[n] = total
