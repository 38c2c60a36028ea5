"""The text of a `print` or of an assertion's message. The host makes it, for every device."""

from collections.abc import Iterable, Sequence

import numpy as np

from tack.ir.types import COMPLEX, ScalarType

_CHOOSES_DIGITS = (*"eEfFgGn%",)  # The presentation types that have a precision of their own.

# A complex number has two fields, whose specifications end in these. The second writes it all.
REAL_PART, IMAGINARY_PART = "r", "j"


class _Shown:
    """Unless a format chooses its digits, a float gets the fewest that read back as itself."""

    def __init__(self, value: complex, type: ScalarType, previous: float = 0) -> None:
        self._value, self._type, self._previous = value, type, previous
        self._text = str(type.numpy_dtype.type(value))

    def __format__(self, specification: str) -> str:
        if specification == REAL_PART:
            return ""
        if specification.endswith(IMAGINARY_PART):
            whole = _Shown(complex(self._previous, self._value), COMPLEX[self._type])
            return format(whole, specification.removesuffix(IMAGINARY_PART))
        if not specification:
            return self._text
        has_precision = specification.partition(".")[2][:1].isdigit()
        if isinstance(self._value, int) or has_precision or specification.endswith(_CHOOSES_DIGITS):
            return format(self._value, specification)
        return format((complex if self._type.is_complex else float)(self._text), specification)


def format_values(template: str, values: Iterable[tuple[int | float, ScalarType]]) -> str:
    """`template` is for `str.format`, and has a field for each value."""
    pairs = list(values)
    return template.format(*[_Shown(*pair, pairs[k - 1][0]) for k, pair in enumerate(pairs)])


def format_words(template: str, types: Sequence[ScalarType], words: Sequence[int]) -> str:
    """For values that `Builder.as_word` gave."""
    values = []
    for word, type in zip(words, types, strict=False):
        data = (word % 2**64).to_bytes(8, "little")
        values.append(np.frombuffer(data, type.numpy_dtype.newbyteorder("<"), 1).item())
    return format_values(template, zip(values, types, strict=True))
