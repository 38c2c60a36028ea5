"""Checking the arrays of a topology. A fault is named on the host, where its cell can be found."""

from typing import Any

import numpy as np

from tack.algorithms.operands import new_array
from tack.arrays.operands import Operand
from tack.dataset.connectivity import shapes_numbered, shapes_of
from tack.dataset.shapes import Shape
from tack.frontend.intrinsics import select
from tack.ir.types import i64
from tack.lang.constant import constant
from tack.lang.host_data import unmasked
from tack.lang.kernel import kernel
from tack.runtime.buffers import HostArray
from tack.runtime.dispatch import Device

_FEW_IDS = 2**16  # The host checks so many, whole, in about the time of a few launches.
_EVERY_TYPE = constant(-1)
_MOST = constant(i64.highest, i64)


def host_integers(values: Any, name: str) -> HostArray:
    data = unmasked(values)
    if data.size and data.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {data.dtype}")
    if data.ndim != 1:
        raise ValueError(f"{name} must have one dimension, not shape {data.shape}")
    return data if data.size else data.astype(np.int32)


def check_cells(
    types: HostArray, offsets: HostArray, connectivity: HostArray, num_points: int
) -> tuple[type[Shape], ...]:
    """Raise `ValueError` for the first fault. The result is the shapes that occur."""
    sizes = checked_sizes(offsets, len(types), len(connectivity))
    shapes = shapes_in(types)
    for shape in shapes:
        is_wrong = sizes != shape.NUM_POINTS if shape.IS_REFERENCE else sizes <= shape.DIMENSION
        if (cell := first_true(is_wrong & (types == shape.ID))) is not None:
            needed = shape.NUM_POINTS or f"at least {shape.DIMENSION + 1}"
            raise ValueError(
                f"cell {cell} is a {shape.__name__}, which has {needed} points, "
                f"but the offsets give it {sizes[cell]}"
            )
    check_point_ids(offsets, connectivity, num_points)
    return shapes


def check_device_cells(
    types: Operand, offsets: Operand, connectivity: Operand, num_points: int, device: Device
) -> tuple[type[Shape], ...]:
    """As `check_cells`. The arrays of a large mesh leave their device only if they are wrong.

    Its point ids are left to the kernels, which must check each one that they use in any case,
    since the arrays are shared and can change. Another pass would add a fifth to a filter's time.
    """
    with device:
        if connectivity.size > _FEW_IDS and types.size:
            shapes = _shapes_that_fit(types, offsets, connectivity.size, device)
            if shapes is not None:
                return shapes
        return check_cells(types.numpy(), offsets.numpy(), connectivity.numpy(), num_points)


def _shapes_that_fit(
    types: Operand, offsets: Operand, num_ids: int, device: Device
) -> tuple[type[Shape], ...] | None:
    """The shapes that occur, or None if the offsets do not suit them."""
    found = new_array(6, i64, device)
    _survey(types, offsets, _EVERY_TYPE, found)
    first, last, lowest_type, highest_type, fewest, most = found.numpy().tolist()
    shapes = shapes_numbered(sorted({lowest_type, highest_type}))
    if len(shapes) > 1:
        shapes = shapes_of(types, device)
    for shape in shapes:
        if len(shapes) > 1:
            _survey(types, offsets, int(shape.ID), found)
            fewest, most = found.numpy().tolist()[-2:]
        if shape.IS_REFERENCE and not fewest == most == shape.NUM_POINTS:
            return None
        if fewest <= shape.DIMENSION or most > num_ids:
            return None
    return shapes if (first, last) == (0, num_ids) else None


@kernel
def _survey(types: Any, offsets: Any, number: Any, found: Any) -> None:
    """The offsets' ends, the range of the types, and that of the sizes of one type's cells."""
    lowest, highest = types[0], types[0]
    fewest, most = i64(_MOST), i64(0)
    for c in range(types.size):
        type, size = types[c], i64(offsets[c + 1]) - i64(offsets[c])
        lowest = min(lowest, type)
        highest = max(highest, type)
        is_asked = (number == _EVERY_TYPE) | (i64(type) == number)
        fewest = min(fewest, select(is_asked, size, _MOST))
        most = max(most, select(is_asked, size, 0))
    found[0], found[1] = offsets[0], offsets[types.size]
    found[2], found[3], found[4], found[5] = lowest, highest, fewest, most


def shapes_in(types: HostArray) -> tuple[type[Shape], ...]:
    is_uniform = not len(types) or types.min() == types.max()
    return shapes_numbered((types[:1] if is_uniform else np.unique(types)).tolist())


def checked_sizes(offsets: HostArray, num_cells: int, num_ids: int) -> HostArray:
    check_offset_count(len(offsets), num_cells)
    if offsets[0] != 0 or offsets[-1] != num_ids:
        raise ValueError(
            f"the offsets must run from 0 to the connectivity's length, {num_ids}, "
            f"not from {offsets[0]} to {offsets[-1]}"
        )
    sizes: HostArray = np.diff(offsets.astype(np.int64, copy=False))
    if (cell := first_true(sizes < 0)) is not None:
        raise ValueError(
            f"the offsets must not decrease, but cell {cell} runs from {offsets[cell]} "
            f"to {offsets[cell + 1]}"
        )
    return sizes


def check_offset_count(count: int, num_cells: int) -> None:
    if count != num_cells + 1:
        raise ValueError(f"{num_cells} cells need {num_cells + 1} offsets, not {count}")


def check_point_ids(offsets: HostArray, connectivity: HostArray, num_points: int) -> None:
    if len(connectivity) and not 0 <= connectivity.min() <= connectivity.max() < num_points:
        place = np.argmax((connectivity < 0) | (connectivity >= num_points))
        cell = np.searchsorted(offsets, place, side="right") - 1
        raise ValueError(
            f"the connectivity of cell {cell} has the point id {connectivity[place]}, "
            f"but there are {num_points} points"
        )


def first_true(flags: HostArray) -> int | None:
    return int(flags.argmax()) if flags.any() else None
