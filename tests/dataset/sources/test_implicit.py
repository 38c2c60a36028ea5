import numpy as np
import pytest
from vtkmodules import vtkCommonDataModel as vtk
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkPoints

import tack
import tack.dataset as td

POINTS = np.random.default_rng(0).uniform(-3, 3, (200, 3))
ORIGINS = np.array([(1, 0, 0), (0, -1, 0.5), (0, 0, 2)])
NORMALS = np.array([(1, 0, 0), (0, -0.6, 0.8), (0, 0, 1)])


def vtk_boolean(operation, *functions):
    combined = vtk.vtkImplicitBoolean()
    getattr(combined, f"SetOperationTypeTo{operation}")()
    for function in functions:
        combined.AddFunction(function)
    return combined


def functions(shift=(0, 0, 0)):
    """Ours, moved by `shift`, and VTK's."""
    at = np.add(shift, (0.5, -1, 0.25))
    center = (0.5, -1, 0.25)
    pairs = {
        "Plane": (td.Plane(at, (0, 3, 4)), vtk.vtkPlane(origin=center, normal=(0, 0.6, 0.8))),
        "Box": (
            td.Box(at, np.add(at, (2, 3, 1))),
            vtk.vtkBox(bounds=(0.5, 2.5, -1, 2, 0.25, 1.25)),
        ),
        "Sphere": (td.Sphere(at, 2), vtk.vtkSphere(center=center, radius=2)),
        "Cylinder": (
            td.Cylinder(at, (1, 2, -2), 1.5),
            vtk.vtkCylinder(center=center, axis=(1, 2, -2), radius=1.5),
        ),
        "Planes": (
            td.Planes(ORIGINS + shift, 7 * NORMALS),
            vtk.vtkPlanes(
                points=vtkPoints(data=numpy_to_vtk(ORIGINS)), normals=numpy_to_vtk(NORMALS)
            ),
        ),
    }
    ours, theirs = zip(*pairs.values(), strict=True)
    for name in ("Union", "Intersection", "Difference"):
        pairs[name] = getattr(td, name)(*ours), vtk_boolean(name, *theirs)
    return pairs


def check(name, dtype=tack.f32, origin=(0, 0, 0)):
    ours, theirs = functions(origin)[name]
    data = td.point_cloud(POINTS, origin=origin, dtype=dtype)

    field = td.implicit_values(data, ours)

    assert field.space is td.H1(data) and field.values.dtype is dtype
    expected = [theirs.EvaluateFunction(p) for p in POINTS]
    np.testing.assert_allclose(
        field.values.numpy(), expected, 0, 1e-5 if dtype is tack.f32 else 1e-13
    )


@pytest.mark.parametrize(
    "name", ["Plane", "Box", "Sphere", "Cylinder", "Planes", "Union", "Intersection", "Difference"]
)
def test_values_are_vtks_however_far_the_origin(device, name):
    check(name)
    check(name, origin=(1e9, -3e8, 7))


def test_all_of_them_run_on_every_device(mesh_device):
    check("Difference")


def test_doubles_keep_their_digits(device):
    check("Union", tack.f64)


@tack.device_class
class Paraboloid:
    @tack.func
    def value(self, p):
        return p.x * p.x + p.y * p.y - p.z


def test_a_users_class_sees_world_positions_and_combines(device):
    data = td.point_cloud(POINTS, origin=(1, 2, 3))

    field = td.implicit_values(data, td.Union(Paraboloid(), td.Plane((9, 0, 0), (-1, 0, 0))))

    x, y, z = np.add(POINTS, (1, 2, 3)).T
    np.testing.assert_allclose(field.values.numpy(), np.minimum(x * x + y * y - z, 9 - x), 0, 1e-5)


def test_new_parameters_compile_nothing_in_a_users_kernel(device):
    @tack.kernel
    def at_zero(function) -> float:
        total = 0.0
        for _ in range(1):
            total += function.value(tack.vec3(0.0))
        return total

    first = td.Union(td.Sphere((3, 0, 0), 1), td.Planes([(0, 0, -9)], [(0, 0, 1)]))
    second = td.Union(td.Sphere((0, 2.5, 0), 0.5), td.Planes(ORIGINS, NORMALS))

    assert (at_zero(first), at_zero(second)) == pytest.approx((8, -1))
    assert tack.inspect(at_zero, first) == tack.inspect(at_zero, second)


def test_a_diagonal_plane_is_exactly_zero_on_a_grids_points(device):
    grid = td.uniform_grid((9, 9))

    values = td.implicit_values(grid, td.Plane((4, 4, 0), (1e-30, 1e-30, 0))).values.numpy()

    assert np.count_nonzero(values == 0) == 9


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: td.Plane((0, 0, 0), (0, 0, 0)), ValueError, "normal must not be zero"),
        (lambda: td.Plane((0, 0), (0, 0, 1)), ValueError, "three numbers"),
        (lambda: td.Plane((0, 0, np.nan), (0, 0, 1)), ValueError, "finite"),
        (lambda: td.Plane("abc", (0, 0, 1)), ValueError, "three numbers"),
        (lambda: td.Planes(ORIGINS, NORMALS[:2]), ValueError, "one normal for each"),
        (lambda: td.Planes([], []), ValueError, "at least one"),
        (lambda: td.Sphere((0, 0, 0), 0), ValueError, "positive"),
        (lambda: td.Cylinder((0, 0, 0), (0, 0, 0), 1), ValueError, "axis must not be zero"),
        (lambda: td.Cylinder((0, 0, 0), (0, 0, 1), -1), ValueError, "positive"),
        (lambda: td.Box((0, 0, 0), (1, 0, 1)), ValueError, "empty"),
        (lambda: td.Union(Paraboloid()), ValueError, "two or more"),
        (lambda: td.Difference(Paraboloid(), abs), TypeError, "implicit function"),
        (lambda: td.implicit_values(td.point_cloud(POINTS), Paraboloid), TypeError, "implicit"),
    ],
)
def test_bad_parameters_are_explained(make, error, message):
    with pytest.raises(error, match=message):
        make()
