"""The gradient of a field that has one value for each cell, taken to be that at its centre.

At each point, a linear function is fitted to the cells around it. A cell then gets the gradient
that best agrees with those at its corners, which in the midst of solids is their mean. One fit to
all of a cell's neighbours would be shorter, but where thin cells follow a curved wall, it mistakes
the curve for depth, and misses most of the change across them.
"""

import math
from typing import Any

from tack.algorithms.allocation import new_array
from tack.dataset.analysis.centers import cell_centers
from tack.dataset.analysis.derivatives.field_access import Gradients, Samples, mixed
from tack.dataset.analysis.derivatives.least_squares import (
    gradient_along,
    principal_slopes,
    spreads_all_ways,
)
from tack.dataset.analysis.derivatives.neighbourhoods import Neighbourhoods
from tack.dataset.analysis.measures import facing_of, middle_segment
from tack.dataset.authoring.field_types import with_scalar
from tack.dataset.authoring.launch import launch
from tack.dataset.authoring.vectors import direction_of
from tack.dataset.dataset import DataSet
from tack.lang.elements import mat3, vec3
from tack.lang.func import device_class, func
from tack.lang.internal import identity, is_double, select, u8
from tack.lang.kernel import kernel
from tack.lang.roles import At, Domain, Id, Mat, Obj, Pack


def cell_data_gradients(data: DataSet, u: Samples, at: str, out: Gradients) -> None:
    """`out` starts as zeros, which stay for vertices, hidden cells and the points of only those."""
    centres = Samples(cell_centers(data).values, u.real)
    # Cells meet only those of their own dimension. At a point, the highest writes last.
    for dimension in sorted({shape.DIMENSION for shape in data.topology.shapes} - {0}):
        near, fits = Neighbourhoods(data, dimension), _Fits(data, u)
        _fit_points(_Centres(near, centres, u), fits)
        if at == "points":
            _at_points(near, fits, out)
        else:
            launch(_at_cells, data, _Corners(near, fits, u), out, dimension=dimension)


@device_class
class _Fits:
    """Each point's gradient, and in `axes` the rows along which that is known, or else zeros.

    It `is_whole` if there are three.
    """

    def __init__(self, data: DataSet, u: Samples) -> None:
        count, element = data.num_points, with_scalar(u.values, u.real)
        self.axes = new_array(count, mat3(u.real), data.device)
        self.is_whole = new_array(count, u8, data.device)
        self.dx, self.dy, self.dz = (new_array(count, element, data.device) for _ in range(3))


@device_class
class _Centres:
    """The samples around a point: its cells, as offsets from their mean."""

    def __init__(self, near: Neighbourhoods, centres: Samples, u: Samples) -> None:
        self.near, self.centres, self.u = near, centres, u

    @func
    def survey(self, point: Id) -> Any:
        """The mean offset and rise from the first cell, the greatest offset, the least width."""
        near, centres, u = self.near, self.centres, self.u
        first, _ = near.first(point)
        offsets, rises, reach, width = centres.zero(), u.zero(), u.real(0), u.real(math.inf)
        for n in range(near.size(point)):
            is_counted, cell, _ = near.entry(point, n)
            if is_counted:
                offset = centres.at(cell) - centres.at(first)
                offsets += offset
                rises += u.at(cell) - u.at(first)
                reach, width = max(reach, abs(offset).max()), min(width, near.widths[cell])
        return first, offsets / near.counts[point], rises / near.counts[point], reach, width

    @func
    def moments(self, which: Pack, axes: Mat) -> Any:
        near, centres, u = self.near, self.centres, self.u
        point, first, middle, level, scale = which
        products, r, s, t = u.real(0 * identity(3)), u.zero(), u.zero(), u.zero()
        for n in range(near.size(point)):
            is_counted, cell, _ = near.entry(point, n)
            if is_counted:
                d = axes @ (centres.at(cell) - centres.at(first) - middle) * scale
                rise = u.at(cell) - u.at(first) - level
                products += d.outer_product(d)
                r, s, t = r + d.x * rise, s + d.y * rise, t + d.z * rise
        return products, r, s, t


