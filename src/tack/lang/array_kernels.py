"""The kernels that copy and fill stored and implicit arrays of one dimension."""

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
