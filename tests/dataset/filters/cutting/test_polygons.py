"""A polygon's fields are linear on the fan about its corners' mean, and nothing lies outside it."""

import numpy as np
import pytest
from support.dataset.cutting import measure, values_of, with_values
from support.dataset.meshes import cell_lists, mesh_of, not_on_opencl, run_vtk, to_vtk, vtk_measures
from vtkmodules.vtkFiltersCore import vtkContourFilter

import tack
import tack.dataset as td
from tack.dataset import shapes

# Three wide and three high, less a notch of one by two in which the corners' mean lies.
U = np.pad([(0, 0), (3, 0), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)], ((0, 0), (0, 1)))
ANGLES = np.arange(10) * np.pi / 5
STAR = (np.stack([np.cos(ANGLES), np.sin(ANGLES), 0 * ANGLES]) * np.tile([2, 1], 5)).T


def polygon(points, **options):
    return mesh_of([(shapes.POLYGON, range(len(points)))], points, **options)


@pytest.mark.parametrize("type", [tack.f32, pytest.param(tack.u8, marks=not_on_opencl)])
def test_a_polygon_is_cut_as_vtk_cuts_its_fan(mesh_device, type):
    values = np.array([9, 0, 7, 8, 1, 0, 2, 9, 0, 1])
    data = with_values(polygon(STAR), values, type)
    triangles = [(shapes.TRIANGLE, (10, j, (j + 1) % 10)) for j in range(10)]
    fan = with_values(mesh_of(triangles, [*STAR, STAR.mean(0)]), [*values, values.mean()], tack.f32)
    grid = to_vtk(fan)
    grid.GetPointData().SetActiveScalars("f")

    lines = td.contour(data, "f", [2.5, 5])

    lengths = np.bincount(values_of(lines, "contour_value") == 5, vtk_measures(lines))
    expected = [run_vtk(vtkContourFilter, grid, Value=(0, level)) for level in (2.5, 5)]
    assert lengths == pytest.approx([vtk_measures(each).sum() for each in expected], rel=1e-5)
    for level in (2.5, 5):
        ours, theirs = (measure(td.clip(each, "f", level)) for each in (data, fan))
        assert ours == pytest.approx(theirs, rel=1e-5)


def test_the_sides_of_a_polygon_share_out_its_integrals(device):
    data = polygon(STAR + 0.3)

    parts = [td.integrate(td.clip(data, "wave", 0.1, inside)) for inside in (False, True)]

    whole = td.integrate(data).values["wave"]
    assert sum(part.values["wave"] for part in parts) == pytest.approx(whole, rel=1e-5)


@pytest.mark.parametrize(("height", "length", "above"), [(0.5, 3, 5.5), (1.5, 2, 3), (2.5, 2, 1)])
def test_nothing_is_cut_from_the_notch_of_a_polygon(mesh_device, height, length, above):
    data = polygon(U)

    for sign, area in ((1, above), (-1, 7 - above)):
        plane = td.Plane((0, height, 0), (0, sign, 0))
        assert measure(td.slice(data, plane)) == pytest.approx(length)
        assert vtk_measures(td.clip(data, plane)).sum() == pytest.approx(area)


def test_an_uncut_polygon_stays_whole_beside_other_cells(device):
    cells = [
        (shapes.POLYGON, range(8)),
        (shapes.POLY_LINE, (0, 8, 9)),
        (shapes.POLYGON, range(8, 18)),
    ]
    data = mesh_of(cells, [*U, *np.add(STAR, (10, 0, 0))], id_dtype=tack.i64)

    part = td.clip(data, td.Plane((10.2, 0, 0), (-1, 0, 0)))

    assert part.id_dtype is tack.i64
    assert cell_lists(part)[0] == (shapes.POLYGON, tuple(range(8)))
    assert set(values_of(part, "index")) == {0, 1, 2}
    np.testing.assert_allclose(values_of(part, "linear"), part.positions() @ [1, 2, 3], atol=1e-5)


def test_a_point_in_the_notch_of_a_polygon_is_outside_it(mesh_device):
    x, y = np.mgrid[-0.5:3.6:0.25, -0.5:3.6:0.25].reshape(2, -1)
    points = np.stack([x, y, 0 * x], axis=1)

    for turn in ([0, 1, 2], [2, 1, 0]):
        found = td.probe(polygon(U[:, turn]), points[:, turn], "linear")

        is_inside = (
            (abs(x - 1.5) <= 1.5) & (abs(y - 1.5) <= 1.5) & ((abs(x - 1.5) >= 0.5) | (y <= 1))
        )
        assert values_of(found, "valid").tolist() == is_inside.tolist()
        expected = is_inside * (points[:, turn] @ [1, 2, 3])
        np.testing.assert_allclose(values_of(found, "linear"), expected, atol=1e-5)


@tack.func
def height(p):
    return p.y


def test_a_polylines_own_value_is_sampled_on_it(device):
    data = mesh_of([(shapes.POLY_LINE, range(4))], U[[0, 7, 2, 1]])

    assert td.interpolate(data, height, td.Constant(data)).values.numpy().tolist() == [3]
