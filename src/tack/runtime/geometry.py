"""Where the elements of a view lie among a buffer's scalars, and the views of that view.

The rules and the errors are NumPy's.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

MOST_AXES = 64  # NumPy's limit.


class Geometry(NamedTuple):
    """An element starts at `offset`, plus each of its indices times that axis's stride.

    It has `width` scalars, which follow each other. Offsets and strides count scalars.
    """

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    width: int = 1

    @staticmethod
    def dense(shape: tuple[int, ...], width: int = 1, offset: int = 0) -> "Geometry":
        """In row-major order, with no gaps."""
        strides, stride = [], width
        for extent in reversed(shape):
            strides.append(stride)
            stride *= extent
        return Geometry(shape, tuple(strides[::-1]), offset, width)

    @property
    def is_dense(self) -> bool:
        expected = self.width
        for extent, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if extent != 1 and stride != expected:
                return 0 in self.shape
            expected *= extent
        return True

    def bounds(self) -> tuple[int, int]:
        """The lowest scalar, and the one after the highest."""
        if 0 in self.shape:
            return 0, 0
        start, end = self.offset, self.offset + self.width
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                start += stride * (extent - 1)
            else:
                end += stride * (extent - 1)
        return start, end

    @property
    def is_nested(self) -> bool:
        """Whether each stride steps over all that the shorter ones reach, as slicing leaves them.

        No two elements share a scalar then.
        """
        reach = self.width
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride < reach:
                return 0 in self.shape
            reach += stride * (extent - 1)
        return True

    def index_at(self, position: int) -> tuple[int, ...]:
        """The element that has this scalar, if the geometry is nested."""
        rest, index = position - self.bounds()[0], [0] * len(self.shape)
        for axis in sorted(range(len(index)), key=lambda axis: -abs(self.strides[axis])):
            if (stride := self.strides[axis]) and self.shape[axis] > 1:
                steps, rest = divmod(rest, abs(stride))
                index[axis] = steps if stride > 0 else self.shape[axis] - 1 - steps
        return tuple(index)

    # --- Views ---

    def indexed(self, index: Sequence[Any]) -> "Geometry":
        """For integers, slices, `...` and `None`."""
        ellipses = sum(part is ... for part in index)
        if ellipses > 1:
            raise IndexError("an index can only have a single ellipsis ('...')")
        rank, given = len(self.shape), sum(part is not None for part in index) - ellipses
        if given > rank:
            raise IndexError(f"too many indices: {given} for an array of shape {self.shape}")
        axes: list[tuple[int, int]] = []
        offset, axis = self.offset, 0
        for part in index if ellipses else (*index, ...):
            if part is None:
                axes.append((1, 0))
            elif part is ...:
                axes += list(zip(self.shape, self.strides, strict=True))[axis:][: rank - given]
                axis += rank - given
            else:
                extent, stride = self.shape[axis], self.strides[axis]
                if isinstance(part, slice):
                    taken = range(extent)[part]
                    axes.append((len(taken), stride * taken.step if len(taken) > 1 else 0))
                    offset += stride * taken.start if taken else 0
                else:
                    offset += stride * position_in(operator.index(part), extent, axis)
                axis += 1
        if len(axes) > MOST_AXES:
            raise IndexError(f"an array has at most {MOST_AXES} dimensions, not {len(axes)}")
        return self._with(axes)._replace(offset=offset)

    def transposed(self, order: Sequence[int]) -> "Geometry":
        return self._with([(self.shape[axis], self.strides[axis]) for axis in order])

    def broadcast(self, shape: tuple[int, ...]) -> "Geometry":
        new = len(shape) - len(self.shape)
        if new < 0 or any(n not in (1, m) for n, m in zip(self.shape, shape[new:], strict=True)):
            raise ValueError(f"data of shape {self.shape} does not broadcast to {shape}")
        kept = [0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return Geometry(shape, (0,) * new + tuple(kept), self.offset, self.width)

    def reshaped(self, shape: tuple[int, ...]) -> "Geometry | None":
        """The same elements in row-major order. None if no strides give that."""
        if self.is_dense:
            return Geometry.dense(shape, self.width, self.offset)
        [merged] = merged_axes([self])
        runs, strides = list(zip(merged.shape, merged.strides, strict=True)), []
        left, stride = runs.pop()
        for extent in reversed(shape):
            if left == 1 and extent != 1:
                left, stride = runs.pop()
            if left % extent:
                return None
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return Geometry(shape, tuple(strides[::-1]), self.offset, self.width)

    def with_components(self, element_shape: tuple[int, ...]) -> "Geometry":
        """Of the scalars, with an element's components as the last axes."""
        inner = Geometry.dense(element_shape)
        return Geometry(self.shape + element_shape, self.strides + inner.strides, self.offset)

    def as_elements(self, rank: int) -> "list[Geometry]":
        """The reverse, for scalars whose axes from `rank` on are components.

        If those do not follow each other, there is a geometry for each component.
        """
        outer = self.shape[:rank], self.strides[:rank]
        inner = Geometry(self.shape[rank:], self.strides[rank:], self.offset)
        if inner.is_dense or 0 in self.shape:
            return [Geometry(*outer, self.offset, math.prod(inner.shape))]
        return [Geometry(*outer, inner.indexed(each).offset) for each in np.ndindex(inner.shape)]

    def _with(self, axes: Sequence[tuple[int, int]]) -> "Geometry":
        shape, strides = zip(*axes, strict=True) if axes else ((), ())
        return Geometry(tuple(shape), tuple(strides), self.offset, self.width)


