"""Reductions along axes, which are numbered as those of `a.numpy()` are."""

import functools
import itertools
import math
import operator
from typing import Any

import numpy as np

from tack.ir.types import ScalarType, bool_, f64, i64, u64
from tack.lang.creation import full
from tack.lang.ndarray import Array
from tack.numerics import folds
from tack.numerics.elementwise import apply, operate
from tack.numerics.operands import Shape, check_out, is_dense, reshaped, scalars_of
from tack.numerics.promotion import scalar_type

_OF_NOTHING = {"sum": 0, "mean": math.nan, "any": False, "all": True}


def reduce(
    name: str,
    values: Array,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    **options: Any,
) -> Any:
    """With no option at all, the result is a Python number."""
    if options or isinstance(out, np.ndarray):  # Such as `where=`.
        if dtype is not None:
            options["dtype"] = scalar_type(dtype).numpy_dtype
        return getattr(np, name)(values.numpy(), axis=axis, out=out, keepdims=keepdims, **options)
    shape, sides = values._host_shape, values._spec.element_shape
    if name.startswith("arg") and isinstance(axis, tuple):
        raise TypeError(f"{name} takes one axis, not {axis}")
    axes = _axes_of(axis, len(shape), name)
    type = _result_type(name, values._spec.element) if dtype is None else scalar_type(dtype)

    result = _reduced(name, values, axes, type)
    kept = [1 if k in axes else n for k, n in enumerate(shape) if keepdims or k not in axes]
    if axes and axes[-1] >= len(values._shape):
        sides = ()
    result = reshaped(result, tuple(kept[: len(kept) - len(sides)]), sides)
    if out is not None:
        check_out(out, result._shape, sides)
        out._check_same_device(result)
        out._copy_from(result)
        return out
    return result.item() if axis is None and not keepdims else result


def axis_of(axis: Any, rank: int) -> int:
    if isinstance(axis, (bool, np.bool_)):
        raise TypeError(f"an axis is an integer, not {axis!r}")
    if not -rank <= (number := operator.index(axis)) < rank:
        raise np.exceptions.AxisError(number, rank)
    return number % rank


def _axes_of(axis: Any, rank: int, name: str) -> Shape:
    if axis is None or (not rank and name != "mean" and type(axis) is int and axis in (0, -1)):
        return tuple(range(rank))
    if not isinstance(axis, tuple):
        return (axis_of(axis, rank),)
    axes = sorted([axis_of(each, rank) for each in axis])
    if len(set(axes)) < len(axes):
        raise ValueError("duplicate value in 'axis'")
    return tuple(axes)


def summed_type(type: ScalarType) -> ScalarType:
    return u64 if type.kind == "u" else i64 if type.kind in "bi" else type


def _result_type(name: str, type: ScalarType) -> ScalarType:
    if name in ("sum", "mean"):
        return f64 if name == "mean" and type.kind in "biu" else summed_type(type)
    if type.is_complex and name not in ("any", "all"):
        raise TypeError(f"complex numbers have no order, so an array of {type!r} has no {name}")
    return bool_ if name in ("any", "all") else i64 if name.startswith("arg") else type


def _reduced(name: str, values: Array, axes: Shape, type: ScalarType) -> Array:
    """The results in row-major order, under any shape."""
    shape = values._host_shape
    count = math.prod([shape[axis] for axis in axes])
    if not count and name not in _OF_NOTHING:
        raise ValueError(f"an empty axis has no {name}")
    if 0 in shape:
        size = math.prod([n for axis, n in enumerate(shape) if axis not in axes])
        return full(size, _OF_NOTHING.get(name, 0), type, device=values._device)
    if type is bool_ and values._spec.element is not bool_:
        values = values.astype(bool_)

    order = list(range(len(shape)))
    if not is_dense(values):
        values = scalars_of(values)
        if len(axes) == 1 or not name.startswith("arg"):  # It can be read as it lies in memory.
            strides = values._window().geometry.strides
            order.sort(key=lambda axis: -abs(strides[axis]))
            values = values.transpose(order)
    for outer, n, inner in _steps(shape, tuple(order), axes):
        if name in ("sum", "mean"):
            values = folds.sums(values, outer, n, inner, i64 if type is bool_ else type.loaded)
        elif name.startswith("arg"):
            values = folds.places(values, outer, n, inner, name == "argmin")
        else:
            values = folds.extremes(values, outer, n, inner, name in ("min", "all"))
    if name == "mean":
        is_integer = values._spec.element.is_integer
        values = apply("divide", [values, count]) if is_integer else _divided(values, count)

    kept = [axis for axis in order if axis not in axes]
    if kept != sorted(kept):
        values = reshaped(values, tuple([shape[axis] for axis in kept]))
        return values.transpose(np.argsort(kept)).astype(type)
    return values if values._spec.element is type else values.astype(type)


def _divided(sums: Array, count: int) -> Array:
    result: Array = operate("divide", reshaped(sums, (sums.size,)), count, True)
    return result


@functools.lru_cache(256)
def _steps(shape: Shape, order: Shape, axes: Shape) -> list[tuple[int, int, int]]:
    """An `(outer, n, inner)` for each run of neighbouring axes to reduce, from the last."""
    runs = itertools.groupby([axis for axis in order if shape[axis] > 1], axes.__contains__)
    steps, outer, inner = [], math.prod(shape), 1
    for is_reduced, n in [(flag, math.prod([shape[k] for k in run])) for flag, run in runs][::-1]:
        outer //= n
        if is_reduced:
            steps.append((outer, n, inner))
        else:
            inner *= n
    return steps or [(inner, 1, 1)]
