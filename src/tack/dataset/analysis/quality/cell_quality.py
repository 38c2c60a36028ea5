"""Running a measure over the cells of each shape."""

from collections.abc import Iterator

from tack.algorithms.compaction import flagged
from tack.algorithms.segments import segment_reduce
from tack.arrays.parameters import as_real
from tack.dataset.analysis.quality.common import Measures
from tack.dataset.analysis.quality.flat_cells import QuadMeasures, TriangleMeasures
from tack.dataset.analysis.quality.hexahedra import HexahedronMeasures
from tack.dataset.analysis.quality.solids import PyramidMeasures, TetraMeasures, WedgeMeasures
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.authoring.launch import cell_views
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.shapes import HEXAHEDRON, PIXEL, POLYGON, QUAD, VOXEL
from tack.dataset.spaces import Constant
from tack.dataset.views.cells import Cells
from tack.lang.creation import array, full, zeros
from tack.lang.func import device_class
from tack.lang.internal import i64, local_array, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Domain, In, InOut, Int, Obj, Out, compiled_in

_KINDS = (
    TriangleMeasures, QuadMeasures, TetraMeasures, HexahedronMeasures, WedgeMeasures,
    PyramidMeasures,
)  # fmt: skip
_BY_SHAPE: dict[int, type[Measures]] = {kind.SHAPE.ID: kind for kind in _KINDS}
_BY_SHAPE |= {PIXEL: _BY_SHAPE[QUAD], VOXEL: _BY_SHAPE[HEXAHEDRON]}
MEASURES = sorted({name for kind in _KINDS for name in kind.NAMES})
# These compare a cell's size with the mean for its shape, and multiply another measure by that.
_WITH_SIZE = {"relative_size_squared": "one", "shape_and_size": "shape", "shear_and_size": "shear"}


def cell_quality(data: DataSet, measure: str, undefined: float = -1.0) -> Field:
    """A measure of each cell's shape, such as "scaled_jacobian", "aspect_ratio" or "min_angle".

    The names and values are those of PyVista and VTK. A cell whose shape lacks the measure gets
    `undefined`.
    """
    check_dataset(data)
    if not isinstance(measure, str) or measure not in MEASURES:
        raise ValueError(f"measure must be one of {', '.join(MEASURES)}, not {measure!r}")
    values = full(data.num_cells, as_real(undefined, "undefined"), data.dtype, device=data.device)
    for cells, kind in _groups(data):
        if measure in kind.NAMES:
            _measure(cells, _Rule(kind, _WITH_SIZE.get(measure, measure)), values)
            if measure in _WITH_SIZE:
                _weigh_by_size(data, cells, kind, values)
    return Field(Constant(data), values)


def _groups(data: DataSet) -> Iterator[tuple[Cells, type[Measures]]]:
    """A polygon of three or four points is a triangle or a quad, as it is in a `vtkPolyData`."""
    for cells in cell_views(data):
        if cells.ID in _BY_SHAPE:
            yield cells, _BY_SHAPE[cells.ID]
        elif cells.ID == POLYGON:
            for kind in (TriangleMeasures, QuadMeasures):
                flags = zeros(data.num_cells, u8, device=data.device)
                _flag_size(cells, kind.SHAPE.NUM_POINTS, flags)
                yield from ((some, kind) for some in cell_views(data, flagged(flags)))


def _weigh_by_size(data: DataSet, cells: Cells, kind: type[Measures], values: Array) -> None:
    sizes = zeros(data.num_cells, data.dtype, device=data.device)
    _measure(cells, _Rule(kind, "volume" if "volume" in kind.NAMES else "area"), sizes)
    total = segment_reduce(sizes, array([0, sizes.size], i64, device=data.device))
    _measure(cells, _Rule(kind, "size"), sizes)
    _weigh(cells, sizes, total, values)


@device_class
class _Rule:
    CORNERS = compiled_in(0)
    POWER = compiled_in(0)  # Of a length, in the measure's unit.

    def __init__(self, kind: type[Measures], name: str) -> None:
        self.measures, self.function = kind(), getattr(kind, name)
        self.CORNERS = kind.SHAPE.NUM_POINTS
        is_size = name in ("area", "volume", "size", "jacobian")
        self.POWER = kind.SHAPE.DIMENSION if is_size else int(name == "dimension")


@kernel
def _measure(cells: Domain, rule: Obj, out: Out) -> None:
    for c in cells:
        x = local_array(cells.real, 3 * rule.CORNERS)
        first, unit = cells.corner_position(c, 0), cells.real(1e-30)
        check = cells.real(0)  # It becomes NaN if a corner is not finite.
        for j in range(rule.CORNERS):
            is_swapped = cells.ID == PIXEL or cells.ID == VOXEL  # Their corners are not in loops.
            offset = cells.corner_position(c, j ^ (j >> 1 & 1) if is_swapped else j) - first
            x[3 * j], x[3 * j + 1], x[3 * j + 2] = offset
            unit, check = max(unit, abs(offset).max()), check + offset.sum() * 0.0
        for k in range(3 * rule.CORNERS):  # Otherwise a sixth power of a length could leave f32.
            x[k] *= 1.0 / unit
        value = rule.function(rule.measures, x)
        for _ in range(rule.POWER):
            value *= unit
        out[cells.entity_id(c)] = value + check


@kernel
def _flag_size(cells: Domain, size: Int, flags: Out) -> None:
    for c in cells:
        flags[cells.entity_id(c)] = cells.num_points(c) == size


@kernel
def _weigh(cells: Domain, sizes: In, total: In, values: InOut) -> None:
    for c in cells:
        relative = sizes[cells.entity_id(c)] / (total[0] / cells.real(cells.count))
        values[cells.entity_id(c)] *= min(relative, 1 / relative) ** 2 if relative > 0 else 0.0
