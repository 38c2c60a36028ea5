import numpy as np
import pytest
import pyvista as pv
from support.dataset.meshes import flat_mesh, mesh_of, not_on_opencl, to_vtk

import tack
import tack.dataset as td
from tack.dataset import shapes
from tack.dataset.analysis.quality.cell_quality import _KINDS, _WITH_SIZE

pytestmark = pytest.mark.usefixtures("mesh_device")


def cells_of(shape, corners):
    count = shape.NUM_POINTS
    cells = [(shape.ID, range(k * count, (k + 1) * count)) for k in range(len(corners))]
    return mesh_of(cells, np.reshape(corners, (-1, 3)))


def bent(shape, count=12):
    """Quads stay flat and pyramids tall, as VTK's measures need: see the manual."""
    corners = np.array(shape._corners, float)
    if shape is shapes.Pyramid:
        corners[4] = 0.5, 0.5, 1.5
    corners = corners + np.random.default_rng(0).normal(0, 0.1, (count, len(corners), 3))
    return corners * [1, 1.2, shape is not shapes.Quad]


def expected(data, measure):
    return pv.wrap(to_vtk(data)).cell_quality(measure)[measure]


@tack.device_class
class Chain:
    """All of a shape's measures in one kernel, which compiles much sooner than one for each."""

    HAS_REST = False

    def __init__(self, kind, names):
        self.function, self.HAS_REST = getattr(kind, names[0]), len(names) > 1
        self.rest = Chain(kind, names[1:]) if self.HAS_REST else None

    @tack.func
    def fill(self, measures, x, out, k):
        out[k] = self.function(measures, x)
        if self.HAS_REST:
            self.rest.fill(measures, x, out, k + 1)


@tack.kernel(parallel=False)
def measure_all(chain, measures, corners, out):
    for c in range(len(out)):
        chain.fill(measures, corners[c], out[c], 0)


@not_on_opencl
@pytest.mark.parametrize("kind", _KINDS, ids=lambda kind: kind.SHAPE.__name__)
def test_every_formula_agrees_with_vtk(kind):
    corners = bent(kind.SHAPE)
    corners -= corners[:, :1]
    names = [name for name in kind.NAMES if name not in _WITH_SIZE]
    out = tack.zeros((len(corners), len(names)), tack.f32)
    measure_all(Chain(kind, names), kind(), tack.array(corners.reshape(12, -1), tack.f32), out)
    data = cells_of(kind.SHAPE, corners)
    for name, values in zip(names, out.numpy().T, strict=True):
        if name == "edge_ratio":  # PyVista has no such measure.
            ends = corners[:, np.array(kind.SHAPE._edges)]
            lengths = np.linalg.norm(ends[:, :, 0] - ends[:, :, 1], axis=2)
            wanted = lengths.max(axis=1) / lengths.min(axis=1)
        else:
            wanted = expected(data, name)
        np.testing.assert_allclose(values, wanted, rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("measure", ["area", pytest.param("shear_and_size", marks=not_on_opencl)])
def test_small_polygons_are_triangles_and_quads(measure):
    data = flat_mesh(6, polygons=True)
    result = td.cell_quality(data, measure)
    assert result.space is td.Constant(data)
    wanted = pv.wrap(to_vtk(data, polydata=True)).cell_quality(measure)[measure]
    assert (wanted == -1).any()
    np.testing.assert_allclose(result.values.numpy(), wanted, rtol=1e-4)


@not_on_opencl
def test_the_relative_size_of_hexahedra():
    data = cells_of(shapes.Hexahedron, bent(shapes.Hexahedron))
    values = td.cell_quality(data, "relative_size_squared").values.numpy()
    np.testing.assert_allclose(values, expected(data, "relative_size_squared"), rtol=1e-4)


def test_cells_that_are_tiny_huge_inverted_flat_or_not_finite():
    one = bent(shapes.Tetra, 1)[0]
    broken = one.copy()
    broken[2, 1] = np.nan
    corners = [one, one * 1e-20, one * 1e20, one * [1, 1, -1], one * [1, 1, 0], one * 0, broken]
    with np.errstate(over="ignore"):
        data = cells_of(shapes.Tetra, corners)
    good = expected(cells_of(shapes.Tetra, [one]), "scaled_jacobian")[0]
    values = td.cell_quality(data, "scaled_jacobian").values.numpy()
    np.testing.assert_allclose(values, [good, good, good, -good, 0, 0, np.nan], rtol=1e-5)


@not_on_opencl
def test_boxes_are_measured_as_hexahedra():
    image = td.uniform_grid((2, 2, 2), spacing=(1, 2, 4))
    voxel = mesh_of([(shapes.VOXEL, range(8))], image.positions())
    for data in (image, voxel):
        assert td.cell_quality(data, "volume").values.numpy().tolist() == [8]
    assert np.isnan(td.cell_quality(image, "area", undefined=np.nan).values.numpy()).all()
    with pytest.raises(ValueError, match=r"measure must be one of area, .* not 'beauty'"):
        td.cell_quality(image, "beauty")
