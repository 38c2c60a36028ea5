"""Exodus: its node sets, and its points in the file's precision."""

from typing import Any

import numpy as np

from tack.dataset.exchange import names
from tack.dataset.exchange.columns import Column
from tack.dataset.exchange.snapshots import Blocks, Mesh, meshes_in, snapshot_of
from tack.dataset.files.requests import update
from tack.lang.internal import HostArray

_OBJECTS = (
    "ELEM_BLOCK", "FACE_BLOCK", "EDGE_BLOCK", "ELEM_SET", "SIDE_SET", "FACE_SET", "EDGE_SET",
    "NODE_SET",
)  # fmt: skip
_PLACES = "ImplicitNodeId"  # Each point's place in the file, from 1.


def switch_exodus_on(reader: Any) -> None:
    for kind in (getattr(reader, name) for name in _OBJECTS):
        for k in range(reader.GetNumberOfObjects(kind)):
            reader.SetObjectStatus(kind, k, 1)
            for attribute in range(reader.GetNumberOfObjectAttributes(kind, k)):
                reader.SetObjectAttributeStatus(kind, k, attribute, 1)
    for kind in (getattr(reader, name) for name in [*_OBJECTS, "NODAL", "GLOBAL"]):
        for k in range(reader.GetNumberOfObjectArrays(kind)):
            reader.SetObjectArrayStatus(kind, k, 1)
    reader.GenerateGlobalNodeIdArrayOn()
    reader.GenerateGlobalElementIdArrayOn()
    reader.GenerateImplicitNodeIdArrayOn()


def restore_exodus(reader: Any, step: float | None, exodus: Blocks) -> None:
    """VTK widens all that a file of f32 has, so such a file is told by its values."""
    meshes, points = meshes_in(exodus), _all_points(reader, step, is_displaced=False)
    stored = [points, *(x.values for mesh in meshes for x in mesh.tables["points"])]
    with np.errstate(over="ignore"):
        has_doubles = any((abs(x.astype("f4") - x) > 0).any() for x in stored if x.dtype == float)
    points = _all_points(reader, step, is_displaced=True) if has_doubles else points
    for mesh in meshes:
        for places in [x for x in mesh.tables["points"] if x.name == _PLACES]:
            mesh.tables["points"] = [x for x in mesh.tables["points"] if x is not places]
            if has_doubles and len(points):
                mesh.coordinates = [Column("Points", points[places.values - 1], {})]
    _make_node_sets(exodus)


def _all_points(source: Any, step: float | None, *, is_displaced: bool) -> HostArray:
    """VTK rounds them only when it picks out those of a block."""
    reader = type(source)(file_name=source.GetFileName(), squeeze_points=False)
    reader.UpdateInformation()
    reader.SetApplyDisplacements(is_displaced)
    update(reader, step)
    found = (x.coordinates[0].values for x in meshes_in(snapshot_of(reader.GetOutput())))
    return max(found, key=len, default=np.empty((0, 3), np.float32))


def _make_node_sets(exodus: Blocks) -> None:
    """VTK copies each node set into a block of vertices. In Tack it is a set of points."""

    def node_ids(mesh: Mesh) -> Any:
        return next((x.values for x in mesh.tables["points"] if "global_ids" in x.roles), [])

    groups = dict(exodus.blocks)
    if not isinstance(node_sets := groups.get("Node Sets"), Blocks):
        return
    for k, (name, members) in enumerate(node_sets.blocks):
        node_sets.blocks[k] = name, None
        for mesh in meshes_in(groups["Element Blocks"]) if isinstance(members, Mesh) else ():
            flags = np.isin(node_ids(mesh), node_ids(members))  # type: ignore[arg-type]
            column = Column(f"{names.SET_PREFIX}{name}", flags.astype(np.uint8), {})
            mesh.tables["points"] += [column] if flags.any() else []
