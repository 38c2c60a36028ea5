"""An array's values as text, shortened as NumPy shortens them."""

import numpy as np

from tack.lang.elements import is_struct
from tack.lang.ndarray import Array
from tack.runtime.buffers import HostArray
from tack.runtime.recording import this_thread


def as_str(values: Array) -> str:
    if this_thread.recording is not None:
        return as_repr(values)
    has_axes = values.shape if is_struct(values.dtype) else values._host_shape
    return _text(values) if has_axes else str(values.numpy())


def as_repr(values: Array) -> str:
    """While a graph is recorded there are no values yet, so it shows none."""
    prefix, facts = f"{type(values).__name__}(", [f"dtype={_name(values.dtype)}"]
    is_recorded = this_thread.recording is not None
    if is_recorded or _is_long(values) or (not values.size and values.ndim > 1):
        facts.insert(0, f"shape={values.shape}")
    if values.device.type != "cpu":
        facts.append(f"device='{values.device}'")
    text = "..." if is_recorded else _text(values, ", ", prefix, ",")
    start, end = f"{prefix}{text},", f"{', '.join(facts)})"
    fits = len(start.rpartition("\n")[2]) + 1 + len(end) <= np.get_printoptions()["linewidth"]
    return start + (" " if fits else "\n" + " " * len(prefix)) + end


def _name(dtype: object) -> str:
    return dtype.__name__ if isinstance(dtype, type) else repr(dtype)  # A struct's is a class.


def _is_long(values: Array) -> bool:
    count = values.size if is_struct(values.dtype) else values.scalar_size
    return bool(count > np.get_printoptions()["threshold"])


def _text(values: Array, separator: str = " ", prefix: str = "", suffix: str = "") -> str:
    shown, threshold = _edges(values, 0) if _is_long(values) else values.numpy(), None
    if _is_long(values):
        threshold = 0
    return np.array2string(
        shown, separator=separator, prefix=prefix, suffix=suffix, threshold=threshold
    )


def _edges(values: Array, axis: int) -> HostArray:
    """Only the ends of each long axis, and one element between them for NumPy to leave out."""
    edge = max(np.get_printoptions()["edgeitems"], 1)
    if axis == values.ndim:
        return values.numpy()
    if values.shape[axis] <= 2 * edge + 1:
        return _edges(values, axis + 1)
    before = [slice(None)] * axis
    ends = [values._indexed([*before, end]) for end in (slice(edge + 1), slice(-edge, None))]
    return np.concatenate([_edges(each, axis + 1) for each in ends], axis)
