"""Where the arrays of a call lie in memory: whether they overlap, and whether they are aligned."""

from collections.abc import Sequence

from tack.runtime.backend import Backend
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.plan import Outline


def are_disjoint(outline: Outline, buffers: Sequence[DeviceBuffer]) -> bool:
    """Whether no written array shares memory with another that the kernel uses."""
    if are_spans_apart(outline, buffers):
        return True
    has_views = any(buffers[slot].is_window for slot in outline.used)
    return has_views and all(gap is None for gap in overlaps(outline, buffers).values())


def are_spans_apart(outline: Outline, buffers: Sequence[DeviceBuffer]) -> bool:
    """The same, if each view had the gaps between its elements too."""
    read_end = written_end = 0
    for start, slot in sorted([(buffers[slot].address, slot) for slot in outline.spans]):
        if nbytes := buffers[slot].nbytes:
            is_written = slot in outline.written
            if start < written_end or (is_written and start < read_end):
                return False
            if is_written:
                written_end = start + nbytes
            else:
                read_end = max(read_end, start + nbytes)
    return True


def broken_by_overlap(outline: Outline, buffers: Sequence[DeviceBuffer]) -> frozenset[int]:
    """The claims that fail in a call whose arrays are not disjoint."""
    rivals, separate = outline.assumptions.rivals, outline.assumptions.separate
    shared = [claim for claim, own, other in rivals if buffers[own].overlaps(buffers[other])]
    return frozenset([*separate, *shared])


def check_writable(outline: Outline, buffers: Sequence[DeviceBuffer], flags: list[bool]) -> None:
    for slot, buffer in outline.written.items():
        if not flags[slot]:
            problem = f"kernel '{outline.name}' writes to '{buffer.name}', which is read-only"
            if buffers[slot].repeats_scalars():
                problem += ", as it is broadcast, or its elements overlap in another way"
            raise ValueError(f"{problem}: pass a writable array, or a copy")


def check_alignment(outline: Outline, buffers: Sequence[DeviceBuffer], backend: Backend) -> None:
    for slot in outline.atomic if backend.supports_unaligned_access else outline.used:
        buffer = buffers[slot]
        if buffer.address % buffer.dtype.stored.itemsize and buffer.size:
            raise ValueError(
                f"'{outline.used[slot].name}' is misaligned: kernel '{outline.name}' needs its "
                f"address to be a multiple of {buffer.dtype.stored.itemsize}. Pass a copy"
            )


def overlaps(
    outline: Outline, buffers: Sequence[DeviceBuffer]
) -> dict[tuple[int, int], int | None]:
    """For the slots of each written buffer and each other: the bytes between them, if they meet."""
    return {
        (a, b): buffers[b].address - buffers[a].address if buffers[a].overlaps(buffers[b]) else None
        for a in outline.written
        for b in outline.used
        if a != b
    }
