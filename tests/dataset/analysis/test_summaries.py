"""integrate and statistics, against VTK and NumPy in f64."""

import math

import numpy as np
import pytest
from support.dataset.analysis import assert_close, field, sample, values
from support.dataset.meshes import (
    flat_mesh,
    mesh_of,
    mixed_mesh,
    not_on_opencl,
    run_vtk,
    vtk_values,
    with_fields,
)
from vtkmodules.vtkFiltersParallel import vtkIntegrateAttributes

import tack
import tack.dataset as td
from tack.dataset import shapes

pytestmark = pytest.mark.usefixtures("mesh_device")


def test_the_wavelet_has_vtks_summaries():
    wavelet = td.wavelet()
    integrals, summary = td.integrate(wavelet), td.statistics(wavelet, "RTData")
    assert integrals.measure == pytest.approx(8000, rel=1e-7)
    assert integrals.values == {"RTData": pytest.approx(1276757.7, rel=1e-6)}
    assert summary.n == summary.weight == 9261
    expected = pytest.approx((37.3531, 276.829, 153.154), rel=3e-6)
    assert (summary.min, summary.max, summary.mean) == expected


@not_on_opencl
@pytest.mark.parametrize(
    ("file", "names"),
    [
        ("post.vtk", ["Pressure"]),
        ("head_mri.vti", ["intensity"]),
        ("cth.vtr", ["Pressure", "X Velocity"]),
    ],
)
def test_simplices_and_boxes_have_vtks_integrals(file, names):
    data = sample(file)
    data = td.DataSet(data.topology, data.geometry, {name: data.fields[name] for name in names})
    ours, theirs = td.integrate(data), run_vtk(vtkIntegrateAttributes, data)
    assert_close(ours.measure, vtk_values(theirs, "Volume", "cells")[0])
    for name in names:
        assert_close(ours.values[name], vtk_values(theirs, name, data.fields[name].space.on)[0])


@not_on_opencl
@pytest.mark.parametrize(
    ("make", "linear"),
    [(mixed_mesh, 3), (flat_mesh, 1.5), (lambda: flat_mesh(polygons=True), 1.5)],
)
def test_a_linear_field_integrates_exactly(make, linear):
    data = make()
    data.fields["position"] = data.geometry
    integrals = td.integrate(data, ["position"])
    assert integrals.measure == pytest.approx(1)
    assert np.dot(integrals.values["position"], [1, 2, 3]) == pytest.approx(linear)


@not_on_opencl
def test_only_the_highest_dimension_counts():
    points = [(0, 0, 0), (3, 0, 0), (3, 4, 0)]
    data = mesh_of([(shapes.VERTEX, [0]), (4, [0, 1, 2]), (shapes.LINE, [0, 2])], points)
    integrals = td.integrate(data, ["linear", "index"])
    assert integrals.measure == 12
    assert integrals.values == pytest.approx({"linear": 4.5 + 28 + 27.5, "index": 7 + 10})


@not_on_opencl
def test_integrals_carry_units_and_tell_namesakes_apart():
    data = td.uniform_grid((3, 2), spacing=(-1, 2), unit="m")
    data.fields["q", td.H1] = td.Field(td.H1(data), tack.ones(6), "kg/s")
    data.fields["q", td.Constant] = td.Field(td.Constant(data), tack.full(2, 3.0))
    integrals = td.integrate(data)
    assert (integrals.measure, integrals.measure_unit) == (4, "m^2")
    assert integrals.values == dict(zip(data.fields, (4, 12), strict=True))
    assert list(integrals.units.values()) == ["(kg/s)*m^2", None]


def assert_moments(summary, x, w=None):
    x = np.asarray(x, np.float64)
    w = np.ones_like(x) if w is None else np.asarray(w, np.float64)
    mean = np.average(x, weights=w)
    m2, m3, m4 = (np.sum(w * (x - mean) ** k) for k in (2, 3, 4))
    variance = m2 / w.sum()
    sample_variance = variance * len(x) / (len(x) - 1)
    expected = {
        "n": len(x), "min": x.min(), "max": x.max(), "sum": np.sum(w * x), "mean": mean,
        "m2": m2, "m3": m3, "m4": m4, "weight": w.sum(),
        "population_variance": variance, "population_stddev": variance**0.5,
        "sample_variance": sample_variance, "sample_stddev": sample_variance**0.5,
        "skewness": m3 / w.sum() / variance**1.5, "kurtosis": m4 / w.sum() / variance**2,
    }  # fmt: skip
    assert {name: getattr(summary, name) for name in expected} == pytest.approx(
        expected, rel=2e-6, abs=0
    )


@not_on_opencl
@pytest.mark.parametrize(
    ("file", "name"),
    [("cth.vtr", "Pressure"), ("ironProt.vtk", "scalars"), ("AngularSector.vtk", "PointId")],
)
def test_the_statistics_of_a_file_are_numpys(file, name):
    assert_moments(td.statistics(sample(file), name), values(sample(file), name))


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e6, 1), (0, 1e30), (0, 1e-30)])
def test_neither_a_large_mean_nor_a_scale_costs_accuracy(offset, scale):
    line = td.uniform_grid((300_001,))
    u = field(td.H1(line), offset + scale * np.random.default_rng(0).exponential(size=300_001))
    assert_moments(td.statistics(line, u), u.values.numpy())


