"""Checking the positions that a caller gives, so that a message can name the caller's argument."""

from typing import Any

from tack.arrays.ids import outside_error
from tack.arrays.operands import Operand
from tack.arrays.views import check_reachable
from tack.lang.internal import i64
from tack.lang.kernel import kernel


def check_stretch(array: Operand, name: str, start: int, count: int) -> None:
    if count < 0:
        raise ValueError(f"n cannot be negative, but is {count}")
    if count and not 0 <= start <= array.size - count:
        first = start if start < 0 else max(start, array.size)
        raise outside_error(f"with n = {count}", first, array, name)
    check_reachable(array, start + count if count else 0)


def check_offsets(offsets: Operand, n: int) -> None:
    if (k := _first_bad_offset(offsets, n)) < offsets.size:
        raise ValueError(f"offsets must ascend from 0 or more to at most {n}; entry {k} does not")


@kernel
def _first_bad_offset(offsets: Any, n: Any) -> i64:  # type: ignore[valid-type]
    first = i64(offsets.size)
    for k in range(offsets.size):
        if not (offsets[k - 1] if k else 0) <= offsets[k] <= n:
            first = min(first, k)
    return first  # type: ignore[no-any-return]
