"""What only debug mode checks. The kernels' own checks would name code that is not the user's."""

from typing import Any

from tack.arrays.operands import Operand, to_host
from tack.arrays.views import View
from tack.ir.types import i64, u64
from tack.lang.kernel import kernel
from tack.runtime.dispatch import is_debugging


def check_stretch(array: Operand, name: str, start: int, count: int) -> None:
    if is_debugging() and count > 0 and not 0 <= start <= array.size - count:
        first = start if start < 0 else max(start, array.size)
        raise IndexError(f"with n = {count}, {_outside(first, array, name)}")


def check_indices(array: Operand, name: str, indices: Operand, count: int) -> None:
    if is_debugging() and (k := _first_bad_index(indices, count, array.size)) < count:
        [index] = to_host(View(indices, k, 1))
        raise IndexError(f"at indices[{k}], {_outside(index, array, name)}")


def check_offsets(offsets: Operand, n: int) -> None:
    if is_debugging() and (k := _first_bad_offset(offsets, n)) < offsets.size:
        raise ValueError(f"offsets must ascend from 0 or more to at most {n}; entry {k} does not")


def _outside(index: int, array: Operand, name: str) -> str:
    return f"index {index} is outside [0, {array.size}), the elements of {name}"


@kernel
def _first_bad_index(indices: Any, count: Any, size: Any) -> i64:  # type: ignore[valid-type]
    first = i64(count)
    for k in range(count):
        if u64(indices[k]) >= u64(size):  # As is a negative one.
            first = min(first, k)
    return first  # type: ignore[no-any-return]


@kernel
def _first_bad_offset(offsets: Any, n: Any) -> i64:  # type: ignore[valid-type]
    first = i64(offsets.size)
    for k in range(offsets.size):
        if not (offsets[k - 1] if k else 0) <= offsets[k] <= n:
            first = min(first, k)
    return first  # type: ignore[no-any-return]
