"""The outermost layer of a box of points or cells, found without visiting the rest."""

import math
from collections.abc import Sequence
from typing import Any

from tack.algorithms.allocation import new_array
from tack.lang.elements import vec3
from tack.lang.func import device_class, func
from tack.lang.internal import Device, ScalarType, i64, ndindex
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, Obj, Out


@device_class
class Shell:
    """Of a box with three `dims`, numbered x fastest."""

    def __init__(self, dims: Sequence[int]) -> None:
        self.nx, self.ny, self.nz = dims
        self.size = math.prod(dims) - math.prod(max(count - 2, 0) for count in dims)

    def ids(self, type: ScalarType, device: Device) -> Array:
        """The members, ascending."""
        ids = new_array(self.size, type, device)
        _list_members(self, ids)
        return ids

    @func
    def rank(self, i: Id, j: Id, k: Id) -> Any:
        """How many members come before this one."""
        core = i64(max(vec3(self.nx, self.ny, self.nz) - 2, 0))
        hidden = min(max(k - 1, 0), core.z) * core.y * core.x
        if 0 < k < self.nz - 1:
            hidden += min(max(j - 1, 0), core.y) * core.x
            if 0 < j < self.ny - 1:
                hidden += min(max(i - 1, 0), core.x)
        return i + self.nx * (j + self.ny * i64(k)) - hidden


@kernel
def _list_members(shell: Obj, ids: Out) -> None:
    for k, j in ndindex(shell.nz, shell.ny):
        is_hollow = 0 < k < shell.nz - 1 and 0 < j < shell.ny - 1
        for i in range(0, shell.nx, max(shell.nx - 1, 1) if is_hollow else 1):
            ids[shell.rank(i, j, k)] = i + shell.nx * (j + shell.ny * k)
