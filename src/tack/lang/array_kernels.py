"""The kernels that copy and fill stored and implicit arrays of one dimension."""

from typing import Any

from tack.lang.kernel import kernel


@kernel
def copy(source: Any, target: Any, offset: Any) -> None:
    for i in range(source.size):
        target[offset + i] = source[i]


@kernel
def fill(target: Any, element: Any) -> None:
    for i in range(target.size):
        target[i] = element[0]
