"""finite_differences, against vtkGradientFilter and polynomials."""

import numpy as np
import pytest
from support.dataset.analysis import assert_close, field
from support.dataset.meshes import mixed_mesh, not_on_opencl, run_vtk, vtk_values, with_fields
from vtkmodules.vtkFiltersGeneral import vtkGradientFilter

import tack
import tack.dataset as td

pytestmark = pytest.mark.usefixtures("mesh_device")

TILT = np.array([[0.6, -0.8, 0], [0.48, 0.36, -0.8], [0.64, 0.48, 0.6]])
FORM = np.array([[2.0, 1, -3], [1, 4, 0.5], [-3, 0.5, -1]])


def differences(data, u, **options):
    return td.finite_differences(data, u, **options).values.numpy()


def curved(dims, dtype=tack.f32):
    grid = td.uniform_grid(dims, spacing=[1 / (n - 1) for n in dims], dtype=tack.f64, device="cpu")
    x = grid.positions()
    x[:, : len(dims)] += 0.1 * np.sin(2 * np.roll(x[:, : len(dims)], 1, axis=1))
    return td.DataSet(td.StructuredTopology(dims), x, dtype=dtype)


GRIDS = {
    "curvilinear": lambda: curved((6, 5, 4)),
    "image": lambda: td.uniform_grid((6, 5, 4), spacing=(0.1, 0.3, 0.2), direction=TILT),
    "rectilinear": lambda: td.rectilinear_grid([0, 0.1, 0.3, 0.7], [2, 1.5, 1.4, 1], [0, 1, 3, 4]),
    "flat": lambda: curved((6, 5)),
}


@pytest.mark.parametrize(
    "kind", ["curvilinear", *(pytest.param(x, marks=not_on_opencl) for x in list(GRIDS)[1:])]
)
def test_order_2_is_vtks(kind):
    data = with_fields(GRIDS[kind]())
    data.fields["cell"] = field(td.Constant(data), np.sin(np.arange(data.num_cells)))
    for name, on in ("wave", "points"), ("cell", "cells"):
        theirs = run_vtk(
            vtkGradientFilter, data, InputArrayToProcess=(0, 0, 0, on == "cells", name)
        )
        ours = td.finite_differences(data, name)
        assert ours.space is td.Values(data, on)
        assert_close(ours.values.numpy(), vtk_values(theirs, "Gradients", on), 1e-4)


@not_on_opencl
def test_a_polynomial_of_the_order_is_exact_up_to_the_edges():
    order = 6
    data = td.uniform_grid((10, 9), spacing=(0.1, 0.2), dtype=tack.f64)
    x, y, zero = data.positions().T
    u, p = field(td.H1(data), x**order * y**2, tack.f64), order
    expected = np.stack([p * x ** (p - 1) * y**2, 2 * x**p * y, zero], axis=1)
    assert_close(differences(data, u, order=order), expected, 1e-12)
    # A second derivative of that order is exact for one degree more.
    u, p = field(td.H1(data), x ** (order + 1) + x * y**order, tack.f64), order
    xx, xy, yy = (p + 1) * p * x ** (p - 1), p * y ** (p - 1), p * (p - 1) * x * y ** (p - 2)
    expected = np.stack([xx, xy, zero, xy, yy, zero, zero, zero, zero], axis=1)
    assert_close(differences(data, u, order=order, derivative=2), expected, 1e-11)


def test_each_component_has_its_matrix_of_second_derivatives():
    data = GRIDS["image"]()
    x = data.positions().astype(float)
    u = field(td.H1(data), np.stack([(x @ FORM * x).sum(axis=1) / 2, x[:, 0] * x[:, 2]], axis=1))
    expected = [*FORM.ravel(), 0, 0, 1, 0, 0, 0, 1, 0, 0]
    assert_close(differences(data, u, derivative=2), [expected] * data.num_points, 1e-4)


@not_on_opencl
@pytest.mark.parametrize(
    "make",
    [
        lambda n: curved((n, n), tack.f64),
        lambda n: td.rectilinear_grid(np.exp(np.linspace(0, 1, n)), np.linspace(1, 2, n) ** 2),
    ],
    ids=["curvilinear", "rectilinear"],
)
def test_second_derivatives_converge_at_their_order_on_uneven_grids(make):
    errors = []
    for n in 33, 65:
        data = make(n)
        x, y, _ = data.positions().T
        u = field(td.H1(data), np.sin(x + y / 2), tack.f64)
        expected = -np.outer(np.sin(x + y / 2), [1, 0.5, 0, 0.5, 0.25, 0, 0, 0, 0])
        errors.append(np.abs(differences(data, u, order=4, derivative=2) - expected).max())
    assert errors[1] < min(errors[0] / 11, 1e-4)


@not_on_opencl
def test_short_axes_singular_places_and_empty_grids():
    short = td.uniform_grid((3, 2))
    x, y, _ = short.positions().T
    found = differences(short, field(td.H1(short), x * x + y), order=6)
    assert_close(found, np.stack([2 * x, 0 * x + 1, 0 * x], axis=1))
    assert differences(short, field(td.Constant(short), [1, 4])).tolist() == [[3, 0, 0]] * 2
    fan = curved((6, 5))
    fan.geometry = np.where(np.arange(30)[:, None] < 6, 0, fan.positions())
    found = differences(with_fields(fan), "linear")
    assert_close(found, [(0, 0, 0)] * 6 + [(1, 2, 0)] * 24, 1e-4)
    for dims in (0, 3), (1,):
        data = td.uniform_grid(dims)
        assert differences(data, td.point_ids(data)).tolist() == [[0, 0, 0]] * data.num_points


@not_on_opencl
def test_bad_arguments_are_refused():
    data = with_fields(td.uniform_grid((3, 3)))
    with pytest.raises(TypeError, match="structured grid"):
        td.finite_differences(mixed_mesh(1), "wave")
    for options in {"order": 3}, {"order": "2"}, {"derivative": 0}, {"derivative": 3}:
        with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
            td.finite_differences(data, "wave", **options)
    with pytest.raises(ValueError, match="not the corners"):
        td.finite_differences(data, td.Field(td.L2(data), tack.zeros(16)))
    for marks in {"cells": [32, 0, 0, 0]}, {"points": [2] + [0] * 8}:
        data.ghosts = td.Ghosts(**marks)
        with pytest.raises(NotImplementedError, match="hidden"):
            td.finite_differences(data, "wave")
