"""Lines through particles: each one's path, and the streak of all that one point has released."""

from typing import Any, NamedTuple

import numpy as np

from tack.algorithms.allocation import id_type_for, new_array
from tack.algorithms.compaction import flagged, offsets_from
from tack.algorithms.moves import take
from tack.algorithms.sort import run_offsets
from tack.arrays.operands import Operand, element_of
from tack.arrays.parameters import as_integer
from tack.communication.sorting import stable_order
from tack.dataset.authoring.carry import shallow_copy
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.connectivity.incidence import list_corners
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.locator.cell_locator import relative_positions
from tack.dataset.placement import stored
from tack.dataset.sources.grids_and_clouds import uploaded
from tack.dataset.spaces import H1
from tack.dataset.temporal.advection import Advection, Release
from tack.dataset.topology import PolylineTopology
from tack.lang.creation import array, concat
from tack.lang.elements import parts_of
from tack.lang.internal import ScalarType, f32, i64, u8
from tack.lang.kernel import kernel
from tack.lang.ndarray import Array
from tack.lang.roles import Id, In, Out


class _Column(NamedTuple):
    values: Array
    labels: dict[str, Any]


class Pathlines(Advection):
    """The paths of the particles of an `Advection`, whose arguments it takes."""

    _paths: DataSet | None = None

    def update(self, data: Any) -> DataSet:
        """The paths up to this step, as `extend_paths` gives them."""
        self._paths = extend_paths(self._paths, super().update(data))
        return shallow_copy(self._paths)


class Streaklines(Advection):
    """The dye from some `seeds`: each releases a particle at the first step, and then `releases`
    more for each interval, evenly spread and the last at its end. The rest is as in `Advection`.
    """

    def __init__(
        self,
        field: Any,
        seeds: Any,
        releases: int = 1,
        integrator: str = "rk4",
        step_size: float | None = None,
        copy: bool = True,
        *,
        fields: Any = None,
    ) -> None:
        super().__init__(field, None, integrator, step_size, copy, fields=fields)
        self._releases = as_integer(releases, "releases")
        if self._releases < 1:
            raise ValueError(f"releases must be 1 or more, not {releases}")
        super().inject(seeds)
        self._seeds = self._waiting[0].points

    def inject(self, points: Any, time: float | None = None) -> None:
        """This is refused, since other particles would belong to no streak."""
        raise TypeError("Streaklines releases particles only from its seeds: use Advection")

    def update(self, data: Any) -> DataSet:
        """A polyline through the particles of each seed, the newest first. `source` is its seed."""
        is_first, cloud = self._frame is None, super().update(data)
        if is_first and isinstance(self._seeds, Array):  # They count from this step's origin.
            self._seeds = cloud.world_positions()
        # The particles come release after release, each in the order of the seeds.
        table = np.arange(cloud.num_points).reshape(-1, max(len(self._seeds), 1))
        order = array(table[::-1].T.ravel(), i64, device=cloud.device)
        return _lines(cloud, cloud.geometry.values, _columns(cloud), order, "source")

    def _repeats(self, time: float) -> list[Release]:
        if self._frame is None:
            return []
        times = np.linspace(self._frame.time, time, self._releases + 1)[1:].tolist()
        size = len(self._seeds)
        return [Release(self._seeds, at, self._count + k * size) for k, at in enumerate(times)]


