"""What `@tack.kernel(...)` can ask for."""

from typing import NamedTuple


class Options(NamedTuple):
    fast_math: bool = False
    check_bounds: bool = True
