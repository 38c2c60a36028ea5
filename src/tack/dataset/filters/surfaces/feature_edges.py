"""The edges that outline a surface."""

import enum
import math
from typing import Any

from tack.algorithms.allocation import new_array
from tack.algorithms.compaction import flagged
from tack.algorithms.moves import take
from tack.arrays.parameters import as_real
from tack.dataset.authoring.carry import Same, derive
from tack.dataset.authoring.ghosts import mark_lines
from tack.dataset.authoring.vectors import direction_of
from tack.dataset.connectivity.faces import FaceView
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.filters.selection.subset import visible
from tack.dataset.filters.surfaces.sheets import area_vectors, check_not_solid, edge_uses
from tack.dataset.shapes import Line
from tack.dataset.spaces import Constant
from tack.dataset.topology import uniform_topology
from tack.lang.constant import constant
from tack.lang.internal import i32
from tack.lang.kernel import kernel
from tack.lang.roles import Domain, Flag, In, Num, Out

_BOUNDARY, _FEATURE, _NON_MANIFOLD, _MANIFOLD = map(constant, (1, 2, 3, 4))


class EdgeKind(enum.IntEnum):
    """The values of the field "kind" that `feature_edges` adds."""

    BOUNDARY = _BOUNDARY
    FEATURE = _FEATURE
    NON_MANIFOLD = _NON_MANIFOLD
    MANIFOLD = _MANIFOLD


def feature_edges(
    data: DataSet,
    angle: float = 30.0,
    boundary: bool = True,
    feature: bool = True,
    non_manifold: bool = True,
    manifold: bool = False,
    fields: Any = None,
) -> DataSet:
    """Some edges of a surface, as lines on its points, with an `EdgeKind` in the field "kind".

    An edge has one cell on the `boundary`, and more than two if `non_manifold`. With two, it is a
    `feature` if their normals differ by `angle` degrees or more. `manifold` gives the rest of
    those with two.
    """
    check_not_solid(data, "feature_edges")
    if not 0 <= as_real(angle, "angle") <= 180:
        raise ValueError(f"angle must be from 0 to 180 degrees, not {angle}")
    data = visible(data)
    kinds, ends = new_array(0, i32, data.device), new_array(0, data.id_dtype, data.device)
    if data.topology.dimension == 2:
        faces = data.topology.faces()
        all_kinds = new_array(faces.num_faces, i32, data.device)
        wanted = bool(boundary), bool(feature), bool(non_manifold), bool(manifold)
        uses, cosine = edge_uses(data.topology), math.sin(math.radians(90 - angle))
        _classify(faces.sides, uses, area_vectors(data), cosine, *wanted, all_kinds)
        chosen = flagged(all_kinds)
        kinds = take(all_kinds, chosen)
        ends = new_array(2 * chosen.size, data.id_dtype, data.device)
        _list_ends(FaceView(faces, chosen), ends)
    lines = uniform_topology(Line, ends, data.num_points)
    result = mark_lines(derive(data, lines, points=Same(), cells=None, fields=fields))
    result.fields["kind"] = Field(Constant(result), kinds)
    return result


@kernel
def _classify(
    sides: In,
    uses: In,
    areas: In,
    cosine: Num,
    boundary: Flag,
    feature: Flag,
    non_manifold: Flag,
    manifold: Flag,
    kinds: Out,
) -> None:
    for edge in range(kinds.size):
        count, kind = uses[2 * edge] + uses[2 * edge + 1], 0
        if count == 2:
            first, second = direction_of(areas[sides[edge].x]), direction_of(areas[sides[edge].z])
            is_sharp = min(first.dot(second), 1.0) <= cosine
            kind = _FEATURE if feature and is_sharp else _MANIFOLD * manifold
        elif count:
            kind = _BOUNDARY * boundary if count == 1 else _NON_MANIFOLD * non_manifold
        kinds[edge] = kind


@kernel
def _list_ends(edges: Domain, ends: Out) -> None:
    for e in edges:
        ends[2 * e], ends[2 * e + 1] = edges.point_id(e, 0), edges.point_id(e, 1)
