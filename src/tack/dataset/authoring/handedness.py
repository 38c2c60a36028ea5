"""Whether a grid's axes are left-handed, as those of medical images often are."""

from tack.dataset.authoring.common_arguments import positions_of
from tack.dataset.dataset import DataSet
from tack.dataset.topology import StructuredTopology
from tack.lang.elements import mat3
from tack.lang.internal import i64
from tack.lang.kernel import kernel
from tack.lang.roles import In, Int


def is_mirrored(data: DataSet) -> bool:
    """Whether the data is a solid grid whose cells, taken as hexahedra, are inside out."""
    topology = data.topology
    if not isinstance(topology, StructuredTopology) or topology.dimension < 3:
        return False
    return bool(data.num_cells and _vote(positions_of(data), *topology.point_dims) < 0)


@kernel
def _vote(positions: In, nx: Int, ny: Int, nz: Int) -> int:
    """The right-handed cells less the left-handed, among 64, since some may be collapsed."""
    votes = 0
    for sample in range(64):
        i = (sample & 3) * (nx - 1) // 4
        j = (sample >> 2 & 3) * (ny - 1) // 4
        k = (sample >> 4) * (nz - 1) // 4
        p = i + nx * (j + ny * k)
        corner = positions[p]
        x, y, z = positions[p + 1], positions[p + nx], positions[p + i64(nx) * ny]
        x, y, z = x - corner, y - corner, z - corner
        volume = mat3(x / abs(x).max(), y / abs(y).max(), z / abs(z).max()).determinant()
        votes += (volume > 0) - (volume < 0)
    return votes
