"""The types that NumPy 2 computes in. NumPy is asked only what its older releases answer alike."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tack.ir.types import ScalarType, bf16, bool_, f16, f32, f64, i64
from tack.lang.elements import as_dtype, parts_of
from tack.lang.ndarray import Array

# An operand's type. Python's `int`, `float` and `complex` stand for themselves, and are *weak*:
# they take the width of the operand beside them.
Kind: TypeAlias = ScalarType | type

_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def scalar_type(dtype: Any) -> ScalarType:
    return parts_of(as_dtype(dtype))[0]


def kind_of(operand: Any) -> Kind:
    if isinstance(operand, Array):
        return operand._spec.element
    if isinstance(operand, bool):
        return bool_
    if (dtype := getattr(operand, "dtype", None)) is not None:  # Also of a `tack.constant`.
        return scalar_type(dtype)
    return int if isinstance(operand, int) else float if isinstance(operand, float) else complex


def _for_numpy(type: ScalarType) -> np.dtype[Any]:
    """NumPy has no bf16, which is promoted as f16 is."""
    return (f16 if type is bf16 else type).numpy_dtype


def _from_numpy(dtype: np.dtype[Any], kinds: Sequence[Kind]) -> ScalarType:
    type = scalar_type(dtype)
    if type is f16 and any(each is bf16 for each in kinds):
        return f32 if any(each is f16 for each in kinds) else bf16
    return type


def common_type(kinds: Sequence[Kind]) -> ScalarType:
    typed = [_for_numpy(each) for each in kinds if isinstance(each, ScalarType)]
    common = np.result_type(*typed) if typed else np.dtype(bool)
    for weak, rank, default in ((int, 1, i64), (float, 2, f64), (complex, 3, complex)):
        if any(each is weak for each in kinds) and _RANKS[common.kind] < rank:
            is_float = common.kind == "f"
            common = np.result_type(common, "c8") if is_float else scalar_type(default).numpy_dtype
    return _from_numpy(common, kinds)


def loop_types(ufunc: np.ufunc, kinds: Sequence[Kind]) -> tuple[ScalarType, ...]:
    """What each operand converts to, and then the result's type. NumPy raises if it has none."""
    common = common_type(kinds)
    given = [_for_numpy(each if isinstance(each, ScalarType) else common) for each in kinds]
    found = ufunc.resolve_dtypes((*given, None))
    return tuple([_from_numpy(each, kinds) for each in found])


@functools.cache
def check_cast(name: str, result: ScalarType, out: ScalarType) -> None:
    """A result may lose width on its way to `out`, but not go from float to integer."""
    if not np.can_cast(_for_numpy(result), _for_numpy(out), "same_kind"):
        raise TypeError(
            f"Cannot cast the output of '{name}' from {result!r} to {out!r} with casting rule "
            "'same_kind': convert it with .astype()"
        )
