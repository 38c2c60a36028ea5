"""Checking the arrays of a topology. A fault is named on the host, where its cell can be found."""

from typing import Any

import numpy as np

from tack.arrays.operands import Operand
from tack.dataset.connectivity.cell_lists import mark_type, shapes_numbered
from tack.dataset.shapes import SHAPES, Shape
from tack.lang.constant import constant
from tack.lang.creation import zeros
from tack.lang.host_data import unmasked
from tack.lang.internal import Device, HostArray, i64, select, u8
from tack.lang.kernel import kernel
from tack.lang.roles import In, InOut, Int

_FEW_IDS = 2**16  # The host checks so many, whole, in about the time of a few launches.
_MISFIT = constant(256)  # Among the marks for the types, that for a cell with wrong offsets.
_LAST_TYPE = constant(max(SHAPES))
# By type: the number of corners, or if that is not fixed, minus the fewest.
_CORNERS = constant(
    [
        (SHAPES[k].NUM_POINTS or -SHAPES[k].DIMENSION - 1) if k in SHAPES else 0
        for k in range(_LAST_TYPE + 1)
    ]
)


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
    """The shapes that occur, or None if a type is unknown or the offsets do not suit them."""
    seen = zeros(_MISFIT + 1, u8, device=device)
    _survey(types, offsets, num_ids, seen)
    numbers = seen.numpy().nonzero()[0].tolist()
    return shapes_numbered(numbers) if set(numbers) <= SHAPES.keys() else None


@kernel
def _survey(types: In, offsets: In, num_ids: Int, seen: InOut) -> None:
    for c in range(types.size):
        number = mark_type(types, c, seen)
        start, end = i64(offsets[c]), i64(offsets[c + 1])
        corners = _CORNERS[min(number, _LAST_TYPE)]
        fits = select(corners > 0, end - start == corners, end - start >= -corners)
        fits &= select(c == 0, start == 0, start >= 0)
        fits &= select(c == types.size - 1, end == num_ids, end <= num_ids)
        if not fits:
            seen[_MISFIT] = 1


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


def check_device_ids(offsets: Operand, connectivity: Operand, num_points: int) -> None:
    """For an operation that passes point ids on without indexing anything with them."""
    if connectivity.size and not 0 <= connectivity.min() <= connectivity.max() < num_points:
        check_point_ids(offsets.numpy(), connectivity.numpy(), num_points)


def first_true(flags: HostArray) -> int | None:
    return int(flags.argmax()) if flags.any() else None
