"""Meshes to test on, and VTK as the oracle."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from vtkmodules.util.numpy_support import numpy_to_vtk_soa, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkBitArray, vtkConstantArray, vtkIdList
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOXML import vtkXMLGenericDataObjectReader

import tack
import tack.dataset as td
from support.engines import DEVICE
from support.toolchains import require
from tack.dataset import shapes
from tack.dataset.exchange.pictures import can_draw
from tack.interop.vtk import dataset_to_vtk as to_vtk, vtk_to_dataset as from_vtk

DATA = Path(__file__).parents[4] / "shared" / "data"
FILES = (
    "AngularSector.vtk",
    "VTKCellTypes.vtk",
    "can.vtu",
    "combustor.vts",
    "cth.vtr",
    "disk_out_ref_surface.vtp",
    "head_mri.vti",
    "ironProt.vtk",
    "office.binary.vtk",
    "post.vtk",
)
SOLIDS = (shapes.Tetra, shapes.Voxel, shapes.Hexahedron, shapes.Wedge, shapes.Pyramid)

# OpenCL builds slowly, so CI spares it the tests that add only host code or more variants.
not_on_opencl = pytest.mark.skipif(DEVICE == "opencl", reason="its kernels are tested elsewhere")


def require_pictures():
    require(can_draw(), "a display, or libEGL")


# --- Real files ---


def data_path(name):
    if not (DATA / name).exists():
        pytest.skip(f"the sample {name} is not in ../shared/data")
    return DATA / name


def read_vtk(name):
    """A sample, or any path, as VTK alone reads it."""
    path = name if isinstance(name, Path) else data_path(name)
    if path.suffix == ".vtk":
        reader = vtkDataSetReader()
        for kind in ("Scalars", "Vectors", "Normals", "Tensors", "TCoords", "Fields"):
            getattr(reader, f"ReadAll{kind}On")()
    else:
        reader = vtkXMLGenericDataObjectReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def read_data(name, **options):
    return from_vtk(read_vtk(name), **options)


# --- VTK ---


def as_vtk(data):
    return to_vtk(data) if isinstance(data, td.DataSet) else data


def run_vtk(algorithm, data, **settings):
    """The output of a filter, or a class of them. `Value=(0, 1.5)` calls `SetValue(0, 1.5)`."""
    algorithm = algorithm() if isinstance(algorithm, type) else algorithm
    algorithm.SetInputData(as_vtk(data))
    for name, value in settings.items():
        getattr(algorithm, f"Set{name}")(*(value if isinstance(value, tuple) else [value]))
    algorithm.Update()
    return algorithm.GetOutput()


def vtk_points(grid):
    if not grid.GetNumberOfPoints():
        return np.empty((0, 3))
    return np.array(vtk_to_numpy(grid.GetPoints().GetData()), np.float64)


def vtk_values(grid, name, on="points"):
    table = grid.GetPointData() if on == "points" else grid.GetCellData()
    return np.array(vtk_to_numpy(table.GetArray(name)))


def vtk_measures(data):
    """Each cell's volume, area or length. A vertex has none."""
    sized = run_vtk(vtkCellSizeFilter, data)
    if not sized.GetNumberOfCells():
        return np.empty(0)
    return sum(vtk_values(sized, name, "cells") for name in ("Volume", "Area", "Length"))


def cell_lists(data):
    """The type and the point ids of each cell, of a dataset of ours or of VTK's."""
    if isinstance(data, td.DataSet):
        topology = data.topology
        ids, offsets = topology.connectivity.numpy().tolist(), topology.offsets.numpy().tolist()
        spans = zip(topology.types.numpy().tolist(), itertools.pairwise(offsets), strict=True)
        return [(type, tuple(ids[start:end])) for type, (start, end) in spans]
    ids, cells = vtkIdList(), []
    for cell in range(data.GetNumberOfCells()):
        data.GetCellPoints(cell, ids)
        points = tuple(ids.GetId(j) for j in range(ids.GetNumberOfIds()))
        cells.append((data.GetCellType(cell), points))
    return cells


# --- Generated meshes ---


def mesh_of(cells, points, dtype=tack.f32, id_dtype=None):
    """From (type, ids) pairs, with point fields linear, wave and flow, and the cell field index."""
    points = np.asarray(points, dtype.numpy_dtype)
    topology = td.UnstructuredTopology(
        [type for type, _ in cells],
        np.cumsum([0, *(len(ids) for _, ids in cells)]),
        [id for _, ids in cells for id in ids],
        len(points),
        id_dtype,
    )
    return with_fields(td.DataSet(topology, points, dtype=dtype))


def with_fields(data):
    x, y, z = data.positions().astype(np.float64).T
    values = {
        "linear": tack.array(x + 2 * y + 3 * z, data.dtype),
        "wave": tack.array(np.sin(4 * x + 1) * np.cos(3 * y) + np.sin(5 * z + 2) / 2, data.dtype),
        "flow": tack.array(np.stack([0.5 - y, x - 0.5, x * z], axis=1), tack.vec3(data.dtype)),
    }
    data.fields.update({name: td.Field(td.H1(data), array) for name, array in values.items()})
    data.fields["index"] = td.Field(td.Constant(data), tack.arange(data.num_cells))
    return data


