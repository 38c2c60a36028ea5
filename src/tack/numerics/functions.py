"""Arrays as the arguments of NumPy's ufuncs, and of intrinsics that Python calls."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tack.frontend import intrinsics
from tack.frontend.declaring import intrinsic_of
from tack.lang.ndarray import Array
from tack.numerics.elementwise import apply, operate, repeat
from tack.numerics.operands import OPERANDS
from tack.numerics.operations import UFUNCS, loop_for
from tack.numerics.products import matmul
from tack.numerics.promotion import kind_of

# The operations of those intrinsics that have another name in NumPy.
_OPERATIONS = {
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "abs": "absolute", "pow": "power", "min": "fmin", "max": "fmax", "select": "where",
}  # fmt: skip
_NUMPYS = {name: getattr(np, name) for name in UFUNCS}
_OF_MANY = ("min", "max", "hypot")


def call_intrinsic(name: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """`NotImplemented` for one that has no meaning outside a kernel."""
    if name in ("any", "all", "min", "max") and len(arguments) == 1:
        return getattr(arguments[0], name)(**options)
    if (found := _operation_of(name)) is None:
        return NotImplemented
    operation, arity = found
    if options and (unknown := options.keys() - {"out"}):
        raise TypeError(f"tack.{name}() takes no option {min(unknown)!r}, but only `out`")
    if name in _OF_MANY and len(arguments) > 2:
        first = functools.reduce(lambda x, y: apply(operation, [x, y]), arguments[:-1])
        arguments = first, arguments[-1]
    if len(arguments) != arity:
        raise TypeError(f"tack.{name}() takes {arity} operands, not {len(arguments)}")
    return _call(operation, arguments, options.get("out"))


@functools.cache
def _operation_of(intrinsic: str) -> tuple[str, int] | None:
    """Its name, and the number of its operands."""
    name = _OPERATIONS.get(intrinsic, intrinsic)
    record = intrinsic_of(getattr(intrinsics, intrinsic, None))
    is_listed = name in UFUNCS or name in ("where", "round", "popcount", "clz")
    if record is None or not (is_listed or record.routine or record.operation):
        return None
    return name, record.arity or 2


def _call(name: str, operands: Sequence[Any], out: Array | None) -> Any:
    if out is None and len(operands) < 3 and name != "power" and operands[-1] is not None:
        if (result := operate(name, *operands)) is not NotImplemented:
            return result
    return apply(name, operands, out)


def call_ufunc(ufunc: Any, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """On the device where Tack has the operation, and otherwise by NumPy, on copies."""
    name, outs = ufunc.__name__, options.get("out", ())
    if method == "__call__" and not options and _NUMPYS.get(name) is ufunc and name != "power":
        if (result := repeat(name, *inputs)) is not None:
            return result
    for each in (*inputs, *outs):
        if not isinstance(each, (Array, np.ndarray)) and hasattr(each, "__array_ufunc__"):
            return NotImplemented
    if (
        method == "__call__"
        and getattr(np, name, None) is ufunc
        and options.keys() <= {"out"}
        and all(isinstance(each, Array) for each in outs)
        and all(map(_is_plain, inputs))
    ):
        if name == "matmul":
            return matmul(inputs[0], inputs[1], *outs)
        if name in UFUNCS and _has_loop(name, inputs):
            return _call(name, inputs, outs[0] if outs else None)
    return _by_numpy(ufunc, method, inputs, options)


def _is_plain(operand: Any) -> bool:
    """A subclass of NumPy's array, such as a masked one, has arithmetic of its own."""
    if isinstance(operand, (np.ndarray, np.generic)):
        is_numeric = operand.dtype.kind in "biufc" and operand.dtype.char not in "gG"
        return is_numeric and (type(operand) is np.ndarray or isinstance(operand, np.generic))
    return isinstance(operand, OPERANDS)


def _has_loop(name: str, inputs: Sequence[Any]) -> bool:
    """Whether the arrays' device can compute in the types that NumPy would."""
    typed = [np.asarray(x) if isinstance(x, (list, tuple, range)) else x for x in inputs]
    try:
        loop = loop_for(name, tuple([kind_of(each) for each in typed]))
    except TypeError:
        return False
    backends = [each._device._backend for each in inputs if isinstance(each, Array)]
    return all(type.stored in each.supported_dtypes for type in loop.inputs for each in backends)


def _by_numpy(ufunc: Any, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    def copied(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(copied, value))
        return value.numpy() if isinstance(value, Array) else value

    copies, given = copied(tuple(inputs)), {key: copied(each) for key, each in options.items()}
    result = getattr(ufunc, method)(*copies, **given)
    targets, written = (
        (inputs[:1], copies) if method == "at" else (options.get("out"), given.get("out"))
    )
    for target, values in zip(targets or (), written or (), strict=False):
        if isinstance(target, Array):
            target[...] = values
            if isinstance(result, tuple):
                result = tuple([target if each is values else each for each in result])
            elif result is values:
                result = target
    return result