@kernel
def _fit_points(samples: Obj, fits: Obj) -> None:
    for point in range(fits.axes.size):
        count = samples.near.counts[point]
        if count == 0:
            continue
        first, middle, level, reach, width = samples.survey(point)
        scale = 1.0 / reach if reach > 0 else 0.0
        # Centres that spread less than a tenth of a cell, as across a mesh one cell thick, do so by
        # chance. And those of a surface or a line leave it only a little, except where it branches.
        which, least = (point, first, middle, level, scale), count * (0.1 * width * scale) ** 2
        axes, is_kept = samples.u.real(identity(3)), vec3(1)
        products, r, s, t = samples.moments(which, axes)
        if samples.near.dimension == 3 and spreads_all_ways(products, least):
            r, s, t = mixed(products.inverse(), r, s, t)
        else:
            axes, squares, r, s, t = principal_slopes(samples, which)
            is_leading = (squares < squares.yzx) + (squares < squares.zxy) < samples.near.dimension
            is_kept = (squares > least) & (is_leading | (4.0 * squares > squares.max()))
        dx, dy, dz = gradient_along(axes, is_kept, r * scale, s * scale, t * scale)
        fits.dx[point], fits.dy[point], fits.dz[point] = dx, dy, dz
        fits.is_whole[point] = is_kept.min()
        fits.axes[point] = select(mat3(is_kept, is_kept, is_kept).transpose(), axes, 0.0)


@kernel
def _at_points(near: Obj, fits: Obj, out: Obj) -> None:
    for point in range(near.hubs.size):
        if near.counts[point]:
            hub = near.hubs[point]
            dx, dy, dz = fits.dx[hub], fits.dy[hub], fits.dz[hub]
            if near.dimension == 1 and hub != point:  # The line may have turned on its way here.
                cell, j = near.first(point)
                key = near.links.key_of(cell)
                after = near.links.point_id(key, min(j + 1, near.links.num_points(key) - 1))
                before = near.links.point_id(key, max(j - 1, 0))
                along = direction_of(near.positions[after] - near.positions[before])
                dx, dy, dz = mixed(along.outer_product(along), dx, dy, dz)
            out.put(point, dx, dy, dz)


@device_class
class _Corners:
    """The samples around a cell: at each corner, a unit step along each row that is known there."""

    def __init__(self, near: Neighbourhoods, fits: _Fits, u: Samples) -> None:
        self.near, self.fits, self.u = near, fits, u

    @func
    def sums(self, cell: Id) -> Any:
        """Whether all the corners' gradients are whole, and their sum."""
        links, fits, u = self.near.links, self.fits, self.u
        key, are_whole, dx, dy, dz = links.key_of(cell), 1, u.zero(), u.zero(), u.zero()
        for j in range(links.num_points(key)):
            hub = self.near.hubs[links.point_id(key, j)]
            are_whole &= fits.is_whole[hub]
            dx, dy, dz = dx + fits.dx[hub], dy + fits.dy[hub], dz + fits.dz[hub]
        return are_whole, dx, dy, dz

    @func
    def moments(self, which: Pack, axes: Mat) -> Any:
        cell, dx, dy, dz = which
        links, products = self.near.links, self.u.real(0 * identity(3))
        key = links.key_of(cell)
        for j in range(links.num_points(key)):
            steps = self.fits.axes[self.near.hubs[links.point_id(key, j)]] @ axes.transpose()
            products += steps.transpose() @ steps
        r, s, t = mixed(axes.transpose(), dx, dy, dz)
        return products, r, s, t


@func
def _onto_cell(cells: Domain, c: At) -> Any:
    """The matrix that projects a vector onto the cell's line or plane."""
    if cells.DIMENSION == 1:
        k = middle_segment(cells, c)
        along = direction_of(cells.corner_position(c, k + 1) - cells.corner_position(c, k))
        return along.outer_product(along)
    normal = direction_of(facing_of(cells, c)) if cells.DIMENSION == 2 else cells.real(vec3(0))
    return cells.real(identity(3)) - normal.outer_product(normal)


@kernel
def _at_cells(cells: Domain, samples: Obj, out: Obj) -> None:
    for c in cells:
        cell = cells.entity_id(c)
        if not samples.near.is_counted[cell]:
            continue
        are_whole, dx, dy, dz = samples.sums(cell)
        count = cells.num_points(c)
        if cells.DIMENSION == 3 and are_whole:
            out.put(cell, dx / count, dy / count, dz / count)
            continue
        axes, squares, r, s, t = principal_slopes(samples, (cell, dx, dy, dz))
        # On a curved surface the corners know different planes, and so between them the normal.
        # A direction counts if they have a fair share of what the cell has of it, beyond rounding.
        onto = _onto_cell(cells, c)
        wanted, share = axes @ onto @ axes.transpose(), 0.1 if cells.DIMENSION == 3 else 1e-3
        least = share * vec3(wanted[0, 0], wanted[1, 1], wanted[2, 2])
        is_kept = squares > count * max(least, 1e-14 if is_double(squares.x) else 1e-7)
        dx, dy, dz = gradient_along(axes, is_kept, r, s, t)
        dx, dy, dz = mixed(onto, dx, dy, dz)
        out.put(cell, dx, dy, dz)
