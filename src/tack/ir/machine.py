"""The CPU that code is generated for, and how a launch uses it. Cached code needs both."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from tack.ir.nodes import WORKGROUP_SIZE
from tack.ir.types import ScalarType

MOST_COPIES = 8  # The most arrays of which a thread keeps its own copy, to accumulate into.
MOST_INNER_LANES = 32  # A sequential loop's rounds are proved independent up to this far apart.

# Tests force each path: no lanes, lanes along the parallel loop, or along any inner loop that can.
Policy: TypeAlias = Literal["auto", "scalar", "simd", "inner"]


class Machine(NamedTuple):
    register_bits: int
    has_masked_memory: bool  # Masked loads and stores cost no more than plain ones.
    policy: Policy = "auto"

    def masks_loads(self, type: ScalarType) -> bool:
        return self.has_masked_memory or (self.register_bits >= 256 and type.bits >= 32)

    def gathers(self, type: ScalarType) -> bool:
        """Whether to use gather and scatter instructions. AVX2's are no quicker than loads."""
        return self.has_masked_memory and type.bits >= 32


class Choice(NamedTuple):
    lanes: int  # Along the parallel loop: 1 if its iterations run one at a time.
    reason: str
    inner_lines: Sequence[int] = ()  # Of the inner loops that have lanes instead.
    has_workgroups: bool = False

    @property
    def grain(self) -> int:
        """How many iterations are best left to one thread together."""
        return WORKGROUP_SIZE if self.has_workgroups else self.lanes

    def __str__(self) -> str:
        if self.inner_lines:
            lines = " and ".join(map(str, self.inner_lines))
            return f"SIMD in the inner loop on line {lines}; for the parallel loop, {self.reason}"
        return f"{'scalar' if self.lanes == 1 else f'SIMD, {self.lanes} lanes'}: {self.reason}"
