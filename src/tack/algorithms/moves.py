"""Gathers, scatters and fills, by indices and flags that the library made itself.

Unlike the public functions, these do not look through the indices first, and so do not wait for a
GPU. A bad index is still caught, by the kernel's own check.
"""

from tack.algorithms.allocation import new_array
from tack.arrays.generated import ConstantArray
from tack.arrays.operands import Operand, element_of, flat, home_of
from tack.lang.creation import zeros
from tack.lang.internal import Device, ndindex, resolve_device, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, InOut, Int, Num, Out


def take(values: Operand, indices: Operand, n: int | None = None) -> Array:
    """A new array of `values[indices[k]]`, for k below `n`."""
    device = resolve_device(home_of(values, indices))
    result = new_array(indices.size if n is None else n, element_of(values), device)
    _take(flat(values), flat(indices), result)
    return result


def put(values: Operand, indices: Operand, out: Operand) -> None:
    """Set `out[indices[k]] = values[k]`, where `out` overlaps neither of the others."""
    _put(flat(values), flat(indices), flat(out))


def flags_at(ids: Operand, count: int, device: Device) -> Array:
    """`count` flags, of which those at the `ids` are 1."""
    flags = zeros(count, u8, device=device)
    put(ConstantArray(1, ids.size, u8, device), ids, flags)
    return flags


def repeated(values: Operand, times: int, device: Device) -> Array:
    """Each of the values so many times in a row."""
    result = new_array(values.size * times, element_of(values), device)
    _repeat(values, times, result)
    return result


@kernel
def fill_flagged(flags: In, value: Num, out: Out) -> None:
    for k in range(out.size):
        if flags[k]:
            out[k] = value


@kernel
def look_up(table: In, lowest: Int, values: InOut) -> None:
    """Replace each of the values by its entry in a table that starts with that for `lowest`."""
    for k in range(values.size):
        values[k] = table[values[k] - lowest]


@kernel
def _repeat(values: In, times: Int, out: Out) -> None:
    for p, j in ndindex(values.size, times):
        out[p * times + j] = values[p]


@kernel
def _take(values: In, indices: In, out: Out) -> None:
    for k in range(out.size):
        out[k] = values[indices[k]]


@kernel
def _put(values: In, indices: In, out: Out) -> None:
    for k in range(indices.size):
        out[indices[k]] = values[k]
