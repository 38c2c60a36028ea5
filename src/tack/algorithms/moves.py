"""Gathers and scatters by indices that the library made itself.

Unlike the public functions, these do not look through the indices first, and so do not wait for a
GPU. A bad index is still caught, by the kernel's own check.
"""

from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand, element_of, flat, home_of
from tack.lang.internal import resolve_device
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array


def take(values: Operand, indices: Operand, n: int | None = None) -> Array:
    """A new array of `values[indices[k]]`, for k below `n`."""
    device = resolve_device(home_of(values, indices))
    result = new_array(indices.size if n is None else n, element_of(values), device)
    _take(flat(values), flat(indices), result)
    return result


def put(values: Operand, indices: Operand, out: Operand) -> None:
    """Set `out[indices[k]] = values[k]`, where `out` overlaps neither of the others."""
    _put(flat(values), flat(indices), flat(out))


@kernel
def _take(values: Any, indices: Any, out: Any) -> None:
    for k in range(out.size):
        out[k] = values[indices[k]]


@kernel
def _put(values: Any, indices: Any, out: Any) -> None:
    for k in range(indices.size):
        out[indices[k]] = values[k]
