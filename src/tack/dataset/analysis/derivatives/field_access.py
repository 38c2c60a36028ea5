"""How kernels read a field of any width, and store its derivatives."""

from typing import Any

from tack.arrays.operands import Operand, width_of
from tack.lang.func import device_class, func
from tack.lang.internal import ScalarType, i64, is_scalar, like
from tack.lang.ndarray import Array
from tack.lang.roles import Flag, Id, Mat, Val, compiled_in


@device_class
class Samples:
    """Scalars or vectors, as floats of the type `real`."""

    WIDTH = compiled_in(1)

    def __init__(self, values: Operand, real: ScalarType) -> None:
        self.values, self.real, self.WIDTH = values, real, width_of(values) or 1

    @func
    def at(self, k: Id) -> Any:
        return self.real(self.values[k])

    @func
    def zero(self) -> Any:
        """In the shape of a value."""
        return like(self.at(0), 0)


@device_class
class Gradients:
    """Stores three derivatives, each in the shape of the field's values, interleaved."""

    WIDTH = compiled_in(1)

    def __init__(self, values: Array) -> None:
        self.WIDTH = (width_of(values) or 3) // 3
        self.scalars = values._as_scalars()

    @func
    def put(self, id: Id, dx: Val, dy: Val, dz: Val, adds: Flag = False) -> None:
        for i in range(self.WIDTH):
            k = 3 * (i64(id) * self.WIDTH + i)
            row = [component(dx, i), component(dy, i), component(dz, i)]
            if adds:
                row += [self.scalars[k], self.scalars[k + 1], self.scalars[k + 2]]
            self.scalars[k], self.scalars[k + 1], self.scalars[k + 2] = row


@func
def component(value: Val, i: Id) -> Any:
    return value if is_scalar(value) else value[i]


@func
def mixed(rows: Mat, r: Val, s: Val, t: Val) -> Any:
    """`[r, s, t] @ rows`, where each of the three may be a vector."""
    return (
        r * rows[0, 0] + s * rows[1, 0] + t * rows[2, 0],
        r * rows[0, 1] + s * rows[1, 1] + t * rows[2, 1],
        r * rows[0, 2] + s * rows[1, 2] + t * rows[2, 2],
    )
