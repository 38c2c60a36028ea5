"""The library functions behind the builtins, by name."""

from tack.frontend.definition import DeviceFunction
from tack.frontend.library import (
    arithmetic,
    collectives,
    division,
    exponential,
    inverse_trigonometric,
    logarithm,
    power,
    trigonometric,
)

ELEMENTARY: dict[str, DeviceFunction] = {
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "tanh": exponential.tanh,
    "log": logarithm.log,
    "log2": logarithm.log2,
    "log10": logarithm.log10,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "asin": inverse_trigonometric.asin,
    "acos": inverse_trigonometric.acos,
    "atan": inverse_trigonometric.atan,
}

ROUTINES: dict[str, DeviceFunction] = {
    **ELEMENTARY,
    "atan2": inverse_trigonometric.atan2,
    "pow": power.pow,
    "floordiv": division.floordiv,
    "mod": division.mod,
    "integer_power": arithmetic.integer_power,
}

COLLECTIVES: dict[str, DeviceFunction] = {
    "block_sum": collectives.block_sum,
    "block_min": collectives.block_min,
    "block_max": collectives.block_max,
}
