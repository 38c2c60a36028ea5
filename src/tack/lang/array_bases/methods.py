"""An array's operators, and its methods that compute.

The work is done in `tack.numerics`, which needs arrays and the algorithms itself. So its modules
are loaded by name, on first use.
"""

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tack.lang.array_bases.description import ArrayDescription
from tack.runtime.buffers import HostArray
from tack.runtime.system.locks import import_once

if TYPE_CHECKING:  # So that the import check sees them.
    from tack.numerics import (  # noqa: F401
        axis_reductions,
        complex_parts,
        elementwise,
        functions,
        products,
        selection,
        showing,
    )

_ELEMENTWISE = "tack.numerics.elementwise"
_PRODUCTS = "tack.numerics.products"
_FUNCTIONS = "tack.numerics.functions"
_REDUCTIONS = "tack.numerics.axis_reductions"
_SHOWING = "tack.numerics.showing"
_PARTS = "tack.numerics.complex_parts"
SELECTION = "tack.numerics.selection"

_Binary = Callable[[Any, Any], Any]


def _unary(name: str) -> Callable[[Any], Any]:
    return lambda self: import_once(_ELEMENTWISE).operate(name, self)


def _binary(name: str, is_in_place: bool = False) -> _Binary:
    def method(self: Any, other: Any) -> Any:
        if other is None:
            return NotImplemented
        return import_once(_ELEMENTWISE).operate(name, self, other, is_in_place)

    return method


def _forms(name: str) -> tuple[_Binary, _Binary, _Binary]:
    """The plain, the reflected and the in-place method."""

    def reflected(self: Any, other: Any) -> Any:
        return import_once(_ELEMENTWISE).operate(name, other, self)

    return _binary(name), reflected, _binary(name, is_in_place=True)


def _part(name: str, doc: str) -> Any:
    def get(self: Any) -> Any:
        return import_once(_PARTS).part_of(self, name)

    return property(get, lambda self, value: get(self).__setitem__(..., value), doc=doc)


