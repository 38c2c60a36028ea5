"""The locator that users hold, and the one that a mesh keeps for itself."""

import weakref
from typing import Any, NamedTuple

import numpy as np

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand, element_of, flat
from tack.arrays.parameters import as_integer, as_positive
from tack.dataset.authoring.common_arguments import check_dataset, positions_of
from tack.dataset.authoring.ghosts import hidden_cells
from tack.dataset.dataset import DataSet
from tack.dataset.locator.bins import binned_search
from tack.dataset.locator.checksums import checksums
from tack.dataset.locator.lattice import lattice_search
from tack.dataset.origins import shift_points
from tack.dataset.placement import check_on, share_memory
from tack.dataset.positions import host_positions
from tack.lang.creation import array
from tack.lang.elements import parts_of, vec3
from tack.lang.func import device_class, func
from tack.lang.internal import f64, like
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, Obj, Out, Vec
from tack.surface import public


class Locations(NamedTuple):
    """For each point, the id of its cell or -1, and its parametric coordinates there.

    `tets` is None: it is for cells that are searched through a division into tetrahedra.
    """

    cells: Array
    pcs: Array
    tets: None = None


@public("find", "serves")
class CellLocator:
    """Finds the cells of a dataset at given points, for as long as its positions stay the same.

    It has about `density` bins for each cell. With two `levels` they are smaller where the cells
    are, and with one they are all alike. Images and rectilinear grids need none.
    """

    def __init__(self, data: DataSet, density: float = 1.0, levels: int = 2) -> None:
        check_dataset(data)
        self.density, self.levels = as_positive(density, "density"), as_integer(levels, "levels")
        if self.levels not in (1, 2):
            raise ValueError(f"levels must be 1 or 2, not {levels}")
        # The dataset may keep this locator, which therefore must not keep the dataset.
        self._source, self.mesh = weakref.ref(data), DataSet(data.topology, data.geometry)
        self.mesh.origin = data.origin
        self.mesh.ghosts, hidden = data.ghosts, hidden_cells(data)
        self.fingerprint = fingerprint_of(data, hidden)
        self.search: Any = _Nowhere()
        if data.num_cells:
            lattice = lattice_search(data) if hidden is None else None
            self.search = lattice or binned_search(data, self.density, self.levels, hidden)

    def serves(self, data: DataSet) -> bool:
        """Whether `data` has the topology, very positions and hidden cells of this one's mesh."""
        check_dataset(data)
        mesh, positions = self.mesh, data.geometry.values
        is_same = data.topology is mesh.topology and positions is mesh.geometry.values
        return is_same and fingerprint_of(data, hidden_cells(data)) == self.fingerprint

    def find(self, points: Any) -> Locations:
        """Locate host points or a dataset's, in world coordinates, or a Tack array of 3-vectors
        that count from the mesh's origin.

        The lowest cell that contains a point wins. Failing that, the nearest does, if it is
        within a thousandth of its own bounding diagonal.
        """
        data = self._source() or self.mesh
        return locate(locator_for(data, self), relative_positions(data, points))


def fingerprint_of(data: DataSet, hidden: Array | None) -> list[tuple[int, ...]]:
    """It changes when the positions or the hidden cells do."""
    return [checksums(x, data.device) for x in (data.geometry.values, hidden) if x is not None]


def locator_for(data: DataSet, given: CellLocator | None) -> CellLocator:
    """The one given, if it serves. Otherwise the dataset's own, which is renewed when stale."""
    if given is None:
        kept: CellLocator | None = data._kept.get(CellLocator)
        if kept is None or not kept.serves(data):
            kept = data._kept[CellLocator] = CellLocator(data)
        return kept
    if not isinstance(given, CellLocator):
        raise TypeError(f"locator must be a CellLocator, not {type(given).__name__}")
    if given.mesh.topology is not data.topology:
        raise ValueError("the locator was built for another mesh")
    if not given.serves(data):
        raise ValueError("the locator is stale: the positions have changed, so build a new one")
    return given


def locate(locator: CellLocator, positions: Operand) -> Locations:
    mesh = locator.mesh
    cells = new_array(positions.size, mesh.id_dtype, mesh.device)
    pcs = new_array(positions.size, vec3(mesh.dtype), mesh.device)
    _find(locator.search, positions, cells, pcs)
    return Locations(cells, pcs)


def relative_positions(data: DataSet, points: Any) -> Array:
    """Points as `CellLocator.find` takes them, in a new array like the geometry of `data`."""
    element, origin = vec3(data.dtype), np.array(data.origin)
    if hasattr(points, "GetClassName") and not isinstance(points, np.ndarray):
        raise TypeError(f"the points are a {points.GetClassName()}: convert it with vtk_to_dataset")
    if not isinstance(points, (DataSet, Operand)):
        return array(host_positions(points) - origin, element, device=data.device)
    if isinstance(points, DataSet):
        if not share_memory(points.device, data.device):
            raise ValueError(
                f"the points and the mesh are on different devices, {points.device} and "
                f"{data.device}: use .to_device()"
            )
        given, shift = positions_of(points), np.array(points.origin) - origin
    else:
        check_on(data.device, points, "the points")
        given, shift = flat(points), np.zeros(3)
    scalar, shape = parts_of(element_of(given))
    if shape != (3,):
        raise TypeError(f"points are 3-vectors, such as tack.vec3(), not {element_of(given)!r}")
    result = new_array(given.size, element, data.device)
    type = f64 if scalar is f64 else data.dtype
    shift_points(given, array([shift, np.zeros(3)], vec3(type), device=data.device), result)
    return result


@device_class
class _Nowhere:
    @func
    def find(self, p: Vec, hint: Id) -> Any:
        return -1, like(p, 0)


@kernel
def _find(search: Obj, positions: In, cells: Out, pcs: Out) -> None:
    for k in range(cells.size):
        cell, pc = search.find(positions[k], -1)
        cells[k], pcs[k] = cell, pc
