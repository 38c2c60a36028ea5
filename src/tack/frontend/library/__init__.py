"""The parts of the language that are written in the language."""

from tack.frontend.definition import DeviceFunction
from tack.frontend.library import arithmetic, collectives

ELEMENTARY: dict[str, DeviceFunction] = {}

ROUTINES: dict[str, DeviceFunction] = {
    **ELEMENTARY,
    "integer_power": arithmetic.integer_power,
}

COLLECTIVES: dict[str, DeviceFunction] = {
    "block_sum": collectives.block_sum,
    "block_min": collectives.block_min,
    "block_max": collectives.block_max,
}
