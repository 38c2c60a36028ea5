"""What the passes over a thread's code need to know about a vendor's language and compiler."""

from collections.abc import Container
from typing import NamedTuple

from tack.ir.types import ScalarType


class Toolchain(NamedTuple):
    fast_shared_atomics: Container[tuple[str, ScalarType]]
    has_votes: bool  # The intrinsic `anywhere`.
    has_wide_accesses: bool
    hides_widenings: bool
    hides_wide_sums: bool
    has_goto: bool
    has_subgroups: bool