def _lattice(n, rank, seed, jitter):
    """The points of the unit square or cube, x fastest. Those inside move by up to `jitter`."""
    indices = np.array(list(itertools.product(range(n + 1), repeat=rank)))[:, ::-1]
    is_inside = ((indices > 0) & (indices < n)).all(axis=1, keepdims=True)
    moves = np.random.default_rng(seed).uniform(-jitter, jitter, indices.shape)
    return np.pad((indices + moves * is_inside) / n, ((0, 0), (0, 3 - rank)))


def _cube_mesh(n, seed, jitter, choose, **options):
    """`choose(i, j, k)` names how each cube of the lattice is divided."""
    points, cells = list(_lattice(n, 3, seed, jitter)), []
    for k, j, i in itertools.product(range(n), repeat=3):
        h = [
            i + x + (n + 1) * (j + y + (n + 1) * (k + z)) for x, y, z in shapes.Hexahedron._corners
        ]
        kind = choose(i, j, k)
        if kind in ("pyramids", "both"):
            points.append(np.mean([points[p] for p in h], axis=0))
            h.append(len(points) - 1)
        cells += [(type, tuple(h[c] for c in corners)) for type, corners in _DIVISIONS[kind]]
    return mesh_of(cells, points, **options)


_AROUND = [(shapes.PYRAMID, (*face[::-1], 8)) for face in shapes.Hexahedron._faces]
_CAPS = ((0, 1, 2, 8), (0, 2, 3, 8), (4, 6, 5, 8), (4, 7, 6, 8))
_DIVISIONS = {
    "hexahedron": [(shapes.HEXAHEDRON, range(8))],
    "voxel": [(shapes.VOXEL, (0, 1, 3, 2, 4, 5, 7, 6))],
    "wedges": [(shapes.WEDGE, (0, 1, 2, 4, 5, 6)), (shapes.WEDGE, (0, 2, 3, 4, 6, 7))],
    "pyramids": _AROUND,
    "tetrahedra": [
        (shapes.TETRA, (0, a, b, 6)) for a, b in itertools.pairwise((1, 2, 3, 7, 4, 5, 1))
    ],
    "both": _AROUND[:4] + [(shapes.TETRA, corners) for corners in _CAPS],
}


def mixed_mesh(n=3, seed=0, jitter=0.15, **options):
    """The unit cube in hexahedra, wedges, pyramids and tetrahedra, whose faces all conform."""
    # A column's cubes meet in whole faces, or in two triangles with the same diagonal.
    columns = ("hexahedron", "pyramids"), ("wedges", "both")
    return _cube_mesh(n, seed, jitter, lambda i, j, k: columns[(i + j) % 2][(i + k) % 2], **options)


def solid_mesh(shape, n=3, seed=0, jitter=0.15, **options):
    """The unit cube in cells of one shape. Voxels are not jittered."""
    kinds = "tetrahedra", "voxel", "hexahedron", "wedges", "pyramids"
    kind = kinds[SOLIDS.index(shape)]
    return _cube_mesh(n, seed, 0 if kind == "voxel" else jitter, lambda *_: kind, **options)


def flat_mesh(n=4, polygons=False, seed=0, jitter=0.15, dtype=tack.f32):
    """The unit square in quads and triangles, or in polygons of three, four and five points."""
    points, loops = _lattice(n, 2, seed, jitter), []
    for j, i in itertools.product(range(n), repeat=2):
        a, d = i + (n + 1) * j, i + (n + 1) * (j + 1)
        if (i + j) % 2 == 0:
            loops.append((a, a + 1, d + 1, d))
        elif polygons and i:  # The quad on the left takes in one triangle.
            loops[-1:] = [(a - 1, a, d + 1, d, d - 1), (a, a + 1, d + 1)]
        else:
            loops += [(a, a + 1, d + 1), (a, d + 1, d)]
    if not polygons:
        types = {3: shapes.TRIANGLE, 4: shapes.QUAD}
        return mesh_of([(types[len(loop)], loop) for loop in loops], points, dtype)
    offsets = np.cumsum([0, *map(len, loops)])
    topology = td.PolygonalTopology(offsets, [p for loop in loops for p in loop])
    return with_fields(td.DataSet(topology, points, dtype=dtype))


def unshareable():
    """VTK arrays whose values are not one run of memory."""
    bits, constant = vtkBitArray(), vtkConstantArray["float32"]()
    for bit in (1, 0, 1):
        bits.InsertNextValue(bit)
    constant.ConstructBackend(2.5)
    constant.SetNumberOfTuples(3)
    return bits, constant, numpy_to_vtk_soa([np.arange(3.0), np.ones(3)])
