"""The processor that code is generated for, and how a launch uses it."""

from typing import Literal, NamedTuple


class Machine(NamedTuple):
    register_bits: int
    has_masked_memory: bool  # Masked loads and stores cost no more than plain ones.
    policy: Literal["auto", "scalar", "simd"] = "auto"  # Tests force each path.


class Choice(NamedTuple):
    lanes: int  # 1 for scalar code.
    reason: str

    def __str__(self) -> str:
        return f"{'scalar' if self.lanes == 1 else f'SIMD, {self.lanes} lanes'}: {self.reason}"
