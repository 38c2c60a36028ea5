"""The oracle for kernels over arrays of bool, f16 and complex numbers.

CPython runs such a kernel as it is. Every iteration keeps to its own elements, every local to one
type, and no real product meets a sum, so nothing depends on order, static types or fusion.
"""

import math
from fractions import Fraction
from types import SimpleNamespace

import numpy as np

from fuzz.case import arrays_of, parameters_of
from fuzz.oracle.scalars import TYPE_OF, Invalid


def applies_to(call):
    return any(data.values.dtype not in TYPE_OF for data in arrays_of(call).values())


def _rounded(number, digits, least_exponent):
    number = _real(number)
    if not number or not math.isfinite(number):
        return np.float32(number)
    unit = Fraction(2) ** (max(math.frexp(number)[1] - 1, least_exponent) - digits)
    size = abs(round(Fraction(number) / unit) * unit)
    is_finite = size < 2 ** (2 - least_exponent)
    return np.float32(math.copysign(size if is_finite else math.inf, number))


def _real(number):
    if isinstance(number, Complex):
        raise Invalid("a complex number where a real one is needed")
    return number.item() if isinstance(number, np.generic) else number


def _half(number):
    return _rounded(number, 10, -14)


def _operator(formula, *, is_reflected=False):
    def apply(self, other):
        pair = (other, self) if is_reflected else (self, other)
        parts = [part for number in pair for part in (number.real, number.imag)]
        is_double = any(isinstance(part, np.float64) for part in parts)
        return formula(*map(np.float64 if is_double else np.float32, parts))

    return apply


class Complex:
    """The textbook's formulas, with each step rounded. NumPy's own may fuse some."""

    __array_ufunc__ = None  # So that NumPy's scalars leave an operation to this class.

    def __init__(self, real, imag):
        type = np.result_type(real, imag, np.float32).type
        self.real, self.imag = type(real), type(imag)

    __add__ = __radd__ = _operator(lambda a, b, c, d: Complex(a + c, b + d))
    __sub__ = _operator(lambda a, b, c, d: Complex(a - c, b - d))
    __rsub__ = _operator(lambda a, b, c, d: Complex(a - c, b - d), is_reflected=True)
    __mul__ = __rmul__ = _operator(lambda a, b, c, d: Complex(a * c - b * d, a * d + b * c))
    __eq__ = _operator(lambda a, b, c, d: int(a == c and b == d))
    __hash__ = None

    def __neg__(self):
        return Complex(-self.real, -self.imag)

    def __bool__(self):
        return bool(self.real or self.imag)

    def conjugate(self):
        return Complex(self.real, -self.imag)


class _Array:
    def __init__(self, values):
        self._values = values

    def __len__(self):
        return len(self._values)

    def __getitem__(self, index):
        value = self._values[index]
        if value.dtype.kind == "c":
            return Complex(value.real, value.imag)
        if value.dtype == np.float16:
            return np.float32(value)
        return value if value.dtype.kind == "f" else int(value)

    def __setitem__(self, index, value):
        type = self._values.dtype
        if type.kind == "c":
            self._values.real[index], self._values.imag[index] = value.real, value.imag
        else:
            convert = bool if type.kind == "b" else _half if type == np.float16 else _real
            self._values[index] = convert(value)


_TACK = SimpleNamespace(
    kernel=lambda function: function,
    func=lambda function: function,
    bool=lambda number: int(bool(number)),
    f16=_half,
    bf16=lambda number: _rounded(number, 7, -126),
)


def final_arrays(source, call):
    memory = {name: data.values.copy() for name, data in arrays_of(call).items()}
    names = {"tack": _TACK, "complex": Complex}
    exec(source.replace("import tack\n", "\n"), names)
    names["main"](*[_Array(memory[name]) for name in parameters_of(call)])
    return memory
