"""Array arguments whose contents may be worth compiling in: see `passes/tables.py`."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, eq=False)
class Tables:
    """The arrays that a kernel never writes, and that each iteration goes through in a loop."""

    slots: tuple[int, ...]
    steering: tuple[int, ...]  # The slots of those from which the kernel computes indices.
    counts: tuple[int, ...]  # The slots of the scalars that say how long those loops are.
