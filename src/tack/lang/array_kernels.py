"""The kernels that copy and fill stored and implicit arrays of one dimension, and views."""

from tack.frontend.intrinsics import ndindex
from tack.frontend.primitives import elements
from tack.lang.kernel import kernel
from tack.lang.roles import Id, In, Int, Out


@kernel
def copy(source: In, target: Out, count: Int, start: Id, offset: Id) -> None:
    for i in range(count):
        target[offset + i] = source[start + i]


@kernel
def fill(target: Out, element: In, count: Int) -> None:
    for i in range(count):
        target[i] = element[0]


@kernel
def copy_view(source: In, target: Out) -> None:
    """For two arrays of one shape, with any strides."""
    if target.ndim == 2:
        for i, j in ndindex(target.shape[0], target.shape[1]):
            target[i, j] = source[i, j]
    elif target.ndim == 3:
        for i, j, k in ndindex(target.shape[0], target.shape[1], target.shape[2]):
            target[i, j, k] = source[i, j, k]
    elif target.ndim == 4:
        for i, j, k, m in ndindex(
            target.shape[0], target.shape[1], target.shape[2], target.shape[3]
        ):
            target[i, j, k, m] = source[i, j, k, m]
    else:
        for i in range(target.size):
            elements(target)[i] = elements(source)[i]
