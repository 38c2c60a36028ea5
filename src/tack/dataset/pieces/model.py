"""What all pieces of a mesh have in common, so that any rank can make another."""

from typing import Any, NamedTuple

from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.arrays.operands import element_of
from tack.dataset.authoring.carry import shallow_copy
from tack.dataset.authoring.common_arguments import positions_of
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.joining.labels import among_strings, common_labels
from tack.dataset.pieces.group import Group
from tack.dataset.topology import StructuredTopology, UnstructuredTopology
from tack.dataset.windows import whole_image
from tack.lang.elements import DType
from tack.lang.internal import HostArray, ScalarType, f32, i32, i64, u8

CARRIED = ("points", "cells", "corners")  # Faces and edges are numbered anew in each piece.


class Column(NamedTuple):
    """An array with a value for each of the "points", "cells" or "corners"."""

    on: str
    role: str
    name: str = ""
    space: Any = None  # A field's class of spaces, and the arguments.

    def __str__(self) -> str:
        return f"the {self.role} {self.name!r} on the {self.on}"


Labels = dict[Column, dict[str, Any]]


def column_of(name: str, field: Field) -> Column:
    return Column(field.space.on, "field", name, (type(field.space), field.space._arguments))


class Grid(NamedTuple):
    """A structured piece. An image has the `frame` of its whole, and its `window` in that."""

    dims: tuple[int, ...]
    start: tuple[int, ...]
    is_rectilinear: bool
    frame: HostArray | None = None
    window: tuple[int, ...] = (0, 0, 0)


class _Note(NamedTuple):
    columns: dict[Column, DType]
    labels: Labels
    whole: dict[str, Any]
    kind: type
    dtype: ScalarType
    id_dtype: ScalarType
    id_names: dict[str, str]
    grid: Grid | None
    frame: dict[Any, Any] | None  # None if the piece is empty.


class Model:
    """The pieces' fields and sets, and what describes the mesh as a whole. Empty pieces, which
    need not have the fields, count only if all are empty.
    """

    def __init__(self, group: Group) -> None:
        every = group.gather(lambda _, piece: _note_of(piece))
        labels = _labels_in_common([note.labels for note in every.values() if note.frame])
        if any(x.frame and _lists_other_strings(x.labels, labels) for x in every.values()):
            group.replace(lambda _, piece: _with_strings(piece, labels))
            every = group.gather(lambda _, piece: _note_of(piece))
        group.check_alike({gid: x.frame and x.frame | x.columns for gid, x in every.items()})
        notes = [note for note in every.values() if note.frame] or [*every.values(), _NOTHING][:1]
        first = notes[0]
        self.columns, self.labels, self.whole = first.columns, labels or first.labels, first.whole
        self.dtype, self.id_names = first.dtype, first.id_names
        self.id_dtype = i64 if any(note.id_dtype is i64 for note in notes) else i32
        self.kind = first.kind if len({note.kind for note in notes}) == 1 else UnstructuredTopology
        self.grids = {gid: note.grid for gid, note in every.items()}

    def describe(self, data: DataSet) -> DataSet:
        return data._describe(self.whole) if self.whole else data


_NOTHING = _Note({}, {}, {}, UnstructuredTopology, f32, i32, {}, None, None)


def _labels_in_common(every: list[Labels]) -> Labels:
    columns = dict.fromkeys(column for labels in every for column in labels)
    return {x: common_labels(x.name, [each[x] for each in every if x in each]) for x in columns}


def _lists_other_strings(own: Labels, common: Labels) -> bool:
    return any(each.get("strings") != common[x].get("strings") for x, each in own.items())


def _with_strings(piece: DataSet, common: Labels) -> DataSet:
    """Each piece may list other strings, but a value must mean the same in all."""
    result = shallow_copy(piece)
    for name, field in piece.fields.pairs() if piece.num_points else ():
        if field.strings is not None and (labels := common.get(column_of(name, field))):
            values = among_strings(field, labels["strings"])
            result.fields[name, field.space] = Field.labelled(field.space, values, labels)
    return result


def frame_of(piece: DataSet) -> dict[Any, Any] | None:
    """Positions can be compared only if they have one type."""
    return {"their dtype": piece.dtype} if piece.num_points else None


def _note_of(piece: DataSet) -> _Note:
    fields = {column_of(name, x): x for name, x in piece.fields.pairs() if x.space.on in CARRIED}
    columns = {column: element_of(field.values) for column, field in fields.items()}
    columns |= {Column(x.on, "set", name): u8 for name, x in piece.sets.items() if x.on in CARRIED}
    return _Note(
        columns,
        {column: field.labels() for column, field in fields.items()},
        piece._description(),
        type(piece.topology),
        piece.dtype,
        piece.id_dtype,
        {} if piece.global_ids is None else piece.global_ids._names,
        _grid_of(piece),
        frame_of(piece),
    )


def _grid_of(piece: DataSet) -> Grid | None:
    topology, points = piece.topology, positions_of(piece)
    if not isinstance(topology, StructuredTopology) or not piece.num_points:
        return None
    dims, start = topology._dims, topology._start
    if isinstance(points, UniformCoordinates) and points.dims == dims:
        return Grid(dims, start, False, *whole_image(points))
    return Grid(dims, start, isinstance(points, CartesianProduct) and points.dims == dims)
