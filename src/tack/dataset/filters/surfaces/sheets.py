"""What the filters on surfaces share: which way each cell faces, and how cells meet."""

from tack.algorithms.allocation import new_array
from tack.dataset.authoring.common_arguments import check_dataset, positions_of
from tack.dataset.connectivity.matching import Parts
from tack.dataset.dataset import DataSet
from tack.dataset.topology import Topology
from tack.lang.creation import zeros
from tack.lang.elements import vec3
from tack.lang.internal import atomic_add, i32
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import In, InOut, Obj, Out


def check_not_solid(data: DataSet, name: str) -> None:
    check_dataset(data)
    if data.topology.dimension == 3:
        raise ValueError(f"{name} needs a surface, not 3D cells: use extract_surface first")


def area_vectors(data: DataSet) -> Array:
    """Each cell's normal times twice its area. Lines and vertices get zeros."""
    vectors = new_array(data.num_cells, vec3(data.dtype), data.device)
    _sum_fans(Parts(data.topology, are_sides=True), positions_of(data), vectors)
    return vectors


def edge_uses(topology: Topology) -> Array:
    """Two counts for each of the `faces()`: the cells that run up it, by point id, and down it."""
    faces = topology.faces()
    uses = zeros(2 * faces.num_faces, i32, device=topology.device)
    _count_uses(faces.numbers, uses)
    return uses


@kernel
def _sum_fans(sides: Obj, positions: In, vectors: Out) -> None:
    for cell in range(vectors.size):
        hub = positions[sides.links.point_id(sides.links.key_of(cell), 0)]
        total = hub - hub
        for k in range(sides.count_in(cell)):
            a, b = sides.points(cell, k).xy
            total += (positions[a] - hub).cross(positions[b] - hub)
        vectors[cell] = total


@kernel
def _count_uses(numbers: Obj, uses: InOut) -> None:
    for cell in range(numbers.parts.num_cells):
        for k in range(numbers.parts.count_in(cell)):
            a, b = numbers.parts.points(cell, k).xy
            if a != b:
                atomic_add(uses, 2 * numbers.face_id(cell, k) + (a > b), 1)
