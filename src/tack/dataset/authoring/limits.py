"""The one way in which filters compare a field with a limit or a level.

For floats, the number is rounded to the field's type. Integers meet it exactly.
"""

import math
import numbers
from typing import Any

from tack.arrays.parameters import as_real
from tack.lang.internal import ScalarType, convert


def limit_for(type: ScalarType, number: Any, role: str) -> int | float:
    """What the values of `type` are to be compared with, without any further rounding."""
    if math.isnan(real := as_real(number, role)):
        raise ValueError(f"{role} cannot be NaN")
    exact = int(number) if isinstance(number, numbers.Integral) else real
    return float(convert(exact, type)) if type.is_float else exact
