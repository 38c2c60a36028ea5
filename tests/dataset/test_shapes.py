"""Each shape's tables and interpolation, against VTK's cell of that name."""

import numpy as np
import pytest
from support.dataset.meshes import not_on_opencl
from vtkmodules import vtkCommonDataModel

import tack
from tack.dataset import shapes

NAMES = [name for name in shapes.__all__ if not name.isupper()]


def vtk_cell(name):
    cell = getattr(vtkCommonDataModel, f"vtk{name}")()
    for j in range(cell.GetNumberOfPoints()):
        cell.GetPointIds().SetId(j, j)
    return cell


def ids_of(cell):
    return [cell.GetPointId(j) for j in range(cell.GetNumberOfPoints())]


@tack.kernel
def describe(shape, corners, edges, faces, pcs, weights, slopes, inside):
    for j in range(len(corners) - 1):
        corners[j] = shape.parametric_point(j)
    corners[len(corners) - 1] = shape.parametric_center()
    for e, k in tack.ndindex(len(edges), 2):
        edges[e, k] = shape.edge_corner(e, k)
    for f in range(len(faces)):
        faces[f, 0] = shape.face_shape(f)
        for k in range(shape.face_num_points(f)):
            faces[f, k + 1] = shape.face_corner(f, k)
    for i, j in tack.ndindex(len(pcs), weights.shape[1]):
        weights[i, j] = shape.shape_function(j, pcs[i])
        slopes[i, j] = shape.shape_gradient(j, pcs[i])
        inside[i] = shape.is_inside(pcs[i], 0.001)


@pytest.mark.parametrize("name", NAMES)
@not_on_opencl
def test_a_shape_is_vtks(device, name):
    shape, cell = getattr(shapes, name), vtk_cell(name)
    count, rank = cell.GetNumberOfPoints(), cell.GetCellDimension()
    assert shape.ID == getattr(shapes, name.upper()) == cell.GetCellType()
    assert (shape.NUM_POINTS, shape.DIMENSION) == (count, rank)
    assert (shape.NUM_EDGES, shape.NUM_FACES) == (cell.GetNumberOfEdges(), cell.GetNumberOfFaces())

    vector = tack.vec3(tack.f64)
    pcs = np.random.default_rng(0).uniform(-0.3, 1.3, (40, 3)) * (np.arange(3) < rank)
    corners, slopes = tack.zeros(count + 1, vector), tack.zeros((len(pcs), count), vector)
    edges, faces = tack.full((shape.NUM_EDGES, 2), -1), tack.full((shape.NUM_FACES, 5), -1)
    weights, inside = tack.zeros((len(pcs), count), tack.f64), tack.zeros(len(pcs), tack.i32)
    describe(shape(), corners, edges, faces, tack.array(pcs, vector), weights, slopes, inside)

    center = [0.0] * 3
    cell.GetParametricCenter(center)
    assert corners.numpy()[:-1].ravel().tolist() == list(cell.GetParametricCoords())
    np.testing.assert_allclose(corners[count], center, atol=1e-6)  # VTK's third is 0.333333.
    np.testing.assert_allclose(corners[count], corners.numpy()[:-1].mean(axis=0), rtol=1e-15)
    assert edges.numpy().tolist() == [ids_of(cell.GetEdge(e)) for e in range(len(edges))]
    for f, row in enumerate(faces.numpy().tolist()):
        assert row == [cell.GetFace(f).GetCellType(), *ids_of(cell.GetFace(f)), -1][:5]
    for i, pc in enumerate(pcs):
        values, derivatives = [0.0] * count, [0.0] * (max(rank, 1) * count)
        cell.InterpolateFunctions(pc, values)
        expected = np.zeros((3, count))
        if rank:
            cell.InterpolateDerivs(pc, derivatives)
            expected[:rank] = np.reshape(derivatives, (rank, count))
        np.testing.assert_allclose(weights.numpy()[i], values, atol=1e-14)
        np.testing.assert_allclose(slopes.numpy()[i], expected.T, atol=1e-14)
        assert inside[i] == (min(values) >= 0 and (name != "Pyramid" or pc[2] <= 1))