def extend_paths(paths: DataSet | None, particles: DataSet) -> DataSet:
    """New paths, with each particle at the end of the one that has its point field `seed`.

    Start from None. The paths are polylines in the order of their seeds, and one that has not moved
    is only points. A particle whose `time` is that of its path's end adds nothing. The points keep
    the fields that all steps have.
    """
    given = [particles] if paths is None else [paths, particles]
    tables = [_columns(each) for each in given]
    for table in tables:
        seed = element_of(table["seed"].values) if "seed" in table else None
        if not (isinstance(seed, ScalarType) and seed.is_integer):
            raise ValueError("paths and particles need a field 'seed' of integers on their points")
    positions = concat([relative_positions(particles, each) for each in given])
    columns = tables[-1] if paths is None else _joined(*tables)
    seeds = columns["seed"].values.astype(i64)
    order, is_kept = stable_order(seeds), new_array(seeds.size, u8, particles.device)
    is_timed = "time" in columns and not parts_of(element_of(columns["time"].values))[1]
    times = columns["time"].values if is_timed else order  # No two of those are equal.
    if _flag_news(seeds, times, order, seeds.size - particles.num_points, is_kept):
        raise ValueError("two of the particles have the same seed")
    return _lines(particles, positions, columns, take(order, flagged(is_kept, i64)), "seed")


def _columns(data: DataSet) -> dict[str, _Column]:
    check_dataset(data)
    return {
        name: _Column(stored(field.values, data.device), field.labels())
        for name, field in data.fields.pairs()
        if field.space.on == "points"
    }


def _joined(earlier: dict[str, _Column], later: dict[str, _Column]) -> dict[str, _Column]:
    """Those that are of one kind in both. They get the labels of the later."""

    def kind(column: _Column) -> tuple[Any, bool]:
        return parts_of(column.values.dtype)[1], "strings" in column.labels

    joined = {}
    for name, (values, labels) in later.items():
        if (old := earlier.get(name)) is None or kind(old) != kind(later[name]):
            continue
        parts = [old.values, values]
        if "strings" in labels:  # Each step numbers its strings in its own way.
            texts = tuple(dict.fromkeys((*old.labels["strings"], *labels["strings"])))
            places = {text: place for place, text in enumerate(texts)}
            for k, own in enumerate((old.labels, labels)):
                table = np.array([places[text] for text in own["strings"]], np.int32)
                parts[k] = uploaded(table[parts[k].numpy()], f32, values.device)
            labels = {**labels, "strings": texts}
        if parts[0].dtype is not parts[1].dtype:
            type = np.result_type(*(each.scalar_dtype.numpy_dtype for each in parts))
            parts = [each.astype(type) for each in parts]
        joined[name] = _Column(concat(parts), labels)
    return joined


def _lines(
    model: DataSet, positions: Operand, columns: dict[str, _Column], order: Array, key: str
) -> DataSet:
    """The points in this order. A run with one `key` is a line, unless it is all in one place."""
    device, positions = model.device, take(positions, order)
    columns = {name: _Column(take(x.values, order), x.labels) for name, x in columns.items()}
    id_type = id_type_for(order.size, at_least=model.id_dtype)
    starts = run_offsets(columns[key].values, order.size, device)
    lengths = new_array(starts.size - 1, id_type, device)
    _measure_runs(starts, positions, lengths)
    runs = flagged(lengths, id_type)
    offsets, total = offsets_from(take(lengths, runs), id_type)
    line_points = new_array(total, id_type, device)
    list_corners(take(starts, runs), offsets, line_points)

    result = model.successor(PolylineTopology(offsets, line_points, order.size), positions)
    for name, column in columns.items():
        result.fields[name] = Field.labelled(H1(result), *column)
    return result


@kernel
def _flag_news(seeds: In, times: In, order: In, first_new: Id, flags: Out) -> int:
    """It counts the new points that follow another new one of the same seed."""
    repeats = 0
    for k in range(order.size):
        point, before = order[k], order[max(k - 1, 0)]
        follows = k > 0 and point >= first_new and seeds[point] == seeds[before]
        flags[k] = not (follows and times[point] == times[before])
        repeats += follows and before >= first_new
    return repeats


@kernel
def _measure_runs(starts: In, positions: In, lengths: Out) -> None:
    for run in range(lengths.size):
        first, end = starts[run], starts[run + 1]
        lengths[run] = 0
        for k in range(first + 1, end):
            if (positions[k] - positions[first]).norm_sqr() > 0:
                lengths[run] = end - first
                break
