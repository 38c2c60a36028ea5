"""Element types: scalars, and fixed-size vectors and matrices of them."""

import math
import operator
import sys
from dataclasses import dataclass
from types import FrameType, FunctionType
from typing import Any, TypeAlias, cast

import numpy as np

from tack.frontend.declaring import also_in_kernels, intrinsic_of
from tack.frontend.limits import MAX_MATRIX_SIDE
from tack.ir.types import ARRAY_TYPES, ScalarType, f32, f64
from tack.pickles import pickled
from tack.runtime.calls.unpacking import SCALAR_TYPE_OF
from tack.runtime.storage import StructValue

_ELEMENT_TYPES: dict[tuple[ScalarType, tuple[int, ...]], "ElementType"] = {}
_default_float = f32


@dataclass(frozen=True, repr=False, init=False, eq=False)
class ElementType:
    """A vector or a row-major matrix of scalars, with no padding. Equal types are one object."""

    scalar_dtype: ScalarType
    shape: tuple[int, ...]
    _tack_shaped_type = True

    def __new__(cls, scalar_dtype: ScalarType, shape: tuple[int, ...]) -> "ElementType":
        if not any(scalar_dtype is type for type in ARRAY_TYPES):
            raise TypeError(
                f"components have a scalar type such as tack.f32, not {scalar_dtype!r}; "
                "values such as tack.vec3(1, 2, 3) exist in kernel code only"
            )
        if not all(hasattr(size, "__index__") for size in shape):
            raise TypeError(f"the sizes of a vector or matrix are integers, not {shape}")
        shape = tuple(map(operator.index, shape))
        if len(shape) not in (1, 2) or min(shape) < 1:
            raise ValueError(f"a vector or matrix has one or two sizes of at least 1, not {shape}")
        if len(shape) == 2 and max(shape) > MAX_MATRIX_SIDE:
            most = f"{MAX_MATRIX_SIDE}x{MAX_MATRIX_SIDE}"
            raise ValueError(f"a matrix is at most {most}, not {shape[0]}x{shape[1]}")
        element = super().__new__(cls)
        element.__dict__.update(scalar_dtype=scalar_dtype, shape=shape)
        return _ELEMENT_TYPES.setdefault((scalar_dtype, shape), element)

    @property
    def size(self) -> int:
        """The number of components."""
        return math.prod(self.shape)

    def __eq__(self, other: object) -> bool:
        """`tack.vec3` is another spelling of `tack.vec3()`."""
        if type(other) is FunctionType:
            return other in _WITHOUT_CALL and other() is self
        return self is other or NotImplemented

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        kind, sides = "vec" if len(self.shape) == 1 else "mat", set(self.shape)
        if len(sides) == 1 and self.shape[0] in (2, 3, 4):
            return f"tack.{kind}{self.shape[0]}({self.scalar_dtype!r})"
        return f"tack.{kind}({', '.join(map(str, self.shape))}, {self.scalar_dtype!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled("lang.element", self.scalar_dtype, self.shape)


DType: TypeAlias = ScalarType | ElementType


def as_dtype(dtype: Any) -> DType:
    """A Tack type from itself or from anything that NumPy takes as a dtype."""
    if isinstance(dtype, (ScalarType, ElementType)):
        return dtype
    if isinstance(dtype, FunctionType) and intrinsic_of(dtype):
        if dtype in _WITHOUT_CALL:
            return as_dtype(dtype())
        raise TypeError(f"tack.{dtype.__name__} is not a dtype, as tack.mat(2, 3) or tack.f32 is")
    if is_struct(dtype):
        raise not_for_structs(getattr(dtype, "__name__", "records"))
    numpy_dtype = np.dtype(dtype)
    scalar = SCALAR_TYPE_OF.get(numpy_dtype.newbyteorder("="))
    if scalar is None:
        raise TypeError(
            f"Tack has no type for NumPy's {numpy_dtype}: "
            "give a dtype that is a bool, an integer, or a real or complex float of up to 64 bits"
        )
    return scalar


def set_default_float(dtype: Any) -> ScalarType:
    """Choose f32 or f64 for the floats of arrays, vectors and meshes that are given no type.

    It holds for the whole process, and the type is returned. NumPy data keeps its own type, and
    kernels take their precision from their arguments.
    """
    global _default_float
    try:
        type = None if dtype is None else as_dtype(dtype)
    except (TypeError, ValueError):
        type = None
    if not isinstance(type, ScalarType) or type not in (f32, f64):
        raise TypeError(f"the default float is tack.f32 or tack.f64, not {dtype!r}")
    _default_float = type
    return type


