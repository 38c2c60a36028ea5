"""One step of a particle through a vector field."""

from typing import Any

from tack.lang.constant import constant
from tack.lang.func import device_class, func
from tack.lang.internal import ScalarType, isfinite, like, local_array, select
from tack.lang.roles import Flag, Id, Num, Vec

# A row for each stage after the first: its weights for those before. The last gives the step's end.
_TABLEAUS = {
    "euler": [[1.0]],
    "rk4": [[1 / 2], [0.0, 1 / 2], [0.0, 0.0, 1.0], [1 / 6, 1 / 3, 1 / 3, 1 / 6]],
    "rk45": [  # Cash and Karp's.
        [1 / 5],
        [3 / 40, 9 / 40],
        [3 / 10, -9 / 10, 6 / 5],
        [-11 / 54, 5 / 2, -70 / 27, 35 / 27],
        [1631 / 55296, 175 / 512, 575 / 13824, 44275 / 110592, 253 / 4096],
        [37 / 378, 0.0, 250 / 621, 125 / 594, 0.0, 512 / 1771],
    ],
}
_FOURTH_ORDER = [2825 / 27648, 0.0, 18575 / 48384, 13525 / 55296, 277 / 14336, 1 / 4]
_ERRORS = constant([a - b for a, b in zip(_TABLEAUS["rk45"][-1], _FOURTH_ORDER, strict=True)])

_ROWS = [row for rows in _TABLEAUS.values() for row in rows]
_MOST_STAGES = constant(6)
_WEIGHTS = constant([weight for row in _ROWS for weight in (*row, *[0.0] * 5)[:_MOST_STAGES]])
_EULER = constant(0)


def check_integrator(integrator: Any) -> None:
    if integrator not in tuple(_TABLEAUS):
        raise ValueError(f"integrator must be 'euler', 'rk4' or 'rk45', not {integrator!r}")


@device_class
class Steady:
    """A velocity in a mesh, which is the same at all times."""

    def __init__(self, search: Any, sampler: Any, *, uses_hints: bool) -> None:
        self.search, self.sampler, self.uses_hints = search, sampler, int(uses_hints)

    @func
    def at(self, p: Vec, time: Num, hint: Id) -> Any:
        """The cell at p or -1, the parametric coordinates, and the velocity."""
        cell, pc = self.search.find(p, hint if self.uses_hints else -1)
        velocity = like(p, 0)
        if cell >= 0:
            velocity = like(p, self.sampler.value(cell, pc))
        return cell, pc, velocity


@device_class
class Flow:
    """Steps through a `field` of velocities by time, or with `is_by_length` by arc length.

    A method is the number of its first row. That is a run-time value: the stages are one loop
    around one search, so every method shares one compiled kernel, and a small one.
    """

    def __init__(
        self, field: Any, integrator: str, real: ScalarType, *, is_by_length: bool
    ) -> None:
        check_integrator(integrator)
        names = list(_TABLEAUS)
        self.method = sum(len(_TABLEAUS[name]) for name in names[: names.index(integrator)])
        self.stages, self.is_adaptive = len(_TABLEAUS[integrator]), int(integrator == "rk45")
        self._stretch = max(sum(map(abs, row)) for row in _TABLEAUS[integrator])
        self.field, self.real, self.is_by_length = field, real, int(is_by_length)

    @func
    def velocity(self, p: Vec, time: Num, hint: Id) -> Any:
        """As the field's `at`, but a velocity that is not finite counts as no cell."""
        cell, pc, velocity = self.field.at(p, time, hint)
        return cell if isfinite(velocity.norm_sqr()) else -1, pc, velocity

    @func
    def rates(self, velocity: Vec, sign: Num) -> Any:
        """Those of the position, the time and the length, for a unit step."""
        speed = velocity.norm()
        pace = select(speed > 0, 1.0 / speed, 0.0) if self.is_by_length else 1.0
        x, y, z = velocity * (sign * pace)
        return [x, y, z, sign * pace, speed * pace]

    @func
    def step(
        self, start: Vec, time: Num, velocity: Vec, cell: Id, sign: Num, size: Num, is_plain: Flag
    ) -> Any:
        """The change in position, time and length; what `velocity` gives at the end; and the error
        over the distance. The cell is -1 if any stage is outside. A plain step is Euler's.
        """
        kept = local_array(self.real, 5 * _MOST_STAGES)
        method, stages = _EULER if is_plain else self.method, 1 if is_plain else self.stages
        mean, error, pc = like(start.x, [0, 0, 0, 0, 0]), like(start, 0), like(start, 0)
        for stage in range(stages):
            rates = self.rates(velocity, sign)
            for k in range(5):
                kept[5 * stage + k] = rates[k]
            mean = like(mean, 0)
            for earlier in range(stage + 1):
                weight = like(size, _WEIGHTS[(method + stage) * _MOST_STAGES + earlier])
                k = 5 * earlier
                mean += weight * [kept[k], kept[k + 1], kept[k + 2], kept[k + 3], kept[k + 4]]
            # The weights add to zero, so taking off the first rate changes only the rounding.
            error += like(size, _ERRORS[stage]) * (position_of(rates) - [kept[0], kept[1], kept[2]])
            change = mean * size
            cell, pc, velocity = self.velocity(start + position_of(change), time + change[3], cell)
            if cell < 0:
                break
        return mean * size, cell, pc, velocity, error.norm() / position_of(mean).norm()


@func
def position_of(state: Vec) -> Any:
    return [state[0], state[1], state[2]]