class ArrayMethods(ArrayDescription):
    """They follow NumPy 2, and run on the array's device."""

    __slots__ = ()

    if TYPE_CHECKING:

        def numpy(self) -> HostArray: ...
        def __getitem__(self, index: Any) -> Any: ...
        def _whole(self, name: str) -> Any: ...

    # --- Operators ---

    __add__, __radd__, __iadd__ = _forms("add")
    __sub__, __rsub__, __isub__ = _forms("subtract")
    __mul__, __rmul__, __imul__ = _forms("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _forms("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _forms("floor_divide")
    __mod__, __rmod__, __imod__ = _forms("remainder")
    __and__, __rand__, __iand__ = _forms("bitwise_and")
    __or__, __ror__, __ior__ = _forms("bitwise_or")
    __xor__, __rxor__, __ixor__ = _forms("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _forms("left_shift")
    __rshift__, __rrshift__, __irshift__ = _forms("right_shift")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")
    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("absolute"), _unary("invert")
    __hash__ = object.__hash__

    def __pow__(self, other: Any) -> Any:
        return import_once(_ELEMENTWISE).power(self, other, False)

    def __rpow__(self, other: Any) -> Any:
        return import_once(_ELEMENTWISE).power(other, self, False)

    def __ipow__(self, other: Any) -> Any:
        return import_once(_ELEMENTWISE).power(self, other, True)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __matmul__(self, other: Any) -> Any:
        return import_once(_PRODUCTS).matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return import_once(_PRODUCTS).matmul(other, self)

    def __imatmul__(self, other: Any) -> Any:
        return import_once(_PRODUCTS).matmul(self, other, self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return import_once(_FUNCTIONS).call_ufunc(ufunc, method, inputs, options)

    def _as_intrinsic_argument(self, name: str, arguments: Any, options: Any) -> Any:
        return import_once(_FUNCTIONS).call_intrinsic(name, arguments, options)

    # --- Complex numbers ---

    real = _part("real", "A view of the real parts. An array of real numbers gives itself.")
    imag = _part("imag", "A view of the imaginary parts. Real numbers give read-only zeros.")

    def conjugate(self) -> Any:
        """A new array, with each imaginary part negated."""
        return import_once(_ELEMENTWISE).operate("conjugate", self)

    conj = conjugate

    # --- Reductions ---

    # With no axis they cover every component, and give a Python number. Otherwise they give an
    # array, and the axes are numbered as those of `numpy()` are. NumPy's functions of the same
    # names call them, and the options that only NumPy has are left to it.

    def sum(self, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        """The sum, in all or along axes. Floats add pairwise, in their own precision.

        That of all integers is an exact `int`. Along an axis, they add in 64 bits.
        """
        return self._reduce("sum", axis, keepdims, options)

    def mean(self, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        """The sum over the number of its terms; NaN if there are none."""
        return self._reduce("mean", axis, keepdims, options)

    def min(self, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        """The least component, in all or along axes: NaN if there is one, and -0.0 before 0.0."""
        return self._reduce("min", axis, keepdims, options)

    def max(self, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        """The greatest component, in all or along axes: NaN if there is one, 0.0 before -0.0."""
        return self._reduce("max", axis, keepdims, options)

    def any(self, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        """Whether some component is nonzero, in all or along axes."""
        return self._reduce("any", axis, keepdims, options)

    def all(self, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        """Whether every component is nonzero, in all or along axes."""
        return self._reduce("all", axis, keepdims, options)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False, **options: Any) -> Any:
        """Where the least component or a NaN first is: along an axis, or in row-major order."""
        return self._reduce("argmin", axis, keepdims, options)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False, **options: Any) -> Any:
        """Where the greatest component or a NaN first is: along an axis, or in row-major order."""
        return self._reduce("argmax", axis, keepdims, options)

    def _reduce(self, name: str, axis: Any, keepdims: bool, options: dict[str, Any]) -> Any:
        is_plain = axis is None and not keepdims and all(x is None for x in options.values())
        if is_plain and name in ("sum", "mean", "min", "max"):
            return self._whole(name)
        return import_once(_REDUCTIONS).reduce(name, self, axis, keepdims=keepdims, **options)

    # --- Looking ---

    def __repr__(self) -> str:
        return str(import_once(_SHOWING).as_repr(self))

    def __str__(self) -> str:
        return str(import_once(_SHOWING).as_str(self))

    def __format__(self, spec: str) -> str:
        is_number = not (self._shape or self._spec.element_shape)
        return format(self.item(), spec) if spec and is_number else super().__format__(spec)

    def __iter__(self) -> Iterator[Any]:
        """`a[0]`, `a[1]` and so on. For many elements, `tolist()` is far quicker."""
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        matches = self == value
        return bool(matches.any() if isinstance(matches, ArrayMethods) else matches)

    if not TYPE_CHECKING:

        def to_numpy(self):
            """As `numpy`, under the name that Matplotlib looks for."""
            return self.numpy()

    def tolist(self) -> Any:
        """The values as nested lists of Python numbers."""
        return self.numpy().tolist()

    def item(self) -> Any:
        """The one scalar that the array holds, as a Python number."""
        if self.scalar_size != 1:
            raise ValueError(f"item() takes an array of one scalar, not of {self.scalar_size}")
        return self.numpy().item()

    def _number(self) -> Any:
        if self.scalar_size != 1:
            raise TypeError(f"an array of {self.scalar_size} scalars is not one Python number")
        return self.item()

    def __float__(self) -> float:
        return float(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._number(), digits)

    def __complex__(self) -> complex:
        return complex(self._number())

    def __index__(self) -> int:
        if self._shape or self._spec.element_shape or not self._spec.element.is_integer:
            raise TypeError("only an array of integers with no dimensions is an index")
        return int(self.item())

    def __bool__(self) -> bool:
        if self.scalar_size != 1:
            raise ValueError(
                f"the truth value of an array of {self.scalar_size} scalars is ambiguous: "
                "use a.any(), a.all(), a.size or `a is not None`"
            )
        return bool(self.item())
