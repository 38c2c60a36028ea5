"""The device that a program is compiled for, as far as the passes need to know it."""

from dataclasses import dataclass
from typing import Literal

from tack.ir.nodes import WORKGROUP_SIZE


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    # A CPU runs stretches of iterations in SIMD lanes, and its calls return when they are done. A
    # GPU runs a thread for each few iterations, and queues its launches.
    kind: Literal["cpu", "gpu"]
    reduction_group_size: int  # The fewest iterations that are worth a partial result.
    most_reduction_groups: int = 1024

    @property
    def is_gpu(self) -> bool:
        return self.kind == "gpu"


CPU = Target(kind="cpu", reduction_group_size=32)
GPU = Target(kind="gpu", reduction_group_size=WORKGROUP_SIZE)
