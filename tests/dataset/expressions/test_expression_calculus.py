"""Derivatives, and moving between the points, the cells and the faces."""

import numpy as np
import pytest
from support.dataset.meshes import (
    flat_mesh,
    mesh_of,
    not_on_opencl,
    run_vtk,
    solid_mesh,
    vtk_values,
    with_fields,
)
from vtkmodules.vtkFiltersCore import vtkCellDataToPointData, vtkPointDataToCellData
from vtkmodules.vtkFiltersGeneral import vtkCellDerivatives, vtkGradientFilter

import tack
import tack.dataset as td
import tack.expr as fx
from tack.dataset import shapes

pytestmark = pytest.mark.usefixtures("mesh_device")


def check(data, expected, at="cells", tolerance=1e-11, **options):
    fields = fx.compile_many({text: text for text in expected}, data, at, **options)(data)
    for text, field in fields.items():
        actual = field.values.numpy()
        wanted = np.broadcast_to(expected[text], actual.shape)
        np.testing.assert_allclose(actual, wanted, tolerance, tolerance, err_msg=text)


def put(data, name, values, space=td.H1):
    element = data.dtype if values.ndim == 1 else tack.vec(values.shape[1], data.dtype)
    data.fields[name] = td.Field(space(data), tack.array(values, element))


@pytest.fixture
def bricks():
    return solid_mesh(shapes.Hexahedron, dtype=tack.f64)


def test_a_rigid_swirl_on_an_image():
    data = td.uniform_grid((4, 3, 3), spacing=(0.5, 1, 2))
    x, y, _ = data.positions().T
    put(data, "v", np.c_[-y, x, 0.5 + 0 * x])
    expected = {"curl(v)": [0, 0, 2], "qcrit(v)": 1, "dot(v, curl(v))": 1, "div(v)": 0}
    check(data, expected, tolerance=1e-6)
    check(data, expected, "points", 1e-6, project=True)
    assert fx.field("curl(v)", data).space is td.Constant(data)


@not_on_opencl
def test_gradients_are_vtks(bricks):
    at_centres = run_vtk(vtkCellDerivatives, with_active_flow(bricks))
    check(bricks, {"grad(flow)": vtk_values(at_centres, "VectorGradient", "cells")})
    at_points = vtkGradientFilter()
    at_points.SetInputScalars(0, "wave")
    expected = vtk_values(run_vtk(at_points, bricks), "Gradients")
    check(bricks, {"grad(wave)": expected}, "points", project=True)


def with_active_flow(data):
    grid = tack.interop.vtk.dataset_to_vtk(data)
    grid.GetPointData().SetActiveVectors("flow")
    return grid


@not_on_opencl
def test_the_chain_rule_agrees_with_differences_of_values():
    """The values come from the same text, so they are checked against VTK's elsewhere."""
    names = """abs sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
    asinh atanh erf erfc frac cbrt sinc""".split()
    texts = [f"{name}(0.2 + coordsX * coordsY / 2)" for name in names] + [
        "acosh(2 + coordsZ)",
        "coordsX^coordsY / (1 + coordsZ^3)",
        "atan2(coordsX, coordsY) * mag(coords) + (7 * coordsX) % (1 + coordsY)",
        "max(coords) + (coordsX > 2 ? sqrt(-coordsX) : -coordsY^2)",
        "dot(eigvals({coords, coordsY^2, coordsZ, 0.3}), {1, 2, 4})",
    ]
    data = solid_mesh(shapes.Hexahedron, n=2, dtype=tack.f64)
    middle = np.random.default_rng(0).uniform(0.1, 0.9, (data.num_points, 3))
    values = fx.compile_many({text: text for text in texts}, data, "points")

    def at(positions):
        data.geometry = positions
        return np.array([field.values.numpy() for field in values(data).values()])

    rises = np.stack([at(middle + h) - at(middle - h) for h in 1e-6 * np.eye(3)], axis=-1)
    data.geometry = middle
    slopes = {f"grad({text})": rise / 2e-6 for text, rise in zip(texts, rises, strict=True)}
    check(data, slopes, "points", 1e-7)


def test_second_derivatives_in_distorted_cells():
    data, slope = solid_mesh(shapes.Hexahedron, n=2, dtype=tack.f64), np.array([1, 2, 3])
    expected = {
        "grad(grad(linear))": 0,
        "grad(grad(linear^2))": 2 * np.outer(slope, slope).ravel(),
        "laplacian(linear * coordsY + mag2(coords))": 10,
        "curl(grad(wave * linear))": 0,
    }
    check(data, expected, td.L2)


@not_on_opencl
def test_second_derivatives_of_the_interpolant():
    data = td.rectilinear_grid([0, 1, 3], [0, 2], [1, 1.5, 4], dtype=tack.f64)
    put(data, "u", data.positions().prod(axis=1))
    x, y, z = td.cell_centers(data).values.numpy().T
    check(data, {"grad(grad(u))": np.c_[0 * x, z, y, z, 0 * x, x, y, x, 0 * x]})


