"""Telling from its points whether a solid grid's axes are left-handed."""

from typing import Any

from tack.lang.constant import constant
from tack.lang.elements import mat3
from tack.lang.func import func
from tack.lang.internal import i64
from tack.lang.roles import Id, In, Int

VOTERS = constant(64)  # Cells from all over a grid have a say, because some may be collapsed.


@func
def vote_of(voter: Id, positions: In, first: Id, nx: Int, ny: Int, nz: Int) -> Any:
    """1 for a right-handed cell, and -1 for a left-handed. The grid's points start at `first`."""
    i = (voter & 3) * (nx - 1) // 4
    j = (voter >> 2 & 3) * (ny - 1) // 4
    k = (voter >> 4) * (nz - 1) // 4
    p = first + i + nx * (j + i64(ny) * k)
    corner = positions[p]
    x, y, z = positions[p + 1], positions[p + nx], positions[p + i64(nx) * ny]
    x, y, z = x - corner, y - corner, z - corner
    volume = mat3(x / abs(x).max(), y / abs(y).max(), z / abs(z).max()).determinant()
    return (volume > 0) - (volume < 0)
