"""Numbers in text, which has no types."""

import numpy as np

from tack.lang.internal import HostArray


def fits_f32(values: HostArray) -> bool:
    """Whether each of these doubles, as an f32, still has all the decimals that it was given."""
    with np.errstate(all="ignore"):
        errors = abs(values.astype(np.float32) - values)
        values, errors = values[errors > 0], errors[errors > 0]
        # In units of the finest decimal place that the error leaves right, it must be whole.
        units = values / 10 ** np.ceil(np.log10(2 * errors))
        return bool((abs(units - units.round()) < 1e-15 * abs(units)).all())


def numbers_in(text: bytes) -> HostArray:
    """Brackets and commas only part them."""
    return np.array(text.translate(bytes.maketrans(b"(),", b"   ")).split(), np.float64)