@not_on_opencl
def test_on_polygons_gradients_lie_in_the_plane_and_do_not_nest():
    data = flat_mesh(polygons=True, dtype=tack.f64)
    centres = td.cell_centers(data).values.numpy()
    check(data, {"grad(linear + coordsZ)": [1, 2, 0], "linear": centres @ [1, 2, 3]})
    with pytest.raises(fx.ExprError, match="need solid cells"):
        fx.evaluate("laplacian(wave)", data)


@not_on_opencl
def test_a_wall_and_a_wire_do_not_dilute_a_solids_gradient():
    cells = [(shapes.TETRA, (0, 1, 2, 3)), (shapes.TRIANGLE, (0, 1, 2)), (shapes.LINE, (3, 4))]
    data = mesh_of(cells, [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 3], [9, 9, 9]])
    expected = [[1, 2, 3]] * 4 + [[0, 0, 3], [0, 0, 0]]
    check(data, {"grad(linear)": expected}, "points", 1e-6, project=True)


@not_on_opencl
def test_the_vorticity_of_cell_data_comes_from_its_neighbours():
    data = td.uniform_grid((6, 6, 6), dtype=tack.f64)
    x, y, _ = td.cell_centers(data).values.numpy().T
    put(data, "U", np.c_[-y, x, 0.5 + 0 * x], td.Constant)
    vorticity = fx.evaluate("curl(3 * U)", data).values.numpy().reshape(5, 5, 5, 3)
    np.testing.assert_allclose(vorticity[1:-1, 1:-1, 1:-1] - [0, 0, 6], 0, atol=1e-12)
    put(data, "p", np.sin(x * y), td.Constant)
    for at in ("cells", "points"):
        check(data, {"grad(p)": td.gradients(data, "p", at).values.numpy()}, at, project=True)


@not_on_opencl
def test_a_given_gradient_overrides_the_basis(bricks):
    x, y, z = bricks.positions().T
    put(bricks, "g", np.c_[2 * x, z, y])
    put(bricks, "u", x * x + y * z)
    u = td.Field(td.H1(bricks), bricks.fields["u"].values, gradient=bricks.fields["g"])
    check(bricks, {"grad(2 * exact)": 2 * np.c_[2 * x, z, y]}, "points", fields={"exact": u})
    check(bricks, {"laplacian(exact)": 2}, fields={"exact": u})
    with pytest.raises(TypeError, match="needs 3 components"):
        td.Field(td.H1(bricks), u.values, gradient=u)


@not_on_opencl
def test_averages_are_vtks(bricks):
    put(bricks, "rho", np.random.default_rng(0).uniform(size=27), td.Constant)
    on_points = vtk_values(run_vtk(vtkCellDataToPointData, bricks), "rho")
    on_cells = vtk_values(run_vtk(vtkPointDataToCellData, bricks), "wave", "cells")
    wave = bricks.fields["wave"].values.numpy()
    check(bricks, {"points(rho)": on_points, "rho * wave": on_points * wave}, td.H1, project=True)
    check(bricks, {"cells(wave)": on_cells})
    bricks.fields["wave", td.Constant] = bricks.fields["rho"]
    check(bricks, {"wave": bricks.fields["rho"].values.numpy(), "cells(wave)": on_cells})
    check(bricks, {"wave": wave, "points(wave)": wave}, "points")


def test_faces_and_their_sides():
    data = with_fields(td.uniform_grid((4, 3, 3), spacing=(0.5, 1, 2)))
    normal, area = td.face_geometry(data)
    data.fields.update(n=normal, area=area)
    first, _, second, _ = data.topology.faces().sides.numpy().T
    sides = {"owner(index)": first, "neighbor(index)": np.where(second < 0, first, second)}
    check(data, sides, "faces")
    check(data, {"fsum(dot(coords, n) * area)": 3}, tolerance=1e-6)
    for text, is_oriented in {"-n * area": True, "n * n": False, "abs(n)": False}.items():
        assert fx.field(text, data).space is td.Values(data, "faces", oriented=is_oriented)


@not_on_opencl
@pytest.mark.parametrize(
    ("text", "at", "pos", "cause"),
    [
        ("wave + index", "points", 7, "'index' is discontinuous.*project=True"),
        ("wave * div(flow)", "points", 7, "a derivative of 'flow' is discontinuous"),
        ("2 * index", "faces", 4, "owner"),
        ("2 * flux", "cells", 4, "fsum"),
        ("cells(flux)", "cells", 6, "fsum"),
        ("grad(flux)", "cells", 0, "no derivative"),
        ("wave", "nodes", None, "at must be"),
    ],
)
def test_a_value_that_does_not_exist_there_is_refused(bricks, text, at, pos, cause):
    put(bricks, "flux", np.ones(108), lambda data: td.Values(data, "faces"))
    with pytest.raises(fx.ExprError, match=cause) as caught:
        fx.evaluate(text, bricks, at)
    assert caught.value.pos == pos


@not_on_opencl
@pytest.mark.parametrize("at", ["cells", "points", "faces"])
def test_an_empty_mesh_gives_an_empty_field(bricks, at):
    empty = td.extract_cells(bricks, [])
    text = "owner(grad(wave))" if at == "faces" else "grad(wave)"
    assert fx.evaluate(text, empty, at, project=True).values.numpy().shape == (0, 3)