def get_default_float() -> ScalarType:
    """The type that `set_default_float` chose. It starts as f32."""
    return _default_float


def is_struct(dtype: Any) -> bool:
    """Whether it is a struct's class, or one of NumPy's ways to give a structured dtype."""
    if isinstance(dtype, (list, dict, np.dtype)):
        described = np.dtype(cast(Any, dtype))
        return described.names is not None and described not in SCALAR_TYPE_OF
    return isinstance(dtype, type) and issubclass(dtype, StructValue)


def not_for_structs(struct: str, function: str | None = None) -> TypeError:
    """Unless it is given, the `function` to name is the one by which the program entered Tack."""
    frame: FrameType | None = sys._getframe(1)
    entry = "this"
    while frame is not None and frame.f_globals.get("__name__", "").startswith("tack."):
        if "<" not in frame.f_code.co_qualname:  # A decorator's wrapper is no help.
            entry = f"{frame.f_code.co_qualname.removesuffix('.__init__')}()"
        elif frame.f_globals["__name__"] == "tack.lang.array_bases.methods":
            entry = "an operator"
        frame = frame.f_back
    return TypeError(
        f"{function or entry} takes numbers, vectors or matrices, not structs such as {struct}: "
        "use one field's array, as in a.field"
    )


def parts_of(dtype: DType) -> tuple[ScalarType, tuple[int, ...]]:
    """The component type and the shape of one element."""
    if isinstance(dtype, ScalarType):
        return dtype, ()
    if not isinstance(dtype, ElementType):
        raise not_for_structs(getattr(dtype, "__name__", "records"))
    return dtype.scalar_dtype, dtype.shape


def element_type(scalar: ScalarType, shape: tuple[int, ...]) -> DType:
    if not shape:
        return scalar
    return _ELEMENT_TYPES.get((scalar, shape)) or ElementType(scalar, shape)


def vec(n: int, dtype: ScalarType | None = None) -> ElementType:
    """The type of a vector of `n` components, by default of the default float."""
    dtype = _default_float if dtype is None else dtype
    is_plain = type(n) is int and type(dtype) is ScalarType  # 2.0 would find the type of 2.
    return (is_plain and _ELEMENT_TYPES.get((dtype, (n,)))) or ElementType(dtype, (n,))


@also_in_kernels
def mat(rows: Any, columns: Any = None, dtype: Any = None, *more_rows: Any) -> Any:
    """The type of a matrix, up to 12x12. In kernel code, `mat(row, ...)` builds a matrix."""
    return _type_only((rows, columns), dtype, more_rows)


def _type_only(shape: tuple[int, ...], dtype: Any, extras: tuple[Any, ...]) -> ElementType:
    dtype = _default_float if dtype is None else dtype
    if type(dtype) is ScalarType and not extras and all(type(size) is int for size in shape):
        if known := _ELEMENT_TYPES.get((dtype, shape)):  # Filters ask for one in every call.
            return known
    # The further parameters are there for kernel code, which type checkers read too.
    return ElementType((dtype, *extras) if extras else dtype, shape)  # type: ignore[arg-type]


@also_in_kernels
def vec2(dtype: Any = None, *components: Any) -> Any:
    """The type of a 2-vector. In kernel code, a vector of 2 scalars, or of one repeated."""
    return _type_only((2,), dtype, components)


@also_in_kernels
def vec3(dtype: Any = None, *components: Any) -> Any:
    """The type of a 3-vector. In kernel code, a vector of 3 scalars, or of one repeated."""
    return _type_only((3,), dtype, components)


@also_in_kernels
def vec4(dtype: Any = None, *components: Any) -> Any:
    """The type of a 4-vector. In kernel code, a vector of 4 scalars, or of one repeated."""
    return _type_only((4,), dtype, components)


@also_in_kernels
def mat2(dtype: Any = None, *entries: Any) -> Any:
    """The type of a 2x2 matrix. In kernel code, a matrix of 2 rows, 4 scalars or one repeated."""
    return _type_only((2, 2), dtype, entries)


@also_in_kernels
def mat3(dtype: Any = None, *entries: Any) -> Any:
    """The type of a 3x3 matrix. In kernel code, a matrix of 3 rows, 9 scalars or one repeated."""
    return _type_only((3, 3), dtype, entries)


@also_in_kernels
def mat4(dtype: Any = None, *entries: Any) -> Any:
    """The type of a 4x4 matrix. In kernel code, a matrix of 4 rows, 16 scalars or one repeated."""
    return _type_only((4, 4), dtype, entries)


_WITHOUT_CALL = frozenset([vec2, vec3, vec4, mat2, mat3, mat4])
