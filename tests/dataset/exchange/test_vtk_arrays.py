"""tack.interop.vtk: arrays, both ways."""

import gc
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.dataset.meshes import not_on_opencl, unshareable
from vtkmodules import vtkCommonCore as core, vtkCommonDataModel as model
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

import tack
from tack.interop.vtk import array_to_vtk, init_level_zero, vtk_to_array

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("on_host")]


def test_a_vtk_array_is_shared_and_kept_alive():
    source = numpy_to_vtk(np.arange(6.0).reshape(2, 3), deep=True)
    shared, flat = vtk_to_array(source), vtk_to_array(source, flatten=True)
    source.SetComponent(1, 2, 50)
    assert (shared.shape, flat.shape, shared.dtype, flat[5]) == ((2, 3), (6,), tack.f64, 50)
    tack.copyto(flat, np.arange(6) * 2)
    assert source.GetTuple(1) == (6, 8, 10)
    del source
    gc.collect()
    assert shared.numpy().tolist() == [[0, 2, 4], [6, 8, 10]]
    assert vtk_to_array(core.vtkShortArray()).shape == (0,)


def test_a_tack_array_is_shared_and_kept_alive():
    source, holder = tack.zeros(100_000, tack.vec3(tack.i16)), model.vtkFieldData()
    holder.AddArray(array_to_vtk(source, name="é"))
    source.fill([1, 2, 3])
    del source
    gc.collect()
    tack.zeros(100_000, tack.vec3(tack.i16))
    assert (vtk_to_numpy(holder.GetArray("é")) == [1, 2, 3]).all()


@pytest.mark.parametrize(
    ("shape", "dtype", "given", "expected"),
    [
        (6, tack.u8, None, (6, 1)),
        (6, tack.u64, 2, (3, 2)),
        ((2, 3), tack.i8, 3, (2, 3)),
        ((2, 2, 3), tack.f32, 3, (4, 3)),
        (2, tack.mat3(), None, (2, 9)),
        (0, tack.vec3(), None, (0, 3)),
        (6, tack.f32, 0, "at least 1"),
        (6, tack.f32, 4, "does not divide"),
        ((2, 3), tack.f32, 2, "contradicts"),
        (2, tack.vec3(), 1, "contradicts"),
        ((2, 2, 3), tack.f32, None, "needs n_components"),
        ((2, 2), tack.vec3(), None, "one dimension"),
    ],
)
def test_the_components_of_an_array(shape, dtype, given, expected):
    source = tack.ones(shape, dtype)
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            array_to_vtk(source, given)
    else:
        result = array_to_vtk(source, given)
        assert (result.GetNumberOfTuples(), result.GetNumberOfComponents()) == expected
        assert vtk_to_array(result).dtype is source.scalar_dtype


def test_what_cannot_be_shared(device):
    for source in unshareable():
        with pytest.raises(ValueError, match="contiguous"):
            vtk_to_array(source)
    with pytest.raises(TypeError, match="vtkDataArray"):
        vtk_to_array(core.vtkStringArray())
    with pytest.raises(TypeError, match="SoA"):
        array_to_vtk(tack.zeros(2, tack.vec2(), layout="soa"))
    with pytest.raises(RuntimeError, match="Level Zero"):
        init_level_zero()
    if device is not tack.device("cpu"):
        with pytest.raises(RuntimeError, match="dlpack_support"):
            array_to_vtk(tack.zeros(2, device=device))


@not_on_opencl
def test_only_the_exchange_needs_vtk():
    script = """
import sys
sys.modules["vtkmodules"] = None
import tack, tack.interop.vtk as exchange
for call in lambda: exchange.array_to_vtk(tack.zeros(3), 2), lambda: exchange.dataset_to_vtk(tack.dataset.uniform_grid([2])):
    try:
        call()
    except Exception as error:
        print(type(error).__name__, "tack-kernels[vtk]" in str(error))
"""  # noqa: E501
    folder = Path(tack.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    assert output.splitlines() == ["ValueError False", "ModuleNotFoundError True"]
