"""The operations that users call by name. Each one here is a public name of `tack`.

One belongs here only if every device has an instruction for it that gives the same bits.
"""

import math
from typing import Any

from tack.ir import arithmetic
from tack.ir.operations.record import instruction


@instruction(llvm="@sqrt", c="sqrt", msl="precise::sqrt", cost=4, latency=16, uses_divider=True)
def sqrt(x: Any) -> Any:
    """The square root, correctly rounded."""
    return math.sqrt(x) if x >= 0 else math.nan


@instruction(llvm="@floor", c="floor")
def floor(x: Any) -> Any:
    """The largest whole number not above x, as a float."""
    return arithmetic.to_whole(math.floor, x)


@instruction(llvm="@ceil", c="ceil")
def ceil(x: Any) -> Any:
    """The smallest whole number not below x, as a float."""
    return arithmetic.to_whole(math.ceil, x)


@instruction(llvm="@fma", c="fma")
def fma(x: Any, y: Any, z: Any) -> Any:
    """`x * y + z`, rounded once."""
    return arithmetic.exact_multiply_add(x, y, z)
