"""Joining all pieces on one rank."""

from collections.abc import Callable
from typing import Any

from tack.arrays.parameters import as_integer
from tack.communication.delivery import Message
from tack.dataset.authoring.ghosts import marks_of, with_duplicates
from tack.dataset.dataset import DataSet
from tack.dataset.marks import Ghosts
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.assemble import assemble
from tack.dataset.pieces.ghost_cells import own_parts
from tack.dataset.pieces.global_ids import agreed_tolerance
from tack.dataset.pieces.group import Group
from tack.dataset.pieces.parcels import IDS, Parcel
from tack.lang.creation import DeviceLike, zeros
from tack.lang.internal import Device, resolve_device, u8


def merge_pieces(
    pds: Any, root: int = 0, fields: Any = None, device: DeviceLike = None, tolerance: float = 0
) -> DataSet | None:
    """The whole mesh on the rank `root`, with each cell and point once, and None on the others.

    It is on `device`, by default that of the root's first piece. Points are matched as by
    `ghost_cells`, and are in the order of their global ids. Grids that fill a box give a grid.
    """
    pds = pds if isinstance(pds, PartitionedDataSet) else PartitionedDataSet(pds)

    def guests() -> list[Device]:
        if not 0 <= as_integer(root, "root") < pds.world.size:
            raise ValueError(f"root must be one of the {pds.world.size} ranks, not {root}")
        home = pds[0].device if device is None and len(pds) else resolve_device(device)
        return [home] if root == pds.world.rank else []

    group = Group(pds, guests=guests)
    root = group.agreed("root", lambda: int(root))
    [target] = group.world._gather(lambda: group.guests)[root]
    model, given = own_parts(group, group.agreed_fields(fields), agreed_tolerance(group, tolerance))

    def write(gid: int) -> dict[int, Message]:
        return {} if gid == target else {target: Parcel.of(gid, group.pieces[gid]).message()}

    def merge() -> DataSet | None:
        if target not in arrived:
            return None
        home = group.blocks.device(target)
        filled = {source: x for source, x in arrived[target].items() if x[IDS["points"]].size}
        whole = assemble([Parcel.received(*x, model, home) for x in filled.items()], model, home)
        _keep_only_given(whole, given)
        return whole

    arrived = group.deliver(write)
    return group.world._agree(merge)


def on_merged(
    local: Callable[..., Any], data: PartitionedDataSet, *args: Any, **kwargs: Any
) -> Any:
    """For an algorithm that needs the whole mesh at once. Rank 0 gets its result, others None."""
    whole = merge_pieces(data)
    return data.world._agree(lambda: None if whole is None else local(whole, *args, **kwargs))


def as_one_piece(
    local: Callable[..., Any], data: PartitionedDataSet, *args: Any, **kwargs: Any
) -> PartitionedDataSet:
    result = on_merged(local, data, *args, **kwargs)
    return PartitionedDataSet([] if result is None else [result], data.world)


def _keep_only_given(whole: DataSet, given: set[str]) -> None:
    """Drops the ids that were made for matching, and the marks of duplicates."""
    ids, marks = whole.global_ids, {}
    for on in ("cells", "points"):
        if on not in given:
            setattr(ids, on, None)
        none = zeros(whole.topology.count(on), u8, device=whole.device)
        if (rest := with_duplicates(marks_of(whole, on), none)).size and rest.max():
            marks[on] = rest
    whole.ghosts, whole.global_ids = Ghosts(**marks) if marks else None, ids if given else None
