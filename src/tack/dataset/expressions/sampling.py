"""The kernels that run a program's step at each place of a result, and what the step calls."""

from collections.abc import Callable
from typing import Any

from tack.dataset.analysis.centers import centre_value
from tack.dataset.analysis.gradients import cell_gradient
from tack.dataset.analysis.measures import corner_mean
from tack.dataset.authoring.launch import cell_views, edge_view, face_view
from tack.dataset.dataset import DataSet
from tack.dataset.shapes import PYRAMID
from tack.dataset.views.cells import inverse_jacobian
from tack.lang.func import device_class, func
from tack.lang.internal import select
from tack.lang.kernel import kernel
from tack.lang.roles import At, Domain, FieldView, Id, Int, Mat, Obj, Pack, Vec


@device_class
class Program:
    """`step(program, domain, c, j, m, k)` computes element k of each of the `outputs`.

    It reads `arrays` at k, and `views` in the entity c of `domain`: their values at corner j, and
    their derivatives at corner m, or for -1 at the centre. It gives whether the cell is regular.
    """

    def __init__(self, step: Any, **operands: Any) -> None:
        self.step = step
        vars(self).update(operands)


# --- What a step calls ---


@func
def at_corner(domain: Domain, u: FieldView, c: At, j: Id) -> Any:
    return u.real(u.corner_value(c, j))


@func
def at_middle(domain: Domain, u: FieldView, c: At, j: Id) -> Any:
    return corner_mean(domain, u, c)


@func
def at_centre(cells: Domain, u: FieldView, c: At, j: Id) -> Any:
    return centre_value(cells, u, c)


@func
def _twists(u: FieldView, c: At, pc: Vec) -> Any:
    """The mixed derivatives rs, st and rt. Shapes are linear along each axis, so these are exact,
    and the other second derivatives are zero.
    """
    r, _, t = u.derivatives(c, pc)
    r_along_s, _, t_along_s = u.derivatives(c, pc + [0.0, 1.0, 0.0])  # noqa: RUF005
    r_along_t, _, _ = u.derivatives(c, pc + [0.0, 0.0, 1.0])  # noqa: RUF005
    return r_along_s - r, t_along_s - t, r_along_t - r


@func
def _curvature(twists: Pack, inverse: Mat, a: Id, b: Id) -> Any:
    rs, st, rt = twists
    total = rs * (inverse[0, a] * inverse[1, b] + inverse[1, a] * inverse[0, b])
    total += st * (inverse[1, a] * inverse[2, b] + inverse[2, a] * inverse[1, b])
    return total + rt * (inverse[0, a] * inverse[2, b] + inverse[2, a] * inverse[0, b])


@func
def curvatures(cells: Domain, u: FieldView, c: At, m: Id) -> Any:
    """In a solid, the second derivatives xx, yy, zz, xy, yz and xz."""
    pc = select(m < 0, cells.parametric_center(), cells.parametric_point(max(m, 0)))
    if cells.ID == PYRAMID:  # The apex is singular, so take a point on the axis.
        pc = select(m == 4, 0.5, pc)
    _, dx, dy, dz = cell_gradient(cells, u, c, m)
    rs, st, rt = _twists(u, c, pc)
    x_rs, x_st, x_rt = _twists(cells.geometry, c, pc)
    # What a linear field would show in a cell that is itself twisted is no curvature.
    twists = (
        rs - (dx * x_rs.x + dy * x_rs.y + dz * x_rs.z),
        st - (dx * x_st.x + dy * x_st.y + dz * x_st.z),
        rt - (dx * x_rt.x + dy * x_rt.y + dz * x_rt.z),
    )
    inverse = inverse_jacobian(cells, c, pc)
    return (
        _curvature(twists, inverse, 0, 0),
        _curvature(twists, inverse, 1, 1),
        _curvature(twists, inverse, 2, 2),
        _curvature(twists, inverse, 0, 1),
        _curvature(twists, inverse, 1, 2),
        _curvature(twists, inverse, 0, 2),
    )


# --- Running it. `program_for` gives the program that has views of a domain ---


def run_in_place(program: Program, size: int) -> None:
    _each_value(program, size)


def run_within(data: DataSet, on: str, program_for: Callable[[Any], Program]) -> None:
    domains: list[Any]
    if on in ("faces", "edges"):
        domains = [face_view(data) if on == "faces" else edge_view(data)]
    else:
        domains = cell_views(data)
    for domain in domains:
        (_each_corner if on == "corners" else _each_entity)(domain, program_for(domain))


@kernel
def _each_value(program: Obj, size: Int) -> None:
    for k in range(size):
        program.step(program, 0, 0, 0, 0, k)


@kernel
def _each_entity(domain: Domain, program: Obj) -> None:
    for c in domain:
        program.step(program, domain, c, -1, -1, domain.entity_id(c))


@kernel
def _each_corner(cells: Domain, program: Obj) -> None:
    for c in cells:
        for j in range(cells.num_points(c)):
            program.step(program, cells, c, j, j, cells.corner_index(c, j))
