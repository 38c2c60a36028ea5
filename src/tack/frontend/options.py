"""What `@tack.kernel(...)` can ask for."""

from typing import NamedTuple

from tack.ir.types import ScalarType


class Options(NamedTuple):
    fast_math: bool = False
    check_bounds: bool = True
    parallel: bool = True
    precision: ScalarType | None = None
