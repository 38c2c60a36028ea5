"""Gradients on images and rectilinear grids, where they come apart into a sum for each axis."""

from typing import NamedTuple

import numpy as np

from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.dataset.analysis.derivatives.field_access import Samples
from tack.dataset.analysis.derivatives.stencils import (
    Axis,
    Lattice,
    StraightAxes,
    Weights,
    differentiate,
    unchanged,
)
from tack.dataset.dataset import DataSet
from tack.dataset.topology import StructuredTopology
from tack.lang.internal import HostArray
from tack.lang.ndarray import Array


class Boxes(NamedTuple):
    """For each axis, the coordinates of the samples, and the step in space for a unit of those."""

    ticks: list[HostArray]
    steps: HostArray

    def inverse(self) -> HostArray:
        """The spatial gradient of each coordinate, which is zero along an axis with one sample."""
        is_long = np.array([len(each) > 1 for each in self.ticks], bool)
        steps, rows = self.steps[is_long], np.zeros_like(self.steps)
        rows[is_long] = np.linalg.solve(steps @ steps.T, steps)
        return rows


def boxes_of(data: DataSet, on: str) -> Boxes | None:
    """For samples on the "points" or "cells". None for other meshes, or if any cell is flat."""
    topology, points = data.topology, data.geometry.values
    if not isinstance(points, (UniformCoordinates, CartesianProduct)):
        return None
    axes = [axis for axis in range(3) if points.dims[axis] > 1]
    dims = tuple(points.dims[axis] for axis in axes)
    if not isinstance(topology, StructuredTopology) or dims != topology.point_dims:
        return None
    ticks: list[HostArray]
    if isinstance(points, UniformCoordinates):
        frame = points.frame.numpy().astype(np.float64)
        ticks, steps = [np.arange(float(n)) for n in dims], (frame[2:] * frame[1]).T[axes]
    else:
        ticks = [(points.x, points.y, points.z)[axis].numpy().astype(np.float64) for axis in axes]
        steps = np.identity(3)[axes]
    products = steps @ steps.T
    is_regular = np.linalg.det(products) > 1e-10 * products.diagonal().prod()
    if not (is_regular and all(map(_is_monotonic, ticks))):
        return None
    return Boxes([x if on == "points" else (x[1:] + x[:-1]) / 2 for x in ticks], steps)


def _is_monotonic(ticks: HostArray) -> bool:
    rises = ticks[1:] - ticks[:-1]
    return bool(rises.min() > 0 or rises.max() < 0)


def box_gradients(boxes: Boxes, u: Samples, on: str, at: str, out: Array) -> None:
    """The gradients that the same cells would have in any other mesh, but for rounding."""
    lattice = Lattice([_axis(ticks, on, at) for ticks in boxes.ticks], u.real, out.device)
    differentiate(lattice, StraightAxes(boxes.inverse(), u.real, out.device), u, out)


def _axis(ticks: HostArray, on: str, at: str) -> Axis:
    """A result is that of the gap between two samples, or on a sample the mean of both gaps."""
    samples = len(ticks)
    count = samples + (at == "points") - (on == "points")
    if samples == 1:
        return Axis(1, unchanged(count), unchanged(count))
    back, rows = int((on, at) != ("points", "cells")), np.arange(count)
    shape = count, min(3 if on == at else 2, samples)
    value, slope = Weights(np.zeros(shape), back), Weights(np.zeros(shape), back)
    starts = slope.starts(samples)
    for wanted in rows - back, rows if on == at else rows - back:
        gaps = np.minimum(np.maximum(wanted, 0), samples - 2)
        widths = ticks[gaps + 1] - ticks[gaps]
        for end in 0, 1:
            value.table[rows, gaps - starts + end] += 0.25
            slope.table[rows, gaps - starts + end] += (end - 0.5) / widths
    # At a corner of a cell, the derivative along an edge has no part of the cell's other edges.
    return Axis(samples, unchanged(count) if on == at == "points" else value, slope)
