"""A scalar point field against one level: the side of each point, and the case of each cell."""

import math
from typing import Any

from tack.algorithms.allocation import new_array
from tack.arrays.operands import Operand, dtype_of
from tack.dataset.authoring.field_types import limit_for
from tack.dataset.authoring.ghosts import clear_hidden
from tack.dataset.authoring.launch import launch
from tack.dataset.dataset import DataSet
from tack.dataset.shapes import POLY_LINE, Polyline
from tack.dataset.topology import Topology
from tack.lang.constant import constant
from tack.lang.creation import zeros
from tack.lang.func import device_class, func
from tack.lang.internal import Device, ScalarType, f64, i32, isnan, like, select, u8, u32, u64
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Domain, Id, In, Int, Num, Obj, Out, compiled_in

# A cell's case has a bit for each corner above the level. No cut cell has either of these two.
NOTHING, WHOLE = constant(0), constant(255)
# A clip takes a corner to be on the level if it is nearer than this share of its cell's range.
NEAR = constant(1e-6)


@device_class
class Level:
    """`least` is the least value that is above, and `real` is the type of heights and weights."""

    is_integer = compiled_in(False)

    def __init__(self, values: Operand, level: Any, real: ScalarType) -> None:
        type = dtype_of(values)
        exact = limit_for(type, level, "a level")
        self.values, self.real = values, f64 if type is f64 else real
        self.is_integer = type.is_integer
        if type.is_float:
            self.least = exact
        else:
            within = min(max(exact, type.lowest), type.highest)
            self.least = math.ceil(within)
            self.excess = float(self.least - within)
            self.is_reached = int(exact <= type.highest)
            self.unsigned = u64 if type.bits == 64 else u32

    def heights(self, device: Device) -> Array:
        """Floats that meet the level 0 as the values meet this one."""
        heights = new_array(self.values.size, self.real, device)
        _find_heights(self, heights)
        return heights

    @func
    def is_above(self, value: Num) -> Any:
        if self.is_integer:
            return (value >= like(value, self.least)) & self.is_reached
        return value >= like(value, self.least)

    @func
    def is_above_at(self, p: Id) -> Any:
        return self.is_above(self.values[p])

    @func
    def ends(self, a: Id, b: Id) -> Any:
        """The points of a crossed edge: the one above the level, then the one below."""
        return select(self.is_above_at(a), [a, b], [b, a])

    @func
    def height(self, p: Id) -> Any:
        return self.height_of(self.values[p])

    @func
    def height_of(self, value: Num) -> Any:
        """The value less the level."""
        if self.is_integer:
            # Unsigned differences neither overflow nor lose what a float would.
            ours, least = self.unsigned(value), self.unsigned(self.least)
            above, below = self.real(ours - least), -self.real(least - ours)
            return select(self.is_above(value), above, below) + self.real(self.excess)
        return self.real(value) - self.real(self.least)

    @func
    def weight(self, above: Id, below: Id) -> Any:
        """How far along an edge the level lies. An infinite `above` sends it all the way."""
        height = self.height(above)
        return select(height == 0, height, min(height / (height - self.height(below)), 1.0))


@kernel
def _find_heights(level: Obj, heights: Out) -> None:
    """Each point keeps its side, even if its height rounds to zero or is infinity less itself."""
    for p in range(len(heights)):
        height = level.height(p)
        if level.is_above_at(p):
            heights[p] = select(height > 0, height, 0.0)
        else:
            heights[p] = select(height >= 0, -1e-30, height)


@device_class
class CellArrays:
    """VTK's three arrays, for one kernel that takes the few cut cells of all shapes."""

    has_polylines = compiled_in(False)

    def __init__(self, topology: Topology) -> None:
        self.types, self.offsets = topology.types, topology.offsets
        self.connectivity = topology.connectivity
        self.has_polylines = Polyline in topology.shapes

    @func
    def size(self, cell: Id) -> Any:
        return i32(self.offsets[cell + 1] - self.offsets[cell])

    @func
    def point(self, cell: Id, j: Id) -> Any:
        return self.connectivity[self.offsets[cell] + j]

    # --- Polylines. Polygons are divided into triangles before they are cut ---

    @func
    def is_polyline(self, cell: Id) -> Any:
        return self.has_polylines and self.types[cell] == POLY_LINE

    @func
    def link(self, cell: Id, j: Id) -> Any:
        return self.point(cell, j), self.point(cell, j + 1)

    @func
    def count_crossings(self, cell: Id, level: Obj) -> Any:
        count = 0
        for j in range(self.size(cell) - 1):
            a, b = self.link(cell, j)
            count += level.is_above_at(a) != level.is_above_at(b)
        return count


@device_class
class Alarm:
    """Flags the cut `cells` that may have a corner on the level, which `classify` sees anyway."""

    IS_SET = compiled_in(True)

    def __init__(self, data: DataSet | None) -> None:
        self.IS_SET = data is not None
        if data is not None:
            self.cells = zeros(data.num_cells, u8, device=data.device)
            self.has_rung = zeros(1, i32, device=data.device)


def classify(
    data: DataSet,
    level: Level,
    *,
    keeps: tuple[bool, ...] = (),
    dimension: int | None = None,
    alarm: Alarm | None = None,
) -> Array:
    """Each cell's case if the level cuts it, with 1 for a polygon or a polyline.

    A cell that lies on a side in `keeps`, where True is above, gets WHOLE. Any other, or one with
    a NaN, gets NOTHING, as does a hidden one.
    """
    skips_cells = any(dimension not in (None, shape.DIMENSION) for shape in data.topology.shapes)
    if skips_cells:
        cases = zeros(data.num_cells, u8, device=data.device)
    else:
        cases = new_array(data.num_cells, u8, data.device)
    if_below, if_above = (WHOLE if side in keeps else NOTHING for side in (False, True))
    alarm = alarm or Alarm(None)
    launch(_classify, data, level, int(if_below), int(if_above), alarm, cases, dimension=dimension)
    clear_hidden(data, cases)
    return cases


@kernel
def _classify(
    cells: Domain, level: Obj, if_below: Int, if_above: Int, alarm: Obj, cases: Out
) -> None:
    for c in cells:
        case, count, has_nan = 0, 0, 0
        low, high, nearest = level.real(0), level.real(0), level.real(math.inf)
        for j in range(cells.num_points(c)):
            value = level.values[cells.point_id(c, j)]
            is_above = level.is_above(value)
            count += is_above
            case |= is_above << j if cells.IS_REFERENCE else is_above
            has_nan |= isnan(value)
            if alarm.IS_SET:
                height = level.height_of(value)
                low, high, nearest = min(low, height), max(high, height), min(nearest, abs(height))
        if alarm.IS_SET and (0 < count < cells.num_points(c)) & (
            nearest <= NEAR * high - NEAR * low
        ):
            alarm.cells[cells.entity_id(c)], alarm.has_rung[0] = 1, 1
        case = select(count == cells.num_points(c), if_above, select(count == 0, if_below, case))
        cases[cells.entity_id(c)] = select(has_nan, NOTHING, case)


def weights_of(level: Level, ends: Array) -> Array:
    weights = new_array(ends.size, level.real, ends.device)
    _weigh(level, ends, weights)
    return weights


@kernel
def _weigh(level: Obj, ends: In, weights: Out) -> None:
    for k in range(len(weights)):
        weights[k] = level.weight(ends[k].x, ends[k].y)
