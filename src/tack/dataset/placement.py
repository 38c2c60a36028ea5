"""Keeping the parts of a dataset on one device, and moving them to another."""

import copy

from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.arrays.operands import Operand, home_of, materialize
from tack.lang.creation import array
from tack.lang.internal import Device, ScalarType, f32, f64
from tack.lang.ndarray import Array


def share_memory(first: Device, second: Device) -> bool:
    return first._backend.memory_domain == second._backend.memory_domain


def check_on(device: Device, values: Operand, role: str) -> None:
    home = home_of(values)
    if home is not None and not share_memory(home, device):
        raise ValueError(
            f"{role} and the topology are on different devices, {home} and {device}: "
            "make them on one, or use .to_device()"
        )


def moved(values: Operand, device: Device) -> Operand:
    """The points of a grid stay implicit, as does whatever stores nothing."""
    home = home_of(values)
    if home is None or share_memory(home, device):
        return values
    if not isinstance(values, (CartesianProduct, UniformCoordinates)):
        return materialize(values).to_device(device)
    result = copy.copy(values)
    for name, part in vars(values).items():
        if isinstance(part, Array):
            setattr(result, name, part.to_device(device))
    result._home = device
    return result


def stored(values: Operand, device: Device) -> Array:
    """As `materialize`, but an array that stores nothing is computed on `device`."""
    if home_of(values) is not None:
        return materialize(values)
    with device:
        return materialize(values)


def widest_real(device: Device) -> ScalarType:
    return f64 if device._backend.supports_f64 else f32


def interleaved(values: Operand, device: Device) -> Array:
    """As `stored`, in one buffer that has the components of each value side by side."""
    result = stored(values, device)
    return result._dense() if result.layout == "aos" else array(result, layout="aos")
