"""Whether a grid's axes are left-handed, as those of medical images often are."""

from tack.dataset.authoring.common_arguments import positions_of
from tack.dataset.connectivity.mirroring import VOTERS, vote_of
from tack.dataset.dataset import DataSet
from tack.dataset.topology import StructuredTopology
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
    votes = 0
    for voter in range(VOTERS):
        votes += vote_of(voter, positions, 0, nx, ny, nz)
    return votes