@not_on_opencl
def test_large_integers_keep_their_spread():
    line, steps = td.uniform_grid((4,)), np.array([0, 1, 1, 6])
    summary = td.statistics(line, field(td.H1(line), 2**40 + steps, tack.i64))
    assert (summary.mean, summary.population_variance) == (2**40 + 2, steps.var())


@not_on_opencl
def test_values_can_be_weighted():
    data = with_fields(td.rectilinear_grid([0, 1, 3, 7], [0, 2, 3]))
    summary = td.statistics(data, "index", "volume")
    assert_moments(summary, range(6), np.outer([2, 1], [1, 2, 4]).ravel())
    summary = td.statistics(data, "wave", "linear")
    assert_moments(summary, values(data, "wave"), values(data, "linear"))


@not_on_opencl
def test_constant_and_endless_values():
    line = td.uniform_grid((3,))
    same = td.statistics(line, td.Field(td.H1(line), tack.full(3, 0.25), "K"))
    assert (same.mean, same.sum, same.m2, same.skewness, same.kurtosis) == (0.25, 0.75, 0, 0, 0)
    assert same.unit == "K"
    endless = td.statistics(line, field(td.H1(line), [1, math.inf, 2]))
    assert (endless.min, endless.mean, endless.sum) == (1, math.inf, math.inf)
    assert math.isnan(endless.population_stddev)


def test_nans_are_skipped_with_their_weights_and_counted():
    line, nan = td.uniform_grid((6,)), math.nan
    u, w = field(td.H1(line), [1, nan, 2, 7, nan, 3]), field(td.H1(line), [1, nan, 2, 3, -1, 5])
    assert_moments(td.statistics(line, u), [1, 2, 7, 3])
    assert_moments(summary := td.statistics(line, u, w), [1, 2, 7, 3], [1, 2, 3, 5])
    assert (summary.nans, td.statistics(line, td.point_ids(line)).nans) == (2, 0)


@not_on_opencl
def test_a_piece_or_the_whole_may_have_only_nans():
    line = td.uniform_grid((7,))
    line.fields["some"] = field(td.Constant(line), [math.nan, math.nan, 1, math.nan, 2, 7])
    line.fields["all"] = field(td.Constant(line), [math.nan] * 6)
    for data in line, td.split(line, 3, ghost_layers=1):
        assert_moments(some := td.statistics(data, "some"), [1, 2, 7])
        none = td.statistics(data, "all")
        assert (some.nans, none.nans, none.n, none.sum, none.weight) == (3, 6, 0, 0, 0)
        assert np.isnan([none.min, none.max, none.mean, none.sample_stddev, none.kurtosis]).all()


@not_on_opencl
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda d: td.statistics(d, "flow"), TypeError, "scalars"),
        (lambda d: td.statistics(td.extract_cells(d, []), "wave"), ValueError, "at least one"),
        (lambda d: td.statistics(d, "wave", "volume"), ValueError, "weights are on the cells"),
        (lambda d: td.statistics(d, "linear", "wave"), ValueError, "negative"),
        (lambda d: td.statistics(d, "wave", "absent"), KeyError, "absent"),
        (lambda d: td.integrate(d, "absent"), KeyError, "absent"),
        (lambda d: td.integrate(None), TypeError, "DataSet"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(flat_mesh())


@not_on_opencl
@pytest.mark.parametrize("size", [1e-11, 1e12])
def test_means_and_integrals_hold_at_the_scale_of_atoms_and_of_orbits(size):
    for dimension, unit_mesh in ((3, mixed_mesh()), (2, flat_mesh(polygons=True))):
        data = td.transform(unit_mesh, np.diag([size, size, size, 1]))
        data.fields["position"] = data.geometry
        cells, middle = td.cell_geometry(data), [0.5, 0.5, 0.5 * (dimension == 3)]

        weights = cells.measure.values.numpy().astype(float) / size**dimension
        assert weights @ cells.centroid.values.numpy() / size == pytest.approx(middle, abs=1e-5)
        moments = np.array(td.integrate(data, "position").values["position"])
        assert moments / size ** (dimension + 1) == pytest.approx(middle, abs=1e-5)


@not_on_opencl
def test_cells_that_fold_flat_have_no_area():
    points = np.random.default_rng(0).random((41, 3))
    loops = [(p, p + 1, p + 1, p) for p in range(40)] + [(p, p + 1, p, p + 1) for p in range(40)]
    data = mesh_of(
        [(type, loop) for type in (shapes.QUAD, shapes.POLYGON) for loop in loops], points
    )
    assert td.integrate(data, "linear").measure == pytest.approx(0, abs=1e-5)
