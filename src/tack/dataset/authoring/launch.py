"""Running a kernel over the cells, faces or edges of a dataset."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from types import MethodType
from typing import Any, TypeVar

from tack.arrays.operands import Operand
from tack.dataset.authoring.common_arguments import check_dataset, field_of, positions_of
from tack.dataset.connectivity.edges import EdgeView, edge_numbers
from tack.dataset.connectivity.faces import Entities, FaceView
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.shapes import Vertex
from tack.dataset.views.cells import Cells
from tack.dataset.views.field_views import VARIES, ValuesView
from tack.lang.internal import Span, missing_member, render
from tack.lang.kernel import Kernel

View = TypeVar("View", bound=Cells | Entities)

# By its name in `incidence=`, the attribute through which cells find their faces or edges.
_INCIDENCE = {"faces": "face_numbers", "edges": "edge_numbers"}
# Those are too costly to find for every kernel, so this remembers which kernels have read them.
_incidence_read: "weakref.WeakKeyDictionary[Any, set[str]]" = weakref.WeakKeyDictionary()
_OF_REFERENCE_CELLS = {*dir(Vertex), "NODES"}


def for_each(
    kernel: Callable[..., Any],
    data: DataSet,
    domain: str,
    *args: Any,
    incidence: str | Iterable[str] = (),
) -> None:
    """Call `kernel(view, *args)` once for each shape among the entities of `domain`.

    That is "cells", "faces", "edges" or the name of a set of those. The kernel loops over the
    view, whose `entity_id` gives the index into outputs. Each `Field` in `args` becomes a view.
    `incidence` has the cells' "faces", "edges" or both found first. They are otherwise found when
    the kernel turns out to use them.
    """
    definition = kernel.__func__ if isinstance(kernel, MethodType) else kernel
    if not isinstance(definition, Kernel):
        raise TypeError(f"for_each runs a @tack.kernel, not {kernel!r}")
    on, ids = _resolve_domain(data, domain)
    args = _with_fields_of(data, args)
    asked = _attributes_for(incidence)
    if on != "cells":
        for name in asked:
            _numbers(data, name)
        _call(kernel, face_view(data, ids) if on == "faces" else edge_view(data, ids), args)
        return
    read = _incidence_read.setdefault(definition, set())
    for cells in cell_views(data, ids):
        if not cells.IS_REFERENCE:  # A kernel that loops to these must fail, not run no rounds.
            vars(cells).update(NUM_POINTS=VARIES, NUM_EDGES=VARIES)
        vars(cells).update({name: _numbers(data, name) for name in sorted(asked | read)})
        while (lacking := _lacking_in_call(kernel, cells, args)) is not None:
            vars(cells)[lacking] = _numbers(data, lacking)
            read.add(lacking)


def _attributes_for(incidence: str | Iterable[str]) -> set[str]:
    names = [incidence] if isinstance(incidence, str) else list(incidence)
    if any(name not in tuple(_INCIDENCE) for name in names):
        raise ValueError(f"incidence takes 'faces', 'edges' or both, not {incidence!r}")
    return {_INCIDENCE[name] for name in names}


def _numbers(data: DataSet, attribute: str) -> Any:
    topology = data.topology
    if attribute == "face_numbers":
        return topology.faces().numbers
    topology.edges()  # This checks the point ids.
    return edge_numbers(topology)


def _lacking_in_call(kernel: Callable[..., Any], cells: Cells, args: Sequence[Any]) -> str | None:
    """Runs the kernel. If the compiler finds that it needs an incidence, that is given instead."""
    try:
        _call(kernel, cells, args)
    except ValueError as error:
        if (missing := missing_member(error)) is None:
            raise
        name, span = missing
        if name in _INCIDENCE.values() and name not in vars(cells):
            return name
        if not cells.IS_REFERENCE and name in _OF_REFERENCE_CELLS:
            raise _for_chains(span, cells) from None
        raise
    return None


def _for_chains(span: Span, cells: Cells) -> ValueError:
    """The compiler would name a part of the views, which means nothing to the kernel's author."""
    problem = (
        f"a {type(cells.shape).__name__} has no reference cell, "
        "and so no parametric coordinates, NUM_POINTS or NODES"
    )
    hint = "loop to cells.num_points(c) and read corner_value(c, j), or triangulate the dataset"
    return ValueError(render(span, problem, hint))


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
    args = _with_fields_of(data, args)
    for cells in cell_views(data, ids, dimension, faces):
        _call(kernel, cells, args)


def cell_views(
    data: DataSet, ids: Operand | None = None, dimension: int | None = None, faces: bool = False
) -> list[Cells]:
    """One for each shape among the cells with these ids and this dimension, by default all."""
    views = [_placed(cells, data) for cells in data.topology.groups(ids, dimension)]
    for cells in views if faces else ():
        cells.face_numbers = data.topology.faces().numbers
    return views


def cell_views_by_id(data: DataSet) -> list[Cells]:
    """One for each shape, not to loop over: `from_id` gives the `c` of any cell of that shape."""
    return [_placed(data.topology.all_cells(shape), data) for shape in data.topology.shapes]


def face_view(data: DataSet, ids: Operand | None = None) -> FaceView:
    return _placed(FaceView(data.topology.faces(), ids), data)


def edge_view(data: DataSet, ids: Operand | None = None) -> EdgeView:
    positions_of(data)
    return _placed(EdgeView(data.topology.edges(), ids), data)


def view_of(field: Field, domain: Cells | Entities) -> ValuesView:
    """What a kernel that is given `domain` gets for a field."""
    bare = object.__new__(type(domain))
    parts = bare.__dict__ = vars(domain).copy()
    for name in ("geometry", *_INCIDENCE.values()):  # Their arrays would be passed once more.
        parts.pop(name, None)
    on = "cells" if isinstance(bare, Cells) else "faces" if isinstance(bare, FaceView) else "edges"
    return field.space.view(bare, on, field.values, domain.real)


def _placed(domain: View, data: DataSet) -> View:
    domain.real = data.dtype
    domain.geometry = view_of(data.geometry, domain)
    return domain


def _with_fields_of(data: DataSet, args: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(field_of(data, each) if isinstance(each, Field) else each for each in args)


def _call(kernel: Callable[..., Any], domain: Cells | Entities, args: Sequence[Any]) -> None:
    kernel(domain, *[view_of(each, domain) if isinstance(each, Field) else each for each in args])
