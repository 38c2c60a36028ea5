"""Integers, names and fields on the corners, through the filters that cut or divide cells."""

import math
from fractions import Fraction

import numpy as np
import pytest
from support.dataset.cutting import unit_grid, values_of, with_noise
from support.dataset.meshes import (
    flat_mesh,
    mesh_of,
    mixed_mesh,
    not_on_opencl,
    run_vtk,
    vtk_values,
)
from vtkmodules.vtkFiltersCore import vtkContourGrid

import tack
import tack.dataset as td
from tack.dataset import shapes


def on_points(data, values, dtype, **labels):
    numbers = np.array(values, getattr(dtype, "numpy_dtype", None))
    return td.Field(td.H1(data), tack.array(numbers, dtype), **labels)


def rounded(number):
    return int(math.copysign(1, number)) * math.floor(abs(number) + Fraction(1, 2))


@pytest.mark.parametrize(
    ("dtype", "pairs"),
    [
        (tack.i16, [(0, 1), (-1, 0), (-3, 3), (-32768, 32767), (7, 7), (-2, -3)]),
        pytest.param(tack.u8, [(0, 255), (254, 255), (0, 2)], marks=not_on_opencl),
        (tack.i64, [(2**63 - 1, 2**63 - 6), (-(2**63), 9 - 2**63), (-(2**62), 2**62)]),
        pytest.param(tack.u64, [(2**64 - 1,) * 2, (2**63 - 3, 2**63 + 3)], marks=not_on_opencl),
    ],
)
def test_integers_are_rounded_to_the_nearest_and_ties_away_from_zero(mesh_device, dtype, pairs):
    pairs = pairs + [pair[::-1] for pair in pairs]
    lines = [(shapes.LINE, (2 * k, 2 * k + 1)) for k in range(len(pairs))]
    data = mesh_of(lines, [(x, 0, 0) for _ in pairs for x in (0, 4)])
    data.fields["n"] = on_points(data, [value for pair in pairs for value in pair], dtype)

    found = td.contour(data, "linear", [0, 1, 2, 3, 4], fields="n")

    assert found.fields["n"].values.dtype is dtype
    expected = [rounded(a + Fraction(x, 4) * (b - a)) for x in (1, 2, 3, 4) for a, b in pairs]
    assert values_of(found, "n").tolist() == expected


@not_on_opencl
def test_integers_agree_with_vtks_contour(device):
    data = mixed_mesh()
    numbers = np.random.default_rng(0).integers(-999, 999, data.num_points)
    data.fields["n"] = on_points(data, numbers, tack.i16)
    oracle = vtkContourGrid()  # Some of its faster filters truncate instead.
    oracle.SetInputArrayToProcess(0, 0, 0, 0, "wave")

    ours = td.contour(data, "wave", 0.2, fields="n")

    theirs = vtk_values(run_vtk(oracle, data, Value=(0, 0.2)), "n")
    assert sorted(values_of(ours, "n")) == sorted(theirs)


@not_on_opencl
@pytest.mark.parametrize("make", [lambda: unit_grid(5, 5, 5), lambda: flat_mesh(polygons=True)])
def test_a_clip_keeps_large_integers_and_never_mixes_names(device, make):
    data = with_noise(make())
    steps = np.rint(1000 * values_of(data, "linear")).astype(np.int64)
    pairs = np.stack([2**62 + steps, 0 * steps - 2**62 - 1], axis=1)
    data.fields["n"] = td.Field(td.H1(data), tack.array(pairs, tack.vec2(tack.i64)))
    data.fields["text"] = on_points(
        data, np.arange(steps.size) % 2 * 2, tack.i32, strings=["a", "never", "b"]
    )

    part = td.clip(data, "f", fields=["n", "text"])

    large, constant = values_of(part, "n").T
    assert abs(large - 2**62 - part.positions() @ [1000, 2000, 3000]).max() < 1.6
    assert set(constant.tolist()) == {-(2**62) - 1}
    assert set(values_of(part, "text").tolist()) == {0, 2}
    assert part.fields["text"].strings == ("a", "never", "b")


@not_on_opencl
def test_an_id_is_that_of_the_nearer_end(device):
    data = mesh_of([(shapes.LINE, (0, 1))], [(0, 0, 0), (1, 0, 0)])
    data.fields["id"] = on_points(data, [10, 20], tack.f32, roles="pedigree_ids")

    assert values_of(td.contour(data, "linear", [0.4, 0.6]), "id").tolist() == [10, 20]


def jumping(data):
    """At each corner, a value that is linear in each cell, with a slope of that cell's own."""
    offsets, ids = data.topology.offsets.numpy(), data.topology.connectivity.numpy()
    index = np.repeat(values_of(data, "index"), np.diff(offsets))
    return index + (1 + index % 3) * (data.positions()[ids] @ [1, 2, 3])


def with_jumps(data):
    data.fields["jumps"] = td.Field(td.L2(data), tack.array(jumping(data), tack.f32), unit="K")
    return data


def odd_cells():
    cells = [(shapes.VOXEL, range(8)), (shapes.PIXEL, range(4)), (shapes.POLY_LINE, (7, 0, 6, 1))]
    return mesh_of([*cells, (shapes.VERTEX, (3,))], shapes.Voxel._corners)


FILTERS = {
    "contour": lambda data: td.contour(data, "f", [0, 0.3], fields=["jumps", "index"]),
    "slice": lambda data: td.slice_plane(data, (0.5, 0, 0), (3, 1, 0), False, ["jumps", "index"]),
    "clip": lambda data: td.clip(data, "f", fields=["jumps", "index"]),
    "tetrahedralize": lambda data: td.tetrahedralize(data, ["jumps", "index"]),
    "surface": lambda data: td.extract_surface(data, fields=["jumps", "index"]),
}


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("clip", lambda: flat_mesh(polygons=True)),
        *(
            pytest.param(name, make, marks=not_on_opencl)
            for make in (lambda: unit_grid(4, 5, 3, direction=np.diag([1, -1, 1])), odd_cells)
            for name in FILTERS
        ),
    ],
)
def test_a_field_on_the_corners_keeps_its_jumps(mesh_device, name, make):
    result = FILTERS[name](with_jumps(with_noise(make())))

    field = result.fields["jumps"]
    assert result.num_cells and (field.space, field.unit) == (td.L2(result), "K")
    np.testing.assert_allclose(field.values.numpy(), jumping(result), atol=2e-5)


@not_on_opencl
def test_cells_that_their_geometry_separates_are_cut_where_they_are(device):
    data = flat_mesh()
    offsets, ids = data.topology.offsets.numpy(), data.topology.connectivity.numpy()
    lifted = data.positions()[ids]
    lifted[:, 2] = np.repeat(range(data.num_cells), np.diff(offsets))
    data.geometry = td.Field(td.L2(data), tack.array(lifted, tack.vec3(tack.f32)))

    lines = td.contour(data, "linear", 1.3, fields=[])

    a, b = lines.positions().reshape(-1, 2, 3).transpose(1, 0, 2)
    assert (a[:, 2] == b[:, 2]).all() and len(set(a[:, 2])) == lines.num_cells
    assert np.linalg.norm(b - a, axis=1).sum() == pytest.approx(math.hypot(1, 0.5), rel=1e-5)
