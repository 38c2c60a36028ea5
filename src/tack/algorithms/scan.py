"""Prefix sums."""

from typing import Any

from tack.algorithms.allocation import detached
from tack.algorithms.prefix_sums import prefix_sums
from tack.algorithms.validation import check_writable, checked_count, device_of, scalar_type_of
from tack.arrays.operands import Operand, flat
from tack.arrays.parameters import as_integer
from tack.lang.internal import ARRAY_TYPES, SCALAR_TYPES
from tack.surface import showing

__all__ = ["exclusive_scan", "inclusive_scan"]
__dir__ = showing(__all__)

_REAL_TYPES = tuple(type for type in ARRAY_TYPES if not type.is_complex)


def exclusive_scan(
    input_array: Operand, output_array: Operand, n: int, total: bool = True, close: bool = False
) -> Any:
    """Set `output_array[k]` to the sum of the inputs before k, for k below `n`.

    The sums are formed in the output's type, and the two arrays may be one. The result is the
    sum of all `n` inputs. With `total=False` it is None, and the call does not wait for the
    device. `close=True` also stores that sum at `output_array[n]`, as CSR offsets need.
    """
    return _scan(input_array, output_array, n, total, inclusive=False, close=bool(close))


def inclusive_scan(input_array: Operand, output_array: Operand, n: int, total: bool = True) -> Any:
    """Set `output_array[k]` to the sum of the inputs up to and including k, for k below `n`.

    Types and the result are as for `exclusive_scan`.
    """
    return _scan(input_array, output_array, n, total, inclusive=True, close=False)


def _scan(
    source: Operand, target: Operand, n: int, total: bool, *, inclusive: bool, close: bool
) -> Any:
    device = device_of(input_array=source, output_array=target)
    scalar_type_of(source, "input_array", _REAL_TYPES)
    type = scalar_type_of(target, "output_array", SCALAR_TYPES)
    check_writable(target, "output_array")
    count = checked_count(as_integer(n, "n"), input_array=source, output_array=target)
    if close and count == target.size:
        raise ValueError(f"close=True needs n + 1 = {count + 1} elements in output_array")
    source = flat(source) if source is target else detached(source, target, device, count)
    target = flat(target)
    carries = prefix_sums(source, target, count, type, device, inclusive=inclusive, close=close)
    if not total:
        return None
    if not count:
        return 0.0 if type.is_float else 0
    return carries[-1]