def basic_index(index: Any) -> list[Any] | None:
    """Its parts, with each integer as an `int`. None if it has others, such as a mask."""
    parts = list(index) if isinstance(index, tuple) else [index]
    for position, part in enumerate(parts):
        if not (type(part) in (int, slice) or part is None or part is ...):
            if isinstance(part, (bool, np.bool_)):  # NumPy reads it as a mask.
                return None
            try:
                parts[position] = operator.index(part)
            except TypeError:
                return None
    return parts


def position_in(index: int, extent: int, axis: int) -> int:
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is outside [0, {extent}) in dimension {axis}")
    return index % extent


def merged_axes(geometries: Sequence[Geometry]) -> list[Geometry]:
    """For several of one shape: the same elements in the same order, along the fewest axes.

    At least one axis is left.
    """
    axes: list[tuple[int, list[int]]] = []
    for axis, extent in enumerate(geometries[0].shape):
        if extent != 1:
            strides = [each.strides[axis] for each in geometries]
            follows = axes and axes[-1][1] == [stride * extent for stride in strides]
            axes.append((extent * axes.pop()[0] if follows else extent, strides))
    axes = axes or [(1, [0] * len(geometries))]
    return [
        each._with([(extent, strides[k]) for extent, strides in axes])
        for k, each in enumerate(geometries)
    ]


def axis_order(axes: Sequence[Any], rank: int) -> list[int]:
    """The arguments of `transpose`, as a permutation."""
    if not axes or (len(axes) == 1 and axes[0] is None):
        return list(range(rank))[::-1]
    if len(axes) == 1 and np.ndim(axes[0]):
        axes = axes[0]
    if any(isinstance(axis, (bool, np.bool_)) for axis in axes):
        raise TypeError(f"an axis is an integer, not a bool: {tuple(axes)}")
    order = list(map(operator.index, axes))
    if len(order) != rank:
        raise ValueError(f"the axes {tuple(order)} do not match an array of {rank} dimensions")
    for position, axis in enumerate(order):
        if not -rank <= axis < rank:
            raise np.exceptions.AxisError(axis, rank)
        order[position] = axis % rank
        if order[position] in order[:position]:
            raise ValueError(f"axis {axis} is repeated in transpose")
    return order
