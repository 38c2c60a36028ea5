"""Measures and checks for the filters that cut cells, in NumPy and VTK."""

from collections import Counter

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkFiltersCore import vtkCellDataToPointData, vtkContourFilter
from vtkmodules.vtkImagingCore import vtkRTAnalyticSource

import tack
import tack.dataset as td
from support.dataset.meshes import (
    cell_lists,
    from_vtk,
    read_vtk,
    run_vtk,
    to_vtk,
    vtk_measures,
    vtk_values,
    with_fields,
)
from tack.dataset.shapes import SHAPES

# A sample's field, which is projected if it is on the cells, and a level that no point has.
LEVELS = {
    "AngularSector.vtk": ("PointId", 4000.5),
    "VTKCellTypes.vtk": ("scalars", 9.5),
    "can.vtu": ("GlobalNodeId", 3000.5),
    "combustor.vts": ("Density", 0.38),
    "cth.vtr": ("Pressure", 1.1e9),
    "disk_out_ref_surface.vtp": ("Temp", 500.0),
    "head_mri.vti": ("intensity", 50.5),
    "ironProt.vtk": ("scalars", 64.5),
    "office.binary.vtk": ("scalars", -0.4),
    "post.vtk": ("Pressure", 0.9),
}


def sample(name):
    """Ours and VTK's, with the field of `LEVELS` as the point field f."""
    grid, field = read_vtk(name), LEVELS[name][0]
    if not grid.GetPointData().HasArray(field):
        grid = run_vtk(vtkCellDataToPointData, grid)
    values = vtk_values(grid, field)
    data = from_vtk(grid)
    with_values(data, values, None if values.dtype.kind == "f" else tack.asarray(values).dtype)
    # VTK would round its interpolated values to the integers' type.
    doubles = numpy_to_vtk(values.astype(np.float64), deep=True)
    doubles.SetName("f")
    grid.GetPointData().AddArray(doubles)
    return data, grid


def wavelet():
    source = vtkRTAnalyticSource()
    source.Update()
    return from_vtk(source.GetOutput())


def with_values(data, values, dtype=None):
    data.fields["f"] = td.Field(td.H1(data), tack.array(np.ravel(values), dtype or data.dtype))
    return data


def with_noise(data, seed=0):
    """The field f, from -1 to 1, in which every case is as likely as any other."""
    return with_values(data, np.random.default_rng(seed).uniform(-1, 1, data.num_points))


def unit_grid(*dims, **options):
    return with_fields(td.uniform_grid(dims, spacing=[1 / max(n - 1, 1) for n in dims], **options))


def values_of(data, name):
    return data.fields[name].values.numpy()


def measure(data):
    return vtk_measures(data).sum()


def volumes(data):
    """Of each solid, exactly: a bilinear face encloses the mean of its two triangulations."""
    positions, cells = data.positions().astype(np.float64), cell_lists(data)
    result = np.zeros(len(cells))
    for type in {type for type, _ in cells}:
        chosen = [k for k, cell in enumerate(cells) if cell[0] == type]
        corners = positions[[cells[k][1] for k in chosen]]
        for side in SHAPES[type]._sides:
            for k in range(len(side)):
                cone = corners[:, [side[k - 2], side[k - 1], side[k]]] - corners[:, :1]
                result[chosen] += np.linalg.det(cone) / (18 if len(side) == 3 else 12)
    return result


def activated(data, name):
    grid = to_vtk(data) if isinstance(data, td.DataSet) else data
    grid.GetPointData().SetActiveScalars(name)
    return grid


def vtk_contour(data, name, level):
    return run_vtk(vtkContourFilter, activated(data, name), Value=(0, level), ComputeNormals=False)


def simplices(data):
    return data.topology.connectivity.numpy().reshape(data.num_cells, -1)


def normals(data):
    a, b, c = data.positions().astype(np.float64)[simplices(data).T]
    return np.cross(b - a, c - a) / 2


def free_sides(data):
    """The faces, or in 2D the edges, that one cell alone has. Two must wind theirs oppositely."""
    uses = Counter()
    for type, ids in cell_lists(data):
        for side in SHAPES[type]._sides or [(j - 1, j) for j in range(len(ids))]:
            loop = [ids[j] for j in side]
            start = loop.index(min(loop)) if len(loop) > 2 else 0
            uses[*loop[start:], *loop[:start]] += 1
    assert set(uses.values()) <= {1}
    behind = {(each[0], *each[:0:-1]) if each[2:] else each[::-1] for each in uses}
    return [list(each) for each in uses if each not in behind]


def is_on_wall(data, side):
    """Whether the points all lie in one wall of the unit cube, or in 2D of the unit square."""
    points = data.positions()[side][:, : 3 if data.positions()[:, 2].any() else 2]
    return any((abs(points - wall) < 1e-6).all(axis=0).any() for wall in (0, 1))


def assert_same_points(ours, theirs, tolerance):
    """As sets. Sorted projections on skew directions can agree only if the points do."""
    directions = np.random.default_rng(0).normal(size=(3, 4)) / 3
    np.testing.assert_allclose(
        np.sort(ours @ directions, axis=0), np.sort(theirs @ directions, axis=0), 0, tolerance
    )


def bytes_of(data):
    arrays = [data.geometry, *(field for _, field in data.fields.pairs())]
    topology = data.topology
    parts = [topology.types, topology.offsets, topology.connectivity, *(f.values for f in arrays)]
    return [part.numpy().tobytes() for part in parts]
