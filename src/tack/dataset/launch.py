"""Running a kernel over the cells, faces or edges of a dataset."""

import re
import weakref
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, TypeVar

from tack.arrays.operands import Operand
from tack.dataset.arguments import check_dataset, positions_of
from tack.dataset.cells import Cells
from tack.dataset.dataset import DataSet
from tack.dataset.edges import EdgeView
from tack.dataset.faces import Entities, FaceView
from tack.dataset.field_views import ValuesView
from tack.dataset.fields import Field, check_belongs
from tack.dataset.shapes import Vertex
from tack.lang.kernel import Kernel

View = TypeVar("View", bound=Cells | Entities)

# The kernels known to ask cells for their faces, which are too costly to find for every kernel.
_walk_faces: "weakref.WeakSet[Any]" = weakref.WeakSet()

_MISSING = re.compile(r"an? \w+ object has no attribute '(\w+)' that kernel code can see")
_OF_REFERENCE_CELLS = {*dir(Vertex), "NODES"}


def for_each(kernel: Callable[..., Any], data: DataSet, domain: str, *args: Any) -> None:
    """Call `kernel(view, *args)` once for each shape among the entities of `domain`.

    That is "cells", "faces", "edges" or the name of a set of those. The kernel loops over the
    view, whose `entity_id` gives the index into outputs. Each `Field` in `args` becomes a view.
    """
    definition = kernel.__func__ if isinstance(kernel, MethodType) else kernel
    if not isinstance(definition, Kernel):
        raise TypeError(f"for_each runs a @tack.kernel, not {kernel!r}")
    on, ids = _resolve_domain(data, domain)
    _check_fields(data, args)
    if on != "cells":
        _call(kernel, face_view(data, ids) if on == "faces" else edge_view(data, ids), args)
        return
    for cells in cell_views(data, ids, faces=definition in _walk_faces):
        if not cells.IS_REFERENCE:  # A kernel that loops to these must fail, not run no rounds.
            vars(cells).update(NUM_POINTS=None, NUM_EDGES=None)
        try:
            if _call_over_cells(kernel, data, cells, args):
                _walk_faces.add(definition)
        except ValueError as error:
            if not cells.IS_REFERENCE and _missing_attribute(error) in _OF_REFERENCE_CELLS:
                raise _for_chains(error, cells) from None
            raise


def _call_over_cells(
    kernel: Callable[..., Any], data: DataSet, cells: Cells, args: Sequence[Any]
) -> bool:
    """Whether the kernel turned out to need the faces, which `cells` lacked."""
    try:
        _call(kernel, cells, args)
        return False
    except ValueError as error:
        if _missing_attribute(error) != "face_numbers":
            raise
    cells.face_numbers = data.topology.faces()._numbers  # The compiler refused: nothing has run.
    _call(kernel, cells, args)
    return True


def _missing_attribute(error: ValueError) -> str | None:
    found = _MISSING.search(str(error))
    return found[1] if found else None


def _for_chains(error: ValueError, cells: Cells) -> ValueError:
    """The compiler would name a part of the views, which means nothing to the kernel's author."""
    problem = (
        f"a {type(cells.shape).__name__} has no reference cell, "
        "and so no parametric coordinates, NUM_POINTS or NODES"
    )
    place = _MISSING.sub(problem, str(error)).rpartition("\nhint: ")[0]
    hint = "loop to cells.num_points(c) and read corner_value(c, j), or triangulate the dataset"
    return ValueError(f"{place}\nhint: {hint}")


def _resolve_domain(data: DataSet, domain: Any) -> tuple[str, Operand | None]:
    check_dataset(data)
    if domain in ("cells", "faces", "edges"):
        return domain, None
    members = data.sets.get(domain) if isinstance(domain, str) else None
    if domain == "points" or (members is not None and members.on == "points"):
        raise ValueError("for_each does not run over points: loop over their ids in a plain kernel")
    if members is None:
        raise ValueError(
            f"the domain must be 'cells', 'faces', 'edges' or one of the sets {list(data.sets)}, "
            f"not {domain!r}"
        )
    return members.on, members.ids


def launch(
    kernel: Callable[..., Any],
    data: DataSet,
    *args: Any,
    ids: Operand | None = None,
    dimension: int | None = None,
    faces: bool = False,
) -> None:
    """As `for_each`, over the views that `cell_views` gives."""
    _check_fields(data, args)
    for cells in cell_views(data, ids, dimension, faces):
        _call(kernel, cells, args)


def cell_views(
    data: DataSet, ids: Operand | None = None, dimension: int | None = None, faces: bool = False
) -> list[Cells]:
    """One for each shape among the cells with these ids and this dimension, by default all."""
    views = [_placed(cells, data) for cells in data.topology._groups(ids, dimension)]
    for cells in views if faces else ():
        cells.face_numbers = data.topology.faces()._numbers
    return views


def cell_views_by_id(data: DataSet) -> list[Cells]:
    """One for each shape, not to loop over: `from_id` gives the `c` of any cell of that shape."""
    return [_placed(data.topology._all_cells(shape), data) for shape in data.topology.shapes]


def face_view(data: DataSet, ids: Operand | None = None) -> FaceView:
    return _placed(FaceView(data.topology.faces(), ids), data)


def edge_view(data: DataSet, ids: Operand | None = None) -> EdgeView:
    positions_of(data)
    return _placed(EdgeView(data.topology.edges(), ids), data)


def view_of(field: Field, domain: Cells | Entities) -> ValuesView:
    """What a kernel that is given `domain` gets for a field."""
    bare = object.__new__(type(domain))
    parts = bare.__dict__ = vars(domain).copy()
    for name in ("geometry", "face_numbers"):  # Their arrays would be passed once more.
        parts.pop(name, None)
    on = "cells" if isinstance(bare, Cells) else "faces" if isinstance(bare, FaceView) else "edges"
    return field.space._view(bare, on, field.values, domain.real)


def _placed(domain: View, data: DataSet) -> View:
    domain.real = data.dtype
    domain.geometry = view_of(data.geometry, domain)
    return domain


def _check_fields(data: DataSet, args: Sequence[Any]) -> None:
    for each in args:
        if isinstance(each, Field):
            check_belongs(each, data.topology)


def _call(kernel: Callable[..., Any], domain: Cells | Entities, args: Sequence[Any]) -> None:
    kernel(domain, *[view_of(each, domain) if isinstance(each, Field) else each for each in args])
