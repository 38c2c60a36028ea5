import numpy as np
import pytest

import tack
import tack.dataset as td
from tack import arrays


@pytest.fixture(autouse=True)
def _restored():
    with tack.device("cpu"):
        yield
    tack.set_default_float(tack.f32)


@tack.func
def half(k):
    return k / 2


@pytest.mark.parametrize("real", [np.float64, np.float32])
def test_what_reads_it(real):
    assert tack.get_default_float() is tack.f32
    type = tack.set_default_float(real)
    assert type is tack.get_default_float() and type == real
    made = [tack.empty(1), tack.zeros(1), tack.ones(1), tack.full(1, 0.1), tack.array([0.1])]
    made += [tack.asarray([0.1]), tack.arange(0.1, 1), arrays.CountingArray(2, 0.1)]
    made += [arrays.ConstantArray(0.1, 2), arrays.Function(half, 2), arrays.View([0.1], 0, 1)]
    made += [arrays.UniformCoordinates([2]), arrays.CartesianProduct([0.1])]
    cloud = td.point_cloud([[0.1, 0, 0]])
    made += [cloud, td.DataSet(cloud.topology, [[0.1, 0, 0]]), td.uniform_grid([2, 2])]
    made += [td.rectilinear_grid([0.0, 0.1])]
    assert [each.dtype for each in made] == [type] * len(made)
    assert tack.array([0.1]).numpy()[0] == real(0.1)
    types = [tack.vec(5), tack.vec3(), tack.mat(2, 3), tack.mat4(), tack.zeros(1, tack.vec2).dtype]
    assert {each.scalar_dtype for each in types} == {type}
    assert tack.vec3(type) == tack.vec3


def test_what_ignores_it():
    @tack.kernel(parallel=False)
    def third(n) -> float:
        return n / 3

    single = np.zeros((1, 3), np.float32)
    before = tack.zeros(1)
    tack.set_default_float(tack.f64)
    made = [tack.array(single), tack.full(1, np.float32(1)), tack.zeros_like(before)]
    made += [tack.full_like(before, 0.1), td.point_cloud(single), arrays.View(single[0], 0, 1)]
    assert [each.dtype for each in made] == [tack.f32] * len(made)
    assert tack.array([1]).dtype is tack.arange(2).dtype is tack.i32
    assert third(1) == float(np.float32(1 / 3))


@pytest.mark.parametrize("other", [tack.i32, tack.f16, np.float16, tack.vec3(), None, "real", 3])
def test_other_types_are_refused(other):
    with pytest.raises(TypeError, match="the default float is"):
        tack.set_default_float(other)
    assert tack.get_default_float() is tack.f32


@pytest.mark.parametrize("real", [np.float64, np.float32])
def test_a_structs_fields_all_follow_it(real):
    tack.set_default_float(real)

    @tack.struct
    class Wave:
        direction: tack.vec3
        length: float
        amplitude: complex

    fields = np.dtype(Wave)
    assert [fields[k].base for k in range(3)] == [real, real, np.result_type(real, np.complex64)]
