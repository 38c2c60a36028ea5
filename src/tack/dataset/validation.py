"""Checking the arrays of a topology. A fault is named on the host, where its cell can be found."""

from typing import Any

import numpy as np

from tack.arrays.operands import Operand
from tack.dataset.connectivity import shapes_numbered, shapes_of
from tack.dataset.shapes import Shape
from tack.ir.types import i64
from tack.lang.host_data import unmasked
from tack.lang.kernel import kernel
from tack.runtime.buffers import HostArray
from tack.runtime.dispatch import Device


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
    """As `check_cells`, but the arrays leave their device only if something is wrong with them."""
    check_offset_count(offsets.size, types.size)
    with device:
        shapes = shapes_of(types, device)
        faults = _count_outside(offsets, connectivity, num_points)
        for shape in shapes:
            fewest = shape.NUM_POINTS if shape.IS_REFERENCE else shape.DIMENSION + 1
            faults += _count_bad_sizes(types, offsets, int(shape.ID), fewest, shape.IS_REFERENCE)
        if faults:
            check_cells(types.numpy(), offsets.numpy(), connectivity.numpy(), num_points)
    return shapes


@kernel
def _count_outside(offsets: Any, connectivity: Any, num_points: Any) -> int:
    """Ids outside the points, and offsets that do not start and end with the connectivity."""
    count = i64(offsets[0] != 0 or i64(offsets[offsets.size - 1]) != connectivity.size)
    for k in range(connectivity.size):
        count += 0 if 0 <= i64(connectivity[k]) < num_points else 1
    return count  # type: ignore[no-any-return]


@kernel
def _count_bad_sizes(types: Any, offsets: Any, number: Any, fewest: Any, is_exact: Any) -> int:
    count = i64(0)
    for c in range(types.size):
        start, stop = i64(offsets[c]), i64(offsets[c + 1])
        is_wrong = stop < start or stop - start < fewest or (is_exact and stop - start > fewest)
        count += 1 if is_wrong and i64(types[c]) == number else 0
    return count  # type: ignore[no-any-return]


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
