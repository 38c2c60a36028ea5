"""RunningStatistics and TimeDerivative, against NumPy and vtkTemporalStatistics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.dataset.analysis import assert_close, field, values
from support.dataset.meshes import mesh_of, not_on_opencl, to_vtk, vtk_values
from vtkmodules.util.vtkAlgorithm import VTKPythonAlgorithmBase
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline as Pipeline
from vtkmodules.vtkFiltersGeneral import vtkTemporalStatistics

import tack
import tack.dataset as td

pytestmark = pytest.mark.usefixtures("mesh_device")

both = pytest.mark.parametrize("kind", [td.RunningStatistics, td.TimeDerivative])


def step(time, u, dtype=tack.f32, dims=(4, 3)):
    data = td.uniform_grid(dims)
    data.time = time
    u = np.full(data.num_points, u) if np.isscalar(u) else u
    data.fields["u"] = field(td.H1(data), u, dtype)
    return data


def statistics_of(series, dtype):
    running = td.RunningStatistics("u")
    results = [running.update(step(k, u, dtype)) for k, u in enumerate(series)]
    assert running.count == len(series)
    return results


@pytest.mark.parametrize("shape", [(), (3,), (2, 2)])
def test_each_result_has_the_statistics_so_far(shape):
    series = np.random.default_rng(0).normal(1e4, 1, (9, 12, *shape)).astype(np.float32)
    for k, result in enumerate(statistics_of(series, tack.f32)):
        seen = series[: k + 1].astype(np.float64)
        rtol = 1e-10 if values(result, "u_mean").dtype == np.float64 else 1e-6
        assert_allclose(values(result, "u_mean"), seen.mean(axis=0), rtol)
        assert_allclose(values(result, "u_variance"), seen.var(axis=0), rtol)
        assert_array_equal(values(result, "u_min"), series[: k + 1].min(axis=0), strict=True)
        assert_array_equal(values(result, "u_max"), series[: k + 1].max(axis=0), strict=True)


@not_on_opencl
def test_the_statistics_are_vtks():
    series = np.random.default_rng(1).normal(size=(5, 12, 3))

    class Source(VTKPythonAlgorithmBase):
        def RequestInformation(self, request, inputs, outputs):
            info = outputs.GetInformationObject(0)
            info.Set(Pipeline.TIME_STEPS(), list(range(5)), 5)
            info.Set(Pipeline.TIME_RANGE(), (0, 4), 2)
            info.Set(Pipeline.WHOLE_EXTENT(), (0, 3, 0, 2, 0, 0), 6)
            return 1

        def RequestData(self, request, inputs, outputs):
            k = int(outputs.GetInformationObject(0).Get(Pipeline.UPDATE_TIME_STEP()))
            self.GetOutputData(outputs, 0).DeepCopy(to_vtk(step(k, series[k])))
            return 1

    source, theirs = Source(0, "", 1, "vtkImageData"), vtkTemporalStatistics()
    theirs.SetInputConnection(source.GetOutputPort())
    theirs.Update()
    ours, grid = statistics_of(series, tack.f32)[-1], theirs.GetOutput()
    for name, vtk_name in (("mean", "average"), ("min", "minimum"), ("max", "maximum")):
        assert_close(values(ours, f"u_{name}"), vtk_values(grid, f"u_{vtk_name}"))
    assert_close(values(ours, "u_variance"), vtk_values(grid, "u_stddev") ** 2)


@pytest.mark.parametrize(
    ("dtype", "middle"), [(tack.f32, 1e6), pytest.param(tack.i32, 2e9, marks=not_on_opencl)]
)
def test_without_f64_a_small_spread_about_a_large_mean_survives(
    monkeypatch, mesh_device, dtype, middle
):
    monkeypatch.setattr("tack.dataset.temporal.running_statistics.widest_real", lambda _: tack.f32)
    series = np.random.default_rng(2).normal(middle, 3, (200, 12)).astype(dtype.numpy_dtype)
    result, exact = statistics_of(series, dtype)[-1], series.astype(np.float64)
    assert_array_equal(values(result, "u_mean"), exact.mean(axis=0).astype(np.float32), strict=True)
    assert_allclose(values(result, "u_variance"), exact.var(axis=0), 1e-5)


@not_on_opencl
def test_integers_do_not_wrap_and_a_nan_stays():
    result = statistics_of([250, 10, 250], tack.u8)[-1]
    found = [values(result, f"u_{name}")[0] for name in ("mean", "variance", "min", "max")]
    assert found == pytest.approx([170, 12800, 10, 250])
    result = statistics_of([1, np.nan, 2], tack.f32)[-1]
    assert all(np.isnan(values(result, f"u_{x}")).all() for x in ("mean", "variance", "min", "max"))
    for dtype, before, after in ((tack.u8, 250, 10), (tack.i64, 2**60 + 241, 2**60 + 1)):
        derivative = td.TimeDerivative("u")
        derivative.update(step(0, before, dtype))
        assert values(derivative.update(step(2, after, dtype)), "u_dt").tolist() == [-120] * 12


def test_a_simulation_may_overwrite_its_arrays_at_large_times():
    data = step(None, np.zeros((12, 3)))
    u = data.fields["u"] = td.Field(td.H1(data), data.fields["u"].values, "m", roles="vectors")
    derivative, running = td.TimeDerivative("u"), td.RunningStatistics(["u"])
    times = 1e9 + 0.001 * np.array([0, 1, 3, 4])
    for k, time in enumerate(times):
        data.time = time
        tack.copyto(u.values, [k, k * k, 1])
        rates, result = derivative.update(data), running.update(data)
        if k:
            expected = np.array([1, 2 * k - 1, 0]) / (time - times[k - 1])
            assert_allclose(values(rates, "u_dt"), [expected] * 12, 1e-6)
        else:
            assert rates is None
    assert values(result, "u_min")[0].tolist() == [0, 0, 1]
    assert_allclose(values(result, "u_mean")[0], [1.5, 3.5, 1])
    assert (result.fields["u_mean"].unit, result.fields["u_mean"].roles) == ("m", set())
    assert (result.time, result.fields["u"].roles, list(data.fields)) == (time, {"vectors"}, ["u"])


@not_on_opencl
@both
def test_a_step_that_is_refused_changes_nothing(kind):
    series, nameless = kind("u"), step(2, 9)
    del nameless.fields["u"]
    series.update(step(1, 1))
    for bad, error, message in (
        (step(None, 9), ValueError, "no time"),
        (step(np.nan, 9), ValueError, "finite"),
        (step(1, 9), ValueError, "must increase"),
        (step(2, 9, dims=(3, 4)), ValueError, "another mesh"),
        (step(2, np.ones((12, 3))), ValueError, "but now"),
        (td.PartitionedDataSet([step(2, 9)]), ValueError, "another mesh"),
        (td.PartitionedDataSet([step(2, 9), step(3, 9)]), ValueError, "one time"),
        (nameless, KeyError, "no field 'u'"),
        ([], TypeError, "must be a DataSet"),
    ):
        with pytest.raises(error, match=message):
            series.update(bad)
    name = "u_mean" if kind is td.RunningStatistics else "u_dt"
    assert values(series.update(step(2, 3)), name).tolist() == [2] * 12


@not_on_opencl
@both
def test_a_mesh_may_move_or_be_read_anew_but_keeps_its_cells(kind):
    def triangles(time, last):
        data = mesh_of([(5, (0, 1, 2)), (5, (1, 3, last))], np.eye(4)[:, :3] * time)
        data.time, data.origin = time, (time, 0, 0)
        data.fields["name"] = td.Field(td.Constant(data), tack.array([0, 0]), strings=["a"])
        return data

    series = kind(["linear", ("index", td.Constant)])
    series.update(triangles(1, 2))
    result = series.update(triangles(3, 2))
    if kind is td.RunningStatistics:
        assert values(result, "linear_mean").tolist() == [2, 4, 6, 0]
        assert result.fields["index_max"].space.on == "cells"
    else:
        assert values(result, "linear_dt").tolist() == [1, 2, 3, 0]
    with pytest.raises(ValueError, match="another mesh"):
        series.update(triangles(4, 0))
    with pytest.raises(TypeError, match="text or ids"):
        kind("name").update(triangles(1, 2))


@not_on_opencl
def test_pieces_and_blocks_keep_their_own_state():
    def blocks(time):
        pieces = td.PartitionedDataSet([step(None, time), step(None, 2 * time), td.point_cloud([])])
        inner = td.Collection({"pieces": pieces, "bare": td.uniform_grid((2, 2)), "none": None})
        whole = td.Collection({"solid": step(None, 3 * time, dims=(2, 2)), "inner": inner})
        whole.time = time
        return whole

    running, derivative = td.RunningStatistics("u"), td.TimeDerivative("u")
    running.update(blocks(1))
    assert derivative.update(blocks(1)) is None
    means, rates = running.update(blocks(3)), derivative.update(blocks(3))
    assert (list(means), list(means["inner"]), means.time) == (
        ["solid", "inner"],
        ["pieces", "none"],
        3,
    )
    assert [values(x, "u_mean")[0] for x in means.datasets()] == [6, 2, 4]
    assert [values(x, "u_dt")[0] for x in rates.datasets()] == [3, 1, 2]
    fewer = blocks(4)
    del fewer["solid"]
    with pytest.raises(ValueError, match=r"lacks the field 'u' .* block 'solid'"):
        running.update(fewer)

    running = td.RunningStatistics("u")
    for time in (1, 3):
        pieces = running.update(td.split(step(time, np.arange(12) * time), 2))
    assert values(td.merge_pieces(pieces), "u_variance").tolist() == [k * k for k in range(12)]
