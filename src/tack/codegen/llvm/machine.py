"""The processor that code is generated for, and how a launch uses it."""

from typing import Literal, NamedTuple

from tack.ir.types import ScalarType

MOST_COPIES = 8  # Of accumulators, per launch and thread.


class Machine(NamedTuple):
    register_bits: int
    has_masked_memory: bool  # Masked loads and stores cost no more than plain ones.
    policy: Literal["auto", "scalar", "simd"] = "auto"  # Tests force each path.

    def masks_loads(self, type: ScalarType) -> bool:
        return self.has_masked_memory or (self.register_bits >= 256 and type.bits >= 32)

    def gathers(self, type: ScalarType) -> bool:
        """Whether to use gather and scatter instructions. AVX2's are no quicker than loads."""
        return self.has_masked_memory and type.bits >= 32


class Choice(NamedTuple):
    lanes: int  # 1 for scalar code.
    reason: str

    def __str__(self) -> str:
        return f"{'scalar' if self.lanes == 1 else f'SIMD, {self.lanes} lanes'}: {self.reason}"
